"""One value from several paths through the code."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from instan.compiler.ir.algebra import common_type, convert, maximum, select
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import FLOAT, INT, ONE, ZERO, Buffer, Expr, lift, predates, watermark
from instan.compiler.ir.statements import Alloc, Block, Resize, Statement
from instan.compiler.ir.tensors import Tensor, View

SCALARS = (Expr, float, int, bool)


class Merge:
    """Collects what each path gives: scalars, tensors, or tuples of them.

    Make it where the paths part, `offer` on each of them, and take the `result` where they meet.
    """

    def __init__(self, builder: Builder) -> None:
        self.builder, self.mark, self.position = builder, watermark(), len(builder.block)
        self.values: list[Any] = []
        # What to store is known only at the end, so a gap is left on each path until then.
        self.gaps: dict[Statement, Block] = {}

    def offer(self, value: Any) -> None:
        gap = Statement()
        self.builder.emit(gap)
        self.gaps[gap] = []
        self.values.append(value)

    def result(self) -> Any:
        start: Block = []
        paths, block = list(self.gaps.values()), self.builder.block
        finish = _merged(self.builder, start, paths, self.values, self.mark, None)
        block[self.position :] = start + self._filled(block[self.position :])
        return finish()

    def _filled(self, block: Block) -> Block:
        return [
            filled
            for s in block
            for filled in (self.gaps[s] if s in self.gaps else [s.within(self._filled)])
        ]


def choose(builder: Builder, test: Expr, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
    """The value of one of two pieces of code, of which only the chosen one runs."""
    if test.op == "const":
        return yes() if test.value else no()
    mark = watermark()
    with builder.aside() as then:
        first = yes()
    with builder.aside() as otherwise:
        second = no()
    return join(builder, test, (then, otherwise), (first, second), mark)


def join(
    builder: Builder, test: Expr, arms: tuple[Block, Block], values: tuple[Any, Any], mark: int
) -> Any:
    """Write a branch whose arms, made after `mark`, end with these values."""
    finish = _merged(builder, builder.block, list(arms), list(values), mark, test)
    builder.branch(test, *arms)
    return finish()


def _merged(
    builder: Builder,
    start: Block,
    paths: list[Block],
    values: list[Any],
    mark: int,
    test: Expr | None,
) -> Callable[[], Any]:
    """Declare in `start` and store on each path. The result reads the value where they meet."""
    first = values[0]
    if isinstance(first, tuple):
        columns = zip(*values, strict=True)
        parts = [_merged(builder, start, paths, list(column), mark, test) for column in columns]
        return lambda: tuple(part() for part in parts)
    if isinstance(first, Tensor):
        if test is not None and values[1] is first:
            return lambda: first
        return _merged_tensor(builder, start, paths, values, mark, test)
    if not isinstance(first, SCALARS):
        if any(value != first for value in values):
            raise TypeError(f"{first!r} is not the same on every path")
        return lambda: first
    scalars = [lift(value) for value in values]
    if all(predates(e, mark) for e in scalars):
        if all(e is scalars[0] for e in scalars):
            return lambda: first
        if test is not None:
            return lambda: select(test, *scalars)
    cell, type = Buffer("merged", ONE), common_type(*scalars)
    start.append(Alloc(cell))
    for path, e in zip(paths, scalars, strict=True):
        with builder.aside(path):
            builder.store(cell, ZERO, convert(e, type))
    return lambda: builder.read(cell, ZERO, type)


def _merged_tensor(
    builder: Builder,
    start: Block,
    paths: list[Block],
    values: list[Tensor],
    mark: int,
    test: Expr | None,
) -> Callable[[], View]:
    element = FLOAT if any(value.element == FLOAT for value in values) else INT
    sizes = [value.size for value in values]
    foreseen = all(predates(size, mark) for size in sizes)
    buffer = Buffer("merged", reduce(maximum, sizes) if foreseen else None)
    start.append(Alloc(buffer))
    for path, value in zip(paths, values, strict=True):
        with builder.aside(path):
            if not foreseen:
                builder.emit(Resize(buffer, value.size))
            View(builder, buffer, value.shape, element).assign(value)
    shape = _merged(builder, start, paths, [value.shape for value in values], mark, test)

    def finish() -> View:
        view = View(builder, buffer, shape(), element)
        if foreseen:
            return view
        copy = view.copied()
        # This changes nothing, but run in reverse it sizes the adjoint before the copy needs it.
        builder.emit(Resize(buffer, view.size))
        return copy

    return finish
