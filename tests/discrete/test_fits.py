"""A fit with discrete parameters, against the closed forms of a mixture with known components."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import instan

CODE = """
data { int N; vector[N] y; }
parameters { real<lower=0, upper=1> p; array[N] int<lower=0, upper=1> z; }
transformed parameters { vector[N] mu = 3 * to_vector(z); }
model { p ~ beta(2, 6); z ~ bernoulli(p); y ~ normal(mu, 1); }
generated quantities { int count = sum(z); }
"""
Y = np.array([-3.5, -0.4, 0.3, 1.4, 1.6, 2.5, 3.1, 4.0, 0.1, -1.0])


def weights(p):
    """For each value of p and each row, the joint density with z = 0 and with z = 1."""
    return np.stack([1 - p, p], axis=-1)[:, None] * stats.norm.pdf(Y[:, None], [0, 3])


@pytest.fixture(scope="module")
def fit():
    return instan.Model(code=CODE).sample({"y": Y}, seed=1)


def test_probabilities_agree_with_quadrature_even_where_no_draw_falls(fit):
    p = np.linspace(0, 1, 2001)[1:-1]
    joint = weights(p)
    posterior = stats.beta.pdf(p, 2, 6) * joint.sum(axis=2).prod(axis=1)
    exact = np.average(joint / joint.sum(axis=2, keepdims=True), axis=0, weights=posterior)
    assert not fit["z"][:, 0].any() and exact[0, 1] < 1e-6
    np.testing.assert_allclose(fit.probabilities("z"), exact, rtol=0.06)
    np.testing.assert_allclose(fit["z"].mean(axis=0), exact[:, 1], atol=0.03)
    with pytest.raises(instan.CheckError, match="p is not a discrete parameter. Those are z"):
        fit.probabilities("p")


def test_later_blocks_and_predictions_read_the_same_draws(fit):
    np.testing.assert_array_equal(fit["count"], fit["z"].sum(axis=1))
    np.testing.assert_array_equal(fit["mu"], 3 * fit["z"])
    np.testing.assert_array_equal(fit.predict(kind="mean"), 3 * fit["z"])


def test_scores_use_the_summed_likelihood(fit):
    exact = np.log(weights(fit["p"]).sum(axis=2))
    np.testing.assert_allclose(fit.log_lik(), exact, atol=1e-10)
    np.testing.assert_allclose(fit.predict({"y": Y[:3]}, "log_lik"), exact[:, :3], atol=1e-10)


def test_the_prior_of_a_discrete_parameter_ignores_the_data(fit):
    np.testing.assert_allclose(fit.prior(4000, seed=1)["z"].mean(axis=0), 2 / 8, atol=0.03)


def test_a_printed_fit_shows_shares_and_is_trusted(fit):
    share = fit["z"][:, 5].mean()
    assert f"z[6]   1 ({share:.0%})  0 ({1 - share:.0%})" in str(fit)
    assert not any(finding.serious for finding in fit.findings)


def test_a_saved_fit_keeps_the_program_as_it_was_written(fit, tmp_path):
    fit.save(tmp_path / "fit")
    for again in (instan.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
        assert again.source.code() == CODE
        np.testing.assert_array_equal(again["z"], fit["z"])
        np.testing.assert_array_equal(again.probabilities("z"), fit.probabilities("z"))


def test_a_standard_program_does_not_load_the_summing():
    script = """import sys, instan
model = instan.Model(code="parameters { real x; } model { x ~ normal(0, 1); }")
assert model.stancode() == model.code() and "instan.compiler.stan.discrete" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True)
