"""Multinomial NUTS (Betancourt, 2017) with a unit mass, and the loop that records its draws."""

from collections.abc import Callable
from math import inf
from typing import Any, NamedTuple

import numpy as np

from instan.compiler.backend import native
from instan.compiler.ir.maths import exp
from instan.compiler.ir.subset import (
    Array,
    Floats,
    Floats2,
    bits,
    halted,
    interrupted,
    lanes,
    routine,
    sqrt,
)
from instan.inference.chain import MOMENTUM, Q_GRADIENT, Chain, Q, Z, copy_point, evaluate
from instan.inference.nuts.integrator import coefficients, energy_at, stride
from instan.inference.streams import fill_normal, random_bits
from instan.inference.team import Team
from instan.inference.vectors import Floats3, whole

DIVERGENCE = 1000.0
# Stan's columns, and the most halvings that a step needed.
LP, ACCEPT, STEP, DEPTH, LEAPFROGS, DIVERGENT, ENERGY, HALVINGS = range(8)
# The first points take turns as a tree's origin, its draw, and its newest subtree's draw.
_DRAWS = 3
_LONGEST_MATCHED = 1.1  # a longer step gains little in the bulk, and is often halved in the tails


def points_needed(deepest: int) -> int:
    return _DRAWS + 3 * deepest + 1  # the last is a spare


def _slot(leaf: int, size: int) -> int:
    """The point that holds a leaf of a new subtree for as long as U-turn tests need it.

    A leaf begins or ends spans up to some power of two. No other leaf does the same for that
    power until those spans are merged. The subtree's last leaf is kept as an end of the tree.
    """
    edge = (leaf + (leaf & 1)) | size
    power = (bits(float(edge & -edge)) >> 52) - 1023
    return _DRAWS + 3 * power + (2 if leaf == size - 1 else leaf & 1)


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


def _diverges(energy: float, initial: float) -> bool:
    return not -inf < energy < initial + DIVERGENCE


def _weight(energy: float, initial: float) -> float:
    return exp(min(initial - energy, 600.0))


def _acceptances(weight: float) -> tuple[float, float]:
    """Metropolis's rate, and a symmetric one with the same mean and less noise."""
    return min(weight, 1.0), 2.0 * min(weight, 1.0) / (1.0 + weight)


def tree(chain: Chain, step: float, stats: Floats) -> float:
    """A NUTS transition from a point that has its momentum.

    Returns an acceptance rate for tuning. It is negative, and the chain stays, if the run must end.
    """
    points, origin = chain.points, chain.here
    initial = energy_at(points[origin], chain.value)
    kick, drift = coefficients(step, chain.space.matched and step < 1.8)
    drawn, drawn_value, drawn_lp, drawn_energy = origin, chain.value, chain.log_density, initial
    offered, offered_value, offered_lp, offered_energy = (origin + 1) % _DRAWS, 0.0, 0.0, 0.0
    near, far, energy, far_energy = origin, origin, initial, initial
    weight, accepted, balanced = 1.0, 0.0, 0.0
    depth, leaves = 0, 0
    growing, divergent = True, False

    while growing:
        if chain.chance(1.0, 2.0):
            near, far, energy, far_energy = far, near, far_energy, energy
            kick, drift = -kick, -drift
        size, leaf, last, new_weight = 1 << depth, 0, near, 0.0
        while growing and leaf < size:
            slot = _slot(leaf, size)
            energy, reversible = stride(chain, last, slot, kick, drift, energy)
            last, leaves, divergent = slot, leaves + 1, _diverges(energy, initial)
            if interrupted() or (divergent and halted()):
                return -1.0
            if divergent or not reversible:
                growing = False
                break
            leaf_weight = _weight(energy, initial)
            plain, symmetric = _acceptances(leaf_weight)
            accepted, balanced = accepted + plain, balanced + symmetric
            new_weight += leaf_weight
            if chain.chance(leaf_weight, new_weight):
                copy_point(points[offered], points[slot])
                offered_value, offered_lp, offered_energy = chain.reached, chain.latest, energy
            half = 1
            while growing and leaf & half != 0:
                middle = leaf + 1 - half
                a, b, c = _slot(middle - half, size), _slot(middle - 1, size), _slot(middle, size)
                growing = not merge_turns(points, a, b, c, slot, drift)
                half *= 2
            leaf += 1
        if growing:
            if chain.chance(new_weight, weight):
                drawn, offered = offered, _DRAWS - origin - offered
                drawn_value, drawn_lp, drawn_energy = offered_value, offered_lp, offered_energy
            weight += new_weight
            depth += 1
            growing = depth < chain.deepest and not merge_turns(
                points, far, near, _slot(0, size), last, drift
            )
            near = last

    chain.here, chain.value, chain.log_density = drawn, drawn_value, drawn_lp
    stats[ACCEPT], stats[DEPTH], stats[ENERGY] = accepted / leaves, float(depth), drawn_energy
    stats[STEP], stats[DIVERGENT] = step, 1.0 if divergent else 0.0
    return balanced / leaves


def path(chain: Chain, step: float, stats: Floats) -> bool:
    """A fixed number of matched steps, whose end is accepted or refused. False if the run ends."""
    points, origin = chain.points, chain.here
    initial = energy_at(points[origin], chain.value)
    kick, drift = coefficients(step, True)
    last, energy, weight, divergent = origin, initial, 0.0, False
    for leaf in range(chain.path_length):
        slot = _DRAWS + (leaf & 1)
        energy, reversible = stride(chain, last, slot, kick, drift, energy)
        last, divergent = slot, _diverges(energy, initial)
        if interrupted() or (divergent and halted()):
            return False
        if divergent or not reversible:
            break
        weight = _weight(energy, initial) if leaf == chain.path_length - 1 else 0.0
    stats[ENERGY] = initial
    if chain.chance(weight, 1.0):
        copy_point(points[origin], points[last])
        chain.value, chain.log_density, stats[ENERGY] = chain.reached, chain.latest, energy
    stats[ACCEPT] = min(weight, 1.0)
    stats[STEP], stats[DEPTH], stats[DIVERGENT] = step, 0.0, 1.0 if divergent else 0.0
    return True


def _steer(chain: Chain, acceptance: float) -> None:
    """Robbins-Monro on the log step. The gain falls only when the error changes sign (Kesten)."""
    surplus = (acceptance - chain.target) / (1.0 - chain.target)
    chain.patience += 2.0 if surplus * chain.surplus < 0.0 else 0.0
    chain.surplus = surplus
    change = max(0.4 * surplus / chain.patience, -1.0 / sqrt(chain.patience))
    longest = _LONGEST_MATCHED if chain.space.matched else 1e30
    chain.step = min(max(chain.step * exp(change), 1e-30), longest)


@routine("stats")
def move(chain: Chain, scale: float, stats: Floats) -> bool:
    """A path or a tree, with steps of `scale` times the chain's. False if the run must end."""
    jitter = scale * (1.0 + chain.jitter * (2.0 * chain.uniform() - 1.0))
    if chain.path_length > 0 and scale == 1.0 and not chain.chance(chain.tree_share, 1.0):
        return path(chain, chain.path_step * jitter, stats)
    acceptance = tree(chain, chain.step * jitter, stats)
    if acceptance >= 0.0 and chain.patience > 0.0:
        _steer(chain, acceptance)
    return acceptance >= 0.0


def iterate(
    chain: Chain,
    transit: Callable[[Floats], bool],
    count: int,
    thin: int,
    skip: int,
    draws: Floats2,
    gradients: Floats2,
    stats: Floats2,
) -> bool:
    """Make `count` iterations, and say whether all were made.

    After `skip` of them, every `thin`th is recorded; its gradient only if `gradients` has rows.
    `stats` needs one spare row.
    """
    points, normals = chain.points, chain.normals
    d, row, repeats = chain.space.dimension, 0, max(chain.repeats, 1)
    batch, transition = len(normals) // max(d, 1), chain.transition
    place = transition % batch
    fill_normal(normals, random_bits(chain.key, 2 * (transition - place)))
    chain.value = evaluate(chain, points[chain.here])
    chain.log_density = chain.latest
    for _ in range(count):
        before, accepted, depth, divergent = chain.gradients, 0.0, 0.0, 0.0
        chain.halved = 0
        for _repeat in range(repeats):
            if place == batch:
                fill_normal(normals, random_bits(chain.key, 2 * transition))
                place = 0
            for i in lanes(d):
                points[chain.here, MOMENTUM, i] = normals[place * d + i]
            chain.stream, chain.used = random_bits(chain.key, 2 * transition + 1), 0
            place, transition = place + 1, transition + 1
            if not transit(stats[row]):
                return False
            accepted, depth = accepted + stats[row, ACCEPT], max(depth, stats[row, DEPTH])
            divergent = max(divergent, stats[row, DIVERGENT])
        stats[row, LP], stats[row, LEAPFROGS] = chain.log_density, float(chain.gradients - before)
        stats[row, ACCEPT], stats[row, DEPTH] = accepted / repeats, depth
        stats[row, DIVERGENT], stats[row, HALVINGS] = divergent, float(chain.halved)
        chain.iteration, chain.transition = chain.iteration + 1, transition
        if skip == 0:
            for i in lanes(d):
                draws[row, i] = points[chain.here, Q, i]
            if len(gradients) > 0:
                for i in lanes(d):
                    gradients[row, i] = points[chain.here, Q_GRADIENT, i]
            row, skip = row + 1, thin
        skip -= 1
    return True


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
    def transit(row: Floats) -> bool:
        return move(chain, 1.0, row)

    return iterate(chain, transit, count, thin, skip, draws, gradients, stats)


class Stretch(NamedTuple):
    """The iterations recorded in one go, by chain. The gradients are the model's."""

    draws: Array
    gradients: Array
    stats: Array


def advance(
    team: Team, count: int, thin: int = 1, skip: int = 0, gradients: bool = False
) -> Stretch:
    """Make `count` iterations in each chain. After `skip` of them, record every `thin`th."""
    chains, rows, d = len(team.chains), len(range(skip, count, thin)), team.dimension
    record = Stretch(
        np.empty((chains, rows, d)),
        np.empty((chains, rows if gradients else 0, d)),
        np.empty((chains, rows + 1, HALVINGS + 1)),
    )
    kernel = team.jumps or team.surrogate
    code = kernel.advance if kernel else native(_advance)

    def job(number: int, workspace: Any, chain: Chain) -> None:
        code(workspace, chain, count, thin, skip, *(part[number] for part in record))

    first = team.chains[0]
    leapfrogs = max(first.repeats, 1) * (first.path_length or min(3 / first.step, 100))
    team.each(job, count * leapfrogs * team.mapped_cost)
    return record._replace(stats=record.stats[:, :rows])
