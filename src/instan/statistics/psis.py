"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry, 2024).

Draws lie along the last axis. The shape k says how heavy a tail is: moments of order 1/k and
above do not exist. It is infinite where a tail is too short or too tied to fit.
"""

import math

import numpy as np

Array = np.ndarray

SHORTEST_TAIL = 5
_BLOCK = 2**14  # numbers handled at a time, which stay in cache


def reliable_below(draws: int) -> float:
    """The largest k at which this many draws give a usable estimate."""
    return min(1 - 1 / math.log10(max(draws, 2)), 0.7)


def tail_length(draws: int, r_eff: float = 1.0) -> int:
    length = 3 * math.sqrt(draws / r_eff) if draws * r_eff > 225 else draws / 5
    return min(int(length), draws - 1)


def smooth(log_ratios: Array, r_eff: float = 1.0) -> tuple[Array, Array]:
    """Normalised log weights with the largest ones smoothed, and k.

    `r_eff` is the draws' ESS over their number. Where k is infinite nothing is smoothed.
    """
    length = tail_length(log_ratios.shape[-1], r_eff)
    with np.errstate(all="ignore"):
        weights = log_ratios - log_ratios.max(axis=-1, keepdims=True)
        order = np.argsort(weights)[..., -length - 1 :]
        tail, k = smooth_tail(np.take_along_axis(weights, order, -1))
        np.put_along_axis(weights, order[..., 1:], tail, -1)
        return weights - np.log(np.exp(weights).sum(axis=-1, keepdims=True)), k


def smooth_tail(largest: Array) -> tuple[Array, Array]:
    """From the cutoff and the log ratios above it, rising to 0: their smoothed values, and k."""
    ratios, length = np.exp(largest), largest.shape[-1] - 1
    cutoff = ratios[..., :1]
    k, scale = _fit_pareto(ratios[..., 1:] - cutoff)
    shape = k[..., None]
    log_survival = np.log1p(-np.arange(0.5, length) / length)
    fitted = np.log(cutoff + scale[..., None] * np.expm1(-shape * log_survival) / shape)
    return np.where(np.isfinite(shape), np.minimum(fitted, 0), largest[..., 1:]), k


def tail_shapes(draws: Array) -> Array:
    """k of the left and of the right tail of the draws themselves, along a new first axis."""
    ordered = np.sort(draws)
    length = min(tail_length(draws.shape[-1]), draws.shape[-1] // 2)
    tails = np.stack([-ordered[..., length::-1], ordered[..., -length - 1 :]])
    with np.errstate(all="ignore"):
        return _fit_pareto(tails[..., 1:] - tails[..., :1])[0]


def _fit_pareto(excess: Array) -> tuple[Array, Array]:
    """Zhang and Stephens' (2009) estimate of shape and scale from sorted excesses."""
    count = excess.shape[-1]
    if count < SHORTEST_TAIL:
        return np.full(excess.shape[:-1], np.inf), np.full(excess.shape[:-1], np.nan)
    points = 30 + math.isqrt(count)
    quartile = excess[..., int(count / 4 - 0.5)]
    steps = 1 - np.sqrt(points / np.arange(0.5, points))
    grid = 1 / excess[..., -1:] + steps / (3 * quartile[..., None])

    def shape_at(thetas: Array) -> Array:
        return np.log1p(-thetas[..., None] * excess[..., None, :]).mean(axis=-1)

    step = _BLOCK // max(excess.size, 1) + 1
    shapes = np.concatenate([shape_at(grid[..., j : j + step]) for j in range(0, points, step)], -1)
    profile = count * (np.log(-grid / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max(axis=-1, keepdims=True))
    theta = (grid * weights).sum(axis=-1) / weights.sum(axis=-1)
    shape = shape_at(theta[..., None])[..., 0]
    # A weak prior, worth ten draws at 0.5, steadies short tails.
    k = (count * shape + 5) / (count + 10)
    return np.where(np.isfinite(k) & (quartile > excess[..., 0]), k, np.inf), -shape / theta
