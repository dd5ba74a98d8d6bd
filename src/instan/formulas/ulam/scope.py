"""A model's columns, variables and sizes, under names that Stan accepts."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from instan.compiler.library.types import Type
from instan.compiler.stan import Diagnostic
from instan.errors import DataError, InstanError
from instan.files.categories import Labelled, decoded, stray_cell
from instan.formulas.naming import fresh
from instan.formulas.tree import Line, Node

LARGEST_INT = 2**31 - 1
MOST_GAPS = 10_000  # groups without rows in one index
PLAIN = ("real", "vector", "row_vector", "matrix")  # the types that take bounds
# The type that remains of each when its constraint is dropped.
_BASES = dict.fromkeys(("ordered", "positive_ordered", "simplex", "sum_to_zero_vector"), "vector")
SQUARE = ("corr_matrix", "cov_matrix", "cholesky_factor_corr")
_BASES |= dict.fromkeys(SQUARE, "matrix")
_SUMMARIES = {"mean", "sd", "var", "variance", "sum", "prod", "min", "max", "log_sum_exp"}
_SUMMARIES |= {"length", "size", "num_elements"}


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers, with NaN for what is missing. With `labels`, they are codes that count from 1."""

    title: str  # as the user knows it
    values: np.ndarray
    labels: tuple[str, ...] | None = None
    ranked: bool = False  # whether the labels' order is the user's
    gaps_of: str = ""  # the column whose missing values this one numbers
    headings: tuple[str, ...] | None = None  # of a matrix that came as a frame
    counted_by: str = ""  # the column that holds its length, if that must not be the rows'

    @functools.cached_property
    def missing(self) -> np.ndarray:
        return np.isnan(self.values)

    @property
    def labelled(self) -> Labelled:
        """The cells of a column of labels."""
        cells = np.ravel(decoded(self.values, self.labels)).tolist()
        return Labelled(cells, self.values.shape, self.labels, self.ranked)

    def refuse_labels(self, place: Node, fault: str) -> InstanError:
        """For a place that needs numbers. A stray cell among numbers is the likelier fault."""
        return place.fault(stray_cell(self.title, self.labelled) or fault, DataError)

    @property
    def levels(self) -> int:
        return len(self.labels) if self.labels else int(self.values.max(initial=0))

    def shown(self, value: float) -> str:
        if math.isnan(value):
            return "missing"
        if self.labels:
            return repr(self.labels[int(value) - 1])
        return repr(float(value)).removesuffix(".0")

    def first(self, cells: np.ndarray) -> str:
        """The first of these cells, with its value."""
        index = tuple(np.argwhere(cells)[0])
        inside = ",".join(str(i + 1) for i in index)
        shown = self.shown(self.values[index])
        return f"{self.title}[{inside}] is {shown}" if inside else f"{self.title} is {shown}"

    def require_whole(self, place: Node) -> None:
        unfit = (self.values != np.rint(self.values)) | (abs(self.values) > LARGEST_INT)
        if unfit.any():
            message = f"Whole numbers below 2^31 belong here, but {self.first(unfit)}."
            raise place.fault(message, DataError)

    def require_index(self, place: Node) -> None:
        self.require_whole(place)
        if (self.values < 1).any():
            raise place.fault(
                f"An index counts from 1, but {self.first(self.values < 1)}. Add 1, or pass the"
                " labels themselves as text or a Categorical.",
                DataError,
            )


class Size(NamedTuple):
    text: str
    value: int
    column: str = ""  # the one whose groups it counts


def largest(sizes: Iterable[Size]) -> Size:
    return max(sizes, key=lambda size: size.value)


def literal(value: int) -> Size:
    return Size(str(value), value)


@dataclass(eq=False)
class Variable:
    name: str
    role: str  # data, parameter or derived
    kind: str = "real"  # its Stan type, inside any arrays
    shape: tuple[Size, ...] = ()
    lines: list[Line] = field(default_factory=list)  # its priors, or its definitions
    integer: bool = False
    by_row: bool = False  # derived in a loop over its first axis
    read_whole: bool = False
    bounds: tuple[Node | None, Node | None] = (None, None)
    labels: dict[int, tuple[str, ...]] = field(default_factory=dict)

    @property
    def base(self) -> str:
        return "int" if self.integer else _BASES.get(self.kind, self.kind)

    @property
    def type(self) -> Type:
        return Type(self.base, len(self.shape) - Type(self.base).rank)

    @property
    def block(self) -> str:
        """The prefix of a derived variable. Untagged ones are computed where they are needed."""
        tags = [line.block for line in self.lines if line.block]
        return tags[0].replace("save", "transpars") if tags else ""

    @property
    def local(self) -> bool:
        """Whether it exists only inside loops, one row at a time."""
        plain = len(self.lines) == 1 and not (self.block or self.lines[0].condition)
        if not (self.by_row and plain) or self.read_whole:
            return False
        # Each loop computes a local anew, and would draw another value.
        return not any(node.value.endswith("_rng") for node in self.lines[0].right.walk())

    def shaped(self, shape: Iterable[Size], kind: str = "") -> None:
        self.shape = tuple(shape)
        self.kind = kind or ("real", "vector", "matrix")[min(len(self.shape), 2)]


class Scope:
    """What the names in a model's expressions stand for."""

    def __init__(self, columns: Mapping[str, Column], names: Iterable[str]) -> None:
        self.columns = dict(columns)
        self.taken = {*columns, *names}
        self.variables: dict[str, Variable] = {}
        self.sizes: dict[str, int] = {}  # those that we have named
        self.warnings: list[Diagnostic] = []
        self.counters = [self.fresh(name) for name in "ijk"]
        self._lengths: dict[int, Size] = {}
        self._groups: dict[str, Size] = {}

    def fresh(self, name: str) -> str:
        self.taken.add(name := fresh(name, self.taken))
        return name

    def lookup(self, node: Node) -> Variable:
        """The variable that a name stands for."""
        if node.value not in self.variables:
            data = self.variables[node.value] = Variable(node.value, "data")
            data.shaped(self.length(n, node.value) for n in self.columns[node.value].values.shape)
        return self.variables[node.value]

    def is_summary(self, node: Node) -> bool:
        """Whether a call sums up all rows, as `mean(a[g])` does and `sum(X[i,])` does not."""
        if not node.calls(*_SUMMARIES) or len(node.args) != 1:
            return False
        for each in node.walk():
            variable = self.lookup(each) if each.kind == "name" else None
            by_row = variable and variable.by_row and len(variable.shape) > 1
            if by_row or each.kind in ("loop", "empty") or each.calls(":", "c"):
                return False
        return True

    def _size(self, name: str, value: int, column: str = "") -> Size:
        """A size, under the user's own name for it if the data have that."""
        known = self.columns.get(name)
        if known and known.values.shape == () and known.values == value:
            self.lookup(Node("name", name)).integer = True
        else:
            self.sizes[name := self.fresh(name)] = value
        return Size(name, value, column)

    def length(self, value: int, column: str) -> Size:
        """One size serves all the columns of one length."""
        if (own := self.columns[column].counted_by) and self.columns[own].values == value:
            return self._size(own, value)
        if value not in self._lengths:
            vector = "N" in self.columns and self.columns["N"].values.ndim
            name = f"N_{column}" if self._lengths else "N_rows" if vector else "N"
            self._lengths[value] = self._size(name, value)
        return self._lengths[value]

    def size(self, node: Node) -> Size:
        """What a number, a data scalar or an index column means as a size."""
        if node.kind == "number" and float(node.value).is_integer():
            return literal(int(float(node.value)))
        if node.kind != "name" or node.value not in self.columns:
            raise node.fault("A size is a whole number, or a name in the data.")
        name, column = node.value, self.columns[node.value]
        if not column.values.ndim and not column.labels:
            column.require_whole(node)
            self.lookup(node).integer = True
            return Size(name, int(column.values), name)
        if name not in self._groups:
            column.require_index(node)
            self._groups[name] = self._size(f"N_{name}", column.levels, name)
            self._note_gaps(node, column)
        return self._groups[name]

    def _note_gaps(self, node: Node, column: Column) -> None:
        alike = [c for c in self.columns.values() if column.labels and c.labels is column.labels]
        seen = np.unique(np.concatenate([each.values.ravel() for each in [column, *alike]]))
        if (absent := column.levels - len(seen)) > MOST_GAPS:
            raise node.fault(
                f"`{column.title}` counts to {column.levels:,}, but has {len(seen):,} groups."
                " Number them with `coerce_index`, or pass them as text.",
                DataError,
            )
        if absent:
            first = int(np.argmax(np.append(seen, 0) != np.arange(len(seen) + 1) + 1))
            label = column.labels[first] if column.labels else first + 1
            more = f" and {absent - 1:,} more" if absent > 1 else ""
            message = (
                f"`{column.title}` has no rows in group {label}{more}, of {column.levels:,}. Such"
                " a group keeps its prior. `coerce_index` numbers the groups without gaps."
            )
            self.warnings.append(node.span.point(message, "warning"))
