"""Quick measures of how warm-up's chains mix. Draws are (chains, iterations, dimension)."""

import numpy as np

from instan.compiler.backend import Workspace, native
from instan.compiler.ir.subset import Array, Floats, Floats2, lanes, routine
from instan.inference.maps.learning import centred
from instan.inference.metric import squares
from instan.inference.vectors import Floats3
from instan.statistics.convergence import summarize

_BATCH = 25  # draws
_SUSPECTS = 6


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


@routine("sums", "total")
def _batch_sums(draws: Floats2, centre: Floats, sums: Floats3, total: Floats) -> None:
    """Of each coordinate's distance from the centre, with and without its sign; and of squares."""
    for row in range(len(draws)):
        batch = row * len(sums) // len(draws)
        for i in lanes(len(centre)):
            distance = draws[row, i] - centre[i]
            sums[batch, 0, i] += distance
            sums[batch, 1, i] += abs(distance)
            total[i] += distance * distance


def least_mixed(draws: Array, enough: float) -> tuple[float, float]:
    """The least ESS for each chain, or `enough` if it is clearly more, and the largest R-hat.

    Batch means pick the coordinates that are worth the verdict's own, much dearer, measures.
    """
    chains, n, d = draws.shape
    rows, halves = draws.reshape(-1, d), 2 * chains
    batches = halves * (n // (2 * _BATCH))
    sums, total = np.zeros((batches, 2, d)), np.zeros(d)
    native(_batch_sums)(
        Workspace(), rows, rows[:: max(len(rows) // 200, 1)].mean(axis=0), sums, total
    )
    means = sums * (batches / len(rows))
    overall = means.mean(axis=0)
    means = (means - overall) / np.sqrt(total / len(rows) - overall**2)
    ess = batches / chains / np.square(means).mean(axis=0)
    # This part of the variance lies between halves of chains, and is about twice R-hat's excess.
    between = np.square(means.reshape(halves, -1, 2, d).mean(axis=1)).mean(axis=0)
    doubt = np.nan_to_num(np.maximum(1.3 * enough / ess, between / 0.01), nan=np.inf).max(axis=0)
    suspects = np.argsort(-doubt)[: min(np.count_nonzero(doubt > 1), _SUSPECTS)]
    if not len(suspects):
        return enough, 1.0
    found = summarize(draws[:, :, suspects], ())
    least = np.where(found.constant, 0, np.nan_to_num(found.ess)).min()
    return max(float(least) / chains, 1e-3), float(np.nan_to_num(found.r_hat, nan=1).max())
