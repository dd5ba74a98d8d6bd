"""The state that all the functions which lower expressions and statements share."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from instan.compiler.ir.algebra import add, below, convert, lt, product
from instan.compiler.ir.builder import Builder, Label, always_exits
from instan.compiler.ir.expr import BOOL, FLOAT, ONE, ZERO, Buffer, Expr
from instan.compiler.ir.merge import Merge
from instan.compiler.ir.statements import FATAL, Subroutine
from instan.compiler.ir.tensors import Shape
from instan.compiler.lower.values import element_of, quoted
from instan.compiler.stan import tree

if TYPE_CHECKING:
    from instan.compiler.lower.treatment import Treatment

INT_LIMIT = 2**31


class Leaf(NamedTuple):
    """A variable or, in a tuple, one of its parts. Its shape starts with the arrays around it."""

    name: str
    sized: tree.Sized
    shape: Shape

    @property
    def element(self) -> str:
        return element_of(self.sized.type)


class Frame:
    """One inlined call of a user's function, or the program around them all."""

    def __init__(self, drops: bool = True) -> None:
        self.drops = drops  # whether `~` and `_lupdf` drop constants
        self.arguments_vary: dict[tree.Declaration, bool] | None = None
        self.locals_vary = True
        self.end = Label()
        self.merge: Merge | None = None  # gathers the results, if there is an early return
        self.result: Any = None


class Lowering:
    """Writes IR for expressions and statements, by way of its `treatment`."""

    treatment: Treatment

    def __init__(self, program: tree.Program, builder: Builder, random: Expr) -> None:
        self.program, self.builder, self.random = program, builder, random
        # Each variable's value. A scalar that is assigned to is a view of rank 0.
        self.names: dict[tree.Declaration, Any] = {}
        self.seen: dict[tree.Expression, Any] = {}  # the latest value of each node, for messages
        self.frame = Frame()
        self.jumps: list[dict[str, Label]] = []  # where `break` and `continue` go, for each loop
        self.target = Buffer("target", ONE)
        self.jacobian = True  # whether `jacobian +=` counts
        self.reads_target = False  # whether the program calls `target()`
        self.silent = False  # whether this code only repeats what has printed already
        # The recursive functions met so far, and how each is called.
        self.subroutines: list[Subroutine] = []
        self.callees: dict[tuple[Any, ...], Any] = {}

    def value(self, node: tree.Expression) -> Any:
        value = self.seen[node] = self.treatment.value(node)
        return value

    def values(self, nodes: list[tree.Expression]) -> list[Any]:
        return [self.value(node) for node in nodes]

    def test(self, node: tree.Expression) -> Expr:
        return convert(self.value(node), BOOL)

    def varies(self, node: tree.Expression) -> bool:
        """Whether Stan differentiates it. In a function, that depends on the call."""
        known = self.frame.arguments_vary
        if known is None or not node.varies:
            return node.varies
        used = [x.declaration for x in tree.variables(node) if x.varies]
        return not used or any(known.get(x, self.frame.locals_vary) for x in used)

    def statement(self, node: tree.Statement) -> None:
        self.locate(node)
        self.treatment.statement(node)

    def run(self, statements: list[tree.Statement]) -> None:
        for node in statements:
            written = len(self.builder.block)
            self.statement(node)
            if always_exits(self.builder.block[written:]):
                return

    def for_leaves(self, node: tree.Declaration, make: Callable[[Leaf], Any]) -> Any:
        """Evaluate the declared sizes, and nest what `make` gives as the type nests its leaves."""

        def nest(name: str, sized: tree.Sized, outer: Shape) -> Any:
            shape = (*outer, *[self._extent(name, x) for x in sized.dims + sized.sizes])
            if len(shape) > 2:  # the product of fewer sizes cannot wrap round
                cells = product(tuple(convert(size, FLOAT) for size in shape))
                message = f"{name} would hold {{}} numbers, but the limit is 2^31"
                self.builder.check(lt(cells, float(INT_LIMIT)), message, cells, effect=FATAL)
            if not sized.parts:
                return make(Leaf(name, sized, shape))
            return tuple([nest(f"{name}.{k}", x, shape) for k, x in enumerate(sized.parts, 1)])

        assert node.sized is not None
        return nest(node.name, node.sized, ())

    def _extent(self, name: str, node: tree.Expression) -> Expr:
        size = self.value(node)
        message = f"the size {quoted(node.span.text)} of {name} is {{}}, but must be 0 or more"
        self.builder.check(below(size, INT_LIMIT), message, size, effect=FATAL)
        return size

    # The target

    def add(self, term: Expr) -> None:
        self.builder.store(self.target, ZERO, convert(term, FLOAT), adds=True)

    def adjust(self, log_jacobian: Expr) -> None:
        if self.jacobian:
            self.add(log_jacobian)

    @contextmanager
    def adding_to(self, cell: Buffer) -> Iterator[None]:
        outer, self.target = self.target, cell
        yield
        self.target = outer

    # Messages

    def locate(self, node: tree.Node) -> None:
        span, builder = node.span, self.builder
        builder.line, builder.place = span.line, ""
        if span.source != self.program.span.source:
            name = quoted(os.path.basename(span.source.path or ""))
            builder.line, builder.place = 0, f"Line {span.line} of {name}: "

    def describe(self, node: tree.Expression, *index: Expr) -> tuple[str, list[Expr]]:
        """A template that names an expression, or an element of it, and the values for that."""
        while isinstance(node, tree.Promote):
            node = node.value
        values = [add(position, 1) for position in index]
        if isinstance(node, tree.Index) and all(i.type.scalar for i in node.indices):
            values = [self.seen[i] for i in node.indices] + values
            node = node.value
        text, holes = quoted(node.span.text), ", ".join(["{}"] * len(values[:8]))
        if not values:
            return text, []
        if isinstance(node, tree.Variable):
            return f"{text}[{holes}]", values[:8]
        return f"element {holes} of {text}", values[:8]
