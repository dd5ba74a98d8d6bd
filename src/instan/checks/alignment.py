"""Whether fits are of the same observations, and in what order each has them."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from instan.checks.held_out import HeldOut
from instan.checks.new_data import differs
from instan.checks.observations import Derived, Observations
from instan.checks.predictive import Replicates
from instan.compiler.lower.nodes import is_family
from instan.compiler.lower.prediction.outcomes import observed_by
from instan.compiler.lower.roles import family_of
from instan.errors import CheckError
from instan.results.draws import Draws
from instan.results.source import dialect_of, regression_of

Array = np.ndarray


def align(points: dict[str, Observations]) -> tuple[dict[str, Array] | None, list[str]]:
    """The order that puts each fit's observations in step with the first's, if one is known."""
    (first, ours), *others = points.items()
    orders, notes = {}, []
    for name, theirs in others:
        if ours.count != theirs.count:
            raise CheckError(
                f"{first} has {ours.count:,} observation{'s' * (ours.count > 1)} and {name} has"
                f" {theirs.count:,}, so they cannot be compared. Fit both to the same rows, with"
                " the same unit: a binomial count is one observation, and so is a Bernoulli trial."
            )
        # A log_lik that is not just the model's terms is taken on trust.
        a, b = (x if isinstance(x, HeldOut) else x.derived for x in (ours, theirs))
        if a is None or b is None:
            continue
        names = a.source, b.source
        order = orders[name] = np.arange(a.count)
        labels = [np.array(x.labels()) for x in (a, b)]
        if np.array_equal(np.sort(labels[0]), np.sort(labels[1])):
            order[np.argsort(labels[0])] = np.argsort(labels[1])
        left, right = _values(a), _recoded(_values(b), theirs.draws, ours.draws)
        known = ~np.isnan(left[:, 0] + right[order, 0])
        if not known.any() and (names[0] == names[1] or not all(names)):
            continue
        is_same = known.any() and _are_equal(left[known], right[order][known])
        if is_same and (
            isinstance(a, HeldOut) or not _ties_swapped(ours.draws, theirs.draws, left)
        ):
            continue
        if not (known.any() and _are_equal(np.sort(left, None), np.sort(right, None))):
            raise CheckError(
                f"{first} is a model of {names[0]} and {name} of {names[1]}, whose values differ,"
                " so they cannot be compared. Model the same values in both: for example, write"
                " y ~ lognormal in place of log(y) ~ normal."
            )
        notes.append(f"{first} and {name} read the data in different orders, so dSE is unknown.")
    return None if notes else orders, notes


def _are_equal(a: Array, b: Array) -> bool:
    return a.shape == b.shape and np.allclose(a, b, 1e-9, 0)


def _ties_swapped(fit: Draws, other: Draws, values: Array) -> bool:
    """Whether a column of both shows that rows with equal outcomes are in another order."""
    ours, theirs = _columns(fit), _columns(other)
    for name in ours.keys() & theirs.keys():
        a, b = ours[name], theirs[name]
        if a.shape == b.shape == (len(values),) and a.dtype == b.dtype and differs(a, b):
            a, b = (x[np.lexsort((x, values[:, 0]))] for x in (a, b))
            if not differs(a, b):
                return True
    return False


def _columns(fit: Draws) -> Mapping[str, Array]:
    """As numbers. A regression's inputs are not the user's columns."""
    if dialect_of(fit) != "brm":
        return fit.posterior.data
    frame = regression_of(fit).frame
    return {name: column.at(frame.rows).values for name, column in frame.columns.items()}


def _values(points: Derived | HeldOut) -> Array:
    """A row for each observation: its value, or a vector's members in rising order; or NaN."""
    values = points.values
    if isinstance(points, Derived) and all(
        is_family(x.node) and family_of(x.node).support.rank for x in points.terms
    ):
        names = list(dict.fromkeys(x.name for term in points.terms for x in observed_by(term)))
        with contextlib.suppress(CheckError):
            cells = Replicates(points.draws, names).observed().values()
            if not any(each.size % points.count for each in cells):
                rows = np.hstack([each.reshape(points.count, -1) for each in cells])
                values = rows[points.numbers.argsort().argsort()]
    return np.sort(values.reshape(points.count, -1))


def _recoded(values: Array, fit: Draws, other: Draws) -> Array:
    """Categories as the other fit numbers them, if it has the same ones in another order."""
    own, wanted = _categories(fit), _categories(other)
    if own == wanted or set(own) != set(wanted):
        return values
    return np.interp(values, np.arange(len(own)) + 1, [wanted.index(x) + 1 for x in own])


def _categories(fit: Draws) -> list[Any]:
    """Those of a regression's only outcome, if it numbers them from 1."""
    outcomes = regression_of(fit).observed if dialect_of(fit) == "brm" else []
    is_coded = len(outcomes) == 1 and outcomes[0].support.lower == 1
    return list(outcomes[0].categories) if is_coded else []


def unlike(models: Mapping[str, Any]) -> list[str]:
    """Regressions of the same values may yet have other rows, weights or censoring."""
    fits = {k: x for k, x in models.items() if isinstance(x, Draws) and dialect_of(x) == "brm"}
    outcomes = {name: regression_of(fit).observed for name, fit in fits.items()}
    alone = [(name, each[0]) for name, each in outcomes.items() if len(each) == 1]
    kept = [(name, regression_of(fit).frame.kept) for name, fit in fits.items()]
    return [
        f"{first} and {name} leave out different rows for missing values, so their scores cannot"
        " be compared. Fit both to the rows that are complete."
        for first, ours in kept[:1]
        for name, theirs in kept[1:]
        if len(ours) == len(theirs) and (ours != theirs).any()
    ] + [
        f"{first} and {name} differ in their {what}, so their scores cannot be compared."
        for first, ours in alone[:1]
        for name, theirs in alone[1:]
        for what in ("weights", "censoring")
        if differs(*(np.sort(getattr(x, what)).round(9) for x in (ours, theirs)))
    ]
