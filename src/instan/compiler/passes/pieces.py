"""Cutting a gradient's long loops into pieces that several threads can share.

Each piece adds to sums of its own, which are then added in order. The number of pieces follows from
the data alone, so the result does not depend on how many threads there are.
"""

from instan.compiler.ir.algebra import add, lt, make, maximum, mul, offset, select
from instan.compiler.ir.blocks import ROWS, blocks_for
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import (
    FLOAT,
    INT,
    ONE,
    POINTER,
    Buffer,
    Expr,
    Symbol,
    in_order,
    lift,
    with_sizes,
)
from instan.compiler.ir.statements import (
    Alloc,
    Block,
    Call,
    For,
    Function,
    If,
    Read,
    Share,
    Statement,
    Store,
    has_effect,
    made_within,
    nested,
)
from instan.compiler.ir.subset import CALLEES
from instan.compiler.passes.cost import nanoseconds
from instan.compiler.passes.vectorise import keep_to_own_cells

_CHOICES = 2, 4, 8, 16  # of the number of pieces
# The least nanoseconds of work in a piece: to be worth a thread's waking, and for each of its sums.
_LEAST_WORK, _WORK_PER_SUM = 1e5, 20.0
_TRIVIAL = 40.0  # nanoseconds of a short loop that does little but move numbers


def in_pieces(block: Block, static: set[Symbol]) -> tuple[Block, list[Function]]:
    """The block with its outermost loops shared out, and a function for a piece of each."""
    movable = {s.buffer for s in nested(block) if isinstance(s, Alloc) and s.buffer.size is None}
    functions: list[Function] = []

    def cut(s: Statement) -> Block:
        if not isinstance(s, For):
            return [s.within(lambda inner: [new for old in inner for new in cut(old)])]
        sums = _sums_of(s) if movable.isdisjoint(s.free) else None
        if sums is None or nanoseconds([s], static, 1).value < _TRIVIAL:
            return [s]
        pieces = _count(s, sums, static)
        if pieces is ONE:
            return [s]
        shared, function = _shared(s, sums, pieces, f"piece.{len(functions)}")
        functions.append(function)
        return [If(lt(1, pieces), shared, [s]).but(line=s.line)]

    return [new for old in block for new in cut(old)], functions


def _sums_of(loop: For) -> list[Buffer] | None:
    """The buffers that all passes add to, or None if the passes depend on each other."""
    statements = list(nested(loop.body))
    inside = made_within(loop.body)
    if loop.flags or loop.retains or not all(_is_contained(s, inside) for s in statements):
        return None
    sums: list[Buffer] = []
    for written in loop.writes:
        if all(x in inside for x in written.free if x.type == POINTER):
            continue
        if not isinstance(written, Buffer) or written.size is None:
            return None
        uses = [s for s in statements if any(written in e.free for e in s.operands)]
        accesses = [s for s in uses if isinstance(s, Read | Store) and s.buffer is written]
        if len(accesses) < len(uses):
            return None
        if keep_to_own_cells(accesses, loop, inside):
            continue
        if not all(isinstance(s, Store) and s.adds and s.value.type == FLOAT for s in accesses):
            return None
        sums.append(written)
    return sorted(sums, key=lambda buffer: buffer.serial)


def _is_contained(s: Statement, inside: set[Symbol]) -> bool:
    """Whether it has no effect but on memory, and lets no address into or out of its pass."""
    if isinstance(s, Read) and s.result.type == POINTER:
        return s.buffer in inside
    if isinstance(s, Store) and s.value.type == POINTER:
        return s.buffer in inside and s.value in inside
    is_users = isinstance(s, Call) and s.callee is not None and s.callee.symbol not in CALLEES
    return not (is_users or has_effect(s))


def _room(buffer: Buffer) -> Expr:
    """For a copy of it, with its spare cells, and apart from other threads' lines of cache."""
    assert buffer.size is not None
    return mul(blocks_for(add(buffer.size, ROWS)), ROWS)


def _count(loop: For, sums: list[Buffer], static: set[Symbol]) -> Expr:
    least = lift(_LEAST_WORK)
    for buffer in sums:
        least = add(least, mul(_room(buffer), _WORK_PER_SUM))
    most, count = make("div", nanoseconds([loop], static), least), ONE
    for choice in _CHOICES:
        count = select(lt(float(choice), most), choice, count)
    return count


def _shared(loop: For, sums: list[Buffer], pieces: Expr, name: str) -> tuple[Block, Function]:
    """A piece's function reads all that it needs from a frame: one row of `frames`."""
    first, stop = Symbol("first", INT), Symbol("stop", INT)
    needs = [first, stop, *in_order(with_sizes(loop.free))]
    builder = Builder()
    builder.line = loop.line
    copies = {x: builder.alloc("sums", mul(pieces, _room(x)), zeroed=True) for x in sums}
    frames = builder.alloc("frames", mul(pieces, len(needs)))
    step = make("quot", add(maximum(loop.count, 0), add(pieces, -1)), pieces)
    if loop.lanes:  # each piece starts with a whole vector
        step = mul(blocks_for(step), ROWS)
    with builder.loop(pieces) as k:
        end = mul(add(k, 1), step)
        given: dict[Expr, Expr] = {x: offset(copies[x], mul(k, _room(x))) for x in sums}
        given |= {first: mul(k, step), stop: select(lt(end, loop.count), end, loop.count)}
        for cell, symbol in enumerate(needs):
            place = add(mul(k, len(needs)), cell)
            builder.emit(Store(frames, place, given.get(symbol, symbol)))
    burns = any(isinstance(s, Call) or (isinstance(s, For) and s.flags) for s in nested(loop.body))
    builder.emit(Share(name, frames, pieces, len(needs), burns))
    for x in sums:
        assert x.size is not None
        with builder.loop(pieces) as k, builder.loop(x.size, lanes=True) as i:
            part = builder.read(copies[x], add(mul(k, _room(x)), i), FLOAT)
            builder.store(x, i, part, adds=True)

    frame = Buffer("frame", lift(len(needs)))
    reads = [Read(symbol, frame, lift(cell)) for cell, symbol in enumerate(needs)]
    body = [*reads, loop.but(span=(first, stop))]
    return builder.block, Function(name, (frame,), body, polls=True)
