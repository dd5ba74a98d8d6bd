"""Find the table in a CSV file or a sheet: its separator, its header and its numbers."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from instan.errors import DataError, warn
from instan.files.labels import tidy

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


def find_columns(
    rows: list[Row], where: str, header: bool, decimal: str | None, separator: str = ""
) -> list[tuple[str, Array]]:
    """Each column's name and values. An empty `separator` stands for a sheet."""
    while rows and not _filled(rows[-1]):
        rows.pop()
    if not rows:
        raise DataError(f"{where} is empty.")
    first = _first_row(rows) if header else next(i for i, row in enumerate(rows) if _filled(row))
    if header:
        names, first = [cell.strip() for cell in rows[first]], first + 1
        if all(_is_number(name) or name in MISSING for name in names):
            raise DataError(
                f"Line {first} of {where} holds numbers where the columns' names belong. Add a"
                " line of names, or use instan.read_table(path, header=False)."
            )
    else:
        names = [f"V{i + 1}" for i in range(len(rows[first]))]
    names, body = _body(names, rows, first, where, separator)
    if not body:
        raise DataError(f"{where} has a line of names, but no rows.")
    flat = list(itertools.chain.from_iterable(body))
    cells = [flat[i :: len(names)] for i in range(len(names))]
    if decimal is None:
        decimal = decimal_mark(cells, separator)
    marks = [decimal] * len(cells)
    if decimal == ".,":  # a point may then group thousands, in a column that does not prove it
        marks = [decimal_mark([each], ";").strip(",") for each in cells]
    columns = list(zip(names, map(column, cells, marks), strict=True))
    # Nameless columns are margins if empty, and row names if they come first.
    return [
        (name or f"V{i + 1}", values)
        for i, (name, values) in enumerate(columns)
        if name or (any(map(str.strip, cells[i])) and not (i == 0 and _row_names(cells[0])))
    ]


def header_of(rows: list[Row]) -> list[str]:
    """The names that `find_columns` would take, whatever is wrong below them."""
    return [cell.strip() for cell in rows[_first_row(rows)] if cell.strip()] if rows else []


def _first_row(rows: list[Row]) -> int:
    """The header is the fullest line before the first with a number; titles have fewer cells."""
    if _filled(rows[0]) == max(map(len, rows)) and not rows[0][0].startswith("# "):
        return 0
    filled = (i for i, row in enumerate(rows) if _filled(row) and not row[0].startswith("# "))
    head = list(itertools.islice(filled, 50)) or [0]
    widest = max(_filled(rows[i]) for i in head)
    for i in head:
        if _filled(rows[i]) == widest or (
            1 < _filled(rows[i]) >= widest - 1 and _is_names(rows[i])
        ):
            # Numbers here mean that the data have begun, under a header that is too short.
            return i if _is_names(rows[i]) or not _is_number(rows[i][-1]) else head[0]
    return head[0]


def _is_names(row: Row) -> bool:
    return not any(map(_is_number, row))


def _body(
    names: list[str], rows: list[Row], first: int, where: str, separator: str
) -> tuple[list[str], list[Row]]:
    """The rows under the header, all of one width."""
    body = rows[first:]
    if len(names) == 1:  # where a blank line is a missing value
        body = [row or [""] for row in body]
    elif body and all(len(row) == len(names) + 1 for row in body if row):
        if not any(row[-1].strip() for row in body if row):
            names = [*names, ""]
        elif separator != "," and _row_names([row[0] for row in body if row]):
            names = ["", *names]  # as R writes them; with commas, 1,5 would look the same
    kept, blank = [], []
    for line, row in enumerate(body, first + 1):
        if len(row) == len(names) and row[0].strip():
            kept.append(row)
        elif len(names) > 1 and not "".join(row).strip():
            blank += [line] if len(row) > 1 else []
        elif len(row) == len(names):
            kept.append(row)
        else:
            raise DataError(
                f"Line {line} of {where} has {len(row)} cell{'s' * (len(row) > 1)}, but the header"
                f" has {len(names)}: {list(row[:8])}. Remove notes around the table, and put quotes"
                " round any cell that holds the separator, as a decimal comma does."
            )
    if blank:
        shown = ", ".join(map(str, blank[:5])) + ", ..." * (len(blank) > 5)
        message = f"Left out the empty rows of {where}, at line {shown}."
        warn(message)
    if kept and (total := next(filter(_TOTAL.fullmatch, map(str.strip, kept[-1])), None)):
        place = [cell.strip() for cell in kept[-1]].index(total)
        if not any(row[place].strip() == total for row in kept[:-1]):
            raise DataError(f"The last row of {where} is marked {total!r}. Remove that row.")
    return names, kept


def _row_names(cells: Row) -> bool:
    """Distinct labels, or rising row numbers."""
    if all(cell.isdecimal() for cell in cells):
        return all(int(a) < int(b) for a, b in itertools.pairwise(cells))
    return len(set(cells)) == len(cells) and not any(map(_is_number, cells))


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
