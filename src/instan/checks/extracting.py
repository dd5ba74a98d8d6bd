"""The book's draws by name, from a posterior or a prior."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from instan.checks.linking import sim
from instan.checks.parameters import by_name
from instan.checks.post import DRAWS
from instan.checks.predictor import predictor_of
from instan.checks.priors import prior_draws
from instan.compiler.lower.prediction.plan import Question
from instan.errors import InstanWarning, ProgramError, warn
from instan.results.counts import count_of
from instan.results.draws import Draws, Of, spread
from instan.results.problem import Problem
from instan.results.quantities.selection import Samples, chosen, labels_of
from instan.results.source import Source, dialect_of, formulas_of
from instan.results.trust import problems, warn_if_untrusted
from instan.runs.approximate.quadratic import Quadratic

Array = np.ndarray


def extract_samples(fit: Any, n: int | None = None, pars: Of = None, clean: bool = True) -> Samples:
    """The draws of a fit: all, or n spread over the chains. A `quap` gives 10,000 by default."""
    n = count_of("n", n, optional=True)
    if not isinstance(fit, Draws):
        raise TypeError(f"extract_samples needs a fit, and got {type(fit).__name__}.")
    warn_if_untrusted(fit)
    draws: Any = fit
    if isinstance(fit.method, Quadratic):
        draws = _whole_gaussian(fit.method, n or 10 * DRAWS)
    known = [*draws, *(each.name for each in fit.on_demand if pars)]
    names = [name for name in chosen(fit, known, pars) if pars or not clean or name != "log_lik"]
    found = {name: draws[name] for name in names}
    if not clean and not pars:
        if "lp__" in fit.method.statistics:
            found["lp__"] = fit["lp__"]
        if "log_lik" not in found and dialect_of(fit) == "ulam" and formulas_of(fit).outcome:
            found["log_lik"] = sim(fit, post={name: draws[name] for name in draws}, ll=True)
    if n and draws is fit and n < fit.num_draws:
        found = {name: x[spread(fit.num_draws, n)] for name, x in found.items()}
    return Samples(found, labels_of(fit))


def _whole_gaussian(method: Quadratic, n: int) -> dict[str, Array]:
    """Draws that may break the parameters' bounds, and the stored values that follow from them."""
    layout = method.posterior.layout
    found = by_name(layout, method.anywhere(n))
    if stored := tuple(each.name for each in layout.variables if each.name not in found):
        predictor = predictor_of(method.posterior)
        found |= predictor.predict(Question(stored, "value"), found, n, method.seed)
    return found


def extract_prior(fit: Any, n: int = DRAWS, pars: Of = None, *, seed: int | None = None) -> Samples:
    """Draws from the prior of a fit or of a model, each line's given those that it reads."""
    n = count_of("n", n)
    model = formulas_of(fit)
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
    with warnings.catch_warnings(action="ignore", category=InstanWarning):
        alone: Problem[Draws] = Problem(Source.of(model.remade(prior_only=True)))
    with model.quoting():
        draws = prior_draws(alone, 4 * -(-max(n, DRAWS) // 4), seed)
    if problems(draws):
        warn(f"The prior had to be sampled. {draws.verdict}")
    rows = spread(draws.num_draws, n)
    return Samples({name: draws[name][rows] for name in names}, model.labels)
