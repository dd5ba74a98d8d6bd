"""Rewriting whole blocks, including the extents that their buffers and indices carry."""

from collections.abc import Callable, Iterator

from instan.compiler.ir.algebra import rewriter
from instan.compiler.ir.expr import Buffer, Expr, Index, walk
from instan.compiler.ir.statements import Alloc, Block, For, Statement, free_in, nested

Rewrite = Callable[[Expr], Expr]


def rewritten(block: Block, rule: Callable[[Expr, Rewrite], Expr | None]) -> Block:
    """`rule` is given an expression and the rewriter. What it has no answer for is rebuilt."""
    outside = free_in(block)

    def replace(e: Expr) -> Expr | None:
        found = rule(e, rewrite)
        if found is not None or e in outside:
            return found
        if isinstance(e, Index) and rewrite(e.count) is not e.count:
            return Index(rewrite(e.count), e.name)
        if isinstance(e, Buffer) and e.size is not None and rewrite(e.size) is not e.size:
            return Buffer(e.name, rewrite(e.size), e.constant)
        return None

    def statement(s: Statement) -> Statement:
        s = s.mapped(rewrite, deep=False).within(lambda inner: list(map(statement, inner)))
        if isinstance(s, For):
            return s.but(index=rewrite(s.index))
        return s.but(buffer=rewrite(s.buffer)) if isinstance(s, Alloc) else s

    rewrite = rewriter(replace)
    return list(map(statement, block))


def substituted(block: Block, known: dict[Expr, Expr]) -> Block:
    return rewritten(block, lambda e, _: known.get(e))


def expressions(s: Statement) -> list[Expr]:
    """Its own operands and, for an allocation, the size."""
    return [s.buffer.size] if isinstance(s, Alloc) and s.buffer.size is not None else s.operands


def parts(block: Block, enter: Callable[[Expr], object]) -> Iterator[Expr]:
    """What `walk` finds in a block at any depth, and in the lengths of its sums."""
    roots = [e for s in nested(block) for e in expressions(s)]
    while roots:
        found = list(walk(roots, enter))
        yield from found
        roots = [e.args[0].value for e in found if e.op == "sum" and enter(e)]


def forget_ranges(block: Block) -> Block:
    """Drop each `within`, which would hide that cells are adjacent. Extents keep theirs."""
    rewrite: Rewrite = rewriter(lambda e: rewrite(e.args[0]) if e.op == "within" else None)

    def plain(block: Block) -> Block:
        return [
            (s if isinstance(s, For) else s.mapped(rewrite, False)).within(plain) for s in block
        ]

    return plain(block)
