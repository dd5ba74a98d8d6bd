"""The draws of parameters that a prediction runs on, by name."""

import numpy as np

from instan.errors import CheckError, DataError
from instan.files.layout import Layout, span_of
from instan.results.draws import Draws, spread

Array = np.ndarray


def by_name(layout: Layout, rows: Array) -> dict[str, Array]:
    """Each parameter's part of some rows, as a view."""
    return {x.name: rows[:, span_of(x)].reshape(len(rows), *x.shape) for x in layout.parameters}


def parameters_of(draws: Draws, n: int | None) -> tuple[dict[str, Array], int]:
    """The parameters at n draws spread over the chains, or at all; and how many those are."""
    if not draws.num_draws:
        raise CheckError("The fit has no draws.")
    cells = draws.values.reshape(draws.num_draws, -1)[:, : draws.layout.parameter_width]
    chosen = slice(None) if n in (None, draws.num_draws) else spread(len(cells), n, repeats=True)
    rows = cells[chosen]
    discrete = {name: draws[name][chosen] for name in draws.discrete}
    return by_name(draws.layout, rows) | discrete, len(rows)


def for_each_draw(name: str, value: Array, shape: tuple[int, ...]) -> Array:
    """From one number, one value of a variable, or a value for each draw."""
    if value.shape not in ((), shape[1:], shape):
        raise DataError(f"{name} is given with the shape {value.shape}, not {shape}.")
    return np.broadcast_to(value, shape)
