"""How far an approximation's means and sds lie from those of Markov chains."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from instan.statistics.convergence import BLOCK, ROUNDING, effective_size, split

Array = np.ndarray

# A mean is right within this many sds, and an sd if its log is within this much.
TOLERANCE = 0.3


class Gaps(NamedTuple):
    """Arrays of shape (2, variables): for the mean in sds, and for the log of the sd."""

    size: Array
    mcse: Array

    def below(self, limit: float) -> Array:
        """Where a gap is surely within `limit`. Monte Carlo error counts against it."""
        return np.abs(self.size) + 2 * self.mcse <= limit

    def above(self, limit: float) -> Array:
        """Where a gap is surely beyond `limit`, though it be the unluckiest of them all."""
        chance = math.sqrt(2 * math.log(self.size.size + 2)) * self.mcse
        return np.abs(self.size) - chance > limit


def gaps(draws: Array, chains: Array) -> Gaps:
    """Compare `draws` of shape (draws, variables) with `chains` of (chains, draws, variables).

    Only the chains have an error: the draws' own mean and sd are what the user is shown.
    """
    found = np.zeros((2, 2, draws.shape[1]))
    step = max(1, BLOCK // math.prod(chains.shape[:2]))
    with np.errstate(all="ignore"):
        for start in range(0, draws.shape[1], step):
            block = slice(start, start + step)
            series = np.ascontiguousarray(chains[:, :, block].transpose(2, 0, 1))
            found[:, :, block] = _block_gaps(draws[:, block].T, series)
    return Gaps(*found)


def _block_gaps(draws: Array, series: Array) -> Array:
    """Both have the variables on their first axis."""
    pooled = series.reshape(len(series), -1)
    mean, sd, own_sd = pooled.mean(axis=1), pooled.std(axis=1), draws.std(axis=1)
    z = split((series - mean[:, None, None]) / sd[:, None, None])
    size = [(draws.mean(axis=1) - mean) / np.where(sd > 0, sd, own_sd), np.log(own_sd / sd)]
    mcse = [effective_size(z) ** -0.5, (z**2).std(axis=(1, 2)) / 2 / effective_size(z**2) ** 0.5]
    found = np.array([size, np.where(sd > 0, mcse, 0)])

    both = np.hstack([draws, pooled])
    least, most = both.min(axis=1, keepdims=True), both.max(axis=1, keepdims=True)
    # An indicator's sd follows from its mean, and a rare event may be in neither set of draws.
    found[:, 1, ((both == least) | (both == most)).all(axis=1)] = 0
    found[:, :, (most - least <= ROUNDING * np.abs(least))[:, 0]] = 0
    # With a NaN among the draws, or no finite mean to match, there is nothing to compare.
    found[:, :, np.isnan(draws).any(axis=1) | ~np.isfinite(mean)] = 0
    return found
