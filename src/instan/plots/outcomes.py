"""A fit's observations, their replicates, and the linear model behind them."""

from __future__ import annotations

from typing import Any

import numpy as np

from instan.checks.compiled import CheckError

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
        gives_density = line.arrow == "~" and not line.skips
        if gives_density and model.names.get(line.subject.value) == model.outcome:
            family = density_of(line.right)
            trials: Any = 1.0
            if family.name in ("binomial", "binomial_logit", "beta_binomial"):
                size = family.arguments[0]
                column = model.columns.get(model.names.get(size.value))
                trials = (data or {}).get(size.value, column.values) if column else size.constant
                if trials is None:
                    return None, 1.0
            centre = family.arguments[_CENTRES[family.name]] if family.name in _CENTRES else None
            known = centre and centre.kind == "name" and model.names[centre.value] in model.derived
            return (centre.value if centre and known else None), trials
    return None, 1.0


def replicated(fit: Any, of: Any = None, replicates: Any = None) -> tuple[str, Array, Array]:
    """The name of an outcome, its values, and some replicates of them."""
    data = getattr(getattr(fit, "posterior", None), "data", {})
    if model := formula_of(fit):
        of = model.outcome if of is None else model.names.get(of, of) if isinstance(of, str) else of
    if of is not None and not isinstance(of, str):
        if replicates is None:
            raise ValueError("With the outcome's values, give its replicates too.")
        name, observed = getattr(of, "name", None) or "y", of
    elif replicates is None:
        name, observed, replicates = _drawn(fit, of)
    elif (name := of or next(iter(fit.observed()))) in data:
        observed = data[name]
    else:
        raise KeyError(f"The fit has no data named {name}. Pass the outcome's values.")
    copies = np.asarray(fit[replicates] if isinstance(replicates, str) else replicates, float)
    observed, copies = np.asarray(observed, float).ravel(), copies.reshape(len(copies), -1)
    if copies.shape[1] != len(observed):
        raise ValueError(f"{name} has {len(observed)} values, and a replicate {copies.shape[1]}.")
    return str(name), observed, copies


def _drawn(fit: Any, name: str | None) -> tuple[str, Array, Array]:
    def count(observed: Array) -> int:
        return min(fit.chains * fit.num_draws_sampling, max(_CELLS // observed.size, 100))

    try:
        known = fit.observed()
    except CheckError:
        # A formula can simulate the mixtures that its program only sums over.
        if not (name and hasattr(fit, "sim") and name in formula_of(fit).columns):
            raise
        observed = formula_of(fit).columns[name].values
        return name, observed, fit.sim(n=count(observed), vars=name, seed=0)
    if (name := name or next(iter(known))) not in known:
        raise KeyError(f"The model observes {', '.join(known)}, but not {name}.")
    return name, known[name], fit.replicates(count(known[name]), seed=0)[name]
