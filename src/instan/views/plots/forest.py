"""A mark for each row of a table: estimates, compared models and Pareto k."""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from instan.files.labels import tidy_cell
from instan.results.display.estimates import Estimates
from instan.results.draws import Draws, as_list
from instan.views.plots import canvas, density
from instan.views.plots.marginal import across, by_name
from instan.views.plots.series import Names, interval, percent, series

Array = np.ndarray

_ROWS, _COLUMNS = 60, 5  # with more rows than fit in these, only some are labelled
HIGH_K = 0.7


def forestplot(
    x: Any, pars: Names = None, *, prob: float | None = None, by_model: bool = False, ax: Any = None
) -> Figure:
    """Means and intervals, first row on top.

    `x` is a fit, several by name, or what `precis`, `summary`, `coeftab` or `compare` returns; or
    a table of `predictions`, `comparisons` or `slopes`, which holds medians.
    """
    columns = [str(column) for column in getattr(x, "columns", ())]
    if {"dSE", "weight"} <= set(columns):
        return _comparison(x, ax)
    if "elpd_diff" in columns:
        raise TypeError('To plot a comparison, make it with compare(fits, func="PSIS").')
    centres = "Means"
    if isinstance(x, Estimates):
        if prob is not None or pars is not None:
            raise ValueError("The table has its own intervals and rows. Select rows as in pandas.")
        prob, labels, centres = x.prob, x.labels(), "Medians"
        marks = {"": x[["estimate", "conf_low", "conf_high"]].to_numpy(float)}
    elif "sd" in getattr(x, "attrs", {}):
        prob = prob or 0.95
        labels, marks = _coefficients(x, pars, prob)
    elif len(ends := [column for column in columns if column.endswith("%")]) >= 2:
        if prob is not None:
            raise ValueError("The table has its own intervals. Give prob when you make it.")
        x = x.loc[_wanted(x.index, pars)]
        prob = (float(ends[-1][:-1]) - float(ends[0][:-1])) / 100
        labels, marks = list(x.index), {"": x[[columns[0], ends[0], ends[-1]]].to_numpy(float)}
    else:
        prob, fits = prob or 0.89, by_name(x)
        if fits:
            table = across(fits, pars, None)[0]
        else:
            table = {label: {"": values} for label, values in series(x, pars).items()}
        labels = list(table)
        marks = {
            name: np.array([_mark(cell.get(name), prob) for cell in table.values()])
            for name in fits or [""]
        }
    if by_model:
        stacked = np.stack(list(marks.values()), axis=1)
        labels, marks = list(marks), dict(zip(labels, stacked, strict=True))
    axes, keys, note = _forest(labels, marks, ax)
    meaning = f"{centres}, with {percent(prob)} intervals."
    return canvas.finish(axes[0], by_name(x) or x, keys, meaning, note, shared=ax is not None)


def plot(x: Any, *arguments: Any, **options: Any) -> Figure:
    """The book's `plot`: the forest of a fit or a table, or the k of a pointwise `PSIS`."""
    pointwise = "k" in getattr(x, "columns", ())
    return (paretoplot if pointwise else forestplot)(x, *arguments, **options)


def _mark(values: Array | None, prob: float) -> list[float]:
    values = density.finite([] if values is None else values)
    return [values.mean(), *interval(values, prob)] if len(values) else [math.nan] * 3


def _wanted(labels: Sequence[Any], pars: Names) -> list[Any]:
    if pars is None:
        return [label for label in labels if label != "lp__"]
    found = []
    for name in as_list(pars):
        rows = [x for x in labels if name in (x, str(x).split("[")[0])]
        if not (rows := rows or [x for x in labels if tidy_cell(str(x)) == tidy_cell(name)]):
            raise KeyError(f"The table has no {name}.")
        found += rows
    return found


def _coefficients(table: Any, pars: Names, prob: float) -> tuple[list[Any], dict[Any, Array]]:
    sds, z = table.attrs["sd"], statistics.NormalDist().inv_cdf((1 + prob) / 2)
    labels = _wanted([x for x in table.index if any(x in each for each in sds.values())], pars)
    marks = {}
    for name in table.columns:
        mean, sd = table.loc[labels, name].to_numpy(float), np.array([sds[name][x] for x in labels])
        marks[name] = np.column_stack([mean, mean - z * sd, mean + z * sd])
    return labels, marks


def _forest(
    labels: Sequence[Any], marks: Mapping[Any, Array], ax: Any
) -> tuple[list[Any], dict[Any, Any], str]:
    """Each of `marks` holds a centre and two ends for every label. Many rows wrap into columns."""
    if not (count := len(labels)):
        raise ValueError("There are no rows to plot.")
    lines = max(0.7 * len(marks), 1)  # of text, in the height of a row
    columns = 1 if ax is not None else min(math.ceil(count * lines / _ROWS), _COLUMNS, count)
    rows = math.ceil(count / columns)
    every = math.ceil(rows * lines / (1.25 * _ROWS))
    if ax is None:
        height = 1 + min(0.24 * rows * lines, 8.5)
        made = canvas.figure(6 if columns == 1 else max(canvas.WIDTH, 1.9 * columns), height)
        axes = [canvas.styled(x) for x in np.ravel(made.subplots(1, columns, sharex=True))]
    else:
        axes = [ax]
    size, keys = (1 if rows * lines <= 35 else 0.7) / math.sqrt(every), {}
    for column, each in enumerate(axes):
        part = slice(column * rows, (column + 1) * rows)
        for k, (name, numbers) in enumerate(marks.items()):
            centre, low, high = numbers[part].T
            places = np.arange(len(centre)) + 0.75 * ((k + 0.5) / len(marks) - 0.5)
            each.hlines(places, low, high, color=canvas.colour(k), lw=1.6 * size)
            marker = canvas.MARKERS[k % len(canvas.MARKERS)]
            keys[name] = each.plot(centre, places, marker, color=canvas.colour(k), ms=4.5 * size)[0]
        label_rows(each, labels[part], rows, every, canvas.NORMAL if size == 1 else 7)
        if columns > 1:
            each.locator_params("x", nbins=3, min_n_ticks=2)
    for each in axes:
        each.axvline(0, color=canvas.GREY, lw=0.8, ls="--", zorder=1)
    note = f"One row in {every} is labelled." * (every > 1)
    return axes, keys if len(keys) > 1 else {}, note


def label_rows(ax: Any, labels: Sequence[Any], rows: int, every: int, size: float) -> None:
    places = range(0, len(labels), every)
    ax.set_yticks(places, [canvas.plain(labels[k]) for k in places], fontsize=size)
    ax.set_ylim(rows - 0.4, -0.6)
    ax.tick_params("y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="y", color=canvas.PALE, lw=0.7)
    ax.set_axisbelow(True)


def _comparison(table: Any, ax: Any) -> Figure:
    name, places = table.columns[0], np.arange(len(table))
    score, se, dse = (table[column].to_numpy(float) for column in (name, "SE", "dSE"))
    shared, ax = ax is not None, canvas.panel(ax, 1.3 + 0.45 * len(table))
    ax.hlines(places, score - se, score + se, color=canvas.MAIN, lw=1.5)
    keys = {f"{name} ± SE": ax.plot(score, places, "o", color=canvas.MAIN, mfc="white", ms=7)[0]}
    if penalty := next((x for x in (f"p{name}", "pD") if x in table.columns), None):
        fitted = score - 2 * table[penalty].to_numpy(float)
        keys["in sample"] = ax.plot(fitted, places, "o", color=canvas.INK, ms=5)[0]
    others = np.isfinite(dse)
    above, ends = places[others] - 0.3, ((score + sign * dse)[others] for sign in (-1, 1))
    ax.hlines(above, *ends, color=canvas.SECOND, lw=1.3)
    keys["difference ± SE"] = ax.plot(score[others], above, "^", color=canvas.SECOND, ms=6)[0]
    ax.axvline(score.min(), color=canvas.GREY, lw=0.8, ls="--", zorder=1)
    label_rows(ax, list(table.index), len(table), 1, canvas.NORMAL)
    ax.set_xlabel("deviance (lower is better)")
    return canvas.finish(ax, table, keys, shared=shared)


def paretoplot(x: Any, *, ax: Any = None) -> Figure:
    """The Pareto k of each observation, from a fit or from `PSIS(fit, pointwise=True)`."""
    if isinstance(x, Draws | np.ndarray):
        from instan.checks import PSIS

        x = PSIS(x, pointwise=True, repair=False)
    if not {"k_raw", "repair"} <= set(getattr(x, "columns", ())):
        raise TypeError("paretoplot takes a fit, or what PSIS(fit, pointwise=True) returns.")
    raw, repaired = x["k_raw"].to_numpy(float), x["repair"].to_numpy(object).astype(bool)
    raw = np.minimum(raw, 1.1 * raw[np.isfinite(raw)].max(initial=1))
    places, high = np.arange(len(x)) + 1, (raw > HIGH_K) & ~repaired
    shared, ax, keys = ax is not None, canvas.panel(ax), {}
    fine = ~high & ~repaired
    ax.plot(places[fine], raw[fine], "o", color=canvas.MAIN, ms=4 if len(x) < 500 else 2, mew=0)
    for name, rows, fill in ((f"above {HIGH_K}", high, None), ("repaired", repaired, "white")):
        if rows.any():
            keys[name] = ax.plot(places[rows], raw[rows], "^", color=canvas.ALARM, mfc=fill)[0]
    labels = list(x.get("observation", places))
    for k in np.argsort(-raw)[:5]:
        if raw[k] > 0.5:
            text, style = canvas.plain(labels[k]), {"size": canvas.SMALL}
            ax.annotate(text, (places[k], raw[k]), (5, 2), textcoords="offset points", **style)
    ax.axhline(HIGH_K, color=canvas.ALARM, lw=0.9, ls="--")
    ax.axhline(0.5, color=canvas.GREY, lw=0.7, ls=":")
    ax.set(xlabel="observation", ylabel="Pareto k", ylim=(None, max(ax.get_ylim()[1], 0.85)))
    return canvas.finish(ax, x, keys, shared=shared)
