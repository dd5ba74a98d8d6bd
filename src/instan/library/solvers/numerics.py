"""What the solvers share. They search on detached values and differentiate only what they keep."""

from collections.abc import Callable
from math import inf

from instan.ir.subset import Array, detach, empty, require, tabulate

# A forward difference is most exact at about the root of the machine's precision.
_NUDGE = 2.0**-26


def detached(x: Array) -> Array:
    return tabulate(x.shape, lambda *index: detach(x[index])).copy()


def check_tolerance(tolerance: float) -> None:
    valid = tolerance > 0.0 and tolerance < inf
    require(valid, "a tolerance is {}, but must be positive and finite", tolerance)


def linearise(f: Callable[[Array], Array], x: Array, least: float) -> tuple[Array, Array]:
    """The detached value and Jacobian of `f`. Elements below `least` are nudged as if that big."""
    n = len(x)
    values, nudges = empty((n + 1, n)), empty(n)
    for j in range(n):
        nudges[j] = detach((x[j] + _NUDGE * max(abs(x[j]), least)) - x[j])
    for j in range(n + 1):
        point = detached(x)
        if j < n:
            point[j] += nudges[j]
        values[j] = detached(f(point))
    slopes = tabulate((n, n), lambda i, j: (values[j, i] - values[n, i]) / nudges[j])
    return values[n], slopes.copy()
