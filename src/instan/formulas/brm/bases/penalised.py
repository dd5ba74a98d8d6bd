"""Bases of one variable with a penalty on roughness: mgcv's `cr`, `cc`, `ps` and `bs`.

They follow chapter 5 of Wood (2017), "Generalized Additive Models".
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from instan.errors import DataError
from instan.formulas.brm.bases.splines import b_splines, straight_outside
from instan.formulas.brm.bases.thin_plate import require_distinct


@dataclass(frozen=True)
class CubicSpline:
    """A natural or cyclic cubic spline whose coefficients are its values at the knots."""

    knots: np.ndarray
    cyclic: bool
    curvatures: np.ndarray  # from the coefficients to the second derivative at each knot
    penalty: np.ndarray
    rank: int

    @classmethod
    def fit(
        cls, x: np.ndarray, k: int | None, knots: np.ndarray | None, cyclic: bool, name: str
    ) -> CubicSpline:
        k = max(k or 10, 4 if cyclic else 3)
        if cyclic and knots is not None and len(knots) == 2:  # the ends of the period
            x, knots = np.concatenate([x, knots]), None
        if knots is None:
            distinct = np.unique(x)
            require_distinct(len(distinct), k, name)
            knots = np.quantile(distinct, np.linspace(0, 1, k))
        knots = np.unique(knots)
        if len(knots) != k:
            raise DataError(
                f"The smooth of {name} has k = {k}, but {len(knots)} distinct knots. "
                f"Give {k} knots, or k = {len(knots)}."
            )
        # A continuous slope at each knot means that gram @ curvatures == bends @ values.
        gram, bends = np.zeros((k, k)), np.zeros((k, k))
        for j, width in enumerate(np.diff(knots)):
            gram[j : j + 2, j : j + 2] += np.array([[2, 1], [1, 2]]) * width / 6
            bends[j : j + 2, j : j + 2] += np.array([[-1, 1], [1, -1]]) / width
        values = _at_knots(k, cyclic)
        bent = values if cyclic else values[:, 1:-1]
        bends = bent.T @ bends @ values
        solved = np.linalg.solve(bent.T @ gram @ bent, bends)
        return cls(knots, cyclic, bent @ solved, bends.T @ solved, k - 2)

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        x, knots = points[:, 0], self.knots
        if self.cyclic:
            x = knots[0] + (x - knots[0]) % (knots[-1] - knots[0])
        piece = np.clip(np.searchsorted(knots, x) - 1, 0, len(knots) - 2)
        width = np.diff(knots)[piece, None]
        along = (x - knots[piece])[:, None] / width
        values, result = _at_knots(len(knots), self.cyclic), np.zeros(())
        for knot, share in ((piece, 1 - along), (piece + 1, along)):
            inside = np.clip(share, 0, 1)
            cubic = inside**3 - inside + (3 * inside**2 - 1) * (share - inside)  # straight outside
            result = result + share * values[knot] + cubic * width**2 / 6 * self.curvatures[knot]
        return result


def _at_knots(k: int, cyclic: bool) -> np.ndarray:
    """From the coefficients to the value at each knot. A cycle's last knot is its first."""
    size = k - cyclic
    return np.eye(size)[np.arange(k) % size]


@dataclass(frozen=True)
class PSpline:
    """B-splines on even knots, with a penalty on the differences of their coefficients.

    If it `integrates`, the penalty is on the square of a derivative instead.
    """

    knots: np.ndarray
    degree: int
    penalty: np.ndarray
    rank: int

    @classmethod
    def fit(
        cls,
        x: np.ndarray,
        k: int | None,
        m: tuple[int, ...],
        knots: np.ndarray | None,
        name: str,
        integrates: bool = False,
    ) -> PSpline:
        degree, differences = (m[0] + 1, m[-1]) if m else (3, 2)
        if m and integrates:
            degree, differences = m[0], min(m[1], m[0]) if m[1:] else max(m[0] - 1, 0)
        k = k or max(10, degree + 1)
        if k <= max(degree, differences):
            raise DataError(
                f"The P-spline of {name} needs k of at least {max(degree, differences) + 1}."
            )
        if knots is None or len(knots) == 2:
            require_distinct(len(np.unique(x)), 2, name)
            ends = x if knots is None else knots
            margin = np.ptp(ends) / 1000
            step = (np.ptp(ends) + 2 * margin) / (k - degree)
            knots = ends.min() - margin + step * np.arange(-degree, k + 1)
        knots = np.sort(knots)
        if len(knots) != k + degree + 1 or x.min() < knots[degree] or x.max() > knots[k]:
            raise DataError(
                f"The P-spline of {name} needs two knots that enclose its values, or "
                f"{k + degree + 1} of which the middle {k - degree + 1} do."
            )
        steps = np.diff(np.eye(k), differences, axis=0)
        if integrates:  # by Gauss's rule, which is exact on each piece
            nodes, weights = np.polynomial.legendre.leggauss(degree + 1)
            halves = np.diff(knots[degree : k + 1])[:, None] / 2
            places = (knots[degree:k, None] + halves * (nodes + 1)).ravel()
            steps = b_splines(places, knots, degree, differences)
            steps *= np.sqrt(halves * weights).reshape(-1, 1)
        return cls(knots, degree, steps.T @ steps, k - differences)

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        return straight_outside(points[:, 0], self.knots, self.degree)
