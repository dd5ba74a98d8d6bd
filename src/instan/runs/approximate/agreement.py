"""Whether an approximation agrees with an exact run, in the program's own terms."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from instan.compiler.density import HALF_LINE, INTERVAL
from instan.files.layout import columns_of
from instan.results import findings
from instan.results.verdict import Finding
from instan.runs.approximate.gaps import TOLERANCE, gaps
from instan.statistics import causes

if TYPE_CHECKING:
    from instan.results.draws import Draws
    from instan.results.problem import Problem

Array = np.ndarray

# No run can settle a gap at the very tolerance. One that is surely this large counts as wrong.
_NEAR = 0.2
_FEW_DRAWS = 400  # with fewer, an approximation's own noise may be much of a gap


def unchecked(text: str) -> list[Finding]:
    return [Finding("unchecked", text, True)]


def bounded_coordinates(posterior: Problem) -> Array:
    """They are compared too: a scale can be right in mean and sd, yet miss a tail towards zero."""
    return np.flatnonzero(np.isin(posterior.bound.bounds, (HALF_LINE, INTERVAL)))


class Comparison:
    """Its `gaps` have a place for each of the fit's columns, then for each bounded coordinate."""

    def __init__(self, approximation: Draws, fit: Draws) -> None:
        self.fit, self.bounded = fit, bounded_coordinates(fit.posterior)
        spans = {each.name: columns_of(each) for each in approximation.layout.variables}
        columns = [column for each in fit.layout.variables for column in spans[each.name]]
        [draws] = np.dstack(
            [approximation.values[:, :, columns], approximation.points[:, :, self.bounded]]
        )
        chains = np.dstack([fit.values, fit.points[:, :, self.bounded]])
        # What has no mean is compared on a scale that draws its tails in.
        self.heavy = causes.heavy_tails(fit.values, fit.estimates)
        for column in self.heavy:
            low, middle, high = np.quantile(chains[:, :, column], (0.05, 0.5, 0.95))
            for values in (draws, chains):
                values[..., column] = np.arctan2(values[..., column] - middle, high - low)
        self.gaps = gaps(draws, chains)
        self.advice = "Use sample." if len(draws) >= _FEW_DRAWS else "Raise draws, or use sample."

    @property
    def is_clear(self) -> bool:
        """Whether a longer run would add nothing.

        A pass needs a wide margin, since chains that have yet to meet a long tail understate both
        an sd and its error.
        """
        return bool(self.gaps.above(TOLERANCE).any() or self.gaps.below(TOLERANCE / 2).all())

    def findings(self) -> list[Finding]:
        run = f"An exact run of {self.fit.num_draws:,} draws"
        doubtful = ~self.gaps.below(TOLERANCE)
        if (wrong := doubtful & self.gaps.above(_NEAR)).any():
            names, worst = self._describe(wrong)
            return [Finding("off", f"{run} disagrees on {names}: {worst}. {self.advice}", True)]
        if doubtful.any():
            names, worst = self._describe(doubtful)
            return unchecked(
                f"{run} has too much Monte Carlo error to check {names}. It suggests that {worst}."
                f" {self.advice}"
            )
        shift, stretch = np.abs(self.gaps.size).max(axis=1)
        text = (
            f"{run} agrees: every mean is within {shift:.2f} sd, and every sd within a factor"
            f" of {math.exp(stretch):.2f}."
        )
        return [Finding("agrees", text), *findings.heavy_tails(self.fit.layout, self.heavy)]

    def _describe(self, marked: Array) -> tuple[str, str]:
        """The names of the marked gaps, and the worst mean and sd among them."""
        is_column = np.arange(marked.shape[1]) < self.fit.layout.width
        scale = " on the unconstrained scale, which magnifies a tail towards a bound"
        if (marked & is_column).any():
            marked, scale = marked & is_column, ""
        worst = []
        for words, sizes, row in zip((_shifted, _stretched), self.gaps.size, marked, strict=True):
            if (places := np.flatnonzero(row)).size:
                place = places[np.abs(sizes[places]).argmax()]
                worst.append(words(self._named(np.array([place])), sizes[place]))
        return self._named(np.flatnonzero(marked.any(axis=0))) + scale, ", and ".join(worst)

    def _named(self, places: Array) -> str:
        """The places are either all columns or all coordinates."""
        fit = self.fit
        if places[0] >= fit.layout.width:
            chosen = np.zeros(fit.posterior.dimension)
            chosen[self.bounded[places - fit.layout.width]] = 1
            places = np.flatnonzero(findings.moved(fit.posterior, fit.points[0, 0], chosen))
        return findings.named(fit.layout, places)


def _shifted(name: str, size: float) -> str:
    return f"the mean of {name} is {abs(size):,.2f} sd too {'high' if size > 0 else 'low'}"


def _stretched(name: str, size: float) -> str:
    return f"the sd of {name} is {np.exp(size):.3g} times what it should be"
