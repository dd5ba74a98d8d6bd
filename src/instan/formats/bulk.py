"""Long, regular tables through pandas' parser, which is several times as fast as Python's.

That parser forgives much. Its result counts only where `grid` would give the same; for anything
else these functions return None, and the careful reader decides and words the error.
"""

import io
import re
import sys
from typing import Any

import numpy as np

from instan.errors import DataError
from instan.formats import grid

Array = np.ndarray

_HEAD = re.compile(r"(?:.+\n){200}")


def pays(size: int, width: int = 0) -> bool:
    """Whether so many characters repay pandas' cost for each column, and its import if due."""
    return size - 3000 * width > (100_000 if "pandas" in sys.modules else 4_000_000)


def _parse(content: bytes, **options: Any) -> Any:
    import pandas as pd

    if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):  # whose default loses a digit
        options["float_precision"] = "round_trip"
    try:
        return pd.read_csv(io.BytesIO(content), header=None, low_memory=False, **options)
    except (ValueError, OverflowError):
        return None


def matrix(lines: list[str]) -> Array | None:
    """Lines of numbers between commas."""
    frame = _parse("\n".join(lines).encode(), dtype=float, na_filter=False)
    return None if frame is None else frame.to_numpy()


def columns(
    text: str, separator: str | None, decimal: str | None
) -> list[tuple[str, Array]] | None:
    """The table under a first line of names. The first rows and the last settle its form."""
    if not (head := _HEAD.match(text)) or "\0" in text or "\r" in text:
        return None
    last = text[-10_000:].removesuffix("\n").rpartition("\n")
    separator = separator or grid.find_separator(text)
    try:
        rows, _ = grid.split_text(head[0] + last[2], "", separator)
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
    content = text.encode()
    if re.search(f'"(?<=[^{separator}\n]")[^{separator}\n]'.encode(), content):  # inside a cell
        return None
    worded = [i for i in range(len(names)) if i not in numeric]
    frame = _parse(
        content,
        skiprows=1,
        sep=separator,
        decimal=mark,
        # Categories are quicker, but pandas would turn those of true and false into booleans.
        dtype={i: "category" if sample[i][1].dtype == object else object for i in worded},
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
        counts != [(len(frame) + 1) * (len(names) - 1), len(frame) + text.endswith("\n")]
        or any(not isinstance(x, str) or separator in x for xs in labels.values() for x in xs)
        or np.logical_and.reduce(list(absent.values())).any()
        or (decimal is None and grid.decimal_mark([*rows[1:], *labels.values()], separator) != mark)
    ):
        return None
    found |= {i: np.ma.array(found[i], mask=mask) for i, mask in absent.items() if mask.any()}
    found |= {i: grid.column(labels[i], mark)[coded[i][0]] for i in worded}
    return [(name, found[i]) for i, name in enumerate(names)]
