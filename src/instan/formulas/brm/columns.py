"""R's kinds of column, and reading them from the user's data."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any

import numpy as np

from instan.errors import DataError, warn
from instan.files import indexed
from instan.files.categories import (
    Labelled,
    as_label,
    as_labels,
    codes_of,
    decoded,
    in_order,
    is_missing,
    is_number,
    new_labels,
    read_cells,
    stray_cell,
    with_new,
)

Array = np.ndarray

TRUTHS = ("FALSE", "TRUE")
_TIMES = (date, timedelta, np.datetime64, np.timedelta64)
_NEAR_DAYS = 1000  # so far from the fitted dates is never taken for a slip


@dataclass(frozen=True, eq=False)
class Column:
    """Floats, with NaN for what is missing. With `levels`, they are codes that count from 1.

    The kinds are number, logical, text (whose order is a guess), factor and ordered. A matrix may
    have `headings` for its columns. Numbers that count days were `given_as` dates or durations.
    """

    values: Array
    kind: str = "number"
    levels: tuple[str, ...] = ()
    headings: tuple[str, ...] = ()
    given_as: str = "numbers"

    @property
    def missing(self) -> Array:
        """For each row."""
        gaps = np.isnan(self.values)
        return gaps.any(axis=1) if gaps.ndim == 2 else gaps

    @property
    def is_categorical(self) -> bool:
        return self.kind != "number"

    @property
    def lacks_order(self) -> bool:
        """Whether only the alphabet ranks its labels, as in text or a default Categorical."""
        if self.kind == "ordered" or all(map(is_number, self.levels)):
            return False
        alphabets = sorted(self.levels), sorted(self.levels, key=str.casefold)
        return self.kind == "text" or list(self.levels) in alphabets

    @property
    def cells(self) -> Array:
        """Labels or numbers, as the user gave them."""
        if self.kind == "logical" and not self.missing.any():
            return self.values.astype(bool)
        return decoded(self.values, self.levels)

    @property
    def labelled(self) -> Labelled:
        return Labelled(np.ravel(self.cells).tolist(), self.values.shape)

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


def _cells(name: str, value: Any) -> Array | Labelled:
    """Times count days, as R's dates do. Whole numbers too long for a float are identifiers."""
    kind = getattr(getattr(value, "dtype", None), "kind", "O")
    if type(getattr(value, "dtype", None)).__name__ in ("CategoricalDtype", "Enum"):
        return read_cells(name, value)
    if kind not in "bf":
        # Not every list is an array, and `read_cells` says why.
        given = np.asarray(value, object if isinstance(value, list | tuple) else None)
        cells = np.asarray(value, object) if kind in "iu" and given.dtype.kind == "f" else given
        first = next((x for x in cells.flat if not is_missing(x)), None)
        if type(first).__name__ == "Period":
            raise DataError(
                f"{name} holds periods, which could be dates or labels. Convert it with"
                " .dt.to_timestamp() or .astype(str)."
            )
        if isinstance(first, _TIMES):
            return _days(name, cells, isinstance(first, timedelta | np.timedelta64))
        if isinstance(first, int | np.integer) and any(
            isinstance(x, int) and abs(x) > 2**53 for x in cells.ravel().tolist()
        ):
            return Labelled([None if is_missing(x) else str(x) for x in cells.flat], cells.shape)
    return read_cells(name, value)


def _given_as(value: Any) -> str:
    """Whether what `_cells` has read as numbers were numbers, dates or durations."""
    first = next((x for x in np.asarray(value).flat if not is_missing(x)), None)
    if isinstance(first, timedelta | np.timedelta64):
        return "durations"
    return "dates" if isinstance(first, _TIMES) else "numbers"


def _check_units(name: str, cells: Array, given_as: str, fitted: Column) -> None:
    """Days may be meant, so another kind of value is doubted only far from the fitted ones."""
    if given_as == fitted.given_as or np.isnan(fitted.values).all():
        return
    low, high = np.nanmin(fitted.values), np.nanmax(fitted.values)
    nearest = np.clip(cells, low, high)
    reach = 10 * max(abs(low), abs(high))
    if "dates" in (given_as, fitted.given_as):
        reach = np.maximum(np.abs(nearest) / 2, _NEAR_DAYS)
    if (far := cells[np.abs(cells - nearest) > reach]).size:
        warn(
            f"{name} was fitted as {fitted.given_as}, but the new data have {given_as}. Times count"
            f" days, and dates do so from 1970, so {far[0]:.10g} is far outside the fitted"
            f" {low:.6g} to {high:.6g}. Give {fitted.given_as}."
        )


def _days(name: str, cells: Array, is_span: bool) -> Array:
    import pandas as pd

    try:
        times: Any = pd.Series(cells.ravel())
        if not is_span:
            times = pd.to_datetime(times, utc=True) - pd.Timestamp(0, tz="UTC")
        return np.reshape(pd.to_timedelta(times).to_numpy() / np.timedelta64(1, "D"), cells.shape)
    except (TypeError, ValueError):
        raise DataError(f"{name} mixes times with other values.") from None


def read_column(name: str, value: Any) -> Column:
    if isinstance(value, Column):
        return value
    if hasattr(value, "toarray"):  # a sparse matrix
        value = value.toarray()
    cells = _cells(name, value)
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
    return Column(cells, "logical" if is_logical else "number", given_as=_given_as(value))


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
    cells = _cells(name, value)
    if fitted.levels:
        part = new_labels(name, cells, fitted.levels)
        return _coded(part, with_new(name, fitted.levels, part), fitted.kind)
    if isinstance(cells, Labelled):
        numbers = {None: np.nan, "FALSE": 0, "False": 0, "TRUE": 1, "True": 1}
        try:
            found = [numbers[x] if x in numbers else float(x or "") for x in as_labels(cells).cells]
        except ValueError:
            fault = f"{name} holds labels in the new data, but numbers were fitted."
            fault += " If they are dates, convert them with pd.to_datetime."
            raise DataError(stray_cell(name, cells) or fault) from None
        cells = np.reshape(found, cells.shape).astype(float)
    if cells.shape[1:] != fitted.values.shape[1:]:
        raise DataError(f"{name} has other columns in the new data than were fitted.")
    if fitted.kind == "logical" and not np.isin(cells[~np.isnan(cells)], (0, 1)).all():
        raise DataError(f"{name} was fitted as True or False, but the new data have other values.")
    _check_units(name, cells, _given_as(value), fitted)
    return replace(fitted, values=cells)
