"""The distribution that a stretch of a program gives to one value, found by trying values in it.

Each function returns the total probability, which must come to 1, and a draw or the mean.
"""

from collections.abc import Callable
from math import inf
from typing import Any

from instan.ir.maths import exp
from instan.ir.subset import Random
from instan.library.random import uniform

TOLERANCE = 1e-6  # of a total probability
_MOST_COUNTS = 10_000_000
_FAR = 1e300


def over_counts(
    random: Random, log_mass: Callable[[int], float], low: int, high: float, draws: bool
) -> tuple[float, float]:
    """Go through the whole numbers from `low`, until they hold all of the probability."""
    goal = uniform(random) * (1.0 - TOLERANCE)
    y, total, found, going = low, 0.0, 0.0, True
    while going:
        mass = exp(log_mass(y))
        if draws:
            found = float(y) if total <= goal else found
        else:
            found += y * mass
        total, y = total + mass, y + 1
        is_spent = total > 1.0 - TOLERANCE and mass < 1e-13
        going = total < 1.0 - 1e-10 and not is_spent and y <= high and y - low < _MOST_COUNTS
    return total, found


def over_pieces(
    random: Random,
    survey: Callable[[float], Any],
    part: Callable[[float, int, float, float], Any],
    low: float,
    high: float,
    draws: bool,
) -> tuple[float, float]:
    """Go through the line from one threshold that the program tests to the next.

    A threshold may hold mass of its own, and between two the density is a weighted sum of families.
    `survey(y)` gives the log weight at y with no family counted, the number of families met, and
    the least threshold from y up. `part(y, k, left, right)` gives the log mass that family k has
    between two thresholds, with its weight, and its draw or mean there.
    """

    def with_piece(total: float, found: float, mass: float, value: float) -> tuple[float, float]:
        if mass > 0.0:
            total += mass
            if draws:
                found = value if uniform(random) * total <= mass else found
            else:
                found += mass * value
        return total, found

    left, total, found = low, 0.0, 0.0
    while left < inf:
        if left > -inf:
            total, found = with_piece(total, found, exp(survey(left)[0]), left)
        right = inf
        if left < high:
            inside = left + max(4e-16 * abs(left), 1.0 / _FAR) if left > -inf else -_FAR
            _, families, threshold = survey(inside)
            right = min(threshold, high)
            for k in range(families):
                log_mass, value = part(inside, k, left, right)
                total, found = with_piece(total, found, exp(log_mass), value)
        left = right
    return total, found
