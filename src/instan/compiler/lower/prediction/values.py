"""Lowering statements that give values to cells, where the program gave them densities."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from instan.compiler.ir.algebra import add, both, convert, le, select, sub
from instan.compiler.ir.expr import FLOAT, INT, ONE, ZERO, Expr, lift
from instan.compiler.ir.maths import exp
from instan.compiler.ir.reader import call
from instan.compiler.ir.statements import FATAL
from instan.compiler.ir.tensors import Tensor
from instan.compiler.library.containers.division import mdivide_right
from instan.compiler.library.containers.qr import thin_r
from instan.compiler.library.truncation import draw_within, mean_within
from instan.compiler.lower.calls import Frame
from instan.compiler.lower.distributions import Items
from instan.compiler.lower.prediction import outcomes
from instan.compiler.lower.prediction.outcomes import family_of, require
from instan.compiler.lower.prediction.plan import Blank, Plan, Stage
from instan.compiler.lower.prediction.uses import Unpredictable, cells_of
from instan.compiler.lower.recursion import Recursion
from instan.compiler.lower.statements import Leaf
from instan.compiler.lower.values import entry, quoted, shape_of, stored
from instan.compiler.stan import tree

NAN, INF = lift(math.nan), lift(math.inf)
OPEN = lift(-math.inf), INF
Ends = tuple[Expr, Expr]


class Unobserved(Items):
    """A call of a family on a variate that has no values yet."""

    def check(self, name: str, item: Any, *index: Expr) -> None:
        if name != next(iter(self.family.arguments)):
            super().check(name, item, *index)

    def without_variate(self) -> Unobserved:
        twin = copy.copy(self)
        twin.method, twin.arguments = "rng", dict(list(self.arguments.items())[1:])
        return twin

    def result(self, kind: str, index: Expr, ends: Ends) -> Any:
        """An item's draw, mean or centre, between two bounds."""
        builder, family, given = self.builder, self.family, self.without_variate()
        arguments = given.checked(index)
        if is_cut := ends != OPEN:
            require(self.site, ["lccdf"])
        if kind == "outcome" and is_cut:
            return call(builder, draw_within, family, self.lower.random, *ends, *arguments.values())
        if kind == "outcome":
            return given.item(index)
        if kind == "centre" and family.place("location"):
            location = arguments[family.methods.location]
            if hasattr(family.methods, "on_log_scale"):
                return call(builder, exp, location)
            if not is_cut:
                return location
        if (count := given.run("categories", arguments)) is not None:
            return self._chances(count, arguments)
        mean = given.run("mean", arguments)
        mean = NAN if mean is None else mean
        return (
            call(builder, mean_within, family, mean, *ends, *arguments.values()) if is_cut else mean
        )

    def _chances(self, count: Expr, arguments: dict[str, Any]) -> Tensor:
        def chance(k: Expr) -> Expr:
            density = call(self.builder, self.family.methods.lpdf, add(k, 1), *arguments.values())
            return call(self.builder, exp, density)

        return Tensor(self.builder, (count,), chance, FLOAT)


class Values(Recursion):
    """`fitted` holds the variables as they were in the fit, for the `frozen` expressions.

    The cells of a stage's subjects are numbered one after another, and `numbers` holds those
    numbers in the subjects' shapes. What picks cells then picks their numbers.
    """

    stage: Stage
    numbers: dict[tree.Declaration, Any]

    def __init__(self, earlier: Recursion, plan: Plan) -> None:
        super().__init__(earlier.builder, dict(earlier.names), earlier.random)
        self.source, self.subroutines, self.callees = (
            earlier.source,
            earlier.subroutines,
            earlier.callees,
        )
        self.fitted, self.frozen, self.aliases = earlier.names, plan.frozen, plan.aliases
        self.summarised = plan.summarised
        self.silent, self.frame = True, Frame(drops=False)
        self.standing: Mapping[tree.Node, Any] = {}  # values that stand in for nodes

    def put(self, number: Expr, value: Any, node: tree.Node) -> None:
        """Hand over one cell's result: a scalar, or the probabilities of categories."""
        raise NotImplementedError

    def value(self, node: tree.Expression) -> Any:
        if node in self.standing:
            if isinstance(node, tree.Index) and node.type.scalar:
                self.values(node.indices)  # which messages show
            self.seen[node] = self.standing[node]
        elif node in self.frozen:
            self.seen[node] = self.as_fitted(node)
        else:
            self.seen[node] = super().value(self.aliases.get(node, node))
        return self.seen[node]

    def as_fitted(self, node: tree.Expression) -> Any:
        outer, self.frozen = (self.names, self.frozen), set()
        self.names = self.names | {
            k: x for k, x in self.fitted.items() if k.role == "top" or k in self.summarised
        }
        value = self.value(node)
        self.names, self.frozen = outer
        return value

    @contextmanager
    def replacing(self, values: Mapping[tree.Node, Any]) -> Iterator[None]:
        outer, self.standing = self.standing, values
        yield
        self.standing = outer

    def Call(self, node: tree.Call) -> Any:
        if node.name != "qr_thin_Q":
            return super().Call(node)
        # New rows are put in the basis that the fitted ones gave.
        if any(
            x.declaration.role != "top" or x.declaration not in self.fitted
            for x in tree.variables(node)
        ):
            raise Unpredictable(node, "ties the rows together", "Move it to transformed data.")
        basis = call(self.builder, thin_r, stored(self.as_fitted(node.arguments[0])))
        return call(
            self.builder, mdivide_right, stored(self.value(node.arguments[0])), stored(basis)
        )

    def Blank(self, node: Blank) -> None:
        def make(leaf: Leaf) -> Any:
            filler = convert(0, leaf.element)
            return (
                Tensor(self.builder, leaf.shape, lambda *_: filler, leaf.element)
                if leaf.shape
                else filler
            )

        self.names[node.variable] = self.for_leaves(node.variable.name, node.variable.sized, make)

    def cell_numbers(self, place: tree.Expression) -> Any:
        picked = cells_of(place) or []
        with self.replacing({use: self.numbers[use.declaration] for use in picked}):
            return self.value(place)

    def Draw(self, node: outcomes.Draw) -> None:
        builder, kind, numbers = self.builder, self.stage.kind, self.cell_numbers(node.place)
        if kind == "log_lik":
            items = self.items(node.call)
        else:
            with self.replacing({node.call.arguments[0]: numbers}):
                items = Unobserved(self, node.call, None)
        ends, rank = self.ends(node), items.family.support.rank
        is_many = len(shape_of(numbers)) > rank
        if items.count is not None and not is_many and kind != "log_lik":
            raise Unpredictable(node, "gives one value several distributions")
        tails = self.tails(node.limits) if node.limits and kind == "log_lik" else []
        with builder.loop(ONE if items.count is None else items.count) as index:
            own = numbers.get(index) if is_many else numbers
            if isinstance(items, Unobserved):
                result = stored(items.result(kind, index, ends))
                with builder.loops(shape_of(own)) as cell:
                    self.put(
                        convert(entry(own, cell), INT),
                        entry(result, cell) if rank else result,
                        node,
                    )
            else:
                density = convert(items.item(index), FLOAT)
                if tails:
                    y = convert(next(iter(items.checked(index).values())), FLOAT)
                    inside = both(le(ends[0], y), le(y, ends[1]))
                    density = select(inside, sub(density, self.log_mass(tails, index)), -math.inf)
                self.put(convert(entry(own, (ZERO,) * rank), INT), density, node)

    def ends(self, node: outcomes.Draw) -> Ends:
        """Those of the truncation and, for a parameter, of its declaration."""
        ends = self.truncation_ends(node.limits)
        for variable in self.stage.subjects:
            if variable.block == "parameters":
                support = family_of(node.call).support
                declared = self.declared_ends(variable, support.lower, support.upper)
                ends = narrower(ends, declared)
        return ends

    def truncation_ends(self, limits: tree.Truncation | None) -> Ends:
        return self._ends(limits.lower, limits.upper) if limits else OPEN

    def declared_ends(
        self, variable: tree.Declaration, low: float = -math.inf, high: float = math.inf
    ) -> Ends:
        """A variable's bounds, but for those that only restate `low` and `high`."""
        assert variable.sized
        sides = variable.sized.constraint.split("_")
        bounds = dict(zip(sides, variable.sized.bounds, strict=False))
        if not all(x.type.scalar for side, x in bounds.items() if side in ("lower", "upper")):
            raise Unpredictable(variable, "has a bound for each cell, so it cannot be drawn")
        ends = self._ends(bounds.get("lower"), bounds.get("upper"))
        return OPEN[0] if ends[0] is lift(float(low)) else ends[0], OPEN[1] if ends[1] is lift(
            float(high)
        ) else ends[1]

    def _ends(self, *bounds: tree.Expression | None) -> Ends:
        low, high = (
            end if x is None else convert(self.value(x), FLOAT)
            for x, end in zip(bounds, OPEN, strict=True)
        )
        return low, high

    def insist(self, ok: Expr, node: tree.Node, why: str, *values: Expr) -> None:
        self.locate(node)
        self.builder.check(ok, f"`{quoted(node.span.text)}` {why}", *values, effect=FATAL)


def narrower(a: Ends, b: Ends) -> Ends:
    if OPEN in (a, b):
        return a if b == OPEN else b
    return select(le(a[0], b[0]), b[0], a[0]), select(le(a[1], b[1]), a[1], b[1])
