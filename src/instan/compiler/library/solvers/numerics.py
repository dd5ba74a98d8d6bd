"""What the solvers share.

They search on detached values, and call the user's function again for what they keep. So a search
saves nothing for the gradient, and the NaN of a failed trial cannot reach it.
"""

from collections.abc import Callable
from math import inf
from typing import Any

from instan.compiler.ir.subset import Array, detach, empty, require, tabulate
from instan.compiler.library.containers import checks

# A forward difference is most exact at about the root of the machine's precision.
_NUDGE = 2.0**-26


def detached(x: Any) -> Any:
    """A copy of a value of any type, with no derivative."""
    if isinstance(x, tuple):
        return (detached(x[0]), *detached(x[1:])) if len(x) > 0 else ()
    if isinstance(x, (int, float)):
        return detach(x) if isinstance(x, float) else x
    if x.dtype == int:  # noqa: E721
        return x
    return tabulate(x.shape, lambda *index: detach(x[index])).copy()


def same_size_as(x: Array, value: Array, what: str) -> Array:
    """The value, checked. Its size is then that of `x`, which is more often a known constant."""
    checks.same_size(len(value), len(x), what)
    return value[: len(x)]


def check_tolerance(tolerance: float) -> None:
    valid = tolerance > 0.0 and tolerance < inf
    require(valid, "a tolerance is {}, but must be positive and finite", tolerance)


def linearise(f: Callable[[Array], Array], x: Array, least: float) -> tuple[Array, Array]:
    """The value and Jacobian of `f`. Elements below `least` are nudged as if that big."""
    n = len(x)
    values, nudges = empty((n + 1, n)), empty(n)
    for j in range(n):
        nudges[j] = (x[j] + _NUDGE * max(abs(x[j]), least)) - x[j]
    for j in range(n + 1):
        point = x.copy()
        if j < n:
            point[j] += nudges[j]
        values[j] = f(point)
    slopes = tabulate((n, n), lambda i, j: (values[j, i] - values[n, i]) / nudges[j])
    return values[n], slopes.copy()
