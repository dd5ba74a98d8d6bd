"""The standard normal distribution function, its inverse, and the error functions."""

import math
from math import pi

from instan.ir.maths import LN2, exp, expm1, log, log1p_unit, polynomial
from instan.ir.subset import named, primitive, require, sqrt
from instan.library.declare import elementwise
from instan.library.scalar.elementary import SQRT2, unary
from instan.library.scalar.logistic import inv_logit, log1m_exp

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
@primitive(lambda x, result: exp(-x * x) * (2.0 / _SQRT_PI), c_name="erf")
def erf(x: float) -> float:
    return math.erf(x)


@unary
@primitive(lambda x, result: exp(-x * x) * (-2.0 / _SQRT_PI), c_name="erfc")
def erfc(x: float) -> float:
    return math.erfc(x)


def _lower_quantile(log_p: float) -> float:
    """For p up to 1/2: Abramowitz and Stegun's 26.2.23, then Halley's method."""
    t = SQRT2 * sqrt(-log_p)
    if not t < 1e10:
        return -t
    above = polynomial(t, (0.010328, 0.802853, 2.515517))
    x = above / polynomial(t, (0.001308, 0.189269, 1.432788, 1.0)) - t
    for _ in range(3):
        slope = _hazard(x)
        move = (log_Phi(x) - log_p) / slope
        x -= move / (1.0 + 0.5 * move * (x + slope))
    return x


def _central_quantile(excess: float) -> float:
    """For p = 1/2 + excess, where the result is too small for log(p) to resolve."""
    u = SQRT_2PI * excess
    x = u * polynomial(u * u, (7.0 / 120.0, 1.0 / 6.0, 1.0))
    move = (0.5 * erf(x / SQRT2) - excess) * SQRT_2PI / _bell(x)
    return x - move / (1.0 + 0.5 * move * x)


@primitive(lambda p, result: SQRT_2PI * exp(0.5 * result * result))
def inv_Phi(p: float) -> float:
    if abs(p - 0.5) < 0.1:
        return _central_quantile(p - 0.5)
    x = _lower_quantile(log(min(p, 1.0 - p)))
    return x if p < 0.5 else -x


@primitive(lambda log_p, result: 1.0 / _hazard(result))
def _log_quantile(log_p: float) -> float:
    if abs(log_p + LN2) < 0.15:
        return _central_quantile(0.5 * expm1(log_p + LN2))
    x = _lower_quantile(log_p if log_p < -LN2 else log1m_exp(log_p))
    return x if log_p < -LN2 else -x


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
