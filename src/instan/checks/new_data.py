"""New data for a fitted program: which of its inputs they change, and which sizes with them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from instan.compiler.binding import intake, matching
from instan.compiler.binding.offers import Offer
from instan.compiler.lower.prediction.outcomes import outcomes_of
from instan.compiler.lower.prediction.plan import Plan, Question
from instan.compiler.lower.prediction.sizes import Sizes
from instan.compiler.lower.prediction.uses import Names, text, top_variables
from instan.compiler.program import Program
from instan.compiler.stan import tree
from instan.compiler.stan.diagnostics import closest
from instan.errors import DataError
from instan.files.data import to_arrays
from instan.results.source import Source

if TYPE_CHECKING:
    from instan.results.problem import Problem

Array = np.ndarray

_MOST_GAPS = 10_000  # new groups without rows


def read_new(posterior: Problem, data: Any, new_groups: bool, question: Question) -> Offer:
    """What some new data give of the inputs of a fitted program."""
    model = posterior.model
    if model.formulas:
        return model.formulas.new_inputs(data, new_groups, question)
    program = model.program
    values, labels = posterior.recode(data, new_groups=new_groups)
    values = matching.align_unlabelled(program.tree, values, labels)
    if values and not (arrays := to_arrays(values, program.inputs)):
        known = ", ".join(each.name for each in program.inputs)
        raise DataError(f"The new data have none of the program's data, which are {known}.")
    unknown = [str(name) for name in values if name not in posterior.data]
    return Offer(arrays if values else {}, unknown, hints=values.index_hints)


def differs(new: Array, fitted: Array | None) -> bool:
    return fitted is None or not np.array_equal(new, fitted, equal_nan=True)


def _leading(program: Program, question: Question) -> Names:
    """The outcomes whose rows are the rows, whatever else is asked for."""
    names, named = question.outcomes, top_variables(program.tree)
    if question.kind == "value":
        names = question.drawn or tuple(outcomes_of(program.roles))[:1] or names
    return {named[name] for name in names}


class NewData:
    """The program's inputs as `arrays`: those given, the sizes that they settle, and the fitted
    ones that still have their size.

    `lacking` are the inputs whose fitted values have the wrong size.
    """

    def __init__(
        self, source: Source, fitted: Mapping[str, Array], offer: Offer, question: Question
    ) -> None:
        self.source, self.offer, self.given = source, offer, offer.arrays
        program = source.program
        self.counts = {k: int(x) for k, x in fitted.items() if not x.ndim and x.dtype.kind == "i"}
        self.sizes = Sizes(program.uses, self.counts)
        self.outcomes = _leading(program, question)
        self.rows = self.sizes.rows(self.outcomes)
        self.arrays = intake.with_sizes(program, self.given)
        self._settle_sizes()
        self.differ = {
            k for k, x in self.arrays.items() if k in offer.varied or differs(x, fitted.get(k))
        }
        self.extents = {x.name: tree.extents(x) for x in program.tree.variables("data")}
        self.lacking = {
            name
            for name, extents in self.extents.items()
            if name not in self.given and self.differ & {x.name for x in tree.variables(*extents)}
        }
        self.lacking |= offer.faults.keys() & self.extents.keys()
        self.arrays = {k: x for k, x in fitted.items() if k not in self.lacking} | self.arrays
        self.changed = {name.split(".")[0] for name in self.differ} | self.lacking
        lengths = {text(x) for name in self.changed for x in self.extents[name]}
        self.has_new_rows = bool(
            self.rows & (lengths | self.differ) or (self.rows and offer.latents)
        )

    def noted_in(self, question: Question) -> Question:
        """The question, with what has changed."""
        more = {k for k in self.differ & self.counts.keys() if self.arrays[k] > self.counts[k]}
        others = self.sizes.tied(text(x) for each in self.outcomes for x in tree.extents(each))
        units = self.sizes.groups | others | self.rows
        return question._replace(
            changed=tuple(sorted(self.changed)),
            rows=tuple(sorted(self.rows)) if self.has_new_rows or question.drawn else (),
            grown=tuple(sorted(more & units - self.rows)),
            units=tuple(sorted(units)),
        )

    def require_usable(self, plans: list[Plan]) -> None:
        """The new data must give all that the plans need of them, and something that they use."""
        question, title = plans[0].question, self.source.title
        read = list(dict.fromkeys(x.name for plan in plans for x in plan.read))
        if faults := [fault for name, fault in self.offer.faults.items() if name in read]:
            raise DataError(faults[0])
        # An input that keeps its fitted values must not hide a slip in its name.
        slips = {name: closest(title(name), self.offer.unknown, cutoff=0.75) for name in read}
        omitted = {name for name in self._omitted() if question.same_rows or slips.get(name)}
        if lacking := [name for name in read if name in self.lacking | omitted]:
            hints = [
                f" They have {slips[x]}, which the model has not." for x in lacking if slips[x]
            ]
            hints += [self.offer.hints.get(title(name), "") for name in lacking]
            raise DataError(f"The new data lack {', '.join(map(title, lacking))}.{''.join(hints)}")
        if question.kind in ("log_lik", "observed") and self.has_new_rows:
            sources = [x for plan in plans for x in plan.uses.made_of({*plan.stages[-1].subjects})]
            if absent := {x.name for x in sources} & self._along(self.rows) - self.given.keys():
                name = title(min(absent))
                asked = "log likelihood is" if question.kind == "log_lik" else "values are"
                raise DataError(f"The new data lack {name}, whose {asked} asked for.")
        if self.changed and not self.has_new_rows and self.changed.isdisjoint(read):
            given, known = (", ".join(map(title, names)) for names in (self.given, read))
            raise DataError(f"Nothing in the new data ({given}) is used. This reads {known}.")
        for plan in plans:
            plan.require_uninformed(self.given)

    def _along(self, sizes: frozenset[str]) -> set[str]:
        return {name for name, extents in self.extents.items() if sizes & {*map(text, extents)}}

    def _omitted(self) -> set[str]:
        """The inputs along an outcome's rows that were not given, though others were."""
        sets_latents, found = any(x.ndim for x in self.offer.latents.values()), set()
        for outcome in self.outcomes:
            along = self._along(self.sizes.rows({outcome})) - self.source.made_inputs
            if sets_latents or along & self.given.keys():
                found |= along - self.given.keys()
        return found

    def _settle_sizes(self) -> None:
        """Count new groups in, and give sizes that count the same things the same value."""
        for variable, _, extent in self.source.program.uses.groupings:
            if variable.name in self.given and text(extent) in self.counts.keys() - self.rows:
                self._make_room(variable.name, text(extent))
        for name in self.counts.keys() & self.arrays.keys():
            for other in self.sizes.tied([name]) & self.counts.keys() - self.given.keys():
                self.arrays[other] = np.maximum(self.arrays.get(other, 0), self.arrays[name])

    def _make_room(self, index: str, size: str) -> None:
        """An index past the last group stands for a new one."""
        codes, fitted = self.given[index], self.counts[size]
        last = int(codes.max(initial=0))
        if last > fitted + codes.size + _MOST_GAPS:
            raise DataError(
                f"In the new data, {index} counts to {last:,}. Number new groups from {fitted + 1}."
            )
        if size not in self.given and last > fitted:
            self.arrays[size] = np.maximum(self.arrays.get(size, 0), last)
