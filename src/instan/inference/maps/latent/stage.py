"""The latent map at one point: features, then the matrix, its factor and the coordinates."""

from collections.abc import Callable
from typing import Any

import numpy as np

from instan.compiler.density import Density
from instan.compiler.ir.maths import log
from instan.compiler.ir.subset import Array, Floats, Floats2, Ints, Ints2, lanes, routine, sqrt
from instan.inference.maps.latent.cells import add_each, dot_each
from instan.inference.maps.latent.factor import Plan, factorise, pull_factor, pull_solve, solve
from instan.inference.maps.site_slice import RESOLUTION
from instan.inference.maps.stage import Stage

# Rows of the workspace. FEATURES has their values and then their reciprocals.
FEATURES, FEATURE_BARS, PARTIALS, MATRIX, FACTOR, ROOT, SCALED, X, BAR, SPARE, _ROWS = range(11)


class LatentMap(Stage):
    """The matrix's cells are sums of terms, each a constant times a monomial in the features."""

    features: Callable[[int, Floats, Floats], float]
    features_env: int
    pull_back: Callable[[int, Floats, Floats, Floats], float]
    pull_back_env: int
    slots: int
    plan: Plan
    coordinates: Ints  # of each column
    fixed: Floats  # the part of each cell that no feature changes
    # Monomial k has the factors and the stretches of terms that begin at `starts[k]`.
    starts: Ints2
    factors: Ints
    stretches: Ints2  # the first term of each, and the head of its cells
    cells: Ints
    constants: Floats
    # A coordinate that gave way to a state is a sum of variables, whose weights are the cells
    # after the matrix's. Each has a row here: the coordinate, and the variable's column.
    replaced: Ints
    readings: Ints2
    powers: Floats  # of the features, in the Jacobian of that step

    def __init__(self, density: Density, quadratics: Array, **fields: Any) -> None:
        """Only the quadratics are coefficients: the rest follows from them and the density."""
        super().__init__(density)
        for name, value in fields.items():
            setattr(self, name, value)
        self.coefficients, self.rows = {"quadratics": quadratics}, _ROWS
        if quadratics.size == 0:
            self.exact = self.coordinates
        self.columns = max(len(self.fixed), len(self.factors), 2 * self.slots, self.plan.room)

    @staticmethod
    def routines() -> tuple[Callable[..., float], Callable[..., None]]:
        return place, pull

    def moved(self) -> dict[str, Array]:
        return {"latent": np.sort(self.coordinates)}


@routine("work")
def assemble(latent: LatentMap, q: Floats, work: Floats2) -> None:
    """Factorise the matrix at the hyperparameters in `q`."""
    features, matrix, slots = work[FEATURES], work[MATRIX], latent.slots
    starts = latent.starts
    latent.features(latent.features_env, q[: latent.dimension], features[:slots])
    for k in lanes(1, slots):
        features[slots + k] = 1.0 / features[k]
    for i in lanes(len(latent.fixed)):
        matrix[i] = latent.fixed[i]
    for k in range(len(starts) - 1):
        monomial = 1.0
        for i in range(starts[k, 0], starts[k + 1, 0]):
            work[PARTIALS, i] = monomial
            monomial *= features[latent.factors[i]]
        for i in range(starts[k, 1], starts[k + 1, 1]):
            _add_terms(latent, i, monomial, matrix)
    factorise(latent.plan, matrix, work[FACTOR], work[SPARE])
    for j in lanes(latent.plan.count):
        work[ROOT, j] = sqrt(work[FACTOR, j])


def _add_terms(latent: LatentMap, stretch: int, monomial: float, matrix: Floats) -> None:
    first, end = latent.stretches[stretch, 0], latent.stretches[stretch + 1, 0]
    head, constants = latent.stretches[stretch, 1], latent.constants[first:end]
    add_each(matrix, head, latent.cells[first:end], lambda t: constants[t] * monomial)


def _pull_terms(latent: LatentMap, stretch: int, matrix: Floats) -> float:
    first, end = latent.stretches[stretch, 0], latent.stretches[stretch + 1, 0]
    head, constants = latent.stretches[stretch, 1], latent.constants[first:end]
    return dot_each(matrix, head, latent.cells[first:end], constants)


@routine("q", "work")
def place(latent: LatentMap, q: Floats, work: Floats2) -> float:
    count, coordinates, x, root = latent.plan.count, latent.coordinates, work[X], work[ROOT]
    assemble(latent, q, work)
    for j in lanes(count):
        x[j] = work[SCALED, j] = root[j] * q[coordinates[j]]
    x[count] = -1.0
    solve(latent.plan, work[FACTOR], x)
    jacobian = 0.0
    for j in lanes(count):
        # Rounding would put x on its mean, where the model's density is spuriously high.
        jacobian += log(root[j] if root[j] > RESOLUTION * abs(x[j]) else 0.0)
    for j in range(count):
        q[coordinates[j]] = x[j]
    for i in range(len(latent.replaced)):
        q[coordinates[latent.replaced[i]]] = 0.0
    weights = work[MATRIX, len(latent.plan.rows) :]
    for i in range(len(latent.readings)):
        q[latent.readings[i, 0]] += weights[i] * x[latent.readings[i, 1]]
    for k in range(len(latent.powers)):
        if latent.powers[k] != 0.0:
            jacobian += latent.powers[k] * log(abs(work[FEATURES, k]))
    return jacobian


@routine("gradient", "work")
def pull(latent: LatentMap, q: Floats, gradient: Floats, work: Floats2) -> None:
    count, coordinates, x, bar = latent.plan.count, latent.coordinates, work[X], work[BAR]
    matrix, factor = work[MATRIX], work[FACTOR]
    for j in lanes(count):
        bar[j] = gradient[coordinates[j]]
    bar[count] = 0.0
    for i in range(len(latent.replaced)):
        bar[latent.replaced[i]] = 0.0
    weights = matrix[len(latent.plan.rows) :]
    for i in range(len(latent.readings)):
        slope, column = gradient[latent.readings[i, 0]], latent.readings[i, 1]
        bar[column] += weights[i] * slope
        weights[i] = slope * x[column]
    pull_solve(latent.plan, factor, bar)
    for j in range(count):
        gradient[coordinates[j]] = work[ROOT, j] * bar[j]
    for j in lanes(count):
        matrix[j] = -0.5 * factor[j] * (1.0 + bar[j] * work[SCALED, j])
        bar[j] *= factor[j]
    matrix[count] = 0.0
    pull_factor(latent.plan, factor, x, bar, matrix, work[SPARE])
    _pull_features(latent, work)
    d, bars = latent.dimension, work[FEATURE_BARS, : latent.slots]
    latent.pull_back(latent.pull_back_env, q[:d], bars, gradient[:d])


def _pull_features(latent: LatentMap, work: Floats2) -> None:
    features, bars, slots, starts = work[FEATURES], work[FEATURE_BARS], latent.slots, latent.starts
    for k in lanes(2 * slots):
        bars[k] = 0.0
    for k in range(len(starts) - 1):
        total = 0.0
        for i in range(starts[k, 1], starts[k + 1, 1]):
            total += _pull_terms(latent, i, work[MATRIX])
        for i in range(starts[k + 1, 0] - 1, starts[k, 0] - 1, -1):
            bars[latent.factors[i]] += total * work[PARTIALS, i]
            total *= features[latent.factors[i]]
    for k in lanes(1, slots):
        bar, reciprocal = bars[slots + k], features[slots + k]
        bars[k] -= bar * reciprocal * reciprocal if bar != 0.0 else 0.0
    for k in range(len(latent.powers)):
        if latent.powers[k] != 0.0:
            bars[k] += latent.powers[k] * features[slots + k]
