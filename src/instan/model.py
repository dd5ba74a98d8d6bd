"""A checked Stan program."""

from __future__ import annotations

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from instan import stan
from instan.errors import InstanWarning, ProgramError

if TYPE_CHECKING:
    from instan.algorithms.approximations import Laplace, Pathfinder, Variational
    from instan.algorithms.optimum import Optimum
    from instan.draws import Draws
    from instan.fit import Fit
    from instan.posterior import Posterior
    from instan.stan.diagnostics import Diagnostic

PathLike = str | os.PathLike[str]


def read_program(path: PathLike) -> str:
    if "{" in str(path) and "\n" in str(path):
        raise ProgramError("That is a program, not a path. Pass it as Model(code=...).")
    try:
        # Only comments and strings may hold more than ASCII, so their encoding does not matter.
        return Path(path).read_text("utf-8-sig", "replace")
    except OSError as error:
        raise ProgramError(f"Cannot read {path}: {error.strerror}.") from None


def check(code: str, path: PathLike | None = None) -> list[Diagnostic]:
    """Every error, warning and note about a program. `path` is where `#include` looks."""
    return stan.diagnose(code, None if path is None else os.fspath(path))


class Model:
    """A Stan program, from a file or from `code`. Faults in it raise `ProgramError` at once."""

    def __init__(self, stan_file: PathLike | None = None, *, code: str | None = None) -> None:
        from instan.compiler import Program

        self.stan_file = None if stan_file is None else os.fspath(stan_file)
        if self.stan_file is not None and code is None:
            code = read_program(self.stan_file)
        elif self.stan_file is not None or code is None:
            raise TypeError("Model takes either a stan_file or code=, and not both.")
        self._code = code
        self.program = Program(code, self.stan_file)
        self.warnings = [warning for warning in self.program.warnings if warning.sure]
        for warning in self.warnings:
            warnings.warn(f"\n{warning}", InstanWarning, stacklevel=2)

    @property
    def name(self) -> str:
        return Path(self.stan_file or "model").stem

    def __repr__(self) -> str:
        return f"<instan.Model {self.name}>"

    def code(self) -> str:
        return self._code

    def bind(self, data: Any = None, *, seed: int = 0) -> Posterior:
        """Check the data and compile for them. `seed` serves rngs in transformed data.

        `data` is a mapping, a data frame or the path of a JSON file.
        """
        from instan.posterior import Posterior

        return Posterior(self, data, seed)

    def _bind_for_run(self, data: Any, options: dict[str, Any]) -> Posterior:
        """Bind with the run's seed, which is drawn and put in `options` if they have none."""
        from instan.posterior import choose_seed

        options["seed"] = choose_seed(options.get("seed"))
        return self.bind(data, seed=options["seed"])

    def sample(self, data: Any = None, **options: Any) -> Fit:
        """Bind the data and draw from the posterior. The options are `Posterior.sample`'s."""
        return self._bind_for_run(data, options).sample(**options)

    def optimize(self, data: Any = None, **options: Any) -> Optimum:
        """Bind the data and find the mode, by default without the Jacobian."""
        return self._bind_for_run(data, options).optimize(**options)

    def laplace_sample(
        self, data: Any = None, mode: Optimum | None = None, **options: Any
    ) -> Laplace:
        """Bind the data and draw from the Gaussian at the mode."""
        return self._bind_for_run(data, options).laplace_sample(mode, **options)

    def pathfinder(self, data: Any = None, **options: Any) -> Pathfinder:
        """Bind the data and draw from Gaussians found on several climbs."""
        return self._bind_for_run(data, options).pathfinder(**options)

    def variational(self, data: Any = None, **options: Any) -> Variational:
        """Bind the data and draw from a mean-field fit."""
        return self._bind_for_run(data, options).variational(**options)

    def generate_quantities(
        self, data: Any = None, previous_fit: Any = None, **options: Any
    ) -> Draws:
        """Run this program's other blocks on the parameter draws of another fit."""
        if previous_fit is None:
            raise TypeError("generate_quantities needs a previous_fit.")
        return self._bind_for_run(data, options).generate_quantities(previous_fit, **options)
