"""Columns whose use shows how to read them: answers as 1 and 0, and ids as labels."""

from collections.abc import Container, Mapping, Sequence

import numpy as np

from instan.files.categories import as_binary
from instan.formulas.tree import Line, Node
from instan.formulas.ulam.columns import codes
from instan.formulas.ulam.expand import declared_axes, indexed_axes, shared_indices, subscripts_of
from instan.formulas.ulam.families import density_of
from instan.formulas.ulam.scope import Column

Columns = Mapping[str, Column]

_FEW_GAPS = 10  # groups without rows, which a subset of the data may well leave


def answers(lines: Sequence[Line], columns: Columns) -> dict[str, Column]:
    """The outcomes of trials that are words such as Yes and No, and serve nowhere as labels."""
    nodes = [node for line in lines for node in line.walk()]
    as_labels = {name for names in indexed_axes(lines).values() for name in names}
    as_labels |= {name for x in nodes if any(a.kind == "text" for a in x.args) for name in x.names}
    found = {}
    for line in (line for line in lines if line.arrow == "~" and not line.skips):
        for name in {*line.subject.names} - as_labels:
            is_text = name in columns and columns[name].labels
            values = as_binary(columns[name].labelled) if is_text else None
            if values is not None and _is_trial(line):
                found[name] = Column(name, values)
    return found


def _is_trial(line: Line) -> bool:
    return density_of(line.right).name.startswith(("bernoulli", "binomial"))


def ids(
    lines: Sequence[Line], columns: Columns, fresh: Container[str], starts: Container[str]
) -> dict[str, Column]:
    """The `fresh` indices that skip most of the numbers up to their largest, coded as labels.

    That is safe only where nothing but the index itself gives a meaning to those numbers.
    """
    found: dict[str, Column] = {}
    for names in shared_indices(lines):
        group = [columns[name] for name in names if name in columns and name in fresh]
        if len(group) < len(names) or any(x.labels or x.values.ndim != 1 for x in group):
            continue
        seen = np.unique(np.concatenate([each.values for each in group]))
        if not seen.size or not np.isfinite(seen).all() or seen[0] < 1 or (seen % 1).any():
            continue
        is_sparse = seen[-1] - len(seen) > max(len(seen), _FEW_GAPS)
        is_free = is_sparse and seen[-1] not in _sizes(lines, columns)
        if is_free and _only_pick(lines, names, {*columns}, starts):
            coded = codes([each.values for each in group])
            found |= {k: Column(k, x.values, x.labels) for k, x in zip(names, coded, strict=True)}
    return found


def _sizes(lines: Sequence[Line], columns: Columns) -> set[float | None]:
    """The lengths of the data, and the numbers that may size a variable."""
    given = (each.values.shape or [each.values.item()] for each in columns.values())
    written = (size.constant for line in lines if line.type for size in line.type.args)
    return {*written, *(size for sizes in given for size in sizes)}


def _only_pick(
    lines: Sequence[Line], names: list[str], data: set[str], starts: Container[str]
) -> bool:
    """Whether the names are nothing but subscripts, of axes that they alone size and pick from."""
    places = list(subscripts_of(lines))
    axes = {(base, axis) for base, axis, node in places if _is_among(node, names)}
    along = [node for base, axis, node in places if (base, axis) in axes and node.kind != "empty"]
    mentions = {node for line in lines for node in line.walk() if _is_among(node, names)}
    if {*along} != mentions:
        return False
    for base, axis in axes:
        own = [line for line in lines if base in line.subject.names]
        is_sized = any(len(declared_axes(line)) > axis for line in own)
        is_computed = any(line.arrow != "~" for line in own)
        if base in data or base in starts or not own or (is_computed and not is_sized):
            return False
    return True


def _is_among(node: Node, names: list[str]) -> bool:
    return node.kind == "name" and node.value in names
