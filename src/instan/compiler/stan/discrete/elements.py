"""Loops for the vectorised statements that read many cells at once."""

from __future__ import annotations

from typing import Any

from instan.compiler.library.declare import Distribution
from instan.compiler.library.types import INT, MATRIX, REAL, VECTOR
from instan.compiler.stan import tree
from instan.compiler.stan.discrete import nodes
from instan.compiler.stan.discrete.dependence import Dependence, kept
from instan.compiler.stan.discrete.folding import fold, gap
from instan.compiler.stan.discrete.nodes import Names, but, call, index, key, minus, names, plus
from instan.compiler.stan.tree import Declaration, Expression, Statement

_CASTS = ("to_vector", "to_row_vector", "to_array_1d", "transpose")
_BY_CELL = ("+", "-", ".*", "./", ".^")


class Elements:
    """Takes containers apart along their first axis, and notes the sizes that must then agree."""

    def __init__(self) -> None:
        self.sizes: list[Expression] = []

    def item(self, node: Expression, i: Expression) -> Expression:
        type = nodes.item_type(node.type, 1)
        match node:
            case tree.Promote(value):
                return nodes.explicit(but(node, value=self.item(value, i), type=type))
            case tree.Index() if found := self._pick(node, i):
                return but(found, type=type)
            case tree.Call(name, [value]) if name in _CASTS and value.type.rank == 1:
                found = self.item(value, i)
                return found if found.type == type else nodes.operate(1.0, "*", found)
            case tree.Call("rep_vector" | "rep_row_vector" | "rep_array", [value, size]):
                self.sizes.append(size)
                return nodes.explicit(value)
            case tree.Call("head" | "tail" | "segment", [value, *_]):
                return self.item(but(index(value, _range(node)), type=node.type), i)
            case tree.Call(_, [left, right], "*") if (left.type, right.type) == (MATRIX, VECTOR):
                return but(node, arguments=[self.item(left, i), right], type=REAL)
            case tree.Call(_, arguments, symbol) if _goes_by_cell(node):
                items = [self.item(x, i) if x.type.rank else nodes.explicit(x) for x in arguments]
                symbol = symbol.removeprefix(".") if type.scalar else symbol
                return but(node, arguments=items, operator=symbol, type=type)
        self.sizes.append(length(node))
        return index(node, i)

    def _pick(self, node: tree.Index, i: Expression) -> Expression | None:
        base, indices = nodes.picked(node)
        axis = next((k for k, x in enumerate(indices) if not x.type.scalar), len(indices))
        if not isinstance(base, tree.Variable):
            return None
        many = indices[axis] if axis < len(indices) else nodes.made(tree.Range, None, None)
        if isinstance(many, tree.Range):
            first, last = many.lower or 1, many.upper or length(index(base, *indices[:axis]))
            size = fold(plus(minus(last, first), 1))
            self.sizes.append(size)
            own = fold(plus(i, minus(first, 1)))
        else:
            own = self.item(many, i)
        return index(base, *indices[:axis], own, *indices[axis + 1 :])

    def loop(self, i: Declaration, statement: Statement) -> list[Statement]:
        """The statement for each item, after the checks that a vectorised one would have made."""
        size, *others = self.sizes
        text = "a container here has the size ", size, ", but another has "
        checks = [
            nodes.when(nodes.operate(size, "!=", other), nodes.reject(statement, *text, other))
            for other in {key(x): x for x in others if gap(x, size) != 0}.values()
        ]
        return [*checks, but(nodes.loop(i, 1, size, statement), span=statement.span)]


def length(node: Expression) -> Expression:
    base, indices = nodes.picked(node)
    if isinstance(base, tree.Variable) and all(x.type.scalar for x in indices):
        extents = tree.extents(base.declaration)
        if extents and nodes.is_fixed(extents[len(indices)]):
            return extents[len(indices)]
    return call("rows" if node.type == MATRIX else "size", node, type=INT)


def _range(site: tree.Call) -> Expression:
    value, *given = site.arguments
    starts = {"head": nodes.lift(1), "tail": plus(minus(length(value), given[0]), 1)}
    first = starts.get(site.name, given[0])
    last = minus(plus(first, given[-1]), 1)
    return nodes.made(tree.Range, first, last, type=INT.array())


def _goes_by_cell(site: tree.Call) -> bool:
    types = [x.type for x in site.arguments]
    if site.operator in ("*", "/"):
        return types[1].scalar or (site.operator == "*" and types[0].scalar)
    alike = all(x.rank in (0, site.type.rank) for x in types)
    return alike and (site.operator in _BY_CELL or getattr(site.callee, "broadcast", False))


def by_item(site: tree.Call, elements: Elements, i: Expression) -> tree.Call:
    """One item of a family's density or cdf. Arguments that serve all items stay as they are."""
    assert isinstance(site.callee, Distribution)
    given = zip(site.arguments, site.callee.arguments.values(), strict=True)
    items = [elements.item(x, i) if x.type.rank > own.rank else x for x, own in given]
    return but(site, arguments=items)


def is_vectorised(node: Expression) -> bool:
    if not (isinstance(node, tree.Call) and isinstance(node.callee, Distribution)):
        return False
    given = zip(node.arguments, node.callee.arguments.values(), strict=False)
    return node.method in ("lpdf", "lcdf", "lccdf") and any(x.type.rank > y.rank for x, y in given)


def assigned_by_cell(node: tree.Assign, depth: int | None = None) -> list[Statement]:
    """Loops that assign single numbers, or what so many indices pick, if that means the same."""
    indices = nodes.picked(node.target)[1]
    is_deep = depth is not None and len(indices) >= depth and all(x.type.scalar for x in indices)
    if is_deep or not node.target.type.rank:
        return [node]
    elements, i = Elements(), nodes.counter("i")
    target, value = (elements.item(x, nodes.lift(i)) for x in (node.target, node.value))
    [variable] = tree.targets(node)
    if any(key(use) != key(target) for use in nodes.uses(value, variable)):
        return [node]
    inner = assigned_by_cell(but(node, target=target, value=value), depth)
    return elements.loop(i, but(nodes.block(*inner), span=node.span))


class Widths:
    """A container is wide if its cells may depend on the discrete parameters in different ways."""

    def __init__(self, body: tree.Block, unknowns: Names, arrays: Names) -> None:
        found = Dependence(body)
        self.discrete, self.wide, count = found.following(unknowns), set(arrays), -1
        assignments = [x for x in found.around if isinstance(x, tree.Assign)]
        while count != (count := len(self.wide)):
            for node in assignments:
                base, indices = nodes.picked(node.target)
                is_at_stake = key(base) in self.discrete and base.type.rank
                if is_at_stake and (indices or self.is_wide(node.value)):
                    self.wide.add(key(base))

    def is_wide(self, node: Any) -> bool:
        match node:
            case tree.Range() if names(node) & self.discrete:
                return True
            case tree.Call("head" | "tail" | "segment", [_, *ends]) if names(*ends) & self.discrete:
                return True
            case tree.Variable():
                return node.declaration in self.wide
        return not node.type.scalar and any(map(self.is_wide, tree.children(node)))

    def opened(self, node: Statement) -> Statement:
        match node:
            case tree.Assign(target) if isinstance(base := nodes.picked(target)[0], tree.Variable):
                if base.declaration in self.wide:
                    return nodes.block(*assigned_by_cell(node))
            case tree.Increment("target", value):
                return self._addends(node, value)
        return node

    def _addends(self, node: tree.Increment, value: Expression) -> Statement:
        """A sum is cut where that helps: into its parts, and those into their items."""
        elements, i = Elements(), nodes.counter("i")
        item: Expression
        match value := tree.bare(value):
            case tree.Call(_, [left, right], "+") if value.type.scalar:
                return nodes.block(self._addends(node, left), self._addends(node, right))
            case tree.Call("sum", [inner]) if self.is_wide(inner):
                return self._addends(node, inner)
            case tree.Call(_, given) if is_vectorised(value) and any(map(self.is_wide, given)):
                item = by_item(value, elements, nodes.lift(i))
            case _ if value.type.rank and self.is_wide(value):
                item = elements.item(value, nodes.lift(i))
            case _:
                return but(node, value=value)
        return nodes.block(*elements.loop(i, but(self._addends(node, item), span=node.span)))


def by_cell(body: tree.Block, unknowns: Names, arrays: Names) -> tree.Block:
    """`arrays` are the unknowns that are to be summed cell by cell."""
    widths, reads = Widths(body, unknowns, arrays), Dependence(body).reads
    return kept(body, lambda x: widths.opened(x) if reads[x] & widths.discrete else x) or body
