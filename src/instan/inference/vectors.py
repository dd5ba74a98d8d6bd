"""Vectors padded with zeros to whole SIMD blocks, so that loops over them have no remainder."""

import math
from typing import Annotated, TypeAlias

import numpy as np

from instan.ir.subset import Array, Floats, Floats2, fma, lanes, routine

BLOCK = 8
Floats3: TypeAlias = Annotated[Array, float, 3]


def padded(length: int) -> int:
    return -(-length // BLOCK) * BLOCK


def aligned(*shape: int) -> Array:
    """Zeros that start on a cache line and share none with another array."""
    size = math.prod(shape)
    room = np.zeros(size + 2 * BLOCK)
    start = -room.ctypes.data // room.itemsize % BLOCK
    return room[start : start + size].reshape(shape)


def pad(values: Array) -> Array:
    """A copy of a vector or matrix with every extent padded."""
    result = aligned(*map(padded, values.shape))
    result[tuple(map(slice, values.shape))] = values
    return result


def whole(length: int) -> int:
    """A padded length, in a form that tells the compiler so."""
    return length & -BLOCK


@routine("out")
def add_product(out: Floats, vector: Floats, matrix: Floats2) -> None:
    """Add `vector @ matrix` to `out`. All are padded."""

    def pair(j: int, i: int) -> float:
        return fma(vector[j], matrix[j, i], vector[j + 1] * matrix[j + 1, i])

    for j in range(0, matrix.shape[0], BLOCK):
        for i in lanes(whole(matrix.shape[1])):
            out[i] += (pair(j, i) + pair(j + 2, i)) + (pair(j + 4, i) + pair(j + 6, i))


def set_product(out: Floats, vector: Floats, matrix: Floats2) -> None:
    for i in lanes(whole(matrix.shape[1])):
        out[i] = 0.0
    add_product(out, vector, matrix)
