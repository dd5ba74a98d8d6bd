"""Ordinary differential equations, under each of Stan's interfaces.

The gradient is that of the steps taken, whose sizes carry no derivative.
"""

from collections.abc import Callable
from math import inf
from typing import Any

from instan.compiler.ir.subset import Array, bits, detach, empty, floor, from_bits, require
from instan.compiler.library.containers import checks
from instan.compiler.library.containers.reductions import min_
from instan.compiler.library.declare import function
from instan.compiler.library.solvers import explicit, implicit
from instan.compiler.library.solvers.numerics import check_tolerance, detached, same_size_as

Method = Callable[..., explicit.Stepper]
# The relative and the absolute tolerance, and the most steps between two times.
Controls = tuple[float, float, float]

_ONE = bits(1.0)
# A state at rest shows no error at any step size, while its derivatives may still be moving.
_STEPS_AT_REST = 128


def _growth(squared_error: float) -> float:
    """0.9 over about the fifth root of the error: a float's bits are close to its logarithm."""
    bounded = max(squared_error, 1e-8) if squared_error < 1e6 else 1e6
    return 0.9 * from_bits(_ONE + _ONE // 10 - bits(bounded) // 10)


def _integrate(
    method: Method, f: Any, y0: Array, t0: float, ts: Array, controls: Controls, rest: Any
) -> Array:
    relative, absolute, max_steps = controls
    check_tolerance(relative)
    check_tolerance(absolute)
    y, times = y0.copy(), ts.copy()
    checks.not_empty(y)
    checks.not_empty(times)
    checks.finite(y, "the initial state ")
    checks.finite(times, "the times ")
    message = "the initial time is {}, but must be finite and before the first time, {}"
    require(t0 > -inf and t0 < times[0], message, t0, times[0])
    for k in range(1, len(times)):
        message = "the times must not fall, but {} follows {}"
        require(times[k] >= times[k - 1], message, times[k], times[k - 1])

    def rate(given: Any) -> explicit.Rate:
        what = "the sizes of the derivative and of the state"
        return lambda t, state: same_size_as(y, f(t, state, *given), what)

    attempt = method(rate(rest), rate(detached(rest)), t0, y, relative, absolute)
    states = empty((len(times), len(y)))
    cautious = detach(times[len(times) - 1] - t0) / _STEPS_AT_REST
    start, step = t0, cautious
    for k in range(len(times)):
        # Steps are fixed shares of the span, and so follow its ends if those are parameters.
        span = times[k] - start
        length, done, taken = detach(span), 0.0, 0
        while done < 1.0:
            pieces = floor((1.0 - done) * length / step) + 1.0
            share = (1.0 - done) / pieces
            require(taken < max_steps, "did not reach time {} in {} steps", times[k], taken)
            message = "cannot get past time {}, where the solution is not smooth or not finite"
            require(done + share > done and pieces < 1e100, message, start + done * span)
            error = attempt(start + done * span, share * span)
            growth, resting = _growth(error), error < 1e-24
            if error <= 1.0:
                done = 1.0 if pieces == 1.0 else done + share
                taken += 0 if resting else 1
            else:
                growth = min(growth, 0.9)
                require(length > 0.0, "the derivative is not finite at time {}", start)
            proposed = growth * share * length
            step = proposed if growth < 1.0 else max(step, proposed)
            step = min(step, cautious) if resting else step
        states[k] = y
        start = times[k]
    return states


_NEW = "function(real, vector, ... -> vector), vector, real, real[]"
_OLD = (
    "function(real, real[], real[], data real[], data int[] -> real[]), "
    "real[], real, real[], real[], data real[], data int[]"
)


def _declare(new: str, old: tuple[str, ...], method: Method, defaults: Controls) -> None:
    @function(f"{_NEW}, ... -> vector[]", name=new)
    def plain(f: Any, y0: Array, t0: float, ts: Array, *rest: Any) -> Array:
        return _integrate(method, f, y0, t0, ts, defaults, rest)

    @function(f"{_NEW}, data real, data real, data int, ... -> vector[]", name=f"{new}_tol")
    def controlled(f: Any, y0: Array, t0: float, ts: Array, *rest: Any) -> Array:
        return _integrate(method, f, y0, t0, ts, rest[:3], rest[3:])

    def on_arrays(f: Any, y0: Array, t0: float, ts: Array, *rest: Any) -> Array:
        return _integrate(method, f, y0, t0, ts, rest[3:] if len(rest) > 3 else defaults, rest[:3])

    for name in old:
        forms = f"{_OLD} -> real[][]", f"{_OLD}, data real, data real, data real -> real[][]"
        function(*forms, name=name)(on_arrays)


_declare("ode_rk45", ("integrate_ode", "integrate_ode_rk45"), explicit.stepper, (1e-6, 1e-6, 1e6))
_declare("ode_ckrk", (), explicit.stepper, (1e-6, 1e-6, 1e6))
_declare("ode_adams", ("integrate_ode_adams",), explicit.stepper, (1e-10, 1e-10, 1e8))
_declare("ode_bdf", ("integrate_ode_bdf",), implicit.stepper, (1e-10, 1e-10, 1e8))


@function(
    f"{_NEW}, data real, data vector, data real, data vector, data real, data real, "
    "data int, data int, data int, data int, data int, ... -> vector[]"
)
def ode_adjoint_tol_ctl(f: Any, y0: Array, t0: float, ts: Array, *rest: Any) -> Array:
    """Solved as by `ode_bdf_tol`, with the forward tolerances. The other controls do not apply."""
    controls = rest[0], min_(rest[1]), rest[6]
    return _integrate(implicit.stepper, f, y0, t0, ts, controls, rest[11:])
