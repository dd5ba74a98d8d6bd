"""Reverse-mode differentiation of what a block adds to the target.

Each statement is linearised and transposed in one backward walk. A buffer has an adjoint buffer,
in which a read adds and a store takes the cell and clears it: that is all that overwriting needs.
The reverse sweep reads no memory that can change, only what `tape` saves for it.

The target's adjoint is 1. So a loop or branch that changes nothing else that has a derivative is
reversed in place, each pass right after its forward sweep, and saves nothing.

A zero adjoint times an infinite partial derivative is zero. While the target is finite, a value can
be infinite only if a later step drops it: a branch, a cell that nothing reads, or an operation such
as `exp`. So adjoints are tested for zero only upstream of those.
"""

import heapq
import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from instan.compiler.ir.algebra import add, both, div, lt, make, mul, ne, negate, offset, select
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import (
    BOOL,
    FLOAT,
    FLOAT_ONE,
    FLOAT_ZERO,
    ONE,
    POINTER,
    TRUE,
    ZERO,
    Buffer,
    Expr,
    Symbol,
)
from instan.compiler.ir.statements import (
    Alloc,
    Block,
    Call,
    For,
    If,
    Read,
    Resize,
    Store,
    defined_in,
    nested,
)
from instan.compiler.passes import tape
from instan.compiler.passes.derivatives import Activity, absorbs, base_of, is_finite, partials


class _Adjoint(NamedTuple):
    """`value` where `guard` holds, and elsewhere zero even if a partial derivative is NaN.

    It `may_vanish` if it can be a zero that stands between an infinite value and the target.
    """

    guard: Expr
    value: Expr
    may_vanish: bool = False

    @property
    def amount(self) -> Expr:
        return select(self.guard, self.value, 0.0)

    def plus(self, other: "_Adjoint") -> "_Adjoint":
        if self.guard is other.guard:
            value = add(self.value, other.value)
            return _Adjoint(self.guard, value, self.may_vanish and other.may_vanish)
        if self.guard is negate(other.guard):
            value = select(self.guard, self.value, other.value)
            return _Adjoint(TRUE, value, self.may_vanish or other.may_vanish)
        sure = any(x.guard is TRUE and not x.may_vanish for x in (self, other))
        return _Adjoint(TRUE, add(self.amount, other.amount), not sure)


def _depends_on(symbols: set[Expr], e: Expr) -> bool:
    return not e.free.isdisjoint(symbols)


def differentiate(
    block: Block, target: Expr, adjoints: dict[Expr, Expr], static: set[Symbol]
) -> Block:
    """The block, which now also adds its gradient to the adjoints of the input buffers."""
    program = _Program(block, target, adjoints, static)
    forward, reverse = _Sweep(program, block, None, taped=False).run()
    return forward + reverse


class _Program:
    def __init__(
        self, block: Block, target: Expr, adjoints: dict[Expr, Expr], static: set[Symbol]
    ) -> None:
        self.target, self.static = target, static
        self.activity = Activity(block, set(adjoints))
        self.adjoints = dict(adjoints)
        for s in nested(block):
            if isinstance(s, Alloc) and s.buffer in self.activity.active:
                self.adjoints[s.buffer] = Buffer(f"d_{s.buffer.name}", s.buffer.size)


class _Sweep:
    """One block. It is `taped` if its reverse runs apart from it, after the block has ended."""

    def __init__(
        self,
        program: _Program,
        block: Block,
        parent: "_Sweep | None",
        taped: bool,
        *indices: Symbol,
    ) -> None:
        self.program, self.block, self.parent, self.taped = program, block, parent, taped
        self.own = defined_in(block).union(indices)
        self.visible: set[Symbol] = self.own | parent.visible if parent else self.own
        self.indices: set[Symbol] = (parent.indices if parent else set()).union(indices)
        self.reverse = Builder()
        self.pending: dict[Expr, _Adjoint] = {}
        # The adjoints of expressions from outside the block are summed over its passes.
        self.outside: dict[Expr, Buffer] = {}

    def run(self) -> tuple[Block, Block]:
        adjoints, forward = self.program.adjoints, []
        for s in self.block:
            if self.taped and isinstance(s, Alloc) and s.buffer in adjoints:
                self.reverse.emit(s.but(buffer=adjoints[s.buffer], zeroed=True, lasting=False))
        for s in reversed(self.block):
            self.reverse.line = s.line
            if changed := s.writes | defined_in([s]):
                self.settle(partial(_depends_on, changed))
            forward.append(getattr(self, type(s).__name__, lambda s: [s])(s))
        self.settle(lambda e: True)
        return [s for part in reversed(forward) for s in part], self.reverse.block

    # Expressions

    def give(self, e: Expr, adjoint: _Adjoint) -> bool:
        """Add to an expression's adjoint. Returns whether that leaves it newly pending."""
        if adjoint.value is FLOAT_ZERO or not self.program.activity.of(e):
            return False
        new = e not in self.pending
        self.pending[e] = adjoint if new else self.pending[e].plus(adjoint)
        return new

    def is_outside(self, e: Expr) -> bool:
        return self.parent is not None and e.free.isdisjoint(self.own)

    def settle(self, due: Callable[[Expr], bool]) -> None:
        """Pass the adjoints of the expressions that are due on to their operands, parents first."""
        order = itertools.count()
        queue = [(-e.height, next(order), e) for e in self.pending if due(e)]
        heapq.heapify(queue)
        while queue:
            e = heapq.heappop(queue)[2]
            if e.op == "symbol" and not self.is_outside(e):
                continue  # the statement that defines it passes its adjoint on
            for operand, adjoint in self.transpose(e, self.pending.pop(e)):
                if self.give(operand, adjoint) and due(operand):
                    heapq.heappush(queue, (-operand.height, next(order), operand))

    def transpose(self, e: Expr, adjoint: _Adjoint) -> list[tuple[Expr, _Adjoint]]:
        if self.is_outside(e):
            cell = self.outside.setdefault(e, Buffer("d", ONE))
            self.reverse.store(cell, ZERO, adjoint.amount, adds=True)
        elif e.op == "load":
            self.reverse.store(self.program.adjoints[e.args[0]], e.args[1], adjoint.amount, True)
        elif e.op == "select":
            test, yes, no = e.args
            arms = (yes, test), (no, negate(test))
            return [(x, adjoint._replace(guard=both(adjoint.guard, taken))) for x, taken in arms]
        else:
            slopes = zip(e.args, partials(e), strict=True)
            return [(x, self.chain(adjoint, e, x, k)) for x, k in slopes if k is not FLOAT_ZERO]
        return []

    def chain(self, adjoint: _Adjoint, e: Expr, operand: Expr, slope: Expr) -> _Adjoint:
        """An operand's share of the adjoint of `e`. Zero times any slope is zero."""
        guard, value, may_vanish = adjoint
        if may_vanish and not is_finite(slope):
            if e.op == "mul" and self.is_outside(slope):
                # Unless the adjoint is zero, an infinite factor spoils the target too. So the
                # factor can be tested instead, once, ahead of the loop.
                slope = select(lt(make("abs", slope), math.inf), slope, 0.0)
            else:
                guard, may_vanish = both(guard, ne(value, 0.0)), False
        # The slope of a logarithm can overflow where its product with a tiny adjoint would not.
        divides = guard is not TRUE and slope is div(1.0, operand)
        share = div(value, operand) if divides else mul(value, slope)
        return _Adjoint(guard, share, may_vanish or absorbs(e, operand))

    def gathered(self, buffer: Expr, index: Expr) -> _Adjoint:
        """The adjoint in a cell, which is zero if nothing has used the value."""
        return _Adjoint(TRUE, self.reverse.read(buffer, index, FLOAT), may_vanish=True)

    # Statements: each method writes the reverse, and returns the forward sweep.

    def Alloc(self, s: Alloc) -> Block:
        adjoint = self.program.adjoints.get(s.buffer)
        return [s] if adjoint is None or self.taped else [s, s.but(buffer=adjoint, zeroed=True)]

    def Resize(self, s: Resize) -> Block:
        if s.buffer in self.program.adjoints:
            self.reverse.emit(s.but(buffer=self.program.adjoints[s.buffer]))
        return [s]

    def Read(self, s: Read) -> Block:
        if s.result in self.pending:
            amount = self.pending.pop(s.result).amount
            self.reverse.store(self.program.adjoints[s.buffer], s.index, amount, adds=True)
        return [s]

    def Store(self, s: Store) -> Block:
        if s.buffer is self.program.target:
            self.give(s.value, _Adjoint(TRUE, FLOAT_ONE))
        elif (adjoint := self.program.adjoints.get(s.buffer)) is not None:
            self.give(s.value, self.gathered(adjoint, s.index))
            if not s.adds:
                self.reverse.store(adjoint, s.index, 0.0)
        return [s]

    def Call(self, s: Call) -> Block:
        if not self.program.activity.passes_through(s):
            return [s]
        assert s.callee is not None and s.callee.pullback is not None
        args, changed = list(s.args), []
        for _, kind, at in s.parameters():
            if kind.form == "array" and kind.of is float:
                address, shape = s.args[at], s.args[at + 1 : at + kind.slots]
                adjoint = self.program.adjoints.get(base_of(address))
                if adjoint is None:
                    args += [address, *[ZERO] * (kind.slots - 1)]
                else:
                    changed.append(adjoint)
                    args += [offset(adjoint, address.args[1] if address.args else ZERO), *shape]
        self.reverse.emit(Call(None, s.callee.pullback, tuple(args), tuple(changed)))
        return [s]

    def For(self, s: For | If) -> Block:
        program = self.program
        changed = {buffer for buffer in s.writes & s.free if buffer in program.adjoints}
        if not changed and program.target not in s.writes:
            return [s]
        unstable = (
            isinstance(r, Read) and r.buffer in s.free and r.buffer in program.adjoints
            for r in nested([s])
        )
        in_place = not (self.taped or changed or any(unstable))
        indices = [s.index] if isinstance(s, For) else []
        sweeps = [_Sweep(program, block, self, not in_place, *indices) for block in s.blocks]
        for sweep in sweeps:
            sweep.outside = sweeps[0].outside
        parts = [sweep.run() for sweep in sweeps]
        forward: Block = []
        if in_place:
            fused = iter(parts)
            reverse: Block = [s.within(lambda _: sum(next(fused), []))]
        else:
            plans = [
                tape.plan(*part, sweep.saves) for part, sweep in zip(parts, sweeps, strict=True)
            ]
            forward, reverse = (
                tape.across_loop(s, *plans[0])
                if isinstance(s, For)
                else tape.across_branch(s, plans)
            )
            self.own |= defined_in(forward)
            self.visible |= self.own
        with self.reverse.aside(forward if in_place else self.reverse.block):
            self.reverse.block += [Alloc(cell, zeroed=True) for cell in sweeps[0].outside.values()]
            self.reverse.block += reverse
            for e, cell in sweeps[0].outside.items():
                self.give(e, self.gathered(cell, ZERO))
        return forward

    If = For

    def saves(self, e: Expr) -> bool:
        """Whether to keep an expression of this block rather than compute it again."""
        dear = e.op in ("call", "div", "sqrt") or (e.op == "load" and e.args[0] in self.own)
        if not dear or e.type in (BOOL, POINTER) or e.free.isdisjoint(self.own):
            return False
        varying = e.free - self.program.static
        return not varying <= self.indices and all(
            x in self.visible or x in self.program.activity.inputs for x in varying
        )
