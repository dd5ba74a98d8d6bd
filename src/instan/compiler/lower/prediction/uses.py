"""Where each variable of a program is written and read, and which sizes count the same things."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from instan.compiler.lower.flow import VIEWS
from instan.compiler.lower.nodes import ancestry, every_node, is_elementwise, writes_in
from instan.compiler.stan import tree

Names = set[tree.Declaration]


class Unpredictable(Exception):
    """`why` follows a quotation of the node."""

    def __init__(self, node: tree.Node, why: str, advice: str = "") -> None:
        self.node, self.why, self.advice = node, why, advice


class Grouping(NamedTuple):
    """An array of data whose values pick from an axis of a variable."""

    by: tree.Declaration
    picked: tree.Variable
    extent: tree.Expression


def text(node: tree.Node) -> str:
    return "".join(node.span.text.split())


def is_data(variable: tree.Declaration) -> bool:
    return variable.role == "top" and variable.block in ("data", "transformed data")


def top_variables(program: tree.Program) -> dict[str, tree.Declaration]:
    """Those that outlive their block."""
    blocks = (name for name in program.blocks if name != "model")
    return {each.name: each for block in blocks for each in program.variables(block)}


def cells_of(node: tree.Expression) -> list[tree.Variable] | None:
    """The variables whose cells an expression picks or rearranges, if that is all that it does."""
    match node:
        case tree.Variable():
            return [node]
        case tree.Index(value) | tree.Promote(value):
            return cells_of(value)
        case tree.Call(name, arguments) if name in VIEWS:
            return cells_of(arguments[0])
        case tree.Collection(kind, items) if kind != "tuple":
            parts = [cells_of(item) for item in items]
            return None if None in parts else [x for part in parts for x in part or ()]
    return None


def reads(*roots: tree.Node, unread: Container[tree.Node] = ()) -> tuple[Names, Names]:
    """The variables whose values are read, and those of which only the shape is."""
    values: Names = set()
    shapes: Names = set()
    measured: set[tree.Node] = set()
    for node in tree.walk(*roots):
        if isinstance(node, tree.Call) and node.name in tree.SIZES:
            measured.add(node.arguments[0])
        elif isinstance(node, tree.Variable):
            (shapes if node in measured or node in unread else values).add(node.declaration)
    return values, shapes


class Uses:
    """Generated quantities are left out, unless they are wanted. A function's argument is written
    by each of its calls."""

    def __init__(self, program: tree.Program, generated: bool = False) -> None:
        self.nodes = list(every_node(program, but="" if generated else "generated quantities"))
        self.parent = {child: node for node in self.nodes for child in tree.children(node)}
        self.writes = writes_in(self.nodes)
        self._inputs: dict[tree.Declaration, Names] = {}

    @functools.cached_property
    def ends(self) -> set[tree.Expression]:
        """The extents of all variables, and the upper ends of all loops."""
        variables = [node for node in self.nodes if isinstance(node, tree.Declaration)]
        extents = {x for variable in variables for x in tree.extents(variable)}
        return extents | {node.upper for node in self.nodes if isinstance(node, tree.For)}

    @functools.cached_property
    def reading(self) -> list[tree.Variable]:
        """The uses of variables, but for those that are assigned to."""
        assigns = [node for node in self.nodes if isinstance(node, tree.Assign)]
        written = {path[0] for node in assigns for path in tree.paths(node.target)}
        return [x for x in self.nodes if isinstance(x, tree.Variable) and x not in written]

    def around(self, node: tree.Node) -> Iterator[tree.Node]:
        """From its parent outward."""
        while node in self.parent:
            node = self.parent[node]
            yield node

    def sources(self, *nodes: tree.Node) -> Names:
        """The variables whose values decide those of some expressions."""
        return self.made_of(self._direct(nodes))

    def made_of(self, variables: Names) -> Names:
        return ancestry(variables, self.inputs)

    def inputs(self, variable: tree.Declaration) -> Names:
        if variable not in self._inputs:
            writes = self.writes[variable]
            steering = [
                x for write in writes for outer in self.around(write) for x in tree.head(outer)
            ]
            self._inputs[variable] = self._direct([*writes, *steering, *tree.extents(variable)])
        return self._inputs[variable]

    def _direct(self, nodes: Iterable[tree.Node]) -> Names:
        values, shapes = reads(*nodes)
        for variable in shapes:
            values |= self._direct(tree.extents(variable)) if variable.sized else {variable}
        return values

    def subscripts(self) -> Iterator[tuple[tree.Variable, tree.Expression, tree.Expression]]:
        """Each variable with a subscript of it, and the extent of the axis that this picks from."""
        for node in self.nodes:
            if not isinstance(node, tree.Index):
                continue
            base, before = node.value, 0
            while isinstance(base, tree.Index) and all(x.type.scalar for x in base.indices):
                before += len(base.indices)
                base = base.value
            if isinstance(base, tree.Variable):
                extents = tree.extents(base.declaration)[before:]
                for subscript, extent in zip(node.indices, extents, strict=False):
                    yield base, subscript, extent

    @functools.cached_property
    def groupings(self) -> list[Grouping]:
        return [
            Grouping(index, base, extent)
            for base, subscript, extent in self.subscripts()
            for index in self._copied(subscript)
            if is_data(index) and not index.type.scalar
        ]

    def _copied(self, node: tree.Expression) -> list[tree.Declaration]:
        """The variables that an expression takes its cells from, also by way of a local."""
        found = []
        for use in cells_of(node) or ():
            variable = use.declaration
            found += self._copied(variable.value) if variable.value else []
            found.append(variable)
        return found

    def ties(self) -> Iterator[list[tree.Expression]]:
        """Lists of extents that are gone through together."""
        together: dict[tree.Declaration, list[tree.Expression]] = defaultdict(list)
        for _, subscript, extent in self.subscripts():
            if isinstance(subscript, tree.Variable) and subscript.declaration.role == "loop":
                together[subscript.declaration] += [extent, self.writes[subscript.declaration][-1]]  # type: ignore[list-item]
        for variable, _, extent in self.groupings:
            together[variable].append(extent)
        yield from together.values()
        for node in self.nodes:
            if isinstance(node, tree.Call) and (is_elementwise(node) or node.method == "lpdf"):
                yield [x for each in node.arguments for x in _lengths(each)]


def _lengths(node: tree.Expression) -> list[tree.Expression]:
    """The extents of the whole vectors that an expression goes along."""
    node = tree.bare(node)
    if isinstance(node, tree.Variable) and node.type.rank == 1:
        return tree.extents(node.declaration)
    parts = node.arguments if isinstance(node, tree.Call) and is_elementwise(node) else []
    return [x for part in parts for x in _lengths(part)]
