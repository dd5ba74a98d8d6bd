"""Other programs for the same formulas, in which a predictor finds what `link` and `sim` ask."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from instan.compiler.lower.nodes import ancestry
from instan.compiler.stan.limits import room_to_recurse
from instan.formulas.naming import fresh
from instan.formulas.tree import Line, Node, renaming
from instan.formulas.ulam.plan import Plan
from instan.formulas.ulam.scope import Column
from instan.formulas.ulam.translation import Formulas


class Variant(NamedTuple):
    whole: frozenset[str]  # derived names that are to be variables, and not only a loop's locals
    set_by_draw: frozenset[str] = frozenset()  # names that are given or drawn anew for each draw
    drawn: frozenset[str] = frozenset()  # outcomes, whose lines then cover imputed rows too
    scored: tuple[str, ...] = ()  # outcomes whose terms are added up in a variable
    is_new: bool = False  # whether it is for new data

    def of(self, model: Formulas) -> Formulas:
        plan, columns = model.plan, dict(model.plan.columns)
        # A family with its link built in would pass over a value given for its linear model.
        lines = model.expanded(fuses=self.set_by_draw.isdisjoint(model.derived))
        if self.is_new and plan.rows and (grouped := _by_group_alone(plan)):
            # Groups that are as many as the rows need a size of their own, since the rows change.
            size = fresh("N_groups", plan.taken)
            columns |= {k: replace(columns[k], counted_by=size) for k in grouped & {*columns}}
            columns[size] = Column(size, np.array(plan.rows.value, float))
            resized = renaming({plan.rows.text: size})
            lines = [x.rewrite(resized) if grouped & {*x.subject.names} else x for x in lines]
        lines = [*lines, *(line for name in self.scored for line in _scoring(plan, name))]
        with room_to_recurse():
            changed = model.planned([self._changed(plan, line) for line in lines], columns)
            changed.steps = {k: x for k, x in changed.steps.items() if not self._obscures(k, plan)}
            return model.written_from(changed)

    def _obscures(self, line: Line, plan: Plan) -> bool:
        """Another outcome's `custom` line could pass for part of the density of a drawn one."""
        is_other = line.subject.value in plan.columns.keys() - self.drawn
        return bool(self.drawn) and is_other and line.right.calls("custom")

    def _changed(self, plan: Plan, line: Line) -> Line:
        if self.is_new or self.drawn:  # the rows that the fit has skipped are predicted too
            line = line.rewrite(lambda x: x.make("number", 1) if x.calls(".kept") else None)
        if line.arrow != "~":
            known = line.subject.value in plan.variables
            return replace(line, block=self._block(plan, line.subject)) if known else line
        merges = [x for x in plan.lines if x.right.calls("merge_missing")]
        columns = {x.subject.value: x.right.args[0].value for x in merges}
        is_filled = line.left.kind == "name" and columns.get(line.left.value) in self.drawn
        if is_filled or not self.drawn.isdisjoint(line.subject.names):
            return replace(line, left=line.left.rewrite(renaming(columns)))
        return line

    def _block(self, plan: Plan, name: Node) -> str:
        variable, sources = plan.variables[name.value], plan.sources([name])
        is_stale = variable.block == "transdata" and sources & self.set_by_draw
        block = "" if is_stale else variable.block
        if block or variable.name not in self.whole:
            return block
        lines = [x for each in sources for x in plan.variables[each].lines if x.arrow != "~"]
        is_random = any(node.value.endswith("_rng") for x in lines for node in x.right.walk())
        is_late = is_random or variable.integer or any(x.block == "gq" for x in lines)
        return "gq" if is_late else "transpars"


def _by_group_alone(plan: Plan) -> set[str]:
    """The names that the outcomes reach only through an index, as they reach a in a[g]."""

    def is_index(node: Node) -> bool:
        return any(plan.columns[x].values.ndim for x in node.names if x in plan.columns)

    def reached(through_indices: bool) -> set[str]:
        def read_by(name: str) -> Iterator[str]:
            nodes = [x for step in plan.steps_of(name) for part in step.nodes for x in part.walk()]
            picks = (x for x in nodes if x.kind == "index" and any(map(is_index, x.args[1:])))
            picked = {x for pick in picks for x in pick.args[0].walk()}
            followed = (x for x in nodes if through_indices or x not in picked)
            return (x.value for x in followed if x.kind == "name")

        outcomes = [step.line.subject for step in plan.steps.values() if plan.observes(step)]
        return ancestry((name for each in outcomes for name in each.names), read_by)

    return reached(True) - reached(False)


def score_of(plan: Plan, outcome: str) -> str:
    """The name of the variable that holds an outcome's log likelihoods."""
    return fresh(f"log_lik_{outcome}", plan.taken)


def _scoring(plan: Plan, outcome: str) -> Iterator[Line]:
    """The lines that add up the log density of each row. One that no line covers stays NaN."""
    steps = plan.steps_of(outcome)
    place, loops = steps[0].line.left, steps[0].loops
    name = place.make("name", score_of(plan, outcome))
    left = name.at(*(place.make("loop", axis) for axis in range(len(loops))))
    zero = place.make("number", 0)
    conditions = [step.line.condition for step in steps]
    for condition in conditions if all(conditions) else [None]:
        yield Line(left, "<-", zero, "gq", condition=condition)
    for step, condition in zip(steps, conditions, strict=True):
        yield Line(left, "+=", step.density.log(step.target), "gq", condition=condition)
