"""Markov chains from start to finish. Another kernel brings its own `warm_up` and `advance`."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from instan.compiler.density import Density
from instan.compiler.ir.subset import Array
from instan.inference.chain import POINT_ROWS
from instan.inference.journal import Journal
from instan.inference.nuts import trees
from instan.inference.nuts.trial import run_trial, trial_length
from instan.inference.run import COLUMNS, Adaptation, Progress, Run
from instan.inference.settings import Settings, check_whole
from instan.inference.state import capture, needs_warmup, restore
from instan.inference.streams import random_bits
from instan.inference.team import Team
from instan.inference.warmup.windows import Warmup, most_points

Advance: TypeAlias = Callable[[Team, int, int, int], trees.Stretch]

# Of warm-up's points, with their gradients, while a metric is fitted to them. It is measured.
_COPIES = 8.5


def sample(
    density: Density,
    settings: Settings,
    progress: Progress | None = None,
    least: int | None = None,
    journal: Journal | None = None,
    warm_up: Callable[[Team, Any], Any] = Warmup,
    advance: Advance = trees.advance,
) -> Run:
    """Warm up, then draw. With `least`, the run may stop after that many iterations."""
    team, wanted = _team(density, settings), settings.iter_sampling
    team.journal = journal

    def job() -> Run:
        warmup = warm_up(team, settings)
        adaptation = warmup.run()
        spent, parts = team.gradients, list[Any]()
        count = wanted if least is None else min(least, wanted)
        if length := trial_length(wanted, warmup.draw_cost) if warmup.may_thin else 0:
            team.phase = ("sampling", adaptation.iterations, wanted)
            start, is_kept = capture(team), length <= wanted and settings.thin == 1
            with team.muted(not is_kept):
                trial = run_trial(team, length, wanted if settings.thin == 1 else length)
            repeats, excused = team.chains[0].repeats, trial.excused
            adaptation = dataclasses.replace(adaptation, repeats=repeats, excused_halvings=excused)
            if is_kept:
                parts, count = [trial], max(count - length, 0)
            else:  # the chains go back, and make the same transitions again
                restore(team, start | {"repeats": np.full(settings.chains, repeats)})
                spent = team.gradients
        if count or not parts:
            parts.append(_draw(team, advance, settings, adaptation.iterations, count))
        draws, stats = _joined(parts, adaptation)
        warmup_draws, warmup_stats = (
            _joined(warmup.saved, adaptation) if warmup.saved else (draws[:, :0], stats[:, :0])
        )
        return Run(
            draws=draws,
            stats=stats,
            warmup_draws=warmup_draws,
            warmup_stats=warmup_stats,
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
    advance: Advance = trees.advance,
) -> Run:
    """`run` with `count` more iterations, as if they had been asked for at first."""
    check_whole("The number of further iterations", count, 0)
    team = _team(density, settings)

    def job() -> Run:
        adaptation = run.adaptation
        if needs_warmup(run.state):
            adaptation = _warm_up_again(team, settings, run)
        else:
            restore(team, run.state)
        more = _draw(team, advance, settings, adaptation.iterations, count)
        draws, stats = _joined([more], adaptation)
        return dataclasses.replace(
            run,
            adaptation=adaptation,
            draws=np.concatenate([run.draws, draws], axis=1),
            stats=np.concatenate([run.stats, stats], axis=1),
            sampling_gradients=run.sampling_gradients + team.gradients,
            state=capture(team),
        )

    return team.supervise(job, progress)


def working_bytes(settings: Settings, dimension: int) -> int:
    """What the trees and warm-up hold at their peak. Learned maps can add half as much again."""
    rows: float = trees.points_needed(settings.max_treedepth) * POINT_ROWS
    is_fitted = isinstance(settings.metric, str) and settings.metric != "unit_e"
    if is_fitted and settings.iter_warmup != 0:
        points = most_points(dimension, settings.chains)
        rows += _COPIES * min(points, settings.iter_warmup or points)
    return int(8 * rows * settings.chains * dimension)


def _warm_up_again(team: Team, settings: Settings, run: Run) -> Adaptation:
    """From the last draws, with random numbers that the run has not used."""
    inits = run.draws[:, -1] if run.draws.size else None
    for chain, done in zip(team.chains, run.state["iteration"], strict=True):
        chain.key = random_bits(chain.key, int(done))
    again = dataclasses.replace(settings, inits=inits, iter_warmup=None, save_warmup=False)
    with team.muted():
        adaptation = Warmup(team, again).run()
    for chain, done in zip(team.chains, run.state["iteration"], strict=True):
        chain.iteration = done
    return dataclasses.replace(adaptation, iterations=run.adaptation.iterations)


def _team(density: Density, settings: Settings) -> Team:
    points = trees.points_needed(settings.max_treedepth)
    return Team(
        density,
        settings.chains,
        settings.seed,
        points,
        settings.parallel_chains,
        settings.threads_per_chain,
    )


def _draw(
    team: Team, advance: Advance, settings: Settings, warmup: int, count: int
) -> trees.Stretch:
    now = team.chains[0].iteration
    team.phase = ("sampling", now, count)
    return advance(team, count, settings.thin, (warmup - now) % settings.thin)


def _joined(parts: list[Any], adaptation: Adaptation) -> tuple[Array, Array]:
    """Their draws, and their statistics in Stan's columns."""
    draws = parts[0].draws if len(parts) == 1 else np.hstack([part.draws for part in parts])
    stats = np.hstack([part.stats for part in parts])
    strained = stats[:, :, trees.HALVINGS] > adaptation.excused_halvings
    stats[strained, trees.DIVERGENT] = 1.0
    return draws, stats[:, :, : len(COLUMNS)]
