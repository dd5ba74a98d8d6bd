"""`predict` on Stan programs, against closed forms in the draws."""

import warnings

import numpy as np
import pytest
from scipy import special, stats

import instan
from instan import CheckError
from instan.compiler.library import catalogue
from instan.errors import DataError, InstanWarning

pytestmark = pytest.mark.filterwarnings("ignore:Do not trust")

RANDOM = np.random.default_rng(1)
N = 40
X, NEW = RANDOM.normal(2, 1, N), np.array([-1.0, 2.0, 4.0])
Y = 1 + X + RANDOM.normal(size=N)
COUNTS = RANDOM.poisson(np.exp(X / 2)) * (RANDOM.random(N) < 0.7)
G = np.arange(N) % 5 + 1
TALLY = "array[5] int count = rep_array(0, 5); for (n in 1:N) count[g[n]] += 1;"


def fit_of(model, data=None, declared="vector[N] y;", parameters="", derived="", functions=""):
    code = f"""functions {{ {functions} }}
data {{ int N; vector[N] x; {declared} }}
transformed data {{ {derived} }}
parameters {{ real a; real b; real<lower=0> s; real<lower=0, upper=1> p; {parameters} }}
model {{ a ~ normal(0, 2); b ~ normal(0, 1); s ~ lognormal(0, 0.3); p ~ beta(5, 5);
{model} }}"""
    with warnings.catch_warnings(action="ignore", category=InstanWarning):
        given = {"x": X, "y": Y, **(data or {})}
        return instan.Model(code=code).sample(given, seed=1, chains=2, iter_sampling=200)


def columns(fit, names="a b s p"):
    return [fit[name][:, None] for name in names.split()]


def assert_follows(fit, cdf, data=None, **options):
    """Draws put through their own cdf are uniform. Where it jumps, a point of the jump is taken."""
    y = fit.predict(data or {"x": NEW}, draws=4000, seed=1, **options)
    y = y.reshape(400, 10, -1).swapaxes(0, 1)
    low, high = cdf(y - 1e-9), cdf(y)
    shares = low + np.random.default_rng(0).random(y.shape) * (high - low)
    assert stats.kstest(shares.ravel(), "uniform").pvalue > 1e-5


def assert_mean(fit, expected, data=None, **options):
    found = fit.predict(data or {"x": NEW}, "mean", **options)
    np.testing.assert_allclose(found, np.broadcast_to(expected, found.shape), 1e-5, 1e-8)


@pytest.fixture(scope="module")
def line():
    return fit_of("y ~ normal(a + b * x, s);")


def test_a_regression(line):
    a, b, s, _ = columns(line)
    assert_mean(line, a + b * NEW)
    assert_follows(line, stats.norm(a + b * NEW, s).cdf)
    found = line.predict({"x": NEW, "y": [0, 1, 2]}, "log_lik")
    np.testing.assert_allclose(found, stats.norm(a + b * NEW, s).logpdf([0, 1, 2]))
    np.testing.assert_allclose(line.predict(kind="log_lik"), line.log_lik())
    assert line.predict(draws=7).shape == (7, N)
    np.testing.assert_array_equal(line.predict(seed=2), line.predict(seed=2))


def test_every_result_with_points_predicts(line):
    posterior = line.posterior
    for result in (line.prior(100, 1), posterior.pathfinder(seed=1), posterior.laplace_sample()):
        assert_mean(result, result["a"][:, None] + result["b"][:, None] * NEW)


def test_an_ensemble_of_programs_takes_new_data(line):
    found = instan.ensemble([line, line], data={"x": NEW}, weights=[1, 1], seed=1)["sim"]
    a, b, *_ = columns(line)
    np.testing.assert_allclose(found.mean(axis=0), (a + b * NEW).mean(axis=0), atol=0.25)


@pytest.mark.parametrize(
    ("data", "kind", "message"),
    [
        ({"y": [1.0, 2.0]}, "mean", "lack x"),
        ({"x": NEW}, "log_lik", "lack y"),
        ({"x": X + 1}, "log_lik", "lack y"),
        ({"z": NEW}, "mean", "none of the program's data"),
        ({"x": NEW, "N": 4}, "mean", "x has size 3"),
    ],
)
def test_unfit_new_data(line, data, kind, message):
    with pytest.raises(DataError, match=message):
        line.predict(data, kind)


@pytest.mark.parametrize(
    ("derived", "z"),
    [
        ("vector[N] z = (x - mean(x)) / sd(x);", "z"),
        ("", "(x - sum(x) / N) / sqrt(dot_self(x - mean(x)) / (N - 1))"),
        (
            "real m = 0; vector[N] z; real t; for (n in 1:N) m += x[n]; m /= N;"
            " for (n in 1:N) { t = x[n] - m; z[n] = t / sd(x); }",
            "z",
        ),
        (
            "matrix[N, 1] X = rep_matrix(x, 1); matrix[N, 1] Z;"
            " for (k in 1:1) Z[, k] = (X[, k] - mean(X[, k])) / sd(X[, k]);",
            "Z[, 1]",
        ),
        ("matrix[N, 1] Q = qr_thin_Q(rep_matrix(x - mean(x), 1)) * sqrt(N - 1);", "Q[, 1]"),
    ],
)
def test_summaries_stay_as_fitted(derived, z):
    fit = fit_of(f"y ~ normal(a + b * ({z}), s);", derived=derived)
    a, b, *_ = columns(fit)
    assert_mean(fit, a + b * (NEW - X.mean()) / X.std(ddof=1))


@pytest.mark.parametrize(
    ("derived", "term", "expected"),
    [
        ("", "x[n] - x[1]", NEW - X[0]),
        ("", "g[n] - max(g)", [-3, -2, -3]),
        ("int least = min(g);", "x[g[n] - least + 1] - sum(x) / N", NEW[[1, 2, 1]] - X.mean()),
        ("", "n - N %/% 2", [-19, -18, -17]),
        ("", "(x[n] - x[1]) / (x[N] - x[1])", (NEW - X[0]) / (X[-1] - X[0])),
        (
            "real first; first = x[1]; real span = x[N] - first; vector[N] u = x - first;",
            "u[n] / span",
            (NEW - X[0]) / (X[-1] - X[0]),
        ),
        (
            "matrix[N, 2] M = rep_matrix(x, 2), Z; for (k in 1:2) Z[, k] = M[, k] - M[1, k];",
            "Z[n, 2]",
            NEW - X[0],
        ),
        (
            "matrix[N, 2] M = rep_matrix(x, 2); row_vector[2] top = M[1];",
            "(M - rep_matrix(top, N))[n, 1] + M[n, 2] - top[2]",
            2 * (NEW - X[0]),
        ),
        ("", "a * x[1] + x[n] + a", NEW),  # the new first row, which is -1
        (TALLY, "x[n] / count[g[n]]", NEW / 8),
        (TALLY + "array[N] int own = count[g];", "x[n] / to_vector(own)[n]", NEW / 8),
        ("int total = sum(g); int copy = total;", "x[n] / copy", NEW / 120),
        ("int total = sum(g); array[2] int both = {total, N};", "x[n] / both[1]", NEW / 120),
        ("array[N] int each = rep_array(N, N);", "x[n] / to_vector(each)[n]", NEW / N),
    ],
)
def test_baselines_and_counts_stay_as_fitted(derived, term, expected):
    model = f"for (n in 1:N) y[n] ~ normal(a + b * ({term}), s);"
    fit = fit_of(model, {"g": G}, "vector[N] y; array[N] int g;", derived=derived)
    a, b, *_ = columns(fit)
    assert_mean(fit, a + b * expected, {"x": NEW, "g": [2, 3, 2]})


@pytest.mark.parametrize(
    "term",
    [
        "target += log_mix(p, normal_lpdf(y[n] | a + b * x[n], s), normal_lpdf(y[n] | -3, 2));",
        "vector[2] lp = log([p, 1 - p]'); vector[2] m = [a + b * x[n], -3]';"
        " for (k in 1:2) lp[k] += normal_lpdf(y[n] | m[k], k == 1 ? s : 2);"
        " target += log_sum_exp(lp);",
        "y[n] ~ mixed(p, a + b * x[n], s);",
    ],
)
def test_a_mixture_however_it_is_written(term):
    functions = """real mixed_lpdf(real y, real p, real m, real s) {
      return log(p * exp(normal_lpdf(y | m, s)) + (1 - p) * exp(normal_lpdf(y | -3, 2))); }"""
    fit = fit_of(f"for (n in 1:N) {{ {term} }}", functions=functions)
    a, b, s, p = columns(fit)
    first, second = stats.norm(a + b * NEW, s), stats.norm(-3, 2)
    assert_mean(fit, p * (a + b * NEW) - 3 * (1 - p))
    assert_follows(fit, lambda y: p * first.cdf(y) + (1 - p) * second.cdf(y))
    found = fit.predict({"x": NEW, "y": NEW}, "log_lik")
    np.testing.assert_allclose(found, np.log(p * first.pdf(NEW) + (1 - p) * second.pdf(NEW)))


def test_a_baseline_inside_a_function_is_refused():
    functions = "vector since(vector v) { return v - v[1]; }"
    fit = fit_of("y ~ normal(a + b * since(x), s);", functions=functions)
    with pytest.raises(CheckError, match=r"`v\[1\]` summarises rows"):
        fit.predict({"x": NEW})


def test_a_summary_of_a_local_variable_stays_as_fitted():
    fit = fit_of("vector[N] m = exp(b * x); y ~ normal(a + m / mean(m), s);")
    a, b, *_ = columns(fit)
    assert_mean(fit, a + np.exp(b * NEW) / np.exp(b * X).mean(axis=1, keepdims=True))


@pytest.mark.parametrize("shift", [0, 2, 8])
def test_zero_inflation(shift):
    model = """for (n in 1:N) { real lp = poisson_log_lpmf(y[n] | a + b * x[n]);
      if (y[n] == 0) target += log_mix(p, 0, lp); else target += log1m(p) + lp; }"""
    counts = np.random.default_rng(0).poisson(np.exp(shift + X / 2)) * (COUNTS > 0)
    fit = fit_of(model, {"y": counts}, "array[N] int y;")
    a, b, _, p = columns(fit)
    rate = np.exp(a + b * NEW)
    assert_mean(fit, (1 - p) * rate)
    assert_follows(fit, lambda y: p * (y >= 0) + (1 - p) * stats.poisson(rate).cdf(y))
    assert fit.predict().dtype == int


def test_a_mixture_of_large_and_small_counts():
    parts = "neg_binomial_2_lpmf(y[n] | 30 * s, 2), binomial_lpmf(y[n] | 25, inv_logit(b * x[n]))"
    fit = fit_of(
        f"for (n in 1:N) target += log_mix(p, {parts});",
        {"y": 2 * COUNTS.clip(0, 9)},
        "array[N] int y;",
    )
    _, b, s, p = columns(fit)
    first, second = stats.nbinom(2, 2 / (2 + 30 * s)), stats.binom(25, special.expit(b * NEW))
    assert_mean(fit, p * first.mean() + (1 - p) * second.mean())
    assert_follows(fit, lambda y: p * first.cdf(y) + (1 - p) * second.cdf(y))


def test_a_hurdle_for_counts():
    model = """for (n in 1:N) if (y[n] == 0) 1 ~ bernoulli(p);
      else { 0 ~ bernoulli(p); y[n] ~ poisson(exp(a + b * x[n])) T[1, ]; }"""
    fit = fit_of(model, {"y": COUNTS}, "array[N] int<lower=0> y;")
    a, b, _, p = columns(fit)
    rate = np.exp(a + b * NEW)
    assert_mean(fit, (1 - p) * rate / -np.expm1(-rate))


def test_a_function_of_a_count():
    functions = "real shifted(int y, real m) { return poisson_log_lpmf(y - 2 | m); }"
    model = "for (n in 1:N) target += shifted(y[n], a + b * x[n]);"
    fit = fit_of(model, {"y": COUNTS + 2}, "array[N] int<lower=2> y;", functions=functions)
    a, b, *_ = columns(fit)
    assert_mean(fit, 2 + np.exp(a + b * NEW))


def test_a_hurdle_for_amounts():
    model = """for (n in 1:N) if (y[n] > 0)
      target += log1m(p) + lognormal_lpdf(y[n] | a + b * x[n], s); else target += log(p);"""
    fit = fit_of(model, {"y": COUNTS * 1.5}, "vector<lower=0>[N] y;")
    a, b, s, p = columns(fit)
    amount = stats.lognorm(s, scale=np.exp(a + b * NEW))
    assert_mean(fit, (1 - p) * amount.mean())
    assert_follows(fit, lambda y: p * (y >= 0) + (1 - p) * amount.cdf(y))


def test_values_that_pile_up_at_a_limit():
    model = """for (n in 1:N) if (y[n] >= 4) target += normal_lccdf(4 | a + b * x[n], s);
      else y[n] ~ normal(a + b * x[n], s);"""
    fit = fit_of(model, {"y": np.minimum(Y, 4)})
    a, b, s, _ = columns(fit)
    mu, law = a + b * NEW, stats.norm(a + b * NEW, s)
    assert_mean(fit, mu * law.cdf(4) - s**2 * law.pdf(4) + 4 * law.sf(4))
    assert_follows(fit, lambda y: np.where(y >= 4, 1, law.cdf(y)))


def test_times_that_a_flag_censors_are_predicted_whole():
    model = """for (n in 1:N) if (c[n]) target += weibull_lccdf(y[n] | s, exp(a + b * x[n]));
      else y[n] ~ weibull(s, exp(a + b * x[n]));"""
    fit = fit_of(model, {"y": np.exp(Y / 3), "c": G == 1}, "vector[N] y; array[N] int c;")
    a, b, s, _ = columns(fit)
    law = stats.weibull_min(s, scale=np.exp(a + b * NEW))
    assert_mean(fit, law.mean())
    assert_follows(fit, law.cdf)
    found = fit.predict({"x": NEW, "y": [1, 1, 1], "c": [0, 1, 0]}, "log_lik")
    np.testing.assert_allclose(found, np.where([0, 1, 0], law.logsf(1), law.logpdf(1)))


@pytest.mark.parametrize(
    "model",
    [
        "y ~ normal(a + b * x, s) T[2, ];",
        "for (n in 1:N) target += normal_lpdf(y[n] | a + b * x[n], s)"
        " - normal_lccdf(2 | a + b * x[n], s);",
    ],
)
def test_truncation(model):
    fit = fit_of(model, {"y": 2 + abs(Y - 2)}, "vector<lower=2>[N] y;")
    a, b, s, _ = columns(fit)
    mu = a + b * NEW
    z = (2 - mu) / s
    assert_mean(fit, mu + s * np.exp(stats.norm.logpdf(z) - stats.norm.logsf(z)))
    assert_follows(fit, stats.truncnorm(z, np.inf, mu, s).cdf)
    np.testing.assert_allclose(fit.predict(kind="log_lik"), fit.log_lik())


def test_truncated_counts():
    fit = fit_of("y ~ poisson(exp(a + b * x)) T[1, ];", {"y": COUNTS + 1}, "array[N] int y;")
    a, b, *_ = columns(fit)
    assert_mean(fit, np.exp(a + b * NEW) / -np.expm1(-np.exp(a + b * NEW)))


def test_ordered_categories():
    model = "c ~ normal(0, 3); y ~ ordered_logistic(b * x, c);"
    fit = fit_of(model, {"y": np.digitize(Y, [2, 4]) + 1}, "array[N] int y;", "ordered[2] c;")
    below = special.expit(fit["c"][:, None] - (fit["b"][:, None] * NEW)[..., None])
    assert_mean(fit, np.diff(below, prepend=0, append=1))
    assert_follows(
        fit, lambda y: (y >= 3) + below[..., 0] * (y // 1 == 1) + below[..., 1] * (y // 1 == 2)
    )


def test_a_glm_on_a_matrix():
    declared, data = "int K; matrix[N, K] Z; array[N] int y;", {"y": Y > 3, "Z": np.c_[X, G]}
    fit = fit_of(
        "w ~ normal(0, 1); y ~ bernoulli_logit_glm(Z, a, w);", data, declared, "vector[K] w;"
    )
    new = np.c_[NEW, NEW**2]
    assert_mean(fit, special.expit(fit["a"][:, None] + fit["w"] @ new.T), {"Z": new})
    with pytest.raises(DataError, match="w.*fitted with size 2.*make it 1"):
        fit.predict({"Z": new[:, :1]})


def test_vectors_as_outcomes():
    model = "for (n in 1:N) y[n] ~ multi_normal([a, b * x[n]]', [[1, p], [p, 1]]);"
    fit = fit_of(model, {"y": np.c_[Y, Y]}, "array[N] vector[2] y;")
    a, b, _, p = columns(fit)
    mean = np.stack([a + 0 * NEW, b * NEW], axis=-1)
    assert_mean(fit, mean)
    gaps = fit.predict({"x": NEW}, seed=1) - mean
    assert np.mean(gaps[..., 0] * gaps[..., 1]) == pytest.approx(p.mean(), abs=0.2)
    np.testing.assert_allclose(fit.predict(kind="log_lik"), fit.log_lik())


def test_a_series_is_predicted_one_step_ahead():
    fit = fit_of("y[2:N] ~ normal(a + b * y[1:(N - 1)], s);")
    a, b, *_ = columns(fit)
    assert_mean(fit, np.c_[a * np.nan, a + b * NEW[:2]], {"y": NEW})
    with pytest.raises(DataError, match="lack y"):
        fit.predict({"N": 3})


@pytest.mark.parametrize("new", [NEW, X[::-1]])
def test_latent_values_are_redrawn_for_new_rows(new):
    fit = fit_of("t ~ normal(a + b * x, s); y ~ normal(t, 0.5);", parameters="vector[N] t;")
    a, b, s, _ = columns(fit)
    assert_follows(fit, stats.norm(a + b * new, np.hypot(s, 0.5)).cdf, {"x": new})
    np.testing.assert_allclose(fit.predict(kind="mean"), fit["t"])


@pytest.mark.parametrize("centred", [True, False])
def test_varying_effects(centred):
    model = "e ~ normal(a + p * u, s); y ~ normal(e[g] + b * x, 1);"
    if not centred:
        model = "vector[J] f = a + p * u + s * e; e ~ std_normal(); y ~ normal(f[g] + b * x, 1);"
    declared = "vector[N] y; int J; array[N] int<lower=1, upper=J> g; vector[J] u;"
    u = np.arange(7.0)
    fit = fit_of(model, {"g": G, "u": u[:5]}, declared, "vector[J] e;")
    a, b, s, p = columns(fit)
    effects = fit["e"] if centred else a + p * u[:5] + s * fit["e"]
    new = {"x": NEW, "g": [2, 1, 2]}
    assert_mean(fit, effects[:, [1, 0, 1]] + b * NEW, new)
    centre = a + p * u[[1, 0, 1]] + b * NEW
    assert_mean(fit, centre, new, effects="population")
    assert_follows(fit, stats.norm(centre, np.hypot(s, 1)).cdf, new, effects="new")

    more = {"x": [0, 0, 0], "g": [2, 7, 7], "u": u}
    found = fit.predict(more, "mean", seed=1)
    np.testing.assert_allclose(found[:, 0], effects[:, 1])
    np.testing.assert_array_equal(found[:, 1], found[:, 2])
    assert stats.kstest(((found[:, 1:2] - a - 6 * p) / s).ravel(), "norm").pvalue > 1e-5
    with pytest.raises(DataError, match="lack u"):
        fit.predict({"x": [0], "g": [6]})


def test_correlated_effects():
    model = """matrix[J, 2] f = (diag_pre_multiply([s, p]', L) * z)';
      L ~ lkj_corr_cholesky(2); to_vector(z) ~ std_normal();
      for (n in 1:N) y[n] ~ normal(a + f[g[n], 1] + (b + f[g[n], 2]) * x[n], 1);"""
    parameters = "matrix[2, J] z; cholesky_factor_corr[2] L;"
    fit = fit_of(model, {"g": G, "J": 5}, "vector[N] y; int J; array[N] int g;", parameters)
    a, b, s, p = columns(fit)
    new = {"x": NEW, "g": [6, 7, 8]}
    assert_mean(fit, a + b * NEW, new, effects="population")
    variance = 1 + s**2 + (p * NEW) ** 2 + 2 * s * p * NEW * fit["L"][:, 1, :1]
    assert_follows(fit, stats.norm(a + b * NEW, np.sqrt(variance)).cdf, new)
    old = fit.predict({"x": [0, 0], "g": [3, 6]}, "mean")[:, :1]
    np.testing.assert_allclose(old, a + s * fit["z"][:, :1, 2])


def test_groups_are_found_by_their_labels():
    declared, labels = "vector[N] y; int J; array[N] int g;", np.array(list("edcba"))[G - 1]
    model = "e ~ normal(a, s); y ~ normal(e[g], 1);"
    fit = fit_of(model, {"g": labels}, declared, "vector[J] e;")
    assert_mean(fit, np.c_[fit["e[d]"], fit["e[a]"]], {"g": ["d", "a"]})
    with pytest.raises(DataError, match="new_groups=True"):
        fit.predict({"g": ["z"]})
    a, _, s, _ = columns(fit)
    assert_follows(fit, stats.norm(a, np.hypot(s, 1)).cdf, {"g": ["z"]}, new_groups=True)


def test_fixed_effects_have_no_new_group():
    declared = "vector[N] y; int J; array[N] int g;"
    fit = fit_of(
        "e ~ normal(0, 1); y ~ normal(e[g], s);", {"g": G, "J": 5}, declared, "vector[J] e;"
    )
    with pytest.raises(CheckError, match="Line 4: `e` has no value for a new group"):
        fit.predict({"g": [6]})
    with pytest.raises(CheckError, match="no varying effects"):
        fit.predict(effects="population")


@pytest.mark.parametrize(
    ("model", "why"),
    [
        ("y - b * x ~ normal(a, s);", "density of a residual"),
        ("y ~ normal(b * sort_asc(x), s);", "ties the rows together"),
        ("vector[N] m = b * x; m -= mean(m); y ~ normal(m, s);", "summarises rows"),
        ("t ~ std_normal(); y ~ normal((x * x') * t, s);", "ties the rows together"),
        ("y ~ multi_normal(b * x, diag_matrix(rep_vector(s, N)));", "ties the rows"),
        ("for (n in 1:N) y[n] ~ normal(b * rank(x, n), s);", "summarises rows"),
        ("y ~ normal(b * x, s); target += -N * log1m_exp(-s / 9);", "grows with the rows"),
        ("t ~ std_normal(); y ~ normal(x + s * cumulative_sum(t), 1);", "latent"),
        ("t ~ normal(0, s); x ~ normal(t, 1); y ~ normal(b * t, 1);", "measures t"),
        ("y ~ normal(a, s); y ~ normal(b * x, s);", "not the only distribution"),
        ("for (n in 1:N) target += normal_lpdf(y[n] | b * x[n], s) - 1;", "add up to 0.36"),
        ("t[1] ~ normal(0, 1); t[2:N] ~ normal(t[1:(N - 1)], s); y ~ normal(t + x, 1);", "latent"),
    ],
)
def test_what_cannot_be_told_is_refused_with_its_line(model, why):
    fit = fit_of(model, parameters="vector[N] t;" * model.startswith("t"))
    with pytest.raises(CheckError, match=f"Line 6: `.*{why}"):
        fit.predict({"x": NEW}, of="y")


ARGUMENTS = {"N": 7, "a": 5, "b": 9, "lower": 2, "upper": 6, "theta": 0.3, "tau": 0.3, "mu": 0.4}
ARGUMENTS |= {"nu": 9.0, "alpha": 5.5, "beta": 6.5}
WITH_MEANS = [
    x
    for x in catalogue().distributions.values()
    if hasattr(x.methods, "mean") and not x.support.rank
]


@pytest.mark.parametrize("family", WITH_MEANS, ids=lambda family: family.name)
def test_a_declared_mean_is_that_of_the_draws(family):
    values = {name: ARGUMENTS.get(name, 1.7) for name in list(family.arguments)[1:]}
    random, mean = np.random.default_rng(0), family.methods.mean
    y = [family.methods.rng(random, *values.values()) for _ in range(3000)]
    declared = mean(*[values[name] for name in mean.__code__.co_varnames])
    if family.name == "von_mises":
        y = np.angle(np.exp(1j * (np.array(y) - 0.4))) + 0.4
    assert declared == pytest.approx(np.mean(y), abs=5 * stats.sem(y) + 2e-3)


FLAGGED = "vector[N] y; array[N] int c;"
LAW = "a + b * x[n], s"
EXACT = f"normal_lpdf(y[n] | {LAW})"
ABOVE, ENTRY = f"normal_lccdf(y[n] | {LAW})", f"normal_lccdf(x[n] - 3 | {LAW})"


def test_values_censored_to_an_interval_are_predicted_whole():
    between = f"log_diff_exp(normal_lcdf(y[n] + 1 | {LAW}), normal_lcdf(y[n] | {LAW}))"
    model = f"for (n in 1:N) if (c[n]) target += {between}; else y[n] ~ normal({LAW});"
    fit = fit_of(model, {"c": G % 2}, FLAGGED)
    a, b = columns(fit, "a b")
    assert_mean(fit, a + b * NEW)


@pytest.mark.parametrize(
    "body",
    [
        f"if (c[n]) target += {ABOVE} - {ENTRY}; else y[n] ~ normal({LAW}) T[x[n] - 3, ];",
        f"if (c[n]) target += {ABOVE} - {ENTRY}; else target += {EXACT} - {ENTRY};",
        f"if (c[n]) target += {ABOVE}; else y[n] ~ normal({LAW}); target += -{ENTRY};",
    ],
)
def test_censored_values_with_a_late_entry_are_predicted_above_it(body):
    fit, new = fit_of(f"for (n in 1:N) {{ {body} }}", {"c": G % 2}, FLAGGED), np.array([2.0, 30.0])
    a, b, s = columns(fit, "a b s")
    mean = a + b * new
    assert_mean(fit, stats.truncnorm.mean((new - 3 - mean) / s, np.inf, mean, s), {"x": new})


def test_censoring_that_is_written_by_hand_is_named():
    model = "for (n in 1:N) if (c[n]) target += log(Phi((a - y[n]) / s)); else y[n] ~ normal(a, s);"
    with pytest.raises(CheckError, match="no density of y. Where a flag censors"):
        fit_of(model, {"c": G % 2}, FLAGGED).predict()


def test_a_refusal_does_not_wait_for_the_verdict(line, monkeypatch):
    monkeypatch.setattr("instan.checks.prediction.warn_if_untrusted", pytest.fail)
    with pytest.raises(CheckError):
        line.predict(effects="population")
