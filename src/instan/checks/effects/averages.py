"""Weighted means of predictions over groups of rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from instan.checks.effects.rows import Rows
from instan.checks.fitted_rows import in_fitted_order
from instan.errors import DataError

Array = np.ndarray

_FEW = 16  # groups, for which a product with a matrix is fastest


class Groups:
    """`keys` has a row for each combination of the columns in `by` that occurs."""

    def __init__(self, rows: Rows, by: Mapping[str, Any], weights: Any = None) -> None:
        columns = pd.DataFrame(by, index=range(len(rows)))
        self.keys, self.members = pd.DataFrame(index=[0]), np.zeros(len(rows), int)
        if len(columns.columns):
            grouped = columns.groupby(list(columns), observed=True, dropna=False)
            self.members = grouped.ngroup().to_numpy()
            self.keys = columns.iloc[np.unique(self.members, return_index=True)[1]]
        self.weights = np.ones(len(rows)) if weights is None else _weights(rows, weights)
        self._order = np.argsort(self.members, kind="stable")
        self._starts = np.searchsorted(self.members[self._order], np.arange(len(self.keys)))

    def mean(self, values: Array) -> Array:
        """From (draws, rows, categories) to (draws, groups, categories).

        A row that the model gives no distribution, such as the first of a series, does not count.
        """
        weights, sums = self.weights, self._sums(values, self.weights)
        if np.isnan(sums).any():
            blank = np.isnan(values).all(axis=(0, 2))
            weights = np.where(blank, 0, weights)
            sums = self._sums(np.where(blank[:, None], 0, values), weights)
        return sums / np.bincount(self.members, weights)[:, None]

    def _sums(self, values: Array, weights: Array) -> Array:
        if len(self.keys) <= _FEW and values.shape[2] == 1:
            shares = (self.members == np.arange(len(self.keys))[:, None]) * weights
            # A NaN would reach every group.
            if not np.isnan(sums := values[:, :, 0] @ shares.T).any():
                return sums[:, :, None]
        ordered = np.take(values, self._order, axis=1) * weights[self._order, None]
        return np.add.reduceat(ordered, self._starts, axis=1)


def by_columns(rows: Rows, by: Any) -> dict[str, Any]:
    """From names of columns, a label for each row, or several of those in a list or by name."""
    if by is None or isinstance(by, bool):
        return {}
    if isinstance(by, Mapping | pd.DataFrame):
        return {str(name): _for_each_row(rows, by[name], f"by's {name}") for name in by}
    names = [by] if isinstance(by, str) else by
    if isinstance(names, list | tuple) and any(
        hasattr(x, "__array__") and np.ndim(x) for x in names
    ):
        parts = [by_columns(rows, each) for each in names]
        found = {name: values for part in parts for name, values in part.items()}
        if len(found) < sum(map(len, parts)):
            raise DataError("Two of by's columns have one name. Give them in a dict, by name.")
        return found
    is_named = isinstance(names, list | tuple) and all(isinstance(x, str) for x in names)
    if is_named and (isinstance(by, str) or len(names) != len(rows) or {*names} <= {*rows.frame}):
        return {name: rows.column(name) for name in names}
    return {getattr(by, "name", None) or "group": _for_each_row(rows, by, "by")}


def _for_each_row(rows: Rows, values: Any, what: str) -> Any:
    if rows.order is None:
        values = in_fitted_order(rows.design.fit, what, values)
    else:
        values = rows.order.fitted(what, values)
    if np.shape(values) != (len(rows),):
        raise DataError(
            f"{what} has the shape {np.shape(values)}, but there are {len(rows):,} rows. Give a"
            " column's name, or a value for each row."
        )
    return values.reset_index(drop=True) if isinstance(values, pd.Series) else np.asarray(values)


def _weights(rows: Rows, weights: Any) -> Array:
    what = weights if isinstance(weights, str) else "weights"
    given = rows.column(weights) if isinstance(weights, str) else _for_each_row(rows, weights, what)
    values = pd.to_numeric(pd.Series(np.asarray(given)), errors="coerce").to_numpy(float)
    if not (np.isfinite(values).all() and values.min() >= 0 and values.any()):
        raise DataError(f"As weights, {what} must be numbers, 0 or more, and not all 0.")
    return values
