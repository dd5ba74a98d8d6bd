"""Eigendecompositions, singular value decompositions and the generalised inverse.

A vector's sign is arbitrary; here an eigenvector or a column of V starts with no negative entry.
"""

from instan.compiler.ir.subset import Array, Floats2, empty, pullback, routine, tabulate, zeros
from instan.compiler.library.containers import checks, lapack
from instan.compiler.library.containers.dense import add_matrix, product
from instan.compiler.library.declare import function


def _ratio(a: float, b: float) -> float:
    """Repeated values do no harm to a derivative that does not tell them apart."""
    return a / b if a != 0.0 else 0.0


def _orient(packed: Array) -> None:
    for k in range(len(packed)):
        if packed[k, 1] < 0.0:
            for j in range(1, packed.shape[1]):
                packed[k, j] = -packed[k, j]


@routine("packed")
def _eigen(a: Floats2, packed: Floats2) -> None:
    """Each row of the result is an eigenvalue and then its vector."""
    if a.size > 0:
        values, rows = lapack.eigen(a)
        packed[:, 0] = values
        packed[:, 1:] = rows
        _orient(packed)


@pullback(_eigen)
def _eigen_back(a: Floats2, packed: Floats2, a_bar: Floats2, packed_bar: Floats2) -> None:
    values, rows = packed[:, 0], packed[:, 1:]
    turns = product(rows, packed_bar[:, 1:].T)

    def core(i: int, j: int) -> float:
        twist = 0.5 * (turns[i, j] - turns[j, i])
        return packed_bar[i, 0] if i == j else _ratio(twist, values[j] - values[i])

    add_matrix(a_bar, 1.0, product(rows.T, product(tabulate(a.shape, core), rows)))


@function("matrix -> tuple(matrix, vector)")
def eigendecompose_sym(a: Array) -> tuple[Array, Array]:
    stored = a.copy()
    checks.finite(stored, "the matrix ")
    checks.symmetric(stored, "the matrix ")
    packed = empty((len(a), len(a) + 1))
    _eigen(stored, packed)
    return packed[:, 1:].T, packed[:, 0]


function("matrix -> matrix", name="eigenvectors_sym")(lambda a: eigendecompose_sym(a)[0])
function("matrix -> vector", name="eigenvalues_sym")(lambda a: eigendecompose_sym(a)[1])


def _unpack(packed: Array, cols: int) -> tuple[Array, Array, Array]:
    return packed[:, 1 + cols :].T, packed[:, 0], packed[:, 1 : 1 + cols].T


@routine("packed")
def _singular(a: Floats2, packed: Floats2) -> None:
    """Each row of the result is a singular value, its column of V, and its column of U."""
    if a.size > 0:
        u, values, vt = lapack.singular(a)
        packed[:, 0] = values
        packed[:, 1 : 1 + a.shape[1]] = vt
        packed[:, 1 + a.shape[1] :] = u.T
        _orient(packed)


def _outside(basis: Array, bar: Array, inside: Array, values: Array) -> Array:
    """The part of an adjoint that a basis does not span, over the singular values."""
    spanned = product(basis, inside)

    def entry(i: int, k: int) -> float:
        return _ratio(bar[i, k] - spanned[i, k], values[k])

    return tabulate(bar.shape, entry)


@pullback(_singular)
def _singular_back(a: Floats2, packed: Floats2, a_bar: Floats2, packed_bar: Floats2) -> None:
    u, s, v = _unpack(packed, a.shape[1])
    u_bar, s_bar, v_bar = _unpack(packed_bar, a.shape[1])
    left, right = product(u.T, u_bar), product(v.T, v_bar)

    def core(i: int, j: int) -> float:
        twist = (left[i, j] - left[j, i]) * s[j] + s[i] * (right[i, j] - right[j, i])
        return s_bar[i] if i == j else _ratio(twist, s[j] ** 2 - s[i] ** 2)

    add_matrix(a_bar, 1.0, product(product(u, tabulate(left.shape, core)), v.T))
    if len(u) > len(s):
        add_matrix(a_bar, 1.0, product(_outside(u, u_bar, left, s), v.T))
    if len(v) > len(s):
        add_matrix(a_bar, 1.0, product(u, _outside(v, v_bar, right, s).T))


@function("matrix -> tuple(matrix, vector, matrix)")
def svd(a: Array) -> tuple[Array, Array, Array]:
    rows, cols = a.shape
    stored = a.copy()
    checks.finite(stored, "the matrix ")
    packed = empty((min(rows, cols), 1 + cols + rows))
    _singular(stored, packed)
    return _unpack(packed, cols)


function("matrix -> matrix", name="svd_U")(lambda a: svd(a)[0])
function("matrix -> vector", name="singular_values")(lambda a: svd(a)[1])
function("matrix -> matrix", name="svd_V")(lambda a: svd(a)[2])


@routine("out")
def _pseudo_inverse(a: Floats2, out: Floats2) -> None:
    if a.size > 0:
        u, s, vt = lapack.singular(a)
        least = 2.0**-52 * max(len(a), a.shape[1]) * s[0]
        out[:, :] = product(
            vt.T, tabulate(u.T.shape, lambda k, i: 0.0 if s[k] <= least else u[i, k] / s[k])
        )


@pullback(_pseudo_inverse)
def _pseudo_inverse_back(a: Floats2, out: Floats2, a_bar: Floats2, out_bar: Floats2) -> None:
    # Golub and Pereyra (1973), for changes that keep the rank.
    add_matrix(a_bar, -1.0, product(out.T, product(out_bar, out.T)))
    _add_unreached(a, out, a_bar, out_bar)
    _add_unreached(a.T, out.T, a_bar.T, out_bar.T)


def _add_unreached(a: Array, out: Array, a_bar: Array, out_bar: Array) -> None:
    pull = product(out_bar.T, product(out, out.T))
    add_matrix(a_bar, 1.0, pull)
    add_matrix(a_bar, -1.0, product(a, product(out, pull)))


@function("matrix -> matrix")
def generalized_inverse(a: Array) -> Array:
    stored = a.copy()
    checks.finite(stored, "the matrix ")
    out = zeros(a.T.shape)
    _pseudo_inverse(stored, out)
    return out
