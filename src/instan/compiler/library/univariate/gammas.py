"""The gamma distribution, its special cases and their inverses."""

from math import inf

from instan.compiler.ir.maths import LN2, log
from instan.compiler.ir.subset import Random
from instan.compiler.library import random as draw
from instan.compiler.library.declare import distribution
from instan.compiler.library.domains import nonnegative, positive_finite
from instan.compiler.library.scalar.elementary import lmultiply, square
from instan.compiler.library.scalar.gamma import log_gamma
from instan.compiler.library.scalar.incomplete import log_gamma_p, log_gamma_q
from instan.compiler.library.scalar.logistic import log1m_exp
from instan.compiler.library.univariate.terms import unchecked_positive


def _times(y: float, rate: float) -> float:
    """rate * y, with no slope at either end of the support."""
    return y if y == 0.0 or y == inf else rate * y


def _over(y: float, scale: float) -> float:
    """scale / y, likewise."""
    return inf if y == 0.0 else (0.0 if y == inf else scale / y)


@distribution("exponential", y=nonnegative, beta=positive_finite)
class Exponential:
    """Exponential with rate beta."""

    @staticmethod
    def lpdf(y: float, beta: float) -> float:
        return log(beta) - beta * y

    @staticmethod
    def lcdf(y: float, beta: float) -> float:
        return log1m_exp(-_times(y, beta))

    @staticmethod
    def lccdf(y: float, beta: float) -> float:
        return -beta * y

    @staticmethod
    def rng(random: Random, beta: float) -> float:
        return draw.exponential(random) / beta

    @staticmethod
    def mean(beta: float) -> float:
        return 1.0 / beta


@distribution("gamma", y=positive_finite, alpha=positive_finite, beta=positive_finite)
class Gamma:
    """Gamma with shape alpha and rate beta."""

    cdf_variate = nonnegative

    @staticmethod
    def lpdf(y: float, alpha: float, beta: float) -> float:
        return (alpha - 1.0) * log(y) - beta * y + alpha * log(beta) - log_gamma(alpha)

    @staticmethod
    def lcdf(y: float, alpha: float, beta: float) -> float:
        return log_gamma_p(alpha, _times(y, beta))

    @staticmethod
    def lccdf(y: float, alpha: float, beta: float) -> float:
        return log_gamma_q(alpha, _times(y, beta))

    @staticmethod
    def rng(random: Random, alpha: float, beta: float) -> float:
        return draw.gamma(random, alpha) / beta

    @staticmethod
    def mean(alpha: float, beta: float) -> float:
        return alpha / beta


@distribution("chi_square", y=nonnegative, nu=positive_finite)
class ChiSquare:
    """Chi-square with nu degrees of freedom."""

    @staticmethod
    def lpdf(y: float, nu: float) -> float:
        half = 0.5 * nu
        return (
            lmultiply(half - 1.0, y) - 0.5 * y - half * LN2 - log_gamma(half) if y < inf else -inf
        )

    @staticmethod
    def lcdf(y: float, nu: float) -> float:
        return Gamma.lcdf(y, 0.5 * nu, 0.5)

    @staticmethod
    def lccdf(y: float, nu: float) -> float:
        return Gamma.lccdf(y, 0.5 * nu, 0.5)

    @staticmethod
    def rng(random: Random, nu: float) -> float:
        return Gamma.rng(random, 0.5 * nu, 0.5)

    @staticmethod
    def mean(nu: float) -> float:
        return nu


@distribution("inv_gamma", y=unchecked_positive, alpha=positive_finite, beta=positive_finite)
class InvGamma:
    """The inverse of a gamma variate, with shape alpha and scale beta."""

    cdf_variate = nonnegative

    @staticmethod
    def lpdf(y: float, alpha: float, beta: float) -> float:
        density = alpha * log(beta) - log_gamma(alpha) - (alpha + 1.0) * log(y) - beta * (1.0 / y)
        return density if y > 0.0 else -inf

    @staticmethod
    def lcdf(y: float, alpha: float, beta: float) -> float:
        return log_gamma_q(alpha, _over(y, beta))

    @staticmethod
    def lccdf(y: float, alpha: float, beta: float) -> float:
        return log_gamma_p(alpha, _over(y, beta))

    @staticmethod
    def rng(random: Random, alpha: float, beta: float) -> float:
        return beta / draw.gamma(random, alpha)

    @staticmethod
    def mean(alpha: float, beta: float) -> float:
        return beta / (alpha - 1.0) if alpha > 1.0 else inf


@distribution("inv_chi_square", y=unchecked_positive, nu=positive_finite)
class InvChiSquare:
    """The inverse of a chi-square variate with nu degrees of freedom."""

    cdf_variate = nonnegative

    @staticmethod
    def lpdf(y: float, nu: float) -> float:
        return InvGamma.lpdf(y, 0.5 * nu, 0.5)

    @staticmethod
    def lcdf(y: float, nu: float) -> float:
        return InvGamma.lcdf(y, 0.5 * nu, 0.5)

    @staticmethod
    def lccdf(y: float, nu: float) -> float:
        return InvGamma.lccdf(y, 0.5 * nu, 0.5)

    @staticmethod
    def rng(random: Random, nu: float) -> float:
        return InvGamma.rng(random, 0.5 * nu, 0.5)

    @staticmethod
    def mean(nu: float) -> float:
        return 1.0 / (nu - 2.0) if nu > 2.0 else inf


@distribution("scaled_inv_chi_square", y=unchecked_positive, nu=positive_finite, s=positive_finite)
class ScaledInvChiSquare:
    """nu s^2 over a chi-square variate with nu degrees of freedom."""

    cdf_variate = nonnegative

    @staticmethod
    def lpdf(y: float, nu: float, s: float) -> float:
        half = 0.5 * nu
        kernel = -(half + 1.0) * log(y) - half * square(s) * (1.0 / y)
        return kernel + nu * log(s) + half * log(half) - log_gamma(half) if y > 0.0 else -inf

    @staticmethod
    def lcdf(y: float, nu: float, s: float) -> float:
        return InvGamma.lcdf(y, 0.5 * nu, 0.5 * nu * square(s))

    @staticmethod
    def lccdf(y: float, nu: float, s: float) -> float:
        return InvGamma.lccdf(y, 0.5 * nu, 0.5 * nu * square(s))

    @staticmethod
    def rng(random: Random, nu: float, s: float) -> float:
        return InvGamma.rng(random, 0.5 * nu, 0.5 * nu * square(s))

    @staticmethod
    def mean(nu: float, s: float) -> float:
        return nu * s * s / (nu - 2.0) if nu > 2.0 else inf
