"""Draws of parameters, linear models and outcomes, on the fitted data or on new data."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from instan.checks.simulating import DRAWS, Names, Request, model_of
from instan.compiler.stan.limits import room_to_recurse
from instan.errors import DataError, InstanWarning, ProgramError, warn
from instan.formulas.ulam.plan import Plan
from instan.formulas.ulam.simulation import Simulation, Undrawable
from instan.formulas.ulam.simulator import Simulator
from instan.formulas.ulam.translation import Formulas
from instan.inference.settings import check_whole
from instan.results.draws import Draws, spread
from instan.results.problem import Problem
from instan.results.quantities.selection import Samples, chosen
from instan.results.source import Source
from instan.results.trust import problems, warn_if_untrusted
from instan.runs import sampling
from instan.runs.approximate.quadratic import Quadratic
from instan.runs.seeds import choose_seed

Array = np.ndarray


def extract_samples(
    fit: Any, n: int | None = None, pars: Names = None, clean: bool = True
) -> Samples:
    """The draws of a fit: all, or n spread over the chains. A `quap` gives 10,000 by default."""
    check_whole("n", n, 1, optional=True)
    if not isinstance(fit, Draws):
        raise TypeError(f"extract_samples needs a fit, and got {type(fit).__name__}.")
    warn_if_untrusted(fit)
    draws = fit.method.gaussian_draws(n or 10 * DRAWS) if isinstance(fit.method, Quadratic) else fit
    later = [each.name for each in draws.on_demand]
    known = [*draws, *later] if pars else list(draws)
    names = [name for name in chosen(fit, known, pars) if pars or not clean or name != "log_lik"]
    found = {name: draws[name] for name in names}
    if not clean and not pars:
        if "lp__" in draws.method.statistics:
            found["lp__"] = draws["lp__"]
        if "log_lik" not in found and fit.source and fit.source.outcome:
            found["log_lik"] = sim(fit, post={name: draws[name] for name in draws}, ll=True)
    count = draws.chains * draws.num_draws_sampling
    if n and n < count:
        found = {name: x[spread(count, n)] for name, x in found.items()}
    return Samples(found, fit.layout.axis_labels)


def link(
    fit: Any,
    data: Any = None,
    n: int | None = None,
    post: Any = None,
    replace: Mapping[str, Any] | None = None,
    flatten: bool = True,
    *,
    vars: Names = None,
    seed: int | None = None,
    new_groups: bool = False,
    refresh: Any = None,
) -> Any:
    """Each linear model, after its inverse link, as draws by rows: one array, or several by name.

    It uses 1,000 draws, or all of those in `post`. A new group gets a fresh varying effect, but
    a label that was not fitted needs `new_groups`.
    """
    with room_to_recurse():
        request = Request(fit, data, n, post, replace, new_groups, repeat=False)
        plan, derived = request.model.plan, request.model.derived
        rowwise = [k for k in derived if plan.variables[k].by_row or not plan.variables[k].shape]
        names = request.names(vars, derived, "derived names")
        names = names or [k for k in rowwise if not plan.variables[k].block] or rowwise
        if not names:
            raise ProgramError("The model has no linear model: no line with `<-` goes by row.")
        simulation = request.simulation()
        for name in names:
            simulation.want(name)
        single = not any(plan.variables[k].shape for k in names)
        draws, failed = request.run(simulation, names, "link", seed, counts_rows=single)
    for name in names if request.new and not failed else ():
        if _has_gaps(plan, name):
            _warn_of_nan(name, draws[name], "no line covers it")
    rows = simulation.lengths.get(plan.rows.value, plan.rows.value) if plan.rows else 1
    found = {name: draws[name] for name in names}
    found = {k: np.repeat(x[:, None], rows, 1) if x.ndim == 1 else x for k, x in found.items()}
    return found[names[0]] if flatten and len(names) == 1 else Samples(found)


def sim(
    fit: Any,
    data: Any = None,
    n: int | None = None,
    post: Any = None,
    vars: Names = None,
    ll: bool = False,
    replace: Mapping[str, Any] | None = None,
    *,
    seed: int | None = None,
    new_groups: bool = False,
    refresh: Any = None,
) -> Any:
    """Simulated outcomes, as draws by rows: of the first outcome, or of each in `vars`.

    Those in `vars` feed the ones after them. With `ll`, it is each row's log likelihood.
    """
    with room_to_recurse():
        request = Request(fit, data, n, post, replace, new_groups, repeat=True)
        plan = request.model.plan
        outcomes = [name for name in request.model.columns if plan.steps_of(name)]
        if not request.model.outcome:
            raise ProgramError("The model has no outcome: no name left of `~` is in the data.")
        names = request.names(vars, outcomes, "outcomes")
        if not names:
            names = [request.model.outcome]
            # One draw gives all the members of a `c()`, but for those that serve as predictors.
            for step in plan.steps_of(names[0])[: not ll]:
                others = set(step.line.subject.names) & set(outcomes) - plan.sources([step.right])
                names = [name for name in step.line.subject.names if name in {*names, *others}]
        simulation = request.simulation(() if ll else names)
        outputs = names
        if ll:
            outputs = [simulation.want_log_likelihood(name) for name in names]
        for k, name in enumerate(() if ll else names):
            needs = plan.sources([step.right for step in plan.steps_of(name)])
            if later := [other for other in names[k + 1 :] if other in needs]:
                raise DataError(f"{name} depends on {later[0]}, so list {later[0]} first in vars.")
            simulation.want(name)
        draws, failed = request.run(simulation, outputs, ("sim", ll, *names), seed)
    found = Samples({})
    for name, output in zip(names, outputs, strict=True):
        values = draws[output] if draws[output].ndim > 1 else draws[output][:, None]
        whole = not ll and not np.isnan(values.min(initial=0))
        causes = ["no line covers it"] * _has_gaps(plan, name)
        causes += ["its bounds leave nothing"] * (not ll)
        # Of the fitted rows, those with no log likelihood were left out on purpose.
        if causes and not (whole or failed) and (request.new or not ll):
            _warn_of_nan(name, values, ", or ".join(causes))
        found[name] = values.astype(int) if whole and plan.variables[name].integer else values
    return found[names[0]] if len(names) == 1 else found


def _has_gaps(plan: Plan, name: str) -> bool:
    """Whether its conditions may leave some rows without a line."""
    return all(step.line.condition for step in plan.steps_of(name))


def _warn_of_nan(name: str, draws: Array, cause: str) -> None:
    for place in np.argwhere(np.isnan(draws.reshape(len(draws), *draws.shape[1:] or [1])))[:1]:
        message = f"Some draws of {name} are NaN, as in row {place[1] + 1}: {cause}."
        warn(message)


def extract_prior(
    fit: Any, n: int = DRAWS, pars: Names = None, *, seed: int | None = None
) -> Samples:
    """Draws from the prior of a fit or of a model, each line's given those that it reads."""
    check_whole("n", n, 1)
    model = model_of(fit)
    plan = model.plan
    # Missing values that only a likelihood speaks of have no prior.
    lacking = {each.value for _, each, _ in plan.merges if not plan.steps_of(each.value)}
    stored = [each for each in plan.derived if each.block in ("transpars", "gq")]
    names = [
        v.name
        for v in (*plan.parameters, *stored)
        if not plan.sources([v.lines[0].subject]) & lacking
    ]
    names = chosen(fit, names, pars)
    for each in plan.parameters:
        if each.name not in lacking and not plan.steps_of(each.name):
            raise ProgramError(f"{each.name} has a flat prior, so there is no prior to draw from.")
    if (draws := _ancestral(model, names, n, seed)) is None:
        draws = _sampled_prior(model, names, n, seed)
    return Samples({name: draws[name] for name in names}, model.axis_labels)


def _sampled_prior(model: Formulas, names: list[str], n: int, seed: int | None) -> dict[str, Array]:
    with warnings.catch_warnings(action="ignore", category=InstanWarning):
        alone = model.remade(prior_only=True)
    with model.quoting():
        fit = sampling.sample(
            Problem(Source.of(alone)),
            seed=seed,
            iter_sampling=max(n, DRAWS),
            inits=alone.inits(None),
        )
    if problems(fit):
        warn(f"The prior had to be sampled. {fit.verdict}")
    rows = spread(fit.chains * fit.num_draws_sampling, n)
    return {name: fit[name][rows] for name in names}


def _ancestral(
    model: Formulas, names: list[str], n: int, seed: int | None
) -> dict[str, Array] | None:
    """Independent draws, where every prior can be drawn from directly."""
    plan = model.plan
    priors = [s for s in plan.steps.values() if s.line.arrow == "~" and not plan.observes(s)]
    if any(plan.lookup(step.line.members[0]).role == "derived" for step in priors):
        return None
    simulation = Simulation(plan, drawn=[each.name for each in plan.parameters])
    with room_to_recurse():
        try:
            for name in names:
                simulation.want(name)
        except Undrawable:
            return None
        draws, failures = Simulator(model, simulation).run(names, {}, n, choose_seed(seed))
    return None if failures or any(np.isnan(x).any() for x in draws.values()) else draws
