"""Outcomes, their means and their log likelihoods, for the fitted data or for new data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from instan.checks.compiled import likelihood, refusal, refuse_strays
from instan.checks.new_data import read_new
from instan.checks.observations import observations
from instan.checks.parameters import parameters_of
from instan.checks.predictor import NOTHING_NEW, predictor_of
from instan.compiler.binding.offers import Offer
from instan.compiler.lower.prediction.latents import varying_effects
from instan.compiler.lower.prediction.outcomes import BY_HAND, outcomes_of, unplaced
from instan.compiler.lower.prediction.plan import Question
from instan.compiler.lower.prediction.sizes import Along
from instan.compiler.lower.prediction.uses import text
from instan.compiler.lower.roles import REST, UNCLEAR
from instan.compiler.stan import tree
from instan.errors import CheckError
from instan.inference.settings import check_whole
from instan.results.draws import Draws, Of, as_list, spread
from instan.results.source import Source
from instan.results.trust import warn_if_untrusted
from instan.runs.seeds import choose_seed

if TYPE_CHECKING:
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
    """See `Fit.predict`."""
    for name, choice in (("kind", kind), ("effects", effects)):
        if choice not in _CHOICES[name]:
            raise ValueError(f"{name} is one of {', '.join(_CHOICES[name])}, not {choice!r}.")
    posterior = fit.posterior
    warn_if_untrusted(fit)
    # With every group replaced, it does not matter whether one was fitted.
    unseen = new_groups or effects != "fitted"
    question = Question((), kind, effects)
    offer = NOTHING_NEW if data is None else read_new(posterior, data, unseen, question)
    try:
        with predictor_of(posterior).explaining(kind):
            names = drawable_outcomes(posterior.model, of or posterior.model.outcomes, kind)
        found = predictions(fit, offer, question._replace(outcomes=names), draws, seed)
    except CheckError:
        if (kind, effects) != ("log_lik", "fitted") or offer.arrays:
            raise
        # The fitted data have their terms, even where those are not of one variable's cells.
        terms = observations(fit, of).matrix()
        return terms[spread(len(terms), draws, repeats=True)]
    return (
        found[names[0]]
        if len(names) == 1 and isinstance(of, str | None)
        else {x: found[x] for x in names}
    )


def predictions(
    fit: Draws, offer: Offer, question: Question, draws: int | None, seed: int | None
) -> dict[str, Array]:
    """By outcome, for so many draws spread over the chains. A single number is one row."""
    check_whole("draws", draws, 1, optional=True)
    predictor = predictor_of(fit.posterior)
    found = predictor.predict(question, *parameters_of(fit, draws), choose_seed(seed), offer)
    return {name: x if x.ndim > 1 else x[:, None] for name, x in found.items()}


def varying_indices(posterior: Problem) -> set[str]:
    """The indices in the data that pick varying effects."""
    program = posterior.model.program
    picks = [(index.name, text(extent)) for index, _, extent in program.uses.groupings]
    groups = Along(program.uses, frozenset(extent for _, extent in picks))
    effects = varying_effects(program.tree, program.roles, groups)
    sizes = {text(extent) for each in effects for extent in tree.extents(each)}
    return {index for index, extent in picks if extent in sizes}


def drawable_outcomes(model: Source, of: Of, kind: str) -> tuple[str, ...]:
    """Those asked for, or all of a program's."""
    model = model.answering(kind)
    roles = model.program.roles
    known = outcomes_of(roles)
    if of is None:
        for term in likelihood(model, None, BY_HAND):
            if not known or (term.variate and not term.site.loops and term.is_residual):
                raise unplaced(term)
        if not known:
            raise CheckError("No term of the model is the density of an observation.")
    names = list(known if of is None else map(model.spelt, as_list(of)))
    for name in names:
        if name not in known:
            for term in likelihood(model, name, BY_HAND):
                raise unplaced(term)
    wanted = {known[name] for name in names}
    lengths = {x.declaration for each in wanted for x in tree.variables(*tree.extents(each)[:1])}
    for term in roles.of(UNCLEAR):
        calls = {x.name for x in tree.walk(term.node) if isinstance(x, tree.Call)}
        truncates = calls & {"minus", "subtract"} and any(name.endswith("cdf") for name in calls)
        if wanted & term.data or truncates:
            raise refusal(model, term, term.doubt, BY_HAND)
    for term in roles.of(REST) + roles.of(UNCLEAR):
        if term.reads.parameters and not term.reads.densities and lengths & term.reads.data:
            why = "grows with the rows, so it may belong to each one's density"
            raise refusal(model, term, why, "Write it in a loop, beside each observation's term.")
    if kind == "log_lik":
        refuse_strays(model, BY_HAND)
    return tuple(names)
