"""Two quantities at a time: pairs, a joint plot, and the paths of HMC."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from instan.errors import SamplingError
from instan.results.draws import spread
from instan.runs.textbook import Textbook
from instan.views.plots import canvas, density
from instan.views.plots.series import Names, Series, divergent, one, series

Array = np.ndarray

_CANDIDATES = 2000  # the most cells that are searched for the strongest correlations


def pairs(fit: Any, pars: Names = None, n: int | None = 500, *, most: int | None = 6) -> Figure:
    """`n` draws above the diagonal, with every divergence; densities on it; correlations below."""
    flags = divergent(fit)
    found, note = entangled(series(fit, pars), most, flags)
    count, columns = len(found), [values.ravel() for values in found.values()]
    if count < 2:
        raise ValueError("pairs needs two or more quantities. For one, use dens.")
    side = max(min(1.9 * count, canvas.WIDTH), 1.15 * count)
    grid = canvas.figure(side, side + 0.3).subplots(count, count)
    correlations = _correlations(np.array(columns))
    keys: dict[str, Any] = {}
    limits = [density.padded(density.extent(values)) for values in columns]
    for (row, column), ax in np.ndenumerate(grid):
        canvas.styled(ax).set(xlim=limits[column], yticks=[])
        ax.spines[:].set(visible=True, color="#CCCCCC")
        if row == column:
            density.draw(ax, columns[row], canvas.MAIN, limits[row])
            ax.set_ylim(0, 1.3 * ax.get_ylim()[1])
            ax.locator_params("x", nbins=3, min_n_ticks=2)
            # Under the diagonal there is room, so the scale need not push the panels apart.
            ax.xaxis.set_in_layout(row == count - 1)
            _write(ax, canvas.plain(list(found)[row], 18), 0.88, canvas.NORMAL)
            continue
        ax.set_xticks([])
        if row < column:
            keys |= _scatter(ax, columns[column], columns[row], flags, n)
            ax.set_ylim(limits[row])
        else:
            ax.set_axis_off()
            if np.isfinite(r := correlations[row, column]):
                _write(ax, f"{r:z.2f}".replace("-", "−"), 0.45, 9 + 9 * abs(float(r)))
    return canvas.finish(grid[0, 0], fit, keys, note)


def _write(ax: Any, text: str, height: float, size: float) -> None:
    place = {"ha": "center", "va": "center", "transform": ax.transAxes}
    ax.text(0.5, height, text, size=size, in_layout=False, **place)


def _correlations(rows: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.corrcoef(rows) if rows.shape[1] > 1 else np.full((len(rows),) * 2, np.nan)


def entangled(found: Series, most: int | None, flags: Array | None) -> tuple[Series, str]:
    """The cells of the most correlated pairs, and the one at whose edge divergences gather."""
    if most is None or len(found) <= most:
        return found, ""
    labels = list(found)[:_CANDIDATES]
    rows = np.array([found[label].ravel() for label in labels])
    strength = np.abs(np.nan_to_num(_correlations(rows)))
    np.fill_diagonal(strength, 0)
    ranked = np.argsort(-strength.max(axis=1), kind="stable")
    partners = [k for cell in ranked for k in (cell, strength[cell].argmax())]
    which = "the most correlated"
    if flags is not None:
        centre = np.median(rows[:, flags.ravel()], axis=1, keepdims=True)
        lopsided = np.abs((rows > centre).mean(axis=1) - (rows < centre).mean(axis=1))
        partners.insert(0, lopsided.argmax())
        which += ", and the one most tied to the divergences"
    kept = sorted(list(dict.fromkeys(partners))[:most])
    note = canvas.some_shown(most, len(found), which)
    return {labels[k]: found[labels[k]] for k in kept}, note


def _scatter(ax: Any, x: Array, y: Array, flags: Array | None, n: int | None) -> dict[str, Any]:
    shown = spread(len(x), n)
    alpha = float(np.clip(12 / np.sqrt(len(shown)), 0.25, 0.9))
    style = {"color": canvas.MAIN, "ms": 3, "mew": 0, "alpha": alpha, "rasterized": True}
    ax.plot(x[shown], y[shown], "o", **style)
    if flags is None:
        return {}
    x, y = x[flags.ravel()], y[flags.ravel()]
    return {f"divergence ({len(x):,})": ax.plot(x, y, "x", color=canvas.ALARM, ms=4.5, mew=1.1)[0]}


def jointplot(fit: Any, x: str, y: str, n: int | None = 10_000, *, ax: Any = None) -> Figure:
    """Two cells or expressions against each other, with divergences marked and both margins."""
    across, up = one(fit, x).ravel(), one(fit, y).ravel()
    shared = ax is not None
    if not shared:
        made = canvas.figure(5.8, 5)
        grid = made.add_gridspec(2, 2, width_ratios=(6, 1), height_ratios=(1, 6))
        ax = canvas.styled(made.add_subplot(grid[1, 0]))
        top, side = made.add_subplot(grid[0, 0], sharex=ax), made.add_subplot(grid[1, 1], sharey=ax)
        style: dict[str, Any] = {"color": canvas.MAIN, "alpha": 0.45, "lw": 0}
        top.fill_between(*density.curve(across, density.extent(across)), **style)
        side.fill_betweenx(*density.curve(up, density.extent(up)), **style)
        top.set_axis_off()
        side.set_axis_off()
    keys = _scatter(ax, across, up, divergent(fit), n)
    ax.set(xlabel=canvas.plain(x, 60), ylabel=canvas.plain(y, 60))
    return canvas.finish(ax, fit, keys, shared=shared)


def pathplot(
    fit: Any, x: str, y: str, count: int = 4, *, chain: int = 1, first: int = 1, ax: Any = None
) -> Figure:
    """Successive trajectories of a fit with `algorithm="hmc"`, over its draws.

    Chains and draws count from 1.
    """
    if not isinstance(fit.method, Textbook):
        raise SamplingError('Only a fit with algorithm="hmc" has trajectories.')
    if not (1 <= chain <= fit.chains and 1 <= first <= fit.num_draws_sampling):
        raise ValueError(
            f"chain must be from 1 to {fit.chains}, and first from 1 to {fit.num_draws_sampling}."
        )
    paths = fit.method.trajectories(count, chain=chain - 1, first=first - 1)
    across, up = one(fit, x).ravel(), one(fit, y).ravel()
    shared, ax, keys = ax is not None, canvas.panel(ax, 5, 5.8), {}
    shown = spread(len(across), 2000)
    ax.plot(across[shown], up[shown], "o", color="#CCCCCC", ms=3, mew=0, rasterized=True)
    # A divergent path leaves the picture, rather than shrink it.
    ax.set(
        xlim=density.padded(density.extent(across), 0.1),
        ylim=density.padded(density.extent(up), 0.1),
    )
    for number, path in enumerate(paths, 1):
        xs, ys = one(path.points, x)[0], one(path.points, y)[0]
        style = {"color": canvas.colour(number - 1), "lw": 1.3, "marker": ".", "ms": 4}
        ax.plot(xs, ys, ls="-" if path.accepted else "--", **style)
        if number == 1:
            keys["start"] = ax.plot(xs[0], ys[0], "s", color=canvas.INK, zorder=3)[0]
        end = "accepted" if path.accepted else "divergent" if path.divergent else "rejected"
        marker = {"accepted": "o", "rejected": "o", "divergent": "X"}[end]
        fill = {"accepted": canvas.INK, "rejected": "white", "divergent": canvas.ALARM}[end]
        keys[end] = ax.plot(xs[-1], ys[-1], marker, color=canvas.INK, mfc=fill, zorder=3)[0]
        ax.annotate(str(number), (xs[-1], ys[-1]), (5, 5), textcoords="offset points")
    ax.set(xlabel=canvas.plain(x, 60), ylabel=canvas.plain(y, 60))
    return canvas.finish(ax, fit, keys, shared=shared)
