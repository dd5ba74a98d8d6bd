"""Intervals of draws."""

import numpy as np


def narrowest(values: np.ndarray, prob: float) -> tuple[np.ndarray, np.ndarray]:
    """The ends of the shortest interval with this share of the draws, along the first axis."""
    values = np.sort(values, axis=0)
    gap = min(max(round(len(values) * prob), 1), len(values) - 1)
    first = np.argmin(values[gap:] - values[: len(values) - gap], axis=0, keepdims=True)
    return np.take_along_axis(values, first, 0)[0], np.take_along_axis(values, first + gap, 0)[0]
