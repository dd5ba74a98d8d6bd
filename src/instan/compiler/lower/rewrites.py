"""Better forms of calls. Each has the same value, or keeps digits that the original would lose."""

from collections.abc import Callable
from typing import Any

from instan.compiler.ir.algebra import div, make, mul, neg, select
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import Expr
from instan.compiler.ir.maths import exp, log
from instan.compiler.ir.reader import call
from instan.compiler.library.scalar.elementary import pow, smooth_pow
from instan.compiler.library.scalar.gaussian import Phi, log_Phi
from instan.compiler.library.scalar.logistic import inv_logit, log1m, log1m_inv_logit, log_inv_logit

# For a cdf that is symmetric about zero, its log and the log of its complement, which stay finite
# far into the tails. The logistic pair share their exponential.
_LOG_CDFS: dict[Any, Any] = {inv_logit: (log_inv_logit, log1m_inv_logit), Phi: (log_Phi, None)}


def improve(e: Expr, is_data: Callable[[Expr], bool]) -> Expr | None:
    if e.op == "select":
        test, (yes, no) = e.args[0], map(_log_of_cdf, e.args[1:])
        if yes and no and yes[0] is no[0]:
            return _call(_LOG_CDFS[yes[0]][0], select(test, yes[1], no[1]))
    if found := _log_of_cdf(e):
        (lower, upper), x = _LOG_CDFS[found[0]], found[1]
        return _call(upper, neg(x)) if upper and _called(e) is log1m else _call(lower, x)
    if _called(e) is log and _called(e.args[0]) is exp:
        return e.args[0].args[0]
    if _called(e) is pow:
        simple = _power(e.args[0], e.args[1].value) if e.args[1].op == "const" else None
        # On data the C library's is kept, which gives whole powers exactly.
        return _call(smooth_pow, *e.args) if simple is None and not is_data(e) else simple
    return None


def _called(e: Expr) -> Any:
    return e.value.function if e.op == "call" else None


def _call(function: Any, *args: Expr) -> Expr:
    return call(Builder(), function, *args)


def _log_of_cdf(e: Expr) -> tuple[Any, Expr] | None:
    """The cdf and the x for which `e` is log(cdf(x))."""
    if _called(e) not in (log, log1m) or _called(e.args[0]) not in _LOG_CDFS:
        return None
    x = e.args[0].args[0]
    return _called(e.args[0]), x if _called(e) is log else neg(x)


def _power(x: Expr, exponent: float) -> Expr | None:
    if exponent in (-2, -1, -0.5):
        power = make("sqrt", x) if exponent == -0.5 else _power(x, -exponent)
        return None if power is None else div(1.0, power)
    square = mul(x, x)
    if exponent == 0.5:
        return make("sqrt", x)
    return {1.0: x, 2.0: square, 3.0: mul(square, x), 4.0: mul(square, square)}.get(exponent)
