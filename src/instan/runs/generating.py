"""A program's other blocks, run on parameters that come from elsewhere."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from instan.compiler.binding import labelling
from instan.errors import DataError
from instan.files.data import Wanted, to_arrays
from instan.results import memory
from instan.results.draws import Draws
from instan.results.method import Method
from instan.results.problem import D, Problem
from instan.runs.optimum import Point
from instan.runs.seeds import choose_seed
from instan.runs.storage.saving import load


def generate_quantities(posterior: Problem[D], previous_fit: Any, *, seed: int | None = None) -> D:
    """See `Posterior.generate_quantities`."""
    parameters = posterior.layout.parameters
    chains, given = _draws_by_name(posterior, previous_fit)
    if absent := [each.name for each in parameters if each.name not in given]:
        raise DataError(f"The previous fit has no draws of {', '.join(absent)}.")
    inputs = [Wanted(each.name, float, 1 + len(each.shape)) for each in parameters]
    arrays = to_arrays(given, inputs)
    count = max(map(len, arrays.values()), default=0)
    if not count:
        raise DataError("There are no draws of parameters to start from. Use sample instead.")
    for each in parameters:
        wanted, found = (count, *each.shape), arrays[each.name].shape
        if found != wanted:
            raise DataError(f"The draws of {each.name} have shape {found}, not {wanted}.")
    rows = np.hstack([arrays[each.name].reshape(count, each.size) for each in parameters])
    q, failures = posterior.bound.unconstrain_rows(rows)
    if failures:
        raise DataError(f"{len(failures):,} of the draws do not fit the program. {failures[0]}")
    q = q.reshape(chains, count // chains, posterior.dimension)
    whole = posterior.storing({each.name for each in posterior.bound.variables})
    memory.require(
        8 * count * whole.layout.width, "These quantities", "Pass fewer draws at a time."
    )
    return whole.draws_by(Method(whole, q, choose_seed(seed)))


def _draws_by_name(posterior: Problem, given: Any) -> tuple[int, Mapping[str, Any]]:
    """The number of chains, and the parameters' draws in the order of this program's labels."""
    if isinstance(given, Mapping):
        return 1, given
    if isinstance(given, str | os.PathLike | list | tuple):
        given = load(given)
    if isinstance(given, Point):
        given = given.as_draws
    if not isinstance(given, Draws):
        raise TypeError(
            "previous_fit is a fit, a mode, their files, or a mapping from names to draws,"
            f" not {type(given).__name__}."
        )
    layout = posterior.layout
    names = {x.name for x in given.layout.variables} & {x.name for x in layout.parameters}
    draws = {name: given[name] for name in names}
    return given.chains, labelling.matched_draws(
        draws, given.layout.axis_labels, layout.axis_labels
    )
