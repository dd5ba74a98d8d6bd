"""Turning as much of a program as possible into pure expressions, in one forward walk.

A read of a cell whose value is known becomes that value, which fuses a loop that fills a vector
with the loop that reads it. A read after a buffer's last write becomes a `load`. Tiny loops are
unrolled, a branch that only sets values becomes a `select`, and a loop that only adds up a `sum`.
So a scalar loop and its vectorised twin end up the same.
"""

from collections import Counter

from instan.compiler.ir.algebra import (
    add,
    convert,
    either,
    eq,
    load,
    lt,
    negate,
    scope,
    select,
    stride,
    substitute,
    summed,
)
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import (
    ONE,
    SMALL,
    TINY,
    TRUE,
    Buffer,
    Expr,
    Index,
    Symbol,
    lift,
    predates,
    watermark,
)
from instan.compiler.ir.statements import (
    Alloc,
    Block,
    Call,
    Check,
    For,
    If,
    Read,
    Statement,
    Store,
    is_guard,
    nested,
)
from instan.compiler.passes.hoist import independent_part
from instan.compiler.passes.memory import Contents, Formula, Memory, can_speculate
from instan.compiler.passes.prune import prune

# Unrolling stops before a nest of tiny loops grows past this many statements.
_UNROLLED = 2500
# A taller expression stays in memory, which bounds the recursion of every pass.
_HEIGHT = 300


class Simplifier:
    """One instance serves a set-up block and then the blocks that use what it defines."""

    def __init__(self) -> None:
        self.builder, self.memory = Builder(), Memory()
        self.renamed: dict[Expr, Expr] = {}
        self.frozen: set[Expr] = set()
        self.checked: dict[Expr, None] = {}
        self.extents: dict[Expr, Expr] = {}
        self.loops: list[Index] = []
        self.depth_of: dict[Expr, int] = {}  # how many loops enclose each buffer's allocation
        self.readers: Counter[Expr] = Counter()
        self.copies = 1

    def run(self, block: Block) -> Block:
        """Buffers from outside the block, such as the target, are never looked into."""
        self.readers = _count_readers(block)
        with self.builder.aside() as simpler:
            self.block(block)
        return simpler

    def new(self, e: Expr) -> Expr:
        return substitute(e, self.renamed)

    def extent(self, old: Expr) -> Expr:
        """Buffers and indices carry their extents, where later passes do not look for sums."""
        e = self.new(old)
        if e.costly and e not in self.extents:
            self.extents[e] = self.builder.read(self.builder.cell("extent", e), 0, e.type)
        return self.extents.get(e, e)

    def block(self, block: Block) -> None:
        last_write: dict[Expr, Statement] = {}
        for s in block:
            if isinstance(s, Alloc) and s.buffer.size is not None:
                last_write[s.buffer] = s
            for buffer in last_write.keys() & s.writes:
                last_write[buffer] = s
        finished: dict[Statement, list[Expr]] = {}
        for buffer, s in last_write.items():
            finished.setdefault(s, []).append(buffer)
        for s in block:
            self.builder.line = s.line
            getattr(self, f"visit_{type(s).__name__.lower()}", self.copy)(s)
            self.frozen.update(map(self.new, finished.get(s, ())))

    def inner(self, block: Block, bindings: dict[Expr, Expr] | None = None) -> Block:
        with (
            self.builder.aside() as simpler,
            scope(self.renamed),
            scope(self.checked),
            scope(self.extents),
        ):
            self.renamed.update(bindings or {})
            self.block(block)
        return simpler

    def fresh(self, old: Symbol) -> Symbol:
        """Unrolling copies a definition, and each copy needs a symbol of its own."""
        new = Symbol(old.name, old.type)
        if isinstance(old, Buffer):
            new = Buffer(
                old.name, None if old.size is None else self.extent(old.size), old.constant
            )
        self.renamed[old] = new
        return new

    def copy(self, s: Statement) -> None:
        s = s.mapped(self.new)
        self.memory.forget(s.writes)
        self.builder.emit(s if s.defines is None else s.but(result=self.fresh(s.defines)))

    # Memory

    def visit_alloc(self, s: Alloc) -> None:
        buffer = self.fresh(s.buffer)
        self.depth_of[buffer] = len(self.loops)
        self.builder.emit(s.but(buffer=buffer))
        if s.zeroed:
            self.memory[buffer] = Contents({}, Formula(None, None))

    def visit_read(self, s: Read) -> None:
        buffer, index = self.new(s.buffer), self.new(s.index)
        value = self.recall(buffer, index, s.result.type, self.readers[s.buffer])
        if value is None:
            value = self.pick(buffer, index)
        if value is None and buffer in self.frozen:
            value = load(buffer, index, s.result.type)
        if value is None:
            self.copy(s)
        else:
            self.renamed[s.result] = value

    def recall(self, buffer: Expr, index: Expr, type: str, readers: int) -> Expr | None:
        """A cell's value, if it is known and using it does not repeat work."""
        cells, formula = self.memory[buffer]
        if index in cells or formula is None or (cells and index.op != "const"):
            return cells.get(index)
        position, value = formula
        if position is None or value is None:
            return convert(0, type)
        if position in value.free and not _is_view(value, position):
            loops = self.loops[self.depth_of[buffer] :]
            once_each = bool(loops) and stride(index, loops[0]) is ONE
            once_each &= not any(inner in index.free for inner in loops[1:])
            if not (once_each and (readers == 1 or (readers == 2 and not value.costly))):
                return None
        return substitute(value, {position: index})

    def pick(self, buffer: Expr, index: Expr) -> Expr | None:
        """Choose among the few cells that one pass of a loop has filled, so they need no memory."""
        size, cells = getattr(buffer, "size", None), self.memory[buffer].cells
        if size is None or size.op != "const" or not 0 < size.value <= SMALL + 1:
            return None
        values = [value for k in range(size.value) if (value := cells.get(lift(k))) is not None]
        if len(values) < size.value or not self.loops or self.depth_of[buffer] < len(self.loops):
            return None
        if not any(self.loops[-1] in value.free for value in values):
            return None
        chosen = values.pop()
        for k in reversed(range(len(values))):
            chosen = select(eq(index, k), values[k], chosen)
        return chosen

    def visit_store(self, s: Store) -> None:
        self.store(self.new(s.buffer), self.new(s.index), self.new(s.value), s.adds)

    def store(self, buffer: Expr, index: Expr, value: Expr, adds: bool) -> None:
        if buffer in self.depth_of:
            old = self.recall(buffer, index, value.type, 0) if adds else None
            if old is not None and (index.op == "const" or index in self.memory[buffer].cells):
                value, adds = add(old, value), False
            self.memory.store(buffer, index, None if adds or value.height > _HEIGHT else value)
        self.builder.emit(Store(buffer, index, value, adds))

    def visit_check(self, s: Check) -> None:
        ok = self.new(s.ok)
        if ok is not TRUE and ok not in self.checked:
            self.builder.emit(s.mapped(self.new))
            if is_guard(s) and ok.op != "const":
                self.checked[ok] = None

    def written(self, s: Statement) -> list[Expr]:
        """The buffers of ours that exist already, and that a statement may change."""
        return [self.renamed[old] for old in s.writes & s.free if old in self.renamed]

    # Branches

    def visit_if(self, s: If) -> None:
        test = self.new(s.test)
        if test.op == "const":
            self.splice(s.then if test.value else s.otherwise)
            return
        mark, before = watermark(), self.memory.of(self.written(s))
        then = prune(self.inner(s.then))
        after = self.memory.of(before)
        self.memory.update(before)
        otherwise = prune(self.inner(s.otherwise))
        self.memory.join(test, after, mark)
        self.builder.line = s.line
        if all(_can_flatten(x, mark) for x in then + otherwise):
            self.flatten(test, then, otherwise)
        else:
            self.builder.branch(test, then, otherwise)

    def splice(self, block: Block, bindings: dict[Expr, Expr] | None = None) -> None:
        with scope(self.renamed):
            self.renamed.update(bindings or {})
            self.block(block)

    def flatten(self, test: Expr, then: Block, otherwise: Block) -> None:
        """Only plain stores stay in the branch, where they die if their values are forwarded."""
        stored = {s.buffer for s in then + otherwise if isinstance(s, Store) and not s.adds}
        arms: tuple[Block, Block] = [], []
        for taken, block, arm in zip((test, negate(test)), (then, otherwise), arms, strict=True):
            for s in block:
                if isinstance(s, Check):
                    self.builder.emit(s.but(ok=either(negate(taken), s.ok)))
                elif isinstance(s, Store) and s.buffer not in stored:
                    self.builder.emit(s.but(value=select(taken, s.value, 0)))
                else:
                    arm.append(s)
        self.builder.branch(test, *arms)

    # Loops

    def visit_for(self, s: For) -> None:
        count = self.extent(s.count)
        short = count.op == "const" and count.value <= (SMALL + 1 if self.in_rows() else TINY)
        if short and not s.flags and self.unroll(s, count.value):
            return
        index, mark = Index(count, s.index.name), watermark()
        before = self.memory.of(self.written(s))
        mapped = [self.renamed[old] for old in _mapped_over(s) if old in self.renamed]
        self.loops.append(index)
        starts = [self.start_of_pass(buffer, index) for buffer in mapped]
        self.memory.forget(before)
        self.memory.update(zip(mapped, starts, strict=True))
        body = prune(self.inner(s.body, {s.index: index}))
        self.loops.pop()
        ends = [self.memory[buffer].cells.get(index) for buffer in mapped]
        self.memory.forget(before)
        self.builder.line = s.line

        loop = For(index, body).but(flags=tuple(map(self.new, s.flags)))
        outer = {buffer for buffer in loop.writes if predates(buffer, mark)}
        invariant, loop.body = independent_part(body, {index, *outer})
        loop = loop.but()
        if not all(isinstance(x, Check) for x in nested(invariant) if not x.blocks):
            # These may fail or take long, which they must not do if the loop never runs.
            with self.builder.when(lt(0, count)):
                self.builder.block += invariant
                self.builder.emit(loop)
        else:
            self.builder.block += _unless(negate(lt(0, count)), invariant)
            if not self.sum_up(loop, before):
                self.builder.emit(loop)
        for buffer, value in zip(mapped, ends, strict=True):
            if (
                value is not None
                and predates(value, mark)
                and getattr(buffer, "size", None) is count
            ):
                self.memory[buffer] = Contents({}, Formula(index, value))

    def in_rows(self) -> bool:
        """Whether the innermost loop is long."""
        count = self.loops[-1].count if self.loops else ONE
        return count.op != "const" or count.value > SMALL + 1

    def unroll(self, s: For, count: int) -> bool:
        copies = self.copies
        if count > 1 and copies * count * sum(1 for _ in nested(s.body)) > _UNROLLED:
            return False
        self.copies *= max(count, 1)
        for position in range(count):
            self.splice(s.body, {s.index: lift(position)})
        self.copies = copies
        return True

    def start_of_pass(self, buffer: Expr, index: Index) -> Contents:
        """In a loop that updates each cell once, the cell still holds what it did before."""
        cells, formula = self.memory[buffer]
        if cells or formula is None or formula.position is None or formula.value is None:
            return Contents({})
        return Contents({index: substitute(formula.value, {formula.position: index})})

    def sum_up(self, loop: For, before: dict[Expr, Contents]) -> bool:
        """Replace a loop that only checks and adds to cells of ours by its checks and sums."""
        checks: Block = list(filter(is_guard, loop.body))
        sums = [
            s
            for s in loop.body
            if isinstance(s, Store)
            and s.adds
            and s.buffer in self.depth_of
            and s.index.op == "const"
        ]
        if loop.flags or len(checks) + len(sums) < len(loop.body):
            return False
        if checks:
            self.builder.emit(loop.but(body=checks))
        self.memory.update(before)
        for s in sums:
            self.store(s.buffer, s.index, summed(loop.index, s.value), adds=True)
        return True


def _is_view(value: Expr, index: Index) -> bool:
    return value.op == "load" and stride(value.args[1], index) is not None


def _can_flatten(s: Statement, mark: int) -> bool:
    simple = is_guard(s) or isinstance(s, Store)
    return simple and all(can_speculate(e, mark) for e in s.operands)


def _unless(excuse: Expr, block: Block) -> Block:
    return [
        s.but(ok=either(excuse, s.ok))
        if isinstance(s, Check)
        else s.within(lambda b: _unless(excuse, b))
        for s in block
    ]


def _mapped_over(loop: For) -> set[Expr]:
    """The buffers that a loop writes, and touches only at its own index."""
    mapped = set() if loop.flags else loop.writes & loop.free
    for s in nested(loop.body):
        if not (isinstance(s, Read | Store) and s.index is loop.index):
            mapped = mapped.difference(*[e.free for e in s.operands])
    return mapped


def _count_readers(block: Block) -> Counter[Expr]:
    """In how many places each buffer is read. A call needs it stored, and so counts for many."""
    readers: Counter[Expr] = Counter()

    def visit(block: Block, seen: set[tuple[Expr, Expr]], updated: set[Expr]) -> None:
        for s in block:
            if isinstance(s, Read) and (s.buffer, s.index) not in seen and s.buffer not in updated:
                seen.add((s.buffer, s.index))
                readers[s.buffer] += 1
            elif isinstance(s, Call):
                readers.update(dict.fromkeys(s.free, 3))
            for inner in s.blocks:
                visit(inner, seen, s.writes & s.free if isinstance(s, For) else updated)

    visit(block, set(), set())
    return readers
