"""A program's other blocks, run on parameters that come from elsewhere."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from instan.compiler.binding import matching
from instan.errors import DataError
from instan.files.data import Wanted, to_arrays
from instan.results import memory
from instan.results.draws import Draws
from instan.results.method import Method
from instan.results.problem import D, Problem
from instan.runs.optimum import Point
from instan.runs.seeds import choose_seed
from instan.runs.storage.saving import load


def generate_quantities(
    posterior: Problem[D],
    previous_fit: Any,
    rows_given: Callable[..., np.ndarray],
    seed: int | None = None,
) -> D:
    """See `Posterior.generate_quantities`. `rows_given` works from discrete parameters' draws."""
    parameters, names = posterior.layout.parameters, posterior.model.program.discrete
    chains, given = _draws_by_name(posterior, previous_fit)
    # A fit that has none of them, such as one that sums by hand, leaves them to be drawn.
    discrete = [x for x in posterior.bound.variables if x.name in names and {*names} & {*given}]
    needed = [*parameters, *discrete]
    if absent := [each.name for each in needed if each.name not in given]:
        raise DataError(f"The previous fit has no draws of {', '.join(absent)}.")
    inputs = [Wanted(x.name, int if x in discrete else float, 1 + len(x.shape)) for x in needed]
    arrays = to_arrays(given, inputs)
    count = max(map(len, arrays.values()), default=0)
    if not count:
        raise DataError("There are no draws of parameters to start from. Use sample instead.")
    for each in needed:
        wanted, found = (count, *each.shape), arrays[each.name].shape
        if found != wanted:
            raise DataError(f"The draws of {each.name} have shape {found}, not {wanted}.")
    rows = np.hstack(
        [np.empty((count, 0)), *(arrays[x.name].reshape(count, x.size) for x in parameters)]
    )
    q, failures = posterior.bound.unconstrain_rows(rows)
    if failures:
        raise DataError(f"{len(failures):,} of the draws do not fit the program. {failures[0]}")
    q = q.reshape(chains, count // chains, posterior.dimension)
    whole = posterior.storing({each.name for each in posterior.bound.variables})
    memory.require(
        8 * count * whole.layout.width, "These quantities", "Pass fewer draws at a time."
    )
    method = Method(whole, q, choose_seed(seed))
    if not discrete:
        return whole.draws_by(method)
    values = rows_given(whole, arrays, count, method.seed).reshape(chains, count // chains, -1)
    return whole.result(whole.layout, method, (values, []))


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
    wanted = {*(x.name for x in layout.parameters), *posterior.model.program.discrete}
    names = {x.name for x in given.layout.variables} & wanted
    draws = {name: given[name] for name in names}
    return given.chains, matching.matched_draws(draws, given.layout.axis_labels, layout.axis_labels)
