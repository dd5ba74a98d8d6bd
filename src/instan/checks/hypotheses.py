"""Statements about parameters, such as "Days > 0", with the evidence for each."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from instan.checks.prediction import check_choice
from instan.checks.priors import prior_values
from instan.errors import CheckError
from instan.files.layout import AxisLabels, Layout, side_by_side
from instan.results.display.digits import by_spread, significant
from instan.results.display.estimates import Drawn, Estimates
from instan.results.draws import Draws, as_list
from instan.results.method import Method
from instan.results.quantities import regression
from instan.results.quantities.expressions import ExpressionError
from instan.results.quantities.summaries import cells_of
from instan.results.trust import cautions
from instan.runs.seeds import choose_seed
from instan.statistics.densities import density_at_zero

Array = np.ndarray

# A name that is not a function's. In brms's, a colon joins the factors of an interaction.
_NAME = re.compile(r"(?<![\w.])([^\W\d]\w*+(?:[.:]\w++)*+)(?!\s*\()(\[[^\[\]]*\])?")
_SIGN = re.compile(r"\[[^\[\]]*\]|([<>=!]=?)")
_R_FUNCTIONS = {"plogis": "inv_logit", "qlogis": "logit", "pnorm": "Phi", "qnorm": "inv_Phi"}
_PRIOR_DRAWS = 40_000
_ATOM = 1e-3  # the share of them at exactly 0 that rounding does not explain


class Statement(NamedTuple):
    """That a `difference` is below, above or at zero."""

    difference: str
    sign: str

    @classmethod
    def of(cls, text: str) -> Statement:
        signs = [x for x in _SIGN.finditer(text) if x[1]]
        sides = [text[: signs[0].start()].strip(), text[signs[0].end() :].strip()] if signs else []
        if len(signs) != 1 or signs[0][1].startswith("!") or not all(sides):
            raise ExpressionError(
                f"`{text[:200]}` must have two sides with one of <, > and = between them, as"
                ' "x > 0" has. For other events, use fit.probability.'
            )
        left, right = sides
        return cls(f"({left})" + f"-({right})" * (right != "0"), signs[0][1][0])

    @property
    def names(self) -> list[str]:
        return [match[0] for match in _NAME.finditer(self.difference)]

    def cells(self, draws: Draws, full: Mapping[str, str]) -> tuple[Array, list[str]]:
        """The difference in each draw, with a column and a label for each of its cells.

        `full` has the name among the draws for each of its own.
        """
        keys = {name: f"v{k}_" for k, name in enumerate(self.names)}
        written = {key: name for name, key in keys.items()}
        arrays = {key: _values(draws, full[name]) for name, key in keys.items()}
        labels = {key: draws.layout.axis_labels.get(full[name], ()) for name, key in keys.items()}
        text = _NAME.sub(lambda name: keys[name[0]], self.difference)
        text = re.sub(r"\w+(?=\s*\()", lambda call: _R_FUNCTIONS.get(call[0], call[0]), text)
        if not arrays:
            raise ExpressionError(f"`{self.difference}` names no parameter.")
        try:
            values, names = cells_of(_as_draws(arrays, labels), text)
        except ExpressionError as error:
            message = re.sub(r"v\d+_", lambda key: written.get(key[0], key[0]), str(error))
            raise ExpressionError(message) from None
        return values[0], [name.removeprefix(f"({text})").removeprefix(text) for name in names]


def hypothesis(
    fit: Draws | Estimates,
    hypotheses: str | Sequence[str] | Mapping[str, str],
    class_: str | None = "b",
    group: str | None = None,
    *,
    scope: str = "standard",
    alpha: float = 0.05,
    robust: bool = False,
    seed: int | None = None,
) -> Drawn:
    """For each statement, the difference of its sides and the odds that it holds.

    A name is first sought with the prefix of its `class_` and `group`, so that "x" is `b_x`. For
    an equation, the odds are the Savage-Dickey ratio. In a table of effects, b1 is the first row.
    The `scope` "ranef" or "coef" gives a row for each level of a regression's `group`.
    """
    if not 0 < alpha < 0.5:
        raise ValueError(f"alpha must lie between 0 and 0.5, not {alpha}.")
    if not isinstance(fit, Draws | Estimates):
        raise TypeError(f"Expected a fit or a table of effects, not {type(fit).__name__}.")
    if isinstance(hypotheses, Mapping):
        texts = list(hypotheses.items())
    else:
        texts = [("", text) for text in as_list(hypotheses)]
    if not texts or not all(isinstance(text, str) for _, text in texts):
        raise TypeError('Give one or more statements as text, such as "x > 0".')
    prefix = f"{class_}_" * bool(class_) + f"{group}__" * bool(group)
    draws, seed = fit if isinstance(fit, Draws) else _rows_of(fit), choose_seed(seed)
    check_choice("scope", scope, ("standard", "ranef", "coef"))
    if scope != "standard":
        draws, prefix = _by_level(fit, group, scope == "coef"), ""

    rows, columns, notes = [], [], dict[str, None]()
    for title, text in texts:
        statement = Statement.of(text)
        full = {name: _full_name(draws, prefix, name) for name in statement.names}
        values, labels = statement.cells(draws, full)
        if holes := np.isnan(values).any(axis=1).sum():
            raise ExpressionError(f"`{text}` reads NaN in {holes:,} draws.")
        prior = None
        try:
            if statement.sign == "=":
                prior = statement.cells(_prior_of(draws, full.values(), seed), full)[0]
                if np.isnan(prior).all(axis=0).any():
                    raise CheckError("Its prior is flat, or hard to draw from. Set a proper one.")
        except CheckError as error:
            prior, notes[f"`{text}` has no evidence ratio. {error}"] = None, None
        for k, label in enumerate(labels):
            row = _row(values[:, k], statement.sign, prior if prior is None else prior[:, k], alpha)
            if robust:
                row["Estimate"] = middle = np.median(values[:, k])
                row["Est.Error"] = 1.4826 * np.median(np.abs(values[:, k] - middle))
            name = title or f"{statement.difference} {statement.sign} 0"
            rows.append({"Hypothesis": f"{name} {label}".strip(), **row})
        columns.append(values)

    frame = pd.DataFrame(rows, index=pd.RangeIndex(1, len(rows) + 1))
    decimals = by_spread(frame["Est.Error"].to_numpy(), frame.iloc[:, 3:5].to_numpy().T)
    digits = dict.fromkeys(frame.columns[1:5], decimals) | {"Post.Prob": 3}
    digits["Evid.Ratio"] = np.minimum(significant(frame["Evid.Ratio"].to_numpy(), 2), 4)
    legend = (
        f"Intervals are {100 - 200 * alpha:g}% for < and >, and {100 - 100 * alpha:g}% for =. A"
        f" star marks a probability above {1 - alpha:g}, or for = an interval without 0."
    )
    if any(Statement.of(text).sign == "=" for _, text in texts):
        legend += " For =, Evid.Ratio is a Bayes factor, and Post.Prob starts from even odds."
    return Drawn.of(frame, digits, [legend, *notes, *cautions(fit)]).keeping(np.hstack(columns))


def _row(values: Array, sign: str, prior: Array | None, alpha: float) -> dict[str, Any]:
    tail = alpha / 2 if sign == "=" else alpha
    low, high = np.quantile(values, [tail, 1 - tail])
    odds: Any
    star: Any
    with np.errstate(all="ignore"):
        if sign != "=":
            share = np.mean(values > 0 if sign == ">" else values < 0)
            odds, star = share / (1 - share), share > 1 - alpha
        else:
            odds, star = np.float64(np.nan), not low <= 0 <= high
            if prior is not None:
                prior = prior[np.isfinite(prior)]
                odds = _bayes_factor(values, prior)
            share = 1 / (1 + 1 / odds)
    summary = {"Estimate": values.mean(), "Est.Error": values.std(ddof=1)}
    summary |= {"CI.Lower": low, "CI.Upper": high, "Evid.Ratio": odds, "Post.Prob": share}
    return summary | {"Star": "*" * bool(star)}


def _bayes_factor(values: Array, prior: Array) -> Any:
    """For a difference of 0. If the prior gives that a probability, it has odds and no density."""
    both = np.concatenate([prior, values])
    if (prior == 0).mean() > _ATOM or (both % 1 == 0).all():
        after, before = (np.divide((x == 0).sum(), (x != 0).sum()) for x in (values, prior))
    else:
        is_bound = not both.min() < 0 < both.max()
        after, before = (density_at_zero(x, is_bound) for x in (values, prior))
    return np.divide(after, before)


def _full_name(draws: Draws, prefix: str, name: str) -> str:
    is_known = prefix + name in draws or prefix + name.partition("[")[0] in draws
    # The bare Intercept is the centred one, which nobody who names a class or a group means.
    if not is_known and prefix not in ("", "b_") and f"b_{name}" in draws:
        raise ExpressionError(
            f"The fit has no {prefix}{name}. Check class_ and group. For the coefficient write"
            f' b_{name}, and for its value in each group pass scope="coef".'
        )
    return prefix + name if is_known else name


def _values(draws: Draws, name: str) -> Array:
    try:
        return draws[name] if "[" in name else draws.stan_variable(name)
    except KeyError as error:
        raise ExpressionError(error.args[0]) from None


def _prior_of(draws: Draws, names: Collection[str], seed: int) -> Draws:
    """Joint draws from the prior of the variables behind some names."""
    if draws.source is None:
        raise CheckError("These draws come without their prior.")
    layout, stems = draws.layout, set()
    for name in names:
        column = layout.column(name)
        stems.add(name.partition("[")[0] if column is None else layout.owner(column).name)
    found = prior_values(draws.posterior, tuple(sorted(stems)), _PRIOR_DRAWS, seed)
    return _as_draws(found, layout.axis_labels, layout.cell_names)


def _by_level(fit: Any, group: str | None, with_shared: bool) -> Draws:
    """Each coefficient that varies by a group, as a vector over its levels."""
    varying = regression.ranef(fit, False, False, ())
    if group not in varying:
        known = f"one of {', '.join(varying)}" if varying else "but the model has none"
        raise CheckError(f"This scope needs group to name a grouping, {known}.")
    own, shared = varying[group], regression.fixef(fit, False, False, ())
    levels = list(own.columns.unique("level"))
    arrays = {name: own[name].to_numpy() for name in own.columns.unique("coef")}
    for name in shared if with_shared else ():
        arrays[name] = arrays.get(name, np.zeros(len(levels))) + shared[[name]].to_numpy()
    return _as_draws(arrays, dict.fromkeys(arrays, [levels]))


def _as_draws(arrays: Mapping[str, Array], labels: AxisLabels, cells: Any = None) -> Draws:
    variables = side_by_side((name, "", x.shape[1:], float) for name, x in arrays.items())
    layout = Layout(variables, labels, cell_names=cells)
    values = np.hstack([x.reshape(len(x), -1) for x in arrays.values()]).astype(float)
    return Draws(layout, Method(), (values[None], []))


def _rows_of(table: Estimates) -> Draws:
    return _as_draws({f"b{k}": x for k, x in enumerate(table.draws.T, 1)}, {})
