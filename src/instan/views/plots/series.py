"""From what a user passes to a plot, to labelled draws."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from instan.files.labels import label
from instan.results.display.digits import steadied
from instan.results.draws import Draws
from instan.results.outline import outline, telling_columns
from instan.results.problem import Problem
from instan.results.quantities.selection import is_list_of_quantities
from instan.results.quantities.summaries import cells_of, tails_of
from instan.results.source import Source
from instan.runs.optimum import Point
from instan.statistics.convergence import Summary, summarize
from instan.views.plots import canvas

Array = np.ndarray
Names = str | Sequence[str] | None
Series = dict[str, Array]  # each of shape (chains, draws)
T = TypeVar("T")

MOST = 15  # panels


def series(source: Any, pars: Names = None) -> Series:
    """The cells of a fit's parameters, or of `pars`; or of arrays, by name or bare."""
    names = [pars] if isinstance(pars, str) else pars
    found: Series = {}
    if isinstance(source, Draws):
        if names is None:
            found = of_columns(source, usual_columns(source))
        for name in names or ():
            values, labels = cells_of(source, name)
            found |= zip(labels, np.moveaxis(values, 2, 0), strict=True)
    elif isinstance(source, Source | Problem | Point | str):
        raise TypeError(f"A plot needs draws, and this {type(source).__name__} has none.")
    else:
        if not is_named(source):
            if pars is not None and np.asarray(pars).dtype.kind in "biuf":
                raise TypeError(
                    'The second argument takes names. Give several draws as {"a": a, "b": b},'
                    " and options by keyword."
                )
            source, names = _by_name(source), None
        if names is None:
            names = [
                x
                for x in getattr(source, "columns", source)
                if np.asarray(source[x]).dtype.kind in "biuf"
            ]
        for name in names:
            values = np.atleast_1d(np.asarray(source[name], float))
            for index in np.ndindex(values.shape[1:]):
                found[label(str(name), index)] = values[(None, slice(None), *index)]
    if not found or not all(each.size for each in found.values()):
        raise ValueError("There are no draws to plot.")
    return {name: steadied(values) for name, values in found.items()}


def _by_name(bare: Any) -> dict[str, Any]:
    if is_list_of_quantities(bare):
        return {label("", [k]): each for k, each in enumerate(bare)}
    return {getattr(bare, "name", None) or "": bare}


def usual_columns(fit: Draws) -> list[int]:
    found, stored = outline(fit), {each.name: each for each in fit.layout.variables}
    shown = [stored[name] for name in fit.featured] or [*found.population, *found.varying]
    return [k for each in shown or found.derived for k in telling_columns(fit, each)]


def of_columns(fit: Draws, columns: Sequence[int]) -> Series:
    labels = fit.layout.labels()
    return {labels[k]: fit.values[:, :, k] for k in columns}


def is_named(source: Any) -> bool:
    return isinstance(source, Mapping) or hasattr(type(source), "columns")


def one(source: Any, name: str) -> Array:
    found = series(source, name)
    if len(found) > 1:
        first = next(iter(found))
        raise ValueError(f"{name} has {len(found)} cells. Name one of them, such as {first}.")
    return found.popitem()[1]


def first(found: dict[str, T], most: int | None) -> tuple[dict[str, T], str]:
    """Some cells of every variable, and a note if any are left out."""
    counts: dict[str, int] = {}
    places = []
    for name in (text.split("[")[0] for text in found):
        places.append(counts.setdefault(name, 0))
        counts[name] += 1
    return _least(found, places, most, "the first cells of each variable")


def worst(found: Series, most: int | None) -> tuple[Series, str]:
    """The cells with the least effective sample size, and a note if any are left out."""
    if most is None or len(found) <= most:
        return found, ""
    summary = summarize(np.dstack(list(found.values())), ())
    ess = np.where(summary.constant, np.inf, np.nan_to_num(least_ess(summary)))
    return _least(found, ess, most, "those with the least ESS")


def least_ess(summary: Summary) -> Array:
    return np.fmin(summary.ess_bulk, summary.ess_tail)


def _least(
    found: dict[str, T], scores: Any, most: int | None, which: str
) -> tuple[dict[str, T], str]:
    if most is None or len(found) <= most:
        return found, ""
    labels = list(found)
    kept = np.sort(np.argsort(scores, kind="stable")[:most])
    note = canvas.some_shown(most, len(found), which)
    return {labels[k]: found[labels[k]] for k in kept}, note


def divergent(source: Any) -> Array | None:
    """Of shape (chains, draws), if any transition diverged."""
    flags = source.method.statistics.get("divergent__") if isinstance(source, Draws) else None
    return flags > 0 if flags is not None and flags.any() else None


def interval(values: Array, prob: float) -> Array:
    """The ends of the central interval, along the first axis."""
    quantile: Any = np.nanquantile if np.isnan(values).any() else np.quantile
    return quantile(values, tails_of(prob), axis=0)


def percent(prob: float) -> str:
    return f"{100 * prob:g}%"
