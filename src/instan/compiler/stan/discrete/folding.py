"""Arithmetic on indices, and dropping the tests that loops and declared bounds already settle."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

from instan.compiler.library.types import INT
from instan.compiler.stan import tree
from instan.compiler.stan.discrete import nodes
from instan.compiler.stan.discrete.nodes import explicit, key, lift, minus, number, plus
from instan.compiler.stan.tree import Expression, bare

_STEPS = 4  # facts that one proof may use
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_RANGES = {"inv_logit": (0, 1), "Phi": (0, 1), "exp": (0, math.inf)}
_COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_COMPARE |= {"==": operator.eq, "!=": operator.ne}


class Linear(NamedTuple):
    """A constant plus multiples of int expressions, which are listed by their keys."""

    constant: int
    parts: dict[Any, tuple[int, Expression]]

    def add(self, other: Linear, factor: int = 1) -> Linear:
        parts = dict(self.parts)
        for name, (multiple, node) in other.parts.items():
            parts[name] = self.multiple(name) + factor * multiple, node
        kept = {name: part for name, part in parts.items() if part[0]}
        return Linear(self.constant + factor * other.constant, kept)

    def multiple(self, name: Any) -> int:
        return self.parts[name][0] if name in self.parts else 0

    def expression(self) -> Expression:
        parts = sorted(self.parts.values(), key=lambda part: part[0] < 0)
        leads = not parts or parts[0][0] < 0
        total: Any = lift(self.constant) if leads else None
        for multiple, node in parts:
            node = node if abs(multiple) == 1 else nodes.operate(abs(multiple), "*", node)
            total = (plus if multiple > 0 else minus)(total, node) if total else node
        if self.constant and not leads:
            return (plus if self.constant > 0 else minus)(total, abs(self.constant))
        return total


_ZERO = Linear(0, {})
Facts = tuple[Linear, ...]  # each is known not to be negative


def linear(node: Expression) -> Linear:
    match node := bare(node):
        case tree.Literal(int(value)):
            return Linear(value, {})
        case tree.Call(_, [*left, right], "+" | "-"):
            first = linear(left[0]) if left else _ZERO
            return first.add(linear(right), 1 if node.operator == "+" else -1)
        case tree.Call(_, [left, right], "*"):
            one, other = sorted(map(linear, (left, right)), key=lambda x: len(x.parts))
            if not one.parts:
                return _ZERO.add(other, one.constant)
    return Linear(0, {key(node): (1, node)})


def gap(left: Expression, right: Expression) -> int | None:
    """The first less the second, if that is always the same."""
    difference = linear(minus(left, right))
    return None if difference.parts else difference.constant


def claims(test: Expression) -> list[Linear]:
    """What follows if a test holds. For one inequality of ints, that is the test itself."""
    match test:
        case tree.Logical("&&", left, right):
            return claims(left) + claims(right)
        case tree.Call(_, [inner], "!") if opposite := _opposite(inner):
            return claims(opposite)
        case tree.Call(_, [left, right], symbol) if bare(left).type == bare(right).type == INT:
            more, less = linear(minus(left, right)), linear(minus(right, left))
            one = Linear(1, {})
            found = {">=": [more], "<=": [less], "==": [more, less]}
            return (found | {">": [more.add(one, -1)], "<": [less.add(one, -1)]}).get(symbol, [])
    return []


def _opposite(test: Expression) -> Expression | None:
    """Only of ints, since NaN fails a comparison and its opposite alike."""
    match test:
        case tree.Call(_, [left, right], symbol) if symbol in _OPPOSITE:
            if bare(left).type == bare(right).type == INT:
                return nodes.operate(bare(left), _OPPOSITE[symbol], bare(right))
    return None


def assuming(facts: Facts, test: Expression) -> Facts:
    """With what a test says of values that cannot change."""
    lasting = [
        claim
        for claim in claims(test)
        if all(nodes.is_fixed(x, _counters(x)) for _, x in claim.parts.values())
    ]
    return (*facts, *lasting)


def _counters(node: Expression) -> list[tree.Declaration]:
    return [x for x in nodes.names(node) if x.role == "loop"]


def in_loop(facts: Facts, loop: tree.For) -> Facts:
    return assuming(facts, nodes.between(loop.lower, loop.variable, loop.upper))


def _declared(node: Expression) -> Facts:
    """What the bounds of a data variable say of one of its cells."""
    base = nodes.picked(node)[0]
    if not isinstance(base, tree.Variable) or not nodes.is_data(base.declaration):
        return ()
    bounds = limits(base.declaration)
    tests = [nodes.operate(node, s, x) for s, x in zip((">=", "<="), bounds, strict=True) if x]
    return assuming((), nodes.chained("&&", tests))


def limits(variable: tree.Declaration) -> list[Expression | None]:
    """The lower and the upper bound that a variable is declared with."""
    sized: Any = variable.sized
    given = dict(zip(sized.constraint.split("_"), sized.bounds, strict=False))
    return [given.get("lower"), given.get("upper")]


def _follows(goal: Linear, facts: Facts, steps: int = _STEPS) -> bool:
    if not goal.parts or not steps:
        return not goal.parts and goal.constant >= 0
    name, (multiple, node) = next(iter(goal.parts.items()))
    return any(
        _follows(goal.add(fact, -abs(multiple)), facts, steps - 1)
        for fact in (*facts, *_declared(node))
        if fact.multiple(name) * multiple == abs(multiple)
    )


def _interval(node: Expression) -> tuple[float, float]:
    """Where a real is sure to lie, unless it is NaN."""
    base = nodes.picked(node := bare(node))[0]
    if (known := number(node)) is not None:
        return known, known
    if isinstance(base, tree.Variable) and base.declaration.role == "top":
        if base.declaration.sized and base.declaration.sized.constraint == "simplex":
            return 0, 1
        low, high = (number(x) if x else None for x in limits(base.declaration))
        return -math.inf if low is None else low, math.inf if high is None else high
    match node:
        case tree.Call(_, [left, right], "*"):
            (low, high), (least, most) = _interval(left), _interval(right)
            if min(low, least) >= 0:
                return 0, 1 if max(high, most) <= 1 else math.inf
        case tree.Call(name) if name in _RANGES and not isinstance(node.callee, tree.Definition):
            return _RANGES[name]
    return -math.inf, math.inf


def _decided(test: tree.Call, facts: Facts) -> bool | None:
    left, right = map(number, test.arguments)
    if left is not None and right is not None:
        return _COMPARE[test.operator](left, right)
    if right is not None and test.operator in (">=", "<=") and bare(test.arguments[0]).type != INT:
        low, high = _interval(test.arguments[0])
        return True if (low >= right if test.operator == ">=" else high <= right) else None
    for outcome, claim in ((True, test), (False, nodes.negation(test))):
        if (goals := claims(claim)) and all(_follows(goal, facts) for goal in goals):
            return outcome
    if test.operator in ("==", "!=") and _opposite(test):
        apart = (claims(nodes.operate(test.arguments[0], x, test.arguments[1])) for x in "<>")
        if any(_follows(goal, facts) for [goal] in apart):
            return test.operator == "!="
    return None


def fold(node: Any, facts: Facts = ()) -> Any:
    """A simpler statement or expression of the same meaning."""
    match node:
        case tree.For(variable):
            ends = nodes.but(node, lower=fold(node.lower, facts), upper=fold(node.upper, facts))
            body = fold(node.body, in_loop(facts, ends))
            return nodes.but(ends, variable=variable, body=body) if nodes.inside(body) else body
        case tree.If(test, then, otherwise) | tree.Conditional(test, then, otherwise):
            return _branches(node, fold(test, facts), then, otherwise, facts)
        case tree.Block(statements):
            return nodes.but(node, statements=_joined([fold(x, facts) for x in statements]))
    node = nodes.rebuilt(node, lambda child: fold(child, facts))
    if isinstance(node, tree.Logical):
        return _logical(node)
    return _operation(node, facts) if isinstance(node, tree.Call) and node.operator else node


def _joined(statements: list[tree.Statement]) -> list[tree.Statement]:
    """Without the braces that hide nothing."""
    joined: list[tree.Statement] = []
    for statement in statements:
        inner = nodes.inside(statement)
        hides = len(statements) > 1 and any(isinstance(x, nodes.Declare) for x in inner)
        joined += [statement] if hides else inner
    return joined


def _branches(node: Any, test: Expression, then: Any, otherwise: Any, facts: Facts) -> Any:
    if (known := number(test)) is not None:
        arm = fold((then if known else otherwise) or nodes.block(), facts)
        return explicit(arm) if isinstance(node, tree.Conditional) else arm
    then = fold(then, assuming(facts, test))
    otherwise = otherwise and fold(otherwise, assuming(facts, nodes.negation(test)))
    if isinstance(node, tree.If) and not nodes.inside(otherwise):
        otherwise = None
        if not nodes.inside(then):
            return then
    return nodes.but(node, test=test, then=then, otherwise=otherwise)


def _logical(node: tree.Logical) -> Expression:
    for one, other in ((node.left, node.right), (node.right, node.left)):
        if (known := number(one)) is None:
            continue
        if bool(known) == (node.operator == "||"):
            return lift(int(bool(known)))
        if (value := number(other)) is not None:
            return lift(int(bool(value)))
        if getattr(other, "operator", "") in (*_COMPARE, "&&", "||", "!"):  # which give 0 or 1
            return other
    return node


def _operation(node: tree.Call, facts: Facts) -> Expression:
    symbol, values = node.operator, [*map(number, node.arguments)]
    if symbol in _COMPARE:
        known = _decided(node, facts)
        return node if known is None else lift(int(known))
    if symbol == "!":
        if values[0] is not None:
            return lift(int(not values[0]))
        return _opposite(node.arguments[0]) or node
    if node.type == INT and symbol in ("+", "-", "*"):
        return linear(node).expression()
    match symbol, values:
        case "%/%" | "%", [int(top), int(bottom)] if top >= 0 and bottom > 0:
            return lift(top % bottom if symbol == "%" else top // bottom)
    if len(values) == 2 and symbol in ("+", "-", "*"):
        # Times a discrete 0, a parameter is gone: its term is then known ahead of sampling.
        if symbol == "*" and 0 in values and node.type.scalar:
            return lift(0.0)
        for side in (1,) if symbol == "-" else (1, 0):
            other = node.arguments[1 - side]
            if values[side] == int(symbol == "*") and bare(other).type == node.type:
                return other
    return node
