"""Choosing between the latent map and the sites' maps, which know less and cost less."""

from instan.compiler.ir.subset import Array
from instan.inference.maps.latent.fitting import Latents
from instan.inference.maps.learning import Points
from instan.inference.maps.site_fitting import Hierarchy
from instan.inference.maps.stages import Maps
from instan.inference.team import Team
from instan.inference.warmup import start
from instan.inference.warmup.coordinates import TRIAL_POINTS, Coordinates, learned, whitened

_FIRST_CLIMBS = 25
# Warm-up begins with the latent map if it costs at most so many leapfrogs, or so many nanoseconds.
_AFFORDABLE, _UNNOTICED = 60, 1e5
_STEPS = 25  # of the latent map for an effective draw, with a margin for its warm-up
_WORTH_A_TRIAL = 2000  # nanoseconds of a step that another map might save
_SMOOTH = 0.8  # the most residual in one coordinate that hides no funnel


class Structure:
    """The map that the model's structure allows, if any: `latents` or else `hierarchy`."""

    def __init__(self, team: Team) -> None:
        self.team = team
        self.latents: Latents | None = None
        self.hierarchy: Hierarchy | None = None
        self._refused = 0.0  # the latent map is known to cost more
        self._is_compared = False

    def begin(self, q: Array, unset: Array, climbs: int) -> tuple[Maps | None, Array]:
        """A first map, and each chain's u under it."""
        team, climbs = self.team, min(climbs, _FIRST_CLIMBS)
        latents = self._latents(max(_AFFORDABLE * team.leapfrog_cost, _UNNOTICED))
        if latents and (begun := start.among_latents(team, latents, q, unset, climbs)):
            self.latents = latents
            return begun
        self.hierarchy = self._hierarchy(q[0])
        if self.hierarchy is None:
            return None, q
        maps, u = start.in_hierarchy(team, self.hierarchy, q, unset, climbs)
        team.move_to(maps, team.metric, u)
        return maps, u

    def _latents(self, budget: float) -> Latents | None:
        # One quadratic cannot stand in for a mixture's term.
        if budget <= 2 * self._refused or self.team.density.is_mixture:
            return None
        found = Latents.of(self.team, budget)
        self._refused = self._refused if found else budget
        return found

    def _hierarchy(self, q: Array) -> Hierarchy | None:
        if self.team.density.sites is None:
            return None
        hierarchy = Hierarchy(self.team, q)
        return hierarchy if hierarchy.mapped.any() else None

    def reconsider(self, leapfrogs: float) -> None:
        """Take up a dear latent map, if the chains need so many for each effective draw."""
        if self.latents is None and not self._is_compared:
            self.latents = self._latents(leapfrogs * self.team.mapped_cost / _STEPS)

    def alone(self, kind: str, plain: Points) -> Coordinates | None:
        """The best metric under this map, with no other."""
        found = self.latents or self.hierarchy
        return whitened(self.team, kind, found.fit(plain.u, plain.gradients) if found else plain)

    def learned(self, kind: str, plain: Points) -> Coordinates | None:
        """The best maps and metric. The latent map is dropped if it proves to be needless."""
        team = self.team
        best = learned(team, kind, self.latents or self.hierarchy, plain)
        if self.latents is None or self._is_compared or len(plain.u) < TRIAL_POINTS:
            return best
        if best is not None and _time(team, best) < 3 * _WORTH_A_TRIAL:
            return best
        self._is_compared = True
        hierarchy = self.hierarchy or self._hierarchy(plain.u[-1])
        other = learned(team, kind, hierarchy, plain)
        if other and (best is None or _is_enough(team, other, best)):
            self.latents, self.hierarchy = None, hierarchy
            return other
        return best


def _time(team: Team, found: Coordinates) -> float:
    """Roughly, the nanoseconds for an effective draw."""
    maps = found.points.maps
    steps = max(2.0, 2.0 * found.residual**0.2) * found.difficulty
    return steps * (team.leapfrog_cost + (maps.cost if maps else 0))


def _is_enough(team: Team, other: Coordinates, latent: Coordinates) -> bool:
    is_safe = other.roughest < max(_SMOOTH, 1.2 * latent.roughest)
    return is_safe and _time(team, other) < _time(team, latent)
