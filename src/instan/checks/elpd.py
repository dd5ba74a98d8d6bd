"""Scores as R's `loo` package gives them: expected log predictive densities. Larger is better."""

from __future__ import annotations

from concurrent.futures import Executor
from typing import Any

import numpy as np
import pandas as pd

from instan.checks.comparison import compare
from instan.checks.criteria import Score, psis_score, waic_score
from instan.checks.observations import observations
from instan.results.display.frames import Table
from instan.results.draws import Of
from instan.statistics.psis import reliable_below


def loo(
    fit: Any,
    pointwise: bool = False,
    *,
    repair: bool | str = True,
    of: Of = None,
    executor: Executor | None = None,
) -> Table:
    """`PSIS` as `elpd_loo`, `p_loo` and `looic`, each with its standard error."""
    score = psis_score(observations(fit, of), repair, executor)
    k, limit = score.columns["k_raw"], reliable_below(score.points.length)
    good, bad, worse = np.bincount(np.digitize(k, [limit, 1], right=True), minlength=3)
    counts = f"Pareto k: {good:,} up to {limit:.2g}, {bad:,} from there to 1, {worse:,} above 1."
    score.notes.insert(0, counts)
    return _table(score, ("elpd_loo", "p_loo", "looic"), pointwise)


def waic(fit: Any, pointwise: bool = False, *, of: Of = None) -> Table:
    """`WAIC` as `elpd_waic`, `p_waic` and `waic`, each with its standard error."""
    return _table(waic_score(observations(fit, of)), ("elpd_waic", "p_waic", "waic"), pointwise)


def _table(score: Score, names: tuple[str, ...], pointwise: bool) -> Table:
    parts = dict(zip(names, (score.elpd, score.fitted - score.elpd, -2 * score.elpd), strict=True))
    if pointwise:
        return score.by_observation(parts)
    rows = [(each.sum(), score.error(each, ddof=1)) for each in parts.values()]
    return Table.of(pd.DataFrame(rows, list(names), ["Estimate", "SE"]), 1, score.remarks())


def loo_compare(*fits: Any, func: Any = "PSIS", **options: Any) -> Table:
    """`compare` on the scale of elpd, and by leave-one-out unless `func` names another score."""
    found = compare(*fits, func=func, **options)
    title = found.columns[0]
    name = title.lower().replace("psis", "loo")
    columns = {
        "elpd_diff": 0 - found[f"d{title}"] / 2,
        "se_diff": found["dSE"].mask(found.index == found.index[0], 0) / 2,
        f"elpd_{name}": -found[title] / 2,
        f"se_elpd_{name}": found["SE"] / 2,
    }
    if f"p{title}" in found:
        columns[f"p_{name}"] = found[f"p{title}"]
    digits = dict.fromkeys(columns, 1) | {"weight": 2}
    frame = pd.DataFrame(columns | {"weight": found["weight"]})
    heading, *notes = found.notes
    return Table.of(frame, digits, [heading.replace("Smaller", "Larger"), *notes])
