"""Where the checker is, and which names it knows there."""

from collections.abc import Iterator
from contextlib import contextmanager

from instan.compiler.library.signatures import Overload
from instan.compiler.library.types import INT, UNKNOWN, Type, promotions
from instan.compiler.stan import limits, tree
from instan.compiler.stan.checker import advice
from instan.compiler.stan.diagnostics import Report, quoted

DATA_BLOCKS = ("data", "transformed data")


class Context:
    def __init__(self, report: Report) -> None:
        self.report = report
        self.block = "functions"
        self.function: tree.Definition | None = None
        self.variables: dict[str, tree.Declaration] = {}
        self.functions: dict[str, list[Overload]] = {}
        self.calls: dict[tree.Definition, set[tree.Definition]] = {}
        self.unknown: list[tuple[tree.Variable, str, list[str]]] = []  # with block and scope
        self.declared: list[tree.Declaration] = []
        self.depth = 0

    def descend(self, node: tree.Node) -> None:
        self.depth += 1
        if self.depth > limits.DEPTH:
            self.report.refuse(
                node.span,
                f"More than {limits.DEPTH:,} operations or `else if` branches are chained here.",
                "Use a vector or a loop, or split the chain among several statements.",
            )

    @contextmanager
    def scope(self) -> Iterator[None]:
        known = len(self.variables)
        yield
        while len(self.variables) > known:
            self.variables.popitem()

    def declare(self, declaration: tree.Declaration) -> None:
        name = declaration.name
        declaration.block = self.block
        self.declared.append(declaration)
        if earlier := self.variables.get(name):
            fix = "Choose another name."
            if declaration.value and earlier.block == self.block:
                fix = f"To change it, leave the type out: `{name} = ...`."
            message = f"`{name}` is already declared, on line {earlier.span.line}."
            self.report.error("redeclared", declaration.span, message, fix)
            self.report.excused.add(name)
            if earlier.type != declaration.type:  # there is no telling which one is meant below
                self.variables[name] = tree.Declaration(
                    name, UNKNOWN, "local", span=declaration.span
                )
            return
        if name.endswith(("_lupdf", "_lupmf")):
            message = "Only a density's name may end in `_lupdf` or `_lupmf`."
            self.report.error("name", declaration.span, message, "Choose another name.")
        self.variables[name] = declaration

    def inside(self, *suffixes: str) -> bool:
        """Whether this is the body of a function whose name has one of these endings."""
        return self.function is not None and self.function.name.endswith(suffixes)

    def convert(self, value: tree.Expression, wanted: Type, what: str) -> tree.Expression:
        """`value` as the type that `what` must have."""
        if UNKNOWN in (value.type, wanted):
            return value
        if promotions(value.type, wanted) is None:
            is_ = f"{quoted(value.span)} is {advice.described(value.type)}"
            message = f"{what} must be {advice.described(wanted)}, but {is_}."
            code = "many-draws" if advice.many_draws(value, wanted) else "type"
            self.report.error(code, value.span, message, advice.conversion(value, wanted))
            return value
        return promoted(value, wanted)


def typed(node: tree.Expression, type: Type, varies: bool = False) -> tree.Expression:
    node.type = type
    node.varies = varies and not type.discrete
    return node


def promoted(value: tree.Expression, wanted: Type) -> tree.Expression:
    if value.type == wanted:
        return value
    return typed(tree.Promote(value, span=value.span), wanted, value.varies)


def integer(value: int, at: tree.Node) -> tree.Expression:
    return typed(tree.Literal(value, span=at.span), INT)
