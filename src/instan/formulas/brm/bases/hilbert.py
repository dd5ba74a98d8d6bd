"""The inputs of a Gaussian process, and the basis that approximates it.

The basis is that of Riutort-Mayol and others (2023), "Practical Hilbert space approximate Bayesian
Gaussian processes for probabilistic programming": the Laplacian's eigenfunctions on a box.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from instan.errors import DataError
from instan.formulas.brm.bases.distances import diameter


def input_scale(points: np.ndarray, name: str = "x") -> float:
    """What `gp(scale = TRUE)` divides its inputs by, so that the furthest two are 1 apart."""
    scale = diameter(points)
    if not scale > 0:
        raise DataError(f"gp({name}) needs at least two distinct values of {name}.")
    return scale


@dataclass(frozen=True)
class HilbertBasis:
    """Products of sines. The prior variance of each is the spectral density at its frequencies."""

    scale: float
    centre: np.ndarray  # of the scaled inputs
    half_widths: np.ndarray  # of the box, in each dimension
    frequencies: np.ndarray  # (functions, dimensions)

    @classmethod
    def fit(
        cls,
        points: np.ndarray,
        k: int,
        c: float | np.ndarray = 1.25,
        scale: bool = True,
        gr: bool = True,
        name: str = "x",
    ) -> HilbertBasis:
        """`k` functions along each column of `points`. With `gr`, repeated points count once."""
        dimensions = points.shape[1]
        if k < 1 or np.min(c) <= 0 or np.size(c) not in (1, dimensions):
            raise DataError(
                f"gp({name}) needs a positive k, and one positive c or one for each input."
            )
        divisor = input_scale(points, name) if scale else 1.0
        scaled = (np.unique(points, axis=0) if gr else points) / divisor
        centre = scaled.mean(axis=0)
        half_widths = np.ones(dimensions) * c * max(1.0, np.ptp(scaled - centre))
        orders = np.indices([k] * dimensions).reshape(dimensions, -1)[::-1].T + 1
        return cls(divisor, centre, half_widths, orders * np.pi / (2 * half_widths))

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        """A row for each point and a column for each function."""
        from_edge = points / self.scale - self.centre + self.half_widths
        values = np.ones((len(points), len(self.frequencies)))
        for j, half_width in enumerate(self.half_widths):
            values *= np.sin(np.outer(from_edge[:, j], self.frequencies[:, j])) / half_width**0.5
        return values
