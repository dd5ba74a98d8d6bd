"""Computing once, into a table, what would come out the same each time round."""

from collections.abc import Callable, Sequence

from instan.compiler.ir import blocks
from instan.compiler.ir.algebra import (
    add,
    both,
    load,
    maximum,
    mul,
    negate,
    rewriter,
    select,
    stride,
    substitute,
)
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import (
    BOOL,
    FLOAT,
    INT,
    ONE,
    POINTER,
    TRUE,
    ZERO,
    Buffer,
    Expr,
    Index,
    Symbol,
    is_tiny,
    lift,
    walk,
)
from instan.compiler.ir.statements import Alloc, Block, Check, For, If, has_loop
from instan.compiler.passes.vectorise import is_independent

_QUICK = ("exp", "expm1", "log", "log1p")


def precompute(body: Block, setup: Builder, static: set[Symbol]) -> Block:
    """The set-up makes tables of what reads only data, and each run those ahead of its loops."""
    return ahead_of_loops(_Tables(setup, static, _pays).filled_for(body))


def ahead_of_loops(block: Block) -> Block:
    """Take costly work out of a nest's outer loop, and out of a loop that cannot be vectorised."""
    result = Builder()
    for s in block:
        result.line = s.line
        if isinstance(s, For) and has_loop(s.body):
            s = s.but(body=_Tables(result, s.free, _is_dear).filled_for(s.body))
        if isinstance(s, For) and not (s.lanes or is_tiny(s.count) or is_independent(s)):
            [s] = _Tables(result, s.free, _is_elementary).filled_for([s])
        result.emit(s if isinstance(s, For) and s.lanes else s.within(ahead_of_loops))
    return result.block


class _Tables:
    """Tables of expressions in `static` symbols and loops' indices, which `setup` fills."""

    def __init__(self, setup: Builder, static: set[Symbol], pays: Callable[..., bool]) -> None:
        self.setup, self.static, self.pays = setup, static, pays
        self.taken = TRUE  # whether the data lead to the block at hand
        self.rows: set[Index] = set()  # of vector loops with loops inside
        self.axes: dict[tuple[int, Expr], Index] = {}
        self.entries: dict[tuple[Expr, tuple[Index, ...], Index | None], Expr] = {}

    def filled_for(self, block: Block) -> Block:
        block = self.block(block, ())
        self.fill()
        return block

    def block(self, block: Block, nest: tuple[Index, ...]) -> Block:
        known = self.static.union(nest)
        rewrite = rewriter(lambda e: self.lookup(e, nest) if e.args and e.free <= known else None)
        result: Block = []
        for s in block:
            if isinstance(s, Check):
                result.append(s.but(ok=rewrite(s.ok)))  # only a failure needs its other values
            elif (
                isinstance(s, For)
                and not s.flags
                and s.count is s.index.count
                and s.count.free <= self.static
            ):
                self.rows |= {s.index} if s.lanes and has_loop(s.body) else set()
                result.append(s.but(body=self.block(s.body, (*nest, s.index))))
                self.rows.discard(s.index)
            elif isinstance(s, If) and s.test.free <= self.static:
                outer, arms = self.taken, []
                for test, arm in ((s.test, s.then), (negate(s.test), s.otherwise)):
                    self.taken = both(outer, test)
                    arms.append(self.block(arm, nest))
                self.taken = outer
                result.append(If(rewrite(s.test), *arms).but(line=s.line))
            else:
                result.append(s.mapped(rewrite, deep=False).within(lambda b: self.block(b, nest)))
        return result

    def lookup(self, e: Expr, nest: tuple[Index, ...]) -> Expr | None:
        used = [index for index in nest if index in e.free]
        # Loops with equal counts share their tables.
        counts = [select(self.taken, index.count, 0) for index in used]
        indices = tuple(self.axes.setdefault(axis, Index(axis[1])) for axis in enumerate(counts))
        row = next(
            (new for old, new in zip(used[:-1], indices, strict=False) if old in self.rows), None
        )
        e = substitute(e, dict(zip(used, indices, strict=True)))
        if (e, indices, row) not in self.entries:
            if not self.pays(e, indices, row):
                return None
            self.entries[e, indices, row] = load(*self.new_table(indices, row), e.type)
        return substitute(self.entries[e, indices, row], dict(zip(indices, used, strict=True)))

    def new_table(self, indices: tuple[Index, ...], row: Index | None) -> tuple[Buffer, Expr]:
        """A table, and the place in it for these indices."""
        position, size = ZERO, ONE
        for index in indices:
            step = blocks.block_of(index) if index is row else index
            extent = blocks.blocks_for(index.count) if index is row else maximum(index.count, 0)
            position, size = add(mul(position, extent), step), mul(size, extent)
        if row is None:
            return self.setup.alloc("table", size), position
        table = blocks.Blocks("table", size)
        self.setup.emit(Alloc(table, zeroed=True))
        return table, blocks.cell(row, position)

    def fill(self) -> None:
        nests: dict[tuple[Index, ...], Block] = {}
        for (e, indices, _), entry in self.entries.items():
            with self.setup.aside(nests.setdefault(indices, [])):
                self.setup.store(entry.args[0], entry.args[1], e)
        for indices, block in nests.items():
            for index in indices[::-1]:
                block = [For(index, block)]
            self.setup.block += block


def _is_dear(e: Expr, indices: tuple[Index, ...], row: Index | None) -> bool:
    """Whether it is a call whose table is no larger than something that it reads."""
    if e.op != "call" or not indices:
        return False
    return any(has_cell_for_each(part, indices) for part in walk([e]))


def _is_elementary(e: Expr, indices: tuple[Index, ...], row: Index | None) -> bool:
    """Whether a vector loop makes it so cheap that it may be computed where no branch leads."""
    moving = (x for x in walk([e]) if x.op == "call" and not x.free.isdisjoint(indices))
    return _is_dear(e, indices, row) and all(x.value.c_name in _QUICK for x in moving)


def _pays(e: Expr, indices: tuple[Index, ...], row: Index | None) -> bool:
    if e.type in (BOOL, POINTER):
        return False
    if e.op == "load" and row is None and (not indices or stride(e.args[1], indices[-1]) is ONE):
        return False
    if e.type == INT and indices and stride(e, indices[-1]) is not None:
        return False  # a table of positions would hide that they are evenly spaced
    parts = list(walk([e]))
    if len(indices) <= 2 and (e.costly or any(x.op in ("div", "sqrt", "quot") for x in parts)):
        return True
    # Cheap work pays only if its table is no larger than an array that the loop reads anyway.
    return any(has_cell_for_each(part, indices) for part in parts) or (
        e.type == FLOAT and not indices
    )


def has_cell_for_each(e: Expr, indices: Sequence[Index]) -> bool:
    """Whether it is a load that all the indices move, and not just a window that slides."""
    if e.op != "load" or not e.free.issuperset(indices):
        return False
    return sum(stride(e.args[1], index) in (ONE, lift(-1)) for index in indices) <= 1
