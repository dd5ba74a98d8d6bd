"""The standard normal distribution function, its inverse, and the error functions."""

import math
from math import inf, pi

from instan.compiler.ir.maths import LN2, exp, expm1, log, log1p_unit, polynomial
from instan.compiler.ir.subset import copysign, named, primitive, require, sqrt
from instan.compiler.library.declare import elementwise
from instan.compiler.library.scalar.elementary import SQRT2, unary
from instan.compiler.library.scalar.logistic import inv_logit, log1m_exp

SQRT_2PI = math.sqrt(2.0 * pi)
LOG_SQRT_2PI = 0.9189385332046728
_SQRT_PI = math.sqrt(pi)

# A rational fit to Phi(-t) exp(t^2 / 2) for all t >= 0, within 6e-17 relative.
_TAIL_ABOVE = (
    3.2486126254390223e-07,
    9.564958712868088e-06,
    0.00013947352453840472,
    0.0013059766733010739,
    0.008621104281593349,
    0.04171925272308467,
    0.1495792496103795,
    0.39260090117944374,
    0.7246541458243608,
    0.8563368165156188,
    0.5,
)
_TAIL_BELOW = (
    8.143064260248702e-07,
    2.3975795955353318e-05,
    0.0003504225865964158,
    0.0032975738512633374,
    0.021957883417794713,
    0.1078003049548296,
    0.39585840582285875,
    1.082371763637189,
    2.151593640932989,
    2.9524439135060345,
    2.510558193834104,
    1.0,
)
# Beyond this the fit is 1 / (t sqrt(2 pi)), and its powers would soon overflow.
_FAR = 1e20
# Rational fits to the quantile, within 7e-17 relative. Over q = p - 1/2, in powers of 0.16 - q^2:
_CENTRE_ABOVE = (
    678.2033946718673,
    10205.167577283504,
    23762.393592502776,
    19182.920156668348,
    6906.125495342476,
    1211.1944646420936,
    101.0460084667125,
    3.203878913861501,
)
_CENTRE_BELOW = (
    1480.6035735738842,
    9224.813637079373,
    14649.44547815282,
    9366.648323405327,
    2870.2299515176674,
    446.72293586599426,
    33.97142240312703,
    1.0,
)
# To its size for any p below 0.1 that a float holds, in powers of (-log(p))^(1/4) - 1:
_QUANTILE_ABOVE = (
    -0.001834043471772959,
    -0.005639075448377013,
    0.12018437450091263,
    1.0185131235339908,
    4.053276443589364,
    10.309118384122069,
    18.41986470865356,
    23.904332998961287,
    22.174575115751914,
    13.930068442425494,
    4.919083311602869,
    0.33747496376519226,
)
_QUANTILE_BELOW = (
    -0.0012968626176898407,
    -0.0013938176835056643,
    0.08907139277458236,
    0.5433398765584739,
    1.686372577484552,
    3.39483826031815,
    4.778887113128326,
    4.660700379690826,
    3.005842332828318,
    1.0,
)
# Taylor's series for erf(x) sqrt(pi) / (2 x), in powers of x^2, for |x| < 1/2.
_ERF = tuple((-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(12, -1, -1))


def _scaled_tail(t: float) -> float:
    near = min(t, _FAR)
    above = polynomial(near, _TAIL_ABOVE) * near if t > _FAR else polynomial(near, _TAIL_ABOVE)
    return above / (polynomial(near, _TAIL_BELOW) * (t if t > _FAR else 1.0))


def _bell(x: float) -> float:
    return exp(-0.5 * x * x)


def _tail(x: float) -> float:
    """Phi(-|x|)."""
    return _scaled_tail(abs(x)) * _bell(x)


@unary
@primitive(lambda x, result: _bell(x) * (1.0 / SQRT_2PI))
def Phi(x: float) -> float:
    return _tail(x) if x < 0.0 else 1.0 - _tail(x)


def _hazard(x: float) -> float:
    """The slope of log(Phi(x))."""
    above = 1.0 if x < 0.0 else _bell(x)
    return above / (SQRT_2PI * (_scaled_tail(abs(x)) if x < 0.0 else 1.0 - _tail(x)))


@primitive(lambda x, result: _hazard(x))
def log_Phi(x: float) -> float:
    return log(_scaled_tail(abs(x))) - 0.5 * x * x if x < 0.0 else log1p_unit(-_tail(x))


@unary
@named
def Phi_approx(x: float) -> float:
    return inv_logit(x * (0.07056 * x * x + 1.5976))


@unary
@primitive(lambda x, result: exp(-x * x) * (-2.0 / _SQRT_PI), c_name="erfc")
def erfc(x: float) -> float:
    tail = 2.0 * _scaled_tail(SQRT2 * abs(x)) * exp(-x * x)
    return tail if x > 0.0 else 2.0 - tail


@unary
@primitive(lambda x, result: exp(-x * x) * (2.0 / _SQRT_PI), c_name="erf")
def erf(x: float) -> float:
    if abs(x) < 0.5:
        return 2.0 / _SQRT_PI * x * polynomial(x * x, _ERF)
    return copysign(1.0 - erfc(abs(x)), x)


def _quantile(excess: float, log_tail: float) -> float:
    """At p = 1/2 + excess, given also the log of the smaller of p and 1 - p."""
    if abs(excess) < 0.4:
        r = 0.16 - excess * excess
        above, below = abs(excess) * polynomial(r, _CENTRE_ABOVE), polynomial(r, _CENTRE_BELOW)
    else:
        r = sqrt(sqrt(-log_tail)) - 1.0
        above, below = polynomial(r, _QUANTILE_ABOVE), polynomial(r, _QUANTILE_BELOW)
    return copysign(inf if log_tail == -inf else above / below, excess)


@primitive(lambda p, result: SQRT_2PI * exp(0.5 * result * result))
def inv_Phi(p: float) -> float:
    return _quantile(p - 0.5, log(min(p, 1.0 - p)))


@primitive(lambda log_p, result: 1.0 / _hazard(result))
def _log_quantile(log_p: float) -> float:
    if not log_p < -700.0:
        return _quantile(0.5 * expm1(log_p + LN2), min(log_p, log1m_exp(log_p)))
    x = -SQRT2 * sqrt(-log_p)
    if x > -1e10:
        for _ in range(4):
            x -= (log_Phi(x) - log_p) / _hazard(x)
    return x


def require_probability(p: float) -> None:
    require(p >= 0.0 and p <= 1.0, "a probability is {}, but must be between 0 and 1", p)


@elementwise("real -> real", name="inv_Phi")
@unary
def std_normal_qf(p: float) -> float:
    require_probability(p)
    return inv_Phi(p)


@unary
def std_normal_log_qf(log_p: float) -> float:
    require(log_p <= 0.0, "a log probability is {}, but must be 0 or less", log_p)
    return _log_quantile(log_p)


@unary
def inv_erfc(x: float) -> float:
    return -inv_Phi(0.5 * x) / SQRT2
