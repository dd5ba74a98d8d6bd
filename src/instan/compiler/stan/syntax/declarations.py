"""Parsing types and the declarations of variables."""

from collections.abc import Callable
from typing import TypeVar

from instan.compiler.library.types import REAL, UNKNOWN, Type
from instan.compiler.stan import deferred, limits, tree
from instan.compiler.stan.diagnostics import brief, closest, counted
from instan.compiler.stan.source import Span
from instan.compiler.stan.syntax.cursor import depth_change
from instan.compiler.stan.syntax.expressions import SUM, ExpressionParser
from instan.compiler.stan.syntax.lexer import Token
from instan.compiler.stan.syntax.words import (
    COMPLEX_TYPES,
    FOREIGN_TYPES,
    RECENT,
    RESERVED,
    TYPE_WORDS,
    TYPES,
)

T = TypeVar("T")

_PARTNERS = {"lower": "upper", "upper": "lower", "offset": "multiplier", "multiplier": "offset"}
_EXAMPLES = {1: "N", 2: "M, N"}


class DeclarationParser(ExpressionParser):
    def at_declaration(self) -> bool:
        word, following = self.token.word, self.peek()
        if word in RECENT and word in TYPE_WORDS:
            return word not in self.keyword_names or self._name_follows_brackets()
        if word in TYPE_WORDS:
            return word not in self.keyword_names or following.word not in ("~", "=", "+=")
        if self.token.kind != "name" or word in RESERVED:
            return False
        # A misspelt type still looks like a declaration.
        bounded = following.word == "<" and self.peek(2).word in _PARTNERS
        return (bounded and self.peek(3).word == "=") or self._name_follows_brackets()

    def _name_follows_brackets(self) -> bool:
        ahead = self.after_brackets(1)
        return self.peek(ahead).kind == "name" and not self.starts_line(ahead)

    def after_brackets(self, ahead: int) -> int:
        """How far ahead the first token is that follows any `[...]` starting there."""
        depth = 0
        while (word := self.peek(ahead).word) == "[" or (depth and word not in (";", "")):
            depth += depth_change(word, "[")
            ahead += 1
        return ahead

    def declarations(self, role: str) -> list[tree.Statement]:
        sized = self._sized()
        declared: list[tree.Statement] = []
        while not declared or self.accept(","):
            name = self.new_name("variable")
            own = self._old_array(name, sized) if self.token.word == "[" else sized
            if self.token.word == "<" and self.peek().word in _PARTNERS:
                fix = "They follow the type's name, as in `vector<lower=0>[N] x`."
                self.fail(self.token, "The bounds are in the wrong place.", fix)
            value = self.expression() if self.accept("=") or self.old_arrow() else None
            if self.token.word == "~":
                fix = f"End the declaration with `;`, and put `{name.word} ~ ...` in the model."
                self.fail(self.token, "A declaration cannot give a distribution.", fix)
            declared.append(tree.Declaration(name.word, own.type, role, own, value, span=name))
        self.end_statement()
        return declared

    def old_arrow(self) -> bool:
        if (self.token.word, self.peek().word) != ("<", "-") or not self.touches(1):
            return False
        self.report.old(self.advance().to(self.advance()), "Assignment with `<-`", "=")
        return True

    def _old_array(self, name: Token, item: tree.Sized) -> tree.Sized:
        opener = self.advance()
        dims = self._sizes(opener)
        span = self.since(opener)
        if item.dims:
            fix = "Give all of its sizes after `array`, as in `array[M, N]`."
            self.fail(span, f"`{name.word}` has array sizes in two places.", fix)
        if self.token.word == "[":
            self.expected("`;`", "Give all the sizes in one bracket, as in `array[M, N] real x`.")
        today = f"array{brief(span)} {brief(item.span)} {name.word}"
        self.report.old(span, "An array's size after its name", today)
        return self._array(item.span, dims, item)

    def _array(self, span: Span, dims: list[tree.Expression], item: tree.Sized) -> tree.Sized:
        type = self._dimensioned(item.type, len(dims))
        return tree.Sized(
            type, dims, item.sizes, item.constraint, item.bounds, item.parts, span=span
        )

    def _dimensioned(self, item: Type, dims: int) -> Type:
        if dims > limits.DIMENSIONS:
            message = f"An array may have at most {limits.DIMENSIONS} dimensions."
            self.fail(self.previous, message)
        return item if item == UNKNOWN else item.array(dims)

    def _sizes(self, opener: Token) -> list[tree.Expression]:
        if self.token.word in ("]", ","):
            self.expected("a size", "Only a function's arguments and result go without sizes.")
        return self.expressions(opener, "]")

    def _sized(self) -> tree.Sized:
        first = self.token
        if not self.accept("array"):
            return self._item()
        fix = "The form is `array[N] real x`."
        dims = self._sizes(self.expect("[", "and the array's sizes", fix))
        if self.token.word == "array":
            fix = "Give all the sizes at once, as in `array[M, N] real x`."
            self.fail(self.token, "`array` cannot follow `array`.", fix)
        item = self._item()
        return self._array(self.since(first), dims, item)

    def _item(self) -> tree.Sized:
        first = self.token
        if first.word == "tuple":
            parts = self._tuple(self._sized)
            return tree.Sized(
                _tuple([p.type for p in parts]), [], [], "", [], parts, span=self.since(first)
            )
        name = self._type_name()
        base, counts = TYPES.get(name, ("unknown", (0, 1, 2)))
        constraint = "" if name == base else name
        bounds: list[tree.Expression] = []
        if self.token.word == "<":
            if constraint:
                self.fail(self.token, f"`{name}` is constrained already, so it takes no bounds.")
            constraint, bounds = self._bounds(base)
        if counts == (0,) and self.token.word == "[":
            vector = " or `vector[N] x`" if name == "real" else ""
            fix = f"Write `array[N] {name} x`{vector}."
            self.fail(self.token, f"`{name}` is one number, so it takes no size.", fix)
        sizes = self._sizes(self.advance()) if self.token.word == "[" else []
        if len(sizes) not in counts and name in TYPES:
            message = f"`{name}` takes {counted(counts[-1], 'size')}, not {len(sizes)}."
            fix = f"Write `{name}[{_EXAMPLES[counts[-1]]}]` before the variable's name."
            self.fail(self.since(first), message, fix)
        if self.token.word == "<" and self.peek().word in _PARTNERS:
            fix = f"Put them before the size, as in `{name}<lower=0>[N]`."
            self.fail(self.token, "The bounds are in the wrong place.", fix)
        if base == "matrix" and len(sizes) == 1:
            sizes *= 2
        return tree.Sized(Type(base), [], sizes, constraint, bounds, [], span=self.since(first))

    def _type_name(self) -> str:
        """The name of a type other than an array or a tuple, or "" once a fault is reported."""
        token = self.token
        if token.word in TYPES:
            return self.advance().word
        if token.word in COMPLEX_TYPES:
            deferred.refuse(self.report, token, deferred.COMPLEX, f"`{token.word}` is complex")
        elif token.kind != "name" or token.word in RESERVED or self.peek().word in (";", ",", ")"):
            self.expected("a type, such as `int`, `real` or `vector`")
        else:
            near = FOREIGN_TYPES.get(token.word.lower()) or closest(token.word, TYPE_WORDS)
            fix = f"Did you mean `{near}`?" if near else "Stan has int, real, vector and matrix."
            if near in ("array", "tuple") or not near:
                self.fail(token, f"`{token.word}` is not a type.", fix)
            self.complain(token, f"`{token.word}` is not a type.", fix)
        self.advance()
        return ""

    def _tuple(self, part: Callable[[], T]) -> list[T]:
        self.advance()
        self.descend()
        opener = self.expect("(", "after `tuple`", "The form is `tuple(real, int) x`.")
        parts = [part()]
        self.expect(",", "and a second type", "A tuple has two parts or more.")
        if self.token.word != ")":
            parts.append(part())
            while self.accept(","):
                parts.append(part())
        self.close(opener)
        self.nesting -= 1
        return parts

    def _bounds(self, base: str) -> tuple[str, list[tree.Expression]]:
        opener = self.advance()
        given: dict[str, tree.Expression] = {}
        allowed = ["lower", "upper"] if base == "int" else list(_PARTNERS)
        while not given or (len(given) < 2 and self.accept(",")):
            word = self.token.word
            if word not in allowed:
                near = closest(word, allowed)
                fix = "The form is `<lower=0, upper=1>` or, for reals, `<offset=m, multiplier=s>`."
                wanted = " or ".join(f"`{name}`" for name in allowed[:2])
                self.expected(wanted, f"Did you mean `{near}`?" if near else fix)
            self.advance()
            self.expect("=", f"after `{word}`", f"The form is `<{word}=0>`.")
            given[word] = self.expression(SUM)
            allowed = [_PARTNERS[word]]
        self.expect(">", "to end the bounds")
        if "lower" in given or "upper" in given:
            return "_".join(sorted(given)), [given[word] for word in sorted(given)]
        for word, default in (("offset", 0.0), ("multiplier", 1.0)):
            if word not in given:
                given[word] = tree.Literal(default, span=opener)
                given[word].type = REAL
        return "offset_multiplier", [given["offset"], given["multiplier"]]

    def unsized(self) -> Type:
        """The type of a function's argument or result."""
        first = self.token
        dims = self._commas() if self.accept("array") else 0
        if self.token.word == "tuple":
            return self._dimensioned(_tuple(self._tuple(self.unsized)), dims)
        name = self._type_name()
        base = TYPES[name][0] if name else "unknown"
        if (name and name != base) or self.token.word == "<":
            fix = f"Write plain `{base}`, and check the values in the function if need be."
            message = "A function's arguments and result take no constraints."
            self.fail(self.token if name == base else self.previous, message, fix)
        if self.token.word == "[" and not dims:
            dims = self._commas()
            today = str(Type(name or first.word, dims))
            self.report.old(self.since(first), "An array type with `[]` last", today)
        return self._dimensioned(Type(base), dims)

    def _commas(self) -> int:
        fix = "A function's types have no sizes: write `vector`, `array[] real` or `array[,] int`."
        self.expect("[", "after `array`", fix)
        dims = 1
        while self.accept(","):
            dims += 1
        self.expect("]", "or `,`", fix)
        return dims


def _tuple(parts: list[Type]) -> Type:
    return UNKNOWN if UNKNOWN in parts else Type("tuple", 0, tuple(parts))
