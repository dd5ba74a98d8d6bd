"""Better forms of calls. Each has the same value, or keeps digits that the original would lose."""

from instan.ir.algebra import div, make, mul, neg
from instan.ir.builder import Builder
from instan.ir.expr import Expr
from instan.ir.maths import log
from instan.ir.reader import call
from instan.library.containers.reductions import root
from instan.library.scalar.elementary import pow
from instan.library.scalar.gaussian import Phi, log_Phi
from instan.library.scalar.logistic import inv_logit, log1m, log_inv_logit

# For a cdf that is symmetric about zero, log(cdf(x)) stays finite far into the tail, and
# log1m(cdf(x)) is the same at -x.
_LOG_CDFS = {inv_logit: log_inv_logit, Phi: log_Phi}


def improve(e: Expr) -> Expr | None:
    function, first = e.value.function, e.args[0] if e.args else e
    if function in (log, log1m) and first.op == "call" and first.value.function in _LOG_CDFS:
        x = first.args[0] if function is log else neg(first.args[0])
        return call(Builder(), _LOG_CDFS[first.value.function], x)
    if function is pow and e.args[1].op == "const":
        return _power(first, e.args[1].value)
    return None


def _power(x: Expr, exponent: float) -> Expr | None:
    if exponent in (-2, -1, -0.5):
        power = make("sqrt", x) if exponent == -0.5 else _power(x, -exponent)
        return None if power is None else div(1.0, power)
    square = mul(x, x)
    if exponent == 0.5:
        return call(Builder(), root, x)
    return {1: x, 2: square, 3: mul(square, x), 4: mul(square, square)}.get(exponent)  # type: ignore[call-overload]
