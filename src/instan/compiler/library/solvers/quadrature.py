"""Integrals of one variable, by the double exponential rules of Takahasi and Mori (1974)."""

from collections.abc import Callable
from math import inf, nan, pi
from typing import Any

from instan.compiler.ir.maths import exp
from instan.compiler.ir.subset import detach, require, zeros
from instan.compiler.library.declare import function
from instan.compiler.library.solvers.numerics import detached

# From the transformed variable to the point that it stands for, and the weighted integrand there.
Term = Callable[[float], tuple[float, float]]
# The relative and the absolute tolerance, and the most refinements.
Controls = tuple[float, float, int]

_DEFAULT_TOLERANCE = 2.0**-26
_MIN_LEVELS, _MAX_LEVELS = 4, 15
# Nodes past the first bound are in the tails. Past the second, their weights would underflow.
_TAIL, _REACH = 2.0, 6.0


def _node(t: float, a: float, b: float) -> tuple[float, float, float]:
    """The point that `t` maps to, its distance from the nearer limit, and its weight.

    At most one limit is infinite, and the distance is then NaN, as in Stan.
    """
    growth = exp(abs(t))
    sinh, cosh = 0.5 * (growth - 1.0 / growth), 0.5 * (growth + 1.0 / growth)
    if a == -inf or b == inf:
        gap = exp(0.5 * pi * (sinh if t > 0.0 else -sinh))
        return a + gap if b == inf else b - gap, nan, 0.5 * pi * cosh * gap
    odds = exp(-pi * sinh)
    gap = (b - a) * (odds / (1.0 + odds))
    weight = gap * (pi * cosh / (1.0 + odds))
    return (b - gap, gap, weight) if t > 0.0 else (a + gap, -gap, weight)


def _term(f: Any, a: float, b: float, rest: tuple[Any, ...]) -> Term:
    def term(t: float) -> tuple[float, float]:
        x, complement, weight = _node(t, a, b)
        return x, weight * f(x, complement, *rest)

    return term


def _piece(term: Term, trial: Term, controls: Controls) -> float:
    """The trapezium rule in `t`. Each level halves the spacing of the nodes."""
    relative, absolute, levels = controls
    reach = zeros(2)
    reach[:] = _REACH
    area, mass, error, spacing, level = 0.0, 0.0, inf, 1.0, 0
    while level < _MIN_LEVELS or error > relative * mass * 2.0 * spacing + absolute:
        message = "the integral did not converge: its error is still about {}"
        require(level <= max(levels, _MIN_LEVELS), message, error)
        before, side = detach(area), 0
        while side < 2:  # not unrolled, so that the user's function is inlined less often
            t = 0.0 if level == 0 and side == 0 else spacing
            while t < reach[side]:
                x, value = trial(t if side == 0 else -t)
                size = abs(value)
                require(size < inf or t > _TAIL, "the integrand is not finite at {}", x)
                # Far out, a vanishing term may overflow on the way, or its derivative may.
                if t <= _TAIL or (size >= 1e-18 * mass * spacing and size < inf):
                    area += term(t if side == 0 else -t)[1]
                    mass += size
                elif level == 0:
                    reach[side] = t
                t += 1.0 if level == 0 else 2.0 * spacing
            side += 1
        error = abs(detach(area) - 2.0 * before) * spacing
        spacing *= 0.5
        level += 1
    return area * 2.0 * spacing


def _integral(f: Any, a: float, b: float, controls: Controls, rest: tuple[Any, ...]) -> float:
    require(a <= b, "the lower limit {} must not be above the upper limit {}", a, b)
    require(a < inf and b > -inf, "the limits cannot both be {}", a)
    relative, absolute, _ = controls
    valid = relative >= 0.0 and absolute >= 0.0
    require(valid, "the tolerances are {} and {}, but must be zero or more", relative, absolute)
    # Like Stan, split at zero, where integrands often have a kink.
    pieces = 2 if a < 0.0 and b > 0.0 else 1
    result, piece, fixed = 0.0, 0, detached(rest)
    while piece < pieces:
        low, high = a if piece == 0 else 0.0, b if piece == pieces - 1 else 0.0
        result += _piece(
            _term(f, low, high, rest), _term(f, detach(low), detach(high), fixed), controls
        )
        piece += 1
    return result


_OLD = (
    "function(real, real, real[], data real[], data int[] -> real), "
    "real, real, real[], data real[], data int[]"
)
_NEW = "function(real, real, ... -> real), real, real"


@function(f"{_OLD} -> real", f"{_OLD}, data real -> real")
def integrate_1d(f: Any, a: float, b: float, *rest: Any) -> float:
    relative = rest[3] if len(rest) > 3 else _DEFAULT_TOLERANCE
    return _integral(f, a, b, (relative, 0.0, _MAX_LEVELS), rest[:3])


@function(f"{_NEW}, ... -> real")
def integrate_1d_double_exponential(f: Any, a: float, b: float, *rest: Any) -> float:
    return _integral(f, a, b, (_DEFAULT_TOLERANCE, 0.0, _MAX_LEVELS), rest)


@function(f"{_NEW}, data real, data real, data int, ... -> real")
def integrate_1d_double_exponential_tol(f: Any, a: float, b: float, *rest: Any) -> float:
    return _integral(f, a, b, rest[:3], rest[3:])


@function(f"{_NEW}, ... -> real")
def integrate_1d_gauss_kronrod(f: Any, a: float, b: float, *rest: Any) -> float:
    """Computed by the double exponential rule, to the same tolerance."""
    return integrate_1d_double_exponential(f, a, b, *rest)


@function(f"{_NEW}, data real, data real, data int, ... -> real")
def integrate_1d_gauss_kronrod_tol(f: Any, a: float, b: float, *rest: Any) -> float:
    """Computed by the double exponential rule, to the same tolerances and with its own depth."""
    return _integral(f, a, b, (rest[0], rest[1], _MAX_LEVELS), rest[3:])
