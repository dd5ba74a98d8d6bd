"""Importance weights as a check of an approximation (Yao, Vehtari, Simpson and Gelman, 2018)."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from instan.analysis import psis
from instan.display.findings import moved, named
from instan.display.verdict import Finding
from instan.errors import SamplingError
from instan.inference.approximate.gaussian import Sample

if TYPE_CHECKING:
    from instan.posterior import Posterior

Array = np.ndarray

FEWEST_EFFECTIVE = 100
# In standard deviations, beyond Monte Carlo error: a mean or an sd that is further off is wrong.
TOLERANCE = 0.2
_EVEN = 0.01  # weights whose logs spread less than this have no tail to fit


class Weights:
    def __init__(self, sample: Sample) -> None:
        ratios = sample.log_p - sample.log_approximation
        allowed = np.isfinite(ratios)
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
        self.effective = float(1 / (self.weights @ self.weights))
        # What weighting does to each coordinate's mean and sd, in its own sds.
        self.centre, spread = sample.q.mean(axis=0), sample.q.std(axis=0)
        with np.errstate(all="ignore"):
            z = (sample.q - self.centre) / spread
            shift = self.weights @ z
            stretch = np.log(self.weights @ (z - shift) ** 2) / 2
        self.errors = np.fmax(np.abs(shift), np.abs(stretch))

    def resample(self, count: int, seed: int) -> Array:
        """Rows in proportion to their weights. Even spacing repeats as few as it can."""
        random = np.random.default_rng(seed)
        edges = np.cumsum(self.weights)
        marks = (np.arange(count) + random.random()) * (edges[-1] / count)
        return random.permutation(np.searchsorted(edges[:-1], marks, "right"))

    def findings(self, posterior: Posterior, resampled: bool) -> list[Finding]:
        total = len(self.weights)
        limit = psis.reliable_below(total)
        found = []
        if self.k > limit:
            text = (
                f"Pareto k is {np.ceil(100 * self.k) / 100:.2f}, above {limit:.2g}: the"
                " approximation misses part of the posterior, and no weighting can repair it."
                " Its spread may be far too small. Use sample."
            )
            found.append(Finding("pareto k", text, True))
        else:
            text = (
                f"Pareto k is {np.floor(100 * self.k) / 100:z.2f}, below {limit:.2g}: near its"
                " draws, the approximation is close enough for weights to correct. k cannot see"
                " mass far from them."
            )
            found += [Finding("pareto k", text), *self._misfit(posterior, resampled)]
        if self.rejected:
            text = (
                f"{self.rejected:,} of {total:,} draws fell where the program rejects them, and"
                f" were {'left out' if resampled else 'kept'}. Declare each parameter with the"
                " bounds that the model needs."
            )
            found.append(Finding("rejected", text, not resampled and self.rejected > total / 100))
        return found

    def _misfit(self, posterior: Posterior, resampled: bool) -> list[Finding]:
        """A small k says that weights can correct the draws, not that they need no correcting."""
        if self.effective < FEWEST_EFFECTIVE:
            text = (
                f"But by weight its {len(self.weights):,} draws are worth only"
                f" {self.effective:.0f} from the posterior. Use sample."
            )
            return [Finding("ess", text, True)]
        noise = (1 + math.sqrt(2 * math.log(len(self.errors) + 1))) / math.sqrt(self.effective)
        wrong = self.errors > TOLERANCE + noise
        if resampled or not wrong.any():
            return []
        text = (
            f"But weighting the draws moves the mean or sd of"
            f" {_owners(posterior, self.centre, wrong)} by up to"
            f" {self.errors.max():.1f} sd. Use sample, or pathfinder, which applies the weights."
        )
        return [Finding("biased", text, True)]


def too_narrow(posterior: Posterior, centre: Array, factors: Array) -> list[Finding]:
    """`factors` says how many times wider the posterior is in each coordinate."""
    narrow = factors > math.exp(TOLERANCE)
    if not narrow.any():
        return []
    text = (
        f"The sd of {_owners(posterior, centre, narrow)} is too small, by a factor of"
        f" {factors.max():.2g} or more at worst: a mean field leaves out their correlations."
        " Use pathfinder, laplace_sample or sample."
    )
    return [Finding("narrow", text, True)]


def _owners(posterior: Posterior, centre: Array, coordinates: Array) -> str:
    return named(posterior.layout, np.flatnonzero(moved(posterior, centre, coordinates)))
