"""A table of estimates that keeps the draws behind its rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from instan.errors import CheckError
from instan.results.display.digits import by_spread, is_constant, significant
from instan.results.display.frames import Table
from instan.results.quantities.summaries import tails_of

Array = np.ndarray

COLUMNS = ("estimate", "sd", "conf_low", "conf_high")


def summarised(draws: Array, prob: float) -> Array:
    """For each column of draws, a row with the median, the sd and a central interval."""
    ordered = np.array(draws.T, float, order="C")
    ordered.sort()  # which is faster than finding three quantiles
    places = np.array([0.5, *tails_of(prob)]) * (len(draws) - 1)
    below, above = ordered[:, places.astype(int)], ordered[:, np.ceil(places).astype(int)]
    with np.errstate(all="ignore"):
        quantiles = np.where(below == above, below, below + places % 1 * (above - below))
        sd = ordered.std(axis=1, ddof=int(len(draws) > 1))
    quantiles[np.isnan(ordered[:, -1])] = np.nan
    return np.insert(quantiles, 1, sd, axis=1)


class Drawn(Table):
    """A table whose `draws` follow its rows through selection and sorting."""

    _metadata = [*Table._metadata, "_draws"]
    _draws: Any = None

    def keeping(self, draws: Array | None) -> Self:
        self._draws = draws
        return self

    @property
    def draws(self) -> Array:
        """Of shape (draws, rows)."""
        if self._draws is None:
            raise CheckError(
                "This table has too many rows to keep their draws, or was made from other tables."
                " Ask for fewer, as with draws=200, or average the rows with by."
            )
        shared = [x for x in self._decimals if x in self]
        places = self._places(shared)
        made, now = self._rounds[shared].to_numpy(float)[places], self[shared].to_numpy(float)
        if not shared or not np.array_equal(made, now, equal_nan=True):
            raise CheckError("The table's index or estimates have changed. Take its draws first.")
        return self._draws[:, places]


class Estimates(Drawn):
    """A row for each quantity: the keys that name it, its median, its sd and an interval."""

    _metadata = [*Drawn._metadata, "prob"]
    prob = 0.95  # of the intervals

    @classmethod
    def beside(
        cls,
        keys: pd.DataFrame,
        summary: Array,
        prob: float,
        draws: Array | None,
        notes: Sequence[str],
        index: pd.Index | None = None,
    ) -> Self:
        """`keys` say what each row of the `summary` is of. By default, rows count from 1."""
        frame = keys.rename(columns={name: f"{name}_" for name in COLUMNS})
        frame = frame.assign(**dict(zip(COLUMNS, summary.T, strict=True)))
        frame.index = pd.RangeIndex(1, len(frame) + 1) if index is None else index
        sd = np.where(is_constant(summary[:, 0], summary[:, 1]), np.nan, summary[:, 1])
        decimals = dict.fromkeys(COLUMNS, by_spread(sd, summary[:, 2:].T))
        table = cls.of(frame, decimals | {"sd": significant(sd, 2)}, notes)
        table.prob = prob
        return table.keeping(draws)

    def labels(self) -> list[str]:
        """Each row's keys, without those that all rows share."""
        keys = self.shown().drop(columns=list(COLUMNS), errors="ignore")
        keys = keys.loc[:, keys.nunique() > 1] if (keys.nunique() > 1).any() else keys.iloc[:, :2]
        names = ["" if name in ("term", "contrast") else f"{name} " for name in keys]
        return [", ".join(map(str.__add__, names, row)) for row in keys.to_numpy()]

    def tidy(self) -> pd.DataFrame:
        """A long frame, with a row for each draw of each row."""
        draws = self.draws
        keys = pd.DataFrame(self).drop(columns=list(COLUMNS), errors="ignore")
        long = keys.iloc[np.tile(np.arange(len(keys)), len(draws))].reset_index(drop=True)
        numbers = np.repeat(np.arange(1, len(draws) + 1), len(keys))
        return long.assign(draw__=numbers, draw=draws.ravel())
