"""Lowering declarations, assignments and control flow."""

import math
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from instan.compiler.ir.algebra import add, below, lt, make, mul, neg, negate, sub
from instan.compiler.ir.builder import Builder, Label, always_exits
from instan.compiler.ir.expr import ENDLESS, INT, Buffer, Expr, lift
from instan.compiler.ir.statements import FATAL
from instan.compiler.ir.tensors import Pick, Shape, Tensor, View, new_array
from instan.compiler.lower.calls import Calls
from instan.compiler.lower.messages import write_message
from instan.compiler.lower.values import (
    Value,
    copied,
    element_of,
    insist_shapes,
    leafwise,
    leaves,
    quoted,
    shape_of,
    stored,
)
from instan.compiler.stan import tree
from instan.compiler.stan.source import Source

_INT_LIMIT = 2**31


class Leaf(NamedTuple):
    """A variable or, in a tuple, one of its parts. Its shape starts with the arrays around it."""

    name: str
    sized: tree.Sized
    shape: Shape

    @property
    def element(self) -> str:
        return element_of(self.sized.type)


class Statements(Calls):
    def __init__(self, builder: Builder, names: dict[tree.Declaration, Any], random: Expr) -> None:
        super().__init__(builder, names, random)
        self.source: Source | None = None  # the main file
        self.jumps: list[dict[str, Label]] = []

    def statement(self, node: tree.Statement) -> None:
        self.locate(node)
        getattr(self, type(node).__name__)(node)

    def locate(self, node: tree.Node) -> None:
        span, builder = node.span, self.builder
        builder.line, builder.place = span.line, ""
        if self.source not in (None, span.source):
            name = quoted(os.path.basename(span.source.path or ""))
            builder.line, builder.place = 0, f"Line {span.line} of {name}: "

    def run(self, statements: list[tree.Statement]) -> None:
        for node in statements:
            written = len(self.builder.block)
            self.statement(node)
            if always_exits(self.builder.block[written:]):
                return

    def Block(self, node: tree.Block) -> None:
        self.run(node.statements)

    def Message(self, node: tree.Message) -> None:
        if self.silent and node.kind == "print":
            return
        items = [
            x.value if isinstance(x, tree.Literal) and isinstance(x.value, str) else self.value(x)
            for x in node.items
        ]
        write_message(self.builder, node.kind, items)

    # Variables

    def for_leaves(
        self, name: str, sized: tree.Sized | None, make: Callable[[Leaf], Any], outer: Shape = ()
    ) -> Any:
        """Evaluate the declared sizes, and nest what `make` gives as the type nests its leaves."""
        assert sized is not None
        shape = (*outer, *[self.extent(name, node) for node in sized.dims + sized.sizes])
        if not sized.parts:
            return make(Leaf(name, sized, shape))
        parts = enumerate(sized.parts, 1)
        return tuple([self.for_leaves(f"{name}.{k}", part, make, shape) for k, part in parts])

    def extent(self, name: str, node: tree.Expression) -> Expr:
        size = self.value(node)
        message = f"the size {quoted(node.span.text)} of {name} is {{}}, but must be 0 or more"
        self.builder.check(below(size, _INT_LIMIT), message, size, effect=FATAL)
        return size

    def Declaration(self, node: tree.Declaration) -> None:
        given = iter(() if node.value is None else leaves(self.value(node.value)))

        def make(leaf: Leaf) -> Value:
            value = next(given, None)
            if value is None:
                value = lift(-_INT_LIMIT if leaf.element == INT else math.nan)
            else:
                insist_shapes(self.builder, leaf.shape, shape_of(value), leaf.name, "its value")
                if not (node.reassigned or leaf.shape):
                    return value
                if not node.reassigned and isinstance(value, View) and _is_constant(value.buffer):
                    return View(
                        self.builder,
                        value.buffer,
                        leaf.shape,
                        leaf.element,
                        value.start,
                        value.strides,
                    )
            array = new_array(self.builder, leaf.name, leaf.shape, leaf.element)
            array.assign(value)
            return array

        self.names[node] = self.for_leaves(node.name, node.sized, make)

    def Assign(self, node: tree.Assign) -> None:
        target, source = node.target, node.value
        if (term := _added_to(target, source)) is not None and isinstance(source, tree.Call):
            amount = self.value(term)
            array, picks = self.place(target)
            array.put(
                array.part_index(picks, ()), amount if source.name == "add" else neg(amount), True
            )
            return
        value = self.value(source)
        written = _declarations(target, indices=False)
        # An elementwise update reads each cell just before it sets it.
        in_step = isinstance(target, tree.Variable) and _is_elementwise(source, target.declaration)
        self.assign(
            target, value if in_step or not written & _declarations(source) else copied(value)
        )

    def assign(self, target: tree.Expression, value: Value) -> None:
        if isinstance(target, tree.Collection):
            assert isinstance(value, tuple)
            for part, item in zip(target.items, value, strict=True):
                self.assign(part, item)
            return
        arrays, picks = self.place(target)

        def assign(array: View, source: Any) -> None:
            name = quoted(target.span.text)
            insist_shapes(
                self.builder, array.part_shape(picks), shape_of(source), name, "its new value"
            )
            array.assign(source, picks)

        leafwise(assign, arrays, value)

    def place(self, node: tree.Expression) -> tuple[Any, tuple[Pick, ...]]:
        """The views that an assignment writes to, and its last indices."""
        if isinstance(node, tree.Variable):
            return self.names[node.declaration], ()
        assert isinstance(node, tree.Index | tree.Part)
        arrays, picks = self.place(node.value)
        arrays = leafwise(lambda array: array.part(*picks), arrays)
        if isinstance(node, tree.Part):
            return arrays[node.number - 1], ()
        return arrays, self.picks(node, next(leaves(arrays)))

    # Control flow

    def If(self, node: tree.If) -> None:
        test, arms, line = self.test(node.test), [], self.builder.line
        for taken, arm in ((test, node.then), (negate(test), node.otherwise)):
            with self.builder.aside() as block:
                if arm is not None and (taken.op != "const" or taken.value):
                    self.statement(arm)
            arms.append(block)
        self.builder.line = line
        self.builder.branch(test, *arms)

    def loop(self, count: Expr, start: Callable[[Expr], Expr | None], body: tree.Statement) -> None:
        """`start` begins a pass, and may give a condition for going on."""
        builder = self.builder
        with builder.escapable() as end, builder.loop(count) as index:
            if (going_on := start(index)) is not None:
                with builder.when(negate(going_on)):
                    builder.exit(end)
            with builder.escapable() as next_pass:
                self.jumps.append({"break": end, "continue": next_pass})
                self.statement(body)
                self.jumps.pop()

    def Jump(self, node: tree.Jump) -> None:
        self.builder.exit(self.jumps[-1][node.kind])

    def While(self, node: tree.While) -> None:
        self.loop(ENDLESS, lambda _: self.test(node.test), node.body)

    def For(self, node: tree.For) -> None:
        first = self.value(node.lower)
        # Stan evaluates the upper bound on each pass.
        moves = not _declarations(node.upper).isdisjoint(_assigned(node.body))

        def start(index: Expr) -> Expr | None:
            value = self.names[node.variable] = add(first, index)
            return negate(lt(self.value(node.upper), value)) if moves else None

        self.loop(
            ENDLESS if moves else add(sub(self.value(node.upper), first), 1), start, node.body
        )

    def ForEach(self, node: tree.ForEach) -> None:
        # Stan reads a plain variable as it changes, but evaluates any other container once.
        changes = not _declarations(node.container).isdisjoint(_assigned(node.body))
        keep = copied if changes and not isinstance(node.container, tree.Variable) else stored
        items: Any = keep(self.value(node.container))
        if node.container.type.dims == 0 and len(items.shape) == 2:
            matrix, (rows, columns) = items, items.shape

            def by_columns(k: Expr) -> Expr:
                return matrix.at(make("rem", k, rows), make("quot", k, rows))

            items = Tensor(self.builder, (mul(rows, columns),), by_columns)

        def start(index: Expr) -> None:
            self.names[node.variable] = leafwise(lambda array: array.get(index), items)

        self.loop(next(leaves(items)).shape[0], start, node.body)


def _is_constant(buffer: Expr) -> bool:
    return isinstance(buffer, Buffer) and buffer.constant


def _declarations(node: tree.Expression, indices: bool = True) -> set[tree.Declaration]:
    """The variables that an expression reads or, without its indices, that a target names."""
    if not indices and isinstance(node, tree.Index | tree.Part):
        return _declarations(node.value, indices)
    return {x.declaration for x in tree.walk(node) if isinstance(x, tree.Variable)}


def _assigned(body: tree.Statement) -> set[tree.Declaration]:
    targets = [x.target for x in tree.walk(body) if isinstance(x, tree.Assign)]
    return set().union(*[_declarations(target, indices=False) for target in targets])


def _added_to(target: tree.Expression, source: tree.Expression) -> tree.Expression | None:
    """The `e` of a scalar `x += e` or `x = x + e`, or of the same with a minus."""
    if not (target.type.scalar and isinstance(source, tree.Call) and source.operator):
        return None
    first = source.arguments[0]
    same = first is target or (isinstance(target, tree.Variable) and first.span.text == target.name)
    return source.arguments[1] if same and source.name in ("add", "subtract") else None


def _is_elementwise(node: tree.Expression, variable: tree.Declaration) -> bool:
    if isinstance(node, tree.Call) and getattr(node.callee, "broadcast", False):
        # A list, since a generator would use up the C stack on a deep expression.
        return False not in [_is_elementwise(argument, variable) for argument in node.arguments]
    return (
        isinstance(node, tree.Variable) or node.type.scalar or variable not in _declarations(node)
    )
