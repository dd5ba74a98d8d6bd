"""Data that go with the groups of an index, and warnings where the groups' order is in doubt."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from instan.compiler.binding.labelling import by_position
from instan.compiler.lower.nodes import ancestry
from instan.compiler.stan import Diagnostic, tree
from instan.files import indexed
from instan.files.categories import Labelled, as_label, in_order, is_number
from instan.files.labels import some
from instan.files.sources import Values
from instan.formulas.tree import Line, Node
from instan.formulas.ulam.expand import indexed_axes
from instan.formulas.ulam.plan import Plan
from instan.formulas.ulam.scope import Column


def ties(plan: Plan) -> dict[str, str]:
    """The data of joint priors, such as a Gaussian process's distances, each with its index.

    The program does not show these, since its functions and densities take them whole.
    """

    def priors(name: str) -> list[Line]:
        """The lines that are about one value for each group, and not about several effects."""
        variable = plan.variables.get(name)
        if not variable or (variable.role == "parameter" and len(variable.shape) != 1):
            return []
        return [line for line in variable.lines if not line.subject.calls("c")]

    found: dict[str, str] = {}
    for (name, _), names in indexed_axes(plan.lines).items():
        indices = [x for x in names if x in plan.columns and plan.columns[x].values.ndim]
        if not indices or not priors(name) or len(shape := plan.variables[name].shape) != 1:
            continue
        sources = ancestry([name], lambda x: [y for line in priors(x) for y in line.right.names])
        joint = [x.right for x in priors(name) if x.arrow == "~" and plan.densities[x].support.rank]
        arguments, count = plan.sources(joint), shape[0].value
        for source, column in plan.columns.items():
            cells = column.values
            is_pairwise = source in sources and cells.shape == (count, count) and _pairs(cells)
            if is_pairwise or (source in arguments and cells.shape == (count,)):
                found.setdefault(source, indices[0])
    return found


def _pairs(cells: np.ndarray) -> bool:
    """Whether a square matrix is about pairs of like things, and is not one of predictors."""
    return np.allclose(cells, cells.T) or not np.ptp(np.diagonal(cells))


def doubts(
    plan: Plan, lines: Sequence[Line], program: tree.Program, values: Values
) -> Iterator[Diagnostic]:
    """`lines` are as the user wrote them. What a refit takes over has had its warnings."""
    given = {name: values[x.title] for name, x in plan.columns.items() if x.title in values}
    given = {name: value for name, value in given.items() if not isinstance(value, Column)}
    nodes = [node for line in lines for node in line.walk()]
    uses = {node.value: node for node in reversed(nodes) if node.kind == "name"}
    told = dict(_ranked_by_alphabet(plan, nodes, given))
    told |= _rows_taken_for_groups(plan, given)
    told.update(_pairs_of_other_rows(plan, given, values))
    indices = [x for names in indexed_axes(plan.lines).values() for x in names if x in given]
    for index in dict.fromkeys(indices):
        labels, title = plan.columns[index].labels, plan.columns[index].title
        if labels and (faults := indexed.out_of_order(values, labels, [title])):
            for name, _ in by_position(program, given, {index: labels}, ties(plan)):
                if message := faults.get(plan.columns[name].title):
                    told.setdefault(name, message)
    unsure = {
        x: plan.columns[x].labels for x in dict.fromkeys(indices) if _is_unsure(plan.columns[x])
    }
    for name, index in by_position(program, given, unsure, ties(plan)) if unsure else ():
        if message := _unmatched(plan.columns[name], plan.columns[index], values):
            told.setdefault(name, message)
    return (uses[name].span.point(text, "warning") for name, text in told.items() if name in uses)


def _is_alphabetical(column: Column) -> bool:
    labels = column.labels or ()
    return not all(map(is_number, labels)) and labels == in_order([Labelled([*labels], ())])


def _is_unsure(index: Column) -> bool:
    """Whether the groups come in the data in another order than they are numbered."""
    if index.values.ndim != 1 or index.missing.any():
        return False
    if len(index.values) != index.levels and (index.ranked or not _is_alphabetical(index)):
        return False
    _, firsts = np.unique(index.values, return_index=True)
    return bool((np.diff(firsts) < 0).any())


def _unmatched(column: Column, index: Column, values: Values) -> str | None:
    """On data without labels that have a value for each group."""
    cells = column.values
    if index.levels not in cells.shape or not np.ptp(cells):
        return None
    is_row_each = len(cells) == len(index.values) == index.levels
    if is_row_each and indexed.share_rows(values, column.title, index.title):
        return (
            f"`{column.title}` is read by group, but its rows are not in the order of the groups:"
            f" {index.first(index.values != np.arange(len(cells)) + 1)}, and so a group gets"
            f" another's value. Sort the rows by `{index.title}`."
        )
    if index.ranked or not _is_alphabetical(index):
        return None
    return (
        f"`{column.title}` does not say which value is which group's, so it is taken in the"
        f" alphabet's order: {some(index.labels or ())}. Give it as a pandas Series or frame with"
        f" those labels, or give `{index.title}` as a Categorical in the order that is meant."
    )


def _rows_taken_for_groups(plan: Plan, given: Mapping[str, Any]) -> dict[str, str]:
    """`x[g]` for a column that goes by row. An index of most rows may well be one of rows."""
    found = {}
    for (name, axis), names in indexed_axes(plan.lines).items():
        for index in (plan.columns[x] for x in names if x in given and name in given and not axis):
            column = plan.columns[name]
            cells, codes = column.values, index.values
            if codes.shape != cells.shape[:1] or not codes.size or not (codes >= 1).all():
                continue
            if 2 * index.levels <= len(cells) and (cells[codes.astype(int) - 1] != cells).any():
                found[name] = (
                    f"`{column.title}` has a value for each of {len(cells):,} rows, but"
                    f" `{column.title}[{index.title}]` reads only the first {index.levels:,}. Drop"
                    " the subscript, or give one value for each group."
                )
    return found


def _pairs_of_other_rows(
    plan: Plan, given: Mapping[str, Any], values: Values
) -> Iterator[tuple[str, str]]:
    """Distances between the rows, whose labels a column of the data has in another order."""
    by_group = {*ties(plan), *(name for name, _ in indexed_axes(plan.lines))}
    for name in (x for x in given if x not in by_group and indexed.has_text(given[x], 1)):
        labels, title = indexed.labels_along(given[name], 1) or [], plan.columns[name].title
        if plan.columns[name].values.shape != (len(labels),) * 2:
            continue
        for other, column in (each for table in values.tables for each in table.items()):
            cells = list(map(as_label, column)) if len(column) == len(labels) else []
            if cells != labels and sorted(cells) == sorted(labels):
                message = (
                    f"`{title}` goes with the rows by position, but `{other}` has its labels in"
                    f" another order. Pass `{title}.loc[names, names]`, with those of `{other}`."
                )
                yield name, message


def _ranked_by_alphabet(
    plan: Plan, nodes: Sequence[Node], given: Mapping[str, Any]
) -> Iterator[tuple[str, str]]:
    """Labels whose order the model leans on, though nobody has chosen it."""
    counting = (node for node in nodes if node.calls(":", "+", "-", "*"))
    names = {each.value for node in counting for each in node.args if each.kind == "name"}
    names |= {x.subject.value for x, y in plan.densities.items() if y.name.startswith("ordered")}
    for (name, axis), indices in indexed_axes(plan.lines).items():
        variable = plan.variables.get(name)
        if variable and variable.kind.endswith("ordered") and axis == len(variable.shape) - 1:
            names.update(indices)
    for name in sorted(names & given.keys()):
        column = plan.columns[name]
        # pandas sorts the categories unless it is told their order.
        is_chosen = column.ranked and getattr(given[name].dtype, "ordered", True)
        if _is_alphabetical(column) and not is_chosen:
            message = (
                f"The model depends on the order of `{column.title}`, which is only the alphabet's:"
                f" {some(column.labels or ())}. Give it as"
                " `pd.Categorical(values, categories=[...], ordered=True)`."
            )
            yield name, message
