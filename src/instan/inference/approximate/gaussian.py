"""A metric read as the Gaussian that it whitens, and draws from it."""

import math
from typing import NamedTuple, cast

import numpy as np

from instan.compiler.ir.subset import Array
from instan.inference.metric import Metric, squares
from instan.inference.streams import fill_normal, random_bits
from instan.inference.team import Team

_BLOCK = 256  # rows evaluated at once, since their gradients are not wanted


class Gaussian(Metric):
    @classmethod
    def diagonal(cls, centre: Array, scale: Array) -> "Gaussian":
        return cast(Gaussian, super().diagonal(centre, scale))

    def log_density(self, q: Array) -> Array:
        volume = np.log(self.scale).sum() + np.log(self.stretch).sum()
        return -(squares(self.whiten(q).T) + len(self.scale) * math.log(2 * math.pi)) / 2 - volume

    def newton_step(self, gradient: Array) -> Array:
        """The covariance times a gradient."""
        return self.scale * self._stretched(self.whiten_gradient(gradient), self.stretch)

    @property
    def axes(self) -> Array:
        """One standard deviation along each row of the basis."""
        return self.stretch[:, None] * self.basis * self.scale

    @property
    def conditional_scales(self) -> Array:
        """The standard deviation of each coordinate, given the others."""
        return self.scale / np.sqrt(1 + (self.stretch**-2 - 1) @ self.basis**2)


class Sample(NamedTuple):
    """Draws from an approximation, with the posterior's log density and its own at each."""

    q: Array
    log_p: Array
    log_approximation: Array


def normals(team: Team, count: int) -> Array:
    """The next `count` rows of standard normals in the first chain's stream."""
    chain, size = team.chains[0], count * team.dimension
    values = np.empty(size + size % 2)
    chain.iteration += 1
    team.call(fill_normal, values, random_bits(chain.key, chain.iteration))
    return values[:size].reshape(count, team.dimension)


def log_densities(team: Team, q: Array) -> Array:
    """The log density at each row, and -inf where the point is rejected."""
    parts = [team.evaluate(q[start : start + _BLOCK])[0] for start in range(0, len(q), _BLOCK)]
    values = np.concatenate(parts)
    return np.where(np.isfinite(values) & np.isfinite(q).all(axis=1), values, -np.inf)


def draw(team: Team, gaussian: Gaussian, count: int) -> Sample:
    q = gaussian.colour(normals(team, count))
    return Sample(q, log_densities(team, q), gaussian.log_density(q))
