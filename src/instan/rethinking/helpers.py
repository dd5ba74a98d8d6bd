"""The book's small functions on arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from instan.errors import DataError
from instan.formulas.ulam.columns import codes, numbers
from instan.formulas.ulam.scope import Column
from instan.results.draws import Draws
from instan.results.quantities.selection import warn_if_list_of_quantities
from instan.statistics.intervals import Interval, Noted, narrowest

Array = np.ndarray


def _interval(ends: Any, labels: list[str]) -> Interval:
    found = np.asarray(ends).view(Interval)
    found.attrs = {"labels": labels}
    return found


def _draws(samples: Any, prob: float | Sequence[float]) -> tuple[Array, list[float]]:
    """The draws, and the probabilities from the widest interval to the narrowest."""
    warn_if_list_of_quantities(samples, "pass np.column_stack of it")
    values, probs = numbers("samples", samples), sorted(np.ravel(prob).tolist(), reverse=True)
    if not probs or not all(0 < each <= 1 for each in probs):
        raise ValueError(f"prob must lie between 0 and 1, not {prob}.")
    if not values.ndim or not len(values) or np.isnan(values).any():
        raise DataError("An interval needs some draws, and none of them missing.")
    return values, probs


def PI(samples: Any, prob: float | Sequence[float] = 0.89) -> Interval:
    """The central interval. Draws by rows give one for each column, and several `prob` nest."""
    values, probs = _draws(samples, prob)
    tails = [(1 - each) / 2 for each in probs]
    tails += [1 - each for each in reversed(tails)]
    return _interval(np.quantile(values, tails, axis=0), [f"{round(100 * t)}%" for t in tails])


def HPDI(samples: Any, prob: float | Sequence[float] = 0.89) -> Interval:
    """The narrowest interval that holds this share of the draws."""
    values, probs = _draws(samples, prob)
    lows, highs = zip(*(narrowest(values, each) for each in probs), strict=True)
    labels = [*(f"|{each:g}" for each in probs), *(f"{each:g}|" for each in reversed(probs))]
    return _interval([*lows, *reversed(highs)], labels)


def _like(source: Any, values: Array, **attrs: Any) -> Any:
    """A pandas Series keeps its index and name. Anything else becomes an array."""
    if hasattr(source, "iloc") and values.ndim == 1:
        found = type(source)(values, index=source.index, name=source.name)
    else:
        found = values.view(Noted) if attrs else values
    if attrs:
        found.attrs = attrs
    return found


def _rescaled(x: Any, values: Array, centre: Any, scale: Any) -> Any:
    if not np.all(scale > 0):
        raise DataError("These values cannot be rescaled, since they do not vary.")
    return _like(x, (values - centre) / scale, center=centre, scale=scale)


def _known(x: Any) -> Array:
    name = str(getattr(x, "name", None) or "x")
    values = np.atleast_1d(numbers(name, x))
    if np.isinf(values).any():
        cell = Column(name, values).first(np.isinf(values))
        raise DataError(f"{cell}, so there is no centre or scale. Correct it, or leave it out.")
    if np.any(np.count_nonzero(~np.isnan(values), axis=0) < 2):
        raise DataError("It takes two or more values to find a centre and a scale.")
    return values


def standardize(x: Any) -> Any:
    """(x - mean) / sd. Missing values are skipped, and stay missing."""
    values = _known(x)
    return _rescaled(x, values, np.nanmean(values, 0), np.nanstd(values, 0, ddof=1))


def center(x: Any) -> Any:
    values = _known(x)
    return _rescaled(x, values, np.nanmean(values, 0), 1.0)


def normalize(x: Any) -> Any:
    """(x - min) / (max - min)."""
    values = _known(x)
    low = np.nanmin(values, 0)
    return _rescaled(x, values, low, np.nanmax(values, 0) - low)


def unstandardize(x: Any, like: Any = None) -> Any:
    """Undo `standardize`. Other values on its scale need `like`: its result, or the raw values."""
    attrs = getattr(x if like is None else like, "attrs", {})
    if "scale" not in attrs:
        if like is None:
            raise DataError("These values do not carry their scale. Pass the raw ones as like=.")
        attrs = standardize(like).attrs
    return _like(x, numbers("x", x) * attrs["scale"] + attrs["center"])


def coerce_index(*columns: Any) -> Any:
    """Codes from 1 for the sorted labels. Several columns share theirs, and give a list."""
    found = []
    for source, column in zip(columns, codes(columns), strict=True):
        if column.missing.any():
            raise DataError(f"An index cannot have gaps, but {column.first(column.missing)}.")
        found.append(_like(source, column.values.astype(int), labels=column.labels))
    return found[0] if len(found) == 1 else found


def inv_logit(x: Any) -> Any:
    from scipy.special import expit

    return expit(x)


def logit(p: Any) -> Any:
    from scipy import special

    return special.logit(p)


class _Printed(str):
    """Text that a prompt does not echo, since it has been printed."""

    def _ipython_display_(self) -> None:
        pass


def stancode(fit: Any, *arguments: Any, **options: Any) -> str:
    """Print and return the Stan program of a fit, a model, or what `brm` would be given."""
    if isinstance(fit, str):
        from instan.api.brm import brm

        fit = brm(fit, *arguments, **options, empty=True)
    elif arguments or options:
        raise TypeError("A fit or a model has its data already. Pass it alone.")
    code = (fit.posterior.model if isinstance(fit, Draws) else fit).stancode()
    print(code)
    return _Printed(code)
