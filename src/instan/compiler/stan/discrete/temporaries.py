"""Keeping a factor's variables inside the passes that read them.

A variable that outlives a pass ties that pass to the others, though it seldom carries anything.
"""

from __future__ import annotations

import itertools
from typing import Any

from instan.compiler.stan import tree
from instan.compiler.stan.discrete import nodes
from instan.compiler.stan.discrete.dependence import Dependence, kept, leaves, pruned
from instan.compiler.stan.discrete.elements import assigned_by_cell
from instan.compiler.stan.discrete.folding import fold, gap
from instan.compiler.stan.discrete.nests import Nest
from instan.compiler.stan.discrete.nodes import Declare, but, inside, key, names, uses
from instan.compiler.stan.tree import LOOPS, Declaration, Expression, Statement, head, targets


def localised(factor: tree.Block) -> tree.Block:
    tried: set[Declaration] = set()
    while True:
        factor = _private(factor)
        scopes = [x for x in tree.walk(factor) if isinstance(x, tree.Block)]
        found = [(x, s) for s in scopes for x in s.statements if isinstance(x, Declare)]
        found = [(x, s) for x, s in found if x.declaration.type.rank and x.declaration not in tried]
        if not found:
            return factor
        first, scope = found[0]
        tried.add(first.declaration)
        if new := _by_cell(scope, first):
            factor = pruned(nodes.rewrite(factor, {scope: new}.get))


def _private(factor: tree.Block) -> tree.Block:
    """Declare a variable in the loops whose passes each set it before they read it."""
    for first in [x for x in tree.walk(factor) if isinstance(x, Declare)]:
        variable = first.declaration
        if names(first) & tree.written(factor):
            continue
        own: list[Statement] = []
        if not _is_read_outside(factor, variable, own) and own:
            return _private(pruned(nodes.rewrite(factor, {x: _owning(x, first) for x in own}.get)))
    return factor


def _owning(loop: Any, first: Declare) -> Statement:
    twin = but(first.declaration)
    body = nodes.substitute(loop.body, {first.declaration: twin})
    return but(loop, body=nodes.block(but(first, declaration=twin), *inside(body)))


def _is_read_outside(node: Any, variable: Declaration, own: list[Statement]) -> bool:
    """Whether it is read outside the loops that set it afresh, which are added to `own`."""
    if variable not in names(node):
        return False
    is_outer = isinstance(node, tree.For) and variable not in nodes.bound_in(node)
    if is_outer and not _flow(node, variable, False)[0]:
        own.append(node)
        return False
    if isinstance(node, (tree.Block, tree.If, *LOOPS)):
        return any([_is_read_outside(x, variable, own) for x in tree.children(node)])  # noqa: C419
    return not isinstance(node, tree.Assign) or _flow(node, variable, False)[0]


def _flow(node: Any, variable: Declaration, is_set: bool) -> tuple[bool, bool]:
    """Whether a statement may read the earlier value, and whether one is surely set after it."""
    if is_set or node is None or variable not in names(node):
        return False, is_set
    if isinstance(node, tree.Block):
        reads = False
        for statement in node.statements:
            found, is_set = _flow(statement, variable, is_set)
            reads |= found
        return reads, is_set
    if isinstance(node, tree.If):
        one, other = (_flow(arm, variable, False) for arm in (node.then, node.otherwise))
        return variable in names(node.test) or one[0] or other[0], one[1] and other[1]
    if isinstance(node, LOOPS):
        reads = variable in names(*head(node)) or _flow(node.body, variable, False)[0]
        return reads, _fills(node, variable)
    if variable not in targets(node):
        return True, False
    return len(uses(node, variable)) > 1, key(node.target) is variable


def _fills(loop: Any, variable: Declaration) -> bool:
    """Whether it is `for (k in 1:K) x[k] = ...`, for an x of size K."""
    extents = tree.extents(variable)
    if not isinstance(loop, tree.For) or not extents or nodes.number(loop.lower) != 1:
        return False
    cell = key(nodes.index(variable, loop.variable))
    sets = any(isinstance(x, tree.Assign) and key(x.target) == cell for x in inside(loop.body))
    jumps = any(isinstance(x, tree.Jump) for x in tree.walk(loop))
    return sets and not jumps and gap(loop.upper, extents[0]) == 0


def _by_cell(scope: tree.Block, first: Declare) -> tree.Block | None:
    """Work out each cell of a container where it is read, by the passes that assign to it."""
    variable = first.declaration
    if tree.written(scope) - nodes.bound_in(scope) or names(first) & tree.written(scope):
        return None
    found = dict(leaves(scope))
    writes: list[Any] = [x for x in found if variable in targets(x)]
    readers = [x for x in found if x not in writes and variable in names(x)]
    readers += {x: 0 for around in found.values() for x in around if variable in names(*head(x))}
    reads = [use for x in readers for use in _own_uses(x, variable)]
    depth = min((_depth(use) for use in reads), default=0)
    if not depth or all(key(x.target) is variable for x in writes):
        return None
    if any(isinstance(x, (tree.While, tree.Jump)) for x in (*readers, *found)):
        return None
    if _is_shallow(scope, variable, depth):
        # The statement as it was written still runs elsewhere, and checks the sizes there.
        deeper = kept(scope, lambda x: assigned_by_cell(x, depth)[-1] if x in writes else x)
        return None if _is_shallow(deeper, variable, depth) else _by_cell(deeper, first)
    try:
        cells = _Cells(scope, first, depth, writes)
        return cells.replaced(scope, ())
    except _Tied:
        return None


def _is_shallow(scope: Statement, variable: Declaration, depth: int) -> bool:
    """Whether some assignment sets more at once than so many indices pick."""
    writes = (x for x in tree.walk(scope) if isinstance(x, tree.Assign) and variable in targets(x))
    return any(_depth(x.target) < depth for x in writes)


def _own_uses(node: Statement, variable: Declaration) -> list[Expression]:
    parts = head(node) if isinstance(node, (tree.If, *LOOPS)) else [node]
    return [use for part in parts for use in uses(part, variable)]


def _depth(use: Expression) -> int:
    return len([*itertools.takewhile(lambda x: x.type.scalar, nodes.picked(use)[1])])


class _Tied(Exception):
    """A cell's value depends on other cells, or on the order of passes."""


class _Cells:
    """Reads and writes may share a loop only if each of its passes keeps to one cell."""

    def __init__(self, scope: tree.Block, first: Declare, depth: int, writes: list[Any]) -> None:
        self.first, self.variable, self.depth = first, first.declaration, depth
        self.found = Dependence(scope)
        self.nests = {write: self._nest(write) for write in writes}
        self.passed: list[tree.Assign] = []
        for one, other in itertools.combinations(writes, 2):
            self._require_apart(one, other.target, self.found.around[other])

    def _indices(self, use: Expression) -> list[Expression]:
        return nodes.picked(use)[1][: self.depth]

    def _is_same(self, one: Expression, other: Expression) -> bool:
        pairs = zip(self._indices(one), self._indices(other), strict=False)
        return _depth(other) >= self.depth and all(gap(x, y) == 0 for x, y in pairs)

    def _nest(self, write: tree.Assign) -> Nest:
        alone = self.found.slice([write], lambda variable, _: variable is self.variable)
        nest = Nest.of(alone, lambda leaf: leaf is write, [self.variable])
        is_own = all(self._is_same(write.target, x) for x in uses(write, self.variable))
        if nest.steps[-1] is not write or self.variable in names(*nest.steps[:-1]) or not is_own:
            raise _Tied
        return nest

    def _require_apart(self, write: tree.Assign, use: Expression, around: tuple[Any, ...]) -> None:
        indices = self._indices(write.target)
        solved = self.nests[write].solution(indices, indices)
        shared = [x for x in self.found.around[write] if x in around and isinstance(x, LOOPS)]
        if solved is None or (shared and not self._is_same(write.target, use)):
            raise _Tied
        if any(x.variable not in solved for x in shared):  # type: ignore[union-attr]
            raise _Tied

    def replaced(self, node: Any, around: tuple[Any, ...]) -> Any:
        if isinstance(node, tree.Block):
            statements = [x for each in node.statements for x in self._statement(each, around)]
            return but(node, statements=statements)
        return nodes.block(*self._statement(node, around))

    def _statement(self, node: Any, around: tuple[Any, ...]) -> list[Statement]:
        if node in self.nests:
            self.passed.append(node)
            return []
        if isinstance(node, tree.Block):
            return [self.replaced(node, around)]
        before: list[Statement] = []
        values: dict[Any, Declaration] = {}

        def read(use: Any) -> Expression | None:
            base, indices = nodes.picked(use)
            if key(base) is not self.variable:
                return None
            cell = self._indices(use)
            if self.variable in names(*indices):
                raise _Tied
            if (name := tuple(map(key, cell))) not in values:
                values[name], statements = self._value(use, around)
                before.extend(statements)
            return self._checked(values[name], use)

        if not isinstance(node, (tree.If, *LOOPS)):
            node = nodes.rewrite(node, read)
            return [*before, node]
        inner = (*around, node)

        def part(x: Any) -> Any:
            if isinstance(x, Expression | Declaration):
                return nodes.rewrite(x, read) if isinstance(x, Expression) else x
            return self.replaced(x, inner)

        node = nodes.rebuilt(node, part)
        return [*before, node]

    def _value(
        self, use: Expression, around: tuple[Any, ...]
    ) -> tuple[Declaration, list[Statement]]:
        """A variable that holds the cell, and the statements that give it its value."""
        sized, cell = self.first.sized, self._indices(use)
        type = nodes.item_type(self.variable.type, self.depth)
        value = nodes.local(self.variable.name, type, *(sized.dims + sized.sizes)[self.depth :])
        if type.parts:
            raise _Tied
        for write in self.nests:
            self._require_apart(write, use, around)

        def own(node: Any) -> Expression | None:
            return self._rest(value, node) if key(nodes.picked(node)[0]) is self.variable else None

        statements = nodes.declare(value)
        for write in self.passed:
            nest = Nest(inside(nodes.renewed(nodes.block(*self.nests[write].steps))))
            indices = self._indices(nest.steps[-1].target)  # type: ignore[attr-defined]
            values = nest.solution(indices, cell) or {}
            nest = nest.reaching(indices, cell, len(nest.steps) - 1, values)
            last = Nest(nest.steps[-1:]).changed(own).steps
            statements.append(Nest(nest.steps[:-1] + last).statement())
        return value, statements

    def _rest(self, value: Declaration | Expression, use: Expression) -> Expression:
        found = nodes.index(value, *nodes.picked(use)[1][self.depth :])
        return but(found, type=use.type)

    def _checked(self, value: Declaration, use: Expression) -> Expression:
        """The cell's value, or else the fault of an index that is out of range."""
        cell, sized = self._indices(use), self.first.sized
        extents = (sized.dims + sized.sizes)[: self.depth]
        tests = (nodes.between(1, i, size) for i, size in zip(cell, extents, strict=True))
        copies: Expression = nodes.lift(value)
        for size in reversed(extents):
            copies = nodes.call("rep_array", copies, size, type=copies.type.array())
        either = nodes.choice(fold(nodes.chained("&&", tests)), value, nodes.index(copies, *cell))
        return self._rest(either, use)
