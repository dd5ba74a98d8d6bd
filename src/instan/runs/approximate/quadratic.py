"""The Gaussian at the mode, on the parameters' own scale, which `quap` gives."""

from __future__ import annotations

import functools
import statistics
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from instan.errors import SamplingError, warn
from instan.results.display.digits import Digits
from instan.results.draws import Draws
from instan.results.problem import Problem
from instan.results.quantities.precis import precis
from instan.results.verdict import Finding
from instan.runs.approximate.approximations import Checked
from instan.runs.approximate.exact_run import CHAINS
from instan.runs.optimum import Optimum
from instan.statistics.convergence import Summary

if TYPE_CHECKING:
    import pandas as pd

Array = np.ndarray

DRAWS = 1000
_FEW_OUTSIDE = 0.01  # a share of the Gaussian that may break the parameters' bounds unremarked


class Quadratic(Checked):
    """Its estimates are the Gaussian's. Its draws are 1,000 from inside the parameters' bounds."""

    name = "quap"

    def __init__(self, optimum: Optimum, seed: int) -> None:
        super().__init__(optimum.posterior, seed=seed)
        self.optimum, self.centre, self.layout = optimum, optimum.q, optimum.layout

    @property
    def points(self) -> Array:
        if self._points is None:
            self._points = self.inside(DRAWS)[1][None]
        return self._points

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

    def summarize(self, draws: Draws, columns: Sequence[int], tails: tuple[float, ...]) -> Summary:
        mean, sd = self.mode[columns], np.sqrt(np.diag(self.covariance))[columns]
        ends = np.array([mean + statistics.NormalDist().inv_cdf(tail) * sd for tail in tails])
        none = np.full(len(mean), np.nan)
        return Summary(mean, none, sd, none, none, none, sd == 0, ends, ends * np.nan)

    def parameter_covariance(self, draws: Draws) -> Array:
        return self.covariance

    def problems(self, draws: Draws) -> list[Finding]:
        """Those of the search alone, so that a table need not wait for an exact run."""
        return [finding for finding in self.optimum.verdict.findings if finding.serious]

    def findings(self, draws: Draws) -> list[Finding]:
        found = list(self.optimum.verdict.findings)
        if self.problems(draws):
            return found
        # The draws leave out what breaks a bound, but the table does not.
        _, failures = self.posterior.bound.unconstrain_rows(self._normal(DRAWS))
        if (share := len(failures) / DRAWS) > _FEW_OUTSIDE:
            text = f"{share:.0%} of the Gaussian lies outside the parameters' bounds. Use ulam."
            return [*found, Finding("off", text, True)]
        return found + self._run_exactly(draws, self.points[0, :CHAINS]).findings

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

    def anywhere(self, n: int) -> Array:
        """Draws of the parameters from the whole Gaussian."""
        rows = self._normal(n)
        self._unconstrain(rows, "", 0)
        return rows

    def inside(self, n: int) -> tuple[Array, Array]:
        """The first n draws that keep their bounds, and the unconstrained points of those."""
        for tries, tolerated in ((n + n // 20 + 10, _FEW_OUTSIDE), (20 * n + 1000, 1)):
            rows = self._normal(tries)
            points = self._unconstrain(rows, ", and are left out", tolerated)
            if len(kept := np.flatnonzero(~np.isnan(points).any(axis=1))[:n]) == n:
                return rows[kept], points[kept]
        raise SamplingError("The Gaussian lies mostly outside the parameters' bounds. Use ulam.")

    def heading(self, draws: Draws) -> str:
        return "Quadratic approximation"

    def body(self, draws: Draws, longest: int | None, digits: Digits | int) -> str:
        depth = 3 if longest is None or self.layout.parameter_width <= 4 * longest else 1
        table = precis(draws, depth, digits=2 if isinstance(digits, str) else digits)
        return f"{self.posterior.model!r}\n\n{table}"

    def record(self) -> dict[str, Any]:
        gaussian = {"optimum": self.optimum.record(), "covariance": self.covariance}
        return gaussian | {"seed": self.seed, "points": self.points}

    @classmethod
    def restored(cls, posterior: Problem, record: dict[str, Any]) -> Self:
        method = cls(Optimum.restored(posterior, record["optimum"]), record["seed"])
        method.covariance, method._points = record["covariance"], record["points"]
        return method
