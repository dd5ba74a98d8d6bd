"""Other programs for the same formulas, in which a predictor finds what `link` and `sim` ask."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from instan.formulas.tree import Line, Node, renaming
from instan.formulas.ulam.plan import Plan
from instan.formulas.ulam.scope import fresh
from instan.formulas.ulam.translation import Formulas


class Variant(NamedTuple):
    whole: frozenset[str]  # derived names that are to be variables, and not only a loop's locals
    set_by_draw: frozenset[str]  # names whose values are given or drawn anew for each draw
    drawn: frozenset[str]  # outcomes, whose lines are then about all their rows, imputed or not
    scored: tuple[str, ...]  # outcomes with `custom` lines, whose terms get a variable
    unskips: bool  # whether the rows that the fit has skipped have their distributions

    def of(self, model: Formulas) -> Formulas:
        def change(lines: list[Line]) -> list[Line]:
            scores = (line for name in self.scored for line in _scoring(model.plan, name))
            return [self._changed(model.plan, line) for line in (*lines, *scores)]

        # A family with its link built in would pass over a value given for its linear model.
        return model.variant(change, fuses=self.set_by_draw.isdisjoint(model.derived))

    def _changed(self, plan: Plan, line: Line) -> Line:
        if self.unskips:
            line = line.rewrite(lambda x: x.make("number", 1) if x.calls(".kept") else None)
        if line.arrow != "~":
            known = line.subject.value in plan.variables
            return replace(line, block=self._block(plan, line.subject)) if known else line
        if not self.drawn.isdisjoint(line.subject.names):
            merges = [x for x in plan.lines if x.right.calls("merge_missing")]
            columns = {x.subject.value: x.right.args[0].value for x in merges}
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
