"""Many climbs, and the distinct peaks at which they end. All is in whitened coordinates."""

from math import inf

import numpy as np

from instan.compiler.backend import Workspace
from instan.compiler.ir.records import Record
from instan.compiler.ir.subset import (
    Array,
    Floats,
    Floats2,
    Ints,
    halted,
    interrupted,
    lanes,
    routine,
)
from instan.inference.chain import Chain, Q, Z, evaluate
from instan.inference.lbfgs import Memory, climb, forget
from instan.inference.modes.starts import wide_starts
from instan.inference.team import Team
from instan.inference.vectors import aligned
from instan.inference.warmup.start import ROWS, WIDTH, is_in_a_spike, log_volume, prepare_probes

_MOST_PEAKS = 400
_CLIMBS, _RESTARTS = 100, 3
_ROUGHLY, _SURELY = 1e-3, 1e-9  # rises in the log density
_ABYSS = 1e8  # so far down, a climb stops only because its steps are lost to rounding
_FEW_PASSES = 30  # of a loop, which cost about as much as the cheapest gradient
_FEWEST_STARTS = 16
# What the search spends, as so many gradients and so many nanoseconds more: at least, at least
# once it has found a second peak, and at most.
_LEAST, _MORE, _MOST = (400, 3e5), (600, 5e6), (5000, 1e8)
_CLIMB_COST = 150.0  # nanoseconds of L-BFGS's own work, for each gradient
# The share of climbs that would find a new peak: where one draws most climbs, and where none does.
_UNSEEN_IF_SMOOTH, _UNSEEN_IF_RUGGED = 0.1, 0.02
_HITS_IF_RUGGED = 30  # of the best peak, so that one with a tenth of its basin is seldom missed
_CLIMBS_IF_MANY = 2000  # where heavy peaks form a row, the last of them draw few climbs
OFTEN = 3  # a peak that fewer climbs have found may have unseen peers
_RIVAL = 5.0  # the most by which a peak's rough log mass falls short, if it is a rival of the best
NOWHERE = -1


class Peaks(Record):
    """The first `count` rows are in use."""

    count: int
    centres: Floats2
    q: Floats2
    widths: Floats2  # each coordinate's, given the others
    heights: Floats
    masses: Floats  # rough logarithms, from the heights and the widths
    hits: Ints
    climbs: int
    floor: float  # the rough log mass that the chains have found, peak or none
    probes: Floats2

    def is_settled(self) -> bool:
        """The peaks that one climb alone has found tell how many are unseen (Good, 1953)."""
        once, hits, best = 0, 0, 0
        for k in range(self.count):
            once, hits = once + (1 if self.hits[k] == 1 else 0), hits + self.hits[k]
            best = k if self.masses[k] > self.masses[best] else best
        rivals, rare = 0, 0
        for k in range(self.count):
            if self.masses[k] > self.masses[best] - _RIVAL:
                rivals, rare = rivals + 1, rare + (1 if self.hits[k] < OFTEN else 0)
        if self.climbs < _FEWEST_STARTS:
            return False
        if self.count == 0 or (self.hits[best] < OFTEN and self.masses[best] < self.floor - _RIVAL):
            return True  # these are stray ends of climbs into a funnel
        if rare > 0 or (rivals > 2 and self.climbs < _CLIMBS_IF_MANY):
            return False
        if 3 * self.hits[best] >= 2 * hits:
            return once <= _UNSEEN_IF_SMOOTH * self.climbs
        return once <= _UNSEEN_IF_RUGGED * self.climbs and self.hits[best] >= _HITS_IF_RUGGED


@routine()
def _settles(chain: Chain, memory: Memory, climbs: int, tolerance: float) -> bool:
    """Climb until the rise that is left seems to be below `tolerance`, and say whether it is."""
    calm = 0
    for _ in range(climbs):
        moved = climb(chain, memory)
        calm = calm + 1 if memory.promise < tolerance else 0
        if not moved or calm == 2:
            return memory.promise < inf and not (halted() or interrupted())
    return False


@routine()
def _same_peak(chain: Chain, peaks: Peaks) -> int:
    """The nearest peak of about the chain's height, if no valley lies between them."""
    here, between, d = chain.points[chain.here], chain.points[2], chain.space.dimension
    nearest, least = NOWHERE, inf
    for k in range(peaks.count):
        if abs(peaks.heights[k] - chain.value) < 1.0:
            distance = 0.0
            for i in lanes(d):
                distance += (here[Z, i] - peaks.centres[k, i]) ** 2
            if distance < least:
                nearest, least = k, distance
    if nearest == NOWHERE:
        return NOWHERE
    floor = min(chain.value, peaks.heights[nearest]) - 0.1
    for share in (0.236, 0.583):  # uneven, since a periodic density has other peaks on the way
        for i in lanes(d):
            between[Z, i] = here[Z, i] + share * (peaks.centres[nearest, i] - here[Z, i])
        if not evaluate(chain, between) > floor:
            return NOWHERE
    return nearest


def _add_peak(chain: Chain, memory: Memory, peaks: Peaks) -> int:
    k, here, probes = peaks.count, chain.points[chain.here], peaks.probes
    prepare_probes(chain, probes)
    volume = 0.0
    for _ in range(2):  # the first probes are of a guessed size
        volume = log_volume(chain, memory, probes)
    if k == len(peaks.hits) or not volume > -inf or is_in_a_spike(chain, probes):
        return NOWHERE
    for i in lanes(chain.space.dimension):
        peaks.centres[k, i], peaks.q[k, i] = here[Z, i], here[Q, i]
        peaks.widths[k, i] = probes[WIDTH, i]
    peaks.heights[k], peaks.masses[k], peaks.count = chain.value, chain.value + volume, k + 1
    return k


def _is_confirmed(chain: Chain, memory: Memory) -> bool:
    """A climb may only have stalled, on a plateau or in a bent ridge, where a fresh one goes on."""
    for restart in range(_RESTARTS + 1):
        before = chain.value
        if not _settles(chain, memory, 2 * _CLIMBS, _SURELY):
            return False
        if restart > 0 and chain.value < before + _ROUGHLY:
            return True
        forget(memory)
    return False


def _peak_above(chain: Chain, memory: Memory, peaks: Peaks) -> int:
    forget(memory)
    chain.value = evaluate(chain, chain.points[chain.here])
    if not abs(chain.value) < inf:
        return NOWHERE
    peaks.climbs += 1
    if not _settles(chain, memory, _CLIMBS, _ROUGHLY) or chain.value < peaks.floor - _ABYSS:
        return NOWHERE
    k = _same_peak(chain, peaks)
    if k != NOWHERE:
        return k
    if not _is_confirmed(chain, memory):
        return NOWHERE
    k = _same_peak(chain, peaks)
    return _add_peak(chain, memory, peaks) if k == NOWHERE else k


class _Budget(Record):
    """In gradients. One that takes a solver many times the `usual` passes counts as that many."""

    spent: float
    least: float
    more: float
    most: float
    usual: float
    workspace: Workspace


@routine()
def _passes_at(chain: Chain, workspace: Workspace, z: Floats) -> int:
    for i in lanes(len(z)):
        chain.points[2, Z, i] = z[i]
    before = workspace.fuel
    evaluate(chain, chain.points[2])
    return before - workspace.fuel


@routine("ends")
def _climb_from(
    chain: Chain, memory: Memory, peaks: Peaks, budget: _Budget, starts: Floats2, ends: Ints
) -> bool:
    """Say which peak each start leads to, and whether the search is over."""
    for row in range(len(starts)):
        least = budget.more if peaks.count > 1 else budget.least
        if budget.spent > budget.most or (budget.spent > least and peaks.is_settled()):
            return True
        for i in lanes(starts.shape[1]):
            chain.points[0, Z, i] = starts[row, i]
        fuel, before = int(3 * _CLIMBS * budget.usual), chain.gradients
        chain.here, budget.workspace.fuel = 0, fuel
        ends[row] = k = _peak_above(chain, memory, peaks)
        if k != NOWHERE:
            peaks.hits[k] += 1
        passes = fuel - budget.workspace.fuel
        budget.spent += max(float(chain.gradients - before), float(passes) / budget.usual)
        if interrupted():
            break
    return False


def search(team: Team, own: Array, known: Array, floor: float) -> tuple[Peaks, Array]:
    """The peaks, and that to which each of the points `own` leads. The model accepts `known`."""
    d, chain, width = team.dimension, team.chains[0], len(team.space.centre)
    centres, q, widths = np.empty((3, _MOST_PEAKS, d))
    heights, masses = np.empty((2, _MOST_PEAKS))
    peaks = Peaks(centres=centres, q=q, widths=widths, heights=heights, masses=masses, floor=floor)
    peaks.hits, peaks.probes = np.zeros(_MOST_PEAKS, np.int64), aligned(ROWS, width)
    workspace = team.workspaces[0]
    usual = 2 * team.explore(_passes_at, chain, workspace, own[0]) + _FEW_PASSES
    budget = _Budget(least=inf, more=inf, most=inf, usual=usual, workspace=workspace)
    memory, ends = Memory.empty(width, 8), np.empty(len(own), np.int64)
    team.explore(_climb_from, chain, memory, peaks, budget, own, ends)

    cost, budget.spent = team.mapped_cost + _CLIMB_COST, 0
    limits = (gradients + time / cost for gradients, time in (_LEAST, _MORE, _MOST))
    budget.least, budget.more, budget.most = limits
    random = np.random.default_rng(chain.key % 2**64)
    count = max(int(budget.least) // (10 + d), 32)
    while True:
        starts = wide_starts(team, random, count, known)
        if team.explore(_climb_from, chain, memory, peaks, budget, starts, np.empty(count, int)):
            return peaks, ends
        count *= 2
