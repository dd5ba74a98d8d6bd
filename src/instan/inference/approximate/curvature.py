"""Second derivatives, by central differences of the exact gradient.

A team's metric must be the unit one here, so that it evaluates in Stan's coordinates.
"""

from dataclasses import dataclass

import numpy as np

from instan.compiler.density import UNBOUNDED
from instan.compiler.ir.subset import Array
from instan.inference.approximate.gaussian import Gaussian
from instan.inference.team import Team

# In standard deviations. Truncation and rounding then each cost about one part in 1e9.
_STEP = 1e-4
_ROUNDS = 5
# Curvatures relative to the coordinates' own: the most that makes a ridge, the least that sets
# a step, and the least that is believed.
_RIDGE, _WEAK, _LEAST = 1e-4, 1e-9, 1e-15
_MOST_COORDINATES = 300
_MOST_NANOSECONDS = 1e8  # for one gradient along each coordinate


def affords_hessian(team: Team) -> bool:
    """Whether to take a Hessian that helps, but that nobody has asked for."""
    d = team.dimension
    return d <= _MOST_COORDINATES and d * team.density.gradient_cost < _MOST_NANOSECONDS


def _bends(team: Team, q: Array, steps: Array) -> Array:
    """For each row of `steps`, minus the Hessian times that row. NaN if an end is rejected."""
    values, gradients = team.evaluate(np.ascontiguousarray(np.vstack([q - steps, q + steps])))
    gradients[~np.isfinite(values)] = np.nan
    return (gradients[: len(steps)] - gradients[len(steps) :]) / 2


def hessian(team: Team, q: Array) -> tuple[Array, Array]:
    """The Hessian of the log density, and the length over which each coordinate bends.

    Each step is a small part of that length, so a row is measured again until the two agree.
    """
    # A transform bends over a length of 1, however flat the density is.
    longest = np.where(team.density.bounds == UNBOUNDED, 10 * np.maximum(np.abs(q), 1), 1.0)
    shortest = np.maximum(1e-9 * np.abs(q), 1e-100)
    scale, rows = np.maximum(0.1, shortest), np.empty((len(q), len(q)))
    again = np.arange(len(q))
    for _ in range(_ROUNDS):
        used, at = scale[again], q[again]
        sizes = (at + _STEP * used) - at  # as rounding leaves them
        steps = np.zeros((len(again), len(q)))
        steps[np.arange(len(again)), again] = sizes
        rows[again] = -_bends(team, q, steps) / sizes[:, None]
        found = np.abs(rows[again, again]) ** -0.5
        found = np.where(np.isfinite(rows[again]).all(axis=1), found, used / 100)
        scale[again] = np.clip(found, shortest[again], longest[again])
        again = again[np.abs(np.log(scale[again] / used)) > 1.5]
        if not again.size:
            break
    return (rows + rows.T) / 2, scale


@dataclass(frozen=True, eq=False)
class Curvature:
    """Minus the Hessian at `q`, by its eigenvalues and eigenvectors (rows) in units of `scale`."""

    q: Array
    scale: Array
    directions: Array
    values: Array
    # Whether a value is the same at another step. If not, the density is flat or sharp that way.
    steady: Array
    ridges: int  # how many of the first directions bend far less than any coordinate does

    @property
    def peaked(self) -> Array:
        return self.steady & (self.values > _LEAST)

    @property
    def gaussian(self) -> Gaussian:
        """The Gaussian that bends as much, whichever way the density bends."""
        stretch = np.maximum(np.abs(self.values), _LEAST) ** -0.5
        return Gaussian(self.q, self.scale, self.directions, stretch)


def curvature(team: Team, q: Array) -> Curvature | None:
    """The curvature at `q`, or None if the density is not finite all around it.

    Along a ridge the curvature is a small difference of large entries of the Hessian. So it is
    measured a second time along the eigenvectors, each with a step of its own.
    """
    matrix, scale = hessian(team, q)
    if not np.isfinite(matrix).all():
        return None
    own = np.abs(np.diag(matrix)) ** -0.5
    scale = np.where(own < 1e100, own, scale)
    values, vectors = np.linalg.eigh(-matrix * np.outer(scale, scale))

    def steps_along(values: Array, directions: Array) -> tuple[Array, Array]:
        reach = np.abs(directions * scale)[:, team.density.bounds != UNBOUNDED]
        lengths = np.maximum(np.abs(values), _WEAK) ** -0.5
        sizes = _STEP * np.minimum(lengths, 10 / reach.max(axis=1, initial=0))
        return sizes, sizes[:, None] * directions * scale

    if ridges := np.count_nonzero(values < _RIDGE):
        sizes, steps = steps_along(values, vectors.T)
        again = (_bends(team, q, steps) * scale) @ vectors / sizes[:, None]
        # Each entry was measured along both of its directions, and the longer step rounds less.
        again *= sizes[:, None] / (sizes[:, None] + sizes)
        if np.isfinite(again).all():
            values, turn = np.linalg.eigh(again + again.T)
            vectors = vectors @ turn
    sizes, steps = steps_along(values, vectors.T)
    check = (_bends(team, q, 4 * steps) * steps).sum(axis=1) / (4 * sizes**2)
    steady = np.abs(check - values) < 0.2 * np.abs(values)
    return Curvature(q, scale, vectors.T, values, steady, int(ridges))
