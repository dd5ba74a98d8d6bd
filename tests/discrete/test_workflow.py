"""Scores, tests, effects and further quantities of fits with discrete parameters."""

import numpy as np
import pytest
from scipy import special, stats

import instan

Y = np.random.default_rng(1).normal(size=12)
LEAST = np.arange(12) % 2 - 1


def mixture(bounds, body, **data):
    code = f"""data {{ vector[12] y; array[12] int least, g; }}
    parameters {{ real m; array[12] int<{bounds}> z; }}
    model {{ m ~ normal(0, 1); for (n in 1:12) {body} }}"""
    data = {"y": Y, "least": LEAST, "g": np.arange(12) + 1} | data
    return instan.Model(code=code).sample(data, seed=1, iter_sampling=250)


def densities(fit):
    """For z of -1, 0 and 1."""
    return stats.norm.pdf(Y[:, None], fit["m"][:, None, None] + [-2, 0, 2])


@pytest.mark.parametrize(
    ("bounds", "body", "prior"),
    [
        ("lower=-1, upper=1", "y[n] ~ normal(m + 2 * z[n], 1);", np.ones(3) / 3),
        (
            "lower=least, upper=1",
            "y[n] ~ normal(m + 2 * z[n], 1);",
            np.tile([[1 / 3] * 3, [0, 0.5, 0.5]], (6, 1)),
        ),
        (
            "lower=-1, upper=1",
            "target += log((z[n] + 2) / 6.0 * exp(normal_lpdf(y[n] | m + 2 * z[n], 1)));",
            np.array([1, 2, 3]) / 6,
        ),
    ],
)
def test_the_likelihood_has_the_constant_of_an_unwritten_prior_only(bounds, body, prior):
    fit = mixture(bounds, body)
    np.testing.assert_allclose(fit.log_lik(), np.log((densities(fit) * prior).sum(axis=2)))


def test_cells_without_data_are_no_observations():
    groups = np.arange(12) % 3
    fit = mixture("lower=-1, upper=1", "y[n] ~ normal(m + 2 * z[g[n]], 1);", g=groups + 1)
    each = [densities(fit)[:, groups == k].prod(axis=1).mean(axis=1) for k in range(3)]
    np.testing.assert_allclose(fit.log_lik(), np.log(each).T)


def test_imputed_rows_keep_their_places_in_folds():
    formula = "y ~ dnorm(b * x, 1), x ~ dbern(0.5), b ~ dnorm(0, 1)"
    fit = instan.ulam(formula, {"y": Y, "x": [np.nan, 1, 0] * 4}, seed=1)
    table = instan.kfold(fit, groups=np.arange(12) // 6, pointwise=True, seed=1)
    assert list(table.observation) == [f"y[{n}]" for n in range(1, 13)]
    assert table.fold.iloc[:6].nunique() == table.fold.iloc[6:].nunique() == 1


def test_labels_for_rows_are_refused_where_the_rows_are_not_known():
    body = "y[n] ~ normal(m + (g[n] ? z[g[n]] : 0), 1);"
    fit = mixture("lower=0, upper=1", body, g=[3, 0, 1, 0, 2, 0] + [0] * 6)
    with pytest.raises(instan.CheckError, match="cannot be matched to their rows"):
        instan.kfold(fit, groups=np.arange(12) // 6)


SWITCH = "parameters { real m; int<lower=0, upper=1> z; }"


@pytest.fixture(scope="module")
def switch():
    model = "model { m ~ normal(0, 1); z ~ bernoulli(0.2); y ~ normal(m + z, 1); }"
    return instan.Model(code=f"data {{ real y; }} {SWITCH} {model}").sample({"y": 2}, seed=1)


def test_the_bayes_factor_of_a_value_is_a_ratio_of_odds(switch):
    exact = np.exp(np.diff(stats.norm.logpdf(2, [0, 1], np.sqrt(2))))[0]
    found = instan.hypothesis(switch, ["z = 1", "z = 0", "z * m = 0"], seed=1)["Evid.Ratio"]
    np.testing.assert_allclose(found, [exact, 1 / exact, 1 / exact], rtol=0.2)


def test_further_quantities_read_the_fits_own_discrete_draws(switch):
    code = SWITCH + "generated quantities { real s = m + z; }"
    np.testing.assert_allclose(
        instan.Model(code=code).generate_quantities({}, switch)["s"], switch["m"] + switch["z"]
    )
    code = "parameters { int<lower=0, upper=1> z; } generated quantities { int w = 3 * z; }"
    np.testing.assert_array_equal(
        instan.Model(code=code).generate_quantities({}, switch)["w"], 3 * switch["z"]
    )


def test_a_predictor_of_occupancy_has_comparisons_and_no_slopes():
    code = """data { int S; array[S] int y; vector[S] x; }
    parameters { real b; array[S] int<lower=0, upper=1> z; }
    model { b ~ normal(1, 0.3); z ~ bernoulli_logit(b * x);
      for (i in 1:S) y[i] ~ bernoulli(z[i] * 0.5); }"""
    fit = instan.Model(code=code).sample({"x": Y, "y": (Y > 0.5) * 1}, seed=1)
    found = instan.comparisons(fit, {"x": [0, 2]}, by=True, seed=1).draws.mean()
    assert found == pytest.approx((special.expit(2 * fit["b"]).mean() - 0.5) / 2, abs=0.015)
    with pytest.raises(instan.CheckError, match="acts through a discrete parameter"):
        instan.slopes(fit, "x")


@pytest.mark.parametrize(
    ("most", "cut", "is_flagged"), [(12, "", 1), (12, "T[, most]", 0), (60, "", 0)]
)
def test_a_count_that_presses_on_its_bound_is_flagged(most, cut, is_flagged):
    code = f"""data {{ int most; }}
    parameters {{ real<lower=0, upper=1> p; int<lower=0, upper=most> n; }}
    model {{ n ~ poisson(15) {cut}; 6 ~ binomial(n, p); }}"""
    fit = instan.Model(code=code).sample({"most": most}, seed=1)
    assert sum(finding.kind == "bound" for finding in fit.findings) == is_flagged
