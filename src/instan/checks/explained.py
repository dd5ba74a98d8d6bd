"""Bayesian R², after Gelman, Goodrich, Gabry and Vehtari (2019)."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from instan.checks.prediction import in_blocks, new_offer, one_outcome
from instan.checks.predictive import is_censored
from instan.compiler.lower.prediction.plan import Question
from instan.errors import CheckError
from instan.results.display.estimates import Estimates, summarised
from instan.results.draws import Draws
from instan.results.trust import cautions
from instan.runs.seeds import choose_seed


def bayes_R2(
    fit: Draws,
    newdata: Any = None,
    *,
    of: str | None = None,
    effects: str = "fitted",
    new_groups: bool = False,
    prob: float = 0.95,
    seed: int | None = None,
) -> Estimates:
    """In each draw, the variance of the rows' means, over that plus the variance of the residuals.

    With `effects="population"`, varying effects count as unexplained.
    """
    name, seed = one_outcome(fit, of, "mean"), choose_seed(seed)
    question, title = Question((name,), "mean", effects), fit.posterior.model.title(name)
    offer = new_offer(fit, newdata, question, new_groups)
    [observed] = next(in_blocks(fit, offer, Question((name,), "observed"), 1, seed))
    seen, shares = ~np.isnan(observed), []
    if seen.sum() < 2:
        raise CheckError(f"R² needs at least two values of {title}.")
    for means in in_blocks(fit, offer, question, None, seed):
        if means.shape[1:] != observed.shape:
            raise CheckError(f"{title} holds categories, which have no R². Compare fits by PSIS.")
        means = means if seen.all() and seen.ndim == 1 else means[:, seen]
        explained = means.var(axis=1)
        shares.append(explained / (explained + (observed[seen] - means).var(axis=1)))
    draws = np.concatenate(shares)[:, None]
    notes = [f"The median and a {100 * prob:g}% interval, from {seen.sum():,} values of {title}."]
    if is_censored(fit, name):
        notes.append("Unreliable: censored values count as if they were observed at their bounds.")
    keys = pd.DataFrame({"term": ["R2"]})
    return Estimates.beside(keys, summarised(draws, prob), prob, draws, notes + cautions(fit))
