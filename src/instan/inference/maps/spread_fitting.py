"""Fitting the spread map, which needs nothing from the compiler and serves any dimension.

Widening a group adds a multiple of its strain to the gradient along a mean. Least squares finds
the multiples that leave that gradient closest to linear.
"""

import numpy as np

from instan.compiler.density import JOINT, UNBOUNDED, Density
from instan.compiler.ir.subset import Array
from instan.inference.maps.learning import Points, centred, regress
from instan.inference.maps.spread_map import REACH, Spread
from instan.inference.maps.stages import Maps
from instan.inference.metric import leapfrog_cost, squares

_SHORTEST = 8  # of a group that is widened
_MOST_GROUPS, _MOST_PARTS = 40, 4
_LEAST_GAIN = 0.3  # in a mean's misfit


def _groups(density: Density, gradients: Array) -> list[Array]:
    """Long vectors, split where their elements are measured very differently; then the rest."""
    bounds, sharpness = density.bounds, np.log(squares(gradients))
    vectors = np.split(np.arange(len(bounds)), np.flatnonzero(np.diff(density.owners)) + 1)
    groups, singles = [], []
    for members in sorted(vectors, key=len):
        # A short simplex or correlation matrix holds scales, and is not itself scaled.
        if len(members) < (_MOST_GROUPS / 2 if bounds[members[0]] == JOINT else 2 * _SHORTEST):
            singles += list(members[:, None])
        else:
            own = sharpness[members]
            parts = int(min(len(members) // _SHORTEST, _MOST_PARTS, 1 + 2 * own.std()))
            groups += [np.sort(part) for part in np.array_split(members[np.argsort(own)], parts)]
    singles.sort(key=lambda members: bounds[members[0]] == UNBOUNDED)
    return (groups[::-1] + singles)[:_MOST_GROUPS] if groups else []


def add_spread(density: Density, points: Points, chains: int) -> Points | None:
    """Put a spread map in front of the maps, if it takes enough of the bend out of some mean."""
    maps, u, gradients = points
    n, d = u.shape
    groups = _groups(density, gradients)[: n // 5]
    if not groups:
        return None
    member = np.zeros((d, len(groups)))
    for k, members in enumerate(groups):
        member[members, k] = 1.0
    sizes = member.sum(axis=0)
    long = np.count_nonzero(sizes > 1)
    means, sums, middle = u @ member / sizes, gradients @ member, u.sum(axis=0) / n
    strain = (u * gradients) @ member - means * sums + sizes - 1
    # The metric can straighten what is linear, of which these features catch the most.
    pattern = gradients @ (member * middle[:, None]) - sums * (middle @ member / sizes)
    features = centred(np.concatenate([strain[:, :long], pattern[:, :long], means], axis=1), chains)
    sd = np.sqrt(squares(centred(means, chains)) / n)
    force = centred(sums, chains) * sd
    slopes, after = regress(features, force)
    chance = 1 + 2 * long / (n - features.shape[1])
    gains = (regress(features[:, long:], force)[1] - after * chance) / n
    price = (40 + 20 * long + d) / leapfrog_cost(density.gradient_cost, d, 0)
    if not gains.max() > _LEAST_GAIN + price:
        return None

    standard = (means - middle @ member / sizes) / sd
    damping = 1 / np.sqrt(1 + (standard / REACH) ** 2)
    widening = np.zeros((len(groups), len(groups)))
    widening[:, :long] = -(slopes[:long] / (damping**3).mean(axis=0)).T
    kept = (sizes > 1) | (gains > 0.1 * _LEAST_GAIN)
    widening[~kept] = 0.0
    factors = np.exp(standard * damping @ widening)
    shared = (strain @ widening.T * damping**3 / sd + (1 - factors) * sums) / sizes
    factors, centres = 1 + (factors - 1) @ member.T, means @ member.T
    new, pulled = centres + (u - centres) / factors, gradients * factors + shared @ member.T
    if not np.isfinite(new.sum() + pulled.sum()):
        return None
    coefficients = {
        "group": member[:, kept] @ np.arange(1.0, kept.sum() + 1),
        "extents": np.array([(members[0], members[-1] + 1) for members in groups])[kept],
        "census": np.array([sizes, middle @ member / sizes, sd])[:, kept],
        "widening": widening[kept][:, kept],
    }
    return Points(Maps(maps, Spread(density, **coefficients)), new, pulled)
