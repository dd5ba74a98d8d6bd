"""Draws of a program's variables, whichever algorithm made them."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from instan.files.files import PathLike
from instan.files.labels import tidy_cell
from instan.files.layout import Layout, span_of
from instan.results import findings
from instan.results.display.digits import Digits
from instan.results.display.table import format_table
from instan.results.verdict import Finding, Verdict
from instan.statistics import causes
from instan.statistics.convergence import Summary, summarize

if TYPE_CHECKING:
    import pandas as pd

    from instan.results.display.frames import Table
    from instan.results.quantities.summaries import Probability

Array = np.ndarray
T = TypeVar("T")
Of = str | Sequence[str] | None

# Attributes by which kinds of draws are told apart, so that no variable may pass for one.
_OF_SOME_DRAWS = {"posterior", "points", "run", "settings", "mode_point"}


class _Cached(functools.cached_property[T]):
    """Computed once, and never while another thread is adding draws."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        with getattr(instance, "_lock", contextlib.nullcontext()):
            return super().__get__(instance, owner)


class Draws:
    """`values` has shape (chains, draws, columns), and `layout` names the columns.

    `failures` are the checks that failed while the values were computed, one for each such draw.
    `statistics` are the algorithm's own columns, each of shape (chains, draws).
    """

    _remedy = "Draw more, for example with min_ess={}."
    csv_files: Sequence[str] = ()  # that were last written

    def __init__(
        self,
        layout: Layout,
        values: Array,
        failures: Sequence[Any] = (),
        statistics: Mapping[str, Array] | None = None,
    ) -> None:
        self.layout = layout
        self.values = values
        self.failures = list(failures)
        self._statistics = dict(statistics or {})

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
                return rows[:, span_of(each)].copy().reshape(len(rows), *each.shape)
        if parts := self._names(f"{var}."):
            return tuple(self.stan_variable(part) for part in parts)
        if var in self._method_columns():
            return self._method_columns()[var].flatten()
        if (column := self.layout.column(str(var))) is not None:
            return rows[:, column].copy()
        raise self._lacks(var)

    def _lacks(self, var: str) -> KeyError:
        import difflib

        labels, cell = self.layout.labels(), str(var).replace(" ", "")
        close = difflib.get_close_matches(cell, self._names() + labels[:1000], 1)
        hint = f"Did you mean {close[0]}?" if close else f"It has {', '.join(self._names())}."
        return KeyError(f"The fit has no {var}. {hint}")

    def __getitem__(self, var: str) -> Any:
        """A variable, a cell or an expression."""
        try:
            return self.stan_variable(var)
        except KeyError:
            if not isinstance(var, str) or re.fullmatch(r"[\w.]*(\[[\d, ]*\])?", var):
                raise
        return self.evaluate(var)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """`fit.mu` is `fit["mu"]`, unless the name has another use."""
            model = getattr(vars(self).get("posterior"), "model", None)
            if method := getattr(model, "fit_methods", {}).get(name):  # such as a formula's `link`
                return functools.partial(method, self)
            is_free = not name.startswith("_") and name not in _OF_SOME_DRAWS
            if is_free and "layout" in vars(self) and name in self:
                return self.stan_variable(name)
            return object.__getattribute__(self, name)

    def __iter__(self) -> Any:
        return iter(self._names())

    def _names(self, prefix: str = "") -> list[str]:
        """The variables, or the parts of the tuple that `prefix` names."""
        found = (each.name for each in self.layout.variables if each.name.startswith(prefix))
        return list(dict.fromkeys(prefix + name[len(prefix) :].split(".")[0] for name in found))

    def stan_variables(self) -> dict[str, Any]:
        return {name: self.stan_variable(name) for name in self}

    def _method_columns(self) -> dict[str, Array]:
        return self._statistics

    def method_variables(self) -> dict[str, Array]:
        """The algorithm's own columns, such as "divergent__", each of shape (draws, chains)."""
        return {name: column.T.copy() for name, column in self._method_columns().items()}

    @property
    def column_names(self) -> tuple[str, ...]:
        labels = self.layout.labels(numbered=True)
        return (*self._method_columns(), *(labels[i] for i in self.layout.stan_order()))

    def draws(self, *, concat_chains: bool = False) -> Array:
        """Everything, of shape (draws, chains, columns), in the order of `column_names`."""
        own = self.values[:, :, self.layout.stan_order()]
        table = np.dstack([*self._method_columns().values(), own])
        return np.concatenate(table) if concat_chains else table.swapaxes(0, 1)

    def draws_pd(self, vars: str | Sequence[str] | None = None, **options: bool) -> pd.DataFrame:
        """A frame with a row for each draw, of all variables or the named ones.

        The options are those of `draws`.
        """
        import pandas as pd

        rows = self.draws(concat_chains=True, **options)
        frame = pd.DataFrame(rows, columns=list(self.column_names))
        chain, step = np.divmod(np.arange(len(frame)), len(frame) // self.chains)
        places = {"chain__": chain + 1, "iter__": step + 1, "draw__": np.arange(len(frame)) + 1}
        frame = pd.concat([pd.DataFrame(places), frame], axis=1)
        if vars is None:
            return frame
        by_variable: dict[str, list[str]] = {name: [] for name in self}
        for column in frame.columns:
            by_variable.setdefault(column.split("[")[0].split(".")[0], []).append(column)
        wanted = list(map(tidy_cell, [vars] if isinstance(vars, str) else vars))
        # The columns are numbered, as CmdStanPy's are, but a cell may be asked for by its label.
        cells = zip(self.layout.labels(), self.layout.labels(numbered=True), strict=True)
        by_variable = {x: [x] for x in frame.columns} | {x: [y] for x, y in cells} | by_variable
        for name in wanted:
            if name not in by_variable:
                raise self._lacks(name)
        return frame[[column for name in wanted for column in by_variable[name]]]

    def tidy(self, *names: str) -> pd.DataFrame:
        """A long frame of some variables or expressions, with a row for each draw and label."""
        from instan.results.quantities.tidy import tidy

        return tidy(self, names)

    def save_csvfiles(
        self, dir: PathLike | None = None, *, sig_figs: int | None = None
    ) -> list[Path]:
        """Write Stan CSV, one new file for each chain. Without `sig_figs`, no digit is lost."""
        from instan.runs.storage.csv_export import save_csvfiles

        paths = save_csvfiles(self, "." if dir is None else dir, sig_figs)
        self.csv_files = list(map(str, paths))
        return paths

    save_output_files = save_csvfiles

    def to_arviz(
        self,
        *,
        dims: Mapping[str, Sequence[str]] | None = None,
        coords: Mapping[str, Sequence[Any]] | None = None,
        posterior_predictive: bool | str | Sequence[str] | Mapping[str, str] = (),
        log_likelihood: bool = True,
    ) -> Any:
        """An `xarray.DataTree` with ArviZ's groups.

        `dims` names a variable's axes, and `coords` labels them. `posterior_predictive` moves
        variables to that group; as {"y": "y_rep"}, under the names of what they replicate.
        With `True`, the group holds `replicates` of the observations.
        """
        from instan.views.xarrays import to_arviz

        return to_arviz(self, dims or {}, coords or {}, posterior_predictive, log_likelihood)

    def draws_xr(self, vars: str | Sequence[str] | None = None, inc_warmup: bool = False) -> Any:
        """An `xarray.Dataset` of all variables, or of the named ones."""
        from instan.views.xarrays import draws_xr

        return draws_xr(self, [vars] if isinstance(vars, str) else vars, inc_warmup)

    @_Cached
    def estimates(self) -> Summary:
        """Means, 5%, 50% and 95% quantiles and diagnostics, as arrays over the columns."""
        return summarize(self.values)

    def evaluate(self, expression: str) -> Array:
        """An expression in Stan's syntax, such as "mu[2] - mu[1]", at each draw."""
        from instan.results.quantities.expressions import evaluate

        return evaluate(self, expression)

    def summary(
        self,
        percentiles: Sequence[Any] = (5, 50, 95),
        sig_figs: int | None = None,
        *,
        of: Of = None,
        prob: float | None = None,
        digits: Digits = "honest",
    ) -> Table:
        """A frame with a row for each cell, at full precision, with CmdStanPy's column names.

        `of` names the variables or expressions to show; they may also come first. `prob` asks
        for the median and a central interval. `digits` and `sig_figs` affect only printing.
        """
        from instan.results.quantities.summaries import summary

        if len(percentiles) and all(isinstance(each, str) for each in percentiles):
            of, percentiles = percentiles, (5, 50, 95)
        return summary(self, of, percentiles, prob, digits, sig_figs)

    def probability(self, event: str) -> Probability:
        """The share of draws in which a test such as "beta < 0" holds, with its `mcse`."""
        from instan.results.quantities.summaries import probability

        return probability(self, event)

    def log_lik(self, of: Of = None) -> Array:
        """The log likelihood of each observation, of shape (chains * draws, observations).

        It is the program's `log_lik` if there is one. `of` keeps only some variates, such as "y".
        """
        from instan.checks.observations import observations

        return observations(self, of).matrix()

    def log_prior(self) -> Array:
        """The sum of the top-level priors at each draw."""
        from instan.checks.compiled import Priors, points_of, posterior_of

        return Priors(posterior_of(self)).at(points_of(self)).top.sum(axis=1)

    def observed(self, of: Of = None) -> dict[str, Array]:
        """The values of each variate of the likelihood, in the order that the model reads them."""
        from instan.checks.predictive import replicates_of

        return replicates_of(self, of).observed()

    def replicates(
        self, draws: int | None = None, seed: int | None = None, of: Of = None
    ) -> dict[str, Array]:
        """New values of what `observed` gives, a row for each draw or for so many of them."""
        from instan.checks.predictive import replicates_of

        return replicates_of(self, of).draw(draws, seed)

    def predict(
        self,
        data: Any = None,
        kind: str = "outcome",
        *,
        draws: int | None = None,
        seed: int | None = None,
        of: Of = None,
        effects: str = "fitted",
        new_groups: bool = False,
    ) -> Any:
        """Predictions of shape (draws, rows), for new `data` or for the fitted ones.

        `kind` is "outcome", "mean" (where categories are a last axis) or "log_lik". `of` names the
        outcome; several come by name. Varying `effects` are as "fitted", at the centre of their
        "population", or "new". `new_groups` allows labels that were not fitted.
        """
        from instan.checks.prediction import predict

        return predict(self, data, kind, draws, seed, of, effects, new_groups)

    def prior(self, draws: int = 1000, seed: int | None = None) -> Draws:
        """Draws of the same program without its likelihood. Their `replicates` predict from it."""
        from instan.checks.compiled import posterior_of
        from instan.checks.predictive import prior_draws

        return prior_draws(posterior_of(self), draws, seed)

    def sensitivity(self, of: Of = None) -> Table:
        """How far each parameter, or each expression in `of`, follows the priors and the data."""
        from instan.checks.influence import sensitivity

        return sensitivity(self, of)

    @_Cached
    def verdict(self) -> Verdict:
        """Whether the draws can be trusted, and if not, why."""
        with np.errstate(all="ignore"):
            return Verdict((*self._checked, *([] if self._problems else self._advice())))

    @_Cached
    def _checked(self) -> list[Finding]:
        with np.errstate(all="ignore"):
            return self._findings()

    @property
    def _problems(self) -> list[Finding]:
        """The verdict's serious findings, which are known sooner than its advice."""
        return [finding for finding in self._checked if finding.serious]

    def _advice(self) -> list[Finding]:
        return []

    def _findings(self) -> list[Finding]:
        return [
            *findings.mixing(self.layout, self.values, self.estimates, self._remedy),
            *findings.failed_draws(self.layout, self.values, self.estimates, self.failures),
            *findings.heavy_tails(self.layout, self._heavy_tails),
        ]

    @_Cached
    def _heavy_tails(self) -> dict[int, float]:
        return causes.heavy_tails(self.values, self.estimates)

    def diagnose(self) -> str:
        return str(self.verdict)

    def _heading(self) -> str:
        chains = f"{self.chains} chains" if self.chains > 1 else "1 chain"
        return f"{chains} of {self.num_draws_sampling:,} draws"

    def format(self, longest: int | None = 12, digits: Digits = "honest") -> str:
        """What `print` shows. Variables with more than `longest` cells are shortened."""
        table = format_table(self.layout, self.estimates, self._heavy_tails, longest, digits)
        return f"{self._heading()}\n\n{table}\n\n{self.verdict}"

    def __repr__(self) -> str:
        return self.format()
