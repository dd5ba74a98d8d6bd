"""Discrete parameters in new groups, and in place of their population."""

import numpy as np
import pytest

import instan

pytestmark = pytest.mark.filterwarnings("ignore:Do not trust")

G = np.arange(40) % 10 + 1
DATA = {"J": 10, "g": G, "y": np.random.default_rng(1).normal(4 * (G > 3))}


def fit_of(mean):
    code = f"""data {{ int N, J; array[N] int g; vector[N] y; }}
    parameters {{ ordered[2] m; real<lower=0, upper=1> p; array[J] int<lower=0, upper=1> z; }}
    model {{ m ~ normal(0, 5); z ~ bernoulli(p); for (n in 1:N) y[n] ~ normal({mean}, 1); }}"""
    fit = instan.Model(code=code).sample(DATA, seed=1, chains=2)
    return fit, fit["m"][:, 0] + fit["p"] * (fit["m"][:, 1] - fit["m"][:, 0])


@pytest.mark.parametrize(
    "mean", ["m[z[g[n]] + 1]", "z[g[n]] ? m[2] : m[1]", "m[2] + (m[1] - m[2]) * (1 - z[g[n]])"]
)
def test_what_serves_as_an_integer_is_drawn_from_its_prior(mean):
    fit, expected = fit_of(mean)
    for group, effects in ((11, "fitted"), (1, "new"), (1, "population")):
        found = fit.predict({"g": [group]}, "mean", effects=effects, seed=1)
        assert found.mean() == pytest.approx(expected.mean(), abs=0.15)


def test_what_serves_as_a_real_number_is_centred_at_its_mean():
    fit, expected = fit_of("m[1] + (m[2] - m[1]) * z[g[n]]")
    found = fit.predict({"g": [1]}, "mean", effects="population")
    np.testing.assert_allclose(found[:, 0], expected)
