"""Constants, powers, logarithms and trigonometry."""

import math
import sys
from math import inf, nan, pi

from instan.compiler.ir.maths import LN2, exp, expm1, log, log1p, polynomial
from instan.compiler.ir.subset import bits, copysign, fma, named, primitive, rint, sqrt
from instan.compiler.library.declare import elementwise, function

LN10 = math.log(10.0)
LOG_PI = math.log(pi)
SQRT2 = math.sqrt(2.0)

# pi / 2 in three parts. The first two end in zeros, so their multiples are exact up to `_FAR`.
_RIGHT_ANGLE = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21)
_FAR = 1e6
_ROUNDER = 1.5 * 2.0**52
# Taylor's series past the first term, in powers of x^2, for |x| <= pi / 4.
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(8, 0, -1))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in range(8, 0, -1))
# A Chebyshev fit to (atan(x) - x) / x^3, in powers of x^2, for |x| <= tan(pi / 8).
_ARC_TANGENT = (
    -0.019162068915902577,
    0.03921955253255129,
    -0.05085030492810941,
    0.058580687568615106,
    -0.06664502215671447,
    0.07692182535116648,
    -0.09090904549884611,
    0.11111111014561013,
    -0.14285714284657894,
    0.1999999999999548,
    -0.3333333333333333,
)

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


def slope(rise: float, run: float) -> float:
    """rise / run for a partial derivative. A vertical tangent counts as level, as `sqrt`'s does."""
    return rise / run if run != 0.0 else 0.0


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
@primitive(lambda x, result: slope(1.0, 3.0 * result * result), c_name="cbrt")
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
@primitive(lambda x, y, result: (slope(x, result), slope(y, result)), c_name="hypot")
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


def _turned_sine(x: float, right_angles: int) -> float:
    """sin(x + right_angles pi / 2), for x up to `_FAR`. A sine and its cosine share the work."""
    rounded = fma(x, 2.0 / pi, _ROUNDER)
    r = x
    for part in _RIGHT_ANGLE:
        r = fma(rounded - _ROUNDER, -part, r)
    r2, quadrant = r * r, bits(rounded) + right_angles
    sine, cosine = fma(r * r2, polynomial(r2, _SINE), r), fma(r2, polynomial(r2, _COSINE), 1.0)
    value = sine if quadrant & 1 == 0 else cosine
    return value if quadrant & 2 == 0 else -value


@primitive(lambda x, result: nan, c_name="sin")
def _far_sine(x: float) -> float:
    return math.sin(x)


@primitive(lambda x, result: nan, c_name="cos")
def _far_cosine(x: float) -> float:
    return math.cos(x)


def _sin_partial(x: float, result: float) -> float:
    return cos(x)


@unary
@primitive(_sin_partial, c_name="sin")
def sin(x: float) -> float:
    return _far_sine(x) if abs(x) > _FAR else _turned_sine(x, 0)


@unary
@primitive(lambda x, result: -sin(x), c_name="cos")
def cos(x: float) -> float:
    return _far_cosine(x) if abs(x) > _FAR else _turned_sine(x, 1)


@unary
@primitive(lambda x, result: 1.0 + result * result, c_name="tan")
def tan(x: float) -> float:
    return sin(x) / cos(x)


@unary
@primitive(lambda x, result: slope(1.0, sqrt((1.0 - x) * (1.0 + x))), c_name="asin")
def asin(x: float) -> float:
    return math.asin(x)


@unary
@primitive(lambda x, result: slope(-1.0, sqrt((1.0 - x) * (1.0 + x))), c_name="acos")
def acos(x: float) -> float:
    return math.acos(x)


@unary
@primitive(lambda x, result: 1.0 / (1.0 + x * x), c_name="atan")
def atan(x: float) -> float:
    # The angle from the nearest multiple of pi / 4.
    size = abs(x)
    if size > SQRT2 + 1.0:
        base, above, below = 0.5 * pi, -1.0, size
    elif size > SQRT2 - 1.0:
        base, above, below = 0.25 * pi, size - 1.0, size + 1.0
    else:
        base, above, below = 0.0, size, 1.0
    u = above / below
    return copysign(base + fma(u * (u * u), polynomial(u * u, _ARC_TANGENT), u), x)


def _atan2_partials(y: float, x: float, result: float) -> tuple[float, float]:
    scale = slope(1.0, x * x + y * y)
    return (x * scale, -y * scale) if scale != 0.0 else (0.0, 0.0)


@binary
@primitive(_atan2_partials, c_name="atan2")
def atan2(y: float, x: float) -> float:
    return math.atan2(y, x)


def _sinh_partial(x: float, result: float) -> float:
    return cosh(x)


@unary
@primitive(_sinh_partial, c_name="sinh")
def sinh(x: float) -> float:
    # By half angles, since exp(x) overflows before the result does.
    excess = expm1(0.5 * abs(x))
    half = excess / (excess + 1.0) * (0.5 * excess + 1.0) if excess < inf else excess
    return x if abs(x) < 1e-9 else copysign(half * (excess + 1.0 + 1.0 / (excess + 1.0)), x)


@unary
@primitive(lambda x, result: sinh(x), c_name="cosh")
def cosh(x: float) -> float:
    root = exp(0.5 * abs(x))
    return 0.5 * root * root + 0.5 / (root * root)


def _tanh_partial(x: float, result: float) -> float:
    """1 - tanh^2, without its cancellation."""
    return 2.0 * (1.0 + abs(result)) / (expm1(2.0 * abs(x)) + 2.0)


@unary
@primitive(_tanh_partial, c_name="tanh")
def tanh(x: float) -> float:
    excess = expm1(2.0 * abs(x))
    return copysign(1.0 if excess == inf else excess / (excess + 2.0), x)


@unary
@primitive(lambda x, result: 1.0 / (sqrt(1.0 + x * x) if abs(x) < 1e8 else abs(x)), c_name="asinh")
def asinh(x: float) -> float:
    size = abs(x)
    excess = size + size * size / (1.0 + sqrt(1.0 + size * size)) if size < 1e8 else size - 1.0
    return copysign(log1p(excess) + (0.0 if size < 1e8 else LN2), x)


@unary
@primitive(lambda x, result: slope(1.0, sqrt(x - 1.0) * sqrt(x + 1.0)), c_name="acosh")
def acosh(x: float) -> float:
    return math.acosh(x)


@unary
@primitive(lambda x, result: 1.0 / ((1.0 - x) * (1.0 + x)), c_name="atanh")
def atanh(x: float) -> float:
    return copysign(0.5 * log1p(2.0 * abs(x) / (1.0 - abs(x))), x)
