"""The tables that a mode and an approximation print, which have no diagnostics of chains."""

from collections.abc import Callable

import numpy as np

from instan.analysis.convergence import Summary
from instan.display.table import SHOWN_OF_LONG, _place, _rounded
from instan.formats.layout import Layout, columns_of


def _table(
    layout: Layout, headings: list[str], cells: Callable[[int], list[str]], longest: int | None
) -> str:
    rows = [["", *headings]]
    for variable in layout.variables:
        shown = columns_of(variable)
        if longest is not None and variable.size > max(longest, SHOWN_OF_LONG + 1):
            shown = shown[:SHOWN_OF_LONG]
        rows += [[layout.label(i), *cells(i)] for i in shown]
        if hidden := variable.size - len(shown):
            rows.append([f"  {hidden:,} more"])
    widths = [max(len(row[i]) for row in rows if i < len(row)) for i in range(len(rows[0]))]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        for name, *cells in rows
    )


def format_point(layout: Layout, values: np.ndarray, longest: int | None) -> str:
    return _table(layout, ["estimate"], lambda column: [f"{values[column]:z.6g}"], longest)


def format_spread(layout: Layout, found: Summary, longest: int | None) -> str:
    """Each row goes down to the second digit of its sd."""

    def cells(column: int) -> list[str]:
        mean, sd = found.mean[column], found.sd[column]
        if found.constant[column]:
            return [f"{mean:.6g}", "constant"]
        return [
            _rounded(value, _place(sd) - 1) for value in (mean, sd, *found.quantiles[:, column])
        ]

    return _table(layout, ["mean", "sd", "5%", "50%", "95%"], cells, longest)
