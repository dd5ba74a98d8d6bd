"""Symmetric families on the whole line, and Gumbel's."""

from math import inf, nan, pi

from instan.compiler.ir.maths import LN2, exp, log, log1p
from instan.compiler.ir.subset import Random, require, sqrt
from instan.compiler.library import random as draw
from instan.compiler.library.declare import distribution, function
from instan.compiler.library.domains import finite, positive, positive_finite, real
from instan.compiler.library.scalar.elementary import LOG_PI, atan2, square
from instan.compiler.library.scalar.gamma import log_rising
from instan.compiler.library.scalar.gaussian import LOG_SQRT_2PI, log_Phi, require_probability
from instan.compiler.library.scalar.incomplete import log_inc_beta, logit_beta_quantile
from instan.compiler.library.scalar.logistic import log1m_inv_logit, log_inv_cloglog, log_inv_logit
from instan.compiler.library.univariate.terms import standardise


@distribution("normal", y=real, mu=finite, sigma=positive)
class Normal:
    """Gaussian with mean mu and standard deviation sigma."""

    location, scale = "mu", "sigma"

    @staticmethod
    def lpdf(y: float, mu: float, sigma: float) -> float:
        return -0.5 * square((y - mu) / sigma) - log(sigma) - LOG_SQRT_2PI

    @staticmethod
    def lcdf(y: float, mu: float, sigma: float) -> float:
        return log_Phi(standardise(y, mu, sigma))

    @staticmethod
    def lccdf(y: float, mu: float, sigma: float) -> float:
        return log_Phi(-standardise(y, mu, sigma))

    @staticmethod
    def rng(random: Random, mu: float, sigma: float) -> float:
        return mu + sigma * draw.normal(random)

    @staticmethod
    def mean(mu: float) -> float:
        return mu


@distribution("std_normal", y=real)
class StdNormal:
    """Gaussian with mean 0 and standard deviation 1."""

    @staticmethod
    def lpdf(y: float) -> float:
        return -0.5 * square(y) - LOG_SQRT_2PI

    @staticmethod
    def lcdf(y: float) -> float:
        return log_Phi(y)

    @staticmethod
    def lccdf(y: float) -> float:
        return log_Phi(-y)

    @staticmethod
    def rng(random: Random) -> float:
        return draw.normal(random)

    @staticmethod
    def mean() -> float:
        return 0.0


def _log_t_constant(nu: float) -> float:
    """The log density at 0, but for -log(pi) / 2."""
    return log_rising(0.5 * nu, 0.5) - 0.5 * log(nu)


def _log_t_cdf(t: float, nu: float) -> float:
    if abs(t) < 1e-8:
        return log(0.5 + t * exp(_log_t_constant(nu) - 0.5 * LOG_PI))
    if abs(t) == inf:
        return 0.0 if t > 0.0 else -inf
    tail = log_inc_beta(0.5 * nu, 0.5, log(nu) - 2.0 * log(abs(t))) - LN2
    return tail if t < 0.0 else log1p(-exp(tail))


@distribution("student_t", y=real, nu=positive_finite, mu=finite, sigma=positive_finite)
class StudentT:
    """Student's t with nu degrees of freedom, location mu and scale sigma."""

    location, scale = "mu", "sigma"

    @staticmethod
    def lpdf(y: float, nu: float, mu: float, sigma: float) -> float:
        kernel = -0.5 * (nu + 1.0) * log1p(square((y - mu) / sigma) / nu)
        return kernel + _log_t_constant(nu) - log(sigma) - 0.5 * LOG_PI

    @staticmethod
    def lcdf(y: float, nu: float, mu: float, sigma: float) -> float:
        return _log_t_cdf(standardise(y, mu, sigma), nu)

    @staticmethod
    def lccdf(y: float, nu: float, mu: float, sigma: float) -> float:
        return _log_t_cdf(-standardise(y, mu, sigma), nu)

    @staticmethod
    def rng(random: Random, nu: float, mu: float, sigma: float) -> float:
        return mu + sigma * draw.normal(random) * sqrt(0.5 * nu / draw.gamma(random, 0.5 * nu))

    @staticmethod
    def mean(nu: float, mu: float) -> float:
        return mu if nu > 1.0 else nan


@function(
    "real, real, real, real -> real",
    ", ".join(["real|vector|row_vector|real[]"] * 4) + " -> vector",
    broadcast=True,
)
def student_t_qf(p: float, nu: float, mu: float, sigma: float) -> float:
    """The quantile function of `student_t`."""
    require_probability(p)
    valid = nu > 0.0 and sigma > 0.0
    require(valid, "student_t_qf needs a positive nu and sigma, but they are {} and {}", nu, sigma)
    if p == 0.0 or p == 1.0:
        return inf if p == 1.0 else -inf
    if abs(p - 0.5) < 1e-9:
        return mu + sigma * (p - 0.5) * exp(0.5 * LOG_PI - _log_t_constant(nu))
    u = logit_beta_quantile(0.5 * nu, 0.5, 2.0 * min(p, 1.0 - p))
    return mu + (sigma if p > 0.5 else -sigma) * sqrt(nu) * exp(-0.5 * u)


def _log_cauchy_cdf(z: float) -> float:
    if abs(z) == inf:
        return 0.0 if z > 0.0 else -inf
    tail = atan2(1.0, z if z > 0.0 else -z) / pi
    return log1p(-tail) if z > 0.0 else log(tail)


@distribution("cauchy", y=real, mu=finite, sigma=positive_finite)
class Cauchy:
    """Cauchy with location mu and scale sigma."""

    location, scale = "mu", "sigma"

    @staticmethod
    def lpdf(y: float, mu: float, sigma: float) -> float:
        return -log1p(square((y - mu) / sigma)) - log(sigma) - LOG_PI

    @staticmethod
    def lcdf(y: float, mu: float, sigma: float) -> float:
        return _log_cauchy_cdf(standardise(y, mu, sigma))

    @staticmethod
    def lccdf(y: float, mu: float, sigma: float) -> float:
        return _log_cauchy_cdf(-standardise(y, mu, sigma))

    @staticmethod
    def rng(random: Random, mu: float, sigma: float) -> float:
        return mu + sigma * draw.normal(random) / draw.normal(random)


def _log_laplace_cdf(z: float) -> float:
    return z - LN2 if z < 0.0 else log1p(-0.5 * exp(-z))


@distribution("double_exponential", y=finite, mu=finite, sigma=positive_finite)
class DoubleExponential:
    """Laplace with location mu and scale sigma."""

    location, scale = "mu", "sigma"
    cdf_variate = real

    @staticmethod
    def lpdf(y: float, mu: float, sigma: float) -> float:
        return -abs(y - mu) / sigma - log(sigma) - LN2

    @staticmethod
    def lcdf(y: float, mu: float, sigma: float) -> float:
        return _log_laplace_cdf(standardise(y, mu, sigma))

    @staticmethod
    def lccdf(y: float, mu: float, sigma: float) -> float:
        return _log_laplace_cdf(-standardise(y, mu, sigma))

    @staticmethod
    def rng(random: Random, mu: float, sigma: float) -> float:
        return mu + sigma * (draw.exponential(random) - draw.exponential(random))

    @staticmethod
    def mean(mu: float) -> float:
        return mu


@distribution("logistic", y=finite, mu=finite, sigma=positive_finite)
class Logistic:
    """Logistic with location mu and scale sigma."""

    location, scale = "mu", "sigma"
    cdf_variate = real

    @staticmethod
    def lpdf(y: float, mu: float, sigma: float) -> float:
        z = (y - mu) / sigma
        return log_inv_logit(z) + log1m_inv_logit(z) - log(sigma)

    @staticmethod
    def lcdf(y: float, mu: float, sigma: float) -> float:
        return log_inv_logit(standardise(y, mu, sigma))

    @staticmethod
    def lccdf(y: float, mu: float, sigma: float) -> float:
        return log1m_inv_logit(standardise(y, mu, sigma))

    @staticmethod
    def rng(random: Random, mu: float, sigma: float) -> float:
        return mu + sigma * log(draw.exponential(random) / draw.exponential(random))

    @staticmethod
    def mean(mu: float) -> float:
        return mu


@distribution("gumbel", y=real, mu=finite, beta=positive)
class Gumbel:
    """The distribution of maxima, with location mu and scale beta."""

    @staticmethod
    def lpdf(y: float, mu: float, beta: float) -> float:
        z = (mu - y) / beta
        return z - exp(z) - log(beta) if abs(y) < inf else -inf

    @staticmethod
    def lcdf(y: float, mu: float, beta: float) -> float:
        return -exp(-standardise(y, mu, beta))

    @staticmethod
    def lccdf(y: float, mu: float, beta: float) -> float:
        return log_inv_cloglog(-standardise(y, mu, beta))

    @staticmethod
    def rng(random: Random, mu: float, beta: float) -> float:
        return mu - beta * log(draw.exponential(random))

    @staticmethod
    def mean(mu: float, beta: float) -> float:
        return mu + 0.5772156649015329 * beta
