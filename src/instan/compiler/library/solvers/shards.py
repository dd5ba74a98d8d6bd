"""Functions that Stan can spread over threads. Here they are loops, which `pieces` shares out."""

from typing import Any

from instan.compiler.ir.subset import Array, empty, insist, require
from instan.compiler.library.containers import checks
from instan.compiler.library.containers.shapes import size
from instan.compiler.library.declare import function

_REDUCTION = "function(T[], int, int, ... -> real), T[], int, ... -> real"


@function(_REDUCTION, name="reduce_sum_static")
@function(_REDUCTION)
def reduce_sum(f: Any, items: Any, grain: int, *rest: Any) -> float:
    """All items form one slice."""
    require(grain > 0, "the grain size is {}, but must be positive", grain)
    return f(items, 1, size(items), *rest) if size(items) > 0 else 0.0


@function(
    "function(vector, vector, data real[], data int[] -> vector), "
    "vector, vector[], data real[][], data int[][] -> vector"
)
def map_rect(f: Any, common: Array, own: Array, reals: Array, ints: Array) -> Array:
    """The function is called twice for each shard: first, only for the size of its result."""
    _check_shards(own, reals, ints)
    count = 0
    for j in range(len(own)):
        count += len(f(common, own[j], reals[j], ints[j]))
    out, start = empty(count), 0
    for j in range(len(own)):
        part = f(common, own[j], reals[j], ints[j])
        insist(start + len(part) <= count, "the size of a shard's result changed between calls")
        out[start : start + len(part)] = part
        start += len(part)
    return out


def sum_of_shards(f: Any, common: Array, own: Array, reals: Array, ints: Array) -> float:
    """`sum(map_rect(...))`. With no vector between them, shards are independent of each other."""
    _check_shards(own, reals, ints)
    total = 0.0
    for j in range(len(own)):
        part = f(common, own[j], reals[j], ints[j])
        for i in range(len(part)):
            total += part[i]
    return total


def _check_shards(own: Array, reals: Array, ints: Array) -> None:
    checks.same_size(len(own), len(reals), "the numbers of shards")
    checks.same_size(len(own), len(ints), "the numbers of shards")
