"""How much the priors and the likelihood each decide, found by power-scaling."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from instan.analysis.sensitivity import power_sensitivity
from instan.checks.compiled import CheckError, Of, log_priors, points_of, posterior_of, quoted
from instan.display.findings import named
from instan.display.verdict import Finding
from instan.formats.layout import columns_of
from instan.lower.roles import LIKELIHOOD, PRIOR, UNCLEAR, Term

if TYPE_CHECKING:
    from instan.display.frames import Table

Array = np.ndarray

# From here a sensitivity is worth knowing, and from here a prior's is worth a warning.
NOTABLE, STRONG = 0.05, 0.15
CONFLICT, WEAK = "prior and data conflict", "weak data"
# The most cells of one prior that a verdict looks at.
_CELLS = 12


def _components(draws: Any) -> tuple[Array, Array]:
    """The log of each top-level prior, and of the likelihood, which is all that the prior lacks."""
    priors, total = log_priors(draws), draws.method_variables().get("lp__")
    if total is None or not hasattr(draws, "run"):
        density = posterior_of(draws).log_density_gradient
        total = np.array([density(point)[0] for point in points_of(draws)])
    return priors[:, :-1], total.T.ravel() - priors.sum(axis=1)


def sensitivity(draws: Any, of: Of) -> Table:
    import pandas as pd

    from instan.display.frames import Table
    from instan.summaries import cells_of

    priors, likelihood = _components(draws)
    if not np.isfinite(likelihood).all():
        raise CheckError("The model rejects some of these draws.")
    names = [each.name for each in draws.layout.parameters] if of is None else of
    cells = [cells_of(draws, name) for name in ([names] if isinstance(names, str) else names)]
    values = np.hstack([np.empty((len(priors), 0)), *(np.concatenate(part) for part, _ in cells)])
    by_prior, by_data = (power_sensitivity(values, x) for x in (priors.sum(axis=1), likelihood))
    diagnosis = np.where(by_prior >= NOTABLE, np.where(by_data >= NOTABLE, CONFLICT, WEAK), "")
    frame = pd.DataFrame(
        {"prior": by_prior, "likelihood": by_data, "diagnosis": diagnosis},
        index=[label for _, labels in cells for label in labels],
    )
    return Table.of(frame, 3, [finding.text for finding in _findings(draws, priors, likelihood)])


def prior_findings(fit: Any) -> list[Finding]:
    """The top-level priors that override or fight the data."""
    roles = fit.posterior.model.program.roles
    if not roles.of(PRIOR) or not (roles.of(LIKELIHOOD) or roles.of(UNCLEAR)):
        return []
    return _findings(fit, *_components(fit))


def _findings(draws: Any, priors: Array, likelihood: Array) -> list[Finding]:
    if not likelihood.std() > 1e-6:  # there are no data
        return []
    terms = zip(draws.posterior.model.program.roles.of(PRIOR), priors.T, strict=True)
    # A prior that is nearly level over the draws can move nothing.
    found = (_finding(draws, term, prior, likelihood) for term, prior in terms if prior.std() > 0.1)
    return list(filter(None, found))


def _finding(draws: Any, term: Term, prior: Array, likelihood: Array) -> Finding | None:
    layout, own = draws.layout, {each.name for each in term.reads.parameters}
    cells = [i for x in layout.parameters if x.name.split(".")[0] in own for i in columns_of(x)]
    cells = [cell for cell in cells if not draws.estimates.constant[cell]]
    columns = np.array(cells[:: len(cells) // _CELLS + 1], int)
    values = draws.values[:, :, columns].reshape(len(prior), len(columns))
    by_prior = power_sensitivity(values, prior)
    notable = by_prior >= NOTABLE
    by_prior, columns = by_prior[notable], columns[notable]
    by_data = power_sensitivity(values[:, notable], likelihood)
    if DEBUG is not None:
        DEBUG.append((term, len(cells), columns, by_prior, by_data))
    source = f"The prior `{quoted(draws.posterior, term)}` on line {term.line}"
    if (fights := (by_prior >= STRONG) & (by_data >= NOTABLE)).any():
        text = (
            f"{source} fights the data, and pulls {named(layout, columns[fights])} away from"
            f" them (sensitivity {by_prior[fights].max():.2f}). Check its location and scale."
        )
    elif (rules := by_data < NOTABLE).any():
        text = (
            f"{source} overrides the data: {named(layout, columns[rules])} follows it, and"
            f" hardly them (sensitivity {by_prior[rules].max():.2f}, against"
            f" {by_data[rules].max():.2f}). If that is not meant, widen it or centre the predictors."
        )
    else:
        return None
    return Finding("prior", text)


DEBUG = None
