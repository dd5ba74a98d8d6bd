"""Lowering expressions. A container's value is a tensor, so vector arithmetic fuses into loops."""

from functools import partial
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
from instan.compiler.ir.expr import FALSE, FLOAT, INT, ONE, TRUE, ZERO, Expr, lift
from instan.compiler.ir.merge import choose
from instan.compiler.ir.statements import FATAL
from instan.compiler.ir.tensors import Pick, Span, Tensor, View, new_array
from instan.compiler.lower.calls import Passed, call_value
from instan.compiler.lower.lowering import Lowering
from instan.compiler.lower.values import insist_shapes, leafwise, leaves, promoted, quoted, shape_of
from instan.compiler.stan import tree


def evaluate(lower: Lowering, node: tree.Expression) -> Any:
    builder = lower.builder
    match node:
        case tree.Variable():
            return leafwise(_current, lower.names[node.declaration])
        case tree.Call():
            return call_value(lower, node)
        case tree.Literal():
            return lift(node.value)  # type: ignore[arg-type]
        case tree.Index():
            value = lower.value(node.value)
            picks = checked_picks(lower, node, next(leaves(value)))
            return leafwise(lambda array: array.get(*picks), value)
        case tree.Promote():
            return promoted(lower.value(node.value), node.type)
        case tree.Part():
            return lower.value(node.value)[node.number - 1]
        case tree.Target():
            return builder.read(lower.target, ZERO, FLOAT)
        case tree.Logical(operator, left, right):
            test = lower.test(left)
            decides, settled = (test, TRUE) if operator == "||" else (negate(test), FALSE)
            either_way = choose(builder, decides, lambda: settled, lambda: lower.test(right))
            return convert(either_way, INT)
        case tree.Conditional(condition, then, otherwise):
            arms = (lambda: lower.value(then)), (lambda: lower.value(otherwise))
            return choose(builder, lower.test(condition), *arms)
        case tree.Collection("tuple", items):
            return tuple(lower.values(items))
        case tree.Collection(_, []):
            return new_array(builder, "row", (ZERO,), FLOAT)
        case tree.Collection(_, items):
            return leafwise(partial(_stack, builder), *lower.values(items))
        case tree.FunctionName():
            return Passed(lower, node)
    raise TypeError(f"{node} has no value")


def _current(value: Any) -> Any:
    return value.at() if isinstance(value, View) and not value.shape else value


def _stack(builder: Builder, *items: Any) -> View:
    shape = shape_of(items[0])
    element = items[0].element if shape else items[0].type
    array = new_array(builder, "literal", (lift(len(items)), *shape), element)
    for position, item in enumerate(items):
        insist_shapes(builder, shape_of(item), shape, f"item {position + 1}", "the first")
        array.assign(item, (lift(position),))
    return array


def checked_picks(lower: Lowering, node: tree.Index, array: Tensor) -> tuple[Pick, ...]:
    """The indices, from 0. `within` tells the passes that a cell stays in its row."""
    name = quoted(node.value.span.text)
    picks: list[Pick] = []
    for index, size in zip(node.indices, array.shape, strict=False):
        pick = _pick(lower, index, size, name)
        in_row = bool(picks) or (isinstance(array, View) and array.start.op != "const")
        if in_row and isinstance(pick, Expr):
            pick = within(pick, size)
        elif in_row and isinstance(pick, Span) and len(array.part_shape((*picks, pick))) == 1:
            pick = pick if pick.length is size else _positions(lower.builder, pick, size)
        picks.append(pick)
    return tuple(picks)


def _positions(builder: Builder, span: Span, size: Expr) -> Tensor:
    return Tensor(builder, (span.length,), lambda k: within(add(span.start, k), size), INT)


def _pick(lower: Lowering, node: tree.Expression, size: Expr, name: str) -> Pick:
    if isinstance(node, tree.Range):
        return _span(lower, node, size, name)

    def checked(index: Expr, *element: Expr) -> Expr:
        text, values = lower.describe(node, *element)
        what, shown = ("the index", []) if index.op == "const" else (f"the index {text}", values)
        message = f"{what} is {{}}, but {name} has size {{}} there, and Stan counts from 1"
        lower.builder.check(below(sub(index, 1), size), message, *shown, index, size, effect=FATAL)
        return sub(index, 1)

    value = lower.value(node)
    if not isinstance(value, Tensor):
        return checked(value)
    positions = value.stored()
    with lower.builder.loop(positions.shape[0]) as k:
        checked(positions.at(k), k)
    return Tensor(lower.builder, positions.shape, lambda k: sub(positions.at(k), 1), INT)


def _span(lower: Lowering, node: tree.Range, size: Expr, name: str) -> Span:
    first = ONE if node.lower is None else lower.value(node.lower)
    last = size if node.upper is None else lower.value(node.upper)
    length = add(sub(last, first), 1)
    if length is size and first is ONE:
        return Span(ZERO, size)
    fits = either(lt(last, first), both(le(1, first), le(last, size)))
    message = f"the range is {{}}:{{}}, but {name} has size {{}} there, and Stan counts from 1"
    lower.builder.check(fits, message, first, last, size, effect=FATAL)
    return Span(sub(first, 1), maximum(length, 0))
