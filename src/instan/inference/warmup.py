"""Warm-up: chains run in windows, and between windows their pooled points refit what they share."""

import math

import numpy as np

from instan.errors import SamplingError
from instan.inference import start
from instan.inference.blas import one_thread
from instan.inference.learning import centred, learn
from instan.inference.metric import Metric, from_points, most_rank
from instan.inference.nuts import Stretch, advance
from instan.inference.run import Adaptation
from instan.inference.settings import Settings
from instan.inference.sites import Hierarchy
from instan.inference.team import Team
from instan.ir.subset import Array

TARGET = 0.8
_CAUTIOUS_TARGETS = (0.9, 0.95, 0.99)
_JITTER = 0.1
_WINDOWS = (12, 23, 40)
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
        self.scales: Array | None = None
        self.settled = False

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
            stay = settings.iter_warmup == 0 and not np.isnan(given).any()
            found, u = start.approach(team, self.kind, move=not stay)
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
        least = sum(_WINDOWS) * max(1, math.log(self.team.dimension + 1, 10) - 0.5)
        windows = list(_WINDOWS) if self.fits else []
        while windows:
            count = windows.pop(0)
            self.team.phase = ("warm-up", 0, self.done + count + sum(windows) + _LAST_WINDOW)
            self._window(count, early=bool(windows))
            self._refit()
            more = self.done // 2
            if not windows and (self.done < least or not self.settled):
                windows = [more] if self.done + more < _LONGEST else []
        count = _LAST_WINDOW if self.fits else 4 * _LAST_WINDOW
        self.team.phase = ("warm-up", 0, self.done + count)
        self._window(count)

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
        team, chains = self.team, len(self.team.chains)
        q, gradients = self._points()
        with one_thread(team.dimension):
            maps, u, pulled = None, q, gradients
            if self.learns and len(q) >= 20:
                maps, u, pulled = learn(team.density, self.hierarchy, q, gradients, chains)
            elif team.maps is not None:
                return
            if maps is None and team.maps is None and most_rank(len(q)) < team.metric.rank:
                return
            x, g = centred(u, chains), centred(pulled, chains)
            last = u[len(u) // chains - 1 :: len(u) // chains]
            metric = from_points(last[0], x, g, self.kind, team.density.gradient_cost)
            if metric is None:
                return
            team.move_to(maps, metric, last)
            whitened = metric.whiten_gradient(g)
        curvatures = np.einsum("ij,ij->j", whitened, whitened) / (len(g) - chains)
        guess = 1.3 * float(curvatures @ curvatures) ** -0.25
        self.settled = abs(math.log(guess / self.guess)) < 0.2 and self.pooled_step > 0.5 * guess
        self._set_step(guess, 3.0 if self.settled else 1.0)
        self.guess = guess

    def _freeze(self) -> None:
        for chain in self.team.chains:
            # A chain that needs a much smaller step, as in another mode, keeps its own.
            chain.step = chain.step if chain.step < self.pooled_step / 2.5 else self.pooled_step
            chain.step = self.settings.step_size or chain.step
            chain.patience, chain.deepest = 0.0, self.settings.max_treedepth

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
