"""An outcome against a predictor."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from instan.plots import canvas, density
from instan.plots.outcomes import expectation, formula_of, replicated
from instan.plots.series import interval, percent

Array = np.ndarray

_GRID = 60


class _Band(NamedTuple):
    """Draws of the mean and of predictions along `x`, and the data to go with them."""

    name: str
    x: Array
    mean: Array | None
    predictions: Array | None
    points: tuple[Array, Array] | None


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
    in `at`. For a Stan program, `mean` is an expression with a cell for each value of `x`.
    """
    model, note = formula_of(fit), ""
    if model and hasattr(fit, "link") and isinstance(x, str) and isinstance(predictions, bool):
        held = _held(model, x, by, at or {})
        bands = list(_along(fit, x, mean, predictions, by, {**held, **(at or {})}))
        shown = [f"{k} = {v if isinstance(v, str) else format(v, 'z.3g')}" for k, v in held.items()]
        note = canvas.plain(f"Held at {', '.join(shown)}.", 200) if held else ""
        proportion = np.any(expectation(model)[1] != 1)
        outcome = model.columns[model.outcome].title + " (proportion)" * bool(proportion)
    elif by or at:
        raise ValueError("by and at need a fit made from formulas, and the name of a column as x.")
    else:
        bands = [_given(fit, x, mean, predictions, y)]
        outcome = bands[0].name
    shared, ax = ax is not None, canvas.panel(ax, 4)
    keys: dict[str, Any] = {}
    for number, band in enumerate(bands):
        colour, order = canvas.colour(number), np.argsort(band.x)
        parts = ("predictions", band.predictions, 0.14), ("mean", band.mean, 0.35)
        for name, draws, alpha in parts:
            if draws is not None:
                ends = interval(draws, prob)[:, order]
                fill = ax.fill_between(band.x[order], *ends, color=colour, alpha=alpha, lw=0)
                keys.setdefault(f"{name}: {percent(prob)}", fill)
        if (centre := band.predictions if band.mean is None else band.mean) is not None:
            ax.plot(band.x[order], np.nanmean(centre, axis=0)[order], color=colour, lw=1.8)
        if band.points:
            few, marker = len(band.points[0]) < 500, canvas.MARKERS[number % len(canvas.MARKERS)]
            style = {"color": colour if by else canvas.INK, "ms": 4 if few else 2, "mew": 0}
            [dots] = ax.plot(*band.points, marker, alpha=0.8 if few else 0.3, **style)
            keys[band.name if by else "data"] = dots
    ax.set(xlabel=canvas.plain(x) if isinstance(x, str) else "", ylabel=canvas.plain(outcome))
    ax.margins(x=0.02)
    return canvas.finish(ax, fit, keys, note, shared=shared)


def _given(fit: Any, x: Any, mean: Any, predictions: Any, y: Any) -> _Band:
    if isinstance(x, str):
        if x not in (data := getattr(getattr(fit, "posterior", None), "data", {})):
            raise KeyError(f"The fit has no data named {x}. Pass the values as x.")
        x = data[x]
    x, name, points = np.asarray(x, float).ravel(), "", None
    if predictions is True:
        name, y, predictions = replicated(fit, y)
    elif isinstance(y, str):
        name, y = y, fit.posterior.data[y]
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
    return _Band(name, x, parts["mean"], parts["predictions"], points)


def _column(model: Any, name: str) -> Any:
    if (column := model.columns.get(model.names.get(name))) is None:
        known = ", ".join(each.title for each in model.columns.values())
        raise KeyError(f"The model has no column {name}. It has {known}.")
    return column


def _held(model: Any, x: str, by: str | None, at: Mapping[str, Any]) -> dict[str, Any]:
    """Each other column's mean; or for an index, a count of trials or a 0/1, its commonest."""
    rows, held = _column(model, x).values.shape, {}
    for name in at:
        _column(model, name)
    indices = {
        name
        for line in model.lines
        for node in line.walk()
        if node.kind == "index"
        for part in node.args[1:]
        for name in part.names
    }
    trials = expectation(model)[1]
    for name, column in model.columns.items():
        if name == model.outcome or column.title in (x, by, *at) or column.values.shape != rows:
            continue
        levels, shares = density.shares(column.values)
        if column.labels:
            held[column.title] = column.labels[int(levels[shares.argmax()]) - 1]
        elif column.title in indices or len(levels) <= 2 or column.values is trials:
            held[column.title] = levels[shares.argmax()]
        else:
            mean, sd = np.nanmean(column.values), np.nanstd(column.values)
            held[column.title] = mean if abs(mean) > 1e-9 * sd else 0
    return held


def _along(
    fit: Any, x: str, mean: str | None, predictions: bool, by: str | None, at: dict[str, Any]
) -> Iterator[_Band]:
    model = formula_of(fit)
    across, (link, trials) = _column(model, x).values, expectation(model)
    with np.errstate(all="ignore"):
        up = model.columns[model.outcome].values / trials
    grid = np.linspace(*density.extent(across), _GRID)
    grid = np.asarray(at.pop(x, np.unique(grid.round()) if density.is_whole(across) else grid))
    groups: dict[Any, Any] = {None: slice(None)}
    if by:
        index = _column(model, by)
        names = dict(enumerate(index.labels or (), 1))
        groups = {names.get(k, k): index.values == k for k in np.unique(index.values).tolist()}
        if len(groups) > len(canvas.COLOURS):
            raise ValueError(f"{by} has {len(groups)} groups. Pick one, as in at={{{by!r}: ...}}.")
    for group, rows in groups.items():
        fixed = at | ({by: group} if by else {})
        data = {x: grid} | {name: [value] * len(grid) for name, value in fixed.items()}
        centre = fit.link(data, vars=mean or link) if mean or link else None
        spread = None
        if predictions:
            spread = fit.sim(data, 4000, seed=0) / np.asarray(expectation(model, data)[1])
        name = group if isinstance(group, str) else f"{by} = {group or 0:g}"
        yield _Band(name, grid, centre, spread, (across[rows], up[rows]))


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
    ax.fill_between(x, *band, color=col, alpha=alpha, lw=0)
    return canvas.whole(ax)
