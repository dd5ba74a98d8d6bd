"""Powers and exponentials of matrices."""

from math import inf, nan

from instan.compiler.ir.subset import (
    Array,
    Floats2,
    detach,
    empty,
    pullback,
    require,
    routine,
    tabulate,
    tiny,
    zeros,
)
from instan.compiler.library.containers import checks
from instan.compiler.library.containers.dense import add_matrix, added, identity, product
from instan.compiler.library.containers.division import solve
from instan.compiler.library.containers.reductions import max_, norm1
from instan.compiler.library.declare import function

# The Padé approximant of degree 7 is exact to rounding up to this norm (Higham 2005).
_MAX_NORM = 0.95
_EVEN = (17297280.0, 1995840.0, 25200.0, 56.0)
_ODD = (8648640.0, 277200.0, 1512.0, 1.0)


def _scaled(scale: float, a: Array) -> Array:
    return tabulate(a.shape, lambda i, j: scale * a[i, j])


def _cubic(weights: tuple[float, ...], x: Array, square: Array, cube: Array) -> Array:
    def entry(i: int, j: int) -> float:
        powers = weights[1] * x[i, j] + weights[2] * square[i, j] + weights[3] * cube[i, j]
        return powers + (weights[0] if i == j else 0.0)

    return tabulate(x.shape, entry)


def _exponentiate(a: Array, out: Array) -> None:
    widest = detach(max_(tabulate(len(a), lambda i: norm1(a[i]))))
    scale, squarings = 1.0 if widest < inf else nan, 0
    while scale * widest > _MAX_NORM:
        scale *= 0.5
        squarings += 1
    small = _scaled(scale, a).copy()
    second = product(small, small)
    fourth = product(second, second)
    sixth = product(fourth, second)
    even = _cubic(_EVEN, second, fourth, sixth).copy()
    odd = product(small, _cubic(_ODD, second, fourth, sixth))
    out[:, :] = solve(added(even, -1.0, odd), added(even, 1.0, odd))
    for _ in range(squarings):
        out[:, :] = product(out, out)


@routine("out")
def _exponential(a: Floats2, out: Floats2) -> None:
    _exponentiate(a, out)


@function("matrix -> matrix")
def matrix_exp(a: Array) -> Array:
    n = checks.side(a)
    out = empty((n, n))
    # Inlined at 4 by 4, it takes long to compile and gains little.
    (_exponentiate if tiny(n + 1) else _exponential)(a, out)
    return out


@pullback(_exponential)
def _exponential_back(a: Floats2, out: Floats2, a_bar: Floats2, out_bar: Floats2) -> None:
    # The derivative in a direction is the corner of a block exponential (Mathias 1996).
    n, size = len(a), norm1(out_bar)
    if size != 0.0:
        block = zeros((2 * n, 2 * n))
        block[:n, :n] = a.T
        block[n:, n:] = a.T
        block[:n, n:] = _scaled(1.0 / size, out_bar)
        add_matrix(a_bar, size, matrix_exp(block)[:n, n:])


@function("matrix, matrix -> matrix")
def matrix_exp_multiply(a: Array, b: Array) -> Array:
    return product(matrix_exp(a), b)


@function("real, matrix, matrix -> matrix")
def scale_matrix_exp_multiply(t: float, a: Array, b: Array) -> Array:
    return matrix_exp_multiply(_scaled(t, a), b)


@function("matrix, int -> matrix")
def matrix_power(a: Array, power: int) -> Array:
    require(power >= 0, "the power is {}, but must be zero or more", power)
    result, base, left = identity(checks.side(a)).copy(), a.copy(), power
    checks.finite(base, "the matrix ")
    while left > 0:
        if left % 2 == 1:
            result[:, :] = product(result, base)
        left //= 2
        if left > 0:
            base[:, :] = product(base, base)
    return result
