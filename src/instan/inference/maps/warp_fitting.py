"""Fitting the warp: the conditional Gaussian of most coordinates, as a function of a few.

It needs nothing from the compiler, so it serves where the other maps cannot, as for a latent
Gaussian process. The conditional precision and mean come from Hessians of the density.
"""

import numpy as np

from instan.compiler.density import UNBOUNDED
from instan.compiler.ir.subset import Array
from instan.inference.maps.learning import Points
from instan.inference.maps.stages import Maps
from instan.inference.maps.warp_map import SATURATION, Warp
from instan.inference.metric import squares
from instan.inference.polynomials import monomials
from instan.inference.team import Team

_HESSIANS = 60
_DEGREES = {1: 4, 2: 4, 3: 3}  # by the number of given coordinates
_RINGS = (2.5, 3.3, 4.0)  # in sds


def _choose_given(u: Array, gradients: Array, bounds: Array) -> Array:
    """The coordinates whose gradients are farthest from linear. Scales, as a rule, are bounded."""
    x, g = u - u.mean(axis=0), gradients - gradients.mean(axis=0)
    spread = squares(x)
    x /= np.sqrt(spread)
    bent = squares(g - x @ np.linalg.lstsq(x, g, rcond=1e-10)[0]) * spread
    bounded = np.flatnonzero(bounds != UNBOUNDED)
    if len(bounded) == 0:
        return np.array([bent.argmax()])
    return bounded[np.argsort(-bent[bounded])][: min(max(_DEGREES), len(bounds) // 2)]


class _Warp:
    """The warp in NumPy, as it is being fitted."""

    def __init__(self, u: Array, given: Array) -> None:
        self.given, self.warped = given, np.delete(np.arange(u.shape[1]), given)
        self.standard = np.array([u[:, given].mean(axis=0), u[:, given].std(axis=0)])
        self.reach = 8 * u[:, self.warped].std(axis=0)
        self.terms = monomials(len(given), _DEGREES[len(given)])
        self.above = np.triu_indices(len(self.warped), 1)
        self.table = np.empty(0)

    def features(self, u: Array) -> Array:
        inputs = (u[:, self.given] - self.standard[0]) / self.standard[1]
        inputs /= np.sqrt(1 + (inputs / SATURATION) ** 2)
        features = np.ones((len(u), len(self.terms) + 1))
        for k, (parent, j) in enumerate(self.terms):
            features[:, k + 1] = features[:, parent] * inputs[:, j]
        return features

    def at(self, u: Array) -> tuple[Array, Array]:
        """For each row, the conditional mean and the upper Cholesky factor of the precision."""
        count, fitted = len(self.warped), self.features(u) @ self.table
        root = np.tile(np.eye(count), (len(u), 1, 1))
        root[:, *self.above] = fitted[:, 2 * count :]
        return fitted[:, :count], root * np.exp(-fitted[:, count : 2 * count, None])

    def standardised(self, u: Array) -> Array:
        mean, root = self.at(u)
        new = u.copy()
        new[:, self.warped] = np.einsum("nij,nj->ni", root, u[:, self.warped] - mean)
        return new

    def fit(self, u: Array, gradients: Array, hessians: Array) -> None:
        newton = np.linalg.solve(hessians, gradients[:, :, None])[:, :, 0]
        # Where the density is all but flat, a Newton step says nothing of the mean.
        near = (np.abs(newton) < self.reach).all(axis=1)
        u, newton, lower = u[near], newton[near], np.linalg.cholesky(hessians[near])
        diagonal = np.einsum("nii->ni", lower)
        upper = (lower / diagonal[:, None])[:, self.above[1], self.above[0]]
        targets = np.concatenate([u[:, self.warped] + newton, -np.log(diagonal), upper], axis=1)
        features = self.features(u)
        ridge = np.diag([0.0] + [0.01] * len(self.terms))
        self.table = np.linalg.solve(features.T @ features + ridge, features.T @ targets)


def _curvatures(
    team: Team, maps: Maps | None, u: Array, warped: Array, steps: Array
) -> tuple[Array, ...]:
    """The rows where the density is concave in `warped`, and its gradients and Hessians there."""
    gradients, hessians = team.hessians(maps, u, warped, steps)
    concave = np.linalg.eigvalsh(hessians * np.outer(steps, steps))[:, 0] > 1e-15
    return u[concave], gradients[concave], hessians[concave]


def add_warp(team: Team, points: Points) -> Points | None:
    """Put a warp in front of the maps."""
    maps, u, gradients = points
    warp = _Warp(u, _choose_given(u, gradients, team.density.bounds))
    given, warped = warp.given, warp.warped
    steps = 1e-3 / gradients[:, warped].std(axis=0)
    rows = u[:: max(len(u) // _HESSIANS, 1)]
    found = _curvatures(team, maps, rows, warped, steps)
    if len(found[0]) < max(0.8 * len(rows), 2 * len(warp.terms)):
        return None
    warp.fit(*found)
    # Chains stick in tails that warm-up has not seen, so the fit is carried out ring by ring.
    y = rows[:, given] - warp.standard[0]
    y /= np.sqrt(np.einsum("ij,ji->i", y, np.linalg.pinv(y.T @ y / len(y)) @ y.T))[:, None]
    for number, radius in enumerate(_RINGS):
        wider = rows[number % 2 :: 2].copy()
        wider[:, given] = warp.standard[0] + radius * y[number % 2 :: 2]
        wider[:, warped] = warp.at(wider)[0]
        more = _curvatures(team, maps, wider, warped, steps)
        found = tuple(np.concatenate(pair) for pair in zip(found, more, strict=True))
        warp.fit(*found)

    coefficients = {name: getattr(warp, name) for name in ("warped", "given", "standard", "terms")}
    stage, new = Warp(team.density, warp=warp.table, **coefficients), warp.standardised(u)
    return Points(Maps(maps, stage), new, team.pulled_back(Maps(None, stage), new, gradients))
