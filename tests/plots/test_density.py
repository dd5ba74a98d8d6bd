import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from instan.views.plots import density


def test_the_curve_is_a_gaussian_kernel_with_the_books_bandwidth():
    draws = np.random.default_rng(0).gamma(5, size=3000)
    width = 0.5 * 0.9 * min(draws.std(), stats.iqr(draws) / 1.34) * 3000**-0.2
    x, y = density.curve(draws, (2, 10), adj=0.5)
    assert y == pytest.approx(stats.norm.pdf(x[:, None], draws, width).mean(axis=1), abs=2e-3)


@pytest.mark.parametrize("exact", [stats.expon(), stats.cauchy(), stats.uniform()])
def test_bounds_and_long_tails_leave_the_height_right(exact):
    x, y = density.curve(exact.ppf(np.arange(1, 20_000) / 20_000))
    assert y == pytest.approx(exact.pdf(x), abs=0.1 * y.max())
    assert np.ptp(x) < 60


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.floats(-1e100, 1e100, width=64) | st.sampled_from([np.nan, np.inf, 0, 1])))
def test_no_curve_holds_more_than_all_the_draws(values):
    x, y = density.curve(np.array(values))
    assert (y >= 0).all()
    assert np.trapezoid(y, x) <= 1.01
