"""Roots of systems of equations, by Newton's method with Levenberg's damping where it fails."""

from collections.abc import Callable
from math import inf
from typing import Any

from instan.compiler.ir.subset import Array, detach, empty, require, tabulate
from instan.compiler.library.containers import checks
from instan.compiler.library.containers.building import add_diag
from instan.compiler.library.containers.dense import added, dot
from instan.compiler.library.containers.division import inverse, solve
from instan.compiler.library.containers.products import crossprod, multiply, trace
from instan.compiler.library.containers.reductions import norm2
from instan.compiler.library.declare import function
from instan.compiler.library.solvers.numerics import (
    check_tolerance,
    detached,
    linearise,
    same_size_as,
)

System = Callable[[Array], Array]

_HALVINGS, _DAMPINGS = 12, 30


def _direction(x: Array, value: Array, jacobian: Array, attempt: int) -> Array:
    """Newton's step; then ever less of it; then steps that turn towards steepest descent."""
    if attempt < _HALVINGS:
        step = solve(jacobian, value)
        trusted = 1.0 / max(norm2(step) / (1.0 + norm2(x)), 1.0)
        share = 1.0 if attempt == 0 else 2.0 * trusted / (1 << attempt)
        return tabulate(len(step), lambda i: share * step[i]).copy()
    normal = crossprod(jacobian)
    damping = 1e-8 * (1 << 2 * (attempt - _HALVINGS)) * trace(normal)
    return solve(add_diag(normal, damping), multiply(value, jacobian)).copy()


def _descend(system: System, x: Array, value: Array, jacobian: Array, attempts: int) -> bool:
    """Move `x` to where the system is nearer zero, if one of the attempts finds such a place."""
    for attempt in range(attempts):
        step = _direction(x, value, jacobian, attempt)
        trial = added(x, -1.0, step)
        # A whole step may land far away on a plateau, so it has to gain much.
        goal = norm2(value) * (0.5 if attempt == 0 else 1.0)
        if norm2(trial) < inf and norm2(system(trial)) < goal:
            x[:] = trial
            return True
    return False


def _root(f: Any, guess: Array, tolerance: float, max_steps: float, rest: Any) -> Array:
    check_tolerance(tolerance)
    x = detached(guess)
    checks.finite(x, "the guess ")

    def system(given: Any) -> System:
        what = "the numbers of equations and of unknowns"
        return lambda point: same_size_as(x, f(point, *given), what)

    trial = system(detached(rest))
    typical = min(norm2(x), 1.0) if norm2(x) > 0.0 else 1.0
    slopes = empty((len(x), len(x)))
    miss, steps, moving = 0.0, 0, True
    while moving:
        value, jacobian = linearise(trial, x, typical)
        slopes[:, :] = jacobian
        miss = norm2(value)
        # Within the tolerance, full steps go on for as long as they gain digits.
        attempts = 1 if miss <= tolerance else _HALVINGS + _DAMPINGS
        moving = steps < max_steps and _descend(trial, x, value, jacobian, attempts)
        steps += 1
    message = "found no root: after {} steps the equations miss zero by {}, more than {}"
    require(miss <= tolerance, message, steps, miss, tolerance)

    # A Newton step has the root's derivative. The second removes the finite differences' error.
    newton, root = inverse(slopes), x.copy()
    for _ in range(2):
        value = system(rest)(root).copy()
        for i in range(len(x)):
            step = dot(newton[i], value)
            root[i] -= step - detach(step)
    return root


_NEW = "function(vector, ... -> vector), vector"
_OLD = (
    "function(vector, vector, data real[], data int[] -> vector), "
    "vector, vector, data real[], data int[]"
)


def _declare(new: str, old: str, max_steps: int) -> None:
    """The first control, a tolerance on steps, is always met: the search ends at full precision."""

    @function(f"{_NEW}, ... -> vector", name=new)
    @function(f"{_OLD} -> vector", name=old)
    def plain(f: Any, guess: Array, *rest: Any) -> Array:
        return _root(f, guess, 1e-6, max_steps, rest)

    @function(f"{_NEW}, data real, data real, data int, ... -> vector", name=f"{new}_tol")
    def controlled(f: Any, guess: Array, *rest: Any) -> Array:
        return _root(f, guess, rest[1], rest[2], rest[3:])

    @function(f"{_OLD}, data real, data real, data real -> vector", name=old)
    def controlled_last(f: Any, guess: Array, *rest: Any) -> Array:
        return _root(f, guess, rest[4], rest[5], rest[:3])


_declare("solve_newton", "algebra_solver_newton", 200)
_declare("solve_powell", "algebra_solver", 1000)
