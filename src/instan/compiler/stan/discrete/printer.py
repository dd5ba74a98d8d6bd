"""A tree as the text of a Stan program, with the user's line behind each of its own."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from instan.compiler.stan import tree
from instan.compiler.stan.checker.calls import CONDITIONED
from instan.compiler.stan.discrete import nodes
from instan.compiler.stan.discrete.nodes import Declare, key
from instan.compiler.stan.syntax.expressions import INFIX, POWER, PREFIX, SUM, TERNARY
from instan.compiler.stan.syntax.words import TYPES
from instan.compiler.stan.tree import bare

_ATOM = POWER + 1
_BRACKETS = {"array": "{}", "tuple": "()", "row": "[]"}


class Printer:
    """Variables of a block keep their names. Others get a number if theirs is taken."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.lines: list[str] = []
        self.origins: list[int] = []
        self.taken = set(taken)
        self.scope: list[tuple[tree.Declaration, str]] = []
        self.depth = self.origin = 0

    def write(self, text: str) -> None:
        self.lines.append("  " * self.depth + text)
        self.origins.append(self.origin)

    @contextmanager
    def braces(self, opening: str) -> Iterator[None]:
        self.write(f"{opening} {{".lstrip())
        known, self.depth = len(self.scope), self.depth + 1
        yield
        del self.scope[known:]
        self.depth -= 1
        self.write("}")

    def bind(self, variable: tree.Declaration) -> str:
        name, count = variable.name, 1
        if variable.role != "top" or not variable.span:
            in_use = self.taken | {name for _, name in self.scope}
            while name in in_use:
                name = f"{variable.name}_{(count := count + 1)}"
        self.scope.append((variable, name))
        return name

    def name(self, variable: tree.Declaration) -> str:
        return next(name for other, name in reversed(self.scope) if other is variable)

    def program(self, functions: list[tree.Definition], blocks: dict[str, list[Any]]) -> None:
        if functions:
            taken, self.taken = self.taken, {function.name for function in functions}
            with self.braces("functions"):
                for function in functions:
                    self.function(function)
            self.taken = taken
        for name, statements in blocks.items():
            if statements:
                with self.braces(name):
                    self.statements(statements)
                    lasting = [each for each in self.scope if each[0].role == "top"]
                self.scope = lasting

    def function(self, function: tree.Definition) -> None:
        arguments = (f"{'data ' * x.data_only}{x.type} {self.bind(x)}" for x in function.arguments)
        self.body(f"{function.result} {function.name}({', '.join(arguments)})", function.body)
        self.scope = []

    def body(self, opening: str, statement: tree.Statement | None) -> None:
        with self.braces(opening):
            self.statements(nodes.inside(statement))

    def statements(self, statements: list[tree.Statement]) -> None:
        outer, skip = self.origin, False
        for node, after in zip(statements, [*statements[1:], None], strict=False):
            self.origin = node.span.line if node.span else outer
            if skip:
                skip = False
            elif isinstance(node, Declare):
                skip = self.declaration(node, after)
            else:
                self.statement(node)
        self.origin = outer

    def declaration(self, node: Declare, after: Any) -> bool:
        """Write it, and say whether it has taken the next statement for its first value."""
        variable, type = node.declaration, self.sized(node.sized)
        sets = isinstance(after, tree.Assign) and key(after.target) is variable
        sets = sets and variable not in nodes.names(after.value)
        value = f" = {self.text(after.value)}" if sets else ""
        self.origin = after.span.line if sets and after.span else self.origin
        self.write(f"{type} {self.bind(variable)}{value};")
        return sets

    def sized(self, node: tree.Sized) -> str:
        name = node.constraint if node.constraint in TYPES else node.type.base
        if node.parts:
            name = f"tuple({', '.join(map(self.sized, node.parts))})"
        if node.bounds:
            given = zip(node.constraint.split("_"), node.bounds, strict=True)
            name += f"<{', '.join(f'{word}={self.text(x, SUM)}' for word, x in given)}>"
        if node.sizes:
            name += f"[{self.listed(node.sizes[: TYPES[name.partition('<')[0]][1][-1]])}]"
        return f"array[{self.listed(node.dims)}] {name}" if node.dims else name

    def statement(self, node: tree.Statement) -> None:
        text, known = self.text, len(self.scope)
        match node:
            case tree.Block():
                self.body("", node)
            case tree.For(variable, lower, upper, body):
                ends = f"{text(lower, SUM)}:{text(upper, SUM)}"
                self.body(f"for ({self.bind(variable)} in {ends})", body)
            case tree.ForEach(variable, container, body):
                items = text(container)
                self.body(f"for ({self.bind(variable)} in {items})", body)
            case tree.While(test, body):
                self.body(f"while ({text(test)})", body)
            case tree.If():
                self.branches(node, "")
            case _:
                self.write(f"{self.simple(node)};")
        del self.scope[known:]

    def branches(self, node: tree.If, opening: str) -> None:
        self.body(f"{opening}if ({self.text(node.test)})", node.then)
        if node.otherwise:
            del self.lines[-1], self.origins[-1]
            match nodes.inside(node.otherwise):
                case [tree.If() as inner]:
                    self.branches(inner, "} else ")
                case _:
                    self.body("} else", node.otherwise)

    def simple(self, node: tree.Statement) -> str:
        text = self.text
        match node:
            case tree.Assign(target, tree.Call(_, [first, amount], "+")) if key(first) == key(
                target
            ):
                return f"{text(target)} += {text(amount)}"
            case tree.Assign(target, value):
                return f"{text(target)} = {text(value)}"
            case tree.Increment(accumulator, value):
                return f"{accumulator} += {text(value)}"
            case tree.Sample(tree.Call(name, [variate, *given]), cut):
                ends = cut and [text(x) if x else "" for x in (cut.lower, cut.upper)]
                density = f"{name.rpartition('_')[0]}({self.listed(given)})"
                return f"{text(variate)} ~ {density}" + (f" T[{', '.join(ends)}]" if ends else "")
            case tree.Perform(call):
                return text(call)
            case tree.Message(kind, items):
                return f"{kind}({self.listed(items)})"
            case tree.Return(value):
                return f"return {text(value)}" if value else "return"
        assert isinstance(node, tree.Jump)
        return node.kind

    def listed(self, items: list[tree.Expression]) -> str:
        return ", ".join(map(self.text, items))

    def text(self, node: tree.Expression, loosest: int = 0) -> str:
        """In brackets, if it binds less tightly than `loosest`."""
        text, precedence = self.expression(bare(node))
        return f"({text})" if precedence < loosest else text

    def expression(self, node: tree.Expression) -> tuple[str, int]:
        text = self.text
        match node:
            case tree.Literal(str(value)):
                return f'"{value}"', _ATOM
            case tree.Literal(value):
                return repr(value).replace("inf", "1e999"), PREFIX if value < 0 else _ATOM  # type: ignore[operator]
            case tree.Call(_, [operand], "'"):
                return f"{text(operand, _ATOM)}'", _ATOM
            case tree.Call(_, [operand], symbol) if symbol:
                return f"{symbol}{text(operand, _ATOM)}", PREFIX
            case tree.Call(_, [left, right], symbol) | tree.Logical(symbol, left, right) if symbol:
                own = INFIX[symbol][0]
                return f"{text(left, own + (own == POWER))} {symbol} {text(right, own + 1)}", own
            case tree.Conditional(test, then, otherwise):
                parts = [text(x, TERNARY + 1) for x in (test, then, otherwise)]
                return "{} ? {} : {}".format(*parts), TERNARY
        return self.atom(node), _ATOM

    def atom(self, node: tree.Expression) -> str:
        match node:
            case tree.Variable():
                return self.name(node.declaration)
            case tree.FunctionName(definition, drops):
                return _density_name(definition.name, drops)
            case tree.Call(name, [first, *rest]) if name.endswith(CONDITIONED):
                given = f" | {self.listed(rest)}" if rest else ""
                return f"{_density_name(name, node.drops_constants)}({self.text(first)}{given})"
            case tree.Call(name, arguments):
                return f"{name}({self.listed(arguments)})"
            case tree.Index(value, indices):
                return f"{self.text(value, _ATOM)}[{self.listed(indices)}]"
            case tree.Range(lower, upper):
                return ":".join(self.text(x, SUM) if x else "" for x in (lower, upper))
            case tree.Part(value, number):
                return f"{self.text(value, _ATOM)}.{number}"
            case tree.Collection(kind, items):
                return self.listed(items).join(_BRACKETS[kind])
        return "target()"


def _density_name(name: str, drops: bool) -> str:
    return re.sub(r"_lu?p([dm]f)$", r"_lup\1" if drops else r"_lp\1", name)
