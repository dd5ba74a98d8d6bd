"""Distances between the rows of matrices, in bounded memory."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

CELLS_AT_ONCE = 2**18


def distances(points: np.ndarray, others: np.ndarray) -> Iterator[np.ndarray]:
    """From each point to each of the others, for a block of points at a time."""
    step = max(1, CELLS_AT_ONCE // len(others))
    for start in range(0, max(len(points), 1), step):
        gaps = [points[start : start + step, [j]] - others[:, j] for j in range(points.shape[1])]
        yield np.abs(gaps[0]) if len(gaps) == 1 else np.linalg.norm(gaps, axis=0)


def diameter(points: np.ndarray) -> float:
    """The greatest distance between two points."""
    reach = np.linalg.norm(points - (points.min(axis=0) + points.max(axis=0)) / 2, axis=1)
    known = np.linalg.norm(points - points[reach.argmax()], axis=1).max()
    # A pair is no further apart than the sum of their distances from the middle.
    outer = np.unique(points[reach + reach.max() >= known * (1 - 1e-9)], axis=0)
    return max(float(block.max()) for block in distances(outer, outer))
