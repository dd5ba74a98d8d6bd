"""Finding random walks and autoregressions among a model's coordinates, and fitting their map."""

from collections.abc import Callable

import numpy as np

from instan.compiler.density import HALF_LINE, INTERVAL
from instan.compiler.ir.subset import Array
from instan.inference.maps.learning import gaussian_likelihoods
from instan.inference.maps.stages import Maps, new_work
from instan.inference.maps.walk_map import standardise_rows
from instan.inference.team import Team

_MOST_SCALES = 16  # that are tried as the scale of the observations
_NUDGE = 0.1

Describe = Callable[[Array], Array]  # gives the locations, scales and multipliers at each row


def find_parents(describe: Describe, q: Array, links: Array) -> Array | None:
    """The parents of `links`, if each one's location is linear in at most one earlier link."""
    numbers = np.arange(1, len(links) + 1)
    bits = 1 << np.arange(len(links).bit_length())
    # Row b has a NaN in the links whose number has bit b, so the NaNs spell out the parent's.
    rows = np.tile(q, (len(bits), 1))
    rows[:, links] = np.where(numbers & bits[:, None], np.nan, q[links])
    location, scale, _ = describe(rows)[:, :, links]
    parents = bits @ np.isnan(location)
    if not parents.any() or (parents >= numbers).any() or np.isnan(scale).any():
        return None
    rows = np.tile(q, (3, 1))
    rows[:, links] = values = np.array([0 * numbers, 0 * numbers + 1, 3 * np.sin(numbers)])
    low, high, found = describe(rows)[0][:, links]
    expected = low + (high - low) * np.r_[0, values[2]][parents]
    return parents if np.allclose(found, expected) else None


def noise_powers(
    team: Team, own: Array, force_at: Callable[[Array, Array], Array], q: Array
) -> tuple[Array, Array]:
    """The parameters of which the likelihood's whole gradient in `own` is a power, and the powers.

    `force_at` gives that gradient from rows of points and the model's gradients.
    """
    bounded = np.isin(team.density.bounds, (HALF_LINE, INTERVAL))
    bounded[own] = False
    scales, owners = np.flatnonzero(bounded), team.density.owners
    scales = scales[np.argsort(np.bincount(owners)[owners[scales]], kind="stable")[:_MOST_SCALES]]
    rows = np.tile(q, (len(scales) + 1, 1))
    rows[1 + np.arange(len(scales)), scales] += _NUDGE
    force = force_at(rows, team.evaluate_under(None, rows)[1])
    ratios = force[1:] @ force[0] / (force[0] @ force[0])
    changes = np.linalg.norm(force[1:] - force[0], axis=1)
    misses = np.linalg.norm(force[1:] - np.outer(ratios, force[0]), axis=1)
    powers = np.log(ratios) / _NUDGE
    chosen = (misses < 0.1 * changes) & (np.abs(powers) > 0.5) & (np.abs(powers) < 2.5)
    return scales[chosen], powers[chosen]


class Walks:
    """Links, and the `drivers` with which their likelihood may shift."""

    def __init__(
        self, team: Team, describe: Describe, links: Array, parents: Array, drivers: Array
    ) -> None:
        self.team, self.describe = team, describe
        self.links, self.parents, self.drivers = links, parents, drivers

    def loose(self, maps: Maps, q: Array) -> Array:
        """Bind a nearly non-centred map, which yet holds an explosive start. Returns each u."""
        precision = np.median(self.describe(q)[1][:, self.links], axis=0) ** -2 / len(self.links)
        evidence = np.array([precision, 0 * precision])
        return self._bind(maps, q, np.zeros(0, int), np.zeros(0), evidence)

    def fit(self, maps: Maps, q: Array, gradients: Array, n: int) -> Array:
        """Bind the map that the first `n` rows suggest, and return the u of every row."""
        scales, powers = noise_powers(self.team, self.links, self._force, q[n - 1])
        drivers = self.drivers[: max(n // 3 - 4, 0)]
        inputs = np.r_[drivers, scales]
        powers = np.r_[np.zeros(len(drivers)), powers]
        middle = q[:n, inputs].mean(axis=0)
        offsets = q[:n, inputs] - middle
        force = self._force(q[:n], gradients[:n]) * np.exp(-offsets @ powers)[:, None]
        features = np.c_[np.ones(n), offsets[:, : len(drivers)]]
        values = q[:n, self.links]
        precision, pulls = gaussian_likelihoods(force, values, features, np.ones_like(force))
        pulls[0] -= middle[: len(drivers)] @ pulls[1:]
        evidence = np.r_[precision[None], pulls, np.zeros((len(scales), len(self.links)))]
        return self._bind(maps, q, inputs, powers, evidence * np.exp(-middle @ powers))

    def _bind(self, maps: Maps, q: Array, inputs: Array, powers: Array, evidence: Array) -> Array:
        maps.update(
            links=self.links, parents=self.parents, inputs=inputs, powers=powers, evidence=evidence
        )
        u = q.copy()
        self.team.call(standardise_rows, maps.walk, u, new_work(q.shape[1], maps))
        return u

    def _force(self, q: Array, gradients: Array) -> Array:
        """The links' gradients, less those of normal priors."""
        links, ends = self.links, np.array([q, q])
        ends[0][:, links], ends[1][:, links] = 0.0, 1.0
        low, high = (self.describe(end)[0][:, links] for end in ends)
        location, scale, _ = self.describe(q)[:, :, links]
        strain = (q[:, links] - location) / scale**2
        passed = [np.bincount(self.parents, row, len(links) + 1) for row in strain * (high - low)]
        return gradients[:, links] + strain - np.array(passed)[:, 1:]
