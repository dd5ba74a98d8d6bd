"""An exact kernel that moves between modes, and takes in each the steps that suit it.

Each mode has a Student t, whose share of their sum at a point says how much the point belongs to
it. The chain's target is the density times the share of its mode, and summed over the modes that
is the density. Before each ordinary transition the chain draws its mode given its point, and
proposes the same standardised point in a random mode, as in Warp-U (Wang, Jones and Meng, 2022).

The last modes may be mirrors: other labellings of a mixture. They take their shares, but are never
chosen, so the chain keeps to one labelling.
"""

from math import inf
from typing import Any

import numpy as np

from instan.compiler.backend import native
from instan.compiler.ir.maths import exp, log
from instan.compiler.ir.records import Record
from instan.compiler.ir.subset import Floats, Floats2, Ints, halted, lanes, routine
from instan.inference.chain import GRADIENT, Chain, Z, copy_point, evaluate
from instan.inference.lbfgs import dot
from instan.inference.modes.weights import FREEDOM, Gaussians
from instan.inference.nuts import trees
from instan.inference.vectors import Floats3

_MOST_SPARE = 6


class _Scratch(Record):
    standard: Floats2  # for each mode, the point in its standardised coordinates
    shares: Floats
    origin: Floats


class Jumps(Record):
    """The modes in whitened coordinates. The first `allowed` of them are not mirrors."""

    allowed: int
    centres: Floats2
    roots: Floats3
    inverses: Floats3
    volumes: Floats  # logarithms
    strides: Floats  # by which each mode multiplies the chain's step
    spare: Ints  # the halvings that take each mode's step to the shortest of all

    def __init__(self, gaussians: Gaussians, allowed: int) -> None:
        centres, roots = map(np.ascontiguousarray, gaussians)
        inverses = np.linalg.inv(roots)
        curvatures = np.square(inverses @ inverses.mT).sum(axis=(1, 2)) / centres.shape[1]
        strides = curvatures**-0.25
        strides[(strides > 0.5) & (strides < 2)] = 1.0  # warm-up knows such a mode better
        super().__init__(allowed=allowed, centres=centres, roots=roots, inverses=inverses)
        self.volumes, self.strides = gaussians.volumes, strides
        self.spare = np.ceil(np.log2(strides / strides.min())).clip(0, _MOST_SPARE).astype(np.int64)

    def advance(self, workspace: Any, chain: Chain, *arguments: Any) -> None:
        """In place of the plain kernel's routine."""
        count, d = self.centres.shape
        scratch = _Scratch(
            standard=np.empty((count, d)), shares=np.empty(count), origin=np.empty(d)
        )
        native(_advance)(workspace, chain, self, scratch, *arguments)


@routine()
def _share_out(jumps: Jumps, scratch: _Scratch, z: Floats) -> float:
    """Set each mode's share of a point, and return the logarithm of the sum of their densities."""
    standard, shares = scratch.standard, scratch.shares
    d, top = standard.shape[1], -inf
    for k in range(len(shares)):
        for i in lanes(d):
            standard[k, i] = 0.0
        for j in range(d):
            for i in lanes(d):
                standard[k, i] += (z[j] - jumps.centres[k, j]) * jumps.inverses[k, j, i]
        distance = 0.0
        for i in lanes(d):
            distance += standard[k, i] * standard[k, i]
        shares[k] = -0.5 * (FREEDOM + float(d)) * log(1.0 + distance / FREEDOM) - jumps.volumes[k]
        top = max(top, shares[k])
    total = 0.0
    for k in range(len(shares)):
        shares[k] = exp(shares[k] - top)
        total += shares[k]
    for k in range(len(shares)):
        shares[k] /= total
    return top + log(total)


def _draw_mode(chain: Chain, jumps: Jumps, shares: Floats) -> int:
    mode, total = 0, 0.0
    for k in range(jumps.allowed):
        total += shares[k]
        mode = k if chain.chance(shares[k], total) else mode
    return mode


def _jump(chain: Chain, jumps: Jumps, scratch: _Scratch) -> tuple[int, float]:
    """Returns the mode that the chain is in afterwards, and that mode's share of its point."""
    here, there = chain.points[chain.here], chain.points[len(chain.points) - 1]
    cover = _share_out(jumps, scratch, here[Z])
    mode = _draw_mode(chain, jumps, scratch.shares)
    share, other = scratch.shares[mode], int(chain.uniform() * float(jumps.allowed))
    if other == mode:
        return mode, share
    d = chain.space.dimension
    for i in lanes(d):
        there[Z, i] = jumps.centres[other, i]
    for j in range(d):
        for i in lanes(d):
            there[Z, i] += scratch.standard[mode, j] * jumps.roots[other, j, i]
    value = evaluate(chain, there)
    # The shares and the Jacobian cancel, but for the sums of the modes' densities.
    gain = (value - _share_out(jumps, scratch, there[Z])) - (chain.value - cover)
    is_usable = abs(gain) < inf and dot(there[GRADIENT], there[GRADIENT]) < inf
    if not (is_usable and chain.chance(exp(min(gain, 0.0)), 1.0)):
        return mode, share
    copy_point(here, there)
    chain.value, chain.log_density = value, chain.latest
    return other, scratch.shares[other]


def _move(chain: Chain, jumps: Jumps, scratch: _Scratch, stats: Floats) -> bool:
    mode, share = _jump(chain, jumps, scratch)
    for i in lanes(chain.space.dimension):
        scratch.origin[i] = chain.points[chain.here, Z, i]
    # A tree may stray into a narrower mode, and the halvings that this takes show no funnel.
    spare = jumps.spare[mode] if chain.halvings > 0 else 0
    chain.halvings, chain.halved = chain.halvings + spare, chain.halved + spare
    goes_on = not halted() and trees.move(chain, jumps.strides[mode], stats)
    chain.halvings, chain.halved = chain.halvings - spare, chain.halved - spare
    if not goes_on:
        return False
    # That transition is reversible for the density, so only the mode's share is left to judge.
    here = chain.points[chain.here]
    _share_out(jumps, scratch, here[Z])
    if not chain.chance(scratch.shares[mode], share):
        for i in lanes(chain.space.dimension):
            here[Z, i] = scratch.origin[i]
        chain.value = evaluate(chain, here)
        chain.log_density = chain.latest
    return True


@routine("draws", "gradients", "stats")
def _advance(
    chain: Chain,
    jumps: Jumps,
    scratch: _Scratch,
    count: int,
    thin: int,
    skip: int,
    draws: Floats2,
    gradients: Floats2,
    stats: Floats2,
) -> bool:
    def move(row: Floats) -> bool:
        return _move(chain, jumps, scratch, row)

    return trees.iterate(chain, move, count, thin, skip, draws, gradients, stats)
