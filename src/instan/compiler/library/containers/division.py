"""Linear systems, inverses and determinants."""

from instan.compiler.ir.maths import log
from instan.compiler.ir.subset import (
    Array,
    Floats,
    Floats2,
    Ints,
    empty,
    lanes,
    pullback,
    routine,
    tiny,
    zeros,
)
from instan.compiler.library.containers import checks
from instan.compiler.library.containers.dense import (
    add_matrix,
    cholesky,
    finite_part,
    identity,
    is_zero,
    product,
    solve_factored,
    solve_lower,
    solve_upper,
)
from instan.compiler.library.containers.kernels import (
    PANEL,
    add_product,
    divide_by_lower,
    divide_by_upper,
    eliminate,
    substitute_back,
)
from instan.compiler.library.containers.products import crossprod
from instan.compiler.library.containers.reductions import prod, sum_of
from instan.compiler.library.containers.shapes import as_column, diagonal, transpose
from instan.compiler.library.declare import function


def _pivot(a: Array, order: Array, k: int) -> float:
    """Swap row k with the one below it that is largest in column k. Returns the swap's sign."""
    best = k
    for i in range(k + 1, len(a)):
        if abs(a[i, k]) > abs(a[best, k]):
            best = i
    order[k], order[best] = order[best], order[k]
    for j in lanes(len(a)):
        a[k, j], a[best, j] = a[best, j], a[k, j]
    return 1.0 if best == k else -1.0


@routine("a", "order")
def _lu(a: Floats2, order: Ints) -> float:
    """Factor in place, with row `order[k]` as the k-th pivot. Returns the sign of that order."""
    n, sign = len(a), 1.0
    for k in range(n):
        order[k] = k
    for top in range(0, n, PANEL):
        end = min(top + PANEL, n)
        add_product(a[top:, top:end], -1.0, a[top:, :top], a[:top, top:end])
        for k in range(top, end):
            sign *= _pivot(a, order, k)
            for i in range(k + 1, n):
                a[i, k] = share = a[i, k] / a[k, k] if a[k, k] != 0.0 else 0.0
                for j in lanes(k + 1, end):
                    a[i, j] -= share * a[k, j]
        add_product(a[top:end, end:], -1.0, a[top:end, :top], a[:top, end:])
        for k in range(top + 1, end):
            eliminate(a[k, end:], a[k, top:k], a[top:k, end:], 1.0)
    return sign


@routine("x")
def _solve(a: Floats2, b: Floats2, x: Floats2) -> None:
    factors, order = a.copy(), empty(len(a), int)
    _lu(factors, order)
    lower = factors.copy()
    for i in range(len(a)):
        x[i, :] = b[order[i]]
        lower[i, i] = 1.0
    divide_by_lower(lower, x)
    divide_by_upper(factors, x)


def _triangulate(a: Array, b: Array) -> float:
    """Make a tiny matrix upper triangular, doing the same to `b`. Returns the sign of the swaps.

    No index depends on a value, so that it all unrolls into arithmetic.
    """
    n, sign = len(a), 1.0
    for k in range(n):
        for i in range(k + 1, n):
            swaps = abs(a[i, k]) > abs(a[k, k])
            sign = -sign if swaps else sign
            for x in (a, b):
                for j in range(x.shape[1]):
                    x[k, j], x[i, j] = (x[i, j], x[k, j]) if swaps else (x[k, j], x[i, j])
        for i in range(k + 1, n):
            share = a[i, k] * (1.0 / a[k, k]) if a[k, k] != 0.0 else 0.0
            for x in (a, b):
                for j in range(x.shape[1]):
                    x[i, j] -= share * x[k, j]
    return sign


def solve(a: Array, b: Array) -> Array:
    """Divide a vector or matrix by a square matrix. A singular one gives infinities or NaN."""
    if b.ndim == 1:
        return solve(a, as_column(b))[:, 0]
    checks.same_size(checks.side(a), len(b), "the sizes of the matrix and of what it divides")
    if tiny(len(a)):
        upper, x = a.copy(), b.copy()
        _triangulate(upper, x)
        substitute_back(upper, x)
    else:
        x = empty(b.shape)
        _solve(a, b, x)
    return x


@pullback(_solve)
def _solve_back(
    a: Floats2, b: Floats2, x: Floats2, a_bar: Floats2, b_bar: Floats2, x_bar: Floats2
) -> None:
    if is_zero(x_bar):
        return
    pulled = solve(a.T, x_bar)
    add_matrix(b_bar, 1.0, pulled)
    if a_bar.size > 0:
        add_matrix(a_bar, -1.0, product(pulled, finite_part(x).T))


def _solve_spd(a: Array, b: Array) -> Array:
    return solve_factored(cholesky(a), b)


_LEFT = "matrix, B -> B where B = vector|matrix"
_RIGHT = "B, matrix -> B where B = row_vector|matrix"

function(_LEFT, name="mdivide_left")(solve)
function(_LEFT, name="mdivide_left_spd")(_solve_spd)
function(_LEFT, name="mdivide_left_tri_low")(solve_lower)
function("matrix -> matrix", name="cholesky_decompose")(lambda a: cholesky(a))


@function(_RIGHT)
def mdivide_right(b: Array, a: Array) -> Array:
    return transpose(solve(a.T, transpose(b)))


@function(_RIGHT)
def mdivide_right_spd(b: Array, a: Array) -> Array:
    return transpose(_solve_spd(a, transpose(b)))


@function(_RIGHT)
def mdivide_right_tri_low(b: Array, lower: Array) -> Array:
    return transpose(solve_upper(lower.T, transpose(b)))


@function("matrix -> matrix")
def inverse(a: Array) -> Array:
    return solve(a, identity(len(a)))


@function("matrix -> matrix")
def chol2inv(lower: Array) -> Array:
    checks.lower_triangular(lower, "the factor ")
    return crossprod(solve_lower(lower, identity(len(lower))))


@function("matrix -> matrix")
def inverse_spd(a: Array) -> Array:
    return chol2inv(cholesky(a))


def _of_pivots(sign: float, pivots: Array, logged: int) -> float:
    return sum_of(pivots, lambda pivot: log(abs(pivot))) if logged != 0 else sign * prod(pivots)


@routine("out")
def _determinant(a: Floats2, logged: int, out: Floats) -> None:
    factors, order = a.copy(), empty(len(a), int)
    out[0] = _of_pivots(_lu(factors, order), diagonal(factors), logged)


@pullback(_determinant)
def _determinant_back(
    a: Floats2, logged: int, out: Floats, a_bar: Floats2, out_bar: Floats
) -> None:
    if out_bar[0] == 0.0:
        return
    near, scale = a.T.copy(), out.copy()
    if logged == 0 and out[0] == 0.0:
        # The cofactors would be zero times an infinite inverse, so those of a neighbour serve.
        hair = 1e-13 * sum_of(a, lambda x: abs(x)) / a.size + 1e-100
        for k in range(len(a)):
            near[k, k] += hair
        _determinant(near, 0, scale)
    add_matrix(a_bar, out_bar[0] * (1.0 if logged != 0 else scale[0]), inverse(near))


@function("matrix -> real")
def determinant(a: Array, logged: int = 0) -> float:
    if tiny(checks.side(a)):
        upper = a.copy()
        return _of_pivots(_triangulate(upper, empty((len(a), 0))), diagonal(upper), logged)
    out = zeros(1)
    _determinant(a, logged, out)
    return out[0]


@function("matrix -> real")
def log_determinant(a: Array) -> float:
    return determinant(a, 1)


def log_diagonal(lower: Array) -> float:
    """The log determinant of a Cholesky factor, which is half that of its matrix."""
    return sum_of(diagonal(lower), log)


@function("matrix -> real")
def log_determinant_spd(a: Array) -> float:
    return 2.0 * log_diagonal(cholesky(a))
