"""A model in fewer forms, so that later steps see through the way that it was written."""

from __future__ import annotations

from typing import Any

from instan.compiler.library.types import INT, MATRIX, REAL, VECTOR
from instan.compiler.stan import tree
from instan.compiler.stan.discrete import nodes
from instan.compiler.stan.discrete.elements import length
from instan.compiler.stan.discrete.nodes import Declare, but, inside, key, names, rewrite
from instan.compiler.stan.tree import Declaration, Expression, Statement, written


def declared(node: Any) -> Any:
    """With a `Declare` and an assignment for each declaration."""

    def rule(part: Any) -> Any:
        if not isinstance(part, tree.Block):
            return None
        statements: list[Statement] = []
        for x in part.statements:
            statements += nodes.declare(x, x.value) if isinstance(x, Declaration) else [declared(x)]
        return but(part, statements=statements)

    return rewrite(node, rule)


def plain(node: Any) -> Any:
    node = nodes.rebuilt(node, plain)
    if isinstance(node, tree.Call) and node.name in ("size", "rows", "num_elements"):
        return _size(node)
    if isinstance(node, tree.ForEach):
        node = _counted(node)
    if isinstance(node, tree.For):
        return but(node, body=nodes.block(*_without_continue(inside(node.body))))
    if isinstance(node, tree.Block):
        return but(node, statements=_without_totals(_without_copies(node.statements)))
    return node


def _size(site: tree.Call) -> Expression:
    """Asking a container for its size does not read its cells."""
    type = site.arguments[0].type
    first_axis = {"size": type != MATRIX, "rows": type in (VECTOR, MATRIX)}
    if type.rank and first_axis.get(site.name, type.rank == 1):
        return length(site.arguments[0])
    return site


def _counted(node: tree.ForEach) -> Statement:
    items = node.container
    if items.type.base == "matrix" and not items.type.dims or names(items) & written(node.body):
        return node
    i = nodes.counter("i")
    body = nodes.substitute(node.body, {node.variable: nodes.index(items, i)})
    return but(nodes.loop(i, 1, length(items), body), span=node.span)


def _without_continue(statements: list[Statement]) -> list[Statement]:
    """`if (test) { ...; continue; }` has the rest of the pass for its `else`."""
    for k, node in enumerate(statements):
        if isinstance(node, tree.If) and not node.otherwise:
            match inside(node.then):
                case [*first, tree.Jump("continue")]:
                    rest = nodes.block(*_without_continue(statements[k + 1 :]))
                    return [*statements[:k], but(node, then=nodes.block(*first), otherwise=rest)]
    return statements


def _without_copies(statements: list[Statement]) -> list[Statement]:
    """After `int g = group[n]`, z[g] is z[group[n]]."""
    for k, (first, second) in enumerate(zip(statements, statements[1:], strict=False)):
        if not (isinstance(first, Declare) and isinstance(second, tree.Assign)):
            continue
        variable, value, rest = first.declaration, second.value, statements[k + 2 :]
        is_copy = (
            variable.type == INT and variable.role == "local" and key(second.target) is variable
        )
        is_stable = not {variable, *names(value)} & written(*rest) and variable not in names(value)
        if is_copy and is_stable and not has_effect(value):
            rest = [nodes.substitute(x, {variable: value}) for x in rest]
            return _without_copies(statements[:k] + rest)
    return statements


def has_effect(node: tree.Node) -> bool:
    """Whether it calls a function that may add to the target."""
    calls = (x.name for x in tree.walk(node) if isinstance(x, tree.Call))
    return any(name.endswith(("_lp", "_jacobian")) for name in calls)


def _without_totals(statements: list[Statement]) -> list[Statement]:
    """What a variable only gathers for the target is added to the target at once."""
    for k, node in enumerate(statements):
        match node:
            case tree.Increment("target", tree.Variable() as use) if use.type == REAL:
                before, after = statements[:k], statements[k + 1 :]
                if use.declaration not in names(*after) and (
                    new := _direct(use.declaration, before)
                ):
                    return _without_totals(new + after)
    return statements


def _direct(total: Declaration, statements: list[Statement]) -> list[Statement] | None:
    def rule(node: Any) -> Statement | None:
        match node:
            case tree.Assign(target, tree.Call(_, [first, amount], "+")):
                if key(target) is key(first) is total:
                    return nodes.term(amount, node)
        return None

    starts = [k for k, x in enumerate(statements) if getattr(x, "declaration", None) is total]
    if total.role != "local" or not starts or len(statements) < starts[0] + 2:
        return None
    first, *rest = statements[starts[0] + 1 :]
    jumps = any(isinstance(x, tree.Jump | tree.Return) for x in tree.walk(*rest))
    if not isinstance(first, tree.Assign) or key(first.target) is not total or jumps:
        return None
    start: Expression = first.value
    new = [] if nodes.number(start) == 0 else [nodes.term(start, first)]
    new += [rewrite(x, rule) for x in rest]
    return None if total in names(*new) else statements[: starts[0]] + new or [nodes.block()]
