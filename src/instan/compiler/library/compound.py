"""The distribution that a stretch of a program gives to one value, found by trying values in it.

Each function returns the total probability, which must come to 1, and a draw or the mean.
"""

from collections.abc import Callable
from math import inf
from typing import Any

from instan.compiler.ir.maths import exp
from instan.compiler.ir.subset import Random
from instan.compiler.library.random import uniform

TOLERANCE = 1e-6  # of a total probability
_FEW_COUNTS, _MOST_COUNTS = 16, 10_000_000
_FAR = 1e300


def over_counts(
    random: Random,
    log_mass: Callable[[int], float],
    survey: Callable[[int], Any],
    part: Callable[[int, int, bool], Any],
    low: int,
    high: float,
    draws: bool,
) -> tuple[float, float]:
    """Go through the whole numbers from `low`, until they hold all of the probability.

    Large counts would take long, so after a few it tries to take the rest family by family.
    `survey` is as below. `part(y, k, drawing)` gives the mass that family k has from y up, with its
    weight, and there its mean or, if `drawing`, a draw.
    """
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
        if going and y - low == _FEW_COUNTS and total < 0.99:
            _, families, threshold = survey(y)
            whole, value = total, found
            for k in range(families if threshold == inf else 0):
                mass, mean = part(y, k, False)
                if not draws:
                    value += mass * mean
                elif whole <= goal < whole + mass:
                    value = part(y, k, True)[1]
                whole += mass
            if abs(whole - 1.0) <= TOLERANCE:
                total, found, going = whole, value, False
    return total, found


def tail_of(family: Any, whole: float, first: int, *arguments: Any) -> tuple[float, float]:
    """The probability of a family's counts from `first` up, and their mean, given the `whole`'s."""
    mass, moment = 1.0, whole
    for y in range(int(family.support.lower), first):
        chance = exp(family.methods.lpdf(y, *arguments))
        mass, moment = mass - chance, moment - y * chance
    return (mass, moment / mass) if mass > 1e-9 else (0.0, 0.0)


def draw_from_tail(family: Any, random: Random, first: int, *arguments: Any) -> float:
    """A tail is chosen as rarely as it is hit, so this takes one try on average."""
    y = first - 1
    while y < first:
        y = family.methods.rng(random, *arguments)
    return float(y)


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
