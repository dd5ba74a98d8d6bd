"""Linear algebra at each change of method: unrolled, in one panel, in several, and in blocks."""

import numpy as np
import pytest
from support.against_stan import Group, compiled, disagreements
from support.multivariate_cases import densities

from instan.compiler.backend import Workspace, native
from instan.compiler.ir.subset import Floats2, routine
from instan.compiler.library.containers.kernels import add_product

ALGEBRA = Group("""
A * R
X_ * A
R * X_
cholesky_decompose(A * A' + identity_matrix(N))
mdivide_left(A + 2 * identity_matrix(N), R)
mdivide_left_tri_low(add_diag(A, 4), R)
mdivide_right_tri_low(X, add_diag(A, 4))
log_determinant(A)
""")
ROWS = densities("""
multi_normal_lpdf(vs_ | w, S) *
multi_normal_cholesky_lpdf(vs_ | ws, L)
multi_normal_prec_lpdf(rs_ | w, S)
multi_student_t_cholesky_lpdf(vs_ | p, w, L)
multi_normal_cholesky_lpdf(vs_[1 : ks[1] / 100] | w, L) ==> 0
""")


@pytest.mark.parametrize("sizes", [(9, 16), (16, 9), (27, 13)])
@pytest.mark.parametrize("group", [ALGEBRA, ROWS], ids=["algebra", "rows"])
def test_agrees_with_stan(group, sizes):
    assert disagreements(group, *sizes) == []


@routine("out")
def subtract_inside(out: Floats2, a: Floats2, b: Floats2) -> None:
    rows, cols = out.shape
    add_product(out[1 : rows - 1, 1 : cols - 1], -1.0, a.T, b)


@pytest.mark.parametrize("shape", [(1, 1, 1), (0, 3, 4), (5, 0, 4), (17, 401, 9), (8, 192, 389)])
def test_a_product_changes_only_its_part_of_a_matrix(shape):
    (rows, inner, cols), random = shape, np.random.default_rng(0)
    a, b = random.normal(size=(inner, rows)), random.normal(size=(inner, cols))
    out = random.normal(size=(rows + 2, cols + 2))
    wanted = out - np.pad(a.T @ b, 1)
    native(subtract_inside)(Workspace(), out, a, b)
    np.testing.assert_allclose(out, wanted, atol=1e-11)


@pytest.mark.parametrize("n", [1, 2, 3, 4, 19])
def test_rows_are_swapped_past_zeros(n):
    declared = "data { int N; matrix[N, N] W; } parameters { matrix[N, N] A; }"
    random = np.random.default_rng(n)
    weights = random.normal(size=(n, n))
    code = declared + "model { target += sum(W .* inverse(A)) + determinant(A); }"
    posterior = compiled(code, {"N": n, "W": weights})
    for _ in range(30):
        sparse = np.triu(random.integers(-1, 2, (n, n)), 1) + np.diag(random.choice([-2, 1], n))
        a = random.permutation(sparse)
        inverse, determinant = np.linalg.inv(a), np.linalg.det(a)
        slopes = determinant * inverse.T - inverse.T @ weights @ inverse.T
        value, gradient = posterior.log_density_gradient(a.T.ravel())
        assert value == pytest.approx(np.sum(weights * inverse) + determinant, rel=1e-9)
        np.testing.assert_allclose(gradient, slopes.T.ravel(), atol=1e-9 * abs(slopes).max())


@pytest.mark.parametrize("n", [3, 7, 20])
def test_any_pivot_may_be_bad(n):
    declared = "data { int N; } parameters { vector[N] d; }"
    factor, determinant = (
        compiled(f"{declared} model {{ target += {term}; }}", {"N": n})
        for term in ("sum(cholesky_decompose(diag_matrix(d)))", "determinant(diag_matrix(d))")
    )
    assert factor.log_density_gradient(np.ones(n))[0] == n
    for place in np.eye(n):
        assert determinant.log_density_gradient(1 - place)[0] == 0
        failure = factor.evaluate(factor.bound.gradient, 1 - 2 * place)[2]
        assert "positive definite" in failure.message
