"""Statements about parameters, against a conjugate model."""

import functools

import numpy as np
import pytest
from scipy import stats

import instan
from instan.statistics.densities import density_at_zero

Y = np.array([0.9, -0.2, 1.4, 0.3, 0.6])
MEAN, SD = Y.sum() / (len(Y) + 1 / 4), (len(Y) + 1 / 4) ** -0.5  # of b_x


@functools.cache
def fit():
    code = """data { vector[5] y; }
    parameters { real b_x, x; vector[2] v; real<lower=0> sd_g__x; }
    model { b_x ~ normal(0, 2); y ~ normal(b_x, 1); x ~ normal(9, 1); v ~ normal(x - 9, 1);
            sd_g__x ~ exponential(1); }
    generated quantities { real twice = 2 * b_x; }"""
    return instan.Model(code=code).sample({"y": Y}, seed=1, iter_sampling=2500)


def test_an_inequality_has_its_odds_and_a_one_sided_interval():
    table, x = instan.hypothesis(fit(), ["x > 0", "exp(x) < 1 + v[1]^2"]), fit()["b_x"]
    assert list(table["Hypothesis"]) == ["(x) > 0", "(exp(x))-(1 + v[1]^2) < 0"]
    share = np.mean(x > 0)
    expected = [x.mean(), x.std(ddof=1), *np.quantile(x, [0.05, 0.95]), share / (1 - share), share]
    assert list(table.iloc[0, 1:7]) == pytest.approx(expected)
    np.testing.assert_allclose(table.draws[:, 1], np.exp(x) - 1 - fit()["v[1]"] ** 2)
    assert list(instan.hypothesis(fit(), ["x > -1", "x > 1"])["Star"]) == ["*", ""]


def test_names_are_sought_in_their_class_first():
    def estimate(*arguments, **options):
        return instan.hypothesis(fit(), *arguments, **options)["Estimate"].item()

    assert estimate("x > 0", None) == pytest.approx(fit()["x"].mean())
    assert estimate("x > 0", "sd", "g") == pytest.approx(fit()["sd_g__x"].mean())
    assert estimate("plogis(b_x) > 1e-1", robust=True) == pytest.approx(
        np.median(1 / (1 + np.exp(-fit()["b_x"]))) - 0.1
    )
    table = instan.hypothesis(fit(), {"rises": "v > x"})
    assert list(table["Hypothesis"]) == ["rises [1]", "rises [2]"]


@pytest.mark.parametrize(("text", "point"), [("x = 0", 0), ("twice = 1", 0.5), ("x == -0.3", -0.3)])
def test_an_equation_has_the_exact_bayes_factor(text, point):
    exact = stats.norm.pdf(point, MEAN, SD) / stats.norm.pdf(point, 0, 2)
    table = instan.hypothesis(fit(), text, seed=1)
    assert table["Evid.Ratio"].item() == pytest.approx(exact, rel=0.2)
    assert table["Post.Prob"].item() == pytest.approx(exact / (1 + exact), abs=0.05)


def test_what_the_data_do_not_touch_has_a_factor_of_one():
    table = instan.hypothesis(fit(), ["sd_g__x = 0", "v[1] = v[2]"], seed=1)
    assert list(table["Evid.Ratio"]) == pytest.approx([1, 1], rel=0.2)


def test_a_flat_prior_has_no_factor_and_spoils_no_other():
    code = """data { vector[5] y; } parameters { real a, b; }
    model { b ~ normal(0, 1); y ~ normal(a, 1); }"""
    table = instan.hypothesis(instan.Model(code=code).sample({"y": Y}, seed=1), ["a = 0", "b = 0"])
    assert np.isnan(table["Evid.Ratio"][1]) and "no prior to draw from for a" in table.notes[1]
    assert table["Evid.Ratio"][2] == pytest.approx(1, rel=0.25)


def test_the_rows_of_a_table_can_be_compared():
    data = {"y": Y, "x": [0, 1, 2, 3, 4]}
    line = instan.quap("y ~ dnorm(a + b * x, 1), c(a, b) ~ dnorm(0, 1)", data, seed=1)
    table = instan.hypothesis(instan.predictions(line), "b3 > b1")
    np.testing.assert_allclose(table.draws[:, 0], 2 * line["b"])


def test_a_density_holds_in_a_tail_and_at_a_bound():
    quantiles = (np.arange(4000) + 0.5) / 4000
    for family in (stats.norm(2.8), stats.t(4, 1), stats.gamma(3, -1)):
        assert density_at_zero(family.ppf(quantiles)) == pytest.approx(family.pdf(0), rel=0.06)
    half = stats.halfnorm.ppf(quantiles)
    assert density_at_zero(half, is_bound=True) == pytest.approx(stats.halfnorm.pdf(0), rel=0.02)
    assert density_at_zero(half + 50) == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x", "two sides"),
        ("0 < x < 1", "two sides"),
        ("x > ", "two sides"),
        ("twic > 0", "Did you mean twice"),
        ("1 > 0", "names no parameter"),
        ("x + > 0", "Cannot read"),
        ("log(x) > 0", "NaN"),
        ("__import__('os') > 0", "no os"),
    ],
)
def test_a_wrong_statement_says_what_is_wrong(text, message):
    with pytest.raises(instan.InstanError, match=message):
        instan.hypothesis(fit(), text)
