"""What a report is made of. Every string in a block is plain text, whatever it looks like."""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import Any, NamedTuple

from instan.views.reports.notation import Statement

DPI = 150


class Heading(NamedTuple):
    text: str
    level: int  # 1 is the title


class Paragraph(NamedTuple):
    text: str


class Code(NamedTuple):
    text: str
    language: str = ""


class Notation(NamedTuple):
    statements: Sequence[Statement]


class Grid(NamedTuple):
    """A table. The first row holds the headings, and the first column the rows' names."""

    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()


class Verdict(NamedTuple):
    text: str
    findings: Sequence[str]
    tone: str  # good, mixed or bad


class Picture(NamedTuple):
    png: bytes
    inches: float  # its width
    caption: str

    @classmethod
    def of(cls, figure: Any, caption: str = "") -> Picture:
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=DPI, facecolor="white")
        return cls(buffer.getvalue(), float(figure.get_figwidth()), caption)


Block = Heading | Paragraph | Code | Notation | Grid | Verdict | Picture
