"""Which of the user's columns a call reads, and in which rows none of them is missing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from instan.errors import DataError, warn
from instan.files.labels import lookalikes
from instan.files.sources import read_values
from instan.formulas.brm.columns import Column, read_column, read_like
from instan.formulas.brm.frames import Frame, NewFrame
from instan.formulas.brm.ordering import RowOrder
from instan.formulas.brm.reading import Call, Response
from instan.formulas.brm.syntax import Arguments
from instan.formulas.tree import Node

# The arguments whose names are no columns: labels, and matrices over groups.
_LABELS, _MATRICES = ("id", "type", "dist"), ("cov", "M")


class Roles(NamedTuple):
    """The names in the formulas. Those of `settings` are not predictors, but go by row."""

    outcomes: list[str]
    predictors: list[str]
    groups: list[str]
    settings: list[str]
    matrices: list[str]


def _names(node: Node, role: str) -> Iterator[tuple[str, str]]:
    waiting = [(node, role)]
    while waiting:
        node, role = waiting.pop()
        parts = [(each, role) for each in node.args]
        if node.kind == "name":
            yield role, node.value
        elif node.kind == "named" and node.value in (*_LABELS, *_MATRICES, "gr"):
            inner = "groups" if node.value == "gr" else "matrices"
            parts = [] if node.value in _LABELS else [(node.args[0], inner)]
        elif node.kind == "named" and role == "groups":
            parts = [(node.args[0], "settings")]
        elif node.calls("|", "||") and role == "terms":
            left = node.args[0].args[0] if node.args[0].calls("|") else node.args[0]
            parts = [(left, role), (node.args[1], "groups")]
        elif node.calls("car"):
            given = Arguments(node, "M! gr type")
            parts = [(given["M"], "matrices"), *((given[x], "groups") for x in given if x == "gr")]
        elif node.kind == "call" and node.value.isidentifier() and role == "terms":
            parts = [(each, "predictors") for each in node.args]
        waiting += reversed(parts)


def roles_in(call: Call) -> Roles:
    found: dict[str, dict[str, None]] = {name: {} for name in Roles._fields}
    for response in call.responses:
        sides = [(response.outcome, "outcomes")]
        sides += [(each, "settings") for each in response.additions.values()]
        sides += [(x.right, "predictors" if x.nl else "terms") for x in response.parts.values()]
        for node, side in sides:
            own = (
                response.places
                if any(x.nl and x.right is node for x in response.parts.values())
                else ()
            )
            for role, name in _names(node, side):
                if name not in own:
                    found[role.replace("terms", "predictors")][name] = None
    return Roles(*map(list, found.values()))


def _with_dots(response: Response, names: list[str]) -> None:
    """Write out each `.`, which stands for the columns that are not left of the `~`."""
    left = response.formula.args[0].names

    def rule(node: Node) -> Node | None:
        if node.kind != "name" or node.value != ".":
            return None
        terms = [node.make("name", name) for name in names if name not in left]
        if not terms:
            raise node.fault("The data have no other columns for `.` to stand for.", DataError)
        while len(terms) > 1:  # in pairs, so that the tree stays shallow
            pairs = [terms[k : k + 2] for k in range(0, len(terms), 2)]
            terms = [x[0].into("+", x[1]) if x[1:] else x[0] for x in pairs]
        return terms[0]

    for name, part in response.parts.items():
        response.parts[name] = part._replace(right=part.right.rewrite(rule))


def _length(value: Any) -> int | None:
    shape = value.values.shape if isinstance(value, Column) else getattr(value, "shape", None)
    if shape is None:
        return len(value) if isinstance(value, list | tuple | range) else None
    return shape[0] if shape else None


def gather(
    call: Call, data: Any, data2: Any, also: list[str], order: RowOrder | None
) -> tuple[Frame, Roles, dict[str, Any]]:
    """The fitted rows, the roles of their columns, and all the values that were given.

    `also` names constants that the priors read. `order` is an earlier model's of the same rows.
    """
    if data is None:
        raise DataError("A regression needs data: a data frame, a mapping, or a file's path.")
    roles = roles_in(call)
    values, more = read_values(data, roles.outcomes), read_values(data2)
    first = next((name for name in roles.outcomes if name in values), None)
    count = _length(values[first]) if first else None
    by_row = [x for x in values if isinstance(x, str) and count == _length(values.get(x))]
    if first and not count:
        raise DataError(f"{first} has no rows." if count == 0 else f"{first} must be a column.")
    for response in call.responses if first else ():
        _with_dots(response, [name for name in by_row if name not in roles.matrices])
    roles = roles_in(call)
    names = dict.fromkeys(name for each in roles[:-1] for name in each)
    used = {x: values[x] for x in names if x in by_row and first}
    order = RowOrder(order.labels) if order else RowOrder.of(used.values(), values.from_file)
    columns = {x: read_column(x, order.matched(x, value)) for x, value in used.items()}
    extras = {
        name: _single(read_column(name, (more if name in more else values)[name]))
        for name in (*names, *roles.matrices, *also)
        if name not in columns
        and (name in more or name in values and (name not in by_row or name in roles.matrices))
    }
    imputed = {x for each in call.responses if "mi" in each.additions for x in each.outcome.names}
    optional = imputed | {x for each in call.responses for x in _optional(each)}
    kept = np.ones(count or 0, bool)
    for name, column in columns.items():
        kept &= ~column.missing | (name in optional)
        if message := lookalikes(name, column.levels):
            warn(message)
    if first and not kept.any():
        emptiest = max(columns, key=lambda name: columns[name].missing.sum())
        if columns[emptiest].missing.all():
            raise DataError(f"{emptiest} has no values, so no row is left to fit.")
        raise DataError(f"Every row has a missing value. {emptiest} has the most.")
    others = [str(name) for name in (*values, *more) if name not in columns]
    frame = Frame(columns, extras, kept, others)
    frame.order = RowOrder(order.labels, kept)
    return frame, roles, dict(values.items())


def _single(column: Column) -> Column:
    """R has no single numbers, so its files give lists of one."""
    return (
        replace(column, values=column.values.reshape(())) if column.values.shape == (1,) else column
    )


def _optional(response: Response) -> list[str]:
    """The columns that only some rows need: the ends of intervals, and errors of measurement."""
    found = response.additions
    parts = [
        *(found["cens"].args[1:] if "cens" in found else ()),
        *(found["mi"].args if "mi" in found else ()),
    ]
    return [name for each in parts for name in each.names]


def new_frame(fitted: Frame, data: Any) -> NewFrame:
    """A single value is repeated."""
    values = read_values(data, list(fitted.columns), partial=True)
    used = {name: values[name] for name in values if name in fitted.columns}
    order = RowOrder.of(used.values())
    columns = {k: read_like(k, order.matched(k, x), fitted.columns[k]) for k, x in used.items()}
    lengths = {name: len(x.values) if x.values.ndim else 1 for name, x in columns.items()}
    length = max(lengths.values() or [_length(values.get(name)) or 1 for name in values] or [0])
    if not length:
        raise DataError("The new data have no rows.")
    for name, count in lengths.items():
        if count not in (1, length):
            raise DataError(f"In the new data, {name} has {count} elements, and another {length}.")
        shape = length, *columns[name].values.shape[1:]
        columns[name] = replace(columns[name], values=np.broadcast_to(columns[name].values, shape))
    return NewFrame(fitted, columns, length, values)


def recorded(columns: Mapping[str, Column]) -> dict[str, Any]:
    return {name: vars(column) for name, column in columns.items()}


def restored(record: Mapping[str, Any]) -> dict[str, Column]:
    return {
        name: Column(
            np.asarray(x["values"], float),
            x["kind"],
            tuple(x["levels"]),
            tuple(x["headings"]),
            x.get("given_as", "numbers"),
        )
        for name, x in record.items()
    }
