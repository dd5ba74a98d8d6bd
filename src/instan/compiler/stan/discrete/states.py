"""A sum over discrete values, and the numbering of the combinations that it runs over."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from instan.compiler.library.types import INT
from instan.compiler.stan import tree
from instan.compiler.stan.discrete import nodes
from instan.compiler.stan.discrete.folding import fold
from instan.compiler.stan.discrete.nodes import call, minus, operate, plus
from instan.compiler.stan.discrete.unknowns import Unknown
from instan.compiler.stan.tree import Declaration, Expression, Statement

# Two values are written out, so that each term loses what its value makes idle, up to this size.
_UNROLLED_NODES = 2_000


@tree.node
class Sum(Statement):
    """Adds to the target the log of the sum of its `factors` over one `cell` of its `unknowns`.

    The factors read the cell's values as `values`. In a chain, the sum runs over the whole of one
    `axis`, along which `time` counts; and `values` go on with those of each earlier step.
    """

    unknowns: tuple[Unknown, ...]
    cell: list[Expression]
    values: list[Declaration]
    factors: list[Statement]
    time: Declaration | None = None
    axis: int = 0

    def states(self, start: int = 0, stop: int | None = None) -> States:
        """Of the steps from `start` before the present, up to `stop`."""
        width = len(self.unknowns)
        values = self.values[start * width : None if stop is None else stop * width]
        return States([(self.unknowns[k % width], value) for k, value in enumerate(values)])

    @property
    def order(self) -> int:
        """How many earlier steps its factors read."""
        return len(self.values) // len(self.unknowns) - 1


def sums_in(node: tree.Node) -> list[Sum]:
    """The outermost ones."""
    if isinstance(node, Sum):
        return [node]
    inner = (x for x in tree.children(node) if isinstance(x, Statement))
    return [found for child in inner for found in sums_in(child)]


def is_goal(node: tree.Node) -> bool:
    return isinstance(node, tree.Increment | Sum)


def cells_in(unknown: Unknown) -> Expression:
    """How many of its cells are summed at once."""
    return nodes.chained("*", unknown.dims if unknown.tangle else [])


@dataclass
class States:
    """The combinations of some values, numbered from 1 with the first value changing fastest."""

    slots: list[tuple[Unknown, Declaration]]

    @property
    def count(self) -> Expression:
        return fold(nodes.chained("*", [_count(unknown) for unknown, _ in self.slots]))

    def at(self, state: Expression, body: list[Statement]) -> Statement:
        """The body, for the values of one combination."""
        values: dict[Declaration, Any] = {}
        rest = minus(state, 1)
        for unknown, value in self.slots:
            if unknown.tangle:
                return nodes.block(*_decoded(unknown, value, rest), *body)
            is_last = value is self.slots[-1][1]
            values[value] = plus(
                rest if is_last else operate(rest, "%", unknown.count), unknown.lower
            )
            rest = operate(rest, "%/%", unknown.count)
        return nodes.substitute(nodes.block(*body), values)

    def each(self, body: Callable[[Expression], list[Statement]]) -> Statement:
        state = nodes.counter("k")
        inner = self.at(nodes.lift(state), body(nodes.lift(state)))
        if nodes.number(self.count) == 2 and len([*tree.walk(inner)]) <= _UNROLLED_NODES:
            return nodes.block(*(nodes.substitute(inner, {state: k}) for k in (1, 2)))
        return nodes.loop(state, 1, self.count, *nodes.inside(inner))


def _count(unknown: Unknown) -> Expression:
    if not unknown.tangle:
        return unknown.count
    return call("to_int", call("round", call("pow", unknown.count, cells_in(unknown))), type=INT)


def _decoded(unknown: Unknown, value: Declaration, digits: Expression) -> list[Statement]:
    """A whole array, whose cells are the digits of a number."""
    rest, cell = nodes.local("rest", INT), [nodes.counter("i") for _ in unknown.dims]
    digit = plus(operate(rest, "%", unknown.count), unknown.lower)
    steps = [
        nodes.assign(nodes.index(value, *cell), digit),
        nodes.assign(rest, operate(rest, "%/%", unknown.count)),
    ]
    filling = nodes.block(*nodes.declare(rest, digits), nodes.loops(cell, unknown.dims, *steps))
    return [*nodes.declare(value), filling]
