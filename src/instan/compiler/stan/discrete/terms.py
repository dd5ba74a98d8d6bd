"""Terms that read discrete parameters, as they must be inside a sum.

There no constant may be dropped, since it may differ from value to value. And a value that is
impossible must get a weight of zero, where Stan would reject the point with all its other values.
"""

from __future__ import annotations

import math
from typing import Any

from instan.compiler.library.declare import Distribution
from instan.compiler.stan import tree
from instan.compiler.stan.discrete import nodes
from instan.compiler.stan.discrete.dependence import Dependence, kept
from instan.compiler.stan.discrete.elements import Elements, by_item, is_vectorised
from instan.compiler.stan.discrete.folding import limits
from instan.compiler.stan.discrete.nodes import (
    IMPOSSIBLE,
    Names,
    Refusal,
    but,
    call,
    names,
    operate,
)
from instan.compiler.stan.discrete.plain import has_effect
from instan.compiler.stan.tree import Declaration, Expression, Statement

# For some families, the places of two arguments of which the first may not exceed the second.
_ORDERED = {
    "binomial": [(0, "<=", 1)],
    "binomial_logit": [(0, "<=", 1)],
    "discrete_range": [(1, "<=", 2)],
    "uniform": [(1, "<", 2)],
}


def with_constants(node: Any) -> Any:
    def rule(part: Any) -> Any:
        if getattr(part, "drops_constants", False):
            return but(nodes.rebuilt(part, with_constants), drops_constants=False)
        return None

    return nodes.rewrite(node, rule)


def as_increments(body: tree.Block, unknowns: Names) -> tree.Block:
    """With `target +=` for each `~` and each `reject` that depends on the unknowns."""
    found = Dependence(body)
    discrete = found.following(unknowns)

    def change(node: Statement) -> Statement:
        if not found.reads[node] & discrete:
            return with_constants(node) if isinstance(node, tree.Assign) else node
        _refuse_effects(node, discrete)
        if isinstance(node, tree.Message):
            return nodes.term(IMPOSSIBLE, node)
        return with_constants(_sampled(node) if isinstance(node, tree.Sample) else node)

    return kept(body, change) or body


def _refuse_effects(node: Statement, discrete: Names) -> None:
    depends = "depends on a discrete parameter, which has no one value while the model runs."
    if isinstance(node, tree.Message) and node.kind != "reject":
        raise Refusal(node, f"This `{node.kind}` {depends}", "Move it to `generated quantities`.")
    if getattr(node, "accumulator", "target") != "target":
        raise Refusal(node, f"This Jacobian {depends}", "Add it to `target`, in `model`.")
    if has_effect(node) or isinstance(node, tree.Perform):
        raise Refusal(
            node, f"This call {depends}", "Let the function return a value, and use that."
        )
    for site in tree.walk(node):
        if isinstance(site, tree.Call) and names(site) & discrete and (stop := _rejection(site)):
            message = f"This would rule out all the values of what line {node.span.line} sums over."
            raise Refusal(
                stop, message, "To rule out one, return `negative_infinity()` as its term."
            )


def _rejection(site: tree.Call) -> Statement | None:
    """A `reject` that a call may come to."""
    waiting: list[Any] = [site]
    seen = set()
    while waiting:
        for node in tree.walk(waiting.pop()):
            if isinstance(node, tree.Message) and node.kind == "reject":
                return node
            function = getattr(node, "callee", getattr(node, "definition", None))
            if isinstance(function, tree.Definition) and function not in seen:
                seen.add(function)
                waiting.append(function.body)
    return None


def _sampled(node: tree.Sample) -> Statement:
    if (cut := node.truncation) is None:
        return nodes.term(node.density, node)
    density, tails = node.density, [x for x in (cut.at_upper, cut.at_lower) if x]
    elements, i = Elements(), nodes.counter("i")
    if is_vectorised(density):
        density, *tails = (by_item(x, elements, nodes.lift(i)) for x in (density, *tails))
    elif not density.arguments[0].type.scalar:
        raise Refusal(node, "This truncation is of many values.", "Write a loop over them.")
    mass = call("log_diff_exp", *tails) if len(tails) == 2 else tails[0]
    ends = zip((">=", "<="), (cut.lower, cut.upper), strict=True)
    tests = [operate(density.arguments[0], symbol, end) for symbol, end in ends if end]
    value = nodes.choice(nodes.chained("&&", tests), nodes.minus(density, mass), IMPOSSIBLE)
    term = nodes.term(value, node)
    return nodes.block(*elements.loop(i, term)) if elements.sizes else term


def within_bounds(variable: Declaration) -> list[Statement]:
    """The term that stands for the check of a transformed parameter."""
    sized: Any = variable.sized
    if sized.constraint in ("", "offset_multiplier") and not sized.parts:
        return []
    if not sized.bounds:
        message = f"`{variable.name}` depends on a discrete parameter, so it can have only bounds."
        raise Refusal(variable, message, f"Declare it as a plain `{variable.type.base}`.")
    cell = [nodes.counter("i") for _ in tree.extents(variable)]
    tests = [
        operate(nodes.index(variable, *cell), symbol, nodes.index(bound, *cell[: bound.type.rank]))
        for symbol, bound in zip((">=", "<="), limits(variable), strict=True)
        if bound
    ]
    term = nodes.term(nodes.choice(nodes.chained("&&", tests), 0.0, IMPOSSIBLE), variable)
    return [nodes.loops(cell, tree.extents(variable), term)]


def guarded(node: Any, discrete: Names) -> Any:
    """With -inf for each density whose arguments a discrete value puts outside their domains."""
    node = nodes.rebuilt(node, lambda child: guarded(child, discrete))
    if not (isinstance(node, tree.Call) and isinstance(node.callee, Distribution)):
        return node
    if node.method != "lpdf":
        return node
    given, tests = [*map(tree.bare, node.arguments)], []
    for value, domain in zip(given, node.callee.arguments.values(), strict=True):
        if (
            not domain.rank
            and domain.test
            and names(value) & discrete
            and not _is_picked(value, discrete)
        ):
            for symbol, end in ((">", domain.lower), ("<", domain.upper)):
                if math.isfinite(end):
                    tests.append(_always(value, symbol + "=" * bool(domain.test(end)), int(end)))
    for first, symbol, second in _ORDERED.get(node.callee.name, ()):
        if names(given[first], given[second]) & discrete:
            tests.append(_always(given[first], symbol, given[second]))
    return nodes.choice(nodes.chained("&&", tests), node, IMPOSSIBLE) if tests else node


def _is_picked(value: Expression, discrete: Names) -> bool:
    """Whether it is a cell of a declared variable, as sigma[z] is, and not worked out."""
    base = nodes.picked(value)[0]
    is_declared = isinstance(base, tree.Variable) and base.declaration not in discrete
    return is_declared and base.type.base != "int"


def _always(left: Expression, symbol: str, right: Expression | int) -> Expression:
    """A comparison that holds in each item."""
    right = nodes.lift(right)
    if left.type.rank and right.type.rank:
        left = nodes.minus(*(call("to_vector", x) for x in (left, right)))
        return operate(call("max", left), symbol, 0)
    ends = ("max", "min") if symbol.startswith("<") else ("min", "max")
    left, right = (
        call(end, x, type=nodes.item_type(x.type, 1)) if x.type.rank else x
        for end, x in zip(ends, (left, right), strict=True)
    )
    return operate(left, symbol, right)
