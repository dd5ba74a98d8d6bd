"""New data for a model of formulas, in the codes that were fitted."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from instan.compiler.binding.labelling import by_number
from instan.compiler.binding.offers import Offer
from instan.compiler.stan.diagnostics import closest
from instan.errors import DataError, warn
from instan.files import indexed
from instan.files.data import to_arrays
from instan.files.labels import some
from instan.files.sources import Values, read_values
from instan.formulas.tree import suggestion
from instan.formulas.ulam.columns import numbers, read_new_columns
from instan.formulas.ulam.expand import indexed_axes
from instan.formulas.ulam.scope import Column

if TYPE_CHECKING:
    from instan.formulas.ulam.translation import Formulas


def _new_columns(model: Formulas, values: Values, new_groups: bool) -> dict[str, Column]:
    """What the new data hold of the model's columns."""
    if "i" in values and "i" in model.names and "i" not in model.plan.variables:
        raise DataError(
            "`i` counts the rows from 1, and new data cannot set it. For a trend, fit a column."
        )
    given = {k: values[c.title] for k, c in model.columns.items() if c.title in values}
    new = read_new_columns(given, model.columns)
    by_group = {name for name, _ in indexed_axes(model.plan.lines)}
    indexed.warn_if_reordered({new[k].title: x for k, x in given.items() if k not in by_group})
    indices = {name for names in indexed_axes(model.plan.lines).values() for name in names}
    for name, column in new.items():
        if known := model.columns[name].labels:
            _require_fitted_labels(column, known, name in indices, new_groups)
    for (name, axis), names in indexed_axes(model.plan.lines).items():
        for index in names if name in model.columns and not axis else ():
            fitted, codes = model.columns[name], new.get(index, model.columns.get(index))
            is_beside = index in new and indexed.share_rows(values, fitted.title, new[index].title)
            ordered = _in_group_order(fitted.title, given.get(name), index, codes, is_beside)
            if ordered is not None:
                new |= read_new_columns({name: ordered}, model.columns)
            elif index in new:
                # An index as long as what it picks from may well pick rows.
                picks_rows = fitted.values.shape == model.columns[index].values.shape
                if whole := _by_group(fitted, new.get(name), new[index], is_beside, picks_rows):
                    new[name] = whole
    return new


def _in_group_order(
    title: str, value: Any, name: str, index: Column | None, is_beside: bool
) -> Any:
    """A series or frame whose own index names all the groups, in the order of their codes."""
    if is_beside and not indexed.has_text(value, 0):
        return None  # its frame's index only counts rows
    if index is None or not index.labels:
        return by_number(title, value, name) if indexed.is_shuffled_count(value) else None
    own = indexed.labels_along(value, 0) or []
    if not set(index.labels) <= set(own) or len(set(own)) < len(own):
        return None  # it goes by position, or by row
    return indexed.aligned(title, value, 0, list(dict.fromkeys([*index.labels, *own])), name)


def _by_group(
    fitted: Column, given: Column | None, index: Column, is_beside: bool, picks_rows: bool
) -> Column | None:
    """A column with a value for each group. New data may give it for each of their rows instead,
    as they do if it `is_beside` the index in a frame.
    """
    if index.missing.any() or fitted.values.ndim != 1 or index.values.min(initial=1) < 1:
        return given
    codes, known = index.values.ravel().astype(int), len(fitted.values)
    count = codes.max(initial=known)
    if given is None and count > known:
        raise DataError(f"The new data lack `{fitted.title}`, which a new {index.title} needs.")
    if not given or given.values.size != codes.size or count > known + codes.size:
        return given
    if picks_rows and (count == known or codes.size == count):
        return given
    if codes.size == count and not is_beside:
        if (given.values.ravel()[codes - 1] != given.values.ravel()).any():
            warn(
                f"The new `{fitted.title}` is taken in the order of the groups, and not row by row"
                f" with `{index.title}`. For that, put both in one frame."
            )
        return given
    values = np.concatenate([fitted.values, np.full(count - known, np.nan)])
    values[codes - 1] = given.values
    if (values[codes - 1] != given.values).any():
        raise DataError(f"In the new data, {fitted.title} differs within one {index.title}.")
    return replace(given, values=values)


def _require_fitted_labels(
    column: Column, known: tuple[str, ...], is_index: bool, new_groups: bool
) -> None:
    unseen = column.values[column.values > len(known)]
    if column.labels and unseen.size and not (is_index and new_groups):
        label = column.labels[int(unseen[0]) - 1]
        hint = suggestion(label, known) or f" Its labels are {some(known)}."
        raise DataError(
            f"The new data have `{column.title}` = {label!r}, which was not fitted.{hint}"
            + " If it is a new group, pass new_groups=True." * is_index
        )


def new_inputs(
    model: Formulas,
    data: Any,
    new_groups: bool,
    sets_latents: bool = False,
    drawn: Container[str] = (),
) -> Offer:
    """What new data give of the program's inputs and, if allowed, of parameters that go by row.

    The `drawn` columns will be simulated, and so have no missing values.
    """
    plan, titles = model.plan, [each.title for each in model.columns.values()]
    values = read_values(data, titles, partial=True)
    new = _new_columns(model, values, new_groups)
    shapes = {name: plan.columns[name].values.shape for name in new}
    parameters = {x.name: tuple(size.value for size in x.shape) for x in plan.parameters}
    for title, name in model.names.items():
        if title in values and name in parameters:
            if not sets_latents:
                raise DataError(f"{title} is a parameter. Only link and sim take values for one.")
            if not plan.rows or parameters[name] != (plan.rows.value,):
                raise DataError(
                    f"{title} is a parameter, and does not go by row. Set it in replace=."
                )
            new[name], shapes[name] = Column(title, numbers(title, values[title])), parameters[name]
    if values and not new:
        raise DataError(f"The new data have none of the columns, which are {', '.join(titles)}.")
    new, lengths = _repeated(new, shapes)
    gaps = {k: f"In the new data, {x.first(x.missing)}." for k, x in new.items() if x.missing.any()}
    found = {name: column.values for name, column in new.items() if name not in gaps}
    latents = {name: found[name] for name in found if name in parameters}
    if plan.rows and plan.rows.value in lengths and not plan.rows.column:
        found[plan.rows.text] = np.array(lengths[plan.rows.value])
    for column, imputed, places in plan.gaps:
        if column in gaps:
            gaps[column] += (
                " Only the fitted rows have imputed values: for those, give no new data."
            )
        fitted = len(plan.columns[places].values)
        count = lengths.get(fitted, fitted)
        is_given = column in new or (column == model.outcome and fitted in lengths)
        if is_given or column in drawn or count != fitted:
            # New rows have no missing values, so nothing that was imputed bears on them.
            found[places] = np.zeros(count)
            latents |= dict.fromkeys(imputed, np.array(np.nan))
    for title in (x for x in values if model.names.get(x) in model.derived):
        if title not in model.values:
            warn(f"The model computes {title}, and ignores the new one. `replace=` would set it.")
    unknown = [str(name) for name in values if name not in model.names]
    _warn_of_slips(model, new, unknown)
    return Offer(
        to_arrays(found, model.program.inputs), unknown, gaps, latents, hints=values.index_hints
    )


def _warn_of_slips(model: Formulas, given: Container[str], unknown: Sequence[str]) -> None:
    """What does not go by row keeps its fitted value, which would hide a slip in its name."""
    rows = (model.plan.rows.value,) if model.plan.rows else None
    kept = [
        x.title for k, x in model.columns.items() if k not in given and x.values.shape[:1] != rows
    ]
    for name in unknown if kept else ():
        if name not in model.values and (near := closest(name, kept, cutoff=0.75)):
            warn(
                f"The new data have `{name}`, which the model has not, so `{near}` keeps its fitted"
                " value. To change that, spell them alike."
            )


def _repeated(
    new: Mapping[str, Column], old: Mapping[str, tuple[int, ...]]
) -> tuple[dict[str, Column], dict[int, int]]:
    """The new columns with single values repeated, and what has become of each `old` length."""
    found, lengths = dict(new), dict[int, int]()
    for name, column in new.items():
        if old[name]:
            count = len(column.values) if column.values.ndim else 1
            known = lengths.get(old[name][0], 1)
            if known != 1 and count not in (1, known):
                raise DataError(
                    f"In the new data, {column.title} has {count} elements, and another {known}."
                )
            lengths[old[name][0]] = count if known == 1 else known
    for name, column in new.items():
        if len(old[name]) == 1 and column.values.size == 1:
            values = np.full(lengths[old[name][0]], column.values.item())
            found[name] = replace(column, values=values)
        elif not old[name] and column.values.shape in {(1,), *((n,) for n in lengths.values())}:
            # A frame can hold a constant only by repeating it.
            distinct = np.unique(column.values)
            if len(distinct) == 1:
                found[name] = replace(column, values=distinct.reshape(()))
    return found, lengths
