"""Putting new data, initial values and other fits' draws in the codes and the order of a fit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from instan.compiler.binding.labelling import (
    Labels,
    align_along,
    dimensions_of,
    is_indexed,
    is_text,
    to_codes,
)
from instan.compiler.stan import tree
from instan.errors import DataError
from instan.files import indexed
from instan.files.categories import (
    as_binary,
    as_labels,
    new_labels,
    read_cells,
    with_new,
)
from instan.files.layout import AxisLabels
from instan.files.sources import Values


def recode(values: Values, fitted: Labels, new_groups: bool) -> tuple[Values, Labels]:
    """New values in the codes and the order of a fit, and its labels followed by any new ones."""
    values, coords = values.copy(), dict(fitted.coords)
    indices = {name: dim for name, dim in fitted.indices.items() if name in values}
    for name, dim in indices.items():
        part = new_labels(name, read_cells(name, values[name]), coords[dim])
        if new_groups:
            coords[dim] = with_new(name, coords[dim], part)
    values = in_order_of(values, {x: list(map(coords.get, y)) for x, y in fitted.dims.items()})
    advice = " A new one needs new_groups=True."
    for name, dim in indices.items():
        part = as_labels(read_cells(name, values[name]))
        values[name] = to_codes(name, part, coords[dim], "that were fitted", advice)
    return values, fitted._replace(coords=coords)


def with_answers(values: Values, fitted: Mapping[str, np.ndarray]) -> Values:
    """New values with Yes and No as 1 and 0, where nothing else was fitted."""
    values = values.copy()
    for name in fitted.keys() & values.keys():
        if is_text(values.get(name)) and np.isin(fitted[name], (0, 1)).all():
            binary = as_binary(as_labels(read_cells(name, values[name])))
            values[name] = values[name] if binary is None else binary
    return values


def align_unlabelled(program: tree.Program, values: Values, fitted: Labels) -> Values:
    """New values along the dimensions without labels, matched as the fitted ones were."""
    if not any(is_indexed(values.get(name)) for name in fitted.dims):
        return values
    found, values = dimensions_of(program), values.copy()
    for name, axes in (fitted.carried or {}).items():
        for axis, labels in enumerate(axes):
            given = indexed.labels_along(values.get(name), axis)
            # Labels that follow the fitted ones are those of new groups.
            if labels and given and given[: len(labels)] != labels and {*given} & {*labels}:
                values[name] = indexed.aligned(name, values[name], axis, labels, "the fitted data")
    # An index that is not given again still picks by number.
    given_again = {name: values[name] for name in found.axes if name in values}
    ordered = {name: None for name in found.indices if found.axes[name]} | given_again
    labelled = {
        dim
        for name, dims in found.axes.items()
        for dim, own in zip(dims, fitted.dims[name], strict=True)
        if own in fitted.coords
    }
    align_along(ordered, found, {}, labelled)
    values.update({name: ordered[name] for name in given_again})
    return values


def in_order_of(values: Values, axis_labels: AxisLabels) -> Values:
    """The values, with each series and frame in the order of its variable's labels."""
    values = values.copy()
    for name in axis_labels.keys() & values.keys():
        for axis, labels in enumerate(axis_labels[name]):
            if labels:
                values[name] = indexed.aligned(name, values[name], axis, labels, "the model")
    return values


def matched_draws(
    draws: Mapping[str, Any],
    theirs: AxisLabels,
    ours: AxisLabels,
    advice: str = "To keep the fitted labels, pass coords=fit.posterior.labels.coords.",
) -> dict[str, Any]:
    """Another fit's draws, in the order of our labels wherever it has labels too."""
    draws = dict(draws)
    for name in draws.keys() & theirs.keys() & ours.keys():
        for axis, (found, wanted) in enumerate(zip(theirs[name], ours[name], strict=False), 1):
            # Draws that have been given another shape no longer go by their labels.
            if not (found and wanted) or np.shape(draws[name])[axis : axis + 1] != (len(found),):
                continue
            try:
                order = indexed.places(found, wanted, f"{name} in the previous fit", "the data")
            except DataError as error:
                raise DataError(f"{error} {advice}") from None
            draws[name] = np.take(draws[name], order, axis)
    return draws
