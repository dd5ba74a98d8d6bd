"""Steps of Radau IIA, of order 5, for stiff equations (Hairer and Wanner 1996, section IV.8)."""

import math
from math import inf

from instan.ir.maths import exp, log
from instan.ir.subset import Array, detach, empty, tabulate, total, zeros
from instan.library.containers.dense import dot
from instan.library.containers.division import inverse, solve
from instan.library.containers.shapes import listed
from instan.library.solvers.explicit import Rate, Stepper, in_tolerances
from instan.library.solvers.numerics import detached, linearise

_R = math.sqrt(6.0)
_TIMES = ((4 - _R) / 10, (4 + _R) / 10, 1.0)
_WEIGHTS = (
    *((88 - 7 * _R) / 360, (296 - 169 * _R) / 1800, (-2 + 3 * _R) / 225),
    *((296 + 169 * _R) / 1800, (88 + 7 * _R) / 360, (-2 - 3 * _R) / 225),
    *((16 - _R) / 36, (16 + _R) / 36, 1 / 9),
)
_ERROR = (-(13 + 7 * _R) / 3, (-13 + 7 * _R) / 3, -1 / 3)
# The real eigenvalue of the weights.
_GAMMA = 1 / (3 + 3 ** (2 / 3) - 3 ** (1 / 3))
_MAX_CORRECTIONS = 12


def stepper(rate: Rate, start: float, y: Array, relative: float, absolute: float) -> Stepper:
    n = len(y)
    times, weights, errors = listed(_TIMES, float), listed(_WEIGHTS, float), listed(_ERROR, float)
    # The error estimate is of order 3 only, so it overstates small errors by about this much.
    slack = max(1.0, 0.1 * exp(-log(relative) / 3.0))

    def correction(t: float, h: float, moves: Array, newton: Array) -> Array:
        """What Newton's method adds to the three stages' moves away from `y`."""
        slopes = empty((3, n))
        s = 0
        while s < 3:  # not unrolled, so that the user's function is inlined once
            move = moves[s * n : (s + 1) * n]
            slopes[s] = rate(t + times[s] * h, tabulate(n, lambda i: y[i] + move[i]).copy())  # noqa: B023
            s += 1
        misses = tabulate(
            3 * n, lambda k: h * dot(weights[k // n * 3 :][:3], slopes[:, k % n]) - moves[k]
        ).copy()
        return tabulate(3 * n, lambda k: dot(newton[k], misses)).copy()

    def newton_matrix(h: float, jacobian: Array) -> Array:
        def entry(k: int, m: int) -> float:
            return float(k == m) - h * weights[k // n * 3 + m // n] * jacobian[k % n, m % n]

        return inverse(tabulate((3 * n, 3 * n), entry))

    def settle(t: float, h: float, moves: Array, newton: Array) -> int:
        """Solve for the moves. Returns how many corrections that took, or 0 if they failed."""
        before = inf
        for count in range(1, _MAX_CORRECTIONS + 1):
            change = detached(correction(t, h, moves, newton))
            size = 0.0
            for k in range(3 * n):
                moves[k] += change[k]
                scale = absolute + max(relative, 1e-13) * abs(detach(y[k % n]) + moves[k])
                size += (change[k] / scale) ** 2
            if size <= 0.01:
                return count
            if not size < before:
                return 0
            before = size
        return 0

    def attempt(t: float, step: float) -> float:
        h, old = detach(step), detached(y)
        slope, jacobian = linearise(lambda x: rate(t, x), old, min(absolute / relative, 1.0) * 1e-3)
        newton, moves = newton_matrix(h, jacobian), zeros(3 * n)
        count = settle(t, h, moves, newton)
        if count == 0:
            return inf
        raw = tabulate(n, lambda i: h * slope[i] + total(3, lambda s: errors[s] * moves[s * n + i]))
        damping = tabulate((n, n), lambda i, j: float(i == j) / _GAMMA - h * jacobian[i, j])
        new = tabulate(n, lambda i: old[i] + moves[2 * n + i])
        size = in_tolerances(solve(damping, raw), old, new, slack * relative, slack * absolute)
        if size <= 1.0:
            # The derivatives of the moves converge as the moves did, in as many corrections.
            kept = moves.copy()
            for _ in range(max(count, 2)):
                change = correction(t, step, kept, newton)
                for k in range(3 * n):
                    kept[k] += change[k]
            for i in range(n):
                y[i] += kept[2 * n + i]
        return size

    return attempt
