"""Functions with jumps and corners: rounding, extremes and tests."""

import math
from math import inf

from instan.compiler.ir.subset import copysign, floor, primitive, require, rint
from instan.compiler.library.declare import elementwise, function
from instan.compiler.library.scalar.elementary import binary, unary

MAX_INT = 2**31 - 1


@elementwise("int -> int", "real -> real")
def abs_(x: float) -> float:
    return abs(x)


@unary
def floor_(x: float) -> float:
    return floor(x)


@unary
def ceil(x: float) -> float:
    return -floor(-x)


@unary
def trunc(x: float) -> float:
    return ceil(x) if x < 0.0 else floor(x)


@unary
def round_(x: float) -> float:
    """Halves go away from zero."""
    whole = trunc(x)
    return whole + copysign(1.0, x) if abs(x - whole) >= 0.5 else whole


@function("data real -> int", "int -> int", broadcast=True, vectorised=True)
def to_int(x: float) -> int:
    """Truncates towards zero."""
    fits = x > -MAX_INT - 2 and x < MAX_INT + 1
    require(fits, "{} is outside the range of an integer", x)
    return int(x if fits else 0)


@binary
@primitive(lambda x, y, result: (1.0, rint((result - x) / y)), c_name="fmod")
def fmod(x: float, y: float) -> float:
    return math.fmod(x, y)


@binary
def fdim(x: float, y: float) -> float:
    return 0.0 if x <= y else x - y


@binary
def fmax(x: float, y: float) -> float:
    """NaN only where both are."""
    return y if y > x or x != x else x


@binary
def fmin(x: float, y: float) -> float:
    """NaN only where both are."""
    return y if y < x or x != x else x


@function("int, int -> int")
def max_(a: int, b: int) -> int:
    return max(a, b)


@function("int, int -> int")
def min_(a: int, b: int) -> int:
    return min(a, b)


@function("real -> real")
def step(x: float) -> float:
    """0 below zero, and 1 from zero on."""
    return 0.0 if x < 0.0 else 1.0


@function("int -> int", "real -> int")
def int_step(x: float) -> int:
    """1 above zero, and otherwise 0."""
    return int(x > 0)


@function("real -> int")
def is_inf(x: float) -> int:
    return int(abs(x) == inf)


@function("real -> int")
def is_nan(x: float) -> int:
    return int(x != x)
