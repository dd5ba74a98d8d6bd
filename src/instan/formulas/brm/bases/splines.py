"""B-splines, and the unpenalised bases `bs` and `ns` of R's splines package."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from instan.errors import DataError

Knots = Sequence[float] | np.ndarray


def b_splines(x: np.ndarray, knots: np.ndarray, degree: int, derivative: int = 0) -> np.ndarray:
    """Each B-spline at `x`, by de Boor's recursion. The end pieces go on beyond the knots."""
    x = np.asarray(x, float)
    pieces = np.flatnonzero(np.diff(knots) > 0)
    pieces = pieces[(pieces >= degree) & (pieces < len(knots) - degree - 1)]
    piece = np.clip(np.searchsorted(knots, x, side="right") - 1, pieces[0], pieces[-1])
    values = (piece[:, None] == np.arange(len(knots) - 1)).astype(float)
    for order in range(1, degree + 1):
        starts, ends = knots[:-order], knots[order:]
        values = values / np.where(ends > starts, ends - starts, np.inf)
        if order > degree - derivative:
            values = order * (values[:, :-1] - values[:, 1:])
        else:
            rising, falling = x[:, None] - starts[:-1], ends[1:] - x[:, None]
            values = rising * values[:, :-1] + falling * values[:, 1:]
    return values


def straight_outside(x: np.ndarray, knots: np.ndarray, degree: int) -> np.ndarray:
    """B-splines that follow their tangents beyond the range that the knots cover."""
    inside = np.clip(x, knots[degree], knots[-degree - 1])
    values, out = b_splines(inside, knots, degree), inside != x
    if degree:
        values[out] += (x - inside)[out, None] * b_splines(inside[out], knots, degree, 1)
    return values


@dataclass(frozen=True)
class BSpline:
    """`bs`: piecewise polynomials, which lose their first column unless `intercept`."""

    knots: np.ndarray
    degree: int
    intercept: bool

    @classmethod
    def fit(
        cls,
        x: np.ndarray,
        df: int | None = None,
        knots: Knots | None = None,
        degree: int = 3,
        intercept: bool = False,
        boundary: Knots | None = None,
        name: str = "x",
    ) -> BSpline:
        if degree < 1:
            raise DataError(f"The degree of bs({name}) must be at least 1, but it is {degree}.")
        inner = 0 if df is None else df - degree - intercept
        return cls(_all_knots(x, inner, knots, boundary, degree, name), degree, intercept)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return b_splines(x, self.knots, self.degree)[:, 0 if self.intercept else 1 :]


@dataclass(frozen=True)
class NaturalSpline:
    """`ns`: cubic splines that are straight beyond the boundary knots."""

    knots: np.ndarray
    mixing: np.ndarray  # from B-splines to the combinations with no curvature at the ends

    @classmethod
    def fit(
        cls,
        x: np.ndarray,
        df: int | None = None,
        knots: Knots | None = None,
        intercept: bool = False,
        boundary: Knots | None = None,
        name: str = "x",
    ) -> NaturalSpline:
        inner = 0 if df is None else df - 1 - intercept
        placed = _all_knots(x, inner, knots, boundary, 3, name)
        kept = np.eye(len(placed) - 4)[:, 0 if intercept else 1 :]
        curvature = b_splines(placed[[0, -1]], placed, 3, 2) @ kept
        return cls(placed, kept @ null_space(curvature))

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return straight_outside(np.asarray(x, float), self.knots, 3) @ self.mixing


def null_space(constraints: np.ndarray) -> np.ndarray:
    """Orthonormal columns that each row of `constraints` takes to zero."""
    return np.linalg.qr(constraints.T, mode="complete")[0][:, len(constraints) :]


def _all_knots(
    x: np.ndarray, count: int, inner: Knots | None, boundary: Knots | None, degree: int, name: str
) -> np.ndarray:
    """The inner knots, by default `count` quantiles, between repeats of the boundary knots."""
    ends = np.sort(np.asarray([x.min(), x.max()] if boundary is None else boundary, float))
    if ends.shape != (2,) or not ends[0] < ends[1]:
        raise DataError(
            f"A spline of {name} needs two different boundary knots, but they are {ends.tolist()}. "
            f"Does {name} vary?"
        )
    if inner is None:
        within = x[(x >= ends[0]) & (x <= ends[1])]
        inner = np.quantile(within, np.linspace(0, 1, max(count, 0) + 2)[1:-1])
        # Ties can put a quantile on the boundary, which would leave a column of zeros.
        free = inner[(inner > ends[0]) & (inner < ends[1])]
        inner[inner == ends[0]] += (free.min(initial=ends[1]) - ends[0]) / 8
        inner[inner == ends[1]] -= (ends[1] - free.max(initial=ends[0])) / 8
    inner = np.sort(np.ravel(inner))
    if len(inner) and not ends[0] <= inner[0] <= inner[-1] <= ends[1]:
        raise DataError(
            f"The knots of a spline of {name} must lie between {ends[0]:g} and {ends[1]:g}. "
            "Drop those outside, or give wider Boundary.knots."
        )
    return np.concatenate([[ends[0]] * (degree + 1), inner, [ends[1]] * (degree + 1)])
