"""A run's diagnostics on one page."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from instan.results.draws import Draws
from instan.statistics.convergence import ESS_PER_CHAIN, R_HAT
from instan.views.plots import canvas
from instan.views.plots.chains import energyplot


def dashboard(fit: Draws) -> Figure:
    """Each cell's R-hat against its ESS, the energy, the divergences, and the log density."""
    columns = fit.method.statistics if isinstance(fit, Draws) else {}
    if not {"lp__", "energy__", "divergent__"} <= {*columns}:
        raise ValueError("A dashboard needs a fit from NUTS or HMC. For others, use traceplot.")
    mixing, energy, divergences, trace = axes = canvas.panels(4, 2, 2.6)
    _mixing(mixing, fit)
    energyplot(fit, ax=energy)
    energy.set_ylim(top=1.35 * energy.get_ylim()[1])  # room for its legend
    counts, chains = np.count_nonzero(columns["divergent__"], axis=1), np.arange(fit.chains) + 1
    divergences.bar_label(divergences.bar(chains, counts, 0.6, color=canvas.ALARM))
    divergences.set(xlabel="chain", ylim=(0, max(1.15 * counts.max(), 1)))
    for axis in (divergences.xaxis, divergences.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    for number, heights in enumerate(columns["lp__"]):
        steps = np.arange(len(heights)) + 1
        trace.plot(steps, heights, color=canvas.colour(number), lw=0.5, alpha=0.75)
    trace.set_xlabel("draw")
    canvas.titles(axes, ["Mixing", "Energy", f"Divergences: {counts.sum():,}", "Log density"])
    return canvas.finish(mixing, fit, None, "Dashed lines are the limits of a trusted run.")


def _mixing(ax: Any, fit: Draws) -> None:
    found = fit.estimates
    ess, r_hat = (x[~found.constant] for x in (found.ess, found.r_hat))
    # One chain has no R-hat, but its ESS is still worth seeing.
    ax.plot(ess, r_hat if fit.chains > 1 else 0 * ess + 1, "o", color=canvas.MAIN, ms=4, alpha=0.6)
    limit = {"color": canvas.ALARM, "lw": 0.9, "ls": "--"}
    ax.axvline(ESS_PER_CHAIN * fit.chains, **limit)
    if fit.chains > 1:
        ax.axhline(R_HAT, **limit)
        ax.set_ylabel("R-hat")
    else:
        canvas.bare(ax)
    ax.set(xlabel="ESS, the lesser of bulk and tail", xlim=(0, None))
