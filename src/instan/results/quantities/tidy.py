"""Draws as a long frame, with a row for each draw and label."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from instan.results.quantities.axes import SharedAxes
from instan.results.quantities.expressions import ExpressionError, shaped_like

if TYPE_CHECKING:
    from instan.results.draws import Draws

MOST_CELLS = 500_000_000


def tidy(draws: Draws, texts: Sequence[str]) -> pd.DataFrame:
    """Variables and expressions are joined on the dimensions they share, and crossed on others."""
    if not texts or not all(isinstance(text, str) for text in texts):
        raise TypeError('Name the variables, as in tidy("a", "b").')
    shared, arrays, axes = SharedAxes(draws.layout), {}, {}
    for text in texts:
        arrays[text] = array = draws[text]
        if isinstance(array, tuple):
            raise ExpressionError(f"{text} is a tuple: pick one of its parts.")
        axes[text] = shared.of(shaped_like(draws.layout, text, array.shape[1:]), array.shape[1:])
    dims = list(dict.fromkeys(name for names in axes.values() for name in names))
    shape = [draws.chains * draws.num_draws_sampling, *(len(shared.labels[x]) for x in dims)]
    if math.prod(shape) * (3 + len(dims) + len(texts)) > MOST_CELLS:
        raise ExpressionError(
            f"The frame would have {math.prod(shape):,} rows, one for each draw and each"
            f" combination of {', '.join(dims)}. Ask for fewer variables at a time."
        )

    draw, *places = np.indices(shape).reshape(len(shape), -1)
    chain, step = np.divmod(draw, draws.num_draws_sampling)
    columns = {"chain__": chain + 1, "iter__": step + 1, "draw__": draw + 1}
    for dim, place in zip(dims, places, strict=True):
        labels = shared.labels[dim]
        title = f"{dim}_dim" if dim in texts else dim
        is_numbered = isinstance(labels, range)
        columns[title] = place + 1 if is_numbered else pd.Categorical.from_codes(place, labels)
    for text, array in arrays.items():
        columns[text] = array[(draw, *(places[dims.index(dim)] for dim in axes[text]))]
    return pd.DataFrame(columns, copy=False)
