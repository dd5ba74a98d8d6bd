"""Wrong sizes end a run, wrong values reject a point, and empty containers are no fault."""

import numpy as np
import pytest
from support.against_stan import PROBES, compiled

from instan import DataError, SamplingError
from instan.compiler.backend import Workspace

PROGRAM = """
functions {{
  {probes}
  vector blows_up(real t, vector y) {{ return y .* y; }}
  vector too_long(real t, vector y) {{ return append_row(y, 1); }}
  vector rootless(vector x) {{ return x .* x + 1; }}
  real pole(real x, real xc) {{ return 1 / x; }}
}}
data {{ int N; int M; int Z; }}
parameters {{ vector[N] v; vector[M] u; matrix[N, M] R; vector[Z] none; matrix[Z, Z] E; }}
transformed parameters {{ matrix[N, N] S = identity_matrix(N) + v * v'; }}
model {{ target += probe({expression}); }}
"""


def evaluate(expression):
    code = PROGRAM.format(probes=PROBES, expression=expression)
    posterior = compiled(code, {"N": 6, "M": 5, "Z": 0})
    return posterior, np.linspace(-1, 1, posterior.dimension)


def cases(text):
    return [[part.strip() for part in line.split("=>")] for line in text.strip().splitlines()]


@pytest.mark.parametrize(
    ("expression", "message"),
    cases("""
    R * v                                     => must match, but are 5 and 6
    R * R                                     => must match, but are 5 and 6
    dot_product(u, v)                         => must match
    S \\ u                                    => must match
    mdivide_left_tri_low(S, R')               => must match
    cholesky_decompose(R)                     => square matrix, but was given one of 6 by 5
    eigenvalues_sym(R)                        => square matrix
    matrix_exp(R)                             => square matrix
    determinant(R)                            => square matrix
    segment(v, 4, 4)                          => cannot take 4 elements from position 4 of 6
    tail(v, -1)                               => cannot take -1 elements
    block(R, 1, 2, 2, 5)                      => cannot take 5 elements
    col(R, 6)                                 => from 1 to 5
    to_matrix(v, 4, 2)                        => 6 elements cannot fill 4 by 2
    rep_vector(1, -N)                         => a size is -6
    append_row(R, v')                         => numbers of columns
    append_array({u}, {v})                    => inner sizes
    mean(none)                                => at least one element
    csr_matrix_times_vector(1, N, [1]', {7}, {1, 2}, v) => column index is 7
    csr_to_dense_matrix(2, N, [1]', {1}, {1, 9, 2})     => row 2 starts after
    corr_matrix_constrain(v, 5)               => free values given and needed
    multi_normal_lpdf(u | v, S)               => variate and of the location
    multi_normal_lpdf(u | u, S)               => location and of the matrix
    normal_id_glm_lpdf(v | R, u, u, 1)        => intercepts and of rows
    hmm_marginal(R', S, v)                    => numbers of states
    ode_rk45(too_long, v, 0, {1})             => derivative and of the state
    """),
)
def test_a_wrong_size_ends_the_run(expression, message):
    with pytest.raises((DataError, SamplingError), match=message):
        posterior, point = evaluate(expression)
        posterior.log_density_gradient(point)


@pytest.mark.parametrize(
    ("expression", "message"),
    cases("""
    cholesky_decompose(-S)                    => positive definite
    cholesky_decompose(R[:5])                 => symmetric
    singular_values(R / 0)                    => finite
    sort_asc(log(v))                          => NaN
    gp_exp_quad_cov({1.0}, 1, v[1])           => length scale is -1
    multi_normal_lpdf(v | v, S - 2)           => positive definite
    multi_normal_cholesky_lpdf(v | v, S)      => lower triangular
    wishart_lpdf(S | 5 + v[1], S)             => nu is 4
    lkj_corr_lpdf(S | 2)                      => ones on its diagonal
    dirichlet_lpdf(v | exp(v))                => must sum to 1
    categorical_logit_lpmf(size(u) + (v[1] < 0) | u) => only 5 categories
    ordered_logistic_lpmf(1 | 0, -v)          => increasing
    lower_bound_unconstrain(v, 0)             => outside its bounds
    ode_rk45(blows_up, -v, 0, {5})            => cannot get past time 1
    ode_bdf(blows_up, -v, 0, {5})             => cannot get past time
    ode_rk45_tol(blows_up, v, 0, {99}, 1e-9, 1e-9, 3) => in 3 steps
    ode_rk45(blows_up, v, 0, {0.2, v[1]})     => must not fall
    solve_newton(rootless, v)                 => found no root
    integrate_1d_double_exponential(pole, 0, -v[1]) => did not converge
    """),
)
def test_a_wrong_value_rejects_the_point(expression, message):
    posterior, point = evaluate(expression)
    entry, workspace = posterior.bound.gradient, Workspace()
    assert not entry.code(workspace, entry.env, np.r_[point, 0][:-1], 0 * point) > -np.inf
    assert message in workspace.failure().message and not workspace.failure().fatal


def test_empty_containers_give_what_stan_gives():
    sizes = [
        f"size({call})"
        for call in (
            *("E * E", "inverse(E)", "cholesky_decompose(E)", "matrix_exp(E)", "qr_Q(E)"),
            *("eigenvalues_sym(E)", "svd_U(E)", "generalized_inverse(E)", "sort_asc(none)"),
            *("softmax(none)", "cumulative_sum(none)", "ordered_constrain(none)", "E \\ none"),
        )
    ]
    zeros = [
        *("sum(none)", "prod(none) - 1", "determinant(E) - 1", "exp(max(none))"),
        *("exp(log_sum_exp(none))", "1 / min(none)", "multi_normal_lpdf(none | none, E)"),
        "sum(abs(R[:, 1:0] * R[1:0, :]))",
    ]
    posterior, point = evaluate(" + ".join(f"abs({term})" for term in sizes + zeros))
    assert posterior.log_density_gradient(point)[0] == 0
