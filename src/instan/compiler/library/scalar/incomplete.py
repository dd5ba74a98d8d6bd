"""The incomplete gamma and beta functions on the log scale, differentiable in every argument.

One tail, mostly the smaller, is a kernel over a series or a continued fraction, and the other is
its complement. Only the series and fractions carry rules: they sum their own slopes in the shape.
"""

from collections.abc import Callable
from math import inf, nan

from instan.compiler.ir.maths import exp, log, log1p
from instan.compiler.ir.subset import detach, primitive, require
from instan.compiler.library.declare import function
from instan.compiler.library.scalar.elementary import binary
from instan.compiler.library.scalar.gamma import LARGE, lbeta, log_gamma, stirling_remainder
from instan.compiler.library.scalar.gaussian import LOG_SQRT_2PI, require_probability
from instan.compiler.library.scalar.logistic import (
    inv_logit,
    log1m_exp,
    log1m_inv_logit,
    log_inv_logit,
    logit,
)

# Enough for shapes up to about 1e12. What has not converged by then is NaN.
_MAX_TERMS = 10_000_000
_TOLERANCE = 1e-16


def _fraction(
    first: float, d_first: float, term: Callable[[float], tuple[float, float, float, float]]
) -> tuple[float, float]:
    """log(first + a1 / (b1 + a2 / (b2 + ...))) and its slope, by Steed's method.

    `term(k)` gives a_k, b_k and their slopes. The fraction is summed as a series of `change`s.
    """
    a, b, da, db = term(1.0)
    ratio = 1.0 / b
    rate = -db * ratio  # the slope of log(ratio)
    change, d_change = a * ratio, (da + a * rate) * ratio
    value, slope, scale = first + change, d_first + d_change, abs(d_first) + abs(d_change)
    for k in range(2, _MAX_TERMS):
        if not (abs(change) > _TOLERANCE * value or abs(d_change) > _TOLERANCE * scale):
            return log(value), slope / value
        a, b, da, db = term(float(k))
        part, d_part = a * ratio, (da + a * rate) * ratio
        ratio = 1.0 / (b + part)
        rate = -(db + d_part) * ratio
        d_change = -ratio * (part * d_change + (d_part + part * rate) * change)
        change *= -part * ratio
        value += change
        slope += d_change
        scale += abs(d_change)
    return nan, nan


def _below_middle(a: float, x: float) -> bool:
    """Just past the middle the fraction is slow, and the series still has digits to spare."""
    return x < a + (4.0 if a >= 0.5 else 1.0)


def _gamma_divisor(a: float, x: float) -> tuple[float, float]:
    """log(kernel / tail), and its slope in a."""
    if not (a > 0.0 and x > 0.0):
        return nan, nan
    if not _below_middle(a, x):
        gap = x - a + 1.0
        return _fraction(gap, -1.0, lambda k: (k * (a - k), gap + 2.0 * k, k, -1.0))
    term, series, harmonic, slope = 1.0, 1.0, 0.0, 0.0
    for k in range(1, _MAX_TERMS):
        step = 1.0 / (a + k)
        term *= x * step
        harmonic += step
        series += term
        slope += term * harmonic
        if not term > 1e-18 * series:
            return log(a / series), 1.0 / a + slope / series
    return nan, nan


@primitive(lambda a, x, result: (nan, nan))
def _gamma_divisor_slope(a: float, x: float) -> float:
    return _gamma_divisor(a, x)[1]


def _gamma_partials(a: float, x: float, result: float) -> tuple[float, float]:
    hazard = exp(result) if _below_middle(a, x) else -exp(result)
    return _gamma_divisor_slope(a, x), (a - x - hazard) / x


@primitive(_gamma_partials)
def _log_gamma_divisor(a: float, x: float) -> float:
    return _gamma_divisor(a, x)[0]


def _log_gamma_kernel(a: float, x: float) -> float:
    """log(x^a exp(-x) / Gamma(a)), whose large terms cancel where x is near a."""
    if a < LARGE or abs(x - a) > 0.5 * a:
        return a * log(x) - x - log_gamma(a)
    excess = (x - a) / a
    return a * (log1p(excess) - excess) + 0.5 * log(a) - LOG_SQRT_2PI - stirling_remainder(a)


def _log_gamma_tail(a: float, x: float) -> float:
    return -inf if x == 0.0 or x == inf else _log_gamma_kernel(a, x) - _log_gamma_divisor(a, x)


def log_complement(log_p: float) -> float:
    """`log1m_exp`, with no slope where p is 0."""
    return 0.0 if log_p == -inf else log1m_exp(log_p)


def log_gamma_p(a: float, x: float) -> float:
    tail = _log_gamma_tail(a, x)
    return tail if _below_middle(a, x) else log_complement(tail)


def log_gamma_q(a: float, x: float) -> float:
    tail = _log_gamma_tail(a, x)
    return log_complement(tail) if _below_middle(a, x) else tail


def _check_gamma(a: float, x: float) -> None:
    require(a > 0.0, "the shape of an incomplete gamma function is {}, but must be positive", a)
    require(x >= 0.0, "the limit of an incomplete gamma function is {}, but must be 0 or more", x)


@binary
def gamma_p(a: float, x: float) -> float:
    """The regularised lower incomplete gamma function."""
    _check_gamma(a, x)
    return exp(log_gamma_p(a, x))


@binary
def gamma_q(a: float, x: float) -> float:
    """The regularised upper incomplete gamma function."""
    _check_gamma(a, x)
    return exp(log_gamma_q(a, x))


def _beta_divisor(a: float, b: float, u: float, da: float, db: float) -> tuple[float, float]:
    """log(kernel / lower tail), and its slope along (da, db).

    The fraction is DiDonato and Morris's, which takes x and 1 - x apart and so loses no digits
    to a large shape.
    """
    if not (a > 0.0 and b > 0.0):
        return nan, nan
    x, y = inv_logit(u), inv_logit(-u)
    gap, d_gap = a * y - b * x + 1.0, da * y - db * x

    def odd(m: float) -> tuple[float, float]:
        share, lead = (a + m) / (a + (2.0 * m + 1.0)), gap + m * (1.0 + y)
        return share * lead, share * d_gap + lead * da * (1.0 - share) / (a + (2.0 * m + 1.0))

    def term(m: float) -> tuple[float, float, float, float]:
        over = 1.0 / (a + (2.0 * m - 1.0))
        even, d_even = m * (b - m) * x * over, m * x * over * (db - (b - m) * over * da)
        share, both = (a + (m - 1.0)) * over, (a + b + (m - 1.0)) * x
        d_factor = da * m * over * over * both + share * (da + db) * x
        rest, d_rest = odd(m)
        factor = share * both
        return factor * even, m + even + rest, d_factor * even + factor * d_even, d_even + d_rest

    first, d_first = odd(0.0)
    return _fraction(first, d_first, term)


@primitive(lambda a, b, u, da, db, result: (nan, nan, nan, nan, nan))
def _beta_divisor_slope(a: float, b: float, u: float, da: float, db: float) -> float:
    return _beta_divisor(a, b, u, da, db)[1]


def _beta_partials(a: float, b: float, u: float, result: float) -> tuple[float, float, float]:
    in_u = a * inv_logit(-u) - b * inv_logit(u) - exp(result)
    return _beta_divisor_slope(a, b, u, 1.0, 0.0), _beta_divisor_slope(a, b, u, 0.0, 1.0), in_u


@primitive(_beta_partials)
def _log_beta_divisor(a: float, b: float, u: float) -> float:
    return _beta_divisor(a, b, u, 0.0, 0.0)[0]


def _log_beta_kernel(a: float, b: float, u: float) -> float:
    """The log density of the logit of a beta variate."""
    return a * log_inv_logit(u) + b * log1m_inv_logit(u) - lbeta(a, b)


def log_inc_beta(a: float, b: float, u: float) -> float:
    """log(inc_beta(a, b, inv_logit(u))). The upper tail is `log_inc_beta(b, a, -u)`."""
    if abs(u) == inf:
        return 0.0 if u > 0.0 else -inf
    lower = u < log((a + 1.0) / (b + 1.0))
    divisor = _log_beta_divisor(a if lower else b, b if lower else a, u if lower else -u)
    tail = _log_beta_kernel(a, b, u) - divisor
    return tail if lower else log1m_exp(tail)


def _check_beta(a: float, b: float, p: float) -> None:
    valid = a > 0.0 and b > 0.0
    require(valid, "the shapes of an incomplete beta are {} and {}, but must be positive", a, b)
    require_probability(p)


@function("real, real, real -> real")
def inc_beta(a: float, b: float, x: float) -> float:
    """The regularised incomplete beta function."""
    _check_beta(a, b, x)
    return x if x == 0.0 or x == 1.0 else exp(log_inc_beta(a, b, logit(x)))


@primitive(lambda a, b, log_p, result: (0.0, 0.0, 0.0))
def _solve_beta(a: float, b: float, log_p: float) -> float:
    """The u at which `log_inc_beta` is log_p. It is concave, so Newton's method cannot fail."""
    u = log(a / b)
    for _ in range(100):
        value = log_inc_beta(a, b, u)
        move = (log_p - value) * exp(value - _log_beta_kernel(a, b, u))
        u += move
        if not abs(log_p - value) > 1e-9 * (1.0 - log_p):
            break
    return u


def logit_beta_quantile(a: float, b: float, p: float) -> float:
    """The logit of a beta quantile, for p strictly between 0 and 1."""
    lower = p < 0.5
    a, b, log_p = (a, b, log(p)) if lower else (b, a, log1p(-p))
    root = _solve_beta(detach(a), detach(b), detach(log_p))
    # One more Newton step hardly moves the root, and has the derivative of the exact one.
    value = log_inc_beta(a, b, root)
    u = root + (log_p - value) * detach(exp(value - _log_beta_kernel(a, b, root)))
    return u if lower else -u


@function("real, real, real -> real")
def inv_inc_beta(a: float, b: float, p: float) -> float:
    """The x at which `inc_beta(a, b, x)` is p."""
    _check_beta(a, b, p)
    return p if p == 0.0 or p == 1.0 else inv_logit(logit_beta_quantile(a, b, p))
