"""Peaks that differ only in the labels of a mixture's components."""

import numpy as np

from instan.inference.density import INTERVAL, SIMPLEX
from instan.ir.subset import Array

_SAME_HEIGHT = 0.02
_SAME_VALUE = 0.25  # in sds


def labellings(q: Array, sds: Array, heights: Array, bounds: Array) -> list[list[int]]:
    """The rows in groups, each of one peak under several labellings, in the order of their firsts.

    Such peaks are equally high and hold the same values in another order. Relabelling turns the
    logit of a share to its negative, and rotates the coordinates of a simplex.
    """
    rotated = bounds == SIMPLEX
    values = np.where(bounds == INTERVAL, np.abs(q), q)[:, ~rotated]
    order = np.argsort(values)
    norms = [np.linalg.norm(x[:, rotated], axis=1)[:, None] for x in (q, sds)]
    contents = np.hstack([np.take_along_axis(values, order, 1), norms[0]])
    slack = np.hstack([np.take_along_axis(sds[:, ~rotated], order, 1), norms[1]])
    places = np.where(bounds == INTERVAL, np.abs(q), q)

    groups, waiting = [], np.arange(len(q))
    while len(waiting):
        first = waiting[0]
        same = np.abs(heights[waiting] - heights[first]) < _SAME_HEIGHT
        same &= (np.abs(contents[waiting] - contents[first]) <= _SAME_VALUE * slack[first]).all(1)
        same &= (np.abs(places[waiting] - places[first]) > _SAME_VALUE * sds[first]).any(axis=1)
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
