"""How many digits of an estimate are worth showing.

A count of decimals may be negative, to round left of the point, or NaN, for a few leading digits.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from instan.analysis.convergence import Summary

Array = np.ndarray
Digits = str | int

# From here up, a number is written with an exponent.
_LARGE = 1e7


class Decimals(NamedTuple):
    """For each of a summary's numbers."""

    mean: Array
    mcse: Array
    sd: Array
    quantiles: Array


def decimals_of(found: Summary, digits: Digits = "honest") -> Decimals:
    """With "honest", the decimals that Monte Carlo error leaves alone; with "strict", such digits
    on either side of the point; or else this many decimals."""
    if isinstance(digits, int) and 0 <= digits <= 15:
        parts = found.mean, found.mcse, found.sd, found.quantiles
        return Decimals(*(np.full(part.shape, digits) for part in parts))
    if digits not in ("honest", "strict"):
        raise ValueError(f'digits must be "honest", "strict" or from 0 to 15, not {digits!r}.')

    def supported(mcse: Array) -> Array:
        return -place(mcse) - 1 if digits == "strict" else significant(mcse, 0)

    return Decimals(
        supported(found.mcse),
        significant(found.mcse, 1),
        significant(found.sd, 2),
        supported(found.quantile_mcse),
    )


def place(values: Any) -> Array:
    """The power of ten of the first digit, or NaN where there is none."""
    with np.errstate(all="ignore"):
        return np.where((values > 0) & (values < np.inf), np.floor(np.log10(values)), np.nan)


def significant(values: Any, count: int) -> Array:
    """The decimals that show so many leading digits, and the units if they would be written."""
    decimals = count - 1 - place(values)
    return np.where(values < _LARGE / 10, np.maximum(decimals, 0), decimals)


def rounded(value: float, decimals: Any) -> str:
    if not math.isfinite(value):
        return "-" if math.isnan(value) else str(value)
    if math.isnan(decimals):
        return f"{value:z.0f}" if 1000 <= abs(value) < _LARGE else f"{value:z.4g}"
    decimals = int(decimals)
    if abs(value) < _LARGE and decimals <= 6:
        return f"{round(float(value), decimals):z.{max(decimals, 0)}f}"
    lead = math.floor(math.log10(abs(value))) if value else 0
    return f"{value:z.{min(max(lead + decimals, 0), 15)}e}" if value else "0"
