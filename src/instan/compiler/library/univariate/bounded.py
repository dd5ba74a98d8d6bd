"""Families on an interval or a circle."""

from math import inf, pi

from instan.compiler.ir.maths import exp, log
from instan.compiler.ir.subset import Random, detach, require, rint, sqrt
from instan.compiler.library import random as draw
from instan.compiler.library.declare import distribution
from instan.compiler.library.domains import (
    finite,
    nonnegative_finite,
    positive_finite,
    probability,
    proportion,
    real,
)
from instan.compiler.library.scalar.elementary import asin, cos, lmultiply, sin, square
from instan.compiler.library.scalar.gamma import log_gamma
from instan.compiler.library.scalar.gaussian import LOG_SQRT_2PI
from instan.compiler.library.scalar.incomplete import log_inc_beta
from instan.compiler.library.scalar.logistic import log1m, log1m_exp, logit
from instan.compiler.library.scalar.series import integrate
from instan.compiler.library.scalar.special import log_scaled_bessel


def _log_share(part: float, rest: float, whole: float) -> float:
    if part <= 0.0 or rest <= 0.0:
        return -inf if part <= 0.0 else 0.0
    return log(part / whole) if part < rest else log1m(rest / whole)


@distribution("uniform", y=real, alpha=finite, beta=finite)
class Uniform:
    """Uniform from alpha to beta."""

    @staticmethod
    def check(alpha: float, beta: float) -> None:
        require(alpha < beta, "the lower bound is {}, but must be below the upper, {}", alpha, beta)

    @staticmethod
    def lpdf(y: float, alpha: float, beta: float) -> float:
        return -log(beta - alpha) if y >= alpha and y <= beta else -inf

    @staticmethod
    def lcdf(y: float, alpha: float, beta: float) -> float:
        return _log_share(y - alpha, beta - y, beta - alpha)

    @staticmethod
    def lccdf(y: float, alpha: float, beta: float) -> float:
        return _log_share(beta - y, y - alpha, beta - alpha)

    @staticmethod
    def rng(random: Random, alpha: float, beta: float) -> float:
        return alpha + (beta - alpha) * draw.uniform(random)

    @staticmethod
    def mean(alpha: float, beta: float) -> float:
        return 0.5 * (alpha + beta)


def _log_beta_kernel(theta: float, a: float, b: float) -> float:
    upper = (b - 1.0) * log1m(theta) if theta != 1.0 or b != 1.0 else 0.0
    return lmultiply(a - 1.0, theta) + upper


@distribution("beta", theta=probability, alpha=positive_finite, beta=positive_finite)
class Beta:
    """Beta with alpha prior successes and beta prior failures."""

    @staticmethod
    def lpdf(theta: float, alpha: float, beta: float) -> float:
        constant = log_gamma(alpha + beta) - log_gamma(alpha) - log_gamma(beta)
        return _log_beta_kernel(theta, alpha, beta) + constant

    @staticmethod
    def lcdf(theta: float, alpha: float, beta: float) -> float:
        return log_inc_beta(alpha, beta, logit(theta))

    @staticmethod
    def lccdf(theta: float, alpha: float, beta: float) -> float:
        return log_inc_beta(beta, alpha, -logit(theta))

    @staticmethod
    def rng(random: Random, alpha: float, beta: float) -> float:
        return draw.beta(random, alpha, beta)

    @staticmethod
    def mean(alpha: float, beta: float) -> float:
        return alpha / (alpha + beta)


@distribution("beta_proportion", theta=probability, mu=proportion, kappa=positive_finite)
class BetaProportion:
    """Beta with mean mu and precision kappa."""

    @staticmethod
    def lpdf(theta: float, mu: float, kappa: float) -> float:
        a, b = mu * kappa, (1.0 - mu) * kappa
        return _log_beta_kernel(theta, a, b) + log_gamma(kappa) - log_gamma(a) - log_gamma(b)

    @staticmethod
    def lcdf(theta: float, mu: float, kappa: float) -> float:
        return Beta.lcdf(theta, mu * kappa, (1.0 - mu) * kappa)

    @staticmethod
    def lccdf(theta: float, mu: float, kappa: float) -> float:
        return Beta.lccdf(theta, mu * kappa, (1.0 - mu) * kappa)

    @staticmethod
    def rng(random: Random, mu: float, kappa: float) -> float:
        return Beta.rng(random, mu * kappa, (1.0 - mu) * kappa)

    @staticmethod
    def mean(mu: float) -> float:
        return mu


def _wrap(angle: float) -> float:
    return angle - 2.0 * pi * rint(angle / (2.0 * pi))


def _log_von_mises_cdf(angle: float, kappa: float) -> float:
    """From -pi, by quadrature of the smaller tail as far as the density falls by exp(-40)."""
    start = -angle if angle < 0.0 else angle
    if start >= pi:
        return -inf if angle < 0.0 else 0.0
    height = square(sin(0.5 * start))
    reach = height + 20.0 / kappa if kappa > 20.0 else 1.0
    width = (detach(2.0 * asin(sqrt(reach))) if reach < 1.0 else pi) - start

    def density(u: float) -> float:
        half = 0.5 * width * u
        return exp(-2.0 * kappa * sin(start + half) * sin(half))

    constant = log_scaled_bessel(0.0, kappa) + 2.0 * LOG_SQRT_2PI
    tail = log(width * integrate(density)) - 2.0 * kappa * height - constant
    return tail if angle < 0.0 else log1m_exp(tail)


@distribution("von_mises", y=finite, mu=finite, kappa=nonnegative_finite)
class VonMises:
    """An angle with mean mu and concentration kappa. Its cdf starts at mu - pi, and repeats."""

    @staticmethod
    def lpdf(y: float, mu: float, kappa: float) -> float:
        return kappa * cos(y - mu) - (log_scaled_bessel(0.0, kappa) + kappa) - 2.0 * LOG_SQRT_2PI

    @staticmethod
    def lcdf(y: float, mu: float, kappa: float) -> float:
        return _log_von_mises_cdf(_wrap(y - mu), kappa)

    @staticmethod
    def lccdf(y: float, mu: float, kappa: float) -> float:
        return _log_von_mises_cdf(-_wrap(y - mu), kappa)

    @staticmethod
    def rng(random: Random, mu: float, kappa: float) -> float:
        return mu + draw.von_mises(random, kappa)

    @staticmethod
    def mean(mu: float) -> float:
        return mu
