"""NUTS from start to finish."""

import dataclasses

import numpy as np

from instan.inference.blas import one_thread
from instan.inference.chain import Z
from instan.inference.density import Density
from instan.inference.maps import Maps
from instan.inference.metric import Metric
from instan.inference.nuts import advance, points_needed
from instan.inference.run import Progress, Run
from instan.inference.settings import Settings, check_whole
from instan.inference.team import Team
from instan.inference.warmup import Warmup
from instan.ir.subset import Array

_CHAIN_STATE = (
    "key",
    "iteration",
    "step",
    "jitter",
    "halvings",
    "deepest",
    "path_length",
    "path_step",
    "tree_share",
)


def sample(density: Density, settings: Settings, progress: Progress | None = None) -> Run:
    """Warm up, then draw."""
    team = _team(density, settings)

    def job() -> Run:
        warmup = Warmup(team, settings)
        adaptation = warmup.run()
        spent = team.gradients
        draws, stats = _draw(team, settings, adaptation.iterations, settings.iter_sampling)
        return Run(
            draws=draws,
            stats=stats,
            warmup_draws=_joined([part.draws for part in warmup.saved], draws),
            warmup_stats=_joined([part.stats for part in warmup.saved], stats),
            adaptation=adaptation,
            warmup_gradients=spent,
            sampling_gradients=team.gradients - spent,
            state=_state(team),
        )

    return team.supervise(job, progress)


def extend(
    density: Density, settings: Settings, run: Run, count: int, progress: Progress | None = None
) -> Run:
    """`run` with `count` more iterations, as if they had been asked for at first."""
    check_whole("The number of further iterations", count, 0)
    team = _team(density, settings)

    def job() -> Run:
        _restore(team, run.state)
        draws, stats = _draw(team, settings, run.adaptation.iterations, count)
        return dataclasses.replace(
            run,
            draws=np.concatenate([run.draws, draws], axis=1),
            stats=np.concatenate([run.stats, stats], axis=1),
            sampling_gradients=run.sampling_gradients + team.gradients,
            state=_state(team),
        )

    return team.supervise(job, progress)


def _team(density: Density, settings: Settings) -> Team:
    points = points_needed(settings.max_treedepth)
    return Team(density, settings.chains, settings.seed, points, settings.parallel_chains)


def _draw(team: Team, settings: Settings, warmup: int, count: int) -> tuple[Array, Array]:
    now = team.chains[0].iteration
    team.phase = ("sampling", now, count)
    draws, _, stats = advance(team, count, settings.thin, (warmup - now) % settings.thin)
    return draws, stats


def _joined(parts: list[Array], like: Array) -> Array:
    return np.concatenate(parts, axis=1) if parts else np.empty((len(like), 0, like.shape[2]))


def _state(team: Team) -> dict[str, Array]:
    state = {
        name: np.array([getattr(chain, name) for chain in team.chains]) for name in _CHAIN_STATE
    }
    state |= {f"metric.{name}": value for name, value in vars(team.metric).items()}
    if team.maps is not None:
        state |= {f"maps.{name}": value for name, value in team.maps.coefficients.items()}
    return state | {"z": team.positions(Z)}


def _restore(team: Team, state: dict[str, Array]) -> None:
    def part(prefix: str) -> dict[str, Array]:
        return {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}

    maps = Maps(team.density, **part("maps.")) if part("maps.") else None
    with one_thread(team.dimension):
        team.install(maps, Metric(**part("metric.")))
    team.place(state["z"])
    for name in _CHAIN_STATE:
        for chain, value in zip(team.chains, state[name], strict=True):
            setattr(chain, name, value)
