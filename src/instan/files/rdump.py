"""R's dump format, as Stan reads it: `name <- value` for numbers, vectors and arrays."""

import math
import re

import numpy as np

from instan.errors import DataError

Array = np.ndarray

LONGEST_RANGE = 10**8
_WORDS = {"TRUE": 1.0, "FALSE": 0.0, "T": 1.0, "F": 0.0}
_NAME = re.compile(r"""\s*["'`]?([\w.]+)["'`]?\s*(?:<-|=)""")
_ITEM = r"[-+]?\s*[\w.]+(?:(?<=[eE])[-+]\d+)?"
_RANGE = re.compile(rf"\s*({_ITEM}(?:\s*:\s*{_ITEM})?)")
_LIST = re.compile(r"\s*c\s*\(([^()]*)\)")
_ZEROS = re.compile(r"\s*(?:integer|double|numeric)\s*\(\s*(?:(\d{1,8})[lL]?)?\s*\)")
_STRUCTURE = re.compile(r"\s*structure\s*\(")
_DIM = re.compile(r"\s*,\s*(?:\.Dim|dim)\s*=")
_CLOSE = re.compile(r"\s*\)")
_GAP = re.compile(r"[\s;]*")


def parse_dump(text: str, where: str) -> dict[str, Array]:
    """Arrays by name. As in R, a single number is a vector of one. NA is masked."""
    return _Parser(re.sub(r"#.*", "", text), where).assignments()


class _Parser:
    def __init__(self, text: str, where: str) -> None:
        self.text, self.where, self.place = text, where, 0

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.place):
            self.place = found.end()
        return found

    def need(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        if found := self.take(pattern):
            return found
        self.take(_GAP)
        rest = self.text[self.place : self.place + 30].split("\n")[0]
        raise self.fault(f"{rest!r} stands where {what} belongs")

    def fault(self, cause: str) -> DataError:
        line = self.text.count("\n", 0, self.place) + 1
        return DataError(
            f"{self.where} is not an R dump at line {line}: {cause}. It may hold numbers, a:b,"
            " c(...) and structure(c(...), .Dim = c(...)), but no other R code."
        )

    def assignments(self) -> dict[str, Array]:
        values: dict[str, Array] = {}
        while self.take(_GAP) and self.place < len(self.text):
            name = self.need(_NAME, "`name <-`")[1]
            if name in values:
                raise DataError(f"{self.where} gives {name} twice. Keep one.")
            values[name] = self.array() if self.take(_STRUCTURE) else self.vector()
        return values

    def array(self) -> Array:
        cells = self.vector()
        self.need(_DIM, "`, .Dim =`")
        shape = self.vector().tolist()
        self.need(_CLOSE, "`)`")
        whole = all(n is not None and n >= 0 and n.is_integer() for n in shape)
        if not whole or math.prod(shape) != cells.size:
            raise self.fault(f"{cells.size} values do not fill the dimensions {shape}")
        return cells.reshape([int(n) for n in shape], order="F")

    def vector(self) -> Array:
        if zeros := self.take(_ZEROS):
            return np.zeros(int(zeros[1] or 0))
        inside = (self.take(_LIST) or self.need(_RANGE, "a value"))[1]
        items = inside.split(",") if inside.strip() else []
        try:
            return np.array([float(item.rstrip("Ll")) for item in items])
        except ValueError:
            return np.ma.concatenate([self.item("".join(item.split())) for item in items])

    def item(self, text: str) -> Array:
        if text in ("NA", "NA_integer_", "NA_real_"):
            return np.ma.masked_all(1)
        try:
            ends = [_WORDS[x] if x in _WORDS else float(x.rstrip("Ll")) for x in text.split(":", 1)]
        except ValueError:
            raise self.fault(f"{text[:30]!r} is not a number") from None
        if len(ends) == 1:
            return np.array(ends)
        length = ends[1] - ends[0]
        if not abs(length) <= LONGEST_RANGE:
            raise self.fault(f"the range {text} has over {LONGEST_RANGE:,} values")
        return ends[0] + math.copysign(1, length) * np.arange(int(abs(length)) + 1)
