"""Outcomes, their means and their log likelihoods, for the fitted data or for new data."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from instan.checks.compiled import likelihood, mates_of, refusal, refuse_strays
from instan.checks.new_data import read_new
from instan.checks.observations import observations
from instan.checks.parameters import parameters_of
from instan.checks.predictor import NOTHING_NEW, Predictor, predictor_of
from instan.compiler.binding.offers import Offer
from instan.compiler.lower.prediction.outcomes import BY_HAND, outcomes_of, unplaced
from instan.compiler.lower.prediction.plan import Question
from instan.compiler.lower.roles import REST, UNCLEAR
from instan.compiler.stan import tree
from instan.errors import CheckError
from instan.results.counts import count_of
from instan.results.draws import Draws, Of, as_list, spread
from instan.results.source import Source
from instan.results.trust import warn_if_untrusted
from instan.runs.seeds import choose_seed

Array = np.ndarray

EFFECTS = ("fitted", "population", "new")
_FIRST_BLOCK, _BLOCK_CELLS = 8, 2**21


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
    check_choice("kind", kind, ("outcome", "mean", "log_lik"))
    posterior, question = fit.posterior, Question((), kind, effects)
    offer = new_offer(fit, data, question, new_groups)
    try:
        with predictor_of(posterior).explaining(kind):
            names = drawable_outcomes(posterior.model, of or posterior.model.outcomes, kind)
        found = predictions(fit, offer, question._replace(outcomes=names), draws, seed)
    except CheckError:
        if (kind, effects) != ("log_lik", "fitted") or offer.arrays:
            raise
        # The fitted data have their terms, even where those are not of one variable's cells.
        terms = observations(fit, of).matrix()
        result: Any = terms[spread(len(terms), draws, repeats=True)]
    else:
        is_one = len(names) == 1 and isinstance(of, str | None)
        result = found[names[0]] if is_one else {x: found[x] for x in names}
    warn_if_untrusted(fit)  # last, since a verdict can take seconds and a refusal needs none
    return result


def predictions(
    fit: Draws, offer: Offer, question: Question, draws: int | None, seed: int | None
) -> dict[str, Array]:
    """By outcome, for so many draws spread over the chains. A single number is one row."""
    draws = count_of("draws", draws, optional=True)
    predictor = predictor_of(fit.posterior)
    found = predictor.predict(question, *parameters_of(fit, draws), choose_seed(seed), offer)
    return {name: x if x.ndim > 1 else x[:, None] for name, x in found.items()}


def in_blocks(
    fit: Draws,
    offer: Offer,
    question: Question,
    draws: int | None,
    seed: int,
    predictor: Predictor | None = None,
) -> Iterator[Array]:
    """One outcome's `predictions`, for as many draws at a time as take little memory.

    With one seed, data of one size get the same blocks and the same random numbers. Another
    `predictor` than the fit's own must be of a program with the same parameters.
    """
    draws = count_of("draws", draws, optional=True)
    answer = (predictor or predictor_of(fit.posterior)).ready(question, offer)
    (parameters, count), start, step = parameters_of(fit, draws), 0, _FIRST_BLOCK
    seeds = np.random.default_rng(seed)
    while start < count:
        size = min(step, count - start)
        block = {name: x[start : start + size] for name, x in parameters.items()}
        values = answer(block, size, int(seeds.integers(2**31)))[question.outcomes[0]]
        yield values if values.ndim > 1 else values[:, None]
        start, step = start + size, max(_BLOCK_CELLS // max(values[0].size, 1), _FIRST_BLOCK)


def one_outcome(fit: Draws, of: str | None, kind: str) -> str:
    """The program's name for the outcome asked for, or for its only one."""
    if not isinstance(fit, Draws):
        raise TypeError(f"Expected a fit with draws, not {type(fit).__name__}.")
    model = fit.posterior.model
    with predictor_of(fit.posterior).explaining(kind):
        first, *others = drawable_outcomes(model, of or model.outcomes, kind)
    if others and not (kind == "log_lik" and {*others} <= {*mates_of(model, first)}):
        names = ", ".join(map(model.title, [first, *others]))
        raise CheckError(
            f'The model has the outcomes {names}. Name one, as in of="{model.title(first)}".'
        )
    return first


def check_choice(name: str, choice: Any, known: Collection[str]) -> None:
    if not isinstance(choice, str) or choice not in known:
        raise ValueError(f"{name} is one of {', '.join(known)}, not {choice!r}.")


def new_offer(fit: Draws, data: Any, question: Question, new_groups: bool) -> Offer:
    check_choice("effects", question.effects, EFFECTS)
    # With every group replaced, it does not matter whether one was fitted.
    unseen = new_groups or question.effects != "fitted"
    return NOTHING_NEW if data is None else read_new(fit.posterior, data, unseen, question)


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
        if wanted & term.data or term.may_truncate:
            raise refusal(model, term, term.doubt, BY_HAND)
    for term in roles.of(REST) + roles.of(UNCLEAR):
        if term.reads.parameters and not term.reads.densities and lengths & term.reads.data:
            why = "grows with the rows, so it may belong to each one's density"
            raise refusal(model, term, why, "Write it in a loop, beside each observation's term.")
    if kind == "log_lik":
        refuse_strays(model, BY_HAND)
    return tuple(names)
