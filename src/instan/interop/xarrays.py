"""Draws as labelled arrays, for xarray and ArviZ."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import instan
from instan.checks.observations import Derived, observations
from instan.draws import Draws
from instan.errors import DataError, InstanError, InstanWarning
from instan.fit import Fit
from instan.formats.files import require
from instan.formats.layout import span_of
from instan.stan import tree

Array = np.ndarray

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
    """Axes get the user's labels, else the model's, else the numbers from 1, as in Stan."""

    def __init__(
        self, draws: Draws, dims: Mapping[str, Sequence[str]], coords: Mapping[str, Sequence[Any]]
    ) -> None:
        self.xarray = require("xarray", "arviz")
        self.dims, self.coords, self.own = dims, coords, draws.layout.axis_labels
        self.attrs = {
            "inference_library": "instan",
            "inference_library_version": instan.__version__,
        }

    def dataset(self, arrays: Mapping[str, Array], leading: Sequence[str] = ()) -> Any:
        labelled = {name: self.array(name, array, leading) for name, array in arrays.items()}
        try:
            self.xarray.align(*labelled.values(), join="exact", copy=False)
            return self.xarray.Dataset(labelled, attrs=self.attrs)
        except ValueError as error:
            raise DataError(f"dims gives one name to axes that differ: {error}") from None

    def array(self, name: str, array: Array, leading: Sequence[str]) -> Any:
        shape = array.shape[len(leading) :]
        dims = self.dims.get(name, [f"{name}_dim_{axis}" for axis in range(len(shape))])
        if len(dims) != len(shape):
            raise DataError(f"dims gives {name} {len(dims)} axes, but it has {len(shape)}.")
        coords = {dim: np.arange(extent) for dim, extent in zip(leading, array.shape, strict=False)}
        own = dict(enumerate(self.own.get(name, ())))
        for axis, (dim, extent) in enumerate(zip(dims, shape, strict=True)):
            labels = self.coords.get(dim, own.get(axis))
            coords[dim] = np.arange(1, extent + 1) if labels is None else np.asarray(labels)
            if len(coords[dim]) != extent:
                raise DataError(f"{dim} has {len(coords[dim])} labels, but {name} needs {extent}.")
        return self.xarray.DataArray(array, coords, [*leading, *dims])

    def draws(self, arrays: Mapping[str, Array]) -> Any:
        return self.dataset(arrays, ("chain", "draw"))


def _variables(draws: Draws) -> dict[str, Array]:
    arrays = {}
    for each in draws.layout.variables:
        cells = draws.values[:, :, span_of(each)].reshape(*draws.values.shape[:2], *each.shape)
        is_whole = getattr(each, "dtype", float) is int and not np.isnan(cells).any()
        arrays[each.name] = cells.astype(int if is_whole else float)
    return arrays


def _statistics(draws: Draws) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for name, column in draws._method_columns().items():
        known, kind = _STATISTICS.get(name, (name.removesuffix("__"), float))
        arrays[known] = column.astype(kind)
    return arrays


def draws_xr(draws: Draws, names: Sequence[str] | None, inc_warmup: bool) -> Any:
    if inc_warmup and isinstance(draws, Fit):
        draws = draws._with_warmup()
    arrays = _variables(draws)
    if names is not None:
        arrays = {name: _by_chain(draws, name) for name in names}
    dataset = _Labeller(draws, {}, {}).draws(arrays)
    return dataset.assign_coords(chain=np.arange(draws.chains) + 1)  # as in CmdStanPy


def _by_chain(draws: Draws, name: str) -> Array:
    array = draws[name]
    return array.reshape(draws.chains, draws.num_draws_sampling, *array.shape[1:])


def to_arviz(
    draws: Draws,
    dims: Mapping[str, Sequence[str]],
    coords: Mapping[str, Sequence[Any]],
    predictive: str | Sequence[str] | Mapping[str, str],
    log_likelihood: bool,
) -> Any:
    if not isinstance(predictive, Mapping):
        predictive = {x: x for x in ([predictive] if isinstance(predictive, str) else predictive)}
    label, variables = _Labeller(draws, dims, coords), _variables(draws)
    replicated = {name: _by_chain(draws, own) for name, own in predictive.items()}
    for name in (*predictive.values(), *["log_lik"] * log_likelihood):
        variables.pop(name, None)
    data, observed = {}, []
    if posterior := getattr(draws, "posterior", None):
        data, observed = posterior.data, _observed(posterior.model.program.tree)
    groups = {
        "posterior": label.draws(variables),
        "sample_stats": label.draws(_statistics(draws)),
        "posterior_predictive": label.draws(replicated),
        "log_likelihood": label.draws(_pointwise(draws, data, observed) if log_likelihood else {}),
        "observed_data": label.dataset({x: data[x].copy() for x in data if x in observed}),
        "constant_data": label.dataset({x: data[x].copy() for x in data if x not in observed}),
    }
    if isinstance(draws, Fit) and draws._save_warmup:
        both, early = draws._with_warmup(), {"draw": slice(draws.num_draws_warmup)}
        groups["warmup_posterior"] = label.draws(_variables(both)).isel(early)
        groups["warmup_sample_stats"] = label.draws(_statistics(both)).isel(early)
    return label.xarray.DataTree.from_dict({name: x for name, x in groups.items() if x.data_vars})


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
    if "log_lik" not in draws and not (observed and isinstance(draws, Fit)):
        return {}
    by_chain = draws.chains, draws.num_draws_sampling
    try:
        points = observations(draws)
        terms = draws["log_lik"] if "log_lik" in draws else points.matrix()
    except InstanError as error:
        warnings.warn(f"The log likelihood is left out. {error}", InstanWarning, stacklevel=4)
        return {}
    name, cells = "log_lik", data.get(observed[0]) if len(observed) == 1 else None
    if isinstance(points, Derived):
        # The model may read the cells in any order.
        if cells is not None and np.array_equal(np.sort(points.places), np.arange(cells.size)):
            name, terms = observed[0], terms[:, np.argsort(points.places)].reshape(-1, *cells.shape)
    elif cells is not None and cells.shape == terms.shape[1:]:
        name = observed[0]
    return {name: terms.reshape(*by_chain, *terms.shape[1:])}
