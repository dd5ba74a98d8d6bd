"""Turn named values into the arrays that a program takes, cell by cell where need be."""

import math
import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from instan.errors import DataError
from instan.files.categories import remedy
from instan.files.labels import label
from instan.files.sources import Table

Array = np.ndarray

INT_RANGE = (-(2**31), 2**31 - 1)
NON_FINITE = {"nan", "inf", "+inf", "-inf", "infinity", "+infinity", "-infinity"}
FAULTS_PER_VARIABLE = 3
_PLAIN_NUMBER = re.compile(r"is the text '[-+]?[\d.,e]+', where")
_SPELT_NUMBER = re.compile(r"is the text '[-+]?[\d.,]+(e[-+]?\d+)?'", re.I)


class Input(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def dtype(self) -> Any: ...
    @property
    def rank(self) -> int: ...


class Wanted(NamedTuple):
    name: str
    dtype: type
    rank: int


class Unfit(Exception):
    """The faults of one variable."""

    def __init__(self, faults: Iterable[str], count: int = 1) -> None:
        self.faults = [fault for fault, _ in zip(faults, range(FAULTS_PER_VARIABLE), strict=False)]
        if count > len(self.faults):
            self.faults[-1] += f" The same goes for {count - len(self.faults):,} more."


def to_arrays(values: Mapping[str, Any], inputs: Iterable[Input]) -> dict[str, Array]:
    """A fresh int64 or float64 array of the right rank for each input that `values` holds.

    All faults are reported together. Sizes and bounds are the program's to check, and so are
    absent inputs, since an empty one need not be given.
    """
    arrays, faults = convert(values, inputs)
    if faults:
        raise DataError("\n".join(fault for each in faults.values() for fault in each))
    return {name: array.copy() for name, array in arrays.items()}


def convert(
    values: Mapping[str, Any], inputs: Iterable[Input]
) -> tuple[dict[str, Array], dict[str, list[str]]]:
    """The arrays of the inputs that fit, which may be the caller's own, and the others' faults."""
    arrays, faults = {}, {}
    for wanted in inputs:
        # A tuple's part may also come under a name of its own, as it is returned.
        name, *parts = [wanted.name] if wanted.name in values else wanted.name.split(".")
        if name not in values:
            continue
        try:
            value = values[name]
            for part in parts:
                value = _tuple_part(value, part, name)
            is_one = getattr(value, "shape", None) == (1,)
            if is_one and not wanted.rank and name in getattr(values, "unranked", ()):
                [value] = _as_python(value)
            array = _numbers(value, wanted.name, wanted.rank)
            if wanted.dtype is int:
                _check_whole(array, wanted.name)
            arrays[wanted.name] = np.asarray(array, np.dtype(wanted.dtype), order="C")
        except Unfit as unfit:
            faults[wanted.name] = unfit.faults
        except DataError as error:
            faults[wanted.name] = [str(error)]
    return arrays, faults


def near_misses(values: Mapping[str, Any], inputs: Iterable[Input]) -> Iterator[str]:
    """Hints for inputs that are absent while an unused name looks much the same."""
    import difflib

    wanted = dict.fromkeys(each.name.split(".")[0] for each in inputs)
    unused = {str(name).strip().lower(): name for name in values if name not in wanted}
    for name in wanted:
        if name not in values:
            for match in difflib.get_close_matches(name.lower(), unused, 1, 0.75):
                yield f"The data hold {unused[match]!r}: should that be {name!r}?"


def _tuple_part(value: Any, part: str, name: str) -> Any:
    """One part of a tuple, or of each tuple in an array. JSON writes {"1": ..., "2": ...}."""
    if isinstance(value, list):
        return [_tuple_part(item, part, name) for item in value]
    if isinstance(value, tuple) and len(value) >= int(part):
        return value[int(part) - 1]
    if isinstance(value, Mapping) and part in value:
        return value[part]
    raise Unfit([f'{name} lacks part {part}. Write a tuple as (a, b) or {{"1": a, "2": b}}.'])


def _numbers(value: Any, name: str, rank: int) -> Array:
    array = _plain_array(value, rank)
    if array is None:
        array = _cell_by_cell(value, name, rank)
    if array.size == 0 and array.ndim < rank:
        return array.reshape(array.shape + (0,) * (rank - array.ndim))
    if array.ndim != rank:
        raise Unfit([_wrong_rank(name, rank, array.shape)])
    return array


def _plain_array(value: Any, rank: int) -> Array | None:
    """The quick way, for numbers in a regular shape with nothing missing."""
    if isinstance(value, Table):
        array = _plain_array(list(value.values()), 2)
        return None if array is None else array.T
    if _holds_mask(value, rank):
        return None
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        return None
    if array.dtype.kind not in "biuf":
        return None
    # A frame's missing values, and masked cells in a list, have turned into NaN on the way.
    return None if array is not value and np.isnan(array).any() else array


def _holds_mask(value: Any, rank: int) -> bool:
    """NumPy drops masks in silence, also those of arrays inside a list."""
    if isinstance(value, list | tuple):
        return rank > 1 and any(_holds_mask(item, rank - 1) for item in value)
    return isinstance(value, np.ndarray) and bool(np.any(getattr(value, "mask", False)))


def _as_python(value: Any) -> Any:
    """Lists and scalars in place of the arrays, columns and frames of other libraries."""
    if hasattr(value, "columns") or isinstance(value, Table):
        return list(zip(*(_as_python(column) for column in _columns(value)), strict=True))
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "mM":
        return value.astype(str).tolist()
    for method in ("to_list", "to_pylist", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    return np.asarray(value).tolist() if hasattr(value, "__array__") else value


def _columns(frame: Any) -> Iterable[Any]:
    # By position, since pandas lets two columns share a name.
    return (column for _, column in frame.items()) if hasattr(frame, "items") else frame


def _cell_by_cell(value: Any, name: str, rank: int) -> Array:
    """The slow way, which reads Stan's words for non-finite numbers and says what is wrong."""
    faults: list[str] = []
    first_rows: dict[int, tuple[str, int]] = {}

    def read(item: Any, index: tuple[int, ...]) -> Any:
        item, depth = _as_python(item), len(index)
        if not isinstance(item, list | tuple | range):
            try:
                number = _number(item)
            except ValueError as error:
                faults.append(f"{label(name, index)} {error}")
                return math.nan
            if depth < rank:
                faults.append(_wrong_rank(label(name, index), rank - depth, ()))
            return number
        if depth == rank:
            faults.append(_wrong_rank(label(name, index), 0, (len(item),)))
            return math.nan
        first, length = first_rows.setdefault(depth, (label(name, index), len(item)))
        if len(item) != length:
            faults.append(
                f"{label(name, index)} has length {len(item)}, but {first} has length {length}."
                " Stan's arrays are rectangular."
            )
        return [read(inner, (*index, i)) for i, inner in enumerate(item)]

    cells = read(value, ())
    # One stray word makes a file's whole column text, so the word is the fault to show.
    for lesser in (_SPELT_NUMBER, _PLAIN_NUMBER):
        faults = [fault for fault in faults if not lesser.search(fault)] or faults
    if faults:
        raise Unfit(faults, len(faults))
    return np.array(cells, float)


def _number(cell: Any) -> float:
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        raise ValueError("is missing. Give it a value, or leave that observation out.")
    if isinstance(cell, str | bytes):
        if cell.lower() in NON_FINITE:
            return float(cell)
        fault = f"is the text {reprlib.repr(cell if isinstance(cell, bytes) else str(cell))}"
        if _SPELT_NUMBER.search(fault) and re.search(r"[.,]\d{3}\b", str(cell)):
            raise ValueError(
                f"{fault}, whose decimal mark is in doubt. Write numbers without thousands"
                " separators, or name the mark: instan.read_table(path, decimal=...)."
            )
        raise ValueError(f"{fault}, where a number belongs.")
    try:
        return float(cell)
    except OverflowError:
        raise ValueError("is too large to be held as a number.") from None
    except TypeError:
        raise ValueError(
            f"is {reprlib.repr(cell)}, where a number belongs.{remedy(cell)}"
        ) from None


def _wrong_rank(name: str, rank: int, shape: tuple[int, ...]) -> str:
    wanted = {0: "a single number", 1: "a list of numbers"}.get(rank, f"{rank}-dimensional")
    given = {0: "is a single number", 1: f"is a list of {math.prod(shape)}"}
    fault = f"{name} should be {wanted}, but {given.get(len(shape), f'has shape {shape}')}."
    if rank == 1 and not shape:
        return f"{fault} Put it in brackets if there is only one."
    if len(shape) > rank and sum(extent != 1 for extent in shape) <= rank:
        return f"{fault} Drop the dimension of length 1."
    return fault


def _check_whole(array: Array, name: str) -> None:
    if array.size == 0 or array.dtype.kind == "b":
        return
    low, high = INT_RANGE
    if array.dtype.kind == "f":
        array = array.astype(float, copy=False)
    elif low <= int(array.min()) and int(array.max()) <= high:
        return
    unfit = (array != np.rint(array)) | (array < low) | (array > high)

    def describe(index: Array) -> str:
        cell = array[tuple(index)].item()
        if math.isnan(cell):
            return f"{label(name, index)} is missing (NaN), and an int cannot be."
        if low <= cell <= high:
            return f"{label(name, index)} is {cell!r}, but is declared int. Round it, or use real."
        return f"{label(name, index)} is {cell!r}, beyond Stan's largest int, {high}. Use real."

    if unfit.any():
        raise Unfit(map(describe, np.argwhere(unfit)), int(unfit.sum()))
