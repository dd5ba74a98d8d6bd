"""Parsing expressions."""

from instan.compiler.library.types import INT, REAL, STRING
from instan.compiler.stan import deferred, tree
from instan.compiler.stan.diagnostics import quoted
from instan.compiler.stan.syntax.cursor import Cursor
from instan.compiler.stan.syntax.lexer import Token
from instan.compiler.stan.syntax.words import RESERVED

TERNARY, SUM, PREFIX, POWER = 1, 6, 9, 10
# Each infix operator's precedence, and the library function that it calls.
INFIX = {
    "?": (TERNARY, ""),
    "||": (2, ""),
    "&&": (3, ""),
    "==": (4, "logical_eq"),
    "!=": (4, "logical_neq"),
    "<": (5, "logical_lt"),
    "<=": (5, "logical_lte"),
    ">": (5, "logical_gt"),
    ">=": (5, "logical_gte"),
    "+": (SUM, "add"),
    "-": (SUM, "subtract"),
    "*": (7, "multiply"),
    "/": (7, "divide"),
    "%": (7, "modulus"),
    ".*": (7, "elt_multiply"),
    "./": (7, "elt_divide"),
    "%/%": (8, "divide"),
    "\\": (8, "mdivide_left"),
    "^": (POWER, "pow"),
    ".^": (POWER, "elt_pow"),
}
_PREFIXES = {"-": "minus", "+": "plus", "!": "logical_negation"}
# Operators of other languages, by their two halves.
_FOREIGN = {
    "**": "A power is written `^`.",
    "%*": "The matrix product is `*`.",
    "%%": "The remainder is `%`.",
    "++": "Add one with `+= 1`.",
    "--": "Take one away with `-= 1`.",
    "=<": "Write `<=`.",
    "=>": "Write `>=`.",
}
_INT_LIMIT = 2**31 - 1


class ExpressionParser(Cursor):
    def expression(self, loosest: int = TERNARY) -> tree.Expression:
        """An expression whose operators bind at least as tightly as `loosest`."""
        self.descend()
        first = self.token
        left: tree.Expression
        if first.word in _PREFIXES:
            self.advance()
            operand = self.expression(PREFIX)
            left = tree.Call(_PREFIXES[first.word], [operand], first.word, span=self.since(first))
        else:
            left = self._postfix()
        while (operator := self.token.word) in INFIX and INFIX[operator][0] >= loosest:
            precedence, function = INFIX[self.advance().word]
            if operator == "?":
                then = self.expression()
                self.expect(":", "and a second choice", "The form is `test ? a : b`.")
                otherwise = self.expression()
                left = tree.Conditional(left, then, otherwise, span=self.since(first))
                continue
            # Only powers group to the right.
            right = self.expression(precedence if precedence == POWER else precedence + 1)
            if function:
                left = tree.Call(function, [left, right], operator, span=self.since(first))
            else:
                left = tree.Logical(operator, left, right, span=self.since(first))
        self.nesting -= 1
        return left

    def expressions(self, opener: Token, closer: str) -> list[tree.Expression]:
        """What stands between commas up to the `closer`, which is taken too."""
        items = [] if self.token.word == closer else [self.expression()]
        while self.accept(","):
            items.append(self.expression())
        self.close(opener, of_list=True)
        return items

    def _postfix(self) -> tree.Expression:
        first = self.token
        value = self._primary()
        while True:
            token = self.token
            if token.word == "[":
                self.advance()
                indices = [self._index()]
                while self.accept(","):
                    indices.append(self._index())
                self.close(token, of_list=True)
                value = tree.Index(value, indices, span=self.since(first))
            elif self.accept("'"):
                value = tree.Call("transpose", [value], "'", span=self.since(first))
            elif token.kind == "real" and token.word[0] == "." and token.word[1:].isdigit():
                self.advance()
                value = tree.Part(value, int(token.word[1:20]), span=self.since(first))
            else:
                return value

    def _index(self) -> tree.Expression:
        first = self.token
        lower = None if first.word in (":", ",", "]") else self.expression()
        if not self.accept(":"):
            return lower or tree.Range(None, None, span=first)
        upper = None if self.token.word in (",", "]") else self.expression()
        return tree.Range(lower, upper, span=self.since(first))

    def _primary(self) -> tree.Expression:
        token = self.token
        word = token.word
        if token.kind == "name":
            if word in RESERVED:
                return self._keyword()
            self.advance()
            return self._call(token) if self.token.word == "(" else tree.Variable(word, span=token)
        if token.kind in ("int", "real"):
            return self._number()
        if word == "(":
            return self._parenthesised()
        if word in ("[", "{"):
            self.advance()
            items = self.expressions(token, "]" if word == "[" else "}")
            if word == "{" and not items:
                fix = "For an empty array write `rep_array(0.0, 0)`."
                self.fail(self.since(token), "`{}` has no items to give it a type.", fix)
            return tree.Collection("row" if word == "[" else "array", items, span=self.since(token))
        if token.kind == "string":
            self.fail(token, "A string may stand only in `print`, `reject` and `fatal_error`.")
        pair = self.previous.word + word if self.touches() else ""
        if self.previous.word == self.peek(-2).word:
            pair = self.previous.word * 2
        self.expected(f"a value after {quoted(self.previous)}", _FOREIGN.get(pair, ""))

    def _keyword(self) -> tree.Expression:
        token = self.token
        if token.word in self.keyword_names and self.peek().kind == "symbol":
            return tree.Variable(token.word, span=self.advance())
        if token.word == "target":
            self.advance()
            fix = "Read the log density with `target()`, and add to it with `target += ...`."
            self.expect("(", "after `target`", fix)
            self.expect(")", "after `target(`", fix)
            return tree.Target(span=self.since(token))
        fixes = {"true": "Write 1.", "false": "Write 0.", "int": "Convert with `to_int(x)`."}
        self.expected("a value", "" if self.starts_line() else fixes.get(token.word, ""))

    def _number(self) -> tree.Expression:
        token = self.advance()
        if self.token.word == "i" and self.touches():
            span = token.to(self.advance())
            deferred.refuse(self.report, span, deferred.COMPLEX, f"{quoted(span)} is imaginary")
            return tree.Broken(span=span)
        literal = tree.Literal(float(token.word), span=token)
        literal.type = REAL
        if token.kind == "int":
            if float(token.word) > _INT_LIMIT:
                message = f"{quoted(token)} is too large for an int, which ends at {_INT_LIMIT:,}."
                self.complain(token, message, "Add `.0` to make it a real.")
                return tree.Broken(span=token)
            literal.value, literal.type = int(literal.value), INT
        return literal

    def _parenthesised(self) -> tree.Expression:
        opener = self.advance()
        items = [self.expression()]
        if self.token.word != ",":
            self.close(opener)
            if not isinstance(items[0], tree.Variable):
                items[0].span = self.since(opener)
            return items[0]
        while self.accept(",") and not (len(items) == 1 and self.token.word == ")"):
            items.append(self.expression())
        self.close(opener, of_list=True)
        return tree.Collection("tuple", items, span=self.since(opener))

    def _call(self, name: Token) -> tree.Call:
        opener = self.advance()
        arguments = [] if self.token.word == ")" else [self.expression()]
        conditioned = self.accept("|")
        if conditioned and self.token.word != ")":
            arguments.append(self.expression())
        while self.accept(","):
            arguments.append(self.expression())
        self.close(opener, of_list=True)
        return tree.Call(name.word, arguments, conditioned=conditioned, span=self.since(name))

    def printable(self) -> tree.Expression:
        if self.token.kind != "string":
            return self.expression()
        literal = tree.Literal(self.advance().word[1:-1], span=self.previous)
        literal.type = STRING
        return literal
