"""Data against what a fit would replicate."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from instan.checks.effects.designs import design_of
from instan.results.display.digits import steadied
from instan.results.draws import spread
from instan.views.plots import canvas, density
from instan.views.plots.marginal import histogram
from instan.views.plots.outcomes import censored, expected, formula_of, groups_of, replicated
from instan.views.plots.series import interval, percent

Array = np.ndarray

_MOST_GROUPS = 24
_MOST_FOR_LIMITS = 10_000  # values of each replicate that decide how far the axis reaches
_MOST_STEPS = 2000  # of a survival curve, which is more than a figure has pixels
_KAPLAN_MEIER = "Some values are censored, so the data are shown as Kaplan and Meier's estimate."
_LATE = "In every curve, a row is at risk only from its truncation on."


def ppcplot(
    fit: Any,
    of: Any = None,
    *,
    by: Any = None,
    stat: Callable[[Array], float] | None = None,
    survival: bool = False,
    replicates: Any = None,
    n: int = 50,
    prob: float = 0.89,
    ax: Any = None,
) -> Figure:
    """The distribution of the data over those of `n` replicates, or one `stat` among theirs.

    `of` names the outcome, or holds it. `replicates` names or holds draws of the fit's own. `by`
    names a column, or has a label for each value, and gives each group a panel. Censored outcomes
    are shown as `survival` curves.
    """
    if stat is not None and not callable(stat):
        raise TypeError(f"stat is a function of the values, such as np.max, not {stat!r}.")
    name, observed, copies = replicated(fit, of, replicates)
    is_cut, entries = censored(fit, name) if replicates is None else (None, None)
    late = _LATE * (entries is not None)
    entries = np.full(len(observed), -np.inf) if entries is None else entries
    is_cut = np.zeros(len(observed), bool) if is_cut is None else is_cut
    if stat is not None and is_cut.any():
        raise ValueError(f"Some values of {name} are censored, so the data have no such stat.")
    groups = {"": np.arange(len(observed))} if by is None else groups_of(fit, name, by, len(is_cut))
    groups, left_out = _largest(groups)
    notes = [_KAPLAN_MEIER * bool(is_cut.any()), late, left_out]
    shared, asides = ax is not None, []
    columns = 2 if len(groups) == 4 else 3 if len(groups) <= 9 else 4
    axes = [canvas.panel(ax)] if by is None else canvas.panels(len(groups), columns, 1.9, ax)
    are_counts = density.is_discrete(observed) and density.is_whole(copies)
    some, label, categories = spread(len(copies), n), name, ()
    if model := formula_of(fit):
        label = fit.source.title(name)
        categories = model.fitted_columns().categories.get(label, ())
    if stat is not None:
        label = f"{getattr(stat, '__name__', 'T').replace('<lambda>', 'T')}({label})"
    for axis, places in zip(axes, groups.values(), strict=True):
        own, others = observed[places], copies if by is None else copies[:, places]
        if stat is not None:
            keys, share = _statistic(axis, stat, own, others)
            asides.append(f"{share:.0%}")
        elif survival or is_cut.any():
            keys = _survival(axis, own, is_cut[places], entries[places], [others[k] for k in some])
        elif are_counts:
            keys = _counts(axis, own, others, prob, 15 if len(axes) == 1 else 6, categories)
        else:
            keys = _densities(axis, own, others, some)
        axis.set_xlabel(canvas.plain(label))
    if asides:
        part = asides[0] if by is None else "Above each panel is what share"
        notes.append(f"{part} of the replicates are at least as large as the data.")
    if by is not None:
        _as_grid(axes, same_scale=stat is None and not are_counts)
        canvas.titles(axes, groups, asides)
    return canvas.finish(axes[0], fit, keys, *notes, shared=shared)


def _largest(groups: dict[str, Array]) -> tuple[dict[str, Array], str]:
    """As many groups as stay readable, and a note if any are left out."""
    kept = sorted(groups, key=lambda title: -len(groups[title]))[:_MOST_GROUPS]
    note = f"The largest {len(kept)} of {len(groups):,} groups are shown."
    return {k: x for k, x in groups.items() if k in kept}, note * (len(kept) < len(groups))


def _as_grid(axes: list[Any], same_scale: bool) -> None:
    columns = axes[0].get_gridspec().ncols if len(axes) > 1 else 1
    limits = density.extent([axis.get_xlim() for axis in axes])
    for number, axis in enumerate(axes):
        if number < len(axes) - columns:
            axis.set_xlabel("")
        if number % columns:
            axis.set_ylabel("")
        if same_scale:
            axis.set_xlim(limits)


def _statistic(
    ax: Any, stat: Callable[[Array], float], observed: Array, copies: Array
) -> tuple[dict[str, Any], float]:
    own, others = stat(observed), steadied(density.finite([stat(copy) for copy in copies]))
    keys = {"replicates": histogram(ax, others, 40)}
    keys["data"] = ax.axvline(own, color=canvas.INK, lw=2)
    canvas.bare(ax)
    return keys, float(np.mean(others >= own))


def _densities(ax: Any, observed: Array, copies: Array, some: Array) -> dict[str, Any]:
    rows = [*(copies[k] for k in some), observed]
    step = len(observed) // _MOST_FOR_LIMITS + 1
    bulk = density.window([row[::step] for row in rows])
    limits = density.extent([*bulk, *density.window(observed)])
    support = density.extent([*density.extent(copies), *density.extent(observed)])
    *curves, bold = (density.curve(row, limits, support=support) for row in rows)
    lines = [ax.plot(*xy, color=canvas.MAIN, alpha=0.25, lw=0.7)[0] for xy in curves]
    keys = {"replicates": lines[0], "data": ax.plot(*bold, color=canvas.INK, lw=2)[0]}
    ax.set_xlim(density.padded(limits, 0.02))
    if len(observed) <= 200:
        ax.plot(observed, 0 * observed, "|", color=canvas.INK, ms=10, mew=0.7)
    ax.set_ylim(bottom=0)
    canvas.bare(ax)
    return keys


def _survival(
    ax: Any, observed: Array, is_cut: Array, entries: Array, copies: list[Array]
) -> dict[str, Any]:
    """The share that lies above each value. A row counts from its entry for as long as it was seen.

    Replicates are followed to their ends, so they match the data only among the rows at risk.
    """
    entries = np.sort(entries)

    def curve(values: Array, is_cut: Array) -> tuple[Array, Array]:
        order = np.lexsort((is_cut, values))
        at_risk = entries.searchsorted(values[order], "right") - np.arange(len(values))
        hazards = ~is_cut[order] / at_risk
        kept = spread(len(values) + 1, _MOST_STEPS)
        kept[-1] = len(values)
        return np.r_[values.min(), values[order]][kept], np.cumprod(np.r_[1, 1 - hazards])[kept]

    style = {"color": canvas.MAIN, "alpha": 0.25, "lw": 0.7, "where": "post"}
    lines = [ax.step(*curve(row, np.zeros_like(is_cut)), **style)[0] for row in copies]
    [bold] = ax.step(*curve(observed, is_cut), color=canvas.INK, lw=2, where="post")
    ax.set(xlim=density.padded(density.extent(observed), 0.02), ylim=(0, 1.02))
    ax.set_ylabel("share above")
    return {"replicates": lines[0], "data": bold}


def _counts(
    ax: Any, observed: Array, copies: Array, prob: float, most: int, categories: Sequence[Any]
) -> dict[str, Any]:
    """How often each value occurs. The last bar takes in all that lies beyond it."""
    low, high = density.window(observed)
    levels = np.arange(max(np.nanmin(copies), low - 3), min(np.nanmax(copies), high + 3) + 1)
    levels = np.arange(int(levels.min(initial=low)), int(levels.max(initial=high)) + 1)
    edges = [-np.inf, *(levels[1:] - 0.5), np.inf]
    own, *others = (np.histogram(density.finite(row), edges)[0] for row in (observed, *copies))
    bars = ax.bar(levels, own, 0.85, color="#CCCCCC")
    ax.vlines(levels, *interval(np.array(others), prob), color=canvas.MAIN, lw=1.5)
    [dots] = ax.plot(levels, np.mean(others, axis=0), "o", color=canvas.MAIN, ms=4)
    ticks = levels[:: len(levels) // most + 1] if len(levels) > most else levels
    low, high = density.extent([*density.extent(observed), *density.extent(copies)])
    first, last = int(levels[0]), int(levels[-1])
    signs = {first: "≤" * int(low < first), last: "≥" * int(high > last)}
    names = dict(enumerate(map(canvas.plain, categories), 1))
    ax.set_xticks(ticks, [f"{signs.get(x, '')}{names.get(x, x)}" for x in ticks.tolist()])
    ax.set_ylabel("count")
    return {"data": bars, f"replicates: mean and {percent(prob)}": dots}


def postcheck(
    fit: Any,
    prob: float = 0.89,
    window: int | None = 20,
    *,
    of: Any = None,
    replicates: Any = None,
    max_rows: int | None = 5,
) -> Figure:
    """Case by case: the observation, the interval of its replicates, and a formula's mean.

    A row holds `window` cases, or more if `max_rows` would not hold them all.
    """
    name, observed, copies = replicated(fit, of, replicates)
    mean, trials = None, np.ones(1)
    if (model := formula_of(fit)) and name == model.outcome:
        design = design_of(fit, name)
        mean, trials = expected(fit, name), design.trials_in(design.frame)
    count = len(observed)
    if np.size(trials) not in (1, count) or (mean is not None and mean.shape[1] != count):
        mean, trials = None, np.ones(1)
    with np.errstate(all="ignore"):
        observed, (low, high) = observed / trials, interval(copies, prob) / trials
        mean = None if mean is None else mean / trials
    width = max(window or count, -(-count // (max_rows or count)))
    axes = canvas.panels(-(-count // width), 1, 1.6)
    size, keys = min(1.0, max(40 / width, 0.3)), {}
    for start, ax in zip(range(0, count, width), axes, strict=True):
        part = slice(start, start + width)
        cases = np.arange(1, count + 1)[part]
        band = {"color": canvas.MAIN, "alpha": 0.3, "lw": min(5, 300 / width)}
        keys[f"replicates: {percent(prob)}"] = ax.vlines(cases, low[part], high[part], **band)
        if mean is not None:
            ax.vlines(cases, *interval(mean[:, part], prob), color=canvas.MAIN, lw=1.5 * size)
            style = {"color": canvas.MAIN, "mfc": "white", "ms": 5 * size}
            [dots] = ax.plot(cases, mean[:, part].mean(axis=0), "o", **style)
            keys[f"mean: {percent(prob)}"] = dots
        keys["data"] = ax.plot(cases, observed[part], "D", color=canvas.INK, ms=3.5 * size)[0]
        ax.set_xlim(start + 0.5, start + min(width, count) + 0.5)
        ax.locator_params("x", integer=True)
        ax.set_ylabel(canvas.plain(name, 18) if np.all(trials == 1) else "proportion")
        if ax is not axes[0]:
            ax.sharey(axes[0])
    axes[0].set_ylim(density.padded(density.extent([low, high, observed])))
    axes[-1].set_xlabel("case")
    return canvas.finish(axes[0], fit, keys)
