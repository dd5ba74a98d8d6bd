import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from instan import CheckError, DataError, InstanWarning, ProgramError, coef, quap
from instan.rethinking import FormulaModel, extract_prior, extract_samples, link, sim, ulam

random = np.random.default_rng(2)
N = 24
x, g = random.normal(size=N), np.arange(N) % 3 + 1
y = random.normal(g + x)
DATA = {"x": x, "y": y, "g": g, "z": random.normal(x), "k": random.poisson(2, N), "c0": 0.5}
LINE = """y ~ dnorm(mu, sigma), mu <- a[g] + b * (x - mean(x) + c0), a[g] ~ dnorm(m, tau),
    c(b, m) ~ dnorm(0, 2), c(sigma, tau) ~ dexp(1)"""


@pytest.fixture(scope="module")
def fit():
    return ulam(LINE, DATA, seed=1)


def repeated(count, **values):
    return {name: np.broadcast_to(x, (count, *np.shape(x))) for name, x in values.items()}


def test_link_follows_the_draws_that_extract_samples_gives(fit):
    post = extract_samples(fit, 1000)
    assert np.array_equal(post.b, fit["b"][::4])
    wanted = post.a[:, g - 1] + np.outer(post.b, x - x.mean() + 0.5)
    np.testing.assert_allclose(link(fit), wanted)
    np.testing.assert_allclose(fit.link(n=10), wanted[::100])
    assert list(link(fit, flatten=False)) == ["mu"]


def test_new_data_keep_the_fitted_summaries_and_constants(fit):
    post = extract_samples(fit)
    wanted = post.a[:, 1:2] + np.outer(post.b, np.array([10, 20]) - x.mean() + 0.5)
    np.testing.assert_allclose(link(fit, {"x": [10, 20], "g": 2, "other": "a"}, post=post), wanted)
    assert link(fit, {"x": 1, "g": 1}).shape == (1000, 1)


@pytest.mark.parametrize(
    ("new", "words"),
    [
        ({"x": x}, "lack g"),
        ({"X": [1]}, "none of the columns"),
        ({"x": [1, np.nan], "g": 1}, r"x\[2\] is missing"),
        ({"x": [1, 2], "g": [0, 1]}, "counts from 1"),
        ({"x": [1, 2], "g": [1, 1, 2]}, "has [23] elements"),
        ({"x": 1, "g": 10**9}, "Number new groups from 4"),
        ({"x": ["low"], "g": 1}, "holds labels"),
    ],
)
def test_unfit_new_data(fit, new, words):
    with pytest.raises(DataError, match=words):
        link(fit, new)


def test_replace_overrides_parameters(fit):
    found = link(fit, replace={"a": [1, 2, 3], "b": 0})
    assert np.array_equal(found, np.tile(g, (1000, 1)))
    with pytest.raises(DataError, match="Did you mean `sigma`"):
        link(fit, replace={"sigm": 1})


def test_sim_adds_the_noise_and_ll_scores_it(fit):
    post = extract_samples(fit)
    mu, sigma = link(fit, post=post), post.sigma[:, None]
    drawn = sim(fit, post=post, seed=3)
    assert stats.kstest(((drawn - mu) / sigma).ravel(), "norm").pvalue > 1e-4
    assert np.array_equal(drawn, sim(fit, post=post, seed=3))
    np.testing.assert_allclose(sim(fit, post=post, ll=True), stats.norm.logpdf(y, mu, sigma))
    assert sim(fit, n=10_000).shape == (10_000, N)


def test_a_new_group_gets_one_fresh_effect_in_each_draw(fit):
    post = extract_samples(fit)
    mu = link(fit, {"g": [1, 5, 5, 4], "x": x.mean() - 0.5}, post=post, seed=1)
    np.testing.assert_allclose(mu[:, 0], post.a[:, 0])
    assert np.array_equal(mu[:, 1], mu[:, 2])
    fresh = (mu[:, 2:].T - post.m) / post.tau
    np.testing.assert_allclose(np.cov(fresh), np.eye(2), atol=0.1)


RHO, SCALES = np.array([[1, 0.6], [0.6, 1]]), np.array([1.0, 3.0])
SHARED = "s ~ dexp(1), Rho ~ lkj_corr(2)"


@pytest.mark.parametrize(
    ("lines", "values"),
    [
        (
            f"mu <- a[g] + b[g] * x, c(a, b)[g] ~ multi_normal(0, Rho, s), {SHARED}",
            {"a": [1, 2, 3], "b": [4, 5, 6], "Rho": RHO},
        ),
        (
            f"mu <- v[g, 1] + v[g, 2] * x, vector[2]: v[g] ~ multi_normal(0, Rho, s), {SHARED}",
            {"v": [[1, 4], [2, 5], [3, 6]], "Rho": RHO},
        ),
        (
            "mu <- v[g, 1] + v[g, 2] * x,"
            " transpars> matrix[g, 2]: v <- compose_noncentered(s, L, Z),"
            " matrix[2, g]: Z ~ normal(0, 1), vector[2]: s ~ dexp(1),"
            " cholesky_factor_corr[2]: L ~ lkj_corr_cholesky(2)",
            {
                "L": (L := np.linalg.cholesky(RHO)),
                "Z": np.linalg.solve(SCALES[:, None] * L, [[1, 2, 3], [4, 5, 6]]),
            },
        ),
    ],
)
def test_new_groups_get_correlated_effects(lines, values):
    model = FormulaModel(f"y ~ dnorm(mu, 1), {lines}", DATA)
    post = repeated(10_000, s=SCALES, **values)
    mu = link(model, {"g": [2, 2, 4, 4], "x": [0, 1, 0, 1]}, post=post, seed=1)
    np.testing.assert_allclose(mu[:, :2], [[2, 7]] * 10_000)
    covariance = np.cov(mu[:, 2], mu[:, 3] - mu[:, 2])
    np.testing.assert_allclose(covariance, RHO * np.outer(SCALES, SCALES), rtol=0.08)


def test_a_gaussian_process_refuses_a_new_group():
    formula = "y ~ dnorm(mu, 1), mu <- a[g], a[g] ~ GPL2(D, 1, 1, 0.1)"
    model = FormulaModel(formula, DATA | {"D": 1 - np.eye(3)})
    with pytest.raises(CheckError, match="no value for a new group"):
        link(model, {"g": [4]}, post={"a": [[1, 2, 3]]})


def test_a_stored_value_in_post_stands_until_its_sources_change():
    model = FormulaModel("y ~ dnorm(mu, 1), mu <- t * x, transpars> t <<- 2 * a, a ~ dnorm()", DATA)
    post = {"a": [1.0], "t": [5.0]}
    assert link(model, {"x": [1]}, post=post) == 5
    assert link(model, {"x": [1]}, post=post, replace={"a": 3}) == 6


def test_several_linear_models_come_by_name():
    formula = "k ~ dzipois(p, l), logit(p) <- a, log(l) <- a * x, a ~ dnorm(0, 1)"
    found = link(FormulaModel(formula, DATA), {"x": [0, 2]}, post={"a": [1.0]})
    np.testing.assert_allclose([found.p[0], found.l[0]], [[expit(1)] * 2, [1, np.exp(2)]])


def test_simulated_outcomes_feed_later_ones():
    formula = "y ~ dnorm(b * k, 0.1), k ~ dpois(l), log(l) <- x * b / 10, b ~ dnorm(0, 1)"
    model, post = FormulaModel(formula, DATA), repeated(4000, b=10.0)
    drawn = sim(model, {"x": [0, 1]}, post=post, vars=["k", "y"], seed=1)
    assert drawn.k.dtype.kind == "i"
    assert np.array_equal(np.rint(drawn.y / 10), drawn.k)
    np.testing.assert_allclose(drawn.k.mean(0), [1, np.e], rtol=0.08)
    assert np.array_equal(sim(model, {"x": [0, 1]}, post=post, vars=["y", "k"], seed=1).y, drawn.y)


def test_joint_outcomes_are_drawn_together():
    model = FormulaModel(f"c(y, z) ~ multi_normal(c(0, x), Rho, s), {SHARED}", DATA)
    post = repeated(10_000, Rho=RHO, s=SCALES)
    drawn = sim(model, {"x": [5]}, post=post, seed=1)
    assert abs(drawn.z.mean() - 5) < 0.15
    assert abs(np.corrcoef(drawn.y[:, 0], drawn.z[:, 0])[0, 1] - 0.6) < 0.03
    exact = stats.multivariate_normal(cov=RHO * np.outer(SCALES, SCALES))
    found = sim(model, post=post, n=1, ll=True)[0]
    np.testing.assert_allclose(found, exact.logpdf(np.c_[y, DATA["z"] - x]))


def test_ordered_outcomes_are_drawn_between_their_cut_points():
    model = FormulaModel("g ~ dordlogit(b * x, cuts), c(b, cuts) ~ dnorm(0, 1)", DATA)
    drawn = sim(model, {"x": [1]}, post=repeated(10_000, b=1.0, cuts=[0, 2]), seed=1)
    np.testing.assert_allclose([(drawn <= k).mean() for k in (1, 2)], expit([-1, 1]), atol=0.02)


@pytest.mark.parametrize("lines", ["y ~ dnorm(m, x^1)", "y ~ dnorm(m, s), s <- x^1"])
def test_the_log_likelihood_of_inline_arguments(lines):
    model = FormulaModel(f"{lines}, m ~ dnorm(0, 1)", {"y": [1, 2, 4], "x": [1, 2, 3]})
    found = sim(model, post={"m": [0.0]}, ll=True)
    np.testing.assert_allclose(found, [[-1.4189, -2.1121, -2.9064]], atol=1e-4)


def test_conditional_lines_of_an_outcome_join():
    formula = "y | g == 1 ~ dnorm(a, 1), y | g > 1 ~ dnorm(-a, 1), a ~ dnorm(0, 1)"
    model, mean = FormulaModel(formula, DATA), np.where(g == 1, 50, -50)
    np.testing.assert_allclose(sim(model, post={"a": [50]}, ll=True)[0], stats.norm.logpdf(y, mean))
    np.testing.assert_allclose(sim(model, post={"a": [50]})[0], mean, atol=6)


def test_imputed_values_serve_the_fitted_rows_only():
    formula = "y ~ dnorm(mu, 1), mu <- b * x, x ~ dnorm(b, 0.01), b ~ dnorm(3, 1)"
    model = FormulaModel(formula, {"y": [1, 2, 3], "x": [1, None, 3]})
    post = {"b": [2.0], "x_impute": [[7.0]]}
    assert link(model, post=post).tolist() == [[2, 14, 6]]
    assert link(model, {"x": [5, 6]}, post=post).tolist() == [[10, 12]]
    np.testing.assert_allclose(sim(model, post=post, vars="x"), 2, atol=0.1)
    prior = extract_prior(model, seed=1)
    np.testing.assert_allclose(prior.x_impute[:, 0], prior.b, atol=0.1)


def test_an_outcome_drawn_jointly_with_an_imputed_column():
    data = {"x": [1, None], "y": [1, 2], "g": [1, 2]}
    model = FormulaModel("c(x, y) ~ dmvnorm(c(0, 50), Rho), Rho ~ dlkjcorr(2), a[g] ~ dexp()", data)
    np.testing.assert_allclose(sim(model, post=extract_prior(model, 3)), 50, atol=6)


def test_failed_draws_are_counted_and_custom_lines_refuse():
    model = FormulaModel("y ~ dnorm(0, s), s ~ dexp(1)", DATA)
    with pytest.warns(InstanWarning, match=r"(?s)1 of 2 draws fail.*1 \| y ~ dnorm"):
        drawn = sim(model, post={"s": [1, -1]})
    assert np.isnan(drawn).all(1).tolist() == [False, True]
    custom = FormulaModel("y ~ custom(-(y - s)^2), s ~ dexp(1)", DATA)
    with pytest.raises(CheckError, match="Line 1: `y ~ custom"):
        sim(custom, post={"s": [1]})
    assert sim(custom, {"y": [0, 3]}, post={"s": [1]}, ll=True).tolist() == [[-1, -4]]


def test_the_prior_keeps_its_declarations():
    formula = """
        y ~ dnorm(a[g], s), a[g] ~ dnorm(m, 1), m ~ dnorm(5, 2), s ~ dcauchy(0, 1), b ~ dnorm(0, 1),
        g ~ dordlogit(0, cuts), cuts ~ dnorm(0, 1), simplex[3]: w ~ dirichlet(2), gq> t <<- 2 * m,
        corr_matrix[2]: Rho ~ lkj_corr(3), e[1] ~ dexp(1), e[2] ~ dnorm(0, 1)"""
    prior = extract_prior(FormulaModel(formula, DATA, constraints={"b": "upper=-1"}), 4000, seed=1)
    checks = [
        (prior.a[:, 2], stats.norm(5, np.sqrt(5)).cdf),
        (prior.a[:, 0] - prior.m, stats.norm.cdf),
        (prior.s, stats.halfcauchy.cdf),
        (prior.b, stats.truncnorm(-np.inf, -1).cdf),
        (prior.cuts[:, 1], lambda c: stats.norm.cdf(c) ** 2),
        (prior.w[:, 0], stats.beta(2, 4).cdf),
        (prior.Rho[:, 0, 1], stats.beta(3, 3, -1, 2).cdf),
        (prior.e[:, 0], stats.expon.cdf),
        (prior.e[:, 1], stats.norm.cdf),
    ]
    assert all(stats.kstest(draws, cdf).pvalue > 1e-5 for draws, cdf in checks)
    assert np.array_equal(prior.t, 2 * prior.m)


@pytest.mark.parametrize(
    ("lines", "mean"),
    [
        ("a ~ custom(-(a - 3)^2)", 3),
        ("a ~ dnorm(0, 1), a ~ dnorm(4, 1)", 2),
        ("a ~ dnorm(0, 1) & T[6,]", 6.16),
    ],
)
def test_a_prior_that_cannot_be_drawn_is_sampled(lines, mean):
    prior = extract_prior(FormulaModel(f"y ~ dnorm(a, 0.1), {lines}", DATA), seed=1)
    assert prior.a.shape == (1000,)
    assert abs(prior.a.mean() - mean) < 0.12


def test_a_flat_prior_has_no_draws():
    with pytest.raises(ProgramError, match="a has a flat prior"):
        extract_prior(FormulaModel("y ~ dnorm(a, 1)", DATA, start={"a": 0}))


def test_new_data_set_a_parameter_that_goes_by_row_and_must_be_of_use():
    formula = f"""y ~ dnorm(mu, 0.001), mu <- b * (t[i] - mean(t)), x ~ dnorm(t, 1),
        vector[{N}]: t ~ dnorm(0, 1), b ~ dnorm(0, 1)"""
    model, post = FormulaModel(formula, DATA), repeated(1, b=2, t=np.ones(N))
    assert link(model, {"t": [0, 5]}, post=post).tolist() == [[-2, 8]]
    assert sim(model, {"t": [0, 5]}, post=post).round().tolist() == [[-2, 8]]
    for name, words in (("x", "Nothing in the new data .x"), ("nonsense", "none of the columns")):
        with pytest.raises(DataError, match=words):
            link(model, {name: [0, 5]}, post=post)


def test_the_row_number_alone_may_be_the_predictor():
    model = FormulaModel("y ~ dnorm(mu, 0.001), mu <- b * i, b ~ dnorm(0, 1)", DATA)
    for predict in (link, sim):
        assert np.array_equal(predict(model, post={"b": [2]}).round(), [2 * np.arange(1, N + 1)])


@pytest.mark.parametrize(
    ("line", "rows", "low", "high", "family"),
    [
        ("dnorm(x, 1) & T[0,]", [-60, -2, 1], 0, np.inf, stats.norm),
        ("dnorm(x, 1) & T[,3]", [50, 5], -np.inf, 3, stats.norm),
        ("dnorm(x, 1) & T[1,1.1]", [-20, 1, 20], 1, 1.1, stats.norm),
        ("std_normal() & T[x + 5,]", [0], 5, np.inf, stats.norm),
        ("dgamma(x, 1) & T[,3]", [40], 0, 3, stats.gamma),
        ("dpois(x) & T[1,]", [1e-6, 0.05], 0, np.inf, stats.poisson),
        ("dpois(x) & T[,3]", [30], -1, 3, stats.poisson),
    ],
)
@pytest.mark.filterwarnings("ignore:(?s).*no effect on the fit")
def test_truncated_draws_reach_far_into_a_tail(line, rows, low, high, family):
    model = FormulaModel(f"y ~ {line}, b ~ dnorm(0, 1)", {"y": [1, 1], "x": [1, 1]})
    draws = sim(model, {"x": rows}, post={"b": np.zeros(2000)}, seed=1)
    for column, given in zip(draws.T, map(family, rows), strict=True):
        tail = given.logsf if given.cdf(low) > 0.5 else given.logcdf
        points = np.quantile(column, [0.1, 0.5, 0.9], method="lower")
        first, last, *inner = np.exp(tail([low, high, *points]) - tail([low, high]).max())
        found = (column[:, None] <= points).mean(0)
        np.testing.assert_allclose(found, (np.array(inner) - first) / (last - first), atol=0.05)


def test_a_call_is_not_swayed_by_those_before_it(fit):
    first, drawn = link(fit), sim(fit, seed=1)
    first[:] = 0
    np.testing.assert_array_equal(link(fit, replace={"mu": 1}), 1)
    assert (sim(fit, ll=True) < 1).all()
    post = extract_samples(fit, 1000)
    np.testing.assert_allclose(link(fit), post.a[:, g - 1] + np.outer(post.b, x - x.mean() + 0.5))
    np.testing.assert_array_equal(sim(fit, seed=1), drawn)
    assert sim(fit, replace={"mu": 100}).min() > 90


def test_what_a_fit_cannot_give_is_explained(fit):
    with pytest.raises(KeyError, match="link computes it"):
        fit["mu"]
    model = FormulaModel("y | g == 1 ~ dnorm(a, 1), y | g > 1 ~ skip(), a ~ dnorm(0, 1)", DATA)
    with pytest.warns(InstanWarning, match="row 2: no line covers it"):
        sim(model, post={"a": [0.0]})


SHOPS = pd.DataFrame({"g": list("baba"), "x": [1.0, 2, 4, 3], "z": [0.0, 1, 1, 5]})
SHOPS["y"] = 2 * SHOPS.x - SHOPS.z + 10 * (SHOPS.g == "b")
SALES = "y ~ dnorm(mu, 0.001), mu <- a[g] + X %*% w - shift, a[g] ~ dnorm(0, 9), w ~ dnorm(0, 9)"


def sales(columns=("x", "z"), **changed):
    return quap(SALES, [SHOPS.assign(**changed), {"X": SHOPS[list(columns)], "shift": 0}], seed=1)


def test_coefficients_are_matched_by_the_columns_of_their_matrix():
    fit, other = sales(), sales(("z", "x"))
    for post in (
        other,
        extract_samples(other, 10),
        {"a": [0, 10], "w": pd.Series({"z": -1, "x": 2})},
    ):
        assert link(fit, post=post).mean(0) == pytest.approx(SHOPS.y, abs=0.01)
    for w in (pd.Series({"z": 0, "x": 1}), pd.Series({"first": 1, "second": 0})):
        assert link(fit, replace={"w": w, "a": 0})[0].tolist() == SHOPS.x.tolist()


def test_post_may_be_a_point_or_a_frame_of_cells():
    fit, other = sales(), sales(g=pd.Categorical(SHOPS.g, ["b", "a"]))
    by_label = {"a": pd.DataFrame({"b": [10], "a": [0]}), "w": [[2, -1]]}
    for post in (coef(fit), coef(other), fit.draws_pd(), by_label):
        assert link(fit, post=post).mean(0) == pytest.approx(SHOPS.y, abs=0.01)
    with pytest.raises(DataError, match=r"post has 'a\[1\]', but the model has 'a\[a\]', 'a"):
        link(fit, post=fit.draws_pd().drop(columns="a[2]"))


def test_new_data_as_a_row_or_a_column_and_their_constants():
    model = FormulaModel(
        "y ~ dnorm(mu, 1), mu <- b * (x - xbar), b ~ dnorm(0, 1)", [SHOPS, {"xbar": 1}]
    )
    post = {"b": 2}
    assert link(model, SHOPS.iloc[2], post=post).tolist() == [[6]]
    assert link(model, SHOPS.x[:2], post=post).tolist() == [[0, 2]]
    assert link(model, SHOPS[:2].assign(xbar=0), post=post).tolist() == [[2, 4]]
    with pytest.warns(InstanWarning, match="`Xbar`.* `xbar` keeps its fitted value"):
        link(model, {"x": [1], "Xbar": 0}, post=post)
    with pytest.raises(DataError, match="xbar is data"):
        link(model, post=post, replace={"xbar": 0})
