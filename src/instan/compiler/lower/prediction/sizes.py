"""Which axes of a program's variables run over the rows, and which over groups."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from instan.compiler.lower.prediction.uses import Names, Uses, text
from instan.compiler.stan import tree

Axes = frozenset[int]
_NONE: Axes = frozenset()


class Sizes:
    """Extents are known by their text. `values` are the fitted data's integers."""

    def __init__(self, uses: Uses, values: Mapping[str, int]) -> None:
        self.uses, self._tied = uses, dict[str, frozenset[str]]()
        for tie in uses.ties():
            by_value: dict[object, set[str]] = {}
            for name in map(text, tie):
                value = int(name) if name.isdigit() else values.get(name, name)
                by_value.setdefault(value, set()).add(name)
            for names in by_value.values():
                joined = self.tied(names)
                self._tied |= dict.fromkeys(joined, joined)
        self.groups = self.tied(text(x.extent) for x in uses.groupings)

    def tied(self, names: Iterable[str]) -> frozenset[str]:
        """These extents, and those that count the same things."""
        return frozenset(x for name in names for x in self._tied.get(name, [name]))

    def rows(self, outcomes: Names) -> frozenset[str]:
        """The extents of the outcomes' first axes, and the data that those are made of."""
        firsts = [x for each in outcomes for x in tree.extents(each)[:1]]
        lengths = [x for each in firsts for x in self._made_of(each)]
        return self.tied(map(text, firsts + lengths))

    def _made_of(self, extent: tree.Node) -> list[tree.Expression]:
        found: list[tree.Expression] = []
        for use in tree.variables(extent):
            if use.type.scalar:
                found += self._made_of(use.declaration.value) if use.declaration.value else [use]
        return found


class Along:
    """Follows the axes that have some extents through expressions."""

    def __init__(self, uses: Uses, names: frozenset[str]) -> None:
        self.uses, self.names = uses, names
        self._open: Names = set()

    def counts(self, node: tree.Node) -> bool:
        """Whether an integer is such an extent, or is worked out from one."""
        if isinstance(node, tree.Call) and node.name in tree.SIZES:
            axes = self.axes(node.arguments[0])
            axis = 1 if node.name == "cols" else 0
            return bool(axes) if node.name in ("dims", "num_elements") else axis in axes
        if isinstance(node, tree.Literal):
            return False
        if isinstance(node, tree.Variable):
            variable = node.declaration
            if node.name in self.names and variable.role == "top":
                return True
            if variable.role == "loop" or variable in self._open or not node.type.scalar:
                return False
            self._open.add(variable)
            found = any(self.counts(x) or self.repeats(x) for x in self.uses.writes[variable])
            self._open.remove(variable)
            return found
        return any(map(self.counts, tree.children(node)))

    def is_extent(self, node: tree.Expression) -> bool:
        return text(node) in self.names or self.counts(node)

    def loops(self, node: tree.Node) -> list[tree.Node]:
        """The loops around a node that go along such an axis."""
        around = [x for x in self.uses.around(node) if isinstance(x, tree.LOOPS)]
        return [
            x for x in around if any(self.is_extent(y) or self.axes(y) for y in tree.head(x)[-1:])
        ]

    def repeats(self, node: tree.Node) -> bool:
        return bool(self.loops(node))

    def declared(self, variable: tree.Declaration) -> Axes:
        if variable.role != "argument":
            return frozenset(k for k, x in enumerate(tree.extents(variable)) if self.is_extent(x))
        if variable in self._open:
            return _NONE
        self._open.add(variable)
        found = _NONE.union(*map(self.axes, self.uses.writes[variable]))
        self._open.remove(variable)
        return found

    def axes(self, node: tree.Node) -> Axes:
        if not isinstance(node, tree.Expression) or not node.type.rank:
            return _NONE
        match node:
            case tree.Variable():
                return self.declared(node.declaration)
            case tree.Index(value, indices):
                return self._picked(self.axes(value), indices, value.type.rank)
            case tree.Call("transpose", [matrix]) if node.type.rank == 2:
                return frozenset(1 - k for k in self.axes(matrix))
            case tree.Call("multiply", [left, right]) if left.type.rank and right.type.rank:
                first = left.type.base != "row_vector" and 0 in self.axes(left)
                last = right.type.base != "vector" and right.type.rank - 1 in self.axes(right)
                return frozenset(k for k, runs in ((0, first), (node.type.rank - 1, last)) if runs)
            case tree.Call("col" | "row" as name, [matrix, _]):
                axis = 1 if name == "row" else 0
                return frozenset([0]) if axis in self.axes(matrix) else _NONE
            case tree.Call(name, [_, *lengths]) if name.startswith("rep_"):
                if any(map(self.is_extent, lengths)):
                    return frozenset(k for k, x in enumerate(lengths) if self.is_extent(x))
        found = _NONE.union(*map(self.axes, tree.children(node)))
        return frozenset(min(k, node.type.rank - 1) for k in found)

    def _picked(self, axes: Axes, indices: list[tree.Expression], rank: int) -> Axes:
        kept = []
        for k, index in enumerate(indices):
            if isinstance(index, tree.Range):
                # A window that moves with a loop is about one row.
                moves = any(x.declaration.role != "top" for x in tree.variables(index))
                kept.append(k in axes and not moves)
            elif not index.type.scalar:
                kept.append(bool(self.axes(index)))
        kept += [k in axes for k in range(len(indices), rank)]
        return frozenset(k for k, runs in enumerate(kept) if runs)
