"""Machine code that finds the numbers in JSON arrays and in the cells of a table.

A number is one as JSON spells it. It gets the very double that Python's `float` gives, or NaN
where that is in doubt, about once in 100,000 times.
"""

import functools
import os
from math import nan
from typing import Any

import numpy as np

from instan.backend import Workspace, native
from instan.formats.files import PathLike, reading
from instan.ir.records import Record
from instan.ir.subset import (
    Floats,
    Floats2,
    Ints,
    Ints2,
    bits,
    from_bits,
    routine,
    shift_right,
    wrap,
)

_TAB, _NEWLINE, _RETURN, _SPACE, _QUOTE, _PLUS, _COMMA, _MINUS, _POINT = b'\t\n\r "+,-.'
_ZERO, _OPEN, _CLOSE, _LOWER_E = b"0[]e"
_WHITE = 1 << _SPACE | 1 << _TAB | 1 << _NEWLINE | 1 << _RETURN
_RETURN_NEWLINE = _RETURN | _NEWLINE << 8
_EACH_BYTE = 0x0101010101010101
_TOP_BITS = wrap(_EACH_BYTE << 7)
_SCRAMBLE = 0x2545F4914F6CDD1D
_TENS = 10 ** np.arange(17)
_REACH = 60  # the largest power of ten at hand
_LEADING = -(2**27)  # masks a double's first 26 bits, so that a product of two such is exact
_DOUBT = 2.0**-70  # above the relative error of `_scaled` before it rounds


class Text(Record):
    """Bytes, eight to a word. Zeros follow, at which every scan stops."""

    words: Ints
    size: int
    tens: Ints
    powers: Floats

    def __init__(self, content: bytes = b"", room: int = 0) -> None:
        words = np.zeros(max(len(content), room) // 8 + 5, np.int64)
        self._bytes, self._workspace = words.view(np.uint8), Workspace()
        self._bytes.data[: len(content)] = content
        super().__init__(words=words, size=len(content), tens=_TENS, powers=_powers())

    @classmethod
    def read(cls, path: PathLike) -> "Text":
        with reading(path, "text"), open(path, "rb") as file:
            text = cls(room=(size := os.fstat(file.fileno()).st_size))
            text.size = file.readinto(text._bytes.data[:size])
            rest = file.read()  # a pipe has no size
        return cls(bytes(text.content) + rest) if rest else text

    @property
    def content(self) -> memoryview:
        return self._bytes.data[: self.size]

    def count(self, character: str) -> int:
        blocks = (self._bytes[at : at + 2**17] for at in range(0, self.size, 2**17))
        return sum(int(np.count_nonzero(block == ord(character))) for block in blocks)

    def scan(self, function: Any, *arguments: Any) -> Any:
        return native(function)(self._workspace, self, *arguments)


@functools.cache
def _powers() -> Floats:
    """Each power of ten as its leading bits and then the rest."""
    rows = []
    for exponent in range(-_REACH, _REACH + 1):
        above, below = 10 ** max(exponent, 0), 10 ** max(-exponent, 0)
        top, bottom = (leading := from_bits(bits(above / below) & _LEADING)).as_integer_ratio()
        rows.append((leading, (above * bottom - top * below) / (below * bottom)))
    return np.ravel(rows)


def _byte(words: Ints, at: int) -> int:
    return shift_right(words[at >> 3], 8 * (at & 7)) & 255


def _eight_bytes(words: Ints, at: int) -> int:
    shift = 8 * (at & 7)
    return shift_right(words[at >> 3], shift) | wrap(words[(at >> 3) + 1] << 1 << (63 - shift))


def _below(eight: int, limit: int) -> int:
    """Zero if no byte is below `limit`. Otherwise its lowest bit is in the first that is."""
    return wrap(eight - limit * _EACH_BYTE) & (eight ^ -1) & _TOP_BITS


def _non_digits(eight: int) -> int:
    """The same for bytes that are not digits."""
    x = eight ^ (_ZERO * _EACH_BYTE)
    return (wrap(x + 118 * _EACH_BYTE) | x) & _TOP_BITS


def _first(found: int) -> int:
    """The number of bytes before the lowest bit: 8 if there is none."""
    before = shift_right(wrap((found & -found) - 1), 7) & _EACH_BYTE
    return shift_right(wrap(before * _EACH_BYTE), 56)


def _spelt(eight: int) -> int:
    """The number that eight digits spell. Neighbours merge into pairs, fours and then all."""
    x = shift_right(wrap((eight & 15 * _EACH_BYTE) * (1 + (10 << 8))), 8) & 0x00FF00FF00FF00FF
    x = shift_right(wrap(x * (1 + (100 << 16))), 16) & 0x0000FFFF0000FFFF
    return shift_right(wrap(x * (1 + (10_000 << 32))), 32)


def _leading(eight: int) -> tuple[int, int]:
    """How many digits the bytes start with, and the number that those spell."""
    count = _first(_non_digits(eight))
    return count, _spelt(wrap(eight << (32 - 4 * count) << (32 - 4 * count)))


def _digits(text: Text, at: int) -> tuple[int, int, int]:
    """How many digits start at `at`, up to 16, the number they spell, and the byte after them."""
    eight = _eight_bytes(text.words, at)
    if _non_digits(eight) & 0x8080 == 0x8000:
        return 1, eight & 15, shift_right(eight, 8) & 255
    if _non_digits(eight) != 0:
        count, number = _leading(eight)
        return count, number, shift_right(eight, 8 * count) & 255
    count, number = _leading(_eight_bytes(text.words, at + 8))
    return 8 + count, _spelt(eight) * text.tens[count] + number, _byte(text.words, at + 8 + count)


def _scaled(powers: Floats, head: int, tail: float, exponent: int) -> float:
    """(head + tail) * 10 ** exponent, or NaN if it lies too near the middle of two doubles."""
    place = 2 * (_REACH + min(max(exponent, -_REACH), _REACH))
    power, excess = powers[place], powers[place + 1]
    leading = from_bits(bits(float(head)) & _LEADING)
    exact = leading * power
    rest = leading * excess + (float(head - int(leading)) + tail) * (power + excess)
    low, high = exact + (rest - _DOUBT * exact), exact + (rest + _DOUBT * exact)
    return low if (low == high) & (abs(exponent) < _REACH) else nan


def _number(text: Text, start: int, mark: int) -> tuple[float, int, bool]:
    """A number, its end, and whether it is spelt as an int.

    Without one, or with over 15 digits before the mark, the end is `start`. After 24 decimals it
    ends, whatever follows.
    """
    words, tens, negative = text.words, text.tens, int(_byte(text.words, start) == _MINUS)
    first = start + negative
    length, head, byte = _digits(text, first)
    if length != 1 and (length == 0 or length == 16 or _byte(words, first) == _ZERO):
        return nan, start, False
    at, exponent, tail = first + length, 0, 0.0
    if byte != mark and byte | 32 != _LOWER_E:
        return from_bits(bits(float(head)) | wrap(negative << 63)), at, True
    if byte == mark:
        count, digits, byte = _digits(text, at + 1)
        if count == 0:
            return nan, start, False
        at, head, exponent = at + 1 + count, wrap(head * tens[count] + digits), -count
        more, digits = _leading(_eight_bytes(words, at)) if count == 16 else (0, 0)
        at, tail, byte = at + more, digits / tens[more], _byte(words, at + more)
        # The head must not have overflowed, and must dwarf the rounding of the tail.
        if (length + count > 18) | ((more > 0) & (head < 10**10)):
            tail = nan
    if byte | 32 == _LOWER_E:
        sign = _byte(words, at + 1)
        at += 1 + int((sign == _MINUS) | (sign == _PLUS))
        count, digits = _leading(_eight_bytes(words, at))
        if count == 0:
            return nan, start, False
        at, exponent = at + count, exponent + (-digits if sign == _MINUS else digits)
    size = _scaled(text.powers, head, tail, exponent)
    return from_bits(bits(size) | wrap(negative << 63)), at, False


def _after(words: Ints, at: int, blanks: int) -> tuple[int, int]:
    """The place of the next byte whose bit is not in `blanks`, and that byte."""
    byte = _byte(words, at)
    if byte <= _SPACE:  # a branch, which the processor can foresee
        while byte <= _SPACE and blanks >> byte & 1:
            at += 1
            byte = _byte(words, at)
    return at, byte


class Cells(Record):
    """The numbers of an array in JSON, and where the doubtful ones start."""

    values: Floats
    starts: Ints
    shape: Ints
    counts: Ints  # of the items so far at each depth
    whole: int


@routine()
def scan_array(text: Text, at: int, cells: Cells) -> int:
    """The end of the rectangular array of numbers at `at`, or 0. `shape` must start as zeros."""
    words, values, shape, counts = text.words, cells.values, cells.shape, cells.counts
    depth, rank, all_whole = 0, 0, True
    for cell in range(len(values)):
        at, byte = _after(words, at, _WHITE)
        while byte == _OPEN and depth < len(shape):
            counts[depth] = 0
            depth += 1
            at, byte = _after(words, at + 1, _WHITE)
        rank = depth if cell == 0 else rank
        value, end, whole = _number(text, at, _POINT)
        if end == at or depth != rank or depth == 0:
            break
        if value != value:
            cells.starts[cell] = at
        values[cell] = 0.0 if whole and value == 0.0 else value  # an int has no -0
        all_whole = all_whole and whole
        counts[depth - 1] += 1
        at, byte = _after(words, end, _WHITE)
        while byte == _CLOSE:
            depth -= 1
            if shape[depth] != 0 and shape[depth] != counts[depth]:
                return 0
            shape[depth] = counts[depth]
            if depth == 0:
                cells.whole = int(all_whole)
                return at + 1
            counts[depth - 1] += 1
            at, byte = _after(words, at + 1, _WHITE)
        if byte != _COMMA:
            break
        at += 1
    return 0


def _number_in_cell(text: Text, start: int, mark: int) -> tuple[float, int, bool]:
    """`_number`, after any spaces and within any quotes."""
    at, byte = _after(text.words, start, 1 << _SPACE)
    value, end, whole = _number(text, at + int(byte == _QUOTE), mark)
    if byte != _QUOTE:
        return value, end, whole
    return (value, end + 1, whole) if _byte(text.words, end) == _QUOTE else (nan, start, False)


def _end_of_cell(words: Ints, at: int, separator: int) -> int:
    eight = _eight_bytes(words, at)
    at += _first(_below(eight, _QUOTE + 1) | _below(eight ^ (separator * _EACH_BYTE), 1))
    quoted, byte = False, _byte(words, at)
    if (byte != separator) & (byte != _NEWLINE):
        while byte != 0 and byte != _NEWLINE and byte != _RETURN and (quoted or byte != separator):
            at, quoted = at + 1, quoted != (byte == _QUOTE)
            byte = _byte(words, at)
    return at


def _piece(words: Ints, at: int, end: int) -> int:
    """The next eight bytes, with zeros for those from `end` on."""
    return _eight_bytes(words, at) & shift_right(-1, 8 * max(8 - (end - at), 0))


def _same(words: Ints, start: int, end: int, other: int) -> bool:
    differences = 0
    for k in range(0, end - start, 8):
        differences |= _piece(words, start + k, end) ^ _piece(words, other + k, other + end - start)
    return differences == 0


# What a column has. The caller sets TEXT for one in which no number is to be read.
INTS, REALS, WORDS, TEXT = 1, 2, 4, 8
NAN_BITS = 0x7FF8 << 48


class Columns(Record):
    """The cells of a table. One that is not a sure number is a word.

    In `values`, a word is a NaN whose low bits count the distinct words of its column before it.
    """

    separator: int
    mark: int
    values: Floats2  # a row for each column
    has: Ints
    distinct: Ints  # the number of words in each column
    spans: Ints2  # the column, start, end and number of each word
    slots: Ints  # a hash table, of a power of two, of rows of `spans` counted from 1
    used: int  # rows of `spans`
    last: int  # where the last row starts


def _code(words: Ints, table: Columns, column: int, start: int, end: int) -> int:
    spans, slots, key = table.spans, table.slots, column
    for at in range(start, end, 8):
        key = wrap((key ^ shift_right(key, 32) ^ _piece(words, at, end)) * _SCRAMBLE)
    slot = shift_right(wrap((key ^ shift_right(key, 32)) * _SCRAMBLE), 24) & (len(slots) - 1)
    while slots[slot] != 0:
        known = spans[slots[slot] - 1]
        alike = (known[0] == column) & (known[2] - known[1] == end - start)
        if alike and _same(words, start, end, known[1]):
            return known[3]
        slot = (slot + 1) & (len(slots) - 1)
    new = spans[table.used]
    new[0], new[1], new[2], new[3] = column, start, end, table.distinct[column]
    table.used += 1
    table.distinct[column] += 1
    slots[slot] = table.used
    return new[3]


@routine()
def scan_table(text: Text, at: int, table: Columns) -> bool:
    """Whether the text from `at` on is just so many rows of so many cells, and its words fit."""
    words, values, has, separator = text.words, table.values, table.has, table.separator
    width, rows = values.shape
    for row in range(rows):
        table.last = at
        for column in range(width):
            start, ending = at, separator if column < width - 1 else _NEWLINE
            value, at, whole = _number_in_cell(text, start, table.mark)
            end = at if _byte(words, at) == ending else _end_of_cell(words, at, separator)
            if (end == at) & (value == value) & (has[column] < TEXT):
                values[column, row] = value
                has[column] |= INTS if whole else REALS
            elif table.used == len(table.spans):
                return False
            else:
                values[column, row] = from_bits(NAN_BITS | _code(words, table, column, start, end))
                has[column] |= WORDS
            if _byte(words, end) != ending:
                if (ending != _NEWLINE) | (_eight_bytes(words, end) & 0xFFFF != _RETURN_NEWLINE):
                    return end == text.size and column == width - 1 and row == rows - 1
                end += 1
            at = end + 1
    return at == text.size
