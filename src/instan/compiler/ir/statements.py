"""Statements: everything that has an effect or an order. They are never changed once made."""

import copy
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

from instan.compiler.ir.expr import POINTER, Buffer, Expr, Index, Symbol
from instan.compiler.ir.records import Kind, kinds_of
from instan.compiler.ir.subset import Callee

Block: TypeAlias = list["Statement"]
# What a failed check does: reject the point, end the run, or only show its message.
REJECT, FATAL, PRINT = "reject", "fatal", "print"


class Statement:
    line: int = 0  # in the user's program
    operand_names: ClassVar[tuple[str, ...]] = ()
    block_names: ClassVar[tuple[str, ...]] = ()

    @property
    def operands(self) -> list[Expr]:
        found: list[Expr] = []
        for name in self.operand_names:
            value = getattr(self, name)
            found += value if isinstance(value, tuple) else (value,)
        return found

    @property
    def blocks(self) -> list[Block]:
        return [getattr(self, name) for name in self.block_names]

    @property
    def defines(self) -> Symbol | None:
        """The symbol that later statements of the same block may use."""
        return None

    @cached_property
    def free(self) -> set[Symbol]:
        """The symbols that it uses and does not define."""
        used = set().union(*[e.free for e in self.operands], *map(free_in, self.blocks))
        if isinstance(self.defines, Buffer) and self.defines.size is not None:
            used |= self.defines.size.free
        return used - {self.index} if isinstance(self, For) else used

    @cached_property
    def writes(self) -> set[Expr]:
        """The buffers that it may change, its own local ones included."""
        return set().union(*[s.writes for block in self.blocks for s in block])

    def but(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        other = copy.copy(self)
        for summary in ("free", "writes"):
            vars(other).pop(summary, None)
        vars(other).update(changes)
        return other

    def mapped(self, rewrite: Callable[[Expr], Expr], deep: bool = True) -> Self:
        """A copy with each expression rewritten."""
        changes: dict[str, Any] = {}
        for name in self.operand_names:
            old = getattr(self, name)
            changes[name] = tuple(map(rewrite, old)) if isinstance(old, tuple) else rewrite(old)
        for name in self.block_names if deep else ():
            changes[name] = [s.mapped(rewrite) for s in getattr(self, name)]
        return self.but(**changes)

    def within(self, change: Callable[[Block], Block]) -> Self:
        """A copy with each of its own blocks changed."""
        changes = {name: change(getattr(self, name)) for name in self.block_names}
        return self.but(**changes) if changes else self


class Alloc(Statement):
    """Make a buffer that lives to the end of the block or, if `lasting`, of the tape it is on."""

    def __init__(self, buffer: Buffer, zeroed: bool = False, lasting: bool = False) -> None:
        self.buffer, self.zeroed, self.lasting = buffer, zeroed, lasting

    @property
    def defines(self) -> Symbol:
        return self.buffer


class Resize(Statement):
    """Give a buffer without a size fresh zeroed storage, unless it has this size already."""

    operand_names = ("buffer", "size")

    def __init__(self, buffer: Expr, size: Expr) -> None:
        self.buffer, self.size = buffer, size

    @cached_property
    def writes(self) -> set[Expr]:
        return {self.buffer}


class Read(Statement):
    operand_names = ("buffer", "index")

    def __init__(self, result: Symbol, buffer: Expr, index: Expr) -> None:
        self.result, self.buffer, self.index = result, buffer, index

    @property
    def defines(self) -> Symbol:
        return self.result


class Store(Statement):
    """Set a cell or, if `adds`, add to it. Additions to one cell may be made in any order."""

    operand_names = ("buffer", "index", "value")

    def __init__(self, buffer: Expr, index: Expr, value: Expr, adds: bool = False) -> None:
        self.buffer, self.index, self.value, self.adds = buffer, index, value, adds

    @cached_property
    def writes(self) -> set[Expr]:
        return {self.buffer}


class For(Statement):
    """Run the body for each index below `count`, while every cell in `flags` is non-zero.

    With `lanes`, passes are independent. With `retains`, what a pass allocates outlives it. With a
    `span`, only the passes from its first number up to its second are made.
    """

    operand_names = ("count", "flags", "span")
    block_names = ("body",)
    flags: tuple[Expr, ...] = ()
    span: tuple[Expr, ...] = ()
    backward = retains = False

    def __init__(self, index: Index, body: Block, lanes: bool = False) -> None:
        self.index, self.count, self.body, self.lanes = index, index.count, body, lanes


class If(Statement):
    operand_names = ("test",)
    block_names = ("then", "otherwise")

    def __init__(self, test: Expr, then: Block, otherwise: Block) -> None:
        self.test, self.then, self.otherwise = test, then, otherwise


class Call(Statement):
    """Call a routine, or with no callee the address that is the first argument."""

    operand_names = ("args", "changed")

    def __init__(
        self,
        result: Symbol | None,
        callee: Callee | None,
        args: tuple[Expr, ...],
        changed: tuple[Expr, ...] = (),
    ) -> None:
        self.result, self.callee, self.args, self.changed = result, callee, args, changed

    @property
    def defines(self) -> Symbol | None:
        return self.result

    @cached_property
    def writes(self) -> set[Expr]:
        return set(self.changed)

    def parameters(self) -> Iterator[tuple[str, Kind, int]]:
        """The name and kind of each of the callee's parameters, and where its words start."""
        position = 0
        for name, kind in kinds_of(self.callee.function).items() if self.callee else ():
            if name != "return":
                yield name, kind, position
                position += kind.slots


class Share(Statement):
    """Call a function on each of `count` frames of `width` cells, on any threads.

    If some calls fail, it fails as the first of them does. If it `burns`, they may use up fuel.
    """

    operand_names = ("frames", "count")

    def __init__(self, function: str, frames: Expr, count: Expr, width: int, burns: bool) -> None:
        self.function, self.frames, self.count, self.width = function, frames, count, width
        self.burns = burns


class Check(Statement):
    """Unless `ok`, report the message, whose each `{}` shows a value."""

    operand_names = ("ok", "values")

    def __init__(self, ok: Expr, message: str, values: tuple[Expr, ...], effect: str) -> None:
        self.ok, self.message, self.values, self.effect = ok, message, values, effect


class Function(NamedTuple):
    name: str
    parameters: tuple[Symbol, ...]
    body: Block
    result: Expr | None = None
    polls: bool = False  # whether its loops give up when the thread is asked to stop
    retains: bool = False  # whether what it allocates outlives it
    # Recursion's use of the stack is measured from where a model "starts", wherever it "grows".
    stack: Literal["", "starts", "grows"] = ""


class Entry(NamedTuple):
    """Code that runs for each point, and uses what the set-up has defined.

    Its first parameter is the table through which the set-up hands that over. If it has a
    `target`, its result is what it adds to that cell, and it adds the gradient to the `adjoints`.
    """

    name: str
    parameters: tuple[Symbol, ...]
    body: Block
    target: Buffer | None = None
    adjoints: dict[Expr, Expr] | None = None
    # It runs often, so it gets tables of data, and checks that read only data fail at set-up.
    hot: bool = False


class Subroutine(NamedTuple):
    """A recursive function of the program. It sees nothing of the set-up, and has no table."""

    code: Entry
    retains: bool  # whether its result is in the arena


def free_in(block: Block) -> set[Symbol]:
    free: set[Symbol] = set()
    for statement in reversed(block):
        free.discard(statement.defines)
        free |= statement.free
    return free


def defined_in(block: Iterable[Statement]) -> set[Symbol]:
    return {s.defines for s in block if s.defines is not None}


def nested(block: Iterable[Statement]) -> Iterator[Statement]:
    """Every statement at any depth, in order."""
    for statement in block:
        yield statement
        for name in statement.block_names:
            yield from nested(getattr(statement, name))


def made_within(block: Block) -> set[Symbol]:
    """The symbols that are defined at any depth, with the counters of loops."""
    statements = list(nested(block))
    return defined_in(statements) | {s.index for s in statements if isinstance(s, For)}


def has_loop(block: Block) -> bool:
    return any(isinstance(s, For) for s in nested(block))


def fits_lanes(loop: For) -> bool:
    """Whether every statement of a loop has a form that runs for several passes at once."""
    statements = list(nested([loop]))
    inside = made_within([loop])

    def fits(s: Statement) -> bool:
        if isinstance(s, Read | Store):
            value = s.result if isinstance(s, Read) else s.value
            is_own_or_fixed = s.buffer in inside or s.buffer.free.isdisjoint(inside)
            return is_own_or_fixed and value.type != POINTER
        if isinstance(s, Alloc):
            return not s.lasting and s.buffer.size is not None
        if isinstance(s, For):
            return not (s.flags or s.retains)
        return isinstance(s, If) or is_guard(s)

    return all(map(fits, statements))


def is_guard(statement: Statement) -> bool:
    """Whether it is a check that does nothing unless it fails."""
    return isinstance(statement, Check) and statement.effect != PRINT


def has_effect(statement: Statement) -> bool:
    """Whether it prints, draws a random number or does anything else that memory does not show."""
    if isinstance(statement, Call):
        forms = [kind.form for _, kind, _ in statement.parameters()]
        return statement.callee is None or "address" in forms or "record" in forms
    return isinstance(statement, Check) and statement.effect == PRINT
