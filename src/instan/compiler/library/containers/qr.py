"""QR decompositions by Householder reflections, with no negative entry on the diagonal of R."""

from instan.compiler.ir.subset import Array, sqrt, tabulate, zeros
from instan.compiler.library.containers.dense import dot
from instan.compiler.library.containers.reductions import dot_self
from instan.compiler.library.declare import function


def _reflect(rows: Array, normal: Array) -> None:
    """Mirror each row in place. The normal's squared length is 2, or 0 for no change."""
    for j in range(len(rows)):
        along = dot(normal, rows[j])
        for i in range(len(normal)):
            rows[j, i] -= along * normal[i]


def _triangulate(a: Array) -> tuple[Array, Array]:
    """The transpose of R before its signs are fixed, and the reflections' normals."""
    columns = a.T.copy()
    normals = zeros((min(len(a), len(columns)), len(a)))
    for k in range(len(normals)):
        first, below = columns[k, k], dot_self(columns[k, k + 1 :])
        if below != 0.0:
            length = sqrt(first * first + below) * (1.0 if first >= 0.0 else -1.0)
            scale = 1.0 / sqrt(length * (length + first))
            normals[k, k] = scale * (length + first)
            for i in range(k + 1, len(a)):
                normals[k, i] = scale * columns[k, i]
            _reflect(columns[k:, k:], normals[k, k:])
    return columns, normals


def _sign(columns: Array, k: int) -> float:
    return -1.0 if k < len(columns) and columns[k, k] < 0.0 else 1.0


def _q(columns: Array, normals: Array, width: int) -> Array:
    transposed = zeros((width, normals.shape[1]))
    for k in range(width):
        transposed[k, k] = _sign(columns, k)
    for k in range(len(normals) - 1, -1, -1):
        _reflect(transposed[k:, k:], normals[k, k:])
    return transposed.T


def _r(columns: Array, height: int) -> Array:
    return tabulate(
        (height, len(columns)), lambda i, j: _sign(columns, i) * columns[j, i] if i <= j else 0.0
    )


@function("matrix -> tuple(matrix, matrix)")
def qr(a: Array, thin: bool = False) -> tuple[Array, Array]:
    columns, normals = _triangulate(a)
    inner = len(normals) if thin else len(a)
    return _q(columns, normals, inner), _r(columns, inner)


@function("matrix -> matrix", name="qr_thin_R")
def thin_r(a: Array) -> Array:
    columns, normals = _triangulate(a)
    return _r(columns, len(normals))


function("matrix -> tuple(matrix, matrix)", name="qr_thin")(lambda a: qr(a, True))
function("matrix -> matrix", name="qr_thin_Q")(lambda a: qr(a, True)[0])
function("matrix -> matrix", name="qr_Q")(lambda a: qr(a)[0])
function("matrix -> matrix", name="qr_R")(lambda a: _r(_triangulate(a)[0], len(a)))
