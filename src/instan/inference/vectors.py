"""Vectors padded with zeros to whole SIMD blocks, so that loops over them have no remainder."""

import math
from typing import Annotated, TypeAlias

import numpy as np

from instan.compiler.ir.subset import Array, Floats, Floats2, fma, lanes, routine

BLOCK = 8
ROWS = 4  # that a product takes in one pass
Floats3: TypeAlias = Annotated[Array, float, 3]


def padded(length: int, block: int = BLOCK) -> int:
    return -(-length // block) * block


def aligned(*shape: int) -> Array:
    """Zeros that start on a cache line and share none with another array."""
    size = math.prod(shape)
    room = np.zeros(size + 2 * BLOCK)
    start = -room.ctypes.data // room.itemsize % BLOCK
    return room[start : start + size].reshape(shape)


def pad(values: Array) -> Array:
    """A padded copy of a vector, or of a matrix, whose rows also come to a multiple of ROWS."""
    *rows, columns = values.shape
    result = aligned(*(padded(count, ROWS) for count in rows), padded(columns))
    result[tuple(map(slice, values.shape))] = values
    return result


def whole(length: int) -> int:
    """A padded length, in a form that tells the compiler so."""
    return length & -BLOCK


@routine("out")
def add_product(out: Floats, vector: Floats, matrix: Floats2) -> None:
    """Add `vector @ matrix` to `out`."""
    for j in range(0, len(matrix), ROWS):
        for i in lanes(whole(matrix.shape[1])):
            first = fma(vector[j], matrix[j, i], vector[j + 1] * matrix[j + 1, i])
            out[i] += first + fma(vector[j + 2], matrix[j + 2, i], vector[j + 3] * matrix[j + 3, i])


def set_product(out: Floats, vector: Floats, matrix: Floats2) -> None:
    for i in lanes(whole(matrix.shape[1])):
        out[i] = 0.0
    add_product(out, vector, matrix)


@routine("out")
def project(out: Floats, matrix: Floats2, vector: Floats) -> None:
    """Set `out` to `matrix @ vector`."""
    for j in range(0, len(matrix), ROWS):
        a, b, c, d = 0.0, 0.0, 0.0, 0.0
        for i in lanes(whole(matrix.shape[1])):
            a += matrix[j, i] * vector[i]
            b += matrix[j + 1, i] * vector[i]
            c += matrix[j + 2, i] * vector[i]
            d += matrix[j + 3, i] * vector[i]
        out[j], out[j + 1], out[j + 2], out[j + 3] = a, b, c, d
