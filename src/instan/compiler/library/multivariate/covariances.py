"""Distributions of covariance and correlation matrices, and of their Cholesky factors."""

from collections.abc import Callable
from math import inf

from instan.compiler.ir.maths import LN2, log
from instan.compiler.ir.subset import Array, Random, insist, require, sqrt, total, zeros
from instan.compiler.library import random as draw
from instan.compiler.library.containers import checks
from instan.compiler.library.containers.dense import (
    cholesky,
    gram,
    product,
    solve_lower,
    solve_upper,
)
from instan.compiler.library.containers.division import log_diagonal
from instan.compiler.library.containers.reductions import dot_self
from instan.compiler.library.declare import Keep, distribution, function
from instan.compiler.library.multivariate import domains
from instan.compiler.library.multivariate.domains import covariance, factor, one_positive
from instan.compiler.library.scalar.elementary import LOG_PI
from instan.compiler.library.scalar.gamma import log_gamma
from instan.compiler.library.scalar.gaussian import LOG_SQRT_2PI


def _lkj_constant(n: int, eta: float) -> float:
    """Lewandowski, Kurowicka and Joe (2009), theorem 5."""
    whole = log_gamma(eta + 0.5 * (n - 1))
    return total(
        max(n - 1, 0), lambda k: whole - 0.5 * (k + 1) * LOG_PI - log_gamma(eta + 0.5 * (n - 2 - k))
    )


def _lkj(n: int, log_determinant: float, eta: float, keep: Keep) -> float:
    return (eta - 1.0) * log_determinant + (_lkj_constant(n, eta) if keep("eta") else 0.0)


@distribution("lkj_corr", y=domains.correlation, eta=one_positive)
class Lkj:
    """Correlation matrices: uniform at eta = 1, and closer to the identity as eta grows."""

    @staticmethod
    def lpdf(y: Array, eta: float, keep: Keep) -> float:
        return _lkj(len(y), 2.0 * log_diagonal(cholesky(y, "the variate ")), eta, keep)


@distribution("lkj_corr_cholesky", y=factor, eta=one_positive)
class LkjCholesky:
    """The Cholesky factor of a correlation matrix that is `lkj_corr`."""

    @staticmethod
    def lpdf(y: Array, eta: float, keep: Keep) -> float:
        n = len(y)
        terms = total(max(n - 1, 0), lambda k: (n - k - 4 + 2.0 * eta) * log(y[k + 1, k + 1]))
        return terms + _lkj(n, 0.0, eta, keep)


@distribution(
    "lkj_cov",
    y=covariance,
    mu=domains.finite_vector,
    sigma=domains.positive_vector,
    eta=one_positive,
)
class LkjCovariance:
    """Log-normal standard deviations and an `lkj_corr` correlation, with no Jacobian."""

    @staticmethod
    def lpdf(y: Array, mu: Array, sigma: Array, eta: float, keep: Keep) -> float:
        log_determinant = 2.0 * log_diagonal(cholesky(y, "the variate "))
        checks.same_size(len(y), len(mu))
        checks.same_size(len(y), len(sigma))
        result = 0.0
        for k in range(len(y)):
            log_sd = 0.5 * log(y[k, k])
            log_determinant -= 2.0 * log_sd
            result -= 0.5 * ((log_sd - mu[k]) / sigma[k]) ** 2 + log_sd + log(sigma[k])
        return result - len(y) * LOG_SQRT_2PI + _lkj(len(y), log_determinant, eta, keep)


@function("int, real -> matrix")
def lkj_corr_cholesky_rng(random: Random, n: int, eta: float) -> Array:
    """By the vine method: the partial correlations are independent, each a stretched beta."""
    insist(n > 0, "the size is {}, but must be positive", n)
    require(eta > 0.0 and eta < inf, "eta is {}, but must be positive and finite", eta)
    lower = zeros((n, n))
    for i in range(n):
        left = 1.0
        for j in range(i):
            shape = eta + 0.5 * (n - 2 - j)
            share = draw.beta(random, shape, shape)
            lower[i, j] = (2.0 * share - 1.0) * left
            left *= 2.0 * sqrt(share * (1.0 - share))
        lower[i, i] = left
    return lower


@function("int, real -> matrix")
def lkj_corr_rng(random: Random, n: int, eta: float) -> Array:
    return gram(lkj_corr_cholesky_rng(random, n, eta))


def _check_freedom(nu: float, n: int) -> None:
    require(nu > n - 1, "nu is {}, but must be more than {} for a matrix of this size", nu, n - 1)


def _wishart(lower: Array, nu: float, scale: Array, sign: int, keep: Keep) -> float:
    """From the Cholesky factors of both matrices. The sign is -1 for the inverse family."""
    n = len(scale)
    checks.same_size(len(lower), n, "the sizes of the variate and of the scale matrix")
    _check_freedom(nu, n)
    result = 0.0
    if keep("nu"):
        result -= 0.25 * n * (n - 1) * LOG_PI + total(n, lambda k: log_gamma(0.5 * (nu - k)))
    if keep("nu") or (sign < 0 and keep("Sigma")):
        result -= 0.5 * nu * n * LN2
    if keep("nu", "Sigma"):
        result -= sign * nu * log_diagonal(scale)
    if sign < 0 or keep("y", "nu"):
        result += (sign * nu - n - 1.0) * log_diagonal(lower)
    if keep("y", "Sigma"):
        ratio = solve_lower(scale, lower) if sign > 0 else solve_lower(lower, scale)
        result -= 0.5 * dot_self(ratio)
    return result


def _bartlett(random: Random, nu: float, n: int, freedom: Callable[[int], float]) -> Array:
    _check_freedom(nu, n)
    lower = zeros((n, n))
    for i in range(n):
        for j in range(i):
            lower[i, j] = draw.normal(random)
        lower[i, i] = sqrt(2.0 * draw.gamma(random, 0.5 * freedom(i)))
    return lower


def _draw_factor(random: Random, nu: float, scale: Array, sign: int) -> Array:
    n = len(scale)
    if sign > 0:
        return product(scale, _bartlett(random, nu, n, lambda i: nu - i))
    # With the freedoms in reverse, it is `root' * root` that is a standard Wishart matrix.
    root = _bartlett(random, nu, n, lambda i: nu - (n - 1 - i))
    return solve_upper(root.T, scale.T).T


def _declare_wishart(name: str, sign: int, summary: str) -> None:
    @distribution(name, y=covariance, nu=one_positive, Sigma=covariance)
    class Whole:
        __doc__ = summary

        @staticmethod
        def lpdf(y: Array, nu: float, Sigma: Array, keep: Keep) -> float:
            lower, scale = cholesky(y, "the variate "), cholesky(Sigma, "the scale matrix ")
            return _wishart(lower, nu, scale, sign, keep)

        @staticmethod
        def rng(random: Random, nu: float, Sigma: Array) -> Array:
            return gram(_draw_factor(random, nu, cholesky(Sigma, "the scale matrix "), sign))

    @distribution(f"{name}_cholesky", y=factor, nu=one_positive, Sigma=factor)
    class Factored:
        __doc__ = f"As `{name}`, with both matrices given by their Cholesky factors."

        @staticmethod
        def lpdf(y: Array, nu: float, Sigma: Array, keep: Keep) -> float:
            n = len(y)
            jacobian = total(n, lambda k: (n - k) * log(y[k, k])) + n * LN2
            return _wishart(y.copy(), nu, Sigma.copy(), sign, keep) + jacobian

        @staticmethod
        def rng(random: Random, nu: float, Sigma: Array) -> Array:
            return _draw_factor(random, nu, Sigma, sign)


_declare_wishart("wishart", 1, "Covariance matrices with nu degrees of freedom and mean nu Sigma.")
_declare_wishart("inv_wishart", -1, "Matrices whose inverses are `wishart(nu, inverse(Sigma))`.")
