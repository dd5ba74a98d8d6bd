"""What the search for modes makes of its peaks: which matter, and where the chains should start."""

from typing import NamedTuple

import numpy as np

from instan.inference.metric import Metric
from instan.inference.modes import labels
from instan.inference.modes.search import NOWHERE, OFTEN, Peaks, search
from instan.inference.modes.weights import (
    Gaussians,
    fit_gaussians,
    floors,
    in_stan_coordinates,
    more_than_bumps,
    probe,
    weigh,
)
from instan.inference.run import NOTABLE, Modes
from instan.inference.start import LARGEST_HESSIAN
from instan.inference.team import Team
from instan.ir.subset import Array

_NEGLIGIBLE = 20.0  # a deficit in a peak's rough log mass, beyond what its error explains
_LIGHTEST = 1e-5  # a smaller share of the mass cannot move an estimate
_LARGEST = 1000  # dimensions, beyond which a climb seldom ends within its allowance
# There is room to weigh so many modes, and between these limits so many modes times dimensions.
_FEWEST_MODES, _MOST_MODES, _MOST_COORDINATES = 4, 24, 600
_IMPASSABLE = 15.0  # the depth of a valley that no chain crosses
_ALIKE = 2.0  # a difference in rough log mass that says nothing


class Survey(NamedTuple):
    """`gaussians` are in Stan's coordinates, and absent if there was nothing to weigh closely.

    There is one for each of the modes that matter, and then one for each of so many `mirrors`:
    other labellings, into which a chain could stray.
    """

    modes: Modes = Modes()
    gaussians: Gaussians | None = None
    mirrors: int = 0
    is_free: bool = True  # false if the user chose where the chains start


def survey(team: Team, metric: Metric, u: Array, is_free: bool) -> tuple[Survey, Array | None]:
    """Search from chains that have a unit metric, stand at `u`, and have found a first `metric`.

    If they are free to move and some should, the places that they should move to are returned too.
    """
    if not 0 < team.dimension <= _LARGEST:
        return Survey(), None
    unit, own = team.metric, np.vstack([np.zeros(team.dimension), metric.whiten(u)])
    team.install(team.maps, metric)
    heights, _, q = probe(team, own)
    peaks, ends = search(team, own, q[1], heights[0])
    needed = _admit_centre(peaks, ends[0], q[0])
    if not is_free:  # a verdict has to tell where the chains are
        needed += ends[ends != NOWHERE].tolist()
    rows = _likely(peaks, needed)
    found, best = (Survey(), rows[0]) if len(rows) == 1 else _weigh(team, peaks, rows, needed)
    team.move_to(team.maps, unit, u)
    if not is_free:
        return found._replace(is_free=False), None
    # A chain that has found no peak may be in a funnel, with all the mass.
    is_lost = heights < peaks.heights[best] - _NEGLIGIBLE - 2 * team.dimension
    astray = np.where(ends == NOWHERE, is_lost, ends != best)[1:, None]
    return found, np.where(astray, metric.colour(peaks.centres[best]), u) if astray.any() else None


def _admit_centre(peaks: Peaks, above: int, q: Array) -> list[int]:
    """List the metric's centre among the peaks, unless one that was found often can stand for it.

    A funnel's mass has no peak, or lies far from the one `above` it, whose place the centre takes.
    """
    is_sound = peaks.hits[: peaks.count] >= OFTEN
    if (is_sound & (peaks.masses[: peaks.count] > peaks.floor - _ALIKE)).any():
        return []
    k = above
    if above == NOWHERE or not is_sound[above]:
        k = min(peaks.count, len(peaks.hits) - 1)
        peaks.hits[k], peaks.count = OFTEN, k + 1
    peaks.centres[k], peaks.q[k], peaks.widths[k] = 0.0, q, 1.0
    peaks.heights[k] = peaks.masses[k] = peaks.floor
    return [k]


def _likely(peaks: Peaks, needed: list[int]) -> Array:
    """The peaks that may hold mass or are needed, by falling rough mass."""
    masses = peaks.masses[: peaks.count]
    is_likely = masses > masses.max() - _NEGLIGIBLE - 3 * peaks.q.shape[1] ** 0.5
    is_likely[needed] = True
    rows = np.argsort(-masses)
    return rows[is_likely[rows]]


def _weigh(team: Team, peaks: Peaks, rows: Array, needed: list[int]) -> tuple[Survey, int]:
    """What these peaks come to, and that of the heaviest mode."""
    sds = np.zeros(peaks.q.shape)
    sds[rows] = team.metric.sds(peaks.widths[rows])
    alike = labels.labellings(peaks.q[rows], sds[rows], peaks.heights[rows], team.density.bounds)
    room = int(np.clip(_MOST_COORDINATES // team.dimension, _FEWEST_MODES, _MOST_MODES))
    groups = [rows[each] for each in alike]
    groups = [each for k, each in enumerate(groups) if k < room or np.isin(each, needed).any()]
    # If the last that there was room for hold mass, so may those that were left out.
    is_doubtful = (np.arange(len(groups)) >= 0.75 * room) & (len(alike) > room)
    is_doubtful |= [peaks.hits[each].sum() < OFTEN for each in groups]

    chosen = _one_labelling(peaks.q, sds, groups)
    if team.dimension <= LARGEST_HESSIAN:
        apart, modes, gaussians = weigh(team, peaks.centres[chosen], peaks.widths[chosen])
    else:
        apart, modes, gaussians = *_weigh_roughly(team, peaks, chosen, sds), None
    order = np.argsort(-modes.weights, kind="stable")
    heaviest = apart[order[0]]
    modes = Modes(
        weights=modes.weights[order],
        centres=modes.centres[order],
        sds=modes.sds[order],
        swapped=labels.swapped(peaks.q[groups[heaviest]], sds[groups[heaviest]]),
        is_complete=bool(modes.weights @ is_doubtful[apart] < NOTABLE),
    )
    if gaussians is None:
        return Survey(modes), int(chosen[heaviest])
    matter = order[: max(np.count_nonzero(modes.weights > _LIGHTEST), 1)]
    mirrors = [row for k in apart[matter] for row in _near(team, peaks, chosen[k], groups[k])]
    others = fit_gaussians(team, peaks.centres[mirrors], peaks.widths[mirrors])
    gaussians = gaussians.at(matter).joined(in_stan_coordinates(team, others))
    return Survey(modes, gaussians, len(mirrors)), int(chosen[heaviest])


def _weigh_roughly(team: Team, peaks: Peaks, rows: Array, sds: Array) -> tuple[Array, Modes]:
    """By heights and widths alone, where Hessians would be too large."""
    apart = more_than_bumps(team, peaks.centres[rows], (peaks.masses - peaks.heights)[rows])
    rows = rows[apart]
    weights = np.exp(peaks.masses[rows] - peaks.masses[rows].max())
    return apart, Modes(weights / weights.sum(), peaks.q[rows], sds[rows])


def _one_labelling(q: Array, sds: Array, groups: list[Array]) -> Array:
    """A peak of each group: the most ordered of the first, and of the others the nearest to it."""
    first = groups[0][labels.most_ordered(q[groups[0]], sds[groups[0]])]
    distances = (np.square((q[group] - q[first]) / sds[first]).sum(axis=1) for group in groups)
    return np.array([group[each.argmin()] for group, each in zip(groups, distances, strict=True)])


def _near(team: Team, peaks: Peaks, row: int, group: Array) -> list[int]:
    """The other labellings of a peak from which only a shallow valley parts it."""
    others = group[group != row]
    depths = peaks.heights[row] - floors(team, peaks.centres[row], peaks.centres[others])
    return others[np.argsort(depths)[: min(np.sum(depths < _IMPASSABLE), _MOST_MODES)]].tolist()
