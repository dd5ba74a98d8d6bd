"""Long, regular tables through pandas' parser, which is several times as fast as Python's.

That parser forgives much. Its result counts only where `grid` would give the same; for anything
else these functions return None, and the careful reader decides and words the error.
"""

import codecs
import csv
import io
import re
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from instan.errors import DataError
from instan.files import grid
from instan.files.files import as_text

Array = np.ndarray
Repeat = Callable[[Array, Array], Any]

_SAMPLED = 200
_HEAD = re.compile(rb"(?:.+\n){%d}" % _SAMPLED)


class _Form(NamedTuple):
    """What `grid` makes of a table's first rows and its last."""

    rows: list[grid.Row]
    separator: str
    decimal: str
    sample: list[tuple[str, Array]]

    @property
    def numeric(self) -> list[int]:
        return [i for i, (_, values) in enumerate(self.sample) if values.dtype.kind in "if"]

    @property
    def worded(self) -> list[int]:
        return [i for i, (_, values) in enumerate(self.sample) if values.dtype.kind not in "if"]


def pays(size: int, has_pandas: bool, width: int = 0) -> bool:
    """Whether so many bytes repay pandas' cost for each column, and its import if that is due."""
    return size - 3000 * width > (100_000 if has_pandas else 4_000_000)


def _parse(content: bytes, **options: Any) -> Any:
    import pandas as pd

    if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):  # whose default loses a digit
        options["float_precision"] = "round_trip"
    try:
        # It warns of a word far down among numbers, and the caller then declines that column.
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(io.BytesIO(content), header=None, **options)
    except (ValueError, OverflowError):
        return None


def matrix(lines: list[str]) -> Array | None:
    """Lines of numbers between commas."""
    frame = _parse("\n".join(lines).encode(), dtype=float, na_filter=False, quoting=csv.QUOTE_NONE)
    return None if frame is None else frame.to_numpy()


def columns(
    content: bytes, separator: str | None, decimal: str | None, repeat: Repeat = np.take
) -> list[tuple[str, Any]] | None:
    """The table in UTF-8 under a first line of names. The first rows and the last settle its form.

    `repeat` makes a column from its distinct values and the position of each cell's among those.
    """
    content = content.replace(b"\r\n", b"\n") if b"\r" in content else content
    form = _form(content, separator, decimal)
    if form is None or _has_stray_bytes(content, form.separator):
        return None
    frame = _read(content, form)
    if frame is None or not _is_rectangular(content, form, len(frame)):
        return None
    numbers = {i: frame[i].to_numpy(copy=True) for i in form.numeric}
    gaps = {i: np.isnan(values) for i, values in numbers.items()}
    if np.logical_and.reduce(list(gaps.values())).any():  # perhaps a blank row
        return None
    coded = {i: frame[i].factorize() for i in form.worded}
    labels = {i: distinct.tolist() for i, (_, distinct) in coded.items()}
    if not _are_plain_labels(list(labels.values()), form, decimal):
        return None
    found = {i: np.ma.array(x, mask=gaps[i]) if gaps[i].any() else x for i, x in numbers.items()}
    found |= {i: repeat(grid.column(labels[i], form.decimal), coded[i][0]) for i in labels}
    return [(name, found[i]) for i, (name, _) in enumerate(form.sample)]


def _form(content: bytes, separator: str | None, decimal: str | None) -> _Form | None:
    """None unless the names come first, no row is left out, and some column is of numbers."""
    head = _HEAD.match(content)
    _, newline, last = content[-10_000:].removesuffix(b"\n").rpartition(b"\n")
    if not head or not newline:
        return None
    try:
        rows, separator = grid.split_text(as_text(head[0] + last, ""), "", separator)
        if len(rows) != _SAMPLED + 1 or not all("".join(row).strip() for row in rows):
            return None
        mark = grid.decimal_mark(rows[1:], separator) if decimal is None else decimal
        form = _Form(rows, separator, mark, grid.find_columns(rows, "", True, mark, separator))
    except DataError:
        return None
    starts_with_names = [name for name, _ in form.sample] == [cell.strip() for cell in rows[0]]
    keeps_all_rows = all(len(values) == _SAMPLED for _, values in form.sample)
    has_plain_marks = separator in ",;\t|" and mark in {".", ","} - {separator}
    return (
        form if starts_with_names and keeps_all_rows and has_plain_marks and form.numeric else None
    )


def _has_stray_bytes(content: bytes, separator: str) -> bool:
    """A null, a lone carriage return, or a quote in the middle of a cell."""
    if b"\0" in content or b"\r" in content:
        return True
    inside_a_cell = f'"(?<=[^{separator}\n]")[^{separator}\n]'.encode()
    return b'"' in content and bool(re.search(inside_a_cell, content.removeprefix(codecs.BOM_UTF8)))


def _read(content: bytes, form: _Form) -> Any:
    """A frame whose columns are those of the sample, with numbers wherever that has them."""
    frame = _parse(
        content,
        skiprows=1,
        sep=form.separator,
        decimal=form.decimal,
        # pandas is quicker where it finds text itself, but would turn true and false into booleans.
        dtype={i: object for i in form.worded if form.sample[i][1].dtype != object},
        na_values=dict.fromkeys(form.numeric, sorted(grid.MISSING)),
        keep_default_na=False,
        skipinitialspace=True,
        skip_blank_lines=False,
    )
    if frame is None or frame.shape[1] != len(form.sample):
        return None
    return frame if all(frame[i].dtype in (np.int64, np.float64) for i in form.numeric) else None


def _is_rectangular(content: bytes, form: _Form, rows: int) -> bool:
    """pandas pads short rows and joins lines between stray quotes, which changes these counts."""
    marks = np.frombuffer(content, np.uint8)
    separators, newlines = (np.count_nonzero(marks == ord(x)) for x in (form.separator, "\n"))
    lines = newlines + (not content.endswith(b"\n"))
    return bool(lines == rows + 1 and separators == lines * (len(form.sample) - 1))


def _are_plain_labels(labels: list[list[Any]], form: _Form, decimal: str | None) -> bool:
    """Whether all are text, and none holds the separator or proves another decimal mark."""
    if any(not isinstance(x, str) or form.separator in x for column in labels for x in column):
        return False
    cells = [*form.rows[1:], *labels]
    return decimal is not None or grid.decimal_mark(cells, form.separator) == form.decimal
