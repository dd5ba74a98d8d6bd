"""Hidden Markov models, and the Gaussian dynamic linear model."""

from typing import Any

from instan.compiler.ir.maths import exp, log
from instan.compiler.ir.subset import Array, Random, empty, tabulate
from instan.compiler.library.containers import checks
from instan.compiler.library.containers.building import add_diag, diag_matrix
from instan.compiler.library.containers.dense import added, cholesky, dot, product, solve_lower
from instan.compiler.library.containers.division import log_diagonal
from instan.compiler.library.containers.products import (
    crossprod,
    multiply,
    quad_form,
    symmetric_part,
    trace,
)
from instan.compiler.library.containers.reductions import dot_self, peak, sum_, sum_of
from instan.compiler.library.declare import Keep, derived, distribution, function
from instan.compiler.library.multivariate.categories import pick
from instan.compiler.library.multivariate.domains import finite_matrix, finite_vector
from instan.compiler.library.scalar.gaussian import LOG_SQRT_2PI


def _filter(log_densities: Array, moves: Array, first: Array) -> tuple[Array, float]:
    """Row t is the distribution of the state given the observations up to t. Also their density."""
    states, steps = log_densities.shape
    checks.same_size(states, checks.side(moves), "the numbers of states")
    checks.same_size(states, len(first), "the numbers of states")
    checks.simplex(first, "the initial distribution ")
    for i in range(states):
        checks.simplex(moves[i], "each row of the transition matrix ")
    logs, shifts = log_densities.copy(), empty(steps)
    for t in range(steps):
        shifts[t] = peak(logs[:, t])
    densities = tabulate(logs.shape, lambda k, t: exp(float(logs[k, t] - shifts[t]))).copy()
    filtered, masses = empty((steps, states)), empty(steps)
    for t in range(steps):
        joint = empty(states)
        for k in range(states):
            joint[k] = densities[k, t] * (dot(filtered[t - 1], moves[:, k]) if t > 0 else first[k])
        masses[t] = sum_(joint)
        for k in range(states):
            filtered[t, k] = joint[k] / masses[t]
    return filtered, sum_(shifts) + sum_of(masses, log)


@function("matrix, matrix, vector -> real")
def hmm_marginal(log_densities: Array, moves: Array, first: Array) -> float:
    return _filter(log_densities, moves.copy(), first)[1]


@function("data matrix, data matrix, data vector -> matrix")
def hmm_hidden_state_prob(log_densities: Array, moves: Array, first: Array) -> Array:
    smoothed = _filter(log_densities, moves, first)[0]
    for t in range(len(smoothed) - 2, -1, -1):
        gains = multiply(smoothed[t], moves).copy()
        for k in range(len(gains)):
            gains[k] = smoothed[t + 1, k] / gains[k] if gains[k] > 0.0 else 0.0
        for k in range(len(gains)):
            smoothed[t, k] *= dot(moves[k], gains)
    return smoothed.T


@function("matrix, matrix, vector -> int[]")
def hmm_latent_rng(random: Random, log_densities: Array, moves: Array, first: Array) -> Array:
    filtered = _filter(log_densities, moves, first)[0]
    path = empty(len(filtered), int)
    for t in range(len(path) - 1, -1, -1):
        if t + 1 < len(path):
            for k in range(len(moves)):
                filtered[t, k] *= moves[k, path[t + 1] - 1]
        path[t] = 1 + pick(random, filtered[t])
    return path


def _check_semidefinite(a: Array, subject: str) -> None:
    cholesky(add_diag(a, 1e-12 * trace(a) + 1e-300), subject)


@distribution(
    "gaussian_dlm_obs",
    **dict.fromkeys(("y", "F", "G", "V", "W"), finite_matrix),
    m0=finite_vector,
    C0=finite_matrix,
)
class DynamicLinear:
    """Column t of y has mean F' x[t] and covariance V.

    The state x[t] has mean G x[t - 1] and covariance W; x[0] has mean m0 and covariance C0.
    """

    @staticmethod
    def lpdf(
        y: Array, F: Array, G: Array, V: Array, W: Array, m0: Array, C0: Array, keep: Keep
    ) -> float:
        checks.same_size(checks.side(G), len(m0), "the numbers of states")
        checks.same_shape(G, C0)
        _check_semidefinite(V, "V ")
        _check_semidefinite(W, "W ")
        cholesky(C0, "C0 ")
        mean, spread = m0.copy(), C0.copy()
        result = -LOG_SQRT_2PI * y.size if keep() else 0.0
        for t in range(y.shape[1]):
            guess = multiply(G, mean).copy()
            doubt = added(W, 1.0, symmetric_part(quad_form(spread, G.T)))
            cross = product(F.T, doubt)
            lower = cholesky(
                added(V, 1.0, symmetric_part(product(cross, F))), "a forecast's covariance "
            )
            surprise = solve_lower(lower, added(y[:, t], -1.0, multiply(guess, F)))
            gain = solve_lower(lower, cross)
            mean[:] = added(guess, 1.0, multiply(surprise, gain))
            spread[:, :] = added(doubt, -1.0, crossprod(gain))
            result -= log_diagonal(lower) + 0.5 * dot_self(surprise)
        return result


@derived(
    "gaussian_dlm_obs",
    "gaussian_dlm_obs",
    "matrix, matrix, matrix, vector, matrix, vector, matrix -> real",
)
def _independent_errors(y: Array, F: Array, G: Array, V: Array, *rest: Array) -> tuple[Any, ...]:
    return (y, F, G, diag_matrix(V), *rest)
