"""Products of vectors and matrices, and quadratic forms."""

from typing import Any

from instan.compiler.ir.subset import Array, tabulate, total
from instan.compiler.library.containers import checks
from instan.compiler.library.containers.dense import dot, gram, product
from instan.compiler.library.containers.reductions import dot_self
from instan.compiler.library.containers.shapes import as_column, as_row
from instan.compiler.library.declare import function


@function("row_vector, vector -> real", name="multiply")
@function("vector|row_vector, vector|row_vector -> real", "real[], real[] -> real")
def dot_product(a: Array, b: Array) -> float:
    checks.same_size(len(a), len(b))
    return dot(a, b)


@function(
    "matrix, vector -> vector", "matrix, matrix -> matrix", "row_vector, matrix -> row_vector"
)
def multiply(a: Array, b: Array) -> Array:
    if a.ndim == b.ndim:
        return product(a, b)
    checks.same_size(a.shape[-1], len(b), "the columns on the left and the rows on the right")
    matrix, vector = (a, b.copy()) if a.ndim == 2 else (b.T, a.copy())
    return tabulate(len(matrix), lambda i: dot(matrix[i], vector))


@function("vector, row_vector -> matrix", name="multiply")
def outer(a: Array, b: Array) -> Array:
    left, right = a.copy(), b.copy()
    return tabulate((len(a), len(b)), lambda i, j: left[i] * right[j])


@function("matrix -> matrix")
def tcrossprod(a: Array) -> Array:
    stored = a.copy()
    return product(stored, stored.T)


@function("matrix -> matrix")
def crossprod(a: Array) -> Array:
    return tcrossprod(a.T)


function("matrix -> matrix", name="multiply_lower_tri_self_transpose")(gram)


def _row_dots(a: Array, b: Array) -> Array:
    checks.same_shape(a, b)
    return tabulate(len(a), lambda i: dot(a[i], b[i]))


def _declare_dots(name: str, result: str, item: str, as_rows: Any) -> None:
    @function(f"{item}, {item} -> {result}", name=f"{name}_dot_product")
    def with_other(a: Array, b: Array) -> Array:
        return _row_dots(as_rows(a), as_rows(b))

    @function(f"{item} -> {result}", name=f"{name}_dot_self")
    def with_self(a: Array) -> Array:
        rows = as_rows(a)
        return tabulate(len(rows), lambda i: dot_self(rows[i]))


_declare_dots("rows", "vector", "matrix", lambda a: a)
_declare_dots("rows", "vector", "vector", as_column)
_declare_dots("rows", "vector", "row_vector", as_row)
_declare_dots("columns", "row_vector", "matrix", lambda a: a.T)
_declare_dots("columns", "row_vector", "vector", as_row)
_declare_dots("columns", "row_vector", "row_vector", as_column)


@function("vector|row_vector, matrix -> matrix")
def diag_pre_multiply(v: Array, a: Array) -> Array:
    checks.same_size(len(v), len(a), "the sizes of the vector and of the matrix")
    scale = v.copy()
    return tabulate(a.shape, lambda i, j: scale[i] * a[i, j])


@function("matrix, vector|row_vector -> matrix")
def diag_post_multiply(a: Array, v: Array) -> Array:
    return diag_pre_multiply(v, a.T).T


@function("matrix, vector|row_vector -> matrix")
def quad_form_diag(a: Array, v: Array) -> Array:
    checks.same_size(len(v), checks.side(a), "the sizes of the vector and of the matrix")
    scale = v.copy()
    # The scales are multiplied first, so that a symmetric matrix stays exactly symmetric.
    return tabulate(a.shape, lambda i, j: a[i, j] * (scale[i] * scale[j]))


_QUADRATIC = ("matrix, vector -> real", "matrix, matrix -> matrix")


@function(*_QUADRATIC)
def quad_form(a: Array, b: Array) -> Any:
    checks.side(a)
    stored = b.copy()
    image = multiply(a, stored)
    return dot(stored, image) if b.ndim == 1 else product(stored.T, image)


def symmetric_part(a: Array) -> Array:
    return tabulate(a.shape, lambda i, j: 0.5 * (a[i, j] + a[j, i]))


@function(*_QUADRATIC)
def quad_form_sym(a: Array, b: Array) -> Any:
    stored = a.copy()
    checks.symmetric(stored, "the first matrix ")
    form = quad_form(stored, b)
    return form if b.ndim == 1 else symmetric_part(form)


@function("matrix -> real")
def trace(a: Array) -> float:
    return total(min(len(a), a.shape[1]), lambda i: a[i, i])


@function("matrix, matrix -> real")
def trace_dot(a: Array, b: Array) -> float:
    """The trace of a product."""
    checks.same_shape(a, b.T)
    return total(len(a), lambda i: dot(a[i], b[:, i]))


@function("matrix, vector|matrix -> real")
def trace_quad_form(a: Array, b: Array) -> float:
    if b.ndim == 1:
        return quad_form(a, b)
    checks.side(a)
    return trace_dot(product(a, b), b.T)


@function("matrix, matrix, matrix -> real")
def trace_gen_quad_form(d: Array, a: Array, b: Array) -> float:
    return trace_dot(d, quad_form(a, b))
