"""Scores on held-out data and on the future, against a conjugate model."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import instan

pytestmark = pytest.mark.filterwarnings("ignore:Do not trust", "ignore:.*cannot be trusted")

N = 40
RANDOM = np.random.default_rng(3)
X = RANDOM.normal(size=N)
Y = 2 * X + RANDOM.normal(size=N) + np.where(np.arange(N) < 28, 0, 5)  # the level shifts
CODE = """data { int N; vector[N] x, y; } parameters { real a, b; }
model { a ~ normal(0, 2); b ~ normal(0, %s); y ~ normal(a + b * x, 1); }"""


@functools.cache
def fit(scale=2, rows=N):
    return instan.Model(code=CODE % scale).sample({"x": X[:rows], "y": Y[:rows]}, seed=1)


def evidence(rows):
    """The log density of some observations, with the parameters integrated out."""
    x, y = X[rows], Y[rows]
    return stats.multivariate_normal.logpdf(y, cov=4 + 4 * np.outer(x, x) + np.eye(len(x)))


def test_held_out_rows_have_their_predictive_density():
    train, test = fit(rows=20), {"x": X[20:28], "y": Y[20:28]}
    table = instan.holdout(train, test, pointwise=True)
    means = train["a"][:, None] + train["b"][:, None] * test["x"]
    own = logsumexp(stats.norm.logpdf(test["y"], means), axis=0) - np.log(train.num_draws)
    np.testing.assert_allclose(table["lppd"], own)
    exact = [evidence([*range(20), k]) - evidence(range(20)) for k in range(20, 28)]
    np.testing.assert_allclose(own, exact, atol=0.1)
    assert instan.holdout(train, test)["holdout"].item() == pytest.approx(-2 * own.sum())


def test_fits_are_compared_on_held_out_rows():
    fits, test = {"flat": fit(0.01, 20), "line": fit(rows=20)}, {"x": X[20:28], "y": Y[20:28]}
    table = instan.compare(fits, func="holdout", data=test)
    assert list(table.index) == ["line", "flat"]
    scores = [instan.holdout(each, test, True)["holdout"] for each in fits.values()]
    assert table["dSE"]["flat"] == pytest.approx((scores[0] - scores[1]).std() * 8**0.5)


def test_a_series_is_scored_from_its_second_value():
    code = """data { int N; vector[N] y; } parameters { real r; }
    model { y[2:] ~ normal(r * y[:N - 1], 1); }"""
    found = instan.Model(code=code).sample({"y": Y[:20]}, seed=1, iter_sampling=200)
    assert list(instan.holdout(found, {"y": Y[19:22]}, True)["observation"]) == ["y[2]", "y[3]"]
    assert list(instan.lfo(found, 17, pointwise=True)["observation"]) == ["y[19]", "y[20]"]


@pytest.mark.parametrize("ahead", [1, 3])
def test_the_future_is_predicted_from_the_past_alone(ahead):
    table = instan.lfo(fit(), 5, ahead, pointwise=True, seed=1)
    exact = [evidence(range(t + ahead)) - evidence(range(t)) for t in range(5, N - ahead + 1)]
    errors = np.abs(table["lppd"] - exact)
    assert np.median(errors) < 0.1 and errors.sum() < 0.03 * np.abs(exact).sum()
    assert 2 <= (table["repair"] == "refit").sum() < 15
    assert table["k"].max() <= 0.7 and table["observation"][1] == "y[6]"


def test_observations_of_one_time_are_predicted_together():
    days = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(N) % 4 * -1, "D"))
    table = instan.lfo(fit(), 2, time=days, exact=True, pointwise=True, seed=1)
    known = [np.flatnonzero(np.arange(N) % 4 >= k) for k in (2, 1, 0)]
    np.testing.assert_allclose(table["lppd"], np.diff([evidence(x) for x in known]), rtol=0.05)
    assert list(table["observation"]) == ["2019-12-31", "2020-01-01"]
    assert set(table["repair"]) == {"refit"}


def test_fits_are_compared_on_the_future():
    table = instan.compare({"flat": fit(0.01), "line": fit()}, func="lfo", first=15, seed=1)
    assert list(table.index) == ["line", "flat"] and table.notes[0].startswith("25 forecasts")
    assert table["LFO"]["line"] == instan.lfo(fit(), 15, seed=1)["LFO"].item()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: instan.holdout(fit(), {"x": X[:3]}), "lack y"),
        (lambda: instan.holdout(fit(), {"x": X[::-1]}), "lack y"),
        (lambda: instan.compare(fit(), fit(0.01), func="holdout"), "data=test"),
        (lambda: instan.lfo(fit(), N), "nothing to predict"),
        (lambda: instan.lfo(fit(), time="day"), "no day"),
        (lambda: instan.lfo(fit(), time=["a"] * N), "numbers or dates"),
        (lambda: instan.lfo(fit(), time=[1, 2]), "40 observations, but 2 times"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(call, message):
    with pytest.raises(instan.InstanError, match=message):
        call()


def test_an_outcome_and_its_censoring_bounds_are_one_series():
    code = """data { int N; vector[N] y, U; array[N] int c; } parameters { real m; }
    model { m ~ normal(0, 5);
      for (n in 1:N) if (c[n]) target += normal_lccdf(%s | m, 1); else y[n] ~ normal(m, 1); }"""
    y = np.linspace(-1, 1, 8)
    data = {"y": y, "U": y, "c": np.arange(8) % 2}
    fit, fixed = (instan.Model(code=code % x).sample(data, seed=1) for x in ("U[n]", "2"))
    found, timed = (instan.lfo(fit, of="y", time=x, seed=1) for x in (None, np.arange(8)))
    assert np.array_equal(found, timed)
    with pytest.raises(instan.CheckError, match="in order. Pass a number or date"):
        instan.lfo(fixed, of="y")
