"""What the verdict says of the modes that were found before sampling."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from instan.results.findings import moved, named
from instan.results.verdict import Finding
from instan.statistics.causes import NOTABLE, spaced

if TYPE_CHECKING:
    from instan.inference import Modes, Run
    from instan.results.problem import Problem

Array = np.ndarray

# Weights are rough, so only a mode that holds this many times its share of the draws is missed.
SHORTFALL = 4
_MOST_NAMED, _MOST_COLUMNS = 6, 3
_RULE_OUT = "Bounds or priors can rule modes out."
_DEFAULTS = "At its defaults, with no inits, sample moves between modes."


def mode_findings(posterior: Problem, run: Run, may_jump: bool, has_mixed: bool) -> list[Finding]:
    modes, found = run.adaptation.modes, []
    if len(modes.weights) > 1:
        nearest = modes.nearest(spaced(run.draws, 4000))
        shares = np.bincount(nearest, minlength=len(modes.weights)) / len(nearest)
        # Jumps that have never reached a heavy mode have failed.
        if run.adaptation.jumps and has_mixed and shares[modes.weights > NOTABLE].all():
            found += _visited(posterior, modes, shares)
        else:
            found += _weighed(posterior, modes, shares, _RULE_OUT if may_jump else _DEFAULTS)
    if not modes.is_complete:
        text = (
            "The posterior has many peaks, and the search for them ended before it had stopped"
            " finding heavy ones, so the chains may miss some. Narrower priors may rule them out."
        )
        found.append(Finding("unseen modes", text, True))
    if len(modes.swapped):
        direction = np.zeros(posterior.dimension)
        direction[modes.swapped] = 1 + np.arange(len(modes.swapped)) / len(modes.swapped)
        columns = np.flatnonzero(moved(posterior, run.draws[0, 0], direction))
        text = (
            f"Swapping the labels of the components ({named(posterior.layout, columns)}) gives the"
            " same fit, so those modes are one answer."
        )
        if may_jump:
            text += " The chains keep to one labelling, wherever the components are distinct."
        found.append(Finding("labels", text))
    return found


def _visited(posterior: Problem, modes: Modes, shares: Array) -> list[Finding]:
    rows = np.flatnonzero(shares > NOTABLE)
    if len(rows) < 2:
        return []
    text = (
        f"The posterior has {len(rows)} modes, and the chains move between them:"
        f" {_places(posterior, modes, rows, shares)}. A mean may lie where there is little mass."
    )
    return [Finding("jumps", text)]


def _weighed(posterior: Problem, modes: Modes, shares: Array, advice: str) -> list[Finding]:
    """For chains that do not move between the modes."""
    is_notable = modes.weights > NOTABLE
    rows = np.flatnonzero(is_notable | (shares > NOTABLE))
    if len(rows) < 2:
        return []
    missed = modes.weights[is_notable & (shares * SHORTFALL < modes.weights)].sum()
    text = f"The posterior has {len(rows)} modes: {_places(posterior, modes, rows, modes.weights)}."
    if not missed:
        return [Finding("weights", text)]
    text += f" The draws miss {_percent(missed)} of the mass. {advice}"
    return [Finding("missed mode", text, True)]


def _places(posterior: Problem, modes: Modes, rows: Array, weights: Array) -> str:
    """Where some modes lie, in as few parameters as tell them apart."""
    rows = rows[np.argsort(-weights[rows])][:_MOST_NAMED]
    first, second = (rows[each] for each in np.triu_indices(len(rows), 1))
    gaps = np.abs(modes.centres[first] - modes.centres[second]) / (
        modes.sds[first] + modes.sds[second]
    )
    columns: list[int] = []
    while len(gaps) and len(columns) < _MOST_COLUMNS:
        best = np.nan_to_num(np.log1p(gaps).sum(axis=0)).argmax()
        change = moved(posterior, modes.centres[0], np.arange(posterior.dimension) == best)
        columns.append(int(np.abs(change).argmax()))
        gaps = gaps[gaps[:, best] < min(1, gaps[:, best].max())]
    columns = sorted(set(columns))
    values = posterior.parameters_at(modes.centres[rows])[:, columns]
    places = (
        f"{_together([f'{x:.3g}' for x in place])} with {_percent(weights[row])}"
        for place, row in zip(values, rows, strict=True)
    )
    return f"{_together(list(map(posterior.layout.label, columns)))} is near {', '.join(places)}"


def _together(parts: list[str]) -> str:
    return parts[0] if len(parts) == 1 else f"({', '.join(parts)})"


def _percent(share: float) -> str:
    return "under 1%" if share < 0.005 else "over 99%" if share > 0.995 else f"{share:.0%}"
