"""Which settings of a predictor are compared, and how their predictions are combined."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from instan.checks.effects.designs import Design
from instan.checks.effects.rows import Rows, Setting
from instan.errors import DataError
from instan.results.draws import as_list

Array = np.ndarray


class Quantity(NamedTuple):
    """What `combine` makes of the predictions under some `settings`.

    With a `scale` for each row, rows are combined and then averaged. Otherwise it is the reverse.
    """

    keys: Mapping[str, Any]  # which name it in a table
    settings: tuple[Setting, ...]
    combine: Callable[..., Array] = np.positive
    scale: Array | None = None

    def part(self, which: slice) -> Quantity:
        settings = [{k: x[which] if np.ndim(x) else x for k, x in s.items()} for s in self.settings]
        scale = None if self.scale is None else self.scale[which]
        return self._replace(settings=tuple(settings), scale=scale)


def _odds_ratio(high: Array, low: Array) -> Array:
    if np.nanmin([high, low]) < 0 or np.nanmax([high, low]) > 1 + 1e-9:
        raise DataError("Odds need probabilities, but these predictions are not between 0 and 1.")
    return high * (1 - low) / (low * (1 - high))


def _of_chances(combine: Callable[..., Array], rows: Rows, name: str) -> Callable[..., Array]:
    """Odds are of a binomial's chance, and its predictions are counts."""
    trials = np.unique(rows.design.trials_in(rows.frame))
    if len(trials) > 1 or name == rows.design.trials:
        raise DataError("Odds need one number of trials for all rows. Set it to 1 in newdata.")
    return lambda high, low: combine(high / trials[0], low / trials[0])


def _relative_change(high: Array, low: Array) -> Array:
    return 2 * (high - low) / (high + low)


# Each has its function of the two predictions, and the way to write it.
COMPARISONS: dict[str, tuple[Callable[..., Array], str]] = {
    "difference": (np.subtract, "{} - {}"),
    "ratio": (np.divide, "{} / {}"),
    "lnratio": (lambda high, low: np.log(high / low), "ln({} / {})"),
    "oddsratio": (_odds_ratio, "odds({}) / odds({})"),
    "lnor": (lambda high, low: np.log(_odds_ratio(high, low)), "ln(odds({}) / odds({}))"),
    "lift": (lambda high, low: high / low - 1, "{} / {} - 1"),
}
SLOPES = {"dydx": "dY/dX", "eyex": "eY/eX", "eydx": "eY/dX", "dyex": "dY/eX"}
_PAIRS: dict[str, Callable[[list], Any]] = {
    "reference": lambda levels: itertools.product(levels[:1], levels[1:]),
    "sequential": itertools.pairwise,
    "pairwise": lambda levels: itertools.combinations(levels, 2),
    "minmax": lambda levels: [(levels[0], levels[-1])],
}
_SPANS: dict[str, Callable[[Array], Any]] = {
    "sd": lambda x: x.mean() + x.std(ddof=1) * np.array([-0.5, 0.5]),
    "2sd": lambda x: x.mean() + x.std(ddof=1) * np.array([-1, 1]),
    "iqr": lambda x: np.quantile(x, [0.25, 0.75]),
    "minmax": lambda x: (x.min(), x.max()),
}
_STEP = 1e-5  # of a predictor's spread, on each side of a slope
_PROCESS_STEP = 1e-3  # the jitter of an exact Gaussian process would swamp a smaller one


def named(design: Design, variables: Any) -> dict[str, Any]:
    """Each variable with what was asked of it. By default, all but groups, trials and constants."""
    if variables is None:
        variables = [x for x in design.predictors if design.frame[x].nunique() > 1]
    found = dict(variables if isinstance(variables, Mapping) else dict.fromkeys(as_list(variables)))
    if not found:
        raise DataError(f"No predictor of {design.title} varies. Name one in variables.")
    for name in found:
        design.column(name)
        if name not in design.needed:
            known = ", ".join(design.needed) or "no column"
            raise DataError(f"{name} is no predictor of {design.title}, which reads {known}.")
    return found


def contrasts(rows: Rows, name: str, asked: Any, comparison: Any) -> list[Quantity]:
    """The changes in one predictor that `asked` stands for."""
    design = rows.design
    combine, pattern = (comparison, "{}, {}") if callable(comparison) else COMPARISONS[comparison]
    if comparison in ("oddsratio", "lnor"):
        combine = _of_chances(combine, rows, name)

    def quantity(label: str, low: Any, high: Any) -> Quantity:
        return Quantity({"term": name, "contrast": label}, ({name: high}, {name: low}), combine)

    if isinstance(asked, timedelta | np.timedelta64):
        [asked] = design.numbers(name, [asked]).tolist()
    levels = design.levels.get(name) or ([0, 1] if design.is_binary(name) else None)
    if isinstance(asked, list | tuple | np.ndarray) and len(asked) == 2:
        pairs = [tuple(asked)]
    elif levels and (asked is None or (isinstance(asked, str) and asked in _PAIRS)):
        if not (pairs := list(_PAIRS[asked or "reference"](levels))):
            raise DataError(f"{name} has only one level, so there is nothing to compare.")
    elif name not in design.levels and isinstance(asked, str) and asked in _SPANS:
        ends = np.array(_SPANS[asked](design.column(name).dropna().to_numpy(float)))
        pairs = [tuple(ends.round() if name in design.whole else ends)]
    elif name not in design.levels and isinstance(asked, numbers.Real | None):
        x, step = _numbers(rows, name), 1 if asked is None else asked
        label = pattern.format(f"y[x{step:+g}]", "y[x]")
        return [quantity(f"{step:+g}" if comparison == "difference" else label, x, x + step)]
    else:
        known = ", ".join(map(repr, _PAIRS if name in design.levels else _SPANS))
        a_step = "a step, " * (name not in design.levels)
        raise ValueError(f"For {name}, give {a_step}two values, or one of {known}; not {asked!r}.")
    return [quantity(pattern.format(_shown(b), _shown(a)), a, b) for a, b in pairs]


def derivatives(rows: Rows, name: str, slope: str) -> list[Quantity]:
    """By a central difference. What cannot change by a little is given its contrasts."""
    design = rows.design
    if name in design.levels or name in design.whole or design.is_binary(name):
        return contrasts(rows, name, None, "difference")
    picked = [names for k, names in design.groups.items() if k not in rows.pooled({})]
    if rows.effects != "population" and any(name in names for names in picked):
        raise DataError(
            f"{name} also picks varying effects, which have no slope. Pass"
            ' effects="population", or use comparisons.'
        )
    x, fitted = _numbers(rows, name), design.column(name).dropna().to_numpy(float)
    # A logarithm bends on the scale of x itself, which may be far below the spread.
    spread = fitted.std() or 1.0
    near = np.clip(np.abs(x), 1e-4 * spread, spread) if fitted.min() >= 0 else spread
    is_rough = any(each.is_process and name in each.columns for each in design.numberings)
    step = _PROCESS_STEP * spread if is_rough else _STEP * near
    low, high = x - step, x + step
    # The model may be undefined beyond the fitted range, as a square root is.
    low = np.where(x >= fitted.min(), np.maximum(low, fitted.min()), low)
    high = np.where((x <= fitted.max()) & (low < x), np.minimum(high, fitted.max()), high)
    keys = {"term": name, "contrast": SLOPES[slope]}
    combine = _relative_change if slope.startswith("ey") else np.subtract
    scale = (x if slope.endswith("ex") else 1) / (high - low)
    return [Quantity(keys, ({name: high}, {name: low}), combine, scale)]


def narrowed(rows: Rows, derivative: Quantity) -> Quantity:
    """The same difference over a quarter of the step."""
    x = _numbers(rows, name := derivative.keys["term"])
    ends = tuple({name: x + (each[name] - x) / 4} for each in derivative.settings)
    return derivative._replace(settings=ends)


def _numbers(rows: Rows, name: str) -> Array:
    try:
        values = rows.design.numbers(name, rows.column(name))
    except (TypeError, ValueError):
        raise DataError(f"{name} holds labels in newdata, but numbers were fitted.") from None
    if np.isnan(values).any():
        raise DataError(
            f"{name} is missing in row {np.isnan(values).argmax() + 1}, so it cannot be changed"
            " by a step. Give two values for it, or newdata without such rows."
        )
    return values


def _shown(value: Any) -> str:
    if isinstance(value, bool | np.timedelta64) or not isinstance(value, numbers.Real):
        return str(value)
    return f"{float(value):.6g}"
