"""A fit's observations, their replicates, and the linear model behind them."""

from __future__ import annotations

from typing import Any

import numpy as np

Array = np.ndarray

_CELLS = 400_000  # of all replicates together
# For a family whose linear model is on the scale of its outcome, the place of that argument.
_CENTRES = dict.fromkeys(("normal", "cauchy", "double_exponential", "logistic"), 0)
_CENTRES |= dict.fromkeys(("poisson", "neg_binomial_2", "bernoulli"), 0)
_CENTRES |= {"student_t": 1, "binomial": 1}


def formula_of(fit: Any) -> Any:
    """The model of a fit that was made from formulas, or None."""
    model = getattr(getattr(fit, "posterior", None), "model", None)
    return model if hasattr(model, "formula") else None


def expectation(model: Any, data: Any = None) -> tuple[str | None, Any]:
    """The derived name at the centre of a formula's outcome, if any; and a binomial's trials."""
    from instan.formula.families import density_of

    for line in model.lines:
        if line.arrow == "~" and model.names.get(line.subject.value) == model.outcome:
            family, trials = density_of(line.right), 1.0
            if family.name in ("binomial", "binomial_logit", "beta_binomial"):
                size = family.arguments[0]
                column = model.columns.get(model.names.get(size.value))
                if (trials := size.constant) is None and column is None:
                    return None, 1.0
                trials = trials or (data or {}).get(size.value, column.values)
            centre = family.arguments[_CENTRES[family.name]] if family.name in _CENTRES else None
            known = centre and centre.kind == "name" and model.names[centre.value] in model.derived
            return (centre.value if centre and known else None), trials
    return None, 1.0


def replicated(fit: Any, of: Any = None, replicates: Any = None) -> tuple[str, Array, Array]:
    """The name of an outcome, its values, and some replicates of them."""
    if of is None or isinstance(of, str):
        known = fit.observed()
        model = formula_of(fit)
        name = of or (model.outcome if model and model.outcome in known else next(iter(known)))
        name = model.names.get(name, name) if model else name
        if name not in known:
            raise KeyError(f"The model observes {', '.join(known)}, but not {name}.")
        observed = known[name]
        if replicates is not None and name in fit.posterior.data:
            observed = fit.posterior.data[name]  # a program's own replicates follow its data
    elif replicates is None:
        raise ValueError("With the outcome's values, give its replicates too.")
    else:
        name, observed = getattr(of, "name", None) or "y", of
    if replicates is None:
        count = min(fit.chains * fit.num_draws_sampling, max(_CELLS // np.size(observed), 100))
        replicates = fit.replicates(count, seed=0)[name]
    copies = np.asarray(fit[replicates] if isinstance(replicates, str) else replicates, float)
    observed, copies = np.asarray(observed, float).ravel(), copies.reshape(len(copies), -1)
    if copies.shape[1] != len(observed):
        raise ValueError(f"{name} has {len(observed)} values, and a replicate {copies.shape[1]}.")
    return str(name), observed, copies
