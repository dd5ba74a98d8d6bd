"""Choosing between the latent map and the sites' maps, which know less and cost less."""

from instan.compiler.ir.subset import Array
from instan.inference.maps.latent.fitting import Latents
from instan.inference.maps.latent.graph import trace_size
from instan.inference.maps.learning import Points
from instan.inference.maps.site_fitting import Hierarchy
from instan.inference.maps.stages import Maps
from instan.inference.team import Team
from instan.inference.warmup import start
from instan.inference.warmup.coordinates import (
    TRIAL_POINTS,
    Coordinates,
    finished,
    learned,
    whitened,
)

_FIRST_CLIMBS = 25
# Warm-up begins with the latent map if it costs at most so many leapfrogs, or so many nanoseconds.
_AFFORDABLE, _UNNOTICED = 25, 1e5
_DEAREST = 5e6  # nanoseconds, at which a run takes minutes
# Nor does it with more nodes in its trace than these, and so many for each latent coordinate.
_FEW_NODES, _NODES_EACH = 50_000, 200
_SET_UP = 2  # the work of setting up such a map, as leapfrogs in each step of a whole run
_FEW_SITES = 4  # among the hyperparameters, which make no funnel that needs a map
_STEPS = 25  # of the latent map for an effective draw, with a margin for its warm-up
_WORTH_A_TRIAL = 6000  # nanoseconds of an effective draw, which the other maps might save
# The most residual in one coordinate that hides no funnel: outright, or against the latent map's.
_SMOOTH, _ROUGHER = 0.8, 3.0


class Structure:
    """The map that the model's structure allows, if any: `latents` or else `hierarchy`."""

    def __init__(self, team: Team) -> None:
        self.team = team
        self.latents: Latents | None = None
        self.hierarchy: Hierarchy | None = None
        self._outer: Hierarchy | None = None  # the sites among the latents' hyperparameters
        self._refused = 0.0  # the latent map is known to cost more
        self._is_settled = False

    def begin(self, q: Array, unset: Array, climbs: int) -> tuple[Maps | None, Array]:
        """A first map, and each chain's u under it."""
        team, climbs = self.team, min(climbs, _FIRST_CLIMBS)
        # One quadratic cannot stand in for a mixture's term in all the modes that a search meets.
        if not team.density.is_mixture and _has_many_rows(team):
            self._refused = _SET_UP * team.leapfrog_cost
        elif not team.density.is_mixture:
            self._take_latents(max(_AFFORDABLE * team.leapfrog_cost, _UNNOTICED), q[0])
        if self.latents:
            if begun := start.among_latents(team, self.latents, self._outer, q, unset, climbs):
                return begun
            self.latents = None
        if (hierarchy := self._sites(q[0])) is None:
            return None, q
        maps, u = start.in_hierarchy(team, hierarchy, q, unset, climbs)
        team.move_to(maps, team.metric, u)
        return maps, u

    def reconsider(self, leapfrogs: float, q: Array) -> None:
        """Take up a dear latent map, if the chains need so many for each effective draw."""
        budget = min(leapfrogs * self.team.mapped_cost / _STEPS, _DEAREST)
        if self.latents is None and not self._is_settled and budget > 2 * self._refused:
            self._take_latents(budget, q)

    def _take_latents(self, budget: float, q: Array) -> None:
        self.latents = latents = Latents.of(self.team, budget)
        if latents is None:
            self._refused = budget
        elif len(q) - len(latents.members) > _FEW_SITES and (hierarchy := self._sites(q)):
            outer = hierarchy.around(latents)
            if outer.mapped.sum() <= _FEW_SITES:
                return
            if hierarchy.may_precede(latents, q):
                self._outer = outer
            else:
                self.latents, self._is_settled = None, True

    def _sites(self, q: Array) -> Hierarchy | None:
        if self.hierarchy is None and self.team.density.sites is not None:
            found = Hierarchy(self.team, q)
            self.hierarchy = found if found.mapped.any() else None
        return self.hierarchy

    def _mapped(self, plain: Points) -> Points:
        if self.latents and not self._outer:
            return self.latents.fit(plain.u, plain.gradients, len(plain.u))
        hierarchy = self._outer if self.latents else self.hierarchy
        return hierarchy.fit(plain.u, plain.gradients) if hierarchy else plain

    def alone(self, kind: str, plain: Points) -> Coordinates | None:
        """The best metric under this map, with no other."""
        return whitened(self.team, kind, self._mapped(plain))

    def learned(self, kind: str, plain: Points) -> Coordinates | None:
        """The best maps and metric. The latent map is dropped if it proves to be needless."""
        team = self.team
        if self.latents is None:
            return learned(team, kind, self.hierarchy, plain)
        best = finished(team, kind, self._mapped(plain))
        is_quick = best is not None and _time(team, best) < _WORTH_A_TRIAL
        if is_quick or self._is_settled or len(plain.u) < TRIAL_POINTS:
            return best
        self._is_settled = True
        other = learned(team, kind, self._sites(plain.u[-1]), plain)
        if other and (best is None or _is_enough(team, other, best)):
            self.latents = None
            return other
        return best


def _has_many_rows(team: Team) -> bool:
    """Whether the latent map would be slow to set up. Such data seldom leave a funnel."""
    latent = team.density.latent
    return latent is not None and (
        trace_size(team, latent)[0] > _FEW_NODES + _NODES_EACH * len(latent.members)
    )


def _time(team: Team, found: Coordinates) -> float:
    """Roughly, the nanoseconds for an effective draw."""
    maps = found.points.maps
    steps = max(2.0, 2.0 * found.residual**0.2) * found.difficulty
    return steps * (team.leapfrog_cost + (maps.cost if maps else 0))


def _is_enough(team: Team, other: Coordinates, latent: Coordinates) -> bool:
    is_safe = other.roughest < max(_SMOOTH, _ROUGHER * latent.roughest)
    return is_safe and _time(team, other) < _time(team, latent)
