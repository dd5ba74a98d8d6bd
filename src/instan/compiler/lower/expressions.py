"""Lowering expressions. A container's value is a tensor, so vector arithmetic fuses into loops."""

from typing import Any

from instan.compiler.ir.algebra import (
    add,
    below,
    both,
    convert,
    either,
    le,
    lt,
    maximum,
    negate,
    sub,
    within,
)
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import BOOL, FALSE, FLOAT, INT, ONE, TRUE, ZERO, Buffer, Expr, lift
from instan.compiler.ir.merge import choose
from instan.compiler.ir.reader import call
from instan.compiler.ir.statements import FATAL
from instan.compiler.ir.tensors import Pick, Span, Tensor, View, new_array
from instan.compiler.library.declare import Function
from instan.compiler.lower.values import (
    Value,
    element_of,
    entry,
    insist_shapes,
    leafwise,
    leaves,
    promoted,
    quoted,
    shape_of,
    stored,
)
from instan.compiler.stan import tree


class Expressions:
    """`names` holds each variable's value. A scalar that is assigned to is a view of rank 0."""

    def __init__(self, builder: Builder, names: dict[tree.Declaration, Any], random: Expr) -> None:
        self.builder, self.names, self.random = builder, names, random
        self.target: Buffer = Buffer("target", ONE)
        self.jacobian = True  # whether `jacobian +=` counts
        self.reads_target = False  # whether the program calls `target()`
        self.silent = False  # whether this code only repeats what has printed already
        self.seen: dict[tree.Expression, Any] = {}  # the latest value of each node, for messages

    def value(self, node: tree.Expression) -> Any:
        value = self.seen[node] = getattr(self, type(node).__name__)(node)
        return value

    def values(self, nodes: list[tree.Expression]) -> list[Any]:
        return [self.value(node) for node in nodes]

    def test(self, node: tree.Expression) -> Expr:
        return convert(self.value(node), BOOL)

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

    def Literal(self, node: tree.Literal) -> Expr:
        return lift(node.value)  # type: ignore[arg-type]

    def Variable(self, node: tree.Variable) -> Value:
        return leafwise(_current, self.names[node.declaration])

    def Promote(self, node: tree.Promote) -> Value:
        return promoted(self.value(node.value), node.type)

    def Part(self, node: tree.Part) -> Value:
        return self.value(node.value)[node.number - 1]

    def Target(self, node: tree.Target) -> Expr:
        return self.builder.read(self.target, ZERO, FLOAT)

    def Logical(self, node: tree.Logical) -> Expr:
        left, settled = self.test(node.left), TRUE if node.operator == "||" else FALSE
        decides = left if settled is TRUE else negate(left)
        return convert(
            choose(self.builder, decides, lambda: settled, lambda: self.test(node.right)), INT
        )

    def Conditional(self, node: tree.Conditional) -> Value:
        then, otherwise = (lambda: self.value(node.then)), (lambda: self.value(node.otherwise))
        return choose(self.builder, self.test(node.test), then, otherwise)

    def Collection(self, node: tree.Collection) -> Value:
        items = self.values(node.items)
        if node.kind == "tuple":
            return tuple(items)
        if not items:
            return new_array(self.builder, "row", (ZERO,), FLOAT)
        return leafwise(self.stack, *items)

    def stack(self, *items: Any) -> View:
        shape = shape_of(items[0])
        element = items[0].element if shape else items[0].type
        array = new_array(self.builder, "literal", (lift(len(items)), *shape), element)
        for position, item in enumerate(items):
            insist_shapes(self.builder, shape_of(item), shape, f"item {position + 1}", "the first")
            array.assign(item, (lift(position),))
        return array

    # Indexing

    def Index(self, node: tree.Index) -> Value:
        value = self.value(node.value)
        picks = self.picks(node, next(leaves(value)))
        return leafwise(lambda array: array.get(*picks), value)

    def picks(self, node: tree.Index, array: Tensor) -> tuple[Pick, ...]:
        """The checked indices, from 0. `within` tells the passes that a cell stays in its row."""
        name = quoted(node.value.span.text)
        picks: list[Pick] = []
        for index, size in zip(node.indices, array.shape, strict=False):
            pick = self.pick(index, size, name)
            in_row = bool(picks) or (isinstance(array, View) and array.start.op != "const")
            if in_row and isinstance(pick, Expr):
                pick = within(pick, size)
            elif in_row and isinstance(pick, Span) and len(array.part_shape((*picks, pick))) == 1:
                pick = pick if pick.length is size else self.positions(pick, size)
            picks.append(pick)
        return tuple(picks)

    def positions(self, span: Span, size: Expr) -> Tensor:
        return Tensor(self.builder, (span.length,), lambda k: within(add(span.start, k), size), INT)

    def pick(self, node: tree.Expression, size: Expr, name: str) -> Pick:
        if isinstance(node, tree.Range):
            return self.span(node, size, name)
        value = self.value(node)
        if not isinstance(value, Tensor):
            return self.position(value, size, name, *self.describe(node))
        positions = value.stored()
        with self.builder.loop(positions.shape[0]) as k:
            self.position(positions.at(k), size, name, *self.describe(node, k))
        return Tensor(self.builder, positions.shape, lambda k: sub(positions.at(k), 1), INT)

    def position(self, index: Expr, size: Expr, name: str, text: str, values: list[Expr]) -> Expr:
        what = "the index is" if index.op == "const" else f"the index {text} is"
        message = f"{what} {{}}, but {name} has size {{}} there, and Stan counts from 1"
        shown = [] if index.op == "const" else values
        self.builder.check(below(sub(index, 1), size), message, *shown, index, size, effect=FATAL)
        return sub(index, 1)

    def span(self, node: tree.Range, size: Expr, name: str) -> Span:
        first = ONE if node.lower is None else self.value(node.lower)
        last = size if node.upper is None else self.value(node.upper)
        length = add(sub(last, first), 1)
        if length is size and first is ONE:
            return Span(ZERO, size)
        fits = either(lt(last, first), both(le(1, first), le(last, size)))
        message = f"the range is {{}}:{{}}, but {name} has size {{}} there, and Stan counts from 1"
        self.builder.check(fits, message, first, last, size, effect=FATAL)
        return Span(sub(first, 1), maximum(length, 0))

    # Library functions

    def library_call(self, node: tree.Call, function: Function, args: list[Any]) -> Value:
        builder = self.builder
        subject = (
            "" if node.operator and function.broadcast else f"in {node.operator or node.name}, "
        )
        if function.name.endswith("_rng"):
            args = [self.random, *args]
        if function.broadcast and any(isinstance(arg, Tensor) for arg in args):
            return self.broadcast(node, function, args, subject)
        with builder.about(subject):
            result = call(
                builder, function.body, *[arg if callable(arg) else stored(arg) for arg in args]
            )
        if function.name.endswith("_jacobian"):
            result, adjustment = result
            self.adjust(adjustment)
        return promoted(result, node.type)

    def broadcast(
        self, node: tree.Call, function: Function, args: list[Any], subject: str
    ) -> Tensor:
        builder, element = self.builder, element_of(node.type)
        texts = [quoted(argument.span.text) for argument in node.arguments]
        arrays = [
            (x.shape, text) for x, text in zip(args, texts, strict=True) if isinstance(x, Tensor)
        ]
        shape, first = arrays[0]
        for other, text in arrays[1:]:
            insist_shapes(builder, shape, other, first, text)

        def at(*index: Expr) -> Expr:
            scalars = [entry(arg, index) for arg in args]
            with builder.about(subject):
                return convert(call(builder, function.body, *scalars), element)

        return Tensor(builder, shape, at, element)

    def adjust(self, log_jacobian: Expr) -> None:
        if self.jacobian:
            self.builder.store(self.target, ZERO, convert(log_jacobian, FLOAT), adds=True)


def _current(value: Any) -> Value:
    return value.at() if isinstance(value, View) and not value.shape else value
