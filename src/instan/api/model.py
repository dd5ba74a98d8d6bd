"""A checked Stan program."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from instan.compiler import stan
from instan.errors import DataError, ProgramError, SamplingError, keeping, warn
from instan.files.files import PathLike, make_folder
from instan.results.source import Source

if TYPE_CHECKING:
    from concurrent.futures import Executor

    import pandas as pd

    from instan.api.fit import Fit
    from instan.api.posterior import Posterior
    from instan.compiler.binding.dimensions import Dims
    from instan.compiler.binding.labelling import Coords
    from instan.compiler.stan.diagnostics import Diagnostic
    from instan.runs.optimum import Optimum

_NEEDS_CPP = ("exe_file", "user_header")
_STEERS_CPP = ("compile", "force_compile", "cpp_options", "multithreading", "stanc_optimizations")


def read_program(path: PathLike) -> str:
    if "{" in str(path) and any(mark in str(path) for mark in ";\n") and not os.path.exists(path):
        raise ProgramError("That is a program, not a path. Pass it as Model(code=...).")
    try:
        # Only comments and strings may hold more than ASCII, so their encoding does not matter.
        return Path(path).read_text("utf-8-sig", "replace")
    except OSError as error:
        raise ProgramError(f"Cannot read {path}: {error.strerror}.") from None


def check(code: str, path: PathLike | None = None) -> list[Diagnostic]:
    """Every error, warning and note about a program. `path` is where `#include` looks."""
    return stan.diagnose(code, None if path is None else os.fspath(path))


class Model(Source):
    """A Stan program, from a file or from `code`. Faults in it raise `ProgramError` at once.

    `#include` also looks in `include_paths`: a folder, or a list of them. Of CmdStanPy's options,
    `stanc_options={"include-paths": ...}` is obeyed, and those that steer C++ have no effect.
    """

    def __init__(
        self,
        stan_file: PathLike | None = None,
        *,
        code: str | None = None,
        model_name: str | None = None,
        include_paths: PathLike | Iterable[PathLike] = (),
        stanc_options: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        for name, value in options.items():
            if name in _NEEDS_CPP and value is not None:
                raise ProgramError(f"instan does not take {name}, since it runs no C++.")
            if name not in _NEEDS_CPP + _STEERS_CPP:
                raise TypeError(f"Model takes no argument {name}.")
        path = None if stan_file is None else os.fspath(stan_file)
        if path is not None and code is None:
            code = read_program(path)
        elif path is not None or code is None:
            raise TypeError("Model takes either a stan_file or code=, and not both.")
        if isinstance(include_paths, str | os.PathLike):
            include_paths = [include_paths]
        folders = list(include_paths)
        if more := (stanc_options or {}).get("include-paths"):
            folders += more if isinstance(more, list | tuple) else str(more).split(",")
        if folders:
            code = stan.check(code, path, folders).code
        from instan.compiler.program import Program  # `check` alone needs no LLVM

        super().__init__(Program(code, path), code, model_name, path)
        for warning in self.warnings:
            warn(f"\n{warning}")

    def __reduce__(self) -> tuple[Any, ...]:
        from instan.runs.storage import saving

        return saving.restore_model, (saving.describe_model(self), type(self))

    def bind(
        self,
        data: Any = None,
        *,
        seed: int = 0,
        dims: Dims | None = None,
        coords: Coords | None = None,
    ) -> Posterior:
        """Check the data and compile for them. `seed` serves rngs in transformed data.

        `data` is a mapping, a data frame, the path of a file, or a list of those. `dims` names
        the axes of some variables, and `coords` gives the labels along some dimensions.
        """
        from instan.api.posterior import Posterior

        return Posterior(self, data, seed, dims=dims, coords=coords)

    def _run(
        self,
        method: str,
        data: Any,
        options: dict[str, Any],
        *arguments: Any,
        unnamed: Sequence[Any] = (),
    ) -> Any:
        """Bind with the run's seed, and call one of the posterior's methods."""
        from instan.api.cmdstanpy_options import by_name, translate
        from instan.runs.sampling import run_seed

        options = translate(method, by_name(method, unnamed, options) if unnamed else options)
        folder, sig_figs = options.pop("output_dir", None), options.pop("sig_figs", None)
        if folder is not None:
            if method == "optimize":
                raise SamplingError("optimize does not take output_dir. Use optimized_params_pd.")
            make_folder(folder)
        seed = run_seed(options.pop("seed", None), options.get("output"))
        naming = {name: options.pop(name) for name in ("dims", "coords") if name in options}
        posterior = self.bind(data, seed=seed, **naming)
        with self.quoting():
            result = getattr(posterior, method)(*arguments, seed=seed, **options)
        if folder is not None:
            with keeping(result):
                result.save_csvfiles(folder, sig_figs=sig_figs)
        return result

    def sample(self, data: Any = None, *unnamed: Any, **options: Any) -> Fit:
        """Bind the data and draw. The options are those of `bind` and `Posterior.sample`."""
        return self._run("sample", data, options, unnamed=unnamed)

    def sample_many(
        self, datasets: Iterable[Any], *, executor: Executor | None = None, **options: Any
    ) -> list[Fit | Exception]:
        """A fit for each data set, or in its place the error that prevented it.

        Each has a seed of its own, made from `seed` and its place, so the executor has no effect
        on the draws.
        """
        from instan.runs.many import sample_many

        return sample_many(self.sample, datasets, executor, options)

    def optimize(self, data: Any = None, *unnamed: Any, **options: Any) -> Optimum:
        """Bind the data and find the mode, by default without the Jacobian."""
        return self._run("optimize", data, options, unnamed=unnamed)

    def laplace_sample(
        self, data: Any = None, mode: Optimum | None = None, draws: int = 1000, **options: Any
    ) -> Fit:
        """Bind the data and draw from the Gaussian at the mode."""
        return self._run("laplace_sample", data, {"draws": draws, **options}, mode)

    def pathfinder(self, data: Any = None, **options: Any) -> Fit:
        """Bind the data and draw from Gaussians found on several climbs."""
        return self._run("pathfinder", data, options)

    def variational(self, data: Any = None, *unnamed: Any, **options: Any) -> Fit:
        """Bind the data and draw from a mean-field fit."""
        return self._run("variational", data, options, unnamed=unnamed)

    def generate_quantities(
        self, data: Any = None, previous_fit: Any = None, *unnamed: Any, **options: Any
    ) -> Fit:
        """Run this program's other blocks on the parameter draws of another fit or its files."""
        if previous_fit is None:
            raise TypeError("generate_quantities needs a previous_fit.")
        return self._run("generate_quantities", data, options, previous_fit, unnamed=unnamed)

    def log_prob(
        self, params: Any, data: Any = None, *, jacobian: bool = True, sig_figs: int | None = None
    ) -> pd.DataFrame:
        """One row: `lp__` at these values, and its gradient on the unconstrained scale."""
        import numpy as np
        import pandas as pd

        posterior = self.bind(data)
        q, owners = posterior.unconstrain(params), posterior.bound.owners
        parameters = posterior.layout.parameters
        if absent := dict.fromkeys(parameters[i].name for i in owners[np.isnan(q)]):
            raise DataError(f"params has no value for {', '.join(absent)}.")
        lp, gradient = posterior.log_density_gradient(q, jacobian=jacobian)
        row = {"lp__": [lp]}
        for number, each in enumerate(parameters):
            for i, slope in enumerate(gradient[owners == number], 1):
                row[f"g_{each.name}.{i}" if each.shape else f"g_{each.name}"] = [slope]
        return pd.DataFrame(row)


CmdStanModel = Model
