"""Predictions to which several fits contribute, each by its weight."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from instan.checks.comparison import compare
from instan.checks.linking import linear_models, link, sim
from instan.checks.naming import named
from instan.checks.prediction import predict
from instan.checks.predictive import Replicates
from instan.compiler.lower.prediction.outcomes import outcomes_of
from instan.errors import CheckError, warn
from instan.files.labels import some
from instan.formulas.ulam.families import density_of
from instan.formulas.ulam.translation import Formulas
from instan.results.counts import count_of
from instan.results.draws import Draws
from instan.results.quantities.selection import Samples
from instan.results.source import dialect_of, formulas_of, regression_of
from instan.results.trust import warn_if_untrusted
from instan.runs.seeds import choose_seed

Array = np.ndarray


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
    _require_one_coding(models)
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
    jobs = [
        (fit, count, seed + number)
        for number, (fit, count) in enumerate(zip(models.values(), counts, strict=True))
        if count
    ]
    outcomes = [_outcomes(fit, data, count, own) for fit, count, own in jobs]
    if len({each.shape[1:] for each in outcomes}) > 1:
        raise CheckError(
            "The fits predict different numbers of values. In new data, give each column a value"
            " for every row."
        )
    links = [
        link(fit, data, n=count, vars=name, seed=own)
        for (fit, count, own), name in zip(jobs, _alike([x[0] for x in jobs]), strict=False)
    ]
    found = {"link": links, "sim": outcomes}
    return Samples({kind: np.concatenate(parts) for kind, parts in found.items() if parts})


def _require_one_coding(models: Mapping[str, Draws]) -> None:
    """Categories are drawn as their numbers, which must mean the same in every fit."""
    coded = [(name, labels) for name, fit in models.items() if (labels := _categories(fit))]
    for name, labels in coded[1:]:
        if labels != coded[0][1]:
            raise CheckError(
                f"{coded[0][0]} numbers its outcome's categories as {some(coded[0][1])}, and {name}"
                f" as {some(labels)}. Fit both with the same categories, in one order."
            )


def _categories(fit: Draws) -> list[str]:
    if dialect_of(fit) == "brm":
        return [label for each in regression_of(fit).observed for label in each.categories]
    labels, outcomes = fit.posterior.labels, outcomes_of(fit.posterior.model.program.unsummed.roles)
    return [
        str(x) for name in outcomes for x in labels.coords.get(labels.indices.get(name, ""), ())
    ]


def _alike(fits: Sequence[Draws]) -> list[str]:
    """A linear model of each fit, all of which play one part; or none."""
    models = [formulas_of(fit) for fit in fits if dialect_of(fit) == "ulam"]
    if len(models) < len(fits) or not all(map(linear_models, models)):
        return []
    parts = list(map(_parts, models))
    for part in parts[0]:
        if all(part in each for each in parts):
            return [each[part] for each in parts]
    warn("The fits' linear models are of different quantities, so the ensemble has sim, not link.")
    return []


def _parts(model: Formulas) -> dict[tuple[str, ...], str]:
    """The linear models that the outcome's line reads, by what they are to it; the centre first."""
    lines = (x for x in model.expanded(fuses=False) if x.arrow == "~")
    right = next(x.right for x in lines if model.outcome in x.subject.names)
    density, linear = density_of(right), linear_models(model)
    whole = {key: x.args[0] if x.kind == "index" else x for key, x in density.named.items()}
    bare = {key: x.value for key, x in whole.items() if x.kind == "name" and x.value in linear}
    parts: dict[tuple[str, ...], str] = {}
    if density.centre in bare:
        parts["chance" if density.centre == "prob" else "location",] = bare[density.centre]
    parts |= {(density.name, key): name for key, name in bare.items()}
    line = "".join(right.span.text.split())
    return parts | {(line, name): name for name in linear if name in right.names}


def _outcomes(fit: Draws, data: Any, count: int, seed: int) -> Array:
    if dialect_of(fit) == "ulam":
        drawn = sim(fit, data, n=count, seed=seed)
        return np.asarray(drawn[formulas_of(fit).outcome] if isinstance(drawn, Mapping) else drawn)
    if data is None:
        found = Replicates(fit).draw(count, seed)
    else:
        found = predict(fit, data, "outcome", count, seed, None, "fitted", False)
    outcomes = found.values() if isinstance(found, Mapping) else [found]
    return np.hstack([each.reshape(count, -1) for each in outcomes])
