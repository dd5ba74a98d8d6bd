"""A fit's observations, their replicates, and their means."""

from __future__ import annotations

from typing import Any

import numpy as np

from instan.checks.prediction import predictions
from instan.checks.predictive import Replicates
from instan.compiler.binding.offers import Offer
from instan.compiler.library import catalogue
from instan.compiler.lower.prediction.plan import Question
from instan.errors import CheckError
from instan.results.draws import Draws
from instan.results.source import dialect_of, formulas_of

Array = np.ndarray

_CELLS = 400_000  # of all replicates together
_DRAWS = 1000  # of a mean


def formula_of(fit: Any) -> Any:
    """The book's formulas that a fit was made from, or None."""
    return formulas_of(fit) if isinstance(fit, Draws) and dialect_of(fit) == "ulam" else None


def data_of(fit: Any) -> dict[str, Array]:
    return fit.posterior.data if isinstance(fit, Draws) and fit.source else {}


def trials_of(model: Any, data: Any = None) -> Any:
    """The number of trials behind a formula's outcome, if it is plain to see, or else 1."""
    for step in model.plan.steps_of(model.outcome)[:1]:
        family = catalogue().distributions.get(step.density.name)
        if family and list(family.arguments)[1:2] == ["N"]:
            size = step.density.arguments[0]
            if column := model.columns.get(size.value):
                return (data or {}).get(column.title, column.values)
            return size.constant or 1.0
    return 1.0


def expected(fit: Any, offer: Offer, question: Question) -> Array | None:
    """Draws of an outcome's mean in each row, if it has one."""
    try:
        [mean] = predictions(fit, offer, question._replace(kind="mean"), _DRAWS, 0).values()
    except CheckError:
        return None
    return mean if mean.ndim == 2 and np.isfinite(mean).any() else None


def censored(fit: Any, name: str) -> Array | None:
    """Which of an outcome's values are known only to lie above what was observed."""
    try:
        drawn = Replicates(fit, name)
    except CheckError:
        return None
    return drawn.censored(name)


def replicated(fit: Any, of: Any = None, replicates: Any = None) -> tuple[str, Array, Array]:
    """The name of an outcome, its values, and some replicates of them."""
    data = data_of(fit)
    if model := formula_of(fit):
        of = model.outcome if of is None else model.names.get(of, of) if isinstance(of, str) else of
    if of is not None and not isinstance(of, str):
        if replicates is None:
            raise ValueError("With the outcome's values, give its replicates too.")
        name, observed = getattr(of, "name", None) or "y", of
    elif replicates is None:
        name, observed, replicates = _drawn(fit, of)
    elif (name := of or next(iter(Replicates(fit).observed()))) in data:
        observed = data[name]
    else:
        raise KeyError(f"The fit has no data named {name}. Pass the outcome's values.")
    copies = np.asarray(fit[replicates] if isinstance(replicates, str) else replicates, float)
    observed, copies = np.asarray(observed, float).ravel(), copies.reshape(len(copies), -1)
    if copies.shape[1] != len(observed):
        raise ValueError(f"{name} has {len(observed)} values, and a replicate {copies.shape[1]}.")
    return str(name), observed, copies


def _drawn(fit: Any, name: str | None) -> tuple[str, Array, Array]:
    def count(observed: Array) -> int:
        return min(fit.num_draws, max(_CELLS // observed.size, 100))

    drawn = Replicates(fit, name if formula_of(fit) else None)
    known = drawn.observed()
    if (name := name or next(iter(known))) not in known:
        raise KeyError(f"The model observes {', '.join(known)}, but not {name}.")
    return name, known[name], drawn.draw(count(known[name]), 0)[name]
