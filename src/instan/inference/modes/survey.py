"""What the search for modes makes of its peaks: which matter, and where the chains should start."""

import numpy as np

from instan.inference.metric import Metric
from instan.inference.modes import labels
from instan.inference.modes.search import NOWHERE, OFTEN, Peaks, search
from instan.inference.modes.weights import (
    Gaussians,
    fit_gaussians,
    in_stan_coordinates,
    probe,
    weighted_draws,
)
from instan.inference.run import Modes
from instan.inference.start import LARGEST_HESSIAN
from instan.inference.team import Team
from instan.ir.subset import Array

_NEGLIGIBLE = 20.0  # a deficit in a peak's rough log mass, beyond what its error explains
_LIGHTEST = 1e-5  # a smaller share of the mass cannot move an estimate
_UNSURE = 1e-3  # of the mass, in modes like which the search may have missed more
_MOST_MODES, _MOST_COORDINATES = 24, 600  # that are weighed: modes, and modes times dimensions
_IMPASSABLE = 15.0  # the depth of a valley that no chain crosses


class Survey:
    """Made with chains that have a unit metric, stand at `u`, and have found a first `metric`.

    `gaussians` are in Stan's coordinates: one for each of `modes` that matters, and then one for
    each of `mirrors` other labellings, into which a chain could stray.
    """

    def __init__(self, team: Team, metric: Metric, u: Array) -> None:
        self.team, self.modes, self.mirrors = team, Modes(), 0
        self.gaussians = Gaussians(np.zeros(0), np.zeros(0))
        self.starts = u  # where the chains would be if all were at the heaviest mode
        if not 0 < team.dimension <= LARGEST_HESSIAN:
            return
        unit = team.metric
        team.install(team.maps, metric)
        own = metric.whiten(u)
        heights, _, q = probe(team, own)
        peaks, ends = search(team, own, q[0])
        if (ends == NOWHERE).any():
            self._add_centre(peaks)
        best = self._weigh(peaks, ends)
        # A chain that has found no peak may be in a funnel, with all the mass.
        lost = heights < peaks.heights[best] - _NEGLIGIBLE - 2 * team.dimension
        astray = np.where(ends == NOWHERE, lost, ends != best)
        if astray.any():
            self.starts = np.where(astray[:, None], metric.colour(peaks.centres[best]), u)
        team.move_to(team.maps, unit, u)

    def _add_centre(self, peaks: Peaks) -> None:
        """The metric's centre stands for mass that has no peak."""
        k, centre = min(peaks.count, len(peaks.hits) - 1), np.zeros(self.team.dimension)
        peaks.heights[k], _, peaks.q[k] = probe(self.team, centre)
        peaks.centres[k], peaks.widths[k], peaks.masses[k] = centre, 1, peaks.heights[k]
        peaks.hits[k], peaks.count = OFTEN, k + 1

    def _weigh(self, peaks: Peaks, ends: Array) -> int:
        """Describe the modes, and return the peak of the heaviest."""
        team, d, masses = self.team, self.team.dimension, peaks.masses[: peaks.count]
        rows = np.argsort(-masses)
        is_likely = masses[rows] > masses[rows[0]] - _NEGLIGIBLE - 3 * d**0.5
        rows = rows[is_likely | (rows[:, None] == ends).any(axis=1)]
        if len(rows) == 1 and peaks.hits[rows[0]] >= OFTEN:
            return int(rows[0])

        sds = np.zeros_like(peaks.q)
        sds[rows] = np.sqrt(peaks.widths[rows] ** 2 @ team.metric.factor**2)
        found = labels.labellings(
            peaks.q[rows], sds[rows], peaks.heights[rows], team.density.bounds
        )
        groups = [rows[group] for group in found]
        # Room is kept for the chains' own peaks, so that a verdict can tell where they are.
        room = min(_MOST_MODES, _MOST_COORDINATES // d)
        left_out = [masses[group[0]] for group in groups[room:]]
        groups = groups[:room] + [group for group in groups[room:] if np.isin(group, ends).any()]
        chosen = _one_labelling(peaks.q, sds, groups)
        gaussians = fit_gaussians(team, peaks.centres[chosen], peaks.widths[chosen])
        apart = _apart(gaussians, peaks.heights[chosen])
        groups, chosen, gaussians = [groups[k] for k in apart], chosen[apart], gaussians.at(apart)

        in_q = in_stan_coordinates(team, gaussians)
        modes = Modes(centres=in_q.centres, sds=np.linalg.norm(in_q.roots, axis=1))
        q, shares = weighted_draws(team, gaussians)
        weights = np.bincount(modes.nearest(q), shares, len(chosen))
        order = np.argsort(-np.nan_to_num(weights), kind="stable")
        heaviest, matter = groups[order[0]], order[: max(np.sum(weights > _LIGHTEST), 1)]
        rare = np.array([peaks.hits[group].sum() < OFTEN for group in groups])
        unsure = weights[rare].sum() + np.exp(np.subtract(left_out, masses[rows[0]])).sum()
        self.modes = Modes(
            weights=weights[order],
            centres=modes.centres[order],
            sds=modes.sds[order],
            swapped=labels.swapped(peaks.q[heaviest], sds[heaviest]),
            is_complete=bool(unsure < _UNSURE),
        )
        mirrors = [row for k in matter for row in self._within_reach(peaks, chosen[k], groups[k])]
        self.gaussians, self.mirrors = in_q.at(matter), len(mirrors)
        if mirrors:
            more = fit_gaussians(team, peaks.centres[mirrors], peaks.widths[mirrors])
            parts = zip(self.gaussians, in_stan_coordinates(team, more), strict=True)
            self.gaussians = Gaussians(*map(np.concatenate, parts))
        return int(chosen[order[0]])

    def _within_reach(self, peaks: Peaks, row: int, group: Array) -> list[int]:
        """The other labellings of a peak from which only a shallow valley parts it."""
        others, start = group[group != row], peaks.centres[row]
        if not len(others):
            return []
        lines = start + np.linspace(0.1, 0.9, 9)[:, None, None] * (peaks.centres[others] - start)
        depths = peaks.heights[row] - probe(self.team, lines)[0].min(axis=0)
        return others[np.argsort(depths)[: min(np.sum(depths < _IMPASSABLE), _MOST_MODES)]].tolist()


def _one_labelling(q: Array, sds: Array, groups: list[Array]) -> Array:
    """A peak of each group: the most ordered of the first, and of the others the nearest to it."""
    first = groups[0][labels.most_ordered(q[groups[0]], sds[groups[0]])]
    distances = (np.square((q[group] - q[first]) / sds[first]).sum(axis=1) for group in groups)
    return np.array([group[each.argmin()] for group, each in zip(groups, distances, strict=True)])


def _apart(gaussians: Gaussians, heights: Array) -> list[int]:
    """Those that are more than a bump in the bulk of an earlier one."""
    distances, kept = gaussians.distances(gaussians.centres), list[int]()
    for k in range(len(heights)):
        if not any(distances[j, k] < 4 and abs(heights[j] - heights[k]) < 2 for j in kept):
            kept.append(k)
    return kept
