"""From the text of an `alist` to lines. Expressions have R's syntax and precedence."""

import functools
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, NoReturn

from instan.compiler.stan.syntax.lexer import TYPESET
from instan.formulas.tree import Line, Node, Span, error_at, substitution, suggestion

BLOCKS = ("transpars", "transdata", "gq", "save")
# The number of sizes that each type takes.
TYPES = {"real": 1, "int": 1, "vector": 1, "row_vector": 1, "matrix": 2, "cov_matrix": 1}
TYPES |= dict.fromkeys(("ordered", "positive_ordered", "simplex", "sum_to_zero_vector"), 1)
TYPES |= dict.fromkeys(("corr_matrix", "cholesky_factor_corr"), 1)
DENSITY_SUFFIXES = ("_lpdf", "_lpmf", "_cdf", "_lcdf", "_lccdf")
DEEPEST = 900

_TOKEN = re.compile(
    r"""(?P<space>\s+|\#[^\n]*)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
    |(?P<name>(?:[^\W\d]|\.)[\w.]*|`[^`\n]+`)
    |(?P<text>"[^"\n]*"|'[^'\n]*'|[“”][^“”\n]*”|[‘’][^‘’\n]*’)
    |(?P<sign><<-|<-|[<>=!]=|&&|\|\||\*\*|%in%|%[^%\n]?%|.)""",
    re.VERBOSE,
)
# Signs as a PDF has them. Those of one character are replaced before the text is split.
_WIDE = {sign: plain for sign, plain in TYPESET.items() if len(plain) > 1} | {"←": "<-"}
_NARROW = str.maketrans({sign: plain for sign, plain in TYPESET.items() if sign not in _WIDE})
_SAME = {"**": "^", "&&": "&", "||": "|"}
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_BINARY = {"|": 1, "&": 2, "+": 5, "-": 5, "*": 6, "/": 6, ":": 8, "^": 10}
_BINARY |= dict.fromkeys(_COMPARISONS, 4)
_BINARY |= dict.fromkeys(("%*%", "%%", "%/%"), 7)
_UNARY = {"!": 3, "-": 9, "+": 9}

_BY_ROW = (
    "A line is already computed for each row `i`: write `sum(B[i,] * w)` by itself, or `B %*% w`."
)
_GENERAL_R = {
    **dict.fromkeys(("sapply", "lapply", "vapply", "mapply", "apply", "for", "function"), _BY_ROW),
    "if": "Write `ifelse(condition, yes, no)`.",
    "$": "Put the column in `data`, and write its name alone.",
    "{": "Give each step a line of its own. If this is a Stan program, pass it to `Model`.",
}


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


def _token(match: re.Match[str], source: str) -> _Token:
    is_quoted = match.lastgroup == "text" or match[0][0] == "`"
    text = source[match.start() : match.end()] if is_quoted else _WIDE.get(match[0], match[0])
    return _Token(str(match.lastgroup), text, *match.span())


def parse(text: str) -> list[Line]:
    """The lines of a model. They are parted by commas or line ends, and `alist( )` is optional."""
    lines = Parser(text.removeprefix("\ufeff")).model()
    if len({line.number for line in lines}) < len(lines):
        # A message from compiled code has only a line number to tell the formulas apart.
        lines = Parser(",\n".join(line.text for line in lines)).model()
    return [replace(line, right=line.right.rewrite(_unquoted)) for line in lines]


def _unquoted(node: Node) -> Node | None:
    """R's `ulam` takes Stan in quotes. Text that is compared, or is a subscript, is a label."""
    if node.kind == "index" or node.calls("==", "!="):
        args = (x if x.kind == "text" else x.rewrite(_unquoted) for x in node.args)
        return replace(node, args=tuple(args))
    if node.kind != "text":
        return None
    return Parser(node.span.source, node.span.start + 1, node.span.end - 1).alone()


@functools.cache
def expression(text: str) -> Node:
    return Parser(text).alone()


def fill(template: str, place: Node, values: Mapping[str, Node]) -> Node:
    """An expression of ours with the user's in it. Messages about it point at `place`."""
    known = substitution(values)

    def move(node: Node) -> Node:
        return known(node) or place.make(node.kind, node.value, *map(move, node.args))

    return move(expression(template))


class Parser:
    binary: Mapping[str, float] = _BINARY
    same, general_r = _SAME, _GENERAL_R
    long_sums = "Write long sums with %*%."

    def __init__(self, source: str, start: int = 0, stop: int = sys.maxsize) -> None:
        self.source = source
        found = _TOKEN.finditer(source.translate(_NARROW), start, stop)
        self.tokens = [_token(match, source) for match in found if match.lastgroup != "space"]
        end = self.tokens[-1].end if self.tokens else start
        self.tokens += [_Token("end", "", end, end)] * 4
        self.place = self.depth = 0
        self.in_custom = False

    def peek(self, ahead: int = 0) -> str:
        text = self.tokens[self.place + ahead].text
        return self.same.get(text, text)

    def take(self) -> _Token:
        self.place += 1
        return self.tokens[self.place - 1]

    def accept(self, *texts: str) -> bool:
        found = all(self.peek(ahead) == text for ahead, text in enumerate(texts))
        self.place += found * len(texts)
        return found

    def expect(self, text: str, wanted: str = "") -> None:
        if not self.accept(text):
            self.unexpected(wanted or f"`{text}`")

    def unexpected(self, wanted: str) -> NoReturn:
        if advice := self.general_r.get(found := self.peek()):
            self.fail(f"`{found}` is general R code, which formulas do not run. {advice}")
        self.fail(f"Expected {wanted}, but {f'found `{found}`' if found else 'the text ends'}.")

    def fail(self, message: str) -> NoReturn:
        token = self.tokens[self.place]
        raise error_at([Span(self.source, token.start, token.end).point(message)])

    def node(self, start: int, kind: str, value: str = "", *args: Node) -> Node:
        return Node(kind, value, args, Span(self.source, start, self.tokens[self.place - 1].end))

    def on_new_line(self) -> bool:
        return "\n" in self.source[self.tokens[self.place - 1].end : self.tokens[self.place].start]

    def alone(self) -> Node:
        """An expression that is all of the text."""
        node = self.expression()
        self.expect("", "the end")
        return node

    def model(self) -> list[Line]:
        if self.peek(1) in ("<-", "=") and self.peek(2) == "alist":
            self.place += 2
        if self.peek(1) == "(" and self.peek() in ("ulam", "quap", "map2stan", "map"):
            self.fail("Pass only the `alist(...)` as text, and the other arguments in Python.")
        closing = ")" if self.accept("alist", "(") else ""
        lines = []
        while self.peek() not in (closing, ""):
            lines.append(self.line())
            if not (self.accept(",") or self.peek() in (closing, "") or self.on_new_line()):
                self.unexpected("an operator such as `*`, or a comma before the next formula")
        if closing:
            self.expect(")", "the `)` that closes `alist(`")
            self.accept(",")
        self.expect("", "nothing after the `alist( )`")
        if not lines:
            self.fail("The model has no lines. Write one such as `y ~ dnorm(mu, sigma)`.")
        return lines

    def line(self) -> Line:
        first, block, type = self.place, "", None
        if self.peek(1) == ">":
            if self.peek() not in BLOCKS:
                self.fail(f"A line's prefix is one of {', '.join(f'`{b}>`' for b in BLOCKS)}.")
            block = self.take().text
            self.take()
        left = self.postfix()
        if self.accept(":"):
            type, left = as_type(left), self.postfix()
        condition = self.expression() if self.accept("|") else None
        if self.peek() not in ("~", "<-", "<<-", "="):
            self.unexpected("`~` or `<-`")
        arrow, right = self.take().text.replace("=", "<-"), self.expression()
        if arrow == "~" and (self.peek(), self.peek(1)) == ("T", "[") and not self.on_new_line():
            right = right.into("&", self.postfix())
        return Line(left, arrow, right, block, type, condition, self.text_from(first))

    def text_from(self, first: int) -> str:
        """What has been read since a token, on one line and without comments."""
        tokens = self.tokens[first : self.place]
        gaps = [after.start > one.end for one, after in zip(tokens, tokens[1:], strict=False)]
        return "".join(t.text + " " * gap for t, gap in zip(tokens, [*gaps, False], strict=True))

    def deepen(self) -> None:
        self.depth += 1
        if self.depth > DEEPEST:
            self.fail(f"An expression may be {DEEPEST} operations deep. {self.long_sums}")

    def expression(self, least: float = 0) -> Node:
        start, depth = self.tokens[self.place].start, self.depth
        self.deepen()
        if self.in_custom and self.accept("!", "Y"):
            left = self.node(start, "outcome")
        elif (sign := self.peek()) in _UNARY:
            self.take()
            operand = self.expression(_UNARY[sign])
            left = operand if sign == "+" else self.node(start, "call", sign, operand)
        else:
            left = self.postfix()
        while (power := self.binary.get(sign := self.peek(), 0)) > least:
            self.take()
            self.deepen()
            right = self.expression(power - (sign == "^"))
            left = self.node(start, "call", sign, left, right)
            _refuse_chain(left)
        self.depth = depth
        return left

    def postfix(self) -> Node:
        start, depth = self.tokens[self.place].start, self.depth
        node = self.atom()
        while self.accept("["):
            self.deepen()
            double = self.accept("[")
            subscripts = self.items("]")
            if double:
                self.expect("]")
            node = self.node(start, "index", "[[" if double else "[", node, *subscripts)
        self.depth = depth
        return node

    def atom(self) -> Node:
        if self.accept("("):
            inner = self.expression()
            self.expect(")")
            return inner
        token = self.tokens[self.place]
        if token.kind in ("sign", "end") or (token.text in self.general_r and self.peek(1) == "("):
            self.unexpected("a name or a number")
        self.take()
        if token.kind == "number":
            return self.node(token.start, "number", token.text.rstrip("L"))
        if token.kind == "text":
            return self.node(token.start, "text", token.text[1:-1])
        name = token.text.strip("`")
        if not self.accept("("):
            return self.node(token.start, "name", name)
        outer, self.in_custom = self.in_custom, self.in_custom or name == "custom"
        args = [] if self.accept(")") else self.items(")")
        self.in_custom = outer
        name = re.sub(r"_lup([dm])f$", r"_lp\1f", name)
        if name.endswith(DENSITY_SUFFIXES) and args and args[0].calls("|"):
            args[:1] = args[0].args
        return self.node(token.start, "call", name, *args)

    def items(self, closing: str) -> list[Node]:
        found: list[Node] = []
        while not found or self.accept(","):
            start = self.tokens[self.place].start
            if closing == "]" and self.peek() in (",", "]"):
                found.append(self.node(start, "empty"))
            elif closing == ")" and self.peek(1) == "=":
                name, _ = self.take().text, self.take()
                value = self.expression()
                found.append(self.node(start, "named", name, value))
            else:
                found.append(self.expression())
        if self.peek() in ("~", "<-", "<<-"):
            self.fail(f"A `{closing}` is missing before this formula.")
        self.expect(closing, f"`,` or `{closing}`")
        return found


def _refuse_chain(node: Node) -> None:
    """`0 < x < 1` would compare a truth with 1. R refuses it too, unless it has parentheses."""
    left, right = node.args
    is_chain = node.calls(*_COMPARISONS) and left.calls(*_COMPARISONS)
    if is_chain and left.span.start == node.span.start:
        both = f"{left.span.text} & {left.args[1].span.text} {node.value} {right.span.text}"
        raise node.fault(f"Comparisons do not chain. Write `{both}`.")


def as_type(node: Node) -> Node:
    """`vector[3]` as a call. Without sizes, they are left to be found."""
    name, *sizes = node.args if node.kind == "index" else (node,)
    if name.kind != "name" or name.value not in TYPES:
        hint = suggestion(name.value, TYPES) or f" The types are {', '.join(TYPES)}."
        raise name.fault(f"{name.quoted} is not a type.{hint}")
    if name.value in ("corr_matrix", "cov_matrix", "cholesky_factor_corr") and len(sizes) == 2:
        sizes = sizes[:1] if sizes[0].value == sizes[1].value else sizes
    if len(sizes) not in (0, TYPES[name.value]):
        raise node.fault(f"{name.quoted} takes {('one size', 'two sizes')[TYPES[name.value] - 1]}.")
    return replace(node, kind="call", value=name.value, args=tuple(sizes))
