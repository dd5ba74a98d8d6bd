"""Which priors are at odds with the data."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from instan.compiler.lower.roles import LIKELIHOOD, PRIOR, UNCLEAR, Term
from instan.compiler.program import Program
from instan.files.layout import columns_of
from instan.results.draws import Draws
from instan.results.findings import named
from instan.results.problem import Problem
from instan.results.verdict import Finding
from instan.runs.chains import Chains
from instan.statistics.sensitivity import power_sensitivity

Array = np.ndarray

# From here a sensitivity is worth knowing, and from here a prior's is so whatever the data's.
NOTABLE, STRONG = 0.05, 0.15
# The log density that a prior and the data must cost each other: that of 2.4 standard deviations.
TENSION = 3.0
# Of one prior, a verdict screens so many cells, and probes so many, each from so many draws.
_SCREENED, _PROBED, _STARTS = 12, 2, 4
_LENGTHS = np.array([0, *0.5 * 1.6 ** np.arange(28)])


def prior_findings(fit: Draws) -> list[Finding]:
    """The top-level priors that override or fight the data."""
    roles = fit.posterior.model.program.roles
    has_both = roles.of(PRIOR) and (roles.of(LIKELIHOOD) or roles.of(UNCLEAR))
    return Influence(fit).findings() if has_both else []


class LogPriors(NamedTuple):
    """At each of some points."""

    top: Array  # a column for each top-level prior
    rest: Array
    jacobian: Array


def log_priors(posterior: Problem, points: Array) -> LogPriors:
    """NaN where the program rejects a point."""
    rows = np.empty((len(points), len(posterior.model.program.roles.of(PRIOR)) + 2))
    rows[list(posterior.bound.priors.fill("part", points, rows, seed=0))] = np.nan
    return LogPriors(rows[:, :-2], rows[:, -2], rows[:, -1])


class Influence:
    def __init__(self, draws: Draws) -> None:
        self.draws, self.posterior, self.points = draws, draws.posterior, draws.flat_points
        self.program = self.posterior.model.program
        self.top, rest, jacobian = log_priors(self.posterior, self.points)
        total = draws["lp__"] if isinstance(draws.method, Chains) else self.evaluate(self.points)[0]
        # By difference, so that no loop over the data is compiled or run.
        self.likelihood = total - self.top.sum(axis=1) - rest - jacobian

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        """The log density and its gradient at each point."""
        found = [self.posterior.evaluate(self.posterior.bound.gradient, q)[:2] for q in points]
        return np.array([level for level, _ in found]), np.array([slope for _, slope in found])

    def findings(self) -> list[Finding]:
        if not self.likelihood.std() > 1e-6:  # there are no data
            return []
        # A prior that is nearly level over the draws can move nothing.
        steep = np.flatnonzero(self.top.std(axis=0) > 0.1).tolist()
        return list(filter(None, map(self.finding, steep)))

    def finding(self, number: int) -> Finding | None:
        layout, term = self.draws.layout, self.program.roles.of(PRIOR)[number]
        own = {each.name for each in term.reads.parameters}
        cells = [i for x in layout.parameters if x.name.split(".")[0] in own for i in columns_of(x)]
        cells = [cell for cell in cells if not self.draws.estimates.constant[cell]]
        columns = np.array(cells[:: len(cells) // _SCREENED + 1], int)
        values = self.draws.values[:, :, columns].reshape(len(self.points), len(columns))
        by_prior, by_data = power_sensitivity(values, self.top[:, number]), np.ones(len(columns))
        notable = by_prior >= NOTABLE
        by_data[notable] = power_sensitivity(values[:, notable], self.likelihood)
        suspects = np.flatnonzero((by_prior >= STRONG) | (by_data < NOTABLE))
        suspects = suspects[np.argsort(-by_prior[suspects], kind="stable")]
        # A prior may decide only because the data say little. And of many cells, one is far out.
        limit = TENSION + math.log(len(columns) or 1)
        probed = (k for k in suspects[:_PROBED] if self.tension(number, columns[k]) > limit)
        if (worst := next(probed, None)) is None:
            return None
        names = named(layout, columns[np.sort(suspects)])
        if by_data[worst] < NOTABLE:
            effect = f"overrides the data, which alone would put {names} far away"
            advice = "Widen it, or centre the predictors."
        else:
            effect = f"fights the data, and pulls {names} away from them"
            advice = "Check its location and scale."
        source = f"The prior `{quoted(self.program, term)}` on line {term.line}"
        sizes = f"{by_prior[worst]:.2f} to it and {by_data[worst]:.2f} to them"
        return Finding("prior", f"{source} {effect} (sensitivity {sizes}). {advice}")

    def tension(self, number: int, column: int) -> float:
        """What a prior would gain by moving one cell, plus what all else would gain by that.

        If both are normal, it is half the square of the standard deviations between their means.
        """
        layout, every = self.draws.layout, len(self.points) // 1000 + 1
        own = self.posterior.bound.owners == layout.parameters.index(layout.owner(column))
        line = _Line(self.points[::every], self.draws.values[:, :, column].ravel()[::every], own)

        def prior(points: Array) -> Array:
            """For each set of the line's draws."""
            found = log_priors(self.posterior, points.reshape(-1, points.shape[-1]))
            levels = (found.top[:, number] + found.jacobian).reshape(len(points), -1).mean(axis=1)
            # Taking less than this from the total would leave only rounding.
            return np.where(levels < -1e10, np.nan, levels)

        def without_prior(total: float, points: Array) -> float:
            # The other cells keep their prior, which in a simplex, say, depends on this one.
            moved, back = prior(np.array([points, line.put_back(points)]))
            return total - moved + back

        by_prior = by_others = 0.0
        for lengths in (_LENGTHS, -_LENGTHS):
            by_prior = max(by_prior, _climb(prior(line.alone(lengths))))
            profile = line.profile(self.evaluate, lengths)
            by_others = max(by_others, _climb(itertools.starmap(without_prior, profile)))
        return by_prior + by_others


class _Line:
    """Some typical draws, moved by so many sds along the `own` coordinate that a cell follows."""

    def __init__(self, points: Array, cell: Array, own: Array) -> None:
        self.centred = centred = points - points.mean(axis=0)
        self.coordinate = np.argmax(own * np.abs(cell @ centred) / centred.std(axis=0))
        lead = centred[:, self.coordinate]
        self.ridge = lead @ centred / (len(lead) * lead.std())
        self.starts = points[np.argsort(np.abs(lead), kind="stable")[:_STARTS]]

    def alone(self, lengths: Array) -> Array:
        points = np.tile(self.starts, (len(lengths), 1, 1))
        points[:, :, self.coordinate] += self.ridge[self.coordinate] * lengths[:, None]
        return points

    def put_back(self, points: Array) -> Array:
        points = points.copy()
        points[:, self.coordinate] = self.starts[:, self.coordinate]
        return points

    def profile(
        self, evaluate: Callable[[Array], tuple[Array, Array]], lengths: Array
    ) -> Iterator[tuple[float, Array]]:
        """The mean log density at each length, and the draws there, as other coordinates follow."""
        points, ridge, centred = self.starts, self.ridge, self.centred
        for length, stride in zip(lengths, np.diff(lengths, prepend=0), strict=True):
            # Far out, the way so far is a better guide than the draws.
            way = (points - self.starts)[0] / (length - stride) if abs(length) > 30 else ridge
            points = points + stride * way
            levels, gradients = evaluate(points)
            # A Newton step across the ridge, whose direction the draws give only roughly.
            pull = np.nan_to_num(gradients.mean(axis=0))
            nearer = points + centred @ pull @ centred / len(centred) - ridge * (ridge @ pull)
            if (better := evaluate(nearer)[0]).mean() > levels.mean():
                points, levels = nearer, better
            yield levels.mean(), points


def _climb(levels: Iterable[float]) -> float:
    """How far the levels rise above the first, before they first fall away."""
    levels = iter(levels)
    first = best = next(levels)
    for level in levels:
        if not best - 0.5 < level < math.inf:
            break
        best = max(best, level)
    return best - first


def quoted(program: Program, term: Term) -> str:
    """A term as the user wrote it."""
    return program.line(term.line).rstrip(",") if program.lines else term.text
