"""How the chains moved: traces, ranks and energy."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from instan.results.display.digits import rounded
from instan.results.draws import Draws
from instan.results.method import Method
from instan.runs.chains import Chains, columns
from instan.statistics.convergence import autocorrelation, energy_fraction, summarize
from instan.views.plots import canvas, density
from instan.views.plots.series import Names, Series, divergent, least_ess, series, worst

Array = np.ndarray

_PATIENCE = 1e9  # nanoseconds of gradients that an unasked replay of warm-up may take


def traceplot(
    fit: Any,
    pars: Names = None,
    chains: Sequence[int] | None = None,
    window: tuple[int, int] | None = None,
    n_cols: int = 3,
    max_rows: int | None = 5,
    *,
    warmup: bool | None = None,
) -> Figure:
    """Each chain's draws in order, after its shaded warm-up. Chains and draws count from 1.

    A warm-up that was not saved is run again if that is quick, or if `warmup` is true.
    """
    found, note = worst(series(fit, pars), max_rows and max_rows * n_cols)
    count, length = next(iter(found.values())).shape
    numbers = list(range(1, count + 1)) if chains is None else np.ravel(chains).tolist()
    if not numbers or not set(numbers) <= set(range(1, count + 1)):
        raise ValueError(f"chains must be among 1 to {count}, not {chains}.")
    before = _warmup(fit, warmup)
    early = series(before, pars or list(found)) if before else {}
    lead = before.num_draws_sampling if before else 0
    steps = np.arange(1, lead + length + 1)
    start, stop = window or (1, len(steps))
    inside = (start <= steps) & (steps <= stop)
    if not inside.any():
        raise ValueError(f"window must overlap the draws, 1 to {len(steps)}, unlike {window}.")
    # The vertical scale follows the kept draws: a far start would flatten them.
    scaled = inside & (steps > lead) if stop > lead else inside
    flags, keys = divergent(fit), {}
    axes = canvas.panels(len(found), n_cols if len(found) > 4 else 1, 1.45, layout="none")
    for ax, (label, kept) in zip(axes, found.items(), strict=True):
        values = np.hstack([early[label], kept]) if lead else kept
        for number in numbers:
            style = {"color": canvas.colour(number - 1), "lw": 0.5, "alpha": 0.75}
            ax.plot(steps[inside], values[number - 1, inside], **style)
        if lead:
            keys["warm-up"] = ax.axvspan(0, lead + 0.5, color=canvas.PALE, lw=0, zorder=0)
        if flags is not None:
            places = lead + 1 + np.nonzero(flags[np.subtract(numbers, 1)])[1]
            rug = {"color": canvas.ALARM, "transform": ax.get_xaxis_transform()}
            keys["divergence"] = ax.plot(places, 0 * places + 0.03, "|", **rug)[0]
        ax.set_ylim(density.padded(density.extent(values[np.subtract(numbers, 1)][:, scaled]), 0.1))
        ax.set_xlim(start - 1, min(stop, len(steps)))
    canvas.titles(axes, found, diagnostics(found))
    canvas.finish(axes[0], fit, _chain_keys(numbers) | keys, note)
    return canvas.arrange(axes)


def _warmup(fit: Any, wanted: bool | None) -> Draws | None:
    chains = fit.method if isinstance(fit, Draws) else None
    if wanted is False or not isinstance(chains, Chains) or not chains.adaptation.iterations:
        return None
    run, settings, posterior = chains.run, chains.settings, chains.posterior
    if not run.warmup_draws.size:
        if not wanted and run.warmup_gradients * (posterior.bound.gradient_cost + 200) > _PATIENCE:
            return None
        again = dataclasses.replace(settings, save_warmup=True, iter_sampling=1)
        run = chains.sampler.sample(posterior.bound, again)
        # Another machine or version gives another warm-up, which must not pass for this run's.
        if not np.array_equal(run.draws[:, 0], chains.points[:, 0]) or not run.warmup_draws.size:
            return None
    method = Method(statistics=columns(run.warmup_stats))
    return Draws(fit.layout, method, (chains.warmup_values(run), []))


def diagnostics(found: Series) -> list[str]:
    summary = summarize(np.dstack(list(found.values())), ())
    return [
        "constant"
        if constant
        else f"ESS {rounded(ess, 0)}" + f"  R-hat {r_hat:.2f}" * int(r_hat > 0)
        for constant, ess, r_hat in zip(
            summary.constant, least_ess(summary), summary.r_hat, strict=True
        )
    ]


def _chain_keys(numbers: Sequence[int]) -> dict[str, Any]:
    if not 1 < len(numbers) <= len(canvas.COLOURS):
        return {}
    return {f"chain {k}": Line2D([], [], color=canvas.colour(k - 1), lw=2) for k in numbers}


def trankplot(
    fit: Any, pars: Names = None, bins: int = 30, n_cols: int = 3, max_rows: int | None = 5
) -> Figure:
    """For each chain, a histogram of its draws' ranks among all. Good ones are flat and cross."""
    found, note = worst(series(fit, pars), max_rows and max_rows * n_cols)
    count, length = next(iter(found.values())).shape
    if count < 2:
        raise ValueError("A trank plot compares chains, so it needs two or more.")
    axes = canvas.panels(len(found), n_cols, 1.3)
    for ax, values in zip(axes, found.values(), strict=True):
        counts, edges = rank_counts(values, bins)
        for chain, heights in enumerate(counts):
            ax.stairs(heights, edges, baseline=None, color=canvas.colour(chain), lw=1.1)
        ax.axhline(length / bins, color=canvas.GREY, lw=0.6, ls=":", zorder=0)
        ax.set(xticks=[], xlim=(0, values.size), ylim=(0, max(ax.get_ylim()[1], 2 * length / bins)))
        canvas.bare(ax)
    canvas.titles(axes, found, diagnostics(found))
    return canvas.finish(axes[0], fit, _chain_keys(range(1, count + 1)), note)


def rank_counts(values: Array, bins: int) -> tuple[list[Array], Array]:
    """Each chain's histogram of its ranks among all draws, and the bins' edges."""
    shuffle = np.random.default_rng(0).permutation(values.size)  # breaks ties evenly
    ranks = np.lexsort((shuffle, values.ravel())).argsort().reshape(values.shape)
    edges = np.linspace(0, values.size, bins + 1)
    return [np.histogram(own, edges)[0] for own in ranks], edges


def acfplot(
    fit: Any, pars: Names = None, lags: int = 30, n_cols: int = 3, max_rows: int | None = 5
) -> Figure:
    """Each chain's autocorrelation, up to so many lags. A good one falls to 0 within a few."""
    found, note = worst(series(fit, pars), max_rows and max_rows * n_cols)
    axes = canvas.panels(len(found), n_cols, 1.3)
    for ax, values in zip(axes, found.values(), strict=True):
        for chain, own in enumerate(autocorrelation(values, lags)):
            ax.plot(own, color=canvas.colour(chain), lw=1.1)
        ax.axhline(0, color=canvas.GREY, lw=0.6, ls=":", zorder=0)
    canvas.titles(axes, found, diagnostics(found))
    return canvas.finish(axes[0], fit, _chain_keys(range(1, len(values) + 1)), note)


def energyplot(fit: Draws, *, ax: Any = None) -> Figure:
    """The spread of the energy, and of its change in one transition. They should be alike."""
    energy = fit.method.statistics.get("energy__", np.empty((0, 0))).T
    if len(energy) < 3:
        raise ValueError("An energy plot needs some draws from NUTS or HMC.")
    shared, ax = ax is not None, canvas.panel(ax)
    changes = np.diff(energy, axis=0)
    keys = {
        "energy, less its mean": density.draw(ax, energy - energy.mean(axis=0), canvas.MAIN),
        "change in one transition": density.draw(ax, changes, canvas.SECOND),
    }
    keys["change in one transition"].set_linestyle("--")
    bfmi = energy_fraction(energy.T)
    ax.set_xlabel(f"energy (least E-BFMI of a chain: {rounded(bfmi.min(), 2)})")
    ax.set_ylim(bottom=0)
    canvas.bare(ax)
    return canvas.finish(ax, fit, keys, shared=shared)
