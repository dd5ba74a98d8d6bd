"""Counts with no upper limit."""

from math import inf

from instan.compiler.ir.maths import exp, log, log1p
from instan.compiler.ir.subset import Random
from instan.compiler.library import random as draw
from instan.compiler.library.declare import distribution
from instan.compiler.library.domains import (
    count,
    finite,
    integer,
    nonnegative,
    positive_count,
    positive_finite,
    real,
)
from instan.compiler.library.scalar.gamma import lbeta, log_gamma, log_rising
from instan.compiler.library.scalar.incomplete import log_gamma_p, log_gamma_q, log_inc_beta
from instan.compiler.library.scalar.logistic import log1m_exp, log1p_exp
from instan.compiler.library.scalar.series import hypergeometric
from instan.compiler.library.scalar.steps import to_int
from instan.compiler.library.univariate.terms import log_sum, together


@distribution("poisson", n=count, lambda_=nonnegative)
class Poisson:
    """Poisson with mean lambda."""

    cdf_variate = integer

    @staticmethod
    def lpdf(n: int, lambda_: float) -> float:
        return (
            (n * log(lambda_) if n != 0 and lambda_ < inf else 0.0) - lambda_ - log_gamma(n + 1.0)
        )

    @staticmethod
    def lcdf(n: int, lambda_: float) -> float:
        return -inf if n < 0 else log_gamma_q(n + 1.0, lambda_)

    @staticmethod
    def lccdf(n: int, lambda_: float) -> float:
        if n <= 0:  # the usual truncation, which then needs no series
            return 0.0 if n < 0 else log1m_exp(-lambda_)
        return log_gamma_p(n + 1.0, lambda_)

    @staticmethod
    def rng(random: Random, lambda_: float) -> int:
        return draw.poisson(random, lambda_)

    @staticmethod
    def mean(lambda_: float) -> float:
        return lambda_


@distribution("poisson_log", n=count, alpha=real)
class PoissonLog:
    """Poisson with mean exp(alpha)."""

    @staticmethod
    def lpdf(n: int, alpha: float) -> float:
        return (n * alpha if n != 0 and alpha < inf else 0.0) - exp(alpha) - log_gamma(n + 1.0)

    @staticmethod
    def rng(random: Random, alpha: float) -> int:
        return draw.poisson(random, exp(alpha))

    @staticmethod
    def mean(alpha: float) -> float:
        return exp(alpha)


def _log_ways(n: int, shape: float) -> float:
    """log(choose(n + shape - 1, n))."""
    return together(log_rising(shape, float(n)) - log_gamma(n + 1.0))


@distribution("neg_binomial", n=count, alpha=positive_finite, beta=positive_finite)
class NegBinomial:
    """Poisson whose mean is a gamma variate with shape alpha and rate beta."""

    cdf_variate = integer

    @staticmethod
    def lpdf(n: int, alpha: float, beta: float) -> float:
        return _log_ways(n, alpha) - together(alpha * log1p(1.0 / beta) + n * log1p(beta))

    @staticmethod
    def lcdf(n: int, alpha: float, beta: float) -> float:
        return -inf if n < 0 else log_inc_beta(alpha, n + 1.0, log(beta))

    @staticmethod
    def lccdf(n: int, alpha: float, beta: float) -> float:
        if n <= 0:
            return 0.0 if n < 0 else log1m_exp(-alpha * log1p(1.0 / beta))
        return log_inc_beta(n + 1.0, alpha, -log(beta))

    @staticmethod
    def rng(random: Random, alpha: float, beta: float) -> int:
        return draw.poisson(random, draw.gamma(random, alpha) / beta)

    @staticmethod
    def mean(alpha: float, beta: float) -> float:
        return alpha / beta


@distribution("neg_binomial_2", n=count, mu=positive_finite, phi=positive_finite)
class NegBinomial2:
    """Negative binomial with mean mu and variance mu + mu^2 / phi."""

    cdf_variate = integer

    @staticmethod
    def lpdf(n: int, mu: float, phi: float) -> float:
        return (
            _log_ways(n, phi) + n * log(mu) - together((n + phi) * log1p(mu / phi) + n * log(phi))
        )

    @staticmethod
    def lcdf(n: int, mu: float, phi: float) -> float:
        return NegBinomial.lcdf(n, phi, phi / mu)

    @staticmethod
    def lccdf(n: int, mu: float, phi: float) -> float:
        return NegBinomial.lccdf(n, phi, phi / mu)

    @staticmethod
    def rng(random: Random, mu: float, phi: float) -> int:
        return NegBinomial.rng(random, phi, phi / mu)

    @staticmethod
    def mean(mu: float) -> float:
        return mu


@distribution("neg_binomial_2_log", n=count, eta=finite, phi=positive_finite)
class NegBinomial2Log:
    """Negative binomial with mean mu = exp(eta) and variance mu + mu^2 / phi."""

    @staticmethod
    def lpdf(n: int, eta: float, phi: float) -> float:
        spread = together((n + phi) * log1p_exp(eta - log(phi)) + n * log(phi))
        return _log_ways(n, phi) + n * eta - spread

    @staticmethod
    def rng(random: Random, eta: float, phi: float) -> int:
        return draw.poisson(random, exp(eta) * draw.gamma(random, phi) / phi)

    @staticmethod
    def mean(eta: float) -> float:
        return exp(eta)


def _log_waiting_tails(n: int, r: float, alpha: float, beta: float) -> tuple[float, float]:
    """Both tails of `beta_neg_binomial`. The upper is a slow series, so it is the last resort."""
    below = log_sum(n + 1, lambda k: BetaNegBinomial.lpdf(k, r, alpha, beta))
    if below < -1e-5:
        return below, log1m_exp(below)

    m = n + 1.0
    series = hypergeometric(
        lambda k: (k + 1.0) * (r + m + k) * (beta + m + k),
        lambda k: (m + 1.0 + k) * (r + alpha + beta + m + k),
        1.0,
        1,
        alpha,
    )
    above = BetaNegBinomial.lpdf(n + 1, r, alpha, beta) + log(series)
    return log1m_exp(above), above


@distribution(
    "beta_neg_binomial", n=count, r=positive_finite, alpha=positive_finite, beta=positive_finite
)
class BetaNegBinomial:
    """The failures before r successes, whose probability is a beta(alpha, beta) variate."""

    cdf_variate = integer

    @staticmethod
    def lpdf(n: int, r: float, alpha: float, beta: float) -> float:
        mixed = lbeta(n + r, alpha + beta) - lbeta(r, alpha) + log_rising(beta, float(n))
        return together(mixed) - log_gamma(n + 1.0)

    @staticmethod
    def lcdf(n: int, r: float, alpha: float, beta: float) -> float:
        return _log_waiting_tails(n, r, alpha, beta)[0]

    @staticmethod
    def lccdf(n: int, r: float, alpha: float, beta: float) -> float:
        return _log_waiting_tails(n, r, alpha, beta)[1]

    @staticmethod
    def rng(random: Random, r: float, alpha: float, beta: float) -> int:
        odds = draw.gamma(random, alpha) / draw.gamma(random, beta)
        return NegBinomial.rng(random, r, odds)

    @staticmethod
    def mean(r: float, alpha: float, beta: float) -> float:
        return r * beta / (alpha - 1.0) if alpha > 1.0 else inf


@distribution("yule_simon", n=positive_count, alpha=positive_finite)
class YuleSimon:
    """A count from 1 whose tail falls as n^-alpha."""

    cdf_variate = integer

    @staticmethod
    def lpdf(n: int, alpha: float) -> float:
        return log(alpha) - log_rising(alpha + 1.0, float(n)) + log_gamma(float(n))

    @staticmethod
    def lcdf(n: int, alpha: float) -> float:
        return -inf if n < 1 else log1m_exp(YuleSimon.lccdf(n, alpha))

    @staticmethod
    def lccdf(n: int, alpha: float) -> float:
        return 0.0 if n < 1 else log(alpha) + lbeta(n + 1.0, alpha)

    @staticmethod
    def rng(random: Random, alpha: float) -> int:
        log_failure = log1m_exp(-draw.exponential(random) / alpha)
        return to_int(1.0 - draw.exponential(random) / log_failure)

    @staticmethod
    def mean(alpha: float) -> float:
        return alpha / (alpha - 1.0) if alpha > 1.0 else inf
