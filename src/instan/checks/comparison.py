"""Several fits side by side: their estimates and their scores."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from instan.checks import criteria
from instan.checks.alignment import align, unlike
from instan.checks.criteria import Score
from instan.checks.future import lfo_score
from instan.checks.held_out import HeldOut, holdout_score
from instan.checks.naming import named
from instan.checks.observations import Observations, observations
from instan.checks.prediction import check_choice
from instan.errors import CheckError
from instan.results.display.digits import is_constant, significant
from instan.results.display.frames import Table
from instan.results.draws import Draws, Of
from instan.results.trust import cautions
from instan.runs.seeds import choose_seed
from instan.statistics.criteria import stacking_weights

_SCORES: dict[str, Callable[..., Score]] = {
    "waic": criteria.waic_score,
    "psis": criteria.psis_score,
    "loo": criteria.psis_score,
    "dic": criteria.dic_score,
    "kfold": criteria.kfold_score,
    "lfo": lfo_score,
    "holdout": holdout_score,
}


def compare(
    *fits: Any, func: Any = "WAIC", weights: str = "akaike", of: Of = None, **options: Any
) -> Table:
    """Fits of the same observations, best first, by the score `func`.

    That is "WAIC", "PSIS", "DIC", "kfold", "lfo" or "holdout". `weights` may be "stacking".
    Other options are those of `func`. `attrs["dSE"]` of the result has the standard error of the
    difference for every pair.
    """
    if not fits:
        fits = ({x: options.pop(x) for x in list(options) if isinstance(options[x], Draws)},)
    typed = str(getattr(func, "__name__", func))
    kind = typed.lower() if typed.lower() in _SCORES else typed
    check_choice("func", kind, _SCORES)
    check_choice("weights", weights, ("akaike", "stacking"))
    if kind == "kfold":
        options["seed"] = choose_seed(options.get("seed"))  # the same folds for all
    read: Callable[..., Observations] = observations
    if kind == "holdout":
        read, options = functools.partial(HeldOut, **options), {}
    models, points = named(fits, (Draws, np.ndarray)), {}
    for name, fit in models.items():
        try:
            points[name] = read(fit, of=of)
        except CheckError as error:
            raise CheckError(f"In {name}: {error}") from None
    orders, notes = align(points)
    notes += unlike(models)
    if kind == "lfo" and orders:
        orders = {}  # its forecasts are in the order of time
    if len({each.draws.method.centre is None for each in points.values()}) > 1:
        notes.append("Some fits are from quap and some are not, which may explain a difference.")
    scores = {name: _SCORES[kind](each, **options) for name, each in points.items()}
    scores = dict(sorted(scores.items(), key=lambda item: -item[1].elpd.sum()))
    for name, score in scores.items():
        notes += [f"{name}: {note}" for note in (*score.points.notes(), *score.notes)]

    first = next(iter(points))
    elpd = np.array([score.elpd[(orders or {}).get(name, ...)] for name, score in scores.items()])
    pairs = np.array([[scores[first].error(2 * (a - b), ddof=1) for a in elpd] for b in elpd])
    pairs[np.eye(len(pairs), dtype=bool) | (orders is None)] = np.nan
    total = -2 * elpd.sum(axis=1)
    shares = np.exp((total[0] - total) / 2)
    if weights == "stacking":
        if orders is None or np.isnan(elpd).any():
            raise CheckError(" ".join(["Stacking needs every score of every observation.", *notes]))
        shares = stacking_weights(elpd)
    title = scores[first].name
    columns = {
        title: total,
        "SE": [score.std_err for score in scores.values()],
        f"d{title}": total - total[0],
        "dSE": pairs[0],
        f"p{title}": [(score.fitted - score.elpd).sum() for score in scores.values()],
        "weight": shares / shares.sum(),
    }
    digits = dict(zip(columns, (1, 2, 1, 2, 1, 2), strict=True))
    if kind == "holdout":
        del columns["pholdout"], digits["pholdout"]
    count = f"{elpd.shape[1]:,} {scores[first].points.unit}s"
    heading = f"{count}; {weights.capitalize()} weights. Smaller is better."
    notes = [heading, *notes, *cautions(models)]
    table = Table.of(pd.DataFrame(columns, index=list(scores)), digits, notes)
    table.attrs["dSE"] = pd.DataFrame(pairs, list(scores), list(scores)).to_dict()
    return table


def coeftab(*fits: Any, se: bool = False, digits: int | None = None) -> Table:
    """Each parameter's mean in each fit, and the number of observations.

    `se` adds the posterior sds as rows; `attrs["sd"]` has them in any case, by fit and label.
    Without `digits`, a row is shown to the second digit of its smallest sd.
    """
    means, sds = {}, {}
    counts: dict[str, float] = {}
    for name, fit in (models := named(fits)).items():
        columns = fit.main_columns
        labels = [fit.layout.label(column) for column in columns]
        found = fit.method.summarize(fit, columns, ())
        means[name], sds[name] = pd.Series(found.mean, labels), pd.Series(found.sd, labels)
        try:
            counts[name] = observations(fit).count
        except CheckError:
            counts[name] = np.nan
    mean, sd = (pd.concat(x, axis=1, sort=False) for x in (means, sds))
    least = sd.mask(is_constant(mean, sd)).min(axis=1).to_numpy()
    decimals = significant(least, 2) if digits is None else [digits] * len(sd)
    rows = [mean, *[sd.add_suffix(".se", axis=0)] * se, pd.DataFrame(counts, ["nobs"], dtype=float)]
    of_sds = np.nan_to_num(decimals) if se else []
    by_fit = dict.fromkeys(means, [*decimals, *of_sds, 0])
    table = Table.of(pd.concat(rows), by_fit, cautions(models))
    table.attrs["sd"] = sd.to_dict()
    return table
