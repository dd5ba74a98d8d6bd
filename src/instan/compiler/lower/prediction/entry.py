"""Lowering a plan: a set-up on the fitted data and the new, and an entry that predicts."""

from __future__ import annotations

from functools import reduce
from typing import Any

from instan.compiler.ir.algebra import add, below, convert, eq, mul, ne, product, select
from instan.compiler.ir.expr import FLOAT, INT, ONE, POINTER, TRUE, ZERO, Buffer, Expr, Symbol
from instan.compiler.ir.statements import Entry
from instan.compiler.ir.tensors import Tensor, View, new_array
from instan.compiler.lower.prediction.compounds import Compounds
from instan.compiler.lower.prediction.plan import Blank, Plan, Stage
from instan.compiler.lower.prediction.uses import Unpredictable
from instan.compiler.lower.prediction.values import NAN
from instan.compiler.lower.program import Lowering
from instan.compiler.lower.values import entry, leaves, same_shape, shape_of, size_template
from instan.compiler.stan import tree


class _Writer(Compounds):
    """Puts a parameter's results in `cells`, and an outcome's in `out`, after their width."""

    cells: View | None = None
    kept: View | None = None  # the fitted values, and NaN for new groups
    out: Expr
    size: Expr

    def put(self, number: Expr, value: Any, node: tree.Node) -> None:
        builder, twice = self.builder, "is not the only distribution of that value"
        if self.cells:
            before = self.cells.at(number)
            self.insist(ne(before, before), node, twice)
            old = self.kept.at(number) if self.kept else NAN
            self.cells.put((number,), select(eq(old, old), old, convert(value, FLOAT)))
            return
        width = product(shape_of(value))
        known = builder.read(self.out, ZERO, FLOAT)
        fits = select(eq(known, known), eq(known, convert(width, FLOAT)), TRUE)
        self.insist(fits, node, "has another number of categories than other rows")
        builder.store(self.out, ZERO, convert(width, FLOAT))
        with builder.loop(width) as k:
            place = add(add(mul(number, width), k), 1)
            with builder.when(below(place, self.size)):
                before = builder.read(self.out, place, FLOAT)
                self.insist(ne(before, before), node, twice)
                builder.store(self.out, place, convert(entry(value, (k,)), FLOAT))


class Predicting(Lowering):
    """The inputs are the program's twice over: the fitted ones, then the new.

    `shapes` says where the set-up lists the extents of each outcome.
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.program, {})
        self.plan, self.original = plan, self.lower
        self.lower = self.writer = _Writer(self.lower, plan)
        needed = {
            getattr(x, "variable", x): x
            for x in plan.setup
            if isinstance(x, Blank | tree.Declaration)
        }
        for node in self.variables("data"):
            if node in plan.changed and node in plan.values:
                self.lower.names[node] = self.lower.for_leaves(
                    node.name, node.sized, self.read_input
                )
                if node.sized and all(
                    x.declaration in plan.values for x in tree.variables(*node.sized.bounds)
                ):
                    self.check(node)
                continue
            self.inputs_read += sum(1 + len(shape_of(x)) for x in leaves(self.lower.names[node]))
            if isinstance(needed.get(node), Blank):
                self.lower.statement(needed[node])
        inputs = {needed.get(x) for x in plan.program.variables("data")}
        self.lower.run([x for x in plan.setup if x not in inputs])
        self.shapes = {x.name: self.publish(*self.shape(x)) for x in plan.stages[-1].subjects}

    def shape(self, variable: tree.Declaration) -> tuple[Expr, ...]:
        if variable.type.parts:
            raise Unpredictable(variable, "is a tuple, which cannot be drawn")
        return self.lower.for_leaves(variable.name, variable.sized, lambda leaf: leaf.shape)

    def predictions(self, name: str) -> Entry:
        """`name(table, q, out, random)`, where `out` starts as NaN."""
        writer, plan = self.writer, self.plan
        random, writer.out, writer.size = (
            Symbol("random", POINTER),
            Symbol("out", POINTER),
            Symbol("n", INT),
        )
        self.lower = self.original
        q = self.start(random)
        self.original.target = writer.target = self.builder.cell("target", 0.0)
        self.constrain(q)
        self.original.silent = True
        self.original.run(plan.as_fitted)
        self.lower, writer.random = writer, random
        for node in self.variables("parameters"):
            writer.names[node] = writer.fitted[node]
            if node in plan.values and node not in plan.fates and not node.type.parts:
                self._require_fitted_shape(node)
        for stage in plan.stages:
            self._number(stage)
            writer.run(stage.statements)
            if cells := writer.cells:
                with self.builder.loop(cells.shape[0]) as k:
                    if writer.kept:
                        cells.put((k,), select(ne(old := writer.kept.at(k), old), cells.at(k), old))
                    value = cells.at(k)
                    writer.insist(
                        eq(value, value), stage.subjects[0], "has cells with no prior to draw from"
                    )
        parameters = Symbol("table", POINTER), q, Symbol("n", INT), writer.out, writer.size, random
        return Entry(name, parameters, self.builder.block, Buffer("failed", ONE))

    def _require_fitted_shape(self, node: tree.Declaration) -> None:
        old, new = shape_of(self.writer.fitted[node]), self.shape(node)
        size = size_template(old)
        why = f"was fitted with size {size}, but the new data make it {size}"
        self.writer.insist(same_shape(old, new), node, why, *old, *new)

    def _number(self, stage: Stage) -> None:
        """Number the cells of a stage's subjects, and make room for those of parameters."""
        builder, writer = self.builder, self.writer
        shapes = {x: self.shape(x) for x in stage.subjects}
        writer.stage, writer.numbers, writer.cells, writer.kept = stage, {}, None, None
        if stage.subjects[0].block == "parameters":
            count = reduce(add, map(product, shapes.values()))
            writer.cells = self._unknown(count)
            writer.kept = self._unknown(count) if stage.keeps else None
        start = ZERO
        for variable, shape in shapes.items():
            view = View(builder, writer.cells.buffer if writer.cells else ZERO, shape, FLOAT, start)
            writer.numbers[variable] = _numbers(view, INT if variable.type.discrete else FLOAT)
            if writer.cells:
                writer.names[variable] = view
            if writer.kept:
                old = writer.fitted[variable]
                View(builder, writer.kept.buffer, old.shape, FLOAT, start, view.strides).assign(old)
            start = add(start, product(shape))

    def _unknown(self, count: Expr) -> View:
        cells = new_array(self.builder, "cells", (count,), FLOAT)
        cells.assign(NAN)
        return cells


def _numbers(view: View, element: str) -> Any:
    if not view.shape:
        return convert(view.start, element)
    return Tensor(
        view.builder, view.shape, lambda *index: convert(view.position(index), element), element
    )
