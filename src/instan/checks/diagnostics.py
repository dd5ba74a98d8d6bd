"""R-hat, effective sample sizes, Monte Carlo errors and smoothed weights, one at a time.

Each takes a fit, or arrays with the `chains` or `chain_axis` of `as_draws`. The result is a number
for one quantity, and otherwise a Series by label.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from instan.errors import CheckError, DataError, warn
from instan.formulas.ulam.columns import numbers
from instan.results.draws import Draws
from instan.runs.bare import as_draws
from instan.statistics.convergence import FEWEST_DRAWS, summarize
from instan.statistics.psis import reliable_below, smooth

Array = np.ndarray


def rhat(x: Any, **layout: int) -> Any:
    """Rank-normalised split R-hat, the larger of its bulk and folded forms."""
    if (draws := _enough(x, layout)).chains < 2:
        raise CheckError(
            "R-hat compares chains, and there is one. If the draws are several chains, one after"
            " another, pass their number, as in chains=4."
        )
    return _diagnostic(draws, draws.estimates.r_hat)


def ess_bulk(x: Any, **layout: int) -> Any:
    """The effective sample size for the centre of the distribution."""
    return _diagnostic(draws := _enough(x, layout), draws.estimates.ess_bulk)


def ess_tail(x: Any, **layout: int) -> Any:
    """The lesser of the effective sample sizes for the 5% and 95% quantiles."""
    return _diagnostic(draws := _enough(x, layout), draws.estimates.ess_tail)


def mcse_mean(x: Any, **layout: int) -> Any:
    """The Monte Carlo standard error of the mean."""
    return _labelled(draws := _enough(x, layout), draws.estimates.mcse)


def mcse_quantile(x: Any, prob: float, **layout: int) -> Any:
    """The Monte Carlo standard error of the quantile that has `prob` below it."""
    if np.ndim(prob) or not 0 < prob < 1:
        raise ValueError(f"prob must be one number between 0 and 1, not {prob}.")
    draws = _enough(x, layout)
    return _labelled(draws, summarize(draws.values, (prob,)).quantile_mcse[0])


def _enough(x: Any, layout: dict[str, int]) -> Draws:
    draws = as_draws(x, **layout)
    if draws.method.is_pooled:
        raise CheckError("An approximation's draws are no chains. Print it for its own verdict.")
    if (length := draws.num_draws_sampling) < FEWEST_DRAWS:
        raise CheckError(f"A chain needs {FEWEST_DRAWS} draws or more, and these have {length}.")
    return draws


def _diagnostic(draws: Draws, values: Array) -> Any:
    return _labelled(draws, draws.estimates.unless_constant(values))


def _labelled(draws: Draws, values: Array) -> Any:
    return float(values[0]) if len(values) == 1 else pd.Series(values, draws.layout.labels())


class Weights(NamedTuple):
    """Importance weights, which add up to 1 over the draws."""

    weights: Array
    log_weights: Array
    k: Any  # the Pareto shape of their tail
    ess: Any


def psis(log_ratios: Any, r_eff: float = 1.0) -> Weights:
    """Pareto-smoothed importance weights, from log ratios with the draws first.

    `r_eff` is the draws' effective number over their actual one. A high k brings a warning.
    """
    if isinstance(log_ratios, Draws):
        raise TypeError("psis smooths an array of log ratios. To score a fit, use PSIS or loo.")
    if not r_eff > 0:
        raise ValueError(f"r_eff must be positive, not {r_eff}.")
    ratios = numbers("log_ratios", log_ratios).T
    if not ratios.ndim or ratios.shape[-1] < 2:
        raise DataError("log_ratios must have two or more draws along their first axis.")
    if not np.isfinite(ratios.max(axis=-1)).all():
        raise DataError("A log ratio may be -inf, but not all of them, and none NaN or +inf.")
    logs, k = smooth(ratios, r_eff)
    k = np.where(np.ptp(logs, axis=-1) < 1e-12, 0, k)  # equal weights have no tail
    if k.max() > (limit := reliable_below(ratios.shape[-1])):
        warn(f"Pareto k is {k.max():.2f}, above {limit:.2g}, so the weights are unreliable.")
    weights = np.exp(logs.T)
    return Weights(weights, logs.T, k.T[()], r_eff / np.square(weights).sum(axis=0))
