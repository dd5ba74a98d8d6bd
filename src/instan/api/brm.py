"""`brm`, and the functions that go with it: regression formulas as brms users write them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from instan.api.fit import Fit
from instan.api.model import Model
from instan.api.r_arguments import inherited, kept_fit, settings_of
from instan.errors import ProgramError, SamplingError
from instan.files.files import check_writable
from instan.formulas.brm.pasted import IGNORED, LACKING, Pasted
from instan.formulas.brm.translation import Regression, Texts
from instan.results.source import regression_of
from instan.results.trust import announce
from instan.runs.chains import Chains
from instan.runs.prior import Prior

if TYPE_CHECKING:
    from instan.results.display.frames import Table

# The arguments of lm, lmer and Bambi.
_SLIPS = {
    "priors": "prior=",
    "random_seed": "seed=",
    "tune": "warmup=",
    "link": "it in the family, as in `binomial(probit)`",
    "weights": "`y | weights(w) ~ x`",
    "offset": "`y ~ x + offset(z)`",
}
_APPROXIMATIONS = {
    "meanfield": "variational",
    "pathfinder": "pathfinder",
    "laplace": "laplace_sample",
}


def brm(
    formula: str,
    data: Any = None,
    family: Texts = None,
    prior: Texts = None,
    *,
    data2: Any = None,
    knots: Mapping[str, Sequence[float]] | None = None,
    **arguments: Any,
) -> Any:
    """Fit a regression. The `formula`, the `family` and the `prior` are R text.

    `data2` has what does not go by row, such as the matrix of `gr(cov =)`. The further arguments
    are R's `chains`, `cores`, `iter`, `warmup`, `control`, `seed`, `init`, `file`, `algorithm` and
    `sample_prior`, and all the options of `Posterior.sample`. With `empty=True` it returns the
    model. A run that cannot be trusted brings a warning.
    """
    pasted = Pasted(formula, data)
    arguments = pasted.settings([*arguments, *["knots"] * bool(knots)]) | arguments
    knots = arguments.pop("knots", knots)
    return run(Model.of(Regression(formula, pasted.data(), family, prior, data2, knots)), arguments)


def run(model: Model, arguments: dict[str, Any]) -> Any:
    """Fit the model of a regression formula, with `brm`'s further arguments."""
    for name in LACKING.keys() & arguments.keys():
        raise ProgramError(f"instan does not have brms's `{name}`. {LACKING[name]}")
    for name in _SLIPS.keys() & arguments.keys():
        raise TypeError(f"brm takes no argument {name}. Write {_SLIPS[name]}.")
    if arguments.pop("empty", False):
        return model
    file, wish = arguments.pop("file", None), arguments.pop("sample_prior", False)
    if wish not in (True, False, "yes", "no", "only"):
        raise ValueError(f'sample_prior is "only", "yes" or "no", not {wish!r}.')
    settings = settings_of({k: x for k, x in arguments.items() if k not in IGNORED}, 2000)
    for name in {"init", "init_r", "inits"} & settings.keys():
        if not isinstance(start := settings.pop(name), str) or start != "random":
            settings["inits"] = 0 if isinstance(start, str) and start == "0" else start
    if (algorithm := settings.get("algorithm")) in ("sampling", *_APPROXIMATIONS):
        del settings["algorithm"]
    elif algorithm in ("fullrank", "fixed_param"):
        raise SamplingError(f"instan does not have brms's algorithm {algorithm!r}.")
    if file:
        check_writable(file)  # before the run, which a missing folder would lose
    fit: Any = None
    if wish == "only":
        from instan.checks.priors import prior_draws

        count = settings.get("chains", 4) * settings.get("iter_sampling", 1000)
        fit = prior_draws(model.bind(), count, settings.get("seed"))
    elif algorithm in _APPROXIMATIONS:
        own = {k: x for k, x in settings.items() if k in ("seed", "inits", "draws")}
        fit = getattr(model, _APPROXIMATIONS[algorithm])(**own)
    elif file and os.path.exists(file) and (fit := kept_fit(file, model, settings)) is not None:
        file = None
    fit = model.sample(**settings) if fit is None else fit
    if file:
        fit.save(file)
    announce(fit)
    return fit


def update(fit: Fit, lines: Any, data: Any, arguments: dict[str, Any]) -> Any:
    """See `Fit.update`."""
    from instan.formulas.brm.editing import updated

    old, lines = regression_of(fit), arguments.pop("formula", lines)
    changes = {name: arguments.pop(name, None) for name in ("family", "prior", "data2", "knots")}
    if lines is not None or changes["family"]:
        changes["formula"] = updated(old, lines, not changes["family"])
    model = Model.of(old.remade(data=arguments.pop("newdata", data), **changes))
    if isinstance(fit.method, Chains):
        arguments = inherited(fit.method, arguments)
    elif isinstance(fit.method, Prior):
        arguments = {"sample_prior": "only", "seed": fit.method.seed} | arguments
    return run(model, arguments)


def get_prior(formula: Any, *arguments: Any, **options: Any) -> Table:
    """The prior of each class and coefficient: of a fit, or of what `brm` would be given."""
    from instan.results.quantities.regression import prior_table

    is_text = isinstance(formula, str)
    return prior_table(brm(formula, *arguments, **options, empty=True) if is_text else formula)


default_prior = get_prior


def fixef(
    fit: Fit, summary: bool = True, robust: bool = False, probs: Sequence[float] = (0.025, 0.975)
) -> Any:
    """The regression coefficients, a row for each; or without `summary`, a frame of their draws.

    `robust` gives medians and scaled median deviations, in place of means and standard deviations.
    """
    from instan.results.quantities.regression import fixef

    return fixef(fit, summary, robust, probs)


def ranef(
    fit: Fit, summary: bool = True, robust: bool = False, probs: Sequence[float] = (0.025, 0.975)
) -> dict[str, Any]:
    """For each grouping, its varying effects by coefficient and level, as `fixef` gives them."""
    from instan.results.quantities.regression import ranef

    return ranef(fit, summary, robust, probs)
