"""A Gaussian for each peak, and its mass by importance sampling. All is in whitened coordinates."""

from math import inf
from typing import NamedTuple

import numpy as np

from instan.inference.chain import GRADIENT, Chain, Q, Z, evaluate
from instan.inference.team import Team
from instan.ir.subset import Array, Floats, Floats2, interrupted, lanes, routine

FREEDOM = 8.0  # of the Student t that stands for a mode, where a Gaussian's tails would be too thin
_REFITS = 4
_GROWTH = 8.0  # the most by which one refit widens a Gaussian
_DRAWS = 128
_BUMP = 2.0  # the most by which a mere bump is taller or wider than what it sits on, in logarithms


class Gaussians(NamedTuple):
    """Number k is `centres[k] + noise @ roots[k]`."""

    centres: Array
    roots: Array

    def at(self, rows: Array | list[int]) -> "Gaussians":
        return Gaussians(self.centres[rows], self.roots[rows])

    def joined(self, others: "Gaussians") -> "Gaussians":
        return Gaussians(*map(np.concatenate, zip(self, others, strict=True)))

    def distances(self, points: Array) -> Array:
        """For each Gaussian, the squared distance of each point, in its sds."""
        return np.square((points - self.centres[:, None]) @ np.linalg.inv(self.roots)).sum(axis=2)

    def log_students(self, points: Array) -> Array:
        power = (FREEDOM + points.shape[1]) / 2
        volumes = np.linalg.slogdet(self.roots)[1]
        return -power * np.log1p(self.distances(points) / FREEDOM) - volumes[:, None]


@routine("values", "gradients", "q")
def _probe(chain: Chain, z: Floats2, values: Floats, gradients: Floats2, q: Floats2) -> None:
    point = chain.points[len(chain.points) - 1]
    for row in range(len(z)):
        for i in lanes(z.shape[1]):
            point[Z, i] = z[row, i]
        value = evaluate(chain, point)
        values[row] = value if value < inf else -inf
        for i in lanes(z.shape[1]):
            gradients[row, i], q[row, i] = point[GRADIENT, i], point[Q, i]
        if interrupted():
            return


def probe(team: Team, z: Array) -> tuple[Array, Array, Array]:
    """The log density, its gradient and q at points of any shape. A fault is a density of 0."""
    rows = np.ascontiguousarray(z).reshape(-1, team.dimension)
    values, (gradients, q) = np.empty(len(rows)), np.empty((2, *rows.shape))
    team.explore(_probe, team.chains[0], rows, values, gradients, q)
    return values.reshape(z.shape[:-1]), gradients.reshape(z.shape), q.reshape(z.shape)


def fit_gaussians(team: Team, centres: Array, widths: Array) -> Gaussians:
    """From the gradients one sd to either side, which a kink or a flat top does not mislead."""
    roots = widths[:, None] * np.eye(team.dimension)
    for _ in range(_REFITS):
        values, gradients, _ = probe(team, centres[:, None] + np.stack([-roots, roots]))
        hessians = (gradients[0] - gradients[1]) @ roots.mT / 2
        # Where a probe has left the support, the next ones are shorter.
        failed = ~np.isfinite(values.sum(axis=(0, 2)) + hessians.sum(axis=(1, 2)))
        hessians[failed] = 16 * np.eye(team.dimension)
        curvatures, directions = np.linalg.eigh((hessians + hessians.mT) / 2)
        stretch = np.clip(np.abs(curvatures) ** -0.5, 1 / _GROWTH, _GROWTH)
        roots = (directions * stretch[:, None]).mT @ roots
    return Gaussians(centres, roots)


def in_stan_coordinates(team: Team, gaussians: Gaussians) -> Gaussians:
    """As far as the maps are linear about each centre."""
    centres, near = gaussians.centres[:, None], 1e-3
    q = probe(team, np.concatenate([centres, centres + near * gaussians.roots], axis=1))[2]
    return Gaussians(q[:, 0], (q[:, 1:] - q[:, :1]) / near)


def floors(team: Team, start: Array, ends: Array) -> Array:
    """The least log density on the straight line to each end."""
    lines = start + np.linspace(0.1, 0.9, 9)[:, None, None] * (ends - start)
    return probe(team, lines)[0].min(axis=0)


def more_than_bumps(team: Team, gaussians: Gaussians) -> Array:
    """The first, and each that differs from those before it: beyond a valley, taller or wider."""
    centres, volumes = gaussians.centres, np.linalg.slogdet(gaussians.roots)[1]
    heights, kept = probe(team, centres)[0], [0]
    for k in range(1, len(centres)):
        lowest = floors(team, centres[k], centres[kept])
        is_bump = lowest > np.minimum(heights[k], heights[kept]) - 0.5
        is_bump &= (heights[k] < heights[kept] + _BUMP) & (volumes[k] < volumes[kept] + _BUMP)
        if not is_bump.any():
            kept.append(k)
    return np.array(kept)


def weighted_draws(team: Team, gaussians: Gaussians) -> tuple[Array, Array]:
    """Points q from around each Gaussian, and their shares of the mass that all of them cover.

    Such an estimate is seldom much too high, so a spike's height cannot pass for mass.
    """
    random, d = np.random.default_rng(team.chains[0].key % 2**64), team.dimension
    noise = random.standard_normal((_DRAWS, d))
    noise /= np.sqrt(random.chisquare(FREEDOM, (_DRAWS, 1)) / FREEDOM)
    z = (gaussians.centres[:, None] + np.vstack([noise, -noise]) @ gaussians.roots).reshape(-1, d)
    values, _, q = probe(team, z)
    logs = values - np.logaddexp.reduce(gaussians.log_students(z))
    shares = np.nan_to_num(np.exp(logs - np.nanmax(logs)))
    return q, shares / shares.sum()
