"""Change points in linear time.

Where a term asks only on which side of some place the value lies, it has two forms. Each is worked
out once and noted at that place, and running sums from both ends give every value its total.
"""

from __future__ import annotations

from typing import Any

from instan.compiler.library.types import INT
from instan.compiler.stan import tree
from instan.compiler.stan.discrete import nodes
from instan.compiler.stan.discrete.dependence import leaves
from instan.compiler.stan.discrete.folding import Linear, claims, fold, gap, linear
from instan.compiler.stan.discrete.nests import Guard, Loop, Nest
from instan.compiler.stan.discrete.nodes import but, minus, names, operate, plus
from instan.compiler.stan.discrete.states import is_goal
from instan.compiler.stan.discrete.unknowns import Unknown
from instan.compiler.stan.tree import Declaration, Expression, Statement

# A factor, and the number of the value up to which, or from which, it counts.
Side = tuple[Statement, Expression]


def sides(factor: Statement, value: Declaration, unknown: Unknown) -> tuple[Side, Side] | None:
    """A factor for the values up to its threshold and one for those above, if it has one."""
    if sum(is_goal(leaf) for leaf, _ in leaves(factor)) != 1:
        return None
    nest = Nest.of(factor, is_goal)
    for shifts in (False, True):
        if found := _split(_widened(nest, value, unknown, shifts), value, unknown):
            return found
    return None


def _widened(nest: Nest, value: Declaration, unknown: Unknown, shifts: bool) -> Nest:
    """A loop that ends at the value becomes the longest such loop, with a test inside.

    If it `shifts`, a counter that starts over at the value, as in y[tau + i], counts on instead.
    """
    steps: list[Statement] = []
    waiting = list(nest.steps)
    while waiting:
        step = waiting.pop(0)
        if not isinstance(step, Loop) or value not in names(step):
            steps.append(step)
            continue
        ends = [step.lower, step.upper]
        if shifts:
            ends = [fold(plus(end, value)) for end in ends]
            moved = {step.variable: minus(step.variable, value)}
            waiting = [fold(nodes.substitute(x, moved)) for x in waiting]
        extremes = unknown.lower, unknown.upper
        widest = [
            nodes.substitute(end, {value: extreme}) if linear(end).multiple(value) == 1 else end
            for end, extreme in zip(ends, extremes, strict=True)
        ]
        if any(value in names(_rest(linear(end), value)) for end in ends):
            return nest
        tests = [operate(step.variable, s, x) for s, x in zip((">=", "<="), ends, strict=True)]
        steps.append(but(step, lower=widest[0], upper=widest[1]))
        steps += [nodes.made(Guard, test) for test in tests if value in names(test)]
    return Nest(steps)


def _rest(form: Linear, value: Declaration) -> Expression:
    return form.add(linear(nodes.lift(value)), -form.multiple(value)).expression()


def _threshold(node: Any, value: Declaration) -> tuple[Expression, bool] | None:
    """The last value on one side of a test, and whether the test holds above that."""
    if not isinstance(node, tree.Call):
        return None
    if node.name == "step" and tree.bare(node.arguments[0]).type == INT:
        node = operate(tree.bare(node.arguments[0]), ">=", 0)
    match claims(node):
        case [form] if abs(sign := form.multiple(value)) == 1:
            rest = _rest(form, value)
            return (fold(minus(-1, rest)), True) if sign > 0 else (rest, False)
    return None


def _split(nest: Nest, value: Declaration, unknown: Unknown) -> tuple[Side, Side] | None:
    found = [x for node in tree.walk(*nest.steps) if (x := _threshold(node, value))]
    if not found:
        return None
    last = found[0][0]
    place = max(nest.first_reading({value}), nest.after_loops(last))
    counters = Nest(nest.steps[:place]).counters
    inner = nodes.bound_in(*nest.steps) - {*counters}
    if not counters or names(last) & {value, *inner} or any(gap(last, x) != 0 for x, _ in found):
        return None

    def side(above: bool, test: Expression) -> Nest:
        def settled(node: Any) -> Expression | None:
            if not (own := _threshold(node, value)):
                return None
            return nodes.lift((int if node.type == INT else float)(own[1] == above))

        return nest.changed(settled, place).guarded(place, test)

    count = plus(minus(last, unknown.lower), 1)  # of the values up to the threshold
    below = side(False, operate(count, ">=", 1))
    above = side(True, operate(count, "<", unknown.count))
    if value in names(*below.steps):
        return None
    return (
        (below.statement(), _clamped("min", count, unknown.count)),
        (above.statement(), _clamped("max", plus(count, 1), nodes.lift(1))),
    )


def _clamped(end: str, place: Expression, limit: Expression) -> Expression:
    inside = operate(place, "<=" if end == "min" else ">=", limit)
    return nodes.choice(inside, place, limit)
