"""Putting a user's values in step with a fit's rows, whichever language its model is in."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from instan.files.categories import as_label, decoded
from instan.formulas.brm.ordering import RowOrder, warn_of_order
from instan.results.source import dialect_of, formulas_of, regression_of


def fitted_order(fit: Any, count: int | None) -> RowOrder:
    """Of the fitted rows. Among the tables of the book's formulas, `count` picks one."""
    if dialect_of(fit) == "brm":
        return regression_of(fit).frame.order
    if dialect_of(fit) != "ulam" or count is None:
        return RowOrder()
    formulas = formulas_of(fit)
    given, titles = formulas.values, formulas.names
    own = (x for table in given.tables for k, x in table.items() if k in titles)
    return RowOrder.of((x for x in own if np.shape(x)[:1] == (count,)), given.from_file)


def in_fitted_order(fit: Any, name: str, value: Any) -> Any:
    """A value for each fitted row, less any rows that were left out.

    If the rows' index is not known, one that is out of order is doubted. The rows may have been
    fitted in that order, which a fitted column with the same values shows.
    """
    is_series = hasattr(value, "iloc") and value.ndim == 1
    order = fitted_order(fit, len(value) if is_series else None)
    found = order.fitted(name, value)
    is_unchecked = is_series and order.labels is None and value.index.dtype.kind in "iu"
    if is_unchecked and value.index.is_unique and not value.index.is_monotonic_increasing:
        cells = _texts(found)
        if not any(x.shape == found.shape and _texts(x) == cells for x in _columns(fit)):
            warn_of_order(name, "may be")
    return found


def _texts(values: Any) -> list[str]:
    return [as_label(int(x) if isinstance(x, bool) else x) for x in np.asarray(values).tolist()]


def _columns(fit: Any) -> Iterator[np.ndarray]:
    """The fitted data, with labels in place of their codes."""
    source = getattr(fit, "source", None)
    if source is None:
        return
    if source.formulas:
        yield from source.formulas.fitted_columns().values.values()
        return
    labels = fit.posterior.labels
    for name, values in fit.posterior.data.items():
        known = labels.coords.get(labels.indices.get(name, ""))
        yield decoded(values, known) if known else values
