"""Skewed families on the whole line."""

from math import inf, pi

from instan.compiler.ir.maths import LN2, exp, log, log1p
from instan.compiler.ir.subset import Random, detach, sqrt
from instan.compiler.library import random as draw
from instan.compiler.library.declare import distribution
from instan.compiler.library.domains import finite, positive, positive_finite, probability, real
from instan.compiler.library.scalar.elementary import hypot, square
from instan.compiler.library.scalar.gaussian import LOG_SQRT_2PI, log_Phi
from instan.compiler.library.scalar.logistic import log1m, log1m_exp, log_diff_exp, log_sum_exp
from instan.compiler.library.scalar.series import integrate
from instan.compiler.library.univariate.terms import standardise, together


def _log_thin_tail(z: float, alpha: float) -> float:
    """The skew normal's lcdf for z <= 0 <= alpha, where Phi(z) - 2 T(z, alpha) would cancel."""
    peak = detach(log_Phi(alpha * z))
    # The density falls by about exp(-40) over this width.
    steepness = hypot(1.0, alpha)
    width = detach(80.0 / (steepness * (hypot(steepness * z, 9.0) - steepness * z)))

    def density(u: float) -> float:
        gap = width * u
        return exp(gap * (z - 0.5 * gap) + (log_Phi(alpha * (z - gap)) - peak))

    return log(2.0 * width * integrate(density)) + peak - 0.5 * z * z - LOG_SQRT_2PI


def _log_skew_normal_cdf(z: float, alpha: float) -> float:
    left = z < 0.0
    depth, lean = (z, alpha) if left else (-z, -alpha)
    if depth == -inf:
        return -inf if left else 0.0
    thin = _log_thin_tail(depth, lean if lean > 0.0 else -lean)
    tail = thin if lean > 0.0 else log_diff_exp(LN2 + log_Phi(depth), thin)
    return tail if left else log1m_exp(tail)


@distribution("skew_normal", y=real, xi=finite, omega=positive, alpha=finite)
class SkewNormal:
    """Azzalini's skew normal with location xi, scale omega and shape alpha."""

    @staticmethod
    def lpdf(y: float, xi: float, omega: float, alpha: float) -> float:
        z = (y - xi) / omega
        kernel = together(LN2 + log_Phi(alpha * z)) - 0.5 * square(z)
        return kernel - log(omega) - LOG_SQRT_2PI if abs(y) < inf else -inf

    @staticmethod
    def lcdf(y: float, xi: float, omega: float, alpha: float) -> float:
        return _log_skew_normal_cdf(standardise(y, xi, omega), alpha)

    @staticmethod
    def lccdf(y: float, xi: float, omega: float, alpha: float) -> float:
        return _log_skew_normal_cdf(-standardise(y, xi, omega), -alpha)

    @staticmethod
    def rng(random: Random, xi: float, omega: float, alpha: float) -> float:
        z = alpha * abs(draw.normal(random)) + draw.normal(random)
        return xi + omega * z / hypot(1.0, alpha)

    @staticmethod
    def mean(xi: float, omega: float, alpha: float) -> float:
        return xi + omega * alpha * sqrt(2.0 / (pi * (1.0 + alpha * alpha)))


def _log_delayed(z: float, rate: float) -> float:
    """log P(Z <= z < Z + E), for Z standard normal and E exponential."""
    gap = rate - z
    if gap > 300.0:  # where the two terms below cancel, by the series of Mills's ratio
        step = 1.0 / (gap * gap)
        return step * (2.5 * step - 1.0) - 0.5 * z * z - log(gap) - LOG_SQRT_2PI
    return rate * (0.5 * rate - z) + log_Phi(-gap)


@distribution("exp_mod_normal", y=real, mu=finite, sigma=positive_finite, lambda_=positive_finite)
class ExpModNormal:
    """The sum of a normal(mu, sigma) and an exponential with rate lambda."""

    @staticmethod
    def lpdf(y: float, mu: float, sigma: float, lambda_: float) -> float:
        delayed = _log_delayed((y - mu) / sigma, lambda_ * sigma)
        return together(delayed + LN2) + log(lambda_) - LN2 if abs(y) < inf else -inf

    @staticmethod
    def lcdf(y: float, mu: float, sigma: float, lambda_: float) -> float:
        if abs(y) == inf:
            return 0.0 if y > 0.0 else -inf
        z = (y - mu) / sigma
        return log_diff_exp(log_Phi(z), _log_delayed(z, lambda_ * sigma))

    @staticmethod
    def lccdf(y: float, mu: float, sigma: float, lambda_: float) -> float:
        if abs(y) == inf:
            return -inf if y > 0.0 else 0.0
        z = (y - mu) / sigma
        return log_sum_exp(log_Phi(-z), _log_delayed(z, lambda_ * sigma))

    @staticmethod
    def rng(random: Random, mu: float, sigma: float, lambda_: float) -> float:
        return mu + sigma * draw.normal(random) + draw.exponential(random) / lambda_

    @staticmethod
    def mean(mu: float, lambda_: float) -> float:
        return mu + 1.0 / lambda_


def _log_skew_laplace_cdf(z: float, below: float, above: float) -> float:
    """`below` and `above` are the probabilities of each side of 0."""
    if abs(z) == inf:
        return 0.0 if z > 0.0 else -inf
    return log(below) + 2.0 * above * z if z < 0.0 else log1p(-above * exp(-2.0 * below * z))


@distribution("skew_double_exponential", y=real, mu=finite, sigma=positive_finite, tau=probability)
class SkewDoubleExponential:
    """Asymmetric Laplace with scale sigma, whose tau quantile is mu."""

    @staticmethod
    def lpdf(y: float, mu: float, sigma: float, tau: float) -> float:
        loss = (tau - 1.0 if y < mu else tau) * (y - mu) / sigma
        return -2.0 * loss + log(tau) + log1m(tau) - log(sigma) + LN2 if abs(y) < inf else -inf

    @staticmethod
    def lcdf(y: float, mu: float, sigma: float, tau: float) -> float:
        return _log_skew_laplace_cdf(standardise(y, mu, sigma), tau, 1.0 - tau)

    @staticmethod
    def lccdf(y: float, mu: float, sigma: float, tau: float) -> float:
        return _log_skew_laplace_cdf(-standardise(y, mu, sigma), 1.0 - tau, tau)

    @staticmethod
    def rng(random: Random, mu: float, sigma: float, tau: float) -> float:
        z = draw.exponential(random) / tau - draw.exponential(random) / (1.0 - tau)
        return mu + 0.5 * sigma * z

    @staticmethod
    def mean(mu: float, sigma: float, tau: float) -> float:
        return mu + 0.5 * sigma * (1.0 - 2.0 * tau) / (tau * (1.0 - tau))
