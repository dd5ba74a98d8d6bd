"""The rows of a regression formula."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from instan.checks.effects.designs.base import Design
from instan.checks.prediction import one_outcome
from instan.checks.predictor import Predictor
from instan.errors import CheckError
from instan.formulas.brm import effects
from instan.formulas.brm.columns import Column, read_like
from instan.formulas.brm.gathering import new_frame
from instan.results.draws import Draws
from instan.results.source import Source, regression_of

Array = np.ndarray


class RegressionDesign(Design):
    """The columns are the user's own. `of` names a response, or one of its parameters."""

    def __init__(self, fit: Draws, of: str | None) -> None:
        self.model = model = regression_of(fit)
        parameters = effects.parameters_of(model)
        is_response = of is None or of in {*model.names, *model.names.values()}
        if is_response:
            name, part = one_outcome(fit, of, "outcome"), ""
            [response] = [each for each in model.responses if each.outcome.name == name]
            super().__init__(fit, name, response.outcome.title)
        elif of in parameters:
            response, part, value = parameters[of]
            twin = effects.predicting(model, response, value)
            super().__init__(fit, str(twin.outcome), of)
            self.predictor, self.is_parameter = Predictor(Source.of(twin), twin.data), True
        else:
            known = ", ".join([*(each.title for each in model.observed), *parameters])
            raise CheckError(f"The model has no response or parameter {of}. It has {known}.")
        outcome = response.outcome
        self._trials = outcome.given["trials"]["x"] if outcome.trials and is_response else None
        self._read(effects.uses_of(response.response, part))
        if self._trials:
            self.trials = self._trials.span.text
        if is_response and outcome.support.lower == 1:
            self.categories = outcome.categories

    def _read(self, uses: effects.Uses) -> None:
        fitted = self.model.fitted_columns()
        columns: dict[str, Any] = {}
        counts = self._trials.names if self._trials else ()
        for name, values in fitted.values.items():
            own: dict[str, Any] = {name: values}
            if values.ndim > 1:
                own = self._split(name, values, [self.model.frame.columns[name].headings])
            elif name in fitted.levels:
                self.levels[name] = list(fitted.levels[name])
                own = {name: pd.Categorical(values, self.levels[name])}
            elif name in uses.factors or values.dtype == bool:
                self.levels[name] = np.unique(values).tolist()
            elif (name in counts or name not in uses.predictors) and not (values % 1).any():
                self.whole.add(name)
            self.needed += own if name in uses.needed else ()
            self.predictors += own if name in uses.predictors else ()
            self.past += own if name in uses.past else ()
            columns |= own
        self.frame = pd.DataFrame(columns)
        for each in self.model.draft.numberings.values():
            made_of = tuple(name for name in dict.fromkeys(each.columns) if name in columns)
            if {*made_of} <= {*self.needed}:
                self.numberings.append(each._replace(columns=made_of))
        for index, grouping in effects.groups_of(self.model).items():
            names = dict.fromkeys(name for node in grouping.members for name in node.names)
            members = tuple(name for name in names if name in columns)
            if all(name in self.needed for name in members):
                self.groups[index] = members
            if by := grouping.given.get("by"):
                self.strata[index] = list(by.names)
            if grouping.is_multiple:
                self.shared.add(index)

    def numbers(self, name: str, values: Any) -> Array:
        return read_like(name, values, Column(np.zeros(0))).values  # which counts times in days

    def trials_in(self, frame: pd.DataFrame) -> Array:
        if not self._trials:
            return np.ones(len(frame))
        return new_frame(self.model.frame, self.data(frame)).numbers(self._trials)

    def data(self, frame: Any) -> dict[str, Any]:
        # A model may read no column, and must still learn how many rows there are.
        return super().data(frame) or {"": np.zeros(len(frame))}

    def _matrix(self, name: str, value: Any) -> Array:
        return read_like(name, value, self.model.frame.columns[name]).values
