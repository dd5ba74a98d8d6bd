"""Sorting, ranks and quantiles."""

from typing import Any

from instan.compiler.ir.subset import Array, Floats, Ints, detach, empty, routine, tabulate, total
from instan.compiler.library.containers import checks
from instan.compiler.library.containers.shapes import segment
from instan.compiler.library.declare import function
from instan.compiler.library.scalar.gaussian import require_probability

_SORTABLE = "vector|row_vector|real[]|int[]"


@routine("order")
def _merge_sort(keys: Floats, order: Ints) -> None:
    """Equal keys keep their order."""
    n = len(keys)
    merged = empty(n, int)
    width = 1
    while width < n:
        start = 0
        while start < n:
            middle, end = min(start + width, n), min(start + 2 * width, n)
            left, right = start, middle
            for k in range(start, end):
                if left < middle and (right == end or keys[order[left]] <= keys[order[right]]):
                    merged[k] = order[left]
                    left += 1
                else:
                    merged[k] = order[right]
                    right += 1
            start = end
        order[:] = merged
        width *= 2


def _order(x: Array, sign: float) -> Array:
    keys = tabulate(len(x), lambda k: detach(sign * float(x[k]))).copy()
    checks.not_nan(keys, "what is sorted ")
    order = tabulate(len(x), lambda k: k).copy()
    _merge_sort(keys, order)
    return order


def _declare(direction: str, sign: float) -> Any:
    @function(f"{_SORTABLE} -> int[]", name=f"sort_indices_{direction}")
    def indices(x: Array) -> Array:
        order = _order(x, sign)
        return tabulate(len(x), lambda k: order[k] + 1)

    @function(f"V -> V where V = {_SORTABLE}", name=f"sort_{direction}")
    def values(x: Array) -> Array:
        order = _order(x, sign)
        return tabulate(len(x), lambda k: x[order[k]])

    return values


sort_asc = _declare("asc", 1.0)
_declare("desc", -1.0)


@function(f"{_SORTABLE}, int -> int")
def rank(x: Array, place: int) -> int:
    chosen = segment(x, place, 1)[0]
    return total(len(x), lambda k: 1 if x[k] < chosen else 0)


def _interpolate(ascending: Array, p: float) -> float:
    require_probability(p)
    place = (len(ascending) - 1) * p
    below = int(place)
    share = place - below
    if share == 0.0:
        return ascending[below]
    return (1.0 - share) * ascending[below] + share * ascending[below + 1]


@function(
    "data vector|row_vector|real[], data real -> real",
    "data vector|row_vector|real[], data real[] -> real[]",
)
def quantile(x: Array, p: Any) -> Any:
    checks.not_empty(x)
    ascending = sort_asc(x)
    if isinstance(p, float):
        return _interpolate(ascending, p)
    out = empty(len(p))
    for k in range(len(p)):
        out[k] = _interpolate(ascending, p[k])
    return out
