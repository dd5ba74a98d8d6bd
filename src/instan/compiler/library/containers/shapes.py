"""Sizes, parts and rearrangements of containers."""

from typing import Any

from instan.compiler.ir.subset import Array, empty, insist, tabulate
from instan.compiler.library.containers import checks
from instan.compiler.library.containers.dense import flipped
from instan.compiler.library.declare import function


def as_column(v: Array) -> Array:
    return tabulate((len(v), 1), lambda i, j: v[i])


def as_row(v: Array) -> Array:
    return tabulate((1, len(v)), lambda i, j: v[j])


@function("T[] -> int")
def size(x: Any) -> int:
    return size(x[0]) if isinstance(x, tuple) else len(x)


@function("int|real -> int", name="size")
@function("vector -> int", name="cols")
@function("row_vector -> int", name="rows")
def _one(x: Any) -> int:
    return 1


@function("vector|row_vector|matrix -> int", name="size")
@function("vector|row_vector|matrix -> int", "T[] -> int")
def num_elements(x: Any) -> int:
    if isinstance(x, tuple):
        return num_elements(x[0]) + (num_elements(x[1:]) if len(x) > 1 else 0)
    return x.size


@function("vector|matrix -> int")
def rows(x: Array) -> int:
    return len(x)


@function("row_vector|matrix -> int")
def cols(x: Array) -> int:
    return x.shape[x.ndim - 1]


def listed(values: tuple[Any, ...], dtype: type) -> Array:
    out = empty(len(values), dtype)
    k = 0
    for value in values:
        out[k] = value
        k += 1  # noqa: SIM113 (the subset has no enumerate)
    return out


@function("int|real -> int[]", name="dims")
def _scalar_dims(x: float) -> Array:
    return listed((), int)


def _declare_dims(item: str, depths: range, shape: Any) -> None:
    signatures = [f"{item}{'[]' * depth} -> int[]" for depth in depths]
    function(*signatures, name="dims")(lambda x: listed(shape(x.shape), int))


for _item in ("int", "real"):
    _declare_dims(_item, range(1, 9), lambda shape: shape)
_declare_dims("matrix", range(9), lambda shape: shape)
_declare_dims("vector", range(9), lambda shape: (*shape, 1))
_declare_dims("row_vector", range(9), lambda shape: (*shape[:-1], 1, shape[-1]))


@function("vector -> row_vector", "row_vector -> vector", "matrix -> matrix")
def transpose(x: Array) -> Array:
    return x if x.ndim == 1 else x.T


@function("vector -> vector", "row_vector -> row_vector", "T[] -> T[]")
def reverse(x: Array) -> Array:
    return flipped(x)


def _on_sequences(arguments: str) -> list[str]:
    return [f"{kind}, {arguments} -> {kind}" for kind in ("vector", "row_vector", "T[]")]


@function(*_on_sequences("int, int"))
def segment(x: Array, first: int, count: int) -> Array:
    inside = first >= 1 and count >= 0 and first - 1 + count <= len(x)
    insist(inside, "cannot take {} elements from position {} of {}", count, first, len(x))
    return x[first - 1 : first - 1 + count]


@function(*_on_sequences("int"))
def head(x: Array, count: int) -> Array:
    return segment(x, 1, count)


@function(*_on_sequences("int"))
def tail(x: Array, count: int) -> Array:
    return segment(x, len(x) - count + 1, count)


@function("matrix, int -> row_vector")
def row(x: Array, i: int) -> Array:
    insist(i >= 1 and i <= len(x), "the index is {}, but must be from 1 to {}", i, len(x))
    return x[i - 1]


@function("matrix, int -> vector")
def col(x: Array, j: int) -> Array:
    return row(x.T, j)


@function("matrix, int, int, int -> vector")
def sub_col(x: Array, i: int, j: int, count: int) -> Array:
    return segment(col(x, j), i, count)


@function("matrix, int, int, int -> row_vector")
def sub_row(x: Array, i: int, j: int, count: int) -> Array:
    return segment(row(x, i), j, count)


@function("matrix, int, int, int, int -> matrix")
def block(x: Array, i: int, j: int, height: int, width: int) -> Array:
    return segment(segment(x, i, height).T, j, width).T


@function("matrix -> vector")
def diagonal(x: Array) -> Array:
    return tabulate(min(len(x), x.shape[1]), lambda i: x[i, i])


@function("matrix -> matrix")
def symmetrize_from_lower_tri(x: Array) -> Array:
    checks.side(x)
    return tabulate(x.shape, lambda i, j: x[max(i, j), min(i, j)])


def _pour(x: Array, out: Array, start: int) -> None:
    if x.ndim == 1:
        out[start : start + len(x)] = x
    else:
        for i in range(len(x)):
            _pour(x[i], out, start + i * x[i].size)


@function(
    *[f"{item}{'[]' * depth} -> {item}[]" for item in ("int", "real") for depth in range(1, 10)],
    name="to_array_1d",
)
def row_major(x: Array) -> Array:
    if x.ndim == 1:
        return x
    out = empty(x.size, x.dtype)
    _pour(x, out, 0)
    return out


@function("vector|row_vector|matrix -> real[]", name="to_array_1d")
@function("vector|row_vector|matrix|real[] -> row_vector", name="to_row_vector")
@function("vector|row_vector|matrix|real[] -> vector", name="to_vector")
def column_major(x: Array) -> Array:
    return row_major(transpose(x))


@function("matrix -> real[][]", name="to_array_2d")
@function("matrix|row_vector[]|real[][] -> matrix", name="to_matrix")
def _unchanged(x: Array) -> Array:
    return x


function("vector -> matrix", name="to_matrix")(as_column)
function("row_vector -> matrix", name="to_matrix")(as_row)


@function(
    "vector|row_vector|matrix|real[], int, int -> matrix",
    "vector|row_vector|matrix|real[], int, int, int -> matrix",
)
def to_matrix(x: Array, height: int, width: int, by_column: int = 1) -> Array:
    checks.valid_size(min(height, width))
    insist(height * width == x.size, "{} elements cannot fill {} by {}", x.size, height, width)
    flat = column_major(x)
    down, across = (1, height) if by_column != 0 else (width, 1)
    return tabulate((height, width), lambda i, j: flat[i * down + j * across])
