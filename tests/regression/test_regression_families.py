"""Each family and each addition to a response, against a density written with SciPy."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, gamma, logsumexp, softmax
from support.regressions import (
    FRAME,
    WIDE,
    G,
    H,
    N,
    W,
    X,
    Y,
    Z,
    at_random_points,
    each_draw,
    has_density,
    intercept_prior,
)

import instan
from instan.formulas.brm.families import FAMILIES, LINKS

pytestmark = pytest.mark.filterwarnings("ignore:Do not trust")

ROWS = np.arange(N)
COUNTS, TRIALS, SHARES = ROWS * 7 % 5, 4 + ROWS % 3, expit(Y)
GRADES = ROWS * 5 % 4 + 1
PRIORS = {
    "sigma": WIDE,
    "nu": stats.gamma(2, scale=10).logpdf,
    "alpha": stats.norm(0, 4).logpdf,
    "beta": stats.expon(scale=10).logpdf,
    **dict.fromkeys(("shape", "phi"), stats.gamma(0.01, scale=100).logpdf),
    **dict.fromkeys(("quantile", "zi", "hu", "zoi", "coi", "ndt"), lambda _: 0),
}


def log_density(law, y):
    return law.logpmf(y) if hasattr(law, "logpmf") else law.logpdf(y)


def skew_normal(mu, sigma, alpha):
    unit = stats.skewnorm(alpha)
    return stats.skewnorm(alpha, mu - sigma * unit.mean() / unit.std(), sigma / unit.std())


def asym_laplace(mu, sigma, quantile):
    odds, width = quantile / (1 - quantile), np.sqrt(quantile * (1 - quantile))
    return stats.laplace_asymmetric(np.sqrt(odds), mu, sigma / width)


def negbinomial(eta, shape):
    return stats.nbinom(shape, shape / (shape + np.exp(eta)))


class Case(NamedTuple):
    """`law` takes the linear predictor, and then the family's parameters by name."""

    y: np.ndarray
    law: Any
    located: Any = None  # what the default prior of the intercept is centred on


PLAIN = {
    "gaussian": Case(Y, lambda eta, sigma: stats.norm(eta, sigma), Y),
    "student": Case(Y, lambda eta, sigma, nu: stats.t(nu, eta, sigma), Y),
    "skew_normal": Case(Y, skew_normal, Y),
    "exgaussian": Case(
        Y, lambda eta, sigma, beta: stats.exponnorm(beta / sigma, eta - beta, sigma), Y
    ),
    "asym_laplace": Case(Y, asym_laplace, Y),
    "lognormal": Case(W, lambda eta, sigma: stats.lognorm(sigma, 0, np.exp(eta)), np.log(W)),
    "shifted_lognormal": Case(
        W, lambda eta, sigma, ndt: stats.lognorm(sigma, ndt, np.exp(eta)), np.log(W)
    ),
    "gamma": Case(W, lambda eta, shape: stats.gamma(shape, 0, np.exp(eta) / shape), np.log(W)),
    "exponential": Case(W, lambda eta: stats.expon(0, np.exp(eta)), np.log(W)),
    "weibull": Case(
        W,
        lambda eta, shape: stats.weibull_min(shape, 0, np.exp(eta) / gamma(1 + 1 / shape)),
        np.log(W),
    ),
    "frechet": Case(
        W, lambda eta, nu: stats.invweibull(nu, 0, np.exp(eta) / gamma(1 - 1 / nu)), np.log(W)
    ),
    "beta": Case(SHARES, lambda eta, phi: stats.beta(expit(eta) * phi, expit(-eta) * phi)),
    "bernoulli": Case(COUNTS % 2, lambda eta: stats.bernoulli(expit(eta))),
    "binomial": Case(COUNTS, lambda eta: stats.binom(TRIALS, expit(eta))),
    "beta_binomial": Case(
        COUNTS, lambda eta, phi: stats.betabinom(TRIALS, expit(eta) * phi, expit(-eta) * phi)
    ),
    "poisson": Case(COUNTS, lambda eta: stats.poisson(np.exp(eta)), [np.log(2)]),
    "negbinomial": Case(COUNTS, negbinomial, [np.log(2)]),
    "geometric": Case(COUNTS, lambda eta: stats.geom(expit(-eta), -1), [np.log(2)]),
}
WITH_ZEROS = [name for name in FAMILIES if name.startswith(("hurdle", "zero"))]
ORDINAL = ["cumulative", "sratio", "cratio", "acat"]


def test_every_family_is_tested():
    assert {*PLAIN, *WITH_ZEROS, *ORDINAL, "categorical"} == set(FAMILIES)


def fitted(family, y, left="y", right="x", **columns):
    left += " | trials(n)" * ("binomial" in family and "negbinomial" not in family)
    return at_random_points(f"{left} ~ {right}", FRAME.assign(y=y, n=TRIALS, **columns), family)


def eta(draw):
    return draw["b_Intercept"] + draw["b_x"] * X


def law_of(name, draw):
    return PLAIN[name].law(eta(draw), *(draw[x] for x in FAMILIES[name].parameters))


def priors(name, draw, located):
    own = PRIORS | ({"shape": stats.invgamma(0.4, 0, 0.3).logpdf} if "negbin" in name else {})
    centred = draw["b_Intercept"] + draw["b_x"] * X.mean()
    first = WIDE(centred) if located is None else intercept_prior(centred, located)
    return [first, *(own[x](draw[x]) for x in FAMILIES[name].parameters)]


def predicts(fit, kind, wanted):
    np.testing.assert_allclose(fit.predict(kind=kind), each_draw(fit, wanted), rtol=1e-6)


@pytest.mark.parametrize("name", PLAIN)
def test_a_plain_family(name):
    y, _, located = PLAIN[name]
    fit = fitted(name, y)
    has_density(fit, lambda x: [log_density(law_of(name, x), y), *priors(name, x, located)])
    predicts(fit, "mean", lambda draw: law_of(name, draw).mean())


@pytest.mark.parametrize("name", WITH_ZEROS)
def test_a_family_with_further_zeros(name):
    base = name.removeprefix("hurdle_").rpartition("inflated_")[2]
    y, _, located = PLAIN[base]
    is_whole, has_ones = y is COUNTS, "one" in name
    y = y if is_whole else np.select([ROWS < 3, (ROWS < 5) & has_ones], [0, 1], y)
    if located is not None and not is_whole:
        located = np.log(np.where(y, y, 0.1))

    def density_and_mean(draw):
        law, share = law_of(base, draw), draw[FAMILIES[name].zeros]
        ones = draw["coi"] if has_ones else 0
        kept = (1 - share) / (law.sf(0) if name.startswith("hurdle") else 1)
        zero = share * (1 - ones) + (kept * law.pmf(0) if is_whole and "zero" in name else 0)
        cases = [y == 0, (y == 1) & has_ones], [zero, share * ones]
        density = np.select(*cases, kept * np.exp(log_density(law, y)))
        return np.log(density), kept * law.mean() + share * ones

    fit = fitted(name, y)
    has_density(fit, lambda draw: [density_and_mean(draw)[0], *priors(name, draw, located)])
    predicts(fit, "mean", lambda draw: density_and_mean(draw)[1])


def chances(name, noise, gaps):
    """Of each category in each row, given the thresholds less the predictor."""
    ones = np.ones((N, 1))
    if name == "cumulative":
        return -np.diff(np.hstack([ones, noise.sf(gaps), 0 * ones]))
    on = noise.sf(gaps) if name == "sratio" else noise.cdf(-gaps)
    if name == "acat":
        weights = np.cumprod(np.hstack([ones, on / (1 - on)]), axis=1)
        return weights / weights.sum(axis=1, keepdims=True)
    return np.cumprod(np.hstack([ones, on]), axis=1) * np.hstack([1 - on, ones])


NOISES = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}


@pytest.mark.parametrize(
    ("name", "link"),
    [*((x, "logit") for x in ORDINAL), *((x, "cloglog") for x in ORDINAL), (ORDINAL[0], "probit")],
)
def test_an_ordinal_family(name, link):
    def table(draw):
        return chances(name, NOISES[link], draw["b_Intercept"] - draw["b_x"] * X[:, None])

    fit = fitted(f"{name}('{link}')", GRADES)
    has_density(
        fit,
        lambda x: [
            np.log(table(x)[ROWS, GRADES - 1]),
            WIDE(x["b_Intercept"] - x["b_x"] * X.mean()),
        ],
    )
    predicts(fit, "mean", table)


def test_ordinal_effects_by_category_with_even_thresholds_and_a_discrimination():
    formula = "bf(y ~ cs(x), disc ~ 0 + z)"
    fit = at_random_points(formula, FRAME.assign(y=GRADES), "sratio(threshold = 'equidistant')")

    def terms(draw):
        cuts = draw["b_Intercept[1]"] + draw["delta"] * np.arange(3)
        gaps = cuts - np.outer(X, [draw[f"bcs_x[{k}]"] for k in (1, 2, 3)])
        table = chances("sratio", stats.logistic, np.exp(draw["b_disc_z"] * Z)[:, None] * gaps)
        return [np.log(table[ROWS, GRADES - 1]), WIDE(cuts[0])]

    has_density(fit, terms)


def test_a_categorical_outcome_has_a_formula_for_all_but_its_reference():
    fit = fitted("categorical(refcat = 'b')", FRAME["h"], right="0 + x")

    def table(draw):
        return softmax(np.outer(X, [draw["b_mua_x"], 0, draw["b_muc_x"]]), axis=1)

    has_density(fit, lambda draw: [np.log(table(draw)[ROWS, ROWS // 8])])
    predicts(fit, "mean", table)


def test_a_mixture_orders_its_intercepts():
    fit = at_random_points("y ~ 1", FRAME, "mixture(gaussian, gaussian)")
    assert (fit["b_mu1_Intercept"] < fit["b_mu2_Intercept"]).all()

    def terms(draw):
        mu, sigma, theta = (
            np.array([draw[name.format(k)] for k in (1, 2)])
            for name in ("b_mu{}_Intercept", "sigma{}", "theta{}")
        )
        rows = logsumexp(stats.norm.logpdf(Y[:, None], mu, sigma), axis=1, b=theta)
        return [rows, intercept_prior(mu), WIDE(sigma)]

    has_density(fit, terms)


def test_a_mixture_of_two_families_with_a_formula_for_its_shares():
    formula = "bf(y ~ 0 + x, theta2 ~ 0 + z, nu2 = 4, sigma2 = 'sigma1')"
    fit = at_random_points(formula, FRAME, "mixture(gaussian, student)")

    def terms(draw):
        second, sigma = expit(draw["b_theta2_z"] * Z), draw["sigma1"]
        density = (1 - second) * stats.norm.pdf(Y, draw["b_mu1_x"] * X, sigma)
        density += second * stats.t.pdf(Y, 4, draw["b_mu2_x"] * X, sigma)
        return [np.log(density), WIDE(sigma)]

    has_density(fit, terms)


INVERSES = {link: noise.cdf for link, noise in NOISES.items()} | {
    "identity": lambda x: x,
    "log": np.exp,
    "inverse": np.reciprocal,
    "sqrt": np.square,
    "softplus": lambda x: np.logaddexp(0, x),
    "squareplus": lambda x: np.exp(np.arcsinh(x / 2)),
    "softit": lambda x: expit(np.log(np.logaddexp(0, x))),
    "cauchit": stats.cauchy.cdf,
    "probit_approx": lambda x: expit(0.07056 * x**3 + 1.5976 * x),
}


@pytest.mark.parametrize("link", sorted(LINKS.keys() - {"logm1", "logit", "identity"}))
def test_a_link(link):
    name = next(x for x in ("gaussian", "poisson", "bernoulli") if link in FAMILIES[x].links)
    fit = fitted(f"{name}(link = {link})", PLAIN[name].y)
    predicts(fit, "mean", lambda draw: INVERSES[link](eta(draw)))


def test_rs_own_gamma_has_the_inverse_link():
    assert "mu: inverse" in str(fitted("Gamma", W).source.formulas.remade(family="Gamma()"))


def test_every_parameter_can_have_a_formula():
    fit = at_random_points("bf(y ~ 0 + x, sigma ~ z, nu ~ 1)", FRAME, "student")

    def terms(draw):
        log_sigma, nu = draw["b_sigma_Intercept"] + draw["b_sigma_z"] * Z, draw["b_nu_Intercept"]
        rows = stats.t.logpdf(Y, 1 + np.exp(nu), draw["b_x"] * X, np.exp(log_sigma))
        return [rows, WIDE(log_sigma.mean()), stats.norm.logpdf(nu, 2.7, 0.8)]

    has_density(fit, terms)


# Additions


def has_rows(name, left, rows, **columns):
    """`rows` gives each row's log likelihood from the family's law and the outcome."""
    y, _, located = PLAIN[name]
    fit = fitted(name, y, left, **columns)
    has_density(fit, lambda draw: [rows(law_of(name, draw), y), *priors(name, draw, located)])
    return fit


def test_weights_multiply_each_rows_log_likelihood():
    has_rows("poisson", "y | weights(w)", lambda law, y: W * law.logpmf(y))
    has_rows("gaussian", "y | weights(w, scale = TRUE)", lambda x, y: W / W.mean() * x.logpdf(y))


def test_a_standard_error_replaces_sigma_or_adds_to_it():
    fit = at_random_points("y | se(w) ~ 0 + x")
    has_density(fit, lambda draw: [stats.norm.logpdf(Y, draw["b_x"] * X, W)])
    has_rows(
        "gaussian",
        "y | se(w, sigma = TRUE)",
        lambda law, y: stats.norm.logpdf(y, law.mean(), np.hypot(law.std(), W)),
    )


def test_a_rate_scales_the_mean_and_the_shape():
    fit = fitted("negbinomial", COUNTS, "y | rate(w)")

    def terms(draw):
        law = negbinomial(eta(draw) + np.log(W), draw["shape"] * W)
        return [law.logpmf(COUNTS), *priors("negbinomial", draw, [np.log(2)])]

    has_density(fit, terms)


@pytest.mark.parametrize("name", ["weibull", "poisson", "shifted_lognormal"])
def test_censoring_of_each_kind(name):
    kinds = np.array(["none", "right", "left", "interval"])[G]

    def rows(law, y):
        inside = np.log(law.cdf(y + 2) - law.cdf(y))
        return np.choose(G, [log_density(law, y), law.logsf(y), law.logcdf(y), inside])

    has_rows(name, "y | cens(kind, y + 2)", rows, kind=kinds)


def test_truncation_includes_its_bounds():
    def rows(law, y):
        return log_density(law, y) - np.log(law.cdf(4) - law.cdf(lowest - 1e-12))

    lowest = np.minimum(COUNTS, 1)
    fit = has_rows("poisson", "y | trunc(lb = low, ub = 4)", rows, low=lowest)
    drawn = fit.predict(seed=1)
    assert (drawn >= lowest).all() and drawn.max() <= 4
    lowest = -3
    has_rows("gaussian", "y | trunc(-3, 4) + weights(w)", lambda law, y: W * rows(law, y))


def test_censored_times_with_late_entry():
    def rows(law, y):
        return np.where(G % 2, law.logsf(y), law.logpdf(y)) - law.logsf(y / 2)

    has_rows("exponential", "y | cens(ended) + trunc(lb = y / 2)", rows, ended=G % 2 == 1)


@pytest.mark.parametrize("name", ["gaussian", "poisson"])
def test_a_censored_value_lies_within_the_truncation(name):
    y = PLAIN[name].y
    low, high = y - ROWS % 2 - (name == "gaussian"), np.where(H == 0, np.inf, y + 1 + ROWS % 3)

    def rows(law, y):
        below, above = law.cdf(low - 1e-12), law.cdf(high)
        ends = [above - law.cdf(y), law.cdf(y) - below, law.cdf(np.fmin(y + 2, high)) - law.cdf(y)]
        return np.choose(G, [log_density(law, y), *np.log(ends)]) - np.log(above - below)

    kinds = np.array([0, 1, -1, 2])[G]
    left = "y | cens(kind, y + 2) + trunc(low, high)"
    fit = has_rows(name, left, rows, kind=kinds, low=low, high=high)
    np.testing.assert_allclose(fit.log_lik(), each_draw(fit, lambda x: rows(law_of(name, x), y)))
    with pytest.raises(instan.DataError, match="row 2, but it is censored there.*no value above"):
        fitted(name, y, "y | cens(kind) + trunc(ub = y)", kind=G == 1)


@pytest.mark.parametrize("name", ["hurdle_poisson", "zero_inflated_poisson", "hurdle_lognormal"])
def test_further_zeros_can_be_censored_and_truncated(name):
    base, is_cut = name.rpartition("_")[2], G == 1
    y = COUNTS if base == "poisson" else W * (ROWS > 3)
    located = [np.log(2)] if base == "poisson" else np.log(np.where(y, y, 0.1))

    def terms(draw):
        law, share = law_of(base, draw), draw[FAMILIES[name].zeros]
        kept = (1 - share) / (law.sf(0) if name.startswith("hurdle") else 1)
        seen = np.where(y > 0, kept * np.exp(log_density(law, y)), 1 - kept * law.sf(0))
        rows = np.where(is_cut, 1 - kept * law.sf(y), seen) / (1 - kept * law.sf(4))
        return [np.log(rows), *priors(name, draw, located)]

    fit = fitted(name, y, "y | cens(kind) + trunc(0, 4)", kind=-1 * is_cut)
    has_density(fit, terms)
    drawn = fit.predict({"x": np.full(200, 3)}, seed=1)
    assert drawn.min() == 0 and 3 < drawn.max() <= 4


def test_correlated_residuals():
    fit = at_random_points("bf(mvbind(y, z) ~ 0 + x) + set_rescor(TRUE)")

    def terms(draw):
        sigma, rho = np.array([draw["sigma_y"], draw["sigma_z"]]), draw["rescor__y__z"]
        residuals = np.column_stack([Y, Z]) - np.outer(X, [draw["b_y_x"], draw["b_z_x"]])
        covariance = np.outer(sigma, sigma) * [[1, rho], [rho, 1]]
        return [stats.multivariate_normal(cov=covariance).logpdf(residuals), WIDE(sigma)]

    has_density(fit, terms)


def test_responses_of_different_families_share_varying_effects():
    formula = "bf(y ~ 0 + (1 | p | g)) + bf(k ~ 0 + (1 | p | g), family = poisson)"
    fit = at_random_points(formula, FRAME.assign(k=COUNTS))
    assert "cor_g__y_Intercept__k_Intercept" in fit.draws_pd()

    def terms(draw):
        y, k = (np.array([draw[f"r_g__{x}[{g},Intercept]"] for g in G + 1]) for x in "yk")
        rows = stats.norm.logpdf(Y, y, draw["sigma_y"]) + stats.poisson.logpmf(COUNTS, np.exp(k))
        return [rows, WIDE(draw["sigma_y"]), WIDE(draw["sd_g"]), stats.norm.logpdf(draw["z_g"])]

    has_density(fit, terms)


def test_labels_serve_as_outcomes():
    fit = fitted("bernoulli", np.array(["no", "yes"])[COUNTS % 2])
    predicts(fit, "log_lik", lambda draw: law_of("bernoulli", draw).logpmf(COUNTS % 2))
    grades = pd.Categorical.from_codes(GRADES - 1, ["low", "fair", "good", "best"], ordered=True)
    np.testing.assert_array_equal(fitted("acat", grades).posterior.data["y"], GRADES)
