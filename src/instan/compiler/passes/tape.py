"""Saving, in the forward sweep of a loop or a branch, what its reverse sweep needs."""

from collections.abc import Callable

from instan.compiler.ir.algebra import maximum, rewriter
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import (
    INT,
    ONE,
    POINTER,
    ZERO,
    Buffer,
    Expr,
    Symbol,
    in_order,
    lift,
    with_sizes,
)
from instan.compiler.ir.statements import Alloc, Block, For, If, Read, Store, defined_in, free_in

# Each symbol that the reverse sweep reads, and the forward value that it stands for.
Saved = dict[Symbol, Expr]


def plan(
    forward: Block, reverse: Block, saves: Callable[[Expr], bool]
) -> tuple[Block, Block, Saved]:
    """Decide what to save of one block: the expressions that `saves` picks, and its symbols.

    Whatever else the reverse sweep needs, it computes again from these and from the data.
    """
    saved: Saved = {}

    def set_aside(e: Expr) -> Expr | None:
        if not saves(e):
            return None
        symbol = Symbol("saved", e.type)
        saved[symbol] = e
        return symbol

    rewrite = rewriter(set_aside)
    reverse = [s.mapped(rewrite) for s in reverse]
    own = with_sizes(free_in(reverse)) & defined_in(forward)
    forward = [
        s.but(lasting=True) if isinstance(s, Alloc) and s.buffer in own else s for s in forward
    ]
    return forward, reverse, {symbol: symbol for symbol in in_order(own)} | saved


def across_branch(s: If, arms: list[tuple[Block, Block, Saved]]) -> tuple[Block, Block]:
    """Values leave their arm through cells, and from there on belong to the enclosing block."""
    cells = {symbol: Buffer("kept", ONE) for _, _, saved in arms for symbol in saved}
    then, otherwise = (
        forward + [Store(cells[symbol], ZERO, e) for symbol, e in saved.items()]
        for forward, _, saved in arms
    )
    before: Block = [Alloc(cell, zeroed=True) for cell in cells.values()]
    after: Block = [Read(symbol, cell, ZERO) for symbol, cell in cells.items()]
    branch = s.but(then=then, otherwise=otherwise)
    return [*before, branch, *after], [s.but(then=arms[0][1], otherwise=arms[1][1])]


def across_loop(s: For, forward: Block, reverse: Block, saved: Saved) -> tuple[Block, Block]:
    """One array for each value where the number of passes is known, and else a linked list."""
    out, back = Builder(), Builder()
    out.line = back.line = s.line
    keeps_memory = any(symbol.type == POINTER for symbol in saved)
    if not s.flags:
        arrays = {symbol: out.alloc("tape", maximum(s.count, 0)) for symbol in saved}
        stores = [Store(arrays[symbol], s.index, e) for symbol, e in saved.items()]
        reads: Block = [Read(symbol, array, s.index) for symbol, array in arrays.items()]
        out.emit(s.but(body=forward + stores, retains=keeps_memory))
        return out.block, [s.but(body=reads + reverse, backward=True)]

    last, passes = out.alloc("last", ONE, zeroed=True), out.cell("passes", 0)
    record = Buffer("record", lift(len(saved) + 1))
    with out.aside(list(forward)) as body:
        out.emit(Alloc(record, lasting=True))
        for position, e in enumerate([out.read(last, 0, POINTER), *saved.values()]):
            out.store(record, position, e)
        out.store(last, 0, record)
        out.store(passes, 0, 1, adds=True)
    out.emit(s.but(body=body, retains=True))
    count, cursor = out.read(passes, 0, INT), back.cell("cursor", out.read(last, 0, POINTER))
    with back.aside() as body:
        back.emit(Read(record, cursor, ZERO))
        back.store(cursor, 0, back.read(record, 0, POINTER))
        body += [Read(symbol, record, lift(k)) for k, symbol in enumerate(saved, 1)]
    back.emit(s.but(body=body + reverse, count=count, flags=(), backward=True))
    return out.block, back.block
