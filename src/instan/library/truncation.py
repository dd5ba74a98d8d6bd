"""Drawing from a family between two bounds, however little of its mass lies there."""

from math import inf, nan
from typing import Any

from instan.ir.maths import exp, log
from instan.ir.subset import Random, floor
from instan.library.random import uniform
from instan.library.scalar.logistic import log_sum_exp

_TRIES = 20
_MOST_STEPS = 2200  # enough to double up to the largest number, and to halve down to the smallest


def draw_within(family: Any, random: Random, low: float, high: float, *arguments: Any) -> float:
    """NaN if the bounds leave nothing to draw. Either may be infinite."""
    for _ in range(_TRIES):
        y = float(family.methods.rng(random, *arguments))
        if low <= y <= high:
            return y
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
    share, stride = uniform(random), 1.0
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
