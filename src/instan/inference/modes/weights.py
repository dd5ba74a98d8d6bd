"""A Gaussian for each peak, and its mass by importance sampling. All is in whitened coordinates."""

from math import inf
from typing import NamedTuple

import numpy as np

from instan.compiler.ir.subset import Array, Floats, Floats2, interrupted, lanes, routine
from instan.inference.chain import GRADIENT, Chain, Q, Z, evaluate
from instan.inference.run import Modes
from instan.inference.team import Team

FREEDOM = 8.0  # of the Student t that stands for a mode, where a Gaussian's tails would be too thin
_REFITS, _MOVES = 4, 10
_GROWTH = 8.0  # the most by which one refit widens a Gaussian
_DRAWS = 128
_ALONG = np.sqrt([2, 3, 5, 6, 7, 10, 11, 13, 15]) % 1  # uneven, so as not to follow a period
_BUMP = 2.0  # the most by which a mere bump is taller or wider than what it sits on, in logarithms


class Gaussians(NamedTuple):
    """Number k is `centres[k] + noise @ roots[k]`."""

    centres: Array
    roots: Array

    def at(self, rows: Array | list[int]) -> "Gaussians":
        return Gaussians(self.centres[rows], self.roots[rows])

    def joined(self, others: "Gaussians") -> "Gaussians":
        return Gaussians(*map(np.concatenate, zip(self, others, strict=True)))

    @property
    def volumes(self) -> Array:
        """Logarithms."""
        return np.linalg.slogdet(self.roots)[1]

    def log_students(self, points: Array) -> Array:
        """A row for each Gaussian: the log density of its Student t, up to a shared constant."""
        standard = (points - self.centres[:, None]) @ np.linalg.inv(self.roots)
        distances, power = np.square(standard).sum(axis=2), (FREEDOM + points.shape[1]) / 2
        return -power * np.log1p(distances / FREEDOM) - self.volumes[:, None]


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
        roots = _rescaling(hessians, values.sum(axis=(0, 2))) @ roots
    return Gaussians(centres, roots)


def _rescaling(hessians: Array, heights: Array) -> Array:
    """Their inverse square roots. Where a probe has left the support, the next ones are shorter."""
    failed = ~np.isfinite(heights + hessians.sum(axis=(1, 2)))
    hessians = np.where(failed[:, None, None], 4 * np.eye(hessians.shape[1]), hessians)
    curvatures, directions = np.linalg.eigh((hessians + hessians.mT) / 2)
    stretch = np.clip(np.abs(curvatures) ** -0.5, 1 / _GROWTH, _GROWTH)
    return (directions * stretch[:, None]) @ directions.mT


def _toward_mass(team: Team, gaussians: Gaussians, random: np.random.Generator) -> Gaussians:
    """In many dimensions a mode's mass lies far from its peak. Steps of variational inference, by
    regressing gradients on draws, move each Gaussian there for as long as that pays."""
    d = team.dimension
    (centres, roots), best = gaussians, Gaussians(*map(np.copy, gaussians))
    most = np.full(len(centres), -inf)
    noise = random.standard_normal((3 * d + 16, d))
    noise = noise @ np.linalg.inv(np.linalg.cholesky(noise.T @ noise / len(noise))).T
    noise = np.vstack([noise, -noise])
    for _ in range(_MOVES):
        values, gradients, _ = probe(team, centres[:, None] + noise @ roots)
        bounds = values.mean(axis=1) + Gaussians(centres, roots).volumes
        if not (better := bounds > most + 0.05).any():
            break
        most[better], best.centres[better], best.roots[better] = (
            bounds[better],
            centres[better],
            roots[better],
        )
        slopes = gradients @ roots.mT
        # Half of each step, since the regression sees only a part of the mode.
        rescaling = _rescaling((np.eye(d) - noise.T @ slopes / len(noise)) / 2, bounds)
        roots = rescaling @ roots
        centres = (
            centres + (np.nan_to_num(slopes.mean(axis=1))[:, None] @ rescaling @ roots)[:, 0] / 2
        )
    return best


def in_stan_coordinates(team: Team, gaussians: Gaussians) -> Gaussians:
    """As far as the maps are linear about each centre."""
    centres, near = gaussians.centres[:, None], 1e-3
    q = probe(team, np.concatenate([centres, centres + near * gaussians.roots], axis=1))[2]
    return Gaussians(q[:, 0], (q[:, 1:] - q[:, :1]) / near)


def floors(team: Team, start: Array, ends: Array) -> Array:
    """The least log density on the straight line to each end."""
    lines = start + _ALONG[:, None, None] * (ends - start)
    return probe(team, lines)[0].min(axis=0)


def more_than_bumps(team: Team, centres: Array, volumes: Array) -> Array:
    """The first, and each that differs from those before it: beyond a valley, taller or wider."""
    heights, kept = probe(team, centres)[0], [0]
    for k in range(1, len(centres)):
        lowest = floors(team, centres[k], centres[kept])
        is_bump = lowest > np.minimum(heights[k], heights[kept]) - 0.5
        is_bump &= (heights[k] < heights[kept] + _BUMP) & (volumes[k] < volumes[kept] + _BUMP)
        if not is_bump.any():
            kept.append(k)
    return np.array(kept)


def weigh(team: Team, centres: Array, widths: Array) -> tuple[Array, Modes, Gaussians]:
    """The peaks that are modes, heaviest first; their weights; and their Gaussians in q.

    Importance sampling seldom gives much too high a mass, so a spike's height cannot pass for it.
    """
    random, d = np.random.default_rng(team.chains[0].key % 2**64), team.dimension
    gaussians = _toward_mass(team, fit_gaussians(team, centres, widths), random)
    apart = more_than_bumps(team, gaussians.centres, gaussians.volumes)
    gaussians = gaussians.at(apart)
    in_q = in_stan_coordinates(team, gaussians)
    modes = Modes(centres=in_q.centres, sds=np.linalg.norm(in_q.roots, axis=1))

    noise = random.standard_normal((_DRAWS, d))
    noise /= np.sqrt(random.chisquare(FREEDOM, (_DRAWS, 1)) / FREEDOM)
    z = (gaussians.centres[:, None] + np.vstack([noise, -noise]) @ gaussians.roots).reshape(-1, d)
    values, _, q = probe(team, z)
    logs = values - np.logaddexp.reduce(gaussians.log_students(z))
    masses = np.bincount(modes.nearest(q), np.nan_to_num(np.exp(logs - logs.max())), len(apart))
    order = np.argsort(-masses, kind="stable")
    weights = np.nan_to_num(masses / masses.sum())
    return (
        apart[order],
        Modes(weights[order], modes.centres[order], modes.sds[order]),
        in_q.at(order),
    )
