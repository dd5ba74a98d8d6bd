"""The rows that a model reads, fitted or new, and the values of expressions in them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from instan.errors import DataError, InstanError
from instan.files.labels import abridged, some
from instan.files.sources import Values
from instan.formulas.brm import transforms
from instan.formulas.brm.columns import Column
from instan.formulas.brm.ordering import RowOrder
from instan.formulas.brm.syntax import Arguments, key
from instan.formulas.tree import Node, suggestion

Array = np.ndarray
T = TypeVar("T")

_CONSTANTS = {"pi": Column(np.array(np.pi)), "Inf": Column(np.array(np.inf))}
_CONSTANTS |= dict.fromkeys(("TRUE", "T"), Column(np.array(1.0), "logical"))
_CONSTANTS |= dict.fromkeys(("FALSE", "F"), Column(np.array(0.0), "logical"))


class Frame:
    """`columns` go by row, and `extras` do not. `others` are names that the model does not use.

    As in R, expressions are worked out on all rows, and the `kept` ones are taken from the result.
    """

    is_new = False
    order = RowOrder()
    knots: Mapping[str, Array] = {}  # of smooths, by their columns' names
    # What a prediction asks for.
    kind, effects, new_groups = "log_lik", "fitted", False

    def __init__(
        self,
        columns: Mapping[str, Column],
        extras: Mapping[str, Column],
        kept: Array,
        others: list[str],
    ) -> None:
        self.columns, self.extras, self.kept, self.others = columns, extras, kept, others
        self.rows = np.flatnonzero(kept)
        self.length, self.fitted = len(self.rows), self
        self._memory: dict[Any, Any] = {}
        self._values: dict[str, Column] = {}

    def remembered(self, what: str, node: Node, compute: Callable[[], T]) -> T:
        """What the fitted rows gave, such as a scale, a basis or some levels."""
        memory, name = self.fitted._memory, (what, key(node))
        if name not in memory:
            assert not self.is_new
            memory[name] = compute()
        found: T = memory[name]
        return found

    def has(self, node: Node) -> bool:
        """Whether it has all the fitted columns that an expression reads."""
        return all(x in self.columns for x in node.names if x in self.fitted.columns)

    def is_as_fitted(self, node: Node) -> bool:
        """Whether an expression has the fitted rows' values, so that these are those rows."""
        if not self.has(node):
            return False
        ours, theirs = (each.value(node).values for each in (self, self.fitted))
        return np.array_equal(ours, theirs, equal_nan=True)

    def whole(self, node: Node) -> Column:
        if node.kind == "name":
            return self._named(node)
        if (name := key(node)) not in self._values:
            with np.errstate(all="ignore"):
                self._values[name] = transforms.evaluate(self, node)
        return self._values[name]

    def _named(self, node: Node) -> Column:
        name = node.value
        for known in (self.columns, self.extras, _CONSTANTS):
            if name in known:
                return known[name]
        names = list(dict.fromkeys([*self.columns, *self.extras, *self.others]))
        hint = suggestion(name, names) or f" They have {abridged(names, 20) or 'nothing'}."
        raise node.fault(f"The data have no `{name}`.{hint}", DataError)

    def value(self, node: Node) -> Column:
        """With a cell for each kept row. A single value is repeated."""
        column = self.whole(node)
        if not column.values.ndim:
            return replace(column, values=np.full(self.length, column.values))
        if len(column.values) != len(self.kept):
            counts = f"{len(column.values)} values, and the data have {len(self.kept)} rows"
            raise node.fault(f"{node.quoted} has {counts}.", DataError)
        return column.at(self.rows)

    def require(self, node: Node, ok: Array, wanted: str) -> None:
        """Point at the first row that is not as wanted."""
        if not ok.all():
            place = tuple(np.argwhere(~ok)[0])
            cell = self.value(node).cells[place]
            gap = "missing" if node.kind == "name" else "missing or undefined"
            shown = gap if cell is None or cell != cell else cell
            shown = f"{shown:g}" if isinstance(shown, float) else shown
            where = f"row {self.rows[place[0]] + 1}{' of the new data' * self.is_new}"
            raise node.fault(f"{node.quoted} is {shown} in {where}, but {wanted}.", DataError)

    def numbers(self, node: Node, matrix: bool = False, gaps: bool = False) -> Array:
        """Finite numbers, one for each row unless a `matrix` or `gaps` are allowed."""
        values = transforms.numeric(node, self.value(node))
        if values.ndim == 2 and not matrix:
            if values.shape[1] != 1:
                raise node.fault(
                    f"{node.quoted} has several columns, where one belongs.", DataError
                )
            values = values[:, 0]
        self.require(node, np.isfinite(values) | gaps & np.isnan(values), "must be a finite number")
        return values

    def labels(self, node: Node) -> Column:
        """Any column as a factor, with no missing cell."""
        column = self.value(node).as_factor()
        if column.values.ndim != 1:
            raise node.fault(f"{node.quoted} is a matrix, where labels belong.", DataError)
        self.require(node, ~column.missing, "must have a value")
        return column

    def factor(self, node: Node) -> Column:
        """With the levels that the fitted rows have."""
        column = self.labels(node)
        levels = self.remembered("levels", node, column.used_levels)
        found = column.recoded(levels)
        self.require(node, ~found.missing, f"the fitted levels are {some(levels)}")
        return found

    def constants(self, node: Node) -> Array:
        """Numbers that are the same for all rows, such as a setting."""
        if any(name in self.fitted.columns for name in node.names):
            raise node.fault(f"A constant belongs here, but {node.quoted} goes by row.")
        return transforms.numeric(node, self.whole(node)).ravel()

    def number(self, given: Arguments, name: str, default: float) -> float:
        if name not in given:
            return default
        if (values := self.constants(given[name])).size != 1 or np.isnan(values[0]):
            raise given[name].fault(f"`{name}` must be one number.")
        return float(values[0])

    def count(self, given: Arguments, name: str, default: int, least: int = 1) -> int:
        """A whole number, no larger than any basis or lag could need."""
        value = self.number(given, name, default)
        if name in given and not (value % 1 == 0 and least <= value <= 10_000):
            raise given[name].fault(f"`{name}` must be a whole number from {least} to 10,000.")
        return int(value)

    def square(self, node: Node, levels: tuple[str, ...]) -> Array:
        """A symmetric matrix of `data2`, with its rows and columns in the order of some levels."""
        matrix = self.whole(node)
        values, names = matrix.values, matrix.headings
        if values.ndim != 2 or values.shape != values.T.shape or not np.allclose(values, values.T):
            raise node.fault(f"{node.quoted} must be a symmetric matrix.", DataError)
        places = {x: k for k, x in enumerate(names or map(str, range(1, len(values) + 1)))}
        if absent := [x for x in levels if x not in places]:
            raise node.fault(
                f"{node.quoted} has no row for {some(absent)}. Pass a data frame whose columns are"
                " named after the groups.",
                DataError,
            )
        order = [places[x] for x in levels]
        return values[np.ix_(order, order)]


class NewFrame(Frame):
    """Rows to predict. It has only the columns that were given."""

    is_new = True

    def __init__(
        self, fitted: Frame, columns: Mapping[str, Column], length: int, given: Values
    ) -> None:
        others = [str(name) for name in given if name not in columns]
        super().__init__(columns, fitted.extras, np.ones(length, bool), others)
        self.fitted, self.given = fitted, given

    def _named(self, node: Node) -> Column:
        if (name := node.value) in self.fitted.columns and name not in self.columns:
            hint = self.given.index_hint(name) or suggestion(name, self.others)
            raise DataError(f"The new data lack {name}.{hint}")
        return super()._named(node)


def placed(node: Node, compute: Callable[[], T]) -> T:
    """Point an error from plain arrays at the term that they came from."""
    try:
        return compute()
    except InstanError as error:
        if error.diagnostics:
            raise
        raise node.fault(str(error), type(error)) from None
