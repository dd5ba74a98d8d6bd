"""The arguments that R's packages take for a run, and what they mean here."""

from __future__ import annotations

import dataclasses
from typing import Any

from instan.api.fit import Fit
from instan.api.model import Model
from instan.errors import DataError, SamplingError
from instan.files.files import PathLike
from instan.inference.settings import Settings
from instan.results.counts import count_of, whole
from instan.runs.chains import Chains

# R's arguments for its compiler and its messages, and for what is always done or done on demand.
_IGNORED = {"log_lik", "messages", "coerce_int", "pre_scan_data", "declare_all_data", "threads"}
_IGNORED |= {"cmdstan", "cpp_options", "cpp_fast", "stanc_options", "rstanout", "force_compile"}
_IGNORED |= {"WAIC", "DIC", "verbose", "debug"}
_CONTROLS = {"adapt_delta": "adapt_delta", "max_treedepth": "max_treedepth"}
_CONTROLS |= {"stepsize": "step_size", "metric": "metric"}


def settings_of(arguments: dict[str, Any], iterations: int = 1000) -> dict[str, Any]:
    """The sampler's. `iterations` is the default of `iter`, which counts warm-up."""
    total, warmup = arguments.pop("iter", None), arguments.pop("warmup", None)
    for name, value in (("iter", total), ("warmup", warmup)):
        # R users write iter=1e4.
        count_of(name, value, int(name == "iter"), optional=True)
    settings = {
        name: whole(value) if name in ("chains", "cores", "seed") else value
        for name, value in arguments.items()
        if name not in _IGNORED
    }
    if total is not None or warmup is not None:
        total = int(total or iterations)
        warmup = total // 2 if warmup is None else int(warmup)
        if warmup >= total:
            raise SamplingError(f"iter={total} includes warmup={warmup}, so it must be larger.")
        settings = {"iter_warmup": warmup, "iter_sampling": total - warmup, **settings}
    if "cores" in settings:
        settings["parallel_chains"] = settings.pop("cores")
    if settings.pop("refresh", None) == 0:
        settings["show_progress"] = False
    for name, value in (settings.pop("control", None) or {}).items():
        if name not in _CONTROLS:
            raise SamplingError(f"control takes {', '.join(_CONTROLS)}, but not {name}.")
        settings[_CONTROLS[name]] = value
    return settings


def inherited(chains: Chains, arguments: dict[str, Any]) -> dict[str, Any]:
    """The settings of an earlier run, where the arguments leave them open."""
    kept = chains.options
    if arguments.keys() & {"iter", "warmup"}:
        del kept["iter_warmup"], kept["iter_sampling"]
    return kept | arguments


def kept_fit(file: PathLike, model: Model, settings: dict[str, Any]) -> Fit | None:
    """The fit in a file, unless it is stale. Any other file is refused, so it is never replaced."""
    from instan.api.loading import load
    from instan.runs.storage.saving import alike

    fit = load(file)
    if not (isinstance(chains := fit.method, Chains) and chains.posterior.model.formulas):
        raise DataError(f"{file} does not hold a fit of formulas. Name another file.")
    if fit.num_draws_sampling < chains.settings.iter_sampling // chains.thin:
        return None  # Ctrl-C or a timeout cut it short
    wanted = {**dataclasses.asdict(Settings()), "min_ess": None, "seed": chains.seed}
    wanted |= {
        name: value for name, value in settings.items() if name in wanted and value is not None
    }
    found = {**vars(chains.settings), "min_ess": chains.min_ess}
    for name in ("parallel_chains", "inits"):
        wanted[name] = found[name]
    records = [x.formulas and x.formulas.record() for x in (model, chains.posterior.model)]
    if not (alike(wanted, found) and alike(*records)):
        return None
    # The same formulas and values, but only these know the index of the user's frame.
    chains.posterior.model.formulas = model.formulas
    return fit
