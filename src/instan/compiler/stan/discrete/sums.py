"""The statements that work out a sum: over one cell, or along a chain by the forward algorithm."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from instan.compiler.library.types import VECTOR
from instan.compiler.stan import tree
from instan.compiler.stan.discrete import nodes
from instan.compiler.stan.discrete.nodes import (
    IMPOSSIBLE,
    Operand,
    assign,
    call,
    declare,
    index,
    minus,
    names,
    operate,
    plus,
)
from instan.compiler.stan.discrete.states import Sum
from instan.compiler.stan.discrete.thresholds import sides
from instan.compiler.stan.tree import Declaration, Expression, Statement


def added(factor: Statement, cell: Operand | None = None) -> Statement:
    """A factor in standard Stan. It adds to a variable, or else to the target."""

    def add(value: Expression, at: Statement) -> Statement:
        value = value if value.type.scalar else _total(value)
        return nodes.term(value, at) if cell is None else nodes.increase(cell, value, at)

    def rule(node: Any) -> Statement | None:
        if isinstance(node, tree.Increment):
            return add(node.value, node)
        if not isinstance(node, Sum):
            return None
        line = next(
            (x for x in [*tree.walk(*node.factors)][::-1] if isinstance(x, tree.Increment)), node
        )
        if node.time:
            return Chain(node).total(lambda last: add(call("log_sum_exp", last), line))
        weights, statements = log_weights(node)
        return nodes.but(
            nodes.block(*statements, add(call("log_sum_exp", weights), line)), span=node.span
        )

    return nodes.rewrite(factor, rule)


def _total(container: Expression) -> Expression:
    if container.type.dims and container.type.rank > 1:
        container = call("to_array_1d", container)
    return call("sum", container)


def vector(name: str, size: Expression) -> Declaration:
    return nodes.local(name, VECTOR, size)


def filled(value: Operand, size: Expression) -> Expression:
    return call("rep_vector", value, size, type=VECTOR)


def _summing(place: Expression, first: Operand, factors: list[Statement]) -> list[Statement]:
    total = nodes.local("total")
    if not factors:
        return [assign(place, first)]
    return [*declare(total, first), *(added(x, total) for x in factors), assign(place, total)]


def log_weights(node: Sum) -> tuple[Declaration, list[Statement]]:
    """A vector with the log weight of each of a cell's states, and the statements that fill it."""
    states, unknown = node.states(), node.unknowns[0]
    lp, below, above = (
        vector(x, states.count) for x in (f"lp_{unknown.variable.name}", "below", "above")
    )
    has_sides = len(node.values) == 1 and not unknown.tangle and nodes.number(states.count) != 2
    direct, noted = [], []
    for factor in node.factors:
        if has_sides and (found := sides(factor, node.values[0], unknown)):
            noted += [
                added(x, index(v, k)) for v, (x, k) in zip((below, above), found, strict=True)
            ]
        else:
            direct.append(factor)
    statements = [*declare(lp), states.each(lambda k: _summing(index(lp, k), 0, direct))]
    if noted:
        zeros = [x for side in (below, above) for x in declare(side, filled(0, states.count))]
        down = call("reverse", call("cumulative_sum", call("reverse", below)), type=VECTOR)
        totals = plus(down, call("cumulative_sum", above, type=VECTOR))
        statements += [*zeros, *noted, nodes.increase(lp, totals)]
    return lp, statements


class Chain:
    """A state holds the latest values, as many as the next step reads. `alpha` has the log weight
    of each, summed over all that came before. Steps before the first have their lowest value."""

    def __init__(self, node: Sum) -> None:
        assert node.time
        self.node, self.time, self.length = node, node.time, node.unknowns[0].axes[node.axis]
        self.states, self.oldest = node.states(0, node.order), node.states(node.order)
        dropped = {value for _, value in self.oldest.slots}
        self.far = [factor for factor in node.factors if names(factor) & dropped]
        self.near = [factor for factor in node.factors if factor not in self.far]

    def earlier(self, state: Expression, oldest: Expression) -> Expression:
        """The state of the step before, given the values that this one has dropped."""
        if self.node.order == 1:
            return oldest
        kept = operate(minus(state, 1), "%/%", self.oldest.count)
        place = operate(self.node.states(1, self.node.order).count, "*", minus(oldest, 1))
        return plus(plus(kept, place), 1)

    def ways_into(self, state: Expression, before: Operand) -> tuple[Declaration, list[Statement]]:
        """The log weight of each way into a state."""
        ways = vector("ways", self.oldest.count)

        def way(j: Expression) -> list[Statement]:
            return _summing(index(ways, j), index(before, self.earlier(state, j)), self.far)

        return ways, [*declare(ways), self.oldest.each(way)]

    def at_start(self, body: list[Statement]) -> Statement:
        """The body for the first step."""
        first = self.node.states(1).at(nodes.lift(1), body)
        return nodes.substitute(first, {self.time: 1})

    def start(self, alpha: Operand) -> list[Statement]:
        def one(k: Expression) -> list[Statement]:
            return [self.at_start(_summing(index(alpha, k), 0, self.node.factors))]

        blank = [assign(alpha, filled(IMPOSSIBLE, self.states.count))] * (self.node.order > 1)
        return [*blank, self.node.states(0, 1).each(one)]

    def step(self, alpha: Operand, before: Operand) -> Statement:
        def one(k: Expression) -> list[Statement]:
            ways, statements = self.ways_into(k, before)
            return statements + _summing(index(alpha, k), call("log_sum_exp", ways), self.near)

        return self.states.each(one)

    def unless_empty(self, *body: Statement) -> Statement:
        return nodes.but(nodes.when(operate(self.length, ">=", 1), *body), span=self.node.span)

    def total(self, use: Callable[[Declaration], Statement]) -> Statement:
        alpha, before = (vector(name, self.states.count) for name in ("alpha", "before"))
        steps = nodes.loop(
            self.time, 2, self.length, *declare(before, alpha), self.step(alpha, before)
        )
        return self.unless_empty(*declare(alpha), *self.start(alpha), steps, use(alpha))

    def every_step(self) -> tuple[Declaration, list[Statement]]:
        """An array with the `alpha` of each step."""
        alpha = nodes.local("alpha", VECTOR.array(), self.length, self.states.count)
        step = self.step(index(alpha, self.time), index(alpha, minus(self.time, 1)))
        steps = nodes.loop(self.time, 2, self.length, step)
        return alpha, [*declare(alpha), *self.start(index(alpha, 1)), steps]
