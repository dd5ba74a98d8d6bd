"""The first draws as a trial of the kernel. Where they fall short, the chains draw on and thin.

A chain's transitions are the same however many of them make one draw. So a thinned trial is what
that many repeats would have given from the start, with every divergence on the way.
"""

import math
from typing import NamedTuple

import numpy as np

from instan.compiler.ir.subset import Array
from instan.inference.nuts import trees
from instan.inference.nuts.trees import ACCEPT, DEPTH, DIVERGENT, HALVINGS, LEAPFROGS
from instan.inference.team import Team
from instan.inference.warmup.mixing import least_mixed
from instan.statistics.convergence import ESS_PER_CHAIN, R_HAT

LENGTH, SHORTEST = 1000, 250  # draws of each chain
# Nanoseconds, from counts of operations: what nobody notices, and what a pass is worth.
UNNOTICED, PATIENCE = 1e8, 8e9
_THINNINGS = (1, 2, 4, 8, 16, 32, 64)
MOST_THINNING = _THINNINGS[-1]
_FACTORS = (2, 4, 8)  # by which one round may thin
# Effective draws for each chain: those that the verdict needs, with a margin for derived
# variables; and those below which an estimate of Monte Carlo error is itself unreliable.
_NEEDED, _AMPLE = 1.25 * ESS_PER_CHAIN, 250
_R_HAT = R_HAT - 0.002  # the verdict's limit, with a margin
_APART = 1.25  # an R-hat that more draws are unlikely to mend
# A tail is stiff, and may be seldom visited, if more than a few draws halve a step twice; or if
# many halve one once and the ESS is not high. Such a run is thinned by so much, if that is cheap.
_FEW_STRAINED, _FEW_HALVED, _AMPLE_IF_BENT = 0.002, 0.08, 430
_ROUGH_THINNING = 8
_DEEP = 4  # halvings. Chains that need so many and still mix slowly have seen only part of a neck.


class Trial(NamedTuple):
    draws: Array
    stats: Array
    thinning: int = 1

    @property
    def excused(self) -> int:
        """The halvings that the run has earned, by its length and by how well it mixes."""
        earned = excused_halvings(self.thinning)
        if earned >= _DEEP and least_mixed(self.draws, _AMPLE_IF_BENT)[0] < _AMPLE_IF_BENT:
            return _DEEP - 1
        return earned


def excused_halvings(thinning: int) -> int:
    """A transition that needs more halvings than this is reported as divergent.

    Each halving lets a chain twice as far into a funnel's neck, where about half as much mass is
    left. A run earns the first by being twice as long, and each further one by being four times
    as long again, so it is ever more likely to show the neck.
    """
    return 2 + math.ceil(math.log2(thinning) / 2)


MOST_EXCUSED = excused_halvings(MOST_THINNING)


def trial_length(wanted: int, cost: float) -> int:
    """The draws to try, or 0, if the user wants so many and one of each chain takes `cost` ns.

    A cheap trial is always whole, so that a short run is the beginning of a long one.
    """
    length = LENGTH if LENGTH * cost < UNNOTICED else min(wanted, LENGTH)
    if length < SHORTEST or _FACTORS[0] * length * cost > PATIENCE:
        return 0
    return length - length % _FACTORS[-1]


def run_trial(team: Team, length: int, wanted: int) -> Trial:
    """Make `length` draws, and leave the chains with as many repeats as those took."""
    draws, _, stats = trees.advance(team, length)
    trial = Trial(draws, stats)
    while (factor := _further_thinning(team, trial, wanted)) > 1:
        kept = _thinned(trial, factor)
        for chain in team.chains:
            chain.repeats *= factor
            chain.iteration -= length - length // factor
        draws, _, stats = trees.advance(team, length - length // factor)
        trial = Trial(np.hstack([kept.draws, draws]), np.hstack([kept.stats, stats]), kept.thinning)
    return trial


def _further_thinning(team: Team, trial: Trial, wanted: int) -> int:
    draws, stats, thinning = trial
    halvings = stats[:, :, HALVINGS]
    deepest = halvings.max()
    if stats[:, :, DIVERGENT].any() or deepest > MOST_EXCUSED:
        return 1  # no further draws could undo that
    # A surrogate's proposals take no steps, so only the draws that have a tree can show a halving.
    first = team.chains[0]
    stepped = min(first.tree_share * first.repeats, 1.0) if team.surrogate else 1.0
    is_bent = (halvings >= 1).mean() > _FEW_HALVED * stepped
    ess, r_hat = least_mixed(draws, _AMPLE_IF_BENT if is_bent or deepest >= _DEEP else _AMPLE)
    if r_hat > _APART:
        return 1

    # How many times as long the run must be: to mix, to excuse its halvings, and to leave no doubt.
    needed = _AMPLE_IF_BENT if deepest >= _DEEP else _NEEDED
    to_mix = max(_shortfall(ess, r_hat, needed, _R_HAT), _shortfall_of_start(draws, wanted))
    to_excuse = next(t for t in _THINNINGS if excused_halvings(t) >= deepest) / thinning
    to_pass = max(to_mix, to_excuse)
    is_stiff = (halvings >= 2).mean() > _FEW_STRAINED * stepped
    is_stiff |= is_bent and ess < _AMPLE_IF_BENT
    to_be_sure = max(to_pass, _AMPLE / ess)
    if is_stiff or team.jumps is not None:
        to_be_sure = max(to_be_sure, _ROUGH_THINNING / thinning)

    spent = stats[:, :, LEAPFROGS].sum() * team.mapped_cost
    cheap, bearable = (min(x / spent, MOST_THINNING / thinning) for x in (UNNOTICED, PATIENCE))
    if to_be_sure > 1 and cheap >= _FACTORS[0]:
        return _factor(1.5 * to_be_sure, cheap)
    # ESS and R-hat are rough, so a pass that is a little out of reach is still tried for.
    if not 1 < to_pass < 1.5 * bearable:
        return 1
    return _factor(to_excuse if to_excuse >= to_mix else 1.2 * to_mix, bearable)


def _shortfall(ess: float, r_hat: float, least_ess: float, most_r_hat: float) -> float:
    """ESS grows with a run's length, and R-hat's excess falls with it."""
    return max(least_ess / ess, (r_hat - 1) / (most_r_hat - 1))


def _shortfall_of_start(draws: Array, wanted: int) -> float:
    """That of a short run. It has no margin, so that it differs from a long one only to pass."""
    if not SHORTEST <= wanted < draws.shape[1]:
        return 0.0
    ess, r_hat = least_mixed(np.ascontiguousarray(draws[:, :wanted]), _AMPLE)
    return _shortfall(ess, r_hat, ESS_PER_CHAIN, R_HAT)


def _factor(wanted: float, most: float) -> int:
    """The least that is as large as `wanted`, or else the largest up to `most`."""
    allowed = [factor for factor in (1, *_FACTORS) if factor == 1 or factor <= most]
    return next((factor for factor in allowed if factor >= wanted), allowed[-1])


def _thinned(trial: Trial, factor: int) -> Trial:
    chains, _, columns = trial.stats.shape
    groups = trial.stats.reshape(chains, -1, factor, columns)
    stats = groups[:, :, -1].copy()
    stats[:, :, ACCEPT] = groups[..., ACCEPT].mean(axis=2)
    stats[:, :, LEAPFROGS] = groups[..., LEAPFROGS].sum(axis=2)
    for column in (DEPTH, DIVERGENT, HALVINGS):
        stats[:, :, column] = groups[..., column].max(axis=2)
    return Trial(trial.draws[:, factor - 1 :: factor], stats, trial.thinning * factor)
