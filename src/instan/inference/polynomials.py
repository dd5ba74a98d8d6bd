"""The terms of a polynomial in several inputs, listed so that each takes one product."""

import functools
import itertools

import numpy as np

from instan.compiler.ir.subset import Array


@functools.cache
def monomials(inputs: int, degree: int) -> Array:
    """Each but the constant, as an earlier one and the input that multiplies it."""
    listed = [
        monomial
        for power in range(degree + 1)
        for monomial in itertools.combinations_with_replacement(range(inputs), power)
    ]
    numbers = {monomial: number for number, monomial in enumerate(listed)}
    return np.array([(numbers[monomial[:-1]], monomial[-1]) for monomial in listed[1:]])
