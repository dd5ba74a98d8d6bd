"""The one way to a prediction: plan it on the typed tree, compile it, and run it on each draw."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from instan.checks.new_data import NewData
from instan.compiler.binding.offers import Offer
from instan.compiler.bound import Prepared
from instan.compiler.lower.prediction.outcomes import outcomes_of
from instan.compiler.lower.prediction.plan import Plan, Question
from instan.compiler.lower.prediction.uses import Unpredictable, text, top_variables
from instan.compiler.stan import tree
from instan.compiler.stan.diagnostics import closest
from instan.compiler.stan.limits import room_to_recurse
from instan.errors import CheckError, DataError, SamplingError, warn
from instan.files.layout import Layout, span_of
from instan.results import memory
from instan.results.draws import Draws, spread
from instan.results.problem import Problem
from instan.results.source import Source

Array = np.ndarray
ByName = Mapping[str, Array]

NOTHING_NEW = Offer()


class Predictor:
    """For a program and the data that it was fitted to. `seed` is that of transformed data."""

    def __init__(self, source: Source, data: ByName, seed: int = 0) -> None:
        self.source, self.data, self.seed = source, data, seed
        self._ready: dict[Question, list[tuple[Plan, Prepared]]] = {}  # for the fitted data

    def predict(
        self,
        question: Question,
        parameters: ByName,
        count: int,
        seed: int,
        offer: Offer = NOTHING_NEW,
        given: ByName | None = None,
    ) -> dict[str, Array]:
        """The question's outcomes at `count` draws of the parameters.

        `given` has values that stand in for those of other variables, for all draws or for each.
        """
        given = {**(given or {}), **offer.latents}
        question = question._replace(given=tuple(given))
        found: dict[str, Array] = {}
        with self.explaining():
            if offer is not NOTHING_NEW:
                runs = self._prepare(question, offer)
            elif not (runs := self._ready.get(question, [])):
                runs = self._ready[question] = self._prepare(question, offer)
            for plan, prepared in runs:
                draws = _side_by_side(prepared, parameters, given, count)
                found |= self._run(prepared, plan, draws, seed)
        return {name: x for name, x in found.items() if name.split(".")[0] in question.outcomes}

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            with room_to_recurse(), self.source.quoting():
                yield
        except Unpredictable as error:
            line = self.source.program.quote(error.node)
            raise CheckError(f"{line} {error.why}. {error.advice}".strip()) from None

    def _prepare(self, question: Question, offer: Offer) -> list[tuple[Plan, Prepared]]:
        program = self.source.program
        named, observed = top_variables(program.tree), outcomes_of(program.roles)
        # The rows are those of the outcomes, whatever else is asked for.
        leading = question.outcomes
        if question.kind == "value":
            leading = question.drawn or tuple(observed)[:1] or leading
        new = NewData(program, self.data, offer, {named[name] for name in leading})
        question = question._replace(
            changed=tuple(sorted(new.changed)),
            rows=tuple(sorted(new.all_rows if question.drawn else new.rows)),
            grown=tuple(sorted(new.grown)),
            units=tuple(sorted(new.units)),
        )
        # Means may differ in their categories, so each has a run of its own.
        apart = (
            [(x,) for x in question.outcomes] if question.kind == "mean" else [question.outcomes]
        )
        plans = [program.plan(question._replace(outcomes=names)) for names in apart]
        self._require_usable(plans, new, offer)
        for plan in plans:
            plan.require_uninformed(offer.arrays)
        changed = {k: x for k, x in new.arrays.items() if k.split(".")[0] in new.changed}
        return [(plan, program.predictor(plan, self.data, changed, self.seed)) for plan in plans]

    def _require_usable(self, plans: list[Plan], new: NewData, offer: Offer) -> None:
        question, title = plans[0].question, self.source.title
        read = list(dict.fromkeys(x.name for plan in plans for x in plan.read))
        for name in offer.faults.keys() & {*read}:
            raise DataError(offer.faults[name])
        # An input that keeps its fitted values must not hide a slip in its name.
        slips = {name: closest(title(name), offer.unknown, cutoff=0.75) for name in read}
        omitted = new.omitted - self.source.made_inputs
        lacking = [
            name
            for name in read
            if name in new.lacking or (name in omitted and (question.same_rows or slips[name]))
        ]
        if lacking:
            hints = [
                f" They have {slips[x]}, which the model has not." for x in lacking if slips[x]
            ]
            raise DataError(f"The new data lack {', '.join(map(title, lacking))}.{''.join(hints)}")
        if question.kind == "log_lik" and new.rows:
            sources = [x for plan in plans for x in plan.uses.made_of({*plan.stages[-1].subjects})]
            by_row = [x for x in sources if any(text(n) in new.rows for n in tree.extents(x))]
            if absent := {x.name for x in by_row if x.block == "data"} - new.given.keys():
                name = title(min(absent))
                raise DataError(f"The new data lack {name}, whose log likelihood is asked for.")
        if new.changed and not new.rows and new.changed.isdisjoint(read):
            given, known = (", ".join(map(title, names)) for names in (new.given, read))
            raise DataError(f"Nothing in the new data ({given}) is used. This reads {known}.")

    def _run(self, prepared: Prepared, plan: Plan, draws: Array, seed: int) -> dict[str, Array]:
        shapes, kind = _shapes(prepared, "results"), plan.question.kind
        cells, width = sum(map(math.prod, shapes.values())), 1
        if plan.has_categories and cells:
            width = int(
                np.nanmax(_fill(prepared, plan.question, draws[:20], 0, seed)[0][:, 0], initial=1)
            )
        memory.require(16 * len(draws) * cells * width, "The predictions", "Ask for fewer draws.")
        rows, failures = _fill(prepared, plan.question, draws, cells * width, seed)
        if failures and plan.question.effects == "prior":
            raise CheckError(str(failures[0]))
        if failures:
            cause = self.source.quoted(str(failures[0]))
            warn(f"{len(failures):,} of {len(draws):,} draws fail, and are NaN. {cause}")
        subjects = {x.name: x for x in plan.stages[-1].subjects}
        found, start = {}, 1
        for name, shape in shapes.items():
            shape = (*shape, width) if plan.has_categories else shape
            values = rows[:, start : start + math.prod(shape)].reshape(len(rows), *shape)
            start += math.prod(shape)
            if kind == "log_lik" and values.ndim > 2 and plan.is_joint:
                values = values.reshape(len(rows), -1)
                values = values[:, ~np.isnan(values).all(axis=0)]
            is_drawn = kind == "outcome" or name in plan.question.drawn
            if is_drawn and subjects[name].type.discrete and np.isfinite(values.sum()):
                values = values.astype(int)
            found[name] = values
        return found


_predictors: WeakKeyDictionary[Problem, Predictor] = WeakKeyDictionary()


def predictor_of(posterior: Problem) -> Predictor:
    if posterior not in _predictors:
        _predictors[posterior] = Predictor(posterior.model, posterior.data, posterior.seed)
    return _predictors[posterior]


def parameters_of(draws: Draws, n: int | None) -> tuple[dict[str, Array], int]:
    """The parameters at n draws spread over the chains, or at all; and how many those are."""
    if not draws.num_draws:
        raise CheckError("The fit has no draws.")
    cells = draws.values.reshape(draws.num_draws, -1)[:, : draws.layout.parameter_width]
    rows = cells if n in (None, draws.num_draws) else cells[spread(draws.num_draws, n)]
    return by_name(draws.layout, rows), len(rows)


def by_name(layout: Layout, rows: Array) -> dict[str, Array]:
    """Each parameter's part of some rows, as a view."""
    return {x.name: rows[:, span_of(x)].reshape(len(rows), *x.shape) for x in layout.parameters}


def _shapes(prepared: Prepared, part: str) -> dict[str, tuple[int, ...]]:
    listed = prepared.notes["shapes"][part]
    return {name: tuple(prepared.listed[places].tolist()) for name, places in listed.items()}


def _side_by_side(prepared: Prepared, parameters: ByName, given: ByName, count: int) -> Array:
    """A row for each draw, with what the compiled code reads of it."""
    parts = [np.empty((count, 0))]
    for name, shape in _shapes(prepared, "supplied").items():
        if name not in parameters:
            raise DataError(f"post has no draws of {name}.")
        if (found := parameters[name].shape) != (count, *shape):
            raise DataError(f"The draws of {name} have shape {found}, not {(count, *shape)}.")
        parts.append(parameters[name])
    for name, shape in _shapes(prepared, "given").items():
        parts.append(for_each_draw(name, given[name], (count, *shape)))
    return np.hstack([part.reshape(count, math.prod(part.shape[1:])) for part in parts])


def for_each_draw(name: str, value: Array, shape: tuple[int, ...]) -> Array:
    """From one number, one value of a variable, or a value for each draw."""
    if value.shape not in ((), shape[1:], shape):
        raise DataError(f"{name} is given with the shape {value.shape}, not {shape}.")
    return np.broadcast_to(value, shape)


def _fill(
    prepared: Prepared, question: Question, draws: Array, size: int, seed: int
) -> tuple[Array, list[Any]]:
    """A row for each draw: the number of values for each cell, and then `size` values."""
    rows = np.empty((len(draws), 1 + size))
    # No chain has these numbers. With one seed, a prediction from the prior's draws must not
    # repeat the random numbers that made them, nor those of generated quantities.
    stream = -3 if question.effects == "prior" else -2
    try:
        job = {"first_chain": stream, "clears": question.kind != "value"}
        failures = prepared.fill("predict", draws, rows, seed, **job)
    except SamplingError as error:
        raise CheckError(str(error)) from None
    if len(failures) == len(draws):
        raise DataError(f"Every draw fails. {failures[0]}")
    rows[list(failures)] = np.nan
    return rows, list(failures.values())
