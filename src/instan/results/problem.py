"""A program together with its data."""

from __future__ import annotations

import functools
import numbers
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, cast

import numpy as np

from instan.compiler.backend import Failure, Workspace
from instan.compiler.binding import intake, labelling, matching
from instan.compiler.binding.labelling import Coords, Labels
from instan.compiler.density import Entry
from instan.errors import DataError, SamplingError, warn
from instan.files.data import Wanted, to_arrays
from instan.files.layout import Layout, Variable, columns_of, side_by_side, span_of
from instan.files.sources import Values, read_values
from instan.results import memory
from instan.results.draws import Draws
from instan.results.method import Method
from instan.results.source import Source

if TYPE_CHECKING:
    from instan.compiler.binding.dimensions import Dims

Array = np.ndarray
D = TypeVar("D", bound=Draws)

_BLOCK_CELLS = 2**21


def _dimension_names(model: Source, labels: Labels | None) -> Mapping[str, Sequence[str]]:
    return (labels or model.labels).dims


class Problem(Generic[D]):
    """Checked, compiled and ready for any number of runs.

    `layout` has the variables that `outputs` gives. A fit's posterior may leave large ones out of
    it; those are `on_demand`. `data` holds numbers only: with `labels`, the data passed in are
    taken to be coded so already.
    """

    result: type[D] = cast(Any, Draws)  # the class that draws from it have

    def __init__(
        self,
        model: Source,
        data: Any = None,
        seed: int = 0,
        labels: Labels | None = None,
        *,
        dims: Dims | None = None,
        coords: Coords | None = None,
    ) -> None:
        if model.formulas and (dims or coords):
            raise TypeError("Formulas take their labels from their columns, not dims or coords.")
        model, data = model.with_data(data)
        with model.quoting():
            values = intake.read(model.program, data)
            if labels is None:
                values, labels = labelling.encode(model.program.tree, values, dims, coords)
            self.bound = intake.bind(model.program, values, seed)
        self.model, self.seed, self.data_labels = model, seed, labels
        self.data = self.bound.data
        own = labels.of_axes(self.bound.variables) if labels else {}
        names = functools.partial(_dimension_names, model, labels)
        self.layout = Layout(
            self.bound.variables, {**model.axis_labels, **own}, names, model.cell_names
        )
        self.on_demand: list[Variable] = []
        self._threads = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.data, self.seed, self.data_labels)

    @property
    def labels(self) -> Labels:
        """The dimensions of the variables, and the labels along them."""
        return self.data_labels or self.model.labels

    def recode(self, data: Any, *, new_groups: bool = False) -> tuple[Values, Labels]:
        """New data, coded and ordered by the fitted labels; and those labels, with any new ones.

        A label that was not fitted needs `new_groups`, and is numbered after the fitted ones.
        """
        values = read_values(data, list(self.data), partial=True)
        values, labels = matching.recode(values, self.labels, new_groups)
        return matching.with_answers(values, self.data), labels

    @property
    def dimension(self) -> int:
        """The number of unconstrained parameters."""
        return self.bound.dimension

    def point(self, q: Any) -> Array:
        """A copy of a user's unconstrained values, which must be as many as are needed."""
        if np.shape(q) != (self.dimension,):
            raise DataError(f"q must hold {self.dimension} numbers, but has shape {np.shape(q)}.")
        return np.array(q, float)

    def log_density_gradient(self, q: Any, *, jacobian: bool = True) -> tuple[float, Array]:
        """The log density and its gradient at `q`, in Stan's unconstrained order.

        Constants are dropped as Stan drops them. A point that the program rejects gives -inf and
        a gradient of NaN.
        """
        entry = self.bound.gradient if jacobian else self.bound.gradient_without_jacobian
        lp, gradient, failure = self.evaluate(entry, self.point(q))
        if failure and failure.fatal:
            raise SamplingError(str(failure))
        return (lp, gradient) if lp > -np.inf else (-np.inf, np.full(self.dimension, np.nan))

    def evaluate(self, entry: Entry, q: Any) -> tuple[float, Array, Failure | None]:
        """One call of a compiled gradient, and the check that it failed, if any."""
        if not hasattr(self._threads, "workspace"):
            self._threads.workspace = Workspace()
        workspace = self._threads.workspace
        # Compiled code may read one element past the end.
        point, gradient = np.zeros(self.dimension + 1)[:-1], np.zeros(self.dimension)
        point[:] = q
        lp = entry.code(workspace, entry.env, point, gradient)
        return lp, gradient, None if lp > -np.inf else workspace.failure()

    def unconstrain(self, values: Any) -> Array:
        """The point at which the parameters have these values; NaN for those not given."""
        inputs = [Wanted(each.name, float, len(each.shape)) for each in self.layout.parameters]
        values = matching.in_order_of(read_values(values), self.layout.axis_labels)
        return self.bound.unconstrain(to_arrays(values, inputs))

    def constrain(self, q: Any, *, seed: int = 0) -> dict[str, Any]:
        """Every variable at a point, or at each row of `q`. `seed` serves generated quantities."""
        if np.ndim(q) != 2:
            return {name: draws[0] for name, draws in self.constrain([q], seed=seed).items()}
        points = np.array([self.point(row) for row in q]).reshape(len(q), self.dimension)
        rows = self.bound.outputs(points, seed, 0)[0]
        return {
            each.name: rows[:, span_of(each)].reshape(len(rows), *each.shape)
            for each in self.bound.variables
        }

    def storing(self, names: Collection[str]) -> Self:
        """This posterior, with only these variables in its layout."""
        if [x.name for x in self.layout.variables] == [
            x.name for x in self.bound.variables if x.name in names
        ]:
            return self
        twin = object.__new__(type(self))  # `copy` would bind the data again
        vars(twin).update(vars(self))
        stored = side_by_side(x[:4] for x in self.bound.variables if x.name in names)
        twin.layout = Layout(
            stored, self.layout.axis_labels, self.layout.dims, self.layout.cell_names
        )
        twin.on_demand = [x for x in self.bound.variables if x.name not in names]
        return twin

    def for_draws(self, count: int, store: Iterable[str] | None = None) -> Self:
        """This posterior, with as much in its layout as `store` names or so many draws allow."""
        stored = memory.plan(self.bound.variables, self.dimension, count, store)
        return self.storing({each.name for each in stored})

    def _blocks(
        self, q: Array, seed: int, first_draw: int = 0
    ) -> Iterator[tuple[tuple[int, slice], Array, list[Failure]]]:
        """Every variable, for a few draws at a time: their place, their rows and their failures."""
        count = max(_BLOCK_CELLS // max(self.bound.width, 1), 1)
        for chain, points in enumerate(q):
            for start in range(0, len(points), count):
                place = slice(start, start + count)
                yield (
                    (chain, place),
                    *self.bound.outputs(points[place], seed, chain, first_draw + start),
                )

    def outputs(self, q: Array, seed: int, first_draw: int = 0) -> tuple[Array, list[Any]]:
        """The layout's variables at points of shape (chains, draws, dimension), and failures."""
        if not self.on_demand:
            return self.bound.outputs(q, seed, 0, first_draw)
        values, failures = np.empty((*q.shape[:2], self.layout.width)), []
        stored = (x for x in self.bound.variables if x not in self.on_demand)
        columns = np.array([i for x in stored for i in columns_of(x)], int)
        for place, rows, failed in self._blocks(q, seed, first_draw):
            values[place] = rows[:, columns]
            failures += failed
        return values, failures

    def draws_by(self, method: Method) -> D:
        """Every variable at a method's points."""
        return self.result(self.layout, method, self.outputs(method.points, method.seed))

    def blocks_of(self, name: str, q: Array, seed: int) -> Iterator[Array]:
        """Any variable's draws, chain after chain, in blocks of shape (some draws, its size)."""
        [variable] = [each for each in self.bound.variables if each.name == name]
        return (rows[:, span_of(variable)] for _, rows, _ in self._blocks(q, seed))

    def parameters_at(self, q: Array) -> Array:
        """The parameters' columns at points of shape (points, dimension)."""
        return self.outputs(q[None], 0)[0][0, :, : self.layout.parameter_width]

    def read_inits(self, inits: Any) -> dict[str, Any]:
        """The `inits` or `init_radius` of the sampler's settings."""
        if inits is None:
            return {}
        if isinstance(inits, numbers.Real):
            return {"init_radius": float(inits)}
        known = {each.name.split(".")[0] for each in self.bound.variables}
        starts = []
        for source in inits if isinstance(inits, list | tuple) else [inits]:
            try:
                values = read_values(source)
                starts.append(self.unconstrain(values))
            except DataError as error:
                raise DataError(f"In inits: {error}") from None
            if unknown := ", ".join(str(name) for name in values if name not in known):
                message = f"inits names {unknown}, which the program does not have."
                warn(message)
        return {"inits": np.array(starts)}
