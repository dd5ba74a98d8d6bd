"""How well a fit should predict new observations: WAIC, PSIS, DIC and K-fold cross-validation.

Each is on the scale of deviance, so smaller is better.
"""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from instan.checks.fitted_rows import in_fitted_order
from instan.checks.observations import Derived, Observations, observations
from instan.checks.refits import refit_each, seconds_each
from instan.errors import CheckError, DataError, warn
from instan.files.labels import lookalikes, tidy
from instan.inference.settings import check_whole
from instan.results.draws import Draws, Of
from instan.results.trust import cautions, warn_if_untrusted
from instan.runs.chains import Chains
from instan.runs.prior import Prior
from instan.runs.seeds import choose_seed
from instan.statistics.convergence import effective_size, split
from instan.statistics.criteria import leave_one_out, log_mean_exp
from instan.statistics.psis import reliable_below

if TYPE_CHECKING:
    from instan.results.display.frames import Table

Array = np.ndarray

# Unasked, PSIS makes as many refits as should take this long.
REPAIR_SECONDS = 10.0
# An observation whose penalty is above this makes WAIC unreliable (Vehtari and others, 2017).
_PENALTY = 0.4


@dataclass
class Score:
    """One criterion, observation by observation."""

    name: str
    points: Observations
    elpd: Array
    fitted: Array  # what `elpd` is, less its penalty
    notes: list[str] = field(default_factory=list)
    columns: dict[str, Any] = field(default_factory=dict)
    groups: Array | None = None  # of observations that were left out together

    def error(self, values: Array, ddof: int) -> float:
        """The standard error of the sum of a value for each observation."""
        values = values if self.groups is None else np.bincount(self.groups, values)
        return float(np.sqrt(len(values) * values.var(ddof=ddof))) if len(values) > 1 else np.nan

    @property
    def std_err(self) -> float:
        return self.error(2 * self.elpd, ddof=0 if self.name == "WAIC" else 1)

    def table(self, pointwise: bool) -> Table:
        import pandas as pd

        from instan.results.display.frames import Table

        # In the book's tables for cross-validation, lppd is already out of sample.
        lppd = self.fitted if self.name in ("WAIC", "DIC") else self.elpd
        columns = {self.name: -2 * self.elpd, "lppd": lppd, "penalty": self.fitted - self.elpd}
        if pointwise:
            return self.by_observation({**columns, "std_err": self.std_err})
        frame = pd.DataFrame({name: [x.sum()] for name, x in columns.items()}, index=[1])
        return Table.of(frame.assign(std_err=self.std_err), 1, self.remarks())

    def by_observation(self, columns: dict[str, Any]) -> Table:
        import pandas as pd

        from instan.results.display.frames import Table

        columns = {**columns, **self.columns, "observation": self.points.labels()}
        frame = pd.DataFrame(columns, index=self.points.index())
        return Table.of(frame, 2, self.remarks())

    def remarks(self) -> list[str]:
        """What goes below a table of it."""
        count = f"{len(self.elpd):,} {self.points.unit}{'s' * (len(self.elpd) > 1)}"
        count += f" ({self.points.source})" if self.points.source else ""
        heading = f"From {count} and {self.points.length:,} draws."
        return [heading, *self.points.notes(), *self.notes, *cautions(self.points.draws)]


def lppd(fit: Any, *, of: Of = None) -> Array:
    """The log of each observation's likelihood, averaged over the draws."""
    warn_if_untrusted(fit)
    return observations(fit, of).each(log_mean_exp)


def WAIC(fit: Any, pointwise: bool = False, *, of: Of = None) -> Table:
    """The widely applicable information criterion. `of` is as for `fit.log_lik`."""
    return waic_score(observations(fit, of)).table(pointwise)


def PSIS(
    fit: Any,
    pointwise: bool = False,
    *,
    repair: bool | str = True,
    of: Of = None,
    executor: Executor | None = None,
) -> Table:
    """Leave-one-out cross-validation, by Pareto-smoothed importance sampling.

    Where that is unreliable, the model is fitted again without the observation: for as many as
    take about ten seconds, for "all" of them, or with `repair=False` for none.
    """
    return psis_score(observations(fit, of), repair, executor).table(pointwise)


LOO = PSIS


def DIC(fit: Any, pointwise: bool = False, *, of: Of = None) -> Table:
    """The deviance information criterion, at the mode of a quap fit or else at the mean."""
    return dic_score(observations(fit, of)).table(pointwise)


def kfold(
    fit: Any,
    k: int = 10,
    groups: Any = None,
    *,
    pointwise: bool = False,
    seed: int | None = None,
    of: Of = None,
    executor: Executor | None = None,
) -> Table:
    """Cross-validation by `k` refits, each without one random share of the observations.

    `groups` is a label for each observation, or the name of the data that hold them. A group's
    observations are left out together.
    """
    return kfold_score(observations(fit, of), k, groups, seed, executor).table(pointwise)


def waic_score(points: Observations) -> Score:
    ddof = int(points.draws.method.centre is not None)  # as the book has it for quap
    fitted, penalty = points.each(lambda block: (log_mean_exp(block), block.var(axis=1, ddof=ddof)))
    score = Score("WAIC", points, fitted - penalty, fitted)
    if (large := np.flatnonzero(penalty > _PENALTY)).size:
        names = _some(points, large, penalty)
        score.notes.append(f"The penalty is above {_PENALTY} for {names}. PSIS is safer there.")
    return score


def psis_score(
    points: Observations, repair: bool | str = True, executor: Executor | None = None
) -> Score:
    if repair not in (True, False, "all"):
        raise ValueError(f'repair must be True, False or "all", not {repair!r}.')
    r_eff, limit = _relative_efficiency(points.draws), reliable_below(points.length)
    fitted, elpd, k = points.each(lambda x: (log_mean_exp(x), *leave_one_out(x, r_eff)))
    columns = {"k": k.copy(), "k_raw": k, "repair": np.full(len(k), "", object)}
    score = Score("PSIS", points, elpd, fitted, columns=columns)
    high, advice = np.flatnonzero(k > limit), "Use kfold, or a likelihood with heavier tails."
    method = points.draws.method
    if not repair and isinstance(method, Chains):
        advice = "Without repair=False, the model is fitted again for these."
    if repair and high.size and isinstance(method, Chains) and (terms := points.derived):
        high = high[np.argsort(-k[high], kind="stable")]
        if repair != "all" and (
            most := int(REPAIR_SECONDS / seconds_each(terms, method.run))
        ) < len(high):
            high, advice = high[:most], 'repair="all" refits without each; kfold may be quicker.'
        refits = refit_each(terms, list(high[:, None]), method.seed, executor)
        for number, refit in zip(high, refits, strict=True):
            if isinstance(refit, Exception) or not refit.sound:
                advice = "A refit without such an observation did not converge."
            else:
                elpd[number] = refit.elpd[0]
                columns["k"][number], columns["repair"][number] = np.nan, "refit"
    if (done := np.flatnonzero(columns["repair"])).size:
        score.notes.append(
            f"Pareto k was above {limit:.2g} for {_some(points, done, k)}, so the model was"
            f" fitted again without {'each' if len(done) > 1 else 'it'}."
        )
    if (left := np.flatnonzero(columns["k"] > limit)).size:
        names = _some(points, left, k)
        score.notes.append(f"Unreliable: Pareto k is above {limit:.2g} for {names}. {advice}")
    return score


def _relative_efficiency(draws: Draws) -> float:
    """The variables' mean ESS for each draw, which sets the length of the tails as in ArviZ."""
    if draws.chains == 1 or draws.num_draws_sampling < 4:
        return 1.0
    kept = [x for x in draws.layout.variables if x.name != "log_lik"]
    columns = np.concatenate([[], *(np.arange(x.size) + x.offset for x in kept)]).astype(int)
    # A few hundred give the mean well enough.
    series = draws.values[:, :, columns[:: len(columns) // 500 + 1]].transpose(2, 0, 1)
    with np.errstate(all="ignore"):
        sizes = effective_size(split(np.ascontiguousarray(series))) if len(series) else np.empty(0)
    sizes = sizes[np.isfinite(sizes)] / (draws.num_draws)
    return float(sizes.mean()) if sizes.size else 1.0


def dic_score(points: Observations) -> Score:
    draws, posterior = points.draws, points.draws.posterior
    centre = draws.method.centre
    if centre is None:
        try:
            means = {x.name: draws[x.name].mean(axis=0) for x in draws.layout.parameters}
            centre = posterior.bound.unconstrain({name: np.array(x) for name, x in means.items()})
        except DataError:
            # The mean of Cholesky factors of correlations, say, is not one itself.
            centre = draws.flat_points.mean(axis=0)
    fitted = points.columns(0, points.count, centre[None])[0]
    return Score("DIC", points, 2 * points.each(lambda x: x.mean(axis=1)) - fitted, fitted)


def kfold_score(
    points: Observations,
    k: int = 10,
    groups: Any = None,
    seed: int | None = None,
    executor: Executor | None = None,
) -> Score:
    check_whole("k", k, 2)
    seed = choose_seed(seed)
    terms = terms_of(points, "kfold")
    members = np.arange(points.count) if groups is None else _groups(terms, groups)
    if (units := int(members.max()) + 1) < 2:
        raise CheckError("kfold needs at least two observations or groups.")
    k = min(k, units)
    fold = (np.random.default_rng(seed).permutation(units) % k)[members]
    folds = [np.flatnonzero(fold == number) for number in range(k)]
    elpd, unsound = np.full(points.count, np.nan), 0
    notes = [f"{k} folds{'' if groups is None else f' of {units:,} groups'}, seed {seed}."]
    for number, refit in enumerate(refit_each(terms, folds, seed, executor)):
        if isinstance(refit, Exception):
            notes.append(f"Fold {number + 1} failed, and is NaN: {refit or type(refit).__name__}")
        else:
            elpd[folds[number]], unsound = refit.elpd, unsound + (not refit.sound)
    if unsound:
        notes.append(f"Unreliable: {unsound} of the refits diverged or did not converge.")
    together = None if groups is None else members
    return Score(
        "kfold", points, elpd, points.each(log_mean_exp), notes, {"fold": fold + 1}, together
    )


def terms_of(points: Observations, who: str) -> Derived:
    if isinstance(points.draws.method, Prior):
        raise CheckError(
            f"{who} scores refits to the data, but these draws are from the prior. Pass a fit of"
            " the posterior, or use lppd to score the prior."
        )
    if points.derived is None:
        raise CheckError(
            f"{who} leaves terms out of the model, but log_lik is not a list of those terms. Pass"
            ' the variate, as in of="y", to score the terms instead.'
        )
    return points.derived


def label_each(terms: Derived, given: Any, what: str) -> Array:
    """A label for each observation, from such labels or the name of the data that hold them."""
    model, data = terms.posterior.model, terms.posterior.data
    if isinstance(given, str):
        columns = model.formulas.fitted_columns().values if model.formulas else {}
        if given not in columns and model.spelt(given) not in data:
            raise CheckError(f"The model's data have no {given}. Pass one for each observation.")
        given = columns[given] if given in columns else data[model.spelt(given)]
    else:
        given = in_fitted_order(terms.draws, f"the {what}", given)
    labels = np.asarray(given)
    size = labels.size
    # Labels in the shape of the variate go by its cells, in whatever order the model reads them.
    is_plain = not np.isnan(terms.places).any()
    if is_plain and all(labels.shape == data[name].shape for name in set(terms.variates)):
        labels = labels.ravel()[terms.places.astype(int)]
    elif terms.draws.discrete and not is_plain and not np.isnan(terms.places).all():
        raise CheckError(
            f"Some observations are summed over discrete parameters, so {what} cannot be matched"
            " to their rows. Give every row a cell, and fix the known ones by their bounds."
        )
    if labels.shape != (terms.count,):
        raise CheckError(f"There are {terms.count:,} observations, but {size:,} {what}.")
    return labels


def _groups(terms: Derived, groups: Any) -> Array:
    """Each observation's group, counted from 0."""
    import pandas as pd

    codes, distinct = pd.factorize(label_each(terms, groups, "group labels"))
    if (codes < 0).any():
        raise CheckError(f"Observation {int(codes.argmin()) + 1} has no group.")
    merged, texts = pd.factorize(np.array([tidy(str(label)) for label in distinct], object))
    if message := lookalikes("groups", list(texts)):
        warn(message)
    return merged[codes]


def _some(points: Observations, numbers: Array, sizes: Array) -> str:
    """Some observations by name, the largest first."""
    worst = numbers[np.argsort(-sizes[numbers], kind="stable")][:3]
    named = ", ".join(f"{points.label(number)} at {sizes[number]:.2f}" for number in worst)
    count = f"{len(numbers):,} observation{'s' * (len(numbers) > 1)}"
    return f"{count} ({named}{', ...' * (len(numbers) > 3)})"
