"""Warm-up: chains run in windows, and between windows their pooled points refit what they share."""

import contextlib
import math
from collections.abc import Callable

import numpy as np

from instan.compiler.ir.subset import Array
from instan.errors import SamplingError
from instan.inference.blas import one_thread
from instan.inference.maps.learning import Points
from instan.inference.maps.warp_map import Warp
from instan.inference.metric import Metric, most_rank
from instan.inference.modes.planning import plan_jumps
from instan.inference.modes.survey import Survey, survey
from instan.inference.nuts.trees import ACCEPT, DEPTH, DIVERGENT, LEAPFROGS, LP, Stretch, advance
from instan.inference.nuts.trial import MOST_EXCUSED, excused_halvings
from instan.inference.run import Adaptation
from instan.inference.settings import DEEPEST, Settings
from instan.inference.surrogate.fitting import plan_surrogate
from instan.inference.team import Team
from instan.inference.warmup import start
from instan.inference.warmup.coordinates import Coordinates, whitened
from instan.inference.warmup.kernels import (
    WITH_SURROGATE,
    Kernel,
    Shape,
    for_latents,
    for_sampling,
    for_tuning,
)
from instan.inference.warmup.mixing import are_apart, are_level, slowest_correlation, slowest_time
from instan.inference.warmup.structure import Structure

_TARGETS = (0.8, 0.9, 0.95)  # each replaces the one before while divergences persist
_JITTER = 0.1
_HALVINGS = MOST_EXCUSED + 1
_EARLY_DEPTH = 5
# Iterations: of the first window, before the last refit, of the last window, and in all.
_FIRST, _LEAST, _LAST, _MOST = 12, 75, 25, 1000
_FEWEST_POINTS = 10
_MOST_REPEATS, _MOST_LEAPFROGS = 8, 512  # for one draw


class Windows:
    """What every warm-up has: chains that run in windows, and the draws that are saved of them."""

    def __init__(self, team: Team, settings: Settings) -> None:
        self.team, self.settings = team, settings
        self.kind = settings.metric if isinstance(settings.metric, str) else "given"
        self.done = 0
        self.may_thin = False
        self.survey = Survey()
        self.saved: list[Stretch] = []

    def spaced(self, advance: Callable[..., Stretch], count: int, most: int) -> Stretch:
        """Make `count` iterations, and return up to `most` of each chain's, with gradients."""
        # The last iteration is always recorded: the chains go on from it.
        stride = -(-count // most)
        skip = (count - 1) % stride
        if self.settings.save_warmup:
            stretch = advance(self.team, count, gradients=True)
            thin = self.settings.thin
            self.saved.append(Stretch(*(part[:, -self.done % thin :: thin] for part in stretch)))
            stretch = Stretch(*(part[:, skip::stride] for part in stretch))
        else:
            stretch = advance(self.team, count, stride, skip, gradients=True)
        self.done += count
        return stretch

    def approach(self, climbs: int) -> tuple[Metric, Array]:
        """Bring the chains near the heaviest mode or, if they were given starts, near their own."""
        team = self.team
        metric, u = start.approach(team, self.kind, climbs)
        with one_thread(team.dimension):
            self.survey, better = survey(team, metric, u, self.settings.is_free)
        if better is None:
            return metric, u
        team.place(better)
        return start.approach(team, self.kind, climbs)

    def metric_name(self) -> str:
        forms = "diag_e", "low_rank", "dense_e"
        return "unit_e" if self.kind == "unit_e" else forms[self.team.metric.form]


class Warmup(Windows):
    def __init__(self, team: Team, settings: Settings) -> None:
        super().__init__(team, settings)
        # As in CmdStan, a step and a metric are only first values, unless nothing can adapt them.
        adapts = settings.adapt_engaged and settings.iter_warmup != 0
        self.fixed_step = None if adapts else settings.step_size
        self.given = None if isinstance(settings.metric, str) else np.array(settings.metric, float)
        if self.given is not None and adapts:
            self.kind = "auto"
        self.fits = self.kind not in ("given", "unit_e") and team.dimension > 0
        self.learns = self.fits and settings.reparameterize and self.fixed_step is None
        self.may_thin = self.learns
        self.structure = Structure(team)
        self.target = settings.adapt_delta or _TARGETS[0]
        self.step = self.first_step = max(team.dimension, 1) ** -0.25
        self.shape = Shape(team.dimension)
        self.warps = 0  # fits in a row that chose the warp
        self.most_points = most_points(team.dimension, len(team.chains))
        self.last_count = 0
        self.recent: list[Stretch] = []  # the last two windows, thinned

    def run(self) -> Adaptation:
        self._begin()
        if self.settings.iter_warmup is not None:
            self._run_exactly(self.settings.iter_warmup)
        elif self.fits:
            self._run_until_settled()
            self._plan_jumps()
            if self.team.jumps is not None:
                self._window(_LAST, self.done + _LAST)
        else:
            self._run_exactly(_LEAST + _LAST)
        return self._freeze()

    def _begin(self) -> None:
        team, settings = self.team, self.settings
        given = settings.starts(team.dimension)
        maps, metric = None, team.metric
        u = start.scatter(team, given, settings.init_radius)
        unset = np.isnan(given)
        climbs = 0 if settings.iter_warmup == 0 and not unset.any() else start.CLIMBS
        if self.learns:
            maps, u = self.structure.begin(u, unset, climbs)
        if team.dimension > 0:
            found, u = self.approach(climbs)
            metric = found if self.fits else metric
        with one_thread(team.dimension):
            if self.given is not None:
                first = given_metric(self.given, team.dimension)
                metric = first if maps is None else metric  # it is in Stan's coordinates
            if not team.try_move(maps, metric, u):
                team.place(u)
                if self.kind == "given":
                    raise SamplingError("The metric is too ill-conditioned to work with.")
        self.step = settings.step_size or self.step
        self._tune_from(self.step, 1.0)

    def _run_exactly(self, total: int) -> None:
        end = total - min(total // 4, 100)
        barriers: list[int] = []
        while self.fits and end >= 10 and total >= 20:
            barriers.insert(0, end)
            end = int(end / 2.2)
        for barrier in barriers:
            early = barrier <= min(total, _LEAST) // 2
            self._window(barrier - self.done, total, _EARLY_DEPTH if early else DEEPEST)
            self._refit()
        self._plan_jumps()
        if total > 0:
            self._window(total - self.done, total)

    def _run_until_settled(self) -> None:
        least = max(_LEAST, 3 * _LEAST // len(self.team.chains))
        latents = self.structure.latents
        unknown = self.team.dimension - (len(latents.members) if latents else 0)
        least = int(least * max(1, math.log10(max(unknown, 1)) - 0.5))
        self._window(_FIRST, least + _LAST, _EARLY_DEPTH)
        while self.done < least:
            # A refit can cost more than a window, so a start that serves well is kept for a while.
            rough = self.step < self.first_step or slowest_correlation(self.recent[-1].draws) > 0.9
            if rough or self.team.mapped_cost > 400:
                self._refit()
            count = 2 * self.done if rough and 4 * self.done < least else least - self.done
            deepest = _EARLY_DEPTH if self.done + count < _LEAST else _EARLY_DEPTH + 2
            self._window(count, least + _LAST, deepest)
        count, divergent_before, difficulty = _LAST, False, math.inf
        while self.done + count <= _MOST:
            step = self.step
            self.structure.reconsider(
                self._slowest_time() * self._leapfrogs(), self.recent[-1].draws[0, -1]
            )
            self._refit()
            # A poor fit may only reflect chains that were still on their way.
            improving = 3 < self.shape.difficulty < difficulty / 1.3
            difficulty = self.shape.difficulty
            self._window(count, self.done + count)
            count = self.done // 2
            draws, _, stats = self.recent[-1]
            divergent = stats[:, :, DIVERGENT].sum() > 0.02 * stats[:, :, DIVERGENT].size
            # A large gain lets the chains reach places that the fit has not seen.
            steady = self.step < 1.6 * step and self.warps != 1 and not improving
            cautious = self.settings.adapt_delta is not None or self.target == _TARGETS[-1]
            if divergent and not cautious:
                self.target = _TARGETS[_TARGETS.index(self.target) + divergent_before]
            elif steady and slowest_correlation(draws) < 0.8 - 5 / draws.shape[1]:
                break
            elif are_level(stats[:, :, LP]) and self._in_several_modes():
                break  # a chain in a lower mode may yet leave it, but these have no reason to
            divergent_before = divergent

    def _plan_jumps(self) -> None:
        with one_thread(self.team.dimension), contextlib.suppress(np.linalg.LinAlgError):
            self.survey = self.survey._replace(
                modes=plan_jumps(self.team, self.survey, self.learns)
            )

    def _tune_from(self, step: float, patience: float) -> None:
        fixed = self.fixed_step
        for chain in self.team.chains:
            chain.step, chain.patience = (fixed, 0.0) if fixed else (step, patience)
            chain.target, chain.surplus = self.target, 0.0
            chain.jitter = 0.0 if fixed else _JITTER

    @property
    def draw_cost(self) -> float:
        """Roughly the nanoseconds that one more draw of every chain takes."""
        team, first = self.team, self.team.chains[0]
        leapfrogs = self._leapfrogs() if self.recent else 3 / self.step
        leapfrogs = min(leapfrogs, 2 * (first.path_length or bool(team.surrogate)) or leapfrogs)
        return float(len(team.chains) * first.repeats * leapfrogs * team.mapped_cost)

    def _chosen_kernel(self, is_tuning: bool) -> Kernel:
        """The best, or trees if the settings or a risk of divergences rule out paths."""
        shape, cost = self.shape, self.team.mapped_cost
        kernel = for_tuning(shape, cost) if is_tuning else for_sampling(shape, cost, self.step)
        if self.team.space.matched:
            kernel = for_latents(shape, self.step, is_tuning) or kernel
        plain = self.settings.adapt_delta is not None or self.target != _TARGETS[0]
        too_long = kernel.path_length >= 2**self.settings.max_treedepth
        if plain or too_long or not self.learns:
            return Kernel()
        return kernel

    def _set_kernel(self, kernel: Kernel, deepest: int) -> None:
        for chain in self.team.chains:
            chain.path_length, chain.path_step, chain.tree_share, chain.repeats = kernel
            chain.deepest = min(deepest, self.settings.max_treedepth)

    def _window(self, count: int, planned: int, deepest: int = DEEPEST) -> None:
        team = self.team
        team.phase = ("warm-up", 0, planned)
        self._set_kernel(self._chosen_kernel(is_tuning=True), deepest)
        stretch = self.spaced(
            team.journal.window if team.journal else advance, count, self.most_points
        )
        self.recent = [*self.recent[-1:], stretch]
        self.last_count = count
        steps = sorted(math.log(chain.step) for chain in team.chains)
        typical = [step for step in steps if abs(step - steps[len(steps) // 2]) < 1]
        self.step = math.exp(sum(typical) / len(typical))
        if team.chains[0].path_length > 0:
            # The fit saw its own points. Refusals grow as the root of the true residual.
            refusals = 1 - stretch.stats[stretch.stats[:, :, DEPTH] == 0, ACCEPT]
            excess = refusals.sum() / max(len(refusals), 1) / 0.15
            if excess > 1:
                self.shape = self.shape._replace(
                    residual=max(self.shape.residual, 0.01) * excess**4
                )

    def _points(self) -> tuple[Array, Array]:
        """The latest draws and their gradients, chain after chain."""
        count = min(max(self.done * 3 // 4, 10), self.most_points)
        draws, gradients, _ = zip(*self.recent, strict=True)
        q, g = (np.concatenate(part, axis=1)[:, -count:] for part in (draws, gradients))
        return q.reshape(-1, q.shape[2]), g.reshape(-1, q.shape[2])

    def _refit(self) -> None:
        team = self.team
        q, gradients = self._points()
        if len(q) < _FEWEST_POINTS or (team.maps is None and most_rank(len(q)) < team.metric.rank):
            return
        with one_thread(team.dimension):
            found = None
            with contextlib.suppress(np.linalg.LinAlgError):  # as when improper draws overflow
                found = self._fitted(Points(None, q, gradients))
            if found is None or not math.isfinite(found.difficulty):
                return
            maps = found.points.maps
            if not team.try_move(maps, found.metric, found.positions):
                return
        self.warps = self.warps + 1 if maps and maps.get(Warp) else 0
        # A fit to few points flatters itself, unless it is all but exact.
        residual = found.residual if len(q) >= 100 or found.residual < 0.1 else math.inf
        self.shape = Shape(team.dimension, residual, found.roughest, found.difficulty)
        guess = 1.4 / max(found.stiffness, 0.7)
        if team.space.matched:
            guess = max(guess, 0.85 / max(found.residual, 0.2) ** 0.2 / found.difficulty**0.25)
        guess *= ((1 - self.target) / 0.2) ** 0.4
        self._tune_from(guess, 3.0 if guess < 1.5 * self.step else 1.0)

    def _fitted(self, plain: Points) -> Coordinates | None:
        # Mirrors part the labellings evenly only while the coordinates are symmetric.
        if not self.learns or self.survey.mirrors:
            return whitened(self.team, self.kind, plain)
        if self.survey.is_split:  # the other maps would suit one mode, and bend the rest
            return self.structure.alone(self.kind, plain)
        return self.structure.learned(self.kind, plain)

    def _in_several_modes(self) -> bool:
        is_stuck = self.team.jumps is None and self.last_count > _LAST
        return is_stuck and are_apart(self.recent[0].draws, self.recent[-1].draws)

    def _slowest_time(self) -> float:
        """The iterations for an effective draw, in the last window."""
        draws = self.recent[-1].draws
        return slowest_time(draws) * self.last_count / draws.shape[1]

    def _leapfrogs(self) -> float:
        return float(self.recent[-1].stats[:, :, LEAPFROGS].mean())

    def _final_kernel(self) -> Kernel:
        if not self.learns or self._in_several_modes():  # which no effort would make up for
            return Kernel()
        if self.settings.iter_warmup is None and self.last_count > _LAST:
            # Slow chains make several transitions for each draw, so that the sample is usable.
            time, affordable = self._slowest_time(), _MOST_LEAPFROGS / self._leapfrogs()
            if time > 16:
                return Kernel(repeats=int(max(1, min(time / 4, affordable, _MOST_REPEATS))))
        return self._chosen_kernel(is_tuning=False)

    def _plan_surrogate(self, kernel: Kernel) -> bool:
        """Whether its proposals take the place of these paths."""
        team, steps = self.team, [chain.step for chain in self.team.chains]
        is_one_mode = team.jumps is None and not self.survey.is_split and not self.survey.mirrors
        is_tame = kernel.path_length and self.shape.is_even and min(steps) > self.step / 3
        if is_one_mode and is_tame:
            with contextlib.suppress(np.linalg.LinAlgError):
                team.surrogate = plan_surrogate(team, kernel.leapfrogs * team.mapped_cost)
        return team.surrogate is not None

    def _freeze(self) -> Adaptation:
        team, step, kernel = self.team, self.fixed_step or self.step, self._final_kernel()
        if self._plan_surrogate(kernel):  # its few trees probe as finely as the paths would have
            step, kernel = min(step, kernel.path_step), WITH_SURROGATE
        self._set_kernel(kernel, DEEPEST)
        # Under a lower target, ordinary steps would be halved.
        halvings = _HALVINGS if self.learns and self.target >= _TARGETS[0] else 0
        for chain in team.chains:
            # A chain that needs a much smaller step, as in another mode, keeps it and its trees.
            if chain.step < step / 3:
                chain.path_length = 0
            else:
                chain.step = step
            chain.patience, chain.halvings = 0.0, halvings
        mapped = team.maps is not None and self.recent
        visited = min(team.jumps.allowed, len(self.survey.modes.weights)) if team.jumps else 0
        return Adaptation(
            iterations=self.done,
            step_size=step,
            metric=self.metric_name(),
            rank=team.metric.rank,
            variances=self._points()[0].var(axis=0) if mapped else team.metric.variances,
            adapt_delta=self.target,
            path_length=kernel.path_length,
            repeats=kernel.repeats,
            excused_halvings=excused_halvings(1),
            maps={} if team.maps is None else team.maps.moved(),
            modes=self.survey.modes,
            jumps=visited if visited > 1 else 0,
            surrogate=len(team.surrogate.free) if team.surrogate else 0,
        )


def most_points(dimension: int, chains: int) -> int:
    """That one chain gives to a fit."""
    points = min(max(160_000 // max(dimension, 1), 200), 640)  # fewer if they are long
    return max(points // chains, 20)


def given_metric(covariance: Array, dimension: int) -> Metric:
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
