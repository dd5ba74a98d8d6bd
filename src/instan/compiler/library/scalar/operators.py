"""Arithmetic and comparisons, on scalars and element by element."""

from instan.compiler.ir.subset import insist, quotient
from instan.compiler.library.declare import elementwise, function

_EACH = " where V = vector|row_vector|matrix"
_INTS, _REALS = "int, int -> int", "real, real -> real"
_SCALED = (_REALS, "real, V -> V" + _EACH, "V, real -> V" + _EACH)
_PAIRED = (*_SCALED, "V, V -> V" + _EACH)
_COMPARED = (_INTS, "real, real -> int")


@function(_INTS, *_PAIRED, broadcast=True)
def add(a: float, b: float) -> float:
    return a + b


@function(_INTS, *_PAIRED, broadcast=True)
def subtract(a: float, b: float) -> float:
    return a - b


@function(_INTS, *_PAIRED, name="elt_multiply", broadcast=True)
@function(_INTS, *_SCALED, broadcast=True)
def multiply(a: float, b: float) -> float:
    return a * b


@function(*_PAIRED, name="elt_divide", broadcast=True)
@function(*_SCALED, broadcast=True)
def divide(a: float, b: float) -> float:
    return a / b


@function(_INTS, name="elt_divide")
@function(_INTS, name="divide")
def divide_ints(a: int, b: int) -> int:
    """Truncates towards zero."""
    insist(b != 0, "the integer {} is divided by zero", a)
    return quotient(a, b)


@function(_INTS)
def modulus(a: int, b: int) -> int:
    """The remainder, which has the sign of `a`."""
    return a - b * divide_ints(a, b)


@elementwise("int -> int", "real -> real")
def minus(x: float) -> float:
    return -x


@function("int -> int", "real -> real", "V -> V" + _EACH, broadcast=True)
def plus(x: float) -> float:
    return x


@function(*_COMPARED)
def logical_eq(a: float, b: float) -> int:
    return int(a == b)


@function(*_COMPARED)
def logical_neq(a: float, b: float) -> int:
    return int(a != b)


@function(*_COMPARED)
def logical_lt(a: float, b: float) -> int:
    return int(a < b)


@function(*_COMPARED)
def logical_lte(a: float, b: float) -> int:
    return int(a <= b)


@function(*_COMPARED)
def logical_gt(a: float, b: float) -> int:
    return int(a > b)


@function(*_COMPARED)
def logical_gte(a: float, b: float) -> int:
    return int(a >= b)


@function("int -> int")
def logical_negation(a: int) -> int:
    return int(a == 0)


@function(_INTS)
def logical_and(a: int, b: int) -> int:
    return int(a != 0 and b != 0)


@function(_INTS)
def logical_or(a: int, b: int) -> int:
    return int(a != 0 or b != 0)
