"""Names of cells, counted from 1 as a Stan program counts them."""

import contextlib
import math
from collections.abc import Iterable, Sequence


def label(name: str, index: Iterable[int]) -> str:
    """The name of the cell at a NumPy index: `label("m", (1, 0))` is "m[2,1]"."""
    return cell_name(name, (i + 1 for i in index))


def cell_name(name: str, places: Iterable[object]) -> str:
    inside = ",".join(map(str, places))
    return f"{name}[{inside}]" if inside else name


def numbered_labels(labels: Sequence[str] | None) -> dict[float, int]:
    """The position of each label that is a number, if a number could be taken for either.

    Where there are any, a number in a subscript is a label, and never a position.
    """
    found = {}
    for position, text in enumerate(labels or (), 1):
        with contextlib.suppress(ValueError):
            if math.isfinite(number := float(text)):
                found[number] = position
    return found if any(number != position for number, position in found.items()) else {}


def by_label(name: str, labels: Sequence[str]) -> str:
    """Why a number that is no label is refused."""
    shown = ", ".join([*labels[:8], *["..."] * (len(labels) > 8)])
    return f"The labels of {name} are numbers ({shown}), so a subscript must be one of them."
