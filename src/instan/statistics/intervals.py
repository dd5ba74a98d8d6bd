"""Intervals of draws."""

from typing import Any

import numpy as np

Array = np.ndarray


def narrowest(values: np.ndarray, prob: float) -> tuple[np.ndarray, np.ndarray]:
    """The ends of the shortest interval with this share of the draws, along the first axis."""
    values = np.sort(values, axis=0)
    gap = min(max(round(len(values) * prob), 1), len(values) - 1)
    first = np.argmin(values[gap:] - values[: len(values) - gap], axis=0, keepdims=True)
    return np.take_along_axis(values, first, 0)[0], np.take_along_axis(values, first + gap, 0)[0]


class Noted(np.ndarray):
    """An array with `attrs`, as a pandas Series has them."""

    attrs: dict[str, Any]

    def __array_finalize__(self, other: Any) -> None:
        self.attrs = getattr(other, "attrs", {})

    def __array_wrap__(self, array: Array, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)


class Interval(Noted):
    """The ends of intervals, by position or by label."""

    @property
    def labels(self) -> list[str]:
        return list(self.attrs["labels"])

    def __getitem__(self, key: Any) -> Any:
        return self.view(np.ndarray)[self.labels.index(key) if isinstance(key, str) else key]

    def __repr__(self) -> str:
        if self.shape != (len(self.labels),):
            return repr(self.view(np.ndarray))
        cells = [f"{end:.7g}" for end in self]
        width = max(map(len, [*cells, *self.labels]))
        return "\n".join(" ".join(x.rjust(width) for x in row) for row in (self.labels, cells))

    __str__ = __repr__
