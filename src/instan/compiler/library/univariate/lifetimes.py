"""Positive families that shift and scale log(y), and Pareto's."""

from dataclasses import replace
from math import inf, pi

from instan.compiler.ir.maths import LN2, exp, expm1, log, log1p
from instan.compiler.ir.subset import Random, require, sqrt
from instan.compiler.library import random as draw
from instan.compiler.library.declare import distribution
from instan.compiler.library.domains import finite, nonnegative, positive, positive_finite, real
from instan.compiler.library.scalar.elementary import lmultiply, square
from instan.compiler.library.scalar.gamma import lbeta, log_gamma
from instan.compiler.library.scalar.gaussian import LOG_SQRT_2PI, log_Phi
from instan.compiler.library.scalar.logistic import (
    log1m_exp,
    log1m_inv_logit,
    log1p_exp,
    log_inv_cloglog,
    log_inv_logit,
)
from instan.compiler.library.univariate.terms import together, unchecked_positive
from instan.compiler.library.univariate.unbounded import Logistic

_finite_lifetime = replace(finite, lower=0.0)


def _standardise(y: float, centre: float, slope: float) -> float:
    """slope (log(y) - centre), with no gradient at either end of the support."""
    return -inf if y == 0.0 else (y if y == inf else slope * (log(y) - centre))


@distribution("lognormal", y=nonnegative, mu=finite, sigma=positive_finite)
class Lognormal:
    """The exponential of a normal(mu, sigma) variate."""

    location, scale = "mu", "sigma"
    on_log_scale = True

    @staticmethod
    def lpdf(y: float, mu: float, sigma: float) -> float:
        kernel = together(-0.5 * square((log(y) - mu) / sigma) - LOG_SQRT_2PI)
        return kernel - log(y) - log(sigma) if y > 0.0 else -inf

    @staticmethod
    def lcdf(y: float, mu: float, sigma: float) -> float:
        return log_Phi(_standardise(y, mu, 1.0 / sigma))

    @staticmethod
    def lccdf(y: float, mu: float, sigma: float) -> float:
        return log_Phi(-_standardise(y, mu, 1.0 / sigma))

    @staticmethod
    def rng(random: Random, mu: float, sigma: float) -> float:
        return exp(mu + sigma * draw.normal(random))

    @staticmethod
    def mean(mu: float, sigma: float) -> float:
        return exp(mu + 0.5 * sigma * sigma)


@distribution("weibull", y=_finite_lifetime, alpha=positive_finite, sigma=positive_finite)
class Weibull:
    """Weibull with shape alpha and scale sigma."""

    cdf_variate = nonnegative

    @staticmethod
    def lpdf(y: float, alpha: float, sigma: float) -> float:
        kernel = lmultiply(alpha - 1.0, y) - exp(_standardise(y, log(sigma), alpha))
        return kernel + log(alpha) - alpha * log(sigma) if y >= 0.0 else -inf

    @staticmethod
    def lcdf(y: float, alpha: float, sigma: float) -> float:
        return log_inv_cloglog(_standardise(y, log(sigma), alpha))

    @staticmethod
    def lccdf(y: float, alpha: float, sigma: float) -> float:
        return -exp(_standardise(y, log(sigma), alpha))

    @staticmethod
    def rng(random: Random, alpha: float, sigma: float) -> float:
        return sigma * exp(log(draw.exponential(random)) / alpha)

    @staticmethod
    def mean(alpha: float, sigma: float) -> float:
        return sigma * exp(log_gamma(1.0 + 1.0 / alpha))


@distribution("frechet", y=positive, alpha=positive_finite, sigma=positive_finite)
class Frechet:
    """The inverse of a Weibull variate, with shape alpha and scale sigma."""

    cdf_variate = nonnegative

    @staticmethod
    def lpdf(y: float, alpha: float, sigma: float) -> float:
        kernel = -(alpha + 1.0) * log(y) - exp(alpha * (log(sigma) - log(y)))
        return kernel + log(alpha) + alpha * log(sigma)

    @staticmethod
    def lcdf(y: float, alpha: float, sigma: float) -> float:
        return -exp(-_standardise(y, log(sigma), alpha))

    @staticmethod
    def lccdf(y: float, alpha: float, sigma: float) -> float:
        return log_inv_cloglog(-_standardise(y, log(sigma), alpha))

    @staticmethod
    def rng(random: Random, alpha: float, sigma: float) -> float:
        return sigma * exp(-log(draw.exponential(random)) / alpha)

    @staticmethod
    def mean(alpha: float, sigma: float) -> float:
        return sigma * exp(log_gamma(1.0 - 1.0 / alpha)) if alpha > 1.0 else inf


@distribution("rayleigh", y=positive, sigma=positive)
class Rayleigh:
    """The length of a pair of independent normal(0, sigma) variates."""

    cdf_variate = nonnegative

    @staticmethod
    def lpdf(y: float, sigma: float) -> float:
        return -0.5 * square(y / sigma) + log(y) - 2.0 * log(sigma) if y < inf else -inf

    @staticmethod
    def lcdf(y: float, sigma: float) -> float:
        return log_inv_cloglog(_standardise(y, log(sigma), 2.0) - LN2)

    @staticmethod
    def lccdf(y: float, sigma: float) -> float:
        return -0.5 * square(y / sigma)

    @staticmethod
    def rng(random: Random, sigma: float) -> float:
        return sigma * sqrt(2.0 * draw.exponential(random))

    @staticmethod
    def mean(sigma: float) -> float:
        return sigma * sqrt(0.5 * pi)


@distribution("loglogistic", y=positive_finite, alpha=positive_finite, beta=positive_finite)
class Loglogistic:
    """The exponential of a logistic variate, with scale alpha and shape beta."""

    cdf_variate = nonnegative

    @staticmethod
    def lpdf(y: float, alpha: float, beta: float) -> float:
        kernel = (beta - 1.0) * log(y) - 2.0 * log1p_exp(beta * (log(y) - log(alpha)))
        return together(kernel) + together(log(beta) - beta * log(alpha))

    @staticmethod
    def lcdf(y: float, alpha: float, beta: float) -> float:
        return log_inv_logit(_standardise(y, log(alpha), beta))

    @staticmethod
    def lccdf(y: float, alpha: float, beta: float) -> float:
        return log1m_inv_logit(_standardise(y, log(alpha), beta))

    @staticmethod
    def rng(random: Random, alpha: float, beta: float) -> float:
        return alpha * exp(Logistic.rng(random, 0.0, 1.0 / beta))

    @staticmethod
    def mean(alpha: float, beta: float) -> float:
        return alpha * exp(lbeta(1.0 + 1.0 / beta, 1.0 - 1.0 / beta)) if beta > 1.0 else inf


def _log_lomax_tail(excess: float, scale: float, alpha: float) -> float:
    return 0.0 if excess < 0.0 else (-inf if excess == inf else -alpha * log1p(excess / scale))


@distribution("pareto", y=unchecked_positive, y_min=positive_finite, alpha=positive_finite)
class Pareto:
    """Pareto with minimum y_min and shape alpha."""

    cdf_variate = nonnegative

    @staticmethod
    def lpdf(y: float, y_min: float, alpha: float) -> float:
        return log(alpha) + alpha * log(y_min) - (alpha + 1.0) * log(y) if y >= y_min else -inf

    @staticmethod
    def lcdf(y: float, y_min: float, alpha: float) -> float:
        return log1m_exp(Pareto.lccdf(y, y_min, alpha))

    @staticmethod
    def lccdf(y: float, y_min: float, alpha: float) -> float:
        return _log_lomax_tail(y - y_min, y_min, alpha)

    @staticmethod
    def rng(random: Random, y_min: float, alpha: float) -> float:
        return y_min * exp(draw.exponential(random) / alpha)

    @staticmethod
    def mean(y_min: float, alpha: float) -> float:
        return alpha * y_min / (alpha - 1.0) if alpha > 1.0 else inf


@distribution("pareto_type_2", y=real, mu=real, lambda_=positive_finite, alpha=positive_finite)
class ParetoType2:
    """Lomax's distribution with minimum mu, scale lambda and shape alpha."""

    @staticmethod
    def check(y: float, mu: float) -> None:
        require(y >= mu, "the variate is {}, but must be at least the location, {}", y, mu)

    @staticmethod
    def lpdf(y: float, mu: float, lambda_: float, alpha: float) -> float:
        return log(alpha) - log(lambda_) - (alpha + 1.0) * log1p((y - mu) / lambda_)

    @staticmethod
    def lcdf(y: float, mu: float, lambda_: float, alpha: float) -> float:
        return log1m_exp(_log_lomax_tail(y - mu, lambda_, alpha))

    @staticmethod
    def lccdf(y: float, mu: float, lambda_: float, alpha: float) -> float:
        return _log_lomax_tail(y - mu, lambda_, alpha)

    @staticmethod
    def rng(random: Random, mu: float, lambda_: float, alpha: float) -> float:
        return mu + lambda_ * expm1(draw.exponential(random) / alpha)

    @staticmethod
    def mean(mu: float, lambda_: float, alpha: float) -> float:
        return mu + lambda_ / (alpha - 1.0) if alpha > 1.0 else inf
