"""Fitting a model again without some of its observations, to score them exactly."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from instan import inference
from instan.checks.compiled import Listing
from instan.checks.observations import WINDOW_CELLS, Derived
from instan.compiler.bound import Bound
from instan.compiler.program import KEPT
from instan.errors import CheckError
from instan.results.problem import Problem
from instan.runs import many
from instan.runs.chains import Chains
from instan.runs.seeds import job_seeds
from instan.statistics.convergence import summarize
from instan.statistics.criteria import log_mean_exp

Array = np.ndarray

# What a leapfrog costs beside its gradient, and a refit beside its leapfrogs, in nanoseconds.
_LEAPFROG, _REFIT = 300.0, 2e7
_R_HAT = 1.05


class Refit(NamedTuple):
    elpd: Array  # of each observation that was left out
    sound: bool


def refit_each(
    points: Derived, groups: Sequence[Array], seed: int, executor: Executor | None
) -> list[Refit | Exception]:
    """Leave out each group of observations in turn."""
    jobs = zip((points.numbers[x] for x in groups), job_seeds(seed, len(groups)), strict=True)
    refit = functools.partial(_refit, points.posterior, settings_for(points), points.listing.count)
    return many.run_all(refit, jobs, executor)


def settings_for(points: Derived) -> inference.Settings:
    draws, method = points.draws, points.draws.method
    settings = method.settings if type(method) is Chains else inference.Settings()
    # The full fit's last draws are a start that suits every fold.
    starts = np.resize(draws.points[:, -1], (settings.chains, points.posterior.dimension))
    # But given starts would keep the chains from moving between modes.
    has_modes = (
        settings.is_free and isinstance(method, Chains) and len(method.adaptation.modes.weights)
    )
    return dataclasses.replace(
        settings,
        inits=None if has_modes else starts,
        save_warmup=False,
        iter_sampling=max(settings.iter_sampling, 500),
    )


def seconds_each(points: Derived, run: inference.Run) -> float:
    """From counts of operations, so that what a budget allows is the same on every run."""
    density = _thinned(points.posterior, np.ones(points.listing.count))
    gradients = run.warmup_gradients + run.sampling_gradients
    return 1e-9 * (_REFIT + gradients * (density.gradient_cost + _LEAPFROG))


def _thinned(posterior: Problem, kept: Array) -> Bound:
    return posterior.model.program.bind({**posterior.data, KEPT: kept}, posterior.seed, "thinned")


def _refit(
    posterior: Problem, settings: inference.Settings, count: int, job: tuple[Array, int]
) -> Refit:
    numbers, seed = job
    points, sound = fit_without(posterior, settings, count, numbers, seed)
    blocks = log_liks(Listing(posterior, points), points, numbers)
    parts = [log_mean_exp(block.T) + np.log(len(block)) for block in blocks]
    return Refit(np.logaddexp.reduce(parts) - np.log(len(points)), sound)


def fit_without(
    posterior: Problem, settings: inference.Settings, count: int, numbers: Array, seed: int
) -> tuple[Array, bool]:
    """Draws given all but some of the `count` listed terms, and whether they can be trusted."""
    kept = np.ones(count)
    kept[numbers] = 0
    run = inference.sample(_thinned(posterior, kept), dataclasses.replace(settings, seed=seed))
    diverged = run.stats[:, :, inference.COLUMNS.index("divergent__")].mean() > 0.01
    sound = not (diverged or (summarize(run.draws[:, :, :200], ()).r_hat > _R_HAT).any())
    return np.concatenate(run.draws), sound


def log_liks(listing: Listing, points: Array, numbers: Array) -> Iterator[Array]:
    """Of some listed terms, for a block of a refit's draws at a time."""
    first, stop = numbers.min(), numbers.max() + 1
    pieces = min(len(points) * listing.count // WINDOW_CELLS + 1, len(points))
    for piece in np.array_split(points, pieces):
        rows, failures = listing.window(piece, first, stop)
        for failure in failures.values():
            raise CheckError(f"The model rejects the draws of a refit. {failure}")
        yield rows[:, numbers - first]
