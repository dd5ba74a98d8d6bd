"""The labels that series and frames carry along their axes, and their cells in another order."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from instan.errors import DataError, warn
from instan.files.categories import as_label, is_number
from instan.files.labels import some
from instan.files.sources import Table, Values


def labels_along(value: Any, axis: int) -> list[str] | None:
    """The index of a pandas object or the columns of any frame, unless they only count from 0."""
    index = _index(value, axis)
    if index is None or getattr(index, "nlevels", 1) > 1:
        return None
    if type(index).__name__ == "RangeIndex" and not index.name:
        return None
    return list(map(as_label, index))


def has_text(value: Any, axis: int) -> bool:
    """Whether an axis has names along it, and not just numbers, which may be those of rows."""
    index = _index(value, axis)
    if index is None or getattr(getattr(index, "dtype", None), "kind", "O") in "biufmM":
        return False
    return getattr(index, "nlevels", 1) == 1 and not all(is_number(str(x)) for x in index)


def is_labelled(value: Any, axis: int, wanted: Sequence[str]) -> bool:
    """Whether an axis has labels to match with these. Numbers may be only those of a frame's rows,
    so they count if they are the wanted ones, or if those are numbers and the index has a name.
    """
    if has_text(value, axis):
        return True
    found = labels_along(value, axis) if any(map(is_number, wanted)) else None
    if found is None:
        return False
    is_named = getattr(_index(value, axis), "name", None) is not None
    return is_named or set(found) == set(wanted)


def are_alike(axes: Sequence[tuple[Any, int]]) -> bool:
    """Whether these axes of these values have one list of labels, as one frame's columns do."""
    first, *others = (_index(value, axis) for value, axis in axes)
    return all(_is_view(first, each) or np.array_equal(first, each) for each in others)


def share_rows(values: Values, one: str, other: str) -> bool:
    """Whether two values are columns of one table, or series that were taken from one frame."""
    if any(one in table and other in table for table in values.tables):
        return True
    axes = [(values.get(name), 0) for name in (one, other)]
    return all(_index(*each) is not None for each in axes) and are_alike(axes)


def warn_if_reordered(values: Mapping[str, Any]) -> None:
    """Series that go by position, though pandas would pair their rows otherwise."""
    firsts: dict[int, tuple[str, Any]] = {}
    for name, value in values.items():
        if (index := _index(value, 0)) is None or has_text(value, 0):
            continue
        first, theirs = firsts.setdefault(len(index), (name, index))
        if fault := _mismatch(index, theirs):
            return warn(
                f"{name} and {first} {fault}, and are paired by position. To pair them by their"
                f" index, put them in one frame. If this is meant, pass {name}.to_numpy()."
            )


def _mismatch(index: Any, other: Any) -> str:
    """How two indices of one length differ, unless as a lag's or another sample's rows would."""
    if index.equals(other) or not index.is_unique:
        return ""
    if (shared := index.isin(other)).all():
        return "have the same rows in another order"
    in_place = index.to_numpy(object) == other.to_numpy(object) if shared.any() else shared
    if in_place.any() and (shared & ~in_place).any():
        return "have lost different rows, as to a dropna() of each"
    return ""


def with_index_of(source: Any, cells: Any) -> Any:
    """Cells that stand for those of a series, with its index."""
    is_series = _index(source, 0) is not None and source.ndim == 1
    return type(source)(cells, index=source.index) if is_series else cells


def out_of_order(values: Values, labels: Sequence[str], indices: Collection[str]) -> dict[str, str]:
    """A message for each column of a table whose rows name the groups, in another order than this.

    A table that holds one of the groups' `indices` is one of observations.
    """
    found: dict[str, str] = {}
    for table in (each for each in values.tables if each.keys().isdisjoint(indices)):
        named = {"row names": table.row_names} | {f"column {k}": x for k, x in table.items()}
        for title, column in named.items():
            cells = list(map(as_label, column)) if len(column) == len(labels) else []
            if cells and cells != list(labels) and sorted(cells) == sorted(labels):
                found |= {
                    name: f"{name} is taken in the groups' order, {some(labels)}, but its table has"
                    f" the {title} {some(cells)}. To match them, give the table as a pandas frame"
                    " with those labels as its index."
                    for name in table
                }
    return found


def with_rows_as_columns(frame: Any) -> Any:
    """A square table of pairs whose rows have no names of their own, with those of its columns."""
    import pandas as pd

    named = pd.DataFrame({name: frame[name] for name in _index(frame, 1)})
    return named.set_axis(named.columns) if len(named) == len(named.columns) else frame


def _is_view(one: Any, other: Any) -> bool:
    return hasattr(one, "is_") and one.is_(other)


def is_shuffled_count(value: Any) -> bool:
    """Whether the index of a pandas object holds 1, 2, 3... in another order."""
    index = _index(value, 0)
    if index is None or index.dtype.kind not in "iu" or index.is_monotonic_increasing:
        return False
    return bool(index.min() == 1 and index.max() == len(index) and index.is_unique)


def _index(value: Any, axis: int) -> Any:
    if axis == 0:
        return value.index if hasattr(value, "iloc") else None
    if axis == 1 and isinstance(value, Table):
        return list(value)
    return getattr(value, "column_names", getattr(value, "columns", None)) if axis == 1 else None


def places(found: Sequence[str], wanted: Sequence[str], what: str, source: str) -> list[int]:
    """Where each wanted label is found. `what` has the labels found, and `source` the others."""
    lacking, extra = (_without(a, b) for a, b in ((wanted, found), (found, wanted)))
    repeated = [text for text, count in Counter(found).items() if count > 1]
    faults = {"it lacks": lacking, "only it has": extra, "it repeats": repeated}
    if told := [f"{words} {some(labels)}" for words, labels in faults.items() if labels]:
        raise DataError(f"The labels of {what} do not match those of {source}: {'; '.join(told)}.")
    place = {text: k for k, text in enumerate(found)}
    return [place[text] for text in wanted]


def aligned(name: str, value: Any, axis: int, wanted: Sequence[str], source: str) -> Any:
    """A series or frame in the order of the wanted labels. Anything else is returned as it is."""
    found = labels_along(value, axis) if is_labelled(value, axis, wanted) else None
    if found is None or found == list(wanted):
        return value
    try:
        order = places(found, wanted, f"{name}'s {'columns' if axis else 'index'}", source)
    except DataError as error:
        raise DataError(
            f"{error} Make them agree, or pass {name} as a plain array to match it by position."
        ) from None
    if hasattr(value, "iloc"):
        return value.take(order, axis=axis)
    names = [_index(value, axis)[k] for k in order]
    return Table((each, value[each]) for each in names)


def _without(labels: Sequence[str], others: Sequence[str]) -> list[str]:
    known = set(others)
    return [text for text in dict.fromkeys(labels) if text not in known]
