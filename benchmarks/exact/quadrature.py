"""Posterior summaries by the midpoint rule on a grid of a few dimensions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import interpolate, optimize, stats

# An axis takes a widening factor and points in (-1, 1) to a parameter's values.
Axis = Callable[[float, np.ndarray], np.ndarray]
Summary = dict[str, float]
LEVELS = {"q05": 0.05, "q95": 0.95}


@dataclass
class Case:
    """A posterior whose parameters are each on an axis or integrated out.

    `density` takes an array for each axis. It returns the log density and, for integrated
    parameters, their SciPy distributions given the axes. An expression is the name of one of
    these, or of an axis, or is `log(axis)`.
    """

    data: dict[str, Any]
    axes: dict[str, Axis]
    density: Callable[..., tuple[np.ndarray, dict[str, Any]]]
    expressions: list[str]
    cells: int = 200


def real(centre: float, scale: float, reach: float) -> Axis:
    """Cover `centre` ± `reach`, most finely within `scale` of the centre."""
    return lambda widen, u: centre + scale * np.sinh(u * np.arcsinh(widen * reach / scale))


def positive(centre: float, reach: float, scale: float = 0.5) -> Axis:
    """Cover `log(centre)` ± `reach` on the log scale, as `real` does."""
    return lambda widen, u: np.exp(real(np.log(centre), scale, reach)(widen, u))


def between(low: float, high: float) -> Axis:
    """Cover the whole of a bounded support evenly."""
    return lambda widen, u: low + (high - low) * (u + 1) / 2


def regression(columns: list[Any], y: np.ndarray, noise: float, mean: float, sd: float) -> Any:
    """Integrate out normal(mean, sd) coefficients: the log evidence and their distributions.

    Each column has the observations on its last axis.
    """
    x = np.stack(np.broadcast_arrays(*columns), axis=-1) / noise
    residual = y / noise - mean * x.sum(-1)
    covariance = np.linalg.inv(x.swapaxes(-1, -2) @ x + np.eye(len(columns)) / sd**2)
    score = np.einsum("...nk,...n->...k", x, residual)
    shift = np.einsum("...jk,...k->...j", covariance, score)
    misfit = (residual**2).sum(-1) - (score * shift).sum(-1)
    coefficients = [
        stats.norm(mean + shift[..., k], np.sqrt(covariance[..., k, k]))
        for k in range(len(columns))
    ]
    return (np.linalg.slogdet(covariance)[1] - misfit) / 2, coefficients


def summarize(
    mass: np.ndarray, means: np.ndarray, variances: Any, cdf: Callable[[float], Any]
) -> Summary:
    """Summarise a mixture from its parts' moments and its distribution function."""
    mean = float((mass * means).sum())
    sd = float(np.sqrt((mass * (variances + (means - mean) ** 2)).sum()))
    # Cantelli's inequality puts both quantiles within 4.4 sd of the mean.
    quantiles = {
        name: optimize.brentq(lambda x, p: cdf(x) - p, mean - 5 * sd, mean + 5 * sd, (level,))
        for name, level in LEVELS.items()
    }
    return {"mean": mean, "sd": sd, **quantiles}


def summarize_axis(mass: np.ndarray, points: np.ndarray, edges: np.ndarray) -> Summary:
    cdf = interpolate.CubicSpline(edges, np.append(0, mass.cumsum()))
    return summarize(mass, points, 0, lambda x: cdf(np.clip(x, edges[0], edges[-1])))


def summarize_conditional(mass: np.ndarray, given: Any) -> Summary:
    return summarize(mass, given.mean(), given.var(), lambda x: (mass * given.cdf(x)).sum())


def integrate(case: Case, refine: int, widen: float) -> dict[str, Summary]:
    """Summarise the case's expressions, with `refine` times its cells along each axis."""
    edges = np.linspace(-1, 1, refine * case.cells + 1)
    middles = (edges[1:] + edges[:-1]) / 2
    axes = case.axes.values()
    log_density, conditionals = case.density(*np.ix_(*(axis(widen, middles) for axis in axes)))
    mass = np.exp(log_density - log_density.max())
    # The slope at a cell's middle, unlike its width, keeps the rule's fast convergence.
    for slope in np.ix_(*(a(widen, middles + 1e-6) - a(widen, middles - 1e-6) for a in axes)):
        mass *= slope
    mass /= mass.sum()

    found = {name: summarize_conditional(mass, given) for name, given in conditionals.items()}
    for index, (name, axis) in enumerate(case.axes.items()):
        margin = np.moveaxis(mass, index, 0).reshape(len(middles), -1).sum(1)
        points, bounds = axis(widen, middles), axis(widen, edges)
        if name in case.expressions:
            found[name] = summarize_axis(margin, points, bounds)
        if f"log({name})" in case.expressions:
            found[f"log({name})"] = summarize_axis(margin, np.log(points), np.log(bounds))
    return {name: found[name] for name in case.expressions}
