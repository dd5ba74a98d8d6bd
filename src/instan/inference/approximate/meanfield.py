"""The independent Gaussians closest to a posterior.

The ELBO is averaged over one fixed set of draws (Giordano, Ingram and Broderick, 2024). That makes
it an ordinary smooth function, which L-BFGS climbs with no step size to choose and a clear end.
"""

import dataclasses
from collections.abc import Callable
from math import inf
from types import SimpleNamespace
from typing import Any

import numpy as np

from instan.compiler.backend import native
from instan.compiler.density import HALF_LINE
from instan.compiler.ir.maths import exp
from instan.compiler.ir.records import Record
from instan.compiler.ir.subset import Array, Floats, Floats2, interrupted, lanes, routine
from instan.inference.approximate.gaussian import Gaussian, normals
from instan.inference.approximate.mode import POINTS, Mode, find_mode
from instan.inference.approximate.pathfinder import best_gaussian
from instan.inference.maps.learning import centred
from instan.inference.metric import from_points
from instan.inference.team import Team
from instan.inference.vectors import aligned

_FEWEST_DRAWS, _MOST_DRAWS = 64, 2000
_NANOSECONDS = 3e5  # for one gradient of the ELBO, if that buys more than the fewest draws
_MOST_DENSE = 200
_SCALE, _POINT, _GRADIENT = range(3)


class _Bound(Record):
    gradient: Callable[[int, Floats, Floats], float]
    env: int
    noise: Floats2
    work: Floats2


@routine("out")
def _elbo(bound: _Bound, x: Floats, out: Floats) -> float:
    """The ELBO less a constant, and its gradient. `x` holds the means, then the log scales."""
    noise, work = bound.noise, bound.work
    count, d = noise.shape
    value, share = 0.0, 1.0 / count
    for i in lanes(d):
        work[_SCALE, i], out[i], out[d + i] = exp(x[d + i]), 0.0, 1.0
        value += x[d + i]
    for row in range(count):
        for i in lanes(d):
            work[_POINT, i] = x[i] + work[_SCALE, i] * noise[row, i]
        value += share * bound.gradient(bound.env, work[_POINT][:d], work[_GRADIENT][:d])
        if not value > -inf or interrupted():
            return -inf
        for i in lanes(d):
            out[i] += share * work[_GRADIENT, i]
            out[d + i] += share * work[_GRADIENT, i] * work[_SCALE, i] * noise[row, i]
    return value


def _balanced_noise(team: Team, count: int) -> Array:
    """Normals in mirrored pairs, with unit variances. Given enough, they are uncorrelated too.

    Then the average is exact for a Gaussian posterior.
    """
    half = normals(team, (count + 1) // 2)
    if len(half) >= team.dimension:
        half = np.linalg.qr(half)[0]
    half = half / np.sqrt(np.mean(half**2, axis=0))
    return np.ascontiguousarray(np.vstack([half, -half]))


def mean_field(team: Team, start: Array, limit: int, draws: int | None) -> tuple[Gaussian, Mode]:
    """The best Gaussian, and how its search ended, told in the model's coordinates."""
    d, density = team.dimension, team.density
    if draws is None:
        affordable = _NANOSECONDS / (density.gradient_cost + d + 10)
        draws = int(np.clip(affordable, _FEWEST_DRAWS, _MOST_DRAWS))
    bound = _Bound(
        gradient=density.gradient.code,
        env=density.gradient.env,
        noise=_balanced_noise(team, draws),
        work=aligned(3, d + 1),
    )
    objective: Any = SimpleNamespace(
        dimension=2 * d,
        gradient=SimpleNamespace(code=native(_elbo), env=bound.address),
        # The mean field is rough in any case, so Hessians are taken only where they cost little.
        gradient_cost=10 * draws * (density.gradient_cost + d),
        bounds=np.concatenate([density.bounds, np.full(d, HALF_LINE)]),
    )
    climber = Team(objective, 1, 0, POINTS)
    climber.workspaces = team.workspaces  # to hear of a stop

    first = best_gaussian(team, start)
    tries = [(centre, shrink) for centre in (first.centre, start) for shrink in (0, 2, 5, 10)]
    for centre, shrink in tries:
        x = np.concatenate([centre, np.log(first.conditional_scales) - shrink])
        if np.isfinite(climber.evaluate(x[None])[0][0]):
            break
    end = find_mode(climber, x, limit, tolerance=1e-5)
    centre, directions = end.q[:d], np.abs(end.directions[:, d:]) + end.directions[:, :d]
    in_model = dataclasses.replace(end, q=centre, directions=directions, curvature=None)
    return Gaussian.diagonal(centre, np.exp(end.q[d:])), in_model


def narrowness(team: Team, gaussian: Gaussian, q: Array) -> Array:
    """How many times wider the posterior is in each coordinate, by its gradients at the draws `q`.

    Weights cannot show this: along a long ridge, all the draws are nearly as high.
    """
    values, gradients = team.evaluate(q)
    usable = np.isfinite(values + gradients.sum(axis=1))
    if np.count_nonzero(usable) < len(q) / 2:
        return np.ones(team.dimension)
    kind = "dense_e" if team.dimension <= _MOST_DENSE else "auto"
    x, g = (centred(part[usable], 1) for part in (q, gradients))
    fitted = from_points(gaussian.centre, x, g, kind, team.density.gradient_cost)
    return np.ones(team.dimension) if fitted is None else np.sqrt(fitted.variances) / gaussian.scale
