"""`quap`: the Gaussian at the mode, on the parameters' own scale."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from instan.compiler.library import catalogue
from instan.compiler.stan.limits import room_to_recurse
from instan.errors import DataError, SamplingError, warn
from instan.formulas.ulam.editing import updated
from instan.formulas.ulam.simulation import Simulation
from instan.results.draws import Draws
from instan.results.verdict import Finding
from instan.rethinking.model import FormulaModel, quoting
from instan.rethinking.predictions import Predicting
from instan.rethinking.sampled import as_model
from instan.rethinking.simulating import DRAWS, Simulator, by_name, model_of
from instan.runs.approximate.approximations import Checked
from instan.runs.approximate.exact_run import CHAINS
from instan.runs.optimum import ITERATIONS, Optimum, optimize
from instan.runs.seeds import choose_seed

if TYPE_CHECKING:
    import pandas as pd

Array = np.ndarray

_FEW_OUTSIDE = 0.01  # a share of the Gaussian that may break the parameters' bounds unremarked


def quap(
    flist: Any,
    data: Any = None,
    start: Mapping[str, Any] | None = None,
    *,
    constraints: Mapping[str, str] | None = None,
    control: Mapping[str, Any] | None = None,
    hessian: bool = True,
    dofit: bool = True,
    seed: int | None = None,
    method: str = "BFGS",
    verbose: bool = False,
    debug: bool = False,
    latent_bounded: bool = False,
) -> Any:
    """Find the mode of a list of formulas, and the Gaussian with its curvature.

    The search is the same every time; `seed` is for the draws. There is one optimiser, whatever the
    `method`. With `dofit=False` it returns the model.
    """
    options = {"start": start, "constraints": constraints, "missing": "refuse"}
    model = as_model(flist, data, **options)
    if not dofit:
        return model
    if not model.plan.parameters:
        raise DataError("The model has no parameters: every name left of `~` is in the data.")
    with quoting(model.formula):
        inits = {
            **_centres(model),
            **model.inits(start if start or data is not None else model.start),
        }
        steps = int((control or {}).get("maxit", ITERATIONS))
        fit = Quap(
            optimize(model.bind(), seed=0, inits=inits or None, iter=steps), choose_seed(seed)
        )
        if hessian:
            _ = fit.covariance
    for finding in fit.optimum.verdict.findings:
        warn(finding.text)
    return fit


def _centres(model: FormulaModel) -> dict[str, Array]:
    """A prior far from zero tells where to start, which spares the search the plateaus between."""
    found = {}
    for each in model.plan.parameters:
        prior = model.plan.densities[each.lines[0]]
        family = catalogue().distributions.get(prior.name)
        place = family.place("location") if family and family.support.lower < 0 else None
        if len(each.lines) == 1 and place and prior.vectorised and each.kind in ("real", "vector"):
            centre = prior.arguments[place - 1].constant
            if not any(each.bounds) and centre and abs(centre) > 2:
                found[each.name] = np.full([size.value for size in each.shape], centre)
    return found


class Quap(Predicting, Checked):
    """Print it for the estimates. As `Draws`, it holds 1,000 from inside the parameters' bounds."""

    def __init__(self, optimum: Optimum, seed: int) -> None:
        self.optimum, self.seed, self.mode_point = optimum, seed, optimum.q
        self.posterior, self.layout, self.failures = optimum.posterior, optimum.layout, []
        self._statistics = {}

    @property
    def mode(self) -> Array:
        return self.optimum.values[: self.layout.parameter_width]

    @functools.cached_property
    def covariance(self) -> Array:
        return self.optimum.covariance()

    @property
    def _labels(self) -> list[str]:
        return self.layout.labels()[: self.layout.parameter_width]

    @property
    def coef(self) -> pd.Series:
        import pandas as pd

        return pd.Series(self.mode, self._labels)

    @property
    def vcov(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self.covariance, self._labels, self._labels)

    @property
    def _problems(self) -> list[Finding]:
        """Those of the search alone, so that a table need not wait for an exact run."""
        return [finding for finding in self.optimum.verdict.findings if finding.serious]

    def _findings(self) -> list[Finding]:
        found = list(self.optimum.verdict.findings)
        if self._problems:
            return found
        # The draws leave out what breaks a bound, but the table does not.
        _, failures = self.posterior.bound.unconstrain_rows(self._normal(DRAWS))
        if (share := len(failures) / DRAWS) > _FEW_OUTSIDE:
            text = f"{share:.0%} of the Gaussian lies outside the parameters' bounds. Use ulam."
            return [*found, Finding("off", text, True)]
        return found + self._run_exactly(self.points[0, :CHAINS]).findings

    def _normal(self, n: int) -> Array:
        """The first n draws of one stream."""
        sd = np.sqrt(np.diag(self.covariance))
        scale = np.where(sd > 0, sd, 1.0)
        # A simplex or a correlation matrix has fewer dimensions than cells, so no Cholesky factor.
        variances, axes = np.linalg.eigh(self.covariance / np.outer(scale, scale))
        variances[: len(sd) - self.posterior.dimension] = 0
        noise = np.random.default_rng(self.seed).standard_normal((n, len(sd)))
        return self.mode + noise * np.sqrt(variances.clip(0)) @ axes.T * sd

    def _unconstrain(self, rows: Array, fate: str, tolerated: float) -> Array:
        """Unconstrained points, with NaN for the draws that break a bound."""
        points, failures = self.posterior.bound.unconstrain_rows(rows)
        if (share := len(failures) / len(rows)) > tolerated:
            message = (
                f"{share:.2%} of the Gaussian's draws lie outside the parameters' bounds{fate}."
                f" ulam has no such error. For example: {failures[0].message}"
            )
            warn(message)
        return points

    def gaussian_draws(self, n: int) -> Draws:
        """Draws from the whole Gaussian, with the stored derived values that follow from them."""
        rows = self._normal(n)
        self._unconstrain(rows, "", 0)
        if self.layout.width > self.layout.parameter_width:
            model = model_of(self)
            stored = [each.name for each in self.layout.variables[len(self.layout.parameters) :]]
            simulation, post = Simulation(model.plan), by_name(self.layout.parameters, rows)
            with room_to_recurse():
                for name in stored:
                    simulation.want(name)
                derived, _ = Simulator(model, simulation).run(stored, post, n, self.seed)
            rows = np.hstack([rows, *(derived[name].reshape(n, -1) for name in stored)])
        return Draws(self.layout, rows[None])

    def _inside(self, n: int) -> tuple[Array, Array]:
        """The first n draws that keep their bounds, and the unconstrained points of those."""
        for tries, tolerated in ((n + n // 20 + 10, _FEW_OUTSIDE), (20 * n + 1000, 1)):
            rows = self._normal(tries)
            points = self._unconstrain(rows, ", and are left out", tolerated)
            if len(kept := np.flatnonzero(~np.isnan(points).any(axis=1))[:n]) == n:
                return rows[kept], points[kept]
        raise SamplingError("The Gaussian lies mostly outside the parameters' bounds. Use ulam.")

    def inside(self, n: int) -> dict[str, Array]:
        """Draws of the parameters, without those that break their bounds."""
        return by_name(self.layout.parameters, self._inside(n)[0])

    @functools.cached_property
    def points(self) -> Array:  # type: ignore[override]
        return self._inside(DRAWS)[1][None]

    @functools.cached_property
    def values(self) -> Array:  # type: ignore[override]
        values, self.failures = self.posterior.outputs(self.points, self.seed)
        return values

    def update(self, lines: Any = None, data: Any = None, **arguments: Any) -> Any:
        """Fit again, with these lines in place of those about the same names, or other data."""
        model = model_of(self)
        return quap(
            model.remade(None if lines is None else updated(model, lines), data), **arguments
        )

    def format(self, longest: int | None = 12, digits: str | int = 2) -> str:
        from instan.rethinking.summaries import precis

        depth = 3 if longest is None or self.layout.parameter_width <= 4 * longest else 1
        table = precis(self, depth, digits=2 if isinstance(digits, str) else digits)
        return f"Quadratic approximation\n\n{model_of(self)!r}\n\n{table}"
