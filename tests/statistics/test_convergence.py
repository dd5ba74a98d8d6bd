import warnings

import numpy as np
import pytest
from arviz_stats.base import array_stats as arviz
from hypothesis import given, settings
from hypothesis import strategies as st

from instan.statistics.convergence import energy_fraction, summarize


def autoregressive(rng, shape, rho):
    draws = rng.normal(size=shape)
    for t in range(1, shape[1]):
        draws[:, t] = rho * draws[:, t - 1] + np.sqrt(1 - rho**2) * draws[:, t]
    return draws


def assert_matches_arviz(draws):
    ours = summarize(draws)
    series = draws.transpose(2, 0, 1)
    with warnings.catch_warnings(action="ignore"):
        theirs = {
            "r_hat": arviz.rhat(series),
            "ess_bulk": arviz.ess(series, method="bulk"),
            "ess_tail": arviz.ess(series, method="tail", prob=0.05),
            "mcse": arviz.mcse(series, method="mean"),
            "mean": series.mean(axis=(1, 2)),
            "sd": series.std(axis=(1, 2), ddof=1),
            "quantiles": np.quantile(series, [0.05, 0.5, 0.95], axis=(1, 2)),
        }
    for name, expected in theirs.items():
        np.testing.assert_allclose(getattr(ours, name), expected, 1e-8, 1e-12, err_msg=name)


@pytest.mark.parametrize("shape", [(4, 1000), (2, 333), (1, 200), (3, 25), (4, 9), (2, 4), (4, 3)])
def test_chains_of_every_kind_match_arviz(shape):
    rng = np.random.default_rng(1)
    rho = np.tile([-0.9, -0.3, 0, 0.5, 0.9, 0.995], 4)
    draws = autoregressive(rng, (*shape, len(rho)), rho)
    draws[:, :, 6:12] = np.exp(3 * draws[:, :, 6:12])
    draws[0, :, 12:15] += 2
    draws[0, :, 15:18] *= 4
    draws[:, :, 18:] = np.round(3 * draws[:, :, 18:])
    assert_matches_arviz(draws)


def test_degenerate_draws_match_arviz():
    draws = np.random.default_rng(2).normal(size=(4, 100, 6))
    draws[:, :, 0] = 2.5
    draws[1, 7, 1] = np.nan
    draws[2, 9, 2] = np.inf
    draws[:, :, 3] = draws[:, :, 3] > 2
    draws[0, :, 4] = 0.25
    draws[:, :, 5] = np.nan
    assert_matches_arviz(draws)
    assert summarize(draws).constant.tolist() == [True] + [False] * 5


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(2, 5), st.integers(8, 120), st.floats(-0.95, 0.99), st.integers(0, 2**32))
def test_sticky_chains_match_arviz(chains, length, rho, seed):
    rng = np.random.default_rng(seed)
    draws = autoregressive(rng, (chains, length, 2), rho)
    moved = np.where(rng.random(length) < 0.7, np.arange(length), 0)
    assert_matches_arviz(draws[:, np.maximum.accumulate(moved)])


def test_chains_stuck_at_different_values_fail():
    stuck = np.repeat([0.1, 0.7, 0.3, 0.9], 100).reshape(4, 100, 1)
    summary = summarize(stuck)
    assert summary.r_hat[0] > 100 and summary.ess_bulk[0] < 10 and not summary.constant[0]


def test_ess_of_an_autoregression_has_its_closed_form():
    draws = autoregressive(np.random.default_rng(3), (4, 2000, 50), 0.5)
    assert summarize(draws).ess_bulk.mean() == pytest.approx(8000 / 3, rel=0.06)


@pytest.mark.parametrize("shape", [(4, 0, 2), (4, 1, 2), (1, 1, 2), (4, 10, 0)])
def test_too_few_draws_give_no_diagnostics(shape):
    summary = summarize(np.ones(shape))
    assert summary.r_hat.shape == shape[2:] and np.isnan(summary.ess).all()


def test_energy_fraction_of_an_autoregression():
    energy = autoregressive(np.random.default_rng(4), (2, 20000), 0.9)
    assert energy_fraction(energy) == pytest.approx([0.2, 0.2], rel=0.2)
