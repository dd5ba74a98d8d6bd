"""Warm-up: chains run in windows, and between windows their pooled points refit what they share."""

import itertools
import math
import os

import numpy as np

from instan.errors import SamplingError
from instan.inference import start
from instan.inference.blas import one_thread
from instan.inference.coordinates import learned, whitened
from instan.inference.learning import centred
from instan.inference.metric import Metric, most_rank, squares
from instan.inference.nuts import DIVERGENT, Stretch, advance
from instan.inference.run import Adaptation
from instan.inference.settings import Settings
from instan.inference.sites import Hierarchy
from instan.inference.team import Team
from instan.ir.subset import Array

TARGET = 0.8
_CAUTIOUS_TARGETS = (0.9, 0.95, 0.99)
_JITTER = 0.1
_FIRST_WINDOW = 12
_LEAST = 75
_FEWEST_POINTS = 10
_HALVINGS = 4
_LAST_WINDOW = 25
_LONGEST = 1000
_EARLY_DEPTH = 6
_MOST_POINTS = 160  # that a chain gives to one fit


class Warmup:
    def __init__(self, team: Team, settings: Settings) -> None:
        self.team, self.settings = team, settings
        self.kind = settings.metric if isinstance(settings.metric, str) else "given"
        self.fits = self.kind not in ("given", "unit_e") and team.dimension > 0
        self.learns = self.fits and settings.reparameterize and settings.step_size is None
        self.hierarchy: Hierarchy | None = None
        self.target = settings.adapt_delta or TARGET
        self.done = 0
        self.saved: list[Stretch] = []
        self.recent: list[Stretch] = []  # the last two windows, thinned
        self.guess = max(team.dimension, 1) ** -0.25  # the step that the metric suggests
        self.pooled_step = self.guess
        self.ideal_step = 1.4 * self.guess
        self.scales: Array | None = None
        self.steady = False

    def run(self) -> Adaptation:
        with one_thread(self.team.dimension):
            self._begin()
        if self.settings.iter_warmup is None:
            self._run_until_settled()
        else:
            self._run_exactly(self.settings.iter_warmup)
        self._freeze()
        return self._choices()

    def _begin(self) -> None:
        team, settings = self.team, self.settings
        given = settings.starts(team.dimension)
        u = start.scatter(team, given, settings.init_radius)
        maps, metric = None, team.metric
        if self.learns and team.density.sites is not None:
            hierarchy = Hierarchy(team, u[0])
            if hierarchy.members:
                # A centred start would miss a funnel's neck, and learn nothing of it.
                self.hierarchy = hierarchy
                maps, u = hierarchy.non_centred(u)
                team.move_to(maps, metric, u)
        if team.dimension > 0:
            unset = np.isnan(given)
            climbs = 0 if settings.iter_warmup == 0 and not unset.any() else start.CLIMBS
            radii = settings.init_radius * unset.all(axis=1)
            found, u = start.approach(team, self.kind, climbs, radii)
            metric = found if self.fits else metric
        if self.kind == "given":
            metric = _given_metric(np.asarray(settings.metric, float), team.dimension)
        team.move_to(maps, metric, u)
        self._set_step(self.guess)

    def _run_exactly(self, total: int) -> None:
        self.team.phase = ("warm-up", 0, total)
        end, barriers = total - min(total // 4, 100), []
        while self.fits and end >= 10 and total >= 20:
            barriers.insert(0, end)
            end = int(end / 2.2)
        for barrier in barriers:
            self._window(barrier - self.done, early=barrier <= min(total // 2, 40))
            self._refit()
        if total > 0:
            self._window(total - self.done)

    def _run_until_settled(self) -> None:
        if not self.fits:
            self._window(_LEAST + _LAST_WINDOW)
            return
        least = int(
            _LEAST * max(1, math.log10(self.team.dimension) - 0.5) ** float(os.environ.get("LP", 1))
        )
        self.team.phase = ("warm-up", 0, least + _LAST_WINDOW)
        self._window(_FIRST_WINDOW, early=True)
        # A refit can cost more than a window, so a start that serves well is kept for a while.
        while self.done < least:
            smooth = self.pooled_step > 0.7 * self.ideal_step and self.team.maps is None
            if not smooth:
                self._refit()
            count = least - self.done
            if not smooth and 4 * self.done < least:
                count = 2 * self.done
            self._window(count, early=self.done + count < _LEAST)
        count = _LAST_WINDOW
        for failures in itertools.count():
            self._refit()
            self._window(count)
            count = self.done // 2
            if self._settled() or self.done + count > _LONGEST:
                break

    def _settled(self) -> bool:
        draws, _, stats = self.recent[-1]
        self.correlation = _slowest_correlation(draws)
        return self.correlation < 0.8 and stats[:, :, DIVERGENT].mean() < 0.015 and self.steady

    def _set_step(self, step: float, patience: float = 1.0) -> None:
        fixed = self.settings.step_size
        for chain in self.team.chains:
            chain.step, chain.patience = (fixed, 0.0) if fixed else (step, patience)
            chain.target, chain.surplus = self.target, 0.0
            chain.jitter = 0.0 if fixed else _JITTER

    def _window(self, count: int, early: bool = False) -> None:
        team, deepest = self.team, self.settings.max_treedepth
        for chain in team.chains:
            chain.deepest = min(deepest, _EARLY_DEPTH) if early else deepest
        # The last iteration is always recorded: the chains go on from it.
        stride = -(-count // _MOST_POINTS)
        skip = (count - 1) % stride
        if self.settings.save_warmup:
            stretch = advance(team, count, gradients=True)
            thin = self.settings.thin
            self.saved.append(Stretch(*(part[:, -self.done % thin :: thin] for part in stretch)))
            stretch = Stretch(*(part[:, skip::stride] for part in stretch))
        else:
            stretch = advance(team, count, stride, skip, gradients=True)
        self.recent = [*self.recent[-1:], stretch]
        self.done += count
        steps = sorted(math.log(chain.step) for chain in team.chains)
        typical = [step for step in steps if abs(step - steps[len(steps) // 2]) < 1]
        self.pooled_step = math.exp(sum(typical) / len(typical))

    def _points(self) -> tuple[Array, Array]:
        """The latest draws and their gradients, chain after chain."""
        count = min(max(self.done * 3 // 4, 10), _MOST_POINTS)
        draws, gradients, _ = zip(*self.recent, strict=True)
        q, g = (np.concatenate(part, axis=1)[:, -count:] for part in (draws, gradients))
        return q.reshape(-1, q.shape[2]), g.reshape(-1, q.shape[2])

    def _refit(self) -> None:
        team = self.team
        q, gradients = self._points()
        if len(q) < _FEWEST_POINTS or (team.maps is None and most_rank(len(q)) < team.metric.rank):
            return
        before = team.maps, team.metric
        with one_thread(team.dimension):
            if self.learns:
                found = learned(team, self.kind, self.hierarchy, q, gradients)
            else:
                found = whitened(team, self.kind, None, q, gradients)
            if found is None or not math.isfinite(found.difficulty):
                team.install(*before)
                return
            team.move_to(found.maps, found.metric, found.positions)
        guess = 1.3 / found.stiffness
        self.coordinates, self.steady = found, guess < 1.5 * self.pooled_step
        self._set_step(guess, 3.0 if self.steady else 1.0)

    def _freeze(self) -> None:
        for chain in self.team.chains:
            # A chain that needs a much smaller step, as in another mode, keeps its own.
            chain.step = chain.step if chain.step < self.pooled_step / 2.5 else self.pooled_step
            chain.step = self.settings.step_size or chain.step
            chain.patience, chain.deepest = 0.0, self.settings.max_treedepth
            chain.halvings = _HALVINGS if self.learns else 0

    def _choices(self) -> Adaptation:
        team = self.team
        metric = ("diag_e", "low_rank", "dense_e")[team.metric.form]
        variances = team.metric.variances
        if team.maps is not None and self.recent:
            variances = self._points()[0].var(axis=0)
        return Adaptation(
            iterations=self.done,
            step_size=self.settings.step_size or self.pooled_step,
            metric="unit_e" if self.kind == "unit_e" else metric,
            rank=team.metric.rank,
            variances=variances,
            adapt_delta=self.target,
            maps={} if team.maps is None else team.maps.moved(),
        )


def _given_metric(covariance: Array, dimension: int) -> Metric:
    if covariance.shape not in ((dimension,), (dimension, dimension)):
        raise SamplingError(
            f"The metric has shape {covariance.shape}, "
            f"but there are {dimension} unconstrained parameters."
        )
    variances = covariance if covariance.ndim == 1 else np.diag(covariance)
    if np.isfinite(covariance).all() and (variances > 0).all():
        metric = Metric.of_covariance(covariance)
        if (metric.stretch > 0).all() and np.allclose(covariance, covariance.T, 1e-6, 0):
            return metric
    raise SamplingError("The metric must be positive variances or a positive definite matrix.")


def _slowest_correlation(draws: Array) -> float:
    """The largest correlation between successive draws of a coordinate, over all chains."""
    d = draws.shape[2]
    jumps = (draws[:, 1:] - draws[:, :-1]).reshape(-1, d)
    spread = squares(centred(draws.reshape(-1, d), 1)) / (draws.size // d)
    return float(1 - np.min(squares(jumps) / spread) / (2 * len(jumps)))
