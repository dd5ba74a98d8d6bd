"""Running a simulation."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from instan.compiler.backend import Failure
from instan.errors import DataError
from instan.files.layout import Variable, span_of
from instan.formulas.ulam.simulation import Simulation
from instan.formulas.ulam.translation import Formulas, compile_plan
from instan.formulas.ulam.writer import write

Array = np.ndarray


class Simulator:
    """A simulation, compiled and bound to its columns."""

    def __init__(self, model: Formulas, simulation: Simulation) -> None:
        self.model, plan = model, simulation.plan()
        code, origins, data = write(plan)
        with self.model.quoting():
            self.bound = compile_plan(code, origins, model.text).bind(data)
        self.supplied = {simulation.supplied[each.name]: each for each in plan.parameters}

    def run(
        self, names: Sequence[str], post: Mapping[str, Array], count: int, seed: int
    ) -> tuple[dict[str, Array], list[Failure]]:
        """Some variables at `count` draws of what it has to be supplied with, and the failures."""
        parts = [np.zeros((count, 0))]
        for name, variable in self.supplied.items():
            shape = (count, *(size.value for size in variable.shape))
            if name not in post:
                raise DataError(f"post has no draws of {name}.")
            if (values := post[name]).shape != shape:
                raise DataError(f"The draws of {name} have shape {values.shape}, not {shape}.")
            # Stan's unconstrained order takes a matrix by columns.
            values = values.swapaxes(-1, -2) if variable.base == "matrix" else values
            parts.append(values.reshape(count, -1))
        with self.model.quoting():
            rows, failures = self.bound.outputs(np.hstack(parts), seed, 0)
        found = by_name([each for each in self.bound.variables if each.name in names], rows)
        if 2 * sum(x.size for x in found.values()) < rows.size:  # a view would keep the rest alive
            found = {name: x.copy() for name, x in found.items()}
        return found, failures


def by_name(variables: Iterable[Variable], rows: Array) -> dict[str, Array]:
    """Each variable's part of some rows, as a view."""
    return {x.name: rows[:, span_of(x)].reshape(len(rows), *x.shape) for x in variables}
