"""Where a program's variables lie in a row of output."""

import bisect
import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from instan.files.labels import by_label, cell_name, numbered_labels, tidy_cell

# For a variable's name, the labels of each of its axes, or None for an axis that is numbered.
AxisLabels = Mapping[str, Sequence[Sequence[str] | None]]
CellNames = Mapping[str, Sequence[str]]


class Variable(NamedTuple):
    name: str
    block: str
    shape: tuple[int, ...]
    dtype: type
    offset: int
    size: int


def side_by_side(variables: Iterable[tuple[str, str, Sequence[int], type]]) -> list[Variable]:
    """Give each name, block, shape and type its place in a row."""
    placed, offset = [], 0
    for name, block, shape, dtype in variables:
        placed.append(Variable(name, block, tuple(shape), dtype, offset, math.prod(shape)))
        offset += placed[-1].size
    return placed


class Layout:
    """Variables side by side, parameters first, each in row-major order.

    `dims` gives the name of each variable's dimensions, which few uses need. The cells of a
    variable in `cell_names` go by those, such as b_Days for b[Days].
    """

    def __init__(
        self,
        variables: Iterable[Variable],
        axis_labels: AxisLabels | None = None,
        dims: Callable[[], Mapping[str, Sequence[str]]] = dict,
        cell_names: CellNames | None = None,
    ) -> None:
        self.cell_names = cell_names or {}
        self.variables = list(variables)
        self.axis_labels = axis_labels or {}
        self.dims = dims
        self.parameters = [each for each in self.variables if each.block == "parameters"]
        self.width = sum(each.size for each in self.variables)
        self.parameter_width = sum(each.size for each in self.parameters)

    def owner(self, column: int) -> Variable:
        after = bisect.bisect_right(self.variables, column, key=lambda each: each.offset)
        return self.variables[after - 1]

    def axes(self, variable: Variable, numbered: bool = False) -> list[Sequence[str | int]]:
        """The model's own labels along each axis, or else the numbers from 1."""
        given = dict(enumerate(() if numbered else self.axis_labels.get(variable.name, ())))
        return [
            range(1, extent + 1) if (own := given.get(axis)) is None else own
            for axis, extent in enumerate(variable.shape)
        ]

    def position(self, name: str, axis: int, number: float) -> float:
        """What a number in a subscript counts to: itself, unless the labels are numbers too."""
        labels = dict(enumerate(self.axis_labels.get(name, ()))).get(axis) or ()
        if (positions := numbered_labels(labels)) and number not in positions:
            raise KeyError(f"The fit has no {name} at {number:g}. {by_label(name, labels)}")
        return positions.get(number, number)

    def column(self, cell: str) -> int | None:
        """Where a cell such as a[female] or a[2] lies, if there is one."""
        labels, plain = self.labels(), cell.replace(" ", "")
        if cell in labels:
            return labels.index(cell)
        if (wanted := tidy_cell(cell)).partition("[")[0] in self.axis_labels:
            for column, text in enumerate(labels):
                if tidy_cell(text) == wanted:
                    return column
        if plain in labels:
            return labels.index(plain)
        if not (found := re.fullmatch(r"([\w.]+)\[(\d+(?:,\d+)*)\]", plain)):
            return None
        places = [self.position(found[1], k, int(x)) for k, x in enumerate(found[2].split(","))]
        plain, labels = cell_name(found[1], places), self.labels(numbered=True)
        return labels.index(plain) if plain in labels else None

    def label(self, column: int) -> str:
        owner = self.owner(column)
        if owner.name in self.cell_names:
            return self.cell_names[owner.name][column - owner.offset]
        index = np.unravel_index(column - owner.offset, owner.shape)
        cell = [axis[int(i)] for axis, i in zip(self.axes(owner), index, strict=True)]
        return cell_name(owner.name, cell)

    def labels(self, numbered: bool = False) -> list[str]:
        """A name for each column, such as a[female], or a[1] if `numbered`."""
        found: list[str] = []
        for each in self.variables:
            own = not numbered and self.cell_names.get(each.name)
            cells = itertools.product(*self.axes(each, numbered))
            found += own or (cell_name(each.name, cell) for cell in cells)
        return found

    def named_cells(self) -> list[str]:
        """The names in `cell_names` that lie in this layout."""
        return [name for each in self.variables for name in self.cell_names.get(each.name, ())]

    def stan_order(self) -> list[int]:
        """The columns as Stan's CSV has them, with each variable's first index fastest."""
        grids = (np.reshape(columns_of(each), each.shape) for each in self.variables)
        return [int(column) for grid in grids for column in grid.ravel("F")]

    def brief(self, columns: Sequence[int], most: int = 4) -> list[str]:
        """A few names for these columns. A variable's name stands for three cells or more."""
        groups: dict[str, list[int]] = {}
        for column in columns:
            groups.setdefault(self.owner(column).name, []).append(column)
        names = []
        for name, cells in groups.items():
            size = self.owner(cells[0]).size
            if len(cells) < 3:
                names += [self.label(cell) for cell in cells]
            else:
                names.append(name if len(cells) == size else f"{name} ({len(cells)} of {size})")
        return names if len(names) <= most + 1 else [*names[:most], f"{len(names) - most} more"]


def columns_of(variable: Variable) -> range:
    return range(variable.offset, variable.offset + variable.size)


def span_of(variable: Variable) -> slice:
    return slice(variable.offset, variable.offset + variable.size)
