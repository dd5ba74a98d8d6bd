"""A rough time for one run of a block, from a count of its operations and never from a clock."""

from typing import NamedTuple

from instan.compiler.ir.algebra import add, make, maximum, mul, sub, substitute
from instan.compiler.ir.blocks import ROWS, Blocks, blocks_for
from instan.compiler.ir.expr import FLOAT_ZERO, Expr, Index, Symbol, lift, walk
from instan.compiler.ir.statements import Alloc, Block, Call, For, Read, Store, defined_in

# Nanoseconds on a current processor. In a vector loop, each is for all its lanes.
_OPERATION, _CALL, _ARRAY, _GATHER, _SCATTER = 0.15, 5.0, 1.0, 3.0, 5.0
_PASS, _VECTOR_LOOP = 0.3, 3.0
_UNKNOWN_PASSES = 20


def nanoseconds(block: Block, static: set[Symbol], guess: int | None = None) -> Expr:
    """An expression in what the set-up knows or, given the passes of inner loops, a constant."""
    return _Clock(static, guess).block(block, _Place({}, static, frozenset(), None, frozenset()))


class _Place(NamedTuple):
    typical: dict[Expr, Expr]  # a middle value for each enclosing index
    tabled: set[Symbol]  # an expression in these alone is looked up in a table
    own: frozenset[Symbol]  # of the innermost loop; an expression without them is hoisted
    row: Index | None  # of the enclosing vector loop
    varying: frozenset[Symbol]


class _Clock:
    def __init__(self, static: set[Symbol], guess: int | None) -> None:
        self.static, self.guess = static, guess

    def block(self, block: Block, place: _Place) -> Expr:
        defined = defined_in(block)
        place = place._replace(own=place.own | defined, varying=place.varying | defined)

        def is_computed(e: Expr) -> bool:
            invariant = bool(place.typical) and e.free.isdisjoint(place.own)
            return bool(e.args) and not (invariant or e.free <= place.tabled)

        time, total = 0.0, FLOAT_ZERO
        for e in filter(is_computed, walk([e for s in block for e in s.operands], is_computed)):
            time += _CALL if e.op == "call" else _OPERATION
            if e.op == "load" and _is_scattered(e.args[0], e.args[1], place):
                time += _GATHER
        for s in block:
            if isinstance(s, For):
                total = add(total, self.loop(s, place))
            elif isinstance(s, Call):
                total = add(total, self.routine(s))
            elif isinstance(s, Read | Store) and _is_scattered(s.buffer, s.index, place):
                time += _GATHER if isinstance(s, Read) else _SCATTER
            elif isinstance(s, Alloc) and not (
                s.buffer.size is not None and s.buffer.size.op == "const"
            ):
                time += _ARRAY
            else:
                time += _OPERATION
                for arm in s.blocks:
                    total = add(total, self.block(arm, place))
        return add(total, time)

    def loop(self, s: For, place: _Place) -> Expr:
        passes = substitute(s.count, dict(place.typical))
        if s.count.op != "const" and self.guess is not None:
            # A count that is still a symbol exceeds ROWS, since smaller sizes are compiled in.
            shortest = ROWS + 1 if s.count.op == "symbol" else 0
            passes = lift(max(self.guess, shortest) if place.typical else ROWS * ROWS)
        elif s.flags or not passes.free <= self.static:
            passes = lift(_UNKNOWN_PASSES)
        passes, alone = maximum(passes, 0), frozenset([s.index])
        inner = place._replace(
            typical=place.typical | {s.index: make("quot", passes, 2)},
            tabled=place.tabled | alone if s.count.free <= self.static else place.tabled,
            own=alone,
        )
        if place.row is not None or not s.lanes:
            return mul(add(self.block(s.body, inner), _PASS), passes)
        each = self.block(s.body, inner._replace(row=s.index, varying=alone))
        return add(mul(add(each, _PASS), blocks_for(passes)), _VECTOR_LOOP)

    def routine(self, s: Call) -> Expr:
        """Routines are mostly cubic in the extents of their matrices."""
        cost = FLOAT_ZERO
        for _, kind, at in s.parameters():
            shape = s.args[at + 1 : at + kind.slots]
            if kind.rank == 2 and all(extent.free <= self.static for extent in shape):
                each = mul(mul(shape[0], _OPERATION), shape[1])
                cost = maximum(cost, mul(each, add(shape[1], 20)))
        return add(cost, 20.0)


def _is_scattered(buffer: Expr, index: Expr, place: _Place) -> bool:
    """Whether the lanes' cells are neither the same nor adjacent."""
    if place.row is None or isinstance(buffer, Blocks) or index.free.isdisjoint(place.varying):
        return False
    return not sub(index, place.row).free.isdisjoint(place.varying)
