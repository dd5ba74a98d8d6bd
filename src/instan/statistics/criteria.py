"""Estimates of how well a model predicts each observation, from log likelihoods.

These have shape (observations, draws). An elpd is the expected log density of a new observation.
"""

import numpy as np

from instan.statistics.psis import smooth_tail, tail_length

Array = np.ndarray


def log_mean_exp(values: Array) -> Array:
    top = np.nan_to_num(values.max(axis=-1, keepdims=True), posinf=0, neginf=0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - top).mean(axis=-1)) + top[..., 0]


def leave_one_out(log_lik: Array, r_eff: float = 1.0) -> tuple[Array, Array]:
    """Each observation's elpd by Pareto-smoothed importance sampling, and its k."""
    draws = log_lik.shape[-1]
    length = tail_length(draws, r_eff)
    with np.errstate(all="ignore"):
        # The least likely draws weigh most, and only they need to be in order.
        ordered = np.partition(log_lik, length)
        lowest = np.sort(ordered[:, : length + 1])[:, ::-1]
        least = lowest[:, -1:]
        tail, k = smooth_tail(least - lowest)
        total = np.exp(least - ordered[:, length:]).sum(axis=1) + np.exp(tail).sum(axis=1)
        # Outside the tail, a draw's weight times its likelihood is the same for all.
        weighted = draws - length + np.exp(tail + lowest[:, 1:] - least).sum(axis=1)
        elpd = least[:, 0] + np.log(weighted / total)
    # A likelihood that no draw changes has no tail, and needs no weights.
    return elpd, np.where(np.isinf(k) & (np.ptp(log_lik, axis=1) < 1e-12), 0, k)


def stacking_weights(elpd: Array) -> Array:
    """The mixture of models that predicts best, from elpds of shape (models, observations)."""
    from scipy.optimize import minimize

    densities, models = np.exp(elpd - elpd.max(axis=0)), len(elpd)

    def loss(weights: Array) -> tuple[float, Array]:
        # The last term holds the sum of the weights at 1, so that only bounds are needed.
        mixed = weights @ densities + 1e-300
        return weights.sum() - np.log(mixed).mean(), 1 - (densities / mixed).mean(axis=1)

    start, bounds = np.full(models, 1 / models), [(1e-12, 1)] * models
    found = minimize(loss, start, jac=True, bounds=bounds, tol=1e-14).x
    return found / found.sum()
