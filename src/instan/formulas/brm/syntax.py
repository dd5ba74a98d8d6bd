"""R's syntax as brms calls use it: formulas are expressions, and calls match their arguments."""

from __future__ import annotations

import re
from dataclasses import replace

from instan.compiler.stan.diagnostics import listed
from instan.compiler.stan.limits import CHARACTERS
from instan.errors import InstanError, ProgramError
from instan.formulas.parser import Parser
from instan.formulas.tree import Node, suggestion

_IN_PYTHON = "Compute the column in Python, and write its name."
# How brms spells the signs in a coefficient's name.
_SPELLING = dict.fromkeys("()[],\"'?`", "") | {"+": "P", "-": "M", "*": "MU", "/": "D"}
_SPELLING |= {"^": "E", "=": "EQ"}
_IDLE = ("library", "require", "summary", "print", "plot")  # a script's lines that change no model
_MOST_NODES = 100_000  # since a name that is assigned may be used many times


class _Parser(Parser):
    binary = {**Parser.binary, "~": 0.5, "||": 1, "%in%": 7}
    same = {"**": "^", "&&": "&"}
    long_sums = "For all the other columns of the data, write `y ~ .`"
    general_r = dict.fromkeys(Parser.general_r, _IN_PYTHON) | {
        "if": "Write `ifelse(condition, yes, no)`.",
        "%>%": "Prepare the data in Python, and write `data = d`.",
    }

    def atom(self) -> Node:
        start = self.tokens[self.place].start
        if self.accept("~"):
            right = self.expression(self.binary["~"])
            return self.node(start, "call", "~", right)
        if (self.peek(1), self.peek(2)) == (":", ":"):  # a package counts only in a term's name
            self.place += 3
            node = super().atom()
            return self.node(start, node.kind, node.value, *node.args)
        node = super().atom()
        if node.kind == "name" == self.tokens[self.place].kind and not self.on_new_line():
            spaced = f"{node.value} {self.peek()}"
            self.fail(f"An operator is missing. For one name, write `{spaced}`, with backticks.")
        if node.kind == "name" and self.accept("$"):
            column = word(super().atom())
            return self.node(start, "member", column, node)
        return node

    def accept(self, *texts: str) -> bool:
        if (
            texts == (",",) == (self.peek(),) and self.peek(1) == ")"
        ):  # left after the last argument
            self.place += 1
        return super().accept(*texts)

    def script(self) -> Node:
        """One expression, after any assignments that it uses."""
        known: dict[str, Node] = {}

        def meaning(node: Node) -> Node | None:
            if node.calls("~"):  # whose names are columns
                return node
            return known.get(node.value) if node.kind == "name" else None

        model = None
        while self.peek() or not model:
            name = self.take().text if self.peek(1) in ("<-", "=") else ""
            self.place += bool(name)
            value = known[name] = self.expression().rewrite(meaning)
            if any(count > _MOST_NODES for count, _ in enumerate(value.walk())):
                raise value.fault(f"A model may have up to {_MOST_NODES:,} parts.")
            is_over = self.accept(";") or self.on_new_line() or not self.peek()
            if not is_over or not (name or value.calls("brm", *_IDLE) or not self.peek()):
                self.unexpected("an operator such as `+`, or the end")
            if not value.calls(*_IDLE):
                if model and model.calls("brm"):
                    raise value.fault("Paste one call of `brm` at a time, with nothing after it.")
                model = value
        return model


def read(text: str) -> Node:
    if len(text) > CHARACTERS:
        raise ProgramError(f"A model may have up to {CHARACTERS:,} characters.")
    return _Parser(text.removeprefix("\ufeff")).script()


def is_regression(text: str) -> bool:
    """Whether a file holds a call of brms or one formula. The book's models need several lines."""
    bare = re.sub(r"(?s:/\*.*?\*/)|(?://|#).*", "", text)
    is_call = re.search(r"\b(brm|bf|mvbf|brmsformula)\s*\(", bare)
    is_single = bare.count("~") == 1 and not re.search(r"<-|alist|~\s*d\w+\(", bare)
    return "{" not in bare and bool(is_call or is_single)


def source_of(node: Node) -> str:
    """The text that reads as the node."""
    if node.kind == "name":
        return (
            node.value if re.fullmatch(r"(?:[^\W\d]|\.)[\w.]*", node.value) else f"`{node.value}`"
        )
    source, start, end = node.span
    return " ".join(re.sub(r"""("[^"]*"|'[^']*'|`[^`]*`)|#.*""", r"\1", source[start:end]).split())


def key(node: Node) -> str:
    """The same for expressions that differ only in spaces and quotes."""
    inside = ",".join(map(key, node.args))
    return f"{node.kind} {node.value!r}({inside})"


def renamed(text: str) -> str:
    return "".join(text.split()).replace("**", "^").translate(str.maketrans(_SPELLING))


def label(node: Node) -> str:
    """As it appears in a coefficient's name: `I(x^2)` is IxE2."""
    return renamed(source_of(node))


def plain_name(text: str) -> str:
    """As a response or a category appears in a parameter's name."""
    return re.sub(r"[\W_]", "", text)


def split(node: Node, sign: str = "+") -> list[Node]:
    """The operands of a chain of one operator."""
    found: list[Node] = []
    while node.calls(sign) and len(node.args) == 2:
        found += reversed(split(node.args[1], sign))
        node = node.args[0]
    return [node, *reversed(found)]


def word(node: Node) -> str:
    """A name, with or without quotes."""
    if node.kind not in ("name", "text", "number"):
        raise node.fault(f"A name belongs here, not {node.quoted}.")
    return node.value


def choice(node: Node | None, known: tuple[str, ...] | list[str], what: str) -> str:
    """One of some words, by default the first."""
    if node is not None and word(node) not in known:
        hint = suggestion(node.value, known) or f" Choose from {listed(known)}."
        raise node.fault(f"{node.quoted} is not available as {what}.{hint}")
    return known[0] if node is None else node.value


def unsupported(node: Node, what: str, advice: str = "") -> InstanError:
    return node.fault(f"instan does not have brms's {what}. {advice}".strip())


class Arguments(dict[str, Node]):
    """A call's arguments by name, matched as R does. Those that `...` takes are the `rest`.

    In the signature, `!` marks one that is needed. NA and NULL count as not given.
    """

    def __init__(self, call: Node, signature: str) -> None:
        names = signature.replace("!", "").split()
        by_place = names[: names.index("...")] if "..." in names else names
        for each in call.args:
            if each.kind == "named":
                self._name(call, each, names, by_place)
        free = [name for name in by_place if name not in self]
        unnamed = [each for each in call.args if each.kind != "named"]
        self.update(zip(free, unnamed, strict=False))
        self.rest = unnamed[len(free) :]
        if self.rest and "..." not in names:
            raise self.rest[0].fault(f"`{call.value}` takes no further argument here.")
        for name, value in list(self.items()):
            if value.kind == "name" and value.value in ("NA", "NULL"):
                del self[name]
        for name in (x[:-1] for x in signature.split() if x.endswith("!")):
            if not (self.rest if name == "..." else name in self):
                wanted = "a variable" if name == "..." else f"its argument `{name}`"
                raise call.fault(f"`{call.value}` needs {wanted}.")

    def _name(self, call: Node, given: Node, names: list[str], by_place: list[str]) -> None:
        name = given.value.strip("`\"'")
        begun = [each for each in by_place if each.startswith(name)]
        if name not in names and len(begun) != 1:
            known = [each for each in names if each != "..."]
            hint = suggestion(name, known) or f" It takes {listed(known) or 'none'}."
            raise given.fault(f"`{call.value}` has no argument `{name}` in instan.{hint}")
        if (name := name if name in names else begun[0]) in self:
            raise given.fault(f"`{name}` is given twice.")
        self[name] = given.args[0]

    def flag(self, name: str, default: bool) -> bool:
        return default if name not in self else truth(self[name])


def truth(node: Node) -> bool:
    if node.kind != "name" or node.value not in ("TRUE", "T", "FALSE", "F"):
        raise node.fault(f"TRUE or FALSE belongs here, not {node.quoted}.")
    return node.value.startswith("T")


def as_call(node: Node) -> Node:
    """R users write `poisson`, "poisson" and `poisson()` alike."""
    return node if node.kind == "call" else replace(node, kind="call", value=word(node))
