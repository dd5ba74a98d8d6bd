"""Peaks that differ only in the labels of a mixture's components."""

from collections.abc import Callable

import numpy as np

from instan.compiler.density import INTERVAL, SIMPLEX
from instan.compiler.ir.subset import Array

_SAME_HEIGHT = 1e-4
_SAME_VALUE = 0.25  # in sds


def labellings(
    q: Array, sds: Array, heights: Array, bounds: Array, density: Callable[[Array], Array]
) -> list[list[int]]:
    """The rows in groups, each of one peak under several labellings, in the order of their firsts.

    Such peaks are equally high and hold the same values in another order, and that order is a
    symmetry of the whole `density`. Relabelling turns the logit of a share to its negative. It
    rotates the coordinates of a simplex, which are therefore left out of the comparison.
    """
    places, compared = np.where(bounds == INTERVAL, np.abs(q), q), np.flatnonzero(bounds != SIMPLEX)
    orders = compared[np.argsort(places[:, compared])]
    contents, slack = np.take_along_axis(places, orders, 1), _SAME_VALUE * sds

    def are_symmetric(first: int, others: Array, shift: Array) -> Array:
        """At one point off the peak, with every simplex uniform."""
        point = q[first] + shift + 3 * sds[first] * np.cos(np.arange(q.shape[1]))
        point[bounds == SIMPLEX] = 0
        flips = np.where((bounds == INTERVAL) & (q < 0), -1, 1)
        images = np.zeros((len(others), len(point)))
        np.put_along_axis(images, orders[others], (point * flips[first])[orders[first]], 1)
        values = density(np.vstack([point, images * flips[others]]))
        return np.isclose(values[1:], values[0], 1e-9, _SAME_HEIGHT)

    groups, waiting = [], np.arange(len(q))
    while len(waiting):
        first = int(waiting[0])
        same = np.abs(heights[waiting] - heights[first]) < _SAME_HEIGHT
        same &= (np.abs(contents[waiting] - contents[first]) <= slack[first, orders[first]]).all(1)
        same &= (np.abs(places[waiting] - places[first]) > slack[first]).any(axis=1)
        if same.any():
            # Fixed weights or unequal priors may show only between the peaks, or beyond them.
            others = waiting[same]
            gap = q[others[0]] - q[first]
            shifts = 0.4 * gap, 1.5 * np.abs(gap)
            symmetric = np.array([are_symmetric(first, others, shift) for shift in shifts])
            same[same] = symmetric.all(axis=0)
        same[0] = True
        groups.append(waiting[same].tolist())
        waiting = waiting[~same]
    return groups


def swapped(q: Array, sds: Array) -> Array:
    """The coordinates that differ among the labellings of one peak."""
    return np.flatnonzero(np.ptp(q, axis=0) > _SAME_VALUE * sds.max(axis=0))


def most_ordered(q: Array, sds: Array) -> int:
    """The labelling whose first swapped values rise, so that every seed chooses the same."""
    ranks = q[:, swapped(q, sds)].argsort().argsort()
    return min(range(len(q)), key=lambda row: ranks[row].tolist())
