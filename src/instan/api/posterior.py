"""A program together with its data."""

from __future__ import annotations

import functools
import numbers
import os
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from instan import inference
from instan.api.fit import Fit
from instan.compiler.backend import Failure, Workspace
from instan.compiler.binding import intake, labelling
from instan.compiler.binding.labelling import Coords, Labels
from instan.compiler.density import Entry
from instan.errors import DataError, SamplingError, warn
from instan.files.data import Wanted, to_arrays
from instan.files.files import PathLike
from instan.files.layout import Layout, Placed, columns_of, side_by_side, span_of
from instan.files.sources import Values, read_values
from instan.results import memory
from instan.results.draws import Draws
from instan.runs import no_start, slices
from instan.runs.seeds import choose_seed

if TYPE_CHECKING:
    from instan.api.model import Model
    from instan.compiler.binding.dimensions import Dims
    from instan.runs.approximate.approximations import Laplace, Pathfinder, Variational
    from instan.runs.optimum import Optimum

Array = np.ndarray

_BLOCK_CELLS = 2**21


def run_seed(seed: int | None, output: PathLike | None) -> int:
    """The user's seed, that of the unfinished run that `output` awaits, or a fresh one."""
    if seed is None and output is not None:
        from instan.runs.storage.checkpoints import seed_of

        seed = seed_of(output)
    return choose_seed(seed)


def make_settings(algorithm: str, leapfrog_steps: int | None, **fields: Any) -> inference.Settings:
    if algorithm == "nuts" and leapfrog_steps is None:
        return inference.Settings(**fields)
    from instan.inference.textbook.settings import TextbookSettings

    return TextbookSettings(**fields, algorithm=algorithm, leapfrog_steps=leapfrog_steps)


def fit_class(posterior: Posterior, settings: inference.Settings) -> type[Fit]:
    if type(settings) is inference.Settings or not posterior.dimension:
        return posterior.model.fit_class or Fit
    from instan.runs.textbook import TextbookFit

    return TextbookFit


def _dimension_names(model: Model, labels: Labels | None) -> Mapping[str, Sequence[str]]:
    return (labels or model.labels).dims


class Posterior:
    """What `Model.bind` returns: checked, compiled and ready for any number of runs.

    `layout` has the variables that `outputs` gives. A fit's posterior may leave large ones out of
    it; those are `on_demand`. `data` holds numbers only: with `labels`, the data passed in are
    taken to be coded so already.
    """

    def __init__(
        self,
        model: Model,
        data: Any = None,
        seed: int = 0,
        labels: Labels | None = None,
        *,
        dims: Dims | None = None,
        coords: Coords | None = None,
    ) -> None:
        values = intake.read(model.program, data)
        if labels is None:
            values, labels = labelling.encode(model.program.tree, values, dims, coords)
        self.model, self.seed, self.data_labels = model, seed, labels
        self.bound = intake.bind(model.program, values, seed)
        self.data = self.bound.data
        own = labels.of_axes(self.bound.variables) if labels else {}
        names = functools.partial(_dimension_names, model, labels)
        self.layout = Layout(self.bound.variables, {**model.axis_labels, **own}, names)
        self.on_demand: list[Placed] = []
        self._threads = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return Posterior, (self.model, self.data, self.seed, self.data_labels)

    @property
    def labels(self) -> Labels:
        """The dimensions of the variables, and the labels along them."""
        return self.data_labels or self.model.labels

    def recode(self, data: Any, *, new_groups: bool = False) -> tuple[Values, Labels]:
        """New data, coded and ordered by the fitted labels; and those labels, with any new ones.

        A label that was not fitted needs `new_groups`, and is numbered after the fitted ones.
        """
        values = read_values(data, list(self.data), partial=True)
        return labelling.recode(values, self.labels, new_groups)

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
        values = labelling.in_order_of(read_values(values), self.layout.axis_labels)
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

    def storing(self, names: Collection[str]) -> Posterior:
        """This posterior, with only these variables in its layout."""
        if [x.name for x in self.layout.variables] == [
            x.name for x in self.bound.variables if x.name in names
        ]:
            return self
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        stored = side_by_side(x[:4] for x in self.bound.variables if x.name in names)
        twin.layout = Layout(stored, self.layout.axis_labels, self.layout.dims)
        twin.on_demand = [x for x in self.bound.variables if x.name not in names]
        return twin

    def for_draws(self, count: int, store: Iterable[str] | None = None) -> Posterior:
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

    def blocks_of(self, name: str, q: Array, seed: int) -> Iterator[Array]:
        """Any variable's draws, chain after chain, in blocks of shape (some draws, its size)."""
        [variable] = [each for each in self.bound.variables if each.name == name]
        return (rows[:, span_of(variable)] for _, rows, _ in self._blocks(q, seed))

    def parameters_at(self, q: Array) -> Array:
        """The parameters' columns at points of shape (points, dimension)."""
        return self.outputs(q[None], 0)[0][0, :, : self.layout.parameter_width]

    def sample(
        self,
        *,
        chains: int = 4,
        parallel_chains: int | None = None,
        seed: int | None = None,
        inits: Any = None,
        iter_warmup: int | None = None,
        iter_sampling: int = 1000,
        min_ess: float | None = None,
        thin: int = 1,
        save_warmup: bool = False,
        adapt_delta: float | None = None,
        max_treedepth: int = 10,
        metric: Any = None,
        step_size: float | None = None,
        adapt_engaged: bool = True,
        reparameterize: bool = True,
        fixed_param: bool = False,
        show_progress: bool | None = None,
        algorithm: str = "nuts",
        leapfrog_steps: int | None = None,
        store: Iterable[str] | None = None,
        output: PathLike | None = None,
    ) -> Fit:
        """Draw from the posterior with NUTS. `None` leaves a choice to the sampler.

        `inits` is a mapping or JSON file of some parameters' values, a list with one for each
        chain, or the radius of the random unconstrained starts. `metric` is "diag_e", "low_rank",
        "dense_e", "unit_e" or an inverse metric. Warm-up starts from that and from `step_size`,
        or keeps both if `adapt_engaged` is false. With `min_ess`, chains run on until every
        parameter has that bulk and tail ESS, but to no more than 50 times `iter_sampling`.

        `algorithm` may instead be "metropolis", "gibbs" or "hmc", with its `leapfrog_steps`.

        `store` names the derived variables to keep in memory; others are computed on demand.
        `output` is a file to save the fit in. Until then a checkpoint lies beside it, from which
        the same call resumes. Ctrl-C after warm-up returns the draws made so far.
        """
        if fixed_param and self.dimension:
            raise SamplingError(
                "fixed_param=True is for programs without parameters. To simulate from given"
                " values, pass them to generate_quantities."
            )
        if min_ess is not None and not (isinstance(min_ess, numbers.Real) and min_ess > 0):
            raise SamplingError(f"min_ess must be a positive number, not {min_ess!r}.")
        if not adapt_engaged:
            step_size = 1.0 if step_size is None else step_size
            metric = "unit_e" if metric is None or isinstance(metric, str) else metric
        settings = make_settings(
            algorithm,
            leapfrog_steps,
            chains=chains,
            parallel_chains=parallel_chains,
            seed=run_seed(seed, output),
            iter_warmup=iter_warmup,
            iter_sampling=iter_sampling,
            thin=thin,
            save_warmup=save_warmup,
            adapt_delta=adapt_delta,
            max_treedepth=max_treedepth,
            metric="auto" if metric is None else metric,
            step_size=step_size,
            adapt_engaged=bool(adapt_engaged),
            reparameterize=reparameterize,
            **self.read_inits(inits),
        )
        if save_warmup:
            memory.require_run(int(chains) * (iter_warmup or 0) // int(thin), self.dimension, [])
        posterior = self.for_draws(int(chains) * -(-int(iter_sampling) // int(thin)), store)
        checkpoint = None
        if output is not None:
            from instan.runs.storage.checkpoints import Checkpoint

            checkpoint = Checkpoint(output, posterior, settings)
        try:
            return slices.sample(
                fit_class(self, settings), posterior, settings, min_ess, checkpoint, show_progress
            )
        except inference.InitializationError as error:
            raise no_start.explain(self, error) from None

    def optimize(self, **options: Any) -> Optimum:
        """Find the mode. The options are those of `algorithms.optimum.optimize`."""
        from instan.runs.optimum import optimize

        return optimize(self, **options)

    def hessian(self, q: Any, *, jacobian: bool = True) -> Array:
        """The Hessian of the log density at `q`, in Stan's unconstrained order."""
        from instan.runs.optimum import hessian

        return hessian(self, q, jacobian=jacobian)

    def laplace_sample(self, mode: Optimum | None = None, **options: Any) -> Laplace:
        """Draw from the Gaussian at the mode. The options are in `algorithms.approximations`."""
        from instan.runs.approximate.approximations import laplace_sample

        return laplace_sample(self, mode, **options)

    def pathfinder(self, **options: Any) -> Pathfinder:
        """Draw from Gaussians found on climbs. The options are in `algorithms.approximations`."""
        from instan.runs.approximate.approximations import pathfinder

        return pathfinder(self, **options)

    def variational(self, **options: Any) -> Variational:
        """Draw from a mean-field fit. The options are in `algorithms.approximations`."""
        from instan.runs.approximate.approximations import variational

        return variational(self, **options)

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

    def generate_quantities(self, previous_fit: Any, *, seed: int | None = None) -> Draws:
        """Run this program's other blocks on the parameters of another fit, its files or a mode.

        A mapping from each parameter's name to draws of shape (draws, ...) serves as one chain.
        """
        chains, given, parameters = 1, previous_fit, self.layout.parameters
        if isinstance(given, str | os.PathLike | list | tuple):
            from instan.runs.storage.saving import load

            given = load(given)
        if not isinstance(given, Mapping):
            if not isinstance(getattr(given, "layout", None), Layout):
                raise TypeError(
                    "previous_fit is a fit, a mode, their files, or a mapping from names to draws,"
                    f" not {type(given).__name__}."
                )
            names = {x.name for x in given.layout.variables} & {x.name for x in parameters}
            fitted = given.layout.axis_labels
            if isinstance(given, Draws):
                chains, given = given.chains, {name: given[name] for name in names}
            else:  # a mode
                given = {name: [given[name]] for name in names}
            given = labelling.matched_draws(given, fitted, self.layout.axis_labels)
        if absent := [each.name for each in parameters if each.name not in given]:
            raise DataError(f"The previous fit has no draws of {', '.join(absent)}.")
        inputs = [Wanted(each.name, float, 1 + len(each.shape)) for each in parameters]
        arrays = to_arrays(given, inputs)
        count = max(map(len, arrays.values()), default=0)
        if not count:
            raise DataError("There are no draws of parameters to start from. Use sample instead.")
        for each in parameters:
            wanted, found = (count, *each.shape), arrays[each.name].shape
            if found != wanted:
                raise DataError(f"The draws of {each.name} have shape {found}, not {wanted}.")
        rows = np.hstack([arrays[each.name].reshape(count, each.size) for each in parameters])
        q, failures = self.bound.unconstrain_rows(rows)
        if failures:
            raise DataError(f"{len(failures):,} of the draws do not fit the program. {failures[0]}")
        q = q.reshape(chains, count // chains, self.dimension)
        whole = self.storing({each.name for each in self.bound.variables})
        memory.require(
            8 * count * whole.layout.width, "These quantities", "Pass fewer draws at a time."
        )
        return Draws(whole.layout, *whole.outputs(q, choose_seed(seed)))
