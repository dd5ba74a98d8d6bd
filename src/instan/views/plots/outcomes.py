"""A fit's observations, their replicates, and their means."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from instan.checks.effects.designs import design_of
from instan.checks.fitted_rows import in_fitted_order
from instan.checks.prediction import predictions
from instan.checks.predictive import Replicates
from instan.checks.predictor import NOTHING_NEW
from instan.compiler.lower.prediction.plan import Question
from instan.errors import CheckError
from instan.results.draws import Draws
from instan.views.plots.bands import label

Array = np.ndarray

_CELLS = 400_000  # of all replicates together
_DRAWS = 1000  # of a mean


def formula_of(fit: Any) -> Any:
    """The formulas that a fit was made from, or None."""
    return fit.source.formulas if isinstance(fit, Draws) and fit.source else None


def data_of(fit: Any) -> dict[str, Array]:
    has_data = isinstance(fit, Draws) and fit.source
    return fit.source.with_gaps(fit.posterior.data) if has_data else {}


def expected(fit: Any, name: str) -> Array | None:
    """Draws of an outcome's mean in each fitted row, if it has one."""
    try:
        [mean] = predictions(fit, NOTHING_NEW, Question((name,), "mean"), _DRAWS, 0).values()
    except CheckError:
        return None
    return mean if mean.ndim == 2 and np.isfinite(mean).any() else None


def groups_of(fit: Any, name: str, by: Any, count: int) -> dict[str, Array]:
    """The places among an outcome's values of each group's, by its title."""
    if isinstance(by, str):
        design = design_of(fit, name)
        by, cells = design.column(by), Replicates(fit, name).cells.get(design.outcome)
        if cells is not None and cells.size % len(by) == 0 and cells.sum() == count:
            by = by.repeat(cells.size // len(by))[cells]
    else:
        by, values = in_fitted_order(fit, "by", by), data_of(fit).get(name, np.empty(0))
        if np.shape(by) == values.shape == (values.size,) != (count,):
            by = pd.Series(by)[~np.isnan(values)]  # a missing outcome is no observation
    if np.shape(by) != (count,):
        raise ValueError(f"{name} has {count:,} values, but by has the shape {np.shape(by)}.")
    labels = pd.Series(by).reset_index(drop=True)
    places = labels.groupby(labels, observed=True, dropna=False)
    return {label(str(labels.name or "group"), key): x.index.to_numpy() for key, x in places}


def censored(fit: Any, name: str) -> tuple[Array | None, Array | None]:
    """Which values are known only to lie above what was observed, and then where each came in."""
    try:
        drawn = Replicates(fit, name)
    except CheckError:
        return None, None
    is_cut = drawn.censored(name)
    return is_cut, drawn.entries(name) if is_cut is not None and is_cut.any() else None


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
        if not observed.size:
            raise ValueError("The data have no rows.")
        return min(fit.num_draws, max(_CELLS // observed.size, 100))

    drawn = Replicates(fit, name if formula_of(fit) else None)
    known = drawn.observed()
    if (name := name or next(iter(known))) not in known:
        raise KeyError(f"The model observes {', '.join(known)}, but not {name}.")
    return name, known[name], drawn.draw(count(known[name]), 0)[name]
