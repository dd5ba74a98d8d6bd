"""Steps of the Runge-Kutta pair of Dormand and Prince (1980), of orders 5 and 4."""

from collections.abc import Callable
from typing import Any

from instan.compiler.ir.subset import Array, detach, empty, tabulate, tiny, total
from instan.compiler.library.containers.dense import dot
from instan.compiler.library.containers.shapes import listed
from instan.compiler.library.solvers.numerics import detached

Rate = Callable[[float, Array], Array]
# Takes a time and a step, and returns the error in tolerances. At 1 or less it moves the state.
Stepper = Callable[[float, float], float]

# For each stage, its share of the step and then the weights of the slopes before it.
_STAGES = (
    (1 / 5, 1 / 5),
    (3 / 10, 3 / 40, 9 / 40),
    (4 / 5, 44 / 45, -56 / 15, 32 / 9),
    (8 / 9, 19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (1.0, 9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (1.0, 35 / 384, 0.0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)
_ERROR = (71 / 57600, 0.0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)
# Stan holds the derivatives to the tolerance too. This margin makes ours about as exact.
_MARGIN = 0.1
_PADDED = tuple(x for stage in _STAGES for x in (*stage, *[0.0] * (7 - len(stage))))


def _combined(start: Array, h: float, weights: tuple[float, ...], slopes: Any) -> Array:
    """The newest slope is added last, so that the rest need not wait for it."""
    if len(weights) == 0:
        return start
    before, weight, slope = (
        _combined(start, h, weights[:-1], slopes),
        weights[-1],
        slopes[len(weights) - 1],
    )
    return (
        before
        if weight == 0.0
        else tabulate(len(start), lambda i: before[i] + h * weight * slope[i])
    )


def _unrolled(rate: Rate, t: float, h: float, y: Array, slope: Array) -> tuple[Array, Array, Array]:
    slopes: tuple[Array, ...] = (slope,)
    for stage in _STAGES:
        point = _combined(y, h, stage[1:], slopes).copy()
        slopes = (*slopes, rate(t + stage[0] * h, point).copy())
    return point, slopes[-1], _combined(tabulate(len(y), lambda i: 0.0), h, _ERROR, slopes)


def _looped(rate: Rate, t: float, h: float, y: Array, slope: Array) -> tuple[Array, Array, Array]:
    table, weights = listed(_PADDED, float), listed(_ERROR, float)
    points, slopes = empty((7, len(y))), empty((7, len(y)))
    slopes[0] = slope
    for s in range(1, 7):
        stage = table[7 * (s - 1) : 7 * s]
        for i in range(len(y)):
            points[s, i] = y[i] + h * dot(stage[1 : s + 1], slopes[:, i])
        slopes[s] = rate(t + stage[0] * h, points[s])
    return points[6], slopes[6], tabulate(len(y), lambda i: h * dot(weights, slopes[:, i]))


def in_tolerances(error: Array, old: Array, new: Array, relative: float, absolute: float) -> float:
    """The length of an error whose elements are each measured in their own tolerance, squared."""
    return total(
        len(error),
        lambda i: (error[i] / (absolute + relative * max(abs(old[i]), abs(new[i])))) ** 2,
    )


def stepper(
    rate: Rate, trial_rate: Rate, start: float, y: Array, relative: float, absolute: float
) -> Stepper:
    slope = rate(start, y).copy()
    stages = _unrolled if tiny(len(y)) else _looped

    def attempt(t: float, h: float) -> float:
        old = detached(y)
        new, _, error = stages(trial_rate, detach(t), detach(h), old, detached(slope))
        size = in_tolerances(error, old, new, _MARGIN * relative, _MARGIN * absolute)
        if size <= 1.0:
            point, last, _ = stages(rate, t, h, y.copy(), slope.copy())
            y[:] = point
            slope[:] = last
        return size

    return attempt
