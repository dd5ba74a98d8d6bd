"""Discrete parameters and missing values in the book's formulas, against sums in SciPy."""

import numpy as np
import pytest
from scipy import special, stats

import instan

pytestmark = pytest.mark.filterwarnings("ignore:Do not trust")  # the runs are very short

Y = np.array([0.2, 1.9, 3.1, 2.2, 0.9, 1.1])
SHORT = {"seed": 1, "iter_sampling": 25}


@pytest.mark.parametrize(
    ("line", "values", "prior"),
    [
        ("dbern(0.3)", [0, 1], [0.7, 0.3]),
        ("dbinom(3, 0.4)", [0, 1, 2, 3], stats.binom.pmf(range(4), 3, 0.4)),
        ("dcategorical(c(0.2, 0.5, 0.3))", [1, 2, 3], [0.2, 0.5, 0.3]),
    ],
)
def test_a_parameter_and_a_missing_value_have_the_exact_conditional(line, values, prior):
    formula = "y ~ dnorm(mu, 1), mu <- b * x, b ~ dnorm(1, 1), {} ~ " + line
    holed = np.array([1, np.nan, np.nan, 1, 1, np.nan])
    latent = instan.ulam(formula.format("x[i]"), {"y": Y}, **SHORT)
    missing = instan.ulam(formula.format("x"), {"y": Y, "x": holed}, **SHORT)
    for fit, name, rows in ((latent, "x", Y), (missing, "x_impute", Y[np.isnan(holed)])):
        logs = stats.norm.logpdf(rows[:, None], fit["b"][:, None, None] * values) + np.log(prior)
        exact = special.softmax(logs, axis=2).mean(axis=0)
        np.testing.assert_allclose(fit.probabilities(name), exact, atol=1e-10)
    summed = special.logsumexp(logs, axis=2)
    np.testing.assert_allclose(missing.log_lik()[:, np.isnan(holed)], summed, atol=1e-10)
    # New rows get new values from the prior.
    means = latent.predict({"y": np.zeros(400)}, "mean", seed=1) / latent["b"][:, None]
    assert means.mean() == pytest.approx(np.dot(values, prior), abs=0.03)


def test_a_missing_value_may_decide_which_line_applies():
    formula = "y | x == 1 ~ dnorm(b, 1), y | x == 0 ~ dnorm(0, 2), x ~ dbern(0.5), b ~ dnorm(0, 1)"
    fit = instan.ulam(formula, {"y": Y, "x": [np.nan, 1, 1, 0, 1, 0]}, **SHORT)
    odds = stats.norm.logpdf(Y[0], fit["b"]) - stats.norm.logpdf(Y[0], 0, 2)
    assert fit.probabilities("x_impute")[0, 1] == pytest.approx(special.expit(odds).mean())
