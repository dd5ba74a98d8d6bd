"""A program together with its data."""

from __future__ import annotations

import numbers
import os
import threading
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from instan import inference, no_start
from instan.backend import Failure, Workspace
from instan.display.progress import progress_bars
from instan.draws import Draws
from instan.errors import DataError, InstanWarning, SamplingError
from instan.fit import Fit
from instan.formats.data import near_misses, read_values, to_arrays
from instan.formats.layout import Layout
from instan.inference.density import Entry
from instan.inference.settings import check_whole

if TYPE_CHECKING:
    from instan.algorithms.approximations import Laplace, Pathfinder, Variational
    from instan.algorithms.optimum import Optimum
    from instan.model import Model

Array = np.ndarray

# `min_ess` lets a run grow to this many times `iter_sampling`.
GROWTH_CAP = 50


class _Parameter(NamedTuple):
    name: str
    dtype: type
    rank: int


def choose_seed(seed: int | None) -> int:
    """The user's seed, or a fresh one that is short enough to type again."""
    check_whole("seed", seed, 0, 2**63 - 2, optional=True)
    return int.from_bytes(os.urandom(4)) >> 1 if seed is None else int(seed)


class Posterior:
    """What `Model.bind` returns: checked, compiled and ready for any number of runs."""

    def __init__(self, model: Model, data: Any = None, seed: int = 0) -> None:
        self.model, self.seed = model, seed
        values, inputs = read_values(data), model.program.inputs
        try:
            self.data = to_arrays(values, inputs)
            self.bound = model.program.bind(self.data, seed)
        except DataError as error:
            raise DataError("\n".join([str(error), *near_misses(values, inputs)])) from None
        self.layout = Layout(self.bound.variables)
        self._threads = threading.local()

    @property
    def dimension(self) -> int:
        """The number of unconstrained parameters."""
        return self.bound.dimension

    def log_density_gradient(self, q: Any) -> tuple[float, Array]:
        """The log density and its gradient at `q`, in Stan's unconstrained order.

        The Jacobian is included, and constants are dropped as Stan drops them. A point that the
        program rejects gives -inf and a gradient of NaN.
        """
        if np.shape(q) != (self.dimension,):
            raise DataError(f"q must hold {self.dimension} numbers, but has shape {np.shape(q)}.")
        lp, gradient, failure = self.evaluate(self.bound.gradient, q)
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
        inputs = [_Parameter(each.name, float, len(each.shape)) for each in self.layout.parameters]
        return self.bound.unconstrain(to_arrays(read_values(values), inputs))

    def outputs(self, q: Array, seed: int, first_draw: int = 0) -> tuple[Array, list[Any]]:
        """All variables at points of shape (chains, draws, dimension), and the failed checks."""
        values, failures = np.empty((*q.shape[:2], self.layout.width)), []
        for chain, points in enumerate(q):
            points = np.ascontiguousarray(points)
            values[chain], failed = self.bound.outputs(points, seed, chain, first_draw)
            failures += failed
        return values, failures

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
        reparameterize: bool = True,
        fixed_param: bool = False,
        show_progress: bool | None = None,
        algorithm: str = "nuts",
        leapfrog_steps: int | None = None,
    ) -> Fit:
        """Draw from the posterior with NUTS. `None` leaves a choice to the sampler.

        `inits` is a mapping or JSON file of some parameters' values, a list with one for each
        chain, or the radius of the random unconstrained starts. `metric` is "diag_e", "low_rank",
        "dense_e", "unit_e" or an inverse metric. With `min_ess`, chains run on until every
        parameter has that bulk and tail ESS, but to no more than 50 times `iter_sampling`.

        `algorithm` may instead be "metropolis", "gibbs" or "hmc", with its `leapfrog_steps`.
        """
        if fixed_param and self.dimension:
            raise SamplingError(
                "fixed_param=True is for programs without parameters. To simulate from given"
                " values, pass them to generate_quantities."
            )
        if min_ess is not None and not (isinstance(min_ess, numbers.Real) and min_ess > 0):
            raise SamplingError(f"min_ess must be a positive number, not {min_ess!r}.")
        settings = inference.Settings(
            chains=chains,
            parallel_chains=parallel_chains,
            seed=choose_seed(seed),
            iter_warmup=iter_warmup,
            iter_sampling=iter_sampling,
            thin=thin,
            save_warmup=save_warmup,
            adapt_delta=adapt_delta,
            max_treedepth=max_treedepth,
            metric="auto" if metric is None else metric,
            step_size=step_size,
            reparameterize=reparameterize,
            **self.read_inits(inits),
        )
        kind = Fit
        if algorithm != "nuts" or leapfrog_steps is not None:
            from instan.algorithms.textbook import TextbookFit
            from instan.inference.textbook.settings import TextbookSettings

            settings = TextbookSettings(
                **vars(settings), algorithm=algorithm, leapfrog_steps=leapfrog_steps
            )
            kind = TextbookFit if self.dimension else Fit
        try:
            with progress_bars(show_progress) as progress:
                run = kind.sampler.sample(self.bound, settings, progress)
        except inference.InitializationError as error:
            raise no_start.explain(self, error) from None
        fit = kind(self, settings, run)
        if min_ess is not None:
            cap = GROWTH_CAP * iter_sampling // thin
            fit.extend_until(min_ess, cap, show_progress=show_progress)
        return fit

    def optimize(self, **options: Any) -> Optimum:
        """Find the mode. The options are those of `algorithms.optimum.optimize`."""
        from instan.algorithms.optimum import optimize

        return optimize(self, **options)

    def hessian(self, q: Any, *, jacobian: bool = True) -> Array:
        """The Hessian of the log density at `q`, in Stan's unconstrained order."""
        from instan.algorithms.optimum import hessian

        return hessian(self, q, jacobian=jacobian)

    def laplace_sample(self, mode: Optimum | None = None, **options: Any) -> Laplace:
        """Draw from the Gaussian at the mode. The options are in `algorithms.approximations`."""
        from instan.algorithms.approximations import laplace_sample

        return laplace_sample(self, mode, **options)

    def pathfinder(self, **options: Any) -> Pathfinder:
        """Draw from Gaussians found on climbs. The options are in `algorithms.approximations`."""
        from instan.algorithms.approximations import pathfinder

        return pathfinder(self, **options)

    def variational(self, **options: Any) -> Variational:
        """Draw from a mean-field fit. The options are in `algorithms.approximations`."""
        from instan.algorithms.approximations import variational

        return variational(self, **options)

    def read_inits(self, inits: Any) -> dict[str, Any]:
        """The `inits` or `init_radius` of the sampler's settings."""
        if inits is None:
            return {}
        if isinstance(inits, numbers.Real):
            return {"init_radius": float(inits)}
        known = {each.name.split(".")[0] for each in self.layout.variables}
        starts = []
        for source in inits if isinstance(inits, list | tuple) else [inits]:
            try:
                values = read_values(source)
                starts.append(self.unconstrain(values))
            except DataError as error:
                raise DataError(f"In inits: {error}") from None
            if unknown := ", ".join(str(name) for name in values if name not in known):
                message = f"inits names {unknown}, which the program does not have."
                warnings.warn(message, InstanWarning, stacklevel=3)
        return {"inits": np.array(starts)}

    def generate_quantities(
        self, previous_fit: Draws | Mapping[str, Any], *, seed: int | None = None
    ) -> Draws:
        """Run this program's other blocks on the parameter draws of another fit.

        A mapping from each parameter's name to draws of shape (draws, ...) serves as one chain.
        """
        chains, given = 1, previous_fit
        if isinstance(given, Draws):
            chains = given.chains
            given = {each.name: given[each.name] for each in given.layout.parameters}
        parameters = self.layout.parameters
        if absent := [each.name for each in parameters if each.name not in given]:
            raise DataError(f"The previous fit has no draws of {', '.join(absent)}.")
        inputs = [_Parameter(each.name, float, 1 + len(each.shape)) for each in parameters]
        arrays = to_arrays(given, inputs)
        count = max(map(len, arrays.values()), default=0)
        if not count:
            raise DataError("There are no draws of parameters to start from. Use sample instead.")
        for each in parameters:
            wanted, found = (count, *each.shape), arrays[each.name].shape
            if found != wanted:
                raise DataError(f"The draws of {each.name} have shape {found}, not {wanted}.")
        rows = ({name: array[i, ...] for name, array in arrays.items()} for i in range(count))
        q = np.array([self.bound.unconstrain(row) for row in rows])
        q = q.reshape(chains, count // chains, self.dimension)
        return Draws(self.layout, *self.outputs(q, choose_seed(seed)))
