"""Draws as labelled arrays, for xarray and ArviZ."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from instan.checks.observations import Derived, observations
from instan.checks.predictive import Replicates
from instan.compiler.stan import tree
from instan.errors import DataError, InstanError, warn
from instan.files.files import require
from instan.files.layout import span_of
from instan.files.release import __version__
from instan.results.draws import Draws, as_list
from instan.results.problem import Problem
from instan.results.quantities.axes import SharedAxes

Array = np.ndarray
Axes = Mapping[str, Sequence[tuple[str, Sequence[str | int]]]]

_DENSITIES = ("_lpdf", "_lupdf", "_lpmf", "_lupmf")
# Stan's name for each statistic, and ArviZ's with its type.
_STATISTICS = {
    "accept_stat__": ("acceptance_rate", float),
    "stepsize__": ("step_size", float),
    "treedepth__": ("tree_depth", int),
    "n_leapfrog__": ("n_steps", int),
    "divergent__": ("diverging", bool),
}


class _Labeller:
    """Axes get the user's labels, else the model's, else the numbers from 1, as in Stan.

    `axes` has the name and the labels of each axis of each variable. Variables that have one name
    for an axis are given the same in `dims` and `coords`.
    """

    def __init__(
        self, axes: Axes, dims: Mapping[str, Sequence[str]], coords: Mapping[str, Sequence[Any]]
    ) -> None:
        self.xarray = require("xarray", "arviz")
        self.axes, self.dims, self.coords = axes, dims, coords
        self.renamed: dict[str, str] = {}
        for name, own in axes.items():
            for axis, (dim, _) in enumerate(own):
                if f"{name}_dim_{axis}" in coords:
                    self.renamed.setdefault(dim, f"{name}_dim_{axis}")
            self.renamed |= {
                dim: new for (dim, _), new in zip(own, dims.get(name, ()), strict=False)
            }
        self.attrs = {
            "inference_library": "instan",
            "inference_library_version": __version__,
        }

    def dataset(self, arrays: Mapping[str, Array], leading: Sequence[str] = ()) -> Any:
        labelled = {name: self.array(name, array, leading) for name, array in arrays.items()}
        for name, array in labelled.items():  # xarray lets no variable have a dimension's name
            labelled[name] = array.rename({x: f"{x}_dim" for x in array.dims if x in arrays})
        try:
            self.xarray.align(*labelled.values(), join="exact", copy=False)
            return self.xarray.Dataset(labelled, attrs=self.attrs)
        except ValueError as error:
            raise DataError(f"dims gives one name to axes that differ: {error}") from None

    def array(self, name: str, array: Array, leading: Sequence[str]) -> Any:
        shape, own = array.shape[len(leading) :], self.axes.get(name, [])
        if tuple(len(labels) for _, labels in own) != shape:
            own = [(f"{name}_dim_{axis}", range(1, size + 1)) for axis, size in enumerate(shape)]
        dims = self.dims.get(name, [self.renamed.get(dim, dim) for dim, _ in own])
        if len(dims) != len(shape):
            raise DataError(f"dims gives {name} {len(dims)} axes, but it has {len(shape)}.")
        coords = {dim: np.arange(extent) for dim, extent in zip(leading, array.shape, strict=False)}
        for dim, (_, labels), extent in zip(dims, own, shape, strict=True):
            given = self.coords.get(dim, self.coords.get(dim.removesuffix("_dim"), labels))
            coords[dim] = np.asarray(given)
            if len(coords[dim]) != extent:
                raise DataError(f"{dim} has {len(coords[dim])} labels, but {name} needs {extent}.")
        return self.xarray.DataArray(array, coords, [*leading, *dims])

    def draws(self, arrays: Mapping[str, Array]) -> Any:
        return self.dataset(arrays, ("chain", "draw"))


def _shared_axes(draws: Draws, posterior: Problem | None) -> Axes:
    shared = SharedAxes(draws.layout)
    shapes = {each.name: each.shape for each in draws.layout.variables}
    if posterior:
        shapes |= {each.name: each.shape for each in posterior.on_demand}
        for name, array in posterior.data.items():
            shapes[name] = array.shape
            shared.axis_labels[name] = posterior.labels.along(name, array.shape)
    dims = {name: shared.of(name, shape) for name, shape in shapes.items()}
    taken = {*shapes, "chain", "draw"}
    return {
        name: [(f"{dim}_dim" if dim in taken else dim, shared.labels[dim]) for dim in own]
        for name, own in dims.items()
    }


def _variables(draws: Draws) -> dict[str, Array]:
    arrays = {}
    for each in draws.layout.variables:
        cells = draws.values[:, :, span_of(each)].reshape(*draws.values.shape[:2], *each.shape)
        is_whole = each.dtype is int and not np.isnan(cells).any()
        arrays[each.name] = cells.astype(int if is_whole else float)
    return arrays


def _statistics(draws: Draws) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for name, column in draws.method.statistics.items():
        known, kind = _STATISTICS.get(name, (name.removesuffix("__"), float))
        arrays[known] = column.astype(kind)
    most = draws.method.max_treedepth
    if most and "tree_depth" in arrays:
        arrays["reached_max_treedepth"] = arrays["tree_depth"] >= most
    return arrays


def draws_xr(draws: Draws, names: Sequence[str] | None, inc_warmup: bool) -> Any:
    on_demand = draws.on_demand
    draws = draws.method.with_warmup(draws) if inc_warmup else draws
    arrays = _variables(draws)
    if names is not None:
        arrays = {name: _by_chain(draws, name) for name in names}
    axes = {
        each.name: [(f"{each.name}_dim_{k}", x) for k, x in enumerate(draws.layout.axes(each))]
        for each in [*draws.layout.variables, *on_demand]
    }
    dataset = _Labeller(axes, {}, {}).draws(arrays)
    return dataset.assign_coords(chain=np.arange(draws.chains) + 1)  # as in CmdStanPy


def _by_chain(draws: Draws, name: str) -> Array:
    array = draws[name]
    return array.reshape(draws.chains, draws.num_draws_sampling, *array.shape[1:])


def to_arviz(
    draws: Draws,
    dims: Mapping[str, Sequence[str]],
    coords: Mapping[str, Sequence[Any]],
    predictive: bool | str | Sequence[str] | Mapping[str, str],
    log_likelihood: bool,
) -> Any:
    posterior = draws.method.posterior
    data = posterior.model.with_gaps(posterior.data) if posterior else {}
    observed = _observed(posterior.model.program.written) if posterior else []
    label, variables = _Labeller(_shared_axes(draws, posterior), dims, coords), _variables(draws)
    replicated = _replicates(draws, data) if predictive is True else {}
    if isinstance(predictive, bool):
        predictive = {}
    elif not isinstance(predictive, Mapping):
        predictive = {x: x for x in as_list(predictive)}
    replicated |= {name: _by_chain(draws, own) for name, own in predictive.items()}
    for name in (*predictive.values(), *["log_lik"] * log_likelihood):
        variables.pop(name, None)
    groups = {
        "posterior": label.draws(variables),
        "sample_stats": label.draws(_statistics(draws)),
        "posterior_predictive": label.draws(replicated),
        "log_likelihood": label.draws(_pointwise(draws, data, observed) if log_likelihood else {}),
        "observed_data": label.dataset({x: data[x].copy() for x in data if x in observed}),
        "constant_data": label.dataset({x: data[x].copy() for x in data if x not in observed}),
    }
    if (both := draws.method.with_warmup(draws)) is not draws:
        early = {"draw": slice(both.num_draws_sampling - draws.num_draws_sampling)}
        groups["warmup_posterior"] = label.draws(_variables(both)).isel(early)
        groups["warmup_sample_stats"] = label.draws(_statistics(both)).isel(early)
    return label.xarray.DataTree.from_dict({name: x for name, x in groups.items() if x.data_vars})


def _replicates(draws: Draws, data: Mapping[str, Array]) -> dict[str, Array]:
    """In the shape of the data, if each cell is missing or is observed as it stands."""
    found, replicates = {}, Replicates(draws)
    observed = replicates.observed()
    for name, rows in replicates.draw(None, 0).items():
        cells = data.get(name, observed[name])
        if np.array_equal(cells[~np.isnan(cells)], observed[name]):
            whole = np.full((len(rows), *cells.shape), np.nan)
            whole[:, ~np.isnan(cells)] = rows
            rows = whole
        else:
            name = f"{name}_as_read"  # which ArviZ will not take for the cells of the data
        found[name] = rows.reshape(draws.chains, draws.num_draws_sampling, *rows.shape[1:])
    return found


def _observed(program: tree.Program) -> list[str]:
    """The data that stand before the `~` or the `|` of a density in the model block."""
    names = []
    for node in tree.walk(*program.blocks["model"]):
        if isinstance(node, tree.Call) and node.name.endswith(_DENSITIES) and node.arguments:
            first = tree.variables(node.arguments[0])[:1]
            names += [use.name for use in first if use.declaration.block == "data"]
    return list(dict.fromkeys(names))


def _pointwise(draws: Draws, data: Mapping[str, Array], observed: list[str]) -> dict[str, Array]:
    """Named and shaped as the observations, where it has one term for each cell of one variable."""
    if "log_lik" not in draws and not observed:
        return {}
    by_chain = draws.chains, draws.num_draws_sampling
    try:
        points = observations(draws)
        terms = draws["log_lik"] if "log_lik" in draws else points.matrix()
    except InstanError as error:
        warn(f"The log likelihood is left out. {error}")
        return {}
    name, cells = "log_lik", data.get(observed[0]) if len(observed) == 1 else None
    if isinstance(points, Derived):
        # The model may read the cells in any order.
        if cells is not None and np.array_equal(np.sort(points.places), np.arange(cells.size)):
            name, terms = observed[0], terms[:, np.argsort(points.places)].reshape(-1, *cells.shape)
    elif cells is not None and cells.shape == terms.shape[1:]:
        name = observed[0]
    return {name: terms.reshape(*by_chain, *terms.shape[1:])}
