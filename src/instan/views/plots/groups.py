"""Varying effects: an interval for each group, and a panel for each kind of effect."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from instan.files.labels import cell_name
from instan.files.layout import Variable, span_of
from instan.results.draws import Draws, as_list
from instan.results.outline import outline
from instan.results.quantities.selection import chosen
from instan.views.plots import canvas
from instan.views.plots.forest import label_rows
from instan.views.plots.series import Names, interval, percent

Array = np.ndarray

_MOST_LABELS, _MOST_PANELS = 40, 9


class Effects(NamedTuple):
    """One coefficient in every group. `marks` has rows of means, lower ends and upper ends."""

    title: str
    groups: list[str]
    marks: Array
    is_sorted: bool


def effects_of(fit: Draws, variable: Variable, prob: float) -> Iterator[Effects]:
    """The longest axis is that of the groups. Named ones are sorted by their first coefficient."""
    axes, along = fit.layout.axes(variable), int(np.argmax(variable.shape))
    draws = fit.values[:, :, span_of(variable)].reshape(fit.num_draws, *variable.shape)
    draws, groups = np.moveaxis(draws, along + 1, -1), axes.pop(along)
    order, is_named = None, not isinstance(groups, range)
    for index in np.ndindex(draws.shape[1:-1]):
        own = draws[(slice(None), *index)]
        marks = np.vstack([own.mean(axis=0), interval(own, prob)])
        is_long = len(groups) > _MOST_LABELS
        if order is None or is_long:
            order = np.argsort(marks[0]) if is_named else np.arange(len(groups))
        cell = [axis[k] for axis, k in zip(axes, index, strict=True)]
        title = cell_name(variable.name, [*cell[:along], "·", *cell[along:]] if cell else [])
        yield Effects(title, [str(groups[k]) for k in order.tolist()], marks[:, order], is_named)


def groupplot(fit: Draws, pars: Names = None, *, prob: float = 0.89) -> Figure:
    """The means and intervals of a fit's varying effects, or of the vectors and matrices in `pars`.

    Each coefficient has a panel, with a scale of its own.
    """
    stored = {each.name: each for each in fit.layout.variables}
    variables = [stored[x] for x in chosen(fit, stored, pars)] if pars else outline(fit).varying
    found = [x for each in variables if each.size > 1 for x in effects_of(fit, each, prob)]
    if not found:
        which = f"{', '.join(as_list(pars))} has no groups" if pars else "The fit has no such"
        raise ValueError(f"{which} effects. Name a vector or a matrix with pars.")
    note = f"{_MOST_PANELS} of {len(found)} panels are shown." * (len(found) > _MOST_PANELS)
    found = found[:_MOST_PANELS]
    rows = max((len(x.groups) for x in found if len(x.groups) <= _MOST_LABELS), default=8)
    axes = canvas.panels(len(found), 3, 0.9 + 0.14 * rows)
    for ax, effects in zip(axes, found, strict=True):
        (_lying if len(effects.groups) <= _MOST_LABELS else _standing)(ax, effects)
    canvas.titles(axes, [each.title for each in found])
    return canvas.finish(axes[0], fit, None, f"Means, with {percent(prob)} intervals.", note)


def _lying(ax: Any, effects: Effects) -> None:
    (mean, low, high), places = effects.marks, np.arange(len(effects.groups))
    ax.hlines(places, low, high, color=canvas.MAIN, lw=1.3)
    ax.plot(mean, places, "o", color=canvas.MAIN, ms=3.5)
    label_rows(ax, effects.groups, len(places), 1, 7.5)
    if low.min() < 0 < high.max():
        ax.axvline(0, color=canvas.GREY, lw=0.8, ls="--", zorder=1)


def _standing(ax: Any, effects: Effects) -> None:
    (mean, low, high), places = effects.marks, 1 + np.arange(len(effects.groups))
    ax.fill_between(places, low, high, step="mid", color=canvas.MAIN, alpha=0.3, lw=0)
    ax.plot(places, mean, ".", color=canvas.MAIN, ms=2)
    ax.set_xlabel(f"{len(places):,} groups, in order" if effects.is_sorted else "index")
