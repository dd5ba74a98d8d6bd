"""From the user's values to columns of numbers, with labels turned into codes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from instan.errors import DataError, warn
from instan.files import indexed
from instan.files.categories import (
    Labelled,
    as_binary,
    as_labels,
    codes_of,
    in_order,
    new_labels,
    read_cells,
    stray_cell,
    with_new,
)
from instan.files.labels import lookalikes, tidy
from instan.formulas.ulam.scope import Column


def read_columns(values: Mapping[str, Any], groups: Iterable[Sequence[str]]) -> dict[str, Column]:
    """Every value as a column. The labels in each of the `groups` of names share their codes."""
    read = {name: _read(name, value) for name, value in values.items()}
    columns = {
        name: Column(name, x, headings=_headings(values[name]))
        for name, x in read.items()
        if isinstance(x, np.ndarray)
    }
    for group in [*groups, *([name] for name in read)]:
        parts = {n: x for n in group if isinstance(x := read.get(n), Labelled) and n not in columns}
        if not parts:
            continue
        if numeric := [name for name in group if name in columns and columns[name].values.ndim]:
            raise DataError(
                f"{next(iter(parts))} holds labels and {numeric[0]} numbers, but they index the"
                " same thing. Give both as labels."
            )
        labels = in_order(parts.values())
        columns |= {name: _coded(name, part, labels) for name, part in parts.items()}
    return columns


def read_new_columns(values: Mapping[str, Any], fitted: Mapping[str, Column]) -> dict[str, Column]:
    """New values for some fitted columns. Old labels keep their codes, and new ones come after."""
    columns: dict[str, Column] = {}
    parts: dict[str, Labelled] = {}
    grown: dict[int, tuple[str, ...]] = {}  # columns that share their labels hold one tuple
    for name, value in values.items():
        old = fitted[name]
        new = _read(old.title, _in_order_of(old, value))
        if old.labels:
            new = new_labels(old.title, new, old.labels)
            known = grown.get(id(old.labels), old.labels)
            # A fit that an earlier version saved may have labels that are not tidy.
            spelt = {tidy(label): label for label in known} | {label: label for label in known}
            parts[name] = new._replace(cells=[x and spelt.get(x, x) for x in new.cells])
            grown[id(old.labels)] = tuple(with_new(old.title, known, parts[name]))
        elif isinstance(new, Labelled):
            if (binary := as_binary(new)) is None or not np.isin(old.values, (0, 1)).all():
                fault = f"{old.title} holds labels in the new data, but numbers were fitted."
                raise DataError(stray_cell(old.title, new) or fault)
            columns[name] = Column(old.title, binary)
        else:
            columns[name] = Column(old.title, new)
    for name, part in parts.items():
        columns[name] = _coded(fitted[name].title, part, grown[id(fitted[name].labels)])
    return columns


def codes(sources: Sequence[Any]) -> list[Column]:
    """Shared codes from 1 for the distinct values of several columns, numbers included."""
    parts = [as_labels(_read("The index", source)) for source in sources]
    if message := lookalikes("The index", labels := in_order(parts)):
        warn(message)
    return [_coded("index", part, labels) for part in parts]


def numbers(name: str, value: Any) -> np.ndarray:
    """Floats, with NaN for what is missing."""
    if not isinstance(found := _read(name, value), np.ndarray):
        raise DataError(stray_cell(name, found) or f"{name} holds labels, where numbers belong.")
    return found


def _headings(value: Any) -> tuple[str, ...] | None:
    if isinstance(value, Column):
        return value.headings
    return tuple(indexed.labels_along(value, 1) or ()) if indexed.has_text(value, 1) else None


def _in_order_of(fitted: Column, value: Any) -> Any:
    """A frame's columns go by name, unless it has none of the fitted names."""
    if not fitted.headings or {*fitted.headings}.isdisjoint(_headings(value) or ()):
        return value
    # The rows of distances must move with their columns.
    is_pairwise = {*(indexed.labels_along(value, 0) or ())} == {*fitted.headings}
    for axis in (0, 1) if is_pairwise else (1,):
        value = indexed.aligned(fitted.title, value, axis, fitted.headings, "the fitted data")
    return value


def _coded(title: str, part: Labelled, labels: tuple[str, ...]) -> Column:
    places = codes_of(part, labels)
    return Column(title, np.where(places, places, np.nan), labels, part.ranked)


def _read(name: str, value: Any) -> np.ndarray | Labelled:
    if isinstance(value, Column):
        return value.labelled if value.labels else value.values
    return read_cells(name, value)
