"""Fitting maps and a metric to warm-up's points, and judging how well they serve."""

from dataclasses import dataclass

from instan.inference.learning import centred, learn
from instan.inference.maps import MOST_WARPED, Maps
from instan.inference.metric import Metric, from_points, leapfrog_cost, squares
from instan.inference.sites import Hierarchy
from instan.inference.team import Team
from instan.inference.warp import add_warp
from instan.ir.subset import Array

_WORTH_A_WARP = 2.0  # a difficulty
_WARP_POINTS = 100


@dataclass(frozen=True, eq=False)
class Coordinates:
    maps: Maps | None
    metric: Metric
    positions: Array  # each chain's last u
    # Of the whitened points: the largest sd, the fourth root of the summed squared curvatures,
    # and the mean squared distance of the gradient from a standard normal's.
    length: float
    stiffness: float
    residual: float

    @property
    def difficulty(self) -> float:
        """The steps in an orbit, against those for a standard normal."""
        return self.length * self.stiffness * len(self.metric.scale) ** -0.25


def whitened(
    team: Team, kind: str, maps: Maps | None, u: Array, gradients: Array
) -> Coordinates | None:
    """The best metric for points under these maps. Rows come chain after chain."""
    chains = len(team.chains)
    x, g = centred(u, chains), centred(gradients, chains)
    positions = u[len(u) // chains - 1 :: len(u) // chains]
    centre = u.sum(axis=0) / len(u)
    metric = from_points(centre, x, g, kind, team.density.gradient_cost)
    if metric is None:
        return None
    x, g = metric.whiten(x + centre), metric.whiten_gradient(g)
    spread, curvature = squares(x), squares(g)
    count = len(u) - chains
    return Coordinates(
        maps,
        metric,
        positions,
        length=float(spread.max() / count) ** 0.5,
        stiffness=float(curvature @ curvature / count**2) ** 0.25,
        residual=float(squares(x + g).sum() / count),
    )


def learned(
    team: Team, kind: str, hierarchy: Hierarchy | None, q: Array, gradients: Array
) -> Coordinates | None:
    """The best maps and metric for these points. Trials may leave others installed in the team."""
    mapped = learn(team.density, hierarchy, q, gradients, len(team.chains))
    best = whitened(team, kind, *mapped)
    d, cost = team.dimension, team.density.gradient_cost
    hard = best is not None and best.difficulty > _WORTH_A_WARP
    if best is not None and hard and 2 <= d <= MOST_WARPED and len(q) >= _WARP_POINTS:
        warped = add_warp(team, *mapped)
        other = warped and whitened(team, kind, *warped)
        price = 1.3 + (200 + 2 * d * d) / leapfrog_cost(cost, d, best.metric.rank)
        if other and other.difficulty * price < best.difficulty:
            return other
    return best
