"""R's `poly`: powers of a column, raw or orthonormal over the fitted rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from instan.errors import DataError


@dataclass(frozen=True)
class Polynomial:
    """Polynomials of degree 1 and up, by x p[j] = norms[j] p[j+1] + centres[j] p[j] + ...

    Raw powers are the case without a recurrence, where `centres` and `norms` are empty.
    """

    degree: int
    centres: tuple[float, ...] = ()
    norms: tuple[float, ...] = ()
    rows: int = 0

    @classmethod
    def fit(cls, x: np.ndarray, degree: int = 1, raw: bool = False, name: str = "x") -> Polynomial:
        if degree < 1:
            raise DataError(f"The degree of poly({name}) must be at least 1, but it is {degree}.")
        if raw:
            return cls(degree)
        distinct = len(np.unique(x))
        if degree >= distinct:
            raise DataError(
                f"poly({name}, {degree}) needs {degree + 1} distinct values, but {name} has "
                f"{distinct}. Lower the degree."
            )
        before, current = np.zeros(len(x)), np.full(len(x), len(x) ** -0.5)
        centres, norms = [], [0.0]
        for _ in range(degree):
            centres.append(float(x @ current**2))
            following = (x - centres[-1]) * current - norms[-1] * before
            norms.append(float(np.linalg.norm(following)))
            before, current = current, following / norms[-1]
        return cls(degree, tuple(centres), tuple(norms[1:]), len(x))

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        """A column for each degree."""
        x = np.asarray(x, float)
        if not self.norms:
            return x[:, None] ** np.arange(1, self.degree + 1)
        columns = [np.zeros(len(x)), np.full(len(x), self.rows**-0.5)]
        for centre, norm, earlier in zip(self.centres, self.norms, (0, *self.norms), strict=False):
            columns.append(((x - centre) * columns[-1] - earlier * columns[-2]) / norm)
        return np.column_stack(columns[2:])
