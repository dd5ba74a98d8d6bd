"""Draws of a program's variables, whichever algorithm made them."""

from __future__ import annotations

import difflib
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from instan.analysis import causes
from instan.analysis.convergence import Summary, summarize
from instan.display import findings
from instan.display.table import format_table
from instan.display.verdict import Finding, Verdict
from instan.formats.layout import Layout, columns_of

if TYPE_CHECKING:
    import pandas as pd

Array = np.ndarray


class Draws:
    """`values` has shape (chains, draws, columns), and `layout` names the columns.

    `failures` are the checks that failed while the values were computed, one for each such draw.
    """

    _remedy = "Draw more, for example with min_ess={}."

    def __init__(self, layout: Layout, values: Array, failures: Sequence[Any] = ()) -> None:
        self.layout = layout
        self.values = values
        self.failures = list(failures)

    @property
    def chains(self) -> int:
        return self.values.shape[0]

    @property
    def num_draws_sampling(self) -> int:
        return self.values.shape[1]

    def stan_variable(self, var: str) -> Any:
        """A variable's draws, of shape (chains * draws, ...), chain after chain.

        A cell such as "mu[2]" serves too. A Stan tuple comes as a tuple of its parts' draws.
        """
        rows = self.values.reshape(self.chains * self.num_draws_sampling, self.layout.width)
        for each in self.layout.variables:
            if each.name == var:
                return rows[:, columns_of(each)].reshape(len(rows), *each.shape)
        if parts := self._names(f"{var}."):
            return tuple(self.stan_variable(part) for part in parts)
        if var in self._method_columns():
            return self._method_columns()[var].flatten()
        labels, cell = self.layout.labels(), str(var).replace(" ", "")
        if cell in labels:
            return rows[:, labels.index(cell)].copy()
        close = difflib.get_close_matches(cell, self._names() + labels[:1000], 1)
        hint = f"Did you mean {close[0]}?" if close else f"It has {', '.join(self._names())}."
        raise KeyError(f"The fit has no {var}. {hint}")

    def __getitem__(self, var: str) -> Any:
        return self.stan_variable(var)

    def __iter__(self) -> Any:
        return iter(self._names())

    def _names(self, prefix: str = "") -> list[str]:
        """The variables, or the parts of the tuple that `prefix` names."""
        found = (each.name for each in self.layout.variables if each.name.startswith(prefix))
        return list(dict.fromkeys(prefix + name[len(prefix) :].split(".")[0] for name in found))

    def stan_variables(self) -> dict[str, Any]:
        return {name: self.stan_variable(name) for name in self}

    def _method_columns(self) -> dict[str, Array]:
        """The algorithm's own columns, each of shape (chains, draws)."""
        return {}

    def method_variables(self) -> dict[str, Array]:
        """The algorithm's own columns, such as "divergent__", each of shape (draws, chains)."""
        return {name: column.T.copy() for name, column in self._method_columns().items()}

    @property
    def column_names(self) -> tuple[str, ...]:
        labels = self.layout.labels()
        return (*self._method_columns(), *(labels[i] for i in self.layout.stan_order()))

    def draws(self, *, concat_chains: bool = False) -> Array:
        """Everything, of shape (draws, chains, columns), in the order of `column_names`."""
        own = self.values[:, :, self.layout.stan_order()]
        table = np.dstack([*self._method_columns().values(), own])
        return np.concatenate(table) if concat_chains else table.swapaxes(0, 1)

    def draws_pd(self, vars: str | Sequence[str] | None = None) -> pd.DataFrame:
        """A frame with a row for each draw, of all variables or the named ones."""
        import pandas as pd

        frame = pd.DataFrame(self.draws(concat_chains=True), columns=list(self.column_names))
        chain, step = np.divmod(np.arange(len(frame)), self.num_draws_sampling)
        places = {"chain__": chain + 1, "iter__": step + 1, "draw__": np.arange(len(frame)) + 1}
        frame = pd.concat([pd.DataFrame(places), frame], axis=1)
        if vars is None:
            return frame
        by_variable: dict[str, list[str]] = {}
        for column in frame.columns:
            by_variable.setdefault(column.split("[")[0].split(".")[0], []).append(column)
        wanted = [vars] if isinstance(vars, str) else vars
        return frame[[column for name in wanted for column in by_variable.get(name, [name])]]

    @functools.cached_property
    def estimates(self) -> Summary:
        """Means, 5%, 50% and 95% quantiles and diagnostics, as arrays over the columns."""
        return summarize(self.values)

    def summary(self, percentiles: Sequence[float] = (5, 50, 95)) -> pd.DataFrame:
        """A frame with a row for each cell, at full precision, with CmdStanPy's column names."""
        import pandas as pd

        if not all(0 <= percentile <= 100 for percentile in percentiles):
            raise ValueError(f"percentiles must lie between 0 and 100, not {percentiles}.")

        def frame(values: Array, labels: list[str]) -> pd.DataFrame:
            found = summarize(values, tuple(percentile / 100 for percentile in percentiles))
            columns = {"Mean": found.mean, "MCSE": found.mcse, "StdDev": found.sd}
            columns |= {f"{p:g}%": row for p, row in zip(percentiles, found.quantiles, strict=True)}
            checks = {"ESS_bulk": found.ess_bulk, "ESS_tail": found.ess_tail, "R_hat": found.r_hat}
            columns |= {name: np.where(found.constant, np.nan, row) for name, row in checks.items()}
            return pd.DataFrame(columns, index=labels)

        table = frame(self.values, self.layout.labels())
        lp = self._method_columns().get("lp__")
        return table if lp is None else pd.concat([frame(lp[:, :, None], ["lp__"]), table])

    @functools.cached_property
    def verdict(self) -> Verdict:
        """Whether the draws can be trusted, and if not, why."""
        with np.errstate(all="ignore"):
            return Verdict(tuple(self._findings()))

    def _findings(self) -> list[Finding]:
        return [
            *findings.mixing(self.layout, self.values, self.estimates, self._remedy),
            *findings.failed_draws(self.layout, self.values, self.estimates, self.failures),
            *findings.heavy_tails(self.layout, self._heavy_tails),
        ]

    @functools.cached_property
    def _heavy_tails(self) -> dict[int, float]:
        return causes.heavy_tails(self.values, self.estimates)

    def diagnose(self) -> str:
        return str(self.verdict)

    def _heading(self) -> str:
        chains = f"{self.chains} chains" if self.chains > 1 else "1 chain"
        return f"{chains} of {self.num_draws_sampling:,} draws"

    def format(self, longest: int | None = 12) -> str:
        """What `print` shows. Variables with more than `longest` cells are shortened."""
        table = format_table(self.layout, self.estimates, self._heavy_tails, longest)
        return f"{self._heading()}\n\n{table}\n\n{self.verdict}"

    def __repr__(self) -> str:
        return self.format()
