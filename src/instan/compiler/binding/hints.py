"""The likely causes of a density that cannot be computed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from instan.compiler.stan import tree
from instan.compiler.stan.diagnostics import listed, quoted
from instan.compiler.stan.lints.survey import owner
from instan.files.labels import label

if TYPE_CHECKING:
    from instan.compiler.program import Program

Array = np.ndarray

_LOGS = ("log", "log2", "log10")
_MOST = 3  # calls that are named


def missing_links(program: Program, line: int | None = None) -> list[str]:
    """The linear models that may lack a link: all of them, or those that one line uses."""
    origins = program.origin.lines
    return [
        f"{each.message} {each.fix}"
        for each in program.warnings
        if each.code == "link" and line in (None, origins[each.line - 1] if origins else each.line)
    ]


def not_finite(program: tree.Program, data: Mapping[str, Array], failure: str) -> Iterator[str]:
    """Where a NaN or an infinity may come from. Both are legal, and so are looked for only now."""
    holes = list(_holes(data))
    yield from holes
    if re.search(r"\b(nan|inf|finite)\b", failure):
        yield from _infinities(data).values()
    if holes or not re.search(r"\b(is|becomes) (nan|-?inf)\b", failure):
        return
    blocks = (body for name, body in program.blocks.items() if name != "generated quantities")
    roots = [*program.functions, *(statement for body in blocks for statement in body)]
    certain, possible = {}, []
    for call in tree.walk(*roots):
        if not isinstance(call, tree.Call) or call.name not in (*_LOGS, "sqrt"):
            continue
        variable, place = owner(call.arguments[0]), f"{quoted(call.span)} on line {call.span.line}"
        if variable and variable.block == "data":
            if fault := _outside(call.name, variable.name, data, place):
                certain[variable] = fault
        elif tree.variables(call) and not (variable and variable.sized and variable.sized.bounds):
            possible.append(place)
    yield from list(certain.values())[:_MOST]
    if possible and not certain and "nan" in failure:
        suspects = listed(list(dict.fromkeys(possible))[:_MOST], "or")
        yield f"A negative number in {suspects} would give that NaN."
    elif not certain and (cell := re.search(r": (\w+)\[[\d,]+\] is nan", failure)):
        yield f"An element is NaN until it is given a value: is all of `{cell[1]}` set by then?"


def _holes(data: Mapping[str, Array]) -> Iterator[str]:
    for name, array in data.items():
        if len(cells := np.argwhere(np.isnan(array))):
            more = f", as are {len(cells) - 1:,} more of {name}" * (len(cells) > 1)
            yield (
                f"{label(name, cells[0])} is missing (NaN) in the data{more}. Give it a value, or"
                " leave that observation out."
            )


def _infinities(data: Mapping[str, Array]) -> dict[str, str]:
    found = {}
    for name, array in data.items():
        if array.dtype.kind == "f" and (infinite := np.isinf(array)).any():
            cells = np.argwhere(infinite)
            more = f", and {len(cells) - 1:,} more of {name} are infinite" * (len(cells) > 1)
            found[name] = (
                f"{label(name, cells[0])} is {array[tuple(cells[0])]} in the data{more}, as the log"
                " of 0 or a division by 0 would be. Correct it, or leave that observation out."
            )
    return found


def infinite_predictors(program: tree.Program, data: Mapping[str, Array]) -> list[str]:
    """Infinite data that a product reads. Behind a link they pass every check, yet make a wall."""
    if not (found := _infinities(data)):
        return []
    blocks = ("transformed parameters", "model")
    nodes = tree.walk(*(statement for name in blocks for statement in program.blocks.get(name, ())))
    products = [x for x in nodes if isinstance(x, tree.Call) and x.operator in ("*", ".*")]
    read = {use.name for use in tree.variables(*products)}
    return [message for name, message in found.items() if name in read]


def _outside(function: str, name: str, data: Mapping[str, Array], place: str) -> str:
    """What is wrong with some data as the argument of a log or a root, if anything."""
    array = data.get(name, np.empty(0))
    if len(cells := np.argwhere(array < 0)):
        fix = f"If {name} is centred or standardised, take the {function} before that."
    elif function in _LOGS and len(cells := np.argwhere(array == 0)):
        fix = "Leave such rows out, or use `log1p`, which adds 1 first."
    else:
        return ""
    needs = "positive values" if function in _LOGS else "values of 0 or more"
    more = f", and {len(cells) - 1:,} more are like it" * (len(cells) > 1)
    cell = f"{label(name, cells[0])} is {array[tuple(cells[0])]:g}"
    return f"{place} needs {needs}, but {cell}{more}. {fix}"
