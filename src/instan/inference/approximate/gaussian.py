"""A metric read as the Gaussian that it whitens."""

import math

import numpy as np

from instan.inference.metric import Metric, squares
from instan.ir.subset import Array


class Gaussian(Metric):
    def colour(self, z: Array) -> Array:
        """Draws, from rows of standard normals."""
        return self.centre + self.scale * self._stretched(z, self.stretch)

    @property
    def log_volume(self) -> float:
        return float(np.log(self.scale).sum() + np.log(self.stretch).sum())

    def log_density(self, q: Array) -> Array:
        constant = self.log_volume + len(self.scale) * math.log(2 * math.pi) / 2
        return -squares(self.whiten(q).T) / 2 - constant

    def newton_step(self, gradient: Array) -> Array:
        """The covariance times a gradient."""
        return self.scale * self._stretched(self.whiten_gradient(gradient), self.stretch)

    @property
    def axes(self) -> Array:
        """One standard deviation along each row of the basis."""
        return self.stretch[:, None] * self.basis * self.scale
