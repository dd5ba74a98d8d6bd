"""Gathering the factors that read some unknowns into one sum for each cell, or for each chain."""

from __future__ import annotations

from typing import Any, NamedTuple

from instan.compiler.stan import tree
from instan.compiler.stan.diagnostics import quoted
from instan.compiler.stan.discrete import nodes, rows
from instan.compiler.stan.discrete.folding import fold, gap
from instan.compiler.stan.discrete.nests import Guard, Nest
from instan.compiler.stan.discrete.nodes import Names, Refusal, key, minus, names
from instan.compiler.stan.discrete.states import Sum, is_goal
from instan.compiler.stan.discrete.unknowns import Unknown
from instan.compiler.stan.tree import Declaration, Expression, Statement

_MOST_SPLITS = 8  # of one factor, one inside another
_LONGEST_MEMORY = 20  # of a chain, whose states then already number in the millions
_FIX = "Each term should read one cell, or neighbours such as [t - 1] and [t]."


class Tangle(Refusal):
    """Why an array cannot be summed cell by cell."""

    def __init__(self, use: Expression, why: str) -> None:
        self.variable: Declaration = key(nodes.picked(use)[0])
        super().__init__(_written(use), f"{quoted(_written(use).span)} {why}.", _FIX)


def _written(use: Expression) -> tree.Node:
    """Something of the user's own to quote for it."""
    return use if use.span else key(nodes.picked(use)[0])


class Reader(NamedTuple):
    """A factor that reads the cell `lead`, and perhaps earlier ones along one axis."""

    nest: Nest
    lead: Expression
    lags: dict[Expression, int]
    axis: int | None


class Gathered(NamedTuple):
    factors: list[Statement]
    preparations: list[Statement]  # for transformed data


def gather(group: tuple[Unknown, ...], factors: list[Statement]) -> Gathered:
    """The factors, with one in place of all that read the group. Its arrays have the same sizes."""
    variables = {unknown.variable for unknown in group}
    own = [factor for factor in factors if names(factor) & variables]
    others = [factor for factor in factors if factor not in own]
    if not group[0].axes:
        [unknown] = group
        value = _value(unknown)
        bodies = [nodes.substitute(factor, {unknown.variable: value}) for factor in own]
        return Gathered(
            [*others, nodes.made(Sum, group, [], [value], bodies, at=unknown.variable)], []
        )
    readers = []
    for nest in (x for factor in own for x in _unswitched(_nest(factor), variables)):
        if names(*nest.steps) & variables:
            readers.append(_reader(nest, variables))
        else:
            others.append(nest.statement())
    total, preparations = _summed(group, readers)
    return Gathered([*others, total], preparations)


def _nest(factor: Statement) -> Nest:
    """With a guard of its own for each part of `a && b`."""
    steps: list[Statement] = []
    waiting = Nest.of(factor, is_goal).steps[::-1]
    while waiting:
        match step := waiting.pop():
            case Guard(tree.Logical("&&", left, right)):
                waiting += [nodes.but(step, test=right), nodes.but(step, test=left)]
            case _:
                steps.append(step)
    return Nest(steps)


def _value(unknown: Unknown) -> Declaration:
    variable = unknown.variable
    if unknown.tangle:
        return nodes.local(f"{variable.name}_value", variable.type, *unknown.dims)
    return nodes.counter(variable.name)


def _uses(node: tree.Node, variables: Names) -> list[Expression]:
    ordered = sorted(variables, key=lambda variable: variable.name)
    return [use for variable in ordered for use in nodes.uses(node, variable)]


def _unswitched(nest: Nest, variables: Names, splits: int = _MOST_SPLITS) -> list[Nest]:
    """Where the data decide whether a cell is read, as in `n > 1 ? z[n - 1] : 0`, a factor for
    each case. Then every pass of a factor reads all the cells that it names."""
    uses = _uses(nodes.block(*nest.steps), variables)
    cells = {tuple(map(key, nodes.picked(use)[1])) for use in uses}
    facts = nest.facts()
    if len(cells) < 2 and all(nodes.number(fold(rows.in_range(x), facts)) for x in uses):
        return [nest]
    for place, step in enumerate(nest.steps if splits else ()):
        known = Nest(nest.steps[:place]).counters
        for node in tree.walk(step):
            test = getattr(node, "left" if isinstance(node, tree.Logical) else "test", None)
            decides = not isinstance(node, Guard | tree.While) and names(node) & variables
            if test and decides and nodes.is_fixed(test, known):
                cases = filter(None, (_case(nest, place, test, holds) for holds in (1, 0)))
                return [x for case in cases for x in _unswitched(case, variables, splits - 1)]
    return [nest]


def _case(nest: Nest, place: int, test: Expression, holds: int) -> Nest | None:
    def settled(node: Any) -> Any:
        field = "left" if isinstance(node, tree.Logical) else "test"
        if hasattr(node, field) and key(getattr(node, field)) == key(test):
            inner = nodes.rebuilt(node, lambda child: nodes.rewrite(child, settled))
            return nodes.but(inner, **{field: nodes.lift(holds)})
        return None

    nest = nest.changed(settled, place).guarded(place, test if holds else nodes.negation(test))
    factor = fold(nest.statement())
    return _nest(factor) if any(map(is_goal, tree.walk(factor))) else None


def _reader(nest: Nest, variables: Names) -> Reader:
    uses, counters = _uses(nodes.block(*nest.steps), variables), nest.counters
    decided = rows.skeleton(nest.steps).counters
    offsets = {}
    for use in uses:
        indices, first = nodes.picked(use)[1], nodes.picked(uses[0])[1]
        if not use.type.scalar:
            raise Tangle(use, "is read as a whole")
        if any(x.role == "loop" and x not in counters for x in names(*indices)):
            raise Tangle(use, "is read in a loop that carries a value from one cell to the next")
        if not all(nodes.is_fixed(x, decided) for x in indices):
            raise Tangle(use, "is a cell that the data alone do not pick")
        offsets[use] = [gap(x, y) for x, y in zip(indices, first, strict=True)]
        if None in offsets[use]:
            other = quoted(_written(uses[0]).span)
            raise Tangle(use, f"shares a term with {other}, which is not its neighbour")
    axes = {axis for each in offsets.values() for axis, offset in enumerate(each) if offset}
    if len(axes) > 1:
        raise Tangle(uses[-1], "shares a term with its neighbours along two axes")
    ahead = {use: sum(filter(None, each)) for use, each in offsets.items()}
    lead = max(uses, key=ahead.__getitem__)
    return Reader(nest, lead, {x: ahead[lead] - ahead[x] for x in uses}, min(axes, default=None))


def _summed(group: tuple[Unknown, ...], readers: list[Reader]) -> tuple[Statement, list[Statement]]:
    chained = [reader for reader in readers if reader.axis is not None]
    axis = chained[0].axis if chained else None
    for reader in chained:
        if reader.axis != axis:
            raise Tangle(reader.lead, "is tied to its neighbours along two axes")
    order = max((lag for reader in readers for lag in reader.lags.values()), default=0)
    if order > _LONGEST_MEMORY:
        raise Tangle(chained[0].lead, f"is tied to a cell {order} steps away")
    sizes = group[0].axes
    counters = [nodes.counter("t" if k == axis else "ijlm"[k % 4]) for k in range(len(sizes))]
    cell = [*map(nodes.lift, counters)]
    values = {(lag, x.variable): _value(x) for lag in range(order + 1) for x in group}
    preparations: list[Statement] = []
    factors = [_pulled(reader, cell, values, preparations) for reader in readers]
    total = nodes.made(Sum, group, cell, [*values.values()], factors, at=group[0].variable)
    if axis is not None:
        total.time, total.axis, sizes = counters.pop(axis), axis, sizes[:axis] + sizes[axis + 1 :]
    total.factors = [_within_bounds(total, factor) for factor in factors]
    return nodes.loops(counters, sizes, total), preparations


def _pulled(
    reader: Reader, cell: list[Expression], values: dict[Any, Declaration], before: list[Statement]
) -> Statement:
    """The passes of a factor whose leading cell is this one."""
    nest, (array, indices) = reader.nest, nodes.picked(reader.lead)
    before += {key(x): rows.range_check(nest, x) for x in reader.lags}.values()
    place = nest.first_reading({variable for _, variable in values})
    read = {x: nodes.lift(values[lag, key(nodes.picked(x)[0])]) for x, lag in reader.lags.items()}
    nest = nest.changed(read.get)
    if (solved := nest.solution(indices, cell)) is not None:
        return nest.reaching(indices, cell, place, solved).statement()
    nest, making = rows.grouped(nest, key(array), indices, cell)
    before += making
    return nest.statement()


def _within_bounds(total: Sum, factor: Statement) -> Statement:
    """A value that the data rule out must not reach a function that would reject it."""
    tests = []
    for k, value in enumerate(total.values):
        lag, which = divmod(k, len(total.unknowns))
        cell = [
            minus(x, lag) if axis == total.axis and lag else x for axis, x in enumerate(total.cell)
        ]
        for test in total.unknowns[which].own_bounds(nodes.lift(value), cell):
            if value in names(factor) and nodes.is_fixed(test, [value, *names(*cell)]):
                absent = nodes.operate(cell[total.axis], "<", 1)
                tests.append(nodes.operate(absent, "||", test) if lag else test)
    if not tests:
        return factor
    impossible = nodes.term(nodes.IMPOSSIBLE, total)
    return nodes.made(tree.If, nodes.chained("&&", tests), factor, impossible)
