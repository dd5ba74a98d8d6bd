"""Draws from a program's prior: each parameter in turn where that is exact, or else by NUTS."""

from __future__ import annotations

import warnings
from typing import cast

import numpy as np

from instan import inference
from instan.checks.compiled import likelihood, refusal
from instan.checks.predictor import predictor_of
from instan.compiler.bound import Bound
from instan.compiler.lower.nodes import every_node, value_of
from instan.compiler.lower.prediction.plan import Question
from instan.compiler.lower.roles import LIKELIHOOD
from instan.compiler.stan import tree
from instan.compiler.stan.syntax.words import COMPACT
from instan.errors import CheckError, DataError, InstanWarning, warn
from instan.results.counts import count_of
from instan.results.draws import Draws
from instan.results.problem import D, Problem
from instan.runs.prior import Prior
from instan.runs.seeds import choose_seed
from instan.statistics.convergence import summarize

_CHAINS, _THIN = 4, 4


def prior_draws(posterior: Problem[D] | D, draws: int = 1000, seed: int | None = None) -> D:
    """Draw from the program's density with its likelihood left out. The data still give sizes."""
    if isinstance(posterior, Draws):
        return cast(D, prior_draws(posterior.posterior, draws, seed))
    if not isinstance(posterior, Problem):
        got = type(posterior).__name__
        raise TypeError(f"prior_draws needs a fit or model.bind(data), and got {got}.")
    draws = count_of("draws", draws)
    program, seed = posterior.model.program, choose_seed(seed)
    # A program of priors alone may still read the outcome, as in mean(y).
    model = posterior.model.unsummed
    has_likelihood = model.program.roles.of(LIKELIHOOD) and model.outcome in posterior.data
    likelihood(model, model.outcome if has_likelihood else None, "Remove it to see the prior.")
    sizes = {x.name: x.size for x in posterior.layout.parameters}
    flat = [
        x.name
        for x in program.without_prior
        if x.sized and x.sized.constraint not in COMPACT and sizes.get(x.name, 1)
    ]
    if flat:
        raise CheckError(f"There is no prior to draw from for {', '.join(flat)}. Add a proper one.")
    chains = _CHAINS if draws % _CHAINS == 0 else 1
    posterior = posterior.for_draws(draws)
    blind = _without_likelihood(posterior) if program.discrete else None

    def drawn(method: Prior) -> D:
        if blind is None:
            return posterior.draws_by(method)
        return posterior.result(posterior.layout, method, blind.outputs(method.points, seed, 0))

    if (points := _in_turn(posterior, draws, seed)) is not None:
        points = points.reshape(chains, draws // chains, posterior.dimension)
        found = drawn(Prior(posterior, points, seed))
        if not found.failures:  # a derived value's constraint would have cut the prior
            return found
    settings = inference.Settings(
        chains=chains, seed=seed, iter_sampling=_THIN * draws // chains, thin=_THIN
    )
    run = inference.sample(blind or program.bind(posterior.data, posterior.seed, "prior"), settings)
    found = drawn(Prior(posterior, run.draws, seed, run.stats))
    if (found.estimates.r_hat[: found.layout.parameter_width] > 1.2).any() and draws >= 100:
        warn(f"The prior may not be proper. {found.verdict}")
    return found


def _without_likelihood(posterior: Problem) -> Bound:
    """The usual program would draw the discrete parameters given the observations."""
    model = posterior.model.unsummed
    terms, advice = (
        likelihood(model, None, "Remove it to see the prior."),
        "Give it a line of its own.",
    )
    for term in terms:
        if term.site.path or term.node is not value_of(term.site.statement):
            raise refusal(model, term, "cannot be told apart from the discrete prior", advice)
    if posterior.on_demand:
        raise CheckError("So many draws of the discrete parameters are too large. Ask for fewer.")
    program = posterior.model.program.without([term.site.statement for term in terms])
    return program.bind(posterior.data, posterior.seed)


def prior_values(
    posterior: Problem, names: tuple[str, ...], draws: int, seed: int
) -> dict[str, np.ndarray]:
    """Joint draws of some variables. A cell whose prior is flat, and so does not mix, is NaN."""
    program = posterior.model.program.written
    # A derived value's constraint would cut the prior.
    is_cut = any(
        x.sized and (x.sized.bounds or x.sized.constraint in COMPACT)
        for x in program.variables("transformed parameters")
    )
    if not is_cut and (found := _drawn(posterior, names, draws, seed)):
        return found
    with warnings.catch_warnings(action="ignore", category=InstanWarning):
        sampled = prior_draws(posterior, min(draws, 4000), seed)
    found = {name: sampled[name].astype(float) for name in names}
    for values in found.values():
        cells = values.reshape(sampled.chains, sampled.num_draws_sampling, -1)
        mixing = summarize(cells, ())
        cells[:, :, (mixing.r_hat > 1.05) | (mixing.ess_bulk < 200)] = np.nan
    return found


def _drawn(
    posterior: Problem, names: tuple[str, ...], count: int, seed: int
) -> dict[str, np.ndarray] | None:
    program = posterior.model.program.written
    if any(map(_bends_prior, every_node(program, but="generated quantities"))):
        return None
    try:
        return predictor_of(posterior).predict(Question(names, "value", "prior"), {}, count, seed)
    except (CheckError, DataError):
        return None


def _in_turn(posterior: Problem, count: int, seed: int) -> np.ndarray | None:
    """Independent points, if each parameter can be drawn given those that its prior reads."""
    names = tuple(each.name for each in posterior.model.program.tree.variables("parameters"))
    if not names or (drawn := _drawn(posterior, names, count, seed)) is None:
        return None
    rows = np.hstack([each.reshape(count, -1) for each in drawn.values()])
    points, _ = posterior.bound.unconstrain_rows(rows)
    return None if np.isnan(points).any() else points


def _bends_prior(node: tree.Node) -> bool:
    """Whether it changes the density, though it is no term of the target."""
    is_jacobian = isinstance(node, tree.Increment) and node.accumulator != "target"
    return is_jacobian or (isinstance(node, tree.Message) and node.kind != "print")
