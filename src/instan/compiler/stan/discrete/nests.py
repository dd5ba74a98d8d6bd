"""A factor as the way down to its term, and the pass of that way which reaches a given cell."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from instan.compiler.stan import tree
from instan.compiler.stan.discrete import nodes
from instan.compiler.stan.discrete.dependence import leaves
from instan.compiler.stan.discrete.folding import Facts, assuming, fold, in_loop, linear
from instan.compiler.stan.discrete.nodes import Names, bound_in, but, minus, names, plus
from instan.compiler.stan.tree import Declaration, Expression, Statement


@tree.node
class Loop(Statement):
    """A step that repeats those after it. No pass leaves anything behind for the next."""

    variable: Declaration
    lower: Expression
    upper: Expression


@tree.node
class Guard(Statement):
    """A step that those after it follow only if its test holds."""

    test: Expression


class Nest(NamedTuple):
    """Each step is a `Loop`, a `Guard`, or a statement that prepares a value. The last is the goal,
    or a loop around it whose passes cannot be taken apart."""

    steps: list[Statement]

    @classmethod
    def of(cls, node: Statement, is_goal: Callable[[Statement], bool], shared: Any = ()) -> Nest:
        """The `shared` variables may be assigned across passes."""

        def holds(part: Statement | None) -> bool:
            return part is not None and any(is_goal(leaf) for leaf, _ in leaves(part))

        steps: list[Statement] = []
        while True:
            match node:
                case tree.Block(statements):
                    k = next(k for k, x in enumerate(statements) if holds(x))
                    steps, node = steps + statements[:k], statements[k]
                case tree.If(test, then, otherwise):
                    test, node = (test, then) if holds(then) else (nodes.negation(test), otherwise)  # type: ignore[assignment]
                    steps.append(nodes.made(Guard, test, at=test))
                case tree.For(variable, lower, upper, body) if _is_separable(node, shared):
                    steps.append(nodes.made(Loop, variable, lower, upper, at=node))
                    node = body
                case _:
                    return cls([*steps, node])

    def statement(self) -> tree.Block:
        body: list[Statement] = []
        for step in reversed(self.steps):
            if isinstance(step, Loop):
                body = [
                    but(nodes.loop(step.variable, step.lower, step.upper, *body), span=step.span)
                ]
            else:
                body = [nodes.when(step.test, *body)] if isinstance(step, Guard) else [step, *body]
        return nodes.block(*body)

    @property
    def counters(self) -> list[Declaration]:
        return [step.variable for step in self.steps if isinstance(step, Loop)]

    def facts(self) -> Facts:
        """What holds at the goal."""
        facts: Facts = ()
        for step in self.steps:
            if isinstance(step, Loop):
                facts = in_loop(facts, step)  # type: ignore[arg-type]
            elif isinstance(step, Guard):
                facts = assuming(facts, step.test)
        return facts

    def first_reading(self, variables: Names) -> int:
        return next(k for k, step in enumerate(self.steps) if names(step) & variables)

    def after_loops(self, *expressions: Expression) -> int:
        """The first place at which the counters of some expressions are all in scope."""
        read = names(*expressions)
        places = [
            k + 1 for k, x in enumerate(self.steps) if isinstance(x, Loop) and x.variable in read
        ]
        return max(places, default=0)

    def guarded(self, place: int, test: Expression) -> Nest:
        return Nest([*self.steps[:place], nodes.made(Guard, test), *self.steps[place:]])

    def changed(self, rule: Callable[[Any], Any], start: int = 0) -> Nest:
        return Nest(self.steps[:start] + [nodes.rewrite(x, rule) for x in self.steps[start:]])

    def solution(self, indices: list[Expression], cell: list[Expression]) -> dict[Any, Any] | None:
        """The counters' values at which some indices are the cell, if arithmetic gives them."""
        solved: dict[Declaration, Expression] = {}
        inner = bound_in(*self.steps)
        for counter in self.counters:
            for own, wanted in zip(indices, cell, strict=True):
                sign = linear(own).multiple(counter)
                rest = fold(minus(own, nodes.operate(sign, "*", counter)))
                if abs(sign) == 1 and not names(rest) & inner - solved.keys():
                    value = nodes.operate(sign, "*", minus(wanted, nodes.substitute(rest, solved)))
                    solved[counter] = fold(plus(0, value))
                    break
        return None if names(*indices) & inner - solved.keys() else solved

    def fixed(self, values: dict[Declaration, Expression]) -> Nest:
        """The one pass in which some counters have these values, if their loops have it."""
        steps: list[Statement] = []
        for step in self.steps:
            if isinstance(step, Loop) and step.variable in values:
                step = nodes.made(Guard, nodes.between(step.lower, step.variable, step.upper))
            steps.append(nodes.substitute(step, values))
        return Nest(steps)

    def reaching(
        self, indices: list[Expression], cell: list[Expression], place: int, values: dict[Any, Any]
    ) -> Nest:
        """The passes in which the indices are the cell. They are first read at `place`."""
        tests = (nodes.operate(own, "==", x) for own, x in zip(indices, cell, strict=True))
        place = max(place, self.after_loops(*indices))
        return self.guarded(place, nodes.chained("&&", tests)).fixed(values)


def _is_separable(loop: tree.For, shared: Any) -> bool:
    """Whether its passes may run in any order, or alone."""
    jumps = any(
        isinstance(leaf, tree.Jump) and not _has_loop(around) for leaf, around in leaves(loop.body)
    )
    return not jumps and not tree.written(loop) - bound_in(loop) - {*shared}


def _has_loop(around: tuple[Statement, ...]) -> bool:
    return not all(isinstance(x, tree.If) for x in around)
