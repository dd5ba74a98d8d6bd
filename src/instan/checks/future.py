"""Leave-future-out cross-validation, after Bürkner, Gabry and Vehtari (2020).

A fit to the past is reweighted as each time's observations arrive, and made again when the weights
grow too uneven.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from instan.checks.criteria import Score, label_each, terms_of
from instan.checks.observations import Derived, Observations, observations
from instan.checks.refits import fit_without, log_liks, settings_for
from instan.errors import CheckError
from instan.inference.settings import check_whole
from instan.results.draws import Of
from instan.results.source import dialect_of, regression_of
from instan.runs.seeds import choose_seed, job_seeds
from instan.statistics.criteria import log_mean_exp
from instan.statistics.psis import reliable_below, smooth

if TYPE_CHECKING:
    from instan.results.display.frames import Table

Array = np.ndarray

_TIMES_AT_ONCE = 64


class Forecasts(Observations):
    """Each is named by the first time that it is of."""

    unit = "forecast"

    def __init__(self, terms: Derived, names: list[str]) -> None:
        super().__init__(terms.draws)
        self._names, self._notes = names, terms.notes()
        self.count, self.source = len(names), terms.source

    def label(self, number: int) -> str:
        return self._names[number]

    def index(self) -> Any:
        return range(1, self.count + 1)  # forecasts are no rows of the data

    def notes(self) -> list[str]:
        return self._notes


def lfo(
    fit: Any,
    first: int | None = None,
    ahead: int = 1,
    *,
    time: Any = None,
    exact: bool = False,
    pointwise: bool = False,
    seed: int | None = None,
    of: Of = None,
) -> Table:
    """How well the past predicts the next `ahead` times together, once the `first` are known.

    By default the first half is. `time` has a number or date for each observation, or names the
    data that do; without it, they come in the data's order. `exact` refits at every time.
    """
    return lfo_score(observations(fit, of), first, ahead, time, exact, seed).table(pointwise)


def lfo_score(
    points: Observations,
    first: int | None = None,
    ahead: int = 1,
    time: Any = None,
    exact: bool = False,
    seed: int | None = None,
) -> Score:
    terms, seed = terms_of(points, "lfo"), choose_seed(seed)
    names, members = _times(terms, time)
    check_whole("ahead", ahead, 1)
    check_whole("first", first, 0, optional=True)
    first = len(names) // 2 if first is None else first
    origins = range(first, len(names) - ahead + 1)
    if not origins:
        raise CheckError(
            f"There are {len(names):,} times, which leaves nothing to predict with first={first}"
            f" and ahead={ahead}. Lower one of them."
        )
    settings, whole = settings_for(terms), _by_time(terms, members, terms.draws.flat_points)
    elpd, fitted, k = np.zeros((3, len(origins)))
    is_refit, unsound = np.zeros(len(origins), bool), 0
    log_lik, ratios = whole, np.zeros(0)
    for n, (now, own) in enumerate(zip(origins, job_seeds(seed, len(origins)), strict=True)):
        k[n] = np.nan
        if n and not exact:
            ratios = ratios + log_lik(now - 1)
            weights, k[n] = smooth(ratios)
        if not k[n] <= reliable_below(len(ratios)):
            future = terms.numbers[members >= now]
            draws, sound = fit_without(terms.posterior, settings, terms.listing.count, future, own)
            log_lik, ratios = _by_time(terms, members, draws), np.zeros(len(draws))
            weights, is_refit[n], unsound = ratios - np.log(len(draws)), True, unsound + (not sound)
        predicted = range(now, now + ahead)
        elpd[n] = log_mean_exp(weights + sum(map(log_lik, predicted))) + np.log(len(weights))
        fitted[n] = log_mean_exp(np.sum([whole(t) for t in predicted], axis=0))

    refits = f"{is_refit.sum():,} refit{'s' * (int(is_refit.sum()) > 1)}"
    known = f"{first:,} of {len(names):,} times"
    notes = [f"The forecasts reach {ahead} ahead, start after {known}, and took {refits}."]
    if ahead > 1:
        notes.append("The forecasts overlap, so standard errors are too small.")
    if unsound:
        notes.append(f"Unreliable: {unsound} of the refits diverged or did not converge.")
    columns = {"k": np.where(is_refit, np.nan, k), "k_raw": k}
    columns["repair"] = np.where(is_refit, "refit", "")
    forecasts = Forecasts(terms, [names[t] for t in origins])
    return Score("LFO", forecasts, elpd, fitted, notes, columns)


def _times(terms: Derived, time: Any) -> tuple[list[str], Array]:
    """The names of the times in order, and each observation's place among them."""
    if time is None:
        is_regression = dialect_of(terms.draws) == "brm"
        for name in regression_of(terms.draws).draft.unsorted if is_regression else ():
            raise CheckError(f'The rows are not in the order of {name}. Pass time="{name}".')
        if len(set(terms.variates)) > 1:
            _require_one_series(terms)
        label_each(terms, np.arange(terms.count), "times")  # which refuses an unknown order
        cells = np.arange(terms.count) if np.isnan(terms.places).any() else terms.places
        order, labels = np.argsort(cells), terms.labels()
        return [labels[number] for number in order], np.argsort(order)
    values = label_each(terms, time, "times")
    if values.dtype.kind not in "iufM" or np.isnan(values).any():
        raise CheckError("time must hold numbers or dates, with none missing.")
    distinct, members = np.unique(values, return_inverse=True)
    if values.dtype.kind == "M":
        return np.datetime_as_string(distinct, "auto").tolist(), members
    return [f"{each:.12g}" for each in distinct], members


def _require_one_series(terms: Derived) -> None:
    """Several variates have an order if they are one outcome and, row by row, its bounds."""
    roles, names = terms.posterior.model.program.roles, set(terms.variates) - {""}
    need = f"lfo needs time to put {terms.source} in order"
    if not any(all(roles.bears_on(term, name) for term in terms.terms) for name in names):
        raise CheckError(f"{need}, or of to pick one.")
    shapes = {np.shape(terms.posterior.data.get(name, ())) for name in names}
    if len(shapes) > 1 or np.isnan(terms.places).any() or len(set(terms.places)) < terms.count:
        raise CheckError(f"{need}. Pass a number or date for each observation.")


def _by_time(terms: Derived, members: Array, points: Array) -> Callable[[int], Array]:
    """The log likelihood at some draws of all that was observed at a time."""

    @functools.lru_cache(maxsize=4)
    def stretch(number: int) -> Array:
        chosen = np.flatnonzero(members // _TIMES_AT_ONCE == number)
        chosen = chosen[np.argsort(members[chosen], kind="stable")]
        starts = np.unique(members[chosen], return_index=True)[1]
        blocks = log_liks(terms.listing, points, terms.numbers[chosen])
        return np.vstack([np.add.reduceat(block, starts, axis=1) for block in blocks]).T.copy()

    return lambda time: stretch(time // _TIMES_AT_ONCE)[time % _TIMES_AT_ONCE]
