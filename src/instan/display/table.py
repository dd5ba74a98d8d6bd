"""The tables of estimates that results print."""

import functools
import math
from collections.abc import Callable, Container

import numpy as np

from instan.analysis.convergence import Summary
from instan.formats.layout import Layout, columns_of

HEADINGS = ["", "mean", "mcse", "sd", "5%", "50%", "95%", "r_hat", "ess_bulk", "ess_tail"]
SHOWN_OF_LONG = 4


def format_table(layout: Layout, found: Summary, heavy: Container[int], longest: int | None) -> str:
    """Columns in `heavy` get no moments. A long variable shows its first cells and its worst."""
    rest = functools.partial(_worst, found)
    return _lay_out(layout, HEADINGS, lambda i: _cells(found, i, i in heavy), longest, rest)


def format_point(layout: Layout, values: np.ndarray, longest: int | None) -> str:
    return _lay_out(layout, ["", "estimate"], lambda i: [f"{values[i]:z.6g}"], longest)


def format_spread(layout: Layout, found: Summary, longest: int | None) -> str:
    """For draws that come from no chain. Each row goes down to the second digit of its sd."""

    def cells(i: int) -> list[str]:
        mean, sd = found.mean[i], found.sd[i]
        if found.constant[i]:
            return [f"{mean:.6g}", "constant"]
        return [_rounded(value, _place(sd) - 1) for value in (mean, sd, *found.quantiles[:, i])]

    return _lay_out(layout, ["", "mean", "sd", "5%", "50%", "95%"], cells, longest)


def _lay_out(
    layout: Layout,
    headings: list[str],
    cells: Callable[[int], list[str]],
    longest: int | None,
    rest: Callable[[range], list[str]] = lambda hidden: [],
) -> str:
    rows = [headings]
    for variable in layout.variables:
        shown, hidden = columns_of(variable), range(0)
        if longest is not None and variable.size > max(longest, SHOWN_OF_LONG + 1):
            shown, hidden = shown[:SHOWN_OF_LONG], shown[SHOWN_OF_LONG:]
        rows += [[layout.label(i), *cells(i)] for i in shown]
        if hidden:
            rows.append([f"  {len(hidden):,} more", *rest(hidden)])
    widths = [max(len(row[i]) for row in rows if i < len(row)) for i in range(len(headings))]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, texts, widths[1:])]).rstrip()
        for name, *texts in rows
    )


def _cells(found: Summary, column: int, heavy: bool) -> list[str]:
    mean, mcse, sd = found.mean[column], found.mcse[column], found.sd[column]
    low, _, high = quantiles = found.quantiles[:, column]
    if found.constant[column]:
        return [f"{mean:.6g}", "", "constant"]
    checks = _checks(found.r_hat[column], found.ess_bulk[column], found.ess_tail[column])
    if heavy or not 0 < mcse < math.inf:
        moments = ["-"] * 3 if heavy else [f"{mean:.3g}", "-", _rounded(sd, _place(sd) - 1)]
        return [*moments, *(f"{value:.3g}" for value in quantiles), *checks]
    # The last digit is the last that Monte Carlo error leaves alone, but the spread must show.
    place = min(_place(mcse) + 1, _place(sd), _place(high - low) if high > low else 0, 0)
    if sd >= 1e6:
        place = _place(mcse)
    return [
        _rounded(mean, place),
        _rounded(mcse, _place(mcse)),
        _rounded(sd, _place(sd) - 1),
        *(_rounded(value, place) for value in quantiles),
        *checks,
    ]


def _worst(found: Summary, columns: range) -> list[str]:
    moving = np.array(columns)[~found.constant[columns]]
    if not moving.size:
        return ["", "", "constant"]
    least = np.fmin.reduce
    r_hat = np.fmax.reduce(found.r_hat[moving])
    checks = _checks(r_hat, least(found.ess_bulk[moving]), least(found.ess_tail[moving]))
    return [*[""] * 5, "worst:", *checks]


def _checks(r_hat: float, bulk: float, tail: float) -> list[str]:
    texts = [f"{r_hat:.2f}" if r_hat < 100 else ">100", f"{bulk:.0f}", f"{tail:.0f}"]
    return ["-" if math.isnan(x) else t for x, t in zip((r_hat, bulk, tail), texts, strict=True)]


def _place(value: float) -> int:
    """The power of ten of the first digit."""
    return math.floor(math.log10(value)) if 0 < value < math.inf else 0


def _rounded(value: float, place: int) -> str:
    """`value` down to the digit for 10 ** place; units are kept unless an exponent is needed."""
    if not math.isfinite(value):
        return "-" if math.isnan(value) else str(value)
    if abs(value) < 1e7 and place >= -6:
        return f"{value:z.{max(-place, 0)}f}"
    return f"{value:z.{min(max(_place(abs(value)) - place, 0), 15)}e}"
