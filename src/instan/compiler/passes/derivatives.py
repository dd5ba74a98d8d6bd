"""The derivative of each operation, and which values have one."""

from collections.abc import Callable

from instan.compiler.ir.algebra import div, lt, make, mul, ne, neg, select
from instan.compiler.ir.expr import FLOAT, Expr, Operand, lift
from instan.compiler.ir.reader import partials_of
from instan.compiler.ir.statements import Block, Call, Read, Store, nested


def _sign(x: Expr) -> Expr:
    return select(lt(0.0, x), 1.0, select(lt(x, 0.0), -1.0, mul(x, 0.0)))


# Given the result and the operands, the partial derivative for each operand.
_RULES: dict[str, Callable[..., tuple[Operand, ...]]] = {
    "add": lambda y, a, b: (1.0, 1.0),
    "sub": lambda y, a, b: (1.0, -1.0),
    "neg": lambda y, a: (-1.0,),
    "mul": lambda y, a, b: (b, a),
    "fma": lambda y, a, b, c: (b, a, 1.0),
    "div": lambda y, a, b: (div(1.0, b), neg(mul(y, div(1.0, b)))),
    # A vertical tangent counts as level, as in Stan: what is under the root has mostly underflowed.
    "sqrt": lambda y, a: (select(ne(y, 0.0), div(0.5, y), 0.0),),
    "abs": lambda y, a: (_sign(a),),
    "copysign": lambda y, a, b: (mul(_sign(a), make("copysign", 1.0, b)), 0.0),
}


def partials(e: Expr) -> list[Expr]:
    return partials_of(e) if e.op == "call" else [lift(x) for x in _RULES[e.op](e, *e.args)]


def absorbs(e: Expr, operand: Expr) -> bool:
    """Whether `e` can be finite where its operand is infinite, as `exp(x)` and `1 / x` can."""
    if e.op == "call":
        return e.value.c_name not in ("log", "log1p")
    return e.op == "div" and operand is e.args[1]


def is_finite(e: Expr, depth: int = 3) -> bool:
    """Whether it is plainly so: a little arithmetic on integers and moderate constants."""
    if e.op == "const":
        return abs(e.value) < 1e30
    if depth and e.op in ("add", "sub", "mul", "neg"):
        return all(is_finite(arg, depth - 1) for arg in e.args)
    return e.op == "to_float"


class Activity:
    """Which values and buffers depend smoothly on the inputs, anywhere in a block."""

    def __init__(self, block: Block, inputs: set[Expr]) -> None:
        self.inputs = inputs
        self.active: set[Expr] = set(inputs)
        statements, size = list(nested(block)) if inputs else [], -1
        while size != len(self.active):
            size = len(self.active)
            self.answers: dict[Expr, bool] = {}
            for s in statements:
                if isinstance(s, Read) and s.result.type == FLOAT and s.buffer in self.active:
                    self.active.add(s.result)
                elif isinstance(s, Store) and self.of(s.value):
                    self.active.add(s.buffer)
                elif isinstance(s, Call) and self.passes_through(s):
                    self.active.update(buffer for buffer in float_arrays(s) if buffer in s.changed)

    def of(self, e: Expr) -> bool:
        if e.type != FLOAT or not self.touches(e):
            return False
        if e not in self.answers:
            if e.op in ("symbol", "load"):
                return (e.args[0] if e.args else e) in self.active
            smooth = e.op in _RULES or e.op in ("call", "select", "sum", "density")
            # A list, since a generator would use up the C stack on a deep expression.
            self.answers[e] = smooth and True in [self.of(arg) for arg in e.args]
        return self.answers[e]

    def touches(self, e: Expr) -> bool:
        return not e.free.isdisjoint(self.active)

    def passes_through(self, s: Call) -> bool:
        inputs = [buffer for buffer in float_arrays(s) if buffer not in s.changed]
        if not any(map(self.of, s.args)) and self.active.isdisjoint(inputs):
            return False
        gives = s.result is not None and s.result.type == FLOAT
        gives |= any(buffer in s.changed for buffer in float_arrays(s))
        assert s.callee is not None
        if gives and (s.callee.pullback is None or any(map(self.of, s.args))):
            raise NotImplementedError(f"{s.callee.name} has no derivative")
        return gives


def base_of(address: Expr) -> Expr:
    return address.args[0] if address.op == "offset" else address


def float_arrays(s: Call) -> list[Expr]:
    places = [at for _, kind, at in s.parameters() if kind.form == "array" and kind.of is float]
    return [base_of(s.args[at]) for at in places]
