"""Tables of predictions, comparisons and slopes, for each row or averaged over rows."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from instan.checks.effects.averages import Groups, by_columns
from instan.checks.effects.contrasts import (
    COMPARISONS,
    SLOPES,
    Quantity,
    contrasts,
    derivatives,
    named,
    narrowed,
)
from instan.checks.effects.designs import design_of
from instan.checks.effects.evaluation import Evaluation, categories
from instan.checks.effects.rows import Rows, values_of
from instan.checks.fitted_rows import fitted_order
from instan.checks.prediction import check_choice
from instan.errors import CheckError
from instan.results.display.estimates import Estimates, summarised
from instan.results.draws import Draws
from instan.results.quantities.summaries import tails_of
from instan.results.trust import cautions

KEPT_CELLS = 2**25  # the most draws that a table of single rows keeps


def predictions(
    fit: Draws,
    newdata: Any = None,
    by: Any = None,
    weights: Any = None,
    *,
    variables: Any = None,
    kind: str = "mean",
    of: str | None = None,
    effects: str = "fitted",
    new_groups: bool = False,
    scores: Any = None,
    prob: float = 0.95,
    draws: int | None = None,
    seed: int | None = None,
) -> Estimates:
    """The expected outcome of each row, or with `kind="outcome"` a new one.

    `by=True` averages over the rows, and `by="g"` within each value of g; `weights` weighs them.
    `variables` sets some predictors in every row, to each of their levels or of the values given.
    """
    rows = Rows.of(design_of(fit, of), newdata, effects, new_groups)
    asked = {} if variables is None else named(rows.design, variables)
    levels = [values_of(rows.design, name, value) for name, value in asked.items()]
    settings = [dict(zip(asked, values, strict=True)) for values in itertools.product(*levels)]
    quantities = [Quantity(setting, (setting,)) for setting in settings]
    evaluation = Evaluation(rows, quantities, kind, draws, seed, scores)
    return _table(evaluation, quantities, by, weights, prob, "")


def comparisons(
    fit: Draws,
    variables: Any = None,
    newdata: Any = None,
    by: Any = None,
    weights: Any = None,
    *,
    comparison: Any = "difference",
    of: str | None = None,
    effects: str = "fitted",
    new_groups: bool = False,
    scores: Any = None,
    prob: float = 0.95,
    draws: int | None = None,
    seed: int | None = None,
) -> Estimates:
    """How the expected outcome changes when one predictor does, and the rest stay as they are.

    `variables` names them, or maps each to a step, two values, or a word such as "sd" or
    "pairwise". With `by` or `weights`, the predictions are averaged and then compared.
    """
    if not callable(comparison):
        check_choice("comparison", comparison, COMPARISONS)
    rows = Rows.of(design_of(fit, of), newdata, effects, new_groups)
    asked = named(rows.design, variables).items()
    quantities = [x for name, how in asked for x in contrasts(rows, name, how, comparison)]
    evaluation = Evaluation(rows, quantities, "mean", draws, seed, scores)
    return _table(evaluation, quantities, by, weights, prob, "changes in ")


def slopes(
    fit: Draws,
    variables: str | Sequence[str] | None = None,
    newdata: Any = None,
    by: Any = None,
    weights: Any = None,
    *,
    slope: str = "dydx",
    of: str | None = None,
    effects: str = "fitted",
    new_groups: bool = False,
    scores: Any = None,
    prob: float = 0.95,
    draws: int | None = None,
    seed: int | None = None,
) -> Estimates:
    """The derivative of the expected outcome in each predictor, or an elasticity such as "eyex".

    Categories, and predictors that take only whole numbers, get their `comparisons`.
    """
    check_choice("slope", slope, SLOPES)
    rows = Rows.of(design_of(fit, of), newdata, effects, new_groups)
    asked = named(rows.design, variables)
    if any(how is not None for how in asked.values()):
        raise ValueError("slopes takes the names of variables. For given values, use comparisons.")
    for name in asked:
        if name not in rows.design.whole and name.partition("[")[0] in rows.design.jumpy:
            raise CheckError(
                f"{name} acts through a discrete parameter, whose draws have no slope. Use"
                " comparisons, averaged over the rows with by=True."
            )
    quantities = [x for name in asked for x in derivatives(rows, name, slope)]
    evaluation = Evaluation(rows, quantities, "mean", draws, seed, scores)
    for quantity in (x for x in quantities if x.scale is not None):
        if (jumps := evaluation.jumps(quantity, narrowed(rows, quantity))).any():
            name, row = quantity.keys["term"], int(jumps.argmax())
            raise CheckError(
                f"The mean of {rows.design.title} jumps where {name} is"
                f" {rows.column(name).iloc[row]}, in row {row + 1}, so it has no slope there. Use"
                " comparisons."
            )
    return _table(evaluation, quantities, by, weights, prob, "slopes of ")


def _table(
    evaluation: Evaluation,
    quantities: list[Quantity],
    by: Any,
    weights: Any,
    prob: float,
    what: str,
) -> Estimates:
    rows, design = evaluation.rows, evaluation.rows.design
    tails_of(prob)
    groups, is_set = None, quantities[0].keys.keys() & quantities[0].settings[0].keys()
    if (by is None or by is False) and weights is None:
        units = rows.frame[[x for x in rows.frame if x in design.needed and x not in is_set]]
    else:
        columns = {k: x for k, x in by_columns(rows, by).items() if k not in is_set}
        groups = Groups(rows, columns, weights)
        units = groups.keys

    summaries, kept = [], list[np.ndarray]()
    for quantity in quantities:
        parts = [evaluation.averages(quantity, groups)] if groups else evaluation.windows(quantity)
        for values in parts:
            width = values.shape[2]
            summaries.append(summarised(values.reshape(len(values), -1), prob))
            if groups or evaluation.count * len(quantities) * len(units) * width <= KEPT_CELLS:
                kept.append(values.reshape(len(values), -1))

    which, unit, category = np.indices((len(quantities), len(units), width)).reshape(3, -1)
    keys = pd.DataFrame([x.keys for x in quantities], range(len(quantities))).iloc[which]
    keys = keys.reset_index(drop=True)
    if width > 1:
        keys["category"] = pd.Categorical.from_codes(category, categories(design, width))
    units = units.iloc[unit].reset_index(drop=True)
    keys = keys.join(units.rename(columns={name: f"{name}_" for name in keys}))
    notes = [_heading(evaluation, groups, weights, prob, what, width)]
    notes += [*_notes(rows, quantities[0], evaluation.kind), *cautions(design.fit)]
    draws = np.hstack(kept) if kept else None
    index = None
    if groups is None and (len(keys) == 1 or len(rows) > 1):
        order = fitted_order(design.fit, len(rows)) if rows.order is None else rows.order
        index = order.index_of(len(rows))[unit]
    return Estimates.beside(keys, np.vstack(summaries), prob, draws, notes, index)


def _heading(
    evaluation: Evaluation, groups: Groups | None, weights: Any, prob: float, what: str, width: int
) -> str:
    title, count = evaluation.rows.design.title, len(evaluation.rows)
    subject = f"new values of {title}" if evaluation.kind == "outcome" else f"the mean of {title}"
    subject = title if evaluation.rows.design.is_parameter else subject
    subject += " in each category" * (width > 1)
    how = "averaged" if weights is None else "averaged with weights"
    over = f", {how} over {count:,} row{'s' * (count > 1)}" * bool(groups)
    return f"Medians and {100 * prob:g}% intervals of {what}{subject}{over}."


def _notes(rows: Rows, quantity: Quantity, kind: str) -> list[str]:
    if rows.effects != "fitted":
        where = "drawn afresh" if rows.effects == "new" else "at the centre of their population"
        return [f"Varying effects are {where}."]
    names = rows.unset(quantity.settings[0])
    whose = "new" if kind == "outcome" else "typical"
    return [f"For a {whose} {' and '.join(names)}."] if names else []
