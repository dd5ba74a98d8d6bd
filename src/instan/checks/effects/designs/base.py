"""What effects need to know of a fit's rows, whichever language the model was written in."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from instan.checks.new_data import read_new
from instan.checks.prediction import predictions
from instan.checks.predictor import NOTHING_NEW, predictor_of
from instan.compiler.binding.offers import Offer
from instan.compiler.lower.prediction.plan import Question
from instan.errors import DataError
from instan.files.categories import as_label
from instan.formulas.brm.draft import Numbering
from instan.formulas.tree import suggestion
from instan.results.draws import Draws

Array = np.ndarray


class Design:
    """The fitted rows of one `outcome` as a `frame`, in which a matrix has columns such as X[2]."""

    frame: pd.DataFrame

    def __init__(self, fit: Draws, outcome: str, title: str) -> None:
        self.fit, self.outcome, self.title = fit, outcome, title
        self.predictor = predictor_of(fit.posterior)
        self.is_parameter = False  # whether the outcome only stands for one, such as sigma
        self.needed: list[str] = []  # the columns that a prediction reads
        self.predictors: list[str] = []  # those of them whose effects are of interest
        self.past: list[str] = []  # outcomes that are read if they are given
        self.levels: dict[str, list[Any]] = {}  # of the columns that hold categories
        self.whole: set[str] = set()  # the columns that take only integers
        self.jumpy: set[str] = set()  # the data that the priors of discrete parameters read
        # For each index in the program that picks varying effects, the columns that make it.
        self.groups: dict[str, tuple[str, ...]] = {}
        self.strata: dict[str, list[str]] = {}  # for those indices, the columns that set their sd
        self.shared: set[str] = set()  # those whose columns all name members of one set of groups
        self.numberings: list[Numbering] = []
        self.varying: tuple[str, ...] = ()  # the parameters that are such effects
        self.trials: str | float | None = None  # the column that counts them, or their number
        self.categories: Sequence[Any] = ()  # the outcome's labels
        self._matrices: dict[str, tuple[list[str], tuple[int, ...]]] = {}

    def column(self, name: str) -> pd.Series:
        if not isinstance(name, str) or name not in self.frame:
            raise no_column(name, self.frame.columns, "The model has")
        return self.frame[name]

    def numbers(self, name: str, values: Any) -> Array:
        """Values for a column of numbers, in the units that were fitted."""
        return np.asarray(values, float)

    def is_binary(self, name: str) -> bool:
        return name not in self.levels and set(self.column(name).dropna().unique()) == {0, 1}

    def only_groups(self, name: str) -> bool:
        """Whether a column does nothing but pick varying effects."""
        return name not in self.predictors and any(name in x for x in self.groups.values())

    def typical(self, name: str) -> Any:
        """A column's mean; or its commonest value, if a mean could not be one of its values."""
        values = self.column(name).dropna()
        in_matrix = any(name in names for names, _ in self._matrices.values())
        if name in self.levels or name == self.trials or (values.nunique() <= 2 and not in_matrix):
            return values.mode().iloc[0]
        mean = values.mean()
        return round(mean) if name in self.whole else mean * (abs(mean) > 1e-9 * values.std())

    def trials_in(self, frame: pd.DataFrame) -> Array:
        count = frame[self.trials] if isinstance(self.trials, str) else self.trials or 1
        return np.ones(len(frame)) * np.asarray(count, float)

    def observed(self) -> Array:
        """The fitted rows' outcomes, on the scale of their predictions, over their trials."""
        question = Question((self.outcome,), "observed")
        [values] = predictions(self.fit, NOTHING_NEW, question, 1, 0)[self.outcome]
        with np.errstate(all="ignore"):
            return values / self.trials_in(self.frame)

    def stand_ins(self, frame: pd.DataFrame, unset: list[str]) -> dict[str, Array]:
        """Labels for columns that do not matter, which with the rest make fitted groups."""
        crossed = [k for k, names in self.groups.items() if not set(names).isdisjoint(unset)]
        tied = {name for k in crossed for name in (*self.groups[k], *self.strata.get(k, ()))}
        given = sorted(tied.intersection(frame) - {*unset})
        rows = np.zeros(len(frame), int)
        if given:
            firsts = self.frame[given].drop_duplicates()
            known, asked = (
                pd.MultiIndex.from_frame(x[given].astype(object).map(as_label))
                for x in (firsts, frame)
            )
            rows = firsts.index.to_numpy()[known.get_indexer(asked)]
        return {name: self.frame[name].to_numpy()[rows] for name in unset}

    def group_means(self, pooled: Collection[str]) -> dict[str, Array]:
        """The inputs with a value for each group of these indices, with all at a typical one."""
        return {}

    def is_input(self, name: str) -> bool:
        """Whether new data may set it, though it is no column."""
        return False

    def columns_of(self, values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """New values as columns of a frame, and those that are inputs but do not go by row."""
        columns, others = dict[str, Any](), {}
        for name in values:
            value = values[name]
            if name in self._matrices:
                matrix, names = self._matrix(name, value), self._matrices[name][0]
                if matrix[:1].size != len(names):
                    raise DataError(f"{name} needs a row for each case, of {len(names)} values.")
                columns |= zip(names, matrix.reshape(len(matrix), -1).T, strict=True)
            elif name not in self.frame and self.is_input(name):
                others[name] = value
            else:
                columns[name] = value
        return columns, others

    def data(self, frame: Any) -> dict[str, Any]:
        """The reverse of `columns_of`."""
        found = {name: np.asarray(frame[name]) for name in self.frame if name in frame}
        for title, (names, shape) in self._matrices.items():
            parts = [found.pop(name) for name in names if name in found]
            if len(parts) == len(names):
                found[title] = np.column_stack(parts).reshape(-1, *shape)
        return found

    def offer(
        self, frame: pd.DataFrame, others: Mapping[str, Any], question: Question, new_groups: bool
    ) -> Offer:
        return read_new(self.fit.posterior, {**self.data(frame), **others}, new_groups, question)

    def _matrix(self, name: str, value: Any) -> Array:
        """New values of one, with its columns in the fitted order."""
        posterior = self.fit.posterior
        offer = read_new(posterior, {name: value}, False, Question((self.outcome,), "mean"))
        return offer.arrays[posterior.model.spelt(name)]

    def _split(self, title: str, values: Array, axes: Sequence[Any]) -> dict[str, Array]:
        shape = values.shape[1:]
        along = [x or range(1, n + 1) for x, n in zip(axes or [None] * 9, shape, strict=False)]
        names = [
            f"{title}[{','.join(str(x[k]) for x, k in zip(along, index, strict=True))}]"
            for index in np.ndindex(shape)
        ]
        self._matrices[title] = names, shape
        return dict(zip(names, values.reshape(len(values), -1).T, strict=True))


def no_column(name: Any, known: Collection[str], whose: str) -> DataError:
    names = list(map(str, known))
    hint = suggestion(str(name), names) or f" The columns are {', '.join(names[:30]) or 'none'}."
    return DataError(f"{whose} no column {name}.{hint}")
