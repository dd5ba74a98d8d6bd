"""New data for a fitted program: which of its inputs they change, and which sizes with them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from instan.compiler.binding import intake, labelling
from instan.compiler.binding.offers import Offer
from instan.compiler.lower.prediction.sizes import Sizes
from instan.compiler.lower.prediction.uses import Names, text
from instan.compiler.program import Program
from instan.compiler.stan import tree
from instan.errors import DataError
from instan.files.data import to_arrays

if TYPE_CHECKING:
    from instan.results.problem import Problem

Array = np.ndarray

_MOST_GAPS = 10_000  # new groups without rows


def read_new(posterior: Problem, data: Any, new_groups: bool) -> Offer:
    """What some new data give of the inputs of a fitted program."""
    model = posterior.model
    if model.formulas:
        from instan.formulas.ulam.new_data import new_inputs

        return new_inputs(model.formulas, data, new_groups)
    program = model.program
    values, labels = posterior.recode(data, new_groups=new_groups)
    values = labelling.align_unlabelled(program.tree, values, labels)
    if values and not (arrays := to_arrays(values, program.inputs)):
        known = ", ".join(each.name for each in program.inputs)
        raise DataError(f"The new data have none of the program's data, which are {known}.")
    unknown = [str(name) for name in values if name not in posterior.data]
    return Offer(arrays if values else {}, unknown)


class NewData:
    """The program's inputs as `arrays`: those given, the sizes that they settle, and the fitted
    ones that still have their size. `rows` and `grown` are as in a `Question`.

    `omitted` are the inputs along the rows that were not given, though others were.
    """

    def __init__(
        self, program: Program, fitted: Mapping[str, Array], offer: Offer, outcomes: Names
    ) -> None:
        given = offer.arrays
        declared = {x.name: x for x in program.tree.variables("data")}
        self.given = given
        self.counts = {k: int(x) for k, x in fitted.items() if not x.ndim and x.dtype.kind == "i"}
        sizes = Sizes(program.uses, self.counts)
        rows = self.all_rows = sizes.rows(outcomes)
        self.arrays = intake.with_sizes(program, given)
        for variable, _, extent in program.uses.groupings:
            if variable.name in given and text(extent) in self.counts.keys() - rows:
                self._make_room(variable.name, text(extent))
        for name in self.counts.keys() & self.arrays.keys():
            for other in sizes.tied([name]) & self.counts.keys() - given.keys():
                self.arrays[other] = np.maximum(self.arrays.get(other, 0), self.arrays[name])
        differ = {
            k
            for k, x in self.arrays.items()
            if k not in fitted or not np.array_equal(x, fitted[k], equal_nan=True)
        }
        self.lacking = {
            name
            for name, variable in declared.items()
            if name not in given
            and differ & {x.name for x in tree.variables(*tree.extents(variable))}
        }
        self.lacking |= offer.faults.keys() & declared.keys()
        along = {k for k, x in declared.items() if rows & set(map(text, tree.extents(x)))}
        self.omitted = along - given.keys() if along & given.keys() or offer.latents else set()
        self.arrays = {k: x for k, x in fitted.items() if k not in self.lacking} | self.arrays
        self.changed = {name.split(".")[0] for name in differ} | self.lacking
        lengths = {text(x) for name in self.changed for x in tree.extents(declared[name])}
        self.rows = rows if rows & (lengths | differ) or offer.latents else frozenset()
        more = {k for k in differ & self.counts.keys() if self.arrays[k] > self.counts[k]}
        others = sizes.tied(text(x) for each in outcomes for x in tree.extents(each))
        self.units = sizes.groups | others | rows
        self.grown = more & self.units - rows

    def _make_room(self, index: str, size: str) -> None:
        """An index past the last group stands for a new one."""
        codes, fitted = self.given[index], self.counts[size]
        last = int(codes.max(initial=0))
        if last > fitted + codes.size + _MOST_GAPS:
            raise DataError(
                f"In the new data, {index} counts to {last:,}. Number new groups from {fitted + 1}."
            )
        if size not in self.given and last > fitted:
            self.arrays[size] = np.maximum(self.arrays.get(size, 0), last)
