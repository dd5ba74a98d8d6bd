"""Replicated data, and draws from the prior."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from instan import inference
from instan.checks.compiled import (
    CheckError,
    Listing,
    likelihood,
    points_of,
    posterior_of,
    refusal,
    without_prior,
)
from instan.display import findings
from instan.display.verdict import Finding
from instan.draws import Draws, Of
from instan.errors import InstanWarning
from instan.inference.settings import check_whole
from instan.posterior import Posterior
from instan.runs import memory
from instan.runs.seeds import choose_seed
from instan.stan import tree
from instan.stan.syntax.words import COMPACT

Array = np.ndarray

_CHAINS, _THIN = 4, 4


class Replicates:
    """The scalars that the likelihood observes, by variate."""

    def __init__(self, draws: Any, of: Of = None) -> None:
        self.posterior = posterior = posterior_of(draws)
        self.points, roles = points_of(draws), posterior.model.program.roles
        advice = "Draw replicates with an _rng function in generated quantities."
        if hasattr(type(draws), "sim"):
            advice = "For a fit of formulas, sim(fit) draws the outcomes."
        self.terms = likelihood(posterior, of, advice)
        if not self.terms:
            raise CheckError("No term of the model is the density of an observation.")
        for term in self.terms:
            if why := roles.no_replicate(term):
                raise refusal(posterior, term, why, advice)
        self.listing = Listing(posterior, "replicates", self.points)
        self.numbers = {
            name: self.listing.among(posterior, [x for x in self.terms if x.variate == name])
            for name in dict.fromkeys(term.variate for term in self.terms)
        }

    def observed(self) -> dict[str, Array]:
        return {name: self.listing.observed[numbers] for name, numbers in self.numbers.items()}

    def draw(self, count: int | None, seed: int | None) -> dict[str, Array]:
        check_whole("draws", count, 1, optional=True)
        count = count or len(self.points)
        memory.require(16 * count * self.listing.count, "The replicates", "Ask for fewer draws.")
        points = self.points[np.arange(count) * len(self.points) // count]
        rows, failures = self.listing.window(points, seed=choose_seed(seed))
        for failure in list(failures.values())[:1]:
            message = f"{len(failures):,} of {count:,} replicates are NaN. {failure}"
            warnings.warn(message, InstanWarning, stacklevel=3)
        return {name: rows[:, numbers] for name, numbers in self.numbers.items()}

    def data(self, count: int | None = None, seed: int | None = None) -> dict[str, Array]:
        """Each observed data variable, of shape (draws, *its shape), as a data set could hold it.

        A cell that the likelihood does not read keeps its value.
        """
        posterior, advice = self.posterior, "Simulate such data in generated quantities."
        program = posterior.model.program.tree
        derived = tree.walk(*program.blocks["transformed data"], values_only=True)
        reused = {x.name for x in derived if isinstance(x, tree.Variable)}
        for term in self.terms:
            given = {x.name for density in term.observed for x in density.given.data}
            given |= {x.name for x in term.site.control} | reused
            known = ~np.isnan(self.listing.place[self.numbers[term.variate]])
            if term.variate not in posterior.data or (
                posterior.data[term.variate].ndim and not known.all()
            ):
                raise refusal(posterior, term, "has a variate that is not plain data", advice)
            if fed := given & self.numbers.keys():
                raise refusal(posterior, term, f"is not the only use of {min(fed)}", advice)
        found = {}
        for name, rows in self.draw(count, seed).items():
            original = posterior.data[name]
            cells = np.tile(original.astype(float).ravel(), (len(rows), 1))
            cells[:, np.nan_to_num(self.listing.place[self.numbers[name]]).astype(int)] = rows
            found[name] = cells.reshape(len(rows), *original.shape)
        return found


class PriorDraws(Draws):
    """Draws of a program without its likelihood."""

    _remedy = "Ask for more draws: {} effective ones are needed."

    def __init__(self, posterior: Posterior, run: inference.Run, seed: int) -> None:
        super().__init__(posterior.layout, *posterior.outputs(run.draws, seed))
        self.posterior, self.points, self.seed = posterior, run.draws, seed
        self._stats = dict(zip(inference.COLUMNS, run.stats.transpose(2, 0, 1), strict=True))

    def _heading(self) -> str:
        return f"The prior: {super()._heading()}, seed {self.seed}"

    def _findings(self) -> list[Finding]:
        found = findings.transitions(self._stats, inference.Settings().max_treedepth)
        return super()._findings() + (found if self.posterior.dimension else [])


def prior_draws(posterior: Posterior, draws: int = 1000, seed: int | None = None) -> Draws:
    """Sample the program's density with its likelihood left out. The data still give sizes."""
    check_whole("draws", draws, 1)
    program, seed = posterior.model.program, choose_seed(seed)
    likelihood(posterior, getattr(posterior.model, "outcome", None), "Remove it to see the prior.")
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
    found = PriorDraws(posterior.for_draws(draws), run, seed)
    if (found.estimates.r_hat[: found.layout.parameter_width] > 1.2).any() and draws >= 100:
        warnings.warn(f"The prior may not be proper. {found.verdict}", InstanWarning, stacklevel=3)
    return found
