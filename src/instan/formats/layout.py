"""Where a program's variables lie in a row of output."""

import bisect
from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np

from instan.formats.labels import label


class Variable(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def block(self) -> str: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def offset(self) -> int: ...
    @property
    def size(self) -> int: ...


class Layout:
    """Variables side by side, parameters first, each in row-major order."""

    def __init__(self, variables: Iterable[Variable]) -> None:
        self.variables = list(variables)
        self.parameters = [each for each in self.variables if each.block == "parameters"]
        self.width = sum(each.size for each in self.variables)
        self.parameter_width = sum(each.size for each in self.parameters)

    def owner(self, column: int) -> Variable:
        after = bisect.bisect_right(self.variables, column, key=lambda each: each.offset)
        return self.variables[after - 1]

    def label(self, column: int) -> str:
        owner = self.owner(column)
        return label(owner.name, map(int, np.unravel_index(column - owner.offset, owner.shape)))

    def labels(self) -> list[str]:
        return [label(each.name, i) for each in self.variables for i in np.ndindex(*each.shape)]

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
