"""Outcomes, their means and their log likelihoods, for the fitted data or for new data."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from instan.checks.compiled import likelihood, refusal
from instan.checks.new_data import NewData, read_new
from instan.checks.observations import observations
from instan.compiler.lower.prediction.latents import varying_effects
from instan.compiler.lower.prediction.outcomes import BY_HAND, outcomes_of, unplaced
from instan.compiler.lower.prediction.plan import Plan, Question
from instan.compiler.lower.prediction.sizes import Along
from instan.compiler.lower.prediction.uses import Unpredictable, text
from instan.compiler.lower.roles import REST, UNCLEAR
from instan.compiler.stan import tree
from instan.compiler.stan.limits import room_to_recurse
from instan.errors import CheckError, DataError, SamplingError, warn
from instan.inference.settings import check_whole
from instan.results import memory
from instan.results.draws import Draws, Of
from instan.results.trust import warn_if_untrusted
from instan.runs.seeds import choose_seed

if TYPE_CHECKING:
    from instan.compiler.bound import Prepared
    from instan.results.problem import Problem

Array = np.ndarray

_CHOICES = {"kind": ("outcome", "mean", "log_lik"), "effects": ("fitted", "population", "new")}


def predict(
    fit: Draws,
    data: Any,
    kind: str,
    draws: int | None,
    seed: int | None,
    of: Of,
    effects: str,
    new_groups: bool,
) -> Any:
    """See `Draws.predict`."""
    for name, choice in (("kind", kind), ("effects", effects)):
        if choice not in _CHOICES[name]:
            raise ValueError(f"{name} is one of {', '.join(_CHOICES[name])}, not {choice!r}.")
    posterior = fit.posterior
    warn_if_untrusted(fit)
    # With every group replaced, it does not matter whether one was fitted.
    unseen = new_groups or effects != "fitted"
    given = {} if data is None else read_new(posterior, data, unseen)
    try:
        with _explaining(posterior):
            names = _outcomes(posterior, of, kind)
        found = predictions(fit, given, Question(names, kind, effects), draws, seed)
    except CheckError:
        if (kind, effects) != ("log_lik", "fitted") or given:
            raise
        # The fitted data have their terms, even where those are not of one variable's cells.
        return _spread(observations(fit, of).matrix(), draws)
    return found[names[0]] if len(names) == 1 and isinstance(of, str | None) else found


def predictions(
    fit: Draws, given: dict[str, Array], question: Question, draws: int | None, seed: int | None
) -> dict[str, Array]:
    """By outcome, for so many draws spread over the chains. `given` are inputs of the program."""
    posterior, points = fit.posterior, _spread(fit.flat_points, draws)
    with _explaining(posterior):
        return _predict(posterior, points, given, question, choose_seed(seed))


def _spread(rows: Array, count: int | None) -> Array:
    check_whole("draws", count, 1, optional=True)
    return rows[np.arange(count) * len(rows) // count] if count else rows


def varying_indices(posterior: Problem) -> set[str]:
    """The indices in the data that pick varying effects."""
    program = posterior.model.program
    picks = [(index.name, text(extent)) for index, _, extent in program.uses.groupings]
    groups = Along(program.uses, frozenset(extent for _, extent in picks))
    effects = varying_effects(program.tree, program.roles, groups)
    sizes = {text(extent) for each in effects for extent in tree.extents(each)}
    return {index for index, extent in picks if extent in sizes}


@contextlib.contextmanager
def _explaining(posterior: Problem) -> Iterator[None]:
    try:
        with room_to_recurse():
            yield
    except Unpredictable as error:
        line = posterior.model.program.quote(error.node)
        raise CheckError(f"{line} {error.why}. {error.advice}".strip()) from None


def _outcomes(posterior: Problem, of: Of, kind: str) -> tuple[str, ...]:
    """Those asked for, or a formula's first, or all of a program's."""
    model, roles = posterior.model, posterior.model.program.roles
    known = outcomes_of(roles)
    of = model.outcome if of is None else of
    if of is None:
        for term in likelihood(posterior, None, BY_HAND):
            if not known or (term.variate and not term.site.loops and term.is_residual):
                raise unplaced(term)
        if not known:
            raise CheckError("No term of the model is the density of an observation.")
    names = list(known) if of is None else [of] if isinstance(of, str) else list(of)
    names = list(map(model.spelt, names))
    for name in names:
        if name not in known:
            for term in likelihood(posterior, name, BY_HAND):
                raise unplaced(term)
    wanted = {known[name] for name in names}
    lengths = {x.declaration for each in wanted for x in tree.variables(*tree.extents(each)[:1])}
    for term in roles.of(UNCLEAR):
        calls = {x.name for x in tree.walk(term.node) if isinstance(x, tree.Call)}
        truncates = calls & {"minus", "subtract"} and any(name.endswith("cdf") for name in calls)
        if wanted & term.data or truncates:
            raise refusal(posterior, term, term.doubt, BY_HAND)
    for term in roles.of(REST) + roles.of(UNCLEAR):
        if term.reads.parameters and not term.reads.densities and lengths & term.reads.data:
            why = "grows with the rows, so it may belong to each one's density"
            raise refusal(
                posterior, term, why, "Write it in a loop, beside each observation's term."
            )
    for term in roles.strays[: kind == "log_lik"]:
        why = "may belong to the likelihood, but is not part of one observation"
        raise refusal(posterior, term, why, BY_HAND)
    return tuple(names)


def _predict(
    posterior: Problem, points: Array, given: dict[str, Array], question: Question, seed: int
) -> dict[str, Array]:
    program = posterior.model.program
    known = outcomes_of(program.roles)
    new = NewData(posterior, given, {known[name] for name in question.outcomes})
    sizes = {"changed": new.changed, "rows": new.rows, "grown": new.grown, "units": new.units}
    question = question._replace(**{k: tuple(sorted(x)) for k, x in sizes.items()})  # type: ignore[arg-type]
    # Means may differ in their categories, so each has a run of its own.
    apart = [(x,) for x in question.outcomes] if question.kind == "mean" else [question.outcomes]
    plans = [program.plan(question._replace(outcomes=names)) for names in apart]
    _require_usable(plans, new, question.kind)
    found: dict[str, Array] = {}
    for plan in plans:
        plan.require_uninformed(given.keys() - {*question.outcomes})
        prepared = program.predictor(plan, posterior.bound, new.arrays)
        found |= _run(prepared, plan, points, seed)
    return {name: found[name] for name in question.outcomes}


def _require_usable(plans: list[Plan], new: NewData, kind: str) -> None:
    read = list(dict.fromkeys(x.name for plan in plans for x in plan.read))
    if lacking := [name for name in read if name in new.lacking]:
        raise DataError(f"The new data lack {', '.join(lacking)}.")
    sources = [x for plan in plans for x in plan.uses.made_of(plan.outcomes.observed)]
    observed = {
        x.name
        for x in sources
        if x.block == "data" and any(text(n) in new.rows for n in tree.extents(x))
    }
    if kind == "log_lik" and new.rows and (absent := observed - new.given.keys()):
        raise DataError(f"The new data lack {min(absent)}, whose log likelihood is asked for.")
    if new.changed and not new.rows and new.changed.isdisjoint(read):
        given = ", ".join(new.given)
        raise DataError(f"Nothing in the new data ({given}) is used. This reads {', '.join(read)}.")


def _run(prepared: Prepared, plan: Plan, points: Array, seed: int) -> dict[str, Array]:
    shapes = {k: tuple(prepared.listed[places]) for k, places in prepared.notes["shapes"].items()}
    kind, families = plan.question.kind, plan.outcomes.families
    cells, width = sum(map(math.prod, shapes.values())), 1
    has_categories = kind == "mean" and any(hasattr(x.methods, "categories") for x in families)
    if has_categories and cells:
        width = int(np.nanmax(_fill(prepared, points[:20], 0, seed)[0], initial=1))
    memory.require(16 * len(points) * cells * width, "The predictions", "Ask for fewer draws.")
    rows, failures = _fill(prepared, points, cells * width, seed)
    if failures:
        warn(f"{len(failures):,} of {len(points):,} draws fail, and are NaN. {failures[0]}")
    found, start = {}, 1
    for variable in plan.stages[-1].subjects:
        shape = shapes[variable.name] + (width,) * has_categories
        values = rows[:, start : start + math.prod(shape)].reshape(len(rows), *shape or (1,))
        start += math.prod(shape)
        if kind == "log_lik" and values.ndim > 2 and any(x.support.rank for x in families):
            values = values.reshape(len(rows), -1)
            values = values[:, ~np.isnan(values).all(axis=0)]
        whole = kind == "outcome" and variable.type.discrete and np.isfinite(values).all()
        found[variable.name] = values.astype(int if whole else float)
    return found


def _fill(prepared: Prepared, points: Array, size: int, seed: int) -> tuple[Array, list[Any]]:
    """A row for each point: the number of values for each cell, and then `size` values."""
    rows = np.empty((len(points), 1 + size))
    try:
        # No chain has this number, so the stream is apart from those of generated quantities.
        failures = prepared.fill("predict", points, rows, seed, first_chain=-2, clears=1)
    except SamplingError as error:
        raise CheckError(str(error)) from None
    if len(failures) == len(points):
        raise DataError(f"Every draw fails. {failures[0]}")
    rows[list(failures)] = np.nan
    return rows, list(failures.values())
