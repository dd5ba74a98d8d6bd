"""Fitting maps and a metric to warm-up's points, and judging how well they serve."""

from dataclasses import dataclass
from typing import TypeVar

from instan.inference.learning import Points, add_plain_maps, centred, misfit
from instan.inference.maps import MOST_WARPED
from instan.inference.metric import Metric, from_points, leapfrog_cost, squares
from instan.inference.sites import Hierarchy
from instan.inference.spreads import add_spread
from instan.inference.team import Team
from instan.inference.warp import add_warp
from instan.ir.subset import Array

C = TypeVar("C", bound="Coordinates | None")

_TRIAL_POINTS = 100  # fewer cannot tell which of two fits is better
_SPREAD_POINTS = 150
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
    (_, u, gradients), chains = points, len(team.chains)
    x, g = centred(u, chains), centred(gradients, chains)
    positions = u[len(u) // chains - 1 :: len(u) // chains]
    centre = u.sum(axis=0) / len(u)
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
    """The best maps and metric for points that have no maps yet."""
    density, chains, d = team.density, len(team.chains), team.dimension

    def finished(points: Points) -> Coordinates | None:
        return whitened(team, kind, add_plain_maps(density, points, chains))

    sited = plain if hierarchy is None else hierarchy.fit(plain.u, plain.gradients)
    if len(plain.u) < _TRIAL_POINTS:
        return (whitened(team, kind, sited) if hierarchy else None) or finished(plain)
    best = finished(sited)
    unsited = None
    if hierarchy and (best is None or _doubtful(plain, sited, chains)):
        unsited = finished(plain)
        best = _better(best, unsited, _NECK)
    if best is None:
        return None
    # Difficulty understates what a funnel costs, so a map's own work counts for little.
    cost = leapfrog_cost(density.gradient_cost, d, best.metric.rank)
    hard = 1.5 + 200 / len(plain.u)  # few points overstate the difficulty
    doubt = _NECK if best is unsited else 1.0
    if hierarchy and best.difficulty * doubt > hard and (block := hierarchy.block_at(plain.u[-1])):
        price = (1 + block.cost / cost) ** (1 / 3) / doubt
        if best.difficulty > (hard - 1) * price:
            other = finished(hierarchy.around(block).fit(plain.u, plain.gradients))
            best = _better(best, other, price)
            # The trial is dear, so a block that does not help at all has no other.
            hierarchy.may_block = bool(other and other.difficulty <= best.difficulty)
    if best.difficulty > hard and 2 <= d <= MOST_WARPED and (warped := add_warp(team, best.points)):
        price = 1.3 * (1 + (200 + 2 * d * d) / cost) ** 0.2
        if (other := _better(best, whitened(team, kind, warped), price)) is not best:
            return other
    bent = len(plain.u) >= _SPREAD_POINTS and best.roughest > 0.3
    if bent and (spread := add_spread(density, best.points, chains)):
        # It has shown its gain already, in a measure with less noise than difficulty.
        return _better(best, whitened(team, kind, spread), 0.9)
    return best


def _better(best: C, other: Coordinates | None, price: float) -> Coordinates | C:
    if other and (best is None or other.difficulty * price < best.difficulty):
        return other
    return best


def _doubtful(plain: Points, sited: Points, chains: int) -> bool:
    """Whether the site map makes some coordinate clearly worse, as far as a diagonal shows."""
    before, after = (misfit(u, gradients, chains) for _, u, gradients in (plain, sited))
    return not (after < 1.5 * before).all()
