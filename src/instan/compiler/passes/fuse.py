"""Joining the loops that fill an array row by row with the loops that read those rows.

The array then shrinks to one row, which each pass makes for itself. So the loop changes only the
target: it needs no tape, and it can be collapsed and vectorised like any likelihood.
"""

from typing import NamedTuple

from instan.compiler.ir.algebra import in_row, load, maximum, quotient_by, stride, sub
from instan.compiler.ir.expr import SMALL, Buffer, Expr, Index, Symbol, lift
from instan.compiler.ir.statements import (
    REJECT,
    Alloc,
    Block,
    Check,
    For,
    Read,
    Statement,
    Store,
    defined_in,
    fits_lanes,
    has_effect,
    nested,
)
from instan.compiler.passes.rewriting import Rewrite, parts, rewritten, substituted
from instan.compiler.passes.vectorise import is_independent

_SHORT = 16


class _Slice(NamedTuple):
    """The part of an array that belongs to one pass: a row or a column."""

    size: Expr
    is_row: bool

    def position(self, index: Expr, row: Index) -> Expr | None:
        if self.is_row:
            return in_row(index, row, self.size)
        return quotient_by(sub(index, row), row.count)


def fuse(block: Block, target: Expr, static: set[Symbol]) -> Block:
    turned = _turned(block, static)
    fused = _fused([turned.get(s, s) for s in block], target, static)
    original = {new: old for old, new in turned.items()}
    return [original.get(s, s).within(lambda inner: fuse(inner, target, static)) for s in fused]


def _turned(block: Block, static: set[Symbol]) -> dict[Statement, Statement]:
    """With its loops exchanged, each nest that writes an array across the rows of its last user."""
    turned: dict[Statement, Statement] = {}
    counts: dict[Expr, Expr] = {}
    for s in block[::-1]:
        if not (isinstance(s, For) and s.body):
            continue
        count, inner = s.count, s.body[0]
        wanted = {counts.get(buffer) for buffer in s.writes}
        if len(s.body) == 1 and isinstance(inner, For) and s.count not in wanted:
            across = s.but(body=inner.body)
            nest = inner.but(body=[across])
            legal = inner.count in wanted and _can_move(nest, static) and is_independent(nest)
            if legal and (body := _across_row(across, inner.index)):
                turned[s], count = inner.but(body=body), inner.count
        for symbol in s.free:
            counts.setdefault(symbol, count)
    return turned


def _across_row(loop: For, row: Index) -> Block | None:
    """A loop that has moved inside the rows, unless each row would repeat costly work."""
    if loop.count.op == "const" and loop.count.value <= SMALL:
        passes = (substituted(loop.body, {loop.index: lift(k)}) for k in range(loop.count.value))
        if not defined_in(nested(loop.body)):
            return [s for body in passes for s in body]
    calls = (e for e in parts(loop.body, lambda e: e.costly) if e.costly)
    return None if any(loop.index in e.free and row not in e.free for e in calls) else [loop]


def _fused(block: Block, target: Expr, static: set[Symbol]) -> Block:
    users = {
        s.buffer: [user for user in block if s.buffer in user.free]
        for s in block
        if isinstance(s, Alloc) and s.buffer.size is not None
    }
    loops = {s for s in block if _can_move(s, static)}
    slices = {
        buffer: found
        for buffer, group in users.items()
        if group and loops.issuperset(group) and (found := _slice_of(buffer, group, static))
    }
    # A loop that writes anything else stays, and so does each array that it uses.
    while stuck := {s for s in loops if not s.writes & s.free <= {target, *slices}}:
        loops -= stuck
        slices = {buffer: slices[buffer] for buffer in slices if stuck.isdisjoint(users[buffer])}
    while slices:
        buffers = [next(iter(slices))]
        members: set[Statement] = set()
        for buffer in buffers:
            members.update(users[buffer])
            buffers += [b for b in slices if b not in buffers and not members.isdisjoint(users[b])]
        block = _joined(block, members, {buffer: slices.pop(buffer) for buffer in buffers})
    return block


def is_short(loop: For) -> bool:
    """Whether it is known beforehand to have too few rows to be worth rearranging."""
    return loop.index.count.op == "const" and loop.index.count.value <= _SHORT


def _can_move(s: Statement, static: set[Symbol]) -> bool:
    if not isinstance(s, For) or is_short(s):
        return False
    return s.count.free <= static and fits_lanes(s) and _can_only_reject(s)


def _can_only_reject(s: Statement) -> bool:
    """Whether it may run ahead of a check that would have rejected the point."""
    return not any(
        has_effect(x) or (isinstance(x, Check) and x.effect != REJECT) or getattr(x, "flags", ())
        for x in nested([s])
    )


def _slice_of(buffer: Buffer, users: Block, static: set[Symbol]) -> _Slice | None:
    loops = [s for s in users if isinstance(s, For)]
    accesses = [(index, loop.index) for loop in loops for index in _indices(buffer, loop)]
    if not accesses or any(loop.count is not loops[0].count for loop in loops):
        return None
    assert buffer.size is not None
    sizes = (stride(*accesses[0]), True), (quotient_by(buffer.size, loops[0].count), False)
    for size, is_row in sizes:
        if size is not None and size.free <= static:
            found = _Slice(size, is_row)
            if all(found.position(*access) is not None for access in accesses):
                return found
    return None


def _indices(buffer: Buffer, loop: For) -> list[Expr]:
    loads = parts(loop.body, lambda e: buffer in e.free)
    return [e.args[1] for e in loads if e.op == "load" and e.args[0] is buffer] + [
        s.index for s in nested(loop.body) if isinstance(s, Read | Store) and s.buffer is buffer
    ]


def _joined(block: Block, members: set[Statement], slices: dict[Buffer, _Slice]) -> Block:
    """The loops become one, where the last of them stood, unless something is in their way."""
    loops = [s for s in block if isinstance(s, For) and s in members]
    read: set[Expr] = set()
    for s in block[block.index(loops[0]) : block.index(loops[-1])]:
        if s in members:
            read |= s.free - s.writes
        elif not (read.isdisjoint(s.writes) and _can_only_reject(s)):
            return block
    row = loops[-1].index
    own = {old: Buffer(old.name, maximum(part.size, 0)) for old, part in slices.items()}

    def place(buffer: Buffer, index: Expr) -> Expr:
        position = slices[buffer].position(index, row)
        assert position is not None
        return position

    def shrunk(s: Statement) -> Statement:
        if isinstance(s, Read | Store) and isinstance(s.buffer, Buffer) and s.buffer in own:
            return s.but(buffer=own[s.buffer], index=place(s.buffer, s.index))
        return s.within(lambda inner: list(map(shrunk, inner)))

    def rule(e: Expr, rewrite: Rewrite) -> Expr | None:
        if e.op == "load" and isinstance(old := e.args[0], Buffer) and old in own:
            return load(own[old], rewrite(place(old, e.args[1])), e.type)
        return None

    arrays = [s for s in block if isinstance(s, Alloc) and s.buffer in own]
    body = [shrunk(s) for loop in loops for s in substituted(loop.body, {loop.index: row})]
    whole = loops[-1].but(
        body=[s.but(buffer=own[s.buffer]) for s in arrays] + rewritten(body, rule)
    )
    return [
        whole if s is loops[-1] else s
        for s in block
        if s is loops[-1] or not (s in members or s in arrays)
    ]
