"""The time at which a drifting Wiener process first meets the upper of two boundaries.

The boundaries are `a` apart. The process starts a share `w` of the way up, after a delay `t0`,
and drifts at `v`. In the full model the drift is normal with scale `sv`, the start is uniform
over a width `sw`, and the delay is uniform from `t0` to `t0 + st0`. Densities and cdfs are not
normalised: the rest of the mass belongs to the lower boundary. Stan's optional last argument, a
precision for derivatives, has no effect.
"""

from collections.abc import Callable
from math import inf, pi
from typing import Any

from instan.compiler.ir.maths import exp, log, log1p
from instan.compiler.ir.subset import Array, detach, insist, require, total
from instan.compiler.library.declare import distribution, function
from instan.compiler.library.domains import finite, positive, positive_finite, proportion
from instan.compiler.library.scalar.elementary import LOG_PI, sin, square
from instan.compiler.library.scalar.gaussian import LOG_SQRT_2PI
from instan.compiler.library.scalar.logistic import log_sum_exp
from instan.compiler.library.scalar.series import node
from instan.compiler.library.univariate.terms import log_sum, together

_TIME_NODES, _START_NODES = 161, 35


def _log_standard(t: float, gap: float) -> float:
    """The density with no drift and a = 1, by the two series of Navarro and Fuss (2009)."""
    if t < 0.5:
        series = gap
        for image in (-2.0, 2.0, -4.0, 4.0, -6.0, 6.0):
            series += (gap + image) * exp(-image * (gap + 0.5 * image) / t)
        return log(series) - 0.5 * gap * gap / t - 1.5 * log(t) - LOG_SQRT_2PI
    series, decay = sin(pi * gap), -0.5 * pi * pi * t
    for k in (2.0, 3.0, 4.0):
        series += k * sin(k * pi * gap) * exp((k * k - 1.0) * decay)
    return log(series) + decay + LOG_PI


def _log_density(t: float, a: float, w: float, v: float, sv: float) -> float:
    distance, spread = a * (1.0 - w), sv * sv * t
    drift = (square(distance * sv) + v * (2.0 * distance - v * t)) / (2.0 * (1.0 + spread))
    return _log_standard(t / (a * a), 1.0 - w) - 2.0 * log(a) + drift - 0.5 * log1p(spread)


def _log_integral(log_f: Callable[[float], float], low: float, width: float, nodes: int) -> float:
    def log_term(k: int) -> float:
        u, weight = node(k, nodes)
        return log(weight) + log_f(low + width * u)

    return log_sum(nodes, log_term) + log(width)


def _log_mixed(t: float, a: float, w: float, v: float, sv: float, sw: float) -> float:
    """The density of the time after the delay, averaged over the start."""

    def log_term(k: int) -> float:
        u, weight = node(k, _START_NODES) if sw > 0.0 else (0.5, 1.0)
        return log(weight) + _log_density(t, a, w + sw * (u - 0.5), v, sv)

    return log_sum(_START_NODES if sw > 0 else 1, log_term)


@distribution("wiener", y=positive, a=positive_finite, t0=positive_finite, w=proportion, v=finite)
class Wiener:
    """First passage with boundary separation a, delay t0, bias w and drift v."""

    @staticmethod
    def check(y: float, t0: float) -> None:
        require(y > t0, "the time is {}, but must be above the non-decision time, {}", y, t0)

    @staticmethod
    def lpdf(y: float, a: float, t0: float, w: float, v: float) -> float:
        return together(_log_density(y - t0, a, w, v, 0.0))


def _full(
    method: str, y: float, a: float, t0: float, w: float, v: float, sv: float, sw: float, st0: float
) -> float:
    Wiener.check(y, t0)
    valid = a > 0.0 and t0 >= 0.0 and sv >= 0.0 and sw >= 0.0 and st0 >= 0.0
    require(valid, "wiener needs a positive separation, and no negative delay or spread")
    inside = w > 0.5 * sw and w < 1.0 - 0.5 * sw
    require(inside, "the start is {} with a width of {}, but must stay between 0 and 1", w, sw)
    t = y - t0
    # A process that takes less than `sure` is over by y whatever its delay.
    sure = max(t - st0, 0.0)

    def log_f(s: float) -> float:
        return _log_mixed(s, a, w, v, sv, sw)

    if method == "lpdf":
        return _log_integral(log_f, sure, t - sure, _TIME_NODES) - log(st0) if st0 > 0 else log_f(t)
    # Over this much time, even the slowest process's density falls by exp(-40).
    horizon = detach(8.5 * a * a)
    if method == "lcdf":
        certain = _log_integral(log_f, 0.0, min(sure, horizon), _TIME_NODES) if sure > 0 else -inf
    else:
        certain = _log_integral(log_f, t, horizon, _TIME_NODES)
    if st0 == 0.0:
        return certain

    def log_weighted(s: float) -> float:
        chance = max(t - s if method == "lcdf" else s - (t - st0), 1e-300) / st0
        return log(chance) + log_f(s)

    return log_sum_exp(certain, _log_integral(log_weighted, sure, t - sure, _TIME_NODES))


def _row(columns: tuple[Array, ...], i: int) -> tuple[Any, ...]:
    return (columns[0][i], *_row(columns[1:], i)) if len(columns) > 0 else ()


def _declare(name: str, method: str, count: int) -> None:
    """The forms with `count` arguments, all reals or all vectors, and an optional precision."""
    absent = (0.0,) * (8 - count)

    def signatures(type: str) -> list[str]:
        listed = ", ".join([type] * count)
        return [f"{listed} -> real", f"{listed}, data real -> real"]

    @function(*signatures("real"), name=name)
    def single(*values: float) -> float:
        return _full(method, *values[:count], *absent)

    @function(*signatures("vector"), name=name)
    def summed(*columns: Array) -> float:
        rows = len(columns[0])
        for column in columns[1:count]:
            insist(len(column) == rows, "vectors of sizes {} and {} differ", rows, len(column))
        return total(rows, lambda i: single(*_row(columns[:count], i)))


for _count in (6, 8):
    _declare("wiener_lpdf", "lpdf", _count)
for _count in (5, 8):
    _declare("wiener_lcdf_unnorm", "lcdf", _count)
    _declare("wiener_lccdf_unnorm", "lccdf", _count)
