"""Finding the hierarchy among a model's coordinates, and fitting the site map to it."""

import numpy as np

from instan.inference.density import UNBOUNDED
from instan.inference.learning import Points
from instan.inference.maps import MOST_LEVELS, Maps, clear, new_work, pull_rows
from instan.inference.team import Team
from instan.ir.subset import Array, Floats2, routine

_MOST_DRIVERS = 16
# A site's likelihood is taken to peak within this many of its own sds of the draws.
_FARTHEST_PEAK = 3.0


@routine("out")
def _describe_rows(maps: Maps, q: Floats2, out: Floats2) -> None:
    for row in range(len(out)):
        maps.evaluate(maps.evaluate_env, q[row], out[row])


class Hierarchy:
    """The sites: coordinates whose location, scale or multiplier depends on other parameters."""

    def __init__(self, team: Team, q: Array) -> None:
        """`q` is any point with a finite density."""
        self.team, self._maps = team, Maps(team.density)
        self.level = np.zeros(team.dimension)
        owners = team.density.owners
        has_prior = np.isfinite(self.describe(q[None], (np.nan,) * 3)[1][0])
        # What a NaN reaches depends on it.
        waiting = has_prior & ~self._known(np.full_like(q, np.nan))
        for level in range(1, MOST_LEVELS + 1):
            if waiting.any():
                ready = waiting & self._known(np.where(waiting, np.nan, q))
                self.level[ready] = level
                waiting &= ~ready
        if waiting.any():  # a cycle, or a chain as long as a random walk's
            self.level[np.isin(owners, owners[waiting])] = 0
        levels = [self.level == level for level in range(1, MOST_LEVELS + 1)]
        self.members = [np.flatnonzero(mask) for mask in levels if mask.any()]
        # Shared coefficients shift every site's likelihood. Those of short parameters come first.
        free = np.flatnonzero((self.level == 0) & (team.density.bounds == UNBOUNDED))
        sizes = np.bincount(owners)[owners[free]]
        free = free[np.argsort(sizes, kind="stable")]
        self.drivers = free[: min(_MOST_DRIVERS, np.count_nonzero(sizes <= _MOST_DRIVERS))]
        self.precision = np.zeros(team.dimension)

    def describe(self, q: Array, absent: tuple[float, ...] = (0.0, 1.0, 1.0)) -> Array:
        """The locations, scales and multipliers at each row."""
        n, d = q.shape
        out = np.empty((n, 3, d))
        out[:] = np.array(absent)[:, None]
        spaced = np.concatenate([q, q[:1]])  # the model may read one element past a row
        self.team.call(_describe_rows, self._maps, spaced, out.reshape(n, 3 * d))
        return out.transpose(1, 0, 2)

    def _known(self, q: Array) -> Array:
        return np.isfinite(self.describe(q[None]).sum(axis=0)[0])

    def _bind(self, maps: Maps, lowest: int, **coefficients: Array) -> None:
        """Switch on the levels from `lowest` up."""
        level = np.zeros(self.team.dimension)
        for number, members in enumerate(self.members[lowest:]):
            level[members] = number + 1
        spans = np.array([(members[0], members[-1] + 1) for members in self.members[lowest:]])
        maps.update(level=level, spans=spans, **coefficients)

    def non_centred(self, q: Array) -> tuple[Maps, Array]:
        """The map that ignores the likelihood, and the u of each row."""
        maps, none = Maps(self.team.density), np.zeros(self.team.dimension)
        self._bind(maps, 0, precision=none, pull=none)
        location, scale, _ = self.describe(q)
        return maps, np.where(self.level > 0, (q - location) / scale, q)

    def fit(self, q: Array, gradients: Array) -> Points:
        """Fit the site map to draws and the model's gradients.

        Children come first, since a parent's likelihood is what remains once they are mapped.
        """
        n, d = q.shape
        maps, described = Maps(self.team.density), self.describe(q)
        drivers = self.drivers[: max(n // 4 - 3, 0)]
        features = np.ones((n, len(drivers) + 1))
        middle = q[:, drivers].sum(axis=0) / n
        features[:, 1:] = q[:, drivers] - middle
        precision, pulls = np.zeros(d), np.zeros((len(drivers) + 1, d))
        work = new_work(d, 2)
        u, pulled = q.copy(), gradients
        for level, members in reversed(list(enumerate(self.members))):
            contiguous = members[-1] - members[0] == len(members) - 1
            own = slice(members[0], members[-1] + 1) if contiguous else members
            location, scale, multiplier = described[:, :, own]
            offset, reach = q[:, own] - location, scale * multiplier
            force = (pulled[:, own] + offset / scale**2) / multiplier
            weights = 1 / (reach**-2 + self.precision[own])
            fitted = _regress(force, multiplier * q[:, own], features, weights)
            precision[own], pulls[:, own] = fitted
            stiffening = 1 + precision[own] * reach**2
            mean = (location + features @ pulls[:, own] * scale * reach) / stiffening
            u[:, own] = (q[:, own] - mean) * np.sqrt(stiffening) / scale
            coupled = {"drivers": drivers, "coupling": pulls[1:]} if len(drivers) else {}
            self._bind(
                maps, level, precision=precision, pull=pulls[0] - middle @ pulls[1:], **coupled
            )
            pulled = gradients.copy()
            clear(work, d)
            self.team.call(pull_rows, maps, u, pulled, work)
        self.precision = precision
        return Points(maps, u, pulled)


def _regress(force: Array, effect: Array, features: Array, weights: Array) -> tuple[Array, Array]:
    """For each column, weighted least squares of force = features @ pull - precision * effect."""
    n, count = features.shape
    weights = weights / weights.sum(axis=0)
    typical = np.einsum("ij,ij->j", weights, effect)
    effect = effect - typical
    products = (features[:, :, None] * features[:, None]).reshape(n, -1)
    gram = (weights.T @ products).reshape(-1, count, count)
    gram += np.eye(count) * (1e-9 * gram + 1e-300)
    weighted = weights * effect
    moments = np.stack([weighted.T @ features, (weights * force).T @ features], axis=2)
    slopes = np.linalg.solve(np.nan_to_num(gram), moments)
    explained = np.einsum("jk,jkl->lj", moments[:, :, 0], slopes)
    spread = np.einsum("ij,ij->j", weighted, effect) - explained[0]
    precision = (explained[1] - np.einsum("ij,ij->j", weighted, force)) / spread
    concave = precision > 0
    precision = np.maximum(precision, (moments[:, 0, 1] / _FARTHEST_PEAK) ** 2)
    pulls = slopes[:, :, 1].T + precision * slopes[:, :, 0].T
    pulls[0] += precision * typical
    usable = concave & np.isfinite(pulls.sum(axis=0))
    return np.where(usable, precision, 0.0), np.where(usable, pulls, 0.0)
