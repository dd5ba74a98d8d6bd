"""Fitting maps and a metric to warm-up's points, and judging how well they serve."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from instan.compiler.ir.subset import Array
from instan.inference.maps.learning import Points, add_plain_maps, centred, misfit
from instan.inference.maps.site_fitting import Hierarchy
from instan.inference.maps.spread_fitting import add_spread
from instan.inference.maps.warp_fitting import add_warp
from instan.inference.maps.warp_map import MOST_WARPED
from instan.inference.metric import Metric, from_points, leapfrog_cost, squares
from instan.inference.team import Team

C = TypeVar("C", bound="Coordinates | None")

TRIAL_POINTS = 100  # fewer cannot tell which of two fits is better
_HOPELESS = 7.0  # a difficulty that few points do not explain
_SETTLED_POINTS = 150  # fewer come from chains that are still on their way
_NECK = 1.5  # in difficulty, the worth of a map that also serves a neck which no draw has reached


@dataclass(frozen=True, eq=False)
class Coordinates:
    points: Points
    metric: Metric
    positions: Array  # each chain's last u
    # Of the whitened points: the largest variance, the fourth root of the summed squared
    # curvatures, and the mean squared distance of the gradient from a standard normal's.
    widest: float
    stiffness: float
    residual: float
    roughest: float  # the most of that in any one coordinate

    @property
    def difficulty(self) -> float:
        """Roughly the steps for each effective draw, against those for a standard normal."""
        return self.widest * self.stiffness * len(self.metric.scale) ** -0.25


def whitened(team: Team, kind: str, points: Points) -> Coordinates | None:
    """The best metric for points under their maps."""
    (maps, u, gradients), chains = points, len(team.chains)
    x, g = centred(u, chains), centred(gradients, chains)
    positions = u[len(u) // chains - 1 :: len(u) // chains]
    centre = u.sum(axis=0) / len(u)
    if maps and len(maps.exact):
        free, cost = np.delete(np.arange(len(centre)), maps.exact), team.leapfrog_cost + maps.cost
        metric = from_points(centre[free], x[:, free], g[:, free], kind, cost)
        metric = metric and metric.among(free, len(centre))
    else:
        metric = from_points(centre, x, g, kind, team.density.gradient_cost)
    if metric is None:
        return None
    x, g = metric.whiten(x + centre), metric.whiten_gradient(g)
    spread, curvature = squares(x), squares(g)
    count = len(u) - chains
    residuals = squares(x + g) / count
    return Coordinates(
        points,
        metric,
        positions,
        widest=float(spread.max() / count),
        stiffness=float(curvature @ curvature / count**2) ** 0.25,
        residual=float(residuals.sum()),
        roughest=float(residuals.max()),
    )


def learned(
    team: Team, kind: str, hierarchy: Hierarchy | None, plain: Points
) -> Coordinates | None:
    """The best maps and metric for points that have no maps yet.

    Difficulty understates what a funnel costs, so in a map's price its own work counts for little.
    """
    d, n = team.dimension, len(plain.u)
    if hierarchy is None:
        best = finished(team, kind, plain)
    else:
        best = _in_hierarchy(team, kind, hierarchy, plain)
    if best is None or n < TRIAL_POINTS:
        return best
    warpable = best.difficulty > _hard(plain) and 2 <= d <= MOST_WARPED
    if warpable and (warped := add_warp(team, _unfloored(team, hierarchy, plain, best.points))):
        price = 1.3 * (1 + (200 + 2 * d * d) / _cost(team, best)) ** 0.2
        if (other := _better(best, whitened(team, kind, warped), price)) is not best:
            return other
    bent = n >= _SETTLED_POINTS and best.roughest > 0.3
    if bent and (spread := add_spread(team.density, best.points, len(team.chains))):
        # It has shown its gain already, in a measure with less noise than difficulty.
        return _better(best, whitened(team, kind, spread), 0.9)
    return best


def _unfloored(team: Team, hierarchy: Hierarchy | None, plain: Points, mapped: Points) -> Points:
    """The points for a warp. Beyond the draws, a polynomial in a floored scale goes far astray."""
    if not mapped.maps or "floor" not in mapped.maps.moved():
        return mapped
    sited = hierarchy.fit(plain.u, plain.gradients) if hierarchy else plain
    return add_plain_maps(team.density, sited, len(team.chains), floors=False)


def _in_hierarchy(team: Team, kind: str, hierarchy: Hierarchy, plain: Points) -> Coordinates | None:
    """The best of the site map, the block map and neither."""
    sited = hierarchy.fit(plain.u, plain.gradients)
    if len(plain.u) < TRIAL_POINTS:
        early = whitened(team, kind, sited)
        if early and early.difficulty < _HOPELESS:
            return early
    best, unsited = finished(team, kind, sited), None
    if best is None or _doubtful(plain, sited, len(team.chains)):
        unsited = finished(team, kind, plain)
        best = _better(best, unsited, _NECK)
    doubt, least = (_NECK, 1.0) if best is unsited else (1.0, _hard(plain) - 0.5)
    if best and best.difficulty > least and (block := hierarchy.block_at(plain.u[-1])):
        price = (1 + block.cost / _cost(team, best)) ** (1 / 3) / doubt
        if best.difficulty > least * price:
            other = finished(team, kind, hierarchy.around(block).fit(plain.u, plain.gradients))
            # Trials are dear, so they end once a fair one shows no gain at all.
            useful = other is not None and other.difficulty < best.difficulty * doubt
            hierarchy.may_block = useful or len(plain.u) < _SETTLED_POINTS
            return _better(best, other, price)
    return best


def finished(team: Team, kind: str, points: Points) -> Coordinates | None:
    """The best metric, once the maps that need no structure are added."""
    return whitened(team, kind, add_plain_maps(team.density, points, len(team.chains)))


def _hard(points: Points) -> float:
    """The difficulty that calls for a dear map. Few points overstate it."""
    return 1.5 + 200 / len(points.u)


def _cost(team: Team, found: Coordinates) -> float:
    return leapfrog_cost(team.density.gradient_cost, team.dimension, found.metric.rank)


def _better(best: C, other: Coordinates | None, price: float) -> Coordinates | C:
    if other and (best is None or other.difficulty * price < best.difficulty):
        return other
    return best


def _doubtful(plain: Points, sited: Points, chains: int) -> bool:
    """Whether the site map makes some coordinate clearly worse, as far as a diagonal shows."""
    before, after = (misfit(u, gradients, chains) for _, u, gradients in (plain, sited))
    return not (after < 1.5 * before).all()
