"""How many digits of an estimate are worth showing.

A count of decimals may be negative, to round left of the point, or NaN, for a few leading digits.
"""

import itertools
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from instan.statistics.convergence import Summary

Array = np.ndarray
Digits = str | int

# From here up, a number is written with an exponent.
_LARGE = 1e7
# The diagonal of a correlation matrix, say, varies by less than this share of its size.
_NOISE = 1e-14


class Decimals(NamedTuple):
    """For each of a summary's numbers."""

    mean: Array
    mcse: Array
    sd: Array
    quantiles: Array


def decimals_of(found: Summary, digits: Digits = "honest") -> Decimals:
    """With "honest", the decimals that Monte Carlo error leaves alone; with "strict", such digits
    on either side of the point; or else this many decimals.

    A mean or a quantile gets more where rounding would carry it past another.
    """
    if isinstance(digits, int) and 0 <= digits <= 15:
        parts = found.mean, found.mcse, found.sd, found.quantiles
        return Decimals(*(np.full(part.shape, digits) for part in parts))
    if digits not in ("honest", "strict"):
        raise ValueError(f'digits must be "honest", "strict" or from 0 to 15, not {digits!r}.')

    def supported(mcse: Array) -> Array:
        return -place(mcse) - 1 if digits == "strict" else significant(mcse, 0)

    constant = is_constant(found.mean, found.sd)
    errors = np.where(constant, np.nan, np.vstack([found.mcse, found.quantile_mcse]))
    decimals = _in_order(np.vstack([found.mean, found.quantiles]), supported(errors))
    return Decimals(
        decimals[0],
        np.where(constant, 0, significant(found.mcse, 1)),
        np.where(constant, 0, significant(found.sd, 2)),
        decimals[1:],
    )


def is_constant(mean: Any, sd: Any) -> Any:
    """Whether draws differ by no more than the rounding of arithmetic."""
    return (sd <= _NOISE * np.abs(mean)) & np.isfinite(mean)


def steadied(draws: Array) -> Array:
    """The draws; or, if they are constant, that one value in place of each, without its noise."""
    with np.errstate(all="ignore"):
        if draws.size and is_constant(mean := draws.mean(), draws.std()) and np.ptp(draws):
            return np.full(draws.shape, float(f"{mean:.13g}"))
    return draws


def _in_order(values: Array, decimals: Array) -> Array:
    """Where two of a column's numbers would swap places, add digits to the coarser."""
    values = np.where(np.isfinite(values), values, np.nan)
    leading = 3 - place(np.abs(values))  # what `rounded` shows where it is given no count
    leading = np.nan_to_num(np.where(np.abs(values) < _LARGE, np.maximum(leading, 0), leading))
    used, raised = np.where(np.isnan(decimals), leading, decimals), np.zeros(values.shape, bool)
    while True:
        with np.errstate(all="ignore"):
            shown = np.rint(values * 10**used) / 10**used
        coarse = np.zeros(values.shape, bool)
        for a, b in itertools.permutations(range(len(values)), 2):
            swapped = np.sign(values[a] - values[b]) != np.sign(shown[a] - shown[b])
            coarse[a] |= swapped & (np.abs(shown[a] - shown[b]) > 0) & (used[a] < used[b])
        if not coarse.any():
            return np.where(raised, used, decimals)
        used, raised = used + coarse, raised | coarse


def place(values: Any) -> Array:
    """The power of ten of the first digit, or NaN where there is none."""
    with np.errstate(all="ignore"):
        return np.where((values > 0) & (values < np.inf), np.floor(np.log10(values)), np.nan)


def significant(values: Any, count: int) -> Array:
    """The decimals that show so many leading digits, and the units if they would be written."""
    decimals = count - 1 - place(values)
    return np.where(values < _LARGE / 10, np.maximum(decimals, 0), decimals)


def by_spread(sd: Any, quantiles: Any) -> Array:
    """The decimals down to the second digit of the sd, or of the quantiles' range if that is less.

    A heavy tail can make the sd dwarf them. They lie along the first axis.
    """
    width = np.ptp(quantiles, axis=0) if len(quantiles) else 0.0
    return significant(np.where((width > 0) & (width < sd), width, sd), 2)


def rounded(value: float, decimals: Any) -> str:
    if not math.isfinite(value):
        return "-" if math.isnan(value) else str(value)
    if math.isnan(decimals):
        return f"{value:z.0f}" if 1000 <= abs(value) < _LARGE else f"{value:z.4g}"
    decimals = int(decimals)
    value = round(float(value), decimals)
    if abs(value) < _LARGE and decimals <= 6:
        return f"{value:z.{max(decimals, 0)}f}"
    lead = math.floor(math.log10(abs(value))) if value else 0
    return f"{value:z.{min(max(lead + decimals, 0), 15)}e}" if value else "0"


def endings(column: Sequence[str]) -> list[str]:
    """For each text, the blank digits that would bring its decimal point under the others'."""
    numbers = [re.fullmatch(r"-?\d+(\.\d+|)", text) for text in column]
    longest = max((each[1] for each in numbers if each), key=len, default="")
    return [longest[len(each[1]) :] if each else "" for each in numbers]


def lined_up(column: Sequence[str]) -> list[str]:
    """For a column that is set flush right in a font of fixed width."""
    return [text + " " * len(end) for text, end in zip(column, endings(column), strict=True)]
