"""Lowering statements that give values to cells, where the program gave them densities."""

from __future__ import annotations

import math
from functools import reduce
from typing import TYPE_CHECKING, Any

from instan.compiler.ir.algebra import (
    add,
    below,
    both,
    convert,
    eq,
    le,
    mul,
    ne,
    product,
    select,
    sub,
)
from instan.compiler.ir.expr import FLOAT, INT, TRUE, ZERO, Expr, lift
from instan.compiler.ir.maths import exp
from instan.compiler.ir.reader import call
from instan.compiler.ir.statements import FATAL
from instan.compiler.ir.tensors import Tensor, View, new_array
from instan.compiler.library.containers.sorting import sort_asc
from instan.compiler.library.truncation import draw_within, mean_within
from instan.compiler.lower.distributions import Items
from instan.compiler.lower.lowering import Lowering
from instan.compiler.lower.prediction.outcomes import SIZED_RNGS, Draw, require, shifted
from instan.compiler.lower.prediction.plan import Stage
from instan.compiler.lower.prediction.uses import Unpredictable
from instan.compiler.lower.roles import family_of
from instan.compiler.lower.treatment import Tails, is_between
from instan.compiler.lower.values import entry, quoted, shape_of, stored
from instan.compiler.stan import tree

if TYPE_CHECKING:
    from instan.compiler.lower.prediction.entry import Predictor

NAN, INF = lift(math.nan), lift(math.inf)
OPEN = lift(-math.inf), INF
Ends = tuple[Expr, Expr]


class Unobserved(Items):
    """A call of a family on a variate that has no values yet."""

    def check(self, name: str, item: Any, *index: Expr) -> None:
        if name != next(iter(self.family.arguments)):
            super().check(name, item, *index)

    def result(self, kind: str, index: Expr, ends: Ends) -> Any:
        """An item's draw, mean or centre, between two bounds."""
        builder, family, given = self.builder, self.family, self.as_rng()
        arguments = given.checked(index)
        if ends != OPEN and (count := self.run("categories", arguments)) is not None:
            spans = both(le(ends[0], 1.0), le(convert(count, FLOAT), ends[1]))
            insist(self.lower, spans, self.site, "has categories that the bounds leave out")
            ends = OPEN
        if is_cut := ends != OPEN:
            require(self.site, ["lccdf"])
        if kind == "outcome" and is_cut:
            return call(builder, draw_within, family, self.lower.random, *ends, *arguments.values())
        if kind == "outcome" and (rng := SIZED_RNGS.get(family.name)):
            size = self.variate(index).shape[0]
            return call(builder, rng, self.lower.random, size, *arguments.values())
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
        if is_cut:
            return call(builder, mean_within, family, mean, *ends, *arguments.values())
        return mean

    def _chances(self, count: Expr, arguments: dict[str, Any]) -> Tensor:
        def chance(k: Expr) -> Expr:
            density = call(self.builder, self.family.methods.lpdf, add(k, 1), *arguments.values())
            return call(self.builder, exp, density)

        return Tensor(self.builder, (count,), chance, FLOAT)


class Cells:
    """The cells of a stage's subjects, numbered one after another.

    `numbers` has each subject's in its shape, so what picks cells can pick their numbers. The last
    stage's results go to `out`, after their width, and those of the others to `drawn`.
    """

    def __init__(self, predictor: Predictor, stage: Stage, out: Expr, size: Expr) -> None:
        lower, builder = predictor.lower, predictor.builder
        self.lower, self.builder, self.stage, self.out, self.size = lower, builder, stage, out, size
        self.numbers: dict[tree.Declaration, Any] = {}
        self.drawn: View | None = None
        self.kept: View | None = None  # the fitted values, and NaN for new groups
        shapes = {x: declared_shape(lower, x) for x in stage.subjects}
        self.views: dict[tree.Declaration, View] = {}
        self.has_width = predictor.plan.has_categories
        if stage is not predictor.plan.stages[-1]:
            count = reduce(add, map(product, shapes.values()))
            self.drawn = self._unknown(count)
            self.kept = self._unknown(count) if stage.keeps else None
        start = ZERO
        for variable, shape in shapes.items():
            view = View(builder, self.drawn.buffer if self.drawn else ZERO, shape, FLOAT, start)
            self.numbers[variable] = _numbers(view, INT if variable.type.discrete else FLOAT)
            self.views[variable] = view
            # A latent value may read those drawn before it, but an outcome reads what was seen.
            if variable.block == "parameters":
                self._name(variable)
            if self.kept:
                old = predictor.fitted[variable]
                View(builder, self.kept.buffer, old.shape, FLOAT, start, view.strides).assign(old)
            start = add(start, product(shape))

    def _name(self, variable: tree.Declaration) -> None:
        is_whole = variable.type.discrete and self.stage.kind != "centre"
        self.lower.names[variable] = as_type(self.views[variable], is_whole)

    def _unknown(self, count: Expr) -> View:
        cells = new_array(self.builder, "cells", (count,), FLOAT)
        cells.assign(NAN)
        return cells

    def put(self, number: Expr, value: Any, node: tree.Node) -> None:
        """Take one cell's result: a scalar, or the probabilities of categories."""
        lower, builder = self.lower, self.builder
        twice = "is not the only distribution of that value"
        if self.drawn:
            before = self.drawn.at(number)
            insist(lower, ne(before, before), node, twice)
            old = self.kept.at(number) if self.kept else NAN
            self.drawn.put((number,), select(eq(old, old), old, convert(value, FLOAT)))
            return
        width = product(shape_of(value))
        if self.has_width:
            known = builder.read(self.out, ZERO, FLOAT)
            fits = select(eq(known, known), eq(known, convert(width, FLOAT)), TRUE)
            insist(lower, fits, node, "has another number of categories than other rows")
            builder.store(self.out, ZERO, convert(width, FLOAT))
        with builder.loop(width) as k:
            place = add(add(mul(number, width), k), 1)
            with builder.when(below(place, self.size)):
                before = builder.read(self.out, place, FLOAT)
                insist(lower, ne(before, before), node, twice)
                builder.store(self.out, place, convert(entry(value, (k,)), FLOAT))

    def finish(self) -> None:
        """Hand on what was drawn. A parameter gets its fitted cells back, and may lack none."""
        if not (drawn := self.drawn):
            return
        if self.stage.subjects[0].block != "parameters":
            for variable in self.views:
                self._name(variable)
            return
        with self.builder.loop(drawn.shape[0]) as k:
            if self.kept:
                old = self.kept.at(k)
                drawn.put((k,), select(ne(old, old), drawn.at(k), old))
            value, why = drawn.at(k), "has cells with no prior to draw from"
            insist(self.lower, eq(value, value), self.stage.subjects[0], why)
        for variable, view in self.views.items():
            if variable.sized and variable.sized.constraint.endswith("ordered"):
                with self.builder.loops(view.shape[:-1]) as index:
                    view.assign(call(self.builder, sort_asc, view.part(*index).copied()), index)
            self._name(variable)


def as_type(view: View, is_whole: bool) -> Any:
    """Cells of floats as a variable's value. Among integers, NaN is what Stan leaves unset."""

    def whole(*index: Expr) -> Expr:
        value = view.at(*index)
        return convert(select(eq(value, value), value, float(-(2**31))), INT)

    if not is_whole:
        return view
    return Tensor(view.builder, view.shape, whole, INT) if view.shape else whole()


def _numbers(view: View, element: str) -> Any:
    def number(*index: Expr) -> Expr:
        return convert(view.position(index), element)

    return Tensor(view.builder, view.shape, number, element) if view.shape else number()


def observe(predictor: Predictor, place: tree.Expression, variate: tree.Expression) -> None:
    """Give the cells that `place` picks the values that were seen."""
    numbers, values = predictor.cell_numbers(place), predictor.lower.value(variate)
    with predictor.builder.loops(shape_of(values)) as cell:
        predictor.cells.put(convert(entry(numbers, cell), INT), entry(values, cell), variate)


def draw(predictor: Predictor, node: Draw) -> None:
    lower, cells, kind = predictor.lower, predictor.cells, predictor.cells.stage.kind
    numbers = predictor.cell_numbers(node.place)
    if kind == "log_lik":
        items = Items(lower, node.call)
    else:
        with predictor.replacing({node.call.arguments[0]: numbers}):
            items = Unobserved(lower, node.call)
    ends, rank = _ends_of(lower, node, cells.stage), items.family.support.rank
    is_many = len(shape_of(numbers)) > rank
    if items.count is not None and not is_many and kind != "log_lik":
        raise Unpredictable(node, "gives one value several distributions")
    tails = Tails(lower, node.limits) if node.limits and kind == "log_lik" else None
    with lower.builder.loop(items.length) as index:
        own = numbers.get(index) if is_many else numbers
        if isinstance(items, Unobserved):
            result = stored(items.result(kind, index, ends))
            if shift := shifted(node.call.arguments[0])[1]:
                result = add(*(convert(entry(x, ()), FLOAT) for x in (result, lower.value(shift))))
            with lower.builder.loops(shape_of(own)) as cell:
                number = convert(entry(own, cell), INT)
                cells.put(number, entry(result, cell) if rank else result, node)
        else:
            density = convert(items.item(index), FLOAT)
            if tails:
                y = convert(next(iter(items.checked(index).values())), FLOAT)
                inside = is_between(ends[0], y, ends[1])
                density = select(inside, sub(density, tails.log_mass(index)), -math.inf)
            cells.put(convert(entry(own, (ZERO,) * rank), INT), density, node)


def _ends_of(lower: Lowering, node: Draw, stage: Stage) -> Ends:
    """Those of the truncation and, for a parameter, of its declaration."""
    ends = evaluate_ends(lower, node.limits.lower, node.limits.upper) if node.limits else OPEN
    support = family_of(node.call).support
    for variable in stage.subjects:
        if variable.block == "parameters":
            ends = _narrower(ends, declared_ends(lower, variable, support.lower, support.upper))
    return ends


def _narrower(a: Ends, b: Ends) -> Ends:
    if OPEN in (a, b):
        return a if b == OPEN else b
    return select(le(a[0], b[0]), b[0], a[0]), select(le(a[1], b[1]), a[1], b[1])


def declared_ends(
    lower: Lowering, variable: tree.Declaration, least: float = -math.inf, most: float = math.inf
) -> Ends:
    """A variable's bounds, but for those that only restate `least` and `most`."""
    assert variable.sized
    if variable.sized.constraint == "positive_ordered" and least < 0:
        return lift(0.0), INF
    bounds = dict(zip(variable.sized.constraint.split("_"), variable.sized.bounds, strict=False))
    if not all(x.type.scalar for side, x in bounds.items() if side in ("lower", "upper")):
        raise Unpredictable(variable, "has a bound for each cell, so it cannot be drawn")
    low, high = evaluate_ends(lower, bounds.get("lower"), bounds.get("upper"))
    return OPEN[0] if low is lift(float(least)) else low, INF if high is lift(float(most)) else high


def evaluate_ends(lower: Lowering, *bounds: tree.Expression | None) -> Ends:
    low, high = [None if x is None else convert(lower.value(x), FLOAT) for x in bounds]
    return OPEN[0] if low is None else low, INF if high is None else high


def declared_shape(lower: Lowering, variable: tree.Declaration) -> tuple[Expr, ...]:
    if variable.type.parts:
        raise Unpredictable(variable, "is a tuple, which cannot be drawn")
    return lower.for_leaves(variable, lambda leaf: leaf.shape)


def insist(lower: Lowering, ok: Expr, node: tree.Node, why: str, *values: Expr) -> None:
    lower.locate(node)
    lower.builder.check(ok, f"`{quoted(node.span.text)}` {why}", *values, effect=FATAL)
