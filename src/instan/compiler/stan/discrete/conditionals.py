"""Going back through the sums, to draw the unknowns or to find their probabilities.

A sum's weights are its unknowns' probabilities, given the values of the sums around it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from instan.compiler.library.types import INT, VECTOR
from instan.compiler.stan import tree
from instan.compiler.stan.discrete import nodes
from instan.compiler.stan.discrete.dependence import kept
from instan.compiler.stan.discrete.nodes import (
    Operand,
    assign,
    call,
    declare,
    index,
    minus,
    operate,
    plus,
)
from instan.compiler.stan.discrete.states import States, Sum, sums_in
from instan.compiler.stan.discrete.sums import Chain, filled, log_weights, vector
from instan.compiler.stan.discrete.unknowns import Unknown
from instan.compiler.stan.tree import Declaration, Expression, Statement

# What to do in a state, given its number and its probability.
Visit = Callable[[Expression, Operand], list[Statement]]


class Way:
    """Both ways back meet the same states in the same order. A draw follows one of them."""

    def wants(self, node: Sum) -> bool:
        return True

    def note(
        self, unknown: Unknown, cell: list[Expression], value: Declaration, weight: Operand
    ) -> list[Statement]:
        raise NotImplementedError

    def choose(
        self, states: States, logs: Operand, weight: Operand, visit: Visit
    ) -> list[Statement]:
        """Visit the states that have these log weights, and `weight` in all."""
        raise NotImplementedError

    def backwards(self, chain: Chain, alpha: Declaration, weight: Operand) -> list[Statement]:
        raise NotImplementedError

    def through(self, factors: list[Statement], weight: Operand = 1.0) -> list[Statement]:
        def leaf(node: Any) -> Statement | None:
            if isinstance(node, Sum):
                return self._sum(node, weight) if self.wants(node) else None
            return None if isinstance(node, tree.Increment) else node

        return [kept(x, leaf) for x in factors if any(map(self.wants, sums_in(x)))]

    def _sum(self, node: Sum, weight: Operand) -> Statement:
        if node.time:
            chain = Chain(node)
            alpha, forwards = chain.every_step()
            return chain.unless_empty(*forwards, *self.backwards(chain, alpha, weight))
        logs, statements = log_weights(node)
        visits = self.choose(node.states(), logs, weight, lambda _, share: self.visit(node, share))
        return nodes.but(nodes.block(*statements, *visits), span=node.span)

    def visit(self, node: Sum, weight: Operand) -> list[Statement]:
        notes = [self.note(x, node.cell, value, weight) for x, value in node.states(0, 1).slots]
        return [*(x for note in notes for x in note), *self.through(node.factors, weight)]

    def step_back(
        self, chain: Chain, alpha: Declaration, state: Expression, weight: Operand, arrive: Visit
    ) -> Statement:
        """Visit a step of a chain in one state, and `arrive` at the states of the step before."""

        def visit(oldest: Expression, share: Operand) -> list[Statement]:
            return [*self.visit(chain.node, share), *arrive(chain.earlier(state, oldest), share)]

        ways, statements = chain.ways_into(state, index(alpha, minus(chain.time, 1)))
        later = nodes.block(*statements, *self.choose(chain.oldest, ways, weight, visit))
        first = chain.at_start(self.visit(chain.node, weight))
        return nodes.made(tree.If, operate(chain.time, ">", 1), later, first)


def _from_the_end(chain: Chain, *body: Statement) -> Statement:
    back = nodes.counter("back")
    time = nodes.local("t", INT)
    statements = nodes.substitute(nodes.block(*body), {chain.time: time}).statements
    start = declare(time, minus(plus(chain.length, 1), back))
    return nodes.loop(back, 1, chain.length, *start, *statements)


def _shares(logs: Operand) -> Expression:
    return call("softmax", logs, type=VECTOR)


class Drawing(Way):
    def note(
        self, unknown: Unknown, cell: list[Expression], value: Declaration, weight: Operand
    ) -> list[Statement]:
        return [assign(index(unknown.variable, *cell), value)]

    def _drawn(self, states: States, logs: Operand) -> tuple[Declaration, list[Statement]]:
        state = nodes.local("k", INT)
        if nodes.number(states.count) == 2:
            second = call("inv_logit", minus(index(logs, 2), index(logs, 1)))
            return state, declare(state, plus(call("bernoulli_rng", second, type=INT), 1))
        return state, declare(state, call("categorical_rng", _shares(logs), type=INT))

    def choose(
        self, states: States, logs: Operand, weight: Operand, visit: Visit
    ) -> list[Statement]:
        state, draw = self._drawn(states, logs)
        return [*draw, states.at(nodes.lift(state), visit(nodes.lift(state), weight))]

    def backwards(self, chain: Chain, alpha: Declaration, weight: Operand) -> list[Statement]:
        latest, draw = self._drawn(chain.states, index(alpha, chain.length))
        state = nodes.local("state", INT)
        step = self.step_back(
            chain, alpha, nodes.lift(state), weight, lambda k, _: [assign(latest, k)]
        )
        step = chain.states.at(nodes.lift(state), [step])
        return [*draw, _from_the_end(chain, *declare(state, latest), step)]


class Averaging(Way):
    """Adds up the probability of each value of each cell of one unknown, in `table`."""

    def __init__(self, unknown: Unknown) -> None:
        self.unknown, dims = unknown, unknown.dims
        table = nodes.local("probabilities", VECTOR.array(len(dims)), *dims, unknown.count)
        self.table = nodes.but(table, role="top")

    def start(self) -> list[Statement]:
        zeros = filled(0, self.unknown.count)
        for size in reversed(self.unknown.dims):
            zeros = call("rep_array", zeros, size)
        return declare(self.table, zeros)

    def wants(self, node: Sum) -> bool:
        return any(self.unknown in x.unknowns for x in tree.walk(node) if isinstance(x, Sum))

    def note(
        self, unknown: Unknown, cell: list[Expression], value: Declaration, weight: Operand
    ) -> list[Statement]:
        if unknown is not self.unknown:
            return []
        inner = [nodes.counter("i") for _ in tree.extents(value)]
        place = plus(minus(index(value, *inner), unknown.lower), 1)
        adding = nodes.increase(index(self.table, *cell, *inner, place), weight)
        return [nodes.loops(inner, tree.extents(value), adding)]

    def _each(self, states: States, shares: Declaration, visit: Visit) -> Statement:
        def one(k: Expression) -> list[Statement]:
            share = index(shares, k)
            return [nodes.when(operate(share, ">", 0), *visit(k, share))]

        return states.each(one)

    def choose(
        self, states: States, logs: Operand, weight: Operand, visit: Visit
    ) -> list[Statement]:
        shares = vector("shares", states.count)
        return [
            *declare(shares, operate(weight, "*", _shares(logs))),
            self._each(states, shares, visit),
        ]

    def backwards(self, chain: Chain, alpha: Declaration, weight: Operand) -> list[Statement]:
        count = chain.states.count
        shares, earlier = vector("shares", count), vector("earlier", count)

        def arrive(k: Expression, share: Operand) -> list[Statement]:
            return [nodes.increase(index(earlier, k), share)]

        steps = self._each(
            chain.states, shares, lambda k, w: [self.step_back(chain, alpha, k, w, arrive)]
        )
        body = *declare(earlier, filled(0, count)), steps, assign(shares, earlier)
        last = operate(weight, "*", _shares(index(alpha, chain.length)))
        return [*declare(shares, last), _from_the_end(chain, *body)]
