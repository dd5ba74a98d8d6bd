"""Choosing the loops whose passes run side by side: innermost ones, or the rows around them."""

from collections import defaultdict

from instan.compiler.ir import blocks
from instan.compiler.ir.algebra import (
    add,
    below,
    lt,
    make,
    maximum,
    mul,
    quotient_by,
    stride,
    sub,
    substitute,
)
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import TRUE, ZERO, Expr, Index, Symbol, is_tiny
from instan.compiler.ir.statements import (
    Alloc,
    Block,
    For,
    If,
    Read,
    Statement,
    Store,
    defined_in,
    fits_lanes,
    has_loop,
    made_within,
    nested,
)
from instan.compiler.passes.cost import nanoseconds

# Two guesses at the length of a nest's loops, and how many times slower one choice of vector loop
# may be before the nest is compiled both ways.
_SHORT, _LONG, _TOLERATED = 5, 100, 1.6


def mark_lanes(block: Block) -> Block:
    """Mark the innermost loops. Those in a marked nest serve if the back end cannot widen it."""
    return [
        s.but(lanes=True)
        if isinstance(s, For) and not has_loop(s.body) and is_independent(s)
        else s.within(mark_lanes)
        for s in block
    ]


def mark_nests(block: Block, static: set[Symbol]) -> Block:
    """Mark a loop around other loops where that is faster. If it depends, the data choose."""
    return [_nest(s, static) for s in block]


def _nest(s: Statement, static: set[Symbol]) -> Statement:
    inner = s.within(lambda body: mark_nests(body, static))
    if not (isinstance(s, For) and has_loop(s.body) and s.writes and is_independent(s)):
        return inner
    outer = _with_lane_sums(s.but(lanes=True))

    def times(guess: int | None) -> list[Expr]:
        return [nanoseconds(mark_lanes([way]), static, guess) for way in (outer, inner)]

    ratios = [a.value / b.value for a, b in map(times, (_SHORT, _LONG))]
    if max(ratios) < _TOLERATED and min(ratios) < 1:
        return outer
    if min(ratios) > 1 / _TOLERATED:
        return inner
    return If(lt(*times(None)), [outer], [inner]).but(line=s.line)


def _with_lane_sums(loop: For) -> Statement:
    """Where all rows add to a cell for each column, each lane keeps its own sums until the end."""
    before, after = Builder(), Builder()
    before.line = after.line = loop.line
    inside = defined_in(nested(loop.body)) | {loop.index}

    def redirected(s: Statement, inner: For) -> Statement:
        column = inner.index
        if not (isinstance(s, Store) and s.adds and column in s.index.free):
            return s
        if not inside.isdisjoint(s.buffer.free | s.index.free | inner.count.free):
            return s
        sums = blocks.Blocks("sums", maximum(inner.count, 0))
        before.emit(Alloc(sums, zeroed=True))
        with after.loop(inner.count) as k, after.loop(blocks.ROWS) as lane:
            part = after.read(sums, add(mul(k, blocks.ROWS), lane), s.value.type)
            after.store(s.buffer, substitute(s.index, {column: k}), part, adds=True)
        return s.but(buffer=sums, index=blocks.cell(loop.index, column))

    body = [
        s.but(body=[redirected(x, s) for x in s.body]) if isinstance(s, For) else s
        for s in loop.body
    ]
    if not before.block:
        return loop
    whole = [*before.block, loop.but(body=body), *after.block]
    return If(lt(0, loop.count), whole, []).but(line=loop.line)


def is_independent(loop: For) -> bool:
    if is_tiny(loop.count) or not fits_lanes(loop):
        return False
    inside = made_within(loop.body)
    accesses: dict[Expr, list[Read | Store]] = defaultdict(list)
    for s in nested(loop.body):
        if isinstance(s, Read | Store) and s.buffer in loop.writes and s.buffer not in inside:
            accesses[s.buffer].append(s)
    return all(_never_meet(group, loop, inside) for group in accesses.values())


def _never_meet(accesses: list[Read | Store], loop: For, inside: set[Symbol]) -> bool:
    """Whether the order of passes cannot matter to these accesses of one buffer."""
    if all(isinstance(s, Store) and s.adds for s in accesses):
        return True
    if len(accesses) == 1 and not (loop.backward or has_loop(loop.body)):
        return True  # a scatter stores its lanes in order
    return keep_to_own_cells(accesses, loop, inside)


def keep_to_own_cells(accesses: list[Read | Store], loop: For, inside: set[Symbol]) -> bool:
    """Whether no two passes touch one cell. `inside` has the symbols that a pass defines."""
    indices = [s.index for s in accesses]
    return _in_own_column(indices, loop) or _in_own_row(indices, loop, inside)


def _in_own_column(indices: list[Expr], loop: For) -> bool:
    return all(quotient_by(sub(e, loop.index), loop.index.count) is not None for e in indices)


def _in_own_row(indices: list[Expr], loop: For, inside: set[Symbol]) -> bool:
    """Whether each pass stays within one step of where the first index puts it."""
    step = stride(indices[0], loop.index)
    if step is None or step is ZERO or not step.free.isdisjoint(inside):
        return False
    step = make("abs", step) if step.op == "const" else step
    firsts: dict[Expr, Expr] = {x: ZERO for x in inside if isinstance(x, Index)}
    starts = [substitute(e, dict(firsts)) for e in indices]
    return any(
        start.free.isdisjoint(inside) and all(below(sub(e, start), step) is TRUE for e in indices)
        for start in dict.fromkeys(starts)
    )
