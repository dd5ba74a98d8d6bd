"""A use of every function of containers. `against_stan` declares the variables."""

import numpy as np
from scipy import linalg, special
from scipy.spatial.distance import cdist
from support.against_stan import Group

GROUPS = {}

GROUPS["shapes"] = Group("""
{size(a), size(v), size(r), size(R), size(vs), size(ns), size(3)}
{num_elements(v), num_elements(R), num_elements(vs), num_elements(As)}
{rows(v), rows(r), rows(R), cols(v), cols(r), cols(R)}
dims(a)
dims(v)
dims(r)
dims(R)
dims(xs)
dims(ns)
dims(vs)
dims(rs)
dims(As)
v'
r'
transpose(R)
reverse(v)
reverse(vs)
reverse(ns)
head(v, N - 1)
head(vs, 1)
tail(r, N - 1)
tail(xs, 0)
segment(v, 2, N - 2)
segment(rs, 2, M - 1)
row(R, 2)
col(R, 2)
sub_col(R, 2, 1, N - 1)
sub_row(R, 1, 2, M - 1) ==> R[1, 2:M]
block(R, 2, 1, N - 1, M - 1)
diagonal(R)
to_array_1d(R)
to_array_1d(r)
to_array_1d({xs, ys})
to_array_1d({{ns, ns}, {reverse(ns), ns}})
to_array_2d(R) ==> R
to_vector(R)
to_vector(ns)
to_row_vector(R)
to_row_vector(xs)
to_matrix(v)
to_matrix(r)
to_matrix(rs)
to_matrix({xs, ys})
to_matrix(R, M, N)
to_matrix(R, M, N, 0)
to_matrix(append_array(xs, ys), 2, N, 0)
to_matrix(append_row(v, w), N, 2, 1)
""")

GROUPS["building"] = Group("""
rep_vector(a, N)
rep_row_vector(a, N)
rep_matrix(a, N, M)
rep_matrix(v, M)
rep_matrix(r, M)
rep_array(3, N)
rep_array(a, N, M)
rep_array(v, M)
rep_array(R, 2)
to_array_1d(rep_array(xs, 2, M, 2))
zeros_vector(N)
zeros_row_vector(N)
zeros_array(N)
zeros_int_array(N)
ones_vector(N)
ones_row_vector(N)
ones_array(N)
ones_int_array(N)
one_hot_vector(N, 2)
one_hot_row_vector(N, 1)
one_hot_array(N, N)
one_hot_int_array(N, 2)
linspaced_vector(N, -1, 2.5)
linspaced_row_vector(1, 1, 2)
linspaced_array(N, 3, 3)
linspaced_int_array(N, 2, 30)
linspaced_int_array(3 * N + 1, -1, 2)
linspaced_int_array(N, 1, N)
linspaced_int_array(5, 1, 4)
uniform_simplex(N)
identity_matrix(N)
diag_matrix(v)
add_diag(R, a)
add_diag(A, v)
add_diag(A, r)
append_array(ns, ks)
append_array(vs, ws)
append_array(As, {R})
append_row(a, v)
append_row(v, a)
append_row(v, u)
append_row(r, s)
append_row(r, X)
append_row(X, r)
append_row(X, A)
append_col(a, r)
append_col(r, a)
append_col(r, s)
append_col(v, w)
append_col(v, R)
append_col(R, v)
append_col(R, A)
""")

GROUPS["reductions"] = Group("""
{sum(v), sum(R), sum(xs), sum(ns)}
{mean(v), mean(R)}
{variance(v), variance(R), variance({a})}
{sd(xs), sd(R)}
dot_self(v)
{squared_distance(a, b), squared_distance(v, r)}
cumulative_sum(v)
cumulative_sum(ns)
{log_sum_exp(v), log_sum_exp(R), log_sum_exp([a, b]), log_sum_exp(u)}
log_sum_exp(1000 * v) / 1000
log_sum_exp(append_row(v, negative_infinity()))
softmax(v)
softmax(800 + v)
softmax(rs[1:2]) ==> {softmax(rs[1]')', softmax(rs[2]')'}
log_softmax(v)
log_softmax(vs[1:2]) ==> {log_softmax(vs[1]), log_softmax(vs[2])}
sort_asc(v)
sort_desc(xs)
sort_asc(ks)
sort_indices_asc(v_)
sort_indices_desc(ns)
{rank(v_, 2), rank(ks, 1)}
""")

GROUPS["products"] = Group("""
r * v
v * r
X * v
r * R
A * R
X * A
multiply(R, X)
{dot_product(v, r), dot_product(xs, ys)}
crossprod(R)
tcrossprod(R)
multiply_lower_tri_self_transpose(A)
multiply_lower_tri_self_transpose(R)
multiply_lower_tri_self_transpose(X)
rows_dot_product(R, X')
rows_dot_product(v, w)
rows_dot_product(r, s)
columns_dot_product(R, X')
columns_dot_product(v, w)
columns_dot_product(r, s)
append_row(rows_dot_self(R), append_row(rows_dot_self(v), rows_dot_self(r)))
append_col(columns_dot_self(R), append_col(columns_dot_self(v), columns_dot_self(r)))
diag_pre_multiply(v, R)
diag_post_multiply(X, r)
quad_form_diag(A, v)
quad_form(A, v)
quad_form(A, R)
quad_form_sym(S, v)
quad_form_sym(S, R)
csr_extract_w(L_)
csr_extract_v(L_)
csr_extract_u(L_)
csr_extract(L_).2 ==> csr_extract_v(L_)
csr_matrix_times_vector(3, N, [a, b, p]', {2, 1, N}, {1, 2, 2, 4}, v)
""")

GROUPS["division"] = Group("""
A \\ v
mdivide_left(A, R)
r / A
mdivide_right(X, A)
mdivide_left_spd(S, v)
mdivide_left_spd(S, R)
mdivide_right_spd(r, S)
mdivide_right_spd(X, S)
mdivide_left_tri_low(S, v)
mdivide_left_tri_low(S, R)
mdivide_left_tri_low(L_, R)
mdivide_left_tri_low(L, R_)
mdivide_right_tri_low(r, S)
mdivide_right_tri_low(X, S)
inverse(A)
inverse_spd(S)
chol2inv(L) ==> inverse(L * L')
cholesky_decompose(S)
log_determinant(A)
log_determinant_spd(S) ==> log_determinant(S)
matrix_power(A, 0) ==> identity_matrix(N)
matrix_power(A, 5) ==> A * A * A * A * A
matrix_exp(A)
matrix_exp(0.01 * A)
matrix_exp(-20 * S)
matrix_exp_multiply(A, R) ==> matrix_exp(A) * R
scale_matrix_exp_multiply(a, A, R) ==> matrix_exp(a * A) * R
""")


def _in_python(lines, **names):
    return Group(lines, tolerance=1e-7, python={**vars(np), **vars(linalg), **names})


GROUPS["summaries"] = _in_python(
    """
symmetrize_from_lower_tri(A) ==> tril(A) + tril(A, -1).T
{prod(v), prod(R), prod(ks)} ==> v.prod(), R.prod(), ks.prod()
{max(v), max(R), max(ns)} ==> v.max(), R.max(), ns.max()
{min(r), min(R), min(ks)} ==> r.min(), R.min(), ks.min()
{norm1(xs), norm2(r), distance(v, w)} ==> norm(xs, 1), norm(r), norm(v - w)
log_mix(theta, v) ==> logsumexp(v, b=theta)
log_mix(theta, vs) ==> logsumexp(vs, 1, theta).sum()
quantile(v_, 0.3)
quantile(xs_, {0, 0.5, 0.77, 1}) ==> quantile(xs_, [0, 0.5, 0.77, 1])
trace(A)
trace_dot(R, X) ==> trace(R @ X)
{trace_quad_form(A, v), trace_quad_form(A, R)} ==> v @ A @ v, trace(R.T @ A @ R)
trace_gen_quad_form(X * R, A, R) ==> trace(X @ R @ R.T @ A @ R)
determinant(A) ==> det(A)
determinant([[0, a], [b, 1]]) ==> -a * b
csr_to_dense_matrix(3, 2, [a, b, p]', {2, 1, 2}, {1, 2, 2, 4}) ==> [0, a], [0, 0], [b, p]
""",
    logsumexp=special.logsumexp,
)


def _signed_qr(a, mode):
    q, r = np.linalg.qr(a, mode)
    signs = np.ones(len(r))
    signs[: min(a.shape)] = np.sign(np.diag(r))
    return q * signs, r * signs[:, None]


def _oriented(vectors, like=None):
    return vectors * np.sign((vectors if like is None else like)[0])


GROUPS["decompositions"] = _in_python(
    """
qr_Q(R) ==> full(R)[0]
qr_R(R) ==> full(R)[1]
qr(X).1 ==> full(X)[0]
qr(X).2 ==> full(X)[1]
qr_thin_Q(R) ==> thin(R)[0]
qr_thin_R(R) ==> thin(R)[1]
qr_thin(X).1 ==> thin(X)[0]
eigenvalues_sym(S) ==> eigvalsh(S)
eigenvalues_sym(p * identity_matrix(N)) ==> p * ones(N)
eigenvectors_sym(S) ==> oriented(eigh(S)[1])
eigendecompose_sym(S).2 ==> eigvalsh(S)
singular_values(R) ==> svdvals(R)
svd_U(R) ==> oriented(svd(R, False)[0], svd(R, False)[2].T)
svd_V(R) ==> oriented(svd(R, False)[2].T)
svd(X).1 ==> oriented(svd(X, False)[0], svd(X, False)[2].T)
svd(X).3 ==> oriented(svd(X, False)[2].T)
generalized_inverse(R) ==> pinv(R)
generalized_inverse(X) ==> pinv(X)
generalized_inverse(v * r) ==> outer(r, v) / (v @ v) / (r @ r)
""",
    full=lambda a: _signed_qr(a, "complete"),
    thin=lambda a: _signed_qr(a, "reduced"),
    oriented=_oriented,
)

_CORRELATIONS = {
    "gp_exp_quad_cov": "exp(-D**2 / 2)",
    "gp_exponential_cov": "exp(-D)",
    "gp_matern32_cov": "(1 + 3**0.5 * D) * exp(-(3**0.5) * D)",
    "gp_matern52_cov": "(1 + 5**0.5 * D + 5 / 3 * D**2) * exp(-(5**0.5) * D)",
}


def _covariances():
    for x in ("xs", "xs, ys_", "vs_", "vs, ws"):
        for name, formula in _CORRELATIONS.items():
            yield f"{name}({x}, p, q) ==> p**2 * " + formula.replace("D", f"apart(q, {x})")
            if "vs" in x:
                each = formula.replace("D", f"apart(pv, {x})")
                yield f"{name}({x}, p, to_array_1d(pv)) ==> p**2 * {each}"
        wave = f"sin(pi * apart(exp(a), {x}))"
        yield f"gp_periodic_cov({x}, p, q, exp(a)) ==> p**2 * exp(-2 * ({wave} / q)**2)"
        yield f"gp_dot_prod_cov({x}, p) ==> p**2 + inner(*points({x}))"


def _points(*sets):
    return [x.reshape(len(x), -1) for x in (sets[0], sets[-1])]


GROUPS["covariances"] = _in_python(
    "\n".join(_covariances()),
    points=_points,
    apart=lambda unit, *sets: cdist(*[x / unit for x in _points(*sets)]),
)
