"""What the verdict says of the modes that were found before sampling."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from instan.analysis.causes import NOTABLE, spaced
from instan.display.findings import moved, named
from instan.display.verdict import Finding

if TYPE_CHECKING:
    from instan.inference import Modes, Run
    from instan.posterior import Posterior

Array = np.ndarray

# Weights are rough, so only a mode that holds this many times its share of the draws is missed.
SHORTFALL = 4
_MOST_NAMED = 6


def mode_findings(posterior: Posterior, run: Run, has_inits: bool) -> list[Finding]:
    modes, found = run.adaptation.modes, []
    if len(modes.weights) > 1:
        nearest = modes.nearest(spaced(run.draws, 4000))
        shares = np.bincount(nearest, minlength=len(modes.weights)) / len(nearest)
        # Jumps that have never reached a heavy mode have failed.
        if run.adaptation.jumps and shares[modes.weights > NOTABLE].all():
            found += _visited(posterior, modes, shares)
        else:
            found += _weighed(posterior, modes, shares, has_inits)
    if not modes.is_complete:
        text = (
            "The posterior has many peaks, and the search for them ended before it had stopped"
            " finding heavy ones, so the chains may miss some. Narrower priors may rule them out."
        )
        found.append(Finding("unseen modes", text, True))
    if len(modes.swapped):
        direction = np.zeros(posterior.dimension)
        direction[modes.swapped] = 1 + np.arange(len(modes.swapped)) / len(modes.swapped)
        columns = np.flatnonzero(moved(posterior, modes.centres[0], direction))
        text = (
            f"Swapping the labels of the components ({named(posterior.layout, columns)}) gives the"
            " same fit. Those modes are one answer, so each chain keeps to one labelling."
        )
        found.append(Finding("labels", text))
    return found


def _visited(posterior: Posterior, modes: Modes, shares: Array) -> list[Finding]:
    rows = np.flatnonzero(shares > NOTABLE)
    if len(rows) < 2:
        return []
    text = (
        f"The posterior has {len(rows)} modes, and the chains move between them:"
        f" {_places(posterior, modes, rows, shares)}. A mean may lie where there is little mass."
    )
    return [Finding("jumps", text)]


def _weighed(posterior: Posterior, modes: Modes, shares: Array, has_inits: bool) -> list[Finding]:
    """For chains that do not move between the modes."""
    is_notable = modes.weights > NOTABLE
    rows = np.flatnonzero(is_notable | (shares > NOTABLE))
    if len(rows) < 2:
        return []
    missed = modes.weights[is_notable & (shares * SHORTFALL < modes.weights)].sum()
    text = f"The posterior has {len(rows)} modes: {_places(posterior, modes, rows, modes.weights)}."
    if not missed:
        return [Finding("weights", text)]
    advice = "Leave out inits" if has_inits else "Look at each mode with inits"
    text += (
        f" The chains miss {_percent(missed)} of the mass. {advice}, or rule some out by priors."
    )
    return [Finding("missed mode", text, True)]


def _places(posterior: Posterior, modes: Modes, rows: Array, weights: Array) -> str:
    """Where some modes lie, in the parameter that best tells them apart."""
    rows = rows[np.argsort(-weights[rows])][:_MOST_NAMED]
    apart = np.ptp(modes.centres[rows], axis=0) / modes.sds[rows].mean(axis=0)
    direction = np.arange(posterior.dimension) == np.nan_to_num(apart).argmax()
    column = int(np.abs(moved(posterior, modes.centres[0], direction)).argmax())
    values = posterior.parameters_at(modes.centres[rows])[:, column]
    places = (f"{x:.3g} ({_percent(weights[row])})" for x, row in zip(values, rows, strict=True))
    return f"{posterior.layout.label(column)} is near {', '.join(places)}"


def _percent(share: float) -> str:
    return "under 1%" if share < 0.005 else "over 99%" if share > 0.995 else f"{share:.0%}"
