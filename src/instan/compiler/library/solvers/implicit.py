"""Steps of Radau IIA, of order 5, for stiff equations (Hairer and Wanner 1996, section IV.8)."""

import math
from math import inf

from instan.compiler.ir.maths import exp, log
from instan.compiler.ir.subset import (
    Array,
    Floats2,
    detach,
    empty,
    lanes,
    routine,
    tabulate,
    tiny,
    total,
    zeros,
)
from instan.compiler.library.containers.dense import added, dot, identity
from instan.compiler.library.containers.division import inverse, solve
from instan.compiler.library.containers.products import multiply
from instan.compiler.library.containers.shapes import listed
from instan.compiler.library.solvers.explicit import Rate, Stepper, in_tolerances
from instan.compiler.library.solvers.numerics import detached, linearise

_R = math.sqrt(6.0)
_TIMES = ((4 - _R) / 10, (4 + _R) / 10, 1.0)
_WEIGHTS = (
    *((88 - 7 * _R) / 360, (296 - 169 * _R) / 1800, (-2 + 3 * _R) / 225),
    *((296 + 169 * _R) / 1800, (88 + 7 * _R) / 360, (-2 - 3 * _R) / 225),
    *((16 - _R) / 36, (16 + _R) / 36, 1 / 9),
)
_ERROR = (-(13 + 7 * _R) / 3, (-13 + 7 * _R) / 3, -1 / 3)
# The eigenvalues of the weights: one is real, and two are `_ALPHA` +- i `_BETA`.
_GAMMA = 1 / (3 + 3 ** (2 / 3) - 3 ** (1 / 3))
_ALPHA = (12 - 81 ** (1 / 3) + 9 ** (1 / 3)) / 60
_BETA = (81 ** (1 / 3) + 9 ** (1 / 3)) * math.sqrt(3) / 60
_MAX_CORRECTIONS = 12


def _projection(s: int, r: int) -> tuple[float, float, float]:
    """An entry of the projection on the real eigenvector, and twice that on a complex one."""
    one, weight = float(s == r), _WEIGHTS[3 * s + r]
    square = sum(_WEIGHTS[3 * s + k] * _WEIGHTS[3 * k + r] for k in range(3))
    real = square - 2 * _ALPHA * weight + (_ALPHA**2 + _BETA**2) * one
    real /= (_GAMMA - _ALPHA) ** 2 + _BETA**2
    return real, one - real, (_ALPHA * (one - real) + _GAMMA * real - weight) / _BETA


_PROJECTIONS = tuple(x for s in range(3) for r in range(3) for x in _projection(s, r))


def _correction(rate: Rate, t: float, h: float, y: Array, moves: Array, newton: Array) -> Array:
    """What Newton's method adds to the three stages' moves away from `y`."""
    n, times, weights = len(y), listed(_TIMES, float), listed(_WEIGHTS, float)
    slopes, misses = empty((3, n)), empty(3 * n)
    s = 0
    while s < 3:  # not unrolled, so that the user's function is inlined once
        slopes[s] = rate(t + times[s] * h, added(y, 1.0, moves[s * n : (s + 1) * n]))
        s += 1
    for s in range(3):
        for i in range(n):
            misses[s * n + i] = h * dot(weights[3 * s : 3 * s + 3], slopes[:, i]) - moves[s * n + i]
    return multiply(newton, misses).copy()


def _invert(h: float, jacobian: Array, newton: Array, damped: Array) -> None:
    """Fill in the inverses of I - h weights (x) J, and of I - h gamma J.

    The first is a sum over the eigenvalues, whose smaller systems take a third of the work.
    """
    n, projections = len(jacobian), listed(_PROJECTIONS, float)
    damped[:, :] = inverse(added(identity(n), -h * _GAMMA, jacobian))
    system = empty((2 * n, 2 * n))
    for i in range(n):
        for j in range(n):
            slope = h * jacobian[i, j]
            system[i, j] = system[n + i, n + j] = float(i == j) - _ALPHA * slope
            system[i, n + j], system[n + i, j] = _BETA * slope, -_BETA * slope
    # The real part of the complex inverse, above the imaginary.
    parts = solve(system, identity(2 * n)[:, :n])
    for s in range(3):
        for r in range(3):
            share = projections[9 * s + 3 * r :]
            for i in range(n):
                for j in lanes(n):
                    turning = share[1] * parts[i, j] - share[2] * parts[n + i, j]
                    newton[s * n + i, r * n + j] = share[0] * damped[i, j] + turning


@routine("newton", "damped")
def _invert_apart(h: float, jacobian: Floats2, newton: Floats2, damped: Floats2) -> None:
    _invert(h, jacobian, newton, damped)


def _error(h: float, slope: Array, damped: Array, moves: Array) -> Array:
    """The gap to a formula of order 3, with its stiff parts damped."""
    n, weights = len(slope), listed(_ERROR, float)
    gap = tabulate(n, lambda i: h * slope[i] + total(3, lambda s: weights[s] * moves[s * n + i]))
    return multiply(damped, tabulate(n, lambda i: _GAMMA * gap[i]))


def stepper(
    rate: Rate, trial_rate: Rate, start: float, y: Array, relative: float, absolute: float
) -> Stepper:
    n = len(y)
    # The estimate's low order makes it overstate small errors by about this much.
    slack = max(1.0, 0.1 * exp(-log(relative) / 3.0))
    least = 1e-3 * min(absolute / relative, 1.0)

    def settle(t: float, h: float, old: Array, moves: Array, newton: Array) -> int:
        """Solve for the moves. Returns how many corrections that took, or 0 if they failed."""
        before = inf
        for count in range(_MAX_CORRECTIONS):
            change, size = _correction(trial_rate, t, h, old, moves, newton), 0.0
            for s in range(3):
                for i in range(n):
                    scale = absolute + max(relative, 1e-13) * abs(old[i] + moves[s * n + i])
                    size += (change[s * n + i] / scale) ** 2
            # The last correction is left out, so that the state is one where the rate is finite.
            if size <= 0.01 and before <= 1.0:
                return max(count, 2)
            if not size < before:
                return 0
            moves[:] = added(moves, 1.0, change)
            before = size
        return 0

    def attempt(time: float, step: float) -> float:
        t, h, old = detach(time), detach(step), detached(y)
        slope, jacobian = linearise(lambda x: trial_rate(t, x), old, least)
        newton, damped, moves = empty((3 * n, 3 * n)), empty((n, n)), zeros(3 * n)
        (_invert if tiny(3 * n) else _invert_apart)(h, jacobian, newton, damped)
        count = settle(t, h, old, moves, newton)
        if count == 0:
            return inf
        error, new = _error(h, slope, damped, moves), added(old, 1.0, moves[2 * n :])
        size = in_tolerances(error, old, new, slack * relative, slack * absolute)
        if size <= 1.0:
            # The derivatives of the moves converge as the moves did, in as many corrections.
            kept = moves.copy()
            for _ in range(count):
                change = _correction(rate, time, step, y, kept, newton)
                for k in range(3 * n):
                    kept[k] += change[k] - detach(change[k])
            y[:] = added(y, 1.0, kept[2 * n :])
        return size

    return attempt
