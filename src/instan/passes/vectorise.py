"""Finding the loops whose passes are independent."""

from collections import defaultdict

from instan.ir.algebra import stride, sub
from instan.ir.expr import Expr, Symbol, is_tiny
from instan.ir.statements import Block, Call, For, Read, Store, defined_in, nested


def mark_lanes(block: Block) -> Block:
    return [
        s.but(lanes=True) if isinstance(s, For) and _is_independent(s) else s.within(mark_lanes)
        for s in block
    ]


def _is_independent(loop: For) -> bool:
    statements = list(nested(loop.body))
    if loop.flags or is_tiny(loop.count) or any(isinstance(s, For | Call) for s in statements):
        return False
    inside = defined_in(statements)
    accesses: dict[Expr, list[Read | Store]] = defaultdict(list)
    for s in statements:
        if isinstance(s, Read | Store) and s.buffer in loop.writes and s.buffer not in inside:
            accesses[s.buffer].append(s)
    return all(_never_meet(group, loop, inside) for group in accesses.values())


def _never_meet(accesses: list[Read | Store], loop: For, inside: set[Symbol]) -> bool:
    """Whether the order of passes cannot matter to these accesses of one buffer."""
    if all(isinstance(s, Store) and s.adds for s in accesses):
        return True
    first = accesses[0].index
    step = stride(first, loop.index)
    if len(accesses) == 1 and not loop.backward:
        return True  # a scatter stores its lanes in order
    if step is None or step.op != "const" or step.value == 0 or not first.free.isdisjoint(inside):
        return False
    gaps = [sub(s.index, first) for s in accesses]
    return all(gap.op == "const" and 0 <= gap.value < abs(step.value) for gap in gaps) or all(
        gap.op == "const" and 0 <= -gap.value < abs(step.value) for gap in gaps
    )
