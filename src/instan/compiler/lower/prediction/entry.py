"""Lowering a plan: a set-up on the fitted data and the new, and an entry that predicts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from instan.compiler.ir.algebra import add, eq, product, select
from instan.compiler.ir.expr import FLOAT, INT, ONE, POINTER, ZERO, Buffer, Expr, Symbol
from instan.compiler.ir.reader import call
from instan.compiler.ir.statements import Entry
from instan.compiler.ir.tensors import Tensor, View
from instan.compiler.library.containers.division import mdivide_right
from instan.compiler.library.containers.qr import thin_r
from instan.compiler.lower import constraints
from instan.compiler.lower.lowering import Leaf, Lowering
from instan.compiler.lower.nodes import declarations, value_of
from instan.compiler.lower.prediction.compounds import Trial, predict_compound
from instan.compiler.lower.prediction.draws import (
    NAN,
    Cells,
    as_type,
    declared_shape,
    draw,
    evaluate_ends,
    insist,
    observe,
)
from instan.compiler.lower.prediction.outcomes import Compound, Draw, shifted
from instan.compiler.lower.prediction.plan import Blank, Plan
from instan.compiler.lower.prediction.uses import Unpredictable, cells_of
from instan.compiler.lower.program import ProgramLowering
from instan.compiler.lower.treatment import Treatment, add_entries, truncate
from instan.compiler.lower.values import (
    leafwise,
    leaves,
    same_shape,
    shape_of,
    size_template,
    stored,
    zeros,
)
from instan.compiler.stan import tree


class Predictor(Treatment):
    """Lowers a plan's statements on the new data. `fitted` has the variables of the fit."""

    cells: Cells  # of the stage in hand

    def __init__(self, lower: Lowering, plan: Plan, fitted: dict[tree.Declaration, Any]) -> None:
        super().__init__(lower)
        self.plan, self.fitted, self.frozen = plan, fitted, plan.frozen
        self.standing: Mapping[tree.Node, Any] = {}  # values that stand in for nodes
        self.added: Buffer | None = None  # within `density`, whether any term has been reached
        self.trial: Trial | None = None

    def statement(self, node: tree.Statement) -> None:
        match node:
            case Blank(variable):
                self.lower.names[variable] = self.lower.for_leaves(
                    variable, lambda leaf: zeros(self.builder, leaf.shape, leaf.element)
                )
            case Draw(call, place) if self.cells.stage.kind == "observed":
                observe(self, place, shifted(call.arguments[0])[0])
            case Compound(cell=cell) if self.cells.stage.kind == "observed":
                observe(self, cell, cell)
            case Draw():
                draw(self, node)
            case Compound():
                predict_compound(self, node)
            case _:
                super().statement(node)

    def add(self, node: tree.Sample | tree.Increment) -> None:
        # A density goes through `value` like any other call, so that a trial sees it.
        add_entries(self.lower, self.lower.value(value_of(node)))
        if self.added is not None:
            self.builder.store(self.added, ZERO, 1)
        if isinstance(node, tree.Sample) and (limits := node.truncation):
            truncate(self.lower, node)
            if self.trial:
                for end in evaluate_ends(self.lower, limits.lower, limits.upper):
                    self.trial.note(end)

    def density(self, body: tree.Statement, values: dict[tree.Node, Any], otherwise: float) -> Expr:
        """What a body adds to the target, or `otherwise` if it adds nothing."""
        builder = self.builder
        cell, self.added = builder.cell("density", 0.0), builder.cell("added", 0)
        with self.lower.adding_to(cell), self.replacing(values):
            self.lower.statement(body)
        total, added = builder.read(cell, ZERO, FLOAT), builder.read(self.added, ZERO, INT)
        self.added = None
        return select(eq(added, 0), otherwise, total)

    def value(self, node: tree.Expression) -> Any:
        if node in self.standing:
            if isinstance(node, tree.Index) and node.type.scalar:
                self.lower.values(node.indices)  # which messages show
            return self.standing[node]
        if node in self.frozen:
            return self._as_fitted(node)
        if isinstance(node, tree.Call):
            return self.trial.call(node) if self.trial else self.call(node)
        return super().value(self.plan.aliases.get(node, node))

    def call(self, node: tree.Call) -> Any:
        if node.name != "qr_thin_Q":
            return super().value(node)
        # New rows are put in the basis that the fitted ones gave.
        if any(x.role != "top" or x not in self.fitted for x in declarations(node)):
            raise Unpredictable(node, "ties the rows together", "Move it to transformed data.")
        basis = call(self.builder, thin_r, stored(self._as_fitted(node.arguments[0])))
        rows = stored(self.lower.value(node.arguments[0]))
        return call(self.builder, mdivide_right, rows, stored(basis))

    def _as_fitted(self, node: tree.Expression) -> Any:
        lower, summarised = self.lower, self.plan.summarised
        fitted = {
            x: value for x, value in self.fitted.items() if x.role == "top" or x in summarised
        }
        outer = lower.names, self.frozen
        lower.names, self.frozen = lower.names | fitted, set()
        value = lower.value(node)
        lower.names, self.frozen = outer
        return value

    @contextmanager
    def replacing(self, values: Mapping[tree.Node, Any]) -> Iterator[None]:
        outer, self.standing = self.standing, values
        yield
        self.standing = outer

    def cell_numbers(self, place: tree.Expression) -> Any:
        numbers = self.cells.numbers
        with self.replacing({use: numbers[use.declaration] for use in cells_of(place) or []}):
            return self.lower.value(place)


@dataclass
class _Row:
    width: Expr = ZERO


@dataclass
class _Placed:
    leaf: Leaf
    start: Expr


class PlanLowering(ProgramLowering):
    """The inputs are the program's twice over: the fitted ones for `lower`, then those for `new`.

    `shapes` says where the set-up lists the extents of the `results`, and of what each draw
    brings: the fitted parameters that are `supplied`, and the variables that are `given`.
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.program, {})
        self.plan, old = plan, self.lower
        new = self.new = Lowering(plan.program, self.builder, old.random)
        new.names, new.subroutines, new.callees = dict(old.names), old.subroutines, old.callees
        new.silent, new.frame.drops = True, False
        new.treatment = self.predictor = Predictor(new, plan, old.names)
        blanks = {x.variable: x for x in plan.setup if isinstance(x, Blank)}
        inputs: set[tree.Statement] = set()
        for node in self.variables("data"):
            inputs.add(blanks.get(node, node))
            if node in plan.changed and node in plan.values:
                new.names[node] = new.for_leaves(node, self.read_input)
                if node.sized and declarations(*node.sized.bounds) <= plan.values:
                    constraints.check(new, node)
                continue
            self.inputs_read += sum(1 + len(shape_of(x)) for x in leaves(new.names[node]))
            if node in blanks:
                new.statement(blanks[node])
        new.run([x for x in plan.setup if x not in inputs])
        self.shapes: dict[str, dict[str, list[int]]] = {"supplied": {}, "given": {}, "results": {}}
        self.brought, self.written = _Row(), _Row(ONE)
        self.supplied = {x: self._place(old, x, "supplied", self.brought) for x in plan.supplied}
        self.given = {x: self._place(new, x, "given", self.brought) for x in plan.given}
        subjects = plan.stages[-1].subjects
        self.results = {x: self._place(new, x, "results", self.written) for x in subjects}

    def _place(self, lower: Lowering, variable: tree.Declaration, part: str, row: _Row) -> Any:
        def place(leaf: Leaf) -> _Placed:
            self.shapes[part][leaf.name] = self.publish(*leaf.shape)
            start, row.width = row.width, add(row.width, product(leaf.shape))
            return _Placed(leaf, start)

        return lower.for_leaves(variable, place)

    def predict(self) -> Entry:
        """`predict(table, draw, out, random)`. It leaves alone the cells that get no value."""
        self.start()
        draw = Buffer("draw", self.brought.width, constant=True)
        out, size = Symbol("out", POINTER), Symbol("n", INT)
        plan, old, new = self.plan, self.lower, self.new
        old.target = new.target = self.builder.cell("target", 0.0)
        new.random, old.silent = old.random, True

        def brought(placed: _Placed) -> Any:
            return as_type(self._cells(draw, placed), placed.leaf.element == INT)

        for node in self.variables("parameters"):
            if node in self.supplied:
                old.names[node] = leafwise(brought, self.supplied[node])
            else:
                old.names[node] = old.for_leaves(node, self._unknown)
            new.names[node] = old.names[node]
            is_fitted = node not in plan.fates and node not in plan.given
            if node in plan.values and is_fitted and not node.type.parts:
                self._require_fitted_shape(node)
        old.run(plan.as_fitted)
        new.names |= {node: leafwise(brought, placed) for node, placed in self.given.items()}
        drawn: dict[tree.Declaration, Any] = {}
        for stage in plan.stages:
            if stage.kind == "value":
                new.run(stage.statements)
                self._write(out, new.names | drawn)
            else:
                cells = self.predictor.cells = Cells(self.predictor, stage, out, size)
                new.run(stage.statements)
                cells.finish()
                drawn |= cells.views
        return self.finish("predict", draw, out, size)

    def _cells(self, row: Expr, placed: _Placed) -> View:
        return View(self.builder, row, placed.leaf.shape, FLOAT, placed.start)

    def _unknown(self, leaf: Leaf) -> Any:
        return Tensor(self.builder, leaf.shape, lambda *_: NAN, FLOAT) if leaf.shape else NAN

    def _write(self, out: Expr, values: Mapping[tree.Declaration, Any]) -> None:
        for variable, places in self.results.items():
            for placed, value in zip(leaves(places), leaves(values[variable]), strict=True):
                self._cells(out, placed).assign(value)

    def _require_fitted_shape(self, node: tree.Declaration) -> None:
        old, new = shape_of(self.lower.names[node]), declared_shape(self.new, node)
        size = size_template(old)
        why = f"was fitted with size {size}, but the new data make it {size}"
        insist(self.new, same_shape(old, new), node, why, *old, *new)
