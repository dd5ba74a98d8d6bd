"""Diagnostics and scores of plain arrays. The numbers are those of R's posterior and loo."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import instan
from instan import CheckError, DataError, InstanWarning

RANDOM = np.random.default_rng(5)
CHAINS = RANDOM.normal(size=(4, 500))
for step in range(1, 500):
    CHAINS[:, step] += 0.6 * CHAINS[:, step - 1]
CHAINS[0] += 0.3
Y = np.array([-1, 0, 0.4, 1, 3.5])
LOG_LIK = stats.norm.logpdf(Y, RANDOM.normal(Y.mean(), 5**-0.5, (2000, 1)))
SHUFFLED = pd.DataFrame({"mu": CHAINS.T.ravel(), ".chain": np.tile([1, 2, 3, 4], 500)})


@pytest.mark.parametrize(
    ("x", "layout"),
    [
        (CHAINS, {"chain_axis": 0}),
        (CHAINS.tolist(), {"chain_axis": 0}),
        (CHAINS.T, {"chain_axis": 1}),
        (CHAINS.ravel(), {"chains": 4}),
        ({"mu": CHAINS}, {"chain_axis": 0}),
        (SHUFFLED, {}),
    ],
)
def test_the_diagnostics_of_an_array_in_any_layout(x, layout):
    functions = instan.rhat, instan.ess_bulk, instan.ess_tail, instan.mcse_mean
    found = [*(f(x, **layout) for f in functions), instan.mcse_quantile(x, 0.05, **layout)]
    assert_allclose(found, [1.00605402, 497.370807, 832.159843, 0.05561682, 0.14438569], 1e-6)


def test_several_quantities_keep_their_names():
    both = {"a": CHAINS, "b": np.dstack([CHAINS + [[5], [0], [0], [0]], 0 * CHAINS])}
    found = instan.rhat(both, chain_axis=0)
    assert list(found.index) == ["a", "b[1]", "b[2]"]
    assert found["a"] < 1.01 and found["b[1]"] > 1.4 and np.isnan(found["b[2]"])
    fit = instan.as_draws(both, chain_axis=0)
    assert "r_hat" in fit.verdict.kinds and fit["b"].shape == (2000, 2)


def test_bare_draws_can_be_saved(tmp_path):
    instan.as_draws(SHUFFLED).save(tmp_path / "own.fit")
    assert_allclose(instan.load(tmp_path / "own.fit")["mu"], CHAINS.ravel())


@pytest.mark.parametrize(
    ("x", "layout", "message"),
    [
        (CHAINS, {}, r"shape \(4, 500\): say where its chains are"),
        (CHAINS[0], {"chains": 3}, "500 draws, which are not 3 equal chains"),
        (CHAINS[0], {}, "R-hat compares chains, and there is one"),
        (CHAINS[:, :3], {"chain_axis": 0}, "needs 4 draws or more"),
        (SHUFFLED[1:], {}, r"The chains have \[499, 500, 500, 500\] draws"),
        ({"a": CHAINS[0], "b": CHAINS[0, 1:]}, {}, "a has 1 of 500 and b has 1 of 499"),
        ([], {}, "There are no draws"),
    ],
)
def test_a_layout_is_never_guessed(x, layout, message):
    with pytest.raises((DataError, CheckError), match=message):
        instan.rhat(x, **layout)


def test_a_table_shows_the_error_of_each_quantile():
    table = instan.as_draws(CHAINS, chain_axis=0).summary(mcse=True)
    assert table.loc["x", "MCSE_q5"] == pytest.approx(0.14438569)
    assert table.shown().loc["x", "MCSE_q5"] == "0.1"
    # For independent draws the error of a median is 1 / (2 f sqrt(S)).
    table = instan.as_draws(RANDOM.normal(size=40_000)).summary([50], mcse=True)
    assert table.loc["x", "MCSE_q50"] == pytest.approx(1 / (2 * 0.3989 * 200), rel=0.25)


def test_the_scores_of_a_matrix():
    loo, waic = instan.loo(LOG_LIK), instan.waic(LOG_LIK)
    assert list(loo.index) == ["elpd_loo", "p_loo", "looic"]
    assert_allclose(loo, [[-12.3155, 4.3580], [2.5376, 1.4882], [24.6310, 8.7161]], 1e-3)
    assert_allclose(waic, [[-12.2375, 4.3095], [2.4596, 1.4396], [24.4751, 8.6190]], 1e-3)
    assert "Pareto k: 5 up to 0.7, 0 from there to 1, 0 above 1." in loo.notes
    assert instan.PSIS(LOG_LIK).PSIS.item() == pytest.approx(24.631, abs=1e-3)
    # Without an observation, the others predict it as a normal with variance 1 + 1/4.
    exact = stats.norm.logpdf(Y, (Y.sum() - Y) / 4, 1.25**0.5)
    assert_allclose(instan.loo(LOG_LIK, pointwise=True).elpd_loo, exact, 0.03)
    with pytest.raises(CheckError, match=r"shape \(5, 2000\). Transpose it"):
        instan.loo(LOG_LIK.T)


def test_differences_on_the_scale_of_elpd():
    sharp, plain = 1.1 * LOG_LIK, LOG_LIK
    table = instan.loo_compare(sharp, plain)
    assert list(table.index) == ["plain", "sharp"] and "Larger is better" in table.notes[0]
    assert_allclose(table[["elpd_diff", "se_diff"]], [[0, 0], [-1.4, 0.6]], atol=0.05)
    assert_allclose(table.iloc[0][["elpd_loo", "se_elpd_loo", "p_loo"]], [-12.32, 4.36, 2.54], 2e-3)


def test_smoothed_weights():
    found = instan.psis(-LOG_LIK)
    assert_allclose(found.k, [0.363, 0.239, 0.199, 0.263, 0.584], atol=0.015)
    assert_allclose(found.ess, [662.95, 1516.0, 1820.8, 1896.8, 182.74], 0.01)
    assert_allclose(found.weights.sum(axis=0), 1)
    assert instan.psis(np.zeros(100)).ess == pytest.approx(100)
    with pytest.warns(InstanWarning, match="the weights are unreliable"):
        instan.psis(4 * CHAINS.ravel() ** 2)
    with pytest.raises(DataError, match="none NaN"):
        instan.psis([0, np.nan, 1])
