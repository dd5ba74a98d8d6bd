"""The multivariate normal and Student families, and Gaussian processes with several outputs."""

from math import nan

from instan.compiler.ir.maths import log, log1p
from instan.compiler.ir.subset import Array, Random, empty, named, sqrt, tabulate, total
from instan.compiler.library import random as draw
from instan.compiler.library.containers import checks
from instan.compiler.library.containers.dense import cholesky, dot, product, solve_lower
from instan.compiler.library.containers.division import log_diagonal
from instan.compiler.library.containers.qr import thin_r
from instan.compiler.library.containers.reductions import dot_self, sum_, sum_of
from instan.compiler.library.declare import Keep, distribution
from instan.compiler.library.multivariate import domains
from instan.compiler.library.multivariate.domains import covariance, factor, finite_vectors, vectors
from instan.compiler.library.scalar.elementary import LOG_PI
from instan.compiler.library.scalar.gamma import log_gamma
from instan.compiler.library.scalar.gaussian import LOG_SQRT_2PI

# A lower Cholesky factor and its log determinant.
Factor = tuple[Array, float]


def _factored(lower: Array) -> Factor:
    return lower.copy(), log_diagonal(lower)


@named
def standardised(y: float, location: float, scale: float) -> float:
    """The compiler finds each element's conditional location and scale by this call."""
    return (y - location) / scale


def _standard_residuals(y: Array, mu: Array, lower: Array) -> Array:
    """How far each element lies from its mean given those before it, in standard deviations."""
    z = empty(len(y))
    for i in range(len(y)):
        z[i] = standardised(y[i], mu[i] + dot(lower[i, :i], z[:i]), lower[i, i])
    return z


def _match(y: Array, mu: Array, lower: Array) -> None:
    checks.same_size(len(y), len(mu), "the sizes of the variate and of the location")
    checks.same_size(len(mu), len(lower), "the sizes of the location and of the matrix")


def _squares(y: Array, mu: Array, lower: Array) -> float:
    _match(y, mu, lower)
    return dot_self(_standard_residuals(y, mu, lower))


def _gaps(y: Array, mu: Array, n: int) -> Array:
    """A column of y - mu for each item. If there is no item, nothing has checked its size `n`."""
    return tabulate((n, len(y)), lambda k, i: y[i, k] - (mu[i, k] if mu.ndim == 2 else mu[k]))


def _condensed_gaps(y: Array, mu: Array, n: int) -> Array:
    """Columns with the cross-products of `_gaps`. Around one mean, `n + 1` of them are enough."""
    if mu.ndim == 2:
        return _gaps(y, mu, n)
    centre = tabulate(n, lambda k: sum_(y[:, k]) / max(len(y), 1)).copy()
    spread = thin_r(_gaps(y, centre, n).T).T.copy()
    gaps = empty((n, spread.shape[1] + 1))
    gaps[:, 1:] = spread
    gaps[:, 0] = tabulate(n, lambda k: sqrt(float(len(y))) * (centre[k] - mu[k]))
    return gaps


def _normal(n: int, squares: float, log_scale: float, keep: Keep, matrix: str) -> float:
    constant = n * LOG_SQRT_2PI if keep() else 0.0
    return -0.5 * squares - (log_scale if keep(matrix) else 0.0) - constant


def _scatter(random: Random, mu: Array, lower: Array, stretch: float) -> Array:
    _match(mu, mu, lower)
    z = empty(len(mu))
    for i in range(len(mu)):
        z[i] = stretch * draw.normal(random)
    return tabulate(len(mu), lambda i: mu[i] + dot(lower[i, : i + 1], z[: i + 1]))


@distribution("multi_normal", y=vectors, mu=finite_vectors, Sigma=covariance)
class MultiNormal:
    """Gaussian with mean mu and covariance Sigma."""

    @staticmethod
    def shared(Sigma: Array) -> Factor:
        return _factored(cholesky(Sigma, "the covariance "))

    @staticmethod
    def lpdf(y: Array, mu: Array, Sigma: Array, shared: Factor, keep: Keep) -> float:
        return _normal(len(y), _squares(y, mu, shared[0]), shared[1], keep, "Sigma")

    @staticmethod
    def joint(y: Array, mu: Array, shared: Factor, keep: Keep) -> float:
        squares = dot_self(solve_lower(shared[0], _condensed_gaps(y, mu, len(shared[0]))))
        return _normal(y.size, squares, len(y) * shared[1], keep, "Sigma")

    @staticmethod
    def rng(random: Random, mu: Array, Sigma: Array, shared: Factor) -> Array:
        return _scatter(random, mu, shared[0], 1.0)

    @staticmethod
    def mean(mu: Array) -> Array:
        return mu


@distribution("multi_normal_cholesky", y=vectors, mu=finite_vectors, Sigma=factor)
class MultiNormalCholesky(MultiNormal):
    """Gaussian with mean mu, given the Cholesky factor of its covariance."""

    @staticmethod
    def shared(Sigma: Array) -> Factor:
        return _factored(Sigma)


@distribution("multi_normal_prec", y=vectors, mu=finite_vectors, Omega=covariance)
class MultiNormalPrecision:
    """Gaussian with mean mu and inverse covariance Omega."""

    @staticmethod
    def shared(Omega: Array) -> Factor:
        return _factored(cholesky(Omega, "the precision "))

    @staticmethod
    def lpdf(y: Array, mu: Array, Omega: Array, shared: Factor, keep: Keep) -> float:
        lower, log_determinant = shared
        _match(y, mu, lower)
        gap = tabulate(len(y), lambda k: y[k] - mu[k]).copy()
        squares = total(len(y), lambda j: dot(lower[j:, j], gap[j:]) ** 2)
        return _normal(len(y), squares, -log_determinant, keep, "Omega")

    @staticmethod
    def joint(y: Array, mu: Array, shared: Factor, keep: Keep) -> float:
        lower, log_determinant = shared
        squares = dot_self(product(lower.T, _condensed_gaps(y, mu, len(lower))))
        return _normal(y.size, squares, -len(y) * log_determinant, keep, "Omega")

    @staticmethod
    def mean(mu: Array) -> Array:
        return mu


def _student(n: int, squares: float, nu: float, log_scale: float, keep: Keep) -> float:
    half = 0.5 * n
    result = -(0.5 * nu + half) * log1p(squares / nu)
    if keep("nu"):
        result += log_gamma(0.5 * nu + half) - log_gamma(0.5 * nu) - half * log(nu)
    return result - (log_scale if keep("Sigma") else 0.0) - (half * LOG_PI if keep() else 0.0)


_STUDENT = {"y": vectors, "nu": domains.one_positive, "mu": finite_vectors}


@distribution("multi_student_t", **_STUDENT, Sigma=covariance)
class MultiStudent:
    """Student's t with nu degrees of freedom, location mu and scale matrix Sigma."""

    location = "mu"

    @staticmethod
    def shared(Sigma: Array) -> Factor:
        return _factored(cholesky(Sigma, "the scale matrix "))

    @staticmethod
    def lpdf(y: Array, nu: float, mu: Array, Sigma: Array, shared: Factor, keep: Keep) -> float:
        return _student(len(y), _squares(y, mu, shared[0]), nu, shared[1], keep)

    @staticmethod
    def joint(y: Array, nu: float, mu: Array, shared: Factor, keep: Keep) -> float:
        z = solve_lower(shared[0], _gaps(y, mu, len(shared[0])))
        return total(len(y), lambda n: _student(len(z), dot_self(z[:, n]), nu, shared[1], keep))

    @staticmethod
    def rng(random: Random, nu: float, mu: Array, Sigma: Array, shared: Factor) -> Array:
        return _scatter(random, mu, shared[0], sqrt(0.5 * nu / draw.gamma(random, 0.5 * nu)))

    @staticmethod
    def mean(nu: float, mu: Array) -> Array:
        return tabulate(len(mu), lambda k: mu[k] if nu > 1.0 else nan)


@distribution("multi_student_t_cholesky", **_STUDENT, Sigma=factor)
class MultiStudentCholesky(MultiStudent):
    """Student's t, given the Cholesky factor of its scale matrix."""

    location = "mu"

    shared = staticmethod(MultiNormalCholesky.shared)


def _processes(y: Array, lower: Array, w: Array, keep: Keep) -> float:
    outputs, points = y.shape
    checks.same_size(outputs, len(w), "the numbers of outputs and of precisions")
    z = solve_lower(lower, y.T)
    squares = total(outputs, lambda k: w[k] * dot_self(z[:, k]))
    precisions = 0.5 * points * sum_of(w, log) if keep("w") else 0.0
    return precisions + _normal(y.size, squares, outputs * log_diagonal(lower), keep, "Sigma")


@distribution("multi_gp", y=domains.finite_matrix, Sigma=covariance, w=domains.positive_vector)
class MultiProcess:
    """Row k of y is Gaussian with mean zero and covariance Sigma / w[k]."""

    @staticmethod
    def lpdf(y: Array, Sigma: Array, w: Array, keep: Keep) -> float:
        return _processes(y, cholesky(Sigma, "the kernel "), w, keep)


@distribution("multi_gp_cholesky", y=domains.finite_matrix, Sigma=factor, w=domains.positive_vector)
class MultiProcessCholesky:
    """As `multi_gp`, given the Cholesky factor of the kernel."""

    @staticmethod
    def lpdf(y: Array, Sigma: Array, w: Array, keep: Keep) -> float:
        return _processes(y, Sigma.copy(), w, keep)
