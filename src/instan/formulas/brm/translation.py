"""A regression formula with its data, and the Stan program that they become."""

from __future__ import annotations

import copy
import functools
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from instan.compiler.binding.offers import Offer
from instan.compiler.program import Program
from instan.compiler.stan import Diagnostic, Faults
from instan.compiler.stan.limits import room_to_recurse
from instan.errors import DataError, InstanWarning, ProgramError
from instan.files.data import to_arrays
from instan.files.sources import read_values
from instan.formulas.brm import gathering, likelihood
from instan.formulas.brm.draft import OTHERS, Draft
from instan.formulas.brm.families import PARAMETERS
from instan.formulas.brm.latents import Latents
from instan.formulas.brm.ordering import RowOrder
from instan.formulas.brm.outcomes import Outcome
from instan.formulas.brm.pasted import Pasted
from instan.formulas.brm.priors import Address, Prior, Priors, Slot, read_priors, written
from instan.formulas.brm.reading import Call, read_call
from instan.formulas.brm.responses import Parameters
from instan.formulas.brm.syntax import label, read, source_of, truth, unsupported
from instan.formulas.brm.varying import VaryingEffects
from instan.formulas.interface import FittedColumns, Translation
from instan.formulas.tree import unplaced

if TYPE_CHECKING:
    from instan.compiler.lower.prediction.plan import Question

Texts = str | Sequence[str] | None


def _texts(name: str, given: Texts) -> list[str]:
    found = [given] if isinstance(given, str) else [] if given is None else given
    if not isinstance(found, list | tuple) or not all(isinstance(each, str) for each in found):
        raise TypeError(f"{name} is R text, or a list of texts, not {type(given).__name__}.")
    return [each for each in found if each.strip()]


def _family(given: Texts) -> str | None:
    families = _texts("family", given)
    return f"list({', '.join(families)})" if families[1:] else "".join(families) or None


def _priors(given: Texts) -> list[Prior]:
    return [prior for text in _texts("prior", given) for prior in read_priors(read(text))]


@functools.lru_cache(maxsize=64)
def _checked(code: str) -> Program:
    return Program(code)


class Regression(Translation):
    """`data2` has what does not go by row, and `knots` those of smooths, by their columns' names.

    The `inherited` priors are an earlier model's, and apply where they still have a parameter.
    """

    dialect = "brm"

    def __init__(
        self,
        formula: str,
        data: Any,
        family: Texts = None,
        prior: Texts = None,
        data2: Any = None,
        knots: Mapping[str, Any] | None = None,
        inherited: Texts = None,
        order: RowOrder | None = None,
    ) -> None:
        self.family = _family(family)
        self.text, self.data2 = formula, data2
        self.knots = {name: np.asarray(x, float) for name, x in (knots or {}).items()}
        with room_to_recurse():
            self.call = call = read_call(formula, self.family)
            own = [x for each in [call.arguments.get("prior")] if each for x in read_priors(each)]
            self.priors = Priors(_priors(prior) or own, _priors(inherited))
            parts = (x for each in self.priors.known.values() for x in each[1:4] if x)
            also = [name for each in parts for name in each.names]
            also += [
                x for each in call.responses for node in each.fixed.values() for x in node.names
            ]
            self.frame, self.roles, self.values = gathering.gather(call, data, data2, also, order)
            self.frame.knots = self.knots
            self._write(call)
        self.prior = list(map(written, self.priors.in_use()))
        self.adopt(self.draft.likelihood)

    def _write(self, call: Call) -> None:
        draft = self.draft = Draft(self.frame, self.priors)
        outcomes = self.observed = [
            Outcome(draft, x, not call.responses[1:]) for x in call.responses
        ]
        for name, count in Counter(each.resp for each in outcomes).items():
            if count > 1:
                node = [each.node for each in outcomes if each.resp == name][-1]
                raise node.fault(f"Two responses would be called {name}. Keep one, or rename it.")
        self.effects, latents = VaryingEffects(draft), Latents(draft, call.mecor)
        latents.filled = {label(x.node): x.filled for x in outcomes if "mi" in x.given}
        is_joint, shared = self._is_joint(call), {}
        if is_joint and outcomes[0].components[0].name == "student":
            slot = Slot(Address("nu"), PARAMETERS["nu"].prior, PARAMETERS["nu"].lower)
            shared["nu"] = draft.scalar("nu", slot, OTHERS)
        self.responses = [
            Parameters(outcome, response, self.effects, latents, shared)
            for outcome, response in zip(outcomes, call.responses, strict=True)
        ]
        self.effects.declare()
        latents.declare()
        (likelihood.add_jointly if is_joint else likelihood.add_separately)(draft, self.responses)
        self.data, self.axis_labels, self.cell_names = (
            draft.data,
            draft.axis_labels,
            draft.cell_names,
        )
        self.sections, self.outcome = draft.sections, outcomes[0].name
        self.names = {title: x.name for x in outcomes for title in (x.title, x.resp) if title}
        self.dims = {x.name: [x.grouping.name, "coef"] for x in self.effects.blocks.values()}
        self.heading = self._heading()

    def _is_joint(self, call: Call) -> bool:
        """Whether residuals are correlated, as by default they are wherever they can be."""
        first, *others = [x for each in self.observed for x in each.components]
        added = {name for each in self.observed for name in each.given}
        can = bool(call.responses[1:] and first.family.joint) and len(others) < len(call.responses)
        can = can and all(x.name == first.name for x in others) and added <= {"se", "mi", "weights"}
        if call.rescor and truth(call.rescor) and not can:
            raise call.rescor.fault(
                "`rescor` needs several responses that are all gaussian or all student, with no"
                " `cens` or `trunc`."
            )
        is_joint = truth(call.rescor) if call.rescor else can
        for each in self.observed if is_joint else ():
            if each.weight or each.noise:
                what = "`weights` or `mi(sdy)` with correlated residuals"
                raise unsupported(each.node, what, "Add `+ set_rescor(FALSE)`.")
        return is_joint

    def _heading(self) -> str:
        lines = []
        for each in self.responses:
            response, families = each.response, []
            for component in each.components:
                linked = [x for x in component.links if x == "mu" or x in response.parts]
                links = ", ".join(f"{name}: {component.links[name]}" for name in linked)
                families.append(f"{component.name} ({links})")
            lines += [f"Family: {', '.join(families)}", f"Formula: {self._formula(each)}"]
            for name, node in response.places.items():
                part = response.parts.get(name)
                lines.append(
                    " " * 9 + (f"{name} ~ {source_of(part.right)}" if part else source_of(node))
                )
            lines += each.outcome.coding()
        gaps = len(self.frame.kept) - self.frame.length
        lacking = [
            name for name, x in self.frame.columns.items() if x.missing[~self.frame.kept].any()
        ]
        left_out = f", after {gaps:,} with missing {', '.join(lacking)} were left out" * bool(gaps)
        return "\n".join([*lines, f"Data: {self.frame.length:,} rows{left_out}", ""])

    def _formula(self, parameters: Parameters) -> str:
        left, right = parameters.response.formula.args
        outcome = parameters.outcome.title
        added = f" | {source_of(left.args[1])}" if left.calls("|") else ""
        whole = source_of(parameters.response.formula)
        return whole if len(self.responses) == 1 else f"{outcome}{added} ~{whole.partition('~')[2]}"

    def adopt(self, last: list[str]) -> None:
        self.code = self.draft.code(last)
        try:
            self.program = _checked(self.code)
        except Faults as faults:
            fault = next(each for each in faults.diagnostics if each.severity == "error")
            line = self.code.split("\n")[fault.line - 1]
            for text, node in self.draft.blame.items():
                if text in line:
                    raise node.fault(f"{fault.message} {fault.fix}".strip()) from None
            raise ProgramError(f"The formula's Stan program has a fault.\n{faults}") from None

    def __repr__(self) -> str:
        return self.heading.rstrip()

    # What the rest of instan asks

    @property
    def outcomes(self) -> str | list[str] | None:
        return [each.name for each in self.observed] if self.observed[1:] else self.outcome

    @property
    def made_inputs(self) -> set[str]:
        return set(self.data)

    def fitted_columns(self) -> FittedColumns:
        columns = {name: x.at(self.frame.rows) for name, x in self.frame.columns.items()}
        roles = ([name for name in names if name in columns] for names in self.roles[:3])
        outcomes, predictors, groups = roles
        return FittedColumns(
            {name: column.cells for name, column in columns.items()},
            {name: column.used_levels() for name, column in columns.items() if column.levels},
            outcomes,
            predictors,
            groups,
            {x.title: x.categories for x in self.observed if x.support.lower == 1},
        )

    def gaps(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        found = {}
        for each in (x for x in self.observed if x.gap):
            places = inputs[each.gap.removesuffix("[n]")]
            missing = self.frame.value(each.node).missing
            if places.shape == missing.shape:  # other rows than the fitted ones have no gaps
                found[each.name] = missing & (places > 0)
        return found

    def for_drawing(self) -> Regression:
        if self.draft.drawing == self.draft.likelihood:
            return self
        twin = copy.copy(self)
        twin.adopt(self.draft.drawing)
        return twin

    def noted_in(self, question: Question) -> Question:
        draft = self.draft
        effects = question.effects if draft.varying or question.effects == "prior" else "fitted"
        known = {"varying": tuple(draft.varying), "processes": tuple(draft.processes)}
        return question._replace(effects=effects, **known)  # type: ignore[arg-type]

    def new_inputs(self, data: Any, new_groups: bool, question: Question) -> Offer:
        """An input that cannot be made is a fault only if the prediction reads it."""
        rows, found, faults = gathering.new_frame(self.frame, data), {}, {}
        rows.kind, rows.effects, rows.new_groups = question.kind, question.effects, new_groups
        with room_to_recurse():
            for name, make in self.draft.makers.items():
                try:
                    found[name] = make(rows)
                except DataError as error:
                    faults[name] = str(error)
        return Offer(to_arrays(found, self.program.inputs), (), faults)

    def with_data(self, data: Any) -> tuple[Regression, Any]:
        values = self.data if data is None else read_values(data, self.roles.outcomes)
        if set(values) == set(self.data):
            return self, values
        other = self.remade(data=values)
        return other, other.data

    def remade(self, **changes: Any) -> Regression:
        """The model with some of its arguments changed. Those that are None stay as they are."""
        # The columns are taken as they were, whatever has become of the caller's since.
        arguments: dict[str, Any] = {
            "formula": self.text,
            "data": self.values | dict(self.frame.columns),
            "family": self.family,
            "data2": dict(read_values(self.data2).items()) | dict(self.frame.extras),
            "knots": self.knots,
            "inherited": self.prior,
            "order": self.frame.order if changes.get("data") is None else None,
        }
        arguments |= {name: value for name, value in changes.items() if value is not None}
        return Regression(**arguments)

    def record(self) -> dict[str, Any]:
        return {
            "formula": self.text,
            "family": self.family,
            "prior": self.prior,
            "data": gathering.recorded(self.frame.columns),
            "data2": gathering.recorded(self.frame.extras),
            "knots": self.knots,
            "checksums": self._checksums(),
        }

    def _checksums(self) -> dict[str, float]:
        """They change with an input's values, but hardly with its rounding."""
        cells = {
            name: np.nan_to_num(x.ravel(), posinf=0, neginf=0) for name, x in self.data.items()
        }
        return {
            name: float(x @ np.sin(np.arange(x.size) + 1.0) / (np.linalg.norm(x) or 1))
            for name, x in cells.items()
        }

    @staticmethod
    def restored(record: Mapping[str, Any]) -> Regression:
        """Refuses one whose columns now give other inputs, since new data would be coded amiss."""
        arguments = dict(record)
        then = arguments.pop("checksums")
        arguments |= {name: gathering.restored(record[name]) for name in ("data", "data2")}
        with warnings.catch_warnings(action="ignore", category=InstanWarning):
            model = Regression(**arguments)
        now = model._checksums()
        if now.keys() != then.keys() or any(abs(now[x] - then[x]) > 1e-5 for x in now):
            raise DataError("Its columns are coded in another way.")
        return model


def check(
    text: str, data: Any, path: str | None, family: Texts = None, prior: Texts = None
) -> list[Diagnostic]:
    """The faults of a regression formula. Without data, those that its text alone shows."""
    with warnings.catch_warnings(record=True, action="always") as caught, room_to_recurse():
        try:
            if data is None:
                call = read_call(text, _family(family))
                for part in (x for each in call.responses for x in each.parts.values()):
                    _ = part.is_centred  # which expands its terms
                Priors(_priors(prior))
            else:
                Regression(text, Pasted(text, data).data(), family, prior)
            found = []
        except (ProgramError, DataError) as error:
            found = list(error.diagnostics) or [unplaced("error", str(error))]
    for each in (x.message for x in caught if isinstance(x.message, InstanWarning)):
        found += each.diagnostics or [unplaced("warning", str(each))]
    return [each._replace(path=path) for each in found]
