"""The other arguments of a pasted `brm(...)` call, as Python's values."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import Any

import numpy as np

from instan.compiler.stan.limits import room_to_recurse
from instan.errors import DataError, ProgramError
from instan.files.sources import read_values
from instan.formulas.brm.columns import Column, read_column
from instan.formulas.brm.frames import Frame
from instan.formulas.brm.reading import arguments_of
from instan.formulas.brm.syntax import read, truth, unsupported
from instan.formulas.tree import Node

LACKING = {
    "stanvars": "Pass a constant in data2, or change the program that stancode gives.",
    "autocor": "Write it as a term of the formula.",
    "cov_ranef": "Write `gr(g, cov = A)`, with A in data2.",
    "drop_unused_levels": "Levels without rows are always dropped.",
    "fit": "Use fit.update.",
}
# brms's arguments for its compiler and its messages, and for what is always kept.
IGNORED = {"backend", "silent", "save_pars", "save_all_pars", "save_mevars", "save_ranef"}
IGNORED |= {"normalize", "future", "opencl", "file_refit", "file_compress", "recompile", "rename"}
IGNORED |= {"open_progress", "stan_model_args", "threads"}
_TABLES = ("list", "data.frame", "tibble")
_JOINS = {"file.path": "/", "here": "/", "paste0": ""}


class Pasted:
    """R's variables are sought among the `data` that Python gives, and so is `x` in `d$x`."""

    def __init__(self, text: str, data: Any) -> None:
        if not isinstance(text, str):
            raise TypeError(f"The formula comes first, as R text, not {type(text).__name__}.")
        with room_to_recurse():
            self.arguments, self.given = arguments_of(read(text)), data

    def data(self) -> Any:
        """Those given, unless the call makes its own table of them."""
        table = self.arguments.get("data")
        if table is None or table.kind == "name":
            return self.given
        if not table.calls(*_TABLES) or not table.args:
            raise table.fault("Prepare the data in Python, and write `data = d` here.")
        if unnamed := [x for x in table.args if x.kind not in ("named", "name")]:
            raise unnamed[0].fault(f"Name this column, as in `x = {unnamed[0].span.text}`.")
        frame, plain = self._scope(table)
        columns = {x.value: frame.whole(x.args[0] if x.args else x) for x in plain.args}
        count = max(len(np.atleast_1d(x.values)) for x in columns.values())
        for name, column in columns.items():
            if not column.values.ndim:
                columns[name] = Column(np.full(count, column.values), column.kind, column.levels)
        return columns

    def settings(self, overruled: Collection[str]) -> dict[str, Any]:
        """Those that steer the run. The `overruled` ones may be any R, and are not read."""
        for name in LACKING.keys() & self.arguments.keys():
            raise unsupported(self.arguments[name], f"`{name}`", LACKING[name])
        unread = {"formula", "data", "data2", "family", "prior", *IGNORED, *overruled}
        if unread & {"init", "inits"}:
            unread |= {"init", "inits"}
        return {k: self._value(k, x) for k, x in self.arguments.items() if k not in unread}

    def _scope(self, node: Node) -> tuple[Frame, Node]:
        """The given values that an expression reads, and the expression without its `d$`."""
        members = [x for x in node.walk() if x.kind == "member"]
        if others := [x for x in members if x.args[0].value != members[0].args[0].value]:
            raise others[0].fault("This is a second table. Put the columns together in Python.")
        plain = node.rewrite(lambda x: x.make("name", x.value) if x.kind == "member" else None)
        values = read_values(self.given, plain.names) if plain.names else read_values(None)
        columns = {x: read_column(x, values[x]) for x in plain.names if x in values}
        return Frame({}, columns, np.ones(0, bool), list(map(str, values))), plain

    def _value(self, argument: str, node: Node) -> Any:
        if node.calls("list"):
            if all(each.kind == "named" for each in node.args):
                return {x.value: self._value(argument, x.args[0]) for x in node.args}
            return [self._value(argument, each) for each in node.args]
        if node.calls(*_JOINS) and all(each.kind != "named" for each in node.args):
            return _JOINS[node.value].join(str(self._value(argument, x)) for x in node.args)
        if node.calls("detectCores"):
            return os.cpu_count()
        if node.kind == "name" and node.value in ("TRUE", "T", "FALSE", "F"):
            return truth(node)
        if node.kind == "text":
            return node.value
        frame, plain = self._scope(node)
        try:
            values = frame.constants(plain).tolist()
        except (DataError, ProgramError):
            message = f"{node.quoted} has no value here. Pass `{argument}=` to `brm` in Python."
            raise node.fault(message) from None
        numbers = [int(x) if x % 1 == 0 else x for x in values]
        return numbers if len(numbers) > 1 or node.calls("c") else numbers[0]
