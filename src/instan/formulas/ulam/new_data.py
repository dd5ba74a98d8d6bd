"""New data for a model of formulas, in the codes that were fitted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from instan.compiler.binding.labelling import by_number
from instan.errors import DataError
from instan.files import indexed
from instan.files.data import to_arrays
from instan.files.sources import read_values
from instan.formulas.tree import suggestion
from instan.formulas.ulam.columns import read_new_columns
from instan.formulas.ulam.expand import indexed_axes
from instan.formulas.ulam.scope import Column
from instan.formulas.ulam.simulation import repeated

if TYPE_CHECKING:
    from instan.formulas.ulam.translation import Formulas


def new_columns(model: Formulas, values: Mapping[str, Any], new_groups: bool) -> dict[str, Column]:
    """What the new data hold of the model's columns."""
    if "i" in values and "i" in model.names and "i" not in model.plan.variables:
        raise DataError(
            "`i` counts the rows from 1, and new data cannot set it. For a trend, fit a column."
        )
    given = {k: values[c.title] for k, c in model.columns.items() if c.title in values}
    new = read_new_columns(given, model.columns)
    indices = {name for names in indexed_axes(model.plan.lines).values() for name in names}
    for name, column in new.items():
        if known := model.columns[name].labels:
            _require_fitted_labels(column, known, name in indices, new_groups)
    for (name, axis), names in indexed_axes(model.plan.lines).items():
        for index in names if name in model.columns and not axis else ():
            if name in given and not _shares_row_numbers(given[name], given.get(index)):
                codes = new.get(index, model.columns.get(index))
                ordered = _in_group_order(model.columns[name].title, given[name], index, codes)
                if ordered is not given[name]:
                    new |= read_new_columns({name: ordered}, model.columns)
            if index in new and (
                whole := _by_group(model.columns[name], new.get(name), new[index])
            ):
                new[name] = whole
    return new


def _shares_row_numbers(value: Any, index: Any) -> bool:
    """Whether a column and an index come from one frame, whose own index only counts rows."""
    if not indexed.is_shuffled_count(value) or value.index.name is not None:
        return False
    return indexed.are_alike([(value, 0), (index, 0)])


def _in_group_order(title: str, value: Any, name: str, index: Column | None) -> Any:
    """A series or frame whose own index names all the groups, in the order of their codes."""
    if index is None or not index.labels:
        return by_number(title, value, name) if indexed.is_shuffled_count(value) else value
    own = indexed.labels_along(value, 0) or []
    if not set(index.labels) <= set(own) or len(set(own)) < len(own):
        return value  # it goes by position, or by row
    return indexed.aligned(title, value, 0, list(dict.fromkeys([*index.labels, *own])), name)


def _by_group(fitted: Column, given: Column | None, index: Column) -> Column | None:
    """A column with a value for each group. New data may give it for each of their rows instead."""
    if index.missing.any() or fitted.values.ndim != 1 or index.values.min(initial=1) < 1:
        return given
    codes, known = index.values.ravel().astype(int), len(fitted.values)
    count = codes.max(initial=known)
    if given is None and count > known:
        raise DataError(f"The new data lack `{fitted.title}`, which a new {index.title} needs.")
    by_row = given and given.values.size == codes.size != count
    if not given or not by_row or not known < count <= known + codes.size:
        return given
    values = np.concatenate([fitted.values, np.full(count - known, np.nan)])
    values[codes - 1] = given.values
    if (values[codes - 1] != given.values).any():
        raise DataError(f"In the new data, {fitted.title} differs within one {index.title}.")
    return replace(given, values=values)


def _require_fitted_labels(
    column: Column, known: tuple[str, ...], is_index: bool, new_groups: bool
) -> None:
    """Another coding of the same things would otherwise pass for other things."""
    some = ", ".join(map(repr, known[:6])) + ", ..." * (len(known) > 6)
    if not column.labels:
        raise DataError(
            f"{column.title} holds numbers in the new data, but was fitted on the labels {some}."
            " Give the labels."
        )
    unseen = column.values[column.values > len(known)]
    if unseen.size and not (is_index and new_groups):
        label = column.labels[int(unseen[0]) - 1]
        hint = suggestion(label, known) or f" Its labels are {some}."
        raise DataError(
            f"The new data have `{column.title}` = {label!r}, which was not fitted.{hint}"
            + " If it is a new group, pass new_groups=True." * is_index
        )


def new_inputs(model: Formulas, data: Any, new_groups: bool) -> dict[str, np.ndarray]:
    """What the new data give of the inputs of the model's program."""
    plan, titles = model.plan, [each.title for each in model.columns.values()]
    values = read_values(data, titles, partial=True)
    for title, name in model.names.items():
        if title in values and name in {each.name for each in plan.parameters}:
            raise DataError(f"{title} is a parameter. Only link and sim take values for one.")
    new = new_columns(model, values, new_groups)
    if values and not new:
        raise DataError(f"The new data have none of the columns, which are {', '.join(titles)}.")
    new, lengths = repeated(new, {name: plan.columns[name].values.shape for name in new})
    found = {name: column.values for name, column in new.items()}
    for name, column in new.items():
        if column.missing.any():
            if name != model.outcome:
                raise DataError(f"In the new data, {column.first(column.missing)}.")
            del found[name]
    # New rows have no missing values for a column to mark.
    for name, marks in plan.columns.items():
        if marks.gaps_of and len(marks.values) in lengths:
            count = lengths[len(marks.values)]
            if marks.gaps_of in (*new, model.outcome) or count != len(marks.values):
                found[name] = np.zeros(count)
    return to_arrays(found, model.program.inputs)
