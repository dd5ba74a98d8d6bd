"""Importance weights (Yao, Vehtari, Simpson and Gelman, 2018), and other cheap checks.

They can show that an approximation is wrong, but never that it is right.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from instan.errors import SamplingError
from instan.inference.approximate.gaussian import Sample
from instan.results.findings import moved, named
from instan.results.verdict import Finding
from instan.runs.approximate.gaps import TOLERANCE
from instan.statistics import psis

if TYPE_CHECKING:
    from instan.results.problem import Problem

Array = np.ndarray

_EVEN = 0.01  # weights whose logs spread less than this have no tail to fit


class Weights:
    def __init__(self, sample: Sample) -> None:
        ratios = sample.log_p - sample.log_approximation
        allowed = self.allowed = np.isfinite(ratios)
        if not allowed.any():
            raise SamplingError(
                "The program rejects every draw of the approximation. Declare each parameter with"
                " the bounds that the model needs, or use sample."
            )
        logs, k = psis.smooth(ratios[allowed])
        self.k = 0.0 if len(logs) > 1 and ratios[allowed].std() < _EVEN else float(k)
        self.weights = np.zeros(len(ratios))
        self.weights[allowed] = np.exp(logs)
        self.rejected = len(ratios) - len(logs)

    def resample(self, count: int, seed: int) -> Array:
        """Rows in proportion to their weights. Even spacing repeats as few as it can."""
        random = np.random.default_rng(seed)
        edges = np.cumsum(self.weights)
        marks = (np.arange(count) + random.random()) * (edges[-1] / count)
        return random.permutation(np.searchsorted(edges[:-1], marks, "right"))

    def tail(self, decides: bool) -> Finding:
        """What Pareto k says. A high one is serious if it `decides`, for want of an exact run."""
        limit = psis.reliable_below(len(self.weights))
        if self.k > limit:
            text = (
                f"Pareto k is {np.ceil(100 * self.k) / 100:.2f}, above {limit:.2g}: the"
                " approximation misses part of the posterior, and no weighting can repair it."
            )
            return Finding("pareto k", text, decides)
        text = (
            f"Pareto k is {np.floor(100 * self.k) / 100:z.2f}, below {limit:.2g}, but k cannot see"
            " mass far from the draws."
        )
        return Finding("pareto k", text)

    def rejections(self, resampled: bool) -> list[Finding]:
        if not self.rejected:
            return []
        total = len(self.weights)
        text = (
            f"{self.rejected:,} of {total:,} draws fell where the program rejects them, and"
            f" were {'left out' if resampled else 'kept'}. Declare each parameter with the"
            " bounds that the model needs."
        )
        return [Finding("rejected", text, not resampled and self.rejected > total / 100)]


def too_narrow(posterior: Problem, centre: Array, factors: Array) -> list[Finding]:
    """`factors` says how many times wider the posterior is in each coordinate."""
    narrow = factors > math.exp(TOLERANCE)
    if not narrow.any():
        return []
    names = named(posterior.layout, np.flatnonzero(moved(posterior, centre, narrow)))
    text = (
        f"The sd of {names} is too small, by a factor of"
        f" {factors.max():.2g} or more at worst: a mean field leaves out their correlations."
        " Use pathfinder, laplace_sample or sample."
    )
    return [Finding("narrow", text, True)]
