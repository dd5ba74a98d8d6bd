"""`laplace_sample`, `pathfinder` and `variational`, and the draws that they return."""

from __future__ import annotations

from typing import Any

import numpy as np

from instan.api.fit import Fit
from instan.api.posterior import Posterior
from instan.errors import SamplingError, warn
from instan.inference.approximate import pathfinder as paths
from instan.inference.approximate.gaussian import Sample, draw
from instan.inference.approximate.meanfield import mean_field, narrowness
from instan.inference.approximate.mode import Mode
from instan.inference.settings import check_whole
from instan.inference.team import Team
from instan.results import findings
from instan.results.display.table import format_spread
from instan.results.draws import Draws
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


class Checked(Draws):
    """Draws from a stand-in for the posterior. Only an exact run can make its verdict trust it.

    `exact_fit` is that run, once the verdict has made one.
    """

    posterior: Posterior
    points: Array
    seed: int
    exact_fit: Fit | None = None
    _forced = False

    def _inits_at(self, points: Array) -> list[dict[str, Any]]:
        return [Point(self.posterior, q, 0.0, self.seed).create_inits() for q in points]

    def verify(self) -> Verdict:
        """Check against an exact run, however long that takes. The result becomes `verdict`."""
        for cached in ("verdict", "_checked"):
            vars(self).pop(cached, None)
        self._forced = True
        try:
            return self.verdict
        finally:
            self._forced = False  # after Ctrl-C, printing must not start the long run again

    def _run_exactly(self, starts: Array) -> exact_run.ExactRun:
        check = exact_run.ExactRun(self, self._inits_at(starts), self._forced)
        self.exact_fit = check.fit
        return check


class Approximation(Checked):
    """One that has a density, and so importance weights."""

    title = ""
    columns = ("log_p__", "log_g__")
    is_resampled = False

    def __init__(self, posterior: Posterior, sample: Sample, count: int, seed: int) -> None:
        self.posterior, self.seed = posterior, seed
        self._weights = Weights(sample)
        self.pareto_k = self._weights.k
        kept = self._weights.resample(count, seed) if self.is_resampled else np.arange(count)
        usable = kept if self.is_resampled else np.flatnonzero(self._weights.allowed)
        self._starts = sample.q[np.random.default_rng(seed).choice(usable, exact_run.CHAINS)]
        self.points, *densities = (part[None, kept] for part in sample)
        statistics = dict(zip(self.columns, densities, strict=True))
        super().__init__(posterior.layout, *posterior.outputs(self.points, seed), statistics)

    def method_variables(self) -> dict[str, Array]:
        """The log densities of the posterior and of its stand-in, each of shape (draws,)."""
        return {name: column[0].copy() for name, column in self._statistics.items()}

    def draws(self, *, concat_chains: bool = True) -> Array:
        """Everything, of shape (draws, columns), in the order of `column_names`."""
        return super().draws(concat_chains=concat_chains)

    def summary(self, *arguments: Any, **options: Any) -> Any:
        """A frame with a row for each cell. The diagnostics of chains do not apply."""
        table = super().summary(*arguments, **options)
        return table.drop(columns=["MCSE", "ESS_bulk", "ESS_tail", "R_hat"])

    def create_inits(self, seed: int | None = None, chains: int = 4) -> Any:
        """The parameters of a random draw for each chain, to pass as `inits`."""
        check_whole("chains", chains, 1, self.num_draws_sampling)
        rows = np.random.default_rng(seed).choice(self.num_draws_sampling, chains, replace=False)
        inits = self._inits_at(self.points[0, rows])
        return inits[0] if chains == 1 else inits

    def _findings(self) -> list[Finding]:
        check = self._run_exactly(self._starts)
        return [
            *check.findings,
            *([] if check.settled else self._cheap_findings()),
            self._weights.tail(decides=not check.settled),
            *self._weights.rejections(self.is_resampled),
            *findings.failed_draws(self.layout, self.values, self.estimates, self.failures),
        ]

    def _cheap_findings(self) -> list[Finding]:
        """Faults of this method that show without an exact run."""
        return []

    def format(self, longest: int | None = 12, digits: Any = None) -> str:
        """What `print` shows. With no chains to give an MCSE, the sd decides the digits."""
        heading = f"{self.title}, {self.num_draws_sampling:,} draws, seed {self.seed}"
        table = format_spread(self.layout, self.estimates, longest)
        return f"{heading}\n\n{table}\n\n{self.verdict}"


class Laplace(Approximation):
    title = "Laplace approximation"
    columns = ("log_p__", "log_q__")
    mode: Optimum


def laplace_sample(
    posterior: Posterior,
    mode: Optimum | None = None,
    *,
    draws: int = 1000,
    jacobian: bool = True,
    seed: int | None = None,
    opt_args: dict[str, Any] | None = None,
) -> Laplace:
    """Draw from the Gaussian at a mode, on the unconstrained scale.

    Without a `mode` from `optimize`, one is found with the options in `opt_args`.
    """
    check_whole("draws", draws, 1)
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
    result = Laplace(posterior, sample, draws, seed)
    result.mode = mode
    return result


def _same(one: Posterior, other: Posterior) -> bool:
    return one.model.code() == other.model.code() and all(
        np.array_equal(array, other.data.get(name, []), equal_nan=True)
        for name, array in one.data.items()
        if array.size
    )


class Pathfinder(Approximation):
    title = "Pathfinder approximation"
    columns = ("lp__", "lp_approx__")

    def __init__(
        self, posterior: Posterior, sample: Sample, count: int, seed: int, resample: bool
    ) -> None:
        self.is_resampled = resample
        super().__init__(posterior, sample, count, seed)


def pathfinder(
    posterior: Posterior,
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
) -> Pathfinder:
    """Pool draws from the best Gaussian along each of several climbs, and resample by weight.

    With `psis_resample=False`, all `num_paths * num_single_draws` draws are returned unweighted.
    """
    counts = {"num_paths": num_paths, "draws": draws, "num_single_draws": num_single_draws}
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
    count = draws if psis_resample else len(sample.q)
    return Pathfinder(posterior, sample, count, seed, psis_resample)


class Variational(Approximation):
    """`mean` holds the variables at the approximation's unconstrained mean."""

    title = "Mean-field variational approximation"
    mean: Point
    converged: bool
    _troubles: list[Finding]
    _narrowness: Array

    variational_params_np = property(lambda self: self.mean.row())
    variational_params_dict = property(lambda self: self.mean.cells())
    variational_params_pd = property(lambda self: self.mean.frame())
    variational_sample = property(Approximation.draws)
    variational_sample_pd = property(lambda self: self.draws_pd()[list(self.column_names)])

    def stan_variable(self, var: str, *, mean: bool = False) -> Any:
        return self.mean[var] if mean else super().stan_variable(var)

    def stan_variables(self, *, mean: bool = False) -> dict[str, Any]:
        return self.mean.stan_variables() if mean else super().stan_variables()

    def _findings(self) -> list[Finding]:
        return [*self._troubles, *super()._findings()]

    def _cheap_findings(self) -> list[Finding]:
        return too_narrow(self.posterior, self.mean.q, self._narrowness)


def variational(
    posterior: Posterior,
    *,
    algorithm: str = "meanfield",
    draws: int = 1000,
    iter: int = ITERATIONS,
    grad_samples: int | None = None,
    require_converged: bool = True,
    seed: int | None = None,
    inits: Any = None,
) -> Variational:
    """Fit independent Gaussians to the unconstrained parameters, and draw from them.

    The ELBO is averaged over `grad_samples` fixed draws: by default as many as are cheap.
    """
    if algorithm != "meanfield":
        raise SamplingError(
            f'algorithm must be "meanfield", not {algorithm!r}. For an approximation with'
            " correlations, use pathfinder or laplace_sample."
        )
    check_whole("draws", draws, 1)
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
    result = Variational(posterior, sample, draws, seed)
    result.mean = Point(posterior, end.q, posterior.log_density_gradient(end.q)[0], seed)
    result.converged = not troubles
    result._troubles, result._narrowness = troubles, factors
    return result
