"""Names of cells, counted from 1 as a Stan program counts them."""

from collections.abc import Iterable


def label(name: str, index: Iterable[int]) -> str:
    """The name of the cell at a NumPy index: `label("m", (1, 0))` is "m[2,1]"."""
    return cell_name(name, (i + 1 for i in index))


def cell_name(name: str, places: Iterable[object]) -> str:
    inside = ",".join(map(str, places))
    return f"{name}[{inside}]" if inside else name
