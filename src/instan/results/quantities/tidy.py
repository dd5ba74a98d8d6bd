"""Draws as frames: long, with a row for each draw and label, or wide as CmdStanPy has them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from instan.files.labels import tidy_cell
from instan.results.draws import Draws, Of, as_list
from instan.results.quantities.axes import SharedAxes
from instan.results.quantities.expressions import ExpressionError, shaped_like
from instan.results.quantities.selection import as_attrs, labels_of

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
    shape = [draws.num_draws, *(len(shared.labels[x]) for x in dims)]
    if math.prod(shape) * (3 + len(dims) + len(texts)) > MOST_CELLS:
        raise ExpressionError(
            f"The frame would have {math.prod(shape):,} rows, one for each draw and each"
            f" combination of {', '.join(dims)}. Ask for fewer variables at a time."
        )

    draw, *places = np.indices(shape).reshape(len(shape), -1)
    columns = _places(draw, draws)
    for dim, place in zip(dims, places, strict=True):
        labels = shared.labels[dim]
        title = f"{dim}_dim" if dim in texts else dim
        is_numbered = isinstance(labels, range)
        columns[title] = place + 1 if is_numbered else pd.Categorical.from_codes(place, labels)
    for text, array in arrays.items():
        columns[text] = array[(draw, *(places[dims.index(dim)] for dim in axes[text]))]
    return pd.DataFrame(columns, copy=False)


def _places(rows: np.ndarray, draws: Draws) -> dict[str, np.ndarray]:
    chain, step = np.divmod(rows, draws.num_draws_sampling)
    return {"chain__": chain + 1, "iter__": step + 1, "draw__": rows + 1}


def wide(draws: Draws, names: Of) -> pd.DataFrame:
    """A row for each draw, with all the variables or the named ones."""
    frame = pd.DataFrame(np.concatenate(draws.table()), columns=list(draws.column_names))
    frame = pd.concat([pd.DataFrame(_places(np.arange(len(frame)), draws)), frame], axis=1)
    frame.attrs = as_attrs(labels_of(draws))
    cells = dict(zip(draws.layout.labels(), draws.layout.labels(numbered=True), strict=True))
    own = {cells[name]: name for name in draws.layout.named_cells()}
    if names is None:
        return frame.rename(columns=own)
    by_variable: dict[str, list[str]] = {name: [] for name in draws}
    for column in frame.columns:
        by_variable.setdefault(column.split("[")[0].split(".")[0], []).append(column)
    wanted = list(map(tidy_cell, as_list(names)))
    # The columns are numbered, as CmdStanPy's are, but a cell may be asked for by its label.
    by_variable = {x: [x] for x in frame.columns} | {x: [y] for x, y in cells.items()} | by_variable
    for name in wanted:
        if name not in by_variable:
            raise draws.lacks(name)
    return frame[[column for name in wanted for column in by_variable[name]]].rename(columns=own)
