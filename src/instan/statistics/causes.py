"""Look in draws for the reasons why a posterior is hard to sample or to summarise."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from instan.statistics.convergence import Summary, summarize
from instan.statistics.psis import tail_shapes

Array = np.ndarray

NO_MEAN = 0.7
FUNNEL = 0.45
NOTABLE = 0.01  # the share of the mass from which a mode is named, and must be visited


def spaced(draws: Array, most: int) -> Array:
    """At most so many of the draws (chains, draws, ...), evenly spaced, with the chains joined."""
    chains, length = draws.shape[:2]
    picks = np.linspace(0, chains * length - 1, min(most, chains * length)).astype(int)
    return draws[picks // length, picks % length]


def heavy_tails(draws: Array, found: Summary) -> dict[int, float]:
    """The Pareto k of each column whose tail is too heavy for a mean."""
    low, high = found.quantiles[[0, -1]]
    heavy = {}
    with np.errstate(all="ignore"):
        # Only an sd far above the central width is worth a fit.
        suspects = np.flatnonzero((found.sd > 0.5 * (high - low)) & (found.ess_bulk > 50))
    for column in suspects.tolist():
        series = draws[:, :, column].ravel()
        shapes = tail_shapes(series)
        k = shapes[np.isfinite(shapes)].max(initial=0)
        # A probability that is nearly always tiny looks heavy-tailed, but has a mean.
        if k > NO_MEAN and np.abs(series).max() > 1:
            heavy[column] = float(k)
    return heavy


class Pair(NamedTuple):
    """`first + weight * second` varies far less than either."""

    first: int
    second: int
    correlation: float
    weight: float


def collinear_pairs(draws: Array, columns: Array, owners: Array, least: float) -> list[Pair]:
    """Pairs among `columns` correlated beyond `least`, closest first, with no column in two.

    Neighbours in one variable that rise together, as in a smooth curve, do not count; nor do
    exact copies, which a constraint makes.
    """
    points = spaced(draws, 200)[:, columns]
    if len(points) < 50:
        return []
    with np.errstate(all="ignore"):
        scale = points.std(axis=0)
        standard = (points - points.mean(axis=0)) / scale
        # Ranks keep one wild draw from passing for a correlation.
        ranks = points.argsort(axis=0).argsort(axis=0) / len(points) - 0.5
        correlation = standard.T @ standard / len(points)
        strength = np.triu(np.abs(correlation), 1)
        first, second = np.nonzero((strength > least) & (strength < 1 - 1e-13))
    pairs, used = [], set()
    for k in np.argsort(-strength[first, second]):
        i, j = first[k], second[k]
        if i in used or j in used or (owners[i] == owners[j] and correlation[i, j] > 0):
            continue
        if abs(12 * np.mean(ranks[:, i] * ranks[:, j])) > 0.9:
            used |= {i, j}
            weight = -correlation[i, j] * scale[i] / scale[j]
            pairs.append(Pair(int(columns[i]), int(columns[j]), correlation[i, j], weight))
    return pairs


def separate_modes(draws: Array, r_hat: Array) -> tuple[int, list[list[int]]] | None:
    """A column that parts the chains into groups that never meet, and those groups."""
    if draws.shape[1] < 50:
        return None
    for column in np.argsort(-np.nan_to_num(r_hat), kind="stable")[:20].tolist():
        if not r_hat[column] > 1.1:
            break
        alone = summarize(draws[:, :, column].T[None], (0.01, 0.5, 0.99))
        # Chains that crawl or stand still are apart too, but have found no mode.
        if alone.constant.any() or not (alone.ess_bulk > 15).all():
            continue
        low, middle, high = alone.quantiles
        groups: list[list[int]] = []
        for chain in np.argsort(middle).tolist():
            if not groups or low[chain] > high[groups[-1]].max():
                groups.append([])
            groups[-1].append(chain)
        if len(groups) > 1:
            return column, sorted(sorted(group) for group in groups)
    return None


def funnel(draws: Array, scales: Sequence[int], groups: Sequence[range]) -> tuple[int, list[int]]:
    """The column among `scales` that best sets the spread of some groups, and those groups.

    The list is empty where no spread varies much and follows a scale.
    """
    points = spaced(draws, 1000)
    # A chain stuck in the neck holds every variable still, related or not, so repeats count once.
    points = np.delete(points, np.flatnonzero((points[1:] == points[:-1]).all(axis=1)), axis=0)
    if len(points) < 50 or not scales:
        return 0, []
    with np.errstate(all="ignore"):
        spreads = np.array([_spread(points[:, group]) for group in groups])
        ordered = np.sort(spreads)
        varies = ordered[:, len(points) * 19 // 20] > 2.5 * ordered[:, len(points) // 20]
    ranks = np.vstack([points[:, scales].T, spreads]).argsort().argsort()
    standard = (ranks - ranks.mean()) / ranks.std()
    follows = standard[: len(scales)] @ standard[len(scales) :].T / len(points) * varies
    follows[np.array([[scale in group for group in groups] for scale in scales])] = 0
    # A whole vector in a funnel is stronger evidence than one scalar.
    evidence = np.where(follows > FUNNEL, follows, 0) * np.sqrt([len(group) for group in groups])
    best = int(evidence.sum(axis=1).argmax())
    return scales[best], np.flatnonzero(evidence[best]).tolist()


def _spread(points: Array) -> Array:
    if points.shape[1] > 2:
        return points.std(axis=1)
    return np.abs(points - np.sort(points, axis=0)[len(points) // 2]).sum(axis=1)


class Escape(NamedTuple):
    """A line along which the density never falls, ahead and perhaps also behind."""

    start: Array
    direction: Array
    both_ways: bool


def escapes(
    draws: Array,
    density: Callable[[Array], tuple[float, Array]],
    constrain: Callable[[Array], Array],
) -> Iterator[Escape]:
    """Directions in which unconstrained draws can run off for ever, so that no posterior exists.

    The draws only propose directions; the density itself is then tried far along each.
    """
    found = summarize(draws, ())
    suspects = np.sort(np.argsort(np.nan_to_num(found.ess), kind="stable")[:100])
    points = spaced(draws, 2 * len(suspects) + 20)
    start, farthest = points[np.argsort(np.abs(points).max(axis=1))[[0, -1]]]

    def holds_up(direction: Array) -> bool:
        if not np.isfinite(direction).all():
            return False
        # A chain that was flung far out rises all the way back, so go well past zero.
        reach = float(np.clip(max(np.ptp(points @ direction), -4 * start @ direction), 1.0, 1e300))
        level, gradient = density(start)
        for power in range(-2, 8):
            step = reach * 4.0**power
            if power > 0 and step > 1e10:
                break
            slope = gradient @ direction
            lp, gradient = density(start + step * direction)
            if lp == -np.inf:
                # A transform that has overflowed or reached its bound is no fall in the density.
                here, beyond = constrain(start + np.outer([step, 2 * step], direction))
                return bool(slope > -1e-6 and np.array_equal(here, beyond, equal_nan=True))
            # Beside a huge density a fall is lost to rounding, but its slope still shows.
            if not lp >= level - 2 or (abs(level) > 1e12 and step * (gradient @ direction) < -4):
                return False
        return True

    def tried(direction: Array) -> Escape | None:
        ahead, behind = holds_up(direction), holds_up(-direction)
        if ahead or behind:
            return Escape(start, direction if ahead else -direction, ahead and behind)
        return None

    def along(coordinates: Array, weights: Array) -> Array:
        direction = np.zeros(len(start))
        direction[coordinates] = weights / np.abs(weights).max()
        return direction / np.linalg.norm(direction)

    def level(coordinates: Array) -> list[Escape]:
        gradients = np.array([density(point)[1][coordinates] for point in points])
        joint = [along(coordinates, weights) for weights in _null_directions(gradients)]
        return [escape for direction in joint if (escape := tried(direction))]

    with np.errstate(all="ignore"):
        single = {i: escape for i in suspects if (escape := tried(along(i, np.ones(()))))}
        rest = np.array([i for i in suspects if i not in single], int)
        several = level(rest)
        if not single and not several:
            # Separated data let coefficients grow together, along the line from zero.
            large = np.flatnonzero(np.abs(farthest) >= 1e-3 * np.abs(farthest).max())
            several = [escape] if (escape := tried(along(large, farthest[large]))) else []
        if not single and not several and (far := np.abs(points).max(axis=0) > 1e9).any():
            # So far out, rounding hides a level direction, which is just as level near zero.
            noise = np.random.default_rng(0).normal(size=points.shape)
            points = np.where(far, 100 * noise, points + 0.1 * noise)
            start = points[0]
            several = level(rest)
    yield from (*single.values(), *several)


def _null_directions(gradients: Array) -> Array:
    """Up to three directions, with few coordinates each, that no gradient has any part in."""
    gradients = gradients[np.isfinite(gradients).all(axis=1)]
    if not 1 < gradients.shape[1] < len(gradients):
        return np.empty((0, gradients.shape[1]))
    scale = np.abs(gradients).max(axis=0) + 1e-300
    _, sizes, directions = np.linalg.svd(gradients / scale, full_matrices=False)
    null = directions[sizes <= 1e-9 * sizes[0]]
    # Elimination undoes the mixing of unrelated directions that an orthogonal basis brings.
    for k in range(len(null)):
        pivot = np.abs(null[k]).argmax()
        row = null[k] / null[k, pivot]
        null -= np.outer(null[:, pivot], row)
        null[k] = row
    return np.where(np.abs(null) > 1e-7, null / scale, 0)[:3]
