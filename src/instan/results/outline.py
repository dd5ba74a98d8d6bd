"""Which of a fit's variables and cells tables lead with, and which they leave for those who ask."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from instan.files.layout import Variable, columns_of, span_of
from instan.results.display.digits import is_constant
from instan.results.display.table import format_shares

if TYPE_CHECKING:
    from instan.results.draws import Draws


class Outline(NamedTuple):
    """Each stored variable is in one list."""

    population: list[Variable]
    varying: list[Variable]
    derived: list[Variable]
    raw: list[Variable]

    @property
    def shown(self) -> list[Variable]:
        return [*self.population, *self.varying, *self.derived]


def outline(draws: Draws) -> Outline:
    found, variables = Outline([], [], [], []), draws.layout.variables
    has_arrays = any(each.shape for each in draws.layout.parameters)
    levels = draws.source.program.levels if draws.source and has_arrays else {}
    # What a raw parameter is a means to may not have been stored.
    is_whole = not any(levels.get(x.name) in ("population", "varying") for x in draws.on_demand)
    for each in variables:
        level = levels.get(each.name, "population" if each.block == "parameters" else "derived")
        if each.name in draws.discrete:
            level = "derived" if each.shape else "population"
        getattr(found, level if is_whole or level != "raw" else "varying").append(each)
    return found


def telling_columns(draws: Draws, variable: Variable) -> list[int]:
    """Less a matrix's constant cells, and those that mirror others."""
    columns = np.reshape(columns_of(variable), variable.shape)
    if columns.ndim < 2 or not columns.size:
        return list(columns_of(variable))
    found, span = draws.estimates, span_of(variable)
    mean, sd = found.mean[span].reshape(columns.shape), found.sd[span].reshape(columns.shape)
    kept = ~(found.constant[columns] | is_constant(mean, sd))
    if columns.shape[-1] == columns.shape[-2] and all(
        np.allclose(x, x.swapaxes(-1, -2), 1e-11, 0) for x in (mean, sd)
    ):
        kept = np.triu(kept)
    return list((columns[kept] if kept.any() else columns.ravel()).tolist())


def printed(draws: Draws, longest: int | None) -> tuple[dict[str, list[Sequence[int]]], str]:
    """The columns of a printed table, by title and variable, and what is printed after it."""
    stored = {x.name: x for x in draws.layout.variables if x.name not in draws.discrete}
    discrete = [x for x in draws.layout.variables if x.name not in stored]
    shares = format_shares(draws.layout, draws.values, discrete, longest)
    if draws.source and draws.source.formulas and (titled := draws.source.formulas.sections):
        return {
            title: [columns_of(stored[name]) for name in names if name in stored]
            for title, names in titled.items()
        }, shares
    if longest is None:
        return {"": [columns_of(each) for each in stored.values()]}, shares
    found = outline(draws)
    raw = ", ".join(each.name for each in found.raw)
    note = f"\nRaw parameters are checked, but not shown: {raw}." if raw else ""
    return {"": [telling_columns(draws, x) for x in found.shown if x.name in stored]}, note + shares
