"""`quap`, `ulam`, `map2stan` and `stan`: the book's ways to fit a model."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, cast

from instan.api.fit import Fit
from instan.api.model import Model
from instan.api.r_arguments import inherited, kept_fit, settings_of
from instan.errors import DataError, warn
from instan.files.files import PathLike
from instan.formulas.ulam.editing import updated
from instan.formulas.ulam.translation import Formulas
from instan.inference.settings import check_whole
from instan.results.draws import Of
from instan.results.quantities.selection import chosen
from instan.results.source import formulas_of
from instan.results.trust import announce
from instan.runs.approximate.quadratic import Quadratic
from instan.runs.chains import Chains
from instan.runs.optimum import ITERATIONS, optimize
from instan.runs.seeds import choose_seed


class FormulaModel(Model):
    """The Stan program for some formulas and their data. It binds those data unless given others.

    The options are those of `formulas.ulam.translation.Formulas`.
    """

    def __init__(self, formula: str | Sequence[str], data: Any = None, **options: Any) -> None:
        self._adopt(Formulas(formula, data, **options))


def as_model(flist: Any, data: Any, **options: Any) -> Model:
    """The model of some text, or that of an earlier fit, with whatever is given anew."""
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(flist, str | list | tuple):
        return FormulaModel(flist, data, **given)
    if isinstance(flist, Mapping) or hasattr(type(flist), "columns"):
        raise TypeError("The formulas come first, and the data second.")
    formulas = formulas_of(flist)
    if data is None and given.items() <= formulas.options.items():
        return cast(Model, flist.source) if isinstance(flist, Fit) else flist
    return FormulaModel.of(formulas.remade(data=data, **given))


def update(fit: Fit, lines: Any, data: Any, arguments: dict[str, Any]) -> Any:
    """See `Fit.update`."""
    formulas, method = formulas_of(fit), fit.method
    text = None if lines is None else updated(formulas, lines)
    if isinstance(method, Quadratic):
        return quap(FormulaModel.of(formulas.remade(text, data)), **arguments)
    if not isinstance(method, Chains):
        raise TypeError("Only a fit that ulam, sample or quap made can be updated.")
    options = {name: arguments.pop(name, None) for name in ("constraints", "types")}
    model = FormulaModel.of(formulas.remade(text, data, **options))
    return ulam(model, **inherited(method, arguments))


def quap(
    flist: Any,
    data: Any = None,
    start: Mapping[str, Any] | None = None,
    *,
    constraints: Mapping[str, str] | None = None,
    control: Mapping[str, Any] | None = None,
    hessian: bool = True,
    dofit: bool = True,
    seed: int | None = None,
    method: str = "BFGS",
    verbose: bool = False,
    debug: bool = False,
    latent_bounded: bool = False,
) -> Any:
    """Find the mode of a list of formulas, and the Gaussian with its curvature.

    The search is the same every time; `seed` is for the draws. There is one optimiser, whatever the
    `method`. With `dofit=False` it returns the model.
    """
    options = {"start": start, "constraints": constraints, "missing": "refuse"}
    model = as_model(flist, data, **options)
    if not dofit:
        return model
    formulas = formulas_of(model)
    if not formulas.plan.parameters:
        raise DataError("The model has no parameters: every name left of `~` is in the data.")
    with model.quoting():
        inits = {
            **formulas.centres(),
            **formulas.inits(start if start or data is not None else formulas.start),
        }
        steps = int((control or {}).get("maxit", ITERATIONS))
        optimum = optimize(model.bind(), seed=0, inits=inits or None, iter=steps)
        gaussian = Quadratic(optimum, choose_seed(seed))
        if hessian:
            _ = gaussian.covariance
    for finding in optimum.verdict.findings:
        warn(finding.text)
    return Fit(optimum.layout, gaussian)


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
    pars: Of = None,
    pars_omit: Of = None,
    file: PathLike | None = None,
    **arguments: Any,
) -> Any:
    """Sample the model that a list of formulas describes, or that of an earlier fit.

    It takes R's `chains`, `cores`, `iter`, `warmup`, `control` and `seed`, and all the options of
    `Posterior.sample`. With `sample=False` it returns the model. A `file` keeps the fit, and
    stands in for the run while the model, the data and the settings are the same. A run that cannot
    be trusted brings a warning. `do_discrete_imputation` has no effect, since that is always done.
    """
    settings = settings_of(dict(arguments))
    starts = start if isinstance(start, list | tuple) else [start]
    if callable(start):
        check_whole("chains", chains := settings.get("chains", 4), 1)
        starts = [start() for _ in range(chains)]
    missing = "impute" if isinstance(flist, Model | Fit) else None  # which quap will have refused
    options = {"constraints": constraints, "types": types, "prior_only": sample_prior}
    model = as_model(flist, data, start=starts[0], missing=missing, **options)
    if not sample:
        return model
    if "inits" not in settings and any(
        inits := [formulas_of(model).inits(each) for each in starts]
    ):
        settings["inits"] = inits
    fit: Any = kept_fit(file, model, settings) if file and os.path.exists(file) else None
    if fresh := fit is None:
        fit = model.sample(**settings)
    try:
        fit.method.hidden = ()
        shown = chosen(fit, fit, pars, pars_omit)
        fit.method.hidden = tuple(name for name in fit if name not in shown)
    finally:  # a slip in `pars` must not cost the run
        if fresh and file:
            fit.save(file)
    announce(fit)
    return fit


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
    fit = Model(file, code=model_code).sample(
        data, **{"max_treedepth": 11, **settings_of(arguments)}
    )
    announce(fit)
    return fit
