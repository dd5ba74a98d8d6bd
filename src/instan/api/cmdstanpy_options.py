"""CmdStanPy's arguments, in instan's terms."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from instan.errors import DataError, SamplingError
from instan.files.data import Wanted, to_arrays
from instan.files.sources import read_values

_CONSOLE = ("show_console", "refresh", "time_fmt", "save_profile")
_SEARCH = ("init_alpha", "tol_obj", "tol_rel_obj", "tol_grad", "tol_rel_grad", "tol_param")
# They tune what instan does not have or chooses by itself, and leave the answer's meaning alone.
NO_EFFECT = {
    "sample": (
        *_CONSOLE,
        "force_one_process_per_chain",
        "adapt_init_phase",
        "adapt_metric_window",
        "adapt_step_size",
    ),
    "optimize": (*_CONSOLE, *_SEARCH, "algorithm"),
    "laplace_sample": _CONSOLE,
    "pathfinder": (*_CONSOLE, *_SEARCH, "num_threads", "calculate_lp"),
    "variational": (
        *_CONSOLE,
        "elbo_samples",
        "eta",
        "adapt_engaged",
        "adapt_iter",
        "tol_rel_obj",
        "eval_elbo",
    ),
    "generate_quantities": _CONSOLE,
}
REFUSED = {
    "timeout": "Only sample has one. Stop the others with Ctrl-C.",
    "save_diagnostics": "fit.run.draws holds the unconstrained draws.",
    "save_latent_dynamics": "fit.run.draws holds the unconstrained draws.",
    "save_iterations": "Only the last point of a search is kept.",
    "chain_ids": "Chains are numbered from 1. For other streams, give another seed.",
}
_POSITIONS = {
    "sample": """chains parallel_chains threads_per_chain seed chain_ids inits iter_warmup
        iter_sampling save_warmup thin max_treedepth metric step_size adapt_engaged adapt_delta""",
    "optimize": "seed inits output_dir sig_figs",
    "variational": "seed inits output_dir sig_figs",
    "generate_quantities": "seed gq_output_dir sig_figs",
}
_RENAMED = {"gq_output_dir": "output_dir", "output_samples": "draws"}
_METRICS = {"diag": "diag_e", "dense": "dense_e", "unit": "unit_e"}


def by_name(method: str, values: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
    """Name the arguments that CmdStanPy 1 took by position."""
    names = _POSITIONS[method].split()
    if len(values) > len(names):
        raise TypeError(f"{method} takes the arguments after {names[-1]} only by name.")
    if twice := [name for name in names[: len(values)] if name in named]:
        raise TypeError(f"{method} was given {twice[0]} both by position and by name.")
    return {**dict(zip(names, values, strict=False)), **named}


def translate(method: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The options of one of a posterior's methods. None stands for the default."""
    options = {
        _RENAMED.get(name, name): value
        for name, value in given.items()
        if value is not None and name not in NO_EFFECT[method]
    }
    if (ids := options.get("chain_ids")) is not None:
        # A single number is that of the first chain.
        usual = np.arange(options.get("chains", 4)) + 1 if np.ndim(ids) else 1
        if np.array_equal(ids, usual):
            del options["chain_ids"]
    for name, advice in REFUSED.items():
        if (method, name) != ("sample", "timeout") and options.pop(name, False) is not False:
            raise SamplingError(f"instan does not take {name}. {advice}")
    if method == "sample":
        _sampler_options(options)
    return options


def _sampler_options(options: dict[str, Any]) -> None:
    if isinstance(metric := options.get("metric"), str) and "." not in metric:
        options["metric"] = _METRICS.get(metric, metric)
    elif metric is not None:
        options["metric"] = _inverse_metric(metric)
    if "inv_metric" in options:
        options["metric"] = _inverse_metric(options.pop("inv_metric"))
    if np.ndim(options.get("step_size", 0)):
        options["step_size"] = float(_shared("step_size", options["step_size"]))


def _inverse_metric(given: Any) -> np.ndarray:
    """From an array, a metric file or its contents, or a list with one for each chain."""
    one = str | os.PathLike | Mapping | np.ndarray
    if isinstance(given, list | tuple) and given and isinstance(given[0], one):
        return _shared("metric", [_inverse_metric(each) for each in given])
    is_named = isinstance(given, str | os.PathLike | Mapping)
    values = read_values(given) if is_named else {"inv_metric": given}
    if "inv_metric" not in values:
        raise DataError("A metric file must hold inv_metric, a vector or a matrix.")
    cells = values["inv_metric"]
    nested = isinstance(cells, list) and cells and isinstance(cells[0], list)
    rank = 2 if nested else getattr(cells, "ndim", 1)
    metric = to_arrays(values, [Wanted("inv_metric", float, rank)])["inv_metric"]
    # `fit.inv_metric` has a row or a matrix for each chain. Equal rows are never a metric.
    stacked = rank == 3 or (rank == 2 and len(metric) > 1 and (metric == metric[0]).all())
    return _shared("metric", metric) if stacked else metric


def _shared(name: str, values: Any) -> Any:
    if not len(values) or not all(np.array_equal(each, values[0]) for each in values):
        raise SamplingError(f"All chains share one {name}, so give one, not one for each chain.")
    return values[0]
