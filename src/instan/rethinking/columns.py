"""From the user's values to columns of numbers, with labels turned into codes."""

import math
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from instan.display import caller
from instan.errors import DataError
from instan.formats.labels import lookalikes, tidy
from instan.formula.scope import Column


class _Labelled(NamedTuple):
    cells: list[str | None]
    shape: tuple[int, ...]
    order: tuple[str, ...] | None = None  # where the column comes with one
    ranked: bool = False


def read_columns(values: Mapping[str, Any], groups: Iterable[Sequence[str]]) -> dict[str, Column]:
    """Every value as a column. The labels in each of the `groups` of names share their codes."""
    read = {name: _read(name, value) for name, value in values.items()}
    columns = {name: Column(name, x) for name, x in read.items() if isinstance(x, np.ndarray)}
    for group in [*groups, *([name] for name in read)]:
        parts = {
            n: x for n in group if isinstance(x := read.get(n), _Labelled) and n not in columns
        }
        if not parts:
            continue
        if numeric := [name for name in group if name in columns and columns[name].values.ndim]:
            raise DataError(
                f"{next(iter(parts))} holds labels and {numeric[0]} numbers, but they index the"
                " same thing. Give both as labels."
            )
        labels = _ordered(parts.values())
        columns |= {name: _coded(name, part, labels) for name, part in parts.items()}
    return columns


def read_new_columns(values: Mapping[str, Any], fitted: Mapping[str, Column]) -> dict[str, Column]:
    """New values for some fitted columns. Old labels keep their codes, and new ones come after."""
    read = {name: _read(fitted[name].title, value) for name, value in values.items()}
    columns: dict[str, Column] = {}
    grown: dict[int, tuple[str, ...]] = {}  # columns that share their labels hold one tuple
    for name, new in read.items():
        old = fitted[name]
        if isinstance(new, np.ndarray) and old.labels and any(map(_is_number, old.labels)):
            cells = [None if math.isnan(x) else _label(x) for x in new.ravel().tolist()]
            read[name] = new = _Labelled(cells, new.shape)
        if isinstance(new, np.ndarray):
            columns[name] = Column(old.title, new)
        elif not old.labels:
            raise DataError(f"{old.title} holds labels in the new data, but numbers were fitted.")
        else:
            known = grown.get(id(old.labels), old.labels)
            # A fit that an earlier version saved may have labels that are not tidy.
            spelt = {tidy(label): label for label in known} | {label: label for label in known}
            read[name] = new = new._replace(cells=[x and spelt.get(x, x) for x in new.cells])
            seen = (cell for cell in new.cells if cell is not None)
            grown[id(old.labels)] = labels = tuple(dict.fromkeys([*known, *seen]))
            title = f"With the new data, {old.title}"
            if len(labels) > len(known) and (message := lookalikes(title, labels, len(known))):
                caller.warn(message)
    for name, new in read.items():
        if isinstance(new, _Labelled):
            columns[name] = _coded(fitted[name].title, new, grown[id(fitted[name].labels)])
    return columns


def codes(sources: Sequence[Any]) -> list[Column]:
    """Shared codes from 1 for the distinct values of several columns, numbers included."""
    parts = []
    for source in sources:
        part = _read("The index", source)
        if isinstance(part, np.ndarray):
            cells = [None if math.isnan(x) else _label(x) for x in part.ravel().tolist()]
            part = _Labelled(cells, part.shape)
        parts.append(part)
    if message := lookalikes("The index", labels := _ordered(parts)):
        caller.warn(message)
    return [_coded("index", part, labels) for part in parts]


def numbers(name: str, value: Any) -> np.ndarray:
    """Floats, with NaN for what is missing."""
    if not isinstance(found := _read(name, value), np.ndarray):
        raise DataError(f"{name} holds labels, where numbers belong.")
    return found


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def _ordered(parts: Iterable[_Labelled]) -> tuple[str, ...]:
    """Declared orders first. Other labels go by value if all are numbers, or else by alphabet."""
    parts = list(parts)
    declared = dict.fromkeys(label for part in parts for label in part.order or ())
    others = {cell for part in parts for cell in set(part.cells) if cell is not None} - {*declared}
    if all(map(_is_number, others)):
        return (*declared, *sorted(others, key=lambda text: (float(text), text)))
    return (*declared, *sorted(others, key=lambda text: (text.casefold(), text.swapcase())))


def _coded(title: str, part: _Labelled, labels: tuple[str, ...]) -> Column:
    code: dict[str | None, float] = {label: k + 1.0 for k, label in enumerate(labels)}
    values = np.array([code.get(cell, np.nan) for cell in part.cells]).reshape(part.shape)
    return Column(title, values, labels, part.ranked)


def _label(cell: Any) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else tidy(str(cell))


def _is_missing(cell: Any) -> bool:
    return cell is None or type(cell).__name__ in ("NAType", "NaTType") or cell != cell


def _read(name: str, value: Any) -> np.ndarray | _Labelled:
    if isinstance(value, Column):
        if not value.labels:
            return value.values
        cells = [None if math.isnan(k) else value.labels[int(k) - 1] for k in value.values.flat]
        return _Labelled(cells, value.values.shape, value.labels, value.ranked)
    # A pandas Categorical and a polars Enum have an order of their own.
    dtype: Any = getattr(value, "dtype", None)
    if type(dtype).__name__ in ("CategoricalDtype", "Enum"):
        cells = [None if _is_missing(cell) else _label(cell) for cell in list(value)]
        return _Labelled(cells, (len(cells),), tuple(map(_label, dtype.categories)), True)
    try:
        array = np.asarray(value)
    except ValueError:
        raise DataError(f"The rows of {name} differ in length.") from None
    masked = np.broadcast_to(
        getattr(value, "_mask", False) if isinstance(value, np.ndarray) else False, array.shape
    )
    if array.dtype.kind in "biuf":
        return np.where(masked, np.nan, array.astype(float))
    if array.dtype.kind not in "OUT":
        raise DataError(f"{name} holds values of type {array.dtype}, where numbers or text belong.")
    # NumPy has turned a NaN in a list of texts into "nan".
    listed = np.array(value, object).ravel().tolist()
    cells = [
        None if hidden or _is_missing(x) else x
        for x, hidden in zip(listed, masked.flat, strict=True)
    ]
    if any(isinstance(cell, str) for cell in cells):
        return _Labelled([None if x is None else _label(x) for x in cells], array.shape)
    try:
        return np.array([np.nan if x is None else float(x) for x in cells]).reshape(array.shape)
    except (TypeError, OverflowError):
        raise DataError(f"{name} is {reprlib.repr(value)}, where numbers or text belong.") from None
