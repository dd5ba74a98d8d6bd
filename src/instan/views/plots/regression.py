"""An outcome against a predictor."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from instan.checks import prediction
from instan.checks.linking import link
from instan.compiler.lower.prediction.plan import Question
from instan.formulas.ulam.expand import indexed_axes
from instan.formulas.ulam.new_data import new_inputs
from instan.views.plots import canvas, density
from instan.views.plots.outcomes import data_of, expected, formula_of, replicated, trials_of
from instan.views.plots.series import interval, percent

Array = np.ndarray

_GRID, _DRAWS = 60, 4000


class _Band(NamedTuple):
    """Draws of the mean and of predictions along `x`, and the data to go with them."""

    name: str
    x: Array
    mean: Array | None
    predictions: Array | None
    points: tuple[Array, Array] | None
    ticks: list[str] | None = None  # if x is a category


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
    model, note = formula_of(fit), ""
    if model and isinstance(x, str) and isinstance(predictions, bool):
        held = _held(model, x, by, at or {})
        varying = prediction.varying_indices(fit.posterior)
        pooled = [title for title in held if model.names[title] in varying]
        bands = list(_along(fit, x, mean, predictions, by, {**held, **(at or {})}, pooled))
        note = canvas.plain(_note(held, pooled, mean), 200)
        proportion = np.any(trials_of(model) != 1)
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
        shift = 0.6 * ((number + 0.5) / len(bands) - 0.5) if band.ticks else 0
        parts = ("predictions", band.predictions, 0.14), ("mean", band.mean, 0.35)
        for name, draws, alpha in parts:
            if draws is not None:
                ends = interval(draws, prob)[:, order]
                style: dict[str, Any] = {"color": colour, "alpha": alpha}
                if band.ticks:
                    fill = ax.vlines(band.x[order] + shift, *ends, lw=9, **style)
                else:
                    fill = ax.fill_between(band.x[order], *ends, lw=0, **style)
                keys.setdefault(f"{name}: {percent(prob)}", fill)
        if (centre := band.predictions if band.mean is None else band.mean) is not None:
            line, heights = "_" if band.ticks else "-", np.nanmean(centre, axis=0)[order]
            ax.plot(band.x[order] + shift, heights, line, color=colour, lw=1.8, ms=14, mew=1.8)
        if band.ticks:
            ax.set_xticks(band.x, list(map(canvas.plain, band.ticks)))
        if band.points:
            few, marker = len(band.points[0]) < 500, canvas.MARKERS[number % len(canvas.MARKERS)]
            style = {"color": colour if by else canvas.INK, "ms": 4 if few else 2, "mew": 0}
            [dots] = ax.plot(
                band.points[0] + shift, band.points[1], marker, alpha=0.8 if few else 0.3, **style
            )
            keys[band.name if by else "data"] = dots
    ax.set(xlabel=canvas.plain(x) if isinstance(x, str) else "", ylabel=canvas.plain(outcome))
    ax.margins(x=0.2 if bands[0].ticks else 0.02)
    return canvas.finish(ax, fit, keys, note, shared=shared)


def _given(fit: Any, x: Any, mean: Any, predictions: Any, y: Any) -> _Band:
    if isinstance(x, str):
        if x not in (data := data_of(fit)):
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
    if len(rows) != 1:
        raise ValueError(f"{x} must be a column with one value for each row.")
    for name in at:
        _column(model, name)
    indices, trials = _indices(model), trials_of(model)
    for name, column in model.columns.items():
        if name == model.outcome or column.title in (x, by, *at) or column.values.shape[:1] != rows:
            continue
        if column.values.ndim > 1:
            held[column.title] = np.nanmean(column.values, axis=0)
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


def _indices(model: Any) -> set[str]:
    nodes = [node for line in model.lines for node in line.walk() if node.kind == "index"]
    return {name for node in nodes for part in node.args[1:] for name in part.names}


def _note(held: dict[str, Any], pooled: list[str], mean: str | None) -> str:
    def shown(value: Any) -> str:
        return (
            value if isinstance(value, str) else "its means" if np.ndim(value) else f"{value:z.3g}"
        )

    fixed = ", ".join(f"{name} = {shown(x)}" for name, x in held.items() if name not in pooled)
    groups = " and ".join(pooled)
    whose = f"For a new {groups}." if mean else f"The mean is for a typical {groups}."
    return " ".join([f"Held at {fixed}."] * bool(fixed) + [whose] * bool(pooled))


def _along(
    fit: Any,
    x: str,
    mean: str | None,
    predictions: bool,
    by: str | None,
    at: dict[str, Any],
    pooled: list[str],
) -> Iterator[_Band]:
    model = formula_of(fit)
    across = _column(model, x)
    with np.errstate(all="ignore"):
        up = model.columns[model.outcome].values / trials_of(model)
    grid = np.linspace(*density.extent(across.values), _GRID)
    grid = np.unique(grid.round()) if density.is_whole(across.values) else grid
    values, ticks = at.pop(x, across.labels or grid), None
    grid = new_inputs(model, {x: list(values)}, False).arrays[model.names[x]]
    if across.labels or x in _indices(model):
        ticks = [each if isinstance(each, str) else f"{each:g}" for each in values]
    groups: dict[Any, Any] = {None: slice(None)}
    if by:
        index = _column(model, by)
        names = dict(enumerate(index.labels or (), 1))
        groups = {names.get(k, k): index.values == k for k in np.unique(index.values).tolist()}
        if len(groups) > len(canvas.COLOURS):
            raise ValueError(f"{by} has {len(groups)} groups. Pick one, as in at={{{by!r}: ...}}.")
    for group, rows in groups.items():
        fixed = at | ({by: group} if by else {})
        data = {x: list(values)} | {name: [value] * len(grid) for name, value in fixed.items()}
        centre, spread = _draws(fit, data, mean, predictions, pooled)
        name = group if isinstance(group, str) else f"{by} = {group or 0:g}"
        yield _Band(name, grid, centre, spread, (across.values[rows], up[rows]), ticks)


def _draws(
    fit: Any, data: dict[str, Any], mean: str | None, predictions: bool, pooled: list[str]
) -> tuple[Array | None, Array | None]:
    """The mean and the predictions. The `pooled` indices stand for their whole population."""
    model = formula_of(fit)
    trials = np.asarray(trials_of(model, data))
    kept = tuple(model.names[title] for title in data if title not in pooled)
    question = Question((model.outcome,), "outcome", "population" if pooled else "fitted", kept)
    typical = _group_means(model, data, pooled)
    given = new_inputs(model, data | typical, False)
    if mean:
        fresh = {title: _new_group(_column(model, title)) for title in pooled}
        fresh |= {title: np.concatenate([x, x[:1]]) for title, x in typical.items()}
        centre = link(fit, data | fresh, vars=mean, seed=0, new_groups=True)
    elif (centre := expected(fit, given, question)) is not None:
        centre = centre / trials
    if not predictions:
        return centre, None
    question = question._replace(effects="new" if pooled else "fitted")
    [spread] = prediction.predictions(fit, given, question, _DRAWS, 0).values()
    return centre, spread / trials


def _group_means(model: Any, data: dict[str, Any], pooled: list[str]) -> dict[str, Array]:
    """The predictors that have a value for each group of a pooled index, at their means."""
    axes = indexed_axes(model.plan.lines)
    names = {model.names[title] for title in pooled}
    found = [
        model.columns.get(base) for (base, axis), by in axes.items() if not axis and names & {*by}
    ]
    return {
        x.title: np.broadcast_to(x.values.mean(axis=0), x.values.shape)
        for x in found
        if x and not x.labels and x.title not in {*data, *_indices(model)}
    }


def _new_group(index: Any) -> Any:
    return "a new one" if index.labels else index.levels + 1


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
