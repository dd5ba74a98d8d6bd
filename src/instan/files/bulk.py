"""Split a long table with pandas, which parses numbers several times as fast as Python or NumPy.

What the cells mean is left to `grid`. pandas forgives faults that `grid` reports, so it is given
only plain rectangles: one row on each line, all of one width, and each with a number.
"""

import codecs
import io
import re
import warnings
from typing import Any

import numpy as np

from instan.errors import DataError
from instan.files import grid
from instan.files.files import as_text

_HEAD = re.compile(rb"(?:.+\n){200}")


def split(
    content: bytes, header: bool, separator: str | None, decimal: str | None
) -> grid.Cells | None:
    """The cells of a table in UTF-8, or None if it is not a plain rectangle."""
    content = content.replace(b"\r\n", b"\n") if b"\r" in content else content
    if not (head := _HEAD.match(content)):
        return None
    try:
        rows, separator = grid.split_text(as_text(head[0], ""), "", separator)
        names, first = grid.find_header(rows, "", header)
    except DataError:
        return None
    if first != int(header) or any(len(row) != len(names) for row in rows):
        return None
    sample = list(zip(*rows[first:], strict=True))
    mark = grid.decimal_mark(sample, separator) if decimal is None else decimal
    if separator not in ",;\t|" or mark not in {".", ","} - {separator}:
        return None
    kinds: list[str] = [grid.column(cells, mark).dtype.kind for cells in sample]
    frame = _parse(content, first, separator, mark, kinds)
    if frame is None or not _is_rectangle(content, separator, first + len(frame), len(names)):
        return None
    columns = _columns(frame, kinds, separator)
    if columns is None:
        return None
    labels = [each.distinct for each in columns if isinstance(each, grid.Coded)]
    if decimal is None and grid.decimal_mark(sample + labels, separator) != mark:
        return None
    return grid.Cells(names, columns, mark)


def _parse(content: bytes, first: int, separator: str, mark: str, kinds: list[str]) -> Any:
    """A frame with a column for each of `kinds`, which are NumPy's letters, or else None."""
    import pandas as pd

    rounds_correctly = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
    try:
        # It warns of a word far down among numbers, which `_columns` then declines.
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                io.BytesIO(content),
                header=None,
                skiprows=first,
                sep=separator,
                decimal=mark,
                float_precision=None if rounds_correctly else "round_trip",
                dtype={i: object for i, kind in enumerate(kinds) if kind == "b"},
                na_values={i: list(grid.MISSING) for i, kind in enumerate(kinds) if kind in "if"},
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=False,
            )
    except (ValueError, OverflowError):
        return None
    return frame if frame.shape[1] == len(kinds) else None


def _is_rectangle(content: bytes, separator: str, height: int, width: int) -> bool:
    """pandas pads short rows, and passes over nulls and quotes in the middle of a cell."""
    if b"\0" in content or b"\r" in content:
        return False
    inner_quote = f'"(?<=[^{separator}\n]")[^{separator}\n]'.encode()
    if b'"' in content and re.search(inner_quote, content.removeprefix(codecs.BOM_UTF8)):
        return False
    codes = np.frombuffer(content, np.uint8)
    lines = np.count_nonzero(codes[:-1] == ord("\n")) + 1
    separators = np.count_nonzero(codes == ord(separator))
    return bool(lines == height and separators == height * (width - 1))


def _columns(frame: Any, kinds: list[str], separator: str) -> list[grid.Column] | None:
    """None if a column changes its kind, or a row may be blank or short."""
    columns: list[grid.Column] = []
    has_number = np.zeros(len(frame), bool)
    for (_, series), kind in zip(frame.items(), kinds, strict=True):
        if kind in "if":
            if series.dtype not in (np.int64, np.float64):
                return None
            numbers = series.to_numpy(copy=True)
            gaps = np.isnan(numbers)
            has_number |= ~gaps
            columns.append(np.ma.array(numbers, mask=gaps) if gaps.any() else numbers)
        else:
            codes, distinct = series.factorize()
            labels = distinct.tolist()
            # A separator in a label could make up the count for one that a short row lacks.
            if any(not isinstance(label, str) or separator in label for label in labels):
                return None
            columns.append(grid.Coded(labels, codes))
    return columns if has_number.all() else None
