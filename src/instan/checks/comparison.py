"""Several fits side by side: their estimates, their scores, and their joint predictions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from instan.checks import criteria
from instan.checks.criteria import Score
from instan.checks.future import lfo_score
from instan.checks.held_out import HeldOut, holdout_score
from instan.checks.linking import linear_models, link, sim
from instan.checks.naming import named
from instan.checks.new_data import differs
from instan.checks.observations import Observations, observations
from instan.checks.prediction import check_choice, predict
from instan.checks.predictive import Replicates
from instan.errors import CheckError
from instan.results.counts import count_of
from instan.results.display.digits import is_constant, significant
from instan.results.display.frames import Table
from instan.results.draws import Draws, Of
from instan.results.quantities.selection import Samples
from instan.results.source import dialect_of, formulas_of, regression_of
from instan.results.trust import cautions, warn_if_untrusted
from instan.runs.seeds import choose_seed
from instan.statistics.criteria import stacking_weights

Array = np.ndarray

_SCORES: dict[str, Callable[..., Score]] = {
    "waic": criteria.waic_score,
    "psis": criteria.psis_score,
    "loo": criteria.psis_score,
    "dic": criteria.dic_score,
    "kfold": criteria.kfold_score,
    "lfo": lfo_score,
    "holdout": holdout_score,
}


def compare(
    *fits: Any, func: Any = "WAIC", weights: str = "akaike", of: Of = None, **options: Any
) -> Table:
    """Fits of the same observations, best first, by the score `func`.

    That is "WAIC", "PSIS", "DIC", "kfold", "lfo" or "holdout". `weights` may be "stacking".
    Other options are those of `func`. `attrs["dSE"]` of the result has the standard error of the
    difference for every pair.
    """
    if not fits:
        fits = ({x: options.pop(x) for x in list(options) if isinstance(options[x], Draws)},)
    typed = str(getattr(func, "__name__", func))
    kind = typed.lower() if typed.lower() in _SCORES else typed
    check_choice("func", kind, _SCORES)
    check_choice("weights", weights, ("akaike", "stacking"))
    if kind == "kfold":
        options["seed"] = choose_seed(options.get("seed"))  # the same folds for all
    read: Callable[..., Observations] = observations
    if kind == "holdout":
        read, options = functools.partial(HeldOut, **options), {}
    models, points = named(fits, (Draws, np.ndarray)), {}
    for name, fit in models.items():
        try:
            points[name] = read(fit, of=of)
        except CheckError as error:
            raise CheckError(f"In {name}: {error}") from None
    orders, notes = _align(points)
    notes += _unlike(models)
    if kind == "lfo" and orders:
        orders = {}  # its forecasts are in the order of time
    if len({each.draws.method.centre is None for each in points.values()}) > 1:
        notes.append("Some fits are from quap and some are not, which may explain a difference.")
    scores = {name: _SCORES[kind](each, **options) for name, each in points.items()}
    scores = dict(sorted(scores.items(), key=lambda item: -item[1].elpd.sum()))
    for name, score in scores.items():
        notes += [f"{name}: {note}" for note in (*score.points.notes(), *score.notes)]

    first = next(iter(points))
    elpd = np.array([score.elpd[(orders or {}).get(name, ...)] for name, score in scores.items()])
    pairs = np.array([[scores[first].error(2 * (a - b), ddof=1) for a in elpd] for b in elpd])
    pairs[np.eye(len(pairs), dtype=bool) | (orders is None)] = np.nan
    total = -2 * elpd.sum(axis=1)
    shares = np.exp((total[0] - total) / 2)
    if weights == "stacking":
        if orders is None or np.isnan(elpd).any():
            raise CheckError(" ".join(["Stacking needs every score of every observation.", *notes]))
        shares = stacking_weights(elpd)
    title = scores[first].name
    columns = {
        title: total,
        "SE": [score.std_err for score in scores.values()],
        f"d{title}": total - total[0],
        "dSE": pairs[0],
        f"p{title}": [(score.fitted - score.elpd).sum() for score in scores.values()],
        "weight": shares / shares.sum(),
    }
    digits = dict(zip(columns, (1, 2, 1, 2, 1, 2), strict=True))
    if kind == "holdout":
        del columns["pholdout"], digits["pholdout"]
    count = f"{elpd.shape[1]:,} {scores[first].points.unit}s"
    heading = f"{count}; {weights.capitalize()} weights. Smaller is better."
    notes = [heading, *notes, *cautions(models)]
    table = Table.of(pd.DataFrame(columns, index=list(scores)), digits, notes)
    table.attrs["dSE"] = pd.DataFrame(pairs, list(scores), list(scores)).to_dict()
    return table


def _align(points: dict[str, Observations]) -> tuple[dict[str, Array] | None, list[str]]:
    """The order that puts each fit's observations in step with the first's, if one is known."""
    (first, ours), *others = points.items()
    orders, notes = {}, []
    for name, theirs in others:
        if ours.count != theirs.count:
            raise CheckError(
                f"{first} has {ours.count:,} observation{'s' * (ours.count > 1)} and {name} has"
                f" {theirs.count:,}, so they cannot be compared. Fit both to the same rows, with"
                " the same unit: a binomial count is one observation, and so is a Bernoulli trial."
            )
        # A log_lik that is not just the model's terms is taken on trust.
        a, b = (x if isinstance(x, HeldOut) else x.derived for x in (ours, theirs))
        if a is None or b is None:
            continue
        names = a.source, b.source
        order = orders[name] = np.arange(a.count)
        labels = [np.array(x.labels()) for x in (a, b)]
        if np.array_equal(np.sort(labels[0]), np.sort(labels[1])):
            order[np.argsort(labels[0])] = np.argsort(labels[1])
        left, right = a.values, _recoded(b.values, theirs.draws, ours.draws)
        known = ~np.isnan(left + right[order])
        if not known.any() and (names[0] == names[1] or not all(names)):
            continue
        if known.any() and np.allclose(left[known], right[order][known], 1e-9, 0):
            continue
        if not (known.any() and np.allclose(np.sort(left), np.sort(right), 1e-9, 0)):
            raise CheckError(
                f"{first} is a model of {names[0]} and {name} of {names[1]}, whose values differ,"
                " so they cannot be compared. Model the same values in both: for example, write"
                " y ~ lognormal in place of log(y) ~ normal."
            )
        notes.append(f"{first} and {name} read the data in different orders, so dSE is unknown.")
    return None if notes else orders, notes


def _recoded(values: Array, fit: Draws, other: Draws) -> Array:
    """Categories as the other fit numbers them, if it has the same ones in another order."""
    own, wanted = _categories(fit), _categories(other)
    if own == wanted or set(own) != set(wanted):
        return values
    return np.interp(values, np.arange(len(own)) + 1, [wanted.index(x) + 1 for x in own])


def _categories(fit: Draws) -> list[Any]:
    """Those of a regression's only outcome, if it numbers them from 1."""
    outcomes = regression_of(fit).observed if dialect_of(fit) == "brm" else []
    is_coded = len(outcomes) == 1 and outcomes[0].support.lower == 1
    return list(outcomes[0].categories) if is_coded else []


def _unlike(models: Mapping[str, Any]) -> list[str]:
    """Regressions of the same values may yet have other rows, weights or censoring."""
    fits = {k: x for k, x in models.items() if isinstance(x, Draws) and dialect_of(x) == "brm"}
    outcomes = {name: regression_of(fit).observed for name, fit in fits.items()}
    alone = [(name, each[0]) for name, each in outcomes.items() if len(each) == 1]
    kept = [(name, regression_of(fit).frame.kept) for name, fit in fits.items()]
    return [
        f"{first} and {name} leave out different rows for missing values, so their scores cannot"
        " be compared. Fit both to the rows that are complete."
        for first, ours in kept[:1]
        for name, theirs in kept[1:]
        if len(ours) == len(theirs) and (ours != theirs).any()
    ] + [
        f"{first} and {name} differ in their {what}, so their scores cannot be compared."
        for first, ours in alone[:1]
        for name, theirs in alone[1:]
        for what in ("weights", "censoring")
        if differs(*(np.sort(getattr(x, what)).round(9) for x in (ours, theirs)))
    ]


def coeftab(*fits: Any, se: bool = False, digits: int | None = None) -> Table:
    """Each parameter's mean in each fit, and the number of observations.

    `se` adds the posterior sds as rows; `attrs["sd"]` has them in any case, by fit and label.
    Without `digits`, a row is shown to the second digit of its smallest sd.
    """
    means, sds = {}, {}
    counts: dict[str, float] = {}
    for name, fit in (models := named(fits)).items():
        columns = fit.main_columns
        labels = [fit.layout.label(column) for column in columns]
        found = fit.method.summarize(fit, columns, ())
        means[name], sds[name] = pd.Series(found.mean, labels), pd.Series(found.sd, labels)
        try:
            counts[name] = observations(fit).count
        except CheckError:
            counts[name] = np.nan
    mean, sd = (pd.concat(x, axis=1, sort=False) for x in (means, sds))
    least = sd.mask(is_constant(mean, sd)).min(axis=1).to_numpy()
    decimals = significant(least, 2) if digits is None else [digits] * len(sd)
    rows = [mean, *[sd.add_suffix(".se", axis=0)] * se, pd.DataFrame(counts, ["nobs"], dtype=float)]
    of_sds = np.nan_to_num(decimals) if se else []
    by_fit = dict.fromkeys(means, [*decimals, *of_sds, 0])
    table = Table.of(pd.concat(rows), by_fit, cautions(models))
    table.attrs["sd"] = sd.to_dict()
    return table


def ensemble(
    *fits: Any,
    data: Any = None,
    n: int = 1000,
    func: Any = "WAIC",
    weights: Any = "akaike",
    seed: int | None = None,
) -> Samples:
    """`n` predictions, of which each fit makes its weight's share, in the order of the fits.

    `weights` is as for `compare`, or a number for each fit. Every fit gives "sim", for the fitted
    data or for new `data`, and formulas give "link" too.
    """
    n = count_of("n", n)
    if data is None and len(fits) > 1 and not isinstance(fits[-1], Draws):
        fits, data = fits[:-1], fits[-1]
    models, seed = named(fits), choose_seed(seed)
    warn_if_untrusted(models)
    if isinstance(weights, str):
        weights = compare(models, func=func, weights=weights)["weight"]
    if isinstance(weights, Mapping | pd.Series):
        if lacking := [name for name in models if name not in weights]:
            raise ValueError(
                f"weights has none for {lacking[0]}. The fits are {', '.join(models)}."
            )
        weights = [weights[name] for name in models]
    shares = np.asarray(weights, float)
    if shares.shape != (len(models),) or not ((shares >= 0).all() and 0 < shares.sum() < np.inf):
        raise ValueError(f"weights must be {len(models)} numbers, 0 or more, and not all 0.")
    counts = np.diff(np.round(n * shares.cumsum() / shares.sum()), prepend=0).astype(int).tolist()
    parts = [
        _predict(fit, data, count, seed + number)
        for number, (fit, count) in enumerate(zip(models.values(), counts, strict=True))
        if count
    ]
    if len({part["sim"].shape[1:] for part in parts}) > 1:
        raise CheckError("The fits predict different numbers of values.")
    kinds = [kind for kind in parts[0] if all(kind in part for part in parts)]
    return Samples({kind: np.concatenate([part[kind] for part in parts]) for kind in kinds})


def _predict(fit: Draws, data: Any, count: int, seed: int) -> dict[str, Array]:
    if dialect_of(fit) == "ulam":
        model = formulas_of(fit)
        drawn = sim(fit, data, n=count, seed=seed)
        parts = {"sim": drawn[model.outcome] if isinstance(drawn, Mapping) else drawn}
        if first := linear_models(model)[:1]:
            parts = {"link": link(fit, data, n=count, vars=first, seed=seed), **parts}
        return parts
    if data is None:
        found = Replicates(fit).draw(count, seed)
    else:
        found = predict(fit, data, "outcome", count, seed, None, "fitted", False)
    outcomes = found.values() if isinstance(found, Mapping) else [found]
    return {"sim": np.hstack([each.reshape(count, -1) for each in outcomes])}
