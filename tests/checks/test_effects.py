"""Predictions, comparisons and slopes, against closed forms in the same draws."""

import functools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import instan
from instan.checks import prediction
from instan.checks.effects import estimands, evaluation
from instan.compiler import program

pytestmark = pytest.mark.filterwarnings("ignore:Do not trust", "ignore:.*cannot be trusted")

RANDOM, N = np.random.default_rng(4), 90
X, W, T = RANDOM.normal(size=N), RANDOM.uniform(1, 3, N), np.arange(N) % 2
K, G = np.arange(N) // 30, np.arange(N) // 2 % 9
FRAME = pd.DataFrame({"x": X, "w": W, "t": T, "g": np.array(list("abcdefghi"))[G]})
FRAME["k"] = pd.Categorical.from_codes(K, ["low", "mid", "high"])
FRAME["y"] = RANDOM.binomial(1, expit(X + T - 0.5 * K + RANDOM.normal(size=9)[G]))
FRAME["z"] = 1 + 2 * X + np.log(W) + RANDOM.normal(size=N)
FRAME["r"] = np.digitize(X + RANDOM.logistic(size=N), [-1, 0.5]) + 1
QUICK = {"seed": 1, "chains": 2}


@functools.cache
def logistic(language="ulam"):
    if language == "ulam":
        lines = """y ~ dbern(p), logit(p) <- a[k] + b * x + c * t + s * u[g]
            a[k] ~ dnorm(0, 1), c(b, c) ~ dnorm(0, 1), u[g] ~ dnorm(0, 1), s ~ dexp(1)"""
        return instan.ulam(lines, FRAME, iter=600, **QUICK)
    code = """
    data {
      int N, K, J; array[N] int<lower=1, upper=K> k; array[N] int<lower=1, upper=J> g;
      vector[N] x, t; array[N] int y;
    }
    parameters { vector[K] a; real b, c; real<lower=0> s; vector[J] u; }
    model {
      a ~ std_normal(); b ~ std_normal(); c ~ std_normal(); u ~ std_normal(); s ~ exponential(1);
      y ~ bernoulli_logit(a[k] + b * x + c * t + s * u[g]);
    }"""
    return instan.Model(code=code).sample(FRAME, iter_sampling=300, **QUICK)


def chance(fit, x=X, t=T, k=K, g=G):
    b, c, s = (fit[name][:, None] for name in "bcs")
    group = 0 if g is None else s * fit["u"][:, np.atleast_1d(g)]
    return expit(fit["a"][:, np.atleast_1d(k)] + b * x + c * t + group)


@pytest.fixture(params=["ulam", "stan"])
def fit(request):
    return logistic(request.param)


@functools.cache
def line():
    lines = "z ~ dnorm(a + b * x + c * log(w), s), c(a, b, c) ~ dnorm(0, 5), s ~ dexp(1)"
    return instan.quap(lines, FRAME, seed=1)


@functools.cache
def ordinal():
    lines = "r ~ dordlogit(b * x, cuts), b ~ dnorm(0, 2), cuts ~ dnorm(0, 2)"
    return instan.ulam(lines, FRAME, iter=600, **QUICK)


@functools.cache
def series():
    code = """data { int N; vector[N] x, z; } parameters { real b, r; }
    model { for (n in 2:N) z[n] ~ normal(r * z[n - 1] + b * x[n], 1); }"""
    return instan.Model(code=code).sample(FRAME, iter_sampling=100, **QUICK)


def close(table, expected, rtol=1e-7, atol=1e-9):
    np.testing.assert_allclose(table.draws, np.reshape(expected, table.draws.shape), rtol, atol)


def test_each_rows_prediction_is_summarised(fit):
    table, p = instan.predictions(fit, prob=0.9), chance(fit)
    close(table, p)
    expected = [np.median(p, axis=0), p.std(axis=0, ddof=1), *np.quantile(p, [0.05, 0.95], axis=0)]
    np.testing.assert_allclose(table[["estimate", "sd", "conf_low", "conf_high"]].T, expected)
    assert list(table["k"]) == list(FRAME["k"]) and "90% intervals" in repr(table)


def test_averages_go_by_group_in_the_order_of_its_levels(fit):
    p = chance(fit)
    close(instan.predictions(fit, by=True), p.mean(axis=1))
    table = instan.predictions(fit, by="k")
    assert list(table["k"]) == ["low", "mid", "high"]
    close(table, p.reshape(-1, 3, 30).mean(axis=2))
    table = instan.predictions(fit, by=["g", "t"], weights=W)
    cells = [(g == G) & (t == T) for g in range(9) for t in (0, 1)]
    close(table, np.transpose([np.average(p[:, x], 1, W[x]) for x in cells]))
    close(instan.predictions(fit, by=X > 0), np.c_[p[:, X <= 0].mean(1), p[:, X > 0].mean(1)])


def test_post_stratification_is_one_call(fit):
    census = pd.DataFrame({"k": ["high", "low", "low"], "g": ["b", "b", "c"], "x": 0.5, "t": 1})
    census = census.assign(n=[10, 30, 5], land=["N", "N", "S"]).set_axis([2, 0, 1])
    p = chance(fit, 0.5, 1, [2, 0, 0], [1, 1, 2])
    close(instan.predictions(fit, census, weights="n"), p @ [10, 30, 5] / 45)
    close(instan.predictions(fit, census, "land", "n"), np.c_[p[:, :2] @ [0.25, 0.75], p[:, 2]])


def test_predictors_can_be_set_in_every_row(fit):
    table = instan.predictions(fit, by=True, variables="t")
    close(table, np.transpose([chance(fit, t=t).mean(axis=1) for t in (0, 1)]))


def test_comparisons_have_a_default_for_each_kind_of_predictor(fit):
    table = instan.comparisons(fit, by=True).sort_values("term", kind="stable")
    assert list(table["contrast"]) == ["mid - low", "high - low", "1 - 0", "+1"]
    p = functools.partial(chance, fit)
    changes = [p(k=1) - p(k=0), p(k=2) - p(k=0), p(t=1) - p(t=0), p(x=X + 1) - p()]
    close(table, np.mean(changes, axis=2).T)
    close(instan.comparisons(fit, "t"), changes[2])


@pytest.mark.parametrize(
    ("asked", "low", "high"),
    [
        (-2, X, X - 2),
        ([0, 3], 0, 3),
        ("sd", X.mean() - X.std(ddof=1) / 2, X.mean() + X.std(ddof=1) / 2),
        ("iqr", *np.quantile(X, [0.25, 0.75])),
        ("minmax", X.min(), X.max()),
    ],
)
def test_a_number_changes_as_asked(asked, low, high):
    fit = logistic()
    close(instan.comparisons(fit, {"x": asked}), chance(fit, x=high) - chance(fit, x=low))


def test_levels_are_paired_as_asked():
    for asked, expected in {
        "sequential": ["mid - low", "high - mid"],
        "pairwise": ["mid - low", "high - low", "high - mid"],
        ("high", "mid"): ["mid - high"],
    }.items():
        assert list(instan.comparisons(logistic(), {"k": asked}, by=True)["contrast"]) == expected


def test_an_averaged_ratio_is_the_ratio_of_averages():
    fit = logistic()
    high, low = (chance(fit, t=t).mean(axis=1) for t in (1, 0))
    compare = functools.partial(instan.comparisons, fit, "t")
    close(compare(by=True, comparison="ratio"), high / low)
    close(compare(by=True, comparison="lnor"), np.log(high / (1 - high) * (1 - low) / low))
    close(compare(by=True, comparison=lambda a, b: 1 / (a - b)), 1 / (high - low))
    close(compare(comparison="oddsratio"), np.exp(fit["c"]).repeat(N))


def test_slopes_are_derivatives(fit):
    p, b = chance(fit), fit["b"][:, None]
    close(instan.slopes(fit, "x"), b * p * (1 - p), 1e-4)
    close(instan.slopes(fit, "x", weights=W), np.average(b * p * (1 - p), 1, W), 1e-5)
    assert list(instan.slopes(fit, ["x", "t"], by=True)["contrast"]) == ["dY/dX", "1 - 0"]


@pytest.mark.parametrize("slope", ["dydx", "eyex", "eydx", "dyex"])
def test_elasticities_of_a_transformed_predictor(slope):
    fit, w = line(), np.array([0.01, 2, 50])
    a, b, c = (fit[name][:, None] for name in "abc")
    expected = c / w * (w if slope.endswith("ex") else 1)
    expected /= a + 20 * b + c * np.log(w) if slope.startswith("ey") else 1
    close(instan.slopes(fit, "w", {"w": w, "x": 20}, slope=slope), expected, 1e-5, 1e-6)


def test_a_grid_holds_the_rest_and_stands_for_a_typical_group(fit):
    grid = instan.datagrid(fit, k=None, x=lambda x: [x.min(), 0])
    assert grid.to_dict("list") == {
        "k": ["low", "low", "mid", "mid", "high", "high"],
        "x": [X.min(), 0] * 3,
        "t": [0] * 6,
    }
    table = instan.predictions(fit, grid)
    close(table, chance(fit, grid["x"].to_numpy(), 0, [0, 0, 1, 1, 2, 2], None))
    assert "For a typical g." in table.notes
    close(instan.predictions(fit, instan.datagrid(fit, g="c")), chance(fit, X.mean(), 0, 0, 2))
    close(instan.predictions(fit, effects="population"), chance(fit, g=None))


def test_both_sides_of_a_contrast_share_a_new_group(fit):
    new = {"g": "another", "x": 0, "t": 0, "k": "low"}
    table = instan.comparisons(fit, "t", new, comparison="lnor", new_groups=True)
    close(table, fit["c"])
    drawn = instan.predictions(fit, new, new_groups=True, seed=1).draws[:, 0]
    standard = (np.log(drawn / (1 - drawn)) - fit["a"][:, 0]) / fit["s"]
    assert standard.std() == pytest.approx(1, abs=0.15)


def test_groups_that_only_the_noise_has_need_not_be_given():
    lines = """z ~ dnorm(b * x, exp(u[g])), u[g] ~ dnorm(0, s), b ~ dnorm(0, 5), s ~ dexp(1)"""
    fit = instan.ulam(lines, FRAME, iter=300, **QUICK)
    close(instan.predictions(fit, {"x": 2}), 2 * fit["b"])


def test_new_outcomes_have_their_noise():
    fit = line()
    table = instan.predictions(fit, {"x": 0, "w": 1}, kind="outcome", seed=1)
    assert np.std((table.draws[:, 0] - fit["a"]) / fit["s"]) == pytest.approx(1, abs=0.1)


def test_an_ordinal_outcome_has_a_row_for_each_category_or_a_score():
    fit = ordinal()
    below = expit(fit["cuts"][:, None] - (fit["b"][:, None] * X)[..., None])
    shares = np.diff(below, prepend=0, append=1)
    table = instan.predictions(fit, by=True)
    assert list(table["category"]) == [1, 2, 3]
    close(table, shares.mean(axis=1))
    close(instan.predictions(fit, scores=[0, 1, 10]), shares @ [0, 1, 10])
    slope = fit["b"] * (below * (1 - below)).sum(axis=2).mean(axis=1)
    close(instan.slopes(fit, by=True, scores=True), slope, 1e-5)


def test_a_matrix_has_a_predictor_for_each_column_and_summaries_stay_fitted():
    code = """data { int N, K; matrix[N, K] X; vector[N] z; }
    transformed data { vector[N] c = (X[:, 1] - mean(X[:, 1])) / sd(X[:, 1]); }
    parameters { vector[K] b; } model { z ~ normal(b[1] * c + b[2] * X[:, 2], 1); }"""
    data = {"X": FRAME[["x", "w"]], "z": FRAME["z"]}
    fit = instan.Model(code=code).sample(data, iter_sampling=100, **QUICK)
    table = instan.comparisons(fit, by=True)
    assert list(table["term"]) == ["X[x]", "X[w]"]
    close(table, fit["b"] / [X.std(ddof=1), 1])
    new = {"X": pd.DataFrame({"w": [5.0], "x": [X.mean()]})}
    close(instan.predictions(fit, new), 5 * fit["b"][:, 1])


def test_a_latent_value_follows_its_predictor_on_both_sides():
    lines = """z ~ dnorm(truth, 0.5), vector[N]: truth ~ dnorm(a + b * x, 1),
        c(a, b) ~ dnorm(0, 5)"""
    fit = instan.ulam(lines, {"z": FRAME["z"], "x": X, "N": N}, iter=400, **QUICK)
    close(instan.comparisons(fit, "x"), fit["b"].repeat(N))


def test_imputed_values_stay_in_the_fitted_rows():
    lines = "z ~ dnorm(a * x + b * x * t, 1), x ~ dnorm(0, 1), c(a, b) ~ dnorm(0, 5)"
    fit = instan.ulam(lines, FRAME.assign(x=np.r_[np.nan, X[1:]]), iter=400, **QUICK)
    filled = np.c_[fit["x_impute"], np.tile(X[1:], (fit.num_draws, 1))]
    close(instan.comparisons(fit, "t"), fit["b"][:, None] * filled)
    with pytest.raises(instan.DataError, match="x is missing in row 1"):
        instan.slopes(fit, "x")


def test_a_row_without_a_distribution_is_left_out_of_averages():
    close(instan.slopes(series(), "x", by="z").query("sd > 0"), series()["b"].repeat(N - 1), 1e-5)
    close(instan.slopes(series(), by=True), series()["b"], 1e-5)


def test_contrasts_share_their_compiled_code(monkeypatch):
    fit, asked = logistic(), set()
    compile_plan = program.Program.predictor
    monkeypatch.setattr(
        program.Program,
        "predictor",
        lambda self, plan, *rest: asked.add(plan.question) or compile_plan(self, plan, *rest),
    )
    assert len(instan.comparisons(fit, {"k": "pairwise", "g": None, "x": 1}, by=True)) == 12
    assert len(asked) == 1


@pytest.mark.parametrize("make", [logistic, series, ordinal])
def test_small_blocks_give_the_same_table(make, monkeypatch):
    calls = [functools.partial(instan.slopes, make(), "x", by=by) for by in (None, True)]
    whole = [call() for call in calls]
    monkeypatch.setattr(evaluation, "WINDOW_CELLS", 40 * make().num_draws)
    monkeypatch.setattr(prediction, "_BLOCK_CELLS", 50 * N)
    for call, expected in zip(calls, whole, strict=True):
        close(call(), expected.draws)


def test_memory_does_not_hold_every_draw_of_every_row(monkeypatch):
    fit, rows = line(), {"x": np.linspace(0, 1, 20_000), "w": 1}
    monkeypatch.setattr(evaluation, "WINDOW_CELLS", 2**18)
    monkeypatch.setattr(estimands, "KEPT_CELLS", 2**18)
    monkeypatch.setattr(prediction, "_BLOCK_CELLS", 2**18)
    tracemalloc.start()
    tables = [instan.predictions(fit, rows, by, draws=500) for by in (True, None)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 500 * 20_000 / 3
    assert tables[1]["estimate"].mean() == pytest.approx(tables[0]["estimate"].item(), abs=0.02)
    with pytest.raises(instan.CheckError, match="draws=200"):
        _ = tables[1].draws


def test_draws_follow_the_rows_of_a_table():
    table = instan.predictions(logistic(), by="k")
    close(table.iloc[::-1].head(2), table.draws[:, [2, 1]])
    long = table.tidy()
    np.testing.assert_allclose(long.groupby("k", observed=True)["draw"].median(), table["estimate"])
    with pytest.raises(instan.CheckError, match="have changed"):
        _ = table.reset_index(drop=True).draws


def test_r_squared_is_the_explained_share_of_variance():
    fit = line()
    a, b, c = (fit[name][:, None] for name in "abc")
    for rows, newdata in ((slice(None), None), (slice(20), FRAME[:20])):
        mean = (a + b * X + c * np.log(W))[:, rows]
        explained, left = mean.var(axis=1), (FRAME["z"].to_numpy()[rows] - mean).var(axis=1)
        close(instan.bayes_R2(fit, newdata), explained / (explained + left))


NEW = {"x": 0, "t": 0, "k": "low"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: instan.slopes(f, "xx"), "no column xx"),
        (lambda f: instan.slopes(f, "y"), "y is no predictor"),
        (lambda f: instan.slopes(f, {"x": 2}), "use comparisons"),
        (lambda f: instan.predictions(f, {"x": 0, "t": 1}), "no column k.*datagrid"),
        (lambda f: instan.predictions(f, NEW | {"k": "lwo"}), "'lwo', which was not fitted"),
        (lambda f: instan.predictions(f, NEW | {"g": "z"}), "new_groups=True"),
        (lambda f: instan.predictions(f, NEW | {"x": [1, 2], "t": [0, 1, 1]}), "t has the shape"),
        (lambda f: instan.predictions(f, NEW | {"x": np.nan}), r"x\[1\] is missing"),
        (lambda f: instan.predictions(f, FRAME[:0]), "no rows"),
        (lambda f: instan.predictions(f, by="land"), "no column land"),
        (lambda f: instan.predictions(f, by=[1, 2]), "90 rows"),
        (lambda f: instan.predictions(f, weights="x"), "x must be numbers, 0 or more"),
        (lambda f: instan.predictions(f, scores=True), "which y has not"),
        (lambda f: instan.predictions(f, kind="link"), "mean, outcome"),
        (lambda f: instan.predictions(f, prob=95), "between 0 and 1"),
        (lambda f: instan.comparisons(f, {"k": 1}), "two values, or one of 'reference'"),
        (lambda f: instan.comparisons(f, comparison="odds"), "oddsratio"),
        (lambda f: instan.comparisons(line(), comparison="lnor"), "need probabilities"),
        (lambda f: instan.datagrid(f, kk=1), "no column kk"),
        (lambda f: instan.bayes_R2(ordinal()), "categories"),
        (lambda f: instan.bayes_R2(line(), {"x": X[::-1], "w": W}), "lack z"),
        (lambda f: instan.predictions(FRAME), "Expected a fit"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(call, message):
    with pytest.raises((instan.InstanError, ValueError, TypeError), match=message):
        call(logistic())
