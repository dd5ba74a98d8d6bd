"""The tables of estimates that results print."""

import functools
import math
from collections.abc import Callable, Container, Mapping, Sequence

import numpy as np

from instan.files.layout import Layout, Variable, columns_of
from instan.results.display.digits import (
    Decimals,
    Digits,
    by_spread,
    decimals_of,
    is_constant,
    lined_up,
    rounded,
)
from instan.statistics.convergence import Summary

HEADINGS = ["", "mean", "mcse", "sd", "5%", "50%", "95%", "r_hat", "ess_bulk", "ess_tail"]
SHOWN_OF_LONG = 4
LIKELIEST = 4  # values of a discrete parameter
LONGEST_IN_SECTION = 100  # since what is long and dull is in none


# Under each title, the columns to show of each variable.
Sections = Mapping[str, Sequence[Sequence[int]]]


def format_table(
    layout: Layout,
    found: Summary,
    heavy: Container[int],
    longest: int | None,
    digits: Digits,
    sections: Sections,
) -> str:
    """Columns in `heavy` get no moments. A long variable shows its first cells and its worst."""
    rest, decimals = functools.partial(_worst, found), decimals_of(found, digits)
    return _lay_out(
        layout, HEADINGS, lambda i: _cells(found, decimals, i, i in heavy), longest, sections, rest
    )


def format_point(layout: Layout, values: np.ndarray, longest: int | None) -> str:
    sections = {"": [columns_of(each) for each in layout.variables]}
    return _lay_out(layout, ["", "estimate"], lambda i: [f"{values[i]:z.6g}"], longest, sections)


def format_spread(layout: Layout, found: Summary, longest: int | None, sections: Sections) -> str:
    """For draws that come from no chain. Each row goes down to the second digit of its sd."""

    def cells(i: int) -> list[str]:
        mean, sd = found.mean[i], found.sd[i]
        if found.constant[i] or is_constant(mean, sd):
            return [f"{mean:.6g}", "constant"]
        quantiles = found.quantiles[:, i]
        return [rounded(value, by_spread(sd, quantiles)) for value in (mean, sd, *quantiles)]

    return _lay_out(layout, ["", "mean", "sd", "5%", "50%", "95%"], cells, longest, sections)


def format_shares(
    layout: Layout, values: np.ndarray, variables: Sequence[Variable], longest: int | None
) -> str:
    """The values that discrete parameters take most often. A mean of categories says nothing."""
    rows = []
    for variable in variables if values.size else ():
        shown, hidden = _shortened(columns_of(variable), longest)
        for column in shown:
            levels, counts = np.unique(values[:, :, column], return_counts=True)
            first, shares = np.argsort(-counts, kind="stable")[:LIKELIEST], counts / counts.sum()
            cells = [f"{levels[k]:.0f} ({shares[k]:.0%})".replace("(0%", "(<1%") for k in first]
            rows.append((layout.label(column), cells + ["..."] * (len(levels) > LIKELIEST)))
        rows += [(f"  {len(hidden):,} more", [])] if hidden else []
    width = max((len(label) for label, _ in rows), default=0)
    lines = [f"{label.ljust(width)}  {'  '.join(cells)}".rstrip() for label, cells in rows]
    return (
        "\n".join(["\n\nDiscrete parameters, by their likeliest values:", *lines]) if rows else ""
    )


def _shortened(columns: Sequence[int], longest: int | None) -> tuple[Sequence[int], Sequence[int]]:
    """The columns to show, and those to leave out."""
    if longest is not None and len(columns) > max(longest, SHOWN_OF_LONG + 1):
        return columns[:SHOWN_OF_LONG], columns[SHOWN_OF_LONG:]
    return columns, ()


def _lay_out(
    layout: Layout,
    headings: list[str],
    cells: Callable[[int], list[str]],
    longest: int | None,
    sections: Sections,
    rest: Callable[[Sequence[int]], list[str]] = lambda hidden: [],
) -> str:
    def rows_of(columns: Sequence[int]) -> list[list[str]]:
        shown, hidden = _shortened(columns, longest)
        rows = [[layout.label(i), *cells(i)] for i in shown]
        return [*rows, [f"  {len(hidden):,} more", *rest(hidden)]] if hidden else rows

    if any(sections) and longest is not None:
        longest = max(longest, LONGEST_IN_SECTION)
    tables = {title: [row for x in own for row in rows_of(x)] for title, own in sections.items()}
    rows = [headings, *(row for table in tables.values() for row in table)]
    for i in range(1, len(headings)):
        filled = [row for row in rows[1:] if i < len(row)]
        for row, text in zip(filled, lined_up([row[i] for row in filled]), strict=True):
            row[i] = text
    widths = [max(len(row[i]) for row in rows if i < len(row)) for i in range(len(headings))]

    def line(row: list[str]) -> str:
        return "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()

    return "\n\n".join(
        "\n".join([*[f"{title}:"] * bool(title), *map(line, [headings, *table])])
        for title, table in tables.items()
    )


def _cells(found: Summary, decimals: Decimals, i: int, heavy: bool) -> list[str]:
    if found.constant[i] or is_constant(found.mean[i], found.sd[i]):
        return [f"{found.mean[i]:.6g}", "", "constant"]
    moments = map(rounded, [x[i] for x in found[:3]], [x[i] for x in decimals[:3]])
    return [
        *(["-"] * 3 if heavy else moments),
        *map(rounded, found.quantiles[:, i], decimals.quantiles[:, i]),
        *_checks(found.r_hat[i], found.ess_bulk[i], found.ess_tail[i]),
    ]


def _worst(found: Summary, columns: Sequence[int]) -> list[str]:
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
