"""Hypergeometric series and quadrature. The compiler differentiates through their loops."""

from collections.abc import Callable
from math import pi

from instan.compiler.ir.maths import exp
from instan.compiler.ir.subset import Array, insist, require, total
from instan.compiler.library.declare import function
from instan.compiler.library.scalar.elementary import pow
from instan.compiler.library.scalar.logistic import inv_logit

_MAX_TERMS = 100_000
_HUGE = 1e250
_NODES = 128
_LISTS = "vector|row_vector|real[], vector|row_vector|real[], real -> real"
Factor = Callable[[float], float]


def node(k: int, count: int) -> tuple[float, float]:
    """A point between 0 and 1, and its weight, in the tanh-sinh rule, which crowds both ends."""
    spacing = 6.4 / (count - 1)
    growth = exp(k * spacing - 3.2)
    logit = 0.5 * pi * (growth - 1.0 / growth)
    u = inv_logit(logit)
    return u, 0.5 * pi * spacing * (growth + 1.0 / growth) * u * inv_logit(-logit)


def integrate(f: Callable[[float], float]) -> float:
    """The integral from 0 to 1 of a smooth function that may fall by exp(-40) on the way."""

    def term(k: int) -> float:
        u, weight = node(k, _NODES)
        return weight * f(u)

    return total(_NODES, term)


def hypergeometric(upper: Factor, lower: Factor, z: float, order: int, excess: float) -> float:
    """The sum of terms that start at 1 and grow by `z * upper(k) / lower(k) / (k + 1)`.

    `order` is the count of the upper parameters less that of the lower, and `excess` is the sum of
    the lower less that of the upper. At order 1 and z = 1 the terms fall only as k^-(1 + excess),
    and those past the limit are summed in closed form.
    """
    in_disc = abs(z) < 1.0 or (abs(z) == 1.0 and excess > 0.0)
    converges = order < 1 or (order == 1 and in_disc)
    term, series, growth, k = 1.0, 1.0, 1.0, 0
    # An upper factor of 0 ends the terms but not their slopes, so the loop watches `bound`, which
    # is the term's size with no such factor below 1.
    bound, rise = 1.0, 1.0
    while k < _MAX_TERMS and (bound > 1e-17 * abs(series) or rise > 1.0):
        above, below = upper(float(k)), lower(float(k)) * (k + 1)
        if term == 0.0 and not (converges and below != 0.0 and bound < _HUGE):
            break  # the polynomial is complete, and the slopes beyond it have no finite sum
        growth = z * above / below
        rise = abs(z / below) * max(abs(above), 1.0)
        term *= growth
        bound *= rise
        series += term
        k += 1
    slow = order == 1 and z == 1.0 and excess > 0.0 and growth > 0.9 and growth < 1.0
    settled = k < _MAX_TERMS or term == 0.0 or abs(term) < 1e-17 * abs(series)
    require(settled or slow, "a hypergeometric series does not converge at {}", z)
    if slow:
        series += term * growth * ((1.0 + excess) / (1.0 - growth) / excess)
    return series


@function("real, real -> real")
def hypergeometric_1F0(a: float, z: float) -> float:
    require(abs(z) < 1.0, "hypergeometric_1F0 is given {}, but needs a z between -1 and 1", z)
    return pow(1.0 - z, -a)


@function("real, real, real, real -> real")
def hypergeometric_2F1(a1: float, a2: float, b: float, z: float) -> float:
    # Pfaff's transformation turns an alternating series into one that converges for any z < 0.
    turn = z < 0.0
    other, w = (b - a2, z / (z - 1.0)) if turn else (a2, z)
    series = hypergeometric(lambda k: (a1 + k) * (other + k), lambda k: b + k, w, 1, b - a1 - other)
    return series * pow(1.0 - z, -a1) if turn else series


@function(_LISTS)
def hypergeometric_pFq(a: Array, b: Array, z: float) -> float:
    def product(parameters: Array, k: float) -> float:
        value = 1.0
        for i in range(len(parameters)):
            value *= parameters[i] + k
        return value

    excess = total(len(b), lambda i: b[i]) - total(len(a), lambda i: a[i])
    return hypergeometric(
        lambda k: product(a, k), lambda k: product(b, k), z, len(a) - len(b), excess
    )


@function(_LISTS)
def hypergeometric_3F2(a: Array, b: Array, z: float) -> float:
    valid = len(a) == 3 and len(b) == 2
    insist(valid, "hypergeometric_3F2 needs 3 and 2 parameters, not {} and {}", len(a), len(b))
    return hypergeometric_pFq(a, b, z)
