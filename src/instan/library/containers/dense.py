"""Matrix products, Cholesky factors and triangular solves, all built on one row operation."""

from math import nan

from instan.ir.subset import (
    Array,
    Floats2,
    lanes,
    pullback,
    require,
    routine,
    sqrt,
    tabulate,
    tiny,
    total,
    zeros,
)
from instan.library.containers import checks


def dot(a: Array, b: Array) -> float:
    return total(len(a), lambda k: a[k] * b[k])


def add_rows(out: Array, scale: float, weights: Array, rows: Array) -> None:
    """Add `scale * weights * rows` to `out`, four rows at a time to spare loads and stores."""
    count = len(weights)
    for k in range(0, count - 3, 4):
        a, b = scale * weights[k], scale * weights[k + 1]
        c, d = scale * weights[k + 2], scale * weights[k + 3]
        for j in lanes(len(out)):
            pair = a * rows[k, j] + b * rows[k + 1, j]
            out[j] += pair + (c * rows[k + 2, j] + d * rows[k + 3, j])
    for k in range(count - count % 4, count):
        weight = scale * weights[k]
        for j in lanes(len(out)):
            out[j] += weight * rows[k, j]


def rescale(out: Array, scale: float) -> None:
    for j in lanes(len(out)):
        out[j] *= scale


def add_matrix(out: Array, scale: float, a: Array) -> None:
    for i in range(len(out)):
        for j in lanes(out.shape[1]):
            out[i, j] += scale * a[i, j]


def added(a: Array, scale: float, b: Array) -> Array:
    """`a + scale * b`, as an array of its own."""
    checks.same_shape(a, b)
    return tabulate(a.shape, lambda *index: a[index] + scale * b[index]).copy()


def identity(n: int) -> Array:
    return tabulate((n, n), lambda i, j: 1.0 if i == j else 0.0)


def lower_part(a: Array) -> Array:
    return tabulate(a.shape, lambda i, j: a[i, j] if j <= i else 0.0)


@routine("out")
def add_product(a: Floats2, b: Floats2, out: Floats2) -> None:
    for i in range(len(out)):
        add_rows(out[i], 1.0, a[i], b)


@pullback(add_product)
def _product_back(
    a: Floats2, b: Floats2, out: Floats2, a_bar: Floats2, b_bar: Floats2, out_bar: Floats2
) -> None:
    if a_bar.size > 0:
        add_product(out_bar, b.T.copy(), a_bar)
    if b_bar.size > 0:
        add_product(a.T.copy(), out_bar, b_bar)


def product(a: Array, b: Array) -> Array:
    """The product of two matrices, as an array of its own."""
    rows, inner, cols = len(a), len(b), b.shape[1]
    checks.same_size(a.shape[1], inner, "the columns on the left and the rows on the right")
    left, right = a.copy(), b.copy()
    if tiny(rows) or tiny(inner) or tiny(cols):
        return tabulate((rows, cols), lambda i, j: dot(left[i], right[:, j])).copy()
    out = zeros((rows, cols))
    add_product(left, right, out)
    return out


def _factorise(a: Array, upper: Array) -> None:
    """Fill the transposed Cholesky factor, whose rows are contiguous. A bad pivot spreads NaN."""
    for k in range(len(a)):
        upper[k, k:] = a[k:, k]
        add_rows(upper[k, k:], -1.0, upper[:k, k], upper[:k, k:])
        pivot = sqrt(upper[k, k]) if upper[k, k] > 0.0 else nan
        upper[k, k] = pivot
        rescale(upper[k, k + 1 :], 1.0 / pivot)


@routine("upper")
def _cholesky(a: Floats2, upper: Floats2) -> None:
    _factorise(a, upper)


@pullback(_cholesky)
def _cholesky_back(a: Floats2, upper: Floats2, a_bar: Floats2, upper_bar: Floats2) -> None:
    # Rows below k become the adjoint of the matrix, mirrored and with its diagonal doubled.
    for k in range(len(a) - 1, -1, -1):
        row, bar = upper[k, k + 1 :], upper_bar[k, k + 1 :]
        add_rows(bar, -1.0, row, upper_bar[k + 1 :, k + 1 :])
        rescale(bar, 1.0 / upper[k, k])
        upper_bar[k, k] = (upper_bar[k, k] - dot(bar, row)) / upper[k, k]
        a_bar[k, k] += 0.5 * upper_bar[k, k]
        for i in range(k + 1, len(a)):
            upper_bar[i, k] = upper_bar[k, i]
            a_bar[i, k] += upper_bar[k, i]


def cholesky(a: Array, subject: str = "the matrix ") -> Array:
    """The lower factor of a matrix that has to be symmetric and positive definite."""
    stored = a.copy()
    checks.symmetric(stored, subject)
    n = len(a)
    upper = zeros((n, n))
    if tiny(n):
        _factorise(stored, upper)
    else:
        _cholesky(stored, upper)
    require(n == 0 or upper[n - 1, n - 1] > 0.0, subject + "must be positive definite, but is not")
    return upper.T


def _substitute(lower: Array, b: Array, x: Array) -> None:
    for i in range(len(x)):
        x[i, :] = b[i]
        add_rows(x[i], -1.0, lower[i, :i], x[:i])
        rescale(x[i], 1.0 / lower[i, i])


def substitute_back(upper: Array, x: Array) -> None:
    """Divide `x` in place by an upper triangular matrix."""
    for i in range(len(x) - 1, -1, -1):
        add_rows(x[i], -1.0, upper[i, i + 1 :], x[i + 1 :])
        rescale(x[i], 1.0 / upper[i, i])


@routine("x")
def _solve_lower(lower: Floats2, b: Floats2, x: Floats2) -> None:
    _substitute(lower, b, x)


@pullback(_solve_lower)
def _solve_lower_back(
    lower: Floats2, b: Floats2, x: Floats2, lower_bar: Floats2, b_bar: Floats2, x_bar: Floats2
) -> None:
    substitute_back(lower.T, x_bar)
    add_matrix(b_bar, 1.0, x_bar)
    if lower_bar.size > 0:
        columns = x.T.copy()
        for i in range(len(x)):
            add_rows(lower_bar[i, : i + 1], -1.0, x_bar[i], columns)


def solve_lower(lower: Array, b: Array) -> Array:
    """Divide a vector or matrix by the lower triangle of a matrix."""
    n = checks.side(lower)
    checks.same_size(n, len(b), "the sizes of the matrix and of what it divides")
    x = zeros(b.shape)
    if b.ndim == 1:
        for i in range(n):
            x[i] = (b[i] - dot(lower[i, :i], x[:i])) / lower[i, i]
    elif tiny(n):
        _substitute(lower, b, x)
    else:
        _solve_lower(lower.copy(), b.copy(), x)
    return x


def flipped(x: Array) -> Array:
    """Reversed along the first axis."""
    return tabulate(x.shape, lambda i, *rest: x[(len(x) - 1 - i, *rest)])


def solve_upper(upper: Array, b: Array) -> Array:
    """With its rows and columns reversed, an upper triangle is a lower one."""
    return flipped(solve_lower(flipped(flipped(upper).T).T, flipped(b)))


def solve_factored(lower: Array, b: Array) -> Array:
    """Divide by the matrix whose Cholesky factor is given."""
    return solve_upper(lower.T, solve_lower(lower, b))


def gram(lower: Array) -> Array:
    """`lower * lower'`, where only the lower triangle is read."""
    rows, cols = lower.shape
    if tiny(rows):

        def entry(i: int, j: int) -> float:
            return total(min(min(i, j) + 1, cols), lambda k: lower[i, k] * lower[j, k])

        return tabulate((rows, rows), entry).copy()
    triangle = lower_part(lower).copy()
    return product(triangle, triangle.T)
