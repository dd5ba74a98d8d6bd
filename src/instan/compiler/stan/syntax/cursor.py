"""A place in the tokens, and the ways to report a fault there and get past it."""

from typing import NoReturn

from instan.compiler.stan import limits
from instan.compiler.stan.diagnostics import Report, quoted
from instan.compiler.stan.source import Span
from instan.compiler.stan.syntax.lexer import Token
from instan.compiler.stan.syntax.words import FOREIGN_WORDS, RECENT, RESERVED, TYPE_WORDS

_OPENERS = {"(": ")", "[": "]", "{": "}"}
_STATEMENT_WORDS = {*TYPE_WORDS, "for", "while", "if", "return", "target", "print", "reject"}


class Abandon(Exception):
    """A fault has been reported, and the statement that holds it is given up."""


class Cursor:
    def __init__(self, tokens: list[Token], report: Report) -> None:
        self.tokens = tokens
        self.report = report
        self.position = 0
        self.token = tokens[0]
        self.nesting = 0
        self.last_fault = self.last_line = 0
        self.keyword_names: set[str] = set()  # keywords that the program has declared as names

    @property
    def previous(self) -> Token:
        return self.tokens[max(0, self.position - 1)]

    def peek(self, ahead: int = 1) -> Token:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)]

    def advance(self) -> Token:
        token = self.token
        if token.kind != "end":
            self.position += 1
            self.token = self.tokens[self.position]
        return token

    def rewind(self, position: int) -> None:
        self.position, self.token = position, self.tokens[position]

    def accept(self, word: str) -> bool:
        if self.token.word != word:
            return False
        self.advance()
        return True

    def since(self, first: Span) -> Span:
        return first.to(self.tokens[self.position - 1])

    def starts_line(self, ahead: int = 0) -> bool:
        before, token = self.peek(ahead - 1), self.peek(ahead)
        return (
            token.source is not before.source or "\n" in token.source.text[before.end : token.start]
        )

    def touches(self, ahead: int = 0) -> bool:
        """Whether no space parts a token from the one before it."""
        return self.peek(ahead - 1).end == self.peek(ahead).start

    def gap(self) -> Span:
        """Where something is missing: after the last token, if the line ends there."""
        ended = self.position == 0 or self.previous.word in (";", "{", "}")
        if self.token.kind == "end" or (self.starts_line() and not ended):
            return Span(self.previous.source, self.previous.end, self.previous.end)
        return self.token

    def descend(self) -> None:
        self.nesting += 1
        if self.nesting > limits.NESTING:
            message = f"Brackets and statements are nested more than {limits.NESTING} deep here."
            fix = "Move the inner part into a variable or a function."
            self.report.refuse(self.token, message, fix)

    def complain(self, span: Span, message: str, fix: str = "") -> None:
        # A fault right behind another is most often the same one.
        if self.position > self.last_fault + 2 or span.line != self.last_line:
            self.report.error("syntax", span, message, fix)
        self.last_fault, self.last_line = self.position, span.line

    def fail(self, span: Span, message: str, fix: str = "") -> NoReturn:
        if self.token.kind != "stray":  # the lexer has said what is wrong with that
            self.complain(span, message, fix)
        raise Abandon

    def expected(self, what: str, fix: str = "") -> NoReturn:
        found = "the end of the program" if self.token.kind == "end" else quoted(self.token)
        self.fail(self.gap(), f"Expected {what}, but found {found}.", fix)

    def expect(self, word: str, where: str, fix: str = "") -> Token:
        if self.token.word != word:
            self.expected(f"`{word}` {where}", fix)
        return self.advance()

    def close(self, opener: Token, of_list: bool = False) -> None:
        closer = _OPENERS[opener.word]
        if self.accept(closer):
            return
        fix = f"Add the `{closer}`, or remove the `{opener.word}` at column {opener.column}."
        if self.token.word in FOREIGN_WORDS:
            fix = f"Write `{FOREIGN_WORDS[self.token.word]}`."
        elif self.token.kind not in ("symbol", "end") and not self.starts_line():
            between = "a comma or an operator" if of_list else "an operator, such as `*`,"
            fix = f"Perhaps {between} is missing before {quoted(self.token)}."
        elif self.token.word == "=":
            fix = "Arguments have no names in Stan, and the test for equality is `==`."
        elif self.token.word == ":":
            fix = "A range such as `1:N` may stand only in an index or a `for`."
        self.expected(f"`{closer}` to close the `{opener.word}` of line {opener.line}", fix)

    def end_statement(self) -> None:
        """Take a `;`. If all else looks sound, a missing one is reported and supplied."""
        if self.accept(";"):
            return
        token, last = self.token, self.previous
        begins = token.kind in ("name", "end") or token.word in ("{", "}")
        plainly = token.word in _STATEMENT_WORDS or self.peek().word in ("~", "=", "+=")
        if begins and (self.starts_line() or token.word in ("}", "") or plainly):
            after = Span(last.source, last.end, last.end)
            self.complain(after, "This statement lacks its `;`.", f"Add `;` after {quoted(last)}.")
        elif token.word in _OPENERS.values():
            self.fail(token, f"This `{token.word}` closes nothing.", "Remove it, or open it.")
        elif token.kind != "symbol" or token.word == "(":
            self.expected("`;` or an operator", "A product needs its `*`, as in `2 * x`.")
        else:
            self.expected("`;` to end the statement")

    def new_name(self, of: str) -> Token:
        """The name that a declaration introduces."""
        token = self.token
        if token.kind != "name" or (token.word in RESERVED and self.starts_line()):
            self.expected(f"the name of the {of}")
        if token.word in RESERVED or token.word.endswith("__"):
            why = "is a reserved word" if token.word in RESERVED else "ends in `__`"
            message = f"`{token.word}` {why}, so it cannot name this {of}."
            if self.peek().kind == "name":
                self.fail(token, message, "Write one type, and then a name.")
            self.complain(token, message, "Choose another name.")
            self.keyword_names.add(token.word)
        elif token.word in RECENT:
            self.keyword_names.add(token.word)
            self.report.old(token, f"Using `{token.word}` as a name", f"{token.word}_")
        return self.advance()

    def at_block(self) -> bool:
        """Whether a program block, such as `model {`, starts here."""
        word = self.token.word
        if word in ("transformed", "generated"):
            return self.peek().kind == "name" and self.peek(2).word == "{"
        return word in ("functions", "data", "parameters", "model") and self.peek().word == "{"

    def skip_statement(self, start: int) -> None:
        """Move past the faulty statement that began at `start`."""
        fault, braces = self.position, 0
        self.rewind(start)
        while self.token.kind != "end":
            word = self.token.word
            if self.position >= fault and self.position > start:
                fresh = word in _STATEMENT_WORDS or self.peek().word in ("~", "=", "+=")
                if self.at_block() or (not braces and fresh and self.starts_line()):
                    break
                if word == "}" and not braces:
                    break
            braces += depth_change(word, "{")
            self.advance()
            ends = word == ";" or (word == "}" and self.starts_line())
            if self.position > fault and ends and not (braces > 0 and self._opens_scope(start)):
                break
        self.excuse(start)

    def _opens_scope(self, start: int) -> bool:
        """Whether a `{` since `start` opened statements, rather than an array."""
        passed = self.tokens[start : min(self.position, start + 200)]
        return any(
            token.word == "{" and _ends_value(before)
            for before, token in zip(passed, passed[1:], strict=False)
        )

    def skip_header(self, start: int) -> None:
        """Move past a faulty `(...)` that began at `start`, to the statement that it governs."""
        fault, depth = self.position, int(self.tokens[start].word != "(")
        self.rewind(start)
        while self.token.kind != "end" and not self.at_block():
            word = self.token.word
            if self.position >= fault:
                body = word == "{" and _ends_value(self.previous)
                wrapped = depth > 0 and self.previous.word in (",", "(", "&&", "||")
                if body or (self.starts_line() and not wrapped and word not in ("&&", "||")):
                    break
            depth += depth_change(word, "(")
            self.advance()
            if self.position > fault and word == ")" and depth <= 0:
                break
        self.excuse(start)

    def excuse(self, start: int) -> None:
        self.report.excused.update(token.word for token in self.tokens[start : self.position])


def depth_change(word: str, opener: str) -> int:
    """1 if the word is this opening bracket, -1 if it is the closing one, and otherwise 0."""
    return {opener: 1, _OPENERS[opener]: -1}.get(word, 0)


def _ends_value(token: Token) -> bool:
    return token.kind != "symbol" or token.word in (")", "]", "'")
