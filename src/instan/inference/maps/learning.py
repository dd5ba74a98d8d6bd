"""Fitting likelihoods and the shear, softplus and tail maps to warm-up's points.

A coordinate's misfit is the variance of its position times that of its gradient. It is 1 for an
independent Gaussian and more for anything else, and a map has to lower it to be kept.
"""

from typing import NamedTuple

import numpy as np

from instan.compiler.density import HALF_LINE, INTERVAL, Density
from instan.compiler.ir.subset import Array
from instan.inference.maps import floor_fitting
from instan.inference.maps.element_map import FLOOR, SOFTPLUS, TAIL, Elements
from instan.inference.maps.shear_map import Shear
from instan.inference.maps.stage import Stage
from instan.inference.maps.stages import Maps
from instan.inference.metric import squares

# A bounded parameter is nearly linear in its coordinate while that has a smaller variance.
_WIDE = 0.05
_MOST_SOURCES = 8
_HEAVY_KURTOSIS = 4.5
# The floor map is tried on so many scales at most, from so many points, where softplus leaves this.
_MOST_FLOORS, _FLOOR_POINTS, _FLOOR_MISFIT = 24, 100, 1.03
# A site's likelihood is taken to peak within this many of its own sds of the draws.
FARTHEST_PEAK = 3.0


class Points(NamedTuple):
    """Warm-up's draws and gradients under some maps, chain after chain."""

    maps: Maps | None
    u: Array
    gradients: Array


def centred(values: Array, chains: int) -> Array:
    """Each chain's rows less their mean: the distance between modes says nothing of either."""
    by_chain = values.reshape(chains, -1, values.shape[1])
    means = by_chain.sum(axis=1, keepdims=True) / by_chain.shape[1]
    return (by_chain - means).reshape(values.shape)


def _variance(values: Array, chains: int) -> Array:
    return squares(centred(values, chains)) / len(values)


def misfit(u: Array, gradients: Array, chains: int) -> Array:
    return _variance(u, chains) * _variance(gradients, chains)


def add_plain_maps(density: Density, points: Points, chains: int, floors: bool = True) -> Points:
    """Put a shear, softplus and tail maps in front of the site map, where they help."""
    maps, u, pulled = points
    plain = np.ones(density.dimension, bool)
    for moved in maps.moved().values() if maps else ():
        plain[moved] = False
    squared = centred(u, chains) ** 2
    variance = squared.sum(axis=0) / len(u)
    heavy = squares(squared) > _HEAVY_KURTOSIS * len(u) * variance**2
    half_line, interval = (plain & (density.bounds == kind) for kind in (HALF_LINE, INTERVAL))
    # Far below its upper bound, a parameter with two is as good as positive.
    positive = (half_line | interval & (u.sum(axis=0) < -len(u))) & (variance > _WIDE)
    # The curve of exp across the posterior, in units of the conditional sd.
    bent = variance**2 * _variance(pulled, chains) > _WIDE
    sources = np.flatnonzero(bent & (half_line | interval))
    found: list[Stage] = []
    if len(sources) or (heavy | positive).any():
        u, pulled = u.copy(), pulled.copy()
        may_shear = 0 < len(sources) <= _MOST_SOURCES
        if may_shear and (shear := _shear(u, pulled, sources, density.bounds, plain, chains)):
            found.append(Shear(density, **shear))
        mapped = maps is not None or bool(found)
        if elements := _elementwise(u, pulled, positive, heavy & ~positive, chains, mapped, floors):
            found.append(Elements(density, **elements))
    if not found or not np.isfinite(u.sum() + pulled.sum()):
        return points
    return Points(Maps(maps, *found), u, pulled)


def _shear(
    u: Array, gradients: Array, sources: Array, bounds: Array, plain: Array, chains: int
) -> dict[str, Array]:
    """Straighten ridges that bend only because a bounded parameter is on the log or logit scale."""
    targets = plain.copy()
    targets[sources] = False
    n, count = len(u), len(sources)
    if not targets.any() or n < 10 * count:
        return {}
    intervals = bounds[sources] == INTERVAL
    values = np.exp(u[:, sources])
    values = np.where(intervals, values / (1 + values), values)
    rates = np.where(intervals, values * (1 - values), values)
    # Given the sources, a Gaussian's position is its mean less a linear function of its gradient.
    helpers = gradients[:, targets] if np.count_nonzero(targets) <= n // 4 else u[:, :0]
    x = centred(u[:, targets], chains)
    slopes, after = regress(centred(np.concatenate([values, helpers], axis=1), chains), x)
    # The metric can do as much where the ridge is straight in the sources' own coordinates.
    _, before = regress(centred(np.concatenate([u[:, sources], helpers], axis=1), chains), x)
    material = (before - after) / n * _variance(gradients[:, targets], chains) > 0.3
    helped = material & (after < before * (0.8 - 8 * count / n))
    if not helped.any():
        return {}
    shear = np.zeros((count, u.shape[1]))
    shear[:, targets] = slopes[:count] * helped
    u -= values @ shear
    gradients[:, sources] += gradients @ shear.T * rates
    return {"sources": sources, "intervals": intervals.astype(int), "shear": shear}


def regress(features: Array, x: Array) -> tuple[Array, Array]:
    """Least-squares slopes, and each column's residual sum of squares."""
    gram = features.T @ features
    gram += np.diag(1e-12 * gram.diagonal() + 1e-300)
    slopes = np.linalg.solve(gram, features.T @ x)
    return slopes, squares(x - features @ slopes)


def _elementwise(
    u: Array,
    gradients: Array,
    positive: Array,
    heavy: Array,
    chains: int,
    mapped: bool,
    floors: bool,
) -> dict[str, Array]:
    """Each map in turn replaces the one before, on the coordinates where it gains so much."""
    kind, offset, width = np.zeros((3, u.shape[1]))
    if not len(tried := np.flatnonzero(positive | heavy)):
        return {}
    q, g = u[:, tried], gradients[:, tried]
    middle, least = np.sort(q, axis=0)[len(q) // 2], misfit(q, g, chains)
    few = floors and np.count_nonzero(positive) <= _MOST_FLOORS and len(u) >= _FLOOR_POINTS
    # Softplus also spares the steep upper tail, which few points show; but a first map costs time.
    trials = (
        (SOFTPLUS, positive, _soften, 0.8 if mapped else 1.05),
        (FLOOR, positive & few, floor_fitting.fit, 1.0),
        (TAIL, heavy, _tame, 1.5),
    )
    for code, mask, fit, gain in trials:
        own = np.flatnonzero(mask[tried] & ((code != FLOOR) | (least > _FLOOR_MISFIT)))
        if len(own):
            new, pulled, shifts, widths = fit(q[:, own] - middle[own], g[:, own])
            misfits = misfit(new, pulled, chains)
            better = misfits * gain < least[own]
            kept, least[own[better]] = tried[own[better]], misfits[better]
            kind[kept], u[:, kept], gradients[:, kept] = code, new[:, better], pulled[:, better]
            offset[kept], width[kept] = (middle[own] + shifts)[better], widths[better]
    return {"kind": kind, "offset": offset, "width": width} if kind.any() else {}


def _soften(x: Array, g: Array) -> tuple[Array, Array, Array, Array]:
    """The u with log softplus(u) = x, its gradient, and the map's shift and width."""
    softplus, none = np.exp(x), np.zeros(x.shape[1])
    logistic = -np.expm1(-softplus)
    slope = logistic / softplus
    return softplus + np.log(logistic), g * slope + 1 - logistic - slope, none, none


def _tame(x: Array, g: Array) -> tuple[Array, Array, Array, Array]:
    """The same for width * sinh(u) = x."""
    lower, upper = np.sort(x, axis=0)[[len(x) // 4, 3 * len(x) // 4]]
    width = (upper - lower) / 2
    slope = np.hypot(x, width)
    return np.arcsinh(x / width), g * slope + x / slope, 0 * width, width


def gaussian_likelihoods(
    force: Array, effect: Array, features: Array, weights: Array
) -> tuple[Array, Array]:
    """For each column, weighted least squares of force = features @ pull - precision * effect."""
    n, count = features.shape
    weights = weights / weights.sum(axis=0)
    typical = np.einsum("ij,ij->j", weights, effect)
    effect = effect - typical
    products = (features[:, :, None] * features[:, None]).reshape(n, -1)
    gram = (weights.T @ products).reshape(-1, count, count)
    gram += np.eye(count) * (1e-9 * gram + 1e-300)
    weighted = weights * effect
    moments = np.stack([weighted.T @ features, (weights * force).T @ features], axis=2)
    slopes = np.linalg.solve(np.nan_to_num(gram), moments)
    explained = np.einsum("jk,jkl->lj", moments[:, :, 0], slopes)
    spread = np.einsum("ij,ij->j", weighted, effect) - explained[0]
    precision = (explained[1] - np.einsum("ij,ij->j", weighted, force)) / spread
    concave = precision > 0
    precision = np.maximum(precision, (moments[:, 0, 1] / FARTHEST_PEAK) ** 2)
    pulls = slopes[:, :, 1].T + precision * slopes[:, :, 0].T
    pulls[0] += precision * typical
    usable = concave & np.isfinite(pulls.sum(axis=0))
    return np.where(usable, precision, 0.0), np.where(usable, pulls, 0.0)
