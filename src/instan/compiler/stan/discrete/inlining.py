"""Writing out the calls of users' functions that would hide terms, or the cells that terms read."""

from __future__ import annotations

from typing import Any

from instan.compiler.stan import tree
from instan.compiler.stan.discrete import nodes
from instan.compiler.stan.discrete.dependence import Dependence
from instan.compiler.stan.discrete.nodes import Names, but, inside, names
from instan.compiler.stan.discrete.plain import declared, has_effect, plain
from instan.compiler.stan.tree import Statement


def inlined(body: tree.Block, unknowns: Names) -> tree.Block:
    """Recursion, a `return` inside a loop and a call that may be skipped leave a call as it is."""
    while True:
        found = Dependence(body)
        discrete, opened = found.following(unknowns), {}
        for leaf, reads in found.reads.items():
            if reads & discrete and (new := _opened(leaf, discrete)):
                opened[leaf] = new
        if not opened:
            return body
        body = plain(_spliced(body, opened))


def _spliced(node: Any, opened: dict[Statement, list[Statement]]) -> Any:
    def rule(part: Any) -> Any:
        if isinstance(part, tree.Block):
            new = [opened.get(x) or [_spliced(x, opened)] for x in part.statements]
            return but(part, statements=[x for statements in new for x in statements])
        return nodes.block(*opened[part]) if part in opened else None

    return nodes.rewrite(node, rule)


def _opened(leaf: Statement, discrete: Names) -> list[Statement] | None:
    """A statement with one of its calls written out ahead of it."""
    if isinstance(leaf, tree.Sample) and leaf.truncation:
        return None
    for site in _certain_calls(leaf):
        function = site.callee
        if not isinstance(function, tree.Definition) or function.recursive:
            continue
        takes_many = any(names(x) & discrete and not x.type.scalar for x in site.arguments)
        is_hiding = site.name.endswith("_lp") or (takes_many and not has_effect(site))
        if (
            is_hiding
            and not any(map(has_effect, site.arguments))
            and (found := _body(site, function))
        ):
            statements, result = found
            if isinstance(leaf, tree.Perform):
                return [nodes.block(*statements)]
            if isinstance(leaf, tree.Sample):
                leaf = nodes.term(leaf.density, leaf)
            return [*statements, nodes.rewrite(leaf, {site: result}.get)]
    return None


def _certain_calls(node: tree.Node) -> list[tree.Call]:
    """Those that run whenever the node does, innermost first."""
    under = tree.children(node)
    under = under[:1] if isinstance(node, tree.Conditional | tree.Logical) else under
    found = [site for child in under for site in _certain_calls(child)]
    return [*found, node] if isinstance(node, tree.Call) else found


def _body(site: tree.Call, function: tree.Definition) -> tuple[list[Statement], Any] | None:
    """What a call runs, and its value."""
    given = dict(zip(function.arguments, map(nodes.explicit, site.arguments), strict=True))
    body = nodes.renewed(plain(nodes.substitute(declared(function.body), given)))
    *statements, last = inside(body) or [nodes.block()]
    if isinstance(last, tree.Return) and not _returns(*statements):
        return statements, last.value and nodes.explicit(last.value)
    if function.result.rank or function.result.parts:
        return None
    result = nodes.local(function.name.removesuffix("_lp") + "_value", function.result)
    statements = _assigning(inside(body), result)
    if _returns(*statements):
        return None
    start = nodes.declare(result) if function.result.scalar else []
    return [*start, nodes.block(*statements)], nodes.lift(result)


def _returns(*statements: Statement) -> bool:
    return any(isinstance(x, tree.Return) for x in tree.walk(*statements))


def _assigning(statements: list[Statement], result: tree.Declaration) -> list[Statement]:
    """With an assignment for each `return`. What follows a branch moves into its arms."""
    for k, node in enumerate(statements):
        before, after = statements[:k], statements[k + 1 :]
        if isinstance(node, tree.Return):
            return before + ([nodes.assign(result, node.value, node)] if node.value else [])
        if isinstance(node, tree.Block) and _returns(node):
            return before + _assigning(node.statements + after, result)
        if isinstance(node, tree.If) and _returns(node):
            then, otherwise = (
                nodes.renewed(nodes.block(*_assigning(inside(arm) + after, result)))
                for arm in (node.then, node.otherwise)
            )
            return [*before, but(node, then=then, otherwise=otherwise)]
    return statements
