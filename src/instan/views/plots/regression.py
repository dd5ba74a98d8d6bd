"""An outcome against a predictor."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from instan.checks.effects.curves import Curves
from instan.checks.effects.designs import design_of
from instan.checks.linking import link
from instan.errors import CheckError
from instan.views.plots import bands, canvas, density
from instan.views.plots.bands import Band
from instan.views.plots.outcomes import data_of, formula_of, replicated

Array = np.ndarray


def bandplot(
    fit: Any,
    x: Any,
    mean: Any = None,
    *,
    predictions: Any = True,
    y: Any = None,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    prob: float = 0.89,
    ax: Any = None,
) -> Figure:
    """The data against a predictor `x`, with bands for the mean and for predictions.

    A formula is followed along `x`, for each group of the index `by`, with its other columns as
    in `at`. Varying effects that neither names stand for their whole population.
    For a Stan program, `mean` is an expression with a cell for each value of `x`.
    """
    note = ""
    if formula_of(fit) and isinstance(x, str) and isinstance(predictions, bool):
        curves = Curves(design_of(fit), x, [by] if by else [], at or {})
        if len(curves.cells) > len(canvas.COLOURS):
            count = len(curves.cells)
            raise ValueError(f"{by} has {count} groups. Pick one, as in at={{{by!r}: ...}}.")
        found = _along(curves, mean, predictions)
        note = bands.held_note(curves, "For a new") if mean else bands.held_note(curves)
        outcome = curves.design.title + " (proportion)" * bool(curves.design.trials)
    elif by or at:
        raise ValueError(
            "by and at need a fit made from formulas, and the name of a column as x. For a Stan"
            " program, use effectplot."
        )
    else:
        outcome, band = _given(fit, x, mean, predictions, y)
        found = [band]
    shared, ax = ax is not None, canvas.panel(ax, 4)
    keys = bands.draw(ax, found, prob)
    ax.set(xlabel=canvas.plain(x) if isinstance(x, str) else "", ylabel=canvas.plain(outcome))
    return canvas.finish(ax, fit, keys, note, shared=shared)


def _given(fit: Any, x: Any, mean: Any, predictions: Any, y: Any) -> tuple[str, Band]:
    if isinstance(x, str):
        if x not in (data := data_of(fit)):
            raise KeyError(f"The fit has no data named {x}. Pass the values as x.")
        x = data[x]
    x, name, points = np.asarray(x, float).ravel(), "", None
    if predictions is True:
        name, y, predictions = replicated(fit, y)
    elif isinstance(y, str):
        name, y = y, data_of(fit)[y]
    parts = {"mean": mean, "predictions": None if predictions is False else predictions}
    parts = {
        k: v if v is None else np.asarray(fit[v] if isinstance(v, str) else v)
        for k, v in parts.items()
    }
    for key, values in {**parts, "y": None if y is None else np.atleast_2d(y)}.items():
        if values is not None and values.shape[1:] != x.shape:
            raise ValueError(f"x has {len(x)} values, but {key} has the shape {values.shape}.")
    if y is not None:
        points = x, np.asarray(y, float)
    return name, Band("", x, parts["mean"], parts["predictions"], points)


def _along(curves: Curves, mean: str | None, predictions: bool) -> list[Band]:
    centre = _linked(curves, mean) if mean else None
    if not mean:
        with contextlib.suppress(CheckError):  # not every outcome has a mean
            means = curves.draws("mean")
            centre = means[..., 0] if means.shape[3] == 1 and np.isfinite(means).any() else None
    spread = curves.draws("outcome")[..., 0] if predictions else None
    found, observed = [], curves.design.observed()
    for cell, values in enumerate(curves.cells):
        name = bands.label(curves.splits[0], values[0]) if values else ""
        own, drawn = [None if each is None else each[:, cell] for each in (centre, spread)]
        found.append(bands.band_of(curves, cell, name, own, drawn, observed))
    return found


def _linked(curves: Curves, mean: str) -> Array:
    """A linear model, in a new group wherever the curves name none."""
    design, rows = curves.design, curves.rows
    data, source = design.data(rows.frame), design.fit.posterior.model
    for name in rows.unset({}):
        last = design.levels[name][-1]
        data[name] = "a new one" if isinstance(last, str) else last + 1
    for name, values in design.group_means(rows.pooled({})).items():
        data[source.title(name)] = np.concatenate([values, values[:1]])
    found = link(design.fit, data, vars=mean, seed=0, new_groups=True)
    return found.reshape(len(found), len(curves.cells), -1)


def shade(band: Any, x: Any, *, col: str = "black", alpha: float = 0.15, ax: Any = None) -> Figure:
    """Fill a band of two rows along `x`. Or, given draws, fill their density between two limits."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca()
    band, x = np.asarray(band, float), np.asarray(x, float)
    if band.ndim == 1 and x.shape == (2,):
        x, heights = density.curve(band, (x[0], x[1]), 0.5)
        band = np.array([0 * heights, heights])
    if band.shape != (2, *x.shape):
        raise ValueError(f"A band along {x.size} values has shape (2, {x.size}), not {band.shape}.")
    order = np.argsort(x, kind="stable")
    ax.fill_between(x[order], *band[:, order], color=col, alpha=alpha, lw=0)
    return canvas.whole(ax)
