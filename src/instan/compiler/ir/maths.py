"""Exponentials and logarithms for SIMD loops: no branch, no table, and within 2 ulp."""

from math import inf, nan

from instan.compiler.ir.subset import bits, fma, from_bits, primitive, shift_right

LN2 = 0.6931471805599453
# The high part ends in zeros, so its product with any exponent is exact even without an FMA.
_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10
# Adding this rounds a number, and leaves it in the low bits with twice the exponent's bias.
_ROUNDER = 1.5 * 2.0**52 + 2046
_TWO_52 = 2.0**52
_TWO_52_BITS = bits(_TWO_52)
_ONE_BITS = bits(1.0)
_ROOT_HALF_BITS = bits(0.5**0.5)
_EXPONENT_MASK = -(1 << 52)
_SMALLEST_NORMAL = 2.0**-1022

# Chebyshev fits, highest power first. For (exp(r) - 1 - r) / r^2 with |r| <= log(2) / 2:
_EXP_EVEN = (
    2.7620088445409746e-07,
    2.4801521295954376e-05,
    0.0013888888917213717,
    0.04166666666662413,
    0.5000000000000001,
)
_EXP_ODD = (
    2.510038549551032e-08,
    2.7557268459997064e-06,
    0.00019841269863053618,
    0.008333333333330062,
    0.16666666666666669,
)
# For 2 (atanh(s) - s) / s^3, in powers of s^2, with |s| <= 3 - 2 sqrt(2):
_ATANH = (
    0.14617807153417325,
    0.15331611722055008,
    0.1818289243253687,
    0.22222211089379496,
    0.28571428626253836,
    0.3999999999989889,
    0.666666666666667,
)
# The same with |s| <= 1/3:
_ATANH_WIDE = (
    0.1616404561194353,
    0.08800738486144674,
    0.12001072809590713,
    0.13314144209654935,
    0.15385570064958623,
    0.18181789436132859,
    0.22222222717427864,
    0.2857142856710876,
    0.40000000000014585,
    0.6666666666666666,
)


def polynomial(x: float, coefficients: tuple[float, ...]) -> float:
    """Horner's rule, with the highest power first."""
    value = coefficients[0]
    for coefficient in coefficients[1:]:
        value = fma(value, x, coefficient)
    return value


def _reduce(x: float) -> tuple[int, float]:
    """exp(x) as 2^k (1 + excess), with k + 2046 in the low bits of the first result."""
    rounded = fma(x, 1.0 / LN2, _ROUNDER)
    k = rounded - _ROUNDER
    r = fma(k, -_LN2_LOW, fma(k, -_LN2_HIGH, x))
    r2 = r * r
    return bits(rounded), fma(r2, fma(r, polynomial(r2, _EXP_ODD), polynomial(r2, _EXP_EVEN)), r)


@primitive(lambda x, result: result, c_name="exp")
def exp(x: float) -> float:
    biased, excess = _reduce(min(max(x, -746.0), 710.0))
    # 2^k is applied in two halves, which overflow and underflow just as the result should.
    half = shift_right(biased, 1)
    scale = from_bits(half << 52)
    return fma(scale, excess, scale) * from_bits((biased - half) << 52)


@primitive(lambda x, result: exp(x), c_name="expm1")
def expm1(x: float) -> float:
    biased, excess = _reduce(min(max(x, -40.0), 710.0))
    half_scale = from_bits((biased - 1024) << 52)  # 2^k itself may overflow
    return x if abs(x) < 1e-17 else 2.0 * fma(half_scale, excess, half_scale - 0.5)


def _exponent(x: float) -> tuple[int, float]:
    """The k that puts x / 2^k between sqrt(1/2) and sqrt(2).

    It comes as k << 52, and as the float 2^52 + 1023 + k: few processors convert vectors of ints.
    """
    biased = bits(x) + (_ONE_BITS - _ROOT_HALF_BITS)
    return (biased & _EXPONENT_MASK) - _ONE_BITS, from_bits(shift_right(biased, 52) | _TWO_52_BITS)


def _log_near_one(f: float, coefficients: tuple[float, ...]) -> float:
    """log(1 + f) = 2 atanh(s), arranged so that the rounding of s hardly counts."""
    s = f / (2.0 + f)
    s2 = s * s
    return fma(s, fma(s2, polynomial(s2, coefficients), -f), f)


@primitive(lambda x, result: 1.0 / x, c_name="log")
def log(x: float) -> float:
    tiny = x < _SMALLEST_NORMAL
    normal = x * _TWO_52 if tiny else x
    shifted, biased = _exponent(normal)
    k = biased - (_TWO_52 + 1075.0 if tiny else _TWO_52 + 1023.0)
    value = fma(k, LN2, _log_near_one(from_bits(bits(normal) - shifted) - 1.0, _ATANH))
    return (value if x < inf else x) if x > 0.0 else (-inf if x == 0.0 else nan)


@primitive(lambda x, result: 1.0 / (1.0 + x), c_name="log1p")
def log1p(x: float) -> float:
    shifted, biased = _exponent(1.0 + x)
    k = biased - (_TWO_52 + 1023.0)
    # (1 + x) / 2^k - 1, from x itself since 1 + x has lost its low bits. 2^-k may be subnormal.
    f = from_bits(bits(x) - shifted) + fma(from_bits(bits(4.0) - shifted), 0.25, -1.0)
    value = fma(k, _LN2_HIGH, fma(k, _LN2_LOW, _log_near_one(f, _ATANH))) if x > -1.0 else nan
    return -inf if x == -1.0 else (x if x == inf else value)


@primitive(lambda x, result: 1.0 / (1.0 + x), c_name="log1p")
def log1p_unit(x: float) -> float:
    """`log1p` at half the cost, for x between -1/2 and 1 only."""
    return _log_near_one(x, _ATANH_WIDE)
