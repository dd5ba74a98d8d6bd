"""Draws that a user has made, as plain arrays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from instan.errors import DataError
from instan.files.layout import Layout, side_by_side
from instan.files.sources import read_values
from instan.formulas.ulam.columns import numbers
from instan.results.counts import count_of
from instan.results.draws import Draws
from instan.runs.storage.recorded import recorded

Array = np.ndarray

# What CmdStanPy, R's posterior and ArviZ call the columns that only number a table's rows.
_CHAINS = ("chain__", ".chain", "chain")
_COUNTERS = (*_CHAINS, "iter__", "draw__", ".iteration", ".draw", "draw")


def as_draws(x: Any, chains: int | None = None, chain_axis: int | None = None) -> Draws:
    """See `instan.as_draws`."""
    chains = count_of("chains", chains, optional=True)
    if chain_axis not in (None, 0, 1):
        raise ValueError(f"chain_axis is 0 or 1, with the draws on the other, not {chain_axis!r}.")
    if chains and chain_axis is not None:
        raise ValueError("Give chains or chain_axis, but not both.")
    if isinstance(x, Draws):
        if chains not in (None, x.chains) or chain_axis is not None:
            raise ValueError(f"A fit knows its chains, and this one has {x.chains}.")
        return x
    is_named = isinstance(x, Mapping) or hasattr(type(x), "columns")
    given = read_values(x) if is_named else {getattr(x, "name", None) or "x": x}
    arrays = {str(name): numbers(str(name), given[name]) for name in given if name not in _COUNTERS}
    if not arrays or not all(each.ndim and each.size for each in arrays.values()):
        raise DataError("There are no draws. Give an array of them, or several by name.")
    column = next((name for name in _CHAINS if name in given), None)
    if column and not chains and chain_axis is None:
        rows = _rows_by_chain(np.asarray(given[column]))
        arrays = {name: each[rows] for name, each in arrays.items()}
    else:
        arrays = {name: _by_chain(name, each, chains, chain_axis) for name, each in arrays.items()}
    if len(sizes := {each.shape[:2]: name for name, each in arrays.items()}) > 1:
        found = " and ".join(f"{name} has {n} of {m:,}" for (n, m), name in sizes.items())
        raise DataError(f"All must have the same chains and draws, but {found}.")
    [(count, length)] = sizes
    own = [name for name, each in arrays.items() if name.endswith("__") and each.ndim == 2]
    statistics = {name: arrays.pop(name) for name in own} if len(own) < len(arrays) else {}
    placed = side_by_side((k, "parameters", each.shape[2:], float) for k, each in arrays.items())
    values = np.dstack([each.reshape(count, length, -1) for each in arrays.values()])
    return recorded(Layout(placed), values, statistics, None)


def _rows_by_chain(labels: Array) -> Array:
    _, lengths = np.unique(labels, return_counts=True)
    if np.ptp(lengths):
        raise DataError(f"The chains have {lengths.tolist()} draws. Cut them to one length.")
    return np.argsort(labels, kind="stable").reshape(len(lengths), -1)


def _by_chain(name: str, draws: Array, chains: int | None, axis: int | None) -> Array:
    """Of shape (chains, draws, ...). Other tools disagree on that order, so it is never guessed."""
    if axis is not None:
        if draws.ndim < 2:
            raise DataError(f"{name} has one axis, so none is for chains. Leave out chain_axis.")
        return np.moveaxis(draws, axis, 0)
    if chains is None and draws.ndim > 1:
        raise DataError(
            f"{name} has shape {draws.shape}: say where its chains are. Pass chain_axis=0 for"
            " (chains, draws, ...) or chain_axis=1 for (draws, chains, ...). If the first axis"
            " holds all the draws, chain after chain, pass their number, as in chains=1."
        )
    if len(draws) % (chains := chains or 1):
        raise DataError(f"{name} has {len(draws):,} draws, which are not {chains} equal chains.")
    return draws.reshape(chains, -1, *draws.shape[1:])
