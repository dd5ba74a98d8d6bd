"""Fitting the block map: its likelihood's curvature is the mean of a few Hessians."""

from collections.abc import Callable

import numpy as np

from instan.compiler.density import HALF_LINE, INTERVAL
from instan.compiler.ir.subset import Array
from instan.inference.maps.block_map import Block, block_cost, standardise_rows
from instan.inference.maps.learning import FARTHEST_PEAK, Points
from instan.inference.maps.stages import Maps, new_work
from instan.inference.team import Team

_HESSIANS = 8
_NEAR = 1e-5  # in conditional sds, for differences of gradients
_FAINT = 1e-7  # a likelihood's curvature, against the prior's, that rounding leaves no trace of
_MOST_SCALES = 16  # that are tried as the scale of the observations
_NUDGE = 0.1
Describe = Callable[[Array], Array]  # gives the locations, scales and multipliers at each row


def _noise_powers(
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


class Blocks:
    """The `members` of the block, of which those that are `sited` have a prior that varies."""

    def __init__(self, team: Team, describe: Describe, members: Array, sited: Array) -> None:
        self.team, self.describe = team, describe
        self.members, self.sited = members, sited

    @property
    def cost(self) -> float:
        return block_cost(len(self.members))

    def fit(self, q: Array, gradients: Array, n: int) -> Points:
        """Draws and the model's gradients, under the map that the first `n` of them suggest."""
        members, used = self.members, q[:n]
        noises, exponents = _noise_powers(self.team, members, self._sited_force, used[-1])
        middle = used[:, noises].mean(axis=0)
        weights = np.exp((middle - used[:, noises]) @ exponents)
        chosen = np.linspace(0, n - 1, _HESSIANS).astype(int)
        steps = _NEAR / gradients[:n, members].std(axis=0)
        curvature = self._curvature(used[chosen], weights[chosen], steps)

        _, scale, multiplier = self.describe(used)[:, :, members]
        felt = (scale * multiplier) ** 2 * curvature.diagonal() > _FAINT**2
        felt |= ~self.sited
        force = self._force(used, gradients[:n]) * weights[:, None] / multiplier
        force = np.where(felt, force, 0.0).sum(axis=0) / np.maximum(felt.sum(axis=0), 1)
        unit = np.sqrt(np.abs(curvature.diagonal()) + force**2 + 1e-200)
        values, vectors = np.linalg.eigh(curvature / np.outer(unit, unit))
        values = np.maximum(values, (force / unit @ vectors / FARTHEST_PEAK) ** 2 + 1e-12)
        curvature = (vectors * values) @ vectors.T * np.outer(unit, unit)
        force += curvature @ (multiplier * used[:, members]).mean(axis=0)

        weight = np.exp(-middle @ exponents)
        block = Block(
            self.team.density,
            members=members,
            sited=self.sited.astype(float),
            noises=noises,
            exponents=exponents,
            force=force * weight,
            curvature=(curvature + curvature.T) * (weight / 2),
        )
        maps, u = Maps(None, block), q.copy()
        self.team.call(standardise_rows, block, u, new_work(q.shape[1], maps))
        return Points(maps, u, self.team.pulled_back(maps, u, gradients))

    def _force(self, q: Array, gradients: Array) -> Array:
        """The members' gradients, less those of the sites' priors if they are normal."""
        location, scale, _ = self.describe(q)[:, :, self.members]
        return gradients[:, self.members] + self.sited * (q[:, self.members] - location) / scale**2

    def _sited_force(self, q: Array, gradients: Array) -> Array:
        multiplier = self.describe(q)[2][:, self.members]
        return (self._force(q, gradients) / multiplier)[:, self.sited]

    def _curvature(self, q: Array, weights: Array, steps: Array) -> Array:
        """The likelihood's negative Hessian in the effects, averaged over the rows."""
        _, scale, multiplier = self.describe(q)[:, :, self.members]
        hessians = self.team.hessians(None, q, self.members, steps)[1]
        diagonal = np.einsum("nii->ni", hessians)
        diagonal -= self.sited / scale**2
        felt = np.abs(diagonal) > _FAINT * self.sited / scale**2
        shares = weights[:, None] / np.maximum(felt.sum(axis=0), 1)
        factors = np.where(felt, np.sqrt(shares) / multiplier, 0.0)
        return np.einsum("nij,ni,nj->ij", hessians, factors, factors)
