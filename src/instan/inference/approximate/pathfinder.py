"""Pathfinder (Zhang, Carpenter, Gelman and Vehtari, 2022): the best Gaussian along a climb."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from instan.compiler.backend import native
from instan.compiler.ir.subset import Array
from instan.inference.approximate.curvature import affords_hessian
from instan.inference.approximate.gaussian import Gaussian, Sample, log_densities, normals
from instan.inference.approximate.mode import Outcome, find_mode
from instan.inference.chain import GRADIENT, Z, evaluate
from instan.inference.lbfgs import Memory, climb
from instan.inference.team import Team

HISTORY = 6
CLIMBS = 1000
ELBO_DRAWS = 25
_LAST_CLIMBS = 100
# From one point of a path that is judged to the next: the rise in log density, and in steps taken.
_RISE, _SPACING = 0.25, 1.05


def implied_gaussian(memory: Memory, q: Array, gradient: Array) -> Gaussian | None:
    """The Gaussian with this gradient at `q` whose covariance is L-BFGS's inverse Hessian.

    That differs from its diagonal start only within the span of the remembered vectors.
    """
    d, history = len(q), len(memory.steps)
    order = np.arange(max(memory.count - history, 0), memory.count) % history
    scale = np.sqrt(memory.diagonal[:d])
    vectors = np.vstack([memory.steps[order, :d] / scale, memory.falls[order, :d] * scale])
    span, within = np.linalg.qr(vectors.T)
    covariance = np.eye(len(within))
    for step, fall in zip(*np.split(within.T, 2), strict=True):
        step = step / (bend := step @ fall)
        covariance -= (covariance @ fall)[:, None] * step
        covariance += step[:, None] * (bend * step - fall @ covariance)
    if not np.isfinite(covariance).all():
        return None
    variances, directions = np.linalg.eigh(covariance)
    if not (variances > 0).all():
        return None
    here = Gaussian(q, scale, (span @ directions).T, np.sqrt(variances))
    return dataclasses.replace(here, centre=q + here.newton_step(gradient))


def _path(team: Team, start: Array, climbs: int, history: int) -> Iterator[Gaussian | None]:
    chain, workspace, d = team.chains[0], team.workspaces[0], team.dimension
    memory, step = Memory.empty(len(team.space.centre), history), native(climb)
    chain.points[chain.here, Z, :d] = start
    chain.value = native(evaluate)(workspace, chain, chain.points[chain.here])
    judged, due, calm = -math.inf, 0, 0
    for count in range(climbs):
        moved = step(workspace, chain, memory)
        team.check()
        calm = calm + 1 if memory.promise < 1e-6 else 0
        last = not moved or calm == 4 or count == climbs - 1
        if last or (count >= due and chain.value > judged + _RISE):
            q, gradient = chain.points[chain.here, (Z, GRADIENT), :d]
            judged, due = chain.value, int(_SPACING * count) + 1
            yield implied_gaussian(memory, q, gradient)
        if last:
            break
    # A few remembered steps cannot describe many strong correlations, so the Hessian competes too.
    if affords_hessian(team):
        end = find_mode(team, q, min(climbs, _LAST_CLIMBS))
        if end.outcome is Outcome.PEAK and end.curvature is not None:
            yield end.curvature.gaussian


def _elbo(team: Team, gaussian: Gaussian, noise: Array) -> float:
    """The lower bound on the log evidence, for the part of a Gaussian that is not rejected."""
    q = gaussian.colour(noise)
    ratios = log_densities(team, q) - gaussian.log_density(q)
    kept = ratios[np.isfinite(ratios)]
    return float(kept.mean() + math.log(len(kept) / len(q))) if len(kept) else -math.inf


def best_gaussian(
    team: Team,
    start: Array,
    climbs: int = CLIMBS,
    history: int = HISTORY,
    elbo_draws: int = ELBO_DRAWS,
) -> Gaussian:
    """Follow one path. The same noise judges every point, so that luck does not pick one."""
    noise = normals(team, elbo_draws)
    best, highest = Gaussian.diagonal(start, np.full(len(start), 0.01)), -math.inf
    for gaussian in _path(team, start, climbs, history):
        if gaussian is not None and (elbo := _elbo(team, gaussian, noise)) > highest:
            best, highest = gaussian, elbo
    return best


def draw_mixture(team: Team, gaussians: list[Gaussian], count: int) -> Sample:
    """`count` draws from each Gaussian in turn, as draws from their even mixture."""
    q = np.vstack([gaussian.colour(normals(team, count)) for gaussian in gaussians])
    mixed = np.logaddexp.reduce([gaussian.log_density(q) for gaussian in gaussians])
    return Sample(q, log_densities(team, q), mixed - math.log(len(gaussians)))
