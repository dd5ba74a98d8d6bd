"""The draws that `link` and `sim` run on: a fit's own, or those that the user gives as `post`."""

from __future__ import annotations

from typing import Any

import numpy as np

from instan.checks.parameters import by_name, parameters_of
from instan.errors import DataError
from instan.files.labels import some
from instan.files.layout import Layout, side_by_side
from instan.files.sources import read_values
from instan.formulas.ulam.columns import numbers
from instan.formulas.ulam.translation import Formulas
from instan.results.draws import Draws, spread
from instan.results.quantities.selection import labels_of
from instan.runs.approximate.quadratic import Quadratic

Array = np.ndarray
ByName = dict[str, Array]

DRAWS = 1000


def own_draws(fit: Any, n: int | None, repeats: bool) -> tuple[ByName, int]:
    if not isinstance(fit, Draws):
        raise TypeError("A model has no draws. Fit it, or pass post=extract_prior(model).")
    if isinstance(fit.method, Quadratic):
        return by_name(fit.layout, fit.method.inside(n or DRAWS)[0]), n or DRAWS
    return parameters_of(fit, n if n and repeats else min(n or DRAWS, fit.num_draws))


def is_from(fit: Any, name: str, draws: Array) -> bool:
    """Whether each of these is a draw of the fit, to judge by a weighted sum of its cells."""
    if not isinstance(fit, Draws) or name not in fit or fit[name].shape[1:] != draws.shape[1:]:
        return False
    weights = np.random.default_rng(0).random(draws[0].size)
    own, given = (np.nan_to_num(x.reshape(len(x), -1)) @ weights for x in (fit[name], draws))
    # Sums may round differently, so each is matched to the next one up from just below it.
    own, slack = np.sort(own), 1e-9 * np.abs(own).max()
    nearest = own[np.searchsorted(own, given - slack).clip(max=len(own) - 1)]
    return bool((np.abs(nearest - given) <= slack).all())


def given_draws(model: Formulas, post: Any, n: int | None, repeats: bool) -> tuple[ByName, int]:
    values = post if isinstance(post, Draws) else read_values(post)
    titles = {model.names.get(title, title): title for title in values}
    draws, labels = {}, dict(labels_of(post))
    for each in model.plan.order:
        name, shape = each.name, tuple(size.value for size in each.shape)
        if name in titles:
            found = numbers(name, model.in_order(name, values[titles[name]]))
            is_one = not found.ndim or (each.role == "parameter" and found.shape == shape)
            draws[name] = found[None] if is_one else found
        elif cells := [x for x in titles if str(x).startswith(f"{name}[")]:
            # A frame of draws numbers its cells, and the series of `coef` labels them.
            prefers_numbers = name in labels or hasattr(type(post), "columns")
            cells, is_numbered = _in_cell_order(model, name, shape, cells, prefers_numbers)
            if not is_numbered:
                labels.pop(name, None)  # the cells' own names have put them in our order
            columns = np.column_stack([numbers(x, values[x]) for x in cells])
            draws[name] = columns.reshape(-1, *shape)
    draws = model.matched(draws, labels)
    counts = {len(x) for x in draws.values()}
    if len(counts) > 1 or 0 in counts:
        raise DataError("The arrays in post must have one number of draws, and not 0.")
    count = counts.pop() if counts else n or DRAWS
    rows = spread(count, n, repeats)
    return {name: x[rows] for name, x in draws.items()} if n else draws, len(rows)


def _in_cell_order(
    model: Formulas, name: str, shape: tuple[int, ...], given: list[str], numbered: bool
) -> tuple[list[str], bool]:
    """The names of a variable's cells, last index fastest, and whether they are numbered.

    `numbered` settles it where they could be either.
    """
    layout = Layout(side_by_side([(name, "", shape, float)]), model.axis_labels)
    for is_numbered in (numbered, not numbered):
        if set(cells := layout.labels(is_numbered)) == set(given):
            return cells, is_numbered
    raise DataError(f"post has {some(given)}, but the model has {some(layout.labels())}.")
