"""The rows that effects are worked out on: the fitted ones, a user's, or a grid."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from instan.checks.effects.designs import Design, design_of, no_column
from instan.checks.prediction import EFFECTS, check_choice
from instan.checks.predictor import NOTHING_NEW
from instan.compiler.binding.offers import Offer
from instan.compiler.lower.prediction.plan import Question
from instan.errors import DataError, warn
from instan.files.categories import as_label
from instan.files.sources import read_values
from instan.formulas.brm.draft import Numbering
from instan.formulas.brm.ordering import RowOrder
from instan.formulas.tree import suggestion
from instan.results.draws import Draws

Array = np.ndarray
Setting = Mapping[str, Any]  # for some columns, one value or a value for each row

_MOST_ROWS = 10_000_000  # of a grid


@dataclass(frozen=True)
class Rows:
    """A `frame`, and the `others` of the inputs that came with it.

    The varying effects of a grouping column that the frame lacks stand for their population.
    """

    design: Design
    frame: pd.DataFrame
    others: Mapping[str, Any] = field(default_factory=dict)
    effects: str = "fitted"
    new_groups: bool = False
    are_fitted: bool = False
    order: RowOrder | None = RowOrder()  # None stands for the fit's own
    # Rows that are numbered first, so that a new group or point has one number in every setting.
    ahead: tuple[tuple[Numbering, pd.DataFrame], ...] = ()

    @classmethod
    def of(cls, design: Design, newdata: Any, effects: str, new_groups: bool) -> Rows:
        check_choice("effects", effects, EFFECTS)
        if newdata is None:
            return cls(design, design.frame, {}, effects, new_groups, are_fitted=True, order=None)
        values = read_values(newdata, design.needed, partial=True)
        columns, others = design.columns_of(values)
        order = RowOrder.of(
            (x for name, x in columns.items() if name in design.frame), values.from_file
        )
        frame = _as_frame({name: order.matched(name, x) for name, x in columns.items()}, design)
        rows = cls(design, frame, others, effects, new_groups, order=order)
        strays = {str(x).casefold(): x for x in columns if x not in design.frame}
        for name in rows.unset({}) if effects == "fitted" else ():
            if slip := strays.get(name.casefold()):
                warn(f"newdata has {slip} but no {name}, so its rows are in no fitted group.")
        return rows

    def __len__(self) -> int:
        return len(self.frame)

    def part(self, which: slice) -> Rows:
        return replace(self, frame=self.frame.iloc[which], are_fitted=False)

    def column(self, name: str) -> pd.Series:
        if name not in self.frame:
            raise no_column(name, self.frame, "The model has" if self.are_fitted else "newdata has")
        return self.frame[name]

    def pooled(self, setting: Setting) -> dict[str, tuple[str, ...]]:
        """Those of the design's `groups` for which some column is not given."""
        given = {*self.frame, *setting}
        return {k: names for k, names in self.design.groups.items() if not given >= {*names}}

    def unset(self, setting: Setting) -> list[str]:
        """The grouping columns that are not given."""
        design, given = self.design, {*self.frame, *setting}
        return [x for x in design.needed if design.only_groups(x) and x not in given]

    def question(self, kind: str, setting: Setting) -> Question:
        question = Question((self.design.outcome,), kind, self.effects, same_rows=self.are_fitted)
        if self.effects != "fitted" or not (pooled := self.pooled(setting)):
            return question
        kept = tuple(index for index in self.design.groups if index not in pooled)
        effects = "population" if kind == "mean" else "new"
        return question._replace(effects=effects, kept=kept, varying=self.design.varying)

    def together(self, settings: Sequence[Setting]) -> Rows:
        """These rows, with the new groups and points of all the settings drawn jointly."""
        ahead = []
        for each in self.design.numberings:
            if frames := [self._with(x) for x in settings if x.keys() & each.columns]:
                distinct = [frame.drop_duplicates(each.columns) for frame in frames]
                ahead.append((each, pd.concat(distinct).drop_duplicates(each.columns)))
        return replace(self, ahead=tuple(ahead))

    def offer(self, setting: Setting, kind: str) -> Offer:
        """The program's inputs for these rows, with some columns set."""
        if self.are_fitted and not setting:
            return NOTHING_NEW
        offer = self._offer(frame := self._with(setting), kind)
        arrays, faults = dict(offer.arrays), dict(offer.faults)
        for each, first in self.ahead:
            if setting.keys() & each.columns and not offer.faults.keys() & each.indices:
                both = self._offer(pd.concat([first, frame], ignore_index=True), kind)
                for name in (*each.indices, *each.others):
                    if name in both.faults:
                        faults.setdefault(name, both.faults[name])
                    else:
                        value = both.arrays[name]
                        arrays[name] = value[len(first) :] if name in each.indices else value
        means = self.design.group_means(self.pooled(setting))
        return offer._replace(arrays={**means, **arrays}, faults=faults)

    def _with(self, setting: Setting) -> pd.DataFrame:
        design, frame = self.design, self.frame.assign(**setting)
        for index, names in self.pooled(setting).items():
            named = [x for x in names if x in frame and design.only_groups(x)]
            if named and index in design.shared:
                lacking = ", ".join(x for x in names if x not in frame)
                raise DataError(
                    f"{named[0]} is given, but not {lacking}, with which it shares its varying"
                    " effects. Give all the members, or none for typical ones."
                )
        frame = frame.assign(**design.stand_ins(frame, self.unset(setting)))
        for name in design.needed:
            if name not in frame:
                raise DataError(
                    f"newdata has no column {name}.{suggestion(name, map(str, frame))}"
                    " instan.datagrid(fit, ...) holds other columns at typical values."
                )
        # Other columns could only be in the way. And an outcome that the model adjusts for, as
        # a series does for its past, would take back a part of each change in a predictor.
        return frame[[x for x in frame if x in design.needed or x in design.past and not setting]]

    def _offer(self, frame: pd.DataFrame, kind: str) -> Offer:
        question = Question((self.design.outcome,), kind, self.effects, same_rows=self.are_fitted)
        unseen = self.new_groups or self.effects != "fitted"
        return self.design.offer(frame, self.others, question, unseen)


def _as_frame(columns: dict[str, Any], design: Design) -> pd.DataFrame:
    """Single values are repeated. What is no column, and is not the model's, is passed over."""
    lengths = {k: len(x) for k, x in columns.items() if np.ndim(x) == 1 and len(x) != 1}
    own = {name: size for name, size in lengths.items() if name in design.frame}
    first, length = next(iter((own or lengths).items()), ("", 1))
    if not length:
        raise DataError("newdata has no rows.")
    found = {}
    for name, value in columns.items():
        if np.ndim(value) <= 1 and lengths.get(name, length) == length:
            series = pd.Series(value.array if isinstance(value, pd.Series) else _listed(value))
            found[name] = series.repeat(length // len(series)).reset_index(drop=True)
        elif name in design.frame:
            raise DataError(
                f"In newdata, {name} has the shape {np.shape(value)}. It needs one value, or one"
                f" for each of the {length:,} rows{f' of {first}' * bool(first)}."
            )
    frame = pd.DataFrame(found, index=range(length))
    for name in design.levels.keys() & found.keys():
        # So that groups come in the order of the fitted levels.
        is_known = frame[name].isin(design.levels[name]).all()
        if is_known and isinstance(design.frame[name].dtype, pd.CategoricalDtype):
            frame[name] = pd.Categorical(frame[name].to_numpy(), design.levels[name])
    return frame


def _listed(value: Any) -> Any:
    if isinstance(value, np.ndarray | pd.Categorical) and value.ndim:
        return value
    if np.ndim(value) or isinstance(value, range):
        return list(value)
    return _objects(np.ravel(value)).tolist()


def _objects(values: Any) -> Array:
    """Flat. NumPy alone would make integers of times in nanoseconds."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "mM":
        return pd.Series(values.ravel()).to_numpy(object)
    return np.asarray(values, object).ravel()


def datagrid(
    fit: Draws, values: Setting | None = None, /, *, of: str | None = None, **more: Any
) -> pd.DataFrame:
    """A row for each combination of some columns' values, with the other predictors held.

    A column takes a value, several, a function of the fitted column, or None for all its levels.
    Grouping columns are left out unless they are named, which stands for a typical group.
    """
    return grid(design_of(fit, of), {**(values or {}), **more})


def grid(design: Design, values: Setting) -> pd.DataFrame:
    chosen = {name: values_of(design, name, value) for name, value in values.items()}
    if (count := math.prod(map(len, chosen.values()))) > _MOST_ROWS:
        raise DataError(f"The grid would have {count:,} rows. Give fewer values.")
    frame = pd.DataFrame(list(itertools.product(*chosen.values())), columns=list(chosen))
    held = [x for x in design.needed if x not in chosen and not design.only_groups(x)]
    return frame.assign(**{name: design.typical(name) for name in held})


def values_of(design: Design, name: str, value: Any) -> list[Any]:
    """What a user's value for a column stands for."""
    column = design.column(name).dropna()
    if value is None:
        value = design.levels.get(name) or np.unique(column)
    found = _objects(_listed(value(column) if callable(value) else value))
    if not found.size:
        raise DataError(f"{name} is given no values.")
    are_labels = isinstance(column.dtype, pd.CategoricalDtype)
    return [as_label(x) if are_labels else x for x in found.tolist()]
