"""Sensitivity, the warning about priors, and solving for a prior's parameters."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support.fits import program
from support.shared import Case

from instan import Model
from instan.checks import prior
from instan.checks.elicitation import FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore::instan.InstanWarning")


def warnings_of(fit):
    assert fit.verdict.trusted
    assert ("priors need a look" in str(fit.verdict)) == ("prior" in fit.verdict.kinds)
    return [finding.text for finding in fit.verdict.findings if finding.kind == "prior"]


def drowning(priors, year):
    model = f"{priors}\ny ~ normal(alpha + beta * {year}, sigma);"
    code = program("int N; vector[N] x, y;", "real alpha, beta; real<lower=0> sigma;", model)
    return Model(code=code).sample(Case("drowning").data, seed=1)


def test_a_prior_meant_for_a_centred_intercept_is_named():
    priors = "beta ~ normal(0, 26.79);\nalpha ~ normal(138, 50);"
    [text] = warnings_of(drowning(priors, "x"))
    assert "`alpha ~ normal(138, 50)` on line 3 overrides the data" in text
    assert warnings_of(drowning(priors, "(x - 2000)")) == []


def test_a_prior_that_pins_a_slope_is_named():
    [text] = warnings_of(drowning("beta ~ normal(0, 0.001);", "x"))
    assert "`beta ~ normal(0, 0.001)` on line 2 overrides" in text


FACTORY = {
    "separate": (
        "vector[J] mu; vector<lower=0>[J] sigma;",
        "mu ~ normal(100, 100);",
        "mu[j], sigma[j]",
    ),
    "pooled": ("real mu; real<lower=0> sigma;", "mu ~ normal(100, 100);", "mu, sigma"),
    "hierarchical": (
        "real theta; vector[J] mu; real<lower=0> tau, sigma;",
        "theta ~ normal(100, 100); tau ~ normal(0, 50); mu ~ normal(theta, tau);",
        "mu[j], sigma",
    ),
}


def factory(kind, scale):
    parameters, priors, arguments = FACTORY[kind]
    model = f"{priors} sigma ~ {scale}; for (j in 1:J) y[:, j] ~ normal({arguments});"
    code = program("int N, J; array[N] vector[J] y;", parameters, model)
    return Model(code=code).sample(Case("factory").data, seed=1)


@pytest.mark.parametrize("kind", FACTORY)
def test_a_gamma_prior_on_the_wrong_scale_is_named(kind):
    [text] = warnings_of(factory(kind, "gamma(1, 1)"))
    assert "`sigma ~ gamma(1, 1)` on line 2 fights the data, and pulls sigma" in text
    assert warnings_of(factory(kind, "normal(0, 50)")) == []


@pytest.mark.parametrize("name", ["rugged", "schools", "robust", "gp", "legs"])
def test_priors_that_only_fill_in_for_weak_data_raise_no_warning(name):
    case = Case(name)
    assert warnings_of(Model(code=case.code).sample(case.data, seed=1)) == []


@pytest.mark.parametrize(("counts", "at_odds"), [([1] * 7, False), ([90, 1, 2, 3, 1, 2, 1], True)])
def test_a_prior_that_ties_cells_together_is_named_only_if_the_data_disagree(counts, at_odds):
    model = "p ~ dirichlet(rep_vector(10, 7)); k ~ multinomial(p);"
    fit = Model(code=program("array[7] int k;", "simplex[7] p;", model)).sample({"k": counts})
    assert bool(warnings_of(fit)) == at_odds


def test_sensitivity_matches_arviz():
    from arviz_base import from_dict
    from arviz_stats import psense

    fit = factory("pooled", "gamma(1, 1)")
    groups = {
        "posterior": {name: fit[name].reshape(4, -1) for name in fit},
        "log_prior": {"all": fit.log_prior().reshape(4, -1)},
        "log_likelihood": {"y": fit.log_lik().reshape(4, -1, 30)},
    }
    table = fit.sensitivity()
    for group in ("prior", "likelihood"):
        theirs = psense(from_dict(groups), group=group)
        np.testing.assert_allclose(table[group], [theirs[x] for x in table.index], rtol=0.02)
    assert list(table["diagnosis"]) == ["", "possible conflict"] and "gamma(1, 1)" in str(table)
    assert list(fit.sensitivity("mu / sigma").index) == ["mu / sigma"]


SCIPY = {
    "normal": stats.norm,
    "student_t": stats.t,
    "cauchy": stats.cauchy,
    "logistic": stats.logistic,
    "double_exponential": stats.laplace,
    "uniform": lambda a, b: stats.uniform(a, b - a),
    "lognormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    "gamma": lambda a, b: stats.gamma(a, scale=1 / b),
    "inv_gamma": lambda a, b: stats.invgamma(a, scale=b),
    "weibull": lambda a, sigma: stats.weibull_min(a, scale=sigma),
    "beta": stats.beta,
    "exponential": lambda rate: stats.expon(scale=1 / rate),
}


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(low=st.floats(1e-4, 0.9), share=st.floats(0.01, 0.99), prob=st.floats(0.5, 0.999))
def test_a_solved_prior_holds_its_probability(family, low, share, prob):
    high = low + share * (1 - low)
    if family.startswith(("half_", "exponential")):
        found = prior(family, below=high, prob=prob)
        cdf = SCIPY[found.family](*found.values()).cdf
        assert (cdf(high) - cdf(0)) / (1 - cdf(0)) == pytest.approx(prob)
    else:
        cdf = SCIPY[family](*prior(family, (low, high), prob).values()).cdf
        assert [cdf(low), 1 - cdf(high)] == pytest.approx([(1 - prob) / 2] * 2, rel=1e-5)


def test_a_solved_prior_prints_as_stan():
    assert prior("normal", np.array([1, 2])) == prior("normal", (1, 2))
    assert str(prior("normal", between=(-69, 69), prob=0.99)) == "normal(0, 26.79)"
    assert str(prior("normal", between=(1999, 2000))) == "normal(1999.5, 0.2551067)"
    assert str(prior("uniform", between=(1999, 2000), prob=0.8)) == "uniform(1998.875, 2000.125)"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("gaussian", (0, 1)), "one of normal"),
        (("normal", (1, 0)), "in order"),
        (("normal", (0, 1), 99), "between 0 and 1"),
        (("gamma", (0, 1)), "above 0"),
        (("exponential", (1, 2)), "give below"),
    ],
)
def test_a_statement_that_no_member_fits_is_refused(arguments, words):
    with pytest.raises(ValueError, match=words):
        prior(*arguments)
