"""A program's likelihood: its terms, and the compiled code that lists them draw by draw."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from instan.compiler.backend import Failure
from instan.compiler.lower.prediction.outcomes import observed_by
from instan.compiler.lower.roles import LIKELIHOOD, UNCLEAR, Term
from instan.errors import CheckError
from instan.results.draws import Of, as_list
from instan.results.source import Source
from instan.runs.influence import quoted

if TYPE_CHECKING:
    from instan.results.problem import Problem

Array = np.ndarray


def refusal(model: Source, term: Term, why: str, advice: str) -> CheckError:
    return CheckError(f"Line {term.line}: `{quoted(model.program, term)}` {why}. {advice}")


def likelihood(model: Source, of: Of, advice: str) -> list[Term]:
    """The terms of the likelihood, or of the variates in `of`, if there is no doubt about them."""
    roles, names = model.program.roles, as_list(of)
    terms, doubts = roles.of(LIKELIHOOD), roles.of(UNCLEAR)
    variates = list(dict.fromkeys(term.variate for term in terms if term.variate))
    bears_on = roles.bears_on
    for name in names:
        if not any(bears_on(term, name) for term in terms + doubts):
            known = f"Its variates are {', '.join(variates)}." if variates else ""
            raise CheckError(f"The likelihood has no variate {name}. {known}".strip())
    if names:
        terms, doubts = (
            [term for term in group if any(bears_on(term, name) for name in names)]
            for group in (terms, doubts)
        )
    elif doubts and (clear := [v for v in variates if not any(bears_on(d, v) for d in doubts)]):
        advice += f' If that line is no part of what you want, pass of="{clear[0]}".'
    if doubts:
        raise refusal(model, doubts[0], doubts[0].doubt, advice)
    return terms


def mates_of(model: Source, name: str) -> list[str]:
    """The outcomes that are one observation with this one, as in a multivariate normal."""
    groups = ([x.name for x in observed_by(term)] for term in model.program.roles.of(LIKELIHOOD))
    return next((list(dict.fromkeys(group)) for group in groups if name in group), [name])


def refuse_members(model: Source, of: Of) -> None:
    """Part of a vector has no term of its own, and the whole must not pass for it."""
    names = [model.spelt(name) for name in as_list(of)]
    for name in names:
        if not {*(mates := mates_of(model, name))} <= {*names}:
            raise CheckError(
                f"{' and '.join(map(model.title, mates))} have one joint density, so"
                f" {model.title(name)} has no score of its own. Leave out `of` to score them"
                " together. To compare a fit that has them apart, give it as the sum of their"
                ' matrices, as in fit.log_lik("y") + fit.log_lik("z").'
            )


def refuse_strays(model: Source, advice: str) -> None:
    """The observations' log likelihoods would not add up to the model's."""
    if strays := model.program.roles.strays:
        why = "may belong to the likelihood, but is not part of one observation"
        advice = f"In a loop, beside each observation's term, it would count. {advice}"
        raise refusal(model, strays[0], why, advice)


class Listing:
    """The points of `lower.points`, each with its `term`, `observed` value and `place`."""

    def __init__(self, posterior: Problem, sample: Array) -> None:
        self.prepared = posterior.bound.prepare("points")
        counts = np.zeros((min(len(sample), 20), 2))
        failures = self.fill(sample[: len(counts)], counts)
        if len(failures) == len(counts):
            raise CheckError(f"The model rejects these draws. {failures[0]}")
        good = int(np.isnan(counts[:, 0]).argmin())
        self.count = int(counts[good, 0])
        facts = [self.window(sample[good : good + 1], field=k)[0][0] for k in (1, 2, 3)]
        self.term, self.observed, self.place = facts[0].astype(int), facts[1], facts[2]

    def window(
        self, points: Array, first: int = 0, stop: int | None = None, field: int = 0
    ) -> tuple[Array, dict[int, Failure]]:
        """A row for each of `points`, with a column for each of the listed ones in a range."""
        rows = np.empty((len(points), 2 + (self.count if stop is None else stop) - first))
        rows[:, :2] = field, first
        failures = self.fill(points, rows)
        if np.abs(rows[:, 0] - self.count).max(initial=0, where=~np.isnan(rows[:, 0])):
            raise CheckError(
                "The number of terms in the likelihood changes with the parameters, so they are"
                " not observations. Compute log_lik in generated quantities."
            )
        return rows[:, 2:], failures

    def fill(self, points: Array, rows: Array) -> dict[int, Failure]:
        """Rejected rows become NaN, and the result says why."""
        failures = self.prepared.fill("part", points, rows, seed=0)
        rows[list(failures)] = np.nan
        return failures

    def among(self, posterior: Problem, terms: list[Term]) -> Array:
        """The numbers of the points that these terms give."""
        everything = posterior.model.program.roles.terms
        return np.flatnonzero(np.isin(self.term, list(map(everything.index, terms))))
