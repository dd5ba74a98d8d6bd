"""What a report is made of. Every string in a block is plain text, but a `Marked` source."""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from instan.results import verdict
from instan.results.display.digits import endings
from instan.results.display.frames import Table
from instan.views.reports.notation import Statement
from instan.views.reports.prose import Prose, dedented, parsed

DPI = 150
_MOST_ROWS = 500  # of a user's table


class Heading(NamedTuple):
    text: str
    level: int  # 1 is the title


class Paragraph(NamedTuple):
    text: str


class Marked(NamedTuple):
    source: str
    tree: Prose

    @classmethod
    def of(cls, markdown: str) -> Marked:
        return cls(source := dedented(markdown), parsed(source))


class Code(NamedTuple):
    text: str
    language: str = ""


class Notation(NamedTuple):
    statements: Sequence[Statement]


class Grid(NamedTuple):
    """A table. The first row holds the headings, and the first column the rows' names."""

    rows: Sequence[Sequence[str]]
    notes: Sequence[str]
    blanks: Sequence[Sequence[str]]  # after each cell, so that decimal points line up

    @classmethod
    def of(cls, frame: pd.DataFrame, *notes: str) -> Grid:
        table = frame if isinstance(frame, Table) else Table.of(frame)
        cut = [f"The first {_MOST_ROWS} of {len(table):,} rows."] * (len(table) > _MOST_ROWS)
        rows = table.iloc[:_MOST_ROWS].rows()
        blanks = zip(*(endings(column) for column in zip(*rows[1:], strict=True)), strict=True)
        return cls(rows, [*table.notes, *notes, *cut], list(blanks))


class Verdict(NamedTuple):
    text: str
    findings: Sequence[str]
    tone: str  # good, mixed or bad

    @classmethod
    def of(cls, found: verdict.Verdict) -> Verdict:
        tone = "bad" if not found.trusted else "mixed" if found.findings else "good"
        return cls(found.heading, [each.text for each in found.findings], tone)


class Picture(NamedTuple):
    png: bytes
    inches: float  # its width
    caption: str

    @classmethod
    def of(cls, figure: Any, caption: str = "") -> Picture:
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=DPI, facecolor="white")
        return cls(buffer.getvalue(), float(figure.get_figwidth()), caption)


Block = Heading | Paragraph | Marked | Code | Notation | Grid | Verdict | Picture
