"""Fitting maps and a metric to warm-up's points, and judging how well they serve."""

from dataclasses import dataclass

from instan.inference.learning import Points, add_plain_maps, centred, misfit
from instan.inference.maps import MOST_WARPED, Maps
from instan.inference.metric import Metric, from_points, leapfrog_cost, squares
from instan.inference.sites import Hierarchy
from instan.inference.team import Team
from instan.inference.warp import add_warp
from instan.ir.subset import Array

_TRIAL_POINTS = 100  # fewer cannot tell which of two fits is better


@dataclass(frozen=True, eq=False)
class Coordinates:
    maps: Maps | None
    metric: Metric
    positions: Array  # each chain's last u
    # Of the whitened points: the largest variance, the fourth root of the summed squared
    # curvatures, and the mean squared distance of the gradient from a standard normal's.
    widest: float
    stiffness: float
    residual: float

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
        widest=float(spread.max() / count),
        stiffness=float(curvature @ curvature / count**2) ** 0.25,
        residual=float(squares(x + g).sum() / count),
    )


def learned(
    team: Team, kind: str, hierarchy: Hierarchy | None, plain: Points
) -> Coordinates | None:
    """The best maps and metric for points that have no maps yet."""
    density, chains, d = team.density, len(team.chains), team.dimension
    enough = len(plain.u) >= _TRIAL_POINTS
    sited = plain if hierarchy is None else hierarchy.fit(plain.u, plain.gradients)
    doubtful = hierarchy is not None and enough and _doubtful(plain, sited, chains)
    points = add_plain_maps(density, sited, chains) if enough or hierarchy is None else sited
    best = whitened(team, kind, points)
    if doubtful or (best is None and hierarchy is not None):
        # A tie goes to the site map, which also serves a neck that no draw has reached.
        unsited = add_plain_maps(density, plain, chains)
        other = whitened(team, kind, unsited)
        if other and (best is None or 1.2 * other.difficulty < best.difficulty):
            points, best = unsited, other
    hard = 1.5 + 200 / len(plain.u)  # few points overstate the difficulty
    if best and enough and best.difficulty > hard and 2 <= d <= MOST_WARPED:
        warped = add_warp(team, points)
        other = warped and whitened(team, kind, warped)
        cost = leapfrog_cost(density.gradient_cost, d, best.metric.rank)
        # Difficulty understates what a funnel costs, so the warp's own work counts for little.
        price = 1.3 * (1 + (200 + 2 * d * d) / cost) ** 0.2
        if other and other.difficulty * price < best.difficulty:
            return other
    return best


def _doubtful(plain: Points, sited: Points, chains: int) -> bool:
    """Whether the site map makes some coordinate clearly worse, as far as a diagonal shows."""
    before, after = (misfit(u, gradients, chains) for _, u, gradients in (plain, sited))
    return not (after < 1.5 * before).all()
