"""Eigenvalues and singular values, from SciPy's LAPACK.

Fortran takes every argument by address and sees a matrix transposed. A 64-bit cell serves as its
32-bit integer or its character, since every supported processor puts the low bytes first.
"""

from collections.abc import Callable
from math import nan

import numpy as np

from instan.compiler.ir.subset import Array, Floats, Floats2, Ints, empty, external, insist, zeros
from instan.compiler.library import capsules
from instan.compiler.library.containers.shapes import listed

_VECTORS, _UPPER, _THIN = map(ord, "VUS")


def _address(name: str) -> Callable[[], int]:
    def find_address() -> int:
        from scipy.linalg import cython_lapack

        return capsules.address(vars(cython_lapack)["__pyx_capi__"][name])

    return find_address


# fmt: off
@external(_address("dsyevd"), writes=("a", "values", "work", "iwork", "info"))
def _dsyevd(
    job: Ints, part: Ints, n: Ints, a: Floats2, lda: Ints, values: Floats,
    work: Floats, lwork: Ints, iwork: Ints, liwork: Ints, info: Ints,
) -> None:
    values[:], a.T[:] = np.linalg.eigh(a)


@external(_address("dgesdd"), writes=("a", "values", "vt", "u", "work", "iwork", "info"))
def _dgesdd(
    job: Ints, n: Ints, m: Ints, a: Floats2, lda: Ints, values: Floats, vt: Floats2, ldv: Ints,
    u: Floats2, ldu: Ints, work: Floats, lwork: Ints, iwork: Ints, info: Ints,
) -> None:
    u[:], values[:], vt[:] = np.linalg.svd(a, full_matrices=False)
# fmt: on


def _cell(value: int) -> Array:
    insist(value < 2**31, "the matrix is too large to decompose")
    return listed((value,), int)


def eigen(a: Array) -> tuple[Array, Array]:
    """Rising eigenvalues and, in rows, eigenvectors of a finite matrix that is not empty."""
    n = len(a)
    rows, values, info = a.copy(), empty(n), zeros(1, int)
    floats, ints = 1 + 6 * n + 2 * n * n, 3 + 5 * n
    scratch = empty(floats), _cell(floats), empty(ints, int), _cell(ints)
    _dsyevd(_cell(_VECTORS), _cell(_UPPER), _cell(n), rows, _cell(n), values, *scratch, info)
    if info[0] != 0:
        values[:] = nan
    return values, rows


def singular(a: Array) -> tuple[Array, Array, Array]:
    """The thin U, falling singular values and V' of a finite matrix that is not empty."""
    m, n = a.shape
    k = min(m, n)
    u, values, vt, info = empty((m, k)), empty(k), empty((k, n)), zeros(1, int)
    floats = 4 * k * k + 7 * k + max(m, n)
    outputs = values, vt, _cell(n), u, _cell(k)
    scratch = empty(floats), _cell(floats), empty(8 * k, int)
    _dgesdd(_cell(_THIN), _cell(n), _cell(m), a.copy(), _cell(n), *outputs, *scratch, info)
    if info[0] != 0:
        values[:] = nan
    return u, values, vt
