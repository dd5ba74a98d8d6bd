"""`ulam`, `map2stan` and `stan`: the book's ways to call the sampler."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

from instan.api.fit import Fit
from instan.api.model import Model, PathLike
from instan.errors import DataError, SamplingError
from instan.formulas.ulam.editing import updated
from instan.inference.settings import Settings, check_whole
from instan.results.trust import announce
from instan.rethinking.model import FormulaModel, quoting
from instan.rethinking.predictions import Predicting, chosen
from instan.rethinking.simulating import Names, model_of

# R's arguments for its compiler and its messages, and for what is always done or done on demand.
_IGNORED = {"log_lik", "messages", "coerce_int", "pre_scan_data", "declare_all_data", "threads"}
_IGNORED |= {"cmdstan", "cpp_options", "cpp_fast", "stanc_options", "rstanout", "force_compile"}
_IGNORED |= {"WAIC", "DIC", "verbose", "debug"}
_CONTROLS = {"adapt_delta": "adapt_delta", "max_treedepth": "max_treedepth"}
_CONTROLS |= {"stepsize": "step_size", "metric": "metric"}
# The settings that suit another model too, as a metric or a step size does not.
_INHERITED = ["chains", "parallel_chains", "seed", "iter_warmup", "iter_sampling", "thin"]
_INHERITED += ["save_warmup", "adapt_delta", "max_treedepth", "reparameterize"]


class FormulaFit(Predicting, Fit):
    """A `Fit` whose model is a list of formulas."""

    def update(self, lines: Any = None, data: Any = None, **arguments: Any) -> Any:
        """Fit again, with these lines in place of those about the same names, or with other data.

        Arguments that are not given stay as they were.
        """
        model = model_of(self)
        formula = None if lines is None else updated(model, lines)
        options = {name: arguments.pop(name, None) for name in ("constraints", "types")}
        kept = {name: getattr(self.settings, name) for name in _INHERITED}
        if arguments.keys() & {"iter", "warmup"}:
            del kept["iter_warmup"], kept["iter_sampling"]
        return ulam(model.remade(formula, data, **options), **{**kept, **arguments})


def as_model(flist: Any, data: Any, **options: Any) -> FormulaModel:
    """The model of some text, or that of an earlier fit, with whatever is given anew."""
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(flist, str | list | tuple):
        return FormulaModel(flist, data, **given)
    if isinstance(flist, Mapping) or hasattr(type(flist), "columns"):
        raise TypeError("The formulas come first, and the data second.")
    model = model_of(flist)
    same = all(model.options.get(name, model) == value for name, value in given.items())
    return model if same and data is None else model.remade(data=data, **given)


def ulam(
    flist: Any,
    data: Any = None,
    *,
    start: Any = None,
    constraints: Mapping[str, str] | None = None,
    types: Mapping[str, str] | None = None,
    sample: bool = True,
    sample_prior: bool | None = None,
    do_discrete_imputation: bool | None = None,
    pars: Names = None,
    pars_omit: Names = None,
    file: PathLike | None = None,
    **arguments: Any,
) -> Any:
    """Sample the model that a list of formulas describes, or that of an earlier fit.

    It takes R's `chains`, `cores`, `iter`, `warmup`, `control` and `seed`, and all the options of
    `Posterior.sample`. With `sample=False` it returns the model. A `file` keeps the fit, and
    stands in for the run while the model, the data and the settings are the same. A run that cannot
    be trusted brings a warning.
    """
    settings = _settings(dict(arguments))
    starts = start if isinstance(start, list | tuple) else [start]
    if callable(start):
        check_whole("chains", chains := settings.get("chains", 4), 1)
        starts = [start() for _ in range(chains)]
    missing = (
        None if do_discrete_imputation is None else "sum" if do_discrete_imputation else "impute"
    )
    if missing is None and (isinstance(flist, FormulaModel) or hasattr(flist, "posterior")):
        missing = model_of(flist).options["missing"].replace("refuse", "impute")
    options = {"constraints": constraints, "types": types, "prior_only": sample_prior}
    model = as_model(flist, data, start=starts[0], missing=missing, **options)
    if not sample:
        return model
    if "inits" not in settings and any(inits := [model.inits(each) for each in starts]):
        settings["inits"] = inits
    fit: Any = _kept(file, model, settings) if file and os.path.exists(file) else None
    if fresh := fit is None:
        with quoting(model.formula):
            fit = model.sample(**settings)
    try:
        fit._hidden = ()
        shown = chosen(fit, fit, pars, pars_omit)
        fit._hidden = tuple(name for name in fit if name not in shown)
    finally:  # a slip in `pars` must not cost the run
        if fresh and file:
            fit.save(file)
    announce(fit)
    return fit


def _kept(file: PathLike, model: FormulaModel, settings: dict[str, Any]) -> Fit | None:
    """The fit in a file, unless it is stale. Any other file is refused, so it is never replaced."""
    from instan.runs.storage.saving import alike, load

    if not isinstance(fit := load(file), FormulaFit):
        raise DataError(f"{file} does not hold a fit of formulas. Name another file.")
    wanted = {**dataclasses.asdict(Settings()), "min_ess": None, "seed": fit.settings.seed}
    wanted |= {
        name: value for name, value in settings.items() if name in wanted and value is not None
    }
    found = {**vars(fit.settings), "min_ess": fit._min_ess}
    for name in ("parallel_chains", "inits"):
        wanted[name] = found[name]
    return fit if alike([wanted, model.record()], [found, model_of(fit).record()]) else None


def map2stan(flist: Any, data: Any = None, **arguments: Any) -> Any:
    """`ulam`, under its older name. `iter` counts 2,000 by default, and may leave out warm-up."""
    if "rng_seed" in arguments:
        arguments["seed"] = arguments.pop("rng_seed")
    if (warmup := arguments.get("warmup")) is not None:
        total = arguments.get("iter") or 2000
        arguments["iter"] = total + warmup if total <= warmup else total
    return ulam(flist, data, **arguments)


def stan(
    file: Any = None, data: Any = None, *, model_code: str | None = None, **arguments: Any
) -> Fit:
    """Sample a Stan program, with `ulam`'s arguments."""
    fit = Model(file, code=model_code).sample(data, **{"max_treedepth": 11, **_settings(arguments)})
    announce(fit)
    return fit


def _settings(arguments: dict[str, Any]) -> dict[str, Any]:
    """From R's arguments to the sampler's."""
    total, warmup = arguments.pop("iter", None), arguments.pop("warmup", None)
    for name, value in (("iter", total), ("warmup", warmup)):
        # R users write iter=1e4.
        check_whole(name, _whole(value), int(name == "iter"), optional=True)
    settings = {
        name: _whole(value) if name in ("chains", "cores", "seed") else value
        for name, value in arguments.items()
        if name not in _IGNORED
    }
    if total is not None or warmup is not None:
        total = int(total or 1000)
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


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value
