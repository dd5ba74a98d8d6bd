"""The density of some draws at one point."""

import numpy as np


def density_at_zero(draws: np.ndarray, is_bound: bool = False) -> float:
    """By a local fit of a parabola to the log density (Loader, 1996), which is exact for a normal.

    So it allows a wide kernel, and holds further into a tail than a kernel estimate does. Where
    zero is a bound of the draws, they are reflected in it.
    """
    x = np.concatenate([draws, -draws]) if is_bound else draws
    quartiles = np.quantile(draws, [0.25, 0.75])
    width = 1.5 * (min(draws.std(), np.ptp(quartiles) / 1.34) or draws.std()) * len(draws) ** -0.2
    if not width > 0:
        return 0.0 if draws[0] else np.inf
    weights = np.exp(-0.5 * (x / width) ** 2)
    # With hardly a draw near, the fit would rest on one or two.
    if not weights.any() or (weights / weights.max()).sum() < 2:
        return float(weights.sum() / (len(draws) * width * np.sqrt(2 * np.pi)))
    mean = np.average(x, weights=weights)
    variance = np.average((x - mean) ** 2, weights=weights)
    height = np.exp(-0.5 * mean**2 / variance) / np.sqrt(2 * np.pi * variance)
    return float(weights.sum() / len(draws) * height)
