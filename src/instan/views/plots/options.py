"""R's graphical options, such as `main` and `col`, for every plot: applied to what it has drawn."""

from __future__ import annotations

import functools
import inspect
import numbers
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import is_color_like, to_hex, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from instan.views.plots import canvas
from instan.views.plots.notebook import shown_once

Plot = Callable[..., Figure]

_OPTIONS = ("main", "xlab", "ylab", "xlim", "ylim", "col", "lwd", "lty", "pch")
# R 4's palette, which repeats after 8.
_PALETTE = ("#000000", "#DF536B", "#61D04F", "#2297E6", "#28E2E5", "#CD0BBC", "#F5C710", "#9E9E9E")
_DASHES: dict[Any, Any] = {1: "-", 2: "--", 3: ":", 4: "-.", 5: (0, (7, 3)), 6: (0, (2, 2, 6, 2))}
_DASHES |= {"solid": "-", "dashed": "--", "dotted": ":"}
_HOLLOW = {0: "s", 1: "o", 2: "^", 3: "+", 4: "x", 5: "D", 6: "v"}
_MARKERS = _HOLLOW | {15: "s", 16: "o", 17: "^", 18: "D", 19: "o", 20: "."}
_POINTS = 0.75  # in R's unit of line width


def with_options(plot: Plot) -> Plot:
    """The plot as users call it. An option that it has itself is passed on to it."""
    own = inspect.signature(plot).parameters

    @functools.wraps(plot)
    def public(*arguments: Any, **options: Any) -> Figure:
        given = {name: x for name in _OPTIONS if (x := options.pop(name, None)) is not None}
        _translate(given)
        options |= {k: x[0] if k == "col" else x for k, x in given.items() if k in own}
        current = _current(options.get("ax"))
        before = {*_marks(current)} if current and given else set()
        figure = plot(*arguments, **options)
        if given:
            drawn = [x for x in _marks(figure) if x not in before]
            _restyle(drawn, given, "col" in own)
            used = {x.axes for x in drawn}
            is_own = options.get("ax") is None and figure is not current
            _label(figure, [ax for ax in figure.axes if is_own or ax in used], given)
            if is_own and {"main", "xlab", "ylab"} & {*given}:
                figure.set_layout_engine("constrained")  # a fixed layout has no room for them
        return shown_once(figure)

    public.__doc__ = f"{inspect.getdoc(plot)}\n\nIt also takes R's {', '.join(_OPTIONS)}."
    return public


def _translate(given: dict[str, Any]) -> None:
    """From R's values to matplotlib's, before anything is drawn."""
    if "col" in given:
        col = given["col"]
        is_rgb = isinstance(col, tuple) and is_color_like(col)
        is_one = is_rgb or isinstance(col, str) or not np.iterable(col)
        given["col"] = [_colour(each) for each in ([col] if is_one else col)]
    if "lwd" in given and not (isinstance(lwd := given["lwd"], numbers.Real) and float(lwd) > 0):
        raise ValueError(f"lwd must be a positive number, not {given['lwd']!r}.")
    for name, known in (("lty", _DASHES), ("pch", _MARKERS)):
        if name in given and (np.ndim(given[name]) or given[name] not in known):
            raise ValueError(f"{name} is one of {', '.join(map(str, known))}, not {given[name]!r}.")
    for name in ("xlim", "ylim"):
        if name in given and np.shape(given[name]) != (2,):
            raise ValueError(f"{name} must be two numbers, not {given[name]!r}.")
        if name in given:
            given[name] = tuple(given[name])


def _colour(col: Any) -> Any:
    if isinstance(col, numbers.Integral) and int(col) >= 0:
        return _PALETTE[(int(col) - 1) % len(_PALETTE)] if col else "white"
    col = "#8080FF" if isinstance(col, str) and col == "rangi2" else col  # the book's blue
    if not is_color_like(col):
        raise ValueError(f"col must be a colour's name, or its number in R's palette, not {col!r}.")
    return col


def _current(ax: Any) -> Figure | None:
    """The figure that a plot might add to."""
    if ax is not None:
        return canvas.whole(ax)
    pyplot = sys.modules.get("matplotlib.pyplot")
    return pyplot.gcf() if pyplot and pyplot.get_fignums() else None


def _marks(figure: Figure) -> list[Any]:
    """What stands for data, in the panels and in their legends."""
    legends = [*figure.legends, *filter(None, (ax.get_legend() for ax in figure.axes))]
    found = [x for ax in figure.axes for x in (*ax.lines, *ax.collections, *ax.patches)]
    return [*found, *(x for legend in legends for x in legend.legend_handles)]


def _label(figure: Figure, axes: list[Any], given: Mapping[str, Any]) -> None:
    """`axes` are the plot's own: all of the figure's, or one that the caller gave."""
    is_alone = len(axes) == 1
    if "main" in given and is_alone:
        axes[0].set_title(given["main"])
    elif "main" in given:
        _title_above(figure, given["main"])
    for ax in (ax for ax in axes if ax.axison):
        if "xlab" in given and (is_alone or ax.get_subplotspec().is_last_row()):
            ax.set_xlabel(given["xlab"])
        if "ylab" in given and (is_alone or ax.get_subplotspec().is_first_col()):
            ax.set_ylabel(given["ylab"])
        ax.set(**{name: given[name] for name in ("xlim", "ylim") if name in given})


def _title_above(figure: Figure, text: str) -> None:
    """Matplotlib would put it over a legend, so that moves to the right of the panels."""
    for legend in list(figure.legends):
        labels = [each.get_text() for each in legend.get_texts()]
        style: dict[str, Any] = {"frameon": False, "fontsize": canvas.SMALL}
        figure.legend(
            list(filter(None, legend.legend_handles)), labels, loc="outside right upper", **style
        )
        legend.remove()
    figure.suptitle(text)


def _restyle(drawn: Iterable[Any], given: Mapping[str, Any], is_coloured: bool) -> None:
    """Only marks in the colours of the data change, so that guides and alarms stay as they are."""
    usual, wanted = ([to_hex(x) for x in part] for part in (canvas.COLOURS, given.get("col", ())))
    colours = {} if is_coloured else dict(zip(usual, given.get("col", ()), strict=False))
    for artist in drawn:
        old = _colour_of(artist)
        is_dots = isinstance(artist, Line2D) and artist.get_linestyle() == "None"
        if old not in (*usual, *wanted) and not (is_dots and old == canvas.INK):
            continue
        if old in colours:
            artist.set_color(colours[old])
        is_curve = isinstance(artist, Line2D) and not is_dots
        is_outline = isinstance(artist, Patch) and not artist.get_fill()
        if is_curve or is_outline or isinstance(artist, LineCollection):
            if "lwd" in given:
                artist.set_linewidth(_POINTS * given["lwd"])
            if "lty" in given:
                artist.set_linestyle(_DASHES[given["lty"]])
        elif "pch" in given and is_dots:
            fill = "none" if given["pch"] in _HOLLOW else "full"
            artist.set(marker=_MARKERS[given["pch"]], fillstyle=fill, markeredgewidth=0.8)


def _colour_of(artist: Any) -> str:
    if isinstance(artist, Line2D | LineCollection):
        colour = artist.get_color()
    else:
        is_filled = not isinstance(artist, Patch) or artist.get_fill()
        colour = artist.get_facecolor() if is_filled else artist.get_edgecolor()
    return to_hex(rows[0]) if len(rows := to_rgba_array(colour)) else ""
