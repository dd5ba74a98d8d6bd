"""Where chains begin: a random point, a short climb, and a draw from the Gaussian found there."""

import contextlib
from math import inf
from typing import Any

import numpy as np

from instan.compiler.backend import native
from instan.compiler.ir.maths import log
from instan.compiler.ir.subset import (
    Array,
    Floats,
    Floats2,
    halted,
    interrupted,
    lanes,
    routine,
    sqrt,
)
from instan.inference.blas import one_thread
from instan.inference.chain import GRADIENT, Chain, Q, Z, evaluate
from instan.inference.lbfgs import Memory, climb, dot
from instan.inference.maps.latent.fitting import Latents
from instan.inference.maps.site_fitting import Hierarchy
from instan.inference.maps.stages import Maps
from instan.inference.metric import Metric, from_hessian
from instan.inference.run import InitializationError
from instan.inference.streams import fill_normal, random_bits, uniform
from instan.inference.team import Team
from instan.inference.vectors import aligned

# A link such as a gamma's identity leaves few points usable, so cheap densities get more tries.
_TRIES, _NANOSECONDS_TRYING = (100, 10_000), 2e8
CLIMBS = 200
_NEAR = 0.01  # in sds, for differences of gradients
LARGEST_HESSIAN = 150
# Mass falls so slowly down a funnel's neck that any other gain of a climb would hide it, and a
# chain takes long to leave. So a Gaussian's volume counts for a little more than it does in mass.
_BREADTH = 1.1
# Differences of gradients cannot measure a width below this: relative to its place, or at all.
_RESOLUTION, _NARROWEST = 1e-11, 1e-90
# The rows of what a climb finds. Two hold noise.
_CENTRE, _SCALE, WIDTH, _CHANGE, _NOISE, _, ROWS = range(7)


@routine("point")
def is_usable(chain: Chain, point: Floats2) -> bool:
    return abs(evaluate(chain, point)) < inf and dot(point[GRADIENT], point[GRADIENT]) < inf


@routine()
def _scatter(chain: Chain, given: Floats, radius: float, tries: int) -> bool:
    point, key = chain.points[chain.here], random_bits(chain.key, -2)
    for count in range(tries):
        for i in range(len(given)):
            drawn = radius * (2.0 * uniform(key, count * len(given) + i) - 1.0)
            point[Z, i] = given[i] if given[i] == given[i] else drawn
        if is_usable(chain, point):
            return True
        if interrupted() or halted():
            break
    return False


def scatter(team: Team, given: Array, radius: float) -> Array:
    """Put each chain of a new team where the density and its gradient are finite."""
    code = native(_scatter)
    most = int(np.clip(_NANOSECONDS_TRYING / max(team.density.gradient_cost, 1), *_TRIES))
    tries = [most if radius > 0 and unset else 1 for unset in map(np.any, np.isnan(given))]

    def job(number: int, workspace: Any, chain: Chain) -> bool:
        return bool(code(workspace, chain, given[number].copy(), float(radius), tries[number]))

    found = team.each(job, team.density.gradient_cost)
    q = team.positions(Q)
    if all(found):
        return q
    number = found.index(False)
    failure, value = None, team.chains[number].latest
    if np.isfinite(value):
        cause = "The gradient of the log density is not finite."
    elif (failure := team.workspaces[number].failure()) is not None:
        cause = str(failure)
    else:
        cause = f"The log density is {value}."
    where = f"any of {most:,} random points" if tries[number] > 1 else "its initial values"
    message = f"Chain {number + 1} could not start from {where}. {cause}"
    raise InitializationError(message, q[number], failure)


@routine()
def _climb_on(chain: Chain, memory: Memory, climbs: int) -> None:
    chain.value = evaluate(chain, chain.points[chain.here])
    for _ in range(climbs):
        if not climb(chain, memory):
            break


def in_hierarchy(
    team: Team, hierarchy: Hierarchy, q: Array, unset: Array, climbs: int
) -> tuple[Maps, Array]:
    """A first site map, and each chain's u under it.

    A centred climb would dive into a funnel's neck. A non-centred one brings the sites near the
    data, where the likelihood's curvature gives a map whose mode is about the marginal one.
    """
    maps, u = hierarchy.non_centred(q)
    # Random effects of full size only spoil the fit, and the climb would answer with a scale of 0.
    u = np.where(unset & hierarchy.mapped, 0.1 * np.tanh(u), u)
    if not team.try_move(maps, team.metric, u):
        team.move_to(maps, team.metric, hierarchy.non_centred(q)[1])
    best = _climb_each(team, climbs)
    q, u = team.positions(Q), team.positions(Z)
    with one_thread(team.dimension), contextlib.suppress(np.linalg.LinAlgError):
        return hierarchy.probed(q, q[best]) or (maps, u)
    return maps, u


def _climb_each(team: Team, climbs: int) -> int:
    """Returns the number of the chain that ends highest."""
    code = native(_climb_on)

    def job(number: int, workspace: Any, chain: Chain) -> float:
        code(workspace, chain, Memory.empty(len(team.space.centre), 8), climbs)
        return chain.value

    return int(np.argmax(team.each(job, climbs * team.mapped_cost)))


def among_latents(
    team: Team, latents: Latents, outer: Hierarchy | None, q: Array, unset: Array, climbs: int
) -> tuple[Maps, Array] | None:
    """A first latent map, and each chain's u under it. None if it fails at the chains' points.

    The hyperparameters climb under quadratics from a random point, which are then fitted afresh.
    Those that are sites of an `outer` hierarchy are non-centred.
    """

    def moved(q: Array, around: Array, is_drawn: Array | bool) -> tuple[Maps, Array] | None:
        maps, u = outer.non_centred(q) if outer else (None, q.copy())
        stage = latents.map(latents.at_peak(around))
        maps = Maps(maps, stage)
        u[:, latents.members] = latents.standardised(stage, q)[:, latents.members]
        u = np.where(is_drawn, 0.1 * np.tanh(np.nan_to_num(u)), u)
        return (maps, u) if team.try_move(maps, team.metric, u) else None

    is_mapped = np.isin(np.arange(team.dimension), latents.members) | (
        outer.mapped if outer else False
    )
    first = moved(q, np.where(unset & is_mapped, 0, q)[0], unset & is_mapped)
    if first is None or not (latents.cuts and climbs):
        return first
    best = _climb_each(team, climbs)
    q, u = team.positions(Q), team.positions(Z)
    return moved(q, q[best], False) or (first[0], u)


def prepare_probes(chain: Chain, found: Floats2) -> None:
    for side in range(2):
        fill_normal(found[_NOISE + side], random_bits(random_bits(chain.key, -1), side))
    for i in range(chain.space.dimension):
        found[WIDTH, i] = 0.1


@routine("found")
def log_volume(chain: Chain, memory: Memory, found: Floats2) -> float:
    """Update each coordinate's conditional sd from the gradients at two nearby points.

    L-BFGS's own estimate covers only the directions that it has taken. Returns the sum of their
    logarithms, or -inf if a probe fails.
    """
    here, probe, d = chain.points[chain.here], chain.points[2], chain.space.dimension
    for side in range(2):
        for i in lanes(d):
            probe[Z, i] = here[Z, i] + _NEAR * found[WIDTH, i] * found[_NOISE + side, i]
        if not is_usable(chain, probe):
            return -inf
        for i in lanes(d):
            change = here[GRADIENT, i] - probe[GRADIENT, i]
            found[_CHANGE, i] = change * change + (found[_CHANGE, i] if side == 1 else 0.0)
    volume = 0.0
    for i in lanes(d):
        shift = _NEAR * found[WIDTH, i] * sqrt(found[_NOISE, i] ** 2 + found[_NOISE + 1, i] ** 2)
        variance = min(max(memory.diagonal[i], 1.0), shift / sqrt(found[_CHANGE, i]))
        found[WIDTH, i] = sqrt(max(variance, 1e-200))
        volume += log(found[WIDTH, i])
    return volume


def is_in_a_spike(chain: Chain, found: Floats2) -> bool:
    """Whether some width is about to be lost to rounding, after which the mass could seem huge."""
    here, count = chain.points[chain.here], 0.0
    for i in lanes(chain.space.dimension):
        count += 1.0 if found[WIDTH, i] < _RESOLUTION * abs(here[Z, i]) + _NARROWEST else 0.0
    return count > 0.0


def _evidence(chain: Chain, memory: Memory, found: Floats2, best: float) -> float:
    """The log mass of a Gaussian at the chain's point. It goes into `found` if it beats `best`."""
    d, evidence = chain.space.dimension, chain.value + _BREADTH * log_volume(chain, memory, found)
    if not evidence > best:
        return best
    for i in lanes(d):
        found[_CENTRE, i], found[_SCALE, i] = chain.points[chain.here, Z, i], found[WIDTH, i]
    chain.reached = chain.value  # at the centre
    return evidence


@routine("found")
def _approach(chain: Chain, memory: Memory, found: Floats2, climbs: int) -> float:
    """Climb, and move to a draw from the best Gaussian on the way: a funnel has no mode."""
    d, points = chain.space.dimension, chain.points
    prepare_probes(chain, found)
    chain.value = chain.reached = evaluate(chain, points[chain.here])
    for i in range(d):
        found[_CENTRE, i], found[_SCALE, i] = points[chain.here, Z, i], found[WIDTH, i]
    best, judged, calm = -inf, -inf, 0
    for count in range(climbs):
        moved = climb(chain, memory)
        if halted():
            break
        calm = calm + 1 if memory.promise < 2e-3 else 0
        last = not moved or calm == 4 or count == climbs - 1
        if last or (count % 3 == 0 and chain.value > judged + 0.5):
            best, judged = _evidence(chain, memory, found, best), chain.value
            last = last or (chain.value > chain.reached and is_in_a_spike(chain, found))
        if last or halted():
            break
    # The draw is pulled in until its density is about what the Gaussian promises.
    point, lowest = points[chain.here], chain.reached - 3.0 * dot(found[_NOISE], found[_NOISE])
    for attempt in range(8 if climbs > 0 and not halted() else 0):
        reach = 1.0 / (1 << attempt) if attempt < 7 else 0.0
        for i in range(d):
            point[Z, i] = found[_CENTRE, i] + reach * found[_SCALE, i] * found[_NOISE, i]
        if lowest < evaluate(chain, point) < inf and dot(point[GRADIENT], point[GRADIENT]) < inf:
            break
        if halted():
            break
    return best


def approach(team: Team, kind: str, climbs: int) -> tuple[Metric, Array]:
    """Bring chains that have a unit metric near the posterior. Returns a metric, and their u."""
    d, cost, width = team.dimension, team.density.gradient_cost, len(team.space.centre)
    found, code = aligned(len(team.chains), ROWS, width), native(_approach)
    history = 24 if d <= LARGEST_HESSIAN else 8

    def job(number: int, workspace: Any, chain: Chain) -> float:
        return float(code(workspace, chain, Memory.empty(width, history), found[number], climbs))

    best = np.argmax(team.each(job, 50 * team.mapped_cost))
    u = team.positions(Z)
    centre, scale = found[best, _CENTRE, :d], found[best, _SCALE, :d]
    if d <= LARGEST_HESSIAN:
        shifts = np.diag(_NEAR * scale)
        values, gradients = team.evaluate(np.concatenate([centre - shifts, centre + shifts]))
        hessian = (gradients[:d] - gradients[d:]) * (scale / (2 * _NEAR))
        if np.isfinite(values.sum() + hessian.sum()):
            with one_thread(d):
                return from_hessian(centre, scale, hessian, kind, cost), u
    return Metric.diagonal(centre, scale), u
