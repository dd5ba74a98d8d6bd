"""Bokeh's figures in the style of the static plots."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from bokeh import models, plotting

from instan.views.explorer.screen import division, marked_up
from instan.views.plots import canvas, density

Array = np.ndarray

NO_CURVE = {"x": np.zeros(0), "y": np.zeros(0)}


def chart(
    title: str = "", height: int = 240, across: str = "", up: str = "", **options: Any
) -> Any:
    options = {"tools": "box_zoom,reset", "toolbar_location": "above", **options}
    made = plotting.figure(height=height, sizing_mode="stretch_width", **options)
    made.toolbar.logo, made.toolbar.autohide, made.grid.visible = None, True, False
    made.outline_line_color, made.axis.minor_tick_line_color = None, None
    made.axis.axis_line_color = made.axis.major_tick_line_color = canvas.GREY
    made.axis.axis_label_text_font_style = "normal"
    # A bare string between $$ would be set as mathematics.
    made.title.text, made.title.text_font_style = models.PlainText(title), "normal"
    made.xaxis.axis_label, made.yaxis.axis_label = models.PlainText(across), models.PlainText(up)
    return made


def outline_of(values: Array) -> dict[str, Array]:
    """The top of the draws' density, or a bar for each of a few values."""
    if not density.is_discrete(values):
        x, y = density.curve(values)
        return {"x": x[::2], "y": y[::2]}
    levels, shares = density.shares(values)
    half = 0.3 if density.is_whole(values) else abs(levels).max(initial=0) / 100
    corners = np.add.outer(levels, [-half, -half, half, half])
    return {"x": corners.ravel(), "y": np.outer(shares, [0, 1, 1, 0]).ravel()}


def add_density(made: Any, colour: str, values: Array | None = None) -> Any:
    """Returns its source, whose data may be replaced."""
    source = models.ColumnDataSource(dict(NO_CURVE) if values is None else outline_of(values))
    made.varea("x", 0, "y", source=source, color=colour, alpha=0.18)
    made.line("x", "y", source=source, color=colour, width=2)
    made.yaxis.visible, made.y_range.start = False, 0
    return source


def legend(colours: Mapping[str, str]) -> Any:
    keys = (
        f'<span style="color: {colour}">■</span>{marked_up(name, "note")}'
        for name, colour in colours.items()
    )
    return division(f'<div style="display: flex; flex-wrap: wrap; gap: 6px">{"".join(keys)}</div>')
