"""The metric, fitted by minimising the Fisher divergence from a standard normal.

The optimal covariance S solves S Cg S = Cx for the covariances of positions and gradients
(Seyboldt, Carlson and Carpenter). For a Gaussian it is exact from d + 1 points, wherever they lie.
"""

from dataclasses import dataclass

import numpy as np

from instan.compiler.ir.subset import Array
from instan.inference.chain import DENSE, DIAGONAL, LOW_RANK, Space
from instan.inference.vectors import BLOCK, ROWS, pad, padded

# Nanoseconds: of a leapfrog's own work, fixed and for each coordinate, and of a matrix entry.
_TREE, _TREE_EACH, _ENTRY = 30.0, 0.8, 0.05
_RIDGE = 1e-9
_FIRST_RANK = 16
_RESCALINGS = 3
_POINTS_PER_RANK = 1.5


@dataclass(frozen=True, eq=False)
class Metric:
    """u = centre + scale * (z, stretched along each orthonormal row of `basis`)."""

    centre: Array
    scale: Array
    basis: Array
    stretch: Array

    @classmethod
    def diagonal(cls, centre: Array, scale: Array) -> "Metric":
        return cls(centre, scale, np.empty((0, len(scale))), np.empty(0))

    @classmethod
    def of_covariance(cls, covariance: Array) -> "Metric":
        """From variances, or from a positive definite matrix."""
        centre = np.zeros(len(covariance))
        if covariance.ndim == 1:
            return cls.diagonal(centre, np.sqrt(covariance))
        scale = np.sqrt(np.diag(covariance))
        variances, directions = np.linalg.eigh(covariance / np.outer(scale, scale))
        return cls(centre, scale, directions.T, np.sqrt(variances))

    @property
    def rank(self) -> int:
        return len(self.stretch)

    @property
    def form(self) -> int:
        if self.rank == 0:
            return DIAGONAL
        d = len(self.scale)
        return DENSE if d <= 2 * max(padded(self.rank, ROWS), BLOCK) else LOW_RANK

    @property
    def variances(self) -> Array:
        return self.scale**2 * (1 + (self.stretch**2 - 1) @ self.basis**2)

    def _stretched(self, rows: Array, factors: Array) -> Array:
        return rows + (rows @ self.basis.T * (factors - 1)) @ self.basis if self.rank else rows

    def among(self, own: Array, dimension: int) -> "Metric":
        """This metric on the coordinates `own`, and a unit one on the rest."""
        centre, scale = np.zeros(dimension), np.ones(dimension)
        basis = np.zeros((self.rank, dimension))
        centre[own], scale[own], basis[:, own] = self.centre, self.scale, self.basis
        return Metric(centre, scale, basis, self.stretch)

    def whiten(self, u: Array) -> Array:
        return self._stretched((u - self.centre) / self.scale, 1 / self.stretch)

    def colour(self, z: Array) -> Array:
        return self.centre + self.scale * self._stretched(z, self.stretch)

    @property
    def factor(self) -> Array:
        """u = centre + z @ factor."""
        return self._stretched(np.eye(len(self.scale)), self.stretch) * self.scale

    def sds(self, widths: Array) -> Array:
        """Those of u, for each row of sds of an independent z."""
        return np.sqrt(widths**2 @ self.factor**2) if self.rank else widths * self.scale

    def whiten_gradient(self, gradient: Array) -> Array:
        return self._stretched(gradient * self.scale, self.stretch)

    def install(self, space: Space) -> None:
        d = len(self.scale)
        space.form = self.form
        space.centre[:d], space.scale[:d] = self.centre, self.scale
        if self.form == DENSE:
            factor = self.factor
            space.factor, space.transposed = pad(factor), pad(factor.T)
        elif self.form == LOW_RANK:
            space.basis, space.excess = pad(self.basis), pad(self.stretch - 1)


def squares(rows: Array) -> Array:
    """The sum of squares of each column."""
    return np.einsum("ij,ij->j", rows, rows)


def leapfrog_cost(gradient_cost: float, dimension: int, rank: int) -> float:
    width = padded(dimension)
    entries = 2 * width * min(2 * padded(rank, ROWS), padded(dimension, ROWS))
    return gradient_cost + _TREE + _TREE_EACH * width + _ENTRY * entries


def most_rank(points: int) -> int:
    """How many directions so many points can settle."""
    return int(points / _POINTS_PER_RANK)


def from_hessian(centre: Array, scale: Array, hessian: Array, kind: str, cost: float) -> Metric:
    """The metric of a Gaussian with this Hessian, which is given in units of `scale`."""
    unit = 1 / np.sqrt(np.maximum(np.abs(np.diag(hessian)), 1e-2))
    hessian = (hessian + hessian.T) * np.outer(unit, unit / 2)
    curvatures, directions = np.linalg.eigh(hessian)
    variances = 1 / np.maximum(np.abs(curvatures), _RIDGE)
    return _worth_keeping(centre, scale * unit, directions.T, variances, 0.0, kind, cost)


def from_points(centre: Array, x: Array, g: Array, kind: str, cost: float) -> Metric | None:
    """Fit to centred positions and gradients. None if some coordinate has not moved."""
    n, d = x.shape
    x_norm, g_norm = squares(x), squares(g)
    # Where the density is flat, as on a plateau, the spread of the points has to serve.
    scale = np.sqrt(np.sqrt(x_norm / np.maximum(g_norm, 0.01 * n * n / x_norm)))
    if not (scale.min() > 1e-100 and scale.max() < 1e100):
        return None
    most = min(most_rank(n), d)
    if kind == "diag_e" or d == 1 or most < 2:
        return Metric.diagonal(centre, scale)
    rank = most if kind == "dense_e" or d <= 3 * _FIRST_RANK else min(_FIRST_RANK, most)
    rescalings = 0
    while True:
        basis, variances, noise = _directions(x / scale, g * scale, rank)
        if rank < d and rescalings < _RESCALINGS:
            # A strong direction distorts every coordinate's scale, which shows once it is removed.
            metric = Metric(np.zeros(d), scale, basis, np.sqrt(variances))
            factor = np.sqrt(
                np.sqrt(squares(metric.whiten(x)) / squares(metric.whiten_gradient(g)))
            )
            if 0.1 < np.sqrt(np.mean(np.log(factor) ** 2)) < np.inf:
                scale, rescalings = scale * factor, rescalings + 1
                continue
        if d > 3 * _FIRST_RANK and leapfrog_cost(cost, d, 64) < 1.2 * leapfrog_cost(cost, d, 0):
            # Directions that are not yet found pass for noise, and here more cost next to nothing.
            noise = min(noise, 0.5)
        # The search widens while nearly all that it finds matter, and more could be afforded.
        found = np.count_nonzero(np.abs(np.log(variances)) > max(noise, 0.5))
        affordable = leapfrog_cost(cost, d, rank) < 3 * leapfrog_cost(cost, d, 0)
        if rank == most or found < 0.6 * rank or not affordable:
            return _worth_keeping(centre, scale, basis, variances, noise, kind, cost)
        rank = min(2 * rank, most)


def _directions(x: Array, g: Array, rank: int) -> tuple[Array, Array, float]:
    """The worst-scaled directions, their variances, and the log variance that noise can reach."""
    n, d = x.shape
    span = None
    if rank < d:
        # Along a well-scaled direction g = -x, so their sum holds only the others.
        residual = x + g
        span = residual[:: n // rank][:rank].T
        for _ in range(2):
            span = np.linalg.qr(residual.T @ (residual @ span))[0]
        x, g = x @ span, g @ span
    ridge = np.eye(rank) * (_RIDGE * n)
    values, vectors = np.linalg.eigh(x.T @ x + ridge)
    root = vectors * np.sqrt(np.maximum(values, _RIDGE))
    values, vectors = np.linalg.eigh(root.T @ (g.T @ g + ridge) @ root)
    factor = root @ vectors * np.maximum(values, _RIDGE**2) ** -0.25
    directions, stretch, _ = np.linalg.svd(factor)
    x, g = x @ directions / stretch, g @ directions * stretch
    misfit = squares(x + g) / squares(x)
    typical = np.sort(misfit)[rank // 2] * d / n
    noise = float(np.sqrt(2 * typical) + typical / 2)
    return (directions if span is None else span @ directions).T, stretch**2, noise


def _worth_keeping(
    centre: Array,
    scale: Array,
    basis: Array,
    variances: Array,
    noise: float,
    kind: str,
    cost: float,
) -> Metric:
    """Keep the directions that save more leapfrogs than they cost.

    An orbit takes about (the longest scale) * (the sum of squared curvatures) ** (1/4) steps.
    """
    d, sizes = len(scale), np.abs(np.log(variances))
    order = np.argsort(-sizes)
    clear = int(np.count_nonzero(sizes > min(noise, 1.0)))
    basis, variances = basis[order], variances[order]

    def time(rank: int) -> float:
        left = variances[rank:clear]
        stiffness = d - len(left) + float(np.sum(left**-2.0))
        steps = float(left.max(initial=1.0)) ** 0.5 * stiffness**0.25
        return steps * leapfrog_cost(cost, d, rank) * (1.05 if rank else 1.0)

    if kind == "diag_e":
        rank = 0
    elif kind == "dense_e":
        rank = len(variances)
    else:
        least = min(ROWS, clear) if kind == "low_rank" else 0
        rank = min([*range(least, min(clear, d // 2), ROWS), clear], key=time)
    return Metric(centre, scale, basis[:rank], np.sqrt(variances[:rank]))
