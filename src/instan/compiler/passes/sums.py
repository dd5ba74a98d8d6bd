"""Writing sums as loops, in the places where they cost least."""

from collections.abc import Callable

from instan.compiler.ir.algebra import div, load, maximum, mul, rewriter, stride
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import ONE, ZERO, Expr, Index, Symbol, walk
from instan.compiler.ir.statements import Block, For, Statement, Store, has_loop, is_guard
from instan.compiler.passes.vectorise import is_independent


def take_checks(block: Block, index: Expr) -> Block:
    """The checks that were in one loop with a sum go back there, to share its work."""
    for s in block:
        if isinstance(s, For) and s.index is index and all(map(is_guard, s.body)):
            block.remove(s)
            return s.body
    return []


def write_sums(block: Block, static: set[Symbol], tables: bool = False) -> Block:
    """Write sums as loops, and in loops multiply by a reciprocal that is computed outside.

    With `tables`, the data will be laid out to suit the loops that read them.
    """
    return _Sums(static, tables).block(block, None)


class _Level:
    def __init__(self, loop: For | None) -> None:
        self.loop = loop
        self.builder = Builder()
        self.defined: set[Symbol] = {loop.index} if loop else set()
        self.sums: dict[Expr, Expr] = {}


class _Sums:
    def __init__(self, static: set[Symbol], tables: bool) -> None:
        self.static, self.tables = static, tables
        self.levels: list[_Level] = []

    def block(self, block: Block, loop: For | None) -> Block:
        self.levels.append(_Level(loop))
        rewrite = rewriter(lambda e: self.replace(e, rewrite))
        for s in block:
            self.statement(s, rewrite)
        return self.levels.pop().builder.block

    def statement(self, s: Statement, rewrite: Callable[[Expr], Expr]) -> None:
        level = self.levels[-1]
        level.builder.line = s.line
        s = s.mapped(rewrite, deep=False)
        loop = s if isinstance(s, For) else None
        level.builder.emit(s.within(lambda inner: self.block(inner, loop)))
        if s.defines is not None:
            level.defined.add(s.defines)

    def replace(self, e: Expr, rewrite: Callable[[Expr], Expr]) -> Expr | None:
        if e.op == "sum":
            return self.place(e)
        if e.op == "div" and e.args[0].op != "const" and self.repeats(e.args[1], e.args[0]):
            return mul(rewrite(e.args[0]), div(1.0, rewrite(e.args[1])))
        return None

    def repeats(self, divisor: Expr, dividend: Expr) -> bool:
        inside: set[Symbol] = set()
        for level in reversed(self.levels):
            inside |= level.defined
            if level.loop:
                data = self.static | {level.loop.index}
                if divisor.free <= data and not dividend.free <= data:
                    return True
                return divisor.free.isdisjoint(inside) and not dividend.free.isdisjoint(inside)
        return False

    def place(self, e: Expr) -> Expr:
        for level in self.levels:
            if e in level.sums:
                return level.sums[e]
        inner = []
        while self.can_leave(e):
            inner.append(self.levels.pop())
        level = self.levels[-1]
        loop = level.loop
        if (
            loop
            and not loop.flags
            and e.free & level.defined == {loop.index}
            and not self.suits_rows(e, loop)
        ):
            inner.append(self.levels.pop())
            value = self.for_every_pass(e, loop.index)
        else:
            value = self.once(e)
        level.sums[e] = value
        self.levels += inner[::-1]
        return value

    def can_leave(self, e: Expr) -> bool:
        """A sum leaves the loops that it does not depend on, and a sum of data also branches."""
        level = self.levels[-1]
        outward = level.loop is not None or (len(self.levels) > 1 and e.free <= self.static)
        return outward and e.free.isdisjoint(level.defined)

    def suits_rows(self, e: Expr, loop: For) -> bool:
        """Whether the loop can be vectorised with the sum inside it, reading the data once."""
        if not self.tables or has_loop(loop.body) or not is_independent(loop):
            return False
        return e.args[0].value.free <= self.static and all(
            x.args[0] in self.static for x in _grid(e, loop.index)
        )

    def write(self, loop: For) -> None:
        loop.line = self.levels[-1].builder.line
        self.statement(loop, rewriter(lambda e: self.place(e) if e.op == "sum" else None))

    def once(self, e: Expr) -> Expr:
        (index, term), level = e.args, self.levels[-1]
        assert isinstance(index, Index)
        cell = level.builder.alloc("sum", ONE, zeroed=True)
        self.write(
            For(index, [*take_checks(level.builder.block, index), Store(cell, ZERO, term, True)])
        )
        value = level.builder.read(cell, ZERO, e.type)
        level.defined |= value.free
        return value

    def for_every_pass(self, e: Expr, row: Index) -> Expr:
        """Ahead of the loop, which is then free to be vectorised."""
        (column, term), level = e.args, self.levels[-1]
        assert isinstance(column, Index)
        sums = level.builder.alloc("sums", maximum(row.count, 0), zeroed=True)
        level.defined.add(sums)
        # Data can be laid out to suit any order, but other matrices are best read along rows.
        grid = _grid(e, row)
        along = any(x.args[0] not in self.static and stride(x.args[1], column) is ONE for x in grid)
        outer, inner = (row, column) if along or row in column.count.free else (column, row)
        self.write(For(outer, [For(inner, [Store(sums, row, term, adds=True)])]))
        return load(sums, row, e.type)


def _grid(e: Expr, row: Index) -> list[Expr]:
    """The loads in a sum that differ with both the row and the term."""
    column, term = e.args
    return [x for x in walk([term]) if x.op == "load" and {row, column} <= x.free]
