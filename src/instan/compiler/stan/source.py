"""Program text, and places in it."""

from __future__ import annotations

import bisect
import functools
import re


class Source:
    """The text of one file, or of a program given as a string, whose `path` is None."""

    def __init__(self, text: str, path: str | None = None) -> None:
        self.text = text
        self.path = path
        # For generated text, the line of the user's text that each of its lines comes from.
        self.origins: tuple[int, ...] = ()

    @functools.cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    @functools.cached_property
    def _lines(self) -> list[str]:
        return [line.rstrip("\r") for line in self.text.split("\n")]

    def locate(self, offset: int) -> tuple[int, int]:
        """The line and column of a character, both from 1."""
        line = bisect.bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def line(self, number: int) -> str:
        return self._lines[number - 1]


class Span:
    """The characters of a source from `start` up to `end`."""

    __slots__ = ("end", "source", "start")

    def __init__(self, source: Source, start: int, end: int) -> None:
        self.source = source
        self.start = start
        self.end = end

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def line(self) -> int:
        line = self.source.locate(self.start)[0]
        return self.source.origins[line - 1] if self.source.origins else line

    @property
    def column(self) -> int:
        return self.source.locate(self.start)[1]

    def to(self, last: Span) -> Span:
        """From here to the end of `last`, if that is in the same file."""
        return Span(self.source, self.start, last.end) if last.source is self.source else self

    def __repr__(self) -> str:
        return f"<{self.line}:{self.column} {self.text!r}>"
