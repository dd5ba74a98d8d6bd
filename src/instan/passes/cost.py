"""A rough time for one run of a block, from a count of its operations and never from a clock."""

from instan.ir.algebra import add, make, maximum, mul, substitute
from instan.ir.expr import FLOAT_ZERO, Expr, Symbol, lift, walk
from instan.ir.statements import Block, Call, For

# Nanoseconds on a current processor.
_OPERATION, _CALL, _SPEEDUP_IN_LANES = 0.15, 5.0, 4.0
_UNKNOWN_PASSES = 20


def nanoseconds(block: Block, static: set[Symbol], typical: dict[Expr, Expr] | None = None) -> Expr:
    """An expression in what the set-up knows."""
    typical = typical or {}
    parts = walk([e for s in block for e in s.operands], lambda e: not e.free <= static)
    total = lift(sum((_CALL if e.op == "call" else _OPERATION for e in parts if e.args), 0.0))
    for s in block:
        if isinstance(s, For):
            passes = substitute(s.count, dict(typical))
            passes = (
                maximum(passes, 0)
                if passes.free <= static and not s.flags
                else lift(_UNKNOWN_PASSES)
            )
            each = nanoseconds(s.body, static, typical | {s.index: make("quot", passes, 2)})
            total = add(total, mul(mul(each, passes), 1 / _SPEEDUP_IN_LANES if s.lanes else 1.0))
        elif isinstance(s, Call):
            total = add(total, _routine(s, static))
        else:
            for arm in s.blocks:
                total = add(total, nanoseconds(arm, static, typical))
    return total


def _routine(s: Call, static: set[Symbol]) -> Expr:
    """Routines are mostly cubic in the extents of their matrices."""
    cost = FLOAT_ZERO
    for _, kind, at in s.parameters():
        shape = s.args[at + 1 : at + kind.slots]
        if kind.rank == 2 and all(extent.free <= static for extent in shape):
            cost = maximum(cost, mul(mul(mul(shape[0], _OPERATION), shape[1]), add(shape[1], 20)))
    return add(cost, 20.0)
