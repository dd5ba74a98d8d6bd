"""Quick measures of how warm-up's chains mix. Draws are (chains, iterations, dimension)."""

import numpy as np

from instan.inference.learning import centred
from instan.inference.metric import squares
from instan.ir.subset import Array


def slowest_correlation(draws: Array) -> float:
    """The largest correlation between successive draws of a coordinate, over all chains."""
    d = draws.shape[2]
    jumps = (draws[:, 1:] - draws[:, :-1]).reshape(-1, d)
    spread = squares(centred(draws.reshape(-1, d), 1)) / (draws.size // d)
    return float(1 - np.min(squares(jumps) / spread) / (2 * len(jumps)))


def slowest_time(draws: Array) -> float:
    """The longest autocorrelation time of a coordinate within chains, from batch means."""
    chains, n, d = draws.shape
    x = centred(draws[:, n % 4 :].reshape(-1, d), chains)
    means = x.reshape(4 * chains, -1, d).mean(axis=1)
    ratios = squares(means) / (3 * chains) / (squares(x) / len(x))
    return float(np.nan_to_num(ratios).max()) * (n // 4)


def are_apart(before: Array, now: Array) -> bool:
    """Whether some coordinate has held chains far from each other, and in place, in two windows."""
    means, variances = now.mean(axis=1), now.var(axis=1)
    far = np.ptp(means, axis=0) ** 2 > 16 * variances.max(axis=0)
    drifts = (means - before.mean(axis=1)) ** 2
    return bool((far & (drifts < (before.var(axis=1) + variances).max(axis=0)).all(axis=0)).any())


def are_level(log_densities: Array) -> bool:
    """Whether the chains stand about equally high."""
    return bool(np.ptp(log_densities.mean(axis=1)) < log_densities.std(axis=1).mean())
