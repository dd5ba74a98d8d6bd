"""Constants, powers, logarithms and trigonometry."""

import math
import sys
from math import inf, nan, pi

from instan.ir.maths import LN2, exp, expm1, log, log1p
from instan.ir.subset import copysign, fma, named, primitive, rint, sqrt
from instan.library.declare import elementwise, function

LN10 = math.log(10.0)
LOG_PI = math.log(pi)
SQRT2 = math.sqrt(2.0)

unary = elementwise("real -> real")
binary = elementwise("real, real -> real")


def _declare_constant(name: str, value: float) -> None:
    function("-> real", name=name)(lambda: value)


for _name, _value in {
    "e": math.e,
    "pi": pi,
    "sqrt2": SQRT2,
    "log2": LN2,
    "log10": LN10,
    "machine_precision": sys.float_info.epsilon,
    "not_a_number": nan,
    "positive_infinity": inf,
    "negative_infinity": -inf,
}.items():
    _declare_constant(_name, _value)

for _function in (exp, expm1, log, log1p):
    unary(_function)


@unary
def square(x: float) -> float:
    return x * x


@unary
def sqrt_(x: float) -> float:
    return sqrt(x)


@unary
def inv(x: float) -> float:
    return 1.0 / x


@unary
def inv_sqrt(x: float) -> float:
    return 1.0 / sqrt(x)


@unary
def inv_square(x: float) -> float:
    return 1.0 / (x * x)


def _pow_partials(x: float, y: float, result: float) -> tuple[float, float]:
    """At x = 0 an infinite slope counts as 0, as in Stan, so a zero in the data does no harm."""
    at_zero = 1.0 if y == 1.0 else 0.0
    return y * result / x if x != 0.0 else at_zero, result * log(x) if x != 0.0 else 0.0


@elementwise("real, real -> real", name="elt_pow")
@binary
@primitive(_pow_partials, c_name="pow")
def pow(x: float, y: float) -> float:
    return math.pow(x, y)


@named
def smooth_pow(x: float, y: float) -> float:
    """`pow` for SIMD loops. It may be off by |y log(x)| ulp, so 10^2 need not be whole."""
    if x == 0.0:
        return x if y == 1.0 else (0.0 if y > 0.0 else (1.0 if y == 0.0 else inf * -y))
    sign = 1.0 if x > 0.0 or rint(0.5 * y) == 0.5 * y else (-1.0 if rint(y) == y else nan)
    return sign * exp(y * log(abs(x)))


@unary
@primitive(lambda x, result: 1.0 / (3.0 * result * result), c_name="cbrt")
def cbrt(x: float) -> float:
    return math.cbrt(x)


@unary
@primitive(lambda x, result: LN2 * result, c_name="exp2")
def exp2(x: float) -> float:
    return math.exp2(x)


@unary
@primitive(lambda x, result: 1.0 / (LN2 * x), c_name="log2")
def log2(x: float) -> float:
    return math.log2(x)


@unary
@primitive(lambda x, result: 1.0 / (LN10 * x), c_name="log10")
def log10(x: float) -> float:
    return math.log10(x)


@elementwise("real, int -> real")
def ldexp(x: float, n: int) -> float:
    """x 2^n."""
    first = min(max(n, -1022), 1023)
    return x * exp2(float(first)) * exp2(float(n - first))


@binary
@named
def lmultiply(a: float, b: float) -> float:
    """a log(b), or 0 where both are 0."""
    return a * log(b) if a != 0.0 or b != 0.0 else 0.0


@binary
@primitive(lambda x, y, result: (x / result, y / result), c_name="hypot")
def hypot(x: float, y: float) -> float:
    return math.hypot(x, y)


@function(
    "real, real, real -> real",
    *(
        f"{a}, {b}, {c} -> V where V = vector|row_vector|matrix"
        for a in ("real", "V")
        for b in ("real", "V")
        for c in ("real", "V")
        if "V" in (a, b, c)
    ),
    broadcast=True,
)
def fma_(a: float, b: float, c: float) -> float:
    return fma(a, b, c)


def _sin_partial(x: float, result: float) -> float:
    return cos(x)


@unary
@primitive(_sin_partial, c_name="sin")
def sin(x: float) -> float:
    return math.sin(x)


@unary
@primitive(lambda x, result: -sin(x), c_name="cos")
def cos(x: float) -> float:
    return math.cos(x)


@unary
@primitive(lambda x, result: 1.0 + result * result, c_name="tan")
def tan(x: float) -> float:
    return math.tan(x)


@unary
@primitive(lambda x, result: inv_sqrt((1.0 - x) * (1.0 + x)), c_name="asin")
def asin(x: float) -> float:
    return math.asin(x)


@unary
@primitive(lambda x, result: -inv_sqrt((1.0 - x) * (1.0 + x)), c_name="acos")
def acos(x: float) -> float:
    return math.acos(x)


@unary
@primitive(lambda x, result: 1.0 / (1.0 + x * x), c_name="atan")
def atan(x: float) -> float:
    return math.atan(x)


@binary
@primitive(lambda y, x, result: (x / (x * x + y * y), -y / (x * x + y * y)), c_name="atan2")
def atan2(y: float, x: float) -> float:
    return math.atan2(y, x)


def _sinh_partial(x: float, result: float) -> float:
    return cosh(x)


@unary
@primitive(_sinh_partial, c_name="sinh")
def sinh(x: float) -> float:
    return math.sinh(x)


@unary
@primitive(lambda x, result: sinh(x), c_name="cosh")
def cosh(x: float) -> float:
    return math.cosh(x)


def _tanh_partial(x: float, result: float) -> float:
    """1 - tanh^2, without its cancellation."""
    return 2.0 * (1.0 + abs(result)) / (expm1(2.0 * abs(x)) + 2.0)


@unary
@primitive(_tanh_partial, c_name="tanh")
def tanh(x: float) -> float:
    excess = expm1(2.0 * abs(x))
    return copysign(1.0 if excess == inf else excess / (excess + 2.0), x)


@unary
@primitive(lambda x, result: 1.0 / hypot(1.0, x), c_name="asinh")
def asinh(x: float) -> float:
    return math.asinh(x)


@unary
@primitive(lambda x, result: inv_sqrt(x - 1.0) * inv_sqrt(x + 1.0), c_name="acosh")
def acosh(x: float) -> float:
    return math.acosh(x)


@unary
@primitive(lambda x, result: 1.0 / ((1.0 - x) * (1.0 + x)), c_name="atanh")
def atanh(x: float) -> float:
    return math.atanh(x)
