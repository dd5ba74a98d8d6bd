"""Power-scaling sensitivity (Kallioinen, Paananen, Bürkner and Vehtari, 2024)."""

import math

import numpy as np

from instan.statistics.psis import smooth

Array = np.ndarray

POWERS = (1 / 1.01, 1.01)


def power_sensitivity(draws: Array, component: Array) -> Array:
    """How far each column of `draws` moves as a part of the density is raised to a power near 1.

    `component` is that part's log at each draw. The result is the cumulative Jensen-Shannon
    distance for each doubling of the power.
    """
    found = np.zeros(draws.shape[1])
    if not found.size:
        return found
    weights = np.exp(smooth(np.outer(np.subtract(POWERS, 1), component))[0])
    before = np.arange(1, len(draws)) / len(draws)
    for column, series in enumerate(draws.T):
        order = np.argsort(series)
        gaps, after = np.diff(series[order]), np.cumsum(weights.take(order[:-1], axis=1), axis=1)
        # The measure weighs one tail above the other, so both are tried.
        distances = np.maximum(
            _distance(before, after, gaps), _distance(1 - before, 1 - after, gaps)
        )
        found[column] = distances.mean() / math.log2(POWERS[1])
    return found


def _distance(p: Array, q: Array, gaps: Array) -> Array:
    """Between step functions that hold these values over these gaps."""
    middle = (p + q) / 2
    with np.errstate(all="ignore"):
        divergence = (p * np.log2(p / middle) + q * np.log2(q / middle)) @ gaps
        return np.sqrt(np.maximum(divergence, 0) / (2 * middle @ gaps))
