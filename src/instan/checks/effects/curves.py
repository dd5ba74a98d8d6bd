"""An outcome along one predictor, at some values of others, with the rest held."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from instan.checks.effects.contrasts import Quantity
from instan.checks.effects.designs import Design
from instan.checks.effects.evaluation import Evaluation
from instan.checks.effects.rows import Rows, Setting, grid, values_of
from instan.errors import DataError

Array = np.ndarray

_POINTS, _DRAWS = 60, 4000
_FEW = 5  # values of a number, which then each get a curve


class Curves:
    """One for each of the `cells`, which are the combinations of the values of the `splits`.

    `at` sets the values of any column. Binomial outcomes are divided by their trials.
    """

    def __init__(self, design: Design, x: str, splits: Sequence[str], at: Setting) -> None:
        self.design, self.x, self.splits = design, x, list(splits)
        if len({x, *splits}) <= len(splits):
            raise DataError(f"{', '.join([x, *splits])} must be different columns.")
        self.is_discrete = x in design.levels or design.is_binary(x)
        given = {name: values_of(design, name, value) for name, value in at.items()}
        self.values = {name: given.pop(name, []) or self._few(name) for name in splits}
        self.along = given.pop(x, []) or self._many(x)
        for name, values in given.items():
            if len(values) > 1:
                raise DataError(f'at gives {name} several values. For those, pass by="{name}".')
        self.cells = list(itertools.product(*self.values.values()))
        # Between the fitted values of x there are no groups, if those are its groups too.
        is_group = not self.is_discrete and any(x in names for names in design.groups.values())
        frame = grid(design, {**self.values, x: self.along, **given})
        self.rows = Rows(design, frame, effects="population" if is_group else "fitted")
        self.held = {k: v.iloc[0] for k, v in self.rows.frame.items() if k not in (x, *splits, *at)}

    def _many(self, name: str) -> list[Any]:
        column = self.design.column(name).dropna()
        if self.is_discrete:
            return values_of(self.design, name, None)
        points = np.linspace(column.min(), column.max(), _POINTS)
        return np.unique(points.round() if name in self.design.whole else points).tolist()

    def _few(self, name: str) -> list[Any]:
        """A column's levels, or else its mean and one sd to each side, within its range."""
        column = self.design.column(name).dropna()
        if name in self.design.levels or column.nunique() <= _FEW:
            return values_of(self.design, name, None)
        three = self.design.typical(name) + column.std() * np.array([-1, 0, 1])
        three = np.clip(three, column.min(), column.max())
        return np.unique(three.round() if name in self.design.whole else three).tolist()

    def draws(self, kind: str, scores: Any = None) -> Array:
        """Of shape (draws, cells, values of x, categories)."""
        quantity, count = Quantity({}, ({},)), self.design.fit.num_draws
        count = _DRAWS if kind == "outcome" else min(count, _DRAWS)
        windows = Evaluation(self.rows, [quantity], kind, count, 0, scores).windows(quantity)
        values = np.hstack(list(windows)) / self.design.trials_in(self.rows.frame)[:, None]
        return values.reshape(count, len(self.cells), len(self.along), -1)

    def places(self, values: Any) -> Array:
        """Where values of x lie on its axis."""
        if self.is_discrete:
            return _positions(values, self.along)
        return self.design.numbers(self.x, values)

    def fitted_in(self, cell: Sequence[Any]) -> Array:
        """Which fitted rows belong to a cell. Of a number's values, a row has the nearest."""
        chosen = np.ones(len(self.design.frame), bool)
        for (name, values), value in zip(self.values.items(), cell, strict=True):
            column = self.design.frame[name]
            if name in self.design.levels:
                chosen &= _positions(column, values) == values.index(value)
            else:
                gaps = np.abs(column.to_numpy(float)[:, None] - values)
                chosen &= gaps.argmin(axis=1) == values.index(value)
        return chosen


def _positions(values: Any, among: list[Any]) -> Array:
    places = {value: k for k, value in enumerate(among)}
    return pd.Series(np.asarray(values, object)).map(places).to_numpy(float)
