"""A model with its data, as users hold it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from instan.api.fit import Fit
from instan.results.problem import Problem
from instan.runs import sampling

if TYPE_CHECKING:
    from instan.runs.optimum import Optimum

Array = np.ndarray


class Posterior(Problem[Fit]):
    """What `Model.bind` returns: checked, compiled and ready for any number of runs."""

    result = Fit
    sample = sampling.sample

    def optimize(self, **options: Any) -> Optimum:
        """Find the mode. The options are those of `runs.optimum.optimize`."""
        from instan.runs.optimum import optimize

        return optimize(self, **options)

    def hessian(self, q: Any, *, jacobian: bool = True) -> Array:
        """The Hessian of the log density at `q`, in Stan's unconstrained order."""
        from instan.runs.optimum import hessian

        return hessian(self, q, jacobian=jacobian)

    def laplace_sample(self, mode: Optimum | None = None, **options: Any) -> Fit:
        """Draw from the Gaussian at the mode. The options are in docs/algorithms.md."""
        from instan.runs.approximate.approximations import laplace_sample

        return laplace_sample(self, mode, **options)

    def pathfinder(self, **options: Any) -> Fit:
        """Draw from Gaussians found on climbs. The options are in docs/algorithms.md."""
        from instan.runs.approximate.approximations import pathfinder

        return pathfinder(self, **options)

    def variational(self, **options: Any) -> Fit:
        """Draw from a mean-field fit. The options are in docs/algorithms.md."""
        from instan.runs.approximate.approximations import variational

        return variational(self, **options)

    def generate_quantities(self, previous_fit: Any, *, seed: int | None = None) -> Fit:
        """Run this program's other blocks on the parameters of another fit, its files or a mode.

        A mapping from each parameter's name to draws of shape (draws, ...) serves as one chain.
        """
        from instan.checks.given_states import rows_given
        from instan.runs.generating import generate_quantities

        return generate_quantities(self, previous_fit, rows_given, seed)
