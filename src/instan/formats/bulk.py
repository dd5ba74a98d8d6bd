"""Long, regular tables through pandas' parser, which is several times as fast as Python's.

That parser forgives much. Its result counts only where `grid` would give the same; for anything
else these functions return None, and the careful reader decides and words the error.
"""

import codecs
import io
import re
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from instan.errors import DataError
from instan.formats import grid
from instan.formats.files import as_text

Array = np.ndarray
Repeat = Callable[[Array, Array], Any]

_HEAD = re.compile(rb"(?:.+\n){200}")


def pays(size: int, width: int = 0) -> bool:
    """Whether so many bytes repay pandas' cost for each column, and its import if due."""
    return size - 3000 * width > (100_000 if "pandas" in sys.modules else 4_000_000)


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
    frame = _parse("\n".join(lines).encode(), dtype=float, na_filter=False)
    return None if frame is None else frame.to_numpy()


def columns(
    content: bytes, separator: str | None, decimal: str | None, repeat: Repeat = np.take
) -> list[tuple[str, Any]] | None:
    """The table in UTF-8 under a first line of names. The first rows and the last settle its form.

    `repeat` makes a column from its distinct values and the position of each cell's among those.
    """
    content = content.replace(b"\r\n", b"\n") if b"\r" in content else content
    if not (head := _HEAD.match(content)) or b"\0" in content or b"\r" in content:
        return None
    last = content[-10_000:].removesuffix(b"\n").rpartition(b"\n")
    try:
        rows, separator = grid.split_text(as_text(head[0] + last[2], ""), "", separator)
        if not last[1] or len(rows) != 201 or not all("".join(row).strip() for row in rows):
            return None
        mark = grid.decimal_mark(rows[1:], separator) if decimal is None else decimal
        sample = grid.find_columns(rows, "", True, mark, separator)
    except DataError:
        return None
    names = [name for name, _ in sample]
    if names != [cell.strip() for cell in rows[0]] or len(sample[0][1]) != 200:
        return None
    numeric = [i for i, (_, values) in enumerate(sample) if values.dtype.kind in "if"]
    if not numeric or separator not in ",;\t|" or mark not in {".", ","} - {separator}:
        return None
    inside_a_cell = f'"(?<=[^{separator}\n]")[^{separator}\n]'.encode()
    if b'"' in content and re.search(inside_a_cell, content.removeprefix(codecs.BOM_UTF8)):
        return None
    worded = [i for i in range(len(names)) if i not in numeric]
    frame = _parse(
        content,
        skiprows=1,
        sep=separator,
        decimal=mark,
        # pandas is quicker where it finds text itself, but would turn true and false into booleans.
        dtype={i: object for i in worded if sample[i][1].dtype != object},
        na_values=dict.fromkeys(numeric, sorted(grid.MISSING)),
        keep_default_na=False,
        skipinitialspace=True,
        skip_blank_lines=False,
    )
    if frame is None or frame.shape[1] != len(names):
        return None
    found = {i: frame[i].to_numpy(copy=True) for i in numeric}
    if any(values.dtype not in (np.int64, np.float64) for values in found.values()):
        return None
    coded = {i: frame[i].factorize() for i in worded}
    labels = {i: distinct.tolist() for i, (_, distinct) in coded.items()}
    absent = {i: np.isnan(values) for i, values in found.items()}
    # pandas pads short rows, keeps blank ones, and joins lines between stray quotes.
    counts = [
        np.count_nonzero(np.frombuffer(content, np.uint8) == ord(x)) for x in (separator, "\n")
    ]
    if (
        counts != [(len(frame) + 1) * (len(names) - 1), len(frame) + content.endswith(b"\n")]
        or any(not isinstance(x, str) or separator in x for xs in labels.values() for x in xs)
        or np.logical_and.reduce(list(absent.values())).any()
        or (decimal is None and grid.decimal_mark([*rows[1:], *labels.values()], separator) != mark)
    ):
        return None
    found |= {i: np.ma.array(found[i], mask=mask) for i, mask in absent.items() if mask.any()}
    found |= {i: repeat(grid.column(labels[i], mark), coded[i][0]) for i in worded}
    return [(name, found[i]) for i, name in enumerate(names)]
