"""Moving work out of loops, and from each evaluation into the set-up that runs once."""

from collections.abc import Collection, Iterable, Sequence

from instan.ir import blocks
from instan.ir.algebra import (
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
from instan.ir.builder import Builder
from instan.ir.expr import (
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
    lift,
    walk,
)
from instan.ir.statements import (
    Alloc,
    Block,
    Check,
    For,
    If,
    Read,
    Statement,
    defined_in,
    free_in,
    has_effect,
    has_loop,
    nested,
)


def independent_part(block: Block, changing: Iterable[Expr]) -> tuple[Block, Block]:
    """What in a block does not depend on some symbols, and so may run first; and the rest."""
    tainted: set[Expr] = set(changing)
    rest: set[Statement] = set()
    size = -1
    while size != len(rest):
        size = len(rest)
        for s in block:
            if s in rest:
                continue
            if s.defines in tainted or s.free & tainted or any(map(has_effect, nested([s]))):
                rest.add(s)
                # A read that stays behind must still see the writes around it in order.
                tainted |= s.writes | {r.buffer for r in nested([s]) if isinstance(r, Read)}
                tainted |= defined_in([s])
    return [s for s in block if s not in rest], [s for s in block if s in rest]


class Setup(Builder):
    """The code that runs once for each data set. What it defines is `static`."""

    def __init__(self, block: Block, given: Iterable[Symbol]) -> None:
        super().__init__()
        self.block, self.given = block, set(given)

    @property
    def static(self) -> set[Symbol]:
        return self.given | defined_in(self.block)

    def take(self, body: Block, effects: Collection[str]) -> Block:
        """Take over the statements, and the checks with these effects, that read only data."""
        stays = [
            s
            for s in body
            if any(isinstance(c, Check) and c.effect not in effects for c in nested([s]))
        ]
        changing: set[Expr] = {*free_in(body) - self.static}
        changing = changing.union(defined_in(stays), *[s.writes for s in stays])
        moved, _ = independent_part(body, changing)
        moved = [s for s in moved if s not in stays]
        self.block += moved
        taken = set(moved)
        checks, rest = _split_checks([s for s in body if s not in taken], self.static, effects)
        self.block += checks
        return rest


def _split_checks(
    block: Block, static: set[Symbol], effects: Collection[str]
) -> tuple[Block, Block]:
    checks: Block = []
    rest: Block = []
    for s in block:
        known = all(e.free <= static for e in s.operands)
        if known and isinstance(s, Check) and s.effect in effects:
            checks.append(s)
        elif known and isinstance(s, For):
            inner, body = _split_checks(s.body, static | {s.index}, effects)
            checks += [s.but(body=inner)] if inner else []
            rest += [s.but(body=body)] if body else []
        elif known and isinstance(s, If):
            (a, then), (b, otherwise) = (_split_checks(arm, static, effects) for arm in s.blocks)
            checks += [s.but(then=a, otherwise=b)] if a or b else []
            rest.append(s.but(then=then, otherwise=otherwise))
        else:
            rest.append(s)
    return checks, rest


def precompute(body: Block, setup: Setup) -> Block:
    """Replace expressions that read only data by values, or tables, that the set-up fills."""
    tables = _Tables(setup)
    body = tables.block(body, ())
    tables.fill()
    return body


class _Tables:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.static = setup, setup.static
        self.taken = TRUE  # whether the data lead to the block at hand
        self.rows: set[Index] = set()  # of vector loops with loops inside
        self.axes: dict[tuple[int, Expr], Index] = {}
        self.entries: dict[tuple[Expr, tuple[Index, ...], Index | None], Expr] = {}

    def block(self, block: Block, nest: tuple[Index, ...]) -> Block:
        known = self.static.union(nest)
        rewrite = rewriter(lambda e: self.lookup(e, nest) if e.args and e.free <= known else None)
        result: Block = []
        for s in block:
            if isinstance(s, Check):
                result.append(s.but(ok=rewrite(s.ok)))  # its values are seldom computed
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
            if not _pays(e, indices, row):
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
    # A table is no larger than something that would be read anyway.
    return any(has_cell_for_each(part, indices) for part in parts) or (
        e.type == FLOAT and not indices
    )


def has_cell_for_each(e: Expr, indices: Sequence[Index]) -> bool:
    """Whether it is a load that all the indices move, and not just a window that slides."""
    if e.op != "load" or not e.free.issuperset(indices):
        return False
    return sum(stride(e.args[1], index) in (ONE, lift(-1)) for index in indices) <= 1


def lasting(block: Block) -> Block:
    """The set-up's own buffers must outlive its stack frame."""
    return [s.but(lasting=True) if isinstance(s, Alloc) else s for s in block]
