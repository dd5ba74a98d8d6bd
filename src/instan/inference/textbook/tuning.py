"""Warm-up for the textbook samplers. What it chooses is frozen before the first kept draw."""

import functools
import math
from typing import Any

import numpy as np

from instan.compiler.ir.subset import Array
from instan.inference.blas import one_thread
from instan.inference.maps.learning import centred
from instan.inference.metric import Metric, from_points, squares
from instan.inference.nuts.trees import STEP
from instan.inference.run import Adaptation
from instan.inference.team import Team
from instan.inference.textbook import kernels
from instan.inference.textbook.driver import advance
from instan.inference.textbook.settings import TextbookSettings
from instan.inference.warmup import start
from instan.inference.warmup.windows import Windows, given_metric

_MOST_POINTS = 250  # that a chain gives to one fit
_SHORTEST_WINDOW = 10
_LONGEST_WARMUP = 20_000
_LONGEST_PATH = 1000
_JITTER = 0.2


class Tuning(Windows):
    """Windows that double in length refit the metric, and a last one settles the step."""

    kernel: Any
    settings: TextbookSettings

    def __init__(self, team: Team, settings: TextbookSettings) -> None:
        super().__init__(team, settings)
        if self.kind == "auto" and settings.step_size is not None:
            self.kind = "unit_e"  # so that the user's step is a length in the model's coordinates
        self.fits = self.kind not in ("given", "unit_e")
        self.target = settings.adapt_delta or self.best_acceptance()
        self.step = settings.step_size or self.best_step()

    def best_acceptance(self) -> float:
        """For a standard normal, as are the next three."""
        raise NotImplementedError

    def best_step(self) -> float:
        raise NotImplementedError

    def usual_length(self) -> int:
        raise NotImplementedError

    def run(self) -> Adaptation:
        team, total = self.team, self.settings.iter_warmup
        total = self.usual_length() if total is None else total
        team.phase = ("warm-up", 0, total)
        with one_thread(team.dimension):
            self.begin()
        end, barriers = total - total // 4, list[int]()
        while end >= max(_SHORTEST_WINDOW, total // 30):
            barriers.insert(0, end)
            end //= 2
        for barrier in barriers:
            q, gradients = self.window(barrier - self.done)
            with one_thread(team.dimension):
                self.learn(q, gradients)
        if total > self.done:
            self.window(total - self.done)
        self.set_kernel(final=True)
        return Adaptation(
            iterations=total,
            step_size=team.chains[0].step,
            metric=self.metric_name(),
            rank=team.metric.rank,
            variances=team.metric.variances,
            adapt_delta=self.target,
            modes=self.survey.modes,
        )

    def begin(self) -> None:
        team, settings = self.team, self.settings
        given = settings.starts(team.dimension)
        start.scatter(team, given, settings.init_radius)
        unset = np.isnan(given)
        climbs = 0 if settings.iter_warmup == 0 and not unset.any() else start.CLIMBS
        metric, q = self.approach(climbs)
        if self.kind == "given":
            metric = given_metric(np.asarray(settings.metric, float), team.dimension)
        for chain in team.chains:
            chain.here = kernels.HERE
        team.move_to(None, team.metric if self.kind == "unit_e" else metric, q)

    def set_kernel(self, final: bool = False) -> None:
        steers = not final and self.settings.step_size is None
        for chain in self.team.chains:
            chain.step, chain.target, chain.patience = self.step, self.target, 4.0 * steers

    def window(self, count: int) -> tuple[Array, Array]:
        """Run on, and pool the chains' steps. Returns spaced draws and their gradients."""
        self.set_kernel()
        stretch = self.spaced(functools.partial(advance, kernel=self.kernel), count, _MOST_POINTS)
        steps = stretch.stats[:, stretch.stats.shape[1] // 2 :, STEP]
        self.step = self.settings.step_size or math.exp(np.median(np.log(steps).mean(axis=1)))
        return stretch.draws, stretch.gradients

    def learn(self, q: Array, gradients: Array) -> None:
        if not self.fits:
            return
        team, chains = self.team, len(q)
        x, g = (centred(part.reshape(-1, team.dimension), chains) for part in (q, gradients))
        if (metric := self.fit(q[0, -1], x, g)) is not None:
            # The step follows the sharpest curvature, as the new metric sees it.
            old, new = (
                np.linalg.norm(squares(m.whiten_gradient(g))) for m in (team.metric, metric)
            )
            if self.settings.step_size is None and 0 < old * new < math.inf:
                self.step *= math.sqrt(old / new)
            team.move_to(None, metric, q[:, -1])

    def fit(self, centre: Array, x: Array, g: Array) -> Metric | None:
        """A better metric, from centred draws and gradients, if they can give one."""
        if len(x) < 2 * self.team.metric.rank:
            return None
        return from_points(centre, x, g, self.kind, self.team.density.gradient_cost)


class Metropolis(Tuning):
    """The constants are those of Gelman, Roberts and Gilks (1996)."""

    kernel = staticmethod(kernels.metropolis)

    def best_acceptance(self) -> float:
        return 0.234 + 0.206 / self.team.dimension

    def best_step(self) -> float:
        return 2.38 / math.sqrt(self.team.dimension)

    def usual_length(self) -> int:
        return min(max(1000, 200 * self.team.dimension), _LONGEST_WARMUP)

    def fit(self, centre: Array, x: Array, g: Array) -> Metric | None:
        # A walk takes about d steps to reach a point that says anything new.
        fresh = len(self.team.chains) * self.done // (2 * self.team.dimension)
        if fresh < max(4 * self.team.metric.rank, 10):
            return None
        stride = max(len(x) // fresh, 1)
        return super().fit(centre, x[::stride], g[::stride])


class Hamiltonian(Tuning):
    """A path lasts a quarter of the slowest orbit. A jittered step keeps it from resonating."""

    kernel = staticmethod(kernels.hamiltonian)
    duration = math.pi / 2

    def best_acceptance(self) -> float:
        return 0.8

    def best_step(self) -> float:
        return float(self.team.dimension**-0.25)

    def usual_length(self) -> int:
        return 400

    def set_kernel(self, final: bool = False) -> None:
        super().set_kernel(final)
        given, tuned = self.settings.leapfrog_steps, self.settings.step_size is None
        length = given or min(math.ceil(self.duration / self.step), _LONGEST_PATH)
        for chain in self.team.chains:
            chain.path_length, chain.jitter = length, _JITTER * tuned
            if final and tuned and not given:
                chain.step = min(self.step, self.duration / length)

    def learn(self, q: Array, gradients: Array) -> None:
        super().learn(q, gradients)
        z = self.team.metric.whiten(q.reshape(-1, q.shape[2]))
        z = centred(z, len(q))
        # The slowest direction is sought in half the draws and measured in the others.
        seen, unseen = z[::2], z[1::2]
        direction = seen[0]
        for _ in range(10):
            direction = seen.T @ (seen @ direction)
            direction /= np.linalg.norm(direction)
        variance = np.fmax(np.mean((unseen @ direction) ** 2), np.mean(z**2, axis=0).max())
        if 0 < variance < math.inf:
            self.duration = math.pi / 2 * math.sqrt(variance)


class Gibbs(Tuning):
    """The metric holds each coordinate's spread given the others, and so sets a slice's width."""

    kernel = staticmethod(kernels.gibbs)

    def __init__(self, team: Team, settings: TextbookSettings) -> None:
        super().__init__(team, settings)
        self.kind = "diag_e" if self.fits else self.kind

    def best_acceptance(self) -> float:
        return 1.0

    def best_step(self) -> float:
        return 4.0

    def usual_length(self) -> int:
        return 200

    def learn(self, q: Array, gradients: Array) -> None:
        scale = np.fmin(q.std(axis=(0, 1)), 1 / gradients.std(axis=(0, 1)))
        if self.fits and (scale > 0).all() and np.isfinite(scale).all():
            self.team.move_to(None, Metric.diagonal(q[0, -1], scale), q[:, -1])


TUNINGS: dict[str, type[Tuning]] = {"metropolis": Metropolis, "hmc": Hamiltonian, "gibbs": Gibbs}
