"""The probabilities of a discrete parameter's values."""

from __future__ import annotations

import numpy as np

from instan.errors import CheckError
from instan.files.layout import span_of
from instan.results.draws import Draws
from instan.results.problem import Problem

Array = np.ndarray

_BLOCK_CELLS = 2**21


def probabilities(draws: Draws, name: str) -> Array:
    """See `Fit.probabilities`."""
    model = draws.posterior.model
    if (own := model.spelt(name)) not in (known := model.program.discrete):
        others = f"Those are {', '.join(map(model.title, known))}." if known else "There are none."
        if (stem := name.partition("[")[0]) in map(model.title, known):
            raise CheckError(f'Ask for the whole of "{stem}", and index the result from 0.')
        raise CheckError(f"{name} is not a discrete parameter. {others}")
    if draws.method.name == "prior":
        raise CheckError(
            f"Probabilities are given the data. For the prior, count the draws of {name}."
        )
    return averaged(draws.posterior, own, draws.flat_points)


def averaged(posterior: Problem, name: str, points: Array) -> Array:
    """The mean over some unconstrained points of the exact probabilities at each."""
    bound = posterior.model.program.averaging(name).bind(posterior.data, posterior.seed)
    table, step = bound.variables[-1], max(_BLOCK_CELLS // max(bound.width, 1), 1)
    total = np.zeros(table.size)
    for start in range(0, len(points), step):
        rows, failures = bound.outputs(points[start : start + step], seed=0, chain=0)
        if failures:
            raise CheckError(posterior.model.quoted(f"The model rejects some draws. {failures[0]}"))
        total += rows[:, span_of(table)].sum(axis=0)
    return total.reshape(table.shape) / len(points)
