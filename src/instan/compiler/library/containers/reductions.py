"""Sums, extremes, moments and other summaries of containers."""

from collections.abc import Callable
from math import inf
from typing import Any

from instan.compiler.ir.maths import exp, log
from instan.compiler.ir.subset import Array, detach, empty, sqrt, tabulate, tiny, total
from instan.compiler.library.containers import checks
from instan.compiler.library.containers.shapes import row_major
from instan.compiler.library.declare import function
from instan.compiler.library.scalar import logistic

_REALS = "vector|row_vector|matrix|real[] -> real"
_SEQUENCE = "vector|row_vector|real[]"


def sum_of(x: Array, term: Callable[[Any], Any]) -> Any:
    if x.ndim == 1:
        return total(len(x), lambda k: term(x[k]))
    return total(len(x), lambda k: sum_of(x[k], term))


def fold(x: Array, start: Any, combine: Callable[[Any, Any], Any]) -> Any:
    result = start
    for k in range(len(x)):
        result = combine(result, x[k]) if x.ndim == 1 else fold(x[k], result, combine)
    return result


@function(_REALS, "int[] -> int")
def sum_(x: Array) -> Any:
    return sum_of(x, lambda value: value)


@function(_REALS, "int[] -> int")
def prod(x: Array) -> Any:
    return fold(x, 1.0 if x.dtype == float else 1, lambda a, b: a * b)  # noqa: E721


def _extreme(x: Array, of_none: float, beats: Callable[[Any, Any], Any]) -> Any:
    """A NaN anywhere is the result."""
    if x.dtype == float:  # noqa: E721
        start = of_none
    else:
        checks.not_empty(x)
        start = x[0]
    return fold(x, start, lambda best, new: new if beats(new, best) or new != new else best)


@function(_REALS, "int[] -> int")
def max_(x: Array) -> Any:
    return _extreme(x, -inf, lambda a, b: a > b)


@function(_REALS, "int[] -> int")
def min_(x: Array) -> Any:
    return _extreme(x, inf, lambda a, b: a < b)


@function(_REALS)
def mean(x: Array) -> float:
    checks.not_empty(x)
    return sum_(x) / x.size


@function(_REALS)
def variance(x: Array) -> float:
    centre = mean(x)
    return sum_of(x, lambda value: (value - centre) ** 2) / max(x.size - 1, 1)


@function(_REALS)
def sd(x: Array) -> float:
    return sqrt(variance(x))


@function("vector|row_vector -> real")
def dot_self(x: Array) -> float:
    return sum_of(x, lambda value: value * value)


@function(f"{_SEQUENCE} -> real")
def norm1(x: Array) -> float:
    return sum_of(x, lambda value: abs(value))


@function(f"{_SEQUENCE} -> real")
def norm2(x: Array) -> float:
    return sqrt(dot_self(x))


@function("vector|row_vector, vector|row_vector -> real", "real, real -> real")
def squared_distance(a: Any, b: Any) -> float:
    if isinstance(a, float):
        return (a - b) ** 2
    checks.same_shape(a, b)
    return total(len(a), lambda k: (a[k] - b[k]) ** 2)


@function("vector|row_vector, vector|row_vector -> real")
def distance(a: Array, b: Array) -> float:
    return sqrt(squared_distance(a, b))


@function(f"V -> V where V = {_SEQUENCE}|int[]")
def cumulative_sum(x: Array) -> Array:
    out = empty(len(x), x.dtype)
    running = 0.0 if x.dtype == float else 0  # noqa: E721
    for k in range(len(x)):
        running += x[k]
        out[k] = running
    return out


def peak(x: Array) -> float:
    """What to subtract from `x` before `exp`. It cancels, so it has no derivative."""
    largest = fold(x, -inf, lambda best, new: max(best, detach(new)))
    return largest if abs(largest) < inf else 0.0


@function(_REALS)
def log_sum_exp(x: Array) -> float:
    if x.ndim == 1 and tiny(len(x)) and len(x) == 2:
        return logistic.log_sum_exp(x[0], x[1])
    stored = row_major(x).copy()
    shift = peak(stored)
    return shift + log(sum_of(stored, lambda value: exp(value - shift)))


def normalise(x: Array) -> tuple[Array, float]:
    """The softmax of a vector, and its `log_sum_exp`, from one `exp` for each element."""
    stored = x.copy()
    shift = peak(stored)
    weights = tabulate(len(x), lambda k: exp(float(stored[k]) - shift)).copy()
    mass = sum_(weights)
    return tabulate(len(x), lambda k: weights[k] / mass), shift + log(mass)


def _by_row(x: Array, change: Callable[[Array], Array]) -> Array:
    if x.ndim == 1:
        return change(x)
    out = empty(x.shape)
    for i in range(len(x)):
        out[i] = change(x[i])
    return out


def _less_log_sum_exp(x: Array) -> Array:
    stored = x.copy()
    mass = log_sum_exp(stored)
    return tabulate(len(x), lambda k: stored[k] - mass)


_VECTORS = "V -> V where V = vector|row_vector|vector[]|row_vector[]"


@function(_VECTORS)
def softmax(x: Array) -> Array:
    return _by_row(x, lambda row: normalise(row)[0])


@function(_VECTORS)
def log_softmax(x: Array) -> Array:
    return _by_row(x, _less_log_sum_exp)


@function(f"{_SEQUENCE}, {_SEQUENCE}|vector[]|row_vector[] -> real")
def log_mix(weights: Array, densities: Array) -> float:
    """An array of vectors holds one mixture for each observation, and gives their sum."""
    checks.same_size(len(weights), densities.shape[-1], "the numbers of weights and of densities")
    checks.each(weights, lambda p: p >= 0.0 and p <= 1.0, "between 0 and 1", "the weights ")
    logs = tabulate(len(weights), lambda k: log(float(weights[k]))).copy()

    def mix(row: Array) -> float:
        return log_sum_exp(tabulate(len(logs), lambda k: logs[k] + row[k]))

    if densities.ndim == 1:
        return mix(densities)
    result = 0.0
    for n in range(len(densities)):
        result += mix(densities[n])
    return result
