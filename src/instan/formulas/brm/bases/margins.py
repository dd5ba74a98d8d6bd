"""The kinds of basis that `bs =` names in a smooth, each with its penalty."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np

from instan.errors import DataError
from instan.formulas.brm.bases.penalised import CubicSpline, PSpline
from instan.formulas.brm.bases.splines import Knots
from instan.formulas.brm.bases.thin_plate import ThinPlate

KINDS = ("tp", "ts", "cr", "cs", "cc", "ps", "bs", "re")
SHRINKAGE = 0.1  # of the least penalty, which `ts` and `cs` put on what had none


@dataclass(frozen=True)
class Factor:
    """A column of categories, as codes that count from 0. Another code is in no category."""

    codes: np.ndarray
    levels: int
    ordered: bool = False

    def indicators(self) -> np.ndarray:
        return (self.codes[:, None] == np.arange(self.levels)).astype(float)


Column = np.ndarray | Factor
Columns = Mapping[str, Column]


@dataclass(frozen=True)
class Margin:
    """A basis of some columns. Without a `basis` it is their interaction, as `re` has it."""

    names: tuple[str, ...]
    basis: ThinPlate | CubicSpline | PSpline | None
    penalty: np.ndarray
    rank: int

    @classmethod
    def fit(
        cls,
        columns: Columns,
        bs: str,
        k: int | None,
        m: tuple[int, ...],
        knots: Mapping[str, Knots],
    ) -> Margin:
        names, name = tuple(columns), ", ".join(columns)
        if bs not in KINDS:
            raise DataError(
                f'The smooth of {name} has bs = "{bs}", which instan lacks. '
                f"Use one of {', '.join(KINDS)}, or fs in s()."
            )
        if bs == "re":
            size = _interaction(columns.values()).shape[1]
            return cls(names, None, np.eye(size), size)
        points = _points(columns, names)
        given = _points(knots, names) if all(each in knots for each in names) else None
        basis: ThinPlate | CubicSpline | PSpline
        if bs in ("tp", "ts"):
            basis = ThinPlate.fit(points, k, m[0] if m else None, given, name)
        elif len(names) > 1:
            raise DataError(f'bs = "{bs}" takes one variable. Use t2({name}), or bs = "tp".')
        else:
            x, along = points[:, 0], None if given is None else given[:, 0]
            if bs in ("ps", "bs"):
                basis = PSpline.fit(x, k, m, along, name, bs == "bs")
            else:
                basis = CubicSpline.fit(x, k, along, bs == "cc", name)
        if bs not in ("ts", "cs"):
            return cls(names, basis, basis.penalty, basis.rank)
        values, vectors = np.linalg.eigh(basis.penalty)
        free = len(values) - basis.rank
        vectors[:, :free] = triangular(vectors[:, :free])
        values[:free] = values[free] * SHRINKAGE ** (np.arange(free, 0, -1) if bs == "cs" else 1)
        return cls(names, basis, vectors * values @ vectors.T, len(values))

    def evaluate(self, columns: Columns) -> np.ndarray:
        if self.basis is None:
            return _interaction(columns[name] for name in self.names)
        return self.basis.evaluate(_points(columns, self.names))


def triangular(vectors: np.ndarray) -> np.ndarray:
    """Of the orthonormal bases of a space, one that rounding cannot turn, and that R arrives at."""
    used = np.linalg.norm(vectors, axis=1) > 1e-6
    return vectors @ np.linalg.qr(vectors[used].T)[0]


def row_products(matrices: Iterable[np.ndarray]) -> np.ndarray:
    """Every product of a column from each matrix, with the last matrix's changing fastest."""

    def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.repeat(left, right.shape[1], axis=1) * np.tile(right, left.shape[1])

    return reduce(product, matrices)


def _interaction(columns: Iterable[Column]) -> np.ndarray:
    parts = [each.indicators() if isinstance(each, Factor) else each[:, None] for each in columns]
    return row_products(parts[::-1]).astype(float)


def _points(columns: Mapping[str, Column | Knots], names: tuple[str, ...]) -> np.ndarray:
    found = []
    for name in names:
        column = columns[name]
        if isinstance(column, Factor):
            raise DataError(
                f"A smooth needs numbers, but {name} holds categories. For a curve in each "
                f"category, write by = {name}."
            )
        found.append(np.asarray(column, float))
        if not np.isfinite(found[-1]).all() or len(found[-1]) != len(found[0]):
            raise DataError(
                f"The values and knots of {name} in a smooth must be finite, and as many as those "
                "of its other variables."
            )
    return np.column_stack(found)
