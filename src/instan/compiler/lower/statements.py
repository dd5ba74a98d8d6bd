"""Lowering declarations, assignments and control flow."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

from instan.compiler.ir.algebra import add, lt, make, mul, neg, negate, sub
from instan.compiler.ir.expr import BOOL, ENDLESS, FALSE, INT, Buffer, Expr, lift
from instan.compiler.ir.tensors import Pick, Tensor, View, new_array
from instan.compiler.lower.expressions import checked_picks
from instan.compiler.lower.lowering import INT_LIMIT, Leaf, Lowering
from instan.compiler.lower.messages import write_message
from instan.compiler.lower.nodes import declarations, is_elementwise
from instan.compiler.lower.values import (
    copied,
    insist_shapes,
    leafwise,
    leaves,
    quoted,
    shape_of,
    stored,
)
from instan.compiler.stan import tree

# Begins the pass of a loop that has some index, and may give a condition for going on.
Start: TypeAlias = Callable[[Expr], Expr | None]
_LONGEST_CHAIN, _GROUP = 60, 30  # of `else if`


def execute(lower: Lowering, node: tree.Statement) -> None:
    match node:
        case tree.Block():
            lower.run(node.statements)
        case tree.Declaration():
            _declare(lower, node)
        case tree.Assign():
            _assign(lower, node)
        case tree.Sample() | tree.Increment():
            lower.treatment.add(node)
        case tree.If():
            _branch(lower, node)
        case tree.For():
            _count(lower, node)
        case tree.ForEach():
            _go_through(lower, node)
        case tree.While():
            lower.treatment.loop(ENDLESS, lambda _: lower.test(node.test), node.body)
        case tree.Jump():
            lower.builder.exit(lower.jumps[-1][node.kind])
        case tree.Return():
            _return(lower, None if node.value is None else lower.value(node.value))
        case tree.Perform():
            lower.value(node.call)
        case tree.Message():
            write_message(lower, node)
        case _:
            raise TypeError(f"{node} cannot be run")


def _declare(lower: Lowering, node: tree.Declaration) -> None:
    builder = lower.builder
    given = iter(() if node.value is None else leaves(lower.value(node.value)))

    def make(leaf: Leaf) -> Any:
        value = next(given, None)
        if value is None:
            value = lift(-INT_LIMIT if leaf.element == INT else math.nan)
        else:
            insist_shapes(builder, leaf.shape, shape_of(value), leaf.name, "its value")
            # What never changes needs no memory of its own.
            if not node.reassigned and not leaf.shape:
                return value
            if not node.reassigned and isinstance(value, View) and _is_constant(value.buffer):
                place = value.start, value.strides
                return View(builder, value.buffer, leaf.shape, leaf.element, *place)
        array = new_array(builder, leaf.name, leaf.shape, leaf.element)
        array.assign(value)
        return array

    lower.names[node] = lower.for_leaves(node, make)


def _assign(lower: Lowering, node: tree.Assign) -> None:
    target, source = node.target, node.value
    if (term := _added_to(target, source)) is not None and isinstance(source, tree.Call):
        amount = lower.value(term)
        array, picks = _place(lower, target)
        index = array.part_index(picks, ())
        array.put(index, amount if source.name == "add" else neg(amount), True)
        return
    value = lower.value(source)
    # An elementwise update reads each cell just before it sets it, so it needs no copy.
    in_step = isinstance(target, tree.Variable) and _is_in_step(source, target.declaration)
    if not in_step and written(target) & declarations(source):
        value = copied(value)
    _store(lower, target, value)


def _store(lower: Lowering, target: tree.Expression, value: Any) -> None:
    if isinstance(target, tree.Collection):
        for part, item in zip(target.items, value, strict=True):
            _store(lower, part, item)
        return
    (arrays, picks), name = _place(lower, target), quoted(target.span.text)
    for array, new in zip(leaves(arrays), leaves(value), strict=True):
        insist_shapes(lower.builder, array.part_shape(picks), shape_of(new), name, "its new value")
        array.assign(new, picks)


def _place(lower: Lowering, node: tree.Expression) -> tuple[Any, tuple[Pick, ...]]:
    """The views that an assignment writes to, and its last indices."""
    if isinstance(node, tree.Variable):
        return lower.names[node.declaration], ()
    assert isinstance(node, tree.Index | tree.Part)
    arrays, picks = _place(lower, node.value)
    arrays = leafwise(lambda array: array.part(*picks), arrays)
    if isinstance(node, tree.Part):
        return arrays[node.number - 1], ()
    return arrays, checked_picks(lower, node, next(leaves(arrays)))


def _branch(lower: Lowering, node: tree.If) -> None:
    builder, chain = lower.builder, [node]
    while isinstance(chain[-1].otherwise, tree.If):
        chain.append(chain[-1].otherwise)
    if len(chain) > _LONGEST_CHAIN:
        return _in_turn(lower, chain)
    test, arms, line = lower.test(node.test), [], builder.line
    for taken, arm in ((test, node.then), (negate(test), node.otherwise)):
        with builder.aside() as block:
            if arm is not None and (taken.op != "const" or taken.value):
                lower.statement(arm)
        arms.append(block)
    builder.line = line
    builder.branch(test, *arms)


def _in_turn(lower: Lowering, chain: list[tree.If]) -> None:
    """A chain of `else if` without the nesting, which is more than the passes can recurse into."""
    builder = lower.builder
    undecided = builder.cell("undecided", True)

    def while_undecided() -> AbstractContextManager[None]:
        return builder.when(builder.read(undecided, 0, BOOL))

    # What follows a `return` is nested again, so the links go in groups.
    for first in range(0, len(chain), _GROUP):
        with while_undecided():
            for link in chain[first : first + _GROUP]:
                with while_undecided():
                    lower.locate(link)
                    if (test := lower.test(link.test)) is not FALSE:
                        with builder.when(test):
                            builder.store(undecided, 0, False)
                            lower.statement(link.then)
    if last := chain[-1].otherwise:
        with while_undecided():
            lower.statement(last)


def _return(lower: Lowering, value: Any) -> None:
    if lower.frame.merge is None:
        lower.frame.result = value
        return
    if value is not None:
        lower.frame.merge.offer(value)
    lower.builder.exit(lower.frame.end)


def repeat(lower: Lowering, count: Expr, start: Start, body: tree.Statement) -> None:
    builder = lower.builder
    with builder.escapable() as end, builder.loop(count) as index:
        if (going_on := start(index)) is not None:
            with builder.when(negate(going_on)):
                builder.exit(end)
        with builder.escapable() as next_pass:
            lower.jumps.append({"break": end, "continue": next_pass})
            lower.statement(body)
            lower.jumps.pop()


def _count(lower: Lowering, node: tree.For) -> None:
    first = lower.value(node.lower)
    moves = _changes(node.body, node.upper)  # Stan evaluates the upper bound on each pass

    def start(index: Expr) -> Expr | None:
        value = lower.names[node.variable] = add(first, index)
        return negate(lt(lower.value(node.upper), value)) if moves else None

    count = ENDLESS if moves else add(sub(lower.value(node.upper), first), 1)
    lower.treatment.loop(count, start, node.body)
    del lower.names[node.variable]


def _go_through(lower: Lowering, node: tree.ForEach) -> None:
    # Stan reads a plain variable as it changes, but evaluates any other container once.
    is_plain = isinstance(node.container, tree.Variable)
    keep = copied if not is_plain and _changes(node.body, node.container) else stored
    items: Any = keep(lower.value(node.container))
    if node.container.type.dims == 0 and len(items.shape) == 2:
        matrix, (rows, columns) = items, items.shape

        def by_columns(k: Expr) -> Expr:
            return matrix.at(make("rem", k, rows), make("quot", k, rows))

        items = Tensor(lower.builder, (mul(rows, columns),), by_columns)

    def start(index: Expr) -> None:
        lower.names[node.variable] = leafwise(lambda array: array.get(index), items)

    lower.treatment.loop(next(leaves(items)).shape[0], start, node.body)
    del lower.names[node.variable]


def _is_constant(buffer: Expr) -> bool:
    return isinstance(buffer, Buffer) and buffer.constant


def written(target: tree.Expression) -> set[tree.Declaration]:
    """The variable of a target or, to be safe, all that a tuple of targets mentions."""
    while isinstance(target, tree.Index | tree.Part):
        target = target.value
    return declarations(target)


def _changes(body: tree.Statement, node: tree.Expression) -> bool:
    """Whether a body assigns to a variable that an expression reads."""
    read = declarations(node)
    return any(read & written(x.target) for x in tree.walk(body) if isinstance(x, tree.Assign))


def _added_to(target: tree.Expression, source: tree.Expression) -> tree.Expression | None:
    """The `e` of a scalar `x += e` or `x = x + e`, or of the same with a minus."""
    if not (target.type.scalar and isinstance(source, tree.Call) and source.operator):
        return None
    first = source.arguments[0]
    same = first is target or (isinstance(target, tree.Variable) and first.span.text == target.name)
    return source.arguments[1] if same and source.name in ("add", "subtract") else None


def _is_in_step(node: tree.Expression, variable: tree.Declaration) -> bool:
    if isinstance(node, tree.Call) and is_elementwise(node):
        # A list, since a generator would use up the C stack on a deep expression.
        return False not in [_is_in_step(argument, variable) for argument in node.arguments]
    return isinstance(node, tree.Variable) or node.type.scalar or variable not in declarations(node)
