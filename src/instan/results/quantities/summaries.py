"""Summaries of variables and expressions, and probabilities, each with its Monte Carlo error."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from instan.errors import warn
from instan.files.layout import Layout, columns_of, side_by_side
from instan.results.display.digits import Digits, decimals_of, place, rounded, significant
from instan.results.draws import Draws, as_list
from instan.results.quantities.expressions import ExpressionError, shaped_like
from instan.results.trust import cautions
from instan.statistics.convergence import Summary, summarize

if TYPE_CHECKING:
    from instan.results.display.frames import Table

Array = np.ndarray


def tails_of(prob: float) -> tuple[float, float]:
    """The probabilities below the ends of a central interval."""
    if not 0 < prob < 1:
        raise ValueError(f"prob must lie between 0 and 1, not {prob}.")
    return (1 - prob) / 2, (1 + prob) / 2


def summary(
    draws: Draws,
    of: str | Sequence[str] | None,
    percentiles: Sequence[float],
    prob: float | None,
    digits: Digits,
    sig_figs: int | None,
    mcse: bool = False,
) -> Table:
    import pandas as pd

    from instan.results.display.frames import Table

    if prob is not None:
        low, high = (round(100 * tail, 10) for tail in tails_of(prob))
        percentiles = low, 50, high
    if not all(0 <= percentile <= 100 for percentile in percentiles):
        raise ValueError(f"percentiles must lie between 0 and 100, not {percentiles}.")
    if 0 < max(percentiles, default=0) <= 1:
        meant = ", ".join(f"{100 * each:g}" for each in percentiles)
        warn(f"percentiles run from 0 to 100, and these are all at most 1%. Did you mean {meant}?")
    if of is None:
        parts = [cells_of(draws, "lp__")] if "lp__" in draws.method.statistics else []
        parts.append((draws.values, draws.layout.labels()))
    else:
        parts = [cells_of(draws, text) for text in as_list(of)]
    if not parts:
        raise ValueError("Name at least one variable or expression.")

    probabilities = tuple(percentile / 100 for percentile in percentiles)
    usual = probabilities == (0.05, 0.5, 0.95)  # which the verdict needs too
    summaries = [
        draws.estimates if usual and values is draws.values else summarize(values, probabilities)
        for values, _ in parts
    ]
    found = Summary(*(np.concatenate(x, axis=-1) for x in zip(*summaries, strict=True)))
    names = ["Mean", "MCSE", "StdDev", *(f"{p:g}%" for p in percentiles)]
    columns = dict(zip(names, [*found[:3], *found.quantiles], strict=True))
    *moments, quantiles = decimals_of(found, digits)
    decimals = dict(zip(names, [*moments, *quantiles], strict=True))
    errors = [f"MCSE_q{p:g}" for p in percentiles] if mcse else []
    for name, row in zip(errors, found.quantile_mcse, strict=False):
        columns[name] = row
        decimals[name] = digits if isinstance(digits, int) else significant(row, 1)
    if sig_figs is not None:
        decimals = {name: sig_figs - 1 - place(np.abs(row)) for name, row in columns.items()}
    checks = {"ESS_bulk": found.ess_bulk, "ESS_tail": found.ess_tail, "R_hat": found.r_hat}
    columns |= {name: found.unless_constant(row) for name, row in checks.items()}
    frame = pd.DataFrame(columns, index=[name for _, labels in parts for name in labels])
    table = Table.of(frame, {**decimals, "ESS_bulk": 0, "ESS_tail": 0, "R_hat": 2}, cautions(draws))
    return table.drop(columns=["MCSE", *errors, *checks]) if draws.method.is_pooled else table


def cells_of(draws: Draws, text: str) -> tuple[Array, list[str]]:
    """Draws of shape (chains, draws, cells), and a label for each cell."""
    layout = draws.layout
    owned = [each for each in layout.variables if text in (each.name, each.name.split(".")[0])]
    if owned:
        columns = [column for each in owned for column in columns_of(each)]
        return draws.values[:, :, columns], [layout.label(column) for column in columns]
    values = draws[text]
    name = text if values.ndim == 1 or text.isidentifier() else f"({text})"
    shape = values.shape[1:]
    own = {name: layout.axis_labels.get(shaped_like(layout, text, shape), ())}
    labels = Layout(side_by_side([(name, "", shape, float)]), own).labels()
    return values.reshape(draws.chains, draws.num_draws_sampling, len(labels)), labels


def chance_decimals(chance: float, mcse: float) -> Array:
    """Those that its MCSE supports; but rounding must not make what happened look impossible."""
    rare = np.float64(min(chance, 1 - chance))
    return np.fmax(significant(np.float64(mcse), 0), significant(rare, 1))


class Probability(float):
    """A share of draws. It prints with the digits that its `mcse` supports."""

    event: str
    mcse: float
    draws: int
    notes: Sequence[str] = ()

    @property
    def value(self) -> float:
        return float(self)

    @property
    def digits(self) -> str:
        return rounded(self, chance_decimals(self, self.mcse))

    def __repr__(self) -> str:
        return "\n".join([self._statement(), *self.notes])

    def _statement(self) -> str:
        if self in (0, 1):
            held = "all" if self else "none"
            return f"P({self.event}) = {self:.0f}: it holds in {held} of {self.draws:,} draws"
        error = rounded(self.mcse, significant(np.float64(self.mcse), 1))
        return f"P({self.event}) = {self.digits} (MCSE {error})"

    __str__ = __repr__


def probability(draws: Draws, event: str) -> Probability:
    if not isinstance(event, str):
        raise TypeError('Give the test as text, such as "beta < 0". Of an array, take the mean.')
    holds = draws.evaluate(event)
    if holes := np.count_nonzero(np.isnan(holds)):
        raise ExpressionError(f"`{event}` reads NaN in {holes:,} draws.")
    if holds.ndim > 1 or not np.isin(holds, (0, 1)).all():
        raise ExpressionError(
            f"`{event}` is not one test, such as `beta < 0`. For a test of each cell of a"
            " container, use summary."
        )
    found = summarize(holds.reshape(draws.chains, -1, 1), ())
    result = Probability(found.mean[0])
    result.event, result.mcse, result.draws = event, float(found.mcse[0]), len(holds)
    result.notes = cautions(draws)
    return result
