"""Leapfrog steps with a unit mass, refined where the density is too sharp for them."""

from math import inf, nan

from instan.compiler.ir.subset import (
    Floats2,
    copysign,
    fma,
    halted,
    interrupted,
    lanes,
    routine,
    sqrt,
)
from instan.inference.chain import GRADIENT, MOMENTUM, Chain, Z, evaluate
from instan.inference.vectors import whole

# A step that changes the energy by more than this is cut into smaller ones, where that is allowed.
# A looser limit lets errors build up in a stiff tail, which chains then seldom enter or leave.
TOLERANCE = 1.5


def energy_at(point: Floats2, value: float) -> float:
    kinetic = 0.0
    for i in lanes(whole(point.shape[1])):
        kinetic += point[MOMENTUM, i] * point[MOMENTUM, i]
    return 0.5 * kinetic - value


def coefficients(step: float, matched: bool) -> tuple[float, float]:
    """The half kick and the drift. If matched, they are exact for a standard normal."""
    squeeze = sqrt(1.0 - 0.25 * step * step) if matched else 1.0
    return 0.5 * step / squeeze, step * squeeze


def leapfrog(chain: Chain, start: int, end: int, kick: float, drift: float) -> float:
    """Step from one point to another, and return the energy there."""
    before, after = chain.points[start], chain.points[end]
    n = whole(before.shape[1])
    for i in lanes(n):
        momentum = fma(kick, before[GRADIENT, i], before[MOMENTUM, i])
        after[MOMENTUM, i] = momentum
        after[Z, i] = fma(drift, momentum, before[Z, i])
    chain.reached = evaluate(chain, after)
    kinetic = 0.0
    for i in lanes(n):
        momentum = fma(kick, after[GRADIENT, i], after[MOMENTUM, i])
        after[MOMENTUM, i] = momentum
        kinetic += momentum * momentum
    return 0.5 * kinetic - chain.reached


def stride(
    chain: Chain, start: int, end: int, kick: float, drift: float, before: float
) -> tuple[float, bool]:
    """One step from a point whose energy is `before`: the new energy, and whether it reverses."""
    energy, reversible = leapfrog(chain, start, end, kick, drift), True
    if not abs(energy - before) <= TOLERANCE and chain.halvings > 0 and not halted():
        energy = _refine(chain, start, end, kick, drift, before)
        reversible = chain.reversible
    return energy, reversible


@routine()
def _subdivided(chain: Chain, start: int, end: int, kick: float, drift: float, count: int) -> float:
    if count > 1:  # pieces of a matched step would not conserve the energy, however small
        drift = copysign(sqrt(2.0 * kick * drift), drift) / count
        kick = 0.5 * drift
    energy = nan
    for done in range(count):
        energy = leapfrog(chain, start if done == 0 else end, end, kick, drift)
        if not abs(energy) < inf or interrupted():
            break
    return energy


@routine()
def _refine(chain: Chain, start: int, end: int, kick: float, drift: float, before: float) -> float:
    """Halve the step until it is within tolerance, as in WALNUTS (Bou-Rabee and others, 2025).

    The step back has to come to the same choice: no coarser one may be within tolerance.
    """
    energy, halved = nan, 0
    while not abs(energy - before) <= TOLERANCE and halved < chain.halvings and not halted():
        halved += 1
        energy = _subdivided(chain, start, end, kick, drift, 1 << halved)
    reached, latest, count = chain.reached, chain.latest, 1 << halved
    chain.reversible, chain.halved = True, max(chain.halved, halved)
    while count > 1 and chain.reversible and abs(energy) < inf:
        count //= 2
        back = _subdivided(chain, end, len(chain.points) - 1, -kick, -drift, count)
        chain.reversible = not abs(back - energy) <= TOLERANCE
        energy = nan if halted() else energy
    chain.reached, chain.latest = reached, latest
    return energy
