"""What the search for modes makes of its peaks: which matter, and where the chains should start."""

from typing import NamedTuple

import numpy as np

from instan.compiler.ir.subset import Array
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
from instan.inference.run import Modes
from instan.inference.team import Team
from instan.inference.warmup.start import LARGEST_HESSIAN
from instan.statistics.causes import NOTABLE

_NEGLIGIBLE = 20.0  # a deficit in a peak's rough log mass, beyond what its error explains
_LIGHTEST = 1e-5  # a smaller share of the mass cannot move an estimate
_LARGEST = 1000  # dimensions, beyond which a climb seldom ends within its allowance
# There is room to weigh so many modes, and between these limits so many modes times dimensions.
_FEWEST_MODES, _MOST_MODES, _MOST_COORDINATES = 4, 24, 600
_IMPASSABLE = 100.0  # a valley this deep on the straight way leaves no chain a way round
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

    @property
    def is_split(self) -> bool:
        """Whether chains will spend so much time in other modes that coordinates must suit all."""
        return self.is_free and self.gaussians is not None and self.modes.weights[1:].sum() > 1e-3


def survey(team: Team, metric: Metric, u: Array, is_free: bool) -> tuple[Survey, Array | None]:
    """Search from chains that have a unit metric, stand at `u`, and have found a first `metric`.

    If they are free to move and some should, the places that they should move to are returned too.
    """
    unit, own = team.metric, np.vstack([np.zeros(team.dimension), metric.whiten(u)])
    team.install(team.maps, metric)
    heights, _, q = probe(team, own)
    found, homes, is_elsewhere = Survey(), own[:1], np.zeros(len(u), bool)
    if team.dimension <= _LARGEST:
        peaks, ends = search(team, own, q[1], heights[0])
        kept = [] if is_free else ends[1:][ends[1:] != NOWHERE].tolist()
        found, rows = _judge(team, peaks, _admit_centre(peaks, ends[0], q[0]), kept)
        rows = np.resize(rows, len(u))
        homes = peaks.centres[rows]
        # A chain that has found no peak may be in a funnel, with all the mass.
        is_elsewhere = (ends[1:] != rows) & (ends[1:] != NOWHERE)
    is_stranded = heights[1:] < probe(team, homes)[0] - _NEGLIGIBLE - 2 * team.dimension
    team.move_to(team.maps, unit, u)
    astray = (is_elsewhere | is_stranded)[:, None] & is_free
    better = np.where(astray, metric.colour(homes), u) if astray.any() else None
    return found._replace(is_free=is_free), better


def _judge(team: Team, peaks: Peaks, needed: list[int], kept: list[int]) -> tuple[Survey, Array]:
    """What the peaks come to, and those for the chains to start at.

    Those that are `needed` are weighed in any case, as are those at which chains must be `kept`.
    """
    rows = _likely(peaks, needed + kept)
    if len(rows) == 1:
        return Survey(), rows
    candidates = _candidates(team, peaks, rows, needed, kept)
    if team.dimension <= LARGEST_HESSIAN:
        return _weigh(team, peaks, candidates)
    return _weigh_roughly(team, peaks, candidates, kept)


def _admit_centre(peaks: Peaks, above: int, q: Array) -> list[int]:
    """See that the mass about the metric's centre is weighed, and return the row that holds it.

    The peak `above` the centre stands for it. A funnel has none, so the centre is listed itself.
    """
    is_sound = peaks.hits[: peaks.count] >= OFTEN
    if (is_sound & (peaks.masses[: peaks.count] > peaks.floor - _ALIKE)).any():
        return []
    if above != NOWHERE and is_sound[above]:
        peaks.masses[above] = peaks.floor
        return [above]
    k = min(peaks.count, len(peaks.hits) - 1)
    peaks.hits[k], peaks.count = OFTEN, k + 1
    peaks.centres[k], peaks.q[k], peaks.widths[k] = 0.0, q, 1.0
    peaks.heights[k] = peaks.masses[k] = peaks.floor
    return [k]


def _deficits(peaks: Peaks, rows: Array) -> Array:
    """How far each falls short of the best in both height and mass, since widths are noisy."""
    best = rows[peaks.masses[rows].argmax()]
    return np.minimum(
        peaks.masses[best] - peaks.masses[rows], peaks.heights[best] - peaks.heights[rows]
    )


def _likely(peaks: Peaks, needed: list[int]) -> Array:
    """The peaks that may hold mass or are needed, by falling rough mass."""
    masses = peaks.masses[: peaks.count]
    is_likely = _deficits(peaks, np.arange(peaks.count)) < _NEGLIGIBLE + 3 * peaks.q.shape[1] ** 0.5
    is_likely[needed] = True
    rows = np.argsort(-masses)
    return rows[is_likely[rows]]


class _Candidates(NamedTuple):
    """The peaks that are to be weighed, by falling rough mass, but the rare ones last."""

    rows: Array  # all of one labelling
    labellings: list[Array]  # of each, itself among them
    is_doubtful: Array  # whether there may be more like it
    sds: Array  # of every peak, in Stan's coordinates

    def swapped(self, peaks: Peaks, k: int) -> Array:
        return labels.swapped(peaks.q[self.labellings[k]], self.sds[self.labellings[k]])


def _candidates(
    team: Team, peaks: Peaks, rows: Array, needed: list[int], kept: list[int]
) -> _Candidates:
    sds = np.zeros(peaks.q.shape)
    sds[rows] = team.metric.sds(peaks.widths[rows])
    alike = [[k] for k in range(len(rows))]
    if team.density.is_mixture:
        facts = peaks.q[rows], sds[rows], peaks.heights[rows], team.density.bounds
        alike = labels.labellings(*facts, lambda q: _model_density(team, q))
    room = int(np.clip(_MOST_COORDINATES // team.dimension, _FEWEST_MODES, _MOST_MODES))
    groups = [rows[each] for each in alike]
    groups = [
        each for k, each in enumerate(groups) if k < room or np.isin(each, needed + kept).any()
    ]
    # If the last that there was room for hold mass, so may those that were left out.
    is_doubtful = (np.arange(len(groups)) >= 0.75 * room) & (len(alike) > room)
    is_rare = np.array([peaks.hits[each].sum() < OFTEN for each in groups])
    # A rare peak may be a stray end of a climb, and is then to count as a bump on a sound one.
    order = np.argsort(is_rare, kind="stable")
    groups, is_doubtful = [groups[k] for k in order], (is_doubtful | is_rare)[order]
    return _Candidates(_one_labelling(peaks.q, sds, groups, kept), groups, is_doubtful, sds)


def _weigh(team: Team, peaks: Peaks, candidates: _Candidates) -> tuple[Survey, Array]:
    """What the candidates come to, and the peak of the heaviest."""
    rows, labellings, is_doubtful, _ = candidates
    order, modes, gaussians = weigh(team, peaks.centres[rows], peaks.widths[rows])
    modes = modes._replace(
        swapped=candidates.swapped(peaks, order[0]),
        is_complete=bool(modes.weights @ is_doubtful[order] < NOTABLE),
    )
    count = max(int(np.sum(modes.weights > _LIGHTEST)), 1)
    mirrors = [row for k in order[:count] for row in _near(team, peaks, rows[k], labellings[k])]
    gaussians = gaussians.at(np.arange(count))
    if mirrors:  # Gaussians about the peaks themselves are exact copies of one another
        every = [*rows[order[:count]], *mirrors]
        about_peaks = fit_gaussians(team, peaks.centres[every], peaks.widths[every])
        gaussians = in_stan_coordinates(team, about_peaks)
    return Survey(modes, gaussians, len(mirrors)), rows[order[:1]]


def _weigh_roughly(
    team: Team, peaks: Peaks, candidates: _Candidates, kept: list[int]
) -> tuple[Survey, Array]:
    """Where Hessians would be too large, heights and widths can only tell the best from the worst.

    The chains are to start at all that may be the best, so that R-hat shows if they are apart.
    """
    rows = candidates.rows
    rows = rows[more_than_bumps(team, peaks.centres[rows], (peaks.masses - peaks.heights)[rows])]
    modes = Modes(swapped=candidates.swapped(peaks, 0))
    if kept and _deficits(peaks, np.append(rows, kept))[len(rows) :].min() > 2 * _NEGLIGIBLE:
        weights = np.exp(peaks.masses[rows] - np.logaddexp.reduce(peaks.masses[rows]))
        modes = modes._replace(weights=weights, centres=peaks.q[rows], sds=candidates.sds[rows])
    return Survey(modes), rows[_deficits(peaks, rows) < _NEGLIGIBLE]


def _one_labelling(q: Array, sds: Array, groups: list[Array], kept: list[int]) -> Array:
    """A peak of each group: the nearest to a kept one, or else to the most ordered of the first."""
    anchor = kept[0] if kept else groups[0][labels.most_ordered(q[groups[0]], sds[groups[0]])]
    distances = (np.square((q[group] - q[anchor]) / sds[anchor]).sum(axis=1) for group in groups)
    return np.array([group[each.argmin()] for group, each in zip(groups, distances, strict=True)])


def _model_density(team: Team, q: Array) -> Array:
    before = team.maps, team.metric
    team.install(None, Metric.of_covariance(np.ones(team.dimension)))
    values = probe(team, q)[0]
    team.install(*before)
    return values


def _near(team: Team, peaks: Peaks, row: int, group: Array) -> list[int]:
    """The other labellings of a peak from which only a shallow valley parts it."""
    others = group[group != row]
    depths = peaks.heights[row] - floors(team, peaks.centres[row], peaks.centres[others])
    return others[np.argsort(depths)[: min(np.sum(depths < _IMPASSABLE), _MOST_MODES)]].tolist()
