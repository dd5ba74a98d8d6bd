"""Finding the hierarchy among a model's coordinates, and fitting the site map to it."""

import copy

import numpy as np

from instan.compiler.density import UNBOUNDED
from instan.compiler.ir.subset import Array, Floats2, routine
from instan.inference.maps.block_fitting import Blocks
from instan.inference.maps.latent.fitting import Latents
from instan.inference.maps.learning import Points, gaussian_likelihoods
from instan.inference.maps.site_map import MOST_LEVELS, Sites
from instan.inference.maps.stages import Maps
from instan.inference.streams import fill_normal
from instan.inference.team import Team
from instan.inference.vectors import padded

_DEEPEST = 4
_LARGEST_BLOCK = 200
_MOST_DRIVERS, _LONGEST_DRIVER = 40, 24


@routine("out")
def _describe_rows(sites: Sites, q: Floats2, out: Floats2) -> None:
    for row in range(len(out)):
        sites.evaluate(sites.evaluate_env, q[row], out[row])


class Hierarchy:
    """The sites: coordinates whose location, scale or multiplier depends on other parameters.

    `members` lists them level by level. A site's likelihood shifts with the `drivers` below it:
    shared coefficients, and short vectors of sites that the data may confound with it.
    Chains too deep for levels are left out. A `last` map may take over the lowest sites.
    """

    def __init__(self, team: Team, q: Array) -> None:
        """`q` is any point with a finite density."""
        self.team, self._slice = team, Sites(team.density, spans=np.zeros((0, 2), int))
        owners, d = team.density.owners, team.dimension
        has_prior = np.isfinite(self.describe(q[None], (np.nan,) * 3)[1][0])
        # What a NaN reaches depends on it.
        constant = np.isfinite(self.describe(np.full((1, d), np.nan))[:, 0]).all(axis=0)
        waiting, depth = has_prior & ~constant, np.zeros(d, int)
        for level in range(1, _DEEPEST + 1):
            if waiting.any():
                ready = waiting & self._known(np.where(waiting, np.nan, q))
                depth[ready] = level
                waiting &= ~ready
        deep = np.isin(owners, owners[waiting])  # a cycle, or a chain as long as a random walk's
        depth[deep] = 0

        sizes = np.bincount(owners)[owners]
        order = np.lexsort((owners, sizes, depth))
        may_drive = (sizes <= _LONGEST_DRIVER) & (team.density.bounds == UNBOUNDED)
        may_drive &= constant | (depth > 0)
        # A short vector gets a level of its own, so that it can drive the longer ones.
        self.level, count, last = np.zeros(d), 0, None
        changes = (np.diff(owners[order]) != 0) | (np.diff(depth[order]) != 0)
        for group in np.split(order, np.flatnonzero(changes) + 1):
            first = group[0]
            if depth[first] > 0:
                room = count + depth.max() - depth[first] < MOST_LEVELS
                count += last is None or depth[last] < depth[first] or (may_drive[last] and room)
                self.level[group], last = count, first
        self.members = [np.flatnonzero(self.level == level + 1) for level in range(count)]
        most = min(_MOST_DRIVERS, int((2e6 / d) ** 0.5))  # a fit takes their square for each site
        self.mapped = self.level > 0
        self.drivers = order[(may_drive & (self.level < count))[order]][:most]
        self.precision = np.zeros(d)
        self.last: Blocks | Latents | None = None
        self.may_block = True

    def block_at(self, q: Array) -> Blocks | None:
        """The sites and unbounded parameters that no site depends on, if they are few enough."""
        owners, sited = self.team.density.owners, self.level > 0
        inside = sited | (self.team.density.bounds == UNBOUNDED)
        inside &= np.bincount(owners)[owners] <= _LARGEST_BLOCK
        if not self.may_block or not inside[sited].all():
            return None
        vectors = np.flatnonzero(np.bincount(owners[inside]))[:, None] == owners
        leaves = np.isfinite(self.describe(np.where(vectors, np.nan, q))).all(axis=(0, 2))
        inside &= vectors[leaves].any(axis=0)
        if not (inside & sited).any() or not 1 < inside.sum() <= _LARGEST_BLOCK:
            return None
        return Blocks(self.team, self.describe, np.flatnonzero(inside), sited[inside])

    def may_precede(self, last: Latents, q: Array) -> bool:
        """Whether the other sites can be placed before that map's members are known."""
        q = q.copy()
        q[last.members] = np.nan
        return bool(np.delete(self._known(q) | ~self.mapped, last.members).all())

    def around(self, last: Blocks | Latents) -> "Hierarchy":
        """The same hierarchy, with another map's members taken from its levels and placed last."""
        other, outside = copy.copy(self), np.ones(len(self.level), bool)
        outside[last.members] = False
        other.last, other.drivers = last, self.drivers[outside[self.drivers]]
        other.members = [left for level in self.members if len(left := level[outside[level]])]
        other.level = np.zeros(len(outside))
        for number, members in enumerate(other.members):
            other.level[members] = number + 1
        other.mapped = other.level > 0
        return other

    def describe(self, q: Array, absent: tuple[float, ...] = (0.0, 1.0, 1.0)) -> Array:
        """The locations, scales and multipliers at each row."""
        n, d = q.shape
        out = np.empty((n, 3, d))
        out[:] = np.array(absent)[:, None]
        spaced = np.concatenate([q, q[:1]])  # the model may read one element past a row
        self.team.call(_describe_rows, self._slice, spaced, out.reshape(n, 3 * d))
        return out.transpose(1, 0, 2)

    def _known(self, q: Array) -> Array:
        return np.isfinite(self.describe(q[None]).sum(axis=0)[0])

    def _stage(self, lowest: int, **coefficients: Array) -> Sites:
        """The map of the levels from `lowest` up."""
        level = np.zeros(self.team.dimension)
        for number, members in enumerate(self.members[lowest:]):
            level[members] = number + 1
        spans = np.array([(members[0], members[-1] + 1) for members in self.members[lowest:]])
        return Sites(self.team.density, level=level, spans=spans, **coefficients)

    def non_centred(self, q: Array) -> tuple[Maps, Array]:
        """The map that ignores the likelihood, and the u of each row."""
        maps, none = Maps(None), np.zeros(self.team.dimension)
        if self.members:
            maps = Maps(None, self._stage(0, precision=none, pull=none))
        location, scale, _ = self.describe(q)
        return maps, np.where(self.level > 0, (q - location) / scale, q)

    def probed(self, q: Array, around: Array) -> tuple[Maps, Array] | None:
        """The map that the gradients close to one point suggest, and the u of each row of `q`."""
        team, d, drivers = self.team, self.team.dimension, self.drivers
        noise = np.empty((padded(3 * len(drivers) + 16), d))
        team.call(fill_normal, noise.reshape(-1), team.chains[0].key)
        sites = self.mapped
        moving = sites.copy()
        moving[drivers] = True
        near = around + noise * moving * np.where(sites, self.describe(around[None])[1], 1) * 1e-4
        rows = np.concatenate([near, q])
        maps, u, _ = self.fit(rows, team.evaluate_under(None, rows)[1], len(near))
        assert maps is not None
        return (maps, u[len(near) :]) if np.isfinite(u).all() else None

    def fit(self, q: Array, gradients: Array, used: int | None = None) -> Points:
        """Fit the site map to draws and the model's gradients, or to the first `used` of them.

        Children come first, since a parent's likelihood is what remains once they are mapped.
        """
        d, n = q.shape[1], used or len(q)
        described = self.describe(q)
        drivers = self.drivers[: max(n // 3 - 4, 0)]
        features = np.ones((len(q), len(drivers) + 1))
        features[:, 1:] = q[:, drivers] * described[2][:, drivers]
        middle = features[:n, 1:].sum(axis=0) / n
        features[:, 1:] -= middle
        precision, pulls = np.zeros(d), np.zeros((len(drivers) + 1, d))
        maps, u, pulled = (
            self.last.fit(q, gradients, n) if self.last else (None, q.copy(), gradients)
        )
        for level, members in reversed(list(enumerate(self.members))):
            contiguous = members[-1] - members[0] == len(members) - 1
            own = slice(members[0], members[-1] + 1) if contiguous else members
            below = 1 + np.count_nonzero(self.level[drivers] <= level)
            location, scale, multiplier = described[:, :, own]
            reach = scale * multiplier
            force = (pulled[:, own] + (q[:, own] - location) / scale**2) / multiplier
            weights = 1 / (reach[:n] ** -2 + self.precision[own])
            effect = multiplier * q[:, own]
            fitted = gaussian_likelihoods(force[:n], effect[:n], features[:n, :below], weights)
            precision[own], pulls[:below, own] = fitted
            stiffening = 1 + precision[own] * reach**2
            mean = (location + features @ pulls[:, own] * scale * reach) / stiffening
            u[:, own] = (q[:, own] - mean) * np.sqrt(stiffening) / scale
            coupled = {"drivers": drivers, "coupling": pulls[1:]} if len(drivers) else {}
            pull = pulls[0] - middle @ pulls[1:]
            maps = Maps(maps, self._stage(level, precision=precision, pull=pull, **coupled))
            pulled = self.team.pulled_back(maps, u, gradients)
        self.precision = precision
        return Points(maps, u, pulled)
