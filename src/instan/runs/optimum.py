"""`optimize`, the Hessian, and what they return."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from instan.compiler.density import UNBOUNDED
from instan.errors import SamplingError, warn
from instan.inference.approximate import curvature as second
from instan.inference.approximate.gaussian import Gaussian
from instan.inference.approximate.mode import HISTORY, Mode, Outcome, best_mode
from instan.inference.settings import check_whole
from instan.inference.team import Team
from instan.results.display.table import format_point
from instan.results.draws import one_draw
from instan.results.method import Method
from instan.results.problem import Problem
from instan.results.verdict import Finding, Verdict
from instan.runs.outcomes import describe
from instan.runs.running import run, run_from_inits
from instan.runs.seeds import choose_seed

if TYPE_CHECKING:
    import pandas as pd

Array = np.ndarray

ITERATIONS = 10_000
STARTS = 4
LARGEST_HESSIAN = 5_000


def optimize(
    posterior: Problem,
    *,
    seed: int | None = None,
    inits: Any = None,
    jacobian: bool = False,
    iter: int = ITERATIONS,
    history_size: int = HISTORY,
    require_converged: bool = True,
) -> Optimum:
    """Find the mode, by default of the density on the parameters' own scale.

    With `jacobian`, it is the mode on the unconstrained scale. Where no mode is found, the error
    says why; `require_converged=False` returns the last point instead, with a warning.
    """
    check_whole("iter", iter, 1, 2**62)
    check_whole("history_size", history_size, 1, 1000)
    seed = choose_seed(seed)

    def job(team: Team, starts: Array) -> Mode:
        return best_mode(team, starts, iter, history_size)

    starts = len(inits) if isinstance(inits, list | tuple) else STARTS
    mode = run_from_inits(posterior, job, inits, starts, seed, jacobian)
    optimum = Optimum(posterior, mode, jacobian, seed)
    if not optimum.converged:
        if require_converged:
            raise SamplingError(optimum.verdict.findings[0].text)
        warn(optimum.verdict.findings[0].text)
    return optimum


def hessian(posterior: Problem, q: Any, *, jacobian: bool = True) -> Array:
    """The Hessian of the log density at `q`, in Stan's unconstrained order."""
    _check_size(posterior)
    point = posterior.point(q)
    return run(posterior, lambda team: second.hessian(team, point)[0], jacobian=jacobian)


def _check_size(posterior: Problem) -> None:
    if posterior.dimension > LARGEST_HESSIAN:
        raise SamplingError(
            f"There are {posterior.dimension:,} parameters, and the limit for a Hessian is"
            f" {LARGEST_HESSIAN:,}. pathfinder and variational need none."
        )


class Point:
    """The values of all variables at one unconstrained point `q`."""

    def __init__(self, posterior: Problem, q: Array, log_density: float, seed: int) -> None:
        self.posterior, self.layout = posterior, posterior.layout
        self.q, self.log_density, self.seed = q, log_density, seed
        self.as_draws = posterior.draws_by(Method(posterior, q[None, None], seed))
        self.values = self.as_draws.values[0, 0]

    def stan_variable(self, var: str) -> Any:
        """A variable's value, or a cell's, such as "mu[2]"."""
        return self.log_density if var == "lp__" else one_draw(self.as_draws[var], 0)

    def __getitem__(self, var: str) -> Any:
        return self.stan_variable(var)

    def __iter__(self) -> Any:
        return iter(self.as_draws)

    def stan_variables(self) -> dict[str, Any]:
        return {name: self[name] for name in self}

    def create_inits(self, seed: int | None = None, chains: int = 4) -> dict[str, Any]:
        """The parameters, to pass as `inits`. They are the same for any seed and every chain."""
        return {name: self[name] for name in (x.name.split(".")[0] for x in self.layout.parameters)}

    @property
    def column_names(self) -> tuple[str, ...]:
        return ("lp__", *self.as_draws.column_names)

    def row(self) -> Array:
        """Everything, in the order of `column_names`."""
        return np.append(self.log_density, self.values[self.layout.stan_order()])

    def cells(self) -> dict[str, float]:
        return dict(zip(self.column_names, self.row().tolist(), strict=True))

    def frame(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame([self.cells()])


class Optimum(Point):
    """Print it for the estimates; index it by a variable's name for its value."""

    optimized_params_np = property(Point.row)
    optimized_params_dict = property(Point.cells)
    optimized_params_pd = property(Point.frame)

    def __init__(self, posterior: Problem, mode: Mode, jacobian: bool, seed: int) -> None:
        super().__init__(posterior, mode.q, mode.log_density, seed)
        self.iterations, self.jacobian, self._mode = mode.iterations, jacobian, mode
        found = describe(posterior, mode)
        self.converged = not any(finding.serious for finding in found)
        found += [Finding("failed draws", str(failure)) for failure in self.as_draws.failures]
        self.verdict = Verdict(tuple(found))

    @functools.cached_property
    def gaussian(self) -> Gaussian:
        """The Gaussian on the unconstrained scale that has this mode and its curvature."""
        if self._mode.outcome is not Outcome.PEAK:
            reasons = [finding.text for finding in self.verdict.findings[:1]]
            raise SamplingError(" ".join(["No Gaussian fits this point.", *reasons]))
        _check_size(self.posterior)
        found = self._mode.curvature or run(
            self.posterior, lambda team: second.curvature(team, self.q), jacobian=self.jacobian
        )
        if found is None or not found.peaked.all():
            raise SamplingError(
                "No Gaussian fits this point: the density is flat or sharp there in some"
                " direction. Use sample."
            )
        return found.gaussian

    def covariance(self) -> Array:
        """The inverse of minus the Hessian, carried to the parameters' own scale.

        It has a row for each cell of a parameter, in the order of `layout.labels()`.
        """
        axes = self.gaussian.axes
        bent = np.abs(axes[:, self.posterior.bound.bounds != UNBOUNDED])
        sizes = 1e-5 / bent.max(axis=1, initial=1e-2, keepdims=True)
        ends = self.q + np.vstack([sizes * axes, -sizes * axes])
        above, below = np.split(self.posterior.parameters_at(ends), 2)
        carried = (above - below) / (2 * sizes)
        return carried.T @ carried

    def record(self) -> dict[str, Any]:
        """What `restored` needs. A Gaussian is made only at a peak, so this is one."""
        kept = {
            name: vars(self._mode)[name] for name in ("q", "log_density", "iterations", "local")
        }
        return {"mode": kept, "jacobian": self.jacobian, "seed": self.seed}

    @staticmethod
    def restored(posterior: Problem, record: dict[str, Any]) -> Optimum:
        no_ways = np.empty((0, posterior.dimension))
        mode = Mode(**record["mode"], outcome=Outcome.PEAK, directions=no_ways)
        return Optimum(posterior, mode, record["jacobian"], record["seed"])

    def diagnose(self) -> str:
        return str(self.verdict)

    def format(self, longest: int | None = 12) -> str:
        """What `print` shows. Variables with more than `longest` cells are shortened."""
        heading = (
            f"Mode {'with' if self.jacobian else 'without'} the Jacobian, seed {self.seed}\n"
            f"{self.iterations:,} iterations, log density {self.log_density:z.10g}"
        )
        return f"{heading}\n\n{format_point(self.layout, self.values, longest)}\n\n{self.verdict}"

    def __repr__(self) -> str:
        return self.format()
