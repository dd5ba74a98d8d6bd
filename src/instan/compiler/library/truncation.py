"""Draws, means and masses of a family between two bounds, however little of its mass lies there."""

from math import inf, nan, pi
from typing import Any

from instan.compiler.ir.maths import exp, log
from instan.compiler.ir.subset import Random, floor
from instan.compiler.library.random import uniform
from instan.compiler.library.scalar.logistic import log_diff_exp, log_sum_exp

_TRIES = 20
_STEP, _NODES = 0.125, 56  # of the quadrature on each side of the median
_MOST_STEPS = 2200  # enough to double up to the largest number, and to halve down to the smallest


def draw_within(family: Any, random: Random, low: float, high: float, *arguments: Any) -> float:
    """NaN if the bounds leave nothing to draw. Either may be infinite."""
    for _ in range(_TRIES):
        y = float(family.methods.rng(random, *arguments))
        if low <= y <= high:
            return y
    return quantile_within(family, uniform(random), low, high, *arguments)


def quantile_within(family: Any, share: float, low: float, high: float, *arguments: Any) -> float:
    """The value with this share of what lies between the bounds above it."""
    support = family.support
    low, high = max(low, support.lower), min(high, support.upper)

    def tail(x: float, is_upper: bool) -> float:
        at = int(x) if family.discrete else x
        return (
            family.methods.lccdf(at, *arguments)
            if is_upper
            else family.methods.lcdf(at, *arguments)
        )

    # Bisection inverts whichever tail is small. The draw lies above `left`, up to `right`.
    left, right = low - 1.0 if family.discrete else low, high
    first = tail(left, False) if low > support.lower else -inf
    is_upper = exp(first) > 0.5
    first = tail(left, True) if is_upper else first
    last = tail(right, is_upper) if right < support.upper else (-inf if is_upper else 0.0)
    if not (first > last if is_upper else first < last):
        return nan
    stride = 1.0
    goal = log_sum_exp(log(share) + first, log(1.0 - share) + last)
    for _ in range(_MOST_STEPS):
        x = 0.5 * left + 0.5 * right
        if not abs(x) < inf:  # an open end is closed by steps that double
            x, stride = right - stride if right < inf else left + stride, 2.0 * stride
        x = floor(x) if family.discrete else x
        if not left < x < right:
            break
        height = tail(x, is_upper)
        is_short = height > goal if is_upper else height < goal
        left, right = x if is_short else left, right if is_short else x
    return right


def log_mass_within(family: Any, low: float, high: float, *arguments: Any) -> float:
    """The log probability that a continuous family gives to an interval."""
    methods, support = family.methods, family.support
    if high <= support.lower or low >= support.upper:
        return -inf
    if high >= support.upper:
        return 0.0 if low <= support.lower else methods.lccdf(low, *arguments)
    if low <= support.lower:
        return methods.lcdf(high, *arguments)
    below = methods.lcdf(low, *arguments)
    if exp(below) > 0.5:
        return log_diff_exp(methods.lccdf(low, *arguments), methods.lccdf(high, *arguments))
    return log_diff_exp(methods.lcdf(high, *arguments), below)


def mean_within(family: Any, whole: float, low: float, high: float, *arguments: Any) -> float:
    """The mean between the bounds, given the `whole` family's."""
    support = family.support
    is_whole = low <= support.lower and high >= support.upper
    low, high = max(low, support.lower), min(high, support.upper)
    if is_whole or not (abs(whole) < inf or high - low < inf):
        return whole
    if family.discrete:
        return _summed_mean(family, low, high, *arguments)
    return _integrated_mean(family, low, high, *arguments)


def _summed_mean(family: Any, low: float, high: float, *arguments: Any) -> float:
    last = quantile_within(family, 1e-12, low, high, *arguments)
    if not last >= low:
        return nan
    total, mean = -inf, 0.0
    for y in range(int(low), int(last) + 1):
        density = family.methods.lpdf(y, *arguments)
        if density > -inf:
            total = log_sum_exp(total, density)
            mean += (y - mean) * exp(density - total)
    return mean


def _integrated_mean(family: Any, low: float, high: float, *arguments: Any) -> float:
    """Double-exponential quadrature, from the median out to each end."""
    median = quantile_within(family, 0.5, low, high, *arguments)
    spread = quantile_within(family, 0.1, low, high, *arguments) - median
    if not spread > 0.0:
        return median
    peak, mass, moment = family.methods.lpdf(median, *arguments), 0.0, 0.0
    for node in range(2 * _NODES):
        sign, room = (
            1.0 if node < _NODES else -1.0,
            high - median if node < _NODES else median - low,
        )
        growth = exp(_STEP * (node % _NODES - 0.5 * _NODES))
        reach = spread * exp(0.25 * pi * (growth - 1.0 / growth))
        distance = 1.0 / (1.0 / reach + 1.0 / room)  # never quite leaves the room
        y = median + sign * distance
        if low < y < high:
            width = distance * distance / reach * (growth + 1.0 / growth)
            weight = width * exp(family.methods.lpdf(y, *arguments) - peak)
            mass, moment = mass + weight, moment + weight * sign * distance
    return median + moment / mass
