"""The first draws as a trial of the kernel. Where they fall short, the chains draw on and thin.

A chain's transitions are the same however many of them make one draw. So a thinned trial is what
that many repeats would have given from the start, with every divergence on the way.
"""

import math
from typing import NamedTuple

import numpy as np

from instan.inference import nuts
from instan.inference.mixing import least_mixed
from instan.inference.nuts import ACCEPT, DEPTH, DIVERGENT, HALVINGS, LEAPFROGS
from instan.inference.team import Team
from instan.ir.subset import Array

LENGTH, SHORTEST = 1000, 200  # draws of each chain
# Nanoseconds, from counts of operations: what nobody notices, and what a pass is worth.
UNNOTICED, PATIENCE = 1e8, 8e9
MOST_THINNING = 64
_FACTORS = (2, 4, 8)  # by which one round may thin
# Effective draws for each chain: those that the verdict needs, with a margin for derived
# variables; and those below which an estimate of Monte Carlo error is itself unreliable.
_NEEDED, _AMPLE = 125, 250
_R_HAT = 1.008  # the verdict's limit, with a margin
# Where more than a few draws need steps halved twice, a tail is stiff, and may be seldom visited.
_FEW_STRAINED, _STRAINED_THINNING = 0.002, 8


class Trial(NamedTuple):
    draws: Array
    stats: Array
    thinning: int = 1


def excused_halvings(thinning: int) -> int:
    """A transition that needs more halvings than this is reported as divergent.

    Each halving lets a chain twice as far into a funnel's neck, where about half as much mass is
    left. So a run earns one each time that it doubles, and is as likely as before to show the neck.
    """
    return min(2 + int(math.log2(thinning)) // 2, 5)


def trial_length(wanted: int, cost: float) -> int:
    """The draws to try, or 0, if the user wants so many and one of each chain takes `cost` ns.

    A cheap trial is always whole, so that a short run is the beginning of a long one.
    """
    length = LENGTH if LENGTH * cost < UNNOTICED else min(wanted, LENGTH)
    if length < SHORTEST or _FACTORS[0] * length * cost > PATIENCE:
        return 0
    return length - length % _FACTORS[-1]


def run_trial(team: Team, length: int) -> Trial:
    """Make `length` draws, and leave the chains with as many repeats as those took."""
    draws, _, stats = nuts.advance(team, length)
    trial = Trial(draws, stats)
    while (factor := _further_thinning(team, trial)) > 1:
        kept = _thinned(trial, factor)
        for chain in team.chains:
            chain.repeats *= factor
            chain.iteration -= length - length // factor
        draws, _, stats = nuts.advance(team, length - length // factor)
        trial = Trial(np.hstack([kept.draws, draws]), np.hstack([kept.stats, stats]), kept.thinning)
    return trial


def _further_thinning(team: Team, trial: Trial) -> int:
    draws, stats, thinning = trial
    if stats[:, :, DIVERGENT].any():  # which no further draws could undo
        return 1
    spent = stats[:, :, LEAPFROGS].sum() * team.leapfrog_cost
    ess, r_hat = least_mixed(draws, _AMPLE)
    halvings = stats[:, :, HALVINGS].max()

    # How many times longer the run must be to pass, and to leave no doubt.
    needed = max(_NEEDED / ess, (r_hat - 1) / (_R_HAT - 1))
    if halvings > excused_halvings(MOST_THINNING):
        return 1
    needed = max(needed, 4.0 ** (halvings - excused_halvings(thinning)))
    is_rough = (stats[:, :, HALVINGS] >= 2).mean() > _FEW_STRAINED or team.jumps is not None
    ample = max(_AMPLE / ess, needed, is_rough * _STRAINED_THINNING / thinning)

    def affordable(budget: float) -> list[int]:
        most = min(budget / spent, MOST_THINNING / thinning)
        return [factor for factor in _FACTORS if factor <= most]

    if ample > 1 and (factors := affordable(UNNOTICED)):
        return next((factor for factor in factors if factor >= 1.5 * ample), factors[-1])
    is_hopeless = needed > min(PATIENCE / spent, MOST_THINNING / thinning) * 1.5
    if needed > 1 and not is_hopeless and (factors := affordable(PATIENCE)):
        return next((factor for factor in factors if factor >= 1.2 * needed), factors[-1])
    return 1


def _thinned(trial: Trial, factor: int) -> Trial:
    chains, _, columns = trial.stats.shape
    groups = trial.stats.reshape(chains, -1, factor, columns)
    stats = groups[:, :, -1].copy()
    stats[:, :, ACCEPT] = groups[..., ACCEPT].mean(axis=2)
    stats[:, :, LEAPFROGS] = groups[..., LEAPFROGS].sum(axis=2)
    for column in (DEPTH, DIVERGENT, HALVINGS):
        stats[:, :, column] = groups[..., column].max(axis=2)
    return Trial(trial.draws[:, factor - 1 :: factor], stats, trial.thinning * factor)
