"""The expected outcome along each predictor."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from instan.checks.effects.contrasts import named
from instan.checks.effects.curves import Curves
from instan.checks.effects.designs import design_of
from instan.checks.effects.evaluation import categories, scores_of
from instan.errors import DataError
from instan.results.draws import Of, as_list
from instan.views.plots import bands, canvas
from instan.views.plots.bands import Band

MOST_PANELS, MOST_CURVES = 36, 20


def effectplot(
    fit: Any,
    x: Of = None,
    by: str | None = None,
    facet: Of = None,
    *,
    at: Mapping[str, Any] | None = None,
    points: bool = False,
    predictions: bool = False,
    scores: Any = None,
    of: str | None = None,
    prob: float = 0.95,
    ax: Any = None,
) -> Figure:
    """The median and an interval of the expected outcome along `x`, or along each predictor.

    `by` gives a colour to each value of a second predictor, as "x:by" does, and `facet` a panel.
    `at` sets any column's values. Categories of the outcome take the colours, unless `scores`
    turns them into one mean. Groups that nothing names stand for their population.
    """
    design, facets = design_of(fit, of), as_list(facet)
    if isinstance(x, str) and x not in design.frame and ":" in x and by is None:
        x, by, *more = x.split(":")
        facets = more + facets
    splits = facets + as_list(by)
    names = list(named(design, x))
    if x is None:
        names = [name for name in names if name not in splits][:MOST_PANELS]
    everything = [Curves(design, name, splits, at or {}) for name in names]
    if not everything:
        raise DataError(f"{design.title} has no other predictor than {', '.join(splits)}.")

    panels, outcome = [], ""
    for curves in everything:
        found, outcome = _panels(curves, bool(by), points, predictions, scores)
        panels += [(curves.x, title, own) for title, own in found.items()]
    if len(panels) > MOST_PANELS or len(panels[0][2]) > MOST_CURVES:
        raise DataError(
            f"The plot would have {len(panels)} panels of {len(panels[0][2])} curves. Pick fewer"
            f' values, as in at={{"{splits[0] if splits else x}": [...]}}.'
        )
    columns = 2 if len(panels) == 4 else 3 if len(panels) <= 9 else 4 if len(panels) <= 16 else 6
    shared, keys = ax is not None, dict[str, Any]()
    axes = canvas.panels(len(panels), columns, 3.2 if len(panels) <= 3 else 2.0, ax)
    columns = axes[0].get_gridspec().ncols if len(axes) > 1 else 1
    for number, (axis, (name, _, own)) in enumerate(zip(axes, panels, strict=True)):
        if number:
            axis.sharey(axes[0])
        keys |= bands.draw(axis, own, prob, np.nanmedian)
        if len(names) > 1 or number >= len(axes) - columns:
            axis.set_xlabel(canvas.plain(name))
        if number % columns:
            axis.tick_params(labelleft=False)
        else:
            axis.set_ylabel(canvas.plain(outcome))
    if panels[0][1]:
        canvas.titles(axes, [title for _, title, _ in panels])
    note = bands.held_note(everything[0]) if len(names) == 1 else "The rest are at typical values."
    return canvas.finish(axes[0], fit, keys, note, shared=shared)


def _panels(
    curves: Curves, has_by: bool, points: bool, predictions: bool, scores: Any
) -> tuple[dict[str, list[Band]], str]:
    """The bands of each panel, by its title; and the name of what they show."""
    design, mean = curves.design, curves.draws("mean", scores)
    width, scored = mean.shape[3], scores is not None and scores is not False
    if width > 1 and (points or predictions):
        raise DataError(
            f"{design.title} holds categories, whose probabilities have no points or predictions."
            " For their mean score, pass scores=True."
        )
    spread = curves.draws("outcome")[..., 0] if predictions else None
    observed = design.observed() if points else None
    if scored and scores is not True:
        numbers = scores_of(design, scores, len(scores))
        spread, observed = (_scored(each, numbers) for each in (spread, observed))
    found: dict[str, list[Band]] = {}
    for cell, values in enumerate(curves.cells):
        labels = [bands.label(*pair) for pair in zip(curves.splits, values, strict=True)]
        if width > 1:
            names = [bands.label(design.title, each) for each in categories(design, width)]
        else:
            names = [labels.pop() if has_by else ""]
        drawn = None if spread is None else spread[:, cell]
        found.setdefault(", ".join(labels), []).extend(
            bands.band_of(curves, cell, name, mean[:, cell, :, k], drawn, observed)
            for k, name in enumerate(names)
        )
    unit = " (mean score)" if scored else " (proportion)" if design.trials else ""
    return found, "probability" if width > 1 else design.title + unit


def _scored(codes: np.ndarray | None, scores: np.ndarray) -> np.ndarray | None:
    return None if codes is None else np.interp(codes, np.arange(1, len(scores) + 1), scores)
