"""Messages about a program: how they are gathered and how they print."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, NoReturn

from instan.compiler.stan import limits
from instan.compiler.stan.source import Span
from instan.errors import ProgramError

_WIDTH = 100  # of an excerpt
_LONGEST = 2_000  # of a message, which may spell out a huge type


class Diagnostic(NamedTuple):
    """One message. Lines and columns count from 1, and the end is just past the last character.

    An "error" stops the program from compiling. A "warning" marks what compiles but is unlikely to
    be meant, and a "note" old syntax. `sure` is off for the warnings that are often harmless.
    """

    severity: str
    code: str
    message: str
    fix: str
    path: str | None
    line: int
    column: int
    end_line: int
    end_column: int
    excerpt: str
    sure: bool = True

    def __str__(self) -> str:
        place = f"line {self.line}, column {self.column}"
        place = f"in {self.path}, {place}" if self.path else f"at {place}"
        start = self.column - 1
        end = self.end_column - 1 if self.end_line == self.line else len(self.excerpt)
        cut = max(0, start - _WIDTH // 2) if end > _WIDTH else 0
        shown = self.excerpt[cut : cut + _WIDTH].replace("\t", " ")
        carets = "^" * max(1, min(end, cut + _WIDTH) - start)
        lines = [
            f"{self.severity.capitalize()} {place}:",
            f"{self.line:5} | {shown}",
            f"{'':5} | {' ' * (start - cut)}{carets}",
            *(f"  {line}" for line in f"{self.message}\n{self.fix}".splitlines()),
        ]
        return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(f"\n{self}\n")  # in a notebook, mostly as one of a list


def render(diagnostics: Sequence[Diagnostic]) -> str:
    """The messages as text, with a count if there are several."""
    text = "\n\n".join(map(str, diagnostics))
    if len(diagnostics) < 2:
        return text
    counts = Counter(diagnostic.severity for diagnostic in diagnostics)
    kinds = [counted(counts[kind], kind) for kind in ("error", "warning", "note") if counts[kind]]
    return f"{text}\n\n{listed(kinds)}."


class Faults(ProgramError):
    """A program with errors. `diagnostics` holds them, with its warnings and notes."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        super().__init__(diagnostics)
        self.diagnostics = list(diagnostics)

    def __str__(self) -> str:
        return render([diagnostic for diagnostic in self.diagnostics if diagnostic.sure])


class GiveUp(Exception):
    """A limit was passed, so reading stops with what has been reported."""


class Report:
    """The messages of one run.

    `excused` holds the names in text that could not be parsed. That text may have declared, set or
    read them, so nothing more is said about them. `muted` holds the codes of the messages that
    an earlier error has made unreliable.
    """

    def __init__(self) -> None:
        self.diagnostics: list[Diagnostic] = []
        self.errors = 0
        self.excused: set[str] = set()
        self.muted: set[str] = set()
        self._said: set[object] = set()

    def error(self, code: str, span: Span, message: str, fix: str = "") -> None:
        self.errors += self._add("error", code, span, message, fix)
        if self.errors >= limits.ERRORS:
            self.refuse(span, f"Checking stopped here, after {limits.ERRORS} errors.")

    def warn(self, code: str, span: Span, message: str, fix: str = "", sure: bool = True) -> None:
        if len(self.diagnostics) < limits.MESSAGES:
            self._add("warning", code, span, message, fix, sure)

    def old(self, span: Span, what: str, today: str) -> None:
        """Note a kind of old syntax, the first time that it is met."""
        if self.first(what):
            message = f"{what} is old syntax. instan reads it, but Stan no longer does."
            self._add("note", "old-syntax", span, message, f"Today's form is `{today}`.")

    def refuse(self, span: Span, message: str, fix: str = "") -> NoReturn:
        self.errors += self._add("error", "limit", span, message, fix)
        raise GiveUp

    def extend(self, code: str, hint: str) -> bool:
        """Add a line to the fix of the first message with this code, if there is one."""
        for k, diagnostic in enumerate(self.diagnostics):
            if diagnostic.code == code:
                self.diagnostics[k] = diagnostic._replace(fix=f"{diagnostic.fix}\n{hint}")
                return True
        return False

    def first(self, *subject: object) -> bool:
        """Whether this is the first time that a subject comes up."""
        known = subject in self._said
        self._said.add(subject)
        return not known

    def in_order(self) -> list[Diagnostic]:
        files = list(dict.fromkeys(d.path for d in self.diagnostics))
        return sorted(
            self.diagnostics,
            key=lambda d: (d.code == "limit", files.index(d.path), d.line, d.column),
        )

    def _add(
        self, severity: str, code: str, span: Span, message: str, fix: str, sure: bool = True
    ) -> bool:
        source = span.source
        if code in self.muted or not self.first(severity, code, source.path, span.start):
            return False
        start, end = source.locate(span.start), source.locate(max(span.start, span.end))
        excerpt, message, fix = source.line(start[0]), message[:_LONGEST], fix[:_LONGEST]
        self.diagnostics.append(
            Diagnostic(severity, code, message, fix, source.path, *start, *end, excerpt, sure)
        )
        return True


def quoted(span: Span) -> str:
    """Some of the user's text, on one line, to stand in a sentence."""
    return f"`{brief(span)}`"


def brief(span: Span) -> str:
    return shortened(span.source.text[span.start : min(span.end, span.start + 200)])


def shortened(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= 60 else text[:57] + "..."


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def listed(items: Iterable[str], last: str = "and") -> str:
    *rest, final = items
    return f"{', '.join(rest)} {last} {final}" if rest else final


def closest(word: str, known: Iterable[str], cutoff: float | None = None) -> str | None:
    """The known word that this one is likely a misspelling of."""
    import difflib  # only a program with faults pays for it

    folded = {name.lower(): name for name in known}
    cutoff = cutoff or (0.65 if len(word) < 3 else 0.72)
    near = difflib.get_close_matches(word.lower()[:60], folded, 1, cutoff)
    return folded[near[0]] if near else None
