"""The observations of a fit, and replicates of them."""

from __future__ import annotations

from typing import Any

import numpy as np

from instan.checks.compiled import Listing, refusal
from instan.checks.prediction import drawable_outcomes, predictions
from instan.checks.predictor import NOTHING_NEW, predictor_of
from instan.compiler.lower.nodes import is_family
from instan.compiler.lower.prediction.outcomes import is_observation, observed_by
from instan.compiler.lower.prediction.plan import Question
from instan.compiler.lower.prediction.uses import cells_of
from instan.compiler.lower.roles import LIKELIHOOD, Term
from instan.compiler.stan import tree
from instan.errors import CheckError
from instan.results.draws import Draws, Of, as_list
from instan.results.source import dialect_of, regression_of

Array = np.ndarray

_SIMULATE = "Simulate such data in generated quantities."
_BY_HAND = "Check the values of predict by hand."
_SUMS = ("add", "subtract", "multiply")


class Replicates:
    """Results go by the `variates` as they are written, such as log(y) for the outcome y.

    Each outcome's `cells` are those that have a distribution, in NumPy's order.
    """

    def __init__(self, draws: Draws, of: Of = None) -> None:
        self.draws, self.posterior = draws, draws.posterior
        roles = self.posterior.model.answering("outcome").program.roles
        terms = filter(is_observation, roles.of(LIKELIHOOD))
        self.terms = {each.name: term for term in terms for each in observed_by(term)}
        self.variates = {
            k: x.variate
            for k, x in self.terms.items()
            if len(observed_by(x)) == 1 and is_family(x.node)
        }
        outcomes = {variate: name for name, variate in self.variates.items()}
        asked = of and [outcomes.get(x, x) for x in as_list(of)]
        with predictor_of(self.posterior).explaining("outcome"):
            self.names = drawable_outcomes(self.posterior.model, asked, "outcome")
        self._seen = {name: rows[0] for name, rows in self._whole("observed", 1, 0).items()}
        self.cells = {name: ~np.isnan(row) for name, row in self._seen.items()}

    def _whole(self, kind: str, count: int | None, seed: int | None) -> dict[str, Array]:
        found = predictions(self.draws, NOTHING_NEW, Question(self.names, kind), count, seed)
        return {name: found[name].reshape(len(found[name]), -1) for name in self.names}

    def observed(self) -> dict[str, Array]:
        return {self._key(name): row[self.cells[name]] for name, row in self._seen.items()}

    def draw(self, count: int | None, seed: int | None) -> dict[str, Array]:
        found = self._whole("outcome", count, seed)
        kept = {k: x if self.cells[k].all() else x[:, self.cells[k]] for k, x in found.items()}
        return {self._key(k): x.astype(float, copy=False) for k, x in kept.items()}

    def _key(self, name: str) -> str:
        return self.variates.get(name) or name

    def censored(self, name: str) -> Array | None:
        """Which values are known only to lie above what was observed, if a flag marks any."""
        if dialect_of(self.draws) == "brm":
            return self._marked(name)
        if not (flagged := _flagged(self.draws, name)):
            return None
        listing = Listing(self.posterior, self.draws.flat_points)
        # Only the terms that some row reaches matter.
        reached = [(x, listing.place[listing.among(self.posterior, [x])]) for x in flagged]
        for term, places in reached:
            if places.size and (not _is_above(term, name) or np.isnan(places).any()):
                why = f"censors {name}, but not from above at its own value"
                raise refusal(self.posterior.model, term, why, _BY_HAND)
        return np.isin(np.flatnonzero(self.cells[name]), np.concatenate([x for _, x in reached]))

    def _marked(self, name: str) -> Array | None:
        """A regression formula says which, whatever form its terms take."""
        [outcome] = [x for x in regression_of(self.draws).observed if x.name == name]
        if not outcome.kinds[1:]:
            return None
        if outcome.kinds[1:] != ["right"]:
            raise CheckError(
                f"Some values of {outcome.title} are censored from the left or to an interval, and"
                f" their replicates are not. {_BY_HAND}"
            )
        return (outcome.censoring != 0)[self.cells[name]]

    def entries(self, name: str) -> Array | None:
        """The data at which an outcome is truncated from below, if each value has its own."""
        data = self.posterior.data
        if dialect_of(self.draws) == "brm":
            observed = regression_of(self.draws).observed
            names = {x.lower.removesuffix("[n]") for x in observed if x.name == name}
        else:
            roles = self.posterior.model.program.roles
            bounds = [x for t in roles.terms if roles.bears_on(t, name) for x in _lower_bounds(t)]
            names = {use.name for x in bounds for use in cells_of(x) or ()} - {name}
        found = [
            data[x] for x in names if x in data and data[x].shape == np.shape(data.get(name, ()))
        ]
        if len(found) != 1 or self._key(name) != name:
            return None
        entries = found[0].ravel()[self.cells[name]]
        return entries if (entries <= self.observed()[name]).all() else None

    def data(self, count: int | None = None, seed: int | None = None) -> dict[str, Array]:
        """Each outcome, of shape (draws, *its shape), as a data set could hold it.

        A cell that the likelihood does not read keeps its value.
        """
        posterior, program = self.posterior, self.posterior.model.program.unsummed
        drawn = self._whole("outcome", count, seed)
        derived = tree.walk(*program.tree.blocks["transformed data"], values_only=True)
        reused = {x.name for x in derived if isinstance(x, tree.Variable)}
        reused |= {x.name for x in program.plan(Question(self.names, "outcome")).read}
        for name in self.names:
            [term, *_] = [*_flagged(self.draws, name), self.terms.get(name)]
            assert term
            if name not in posterior.data or self._key(name) != name:
                raise refusal(
                    posterior.model, term, "has a variate that is not plain data", _SIMULATE
                )
            if name in reused or _flagged(self.draws, name):
                raise refusal(posterior.model, term, f"is not the only use of {name}", _SIMULATE)
        found = {}
        for name, rows in drawn.items():
            original = posterior.data[name]
            rows = np.where(self.cells[name], rows, original.ravel())
            found[name] = rows.reshape(len(rows), *original.shape)
        return found


def is_censored(draws: Draws, name: str) -> bool:
    """Whether the model takes some of an outcome's values for bounds."""
    if dialect_of(draws) == "brm":
        return any(x.kinds[1:] for x in regression_of(draws).observed if x.name == name)
    return any(term.site.control for term in _flagged(draws, name))


def _flagged(draws: Draws, name: str) -> list[Term]:
    """The cdfs that stand for an outcome's density where other data say so."""
    roles = draws.posterior.model.program.roles
    terms = [x for x in roles.of(LIKELIHOOD) if roles.bears_on(x, name)]
    cdfs = [x for x in terms if _is_cdf(x.node) or _cdfs_at(x.node, name)]
    return [x for x in cdfs if name not in {each.name for each in x.site.control}]


def _lower_bounds(term: Term) -> list[tree.Expression]:
    """Where it truncates from below, with `T[,]` or by taking away the probability above."""
    if term.truncation and term.truncation.lower:
        return [term.truncation.lower]
    calls = [x for x in tree.walk(term.node) if isinstance(x, tree.Call) and _is_cdf(x)]
    return [x.arguments[0] for x in calls if x.method == "lccdf" and term.may_truncate]


def _is_cdf(node: Any) -> bool:
    return is_family(node) and node.method != "lpdf"


def _cdfs_at(node: tree.Node, name: str) -> list[tree.Call]:
    """Those within an expression that are taken at an outcome's value."""
    calls = [x for x in tree.walk(node) if isinstance(x, tree.Call) and _is_cdf(x)]
    return [x for x in calls if name in {each.name for each in tree.variables(x.arguments[0])}]


def _is_above(term: Term, name: str) -> bool:
    """Whether it is the probability above the outcome, which it may weigh or truncate."""
    holders = [x for x in tree.walk(term.node) if isinstance(x, tree.Call) and _cdfs_at(x, name)]
    is_plain = all(x.method == "lccdf" if _is_cdf(x) else x.name in _SUMS for x in holders)
    return bool(holders) and is_plain and (term.variate == name or not is_family(term.node))
