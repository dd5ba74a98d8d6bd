"""One quantity at a time: densities, histograms, half-eyes, and priors against posteriors."""

from __future__ import annotations

import statistics
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from instan.checks.naming import named
from instan.checks.priors import prior_draws
from instan.formulas.ulam.columns import numbers
from instan.results.draws import Draws
from instan.statistics.intervals import narrowest
from instan.views.plots import canvas, density
from instan.views.plots.series import MOST, Names, Series, first, interval, percent, series

Array = np.ndarray


def dens(
    x: Any,
    pars: Names = None,
    *,
    exact: Any = None,
    adj: float = 0.5,
    norm_comp: bool = False,
    show_HPDI: float | bool = False,
    show_zero: bool = False,
    add: bool = False,
    xlim: tuple[float, float] | None = None,
    col: str | None = None,
    most: int | None = MOST,
    ax: Any = None,
) -> Figure:
    """The density of draws, or of a fit's `pars`. `adj` scales the bandwidth.

    `exact` is a curve to lay over it: a function, or a SciPy distribution.
    """
    if not adj > 0:
        raise ValueError(f"adj must be positive, not {adj}.")
    found, note = first(series(x, pars), most)
    if add and ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca()
    axes, keys = canvas.panels(len(found), ax=ax), {}
    for each, (label, values) in zip(axes, found.items(), strict=True):
        values = density.finite(values)
        limits = xlim or density.window(values)
        solid = [line for line in each.lines if line.get_linestyle() == "-"]
        colour = col or canvas.colour(len(solid))
        keys["draws"] = density.draw(each, values, colour, limits, adj)
        if exact is not None:
            keys["exact"] = _overlay(each, exact, limits, density.is_discrete(values))
        if norm_comp and len(values) and values.std():
            normal = statistics.NormalDist(values.mean(), values.std(ddof=1))
            keys["normal"] = _overlay(each, normal, limits, False, ":")
        if show_HPDI and len(values):
            prob = 0.89 if show_HPDI is True else show_HPDI
            if not 0 < prob <= 1:
                raise ValueError(f"show_HPDI must lie between 0 and 1, not {prob}.")
            low, high = narrowest(values, prob)
            grid, heights = density.curve(values, limits, adj)
            inside = (low <= grid) & (grid <= high)
            fill = each.fill_between(grid, heights, where=inside, color=colour, alpha=0.3, lw=0)
            keys[f"{percent(prob)} HPDI"] = fill
        if show_zero:
            each.axvline(0, color=canvas.GREY, lw=0.8, ls="--")
        if xlim:
            each.set_xlim(xlim)
        _label(each, label, len(axes), "share" if density.is_discrete(values) else "density")
    return canvas.finish(axes[0], x, keys if len(keys) > 1 else None, note, shared=ax is not None)


def _overlay(ax: Any, exact: Any, limits: Any, discrete: bool, dashes: str = "--") -> Any:
    function = getattr(exact, "pmf", None) or getattr(exact, "pdf", exact)
    grid = np.linspace(limits[0], limits[1], 201)
    style: dict[str, Any] = {"ls": dashes, "lw": 1.3}
    if discrete or hasattr(exact, "pmf"):
        grid = np.unique(grid.round()).astype(int)
        style = {"ls": "", "marker": "_", "ms": 12, "mew": 1.5}
    return ax.plot(grid, [function(x) for x in grid.tolist()], color=canvas.INK, **style)[0]


def _label(ax: Any, label: str, count: int, height: str = "density") -> None:
    ax.set_ylim(bottom=0, auto=True)
    if count > 1:
        canvas.titles([ax], [label])
        canvas.bare(ax)
    else:
        ax.set(xlabel=canvas.plain(label, 70) or ax.get_xlabel(), ylabel=height)
    for artist in ax.collections:
        artist.sticky_edges.y.append(0)  # no margin under the curves


def histplot(
    x: Any,
    pars: Names = None,
    *,
    bins: int = 40,
    prob: float = 0.89,
    exact: Any = None,
    most: int | None = MOST,
    ax: Any = None,
) -> Figure:
    """A histogram of draws, or of a fit's `pars`, with the mean and a central interval."""
    found, note = first(series(x, pars), most)
    axes, keys, cut = canvas.panels(len(found), ax=ax), {}, False
    for each, (label, values) in zip(axes, found.items(), strict=True):
        limits, values = density.window(values), density.finite(values)
        if len(values):
            cut |= limits != (values.min(), values.max())
            histogram(each, values, bins)
            keys["mean"] = each.axvline(values.mean(), color=canvas.INK, lw=1.2)
            for end in interval(values, prob):
                line = each.axvline(end, color=canvas.INK, lw=0.9, ls=":")
                keys[f"{percent(prob)} interval"] = line
        if exact is not None:
            keys["exact"] = _overlay(each, exact, limits, density.is_discrete(values))
        _label(each, label, len(axes))
    return canvas.finish(axes[0], x, keys, note, "Far tails are cut." * cut, shared=ax is not None)


def simplehist(x: Any, round: bool = True, *, ax: Any = None) -> Figure:
    """How often each value occurs. Unless `round` is false, values go to whole numbers first."""
    values = density.finite(numbers("x", x))
    if not len(values):
        raise ValueError("There are no values to plot.")
    levels, counts = np.unique(np.rint(values) if round else values, return_counts=True)
    ax = canvas.panel(ax)
    ax.vlines(levels, 0, counts, color=canvas.MAIN, lw=2.5)
    ax.locator_params(integer=True)
    _label(ax, getattr(x, "name", None) or "", 1, "frequency")
    return canvas.whole(ax)


def histogram(ax: Any, values: Array, bins: int) -> Any:
    """On the scale of a density. Each bar of whole numbers holds equally many of them.

    A constant has no width, and gets a stem.
    """
    if len(values) and not np.ptp(values):
        return density.draw(ax, values, canvas.MAIN)
    low, high = density.window(values)
    if density.is_whole(values) and abs(low) + abs(high) < 2**50:
        step = np.ceil((high - low + 1) / bins)
        edges = np.arange(np.ceil(low), high + step + 0.5, step) - 0.5
    else:
        edges = np.linspace(*density.padded((low, high), 0), bins + 1)
    heights = np.histogram(values, edges)[0] / (len(values) * np.diff(edges))
    return ax.stairs(heights, edges, fill=True, color=canvas.MAIN, alpha=0.55, lw=0)


def halfeye(
    fits: Any, pars: Names = None, *, prob: float = 0.89, most: int | None = MOST, ax: Any = None
) -> Figure:
    """Densities on one scale, each over its median and its 50% and `prob` intervals.

    Several fits, by name, give a row for each and a panel for each of `pars`. One fit, or draws by
    name, give a row for each cell.
    """
    if several := by_name(fits):
        table, note = across(several, pars, most)
    else:
        rows, note = first(series(fits, pars), most and 2 * most)
        table = {"": rows}
    names = list(several or table[""])
    height = 0.6 + (0.45 if len(names) < 10 else 0.28) * len(names)
    axes = canvas.panels(len(table), 3, height, ax)
    for each, (label, rows) in zip(axes, table.items(), strict=True):
        windows = np.array([density.window(values) for values in rows.values()])
        for place, name in enumerate(names):
            if name in rows and len(values := density.finite(rows[name])):
                _eye(
                    each, values, -place, canvas.colour(place if 1 < len(several) < 6 else 0), prob
                )
        leftmost = ax is not None or each.get_subplotspec().is_first_col()
        labels = [canvas.plain(name) if leftmost else "" for name in names]
        each.set_yticks(-np.arange(len(names)), labels, fontsize=canvas.NORMAL)
        each.set_xlim(density.padded((windows.min(), windows.max())))
        each.set_ylim(0.7 - len(names), 0.9)
        each.tick_params("y", length=0)
        each.spines["left"].set_visible(False)
        each.set_xlabel(canvas.plain(label))
    meaning = f"Medians, with 50% and {percent(prob)} intervals."
    return canvas.finish(axes[0], several or fits, None, meaning, note, shared=ax is not None)


def _eye(ax: Any, values: Array, place: float, colour: str, prob: float) -> None:
    if density.is_discrete(values):
        x, y = density.shares(values)
        ax.vlines(x, place, place + 0.75 * y / y.max(), color=colour, alpha=0.55, lw=4)
    else:
        x, y = density.curve(values)
        ax.fill_between(x, place, place + 0.75 * y / y.max(), color=colour, alpha=0.55, lw=0)
    for share, width in ((prob, 1.2), (0.5, 3.2)):
        ax.hlines(place, *interval(values, share), color=canvas.INK, lw=width)
    ax.plot(np.median(values), place, "o", color=canvas.INK, mfc="white", ms=5)


def by_name(fits: Any) -> dict[str, Draws]:
    """Several fits, given by name or in a list. For anything else it is empty."""
    members = fits.values() if isinstance(fits, Mapping) else fits
    if isinstance(fits, Mapping | list | tuple) and any(isinstance(x, Draws) for x in members):
        return named((fits,))
    return {}


def across(
    fits: Mapping[str, Draws], pars: Names, most: int | None
) -> tuple[dict[str, Series], str]:
    """For each cell, its draws in every fit that has it."""
    table: dict[str, Series] = {}
    for wanted in [pars] if pars is None or isinstance(pars, str) else pars:
        lacking = []
        for name, fit in fits.items():
            try:
                for label, values in series(fit, wanted).items():
                    table.setdefault(label, {})[name] = values
            except KeyError as error:
                lacking.append(error)
        if len(lacking) == len(fits):
            raise lacking[0]
    return first(table, most)


def priorplot(
    fit: Any, pars: Names = None, *, prior: Any = None, most: int | None = MOST, ax: Any = None
) -> Figure:
    """Each posterior beside its prior, both scaled to one height. `prior` supplies its draws."""
    found, note = first(series(fit, pars), most)
    before = series(prior_draws(fit.posterior, 2000, 0) if prior is None else prior, pars)
    axes, keys = canvas.panels(len(found), ax=ax), {}
    for each, (label, values) in zip(axes, found.items(), strict=True):
        if label not in before:
            raise ValueError(f"The prior has no draws of {label}.")
        # Enough of the prior to see where it lies, but not so much as to hide the posterior.
        low, high = density.window(values)
        start, middle, stop = np.nanquantile(before[label], [0.02, 0.5, 0.98])
        reach = 8 * (high - low) or np.inf
        reach += 2 * max(start - high, low - stop, 0) + abs(middle - low) * (stop - start < reach)
        limits = density.padded(
            (min(low, max(start, low - reach)), max(high, min(stop, high + reach)))
        )
        sides = (
            ("prior", before[label], canvas.SECOND, "--"),
            ("posterior", values, canvas.MAIN, "-"),
        )
        for name, draws, colour, dashes in sides:
            if not np.ptp(draws):
                keys[name] = each.axvline(draws.flat[0], color=colour, ls=dashes, lw=1.5)
                continue
            x, y = density.curve(draws, limits, 1.3)
            y = y / (max(y.max(initial=0), density.curve(draws, adj=1.3)[1].max(initial=0)) or 1)
            each.fill_between(x, y, color=colour, alpha=0.15, lw=0)
            keys[name] = each.plot(x, y, color=colour, ls=dashes, lw=1.5)[0]
        each.set(xlim=limits, ylim=(0, 1.05))
        canvas.titles([each], [label])
        canvas.bare(each)
    meaning = "Each curve is scaled to its own peak."
    return canvas.finish(axes[0], fit, keys, meaning, note, shared=ax is not None)
