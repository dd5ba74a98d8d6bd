"""Which data and parameters each statement that adds to the target reads.

Only values count. Data that serve as an index or a size are not observations.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from operator import or_
from typing import NamedTuple, TypeAlias

from instan.compiler.library.declare import Derived, Distribution
from instan.compiler.lower.nodes import addends, adds_to_target, model_statements, value_of
from instan.compiler.stan import tree

Names: TypeAlias = frozenset[tree.Declaration]
# The calls of `_lp` functions that lead to a statement.
Path: TypeAlias = tuple[tree.Call, ...]
# A loop, by the way to it and its body.
Loop: TypeAlias = tuple[Path, tree.Statement]

_NONE: frozenset = frozenset()
VIEWS = {"to_vector", "to_row_vector", "to_array_1d", "to_array_2d", "to_matrix", "transpose"}
VIEWS |= {"col", "row", "head", "tail", "segment", "block", "sub_col", "sub_row"}
PRODUCTS = {"multiply", "elt_multiply", "diag_pre_multiply", "diag_post_multiply", "divide"}


class Reads(NamedTuple):
    data: Names = _NONE
    carried: Names = _NONE  # the containers among the data, but for the X of a product X * beta
    parameters: Names = _NONE
    densities: frozenset[Density] = _NONE
    # What it would be called as an observation: "y" for y or y - mu. It is "" if the value is no
    # observation, and None if it is a constant, which takes the name of whatever joins it.
    name: str | None = ""

    def __or__(self, other: Reads) -> Reads:
        """A value that is one or the other."""
        names = {self.name, other.name} - {None}
        name = "" if len(names) > 1 else next(iter(names), None)
        return Reads(
            self.data | other.data,
            self.carried | other.carried,
            self.parameters | other.parameters,
            self.densities | other.densities,
            name,
        )


def combined(parts: Iterable[Reads]) -> Reads:
    """A value that is computed from these."""
    return reduce(or_, parts, Reads())


class Density(NamedTuple):
    """A call of a density or a cdf."""

    call: tree.Call
    variate: Reads
    given: Reads  # its other arguments


class Site(NamedTuple):
    """A statement that adds to the target, as one path reaches it."""

    path: Path
    statement: tree.Sample | tree.Increment
    parts: dict[tree.Expression, Reads]  # of its value, and of each addend of that
    loops: tuple[Loop, ...]
    control: Names  # the data containers whose values decide whether it runs


def is_density(node: tree.Node) -> bool:
    if not isinstance(node, tree.Call):
        return False
    if isinstance(node.callee, Distribution | Derived):
        return node.method != "rng"
    return node.callee.name.endswith(("_lpdf", "_lpmf", "_lcdf", "_lccdf"))


class Flow:
    """Follows values through locals and calls. A variable reads all that was ever put in it."""

    def __init__(self, program: tree.Program) -> None:
        self.sites: dict[tuple[Path, tree.Statement], Site] = {}
        self.scaled: set[tree.Declaration] = set()  # parameters that others multiply
        self.names: dict[tree.Declaration, Reads] = {}
        self.path: Path = ()
        self.loops: tuple[Loop, ...] = ()
        self.control: Names = _NONE
        self.active: list[tree.Definition] = []
        self.result = Reads()
        for statement in model_statements(program):
            self.run(statement)

    def run(self, node: tree.Statement | None) -> None:
        match node:
            case tree.Block(statements):
                for statement in statements:
                    self.run(statement)
            case tree.Declaration():
                found = self.read(node.value) if node.value else Reads(name=None)
                self.names[node] = self.names.get(node, found) | found
            case tree.Assign():
                found = self.read(node.value)
                for variable in tree.targets(node):
                    self.names[variable] |= found
            case tree.If(test, then, otherwise):
                outer = self.control
                self.control |= {x for x in self.read(test).data if not x.type.scalar}
                self.run(then)
                self.run(otherwise)
                self.control = outer
            case tree.For() | tree.While() | tree.ForEach():
                self.repeat(node)
            case tree.Return(value) if value:
                found = self.read(value)
                self.result |= found
            case tree.Perform(call):
                self.read(call)
            case tree.Sample() | tree.Increment("target"):
                self.note(node)

    def repeat(self, node: tree.For | tree.While | tree.ForEach) -> None:
        if isinstance(node, tree.ForEach):
            self.names[node.variable] = self.read(node.container)
        outer, self.loops = self.loops, (*self.loops, (self.path, node.body))
        while True:
            before = dict(self.names)
            self.run(node.body)
            if all(self.names[name] == reads for name, reads in before.items()):
                break
        self.loops = outer

    def note(self, node: tree.Sample | tree.Increment) -> None:
        value = value_of(node)
        parts = {part: self.read(part) for part in dict.fromkeys([value, *addends(value)])}
        if isinstance(node, tree.Sample) and (limits := node.truncation):
            bounds = combined(self.read(x) for x in (limits.lower, limits.upper) if x)
            parts[value] |= Reads(parameters=bounds.parameters)
        self.sites[self.path, node] = Site(self.path, node, parts, self.loops, self.control)

    def read(self, node: tree.Expression) -> Reads:
        match node:
            case tree.Variable():
                return self.variable(node.declaration)
            case tree.Literal():
                return Reads(name=None)
            case tree.Index(value) | tree.Part(value) | tree.Promote(value):
                return self.read(value)
            case tree.Call():
                outer = self.path
                self.path = (*outer, node) if adds_to_target(node) else outer
                found = self.call(node)
                self.path = outer
                return found
        inner = [x for x in tree.children(node) if isinstance(x, tree.Expression)]
        return combined([self.read(x) for x in inner])

    def variable(self, declaration: tree.Declaration) -> Reads:
        itself = frozenset([declaration])
        if declaration.role != "top" or declaration.block == "transformed parameters":
            return self.names.get(declaration, Reads())
        if declaration.block == "parameters":
            return Reads(parameters=itself)
        return Reads(itself, _NONE if declaration.type.scalar else itself, name=declaration.name)

    def call(self, node: tree.Call) -> Reads:
        if node.name in tree.SIZES:
            return Reads()
        given = [self.read(argument) for argument in node.arguments]
        found = combined(given)
        if is_density(node):
            # Without the densities inside it, so that no loop can nest them for ever.
            parts = [x._replace(densities=_NONE) for x in (given[0], combined(given[1:]))]
            density = Density(node, *parts)
            return found._replace(densities=found.densities | {density})
        if isinstance(node.callee, tree.Definition):
            return self.enter(node.callee, given) if node.callee not in self.active else found
        if node.name in VIEWS:
            return given[0]
        if node.name in PRODUCTS and all(each.parameters for each in given):
            self.scaled |= found.parameters
        if node.name == "subtract" and found.parameters:
            return found._replace(name=given[0].name or "")
        if found.data and not found.parameters:
            return found._replace(name=" ".join(node.span.text.split()))
        if node.name in ("multiply", "dot_product") and not given[0].parameters:
            linear = not any(argument.type.scalar for argument in node.arguments)
            return found._replace(carried=given[1].carried) if linear else found
        return found

    def enter(self, function: tree.Definition, given: list[Reads]) -> Reads:
        outer = self.names, self.result
        self.names = dict(zip(function.arguments, given, strict=True))
        self.result = Reads(name=None)
        self.active.append(function)
        self.run(function.body)
        self.active.pop()
        found, (self.names, self.result) = self.result, outer
        # What is passed may decide the result through a test alone.
        return found._replace(data=found.data | combined(given).data)
