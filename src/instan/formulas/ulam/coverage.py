"""Holding the conditions of lines to the data: each picks some row, and no row is forgotten."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from instan.errors import DataError
from instan.formulas.tree import Line, Node
from instan.formulas.ulam.expressions import Reading
from instan.formulas.ulam.plan import Plan
from instan.formulas.ulam.scope import Column
from instan.formulas.ulam.simulation import Simulation
from instan.formulas.ulam.simulator import Simulator
from instan.formulas.ulam.translation import Formulas

_LISTED = 6  # values of a column in a message


@dataclass(frozen=True, eq=False)
class _Pick:
    line: Line
    condition: Node
    columns: list[Column]  # that the condition reads
    rows: np.ndarray  # in which it holds
    by_row: bool  # and not a switch for the whole line


def check_coverage(model: Formulas, lines: Sequence[Line]) -> None:
    """`lines` are the user's, before skipping and imputation have added conditions to them."""
    picks = _picks(model, lines)
    for pick in picks:
        if pick.by_row and pick.rows.size and not pick.rows.any():
            held = "".join(f" {_values(column)}" for column in pick.columns)
            message = f"No row meets this condition.{held} Correct it, or drop the line."
            raise pick.condition.fault(message, DataError)
        if pick.line.skips:
            _check_skipped(model.plan, pick)
    for name in dict.fromkeys(m.value for pick in picks for m in pick.line.members):
        own = [x for x in lines if name in x.subject.names and x.right.kind != "empty"]
        mine = [pick for pick in picks if pick.line in own]
        # Otherwise some line speaks of every row, of rows that it names, or of unknown ones.
        if len(mine) == len(own) and all(x.arrow == "~" and not x.gathers for x in own):
            _check_covered(model.plan, mine, picks)


def _picks(model: Formulas, lines: Sequence[Line]) -> list[_Pick]:
    """The rows of each condition that the data settle, worked out as the model will do it."""
    plan, simulation = model.plan, Simulation(model.plan)
    wanted = {}
    for line in lines:
        if not line.condition:
            continue
        sources = plan.sources([line.condition])
        columns = [column for name, column in plan.columns.items() if name in sources]
        unknown = any(each.name in sources for each in plan.parameters)
        if unknown or any(column.missing.any() for column in columns):
            continue
        reading = Reading(plan, guarded=True)
        reading.test(line.condition)
        size = reading.length() or next(iter(plan.lookup(line.members[0]).shape), None)
        name = simulation.want_truth(line.condition, size)
        wanted[name] = line, line.condition, columns, bool(reading.rows)
    if not wanted:
        return []
    found, failures = Simulator(model, simulation).run(list(wanted), {}, 1, seed=0)
    if failures:  # the model itself will fail there, and say why
        return []
    return [
        _Pick(line, condition, columns, found[name].ravel() == 1, by_row)
        for name, (line, condition, columns, by_row) in wanted.items()
    ]


def _check_covered(plan: Plan, own: list[_Pick], picks: list[_Pick]) -> None:
    first, columns = own[0], dict.fromkeys(column for pick in own for column in pick.columns)
    subject, left = first.line.subject, ~np.any([pick.rows for pick in own], axis=0)

    def is_sibling(pick: _Pick) -> bool:
        """Beside `x | known == 1`, the line `y | known == 0` shows the other rows to be meant."""
        observed = all(x.line.members[0].value in plan.columns for x in (first, pick))
        alike = pick.rows.shape == first.rows.shape and any(x in columns for x in pick.columns)
        return observed and alike and pick.line.arrow == "~" and left[pick.rows].all()

    for pick in list(filter(is_sibling, picks)):
        left &= ~pick.rows
    # A single condition may well turn a line off.
    if not left.any() or (len(own) == 1 and not first.by_row):
        return
    facts = [x.first(left) for x in columns if x.values.shape == left.shape]
    example = f"row {left.argmax() + 1}" + f", where {' and '.join(facts)}" * bool(facts)
    raise first.line.left.fault(
        f"No line about {subject.quoted} covers {left.sum():,} of its {left.size:,} rows, such as"
        f" {example}. Add a line for them. To leave rows out, write"
        f" `{first.line.left.span.text} | condition ~ skip()`.",
        DataError,
    )


def _check_skipped(plan: Plan, pick: _Pick) -> None:
    column = plan.columns.get(pick.line.subject.value)
    if column and column.missing.shape == pick.rows.shape and column.missing[pick.rows].any():
        raise pick.line.left.fault(
            f"{column.first(column.missing & pick.rows)} in a row that is skipped, so it cannot be"
            " imputed. Put any number there, or drop such rows from the data.",
            DataError,
        )


def _values(column: Column) -> str:
    levels = [column.shown(value) for value in np.unique(column.values)[: _LISTED + 1]]
    if len(levels) > _LISTED:
        levels = [f"values from {levels[0]} to {column.shown(column.values.max())}"]
    return f"`{column.title}` holds {', '.join(levels)}."
