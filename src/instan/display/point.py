"""The table of one point's values that `print(optimum)` shows."""

import numpy as np

from instan.display.table import SHOWN_OF_LONG
from instan.formats.layout import Layout, columns_of


def format_point(layout: Layout, values: np.ndarray, longest: int | None) -> str:
    """A variable with more than `longest` cells shows its first few."""
    rows = [("", "estimate")]
    for variable in layout.variables:
        shown = columns_of(variable)
        if longest is not None and variable.size > max(longest, SHOWN_OF_LONG + 1):
            shown = shown[:SHOWN_OF_LONG]
        rows += [(layout.label(i), f"{values[i]:z.6g}") for i in shown]
        if hidden := variable.size - len(shown):
            rows.append((f"  {hidden:,} more", ""))
    left, right = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(f"{name:{left}}  {value:>{right}}".rstrip() for name, value in rows)
