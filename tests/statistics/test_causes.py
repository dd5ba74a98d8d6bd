import numpy as np
import pytest

from instan.statistics import causes
from instan.statistics.convergence import summarize

SHAPE = (4, 1000)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_only_tails_without_a_mean_are_called_heavy(rng):
    normal = rng.normal(size=SHAPE)
    columns = [
        rng.standard_t(0.8, SHAPE),
        normal,
        np.exp(normal),
        rng.standard_t(3, SHAPE),
        rng.poisson(0.02, SHAPE),
        1 / (1 + np.exp(15 - 5 * normal)),
    ]
    draws = np.dstack(columns)
    assert list(causes.heavy_tails(draws, summarize(draws))) == [0]


def test_a_collinear_pair_is_found_with_the_sum_that_is_known(rng):
    draws = rng.normal(size=(*SHAPE, 6))
    draws[:, :, 4] = -0.5 * draws[:, :, 1] + 0.01 * draws[:, :, 4]
    draws[:, :, 3] = draws[:, :, 2]
    draws[0, 0, [0, 5]] = 1e4
    (pair,) = causes.collinear_pairs(draws, np.arange(6), np.arange(6), 0.995)
    assert pair == pytest.approx((1, 4, -1, 2), abs=0.02)


def test_chains_are_grouped_by_mode(rng):
    draws = rng.normal(size=(*SHAPE, 3))
    draws[[0, 2], :, 1] += 20
    assert causes.separate_modes(draws, summarize(draws).r_hat) == (1, [[0, 2], [1, 3]])


def test_chains_that_crawl_apart_have_found_no_mode(rng):
    draws = rng.normal(size=(*SHAPE, 1)).cumsum(axis=1) + 1000 * np.arange(4)[:, None, None]
    assert causes.separate_modes(draws, summarize(draws).r_hat) is None


@pytest.mark.parametrize(("power", "expected"), [(1, [2]), (0, [])])
def test_a_funnel_is_traced_to_its_scale(rng, power, expected):
    draws = rng.normal(size=(*SHAPE, 10))
    draws[:, :, 1] = np.exp(draws[:, :, 1])
    draws[:, :, 2:] = draws[:, :, :1] + draws[:, :, 1:2] ** power * draws[:, :, 2:]
    scale, groups = causes.funnel(draws, [0, 1], [range(1), range(1, 2), range(2, 10)])
    assert groups == expected and (scale == 1 or not groups)


def sum_model(prior_precision):
    """Only q[0] + 2 q[2] meets the data."""
    weights = np.array([1.0, 0, 2])
    precision = np.outer(weights, weights) + np.diag([prior_precision, 1, prior_precision])
    return lambda q: (-0.5 * q @ precision @ q, -precision @ q)


@pytest.mark.parametrize(("prior_precision", "count"), [(0, 1), (1e-8, 0)])
def test_a_flat_ridge_is_told_from_a_long_one(rng, prior_precision, count):
    draws = rng.normal(size=(*SHAPE, 3))
    draws += rng.normal(size=(*SHAPE, 1)).cumsum(axis=1) * [2, 0, -1]
    found = list(causes.escapes(draws, sum_model(prior_precision), lambda q: q))
    assert len(found) == count
    for escape in found:
        assert escape.both_ways
        assert escape.direction / escape.direction[0] == pytest.approx([1, 0, -0.5])


def test_a_flat_density_between_walls_is_proper(rng):
    def density(q):
        return (0.0 if 0 < q[0] < 1 else -np.inf), np.zeros(1)

    assert not list(causes.escapes(rng.random((*SHAPE, 1)), density, lambda q: q))


@pytest.mark.parametrize("size", [1e4, 1e200])
def test_coefficients_that_separate_the_outcomes_escape_together(rng, size):
    signed = np.array([[-1, -2, 0], [-1, -3, 0], [1, 4, 0], [1, 5, 0]])

    def density(q):
        misfit = np.logaddexp(0, -signed @ q)
        return -misfit.sum() - q[2] ** 2 / 2, -np.expm1(-misfit) @ signed - [0, 0, q[2]]

    slope = size * (1 + rng.random(SHAPE))
    draws = np.dstack([-slope * rng.uniform(3, 4, SHAPE), slope, rng.normal(size=SHAPE)])
    (escape,) = causes.escapes(draws, density, lambda q: q)
    assert np.sign(escape.direction).tolist() == [-1, 1, 0] and not escape.both_ways


def test_a_chain_stuck_in_the_neck_does_not_draw_others_into_the_funnel():
    draws = np.random.default_rng(0).normal(size=(4, 1000, 8))
    draws[:, :, 2:] *= np.exp(2 * draws[:, :, [1]])
    draws[0, 200:] = [0, -4, *np.linspace(-1e-4, 1e-4, 6)]
    assert causes.funnel(draws, [0, 1], [range(1), range(1, 2), range(2, 8)]) == (1, [2])
