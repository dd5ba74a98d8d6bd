"""Handing a recurrence's latest values from pass to pass in registers.

A processor takes several times as long to read back what it has just stored as to add, and in a
time series every pass waits for that.
"""

from instan.compiler.ir.algebra import add, stride, sub, substitute
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import ONE, ZERO, Buffer, Expr
from instan.compiler.ir.statements import Block, For, Read, Store, defined_in

_MOST_CELLS = 16  # more would not stay in registers


def carry(block: Block) -> Block:
    result = Builder()
    for s in block:
        if isinstance(s, For) and s.lanes:
            result.emit(s)
            continue
        s = s.within(carry)
        if isinstance(s, For) and not s.flags:
            written = dict.fromkeys(x.buffer for x in s.body if isinstance(x, Store))
            for buffer in written:
                s = _carried(s, buffer, result)
        result.emit(s)
    return result.block


def _carried(loop: For, buffer: Expr, before: Builder) -> For:
    """Each cell that a pass touches gets a variable. Stores still go to memory too."""
    users = [s for s in loop.body if buffer in s.free]
    accesses = [s for s in users if isinstance(s, Read | Store) and s.buffer is buffer]
    clamped = isinstance(buffer, Buffer) and buffer.size is not None
    if not clamped or buffer not in loop.free or len(accesses) < len(users):
        return loop
    first = accesses[0]
    step, gaps = stride(first.index, loop.index), [sub(s.index, first.index) for s in accesses]
    if step is None or step is ZERO or any(e.op != "const" for e in (step, *gaps)):
        return loop
    ahead = -step.value if loop.backward else step.value
    offsets = sorted({gap.value for gap in gaps})
    handed = [k for k in offsets if k + ahead in offsets]
    if not handed or len(offsets) > _MOST_CELLS or first.index.free & defined_in(loop.body):
        return loop

    type = first.result.type if isinstance(first, Read) else first.value.type
    body, cells = Builder(), {k: before.alloc("carried", ONE) for k in offsets}
    start = substitute(first.index, {loop.index: sub(loop.count, 1) if loop.backward else ZERO})
    for k, cell in cells.items():
        builder, base = (before, start) if k in handed else (body, first.index)
        builder.store(cell, ZERO, builder.read(buffer, add(base, k), type))
    places = {s: cells[gap.value] for s, gap in zip(accesses, gaps, strict=True)}
    for s in loop.body:
        body.emit(s.but(buffer=places[s], index=ZERO) if s in places else s)
        if s in places and isinstance(s, Store):
            body.store(buffer, s.index, body.read(places[s], ZERO, type))
    for k, value in [(k, body.read(cells[k + ahead], ZERO, type)) for k in handed]:
        body.store(cells[k], ZERO, value)
    return loop.but(body=body.block)
