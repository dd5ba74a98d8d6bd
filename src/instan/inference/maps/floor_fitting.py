"""Fitting the floor map of `element_map`, by a search over its two coefficients."""

from math import inf

import numpy as np

from instan.compiler.backend import Workspace, native
from instan.compiler.ir.maths import exp, log
from instan.compiler.ir.subset import Array, Floats, Floats2, lanes, routine
from instan.inference.maps.element_map import floored

# What a fit tries: log b less the median q, and a.
_SHIFTS = tuple(np.arange(-2.0, 1.6, 0.5).tolist())
_PULLS = (0.01, 0.03, 0.06, 0.125, 0.25, 0.5, 1.0)
_GRID = np.array([(shift, pull) for shift in _SHIFTS for pull in _PULLS])
_NEWTON_STEPS = 6
# The lower tail has a curvature of 2 a, which few draws may show. It is kept within this multiple
# of the bulk's.
_STIFFEST = 4.0


def _undone(y: float, a: float) -> float:
    """The u at which q - log b is y. Newton's method rises to log s from below."""
    w = max(y, -0.5 * log(max(-y / a, 1.0)))
    for _ in (0,) * _NEWTON_STEPS:
        pull = a * exp(-2.0 * w)
        w += (y - w + pull) / (1.0 + 2.0 * pull)
    s = exp(w)
    return s - 1.0 / s


@routine("out")
def _try(x: Floats, g: Floats, shift: float, a: float, out: Floats2) -> float:
    """Put u and its gradient in `out`, and return their misfit."""
    n, sum_u, sum_g, square_u, square_g = float(len(x)), 0.0, 0.0, 0.0, 0.0
    for i in lanes(len(x)):
        u = _undone(x[i] - shift, a)
        _, slope, _, bend = floored(u, a)
        pulled = g[i] * slope + bend
        out[0, i], out[1, i] = u, pulled
        sum_u += u
        sum_g += pulled
        square_u += u * u
        square_g += pulled * pulled
    variance = square_u / n - (sum_u / n) ** 2
    return variance * (square_g / n - (sum_g / n) ** 2) if 2.0 * a * variance < _STIFFEST else inf


@routine("out")
def _best(x: Floats, g: Floats, grid: Floats2, out: Floats2) -> int:
    best, least = 0, inf
    for k in range(len(grid)):
        misfit = _try(x, g, grid[k, 0], grid[k, 1], out)
        if misfit < least:
            best, least = k, misfit
    _try(x, g, grid[best, 0], grid[best, 1], out)
    return best


def fit(x: Array, g: Array) -> tuple[Array, Array, Array, Array]:
    """For columns of q less its median, and their gradients: u, its gradient, the shift and a."""
    out, code, workspace = np.empty((x.shape[1], 2, len(x))), native(_best), Workspace()
    columns = zip(x.T.copy(), g.T.copy(), out, strict=True)
    chosen = [code(workspace, values, slopes, _GRID, rows) for values, slopes, rows in columns]
    return out[:, 0].T, out[:, 1].T, _GRID[chosen, 0], _GRID[chosen, 1]
