"""Containers made from sizes, or by repeating and joining others."""

from math import inf
from typing import Any

from instan.compiler.ir.subset import Array, empty, insist, require, tabulate
from instan.compiler.library.containers import checks
from instan.compiler.library.containers.dense import identity
from instan.compiler.library.containers.shapes import as_column, as_row
from instan.compiler.library.declare import function


@function("real, int -> vector", name="rep_vector")
@function("real, int -> row_vector", name="rep_row_vector")
@function("real, int, int -> matrix", "row_vector, int -> matrix", name="rep_matrix")
@function("T, int -> T[]", "T, int, int -> T[][]", "T, int, int, int -> T[][][]", name="rep_array")
def repeat(x: Any, *sizes: int) -> Any:
    if isinstance(x, tuple):
        return (repeat(x[0], *sizes), *repeat(x[1:], *sizes)) if len(x) > 0 else ()
    if isinstance(x, (int, float)):
        checks.valid_shape(*sizes)
        return tabulate(sizes, lambda *index: x)
    checks.valid_shape(*sizes, *x.shape)
    return tabulate((*sizes, *x.shape), lambda *index: x[index[len(sizes) :]])


@function("vector, int -> matrix")
def rep_matrix(x: Array, count: int) -> Array:
    return repeat(x, count).T


def one_hot(n: int, place: int, zero: Any) -> Array:
    require(place >= 1 and place <= n, "the position is {}, but must be from 1 to {}", place, n)
    return tabulate(n, lambda k: zero + 1 if k == place - 1 else zero)


def linspaced(n: int, low: float, high: float) -> Array:
    checks.valid_size(n)
    valid = low > -inf and low <= high and high < inf
    require(valid, "the ends must be finite and in order, but are {} and {}", low, high)
    step = (high - low) / max(n - 1, 1)
    return tabulate(n, lambda k: high if k == n - 1 else low + k * step)


@function("int, int, int -> int[]")
def linspaced_int_array(n: int, low: int, high: int) -> Array:
    """Equal whole steps, which may stop short of `high`; values repeat if there are too few."""
    checks.valid_size(n)
    require(low <= high, "the ends must be in order, but are {} and {}", low, high)
    span = high - low
    step, repeats = max(span // max(n - 1, 1), 1), max((n + span) // (span + 1), 1)
    return tabulate(n, lambda k: high if n == 1 else low + k // repeats * step)


def _declare_fillers(suffix: str, result: str, zero: Any) -> None:
    function(f"int -> {result}", name=f"zeros_{suffix}")(lambda n: repeat(zero, n))
    function(f"int -> {result}", name=f"ones_{suffix}")(lambda n: repeat(zero + 1, n))
    function(f"int, int -> {result}", name=f"one_hot_{suffix}")(lambda n, k: one_hot(n, k, zero))
    if result != "int[]":
        function(f"int, data real, data real -> {result}", name=f"linspaced_{suffix}")(linspaced)


_declare_fillers("vector", "vector", 0.0)
_declare_fillers("row_vector", "row_vector", 0.0)
_declare_fillers("array", "real[]", 0.0)
_declare_fillers("int_array", "int[]", 0)


@function("int -> vector")
def uniform_simplex(n: int) -> Array:
    insist(n > 0, "the size is {}, but must be positive", n)
    return repeat(1.0 / n, n)


@function("int -> matrix")
def identity_matrix(n: int) -> Array:
    checks.valid_size(n)
    return identity(n)


@function("vector -> matrix")
def diag_matrix(v: Array) -> Array:
    return tabulate((len(v), len(v)), lambda i, j: v[i] if i == j else 0.0)


@function("matrix, real|vector|row_vector -> matrix")
def add_diag(a: Array, extra: Any) -> Array:
    n = min(len(a), a.shape[1])
    addends = _sequence(extra, n)
    checks.same_size(n, len(addends), "the sizes of the diagonal and of what is added")
    out = a.copy()
    for i in range(n):
        out[i, i] += addends[i]
    return out


def _sequence(x: Any, n: int) -> Array:
    return repeat(x, n) if isinstance(x, float) else x


def _stack(a: Array, b: Array, item: tuple[int, ...]) -> Array:
    out = empty((len(a) + len(b), *item), a.dtype)
    if len(a) > 0:
        out[: len(a)] = a
    if len(b) > 0:
        out[len(a) :] = b
    return out


@function("T[], T[] -> T[]")
def append_array(a: Array, b: Array) -> Array:
    """An empty array joins any other, whatever the size of the items that it lacks."""
    if len(a) > 0 and len(b) > 0:
        checks.same_shape_after_first(a.shape, b.shape)
    return _stack(a, b, a.shape[1:] if len(a) > 0 else b.shape[1:])


@function(
    "real|row_vector, row_vector -> row_vector", "row_vector, real -> row_vector", name="append_col"
)
@function("real|vector, vector -> vector", "vector, real -> vector", name="append_row")
def _join(a: Any, b: Any) -> Array:
    return _stack(_sequence(a, 1), _sequence(b, 1), ())


@function("row_vector|matrix, row_vector|matrix -> matrix")
def append_row(a: Array, b: Array) -> Array:
    top, bottom = as_row(a) if a.ndim == 1 else a, as_row(b) if b.ndim == 1 else b
    checks.same_size(top.shape[1], bottom.shape[1], "the numbers of columns")
    return _stack(top, bottom, top.shape[1:])


@function("vector|matrix, vector|matrix -> matrix")
def append_col(a: Array, b: Array) -> Array:
    left, right = as_column(a) if a.ndim == 1 else a, as_column(b) if b.ndim == 1 else b
    checks.same_size(len(left), len(right), "the numbers of rows")
    return _stack(left.T, right.T, (len(left),)).T
