"""R's kinds of column, and reading them from the user's data."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from instan.errors import DataError
from instan.files import indexed
from instan.files.categories import (
    Labelled,
    as_label,
    as_labels,
    codes_of,
    decoded,
    in_order,
    new_labels,
    read_cells,
    with_new,
)

Array = np.ndarray

TRUTHS = ("FALSE", "TRUE")


@dataclass(frozen=True, eq=False)
class Column:
    """Floats, with NaN for what is missing. With `levels`, they are codes that count from 1.

    The kinds are number, logical, text (whose order is a guess), factor and ordered. A matrix may
    have `headings` for its columns.
    """

    values: Array
    kind: str = "number"
    levels: tuple[str, ...] = ()
    headings: tuple[str, ...] = ()

    @property
    def missing(self) -> Array:
        """For each row."""
        gaps = np.isnan(self.values)
        return gaps.any(axis=1) if gaps.ndim == 2 else gaps

    @property
    def is_categorical(self) -> bool:
        return self.kind != "number"

    @property
    def cells(self) -> Array:
        """Labels or numbers, as the user gave them."""
        if self.kind == "logical" and not self.missing.any():
            return self.values.astype(bool)
        return decoded(self.values, self.levels)

    def at(self, rows: Array) -> Column:
        return replace(self, values=self.values[rows])

    def as_factor(self) -> Column:
        if self.levels:
            return self
        if self.kind == "logical":
            return Column(self.values + 1, "factor", TRUTHS)
        distinct, codes = np.unique(self.values, return_inverse=True)
        levels = tuple(as_label(x) for x in distinct.tolist() if x == x)
        return Column(np.where(np.isnan(self.values), np.nan, codes + 1), "factor", levels)

    def used_levels(self) -> tuple[str, ...]:
        codes = np.unique(self.values[~np.isnan(self.values)]).astype(int)
        return tuple(self.levels[code - 1] for code in codes)

    def recoded(self, levels: Sequence[str]) -> Column:
        """With these levels. Any other becomes missing."""
        places = {text: k for k, text in enumerate(levels, 1)}
        table = np.array([np.nan, *(places.get(text, np.nan) for text in self.levels)])
        return Column(table[np.nan_to_num(self.values).astype(int)], self.kind, tuple(levels))


def of_labels(cells: Iterable[str | None], shape: tuple[int, ...]) -> Column:
    part = Labelled(list(cells), shape)
    return _coded(part, in_order([part]), "text")


def _coded(part: Labelled, levels: Sequence[str], kind: str) -> Column:
    codes = codes_of(part, levels)
    return Column(np.where(codes, codes, np.nan), kind, tuple(levels))


def read_column(name: str, value: Any) -> Column:
    if isinstance(value, Column):
        return value
    if hasattr(value, "toarray"):  # a sparse matrix
        value = value.toarray()
    cells = read_cells(name, value)
    if isinstance(cells, Labelled):
        is_ordered = getattr(getattr(value, "dtype", None), "ordered", False)
        kind = "ordered" if is_ordered else "factor" if cells.ranked else "text"
        return _coded(cells, in_order([cells]), kind)
    if cells.ndim > 2:
        raise DataError(f"{name} has {cells.ndim} axes, where a column or a matrix belongs.")
    if cells.ndim == 2:
        return Column(cells, headings=_headings(value))
    seen = np.flatnonzero(~np.isnan(cells))[:1]
    is_logical = seen.size and isinstance(np.asarray(value).flat[seen[0]], bool | np.bool_)
    return Column(cells, "logical" if is_logical else "number")


def _headings(value: Any) -> tuple[str, ...]:
    """A frame's column names, unless they only count from 0."""
    names = [as_label(x) for x in getattr(value, "columns", ())]
    if names == [str(k) for k in range(len(names))]:
        return ()
    rows = indexed.labels_along(value, 0) or []
    if sorted(rows) == sorted(names) and rows != names:
        raise DataError("A square frame must have its rows in the order of its columns.")
    return tuple(names)


def read_like(name: str, value: Any, fitted: Column) -> Column:
    """New values of a fitted column. Its levels keep their codes, and new ones come after."""
    if fitted.headings and not set(fitted.headings).isdisjoint(_headings(value)):
        value = indexed.aligned(name, value, 1, fitted.headings, "the fitted data")
    cells = read_cells(name, value)
    if fitted.levels:
        part = new_labels(name, cells, fitted.levels)
        return _coded(part, with_new(name, fitted.levels, part), fitted.kind)
    if isinstance(cells, Labelled):
        numbers = {None: np.nan, "FALSE": 0, "False": 0, "TRUE": 1, "True": 1}
        try:
            found = [numbers[x] if x in numbers else float(x or "") for x in as_labels(cells).cells]
        except ValueError:
            raise DataError(
                f"{name} holds labels in the new data, but numbers were fitted."
            ) from None
        cells = np.reshape(found, cells.shape).astype(float)
    if cells.shape[1:] != fitted.values.shape[1:]:
        raise DataError(f"{name} has other columns in the new data than were fitted.")
    if fitted.kind == "logical" and not np.isin(cells[~np.isnan(cells)], (0, 1)).all():
        raise DataError(f"{name} was fitted as True or False, but the new data have other values.")
    return replace(fitted, values=cells)
