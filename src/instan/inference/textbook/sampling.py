"""A textbook sampler from start to finish, and the paths that HMC took."""

import functools
from typing import NamedTuple

import numpy as np

from instan.compiler.density import Density
from instan.compiler.ir.subset import Array
from instan.inference import sampling, state
from instan.inference.journal import Journal
from instan.inference.nuts.trees import DIVERGENT, LEAPFROGS
from instan.inference.run import Progress, Run
from instan.inference.team import Team
from instan.inference.textbook import kernels
from instan.inference.textbook.driver import advance
from instan.inference.textbook.settings import TextbookSettings
from instan.inference.textbook.tuning import TUNINGS


def sample(
    density: Density,
    settings: TextbookSettings,
    progress: Progress | None = None,
    least: int | None = None,
    journal: Journal | None = None,
) -> Run:
    """Warm up, then draw."""
    tuning = TUNINGS[settings.algorithm]
    move = functools.partial(advance, kernel=tuning.kernel)
    return sampling.sample(density, settings, progress, least, journal, tuning, move)


def extend(
    density: Density,
    settings: TextbookSettings,
    run: Run,
    count: int,
    progress: Progress | None = None,
) -> Run:
    """`run` with `count` more iterations, as if they had been asked for at first."""
    move = functools.partial(advance, kernel=TUNINGS[settings.algorithm].kernel)
    return sampling.extend(density, settings, run, count, progress, move)


class Path(NamedTuple):
    """A row for the start of a trajectory, and one for each leapfrog step."""

    q: Array
    momentum: Array  # in the metric's coordinates, where the mass is 1
    energy: Array
    accepted: bool
    divergent: bool


def replay(density: Density, run: Run, thin: int, chain: int, draws: range) -> list[Path]:
    """The trajectory that left each of these draws. Its randomness depends only on its number."""
    team, d = Team(density, 1, 0, kernels.POINTS), density.dimension
    own = {
        name: run.state[name][chain : chain + 1]
        for name in run.state.keys() & {*state.CHAIN_STATE, "z"}
    }

    def path(draw: int) -> Path:
        team.place(team.metric.whiten(run.draws[chain, draw : draw + 1]))
        team.chains[0].iteration = run.adaptation.iterations + draw * thin + 1
        trails = np.empty((1, team.chains[0].path_length + 1, 2 * d + 1))
        ends, _, stats = advance(team, 1, kernel=kernels.hamiltonian, trails=trails)
        trail = trails[0, : int(stats[0, 0, LEAPFROGS]) + 1]
        accepted = np.array_equal(ends[0, 0], trail[-1, :d])
        return Path(
            trail[:, :d], trail[:, d:-1], trail[:, -1], accepted, stats[0, 0, DIVERGENT] > 0
        )

    def job() -> list[Path]:
        state.restore(team, run.state | own)
        return [path(draw) for draw in draws]

    return team.supervise(job)
