"""Replicated data and draws of the prior, against the distributions that they should have."""

import numpy as np
import pytest
from scipy import stats
from support.fits import program, scattered

from instan import CheckError, Model
from instan.checks import prior_draws
from instan.checks.predictive import Replicates

pytestmark = pytest.mark.filterwarnings("ignore::instan.InstanWarning")

DATA = {"y": [0.5, 1.5, 2.5], "k": [0, 4, 1], "Y": [[1, 2], [3, 4], [5, 6]]}
INPUTS = "vector[3] y; array[3] int k; array[3] vector[2] Y;"


def draws_of(model, count=2000):
    return scattered(program(INPUTS, "real m;", model), DATA, count, scale=1)


def is_uniform(shares):
    return stats.kstest(np.ravel(shares), "uniform").pvalue > 1e-5


def test_each_replicate_comes_from_its_own_draw():
    draws = draws_of("y ~ normal(m, [1, 2, 3]'); for (n in 1:3) k[n] ~ poisson_log(m / 4);")
    new, m = draws.replicates(seed=1), draws["m"][:, None]
    assert {name: list(x) for name, x in draws.observed().items()} == {x: DATA[x] for x in "yk"}
    assert is_uniform(stats.norm.cdf(new["y"], m, [1, 2, 3]))
    residuals = (new["k"] - np.exp(m / 4)) / np.exp(m / 8)
    assert abs(residuals.mean()) < 0.06 and abs(residuals.std() - 1) < 0.06
    np.testing.assert_array_equal(draws.replicates(seed=1)["y"], new["y"])
    assert draws.replicates(7, of="k").keys() == {"k"} and draws.replicates(7)["y"].shape == (7, 3)


def test_replicates_obey_a_truncation():
    draws = draws_of("y ~ normal(m, 2) T[0, 3];")
    m = draws["m"][:, None]
    assert is_uniform(stats.truncnorm.cdf(draws.replicates(seed=1)["y"], -m / 2, (3 - m) / 2, m, 2))


def test_replicates_fill_the_cells_of_the_data():
    draws = draws_of("Y ~ multi_normal([m, 100]', [[1, 0.9], [0.9, 1]]);")
    new = Replicates(draws).data(seed=1)["Y"]
    assert new.shape == (2000, 3, 2) and list(draws.observed()["Y"]) == [1, 2, 3, 4, 5, 6]
    assert np.corrcoef(new[:, 2, 0] - draws["m"], new[:, 2, 1])[0, 1] == pytest.approx(
        0.9, abs=0.03
    )
    part = Replicates(draws_of("Y[2:3, 2] ~ normal(100 + m, 1);", 1)).data()["Y"][0]
    assert (part[1:, 1] > 90).all() and list(part[:, 0]) == [1, 3, 5] and part[0, 1] == 2


def test_a_mixture_fills_the_cells_of_the_data():
    term = "log_mix(0.3, normal_lpdf(y[n] | m, 1), normal_lpdf(y[n] | 100, 1))"
    new = Replicates(draws_of(f"for (n in 2:3) target += {term};")).data(seed=1)["y"]
    assert (new[:, 0] == 0.5).all() and np.mean(new[:, 1:] < 50) == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("target += normal_lccdf(y | m, 1);", "not the only use of y"),
        ("y - m ~ std_normal();", "residual"),
        ("k ~ multinomial(softmax([m, 0, 0]'));", "no rng for multinomial"),
        ("log(y) ~ normal(m, 1);", "not plain data"),
        ("y[2:3] ~ normal(m * y[1:2], 1);", "not the only use of y"),
    ],
)
def test_what_cannot_be_simulated_is_refused_with_its_line(model, words):
    with pytest.raises(CheckError, match=f"Line 2: .*{words}"):
        Replicates(draws_of(model, 2)).data()


def test_the_prior_ignores_the_data_and_predicts_new_ones():
    model = "s ~ exponential(2); a ~ normal(1, s); y ~ normal(a, 0.1);"
    fit = Model(code=program(INPUTS, "real<lower=0> s; vector[3] a;", model)).sample(DATA, seed=1)
    prior = fit.prior(seed=1)
    assert prior["s"].shape == (1000,) and is_uniform(stats.expon.cdf(prior["s"], scale=0.5))
    assert is_uniform(stats.norm.cdf(prior["a"], 1, prior["s"][:, None]))
    assert is_uniform(stats.norm.cdf(prior.replicates(seed=1)["y"], prior["a"], 0.1))


def test_one_seed_does_not_tie_a_prediction_to_the_priors_draws():
    code = program("vector[3] y;", "real m;", "m ~ normal(0, 1); y ~ normal(m, 1);")
    prior = prior_draws(Model(code=code).bind(DATA), 4000, seed=1)
    noise = prior.replicates(seed=1)["y"][:, 0] - prior["m"]
    assert abs(np.corrcoef(noise, prior["m"])[0, 1]) < 0.07


@pytest.mark.parametrize(
    ("parameters", "model", "mean", "is_exact"),
    [
        ("real<lower=0> s;", "s ~ normal(t, 1) T[0,];", 0, True),
        ("real<lower=0> s;", "s ~ lognormal(t, 1);", 0, True),
        # Each of these makes t skew normal.
        ("real<lower=0> s;", "s ~ normal(t, 1);", np.pi**-0.5, False),
        ("real s;", "s ~ std_normal(); target += log(Phi(t));", np.pi**-0.5, False),
        ("real s;", "s ~ std_normal(); if (t < -9) reject(t);", 0, False),
        # `~` drops the constants, so the wider branch has more of the mass.
        ("real s;", "if (t > 0) s ~ normal(0, 1.2); else s ~ std_normal();", 0.0725, False),
    ],
)
def test_a_prior_is_drawn_in_turn_only_where_that_is_exact(parameters, model, mean, is_exact):
    code = program("", f"real t; {parameters}", f"t ~ std_normal(); {model}")
    prior = prior_draws(Model(code=code).bind(), 8000, seed=1)
    assert (prior.method.record()["stats"] is None) == is_exact
    assert prior["t"].mean() == pytest.approx(mean, abs=0.05)


def test_a_parameter_without_a_prior_is_named():
    parameters = "real m; real<lower=0> s; real<lower=0, upper=1> p;"
    posterior = Model(code=program(INPUTS, parameters, "m ~ normal(0, s); y ~ normal(m, p);"))
    with pytest.raises(CheckError, match="no prior to draw from for s\\."):
        prior_draws(posterior.bind(DATA))


def test_censoring_is_found_under_a_weight_or_a_truncation():
    def censored(term):
        model = "for (n in 1:3) if (k[n] > 1) target += %s; else y[n] ~ normal(m, 1);"
        return list(Replicates(draws_of(model % term, 20)).censored("y"))

    above = "normal_lccdf(y[n] | m, 1)"
    assert censored(f"2 * ({above} - normal_lccdf(0 | m, 1))") == [False, True, False]
    with pytest.raises(CheckError, match="not from above at its own value"):
        censored(f"log_diff_exp({above}, normal_lccdf(y[n] + 1 | m, 1))")
