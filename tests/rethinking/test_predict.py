"""`predict` on formulas, and what `link`, `sim` and the plots make of new data."""

import numpy as np
import pytest
from scipy import stats

import instan
from instan.errors import DataError

pytestmark = pytest.mark.filterwarnings("ignore:Do not trust", "ignore:.*cannot be trusted")

RANDOM = np.random.default_rng(2)
N = 48
X, NEW = RANDOM.normal(size=N), np.array([-1.0, 0.0, 2.0])
G = np.arange(N) % 6
U = np.array([3.0, -1, 0, 1, -2, 0.5])
DATA = {"x": X, "g": np.array(list("abcdef"))[G], "u": U, "n": N}
DATA["y"] = U[G] + (2 + 3 * (G == 0)) * X + RANDOM.normal(0, 0.5, N)
DATA["sex"] = np.where(G % 2, "Male", "Female")
DATA["k"] = RANDOM.poisson(4, N) * (G > 1)
PRIORS = "\na ~ dnorm(0, 2)\nb ~ dnorm(0, 5)\ns ~ dexp(1)"


def fit_of(lines, **data):
    return instan.ulam(lines + PRIORS, DATA | data, seed=1, chains=2, iter=800)


def columns(fit, names="a b s"):
    return [fit[name][:, None] for name in names.split()]


@pytest.fixture(scope="module")
def grouped():
    return fit_of("""y ~ dnorm(mu, s)
        mu <- e[g] + (b + t * z[g]) * x + c * (sex == "Male")
        e[g] ~ dnorm(a * u[g], 1)
        z[g] ~ dnorm(0, 1)
        c ~ dnorm(0, 0.1)
        t ~ dexp(1)""")


def test_predict_agrees_with_link_and_sim(grouped):
    new = {"x": NEW, "g": ["c", "a", "c"], "sex": "Male", "y": NEW}
    np.testing.assert_allclose(grouped.predict(new, "mean"), grouped.link(new))
    np.testing.assert_allclose(grouped.predict(new, "log_lik"), grouped.sim(new, ll=True))


def test_quap_predicts_with_the_fitted_summaries():
    fit = instan.quap("y ~ dnorm(a + b * standardize(x), s)" + PRIORS, DATA)
    a, b, _ = columns(fit)
    z = (NEW - X.mean()) / X.std(ddof=1)
    np.testing.assert_allclose(fit.predict({"x": NEW}, "mean"), a + b * z)


@pytest.mark.parametrize("call", ["predict", "link", "sim"])
@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"g": [1, 2]}, "holds numbers in the new data"),
        ({"g": "a group"}, "'a group', which was not fitted.*new_groups=True"),
        ({"sex": "M"}, "'M', which was not fitted"),
    ],
)
def test_another_coding_is_refused(grouped, call, new, message):
    data = {"x": 0, "g": "a", "sex": "Male"} | new
    with pytest.raises(DataError, match=message):
        getattr(grouped, call)(data, new_groups="sex" in new)


def test_a_new_group_follows_its_own_predictor(grouped):
    new = {"x": 0, "g": ["a", "new"], "sex": "Female", "u": [*U, 10]}
    a, e = grouped["a"], grouped["e"]
    for found in (
        grouped.predict(new, "mean", new_groups=True),
        grouped.link(new, new_groups=True),
    ):
        np.testing.assert_allclose(found[:, 0], e[:, 0])
        assert stats.kstest(found[:, 1] - 10 * a, "norm").pvalue > 1e-5
    by_row = new | {"u": [U[0], 10]}
    np.testing.assert_array_equal(
        *(grouped.link(x, new_groups=True, seed=1) for x in (new, by_row))
    )
    del new["u"]
    for call in (grouped.predict, grouped.sim):
        with pytest.raises(DataError, match="lack `?u"):
            call(new, new_groups=True)


@pytest.mark.parametrize("size", ["n", N])
def test_new_predictors_reach_through_a_latent_value(size):
    fit = fit_of(f"y ~ dnorm(truth, 1)\nvector[{size}]: truth ~ dnorm(mu, s)\nmu <- a + b * x")
    a, b, s = columns(fit)
    for x in (X[::-1], NEW):
        for y in (fit.sim({"x": x}, seed=1), fit.predict({"x": x}, seed=1)):
            assert stats.kstest(((y - a - b * x) / np.hypot(1, s)).ravel(), "norm").pvalue > 1e-5


def test_a_new_measurement_of_a_latent_value_is_not_ignored():
    fit = fit_of(
        "y ~ dnorm(b * truth + a * k, s)\nx ~ dnorm(truth, 1)\nvector[n]: truth ~ dnorm(0, 1)"
    )
    for call in (fit.sim, fit.predict):
        with pytest.raises(instan.InstanError, match="measures `?truth"):
            call({"x": NEW, "k": 1})


def test_several_columns_are_drawn_together():
    # Without noise of its own, w has y's residuals at a = 0, b = 1: an improper posterior.
    w = DATA["y"] + X + np.random.default_rng(3).normal(0, 2, N)
    fit = fit_of("c(y, w) ~ multi_normal(c(a, b * x), R, s)\nR ~ dlkjcorr(2)", w=w)
    assert fit["R[1,2]"].mean() > 0.5
    (a, b), variance = columns(fit, "a b"), fit["s"].prod(axis=1, keepdims=True)
    found = fit.predict({"x": NEW}, of=["y", "w"], seed=1)
    products = (found["y"] - a) * (found["w"] - b * NEW) / variance
    assert products.mean() == pytest.approx(fit["R[1,2]"].mean(), abs=0.15)
    np.testing.assert_allclose(fit.predict({"x": NEW}, "mean", of="w"), b * NEW)


def test_a_band_is_the_populations(grouped):
    [ax] = instan.bandplot(grouped, "x").axes
    x, y = ax.lines[0].get_data()
    slope, intercept = np.polyfit(x, y, 1)
    assert slope == pytest.approx(grouped["b"].mean(), abs=0.02)
    assert intercept == pytest.approx((grouped["a"] * U.mean()).mean(), abs=0.1)
    x, y = instan.bandplot(grouped, "x", "mu").axes[0].lines[0].get_data()
    assert np.polyfit(x, y, 1)[0] == pytest.approx(slope, abs=0.3)
    x, y = instan.bandplot(grouped, "x", at={"g": "a"}).axes[0].lines[0].get_data()
    assert np.polyfit(x, y, 1)[0] == pytest.approx(5, abs=0.7)


def test_a_band_does_not_join_categories(grouped):
    [ax] = instan.bandplot(grouped, "sex").axes
    assert [line.get_linestyle() for line in ax.lines] == ["None", "None"]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["Female", "Male"]


def test_a_band_with_a_matrix_and_the_mean_of_a_gamma():
    lines = "w ~ dgamma2(mu, s)\nlog(mu) <- a + b * x + Z %*% v\nvector[2]: v ~ dnorm(0, 1)"
    fit = fit_of(lines, w=np.exp(X / 2) * RANDOM.gamma(9, 1 / 9, N), Z=(z := np.c_[G, G % 2] / 5))
    [ax] = instan.bandplot(fit, "x", predictions=False).axes
    (x, y), (a, b, _) = ax.lines[0].get_data(), columns(fit)
    mu = np.exp(a + b * x + fit["v"] @ z.mean(axis=0)[:, None])
    np.testing.assert_allclose(y, mu.mean(axis=0), rtol=0.01)


def test_zero_inflated_counts_are_replicated():
    fit = fit_of("k ~ dzipois(inv_logit(a), exp(b) * s)")
    a, b, s = columns(fit)
    p = 1 / (1 + np.exp(-a))
    zeros = p + (1 - p) * np.exp(-np.exp(b) * s)
    assert np.mean(fit.replicates(seed=1)["k"] == 0) == pytest.approx(zeros.mean(), abs=0.02)
    np.testing.assert_array_equal(fit.observed()["k"], DATA["k"])


def test_censored_times_are_checked_by_their_survival():
    lines = """t | seen == 1 ~ dexp(rate)
        t | seen == 0 ~ custom(exponential_lccdf(!Y | rate))
        rate <- s * exp(a + b * x)"""
    t, limit = RANDOM.exponential(size=N), RANDOM.exponential(2, N)
    fit = fit_of(lines, t=np.minimum(t, limit), seen=t < limit)
    a, b, s = columns(fit)
    np.testing.assert_allclose(fit.predict({"x": NEW}, "mean"), np.exp(-a - b * NEW) / s)
    x, y = instan.ppcplot(fit).axes[0].lines[-1].get_data()
    known = stats.ecdf(stats.CensoredData.right_censored(np.minimum(t, limit), t > limit)).sf
    np.testing.assert_allclose(y[1:], known.evaluate(x[1:]))


def test_a_report_says_why_it_has_no_predictive_check(tmp_path):
    fit = fit_of("y ~ custom(-square(y - a - b * x) / s - log(s) / 2)")
    instan.report(fit, tmp_path / "report.md")
    assert "There is no ppc plot" in (tmp_path / "report.md").read_text()


def test_an_approximation_of_a_formula_has_link():
    model = instan.ulam("y ~ dnorm(mu, s)\nmu <- a + b * x" + PRIORS, DATA, sample=False)
    found = model.pathfinder(seed=1)
    np.testing.assert_allclose(found.link({"x": NEW}), found.predict({"x": NEW}, "mean"))


def test_parameters_may_be_named_like_what_some_results_have():
    names = ["inside", "gaussian_draws", "trajectories", "columns", "formula", "optimum", "coef"]
    lines = f"y ~ dnorm(mu, s)\nmu <- a + b * x + {' + '.join(names)}\n"
    fit = fit_of(lines + f"c({', '.join(names)}) ~ dnorm(0, 0.1)")
    mu = sum(fit[name] for name in ["a", *names])
    np.testing.assert_allclose(fit.link({"x": 0})[:, 0], mu)
    np.testing.assert_array_equal(instan.extract_samples(fit).inside, fit["inside"])
    assert len(instan.precis(fit)) == 10
