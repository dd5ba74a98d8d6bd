"""Parsed formulas, and the messages that point into them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from instan.compiler.stan.diagnostics import Diagnostic, closest, shortened
from instan.errors import InstanError, ProgramError, warn


class Span(NamedTuple):
    """The characters of `source` from `start` up to `end`."""

    source: str = ""
    start: int = 0
    end: int = 0

    @property
    def text(self) -> str:
        return " ".join(self.source[self.start : self.end].split())

    @property
    def line(self) -> int:
        return self.source.count("\n", 0, self.start) + 1

    def point(self, message: str, severity: str = "error") -> Diagnostic:
        """The message, below the line with these characters marked."""
        column = self.start - self.source.rfind("\n", 0, self.start)
        excerpt = self.source[self.start - column + 1 :].split("\n")[0].rstrip("\r")
        ends = self.line, column, self.line, min(column + self.end - self.start, len(excerpt) + 1)
        return Diagnostic(severity, "formula", message, "", None, *ends, excerpt)


def unplaced(severity: str, message: str) -> Diagnostic:
    return Diagnostic(severity, "formula", message.strip(), "", None, 1, 1, 1, 1, "")


def error_at(places: list[Diagnostic], kind: type[InstanError] = ProgramError) -> InstanError:
    error = kind("\n\n".join(map(str, places)))
    error.diagnostics = places
    return error


@dataclass(frozen=True, eq=False)
class Node:
    """An expression. As in R, an operator is a call.

    The kinds are number, text, name, call, index (the base, then its subscripts; the value is the
    bracket), named (an argument), empty (a subscript), member (`d$x`), outcome (`!Y`) and loop (the
    index of the loop over rows, "0", or of one inside it).
    """

    kind: str
    value: str = ""
    args: tuple[Node, ...] = ()
    span: Span = Span()

    def fault(self, message: str, kind: type[InstanError] = ProgramError) -> InstanError:
        return error_at([self.span.point(message)], kind)

    def warn(self, message: str) -> None:
        place = self.span.point(message, "warning")
        warn(f"\n{place}", place)

    @property
    def quoted(self) -> str:
        return f"`{shortened(self.span.text)}`"

    def calls(self, *names: str) -> bool:
        return self.kind == "call" and self.value in names

    def make(self, kind: str, value: object = "", *args: Node) -> Node:
        """A new node, for whose faults this one answers."""
        return Node(kind, str(value), args, self.span)

    def into(self, function: str, *others: Node) -> Node:
        return self.make("call", function, self, *others)

    def at(self, *subscripts: Node) -> Node:
        return self.make("index", "[", self, *subscripts) if subscripts else self

    def walk(self) -> Iterator[Node]:
        waiting = [self]
        while waiting:
            yield (node := waiting.pop())
            waiting += reversed(node.args)

    def rewrite(self, rule: Callable[[Node], Node | None]) -> Node:
        """Apply a rule from the top down. What it returns is not looked into."""
        if found := rule(self):
            return found
        return Node(self.kind, self.value, tuple([a.rewrite(rule) for a in self.args]), self.span)

    @property
    def names(self) -> list[str]:
        return [node.value for node in self.walk() if node.kind == "name"]

    @property
    def constant(self) -> float | None:
        """The value of a literal, with its sign."""
        if self.calls("-") and len(self.args) == 1 and self.args[0].kind == "number":
            return -float(self.args[0].value)
        return float(self.value) if self.kind == "number" else None


def substitution(values: Mapping[str, Node]) -> Callable[[Node], Node | None]:
    return lambda node: values.get(node.value) if node.kind == "name" else None


def renaming(names: Mapping[str, str]) -> Callable[[Node], Node | None]:
    def rule(node: Node) -> Node | None:
        known = node.kind == "name" and node.value in names
        return replace(node, value=names[node.value]) if known else None

    return rule


@dataclass(frozen=True, eq=False)
class Line:
    """`block> type: left | condition arrow right`. A `~` with an empty right is a flat prior."""

    left: Node
    arrow: str
    right: Node
    block: str = ""
    type: Node | None = None  # a call, such as matrix(2, 3)
    condition: Node | None = None
    text: str = ""
    gathers: bool = False  # the left's subscripts are read row by row, and declare nothing

    @property
    def number(self) -> int:
        return self.left.span.line

    @property
    def subject(self) -> Node:
        """The left without its subscripts."""
        return self.left.args[0] if self.left.kind == "index" else self.left

    @property
    def subscripts(self) -> tuple[Node, ...]:
        return self.left.args[1:] if self.left.kind == "index" else ()

    @property
    def members(self) -> tuple[Node, ...]:
        """The names that the line is about."""
        return self.subject.args if self.subject.kind == "call" else (self.subject,)

    @property
    def skips(self) -> bool:
        """Whether it takes the rows of its condition away from its subject's other lines."""
        return self.arrow == "~" and self.right.calls("skip")

    @property
    def inputs(self) -> list[Node]:
        """The expressions that it reads for their values."""
        optional = [self.condition] if self.condition else []
        return [self.right, *optional, *(self.subscripts if self.gathers else ())]

    def walk(self) -> Iterator[Node]:
        for part in (self.type, self.left, self.condition, self.right):
            yield from part.walk() if part else ()

    def rewrite(self, rule: Callable[[Node], Node | None]) -> Line:
        parts = {name: getattr(self, name) for name in ("type", "left", "condition", "right")}
        return replace(self, **{name: part.rewrite(rule) for name, part in parts.items() if part})


def suggestion(word: str, known: Iterable[str]) -> str:
    """A question that names the nearest known word, if any is near."""
    near = closest(word.strip(), (name for name in known if name != word), cutoff=0.75)
    return f" Did you mean `{near}`?" if near else ""
