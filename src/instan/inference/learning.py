"""Choosing the maps from warm-up's points, starting at the stage nearest the model.

A coordinate's misfit is the variance of its position times that of its gradient. It is 1 for an
independent Gaussian and more for anything else, and a map has to lower it to be kept.
"""

import numpy as np

from instan.inference.density import HALF_LINE, INTERVAL, Density
from instan.inference.maps import SOFTPLUS, TAIL, Maps
from instan.inference.sites import Hierarchy
from instan.ir.subset import Array

# A bounded parameter is nearly linear in its coordinate while that has a smaller variance.
_WIDE = 0.05
_MOST_SOURCES = 8
_HEAVY_KURTOSIS = 4.5


def centred(values: Array, chains: int) -> Array:
    """Each chain's rows less their mean: the distance between modes says nothing of either."""
    by_chain = values.reshape(chains, -1, values.shape[1])
    return (by_chain - by_chain.sum(axis=1, keepdims=True) / by_chain.shape[1]).reshape(
        values.shape
    )


def _variance(values: Array, chains: int) -> Array:
    values = centred(values, chains)
    return np.einsum("ij,ij->j", values, values) / len(values)


def _misfit(u: Array, gradients: Array, chains: int) -> Array:
    return _variance(u, chains) * _variance(gradients, chains)


def learn(
    density: Density, hierarchy: Hierarchy | None, q: Array, gradients: Array, chains: int
) -> tuple[Maps | None, Array, Array]:
    """The maps, if any help, and each row's u and gradient under them."""
    maps, u, pulled = None, q, gradients
    plain = np.ones(density.dimension, bool)
    if hierarchy is not None:
        maps = Maps(density)
        u, pulled = hierarchy.fit(maps, q, gradients)
        gain = np.log(_misfit(q, gradients, chains) / _misfit(u, pulled, chains))
        if gain.sum() > 0:
            plain = hierarchy.level == 0
        else:
            maps, u, pulled = None, q, gradients

    squares = centred(u, chains) ** 2
    variance = squares.sum(axis=0) / len(u)
    heavy = np.einsum("ij,ij->j", squares, squares) > _HEAVY_KURTOSIS * len(u) * variance**2
    half_line = plain & (density.bounds == HALF_LINE)
    positive = half_line & (variance > _WIDE)
    # The curve of exp across the posterior, in units of the conditional sd.
    bent = variance**2 * _variance(pulled, chains) > _WIDE
    sources = np.flatnonzero(bent & (half_line | plain & (density.bounds == INTERVAL)))
    found: dict[str, Array] = {}
    if len(sources) or (heavy | positive).any():
        u, pulled = u.copy(), pulled.copy()
        if 0 < len(sources) <= _MOST_SOURCES:
            found |= _shear(u, pulled, sources, density.bounds, plain, chains)
        found |= _elementwise(u, pulled, positive, heavy & ~positive, chains)
    if found:
        maps = maps or Maps(density)
        maps.update(**found)
    if not np.isfinite(u.sum() + pulled.sum()):
        return None, q, gradients
    return maps, u, pulled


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
    features = centred(np.concatenate([values, helpers], axis=1), chains)
    norms = np.sqrt(np.einsum("ij,ij->j", features, features)) + 1e-300
    if not np.isfinite(norms.sum()):
        return {}
    x = centred(u[:, targets], chains)
    slopes = (np.linalg.lstsq(features / norms, x, rcond=1e-10)[0] / norms[:, None])[:count]
    # The metric can do as much where the ridge is straight in the sources' own coordinates.
    linear = centred(u[:, sources], chains)
    left = np.concatenate([x, x - features[:, :count] @ slopes], axis=1)
    left -= linear @ np.linalg.lstsq(linear, left, rcond=1e-10)[0]
    before, after = np.einsum("ij,ij->j", left, left).reshape(2, -1)
    helped = after < before * (0.9 - 8 * count / n)
    if not helped.any():
        return {}
    shear = np.zeros((count, u.shape[1]))
    shear[:, targets] = slopes * helped
    u -= values @ shear
    gradients[:, sources] += gradients @ shear.T * rates
    return {"sources": sources, "intervals": intervals.astype(int), "shear": shear}


def _elementwise(
    u: Array, gradients: Array, positive: Array, heavy: Array, chains: int
) -> dict[str, Array]:
    kind, offset, width = np.zeros((3, u.shape[1]))
    for code, mask, invert, gain in ((SOFTPLUS, positive, _soften, 1.0), (TAIL, heavy, _tame, 1.5)):
        if not mask.any():
            continue
        tried = np.flatnonzero(mask)
        x, g = u[:, tried], gradients[:, tried]
        lower, middle, upper = np.sort(x, axis=0)[[len(x) // 4, len(x) // 2, 3 * len(x) // 4]]
        offset[tried], width[tried] = middle, (upper - lower) / 2
        mapped, slope, bend = invert(x - middle, width[tried])
        pulled = g * slope + bend
        better = _misfit(mapped, pulled, chains) * gain < _misfit(x, g, chains)
        kept = tried[better]
        kind[kept], u[:, kept], gradients[:, kept] = code, mapped[:, better], pulled[:, better]
    return {"kind": kind, "offset": offset, "width": width} if kind.any() else {}


def _soften(x: Array, width: Array) -> tuple[Array, Array, Array]:
    """The u with log softplus(u) = x, dx/du, and the derivative of its logarithm."""
    softplus = np.exp(x)
    logistic = -np.expm1(-softplus)
    slope = logistic / softplus
    return softplus + np.log(logistic), slope, 1 - logistic - slope


def _tame(x: Array, width: Array) -> tuple[Array, Array, Array]:
    """The same for width * sinh(u) = x."""
    slope = np.hypot(x, width)
    return np.arcsinh(x / width), slope, x / slope
