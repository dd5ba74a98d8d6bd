"""Holding the conditions of lines to the data: each picks some row, and no row is forgotten."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from instan.compiler.program import Program
from instan.errors import DataError
from instan.files.layout import span_of
from instan.formulas.naming import fresh
from instan.formulas.parser import fill
from instan.formulas.tree import Line
from instan.formulas.ulam.expressions import Reading
from instan.formulas.ulam.plan import Plan
from instan.formulas.ulam.scope import Column
from instan.formulas.ulam.writer import write

_LISTED = 6  # values of a column in a message


@dataclass(frozen=True, eq=False)
class _Pick:
    line: Line
    columns: list[Column]  # that the condition reads
    rows: np.ndarray  # in which it holds
    by_row: bool  # and not a switch for the whole line


def check_coverage(plan: Plan, lines: Sequence[Line]) -> None:
    """`lines` are the user's, before skipping and imputation have added conditions to them."""
    picks = _picks(plan, lines)
    for pick in picks:
        if pick.by_row and pick.rows.size and not pick.rows.any():
            held = "".join(f" {_values(column)}" for column in pick.columns)
            message = f"No row meets this condition.{held} Correct it, or drop the line."
            raise (pick.line.condition or pick.line.left).fault(message, DataError)
        if pick.line.skips:
            _check_skipped(plan, pick)
    for name in dict.fromkeys(m.value for pick in picks for m in pick.line.members):
        own = [x for x in lines if name in x.subject.names and x.right.kind != "empty"]
        mine = [pick for pick in picks if pick.line in own]
        # Otherwise some line speaks of every row, of rows that it names, or of unknown ones.
        if len(mine) == len(own) and all(x.arrow == "~" and not x.gathers for x in own):
            _check_covered(plan, mine, picks)


def _picks(plan: Plan, lines: Sequence[Line]) -> list[_Pick]:
    """The rows of each condition that the data settle, worked out as the model will do it."""
    tests: dict[Line, tuple[Line, list[Column], bool]] = {}
    columns, needed = dict(plan.columns), set[str]()
    for line in lines:
        if not (test := line.condition):
            continue
        sources = plan.sources([test])
        read = [column for name, column in plan.columns.items() if name in sources]
        unknown = any(each.name in sources for each in plan.parameters)
        holed = any(column in sources for column, _, _ in plan.gaps)
        if unknown or holed or any(column.missing.any() for column in read):
            continue
        reading = Reading(plan, guarded=True)
        reading.test(test)
        size = reading.length() or next(iter(plan.lookup(line.members[0]).shape), None)
        # A column of zeros gives the test its rows, even if it reads none of them itself.
        name, zeros = (fresh(f"{word}{len(tests)}", plan.taken) for word in ("holds", "zeros"))
        columns[zeros] = Column(zeros, np.zeros(size.value if size else ()))
        truth = fill("z + ifelse(x, 1, 0)", test, {"x": test, "z": test.make("name", zeros)})
        tests[Line(test.make("name", name), "<-", truth, "gq")] = line, read, bool(reading.rows)
        needed |= sources
    if not tests:
        return []
    definitions = [x for x in plan.lines if x.arrow != "~" and x.subject.value in needed]
    code, _, data = write(Plan([*definitions, *tests], columns))
    bound = Program(code).bind(data)
    [row], failures = bound.outputs(np.empty((1, 0)), 0, 0)
    if failures:  # the model itself will fail there, and say why
        return []
    holds = {each.name: row[span_of(each)] == 1 for each in bound.variables}
    return [
        _Pick(line, read, holds[test.left.value], by_row)
        for test, (line, read, by_row) in tests.items()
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
