"""How well a fit predicts data that it has not seen."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from instan.checks.compiled import mates_of, refuse_members
from instan.checks.criteria import Score
from instan.checks.observations import Observations
from instan.checks.prediction import in_blocks, new_offer, one_outcome
from instan.compiler.lower.prediction.plan import Question
from instan.errors import CheckError, DataError
from instan.files.labels import label
from instan.formulas.brm.ordering import RowOrder
from instan.results.draws import Draws
from instan.runs.seeds import choose_seed
from instan.statistics.criteria import log_mean_exp

if TYPE_CHECKING:
    from instan.results.display.frames import Table


class HeldOut(Observations):
    """The outcomes of new data: their `values`, and in `elpd` their log predictive densities."""

    def __init__(
        self,
        draws: Draws,
        data: Any = None,
        of: str | None = None,
        effects: str = "fitted",
        new_groups: bool = False,
        seed: int | None = None,
    ) -> None:
        name, seed = one_outcome(draws, of, "log_lik"), choose_seed(seed)
        super().__init__(draws)
        model = draws.posterior.model
        refuse_members(model, of)
        mates = mates_of(model, name)
        if data is None:
            raise DataError("holdout needs the rows that were held out, as in data=test.")
        self.source = ", ".join(map(model.title, mates))
        question = Question((name,), "log_lik", effects)
        offer = new_offer(draws, data, question, new_groups)
        total, holes = np.array(-np.inf), np.array(0)
        with np.errstate(invalid="ignore"):
            for block in in_blocks(draws, offer, question, None, seed):
                part = log_mean_exp(np.moveaxis(block, 0, -1)) + np.log(len(block))
                total, holes = np.logaddexp(total, part), holes + np.isnan(block).sum(axis=0)
        # A cell with no distribution, such as the first of a series, is no observation.
        self._cells = np.argwhere(holes < self.length)
        self.elpd = total[holes < self.length] - np.log(self.length)
        self.count, self._shape = len(self.elpd), holes.shape
        self._order = RowOrder.of(data.values() if isinstance(data, Mapping) else [data])
        if not self.count:
            raise CheckError(f"The model gives no value of {self.source} in the data a density.")
        seen = [np.asarray(offer.arrays.get(x, np.nan), float) for x in mates]
        if any(x.shape[: holes.ndim] != holes.shape for x in seen):
            seen = [np.full(holes.shape, np.nan)]
        self.values = np.hstack([x[holes < self.length].reshape(self.count, -1) for x in seen])

    def label(self, number: int) -> str:
        return label(self.source, map(int, self._cells[number]))

    def index(self) -> Any:
        if len(self._shape) > 1:
            return RowOrder().index_of(self.count)
        return self._order.index_of(self._shape[0])[self._cells[:, 0]]

    def notes(self) -> list[str]:
        impossible = np.flatnonzero(self.elpd == -np.inf)[:1].tolist()
        return [f"The model gives {self.label(k)} no chance at all." for k in impossible]


def holdout_score(points: HeldOut) -> Score:
    return Score("holdout", points, points.elpd, points.elpd)


def holdout(
    fit: Draws,
    data: Any,
    pointwise: bool = False,
    *,
    of: str | None = None,
    effects: str = "fitted",
    new_groups: bool = False,
    seed: int | None = None,
) -> Table:
    """The deviance of the outcomes in `data`, which the fit has not seen. See also `predict`."""
    table = holdout_score(HeldOut(fit, data, of, effects, new_groups, seed)).table(pointwise)
    return table.drop(columns="penalty")
