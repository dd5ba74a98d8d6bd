"""The shape of one set of draws."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

Array = np.ndarray
Window = tuple[float, float]

_BINS = 512
_MOST_COUNTS = 40  # whole numbers that span no more than this are shown one by one
_FENCE = 1.5  # in widths of the central 90%


def finite(values: Any) -> Array:
    flat = np.ravel(values).astype(float)
    return flat[np.isfinite(flat)]


def extent(values: Any) -> Window:
    values = np.asarray(values, float)
    known = np.isfinite(values)
    low, high = values.min(where=known, initial=np.inf), values.max(where=known, initial=-np.inf)
    return (low, high) if low <= high else (0.0, 1.0)


def window(values: Any) -> Window:
    """The range of the draws, less any tail so long that it would flatten the rest."""
    if not len(values := finite(values)):
        return 0.0, 1.0
    least, low, high, most = np.quantile(values, [0, 0.05, 0.95, 1])
    reach = _FENCE * (high - low) or math.inf
    return max(least, low - reach), min(most, high + reach)


def padded(limits: Window, share: float = 0.05) -> Window:
    low, high = limits
    margin = max(share * (high - low), 1e-9 * abs(high)) if high > low else abs(low) / 10 or 1.0
    return low - margin, high + margin


def is_whole(values: Array) -> bool:
    rows = np.atleast_2d(values)  # one at a time, since replicates may fill much of the memory
    return all((finite(row) % 1 == 0).all() for row in rows)


def is_discrete(values: Array) -> bool:
    """Whether the draws are better shown as the shares of a few values than as a curve."""
    low, high = window(values)
    return high - low <= 1e-12 * abs(high) or (is_whole(values) and high - low <= _MOST_COUNTS)


def shares(values: Array) -> tuple[Array, Array]:
    levels, counts = np.unique(finite(values), return_counts=True)
    return levels, counts / np.size(values)


def bandwidth(values: Array) -> float:
    """Silverman's rule of thumb."""
    sd, quartiles = values.std(), np.quantile(values, [0.25, 0.75])
    return 0.9 * (min(sd, np.ptp(quartiles) / 1.34) or sd) * len(values) ** -0.2


def curve(
    values: Any, limits: Window | None = None, adj: float = 1.0, support: Window | None = None
) -> tuple[Array, Array]:
    """A Gaussian kernel density within some limits. Draws outside them keep their share.

    It is reflected at the ends of `support`, or else at the least and greatest draws, so that a
    density that is high at a bound stays so.
    """
    values = finite(values)
    least, most = support or extent(values)
    low, high = limits or window(values)
    low, high = max(low, least), min(high, most)
    if high - low <= 1e-12 * abs(high) or not len(values) or not np.ptp(values):
        return np.zeros(0), np.zeros(0)
    width = adj * bandwidth(values)
    # Draws just outside the limits still add to the density inside.
    reach = max(low - 4 * width, least), min(high + 4 * width, most)
    counts, edges = np.histogram(values, _BINS, reach)
    step = edges[1] - edges[0]
    width = max(width, step / 10)
    half = min(math.ceil(4 * width / step), _BINS)
    kernel = np.exp(-0.5 * (np.arange(-half, half + 1) * step / width) ** 2)
    smooth = np.convolve(np.pad(counts, half, "symmetric"), kernel / kernel.sum(), "valid")
    x = edges[:-1] + step / 2
    inside = (low <= x) & (x <= high)
    return x[inside], smooth[inside] / (len(values) * step)


def draw(ax: Any, values: Array, colour: str, limits: Any = None, adj: float = 1.0) -> Any:
    """A filled curve, or a stem for each of a few values. Returns what a legend shows for it."""
    if is_discrete(values):
        levels, heights = shares(values)
        ax.vlines(levels, 0, heights, color=colour, lw=2)
        return ax.plot(levels, heights, "o", color=colour, ms=4)[0]
    x, y = curve(values, limits, adj)
    ax.fill_between(x, y, color=colour, alpha=0.15, lw=0)
    return ax.plot(x, y, color=colour, lw=1.5)[0]
