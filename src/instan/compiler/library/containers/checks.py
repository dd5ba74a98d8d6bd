"""What vectors and matrices are checked for.

A wrong size ends the run; a wrong value rejects the point. A message about values follows the
name of what is checked, which is `subject` where the caller does not add one.
"""

from collections.abc import Callable
from math import inf
from typing import Any

from instan.compiler.ir.subset import Array, insist, require, total

# How far Stan lets a sum or a mirrored entry miss.
TOLERANCE = 1e-8


def valid_size(n: int) -> None:
    insist(n >= 0, "a size is {}, but must be zero or more", n)


def valid_shape(*sizes: int) -> None:
    cells = 1.0
    for n in sizes:
        valid_size(n)
        cells *= n
    if len(sizes) > 2:  # the product of fewer sizes cannot wrap round
        insist(cells < 2.0**31, "the result would hold {} numbers, but the limit is 2^31", cells)


def not_empty(x: Array) -> None:
    insist(x.size > 0, "needs at least one element, but was given none")


def same_size(a: int, b: int, what: str = "the sizes") -> None:
    insist(a == b, what + " must match, but are {} and {}", a, b)


def same_shape(a: Array, b: Array) -> None:
    same_size(len(a), len(b))
    if a.ndim > 1:
        same_shape_after_first(a.shape, b.shape)


def same_shape_after_first(a: tuple[int, ...], b: tuple[int, ...]) -> None:
    if len(a) > 1:
        same_size(a[1], b[1], "the inner sizes")
        same_shape_after_first(a[1:], b[1:])


def side(a: Array) -> int:
    """The size of a matrix that has to be square."""
    rows, cols = a.shape
    insist(rows == cols, "needs a square matrix, but was given one of {} by {}", rows, cols)
    return rows


def each(x: Array, valid: Callable[[Any], Any], wording: str, subject: str = "") -> None:
    """Require `valid` of each element of a vector or matrix."""
    message = subject + "must be " + wording
    for i in range(len(x)):
        if x.ndim == 1:
            require(valid(x[i]), message + ", but element {} is {}", i + 1, x[i])
        else:
            for j in range(x.shape[1]):
                value = x[i, j]
                require(valid(value), message + ", but element [{}, {}] is {}", i + 1, j + 1, value)


def finite(x: Array, subject: str = "") -> None:
    each(x, lambda value: abs(value) < inf, "finite", subject)


def not_nan(x: Array, subject: str = "") -> None:
    each(x, lambda value: value == value, "free of NaN", subject)


def positive_finite(x: Array, subject: str = "") -> None:
    each(x, lambda value: value > 0.0 and value < inf, "positive and finite", subject)


def nonnegative(x: Array, subject: str = "") -> None:
    each(x, lambda value: value >= 0, "zero or more", subject)


def ordered(x: Array) -> None:
    message = "must be increasing, but element {} is {}, after {}"
    for k in range(1, len(x)):
        require(x[k] > x[k - 1], message, k + 1, x[k], x[k - 1])


def finite_ordered(x: Array) -> None:
    ordered(x)
    finite(x)


def sums_to(x: Array, goal: float, subject: str = "") -> None:
    found = total(len(x), lambda k: x[k])
    require(abs(found - goal) <= TOLERANCE, subject + "must sum to {}, but sums to {}", goal, found)


def simplex(x: Array, subject: str = "") -> None:
    sums_to(x, 1.0, subject)
    nonnegative(x, subject)


def unit_length(x: Array, subject: str = "") -> None:
    found = total(len(x), lambda k: x[k] * x[k])
    message = subject + "must have length 1, but its squares sum to {}"
    require(abs(found - 1.0) <= TOLERANCE, message, found)


def symmetric(a: Array, subject: str = "") -> None:
    message = subject + "must be symmetric, but element [{}, {}] is {} and its mirror is {}"
    for i in range(side(a)):
        for j in range(i):
            require(abs(a[i, j] - a[j, i]) <= TOLERANCE, message, i + 1, j + 1, a[i, j], a[j, i])


def unit_diagonal(a: Array) -> None:
    message = "must have ones on its diagonal, but row {} has {}"
    for i in range(side(a)):
        require(abs(a[i, i] - 1.0) <= TOLERANCE, message, i + 1, a[i, i])


def lower_triangular(a: Array, subject: str = "") -> None:
    message = subject + "must be lower triangular, but element [{}, {}] is {}"
    for i in range(len(a)):
        for j in range(i + 1, a.shape[1]):
            require(a[i, j] == 0.0, message, i + 1, j + 1, a[i, j])


def cholesky_factor(a: Array) -> None:
    rows, cols = a.shape
    require(rows >= cols, "must be no wider than it is tall, but is {} by {}", rows, cols)
    lower_triangular(a)
    for i in range(cols):
        require(a[i, i] > 0.0, "must have a positive diagonal, but row {} has {}", i + 1, a[i, i])


def square_factor(a: Array) -> None:
    side(a)
    cholesky_factor(a)
