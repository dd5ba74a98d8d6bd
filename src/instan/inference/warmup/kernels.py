"""Choosing between trees and paths, by how far the mapped posterior is from a standard normal.

That distance is the residual: the mean square of the position plus the gradient. The constants
were fitted to a range of posteriors.
"""

import math
from typing import NamedTuple

_SMOOTH, _SMOOTH_EACH = 10.0, 0.06  # residuals: in all, and for each dimension
_EVEN = 0.6
_HARDEST = 3.0  # a difficulty beyond which only trees go far enough
_HARDEST_LATENT = 2.2  # and beyond which one path for each draw is too little
_TUNING_TREES, _SMOOTH_TREES, _ROUGH_TREES, _FEW_TREES = 0.3, 1 / 16, 1 / 8, 1 / 4


class Kernel(NamedTuple):
    """What a draw is made of. These are fields of a chain."""

    path_length: int = 0
    path_step: float = 0.0
    tree_share: float = 1.0
    repeats: int = 1

    @property
    def leapfrogs(self) -> float:
        """Roughly those for an effective draw, with paths."""
        return self.repeats * (1.6 * self.path_length + 5 * self.tree_share - 0.5)


WITH_SURROGATE = Kernel(tree_share=_SMOOTH_TREES)


class Shape(NamedTuple):
    """What warm-up knows of the mapped posterior."""

    dimension: int
    residual: float = math.inf
    roughest: float = math.inf  # the most of it in any one coordinate
    difficulty: float = 1.0

    @property
    def is_smooth(self) -> bool:
        return self.residual < min(_SMOOTH, _SMOOTH_EACH * self.dimension) and self.roughest < 1.5

    @property
    def is_even(self) -> bool:
        """Whether no one coordinate is far from normal."""
        return self.roughest < _EVEN

    @property
    def longest_step(self) -> float:
        """For a smooth posterior, that of a path which is accepted nine times in ten."""
        return float(0.8 / max(self.residual, 1e-3) ** 0.2)


def _paths(angle: float, longest_step: float, tree_share: float, repeats: int = 1) -> Kernel:
    length = max(2, math.ceil(angle / longest_step))
    return Kernel(length, 2 * math.sin(angle / length / 2), tree_share, repeats)


def for_latents(shape: Shape, step: float, is_tuning: bool) -> Kernel | None:
    """Under the latent map trees take matched steps, so theirs tells what paths can take."""
    if shape.difficulty > _HARDEST_LATENT or shape.residual == math.inf:
        return None
    share = _SMOOTH_TREES if shape.is_even else _ROUGH_TREES
    angle = min(1.5 + 0.17 * shape.difficulty**2, 2.2)  # a wider coordinate must go farther
    return _paths(angle, 0.9 * step, _TUNING_TREES if is_tuning else share)


def for_tuning(shape: Shape, cost: float) -> Kernel:
    """Trees find tails and modes better, so warm-up takes paths only on a smooth posterior.

    A quarter orbit would give an independent draw from a Gaussian. A little more makes up for
    refusals and for long tails. `cost` is a leapfrog's, in nanoseconds.
    """
    if not shape.is_smooth:
        return Kernel()
    if shape.residual < 0.025 and cost > 1000:
        return Kernel(1, 2 * math.sin(0.8), _TUNING_TREES)
    uneven = min(shape.residual, 6 * shape.roughest)
    angle = 1.9 + 0.6 * uneven / (uneven + 2)
    return _paths(angle, shape.longest_step, _TUNING_TREES)


def for_sampling(shape: Shape, cost: float, step: float) -> Kernel:
    """`step` is the trees'. Where a coordinate mixes slowly, two paths cost about one tree."""
    if shape.is_smooth and shape.is_even:
        return for_tuning(shape, cost)._replace(tree_share=_SMOOTH_TREES)
    if shape.difficulty > _HARDEST or shape.residual == math.inf:
        return Kernel()
    longest = step * (1.2 if shape.residual < 0.1 * shape.dimension else 1.05)
    longest = max(longest, shape.longest_step) if shape.is_smooth else longest
    # A residual that lies in few coordinates may be a long tail, which only trees cross quickly.
    few = shape.residual < 5 * shape.roughest and not shape.is_smooth
    if shape.roughest < 0.35:
        return _paths(2.0, longest, _FEW_TREES if few else _ROUGH_TREES)
    return _paths(1.8, longest, 2 * _FEW_TREES if few else _ROUGH_TREES, repeats=2)
