"""Curves with their intervals, as `bandplot` and `effectplot` draw them."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.patches import Patch

from instan.checks.effects.curves import Curves
from instan.views.plots import canvas
from instan.views.plots.series import interval, percent

Array = np.ndarray


class Band(NamedTuple):
    """Draws of the mean and of predictions along `x`, and the data to go with them."""

    name: str
    x: Array
    mean: Array | None
    predictions: Array | None
    points: tuple[Array, Array] | None = None
    ticks: list[str] | None = None  # if x is a category


def band_of(
    curves: Curves, cell: int, name: str, mean: Any, predictions: Any, observed: Array | None
) -> Band:
    points, ticks = None, list(map(shown, curves.along)) if curves.is_discrete else None
    if observed is not None:
        rows = curves.fitted_in(curves.cells[cell])
        points = curves.places(curves.design.frame[curves.x])[rows], observed[rows]
    return Band(name, curves.places(curves.along), mean, predictions, points, ticks)


def draw(
    ax: Any, bands: Sequence[Band], prob: float, centre: Callable[..., Array] = np.nanmean
) -> dict[str, Any]:
    """Returns the keys for a legend."""
    keys: dict[str, Any] = {}
    named: dict[str, Any] = {}
    for number, band in enumerate(bands):
        colour, order = _colour(number, len(bands)), np.argsort(band.x)
        shift = 0.6 * ((number + 0.5) / len(bands) - 0.5) if band.ticks else 0
        faint = min(1, (2 / len(bands)) ** 0.5) if not band.ticks else 1
        parts = ("predictions", band.predictions, 0.14), ("mean", band.mean, 0.35)
        for name, draws, alpha in parts:
            if draws is not None:
                ends = interval(draws, prob)[:, order]
                style: dict[str, Any] = {"color": colour, "alpha": alpha * faint}
                if band.ticks:
                    width = min(9, 120 / len(bands) / len(band.x))
                    ax.vlines(band.x[order] + shift, *ends, lw=width, **style)
                else:
                    ax.fill_between(band.x[order], *ends, lw=0, **style)
                keys.setdefault(f"{name}: {percent(prob)}", Patch(lw=0, **style))
        if (middle := band.predictions if band.mean is None else band.mean) is not None:
            line, heights = "_" if band.ticks else "-", centre(middle, axis=0)[order]
            style = {"color": colour, "lw": 1.8, "ms": min(14, 50 / len(bands)), "mew": 1.8}
            [named[band.name]] = ax.plot(band.x[order] + shift, heights, line, **style)
        if band.ticks:
            crowded = len(band.ticks) * max(map(len, band.ticks)) > 60 * ax.get_position().width
            slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
            ax.set_xticks(band.x, list(map(canvas.plain, band.ticks)), **slant)
        if band.points:
            few, marker = len(band.points[0]) < 500, canvas.MARKERS[number % len(canvas.MARKERS)]
            style = {"color": colour if band.name else canvas.INK, "ms": 4 if few else 2, "mew": 0}
            style["alpha"] = 0.8 if few else 0.3
            [dots] = ax.plot(band.points[0] + shift, band.points[1], marker, **style)
            named[band.name or "data"] = dots
    if ticks := bands[0].ticks:
        ax.set_xlim(-0.5, len(ticks) - 0.5)
    else:
        ax.margins(x=0.02)
    return keys | {name: key for name, key in named.items() if name}


def _colour(number: int, count: int) -> Any:
    if count <= len(canvas.COLOURS):
        return canvas.colour(number)
    return matplotlib.colormaps["viridis"](0.9 * number / (count - 1))


def shown(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return str(value)
    return f"{value:z.3g}" if float(value) % 1 and abs(float(value)) < 100 else f"{value:z.0f}"


def label(name: str, value: Any) -> str:
    """A word speaks for itself, but a number does not."""
    return value if isinstance(value, str) and value[:1].isalpha() else f"{name} = {shown(value)}"


def held_note(curves: Curves, whose: str = "The mean is for a typical") -> str:
    held = [f"{name} = {shown(value)}" for name, value in curves.held.items()]
    fixed = ", ".join(held[:8]) + f" and {len(held) - 8} more" * (len(held) > 8)
    groups = " and ".join(curves.rows.unset({}))
    notes = [f"Held at {fixed}."] * bool(fixed) + [f"{whose} {groups}."] * bool(groups)
    return canvas.plain(" ".join(notes), 300)
