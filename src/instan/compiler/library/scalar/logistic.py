"""Link functions, and sums and differences on the log scale.

The logistic functions are all built on `_odds(x)`, so any of them on one argument, and their
derivatives, cost one exponential and one logarithm between them.
"""

from math import inf

from instan.compiler.ir.maths import LN2, exp, expm1, log, log1p, log1p_unit
from instan.compiler.ir.subset import named, require
from instan.compiler.library.declare import elementwise, function
from instan.compiler.library.scalar.elementary import binary, unary


def _odds(x: float) -> float:
    """exp(-|x|). Callers branch on `x > 0` too, which makes their derivatives right at 0."""
    return exp(-x if x > 0.0 else x)


@unary
@named
def log1m(x: float) -> float:
    return log1p(-x)


@unary
@named
def logit(p: float) -> float:
    odds = p / (1.0 - p)
    return log(odds) if p < 0.25 else log1p((2.0 * p - 1.0) / (1.0 - p))


@unary
@named
def inv_logit(x: float) -> float:
    odds = _odds(x)
    return (1.0 if x > 0.0 else odds) * (1.0 / (1.0 + odds))


@unary
@named
def log1p_exp(x: float) -> float:
    return (x if x > 0.0 else 0.0) + log1p_unit(_odds(x))


@unary
@named
def log_inv_logit(x: float) -> float:
    return (0.0 if x > 0.0 else x) - log1p_unit(_odds(x))


@unary
@named
def log1m_inv_logit(x: float) -> float:
    return -log1p_exp(x)


@unary
@named
def log1m_exp(x: float) -> float:
    return log(-expm1(x)) if x > -LN2 else log1p_unit(-exp(x))


@binary
@named
def log_inv_logit_diff(x: float, y: float) -> float:
    """log(inv_logit(x) - inv_logit(y))."""
    return log_inv_logit(x) + log1m_inv_logit(y) + log1m_exp(y - x)


@unary
@named
def inv_cloglog(x: float) -> float:
    return -expm1(-exp(x))


def log_inv_cloglog(x: float) -> float:
    return x if x < -40.0 else (0.0 if x > 7.0 else log1m_exp(-exp(x)))


@binary
@named
def log_sum_exp(a: float, b: float) -> float:
    gap = 0.0 if a == b and abs(b) == inf else a - b
    return (a if gap > 0.0 else b) + log1p_unit(_odds(gap))


@binary
@named
def log_diff_exp(a: float, b: float) -> float:
    return a if b == -inf else a + log1m_exp(b - a)


@function("real, real, real -> real")
def log_mix(weight: float, a: float, b: float) -> float:
    """log(weight exp(a) + (1 - weight) exp(b))."""
    valid = weight >= 0.0 and weight <= 1.0
    require(valid, "the weight in log_mix is {}, but must be between 0 and 1", weight)
    return log_sum_exp(log(weight) + a, log1m(weight) + b)


@elementwise("int, real -> real")
def binary_log_loss(y: int, p: float) -> float:
    return -log(p) if y != 0 else -log1m(p)
