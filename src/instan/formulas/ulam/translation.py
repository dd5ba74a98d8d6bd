"""A list of formulas with its data, and the Stan program that they become."""

from __future__ import annotations

import copy
import functools
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from instan.compiler.binding.labelling import align, of_coefficients
from instan.compiler.binding.matching import matched_draws
from instan.compiler.library import catalogue
from instan.compiler.program import Origin, Program
from instan.compiler.stan import Diagnostic, Faults
from instan.compiler.stan.limits import CHARACTERS, room_to_recurse
from instan.compiler.stan.syntax import words
from instan.errors import DataError, ProgramError, warn
from instan.files import indexed
from instan.files.categories import decoded
from instan.files.labels import lookalikes, tidy
from instan.files.layout import AxisLabels
from instan.files.sources import Values, read_values
from instan.formulas.interface import FittedColumns, Translation, quote
from instan.formulas.naming import stan_names
from instan.formulas.parser import as_type, expression, parse
from instan.formulas.tree import Line, Node, renaming, suggestion, unplaced
from instan.formulas.ulam import coding, functions, grouping
from instan.formulas.ulam.bounds import read_constraint, set_bounds
from instan.formulas.ulam.columns import numbers, read_columns
from instan.formulas.ulam.coverage import check_coverage
from instan.formulas.ulam.expand import Expansion, indexed_axes, shared_indices, unlink
from instan.formulas.ulam.families import density_of
from instan.formulas.ulam.numbering import as_positions
from instan.formulas.ulam.plan import Plan
from instan.formulas.ulam.scope import Column
from instan.formulas.ulam.slips import slips
from instan.formulas.ulam.writer import write

if TYPE_CHECKING:
    from instan.compiler.binding.offers import Offer
    from instan.compiler.lower.prediction.plan import Question

_RESERVED = {*words.RESERVED, *words.RECENT, *functions.DEFINITIONS}


def read_lines(formula: Any) -> list[Line]:
    if isinstance(formula, list | tuple) and all(isinstance(each, str) for each in formula):
        formula = "\n".join(formula)
    if not isinstance(formula, str):
        raise TypeError(f"A model is text, or a list of lines, not {type(formula).__name__}.")
    if len(formula) > CHARACTERS:
        raise ProgramError(f"A model may have up to {CHARACTERS:,} characters.")
    with room_to_recurse():
        return parse(formula)


@functools.lru_cache(maxsize=64)
def compile_plan(code: str, origins: tuple[int, ...], text: str) -> Program:
    """The program, whose messages name the lines of `text`."""
    try:
        return Program(code, origin=Origin(text, origins))
    except Faults as faults:
        errors = [each for each in faults.diagnostics if each.severity == "error"]
        found = [f"Line {origins[each.line - 1]}: {each.message}" for each in errors]
        raise ProgramError(quote("\n".join(found), text)) from None


class Formulas(Translation):
    """The `program` for some formulas and their columns, and its `data`.

    `start` holds initial values, whose shapes size the vectors that nothing else does. `missing` is
    "refuse" if missing values are not to be imputed. A `restored` model has been
    fitted already, so its conditions are not held to the data again.
    """

    dialect = "ulam"

    def __init__(
        self,
        formula: str | Sequence[str],
        data: Any = None,
        *,
        start: Mapping[str, Any] | None = None,
        constraints: Mapping[str, str] | None = None,
        types: Mapping[str, str] | None = None,
        prior_only: bool = False,
        missing: str = "impute",
        restored: bool = False,
    ) -> None:
        self.lines = read_lines(formula)
        self.text = self.lines[0].left.span.source
        self.start = {name: numbers(f"start's {name}", x) for name, x in (start or {}).items()}
        self.options: dict[str, Any] = {
            "constraints": dict(constraints or {}),
            "types": dict(types or {}),
            "prior_only": bool(prior_only),
            "missing": missing,
        }
        with room_to_recurse():
            values = self._read(data).copy()
            written = self._write(values)
            # Only the program shows which columns have a value for each group.
            given = {name: values[each.title] for name, each in self.columns.items()}
            if moved := align(
                self.program.tree, given, self.index_labels, grouping.ties(self.plan)
            ):
                values.update({self.columns[name].title: x for name, x in moved.items()})
                written = self._write(values)
        self.axis_labels = self._axis_labels()
        if not restored:
            indexed.warn_if_reordered({x.title: values.get(x.title) for x in self.columns.values()})
            with room_to_recurse():
                check_coverage(self.plan, written)
                self.plan.warnings += slips(self.plan, written, self.outcome)
                stated = [line.rewrite(renaming(self.names)) for line in self.lines]
                self.plan.warnings += grouping.doubts(self.plan, stated, self.program.tree, values)
            for warning in self.plan.warnings:
                warn(f"\n{warning}")

    def _write(self, values: Values) -> list[Line]:
        """Plan and write the program, and return the lines as `_expand` does."""
        written = self._expand(values)
        plan = self.planned(self.expanded(fuses=True), self._expansion.columns)
        self._adopt(plan, self.options["prior_only"])
        self.plan.warnings += _lookalike_warnings(written, self.columns)
        observed = (m.value for line in written for m in line.members if m.value in self.columns)
        self.outcome = next((name for name in observed if self.plan.steps_of(name)), None)
        self.index_labels = {name: x.labels for name, x in self.columns.items() if x.labels}
        return written

    def _adopt(self, plan: Plan, prior_only: bool) -> None:
        self.plan, (self.code, origins, self.data) = plan, write(plan, prior_only)
        self.program = compile_plan(self.code, origins, self.text)

    def expanded(self, fuses: bool) -> list[Line]:
        """The lines without shorthands. If it `fuses`, families take their links in."""
        return self._expansion.fused() if fuses else self._expansion.lines

    def written_from(self, plan: Plan) -> Formulas:
        """The same model, with the program of another plan."""
        twin = copy.copy(self)
        twin._adopt(plan, prior_only=False)
        return twin

    def _read(self, data: Any) -> Values:
        """Only data can give a name that has no line, or one that has a `~` and serves no other."""
        lines = [unlink(line) for line in self.lines]
        names = dict.fromkeys(n.value for line in lines for n in line.walk() if n.kind == "name")
        defined = {member.value for line in lines for member in line.members}
        read = {x for line in lines for x in line.right.names if x not in line.subject.names}
        outcomes = {x for line in lines if line.arrow == "~" for x in line.subject.names} - read
        return read_values(data, [name for name in names if name not in defined - outcomes])

    def _expand(self, values: Values) -> list[Line]:
        """Rewrite the shorthands. Returns the lines before their conditions were added to."""
        lines = [unlink(line) for line in self.lines]
        mentioned = dict.fromkeys(n.value for x in lines for n in x.walk() if n.kind == "name")
        derived = [m.value for line in lines if line.arrow != "~" for m in line.members]
        used = {name: values[name] for name in mentioned if name in values and name not in derived}
        columns = _recycled(read_columns(used, shared_indices(lines)), lines)
        # Refits take the columns as they were, whatever has become of the caller's since.
        self.values = values.copy()
        columns |= coding.answers(lines, columns)
        fresh = {name for name, value in used.items() if not isinstance(value, Column)}
        ids = coding.ids(lines, columns, fresh, self.start)
        # Other lines may need the numbers of the ids, so a refit decides anew.
        self.values.update(columns | {name: columns[name].values for name in ids})
        columns |= ids
        self.names = stan_names(mentioned, _RESERVED)
        self.derived = [self.names[name] for name in dict.fromkeys(derived)]
        self.columns = {self.names[name]: column for name, column in columns.items()}
        lines = as_positions(_tidied([self._typed(line) for line in lines], columns), columns)
        lines = [line.rewrite(renaming(self.names)) for line in lines]
        starts = {self.names.get(name, name): value.shape for name, value in self.start.items()}
        others = [str(name) for name in values if name not in used]
        expansion = self._expansion = Expansion(lines, self.columns, starts)
        written = list(expansion.lines)
        expansion.skip()
        expansion.impute(self.options["missing"] != "refuse")
        expansion.require_known(others, values.index_hint)
        self._starts, self._others = starts, others
        return written

    def planned(self, lines: Sequence[Line], columns: Mapping[str, Column]) -> Plan:
        plan = Plan(lines, columns, self._starts, self._others)
        known, wishes = [each.name for each in plan.parameters], {}
        for name in (*self.options["constraints"], *self.options["types"]):
            if self.names.get(name, name) not in known:
                raise ProgramError(f"`{name}` is not a parameter.{suggestion(name, known)}")
        for name, text in self.options["constraints"].items():
            wish = read_constraint(name, text).rewrite(renaming(self.names))
            wishes[self.names.get(name, name)] = wish
        set_bounds(plan, wishes)
        return plan

    def _typed(self, line: Line) -> Line:
        type = self.options["types"].get(line.subject.value)
        return replace(line, type=as_type(expression(type))) if type else line

    def _axis_labels(self) -> dict[str, tuple[Sequence[str] | None, ...]]:
        found: dict[str, tuple[Sequence[str] | None, ...]] = {}
        for variable in self.plan.order:
            axes = []
            for axis, size in enumerate(variable.shape):
                counted = self.plan.columns[size.column].labels if size.column else None
                labels = variable.labels.get(axis) or counted
                axes.append(list(labels) if labels and len(labels) == size.value else None)
            if any(axes):
                found[variable.name] = tuple(axes)
        return found

    def __repr__(self) -> str:
        return "\n".join(line.text for line in self.lines)

    def remade(self, formula: Any = None, data: Any = None, **options: Any) -> Formulas:
        """The model with some things changed. Options that are None stay as they are."""
        options = {name: value for name, value in options.items() if value is not None}
        options = {"start": self.start, **self.options, **options}
        data = self.values if data is None else data
        return Formulas(self.text if formula is None else formula, data, **options)

    def with_data(self, data: Any) -> tuple[Formulas, Any]:
        """The formulas for some columns, and their program's inputs, which may be given too."""
        values = self.data if data is None else self._read(data)
        are_inputs = set(values) == set(self.data) and set(self.data) - set(self.columns)
        if data is None or are_inputs:
            return self, values
        other = self.remade(data=values)
        return other, other.data

    @property
    def made_inputs(self) -> set[str]:
        return self.data.keys() - self.columns.keys()

    def new_inputs(self, data: Any, new_groups: bool, question: Question) -> Offer:
        from instan.formulas.ulam.new_data import new_inputs

        return new_inputs(self, data, new_groups)

    def fitted_columns(self) -> FittedColumns:
        rows = self.columns[self.outcome].values.shape[:1] if self.outcome else None
        columns = {k: x for k, x in self.columns.items() if x.values.shape == rows}
        indices = {name for names in indexed_axes(self.plan.lines).values() for name in names}
        outcomes = [name for name in columns if self.plan.steps_of(name)]
        read = {name for line in self.plan.lines for x in line.inputs for name in x.names}
        return FittedColumns(
            {x.title: decoded(x.values, x.labels) for x in columns.values()},
            {x.title: x.labels for x in columns.values() if x.labels},
            [columns[name].title for name in outcomes],
            [x.title for name, x in columns.items() if name in read and name != self.outcome],
            [x.title for name, x in columns.items() if name in indices],
            {columns[name].title: x for name in outcomes if (x := columns[name].labels)},
        )

    @property
    def labels(self) -> AxisLabels:
        """The `axis_labels`, and the names of the columns of each matrix that came as a frame."""
        frames = {name: (None, x.headings) for name, x in self.columns.items() if x.headings}
        return {**frames, **self.axis_labels}

    def orders(self, labels: AxisLabels) -> AxisLabels:
        """Some fit's `labels`, with those that its matrices lend to their coefficients.

        The coefficients are shown by number, so the lent labels serve only to match them.
        """
        matrices = {name: labels[name] for name in self.columns if name in labels}
        found = dict(labels)
        for name, lent in of_coefficients(self.program.tree, matrices).items():
            found[name] = [x or y for x, y in zip(labels.get(name, lent), lent, strict=False)]
        return found

    def in_order(self, name: str, value: Any) -> Any:
        """A series or frame for a variable, in the order of its labels. A frame for a vector has
        a row for each draw.
        """
        if isinstance(value, np.ndarray):
            return value
        axes = self.orders(self.labels).get(name, ())
        for axis, labels in enumerate(axes, getattr(value, "ndim", 0) - len(axes)):
            own = indexed.labels_along(value, axis) or ()
            if labels and axis >= 0 and self._names_alike(name, own, labels):
                value = indexed.aligned(name, value, axis, labels, "the model")
        return value

    def matched(self, draws: Mapping[str, Any], labels: AxisLabels) -> dict[str, Any]:
        """The draws of a fit with these `labels`, in the order of ours."""
        ours, theirs = self.orders(self.labels), self.orders(labels)
        theirs = {
            name: [
                own if self._names_alike(name, own or (), wanted or ()) else None
                for own, wanted in zip(theirs[name], ours[name], strict=False)
            ]
            for name in theirs.keys() & ours.keys()
        }
        return matched_draws(draws, theirs, ours, "Make post from a fit of those groups.")

    def _names_alike(self, name: str, own: Sequence[str], wanted: Sequence[str]) -> bool:
        """Coefficients go by position if they have none of their matrix's names."""
        is_lent = all(wanted is not each for each in self.axis_labels.get(name, ()))
        return not (is_lent and set(wanted).isdisjoint(own))

    def inits(self, start: Mapping[str, Any] | None) -> dict[str, np.ndarray]:
        """Initial values by their Stan names. One number serves for all of a parameter."""
        found: dict[str, Any] = {}
        for density in self.plan.densities.values():
            # Separate cut points are in order only if they start so.
            cuts = density.slots[-1][0] if density.name.startswith("ordered") else None
            if cuts and cuts.calls("c") and all(each.kind == "name" for each in cuts.args):
                found |= zip(cuts.names, np.linspace(-2, 2, len(cuts.args)), strict=True)
        shapes = {v.name: [size.value for size in v.shape] for v in self.plan.parameters}
        found = {name: value for name, value in found.items() if name in shapes}
        for title, value in (start or {}).items():
            name = self.names.get(title, title)
            found[name] = numbers(f"start's {title}", self.in_order(name, value))
        return {
            name: np.full(shapes[name], value.item())
            if name in shapes and value.size == 1
            else value
            for name, value in found.items()
        }

    def centres(self) -> dict[str, np.ndarray]:
        """The centres of priors far from zero. A search that starts there meets fewer plateaus."""
        found = {}
        for each in self.plan.parameters:
            prior = self.plan.densities[each.lines[0]]
            family = catalogue().distributions.get(prior.name)
            place = family.place("location") if family and family.support.lower < 0 else None
            if (
                len(each.lines) == 1
                and place
                and prior.vectorised
                and each.kind in ("real", "vector")
            ):
                centre = prior.arguments[place - 1].constant
                if not any(each.bounds) and centre and abs(centre) > 2:
                    found[each.name] = np.full([size.value for size in each.shape], centre)
        return found

    def record(self) -> dict[str, Any]:
        """What `restored` needs, as JSON values and arrays of numbers."""
        columns = {
            each.title: {
                "values": each.values,
                "labels": each.labels and list(each.labels),
                "ranked": each.ranked,
                "headings": each.headings and list(each.headings),
            }
            for each in self.columns.values()
        }
        return {"formula": self.text, "columns": columns, "start": self.start, **self.options}

    @staticmethod
    def restored(record: Mapping[str, Any]) -> Formulas:
        options = dict(record)
        columns = {
            name: Column(
                name,
                np.asarray(each["values"], float),
                each["labels"] and tuple(each["labels"]),
                each["ranked"],
                headings=each.get("headings") and tuple(each["headings"]),
            )
            for name, each in options.pop("columns").items()
        }
        return Formulas(options.pop("formula"), columns, **options, restored=True)


def _recycled(columns: dict[str, Column], lines: Sequence[Line]) -> dict[str, Column]:
    """Beside longer columns, one of length 1 is a single number, as it is in R and in its files."""
    if all(column.values.size <= 1 for column in columns.values()):
        return columns
    subscripted = {n.args[0].value for line in lines for n in line.walk() if n.kind == "index"}
    single = [k for k, x in columns.items() if x.values.shape == (1,) and k not in subscripted]
    return columns | {k: replace(columns[k], values=columns[k].values.reshape(())) for k in single}


def _tidied(lines: Sequence[Line], columns: Mapping[str, Column]) -> list[Line]:
    """The lines with their texts spelt as the columns' labels are."""
    labels = {label for column in columns.values() for label in column.labels or ()}

    def rule(node: Node) -> Node | None:
        is_other = node.kind == "text" and node.value not in labels
        return replace(node, value=tidy(node.value)) if is_other else None

    return [line.rewrite(rule) for line in lines]


def _lookalike_warnings(
    lines: Sequence[Line], columns: Mapping[str, Column]
) -> Iterator[Diagnostic]:
    """One for each set of labels, at its first use."""
    seen = set()
    for node in (node for line in lines for node in line.walk() if node.kind == "name"):
        if (column := columns.get(node.value)) and column.labels and id(column.labels) not in seen:
            seen.add(id(column.labels))
            if message := lookalikes(node.quoted, column.labels):
                yield node.span.point(message, "warning")


def is_formula(text: str) -> bool:
    """Whether a file holds formulas. A Stan program has braces outside its comments."""
    bare = re.sub(r"(?s:/\*.*?\*/)|(?://|#(?!include)).*", "", text)
    return "{" not in bare and "#include" not in bare and bool(re.search("[~∼]|<-", bare))


def check(text: str, data: Any = None, path: str | None = None) -> list[Diagnostic]:
    """The faults of a file of formulas. Without data, those that its text alone shows."""
    found: list[Diagnostic] = []
    try:
        if data is not None:
            with warnings.catch_warnings(record=True, action="always") as caught:
                found = Formulas(text, data).plan.warnings
            placed = [f"\n{each}" for each in found]
            of_data = [str(each.message) for each in caught if str(each.message) not in placed]
            found = [*(unplaced("warning", message) for message in of_data), *found]
        for line in map(unlink, read_lines(text)):
            if line.arrow == "~":
                density_of(line.right)
    except (ProgramError, DataError) as error:
        found = list(error.diagnostics) or [unplaced("error", str(error))]
    return [each._replace(path=path) for each in found]
