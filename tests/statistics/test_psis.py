import numpy as np
import pytest
from arviz_stats.base import array_stats as arviz

from instan.statistics.psis import reliable_below, smooth, tail_shapes


@pytest.mark.parametrize(("draws", "r_eff"), [(4000, 1), (1000, 0.4), (100, 1)])
def test_smoothing_matches_arviz(draws, r_eff):
    ratios = np.random.default_rng(1).normal(size=(2, 3, draws)) * [[0.1], [1], [4]]
    # ArviZ takes log likelihoods, whose negatives are the ratios.
    for ours, theirs in zip(smooth(ratios, r_eff), arviz.psislw(-ratios, r_eff), strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-8, 1e-10)


def test_tail_shapes_match_arviz():
    draws = np.random.default_rng(2).standard_t(2, 4000)
    theirs = [arviz._pareto_khat(draws, 1, tail)[1] for tail in ("left", "right")]
    np.testing.assert_allclose(tail_shapes(draws), theirs, 1e-8)


def test_the_shape_of_a_pareto_tail_is_recovered():
    draws = np.random.default_rng(3).pareto(1 / 0.8, (200, 4000))
    assert tail_shapes(draws)[1].mean() == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize("ratios", [np.zeros(500), np.arange(10.0), np.zeros(1)])
def test_a_tail_that_cannot_be_fitted_is_left_alone(ratios):
    weights, k = smooth(ratios)
    assert k == np.inf
    np.testing.assert_allclose(np.exp(weights), np.exp(ratios) / np.exp(ratios).sum())


def test_impossible_draws_get_no_weight():
    ratios = np.random.default_rng(4).normal(size=1000)
    ratios[:100] = -np.inf
    weights, k = smooth(ratios)
    assert np.exp(weights[100:]).sum() == pytest.approx(1) and k < 1


def test_fewer_draws_need_a_lighter_tail():
    assert (reliable_below(100), reliable_below(4000)) == (0.5, 0.7)
