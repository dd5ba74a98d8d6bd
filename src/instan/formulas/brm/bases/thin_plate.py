"""Thin plate regression splines, after Wood (2003), "Thin plate regression splines"."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

import numpy as np

from instan.errors import DataError
from instan.formulas.brm.bases.distances import distances
from instan.formulas.brm.bases.splines import null_space

MOST_KNOTS = 2000


@dataclass(frozen=True)
class ThinPlate:
    """The leading combinations of radial functions, and then the polynomials of no penalty."""

    centre: np.ndarray
    knots: np.ndarray
    order: int  # of the derivative that is penalised
    weights: np.ndarray  # from the knots' radial functions to the columns
    sizes: np.ndarray  # of the columns, which they are divided by
    penalty: np.ndarray
    rank: int

    @classmethod
    def fit(
        cls, points: np.ndarray, k: int | None, m: int | None, knots: np.ndarray | None, name: str
    ) -> ThinPlate:
        dimensions = points.shape[1]
        order = m if m and 2 * m > dimensions else (dimensions + 1) // 2 + 1
        free = math.comb(order + dimensions - 1, dimensions)
        k = free + (8, 27, 100)[min(dimensions, 3) - 1] if k is None else max(k, free + 1)
        centre = points.mean(axis=0)
        knots = np.unique((points if knots is None else knots) - centre, axis=0)
        require_distinct(len(knots), k, name)
        if len(knots) > max(k, MOST_KNOTS):
            knots = knots[np.linspace(0, len(knots) - 1, max(k, MOST_KNOTS)).round().astype(int)]

        radial = np.vstack([_radial(r, order, dimensions) for r in distances(knots, knots)])
        values, vectors = _leading_eigenpairs(radial, k)
        # The columns' norms scale the penalty, so it matters which basis of this null space is
        # taken. Reflecting from the last coefficient backwards gives mgcv's.
        allowed = null_space(_constraints(knots, order, vectors)[:, ::-1])[::-1, ::-1]
        weights = vectors @ allowed
        penalty = np.zeros((k, k))
        penalty[:-free, :-free] = allowed.T * values @ allowed
        sizes = np.sqrt(np.mean(_columns(points - centre, knots, order, weights) ** 2, axis=0))
        if not sizes.all():
            raise DataError(f"Each variable in the smooth of {name} must vary. Drop the constant.")
        return cls(centre, knots, order, weights, sizes, penalty / np.outer(sizes, sizes), k - free)

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        return _columns(points - self.centre, self.knots, self.order, self.weights) / self.sizes


def require_distinct(distinct: int, k: int, name: str) -> None:
    """Refuse a smooth with more functions than it has points to tell them apart."""
    if distinct < k:
        advice = f"Give k = {distinct} or less." if distinct > 2 else "Use a plain term for it."
        raise DataError(
            f"The smooth of {name} has k = {k} basis functions, but only {distinct} distinct "
            f"values to place them on. {advice}"
        )


def _constraints(knots: np.ndarray, order: int, vectors: np.ndarray) -> np.ndarray:
    """Even knots make half of these 0, and the sign of a rounding error would steer the basis."""
    found = _monomials(knots, order).T @ vectors
    return np.where(np.abs(found) > 1e-9 * np.abs(found).max(axis=1, keepdims=True), found, 0.0)


def _columns(points: np.ndarray, knots: np.ndarray, order: int, weights: np.ndarray) -> np.ndarray:
    blocks = [_radial(r, order, knots.shape[1]) @ weights for r in distances(points, knots)]
    return np.hstack([np.vstack(blocks), _monomials(points, order)])


def _radial(r: np.ndarray, order: int, dimensions: int) -> np.ndarray:
    """The Green's function of the penalty, at the distances `r`."""
    half = dimensions / 2
    shared = 4**order * math.pi**half * math.factorial(order - 1)
    power = r.copy()
    for _ in range(2 * order - dimensions - 1):  # many times faster than a general power
        power *= r
    if dimensions % 2:
        return math.gamma(half - order) / shared * power
    sign = (-1) ** (order + 1 + dimensions // 2)
    factor = 2 * sign / (shared * math.factorial(order - dimensions // 2))
    return factor * power * np.log(np.where(r > 0, r, 1))


def _monomials(points: np.ndarray, order: int) -> np.ndarray:
    """Those of degree below `order`, with the first variable's power changing fastest."""
    every = itertools.product(range(order), repeat=points.shape[1])
    return np.column_stack([np.prod(points ** p[::-1], axis=1) for p in every if sum(p) < order])


def _leading_eigenpairs(matrix: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The `k` eigenvalues of largest magnitude, in falling order, and their vectors.

    The spectrum falls off so fast that iterating a subspace beats a full decomposition.
    """
    width = min(len(matrix), 3 * k + 10)
    image = matrix @ np.random.default_rng(0).normal(size=(len(matrix), width))
    for _ in range(50):
        space = np.linalg.qr(image)[0]
        image = matrix @ space
        values, turn = np.linalg.eigh(space.T @ image)
        kept = _largest(values, k)
        misfit = np.linalg.norm((image @ turn - space @ turn * values)[:, kept], axis=0)
        if np.all(misfit < 1e-8 * np.abs(values[kept]) + 1e-14 * np.abs(values).max()):
            break
    # A grid has equal eigenvalues. A fixed probe settles their vectors, and the signs of all.
    vectors, probe = space @ turn, np.random.default_rng(0).random(len(matrix))
    starts = np.flatnonzero(np.diff(values) > 1e-7 * np.abs(values[1:])) + 1
    for equal in np.hsplit(vectors, starts):
        equal[:] = equal @ np.linalg.eigh(equal.T * probe @ equal)[1]
    values = np.concatenate([np.full(len(x), x[0]) for x in np.split(values, starts)])
    kept = _largest(values, k)
    return values[kept], vectors[:, kept] * np.sign(probe @ vectors[:, kept])


def _largest(values: np.ndarray, k: int) -> np.ndarray:
    return np.sort(np.argsort(-np.abs(values), kind="stable")[:k])[::-1]
