"""One transition of each textbook sampler, in the whitened coordinates of a chain.

A kernel starts from an evaluated point, with standard normals in `chain.normals`. It fills in
its own statistics, and leaves the chain at an evaluated point.
"""

from math import inf

from instan.compiler.ir.maths import exp, log
from instan.compiler.ir.subset import Floats, Floats2, halted, interrupted, lanes, routine
from instan.inference.chain import MOMENTUM, Chain, Q, Z, copy_point, evaluate
from instan.inference.nuts.integrator import energy_at, leapfrog
from instan.inference.nuts.trees import ACCEPT, DIVERGENCE, DIVERGENT, ENERGY

HERE, THERE, POINTS = range(3)
_WIDEST = 1000  # a slice, in steps
_MOST_SHRINKS = 200


def _move(chain: Chain, value: float) -> None:
    """Go to the point last evaluated."""
    copy_point(chain.points[HERE], chain.points[THERE])
    chain.value, chain.log_density = value, chain.latest


def _accepts(chain: Chain, log_ratio: float, stats: Floats) -> bool:
    stats[ACCEPT] = exp(min(log_ratio, 0.0)) if abs(log_ratio) < inf else 0.0
    return chain.chance(stats[ACCEPT], 1.0)


@routine("stats")
def metropolis(chain: Chain, step: float, stats: Floats, trail: Floats2) -> None:
    """A Gaussian random walk in all coordinates at once."""
    points = chain.points
    for i in lanes(chain.space.dimension):
        points[THERE, Z, i] = points[HERE, Z, i] + step * chain.normals[i]
    value = evaluate(chain, points[THERE])
    if _accepts(chain, value - chain.value, stats):
        _move(chain, value)


@routine("stats", "trail")
def hamiltonian(chain: Chain, step: float, stats: Floats, trail: Floats2) -> None:
    """`chain.path_length` leapfrog steps, whose end is accepted or not.

    If `trail` has rows, each gets a point's q, its momentum and its energy.
    """
    points, d = chain.points, chain.space.dimension
    for i in lanes(d):
        points[HERE, MOMENTUM, i] = chain.normals[i]
    initial = energy_at(points[HERE], chain.value)
    energy, at, divergent = initial, HERE, False
    for taken in range(chain.path_length + 1):
        if len(trail) > 0:
            for i in lanes(d):
                trail[taken, i], trail[taken, d + i] = points[at, Q, i], points[at, MOMENTUM, i]
            trail[taken, 2 * d] = energy
        # An error this large is accepted with probability 0 to the last bit, so the path can end.
        divergent = not -inf < energy < initial + DIVERGENCE
        if divergent or taken == chain.path_length or interrupted():
            break
        energy = leapfrog(chain, at, THERE, 0.5 * step, step)
        at = THERE
    stats[DIVERGENT], stats[ENERGY] = 1.0 if divergent else 0.0, initial
    if _accepts(chain, initial - energy, stats):
        _move(chain, chain.reached)
        stats[ENERGY] = energy


@routine("stats")
def gibbs(chain: Chain, step: float, stats: Floats, trail: Floats2) -> None:
    """Draw each coordinate in turn given the others, by stepping out and shrinking a slice.

    This is Neal's (2003) procedure, which is exact for any width and any limit on the steps.
    """
    here, there = chain.points[HERE], chain.points[THERE]
    copy_point(there, here)

    def height(i: int, z: float) -> float:
        there[Z, i] = z
        value = evaluate(chain, there)
        return value if value < inf else -inf

    for i in range(chain.space.dimension):
        level, origin = chain.value + log(1.0 - chain.uniform()), here[Z, i]
        left = origin - step * chain.uniform()
        right = left + step
        leftward = int(_WIDEST * chain.uniform())
        rightward = _WIDEST - 1 - leftward
        while leftward > 0 and height(i, left) > level:
            left, leftward = left - step, leftward - 1
        if halted():
            return
        while rightward > 0 and height(i, right) > level:
            right, rightward = right + step, rightward - 1
        for _ in range(_MOST_SHRINKS):
            if halted() or interrupted():
                return
            z = left + (right - left) * chain.uniform()
            value = height(i, z)
            if value >= level:
                _move(chain, value)
                break
            left, right = z if z < origin else left, right if z < origin else z
        there[Z, i] = here[Z, i]
    stats[ACCEPT] = 1.0
