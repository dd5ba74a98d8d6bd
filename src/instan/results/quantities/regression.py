"""Tables of a regression's coefficients, varying effects and priors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from instan.formulas.brm.draft import COEFFICIENTS
from instan.results.display.digits import by_spread
from instan.results.display.frames import Table
from instan.results.draws import Draws
from instan.results.source import Source, regression_of
from instan.results.trust import cautions, warn_if_untrusted

Array = np.ndarray


def _table(
    fit: Draws, draws: Array, index: pd.Index, summary: bool, robust: bool, probs: Sequence[float]
) -> Any:
    if not summary:
        warn_if_untrusted(fit)
        return pd.DataFrame(draws, columns=index)
    if not all(0 <= share <= 1 for share in probs):
        raise ValueError(f"probs must lie between 0 and 1, not {probs}.")
    centre = np.median(draws, axis=0) if robust else draws.mean(axis=0)
    spread = (
        1.4826 * np.median(abs(draws - centre), axis=0) if robust else draws.std(axis=0, ddof=1)
    )
    columns = {"Estimate": centre, "Est.Error": spread}
    columns |= {f"Q{100 * share:.10g}": np.quantile(draws, share, axis=0) for share in probs}
    digits = dict.fromkeys(columns, by_spread(spread, [*columns.values()][2:]))
    return Table.of(pd.DataFrame(columns, index), digits, cautions(fit))


def _need_draws(fit: Any, who: str) -> None:
    if isinstance(fit, Source):
        raise TypeError(f"{who} needs a fit, but this model has no draws. Leave out empty=True.")


def fixef(fit: Draws, summary: bool, robust: bool, probs: Sequence[float]) -> Any:
    _need_draws(fit, "fixef")
    model = regression_of(fit)
    names = model.sections.get(COEFFICIENTS, [])
    cells = [cell.partition("_")[2] for x in names for cell in model.cell_names.get(x, [x])]
    parts = [fit[name].reshape(fit.num_draws, -1) for name in names]
    draws = np.hstack([np.empty((fit.num_draws, 0)), *parts])
    return _table(fit, draws, pd.Index(cells), summary, robust, probs)


def ranef(fit: Draws, summary: bool, robust: bool, probs: Sequence[float]) -> dict[str, Any]:
    _need_draws(fit, "ranef")
    blocks, found = regression_of(fit).effects.blocks.values(), {}
    for group in dict.fromkeys(each.grouping.name for each in blocks):
        own = [each for each in blocks if each.grouping.name == group]
        coefs = [effect.title for each in own for effect in each.effects]
        draws = np.hstack([fit[each.name].swapaxes(1, 2) for each in own]).reshape(
            fit.num_draws, -1
        )
        index = pd.MultiIndex.from_product([coefs, own[0].grouping.levels], names=["coef", "level"])
        found[group] = _table(fit, draws, index, summary, robust, probs)
    return found


def prior_table(model: Any) -> Table:
    return Table.of(pd.DataFrame(regression_of(model).priors.table()))
