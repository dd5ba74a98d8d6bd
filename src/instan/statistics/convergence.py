"""R-hat, effective sample sizes and Monte Carlo errors.

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), with ArviZ's
conventions: NaN for fewer than four draws or for any NaN among them, no R-hat for one chain or a
constant, and a full ESS for a constant.
"""

import functools
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

Array = np.ndarray

FEWEST_DRAWS = 4
R_HAT, ESS_PER_CHAIN = 1.01, 100  # the limits of a run that can be trusted
ROUNDING = 16 * np.finfo(float).eps
# Numbers handled at a time: enough to spread NumPy's overhead, few enough to stay in cache.
BLOCK = 65536
# Most series are done within a few lags, which cost much less than a Fourier transform.
DIRECT_LAGS = (12, 48)


class Summary(NamedTuple):
    """One entry for each variable."""

    mean: Array
    mcse: Array
    sd: Array
    ess_bulk: Array
    ess_tail: Array
    r_hat: Array
    constant: Array
    quantiles: Array  # (probabilities, variables)
    quantile_mcse: Array

    @property
    def ess(self) -> Array:
        return np.minimum(self.ess_bulk, self.ess_tail)

    def unless_constant(self, diagnostic: Array) -> Array:
        return np.where(self.constant, np.nan, diagnostic)


def summarize(draws: Array, probabilities: tuple[float, ...] = (0.05, 0.5, 0.95)) -> Summary:
    """Estimates and diagnostics from draws of shape (chains, draws, variables)."""
    chains, length, variables = draws.shape
    table = np.full((7 + 2 * len(probabilities), variables), np.nan)
    step = max(1, BLOCK // max(1, chains * length))
    with np.errstate(all="ignore"):
        for start in range(0, variables if length else 0, step):
            block = slice(start, start + step)
            series = np.ascontiguousarray(draws[:, :, block].transpose(2, 0, 1), float)
            table[:, block] = _summarize_block(series, probabilities)
    mean, mcse, sd, bulk, tail, r_hat, constant = table[:7]
    return Summary(mean, mcse, sd, bulk, tail, r_hat, constant == 1, *np.split(table[7:], 2))


def _summarize_block(series: Array, probabilities: tuple[float, ...]) -> Array:
    variables, chains, length = series.shape
    pooled = series.reshape(variables, -1)
    halves = split(series)
    order = np.argsort(halves.reshape(variables, -1))
    order += np.arange(variables)[:, None] * order.shape[1]
    ordered = halves.take(order)
    everything = np.sort(pooled) if length % 2 else ordered

    mean = pooled.mean(axis=1)
    # The diagonal of a correlation matrix, say, is constant but for rounding.
    least, most = everything[:, 0], everything[:, -1]
    constant = (least == most) | (most - least < ROUNDING * np.abs(least))
    mean[constant] = least[constant]
    centred = pooled - mean[:, None]
    sd = np.sqrt(np.vecdot(centred, centred) / (pooled.shape[1] - 1))
    mcse = bulk = tail = r_hat = np.full(variables, np.nan)
    errors = [mcse] * len(probabilities)
    if length >= FEWEST_DRAWS:
        scores = _normal_scores(ordered, order).reshape(halves.shape)
        mcse = sd / np.sqrt(effective_size(halves))
        bulk = effective_size(scores)
        cuts = {p: _quantile(everything, p)[:, None, None] for p in (0.05, 0.95, *probabilities)}
        sizes = {p: effective_size((halves <= cut).astype(float)) for p, cut in cuts.items()}
        tail = np.minimum(sizes[0.05], sizes[0.95])
        errors = [_quantile_error(everything, p, sizes[p]) for p in probabilities]
        if chains > 1:
            folded = _folded_scores(ordered, order).reshape(halves.shape)
            r_hat = np.fmax(_scale_reduction(scores), _scale_reduction(folded))
    quantiles = [_quantile(everything, p) for p in probabilities]
    table = np.array([mean, mcse, sd, bulk, tail, r_hat, constant, *quantiles, *errors])
    table[:, np.isnan(everything[:, -1])] = np.nan
    return table


def split(series: Array) -> Array:
    """(variables, chains, draws) with each chain cut in two. An odd middle draw is dropped."""
    variables, chains, length = series.shape
    if length % 2:
        series = np.delete(series, length // 2, axis=2)
    return series.reshape(variables, 2 * chains, length // 2)


def _quantile(ordered: Array, probability: float) -> Array:
    position = probability * (ordered.shape[1] - 1)
    low, high = ordered[:, int(position)], ordered[:, int(np.ceil(position))]
    return np.where(low == high, low, low + (high - low) * (position % 1))


def _quantile_error(ordered: Array, probability: float, ess: Array) -> Array:
    """Half the width of a one-sd interval for the quantile.

    The share of draws below it has a beta distribution, taken here as a skewed normal.
    """
    a, b = ess * probability + 1, ess * (1 - probability) + 1
    # At one sd from the mean, the first correction for skewness happens to vanish.
    mean, sd = a / (a + b), np.sqrt(a * b / (a + b + 1)) / (a + b)
    size, rows = ordered.shape[1], np.arange(len(ordered))
    ends = np.nan_to_num([np.floor((mean - sd) * size), np.ceil((mean + sd) * size)])
    low, high = ordered[rows, ends.clip(1, size).astype(int) - 1]
    return (high - low) / 2


@functools.lru_cache(4)
def _score_table(size: int) -> Array:
    """The normal scores of ranks 1, 1.5, 2, ..., size."""
    below = (np.arange(1, (size + 1) / 2, 0.5) - 3 / 8) / (size + 1 / 4)
    lower = np.array(list(map(NormalDist().inv_cdf, below.tolist())))
    return np.concatenate([lower, [0.0], -lower[::-1]])


def _normal_scores(ordered: Array, order: Array) -> Array:
    """Scores of sorted rows, put back at the flat positions `order`. Ties share a mean rank."""
    variables, size = ordered.shape
    table = _score_table(size)
    scores = np.tile(table[::2], variables)
    is_repeat = np.zeros(ordered.shape, bool)
    np.equal(ordered[:, 1:], ordered[:, :-1], out=is_repeat[:, 1:])
    repeats = np.flatnonzero(is_repeat)
    if repeats.size:
        runs = np.flatnonzero(np.diff(repeats, prepend=-2) != 1)
        firsts, counts = repeats[runs] - 1, np.diff(runs, append=repeats.size)
        scores[firsts] = table[2 * (firsts % size) + counts]
        scores[repeats] = np.repeat(scores[firsts], counts)
    placed = np.empty_like(scores)
    placed[order.ravel()] = scores
    return placed


def _folded_scores(ordered: Array, order: Array) -> Array:
    """Scores of the distance from the median, which show chains that differ only in spread."""
    size = ordered.shape[1]
    median = (ordered[:, size // 2 - 1] + ordered[:, size // 2]) / 2
    distance = np.abs(ordered - median[:, None])
    # Each row falls and then rises, and a merge sort joins two such runs in one pass.
    again = np.argsort(distance, kind="stable")
    again += np.arange(0, again.size, size)[:, None]
    return _normal_scores(distance.take(again), order.take(again))


def _scale_reduction(series: Array) -> Array:
    length = series.shape[2]
    means = series.mean(axis=2)
    centred = series - means[:, :, None]
    within = np.vecdot(centred, centred).mean(axis=1) / (length - 1)
    return np.sqrt(means.var(axis=1, ddof=1) / within + (length - 1) / length)


def effective_size(series: Array) -> Array:
    """The ESS of the mean, from (variables, chains, draws) whose chains are already split."""
    variables, chains, length = series.shape
    size = chains * length
    means = series.mean(axis=2)
    between = means.var(axis=1, ddof=1)
    centred = series - means[:, :, None]
    time = np.empty(variables)
    pending = np.arange(variables)
    for lags in (*(lags for lags in DIRECT_LAGS if lags < length), length):
        covariance = _autocovariance(centred, lags)
        variance = covariance[:, :1]
        within = variance * length / (length - 1)
        correlation = 1 - (within - covariance) / (variance + between[pending, None])
        correlation[:, 0] = 1
        time[pending], done = _correlation_time(correlation, length)
        if done.all():
            break
        pending, centred = pending[~done], centred[~done]
    ess = size / np.maximum(time, 1 / np.log10(size))
    ess[(series == series[:, :1, :1]).all(axis=(1, 2)) & np.isfinite(means[:, 0])] = size
    return ess


def autocorrelation(chains: Array, lags: int) -> Array:
    """Of each row, from lag 0 up to `lags` or its end."""
    centred = (chains - chains.mean(axis=1, keepdims=True))[:, None]
    covariance = _autocovariance(centred, min(lags + 1, chains.shape[1]))
    with np.errstate(invalid="ignore"):
        return np.asarray(covariance / covariance[:, :1])


def _autocovariance(centred: Array, lags: int) -> Array:
    """(variables, lags), averaged over chains."""
    variables, chains, length = centred.shape
    if lags == length:
        points = 1 << (2 * length - 1).bit_length()
        spectrum = np.fft.rfft(centred, points)
        sums = np.fft.irfft((spectrum.real**2 + spectrum.imag**2).sum(axis=1), points)[:, :lags]
    else:
        # With zeros between the chains, one long product at each lag covers them all.
        padded = np.zeros((variables, chains, length + lags))
        padded[:, :, :length] = centred
        flat = padded.reshape(variables, -1)
        shifted = np.lib.stride_tricks.sliding_window_view(flat, flat.shape[1] - lags + 1, axis=1)
        sums = np.vecdot(shifted[:, :1], shifted)
    return sums / (chains * length)


def _correlation_time(correlation: Array, length: int) -> tuple[Array, Array]:
    """Geyer's initial monotone sum, and whether these lags reached its end."""
    count = correlation.shape[1] // 2
    even = correlation[:, : 2 * count : 2]
    pairs = even + correlation[:, 1 : 2 * count : 2]
    ends = ~(pairs > 0) | (2 * np.arange(count) + 4 >= length)
    end = ends.argmax(axis=1)
    kept = np.where(np.arange(count) < end[:, None], np.minimum.accumulate(pairs, axis=1), 0)
    rows = np.arange(len(end))
    last_even, last_pair = even[rows, end], pairs[rows, end]
    last = np.where((last_even > 0) | (last_pair >= 0), last_even, 0)
    time = np.where(np.isnan(last_pair), np.nan, 2 * kept.sum(axis=1) - 1 + last)
    return time, ends.any(axis=1)


def energy_fraction(energy: Array) -> Array:
    """Each chain's E-BFMI, from energies of shape (chains, draws)."""
    with np.errstate(all="ignore"):
        spread = np.square(energy - energy.mean(axis=1, keepdims=True)).sum(axis=1)
        return np.square(np.diff(energy)).sum(axis=1) / spread
