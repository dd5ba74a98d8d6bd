"""Regular tables, read in machine code.

A result counts only where `grid` would give the same. For anything else these functions return
None, and the careful reader decides and words the error.
"""

import csv
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from instan.formats import grid, scanner

Array = np.ndarray
Repeat = Callable[[Array, Array], Any]

_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?([^\r\n\0]+)\r?\n")
_SAMPLE = re.compile(rb"(?:.*\n){0,50}")


class _Irregular(Exception):
    """The table is one for the careful reader."""


class _Cells:
    """The cells from `start` on. `values` has a row for each column, with NaN for each word."""

    def __init__(
        self, text: scanner.Text, start: int, has: Array, separator: str, mark: str
    ) -> None:
        content, width = text.content, len(has)
        rows = text.count("\n") - (start > 0) + (content[-1:] != b"\n")
        if not 0 < rows * width <= len(content) + 1:
            raise _Irregular
        room = min(width * rows + 1, max(2 * rows, 2**20))  # for distinct words
        table = scanner.Columns(
            separator=ord(separator),
            mark=ord(mark) if mark else -1,
            values=np.empty((width, rows)),
            has=has,
            distinct=np.zeros(width, np.int64),
            spans=np.empty((room, 4), np.int64),
            slots=np.zeros(2 << room.bit_length(), np.int64),
        )
        if not text.scan(scanner.scan_table, start, table):
            raise _Irregular
        self.values, self.has, self.mark = table.values, has.tolist(), mark
        [self.last] = _split([bytes(content[table.last :])], separator)
        self.words: list[list[str]] = [[] for _ in range(width)]
        spans = table.spans[: table.used].tolist()
        spelt = _split([bytes(content[first:end]) for _, first, end, _ in spans], separator)
        for (column, *_), cells in zip(spans, spelt, strict=True):
            if len(cells) > 1:  # as a quote inside a cell can make it
                raise _Irregular
            self.words[column].append("".join(cells))

    def column(self, k: int, repeat: Repeat) -> Any:
        """What `grid.column` makes of a column. None if it is text, but numbers were read in it."""
        values, has, words = self.values[k], self.has[k], self.words[k]
        kind = float if has & scanner.REALS else int
        if not words:
            return values.astype(kind, copy=False)
        read = grid.column(words, self.mark)
        if not has & (scanner.INTS | scanner.REALS):
            return repeat(read, _codes(values))
        if read.dtype == object or any(word.strip().lower() in grid.TRUTH for word in words):
            return None
        # The words are missing values, or numbers in another spelling.
        worded = np.isnan(values)
        merged = np.where(worded, 0, values).astype(np.result_type(kind, read), copy=False)
        merged = np.ma.array(merged) if hasattr(read, "mask") else merged
        merged[worded] = read[_codes(values[worded])]
        return merged

    def counts_rows(self) -> bool:
        """Whether the first column holds rising row numbers."""
        first, whole = self.values[0], self.has[0] == scanner.INTS
        return whole and not np.signbit(first[0]) and bool((np.diff(first) > 0).all())


def _codes(words: Array) -> Array:
    return words.view(np.int64) - scanner.NAN_BITS


def _split(lines: list[bytes], separator: str) -> list[list[str]]:
    try:
        rows = list(grid.reader(map(bytes.decode, lines), separator, strict=True))
    except (UnicodeError, csv.Error):
        raise _Irregular from None
    if len(rows) != len(lines):
        raise _Irregular
    return rows


def matrix(lines: list[str]) -> Array | None:
    """Lines of numbers between commas."""
    try:
        has = np.zeros(lines[0].count(",") + 1, np.int64)
        cells = _Cells(scanner.Text("\n".join(lines).encode()), 0, has, ",", ".")
        for values, words in zip(cells.values, cells.words, strict=True):
            if words:
                worded = np.isnan(values)
                values[worded] = np.array(words, float)[_codes(values[worded])]
    except (_Irregular, ValueError):
        return None
    return cells.values.T


def columns(
    text: scanner.Text, separator: str | None, decimal: str | None, repeat: Repeat = np.take
) -> list[tuple[str, Any]] | None:
    """The table in UTF-8 under a first line of names.

    `repeat` makes a column from its distinct values and the position of each cell's among those.
    """
    try:
        return _columns(text, separator, decimal, repeat)
    except _Irregular:
        return None


def _columns(
    text: scanner.Text, separator: str | None, decimal: str | None, repeat: Repeat
) -> list[tuple[str, Any]]:
    if not (header := _HEADER.match(text.content)):
        raise _Irregular
    # If every row has as many cells as the header, no later separator can do better.
    separator = separator or next((x for x in grid.SEPARATORS if x.encode() in header[1]), " ")
    if separator not in {*"\t;,|"} or decimal not in (None, ".", ",") or decimal == separator:
        raise _Irregular
    names = [name.strip() for name in _split([header[1]], separator)[0]]
    numbered = len(names) > 2 and not names[0]  # as pandas and R write a table
    named = names[numbered:]
    if len(names) < 2 or names[0].startswith("#") or not grid.is_plain_header(named):
        raise _Irregular
    sample = []
    if separator != "," and (lines := _SAMPLE.match(text.content, header.end())):
        sample = _split(lines[0].splitlines(), separator)
    mark = decimal or grid.decimal_mark(sample, separator)
    has = np.zeros(len(names), np.int64)
    cells = _Cells(text, header.end(), has, separator, mark)
    if all(cells.words) and np.isnan(cells.values).all(axis=0).any():
        raise _Irregular  # a row without a number, which may be blank
    found = [cells.column(k, repeat) for k in range(len(names))]
    if any(texts := [each is None for each in found]):
        cells = _Cells(text, header.end(), scanner.TEXT * np.array(texts), separator, mark)
        found = [cells.column(k, repeat) for k in range(len(names))]
    if (
        grid.total_in(cells.last)
        or mark != (decimal or grid.decimal_mark([*sample, *cells.words], separator))
        or (numbered and not cells.counts_rows())
    ):
        raise _Irregular
    return list(zip(named, found[numbered:], strict=True))
