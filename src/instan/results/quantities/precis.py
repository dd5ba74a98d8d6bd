"""The book's table of estimates."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from instan.errors import DataError
from instan.files.categories import stray_cell
from instan.files.console import BARS
from instan.files.layout import Layout, columns_of, side_by_side
from instan.files.sources import read_values
from instan.formulas.ulam.columns import read_columns
from instan.results.display.digits import steadied
from instan.results.draws import Draws, Of, as_list
from instan.results.quantities.selection import Samples, chosen, warn_if_list_of_quantities
from instan.results.quantities.summaries import tails_of
from instan.results.source import Source
from instan.results.trust import cautions, warn_if_untrusted

if TYPE_CHECKING:
    import pandas as pd

    from instan.results.display.precis_table import Precis

Array = np.ndarray

_ONE_FIT = "This takes one fit. To set several side by side, use coeftab or compare."


def precis(
    x: Any,
    depth: int = 1,
    pars: Of = None,
    prob: float = 0.89,
    digits: int = 2,
    sort: str | None = None,
    decreasing: bool = False,
    omit: Of = None,
    hist: bool = True,
) -> Precis:
    """Means, sds and central intervals of a fit, of draws by name, or of a table's columns.

    Depth 1 shows single numbers, 2 adds vectors, and 3 matrices. It rises until a row shows.
    """
    import pandas as pd

    from instan.results.display.precis_table import Precis

    _check_places(depth, pars)
    tails = tails_of(prob)
    layout, cells, notes = (x.layout, [], []) if isinstance(x, Draws) else _as_cells(x)
    # Where a method has a centre of its own, that speaks only of the parameters.
    has_centre = isinstance(x, Draws) and x.method.centre is not None
    variables = {v.name: v for v in (layout.parameters if has_centre else layout.variables)}
    if isinstance(x, Draws) and x.featured and not has_centre:
        pars, depth = pars or x.featured, max(depth, 2)
    picked = _cells(layout, variables, pars)
    names = chosen(x, [*variables, *picked], pars, omit)
    names = [name for name in names if pars or name != "log_lik"]
    ranks = {k: 0 if k in picked else min(len(variables[k].shape), 2) for k in names}
    depth = max(depth, min(ranks.values(), default=0) + 1)
    shown = [k for k in names if ranks[k] < depth]
    columns = [k for name in shown for k in picked.get(name) or columns_of(variables[name])]
    extra: dict[str, Any] = {}
    if isinstance(x, Draws):
        found = x.method.summarize(x, columns, tails)
        mean, sd, ends = found.mean, found.sd, list(found.quantiles)
        if not has_centre:
            extra = {
                "rhat": found.unless_constant(found.r_hat),
                "ess_bulk": found.unless_constant(found.ess_bulk),
            }
    else:
        seen = [cells[k][~np.isnan(cells[k])] for k in columns]
        with np.errstate(invalid="ignore"):
            mean, sd, *ends = np.reshape([_moments(each, tails) for each in seen], (-1, 4)).T
        extra = {"histogram": [_sparkline(each) for each in seen]} if hist else {}
    bounds = {f"{100 * tail:.10g}%": end for tail, end in zip(tails, ends, strict=True)}
    labels = layout.labels()
    frame = pd.DataFrame({"mean": mean, "sd": sd, **bounds, **extra}, [labels[k] for k in columns])
    hidden = [variables[name] for name in names if name not in shown]
    if count := sum(each.size for each in hidden):
        deeper = 3 if depth > 1 or all(len(each.shape) > 1 for each in hidden) else 2
        notes.append(f"{count:,} cells of vectors or matrices are hidden. See depth={deeper}.")
    notes += cautions(x)
    decimals = {name: 0 if name == "ess_bulk" else digits for name in frame if name != "histogram"}
    table = cast(Precis, Precis.of(frame, decimals, notes))
    return table.sort_values(Precis.spelt(sort), ascending=not decreasing) if sort else table


def _check_places(depth: Any, pars: Any) -> None:
    """The second and third places are easily taken for other arguments'."""
    if isinstance(pars, Real):
        meant = "prob" if 0 < float(pars) < 1 else "digits"
        raise DataError(f"The third argument, pars, takes names. Did you mean {meant}={pars}?")
    if isinstance(depth, Draws):
        raise DataError(_ONE_FIT)
    if not isinstance(depth, Real) or not (depth == np.inf or float(depth).is_integer()):
        meant = "prob" if isinstance(depth, Real) else "pars"
        raise DataError(
            f"The second argument is the depth: 1, 2 or 3. Did you mean {meant}={depth!r}?"
        )


def _cells(layout: Layout, variables: Container[str], pars: Of) -> dict[str, list[int]]:
    """The column of each single cell that `pars` names, such as a[2]."""
    found = {}
    for text in as_list(pars):
        if ("[" in text and text.split("[")[0] in variables) or text in layout.named_cells():
            try:
                column = layout.column(text)
            except KeyError as error:
                raise DataError(error.args[0]) from None
            if column is not None:
                found[text] = [column]
    return found


def _as_cells(source: Any) -> tuple[Layout, list[Array], list[str]]:
    """The numbers of a table or of draws by name, as one series for each cell, and notes."""
    _check_draws(source)
    if (
        not isinstance(source, Mapping | str)
        and not hasattr(type(source), "columns")
        and not hasattr(source, "__fspath__")
    ):
        source = {getattr(source, "name", None) or "x": source}
    values = read_values(source)
    arrays, notes = {}, []
    for name in values:
        if np.asarray(values[name]).dtype.kind not in "mM":
            [column] = read_columns({str(name): values[name]}, ()).values()
            if not column.labels:
                arrays[str(name)] = np.atleast_1d(column.values)
            elif stray := stray_cell(str(name), column.labelled):
                notes.append(f"{name} is left out: {stray}")
    placed = side_by_side((name, "", x.shape[1:], float) for name, x in arrays.items())
    cells = [
        series for x in arrays.values() for series in x.reshape(len(x), int(np.prod(x.shape[1:]))).T
    ]
    known = source.axis_labels if isinstance(source, Samples) else {}
    # Draws that have been given another shape no longer go by their labels.
    labels = {
        x.name: [
            own if own and len(own) == size else None
            for own, size in zip(known[x.name], x.shape, strict=True)
        ]
        for x in placed
        if x.name in known and len(known[x.name]) == len(x.shape)
    }
    return Layout(placed, labels), cells, notes


def _check_draws(source: Any) -> None:
    if source is None or isinstance(source, Source):
        got = "None" if source is None else "a model that has not been fitted"
        raise DataError(f"This needs a fit, draws or a table, and got {got}.")
    is_list = isinstance(source, list | tuple)
    parts = source if is_list else list(source.values()) if isinstance(source, Mapping) else []
    if parts and isinstance(parts[0], Draws):
        raise DataError(_ONE_FIT)
    warn_if_list_of_quantities(source, 'name them, as in {"a": a, "b": b}')


def _moments(series: Array, tails: Sequence[float]) -> list[float]:
    if not len(series):
        return [np.nan] * 4
    sd = series.std(ddof=1) if len(series) > 1 else np.nan
    return [series.mean(), sd, *np.quantile(series, tails)]


def _sparkline(series: Array) -> str:
    series = steadied(series[np.isfinite(series)])
    if len(series) and not np.ptp(series):
        return BARS[-1]
    counts, _ = np.histogram(series, 10)
    heights = np.ceil(counts * len(BARS) / counts.max(initial=1)).astype(int)
    return "".join(BARS[max(height - 1, 0)] for height in heights)


def _as_frame(source: Any) -> pd.DataFrame:
    """Draws by name, with a column for each cell."""
    import pandas as pd

    layout, cells, _ = _as_cells(source)
    if len({len(each) for each in cells}) > 1:
        raise DataError("The arrays must have one number of draws.")
    return pd.DataFrame(dict(zip(layout.labels(), cells, strict=True)))


def coef(fit: Any) -> pd.Series:
    """The parameters' mode for `quap`, and otherwise their means, or those of draws by name."""
    import pandas as pd

    if not isinstance(fit, Draws):
        return _as_frame(fit).mean()
    warn_if_untrusted(fit)
    columns = fit.main_columns
    labels = [fit.layout.label(column) for column in columns]
    return pd.Series(fit.method.summarize(fit, columns, ()).mean, labels)


def vcov(fit: Any) -> pd.DataFrame:
    """The covariance of a fit's parameters, or of draws by name."""
    import pandas as pd

    if not isinstance(fit, Draws):
        return _as_frame(fit).cov()
    warn_if_untrusted(fit)
    labels = [fit.layout.label(column) for column in fit.main_columns]
    if fit.featured:
        return pd.DataFrame(np.concatenate(fit.values)[:, fit.main_columns], columns=labels).cov()
    return pd.DataFrame(fit.method.parameter_covariance(fit), labels, labels)
