"""Writing blocks of statements, with early exits turned into flags."""

from collections.abc import Iterator
from contextlib import contextmanager

from instan.compiler.ir.algebra import convert, lift, load
from instan.compiler.ir.expr import (
    BOOL,
    FALSE,
    INT,
    ONE,
    TRUE,
    ZERO,
    Buffer,
    Expr,
    Index,
    Operand,
    Symbol,
)
from instan.compiler.ir.statements import (
    REJECT,
    Alloc,
    Block,
    Check,
    For,
    If,
    Read,
    Statement,
    Store,
    nested,
)


class Label:
    """The end of a stretch of code that may be left early."""

    def __init__(self) -> None:
        self.running = Buffer("running", ONE)
        self.used = False


class _Exit(Statement):
    """Stands for a jump until its label is closed."""

    def __init__(self, label: Label) -> None:
        self.label = label


class Builder:
    def __init__(self) -> None:
        self.block: Block = []
        self.line = 0
        self.place = ""  # what messages show instead of `line`, inside an included file
        self.subject = ""  # what the messages of checks begin with

    def emit(self, statement: Statement) -> None:
        statement.line = statement.line or self.line
        self.block.append(statement)

    def alloc(self, name: str, size: Operand, zeroed: bool = False) -> Buffer:
        buffer = Buffer(name, lift(size))
        self.emit(Alloc(buffer, zeroed))
        return buffer

    def cell(self, name: str, value: Operand) -> Buffer:
        """A scalar variable."""
        buffer = self.alloc(name, ONE)
        self.store(buffer, ZERO, value)
        return buffer

    def read(self, buffer: Expr, index: Operand, type: str) -> Expr:
        if type == BOOL:
            return convert(self.read(buffer, index, INT), BOOL)
        if isinstance(buffer, Buffer) and buffer.constant:
            return load(buffer, index, type)
        result = Symbol("r", type)
        self.emit(Read(result, buffer, lift(index)))
        return result

    def store(self, buffer: Expr, index: Operand, value: Operand, adds: bool = False) -> None:
        e = lift(value)
        self.emit(Store(buffer, lift(index), convert(e, INT) if e.type == BOOL else e, adds))

    def check(self, ok: Operand, message: str, *values: Operand, effect: str = REJECT) -> None:
        test = convert(ok, BOOL)
        if test is not TRUE:
            self.emit(
                Check(test, self.place + self.subject + message, tuple(map(lift, values)), effect)
            )

    @contextmanager
    def aside(self, block: Block | None = None) -> Iterator[Block]:
        """Write into another block."""
        outer, self.block = self.block, [] if block is None else block
        try:
            yield self.block
        finally:
            self.block = outer

    @contextmanager
    def about(self, subject: str) -> Iterator[None]:
        outer, self.subject = self.subject, subject
        try:
            yield
        finally:
            self.subject = outer

    @contextmanager
    def loop(self, count: Operand, lanes: bool = False) -> Iterator[Expr]:
        index, line = Index(lift(count)), self.line
        with self.aside() as body:
            yield index
        self.line = line
        if body:
            self.emit(For(index, body, lanes))

    @contextmanager
    def loops(self, shape: tuple[Expr, ...], lanes: bool = False) -> Iterator[tuple[Expr, ...]]:
        if not shape:
            yield ()
            return
        with (
            self.loop(shape[0], lanes and len(shape) == 1) as i,
            self.loops(shape[1:], lanes) as js,
        ):
            yield (i, *js)

    def branch(self, test: Expr, then: Block, otherwise: Block) -> None:
        if test.op == "const":
            self.block += otherwise if test is FALSE else then
        elif then or otherwise:
            self.emit(If(test, then, otherwise))

    @contextmanager
    def when(self, test: Expr) -> Iterator[None]:
        with self.aside() as then:
            yield
        self.branch(test, then, [])

    @contextmanager
    def escapable(self) -> Iterator[Label]:
        """If the label is used, symbols defined inside are not visible afterwards."""
        label = Label()
        with self.aside() as body:
            yield label
        if label.used:
            self.emit(Alloc(label.running))
            self.store(label.running, ZERO, ONE)
            body = _without_exits(body, label)
        self.block += body

    def exit(self, label: Label) -> None:
        label.used = True
        self.emit(_Exit(label))


def always_exits(block: Block) -> bool:
    return any(
        isinstance(s, _Exit) or (isinstance(s, If) and all(map(always_exits, s.blocks)))
        for s in block
    )


def _without_exits(block: Block, label: Label) -> Block:
    exits = (any(isinstance(x, _Exit) and x.label is label for x in nested([s])) for s in block)
    position = next((position for position, found in enumerate(exits) if found), None)
    if position is None:
        return block
    before, s, rest = block[:position], block[position], block[position + 1 :]
    if isinstance(s, _Exit):
        return [*before, Store(label.running, ZERO, ZERO)]
    if isinstance(s, If) and always_exits(s.then):
        s, rest = s.but(otherwise=s.otherwise + rest), []
    elif isinstance(s, If) and always_exits(s.otherwise):
        s, rest = s.but(then=s.then + rest), []
    elif isinstance(s, For):
        s = s.but(flags=(*s.flags, label.running), lanes=False)
    before.append(s.within(lambda inner: _without_exits(inner, label)))
    if rest:
        running = Symbol("running", INT)
        before.append(Read(running, label.running, ZERO))
        before.append(If(convert(running, BOOL), _without_exits(rest, label), []))
    return before
