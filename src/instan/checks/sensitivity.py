"""How much the priors and the likelihood each decide."""

import numpy as np
import pandas as pd

from instan.errors import CheckError
from instan.results.display.frames import Table
from instan.results.draws import Draws, Of, as_list
from instan.results.quantities.summaries import cells_of
from instan.results.trust import cautions
from instan.runs.influence import NOTABLE, Influence
from instan.statistics.sensitivity import power_sensitivity

CONFLICT, WEAK = "possible conflict", "weak data"


def sensitivity(draws: Draws, of: Of) -> Table:
    influence = Influence(draws)
    if not np.isfinite(influence.likelihood).all():
        raise CheckError("The model rejects some of these draws.")
    names = [each.name for each in draws.layout.parameters] if of is None else of
    cells = [cells_of(draws, name) for name in as_list(names)]
    columns = [np.empty((len(influence.points), 0)), *(np.concatenate(part) for part, _ in cells)]
    by_prior = power_sensitivity(np.hstack(columns), influence.top.sum(axis=1))
    by_data = power_sensitivity(np.hstack(columns), influence.likelihood)
    diagnosis = np.where(by_prior >= NOTABLE, np.where(by_data >= NOTABLE, CONFLICT, WEAK), "")
    frame = pd.DataFrame(
        {"prior": by_prior, "likelihood": by_data, "diagnosis": diagnosis},
        index=[label for _, labels in cells for label in labels],
    )
    return Table.of(frame, 3, [finding.text for finding in influence.findings()] + cautions(draws))
