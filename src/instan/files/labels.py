"""Names of cells, counted from 1 as a Stan program counts them, and the labels of groups."""

import contextlib
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

# Pasted text brings spaces of no width, which `str.strip` does not know.
_NO_WIDTH = "\u200b\u2060\ufeff"
_AROUND_LABELS = re.compile(r"""[\s'"]*([\[,\]])[\s'"]*""")
# How the names begin of Stan's functions whose results do not keep their arguments' labels.
REORDERING = ("sort_", "reverse", "eigen", "singular_values", "svd")


def tidy(text: str) -> str:
    """The one spelling of labels that differ only in Unicode form or outer spaces."""
    return unicodedata.normalize("NFC", text).strip().strip(_NO_WIDTH).strip()


def tidy_cell(cell: str) -> str:
    """A cell's name without the quotes and spaces around its labels."""
    return _AROUND_LABELS.sub(r"\1", tidy(cell))


def bare(text: str) -> str:
    """Without its case, its spaces and a final stop, in which slips of typing differ."""
    return "".join(unicodedata.normalize("NFKC", tidy(text)).casefold().split()).rstrip(".")


def lookalikes(title: str, labels: Sequence[str], known: int = 0) -> str:
    """A message on labels that may be one, mistyped, or "". The first `known` have had theirs."""
    groups: dict[str, list[int]] = {}
    for place, text in enumerate(labels):
        groups.setdefault(bare(text), []).append(place)
    alike = [group for group in groups.values() if len(group) > 1 and group[-1] >= known]
    if not alike:
        return ""
    shown = [" and ".join(repr(labels[k]) for k in group[:5]) for group in alike]
    return (
        f"{title} has labels that differ only in case, spaces or a final stop:"
        f" {abridged(shown, 5, '; ')}. They count as different groups. If they are one, spell them"
        " alike."
    )


def abridged(texts: Sequence[str], most: int, between: str = ", ") -> str:
    """The first few texts, and dots if there are more."""
    return between.join([*texts[:most], "..."] if len(texts) > most else texts)


def some(labels: Sequence[str]) -> str:
    return abridged([repr(text) for text in labels[:6]], 5)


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
    shown = abridged(labels, 8)
    return f"The labels of {name} are numbers ({shown}), so a subscript must be one of them."
