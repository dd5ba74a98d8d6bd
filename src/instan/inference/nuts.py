"""Multinomial NUTS (Betancourt, 2017) with a unit mass, and the loop that records its draws."""

from math import inf
from typing import Any, NamedTuple

import numpy as np

from instan.backend import native
from instan.inference.chain import (
    GRADIENT,
    MOMENTUM,
    Q_GRADIENT,
    Chain,
    Q,
    Z,
    copy_point,
    evaluate,
)
from instan.inference.metric import leapfrog_cost
from instan.inference.streams import fill_normal, random_bits
from instan.inference.team import Team
from instan.inference.vectors import Floats3, whole
from instan.ir.maths import exp
from instan.ir.subset import (
    Array,
    Floats,
    Floats2,
    bits,
    fma,
    halted,
    interrupted,
    lanes,
    routine,
    sqrt,
)

DIVERGENCE = 1000.0
LP, ACCEPT, STEP, DEPTH, LEAPFROGS, DIVERGENT, ENERGY = range(7)
# The first points take turns as a tree's origin, its draw, and its newest subtree's draw.
_DRAWS = 3


def points_needed(deepest: int) -> int:
    return _DRAWS + 3 * deepest


def _slot(leaf: int, size: int) -> int:
    """The point that holds a leaf of a new subtree for as long as U-turn tests need it.

    A leaf begins or ends spans up to some power of two. No other leaf does the same for that
    power until those spans are merged. The subtree's last leaf is kept as an end of the tree.
    """
    edge = (leaf + (leaf & 1)) | size
    power = (bits(float(edge & -edge)) >> 52) - 1023
    return _DRAWS + 3 * power + (2 if leaf == size - 1 else leaf & 1)


def leapfrog(chain: Chain, start: Floats2, end: Floats2, step: float) -> tuple[float, float]:
    """The log density and the energy one step on."""
    n = whole(start.shape[1])
    for i in lanes(n):
        momentum = fma(0.5 * step, start[GRADIENT, i], start[MOMENTUM, i])
        end[MOMENTUM, i] = momentum
        end[Z, i] = fma(step, momentum, start[Z, i])
    value = evaluate(chain, end)
    kinetic = 0.0
    for i in lanes(n):
        momentum = fma(0.5 * step, end[GRADIENT, i], end[MOMENTUM, i])
        end[MOMENTUM, i] = momentum
        kinetic += momentum * momentum
    return value, 0.5 * kinetic - value


def _turns(points: Floats3, first: int, last: int, step: float) -> bool:
    at_first, at_last = 0.0, 0.0
    for i in lanes(whole(points.shape[2])):
        span = points[last, Z, i] - points[first, Z, i]
        at_first += span * points[first, MOMENTUM, i]
        at_last += span * points[last, MOMENTUM, i]
    return min(at_first * step, at_last * step) < 0.0


@routine()
def merge_turns(points: Floats3, a: int, b: int, c: int, d: int, step: float) -> bool:
    """Whether the adjacent spans a-b and c-d make a U-turn.

    The two shorter tests stop near-Gaussian orbits from circling unnoticed.
    """
    if _turns(points, a, d, step):
        return True
    return a != b and (_turns(points, a, c, step) or _turns(points, b, d, step))


def transition(chain: Chain, step: float, deepest: int, stats: Floats) -> float:
    """Move on from a point that has its momentum. Returns an acceptance rate for tuning.

    The result is negative, and the chain stays, if the run must end.
    """
    points, origin = chain.points, chain.here
    kinetic = 0.0
    for i in lanes(whole(points.shape[2])):
        kinetic += points[origin, MOMENTUM, i] * points[origin, MOMENTUM, i]
    initial = 0.5 * kinetic - chain.value
    drawn, offered = origin, (origin + 1) % _DRAWS
    drawn_value, drawn_lp, drawn_energy = chain.value, chain.log_density, initial
    offered_value, offered_lp, offered_energy = 0.0, 0.0, 0.0
    near, far = origin, origin
    weight, accepted, balanced = 1.0, 0.0, 0.0
    depth, leapfrogs = 0, 0
    growing, divergent = True, False
    stats[STEP] = step

    while growing:
        if chain.chance(1.0, 2.0):
            near, far, step = far, near, -step
        size, leaf, last, new_weight = 1 << depth, 0, near, 0.0
        while growing and leaf < size:
            slot = _slot(leaf, size)
            value, energy = leapfrog(chain, points[last], points[slot], step)
            last = slot
            leapfrogs += 1
            divergent = not -inf < energy < initial + DIVERGENCE
            if interrupted() or (divergent and halted()):
                return -1.0
            if divergent:
                growing = False
                break
            leaf_weight = exp(min(initial - energy, 600.0))
            accepted += min(leaf_weight, 1.0)
            balanced += 2.0 * min(leaf_weight, 1.0) / (1.0 + leaf_weight)
            new_weight += leaf_weight
            if chain.chance(leaf_weight, new_weight):
                copy_point(points[offered], points[slot])
                offered_value, offered_lp, offered_energy = value, chain.latest, energy
            half = 1
            while growing and leaf & half != 0:
                middle = leaf + 1 - half
                a, b, c = _slot(middle - half, size), _slot(middle - 1, size), _slot(middle, size)
                growing = not merge_turns(points, a, b, c, slot, step)
                half *= 2
            leaf += 1
        if growing:
            if chain.chance(new_weight, weight):
                drawn, offered = offered, _DRAWS - origin - offered
                drawn_value, drawn_lp, drawn_energy = offered_value, offered_lp, offered_energy
            weight += new_weight
            depth += 1
            growing = depth < deepest and not merge_turns(
                points, far, near, _slot(0, size), last, step
            )
            near = last

    chain.here = drawn
    chain.value, chain.log_density, stats[ENERGY] = drawn_value, drawn_lp, drawn_energy
    chain.divergences += 1 if divergent else 0
    stats[LP], stats[ACCEPT] = chain.log_density, accepted / leapfrogs
    stats[DEPTH], stats[LEAPFROGS] = float(depth), float(leapfrogs)
    stats[DIVERGENT] = 1.0 if divergent else 0.0
    return balanced / leapfrogs


def _steer(chain: Chain, acceptance: float) -> None:
    """Robbins-Monro on the log step. The gain falls only when the error changes sign (Kesten)."""
    surplus = (acceptance - chain.target) / (1.0 - chain.target)
    chain.patience += 2.0 if surplus * chain.surplus < 0.0 else 0.0
    chain.surplus = surplus
    chain.step *= exp(max(0.4 * surplus / chain.patience, -1.0 / sqrt(chain.patience)))


@routine("draws", "gradients", "stats")
def _advance(
    chain: Chain,
    count: int,
    thin: int,
    skip: int,
    draws: Floats2,
    gradients: Floats2,
    stats: Floats2,
) -> bool:
    """Make `count` transitions, and say whether all were made.

    After `skip` of them, every `thin`th is recorded; its gradient only if `gradients` has rows.
    `stats` needs one spare row.
    """
    points, normals = chain.points, chain.normals
    d, row = chain.space.dimension, 0
    batch = len(normals) // max(d, 1)
    place = chain.iteration % batch
    chain.value = evaluate(chain, points[chain.here])
    chain.log_density = chain.latest
    for done in range(count):
        if done == 0 or place == 0:
            fill_normal(normals, random_bits(chain.key, 2 * (chain.iteration - place)))
        for i in lanes(d):
            points[chain.here, MOMENTUM, i] = normals[place * d + i]
        place = place + 1 if place + 1 < batch else 0
        chain.stream, chain.used = random_bits(chain.key, 2 * chain.iteration + 1), 0
        step = chain.step * (1.0 + chain.jitter * (2.0 * chain.uniform() - 1.0))
        acceptance = transition(chain, step, chain.deepest, stats[row])
        if acceptance < 0.0:
            return False
        chain.iteration += 1
        if chain.patience > 0.0:
            _steer(chain, acceptance)
        if skip == 0:
            for i in lanes(d):
                draws[row, i] = points[chain.here, Q, i]
            if len(gradients) > 0:
                for i in lanes(d):
                    gradients[row, i] = points[chain.here, Q_GRADIENT, i]
            row, skip = row + 1, thin
        skip -= 1
    return True


class Stretch(NamedTuple):
    """The iterations recorded in one go, by chain. The gradients are the model's."""

    draws: Array
    gradients: Array
    stats: Array


def advance(
    team: Team, count: int, thin: int = 1, skip: int = 0, gradients: bool = False
) -> Stretch:
    """Make `count` transitions in each chain. After `skip` of them, record every `thin`th."""
    chains, rows, d = len(team.chains), len(range(skip, count, thin)), team.dimension
    record = Stretch(
        np.empty((chains, rows, d)),
        np.empty((chains, rows if gradients else 0, d)),
        np.empty((chains, rows + 1, ENERGY + 1)),
    )
    code = native(_advance)

    def job(number: int, workspace: Any, chain: Chain) -> None:
        code(workspace, chain, count, thin, skip, *(part[number] for part in record))

    leapfrog = leapfrog_cost(team.density.gradient_cost, d, team.metric.rank)
    team.each(job, count * leapfrog * min(3 / team.chains[0].step, 100))
    return record._replace(stats=record.stats[:, :rows])
