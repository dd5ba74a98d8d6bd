"""Which axes of a program's variables run over the same things, such as counties or rows.

Axes belong to one dimension if one index subscripts both, if they meet cell by cell in an
expression or a loop, or if they are declared with the same size.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from instan.compiler.library.declare import Distribution, Function
from instan.compiler.stan import tree
from instan.compiler.stan.limits import room_to_recurse
from instan.errors import DataError
from instan.files.labels import REORDERING

# For some variables, the user's name for each axis, or None to leave one as it is.
Dims = Mapping[str, str | Sequence[str | None]]
# For some data, the index over whose groups all their axes run.
Ties = Mapping[str, str]
# (declaration, number) is an axis. (declaration, _VALUES) is the axis that an int counts along.
Key = Hashable
_VALUES = "values"

_CELL_BY_CELL = {"add", "subtract", "minus", "plus", "divide", "elt_multiply", "elt_divide"}
_CELL_BY_CELL |= {"elt_pow", "softmax", "log_softmax", "to_vector", "to_row_vector", "to_array_1d"}
_AXIS_MEASURED = {("size", kind): 0 for kind in ("array", "vector", "row_vector")}
_AXIS_MEASURED |= {("rows", "vector"): 0, ("num_elements", "vector"): 0, ("cols", "row_vector"): 0}
_AXIS_MEASURED |= {("rows", "matrix"): 0, ("cols", "matrix"): 1}


class Dimensions(NamedTuple):
    axes: dict[str, list[str]]  # the dimension of each axis of each variable
    indices: dict[str, str]  # for data that are indices, the dimension that they count along
    sizes: dict[str, list[tree.Expression]]  # the sizes that a dimension is declared with
    aliases: dict[str, str]  # the dimension for each name that may stand for it


def find(program: tree.Program, dims: Dims | None = None, ties: Ties | None = None) -> Dimensions:
    """A dimension takes its name from `dims`, or else from its one index, or else its size."""
    links = _links(program)
    given = dict(_named_axes(links.variables, dims or {}))
    groups = _Groups(given)
    for one, other in links.by_use:
        groups.join(one, other)
    tied = {
        (each, axis): (index, _VALUES)
        for each in links.variables
        for index in links.indices
        if ties and ties.get(each.name) == index.name
        for axis in range(each.type.rank)
    }
    for one, other in tied.items():
        groups.join(one, other)
    # A formula's program gives one size to all columns of one length, rows or not.
    apart = [((each, 0), (each, _VALUES)) for each in links.indices if each.type.rank]
    for one, other in links.by_size:
        if other not in tied:
            groups.join(one, other, apart)

    axes = {
        (each, k): size for each in links.variables for k, size in enumerate(tree.extents(each))
    }
    roots = set(map(groups.of, axes))
    indices = [each for each in links.indices if groups.of((each, _VALUES)) in roots]
    counting: dict[Key, list[str]] = {}
    for each in (x for x in indices if x.type.rank):
        counting.setdefault(groups.of((each, _VALUES)), []).append(each.name)
    candidates = list(given.items())
    candidates += [(key, names[0]) for key, names in counting.items() if len(names) == 1]
    candidates += [(key, x.name) for key, x in axes.items() if isinstance(x, tree.Variable)]
    candidates += [(key, name) for key, names in counting.items() for name in names]
    candidates += [(key, f"{key[0].name}_dim_{key[1]}") for key in axes]
    names: dict[Key, str] = {}
    aliases: dict[str, str] = {}
    for key, name in candidates:
        if name not in aliases:
            aliases[name] = names.setdefault(groups.of(key), name)

    found = Dimensions({each.name: [] for each in links.variables}, {}, {}, aliases)
    for key, size in axes.items():
        found.axes[key[0].name].append(name := names[groups.of(key)])
        found.sizes.setdefault(name, []).append(size)
    found.indices.update({each.name: names[groups.of((each, _VALUES))] for each in indices})
    return found


def use_as_number(program: tree.Program, name: str) -> tree.Expression | None:
    """A place where it matters which number an index has, and not only which group it picks."""
    for node in tree.walk(*_statements(program), values_only=True):
        if isinstance(node, tree.Promote):
            operands = [node.value]
        elif isinstance(node, tree.Range):
            operands = [end for end in (node.lower, node.upper) if end]
        elif isinstance(node, tree.Call) and _reads_numbers(node):
            operands = node.arguments
        else:
            continue
        if any((found := _variable_in(x)) and found.name == name for x in operands):
            return node
    return None


def _reads_numbers(call: tree.Call) -> bool:
    if call.operator in ("==", "!="):
        return any(isinstance(each, tree.Literal) for each in call.arguments)
    return bool(call.operator or call.method) and not call.name.startswith("categorical")


def _named_axes(variables: Sequence[tree.Declaration], dims: Dims) -> Iterator[tuple[Key, str]]:
    by_name = {each.name: each for each in variables}
    for name, given in dims.items():
        if name not in by_name:
            raise DataError(f"dims names {name}, which the program does not have.")
        names = list(given) if isinstance(given, list | tuple) else [given]
        rank = by_name[name].type.rank
        if len(names) != rank:
            raise DataError(f"dims gives {name} {len(names)} axes, but it has {rank}.")
        for axis, dim in enumerate(names):
            if dim is not None:
                yield (by_name[name], axis), str(dim)


class _Groups:
    """Disjoint sets of keys. Two that the user has named differently are never joined."""

    def __init__(self, names: Mapping[Key, str]) -> None:
        # A user's name is the root of its set.
        self.parents: dict[Key, Key] = dict(names)

    def of(self, key: Key) -> Key:
        while key in self.parents:
            key = self.parents[key]
        return key

    def join(self, one: Key, other: Key, apart: Iterable[tuple[Key, Key]] = ()) -> None:
        root, child = self.of(one), self.of(other)
        if root == child or any({self.of(a), self.of(b)} == {root, child} for a, b in apart):
            return
        if not isinstance(child, str):
            self.parents[child] = root
        elif not isinstance(root, str):
            self.parents[root] = child


class _Links:
    """Pairs of keys that stand for the same things, by how they are used and by their sizes."""

    def __init__(self, program: tree.Program) -> None:
        statements = _statements(program)
        self.variables = [x for x in statements if isinstance(x, tree.Declaration)]
        self.variables = [x for x in self.variables if x.role == "top" and x.type.base != "tuple"]
        self.indices = [x for x in self.variables if x.block == "data" and x.type.base == "int"]
        self.by_use: list[tuple[Key, Key]] = []
        self.by_size: list[tuple[Key, Key]] = []
        nodes = list(tree.walk(*statements))
        self.reordered = _reordered(nodes)
        self.counters = {x.variable for x in nodes if isinstance(x, tree.For)}
        # A loop may do several unrelated things, so its counter links axes only within a
        # statement, and through the local numbers that the statement reads.
        self.statement: tree.Node = program
        self.counted: dict[tree.Node, dict[tree.Declaration, Key]] = {}
        for node in nodes:
            if isinstance(node, tree.Statement):
                self.visit(node)

    def visit(self, node: tree.Statement) -> None:
        self.statement = node
        match node:
            case tree.Declaration():
                self.declare(node)
            case tree.Assign(target, value):
                if isinstance(target, tree.Variable) and target.type.scalar:
                    self.statement = target.declaration
                self.meet(self.axes(target), self.axes(value))
            case tree.ForEach(variable, container):
                self.link((variable, _VALUES), _values(container))
            case _:
                for child in tree.children(node):
                    if isinstance(child, tree.Expression):
                        self.axes(child)

    def declare(self, node: tree.Declaration) -> None:
        if node.sized is None or node in self.reordered:
            return
        own: list[Key] = [(node, k) for k in range(node.type.rank)]
        for key, size in zip(own, tree.extents(node), strict=False):
            if measured := _measured(size):
                self.by_size.append((measured, key))
        if node.type.base == "int" and node.sized.constraint == "lower_upper":
            lower, upper = node.sized.bounds
            if lower.span.text == "1" and (measured := _measured(upper)):
                self.by_size.append((measured, (node, _VALUES)))
        if node.value:
            self.meet(own, self.axes(node.value))
            if not node.reassigned:
                self.link((node, _VALUES), _values(node.value))

    def link(self, one: Key, other: Key) -> None:
        if one is not None and other is not None:
            self.by_use.append((one, other))

    def meet(self, *operands: list[Key]) -> list[Key]:
        """The axes of what is worked out cell by cell. A scalar goes with every cell."""
        found: list[Key] = [None] * max(map(len, operands), default=0)
        for axes in operands:
            for k, axis in enumerate(axes if len(axes) == len(found) else ()):
                self.link(found[k], axis)
                found[k] = found[k] or axis
        return found

    def count(self, counter: tree.Declaration, axis: Key) -> None:
        if axis is not None:
            self.link(self.counted.setdefault(self.statement, {}).setdefault(counter, axis), axis)

    def axes(self, node: tree.Expression) -> list[Key]:
        """The key of each axis of an expression, or None where that is not known."""
        match node:
            case tree.Variable() if node.declaration not in self.reordered:
                if node.type.scalar:
                    for counter, axis in list(self.counted.get(node.declaration, {}).items()):
                        self.count(counter, axis)
                return [(node.declaration, k) for k in range(node.type.rank)]
            case tree.Promote(value):
                return self.axes(value)
            case tree.Index(value, indices):
                return self.subscript(self.axes(value), indices)
            case tree.Call():
                found = self.call(node, [self.axes(each) for each in node.arguments])
                return found if len(found) == node.type.rank else [None] * node.type.rank
        for child in tree.children(node):
            if isinstance(child, tree.Expression):
                self.axes(child)
        return [None] * node.type.rank

    def subscript(self, axes: list[Key], indices: list[tree.Expression]) -> list[Key]:
        kept: list[Key] = []
        for axis, index in zip(axes, indices, strict=False):
            own = self.axes(index)
            if isinstance(index, tree.Range) and not (index.lower or index.upper):
                own = [axis]
            elif isinstance(index, tree.Variable) and index.declaration in self.counters:
                self.count(index.declaration, axis)
            else:
                self.link(axis, _values(index))
            kept += own
        return kept + axes[len(indices) :]

    def call(self, node: tree.Call, operands: list[list[Key]]) -> list[Key]:
        callee = node.callee
        if node.name == "transpose":
            return operands[0][::-1]
        if node.name == "multiply" and all(operands):
            if node.arguments[0].type.base == "vector":
                return operands[0] + operands[1]
            self.link(operands[0][-1], operands[1][0])
            return operands[0][:-1] + operands[1][1:]
        if isinstance(callee, Distribution):
            is_univariate = all(each.rank == 0 for each in callee.arguments.values())
            return self.meet(*operands) if is_univariate else []
        is_mapped = isinstance(callee, Function) and callee.broadcast
        if is_mapped or node.name == "multiply" or node.name in _CELL_BY_CELL:
            return self.meet(*operands)
        return []


@functools.lru_cache(maxsize=64)
def _links(program: tree.Program) -> _Links:
    with room_to_recurse():
        return _Links(program)


def _statements(program: tree.Program) -> list[tree.Statement]:
    return [statement for block in program.blocks.values() for statement in block]


def _variable_in(node: tree.Expression) -> tree.Declaration | None:
    """The variable of which an expression is the whole or a part."""
    while isinstance(node, tree.Index | tree.Promote):
        node = node.value
    return node.declaration if isinstance(node, tree.Variable) else None


def _values(node: tree.Expression) -> Key:
    """The axis that some ints count along. One that is assigned again may count along several."""
    found = _variable_in(node)
    return (found, _VALUES) if found and found.type.base == "int" and not found.reassigned else None


def _measured(size: tree.Expression) -> Key:
    """What a size stands for: a variable such as J, or the axis that `cols(X)` measures."""
    match size:
        case tree.Variable() if not size.declaration.reassigned:
            value = size.declaration.value
            return (value and _measured(value)) or size.declaration
        case tree.Call(name, [tree.Variable() as whole]):
            kind = "array" if whole.type.dims else whole.type.base
            if (axis := _AXIS_MEASURED.get((name, kind))) is not None:
                return whole.declaration, axis
    return None


def _reordered(nodes: Sequence[tree.Node]) -> set[tree.Declaration]:
    """The containers that are filled from something sorted, whose first cell is no group's."""
    found: set[tree.Declaration] = set()
    for node in nodes:
        if isinstance(node, tree.Declaration | tree.Assign) and node.value:
            target = node if isinstance(node, tree.Declaration) else _variable_in(node.target)
            parts = tree.walk(node.value, values_only=True)
            if target and target.type.rank and any(_is_sorted(x, found) for x in parts):
                found.add(target)
    return found


def _is_sorted(node: tree.Node, known: set[tree.Declaration]) -> bool:
    if isinstance(node, tree.Call):
        return node.name.startswith(REORDERING)
    return tree.is_use(node) and node.declaration in known
