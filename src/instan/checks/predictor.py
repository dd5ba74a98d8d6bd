"""The one way to a prediction: plan it on the typed tree, compile it, and run it on each draw."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from instan.checks.new_data import NewData
from instan.checks.parameters import for_each_draw
from instan.compiler.binding.offers import Offer
from instan.compiler.bound import Prepared
from instan.compiler.lower.prediction.plan import Plan, Question
from instan.compiler.lower.prediction.uses import Unpredictable
from instan.compiler.stan.limits import room_to_recurse
from instan.errors import CheckError, DataError, SamplingError, warn
from instan.results import memory
from instan.results.problem import Problem
from instan.results.source import Source

Array = np.ndarray
ByName = Mapping[str, Array]
Answer = Callable[[ByName, int, int], dict[str, Array]]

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
        return self.ready(question, offer, given)(parameters, count, seed)

    def ready(self, question: Question, offer: Offer, given: ByName | None = None) -> Answer:
        """`predict`, set up once for any number of blocks of draws."""
        given = {**(given or {}), **offer.latents}
        question = question._replace(given=tuple(given))
        with self.explaining(question.kind):
            if offer is NOTHING_NEW and question not in self._ready:
                self._ready[question] = self._prepare(question, offer)
            runs = self._ready[question] if offer is NOTHING_NEW else self._prepare(question, offer)

        def answer(parameters: ByName, count: int, seed: int) -> dict[str, Array]:
            found: dict[str, Array] = {}
            with self.explaining(question.kind):
                for plan, prepared in runs:
                    draws = _side_by_side(prepared, parameters, given, count)
                    found |= self._run(prepared, plan, draws, seed)
            if question.kind == "observed" and self.source.formulas:
                gaps = self.source.formulas.gaps({**self.data, **offer.arrays})
                found |= {x: np.where(gaps[x], np.nan, found[x]) for x in gaps if x in found}
            return {name: x for name, x in found.items() if name.split(".")[0] in question.outcomes}

        return answer

    @contextlib.contextmanager
    def explaining(self, kind: str = "value") -> Iterator[None]:
        """Within it, a refusal quotes the user's own line."""
        source = self.source.answering(kind)
        try:
            with room_to_recurse(), source.quoting():
                yield
        except Unpredictable as error:
            line = source.program.quote(error.node)
            raise CheckError(f"{line} {error.why}. {error.advice}".strip()) from None

    def _prepare(self, question: Question, offer: Offer) -> list[tuple[Plan, Prepared]]:
        """The code that answers a question, set up on the fitted data and the new."""
        source = self.source.answering(question.kind)
        program = source.program
        new = NewData(source, self.data, offer, question)
        question = new.noted_in(question)
        if source.formulas:
            question = source.formulas.noted_in(question)
        # Means may differ in their categories, so each has a run of its own.
        if question.kind == "mean":
            plans = [program.plan(question._replace(outcomes=(x,))) for x in question.outcomes]
        else:
            plans = [program.plan(question)]
        new.require_usable(plans)
        changed = {k: x for k, x in new.arrays.items() if k.split(".")[0] in new.changed}
        return [(plan, program.predictor(plan, self.data, changed, self.seed)) for plan in plans]

    def _run(self, prepared: Prepared, plan: Plan, draws: Array, seed: int) -> dict[str, Array]:
        shapes = _shapes(prepared, "results")
        if plan.has_categories:
            # Only a run shows how many there are.
            counts = _fill(prepared, plan.question, draws[:20], 0, seed)[0][:, 0]
            width = int(np.fmax.reduce(counts, initial=1))
            shapes = {name: (*shape, width) for name, shape in shapes.items()}
        sizes = [math.prod(shape) for shape in shapes.values()]
        memory.require(16 * len(draws) * sum(sizes), "The predictions", "Ask for fewer draws.")
        rows, failures = _fill(prepared, plan.question, draws, sum(sizes), seed)
        if failures and plan.question.effects == "prior":
            raise CheckError(str(failures[0]))
        if failures:
            cause = self.source.answering(plan.question.kind).quoted(str(failures[0]))
            warn(f"{len(failures):,} of {len(draws):,} draws fail, and are NaN. {cause}")
        parts = np.split(rows[:, 1:], np.cumsum(sizes)[:-1], axis=1)
        return {
            name: _finished(plan, name, part.reshape(len(rows), *shape))
            for (name, shape), part in zip(shapes.items(), parts, strict=True)
        }


_predictors: WeakKeyDictionary[Problem, Predictor] = WeakKeyDictionary()


def predictor_of(posterior: Problem) -> Predictor:
    if posterior not in _predictors:
        _predictors[posterior] = Predictor(posterior.model, posterior.data, posterior.seed)
    return _predictors[posterior]


def _finished(plan: Plan, name: str, values: Array) -> Array:
    """One log likelihood for each vector that is an observation, and drawn counts as integers."""
    kind = plan.question.kind
    if kind == "log_lik" and values.ndim > 2 and plan.is_joint:
        values = values.reshape(len(values), -1)
        return values[:, ~np.isnan(values).all(axis=0)]
    is_drawn = kind == "outcome" or name in plan.question.drawn
    is_whole = any(x.name == name and x.type.discrete for x in plan.stages[-1].subjects)
    return values.astype(int) if is_drawn and is_whole and np.isfinite(values.sum()) else values


def _shapes(prepared: Prepared, part: str) -> dict[str, tuple[int, ...]]:
    """Of the "results", or of what is "supplied" or "given" with each draw."""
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
