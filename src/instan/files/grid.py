"""Find the table in a CSV file or a sheet: its separator, its header and its numbers."""

import csv
import io
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from instan.errors import DataError, warn
from instan.files.labels import abridged, tidy
from instan.files.sources import ROW_NAMES

Array = np.ndarray
Row = Sequence[str]

SEPARATORS = "\t;,| "
MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NULL", "null"})
TRUTH = {"true": True, "false": False}
LOOKS_NUMERIC = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
# 1,234 and 1.234 may each be a little over one, or over a thousand.
_GROUPED = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_PROOF = {
    mark: re.compile(rf"(?m)^(?!{_GROUPED}$)[-+]?\d*[{mark}]\d+([eE][-+]?\d+)?$") for mark in ".,"
}
_TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|sum|mean|average):?")


class Coded(NamedTuple):
    """A column of text as its distinct cells, and the position of each row's among those."""

    distinct: Row
    codes: Array


Column = Row | Coded | Array  # an array holds numbers that are parsed already


class Cells(NamedTuple):
    """A table that is split into columns, which `read_columns` has yet to read."""

    names: list[str]
    columns: Sequence[Column]
    decimal: str


def split_text(text: str, where: str, separator: str | None) -> tuple[list[Row], str]:
    """The rows of a delimited text, and its separator."""
    if declared := re.match(r'"?sep=(.)"?\n', text):  # Excel's hint
        separator, text = separator or declared[1], text[declared.end() - 1 :]
    if "\0" in text[:1000]:
        raise DataError(f"{where} is not UTF-8 text. Save it again as CSV in UTF-8.")
    separator = separator or find_separator(text)
    reader = _reader(text, separator, strict=True)
    try:
        return list(map(tuple, reader)), separator  # the collector soon leaves tuples alone
    except csv.Error as error:
        raise DataError(
            f"{where} cannot be read at line {reader.line_num}: {error}. Check the quotes."
        ) from None


def _reader(text: str, separator: str, strict: bool = False) -> Any:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)


def find_separator(text: str) -> str:
    """The mark that gives most lines the same number of cells, and above all the header."""
    head, best, highest = text[:50_000], ",", 0
    for mark in filter(head.__contains__, SEPARATORS):
        rows = list(filter(None, itertools.islice(_reader(head, mark), 200)))
        most = max((n for width, n in Counter(map(len, rows)).items() if width > 1), default=0)
        if most <= highest or 2 * most < len(rows):
            continue
        # Names and labels hold spaces too, so those must stand between numbers.
        if mark != " " or any(sum(map(_is_number, row)) > 1 for row in rows):
            best, highest = mark, most
    return best


def _is_number(cell: str) -> bool:
    return bool(LOOKS_NUMERIC.fullmatch(cell.strip()))


def _filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def split_rows(
    rows: list[Row], where: str, header: bool, decimal: str | None, separator: str = ""
) -> Cells:
    """The table among the rows of a text or a sheet. An empty `separator` stands for a sheet."""
    while rows and not _filled(rows[-1]):
        rows.pop()
    names, first = find_header(rows, where, header)
    names = _with_unnamed(names, rows[first:], separator)
    body = _body(rows, first, len(names), where)
    if not body:
        raise DataError(f"{where} has a line of names, but no rows.")
    flat = list(itertools.chain.from_iterable(body))
    columns = [flat[i :: len(names)] for i in range(len(names))]
    return Cells(names, columns, decimal_mark(columns, separator) if decimal is None else decimal)


def read_columns(
    cells: Cells, where: str, take: Callable[[Array, Array], Any] = np.take
) -> list[tuple[object, Array]]:
    """Each column's name and values. `take` makes a `Coded` column from its distinct values."""
    columns = []
    for each in cells.columns:
        if isinstance(each, Coded):
            columns.append(take(column(each.distinct, cells.decimal), each.codes))
        else:
            columns.append(each if isinstance(each, np.ndarray) else column(each, cells.decimal))
    _refuse_totals(columns, where)
    _warn_of_totals([x for name, x in zip(cells.names, columns, strict=True) if name], where)
    return [
        (name or (ROW_NAMES if i == 0 and _are_row_names(values) else f"V{i + 1}"), values)
        for i, (name, values) in enumerate(zip(cells.names, columns, strict=True))
        if name or not _is_empty(values)
    ]


def find_header(rows: list[Row], where: str, header: bool) -> tuple[list[str], int]:
    """The columns' names, and the index of the first row of data."""
    first = next((i for i, row in enumerate(rows) if _filled(row)), None)
    if first is None:
        raise DataError(f"{where} is empty.")
    if not header:
        return [f"V{i + 1}" for i in range(len(rows[first]))], first
    first = _header_row(rows)
    names = [cell.strip() for cell in rows[first]]
    if all(_is_number(name) or name in MISSING for name in names):
        raise DataError(
            f"Line {first + 1} of {where} holds numbers where the columns' names belong. Add a"
            " line of names, or use instan.read_table(path, header=False)."
        )
    return names, first + 1


def header_of(rows: list[Row]) -> list[str]:
    """The names that `find_header` would take, even if it would refuse them."""
    return [cell.strip() for cell in rows[_header_row(rows)] if cell.strip()] if rows else []


def _header_row(rows: list[Row]) -> int:
    """The header is the fullest line before the first with a number; titles have fewer cells."""
    if _filled(rows[0]) == max(map(len, rows)) and not rows[0][0].startswith("# "):
        return 0
    filled = (i for i, row in enumerate(rows) if _filled(row) and not row[0].startswith("# "))
    head = list(itertools.islice(filled, 50)) or [0]
    widest = max(_filled(rows[i]) for i in head)
    for i in head:
        width, is_names = _filled(rows[i]), not any(map(_is_number, rows[i]))
        if is_names and width > 1 and width == widest - 1:  # a column of row names has no name
            return i
        if width == widest:
            # A number here means that the data have begun, under a header that is too short.
            return i if is_names or not _is_number(rows[i][-1]) else head[0]
    return head[0]


def _with_unnamed(names: list[str], body: list[Row], separator: str) -> list[str]:
    """With an empty name added, if every row ends in a separator or starts with its own name."""
    if len(names) == 1 or any(len(row) != len(names) + 1 for row in body if row):
        return names
    if not any(row[-1].strip() for row in body if row):
        return [*names, ""]
    # R writes row names so. With commas, the number 1,5 would look the same.
    if separator != "," and _are_row_names(column([row[0] for row in body if row], ".")):
        return ["", *names]
    return names


def _body(rows: list[Row], first: int, width: int, where: str) -> list[Row]:
    """The rows from `first` on that hold data. All must be of one width."""
    kept: list[Row] = []
    empty = []
    for line, row in enumerate(rows[first:], first + 1):
        if len(row) == width and (row[0].strip() or _filled(row)):
            kept.append(row)
        elif width == 1 and len(row) <= 1:  # a blank line is then a missing value
            kept.append([""])
        elif width == 1 or _filled(row):
            cells = "1 cell" if len(row) == 1 else f"{len(row)} cells"
            raise DataError(
                f"Line {line} of {where} has {cells}, but the header has {width}: {list(row[:8])}."
                " Remove notes around the table, and put quotes round any cell that holds the"
                " separator, as a decimal comma does."
            )
        elif len(row) > 1:
            empty.append(str(line))
    if empty:
        warn(f"Left out the empty rows of {where}, at line {abridged(empty, 5)}.")
    return kept


def _refuse_totals(columns: list[Array], where: str) -> None:
    """A word such as Total in the last row marks a summary, unless rows above have it too."""
    for values in columns:
        if isinstance(last := values[-1], str) and _TOTAL.fullmatch(last):
            if last in values[:-1]:
                return
            raise DataError(f"The last row of {where} is marked {last!r}. Remove that row.")


def _warn_of_totals(columns: list[Array], where: str) -> None:
    """A summary without such a word shows in its numbers, given enough of them to rule out luck."""
    numeric = (np.ma.asarray(x) for x in columns if x.dtype.kind in "if")
    filled = [x.compressed() for x in numeric if x[-1] is not np.ma.masked]
    if sum(map(len, filled)) > 7 and all(map(_ends_in_summary, filled)):
        warn(
            f"The last row of {where} holds the sums or means of those above, and has been read as"
            " data. If it is a summary, remove it."
        )


def _ends_in_summary(values: Array) -> bool:
    above, last = values[:-1], float(values[-1])
    if np.count_nonzero(above) < 3 or not last or not np.isfinite(values).all():
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        total = above.sum(dtype=float)
    # The centre of a design is a mean too, but a round one.
    is_mean = math.isclose(last * len(above), total) and round(last, 1) != last
    return (is_mean or math.isclose(last, total)) and last not in above


def _is_empty(values: Array) -> bool:
    return bool(np.all(getattr(values, "mask", False)))


def _are_row_names(values: Array) -> bool:
    """Rising row numbers, or distinct labels."""
    if values.dtype.kind in "if":
        return bool(values.dtype.kind == "i" and values[0] >= 0 and np.all(np.diff(values) > 0))
    labels = list(map(str, values.tolist()))
    return len(set(labels)) == len(labels) and not any(map(_is_number, labels))


def decimal_mark(cells: Sequence[Row], separator: str) -> str:
    """The marks that some number proves, or the one that the separator implies, if any."""
    text = "\n".join(map("\n".join, cells)).replace(" ", "")
    if "," not in text and separator != ";":
        return "."
    proven = [mark for mark, proof in _PROOF.items() if mark in text and proof.search(text)]
    if not proven:
        return "" if separator == ";" else "."
    return proven[0] if separator == "," else "".join(proven)


def column(cells: Row, decimal: str) -> Array:
    """Numbers, masked where they are missing, or else text with None there."""
    if decimal == ".,":  # either may then group thousands, so the column must prove its point
        decimal = decimal_mark([cells], ";").strip(",")
    if (numbers := _numbers(cells, decimal)) is not None:
        return numbers
    if len(distinct := dict.fromkeys(cells)) < len(cells) / 2:  # as labels are: read each once
        places = {cell: k for k, cell in enumerate(distinct)}
        return column(list(places), decimal)[np.fromiter(map(places.get, cells), int, len(cells))]
    cells = list(map(tidy, cells))
    absent = np.array([cell in MISSING for cell in cells], bool)
    given = [cell for cell in cells if cell not in MISSING]
    if given and all(cell.lower() in TRUTH for cell in given):
        numbers = np.array([TRUTH[cell.lower()] for cell in given])
    elif (numbers := _numbers(given, decimal)) is None:
        return np.where(absent, np.array(None), np.array(cells, object))
    if not absent.any():
        return numbers
    values = np.ma.masked_all(len(cells))
    values[~absent] = numbers
    return values


def _numbers(cells: Row, decimal: str) -> Array | None:
    text = "\0".join(cells)
    if any(mark in text for mark in "_.," if mark != decimal):
        return None
    if "," in text or "\N{MINUS SIGN}" in text:
        cells = text.replace(",", ".").replace("\N{MINUS SIGN}", "-").split("\0")
    for kind in (int, float):
        try:
            return np.fromiter(map(kind, cells), kind, len(cells))
        except (ValueError, OverflowError):
            continue
    return None
