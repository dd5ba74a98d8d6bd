"""Draws as users hold them. Each method loads its work when it is first called."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from instan.files.files import PathLike
from instan.results.display.digits import Digits
from instan.results.draws import Draws, Of, one_draw
from instan.results.method import Method
from instan.results.source import dialect_of
from instan.results.verdict import Text, Verdict

if TYPE_CHECKING:
    import pandas as pd

    from instan.results.display.frames import Table
    from instan.results.quantities.summaries import Probability

Array = np.ndarray


class Fit(Draws):
    """Print it for estimates and a verdict; index it by a variable's name for draws.

    Every method of every language returns one. `fit.method` says which made it.
    """

    csv_files: Sequence[str] = ()  # that were last written

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """What only this method has, such as `pareto_k`; or else `fit.mu` is `fit["mu"]`."""
            if not name.startswith("_") and "method" in vars(self):
                if name in self._of_method():
                    return getattr(self.method, name)
                if name in self:
                    return self.stan_variable(name)
            return object.__getattribute__(self, name)

    def _of_method(self) -> set[str]:
        return {*dir(self.method)} - {*dir(Method)}

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._of_method()})

    # Draws

    def stan_variable(self, var: str, inc_warmup: bool = False, *, mean: bool = False) -> Any:
        """A variable's draws, of shape (chains * draws, ...), chain after chain.

        A cell such as "mu[2]" serves too. A Stan tuple comes as a tuple of its parts' draws.
        `inc_warmup` puts each chain's saved warm-up first. `mean` asks for that of `variational`.
        """
        if mean:
            return vars(self.method)["mean"][var]
        return Draws.stan_variable(self._from_warmup(inc_warmup), var)

    def _from_warmup(self, wanted: bool) -> Draws:
        return self.method.with_warmup(self) if wanted else self

    def stan_variables(self, *, mean: bool = False) -> dict[str, Any]:
        return {name: self.stan_variable(name, mean=mean) for name in self}

    def method_variables(self) -> dict[str, Array]:
        """The algorithm's own columns, such as "divergent__", each of shape (draws, chains).

        An approximation has no chains, and so no second axis.
        """
        columns = self.method.statistics.items()
        return {name: (x[0] if self.method.is_pooled else x.T).copy() for name, x in columns}

    def draws(self, *, inc_warmup: bool = False, concat_chains: bool | None = None) -> Array:
        """Everything, of shape (draws, chains, columns), in the order of `column_names`.

        `concat_chains`, as an approximation has it by default, gives (draws, columns).
        `inc_warmup` puts first the warm-up draws that `save_warmup=True` has kept.
        """
        table = self._from_warmup(inc_warmup).table()
        is_joined = self.method.is_pooled if concat_chains is None else concat_chains
        return np.concatenate(table) if is_joined else table.swapaxes(0, 1)

    def draws_pd(self, vars: Of = None, inc_warmup: bool = False) -> pd.DataFrame:
        """A frame with a row for each draw, of all variables or the named ones."""
        from instan.results.quantities.tidy import wide

        return wide(self._from_warmup(inc_warmup), vars)

    variational_sample = property(draws)
    variational_sample_pd = property(lambda self: self.draws_pd()[list(self.column_names)])

    def tidy(self, *names: str) -> pd.DataFrame:
        """A long frame of some variables or expressions, with a row for each draw and label."""
        from instan.results.quantities.tidy import tidy

        return tidy(self, names)

    def create_inits(self, seed: int | None = None, chains: int = 4) -> Any:
        """The parameters of some random draws: a mapping for each chain, or one if it is alone."""
        stems = dict.fromkeys(each.name.split(".")[0] for each in self.layout.parameters)
        draws = {name: self[name] for name in stems}
        count = self.num_draws
        chosen = np.random.default_rng(seed).choice(count, chains, replace=count < chains)
        inits = [
            {name: one_draw(value, i) for name, value in draws.items()} for i in chosen.tolist()
        ]
        return inits[0] if chains == 1 else inits

    # Estimates

    def summary(
        self,
        first: Sequence[Any] | float | None = None,
        /,
        sig_figs: int | None = None,
        *,
        percentiles: Sequence[Any] | float = (5, 50, 95),
        of: Of = None,
        prob: float | None = None,
        digits: Digits = "honest",
        mcse: bool = False,
    ) -> Table:
        """A frame with a row for each cell, at full precision, with CmdStanPy's column names.

        `of` names the variables or expressions to show. They or the `percentiles` may come `first`.
        `prob` asks for the median and a central interval, and `mcse` for each quantile's Monte
        Carlo error. `digits` and `sig_figs` affect only printing.
        """
        from instan.results.quantities.summaries import summary

        given = [] if first is None else np.ravel(first).tolist()
        if given and all(isinstance(each, str) for each in given):
            of = given
        elif first is not None:
            percentiles = given
        return summary(self, of, np.ravel(percentiles).tolist(), prob, digits, sig_figs, mcse)

    def probability(self, event: str) -> Probability:
        """The share of draws in which a test such as "beta < 0" holds, with its `mcse`."""
        from instan.results.quantities.summaries import probability

        return probability(self, event)

    def probabilities(self, name: str) -> Array:
        """For each cell of a discrete parameter, the probability of each value from the lowest up.

        They are the exact probabilities at each draw, averaged, and so beat counting the draws.
        """
        from instan.results.quantities.categories import probabilities

        return probabilities(self, name)

    def diagnose(self) -> str:
        return Text(self.verdict)

    def verify(self) -> Verdict:
        """Check an approximation against an exact run, however long that takes."""
        return self.method.verify(self)

    @property
    def exact_fit(self) -> Fit | None:
        """The run that an approximation was checked against, once its verdict has made one."""
        return cast(Fit | None, self.method.exact)

    # Predictions and checks

    def log_lik(self, of: Of = None) -> Array:
        """The log likelihood of each observation, of shape (chains * draws, observations).

        It is the program's `log_lik` if there is one. `of` keeps only some variates, such as "y".
        """
        from instan.checks.observations import observations

        return observations(self, of).matrix()

    def log_prior(self) -> Array:
        """The sum of the top-level priors at each draw."""
        from instan.runs.influence import log_priors

        return log_priors(self.posterior, self.flat_points).top.sum(axis=1)

    def observed(self, of: Of = None) -> dict[str, Array]:
        """The values of each variate of the likelihood, in the order that the model reads them."""
        from instan.checks.predictive import Replicates

        return Replicates(self, of).observed()

    def replicates(
        self, draws: int | None = None, seed: int | None = None, of: Of = None
    ) -> dict[str, Array]:
        """New values of what `observed` gives, a row for each draw or for so many of them."""
        from instan.checks.predictive import Replicates

        return Replicates(self, of).draw(draws, seed)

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

    def link(self, *arguments: Any, **options: Any) -> Any:
        """The linear models of a fit of formulas. See `instan.link`."""
        from instan.checks.linking import link

        return link(self, *arguments, **options)

    def sim(self, *arguments: Any, **options: Any) -> Any:
        """Simulated outcomes of a fit of formulas. See `instan.sim`."""
        from instan.checks.linking import sim

        return sim(self, *arguments, **options)

    def prior(self, draws: int = 1000, seed: int | None = None) -> Fit:
        """Draws of the same program without its likelihood. Their `replicates` predict from it."""
        from instan.checks.priors import prior_draws

        return prior_draws(self.posterior, draws, seed)

    def sensitivity(self, of: Of = None) -> Table:
        """How far each parameter, or each expression in `of`, follows the priors and the data."""
        from instan.checks.sensitivity import sensitivity

        return sensitivity(self, of)

    # Further runs

    def extend(self, iterations: int, *, show_progress: bool | None = None) -> Fit:
        """Run each chain further, with no new warm-up. The fit grows in place, and is returned.

        The draws are those that a longer run with the same seed would have given.
        """
        from instan.runs.sampling import extend

        extend(self, iterations, show_progress)
        return self

    def extend_until(self, min_ess: float, cap: int, *, show_progress: bool | None = None) -> Fit:
        """Extend until every parameter has this bulk and tail ESS, or a chain has `cap` draws."""
        from instan.runs.sampling import extend_until

        extend_until(self, min_ess, cap, show_progress)
        return self

    def update(self, lines: Any = None, data: Any = None, **arguments: Any) -> Any:
        """Fit formulas again, with these lines in place of those about the same names, or with
        other data. Arguments that are not given stay as they were.

        For a fit of `brm`, `lines` is a formula in which `.` stands for what was there.
        """
        if dialect_of(self) == "brm":
            from instan.api.brm import update
        else:
            from instan.api.ulam import update

        return update(self, lines, data, arguments)

    # Files and other tools

    def save(self, path: PathLike) -> None:
        """Write one file that `instan.load` reads. An older file stays whole until this one is."""
        from instan.runs.storage import saving

        saving.save(saving.describe(self), path)

    def __reduce__(self) -> tuple[Any, ...]:
        from instan.runs.storage import saving

        if not (posterior := self.method.posterior):
            return super().__reduce__()
        kinds = saving.Kinds(type(posterior.model), type(posterior))
        return _from_bytes, (saving.to_bytes(self), kinds)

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


def _from_bytes(content: bytes, kinds: Any) -> Fit:
    from instan.runs.storage import saving

    return Fit.of(saving.from_bytes(content, kinds))
