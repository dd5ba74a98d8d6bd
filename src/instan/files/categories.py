"""Columns of text and of categories, and the order that their labels take."""

import math
import re
import reprlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from instan.errors import DataError, warn
from instan.files.labels import label, lookalikes, some, tidy

_ANSWERS = dict.fromkeys(("yes", "y", "true"), 1.0)
_ANSWERS |= dict.fromkeys(("no", "n", "false"), 0.0)
_MARKED = re.compile(r"[-+]?\d[\d.,' \u00a0\u202f]*\d")  # a number with a comma, or in groups
_DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){1,2})([ T]\d.*)?")
_AMOUNT = re.compile(rf"[-+]?([$£€¥]?) ?(?:{_MARKED.pattern}|[-+]?\d)\s?(\D*)")
FROM_PANDAS = "If a frame's to_json wrote it, read it with pandas.read_json and pass the frame."
_FROM_TIMES = "For groups, make it text with .astype(str); for a predictor, count days or years."


class Labelled(NamedTuple):
    cells: list[str | None]
    shape: tuple[int, ...]
    order: tuple[str, ...] | None = None  # where the column comes with one
    ranked: bool = False


def is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def in_order(parts: Iterable[Labelled]) -> tuple[str, ...]:
    """Declared orders first. Other labels go by value if all are numbers, or else by alphabet."""
    parts = list(parts)
    declared = dict.fromkeys(label for part in parts for label in part.order or ())
    others = {cell for part in parts for cell in set(part.cells) if cell is not None} - {*declared}
    if all(map(is_number, others)):
        return (*declared, *sorted(others, key=lambda text: (float(text), text)))
    return (*declared, *sorted(others, key=lambda text: (text.casefold(), text.swapcase())))


def as_binary(part: Labelled) -> np.ndarray | None:
    """Yes and No, or True and False, as 1 and 0; or None if there is any other label."""
    found = [np.nan if cell is None else _ANSWERS.get(cell.casefold()) for cell in part.cells]
    return None if None in found else np.reshape(np.array(found), part.shape)


def stray_cell(name: str, part: Labelled) -> str:
    """A message on the first cell that keeps a column of numbers from being one, or ""."""
    cells = {place: cell for place, cell in enumerate(part.cells) if cell is not None}
    others = [place for place, cell in cells.items() if not is_number(cell)]
    words = [place for place in others if not _MARKED.fullmatch(normalize("NFKC", cells[place]))]
    if not others or 2 * len(words) > len(cells):
        return ""
    first, count = (words or others)[0], len(words or others)
    cell = label(name, map(int, np.unravel_index(first, part.shape)))
    more = f" The same goes for {count - 1:,} more." * (count > 1)
    fix = "Correct it, or leave that row out."
    if not words:
        fix = "Write a point for the decimal mark, and no thousands separators."
    return f"{cell} is the text {reprlib.repr(cells[first])}, where a number belongs.{more} {fix}"


def are_dates(labels: Sequence[str]) -> bool:
    """Whether most are dates, which a CSV file or a sheet gives as text."""
    return 2 * sum(bool(_DATE.fullmatch(text)) for text in labels) > len(labels)


def unit_of(labels: Sequence[str]) -> str:
    """The unit that stands beside a number in most of them, as in $5, 12% or 3 kg; or ""."""
    found = Counter(x[1] + x[2] for x in map(_AMOUNT.fullmatch, labels) if x)
    return next((unit for unit, count in found.items() if 2 * count > len(labels)), "")


def as_label(cell: Any) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else tidy(str(cell))


def is_missing(cell: Any) -> bool:
    return cell is None or type(cell).__name__ in ("NAType", "NaTType") or cell != cell


def as_labels(part: np.ndarray | Labelled) -> Labelled:
    """Numbers taken for labels."""
    if isinstance(part, Labelled):
        return part
    cells = [None if math.isnan(x) else as_label(x) for x in part.ravel().tolist()]
    return Labelled(cells, part.shape)


def codes_of(part: Labelled, labels: Sequence[str]) -> np.ndarray:
    """Each cell's place among the labels, from 1; or 0 if it is missing, or is none of them."""
    code: dict[str | None, int] = {text: k for k, text in enumerate(labels, 1)}
    return np.array([code.get(cell, 0) for cell in part.cells], int).reshape(part.shape)


def decoded(codes: np.ndarray, labels: Sequence[str] | None) -> np.ndarray:
    """The labels of codes from 1, with None for NaN. Without labels, the numbers themselves."""
    if not labels:
        return codes.copy()
    return np.array([None, *labels], object)[np.nan_to_num(codes).astype(int)]


def with_new(name: str, known: Sequence[str], part: Labelled) -> list[str]:
    """The fitted labels, and after them those that only the new data have."""
    labels = list(dict.fromkeys([*known, *(cell for cell in part.cells if cell is not None)]))
    if message := lookalikes(f"With the new data, {name}", labels, len(known)):
        warn(message)
    return labels


def new_labels(name: str, part: np.ndarray | Labelled, known: Sequence[str]) -> Labelled:
    """New cells of what was fitted on labels. Codes in their place could mean other things."""
    if isinstance(part, np.ndarray) and part.size and not any(map(is_number, known)):
        raise DataError(
            f"{name} holds numbers in the new data, but was fitted on the labels {some(known)}."
            " Give the labels."
        )
    return as_labels(part)


def remedy(cell: Any) -> str:
    """What to do about a cell that is neither a number nor text, or ""."""
    if isinstance(cell, Mapping) and cell:
        if all(isinstance(key, str) and key.isdigit() for key in cell):
            return f" {FROM_PANDAS}"
        return f" Pick one of its parts: {some(list(cell))}."
    is_time = hasattr(cell, "strftime") or isinstance(cell, np.datetime64 | np.timedelta64)
    return f" {_FROM_TIMES}" if is_time else ""


def read_cells(name: str, value: Any) -> np.ndarray | Labelled:
    """Labels if there is any text, and otherwise floats with NaN for what is missing."""
    # A pandas Categorical and a polars Enum have an order of their own.
    dtype: Any = getattr(value, "dtype", None)
    if type(dtype).__name__ in ("CategoricalDtype", "Enum"):
        cells = [None if is_missing(cell) else as_label(cell) for cell in list(value)]
        return Labelled(cells, (len(cells),), tuple(map(as_label, dtype.categories)), True)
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
        fix = remedy(next(array.flat, None))
        raise DataError(
            f"{name} holds values of type {array.dtype}, where numbers or text belong.{fix}"
        )
    # NumPy has turned a NaN in a list of texts into "nan".
    listed = np.array(value, object).ravel().tolist()
    cells = [
        None if hidden or is_missing(x) else x
        for x, hidden in zip(listed, masked.flat, strict=True)
    ]
    if any(isinstance(cell, str) for cell in cells):
        return Labelled([None if x is None else as_label(x) for x in cells], array.shape)
    found = []
    try:
        for cell in cells:
            found.append(np.nan if cell is None else float(cell))
    except (TypeError, OverflowError):
        place = label(name, map(int, np.unravel_index(len(found), array.shape)))
        raise DataError(
            f"{place} is {reprlib.repr(cell)}, where numbers or text belong.{remedy(cell)}"
        ) from None
    return np.array(found).reshape(array.shape)
