"""`link` and `sim`: the book's ways to ask the predictor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from instan.checks.simulator import Simulator
from instan.errors import DataError, ProgramError, warn
from instan.formulas.ulam.plan import Plan
from instan.formulas.ulam.translation import Formulas
from instan.results.draws import Of, as_list
from instan.results.quantities.selection import Samples


def link(
    fit: Any,
    data: Any = None,
    n: int | None = None,
    post: Any = None,
    replace: Mapping[str, Any] | None = None,
    flatten: bool = True,
    *,
    vars: Of = None,
    seed: int | None = None,
    new_groups: bool = False,
    refresh: Any = None,
) -> Any:
    """Each linear model, after its inverse link, as draws by rows: one array, or several by name.

    It uses 1,000 draws, or all of those in `post`. A new group gets a fresh varying effect, but
    a label that was not fitted needs `new_groups`.
    """
    simulator = Simulator(fit, data, n, post, new_groups, repeats=False)
    simulator.replace(dict(replace or {}))
    model, plan = simulator.model, simulator.model.plan
    names = _among(model, vars, model.derived, "derived names") or linear_models(model)
    if not names:
        raise ProgramError("The model has no linear model: no line with `<-` goes by row.")
    found = Samples(simulator.values(names, seed))
    for name in names:
        if found[name].ndim == 1:
            found[name] = np.repeat(found[name][:, None], simulator.rows, 1)
        if data is not None and _has_gaps(plan, name):
            _warn_of_nan(name, found[name], "no line covers it")
    return found[names[0]] if flatten and len(names) == 1 else found


def sim(
    fit: Any,
    data: Any = None,
    n: int | None = None,
    post: Any = None,
    vars: Of = None,
    ll: bool = False,
    replace: Mapping[str, Any] | None = None,
    *,
    seed: int | None = None,
    new_groups: bool = False,
    refresh: Any = None,
) -> Any:
    """Simulated outcomes, as draws by rows: of the first outcome, or of each in `vars`.

    Those in `vars` feed those that read them. With `ll`, it is each row's log likelihood.
    """
    simulator = Simulator(fit, data, n, post, new_groups, repeats=True)
    simulator.replace(dict(replace or {}))
    model, plan = simulator.model, simulator.model.plan
    if not model.outcome:
        raise ProgramError("The model has no outcome: no name left of `~` is in the data.")
    outcomes = [name for name in model.columns if plan.steps_of(name)]
    names = _among(model, vars, outcomes, "outcomes")
    if ll:
        found = Samples({name: simulator.log_lik(name) for name in names or [model.outcome]})
    else:
        names = names or _drawn_with(plan, model.outcome, outcomes)
        found = Samples(simulator.outcomes(names, seed))
    for name, draws in found.items():
        found[name] = draws[:, None] if draws.ndim == 1 else draws
        causes = ["no line covers it"] if _has_gaps(plan, name) else []
        if not ll:
            _warn_of_nan(name, found[name], ", or ".join([*causes, "its bounds leave nothing"]))
        elif causes and data is not None:  # of the fitted rows, such were left out on purpose
            _warn_of_nan(name, found[name], causes[0])
    return next(iter(found.values())) if len(found) == 1 else found


def linear_models(model: Formulas) -> tuple[str, ...]:
    """The derived names with a value for each row, or one for all. Stored ones only if no other."""
    derived = [model.plan.variables[name] for name in model.derived]
    rowwise = [each for each in derived if each.by_row or not each.shape]
    return tuple(each.name for each in [x for x in rowwise if not x.block] or rowwise)


def _drawn_with(plan: Plan, outcome: str, outcomes: Sequence[str]) -> tuple[str, ...]:
    """One draw gives all the members of a `c()`, but for those that serve as predictors."""
    step = plan.steps_of(outcome)[0]
    mates = {*outcomes} - plan.sources([step.right])
    return tuple(x for x in step.line.subject.names if x == outcome or x in mates) or (outcome,)


def _has_gaps(plan: Plan, name: str) -> bool:
    """Whether its conditions may leave some rows without a line."""
    return all(step.line.condition for step in plan.steps_of(name))


def _warn_of_nan(name: str, draws: np.ndarray, cause: str) -> None:
    """Draws that failed as a whole have had a warning of their own."""
    if draws.dtype.kind != "f" or not np.isnan(draws.sum()):
        return
    holes = np.isnan(draws).reshape(*draws.shape[:2], -1).any(axis=2)  # by draw and row
    failed = holes.all(axis=1)
    for _, row in np.argwhere(holes if failed.all() else holes[~failed])[:1]:
        warn(f"Some draws of {name} are NaN, as in row {row + 1}: {cause}.")


def _among(model: Formulas, wanted: Of, allowed: Sequence[str], kind: str) -> tuple[str, ...]:
    """The program's names for those in `vars`."""
    names = tuple(model.names.get(name, name) for name in as_list(wanted))
    for name in names:
        if name not in allowed:
            raise DataError(f"{name} is not among the model's {kind}: {', '.join(allowed)}.")
    return names
