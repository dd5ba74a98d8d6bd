"""Figures, panels, colours and text, as all plots have them. No global setting is changed."""

from __future__ import annotations

import contextlib
import contextvars
import itertools
import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from instan.results.trust import cautions

# Okabe and Ito's colours, which stay apart under each common colour blindness. Their vermilion is
# kept for what is wrong.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#000000")
MAIN, SECOND, ALARM, INK, GREY, PALE = *COLOURS[:2], "#D55E00", "#222222", "#777777", "#EBEBEB"
MARKERS = "os^Dv<>"
WIDTH = 7.5  # inches
SMALL, NORMAL = 8, 9.5
_DIGIT, _LINE = 0.072, 0.155  # inches: the width of a small digit, and the height of a line

_detached = contextvars.ContextVar("detached", default=False)


@contextlib.contextmanager
def detached() -> Iterator[None]:
    """Figures made here are unknown to pyplot, so they open no window and need no closing."""
    token = _detached.set(True)
    try:
        yield
    finally:
        _detached.reset(token)


def some_shown(most: int, count: int, which: str) -> str:
    """A note on a plot of many cells. The reader of a detached figure cannot choose others."""
    hint = "" if _detached.get() else " Choose others with pars."
    return f"{most} of {count:,} are shown: {which}.{hint}"


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def plain(label: object, longest: int = 36) -> str:
    """A user's label as matplotlib must be given it, since it reads $...$ as mathematics."""
    text = "".join(c if c.isprintable() else " " for c in str(label))
    if len(text) > longest:
        text = f"{text[: longest - 11]}…{text[-10:]}"
    return text.replace("$", r"\$")


def figure(width: float, height: float, layout: Any = "constrained") -> Figure:
    if _detached.get():
        return Figure((width, height), layout=layout)
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout=layout)


def styled(ax: Any) -> Any:
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.spines[:].set_in_layout(False)  # they take no room, and are slow to measure
    ax.tick_params(labelsize=SMALL, color=GREY, length=3)
    for axis in (ax.xaxis, ax.yaxis):
        axis.label.set_size(NORMAL)
        axis.get_offset_text().set_size(SMALL)
        axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], min_n_ticks=3))
    return ax


def panel(ax: Any = None, height: float = 3.6, width: float = 6.0) -> Any:
    """The caller's axes, or those of a new figure."""
    return styled(figure(width, height).subplots()) if ax is None else ax


def panels(
    count: int, columns: int = 3, height: float = 1.6, ax: Any = None, layout: str = "constrained"
) -> list[Any]:
    """Axes row by row. `height` is that of a row among several."""
    if count == 1:
        return [styled(figure(6, max(height, 3.0), layout).subplots()) if ax is None else ax]
    if ax is not None:
        raise ValueError(f"This plot has {count} panels, so it cannot be drawn in one `ax`.")
    rows = math.ceil(count / columns)
    columns = math.ceil(count / rows)
    made = figure(max(WIDTH, 1.8 * columns), max(rows * height, 2.0) + 0.4, layout)
    grid = made.add_gridspec(rows, columns, wspace=0.08, hspace=0.04)
    return [styled(made.add_subplot(grid[k])) for k in range(count)]


def whole(ax: Any) -> Figure:
    return ax.get_figure(root=True)


def titles(axes: Sequence[Any], labels: Iterable[object], asides: Sequence[str] = ()) -> None:
    """A label over each drawn panel, and an aside at its right: a line lower, if two would meet."""
    spec = axes[0].get_subplotspec()
    room = 78 // (spec.get_gridspec().ncols if spec else 1)  # letters
    texts = [plain(label, max(room, 22)) for label in labels]
    crowded = bool(asides) and max(map(len, texts)) + 0.85 * max(map(len, asides)) > room - 1
    # Finding a title's height is slow, and needed only above an offset such as 1e6.
    style = [{"pad": 3, "y": None if _has_offset(ax.yaxis) else 1} for ax in axes]
    for ax, text, placed in zip(axes, texts, style, strict=True):
        ax.set_title(text + "\n" * crowded, loc="left", fontsize=NORMAL, **placed)
    for ax, aside, placed in zip(axes, asides, style, strict=False):
        ax.set_title(aside, loc="right", fontsize=SMALL, color=GREY, **placed)


def _has_offset(axis: Any) -> bool:
    (formatter := axis.get_major_formatter()).set_locs(axis.get_majorticklocs())
    return bool(formatter.get_offset())


def bare(ax: Any) -> None:
    """For a vertical scale that means nothing."""
    ax.set_yticks([])
    ax.spines["left"].set_visible(False)


def finish(
    ax: Any, source: Any, keys: Mapping[Any, Any] | None = None, *notes: str, shared: bool = False
) -> Figure:
    """Add a legend above the figure, and notes below it: first, if its `source` is untrusted.

    A figure that is `shared` with the caller's other axes gets only the legend and that caution,
    inside the axes.
    """
    made, options = whole(ax), {"frameon": False, "fontsize": SMALL + 0.5}
    handles, labels = list((keys or {}).values()), [plain(key) for key in keys or {}]
    doubts = [plain(caution, 300) for caution in cautions(source)]
    if shared:
        if keys:
            ax.legend(handles, labels, **options)
        if doubts:  # of which only the openings fit
            brief = "\n".join(doubt.rpartition(":")[0] for doubt in doubts)
            ax.text(0.02, 0.02, brief, transform=ax.transAxes, fontsize=SMALL, color=ALARM)
        return made
    letters = int(made.get_figwidth() * 15)
    if keys:
        fits = sum(len(label) + 7 for label in labels) <= letters
        columns = len(labels) if fits else letters // (max(map(len, labels)) + 7)
        legend = made.legend(handles, labels, loc="outside upper center", ncols=columns, **options)
        for line in legend.get_lines():
            line.set_alpha(1)
    if note := " ".join(filter(None, [*doubts, *notes])):
        made.supxlabel(
            textwrap.fill(note, letters), fontsize=SMALL, color=ALARM if doubts else GREY
        )
    return made


def arrange(axes: Sequence[Any]) -> Figure:
    """Lay out finished `panels` that have titles and one horizontal scale.

    Matplotlib's layout, which must be "none", would add half to the time. Lengths are in inches.
    """
    made, columns = whole(axes[0]), axes[0].get_gridspec().ncols
    width, height = made.get_size_inches()
    for ax in axes[:-columns]:
        ax.tick_params(labelbottom=False)

    rows = [axes[start : start + columns] for start in range(0, len(axes), columns)]
    lines = axes[0].get_title("left").count("\n") + 1
    above = [0.18 + _LINE * (lines + any(_has_offset(ax.yaxis) for ax in row)) for row in rows]
    above[0] += sum(each.get_window_extent().height / made.dpi for each in made.legends) - 0.04
    below = 0.28 + _LINE * len(made.get_supxlabel().splitlines())
    tops, tall = _parts(height, above, below)
    for top, row in zip(tops, rows, strict=True):
        for ax in row:
            ax.set_position((0, 1 - top - tall, 1, tall))

    # The height of a panel decides its ticks, and those the room beside it.
    ticks = [ax.yaxis.get_major_formatter().format_ticks(ax.get_yticks()) for ax in axes]
    digits = [max(map(len, itertools.chain(*ticks[k::columns]))) for k in range(columns)]
    overhang = 0.06 + _DIGIT * len(f"{axes[0].get_xlim()[1]:.0f}") / 2
    before = [0.17 + _DIGIT * count + overhang * bool(k) for k, count in enumerate(digits)]
    lefts, wide = _parts(width, before, overhang)
    for top, row in zip(tops, rows, strict=True):
        for left, ax in zip(lefts, row, strict=False):
            ax.set_position((left, 1 - top - tall, wide, tall))
            ax.set_in_layout(True)  # again, so that bbox_inches="tight" keeps it
    return made


def _parts(length: float, before: list[float], after: float) -> tuple[list[float], float]:
    """Where equal parts start, each after its gap, and their size, as shares of the length."""
    size = max(length - sum(before) - after, 0.1 * length) / len(before)
    starts = [(gaps + k * size) / length for k, gaps in enumerate(itertools.accumulate(before))]
    return starts, size / length
