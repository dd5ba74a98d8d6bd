"""Simulation-based calibration (Talts, Betancourt, Simpson, Vehtari and Gelman, 2018).

Parameters drawn from the prior, with data drawn given them, rank uniformly among the draws of the
fit to those data, unless the program or the sampler is wrong.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from instan.compiler.binding import intake
from instan.errors import DataError, SamplingError
from instan.files.data import Wanted, to_arrays
from instan.files.layout import Layout, span_of
from instan.results.counts import count_of
from instan.results.draws import Draws, spread
from instan.results.problem import Problem
from instan.runs import many, sampling
from instan.runs.seeds import choose_seed, job_seeds

if TYPE_CHECKING:
    import pandas as pd

    from instan.results.source import Source

Array = np.ndarray

RANKED = 99  # draws of each fit, far enough apart to be all but independent
LEVEL = 0.01  # the chance of a false alarm, over all parameters
# What an excess and a lack of each Legendre polynomial in the ranks say of the posterior.
_FAULTS = [("too low", "too high"), ("too narrow", "too wide"), *[("of the wrong shape",) * 2] * 2]


@dataclass(frozen=True, eq=False)
class Calibration:
    """`ranks` has a row for each fit and a column for each parameter, with values 0 to 99."""

    ranks: pd.DataFrame
    tests: pd.DataFrame  # for each parameter, the p-value of uniformity and the likeliest fault
    untrusted: int  # fits whose own verdict was bad; their ranks count too
    failures: dict[int, Exception]

    @property
    def suspects(self) -> pd.DataFrame:
        return self.tests[self.tests["p"] < LEVEL / len(self.tests)]

    @property
    def passed(self) -> bool:
        return self.suspects.empty and not self.failures

    def __repr__(self) -> str:
        lines = [f"{len(self.ranks):,} fits, of which {self.untrusted:,} had a bad verdict."]
        if self.failures:
            lines.append(f"{len(self.failures):,} more gave errors, which may bias the ranks.")
        for name, row in self.suspects.sort_values("p").head(20).iterrows():
            lines.append(f"The posterior of {name} is {row['fault']} (p = {row['p']:.1g}).")
        if self.suspects.empty:
            least, count = self.tests["p"].min(), len(self.tests)
            lines.append(f"The ranks look uniform: the least p of {count} is {least:.2g}.")
        return "\n".join(lines)


def sbc(
    model: Source,
    data: Any = None,
    *,
    simulations: int = 200,
    simulate: Callable[[np.random.Generator], Mapping[str, Any]] | None = None,
    executor: Executor | None = None,
    seed: int | None = None,
    **options: Any,
) -> Calibration:
    """Fit data simulated from the prior, and test the ranks. The options are `sample`'s.

    `data` gives the sizes and predictors; its observations are replaced. The model simulates,
    unless `simulate(rng)` returns the parameters and the data that take the place of `data`'s.
    """
    import pandas as pd

    simulations = count_of("simulations", simulations)
    own, *seeds = job_seeds(choose_seed(seed), simulations + 1)
    rng = np.random.default_rng(own)
    names: dict[str, str] = {}  # the simulated data hold codes, and no longer labels
    if simulate is None:
        posterior: Problem[Draws] = Problem(model, data, own)
        shared, worlds = _from_prior(posterior, simulations, own)
        names |= zip(posterior.layout.labels(numbered=True), posterior.layout.labels(), strict=True)
    else:
        shared = dict(intake.read(model.program, data).items())
        worlds = [simulate(rng) for _ in seeds]
    job = functools.partial(_rank, model, shared, own, many.for_jobs(options))
    outcomes = many.run_all(job, zip(worlds, seeds, strict=True), executor)
    failures = {i: each for i, each in enumerate(outcomes) if isinstance(each, Exception)}
    done = {i: each for i, each in enumerate(outcomes) if not isinstance(each, Exception)}
    if not done:
        raise failures[0]
    many.warn_of_failures(outcomes, "have no ranks")
    ranks = pd.DataFrame([ranks for ranks, _ in done.values()], list(done)).dropna(axis=1)
    ranks = ranks.rename(columns=names)
    tests = pd.DataFrame(_test(ranks.to_numpy(), rng), ranks.columns)
    return Calibration(ranks, tests, sum(not trusted for _, trusted in done.values()), failures)


def _from_prior(
    posterior: Problem, count: int, seed: int
) -> tuple[dict[str, Any], list[Mapping[str, Any]]]:
    from instan.checks.predictive import Replicates
    from instan.checks.priors import prior_draws

    prior = prior_draws(posterior, count, seed)
    drawn = Replicates(prior).data(None, seed)
    drawn |= {each.name: prior[each.name] for each in prior.layout.parameters}
    return posterior.data, [{name: x[i] for name, x in drawn.items()} for i in range(count)]


def _rank(
    model: Source,
    shared: Mapping[str, Any],
    data_seed: int,
    options: Mapping[str, Any],
    job: tuple[Mapping[str, Any], int],
) -> tuple[dict[str, int], bool]:
    """Each parameter's rank, and whether the fit is to be trusted."""
    world, seed = job
    parameters = {each.name for each in model.program.tree.variables("parameters")}
    drawn = {name: x for name, x in world.items() if name.split(".")[0] not in parameters}
    posterior: Problem[Draws] = Problem(model, {**shared, **drawn}, data_seed)
    fit = many.whole(sampling.sample(posterior, seed=seed, store=(), **options))
    draws = fit.values.reshape(-1, fit.layout.width)
    if len(draws) < RANKED or not fit.layout.width:
        raise SamplingError(f"sbc needs parameters, and at least {RANKED} draws of each fit.")
    draws, truth = draws[spread(len(draws), RANKED)], _row(fit.layout, world)
    moves = (np.abs(draws - truth) > 1e-12 * np.abs(truth)).any(axis=0)  # L[1,1] is always 1
    ranks = zip(fit.layout.labels(), (draws < truth).sum(axis=0), moves, strict=True)
    return {name: int(rank) for name, rank, is_free in ranks if is_free}, fit.verdict.trusted


def _row(layout: Layout, world: Mapping[str, Any]) -> Array:
    given = to_arrays(world, [Wanted(x.name, float, len(x.shape)) for x in layout.variables])
    row = np.empty(layout.width)
    for each in layout.variables:
        if each.name not in given or given[each.name].shape != each.shape:
            raise DataError(f"simulate must return {each.name}, with shape {each.shape}.")
        row[span_of(each)] = given[each.name].ravel()
    return row


def _test(ranks: Array, rng: np.random.Generator) -> dict[str, Any]:
    """Neyman's smooth test on four polynomials, after spreading each rank over its interval."""
    places = 2 * (ranks + rng.random(ranks.shape)) / (RANKED + 1) - 1
    means = np.polynomial.legendre.legvander(places, 4).mean(axis=0)[:, 1:]
    scores = means * np.sqrt(len(ranks) * np.array([3, 5, 7, 9]))
    half = (scores**2).sum(axis=1) / 2
    largest = np.abs(scores).argmax(axis=1)
    faults = [_FAULTS[k][int(row[k] < 0)] for k, row in zip(largest, scores, strict=True)]
    return {"p": np.exp(-half) * (1 + half), "fault": faults}
