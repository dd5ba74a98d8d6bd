"""Carrying the modes into the coordinates that warm-up has learned, where jumps are made."""

from math import inf

import numpy as np

from instan.compiler.ir.subset import Array
from instan.inference.chain import Z
from instan.inference.modes.jumps import Jumps
from instan.inference.modes.survey import Survey
from instan.inference.modes.weights import Gaussians, more_than_bumps, probe
from instan.inference.run import Modes
from instan.inference.team import Team
from instan.statistics.causes import NOTABLE

_NEWTON_STEPS = 60


def plan_jumps(team: Team, survey: Survey, may_jump: bool) -> Modes:
    """Give the team jumps, if modes lie beyond what warm-up has covered. Returns what to report.

    The chains set out from different modes, so that R-hat shows it if the jumps fail.
    """
    modes, gaussians, mirrors, is_free = survey
    if gaussians is None or len(gaussians.centres) < 2 or not (found := _whitened(team, gaussians)):
        return modes
    # The error of a log weight grows with the dimension.
    notable = max(int(np.sum(modes.weights > NOTABLE * np.exp(-(team.dimension**0.5)))), 1)
    if not mirrors:  # which have to be exact copies of the first
        d = team.dimension
        found = Gaussians(np.zeros((1, d)), np.eye(d)[None]).joined(found)
        kept = more_than_bumps(team, found.centres, found.volumes)
        if len(kept) == 1:  # they only seemed apart, as along a ridge that a map has straightened
            return Modes(swapped=modes.swapped)
        found, notable = found.at(kept), int(np.sum(kept <= notable))
    if may_jump and is_free:
        team.jumps = Jumps(found, len(found.centres) - mirrors)
        homes = np.arange(len(team.chains)) % notable
        stays = (homes == 0) & (not mirrors)  # where warm-up has brought it
        team.place(np.where(stays[:, None], team.positions(Z), found.centres[homes]))
    return modes


def _whitened(team: Team, gaussians: Gaussians) -> Gaussians | None:
    """Gaussians in Stan's coordinates, in the team's. None if the maps cannot be undone there."""
    found = [_undo(team, *each) for each in zip(*gaussians, strict=True)]
    centres, roots = (np.array(part) for part in zip(*found, strict=True))
    is_usable = np.isfinite(roots).all() and np.isfinite(probe(team, centres)[0]).all()
    return Gaussians(centres, roots) if is_usable else None


def _undo(team: Team, centre: Array, root: Array) -> tuple[Array, Array]:
    """By Newton's method, since the maps are compiled in one direction only."""
    d, standardise = team.dimension, np.linalg.inv(root)
    z, lengths = np.zeros(d), 0.5 ** np.arange(20)[:, None]
    for _ in range(_NEWTON_STEPS):
        near = 1e-6 * (1 + np.abs(z))
        q = probe(team, z + np.vstack([np.zeros(d), np.diag(near)]))[2]
        inverse = np.linalg.inv((q[1:] - q[0]) / near[:, None])
        if np.abs((centre - q[0]) @ standardise).max() < 0.01:
            return z, root @ inverse
        tried = z + lengths * ((centre - q[0]) @ inverse)
        misses = np.abs((centre - probe(team, tried)[2]) @ inverse).max(axis=1)
        z = tried[np.nan_to_num(misses, nan=inf).argmin()]
    return z, np.full((d, d), np.nan)
