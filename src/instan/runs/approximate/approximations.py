"""`laplace_sample`, `pathfinder` and `variational`, and the draws that they return."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from instan.errors import SamplingError, warn
from instan.inference.approximate import pathfinder as paths
from instan.inference.approximate.gaussian import Sample, draw
from instan.inference.approximate.meanfield import mean_field, narrowness
from instan.inference.approximate.mode import Mode
from instan.inference.settings import check_whole
from instan.inference.team import Team
from instan.results import findings
from instan.results.counts import count_of
from instan.results.display.digits import Digits
from instan.results.display.table import format_spread
from instan.results.draws import Draws
from instan.results.method import Method
from instan.results.outline import printed
from instan.results.problem import D, Problem
from instan.results.verdict import Finding, Verdict
from instan.runs.approximate import exact_run
from instan.runs.approximate.weights import Weights, too_narrow
from instan.runs.optimum import ITERATIONS, Optimum, Point, optimize
from instan.runs.outcomes import describe_mean_field
from instan.runs.running import run, run_from_inits
from instan.runs.seeds import choose_seed

Array = np.ndarray

# Pareto k comes from at least this many draws, however few are asked for.
FEWEST_CHECKED = 2500


class Checked(Method):
    """A stand-in for the posterior. Only an exact run can make its verdict trust it."""

    posterior: Problem
    _forced = False

    def verify(self, draws: Draws) -> Verdict:
        draws.forget()
        self._forced = True
        try:
            return draws.verdict
        finally:
            self._forced = False  # after Ctrl-C, printing must not start the long run again

    def _run_exactly(self, draws: Draws, starts: Array) -> exact_run.ExactRun:
        inits = [Point(self.posterior, q, 0.0, self.seed).create_inits() for q in starts]
        check = exact_run.ExactRun(draws, inits, self._forced)
        self.exact = check.fit
        return check


class Approximation(Checked):
    """One that has a density, and so importance weights. Its draws are the rows `kept` of the
    `sample`, which may be longer."""

    is_pooled, is_resampled = True, False
    _title = ""
    _columns = ("log_p__", "log_g__")

    def __init__(self, posterior: Problem, seed: int, sample: Sample, kept: Array) -> None:
        points, *densities = (part[None, kept] for part in sample)
        super().__init__(posterior, points, seed, dict(zip(self._columns, densities, strict=True)))
        self._sample, self._kept, self._weights = sample, kept, Weights(sample)
        self.pareto_k = self._weights.k

    def findings(self, draws: Draws) -> list[Finding]:
        usable = self._kept if self.is_resampled else np.flatnonzero(self._weights.allowed)
        rows = np.random.default_rng(self.seed).choice(usable, exact_run.CHAINS)
        check = self._run_exactly(draws, self._sample.q[rows])
        return [
            *check.findings,
            *([] if check.settled else self._cheap_findings()),
            self._weights.tail(decides=not check.settled),
            *self._weights.rejections(self.is_resampled),
            *findings.failed_draws(draws.layout, draws.values, draws.estimates, draws.failures),
        ]

    def _cheap_findings(self) -> list[Finding]:
        """Faults of this method that show without an exact run."""
        return []

    def heading(self, draws: Draws) -> str:
        return f"{self._title}, {draws.num_draws_sampling:,} draws, seed {self.seed}"

    def body(self, draws: Draws, longest: int | None, digits: Digits) -> str:
        """With no chains to give an MCSE, the sd decides the digits."""
        sections, note = printed(draws, longest)
        table = format_spread(draws.layout, draws.estimates, longest, sections)
        return f"{table}{note}\n\n{draws.verdict}"

    def record(self) -> dict[str, Any]:
        return {"seed": self.seed, "sample": self._sample._asdict(), "kept": self._kept}

    @classmethod
    def restored(cls, posterior: Problem, record: dict[str, Any]) -> Self:
        return cls(posterior, record["seed"], Sample(**record["sample"]), record["kept"])


class Laplace(Approximation):
    name, _title = "laplace", "Laplace approximation"
    _columns = ("log_p__", "log_q__")
    mode: Optimum

    def record(self) -> dict[str, Any]:
        return super().record() | {"mode": self.mode.record()}

    @classmethod
    def restored(cls, posterior: Problem, record: dict[str, Any]) -> Self:
        method = super().restored(posterior, record)
        method.mode = Optimum.restored(posterior, record["mode"])
        return method


def laplace_sample(
    posterior: Problem[D],
    mode: Optimum | None = None,
    *,
    draws: int = 1000,
    jacobian: bool = True,
    seed: int | None = None,
    opt_args: dict[str, Any] | None = None,
) -> D:
    """Draw from the Gaussian at a mode, on the unconstrained scale.

    Without a `mode` from `optimize`, one is found with the options in `opt_args`.
    """
    draws = count_of("draws", draws)
    seed = choose_seed(seed)
    if mode is None:
        mode = optimize(posterior, **{"seed": seed, "jacobian": jacobian, **(opt_args or {})})
    elif opt_args is not None:
        raise SamplingError("Pass either a mode or the opt_args to find one, and not both.")
    if not isinstance(mode, Optimum) or not _same(mode.posterior, posterior):
        raise SamplingError("mode must be what optimize returned for this program and these data.")
    if mode.jacobian != jacobian:
        raise SamplingError(
            f"The mode was found with jacobian={mode.jacobian}, but laplace_sample has"
            f" jacobian={jacobian}. Give both the same."
        )
    gaussian, count = mode.gaussian, max(draws, FEWEST_CHECKED)
    sample = run(posterior, lambda team: draw(team, gaussian, count), seed=seed)
    method = Laplace(posterior, seed, sample, np.arange(draws))
    method.mode = mode
    return posterior.draws_by(method)


def _same(one: Problem, other: Problem) -> bool:
    return one.model.code() == other.model.code() and all(
        np.array_equal(array, other.data.get(name, []), equal_nan=True)
        for name, array in one.data.items()
        if array.size
    )


class Pathfinder(Approximation):
    name, _title = "pathfinder", "Pathfinder approximation"
    _columns = ("lp__", "lp_approx__")

    def record(self) -> dict[str, Any]:
        return super().record() | {"is_resampled": self.is_resampled}

    @classmethod
    def restored(cls, posterior: Problem, record: dict[str, Any]) -> Self:
        method = super().restored(posterior, record)
        method.is_resampled = record["is_resampled"]
        return method


def pathfinder(
    posterior: Problem[D],
    *,
    num_paths: int = 4,
    draws: int = 1000,
    num_single_draws: int = 1000,
    num_elbo_draws: int = paths.ELBO_DRAWS,
    max_lbfgs_iters: int = paths.CLIMBS,
    history_size: int = paths.HISTORY,
    psis_resample: bool = True,
    seed: int | None = None,
    inits: Any = None,
) -> D:
    """Pool draws from the best Gaussian along each of several climbs, and resample by weight.

    With `psis_resample=False`, all `num_paths * num_single_draws` draws are returned unweighted.
    """
    draws = count_of("draws", draws)
    counts = {"num_paths": num_paths, "num_single_draws": num_single_draws}
    counts |= {"num_elbo_draws": num_elbo_draws, "max_lbfgs_iters": max_lbfgs_iters}
    for name, value in counts.items():
        check_whole(name, value, 1)
    check_whole("history_size", history_size, 1, 1000)
    seed = choose_seed(seed)

    def job(team: Team, starts: Array) -> Sample:
        options = max_lbfgs_iters, history_size, num_elbo_draws
        gaussians = [paths.best_gaussian(team, start, *options) for start in starts]
        return paths.draw_mixture(team, gaussians, num_single_draws)

    sample = run_from_inits(posterior, job, inits, num_paths, seed)
    kept = Weights(sample).resample(draws, seed) if psis_resample else np.arange(len(sample.q))
    method = Pathfinder(posterior, seed, sample, kept)
    method.is_resampled = psis_resample
    return posterior.draws_by(method)


class Variational(Approximation):
    """`mean` holds the variables at the approximation's unconstrained mean."""

    name, _title = "variational", "Mean-field variational approximation"

    variational_params_np = property(lambda self: self.mean.row())
    variational_params_dict = property(lambda self: self.mean.cells())
    variational_params_pd = property(lambda self: self.mean.frame())

    def _ended(self, mean: Array, troubles: list[Finding], narrowness: Array) -> Self:
        self.mean = Point(
            self.posterior, mean, self.posterior.log_density_gradient(mean)[0], self.seed
        )
        self.converged, self._troubles, self._narrowness = not troubles, troubles, narrowness
        return self

    def findings(self, draws: Draws) -> list[Finding]:
        return [*self._troubles, *super().findings(draws)]

    def _cheap_findings(self) -> list[Finding]:
        return too_narrow(self.posterior, self.mean.q, self._narrowness)

    def record(self) -> dict[str, Any]:
        end = {"mean": self.mean.q, "troubles": self._troubles, "narrowness": self._narrowness}
        return super().record() | end

    @classmethod
    def restored(cls, posterior: Problem, record: dict[str, Any]) -> Self:
        troubles = [Finding(*each) for each in record["troubles"]]
        method = super().restored(posterior, record)
        return method._ended(record["mean"], troubles, record["narrowness"])


def variational(
    posterior: Problem[D],
    *,
    algorithm: str = "meanfield",
    draws: int = 1000,
    iter: int = ITERATIONS,
    grad_samples: int | None = None,
    require_converged: bool = True,
    seed: int | None = None,
    inits: Any = None,
) -> D:
    """Fit independent Gaussians to the unconstrained parameters, and draw from them.

    The ELBO is averaged over `grad_samples` fixed draws: by default as many as are cheap.
    """
    if algorithm != "meanfield":
        raise SamplingError(
            f'algorithm must be "meanfield", not {algorithm!r}. For an approximation with'
            " correlations, use pathfinder or laplace_sample."
        )
    draws = count_of("draws", draws)
    check_whole("iter", iter, 1, 2**62)
    check_whole("grad_samples", grad_samples, 2, optional=True)
    seed = choose_seed(seed)

    def job(team: Team, starts: Array) -> tuple[Mode, Sample, Array]:
        gaussian, end = mean_field(team, starts[0], iter, grad_samples)
        sample = draw(team, gaussian, max(draws, FEWEST_CHECKED))
        return end, sample, narrowness(team, gaussian, sample.q[:1000])

    end, sample, factors = run_from_inits(posterior, job, inits, 1, seed)
    if troubles := describe_mean_field(posterior, end):
        if require_converged:
            raise SamplingError(troubles[0].text)
        warn(troubles[0].text)
    method = Variational(posterior, seed, sample, np.arange(draws))
    return posterior.draws_by(method._ended(end.q, troubles, factors))
