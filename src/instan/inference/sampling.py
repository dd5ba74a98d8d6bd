"""Markov chains from start to finish. Another kernel brings its own `warm_up` and `advance`."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from instan.inference import nuts
from instan.inference.density import Density
from instan.inference.run import Progress, Run
from instan.inference.settings import Settings, check_whole
from instan.inference.state import capture, restore
from instan.inference.team import Team
from instan.inference.warmup import Warmup
from instan.ir.subset import Array

Advance: TypeAlias = Callable[[Team, int, int, int], nuts.Stretch]


def sample(
    density: Density,
    settings: Settings,
    progress: Progress | None = None,
    warm_up: Callable[[Team, Any], Any] = Warmup,
    advance: Advance = nuts.advance,
) -> Run:
    """Warm up, then draw."""
    team = _team(density, settings)

    def job() -> Run:
        warmup = warm_up(team, settings)
        adaptation = warmup.run()
        spent = team.gradients
        draws, stats = _draw(team, advance, settings, adaptation.iterations, settings.iter_sampling)
        return Run(
            draws=draws,
            stats=stats,
            warmup_draws=_joined([part.draws for part in warmup.saved], draws),
            warmup_stats=_joined([part.stats for part in warmup.saved], stats),
            adaptation=adaptation,
            warmup_gradients=spent,
            sampling_gradients=team.gradients - spent,
            state=capture(team),
        )

    return team.supervise(job, progress)


def extend(
    density: Density,
    settings: Settings,
    run: Run,
    count: int,
    progress: Progress | None = None,
    advance: Advance = nuts.advance,
) -> Run:
    """`run` with `count` more iterations, as if they had been asked for at first."""
    check_whole("The number of further iterations", count, 0)
    team = _team(density, settings)

    def job() -> Run:
        restore(team, run.state)
        draws, stats = _draw(team, advance, settings, run.adaptation.iterations, count)
        return dataclasses.replace(
            run,
            draws=np.concatenate([run.draws, draws], axis=1),
            stats=np.concatenate([run.stats, stats], axis=1),
            sampling_gradients=run.sampling_gradients + team.gradients,
            state=capture(team),
        )

    return team.supervise(job, progress)


def _team(density: Density, settings: Settings) -> Team:
    points = nuts.points_needed(settings.max_treedepth)
    return Team(density, settings.chains, settings.seed, points, settings.parallel_chains)


def _draw(
    team: Team, advance: Advance, settings: Settings, warmup: int, count: int
) -> tuple[Array, Array]:
    now = team.chains[0].iteration
    team.phase = ("sampling", now, count)
    draws, _, stats = advance(team, count, settings.thin, (warmup - now) % settings.thin)
    return draws, stats


def _joined(parts: list[Array], like: Array) -> Array:
    return np.concatenate(parts, axis=1) if parts else np.empty((len(like), 0, like.shape[2]))
