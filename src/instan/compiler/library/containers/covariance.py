"""Covariance matrices of Gaussian processes."""

from collections.abc import Callable
from math import inf, pi
from typing import Any

from instan.compiler.ir.maths import exp
from instan.compiler.ir.subset import Array, require, sqrt, tabulate, total
from instan.compiler.library.containers import checks
from instan.compiler.library.containers.dense import dot
from instan.compiler.library.declare import function
from instan.compiler.library.scalar.elementary import sin


def _points(x: Array, y: Array) -> tuple[Array, Array]:
    if x.ndim == 2 and len(x) > 0 and len(y) > 0:
        checks.same_size(x.shape[1], y.shape[1], "the dimensions of the points")
    first, second = x.copy(), y.copy()
    checks.not_nan(first, "the points ")
    checks.not_nan(second, "the points ")
    return first, second


def _positive(value: float, subject: str) -> None:
    require(value > 0.0 and value < inf, subject + " is {}, but must be positive and finite", value)


def _stationary(
    x: Array, y: Array, height: float, reach: Any, correlation: Callable[[float], float]
) -> Array:
    """`correlation` takes the squared distance between two points, in units of `reach`."""
    first, second = _points(x, y)
    _positive(height, "the magnitude")
    if isinstance(reach, float):
        _positive(reach, "the length scale")
    else:
        checks.positive_finite(reach, "the length scales ")
        if len(x) > 0:
            checks.same_size(x.shape[1], len(reach), "the numbers of dimensions and length scales")

    def entry(i: int, j: int) -> float:
        if x.ndim == 1:
            gap = (first[i] - second[j]) ** 2 * (1.0 / reach**2)
        elif isinstance(reach, float):
            gap = total(x.shape[1], lambda k: (first[i, k] - second[j, k]) ** 2) * (1.0 / reach**2)
        else:
            gap = total(len(reach), lambda k: (first[i, k] - second[j, k]) ** 2 / reach[k] ** 2)
        return height**2 * correlation(gap)

    return tabulate((len(x), len(y)), entry)


def _declare(name: str, settings: str, of_points: tuple[str, ...], body: Any) -> None:
    """Each covariance is either between two sets of points or within one."""
    function(*[f"{x}, {x}, {settings} -> matrix" for x in of_points], name=name)(body)
    within = function(*[f"{x}, {settings} -> matrix" for x in of_points], name=name)
    within(lambda x, *rest: body(x, x, *rest))


def _kernel(correlation: Callable[[float], float]) -> Callable[[float], float]:
    def between(x: Array, y: Array, height: float, reach: Any) -> Array:
        return _stationary(x, y, height, reach, correlation)

    _declare(correlation.__name__, "real, real", ("real[]", "vector[]"), between)
    _declare(correlation.__name__, "real, real[]", ("vector[]",), between)
    return correlation


@_kernel
def gp_exp_quad_cov(gap: float) -> float:
    return exp(-0.5 * gap)


@_kernel
def gp_exponential_cov(gap: float) -> float:
    return exp(-sqrt(gap))


@_kernel
def gp_matern32_cov(gap: float) -> float:
    r = sqrt(3.0 * gap)
    return (1.0 + r) * exp(-r)


@_kernel
def gp_matern52_cov(gap: float) -> float:
    r = sqrt(5.0 * gap)
    return (1.0 + r + gap * (5.0 / 3.0)) * exp(-r)


def _periodic(x: Array, y: Array, height: float, reach: float, period: float) -> Array:
    _positive(reach, "the length scale")
    _positive(period, "the period")
    return _stationary(
        x, y, height, period, lambda gap: exp(-2.0 * (sin(pi * sqrt(gap)) / reach) ** 2)
    )


def _dot_product(x: Array, y: Array, offset: float) -> Array:
    first, second = _points(x, y)
    require(
        offset >= 0.0 and offset < inf, "sigma is {}, but must be finite and zero or more", offset
    )

    def entry(i: int, j: int) -> float:
        return offset**2 + (first[i] * second[j] if x.ndim == 1 else dot(first[i], second[j]))

    return tabulate((len(x), len(y)), entry)


_declare("gp_periodic_cov", "real, real, real", ("real[]", "vector[]"), _periodic)
_declare("gp_dot_prod_cov", "real", ("real[]", "vector[]"), _dot_product)
