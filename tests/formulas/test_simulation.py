"""What is derived and drawn from a model's lines means what it did in the fit."""

import numpy as np
import pytest

from instan import extract_prior, link, sim, ulam

pytestmark = pytest.mark.filterwarnings("ignore:Do not trust")  # the runs are very short

random = np.random.default_rng(1)
x, y = random.normal(size=(2, 12))
X = np.c_[x, y + 1]
DATA = {"x": x, "y": y, "X": X, "h": np.arange(12) % 2 + 1, "holed": np.r_[np.nan, x[1:]]}
DATA["bit"] = np.r_[np.nan, x[1:] > 0]
NEW = np.array([10.0, 20.0])


def fitted(lines, **options):
    formula = f"y ~ dnorm(mu, 1), {lines}, b ~ dnorm(0, 1)"
    return ulam(formula, DATA, seed=1, iter_sampling=5, **options)


@pytest.mark.parametrize(
    "summary, value",
    [
        ("mean(X[,2])", y.mean() + 1),
        ("median(x)", np.median(x)),
        ("sqrt(dot_self(x)) + mean(x[1:4])", np.linalg.norm(x) + x[:4].mean()),
    ],
)
def test_a_summary_keeps_its_fitted_value(summary, value):
    fit = fitted(f"mu <- b * (x - ({summary}))")
    found = link(fit, {"x": NEW, "X": np.c_[NEW, NEW]}, n=20)
    np.testing.assert_allclose(found, np.outer(fit["b"], NEW - value))


def test_a_summary_of_a_name_with_several_lines_keeps_its_fitted_value():
    fit = fitted("mu <- b * (z - mean(z) + length(y)), z | h == 1 <- x, z | h == 2 <- 2 * x")
    found = link(fit, {"x": NEW, "h": 1}, n=20, vars="mu")
    np.testing.assert_allclose(found, np.outer(fit["b"], NEW - (x * DATA["h"]).mean() + 12))


def test_a_new_group_leaves_the_mean_of_the_fitted_ones_alone():
    fit = fitted("mu <- v[h] - mean(v), v[h] ~ dnorm(b, 1)")
    found = link(fit, {"h": [1, 3]}, n=20)[:, 0]
    np.testing.assert_allclose(found, fit["v[1] - mean(v)"])


def test_the_mean_of_an_imputed_column_keeps_its_imputed_values():
    fit = fitted("mu <- b * (holed - mean(holed)), holed ~ dnorm(0, 1)")
    mean = (fit["holed_impute"] + x[1:].sum()) / 12
    found = link(fit, {"holed": NEW}, n=20)
    np.testing.assert_allclose(found, fit["b"][:, None] * (NEW - mean))


@pytest.mark.parametrize("lines", ["mu | h == 1 <- b, mu <- 7", "mu <- 7, mu | h == 1 <- b"])
def test_a_definition_with_a_condition_overrides_the_general_one(lines):
    fit = fitted(lines)
    np.testing.assert_allclose(link(fit, n=20), np.where(DATA["h"] == 1, fit["b"][:, None], 7))


def test_a_random_line_is_drawn_once():
    fit = fitted("mu <- b * x, e <- normal_rng(mu, 1), gq> one <- e, gq> other <- e")
    np.testing.assert_array_equal(fit["one"], fit["other"])


def test_a_bound_from_elsewhere_weighs_on_the_hyperprior():
    model = ulam("y ~ dnorm(0, s), s ~ dnorm(t, 1), t ~ dnorm(0, 1)", DATA, sample=False)
    # Given s > 0, t is skew normal with mean 1 / sqrt(pi).
    assert extract_prior(model, 4000).t.mean() == pytest.approx(np.pi**-0.5, abs=0.12)


@pytest.mark.filterwarnings("error", "ignore:Do not trust")
def test_a_value_that_is_summed_over_is_read_as_it_was_drawn():
    fit = fitted("mu <- b + 100 * bit, bit ~ dbern(0.5)", do_discrete_imputation=True)
    bit = np.where(np.isnan(DATA["bit"]), fit["bit_impute"], DATA["bit"])
    np.testing.assert_allclose(link(fit, n=20), fit["b"][:, None] + 100 * bit)
    shifts = sim(fit, {"bit": [0, 1]}, n=20) - fit["b"][:, None]
    np.testing.assert_allclose(shifts.mean(axis=0), [0, 100], atol=2)
