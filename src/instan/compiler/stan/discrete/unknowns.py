"""The discrete parameters, and the values that each may take."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from instan.compiler.library.types import INT
from instan.compiler.stan import tree
from instan.compiler.stan.discrete import nodes
from instan.compiler.stan.discrete.folding import fold, limits, linear
from instan.compiler.stan.discrete.nodes import Refusal, call, index, minus, operate, plus
from instan.compiler.stan.tree import Declaration, Expression, Statement


@dataclass(eq=False)
class Unknown:
    """No cell lies outside `lower` and `upper`, which are single numbers made from data."""

    variable: Declaration
    lower: Expression
    upper: Expression
    # Why the cells of an array cannot be summed apart, if they cannot.
    tangle: Refusal | None = None

    @property
    def dims(self) -> list[Expression]:
        return tree.extents(self.variable)

    @property
    def axes(self) -> list[Expression]:
        """The sizes of the loops in which it is summed."""
        return [] if self.tangle else self.dims

    @property
    def count(self) -> Expression:
        """How many values a cell has."""
        return fold(plus(minus(self.upper, self.lower), 1))

    def own_bounds(self, value: Expression, cell: list[Expression]) -> list[Expression]:
        """The tests of those bounds that are narrower than `lower` and `upper` in some cells."""
        ends = zip((">=", "<="), limits(self.variable), (self.lower, self.upper), strict=True)
        return [
            operate(value, symbol, bound if bound.type.scalar else index(bound, *cell))
            for symbol, bound, widest in ends
            if bound and bound is not widest
        ]

    def constraint(self) -> list[Statement]:
        """The term that rules out what its own bounds do."""
        cell = [nodes.counter("i") for _ in self.dims]
        tests = self.own_bounds(index(self.variable, *cell), [*map(nodes.lift, cell)])
        term = nodes.term(
            nodes.choice(nodes.chained("&&", tests), 0.0, nodes.IMPOSSIBLE), self.variable
        )
        return [nodes.loops(cell, self.dims, term)] if tests else []

    def prior(self) -> list[Statement]:
        """For an array that has none, the constant that makes each cell's sum a likelihood."""
        ends = [bound for bound in limits(self.variable) if bound and nodes.is_fixed(bound)]
        if not self.dims or len(ends) < 2:
            return []
        cell = [nodes.counter("i") for _ in self.dims]
        ends = [index(bound, *cell[: bound.type.rank]) for bound in ends]
        density = call("discrete_range_lpmf", index(self.variable, *cell), *ends)
        return [nodes.loops(cell, self.dims, nodes.term(density, self.variable))]


def unknowns_of(program: tree.Program) -> dict[Declaration, Unknown]:
    found: dict[Declaration, Unknown] = {}
    for variable in program.variables("parameters"):
        assert variable.sized
        if variable.type.base == "int":
            lower, upper = (_widest(variable, end, found) for end in (0, 1))
            found[variable] = Unknown(variable, lower, upper)
        elif read := nodes.names(variable.sized) & {*found}:
            message = f"The bounds of `{variable.name}` read the discrete `{read.pop().name}`."
            fix = "Declare it with fixed bounds, and truncate its prior with `T[ ]`."
            raise Refusal(variable, message, fix)
    return found


def _widest(variable: Declaration, end: int, earlier: Mapping[Declaration, Unknown]) -> Expression:
    """The least lower bound of any cell or, at `end` 1, the greatest upper bound."""
    bound, name = limits(variable)[end], variable.name
    if bound is None:
        word = ("lower", "upper")[end]
        fix = (
            "Declare it as `int<lower=0, upper=most>`. For a count with no natural limit, pass"
            f' `most` as data,\nand raise it until `fit.probabilities("{name}")` ends in zeros.'
        )
        raise Refusal(variable, f"`{name}` has no {word} bound, so it cannot be summed out.", fix)
    if nodes.is_fixed(bound):
        cells = bound if bound.type.dims < 2 else call("to_array_1d", bound, type=INT.array())
        return bound if bound.type.scalar else call(("min", "max")[end], cells, type=INT)
    extremes = {}
    for multiple, part in linear(bound).parts.values():
        other = nodes.picked(part)[0]
        if unknown := earlier.get(getattr(other, "declaration", variable)):
            extremes[nodes.key(part)] = unknown.upper if (multiple > 0) == end else unknown.lower
    widest = nodes.rewrite(bound, lambda node: extremes.get(nodes.key(node)))
    if not bound.type.scalar or not nodes.is_fixed(widest):
        message = f"This bound of `{name}` is not made of data and of other ints, added up."
        raise Refusal(bound, message, "Declare wider bounds, and give the rest no probability.")
    return fold(widest)
