"""Replicated data, and draws from the prior."""

from __future__ import annotations

import numpy as np

from instan import inference
from instan.checks.compiled import Listing, likelihood, refusal, without_prior
from instan.checks.prediction import predictions
from instan.compiler.lower.prediction.outcomes import is_observation, outcomes_of
from instan.compiler.lower.prediction.plan import Question
from instan.compiler.lower.roles import LIKELIHOOD, Term, is_family
from instan.compiler.stan import tree
from instan.compiler.stan.syntax.words import COMPACT
from instan.errors import CheckError, warn
from instan.inference.settings import check_whole
from instan.results import memory
from instan.results.draws import Draws, Of
from instan.results.problem import Problem
from instan.runs.prior import Prior
from instan.runs.seeds import choose_seed

Array = np.ndarray

_CHAINS, _THIN = 4, 4
_BY_HAND = "Draw replicates with an _rng function in generated quantities."
_SIMULATE = "Simulate such data in generated quantities."
_NOT_PLAIN = "has a variate that is not plain data"


class Replicates:
    """The scalars that the likelihood observes, by variate."""

    def __init__(self, draws: Draws, terms: list[Term]) -> None:
        self.posterior = posterior = draws.posterior
        self.points, self.terms = draws.flat_points, terms
        self.listing = Listing(posterior, "replicates", self.points)
        self.numbers = {
            name: self.listing.among(posterior, [x for x in self.terms if x.variate == name])
            for name in dict.fromkeys(term.variate for term in self.terms)
        }

    def observed(self) -> dict[str, Array]:
        return {name: self.listing.observed[numbers] for name, numbers in self.numbers.items()}

    def censored(self, name: str) -> Array | None:
        """Which values are known only to lie above what was observed, if a flag marks any."""
        return None

    def draw(self, count: int | None, seed: int | None) -> dict[str, Array]:
        check_whole("draws", count, 1, optional=True)
        count = count or len(self.points)
        memory.require(16 * count * self.listing.count, "The replicates", "Ask for fewer draws.")
        points = self.points[np.arange(count) * len(self.points) // count]
        rows, failures = self.listing.window(points, seed=choose_seed(seed))
        for failure in list(failures.values())[:1]:
            message = f"{len(failures):,} of {count:,} replicates are NaN. {failure}"
            warn(message)
        return {name: rows[:, numbers] for name, numbers in self.numbers.items()}

    def data(self, count: int | None = None, seed: int | None = None) -> dict[str, Array]:
        """Each observed data variable, of shape (draws, *its shape), as a data set could hold it.

        A cell that the likelihood does not read keeps its value.
        """
        posterior, reused = self.posterior, _reused(self.posterior.model.program.tree)
        for term in self.terms:
            given = {x.name for density in term.observed for x in density.given.data}
            given |= {x.name for x in term.site.control} | reused
            known = ~np.isnan(self.listing.place[self.numbers[term.variate]])
            if term.variate not in posterior.data or (
                posterior.data[term.variate].ndim and not known.all()
            ):
                raise refusal(posterior, term, _NOT_PLAIN, _SIMULATE)
            if fed := given & self.numbers.keys():
                raise refusal(posterior, term, f"is not the only use of {min(fed)}", _SIMULATE)
        found = {}
        for name, rows in self.draw(count, seed).items():
            original = posterior.data[name]
            cells = np.tile(original.astype(float).ravel(), (len(rows), 1))
            cells[:, np.nan_to_num(self.listing.place[self.numbers[name]]).astype(int)] = rows
            found[name] = cells.reshape(len(rows), *original.shape)
        return found


class Predicted:
    """As `Replicates`, where an observation takes several terms or a user's function."""

    def __init__(self, draws: Draws, terms: list[Term]) -> None:
        self.draws, self.posterior = draws, draws.posterior
        roles = self.posterior.model.program.roles
        self.terms = [term for term in terms if is_observation(term)]
        plain = outcomes_of(roles).keys() & self.posterior.data.keys()
        loops = {loop for term in self.terms for loop in term.site.loops}
        for term in terms:
            is_mate = term not in self.terms and not loops.isdisjoint(term.site.loops)
            if not (is_mate or (term in self.terms and term.variate in plain)):
                why = roles.no_replicate(term) or _NOT_PLAIN
                raise refusal(self.posterior, term, why, _BY_HAND)
        self.names = list(dict.fromkeys(term.variate for term in self.terms))
        self.cells = {k: ~np.isnan(x).all(axis=0) for k, x in self._whole(20, 0).items()}

    def _whole(self, count: int | None, seed: int | None) -> dict[str, Array]:
        found = predictions(self.draws, {}, Question(tuple(self.names), "outcome"), count, seed)
        return {name: x.reshape(len(x), -1).astype(float) for name, x in found.items()}

    def observed(self) -> dict[str, Array]:
        return {k: self.posterior.data[k].ravel()[x].astype(float) for k, x in self.cells.items()}

    def draw(self, count: int | None, seed: int | None) -> dict[str, Array]:
        return {name: x[:, self.cells[name]] for name, x in self._whole(count, seed).items()}

    def _flagged(self, name: str) -> list[Term]:
        """The cdfs that stand for an outcome's density where other data say so."""
        roles = self.posterior.model.program.roles
        terms = [x for x in roles.of(LIKELIHOOD) if roles.bears_on(x, name) and is_family(x.node)]
        cdfs = [x for x in terms if x.node.method != "lpdf"]  # type: ignore[attr-defined]
        return [x for x in cdfs if name not in {each.name for each in x.site.control}]

    def censored(self, name: str) -> Array | None:
        if not (flagged := self._flagged(name)):
            return None
        listing = Listing(self.posterior, "points", self.draws.flat_points)
        places = listing.place[listing.among(self.posterior, flagged)]
        above = all(x.node.method == "lccdf" and x.variate == name for x in flagged)  # type: ignore[attr-defined]
        if not above or np.isnan(places).any():
            why = f"censors {name}, but not from above at its own value"
            raise refusal(self.posterior, flagged[0], why, "Check the values of predict by hand.")
        return np.isin(np.flatnonzero(self.cells[name]), places)

    def data(self, count: int | None = None, seed: int | None = None) -> dict[str, Array]:
        posterior, program = self.posterior, self.posterior.model.program
        read = {x.name for x in program.plan(Question(tuple(self.names), "outcome")).read}
        for term in self.terms:
            if self._flagged(term.variate) or term.variate in read | _reused(program.tree):
                raise refusal(posterior, term, f"is not the only use of {term.variate}", _SIMULATE)
        return {
            name: np.where(self.cells[name], x, posterior.data[name].ravel()).reshape(
                len(x), *posterior.data[name].shape
            )
            for name, x in self._whole(count, seed).items()
        }


def replicates_of(draws: Draws, of: Of = None) -> Replicates | Predicted:
    posterior = draws.posterior
    if not (terms := likelihood(posterior, of, _BY_HAND)):
        raise CheckError("No term of the model is the density of an observation.")
    is_plain = not any(map(posterior.model.program.roles.no_replicate, terms))
    return Replicates(draws, terms) if is_plain else Predicted(draws, terms)


def _reused(program: tree.Program) -> set[str]:
    derived = tree.walk(*program.blocks["transformed data"], values_only=True)
    return {x.name for x in derived if isinstance(x, tree.Variable)}


def prior_draws(posterior: Problem, draws: int = 1000, seed: int | None = None) -> Draws:
    """Sample the program's density with its likelihood left out. The data still give sizes."""
    check_whole("draws", draws, 1)
    program, seed = posterior.model.program, choose_seed(seed)
    likelihood(posterior, posterior.model.outcome, "Remove it to see the prior.")
    sizes = {x.name: x.size for x in posterior.layout.parameters}
    flat = [
        x.name
        for x in without_prior(program)
        if x.sized and x.sized.constraint not in COMPACT and sizes.get(x.name, 1)
    ]
    if flat:
        raise CheckError(f"There is no prior to draw from for {', '.join(flat)}. Add a proper one.")
    chains = _CHAINS if draws % _CHAINS == 0 else 1
    settings = inference.Settings(
        chains=chains, seed=seed, iter_sampling=_THIN * draws // chains, thin=_THIN
    )
    run = inference.sample(program.bind(posterior.data, posterior.seed, "prior"), settings)
    found = Draws.made_by(Prior(posterior.for_draws(draws), run.draws, seed, run.stats))
    if (found.estimates.r_hat[: found.layout.parameter_width] > 1.2).any() and draws >= 100:
        warn(f"The prior may not be proper. {found.verdict}")
    return found
