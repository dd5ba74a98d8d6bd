"""Where the search for modes begins its climbs."""

from collections.abc import Callable
from math import inf

import numpy as np

from instan.compiler.density import UNBOUNDED
from instan.compiler.ir.maths import log
from instan.compiler.ir.records import Record
from instan.compiler.ir.subset import Array, Floats, Floats2, interrupted, routine
from instan.inference.streams import uniform
from instan.inference.team import Team

# The prior is drawn within these distances of 0: for a free coordinate, and for a logarithm.
_FAR, _FAR_IF_BOUNDED = 1e5, 20.0
_MOST_DRAWN = 60  # coordinates, from the shortest parameters: a sweep costs their square
_MOST_SHRINKS = 60
_PLAIN = 2.0  # Stan's radius
_RADII = (_PLAIN, 2.5 * _PLAIN)
_NEAREST, _FARTHEST = 2.0, 50.0  # in sds, around the best point so far


class _Prior(Record):
    code: Callable[[int, Floats, Floats, int], float]
    env: int
    cells: Floats  # each top-level prior, the rest of the prior, and the Jacobian
    q: Floats
    reach: Floats  # 0 for a coordinate that stays where it is


def _height(prior: _Prior) -> float:
    failed, count = prior.code(prior.env, prior.q, prior.cells, 0), len(prior.cells)
    height = prior.cells[count - 1]
    for k in range(count - 2):
        height += prior.cells[k]
    return height if failed == 0.0 and height < inf else -inf


@routine("draws")
def _draw_prior(prior: _Prior, key: int, draws: Floats2) -> None:
    """A sweep of slice sampling for each row. Slices shrink from the whole range, at any scale."""
    q, used, height = prior.q, 0, _height(prior)
    for row in range(len(draws)):
        for i in range(len(q)):
            origin, left, right = q[i], -prior.reach[i], prior.reach[i]
            used += 1
            level = height + log(1.0 - uniform(key, used))
            for _ in range(_MOST_SHRINKS if right > 0.0 else 0):
                used += 1
                q[i] = left + (right - left) * uniform(key, used)
                tried = _height(prior)
                if tried > level:
                    height, origin = tried, q[i]
                    break
                left, right = q[i] if q[i] < origin else left, right if q[i] < origin else q[i]
            q[i] = draws[row, i] = origin
        if interrupted():
            return


def _from_prior(team: Team, random: np.random.Generator, count: int, known: Array) -> Array:
    """Draws of the top-level priors, with NaN for the coordinates that have none."""
    if (found := team.density.prior) is None:
        return np.full((count, team.dimension), np.nan)
    reach = np.where(team.density.bounds == UNBOUNDED, _FAR, _FAR_IF_BOUNDED)
    if team.maps is not None:  # the coordinates that it moves are standard under their priors
        reach[np.concatenate(list(team.maps.moved().values()))] = 0
    sizes = np.where(reach > 0, np.bincount(team.density.owners)[team.density.owners], inf)
    reach[np.argsort(sizes, kind="stable")[_MOST_DRAWN:]] = 0
    q = np.append(known, 0)[:-1]  # the model may read one element past the end
    entry, cells, draws = found.entry, np.zeros(found.count + 2), np.empty((count, len(q)))
    prior = _Prior(code=entry.code, env=entry.env, cells=cells, q=q, reach=reach)
    team.explore(_draw_prior, prior, int(random.integers(2**63)), draws)
    is_flat = np.abs(draws).sum(axis=0) >= 0.4 * len(draws) * reach
    return np.where(is_flat, np.nan, draws)


def wide_starts(team: Team, random: np.random.Generator, count: int, known: Array) -> Array:
    """Whitened points: in turn from the prior, from boxes about 0, and around the metric's centre.

    `known` is a point q that the model accepts.
    """
    each, d = count // 4, team.dimension
    u = random.uniform(-1, 1, (each, 3, d)) * np.array([_PLAIN, *_RADII])[:, None]
    spreads = _NEAREST * (_FARTHEST / _NEAREST) ** random.random((each, 1, 1))
    u = np.hstack([u, team.metric.colour(spreads * random.standard_normal((each, 1, d)))])
    # A value far beyond the prior's draws mostly gives way to one of them, since it makes for a
    # long climb. Some wide starts stay, in case those draws saw only one of the prior's modes.
    prior = _from_prior(team, random, each, known)
    low, high = prior.min(axis=0), prior.max(axis=0)
    is_absurd = np.abs(u - (low + high) / 2) > 1.5 * (high - low)
    is_absurd[::2, 2] = False
    is_absurd[:, 0] = np.isfinite(low)
    return team.metric.whiten(np.where(is_absurd, prior[:, None], u).reshape(-1, d))
