"""Matrix products, Cholesky factors and triangular solves, with their pull-backs."""

from math import inf, nan

from instan.compiler.ir.subset import (
    Array,
    Floats2,
    empty,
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
from instan.compiler.library.containers import checks
from instan.compiler.library.containers.kernels import (
    PANEL,
    add_product,
    divide_by_lower,
    divide_by_upper,
    substitute,
    substitute_back,
    transposed,
)


def dot(a: Array, b: Array) -> float:
    return total(len(a), lambda k: a[k] * b[k])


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


def is_zero(adjoint: Array) -> bool:
    """Whether a pull-back has nothing to do. It must then not meet a result that is infinite."""
    for i in range(len(adjoint)):
        for j in range(adjoint.shape[1]):
            if adjoint[i, j] != 0.0:
                return False
    return True


def finite_part(a: Array) -> Array:
    """A factor in a pull-back. While the target is finite, its infinities meet only zeros."""
    return tabulate(a.shape, lambda i, j: a[i, j] if abs(a[i, j]) < inf else 0.0)


@routine("out")
def _product(a: Floats2, b: Floats2, out: Floats2) -> None:
    add_product(out, 1.0, a, b)


@pullback(_product)
def _product_back(
    a: Floats2, b: Floats2, out: Floats2, a_bar: Floats2, b_bar: Floats2, out_bar: Floats2
) -> None:
    if a_bar.size > 0:
        add_product(a_bar, 1.0, out_bar, transposed(finite_part(b)))
    if b_bar.size > 0:
        # An infinity in `a` spoils a whole row of the result, so one column tells if there is any.
        if total(len(out), lambda i: 0.0 * out[i, 0]) == 0.0:
            add_product(b_bar, 1.0, a.T, out_bar)
        else:
            add_product(b_bar, 1.0, finite_part(a).copy().T, out_bar)


def product(a: Array, b: Array) -> Array:
    """The product of two matrices, as an array of its own."""
    rows, inner, cols = len(a), len(b), b.shape[1]
    checks.same_size(a.shape[1], inner, "the columns on the left and the rows on the right")
    if tiny(rows) or tiny(inner) or tiny(cols):
        left, right = a.copy(), b.copy()
        return tabulate((rows, cols), lambda i, j: dot(left[i], right[:, j])).copy()
    out = zeros((rows, cols))
    _product(a, b, out)
    return out


def _factorise(a: Array) -> None:
    """Turn a small upper triangle into its transposed Cholesky factor. A bad pivot spreads NaN."""
    for k in range(len(a)):
        square = a[k, k] if a[k, k] > 0.0 else nan
        for i in range(k + 1, len(a)):
            share = a[k, i] / square
            for j in range(i, len(a)):
                a[i, j] -= share * a[k, j]
        a[k, k] = pivot = sqrt(square)
        for j in range(k + 1, len(a)):
            a[k, j] *= 1.0 / pivot


@routine("lower", "upper")
def _cholesky(a: Floats2, lower: Floats2, upper: Floats2) -> None:
    """The work is done along the rows of `upper`, the transposed factor."""
    n = len(a)
    for i in range(n):
        for j in range(i + 1):
            upper[j, i] = a[i, j]
    for top in range(0, n, PANEL):
        end = min(top + PANEL, n)
        add_product(upper[top:end, top:], -1.0, upper[:top, top:end].T, upper[:top, top:])
        _factorise(upper[top:end, top:end])
        substitute(upper[top:end, top:end].T, upper[top:end, end:])
    for i in range(n):
        for j in range(i + 1):
            lower[i, j] = upper[j, i]


def _factorise_back(upper: Array, bar: Array) -> None:
    for k in range(len(bar) - 1, -1, -1):
        scale, diagonal = 1.0 / upper[k, k], bar[k, k]
        for j in range(k + 1, len(bar)):
            left = bar[k, j]
            for i in range(len(bar) - 1, k, -1):
                left -= upper[k, i] * bar[i, j]
            bar[k, j] = bar[j, k] = scale * left
            diagonal -= scale * left * upper[k, j]
        bar[k, k] = scale * diagonal


@pullback(_cholesky)
def _cholesky_back(
    a: Floats2, lower: Floats2, upper: Floats2, a_bar: Floats2, lower_bar: Floats2, bar: Floats2
) -> None:
    if is_zero(lower_bar):
        return
    # From the last row up, `bar` becomes the adjoint of `a`, mirrored and doubled on its diagonal.
    n = len(a)
    for i in range(n):
        for j in range(i + 1):
            bar[j, i] = lower_bar[i, j]
    for top in range((n - 1) // PANEL * PANEL, -1, -PANEL):
        end = min(top + PANEL, n)
        block, beside, strip = upper[top:end, top:end], upper[top:end, end:], bar[top:end, end:]
        add_product(strip, -1.0, beside, bar[end:, end:])
        substitute_back(block, strip)
        for i in range(top, end):
            for j in range(end, n):
                bar[j, i] = bar[i, j]
        add_product(bar[top:end, top:end], -1.0, beside, bar[end:, top:end])
        _factorise_back(block, bar[top:end, top:end])
    for i in range(n):
        for j in lanes(i + 1):
            a_bar[i, j] += bar[i, j] * (0.5 if j == i else 1.0)


def cholesky(a: Array, subject: str = "the matrix ") -> Array:
    """The lower factor of a matrix that has to be symmetric and positive definite."""
    stored = a.copy()
    checks.symmetric(stored, subject)
    n = len(a)
    if tiny(n):
        upper = lower_part(stored).T.copy()
        _factorise(upper)
        lower = upper.T
    else:
        lower = zeros((n, n))
        _cholesky(stored, lower, empty((n, n)))
    require(n == 0 or lower[n - 1, n - 1] > 0.0, subject + "must be positive definite, but is not")
    return lower


@routine("x")
def _solve_lower(lower: Floats2, b: Floats2, x: Floats2) -> None:
    x[:, :] = b
    divide_by_lower(lower, x)


@pullback(_solve_lower)
def _solve_lower_back(
    lower: Floats2, b: Floats2, x: Floats2, lower_bar: Floats2, b_bar: Floats2, x_bar: Floats2
) -> None:
    if is_zero(x_bar):
        return
    divide_by_upper(lower.T, x_bar)
    add_matrix(b_bar, 1.0, x_bar)
    if lower_bar.size > 0:
        add_matrix(lower_bar, -1.0, lower_part(product(x_bar, transposed(finite_part(x)))))


def solve_lower(lower: Array, b: Array) -> Array:
    """Divide a vector or matrix by the lower triangle of a matrix."""
    n = checks.side(lower)
    checks.same_size(n, len(b), "the sizes of the matrix and of what it divides")
    x = empty(b.shape)
    if b.ndim == 1:
        for i in range(n):
            x[i] = (b[i] - dot(lower[i, :i], x[:i])) / lower[i, i]
    elif tiny(n):
        x[:, :] = b
        substitute(lower, x)
    else:
        _solve_lower(lower, b, x)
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
