"""Many climbs, and the distinct peaks at which they end. All is in whitened coordinates."""

from math import inf

import numpy as np

from instan.inference.chain import Chain, Q, Z, evaluate
from instan.inference.lbfgs import Memory, climb, forget
from instan.inference.modes.starts import wide_starts
from instan.inference.start import ROWS, WIDTH, is_in_a_spike, log_volume, prepare_probes
from instan.inference.team import Team
from instan.inference.vectors import aligned
from instan.ir.records import Record
from instan.ir.subset import Array, Floats, Floats2, Ints, halted, interrupted, lanes, routine

_MOST_PEAKS = 400
_CLIMBS = 100
_FEWEST_STARTS = 16
# What the search spends at least, and at most: so many gradients, and so many nanoseconds more.
_LEAST, _MOST = (500, 3e5), (5000, 5e7)
_CLIMB_COST = 150.0  # nanoseconds of L-BFGS's own work, for each gradient
# Peaks that one climb alone has found tell the share of starts that would lead to new ones (Good,
# 1953). The search goes on until that share is small, and the best peak has been found often.
_UNSEEN, OFTEN = 0.02, 3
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
    probes: Floats2

    def is_settled(self) -> bool:
        once, best = 0, 0
        for k in range(self.count):
            once += 1 if self.hits[k] == 1 else 0
            best = k if self.masses[k] > self.masses[best] else best
        is_confirmed = self.count == 0 or self.hits[best] >= OFTEN
        return self.climbs >= _FEWEST_STARTS and once <= _UNSEEN * self.climbs and is_confirmed


def _reaches_a_peak(chain: Chain, memory: Memory) -> bool:
    forget(memory)
    calm = 0
    for _ in range(_CLIMBS):
        moved = climb(chain, memory)
        calm = calm + 1 if memory.promise < 1e-3 else 0
        if not moved or calm == 2:
            return memory.promise < inf and not (halted() or interrupted())
    return False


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
    for i in lanes(d):  # not half way, where a symmetric density may have a third peak
        between[Z, i] = here[Z, i] + 0.382 * (peaks.centres[nearest, i] - here[Z, i])
    floor = min(chain.value, peaks.heights[nearest]) - 0.1
    return nearest if evaluate(chain, between) > floor else NOWHERE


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


@routine("ends")
def _climb_from(
    chain: Chain, memory: Memory, peaks: Peaks, starts: Floats2, ends: Ints, least: int, most: int
) -> bool:
    """Say which peak each start leads to, and whether the search is over.

    It is over at a count of gradients between `least` and `most`.
    """
    for row in range(len(starts)):
        if chain.gradients > most or (chain.gradients > least and peaks.is_settled()):
            return True
        chain.here = 0
        for i in lanes(starts.shape[1]):
            chain.points[0, Z, i] = starts[row, i]
        chain.value = evaluate(chain, chain.points[0])
        if abs(chain.value) < inf:
            peaks.climbs += 1
            if _reaches_a_peak(chain, memory):
                k = _same_peak(chain, peaks)
                ends[row] = k = _add_peak(chain, memory, peaks) if k == NOWHERE else k
                if k != NOWHERE:
                    peaks.hits[k] += 1
        if interrupted():
            break
    return False


def search(team: Team, own: Array, known: Array) -> tuple[Peaks, Array]:
    """The peaks, and that to which each of the points `own` leads. The model accepts `known`."""
    d, chain, width = team.dimension, team.chains[0], len(team.space.centre)
    centres, q, widths = np.empty((3, _MOST_PEAKS, d))
    heights, masses = np.empty((2, _MOST_PEAKS))
    peaks = Peaks(centres=centres, q=q, widths=widths, heights=heights, masses=masses)
    peaks.hits, peaks.probes = np.zeros(_MOST_PEAKS, np.int64), aligned(ROWS, width)
    memory, cost = Memory.empty(width, 8), team.leapfrog_cost + _CLIMB_COST
    ends = np.full(len(own), NOWHERE)
    team.explore(_climb_from, chain, memory, peaks, own, ends, 2**62, 2**62)
    budgets = [gradients + int(time / cost) for gradients, time in (_LEAST, _MOST)]
    limits = [chain.gradients + budget for budget in budgets]
    random, count = np.random.default_rng(chain.key % 2**64), max(budgets[0] // (15 + d), 32)
    while True:
        starts = wide_starts(team, random, count, known)
        if team.explore(_climb_from, chain, memory, peaks, starts, np.empty(count, int), *limits):
            return peaks, ends
        count *= 2
