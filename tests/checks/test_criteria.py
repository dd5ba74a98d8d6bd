"""Scores and comparisons, against ArviZ, closed forms and the book."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support.fits import program, scattered
from support.shared import shared

from instan import CheckError, Fit, Model
from instan.checks import (
    DIC,
    PSIS,
    WAIC,
    coeftab,
    compare,
    criteria,
    ensemble,
    kfold,
    lppd,
)
from instan.results.method import Method
from instan.statistics.criteria import stacking_weights

pytestmark = pytest.mark.filterwarnings("ignore::instan.InstanWarning")


@pytest.fixture(scope="module")
def divorce():
    frame = pd.read_csv(shared("data", "rethinking", "WaffleDivorce.csv"), sep=";")
    frame = frame[["Divorce", "MedianAgeMarriage", "Marriage"]].set_axis(list("DAM"), axis=1)
    data = {"N": 50, **(frame - frame.mean()) / frame.std()}

    def fit(slopes):
        priors = "".join(f"b{x} ~ normal(0, 0.5);" for x in slopes)
        mean = "".join(f" + b{x} * {x}" for x in slopes)
        parameters = "real a;" + "".join(f"real b{x};" for x in slopes) + "real<lower=0> sigma;"
        model = f"a ~ normal(0, 0.2); sigma ~ exponential(1); {priors} D ~ normal(a{mean}, sigma);"
        code = program("int N; vector[N] D, A, M;", parameters, model)
        return Model(code=code).sample(data, seed=1, iter_sampling=2500)

    return {slopes: fit(slopes) for slopes in ("M", "AM", "A")}


@pytest.mark.parametrize(
    ("func", "printed"), [(WAIC, [125.8, 127.4, 139.2]), (PSIS, [125.7, 127.7, 139.2])]
)
def test_the_divorce_models_rank_as_in_the_book(divorce, func, printed):
    table, name = compare(divorce, func=func), func.__name__
    assert list(table.index) == ["A", "AM", "M"]
    assert list(table.columns) == [name, "SE", f"d{name}", "dSE", f"p{name}", "weight"]
    np.testing.assert_allclose(table[name], printed, atol=1)
    a, m = (func(divorce[key], pointwise=True)[name] for key in ("A", "M"))
    assert table.loc["M", "dSE"] == pytest.approx(np.sqrt(50 * np.var(a - m, ddof=1)))
    assert table.attrs["dSE"]["M"]["A"] == table.loc["M", "dSE"]
    np.testing.assert_allclose(table["weight"], special.softmax(-table[name] / 2))


def test_psis_and_stacking_match_arviz(divorce):
    from arviz_stats import compare as their_compare
    from arviz_stats import loo

    theirs = {name: loo(fit.to_arviz(), pointwise=True) for name, fit in divorce.items()}
    for name, fit in divorce.items():
        ours = PSIS(fit, pointwise=True, repair=False)
        np.testing.assert_allclose(ours["lppd"], theirs[name].elpd_i, atol=1e-6)
        np.testing.assert_allclose(ours["k"], theirs[name].pareto_k, atol=1e-6)
        assert ours["penalty"].sum() == pytest.approx(theirs[name].p, abs=1e-6)
    weights = compare(divorce, func="PSIS", weights="stacking", repair=False)["weight"]
    expected = their_compare(theirs)["weight"]
    np.testing.assert_allclose(weights, expected[weights.index], atol=0.02)


def test_stacking_finds_the_share_of_each_kind_of_observation():
    elpd = np.repeat([[0, -50], [-50, 0], [-3, -3]], [30, 10], axis=1)
    np.testing.assert_allclose(stacking_weights(elpd), [0.75, 0.25, 0], atol=1e-4)


def test_waic_lppd_and_dic_follow_their_definitions(divorce):
    fit = divorce["A"]
    D, A = fit.posterior.data["D"], fit.posterior.data["A"]
    a, b, sigma = (fit[name][:, None] for name in ("a", "bA", "sigma"))
    each = stats.norm.logpdf(D, a + b * A, sigma)
    fitted = np.log(np.exp(each).mean(axis=0))
    points = -2 * (fitted - each.var(axis=0))
    np.testing.assert_allclose(lppd(fit), fitted)
    expected = [points.sum(), fitted.sum(), each.var(axis=0).sum(), np.sqrt(50 * points.var())]
    np.testing.assert_allclose(WAIC(fit).iloc[0], expected)
    at_mean = -2 * stats.norm.logpdf(D, a.mean() + b.mean() * A, sigma.mean()).sum()
    assert DIC(fit)["DIC"].item() == pytest.approx(-4 * each.sum(axis=1).mean() - at_mean)


def test_coeftab_lines_up_the_parameters(divorce):
    table = coeftab(divorce, se=True)
    assert list(table.index[:4]) == ["a", "bM", "sigma", "bA"] and (table.loc["nobs"] == 50).all()
    assert table.loc["bA", "A"] == pytest.approx(divorce["A"]["bA"].mean())
    assert table.loc["bA.se", "AM"] == pytest.approx(divorce["AM"]["bA"].std(ddof=1))
    assert table.shown().loc["bA", "M"] == "-" and table.shown().loc["nobs", "M"] == "50"
    rounded = coeftab(divorce, digits=1)
    assert rounded.T.shown().equals(rounded.shown().T)
    assert list(coeftab(*divorce.values()).columns) == ["1st fit", "2nd fit", "3rd fit"]


def test_a_fit_without_weight_makes_no_prediction(divorce):
    A, M = divorce["A"], divorce["M"]
    with_m, without = (ensemble(A, A, A, last, weights=[1, 1, 1, 0], seed=1) for last in (M, A))
    np.testing.assert_array_equal(with_m["sim"], without["sim"])


def test_an_ensemble_takes_each_fits_share(divorce):
    sim = ensemble(divorce["A"], divorce["M"], n=2000, weights=[3, 1], seed=1)["sim"]
    A, M = (divorce["A"].posterior.data[name] for name in "AM")
    assert sim.shape == (2000, 50)
    assert np.corrcoef(sim[:1500].mean(axis=0), A)[0, 1] < -0.99
    assert np.corrcoef(sim[1500:].mean(axis=0), M)[0, 1] > 0.95


# A normal mean for each group, whose predictions are known exactly.
GROUPS = np.array([1] * 8 + [2] * 3 + [3])
Y = np.array([0.1, -0.6, 1.2, 0.4, -0.3, 0.9, -1.1, 0.2, 2.0, 2.9, 1.4, -3.0])


@pytest.fixture(scope="module")
def grouped():
    data = "int N; vector[N] y; array[N] int g;"
    code = program(data, "vector[3] a;", "a ~ normal(0, 4); y ~ normal(a[g], 1);")
    return Model(code=code).sample({"N": 12, "y": Y, "g": GROUPS}, seed=1, iter_sampling=4000)


def exact(folds):
    others = (GROUPS[:, None] == GROUPS) & (folds[:, None] != folds)
    variance = 1 / (1 / 16 + others.sum(axis=1))
    return stats.norm.logpdf(Y, variance * (others @ Y), np.sqrt(1 + variance))


@pytest.fixture
def low_limit(monkeypatch):
    """The last observation has k near 0.94, but an estimate of k is rough."""
    monkeypatch.setattr(criteria, "reliable_below", lambda draws: 0.6)


def test_psis_refits_where_it_is_unreliable_and_says_so(grouped, low_limit):
    table = PSIS(grouped, pointwise=True)
    np.testing.assert_allclose(table["lppd"], exact(np.arange(12)), atol=0.1)
    assert table.loc[11, "repair"] == "refit" and table.loc[0, "repair"] == ""
    assert "y[12]" in str(table) and "fitted again" in str(table) and "Unreliable" not in str(table)
    assert "Unreliable" in str(PSIS(grouped, repair=False))


def test_repair_stops_at_its_budget_unless_all_is_asked(grouped, low_limit, monkeypatch):
    monkeypatch.setattr(criteria, "REPAIR_SECONDS", 0)
    assert 'repair="all"' in str(PSIS(grouped))
    assert "Unreliable" not in str(PSIS(grouped, repair="all"))


@pytest.mark.parametrize("groups", [None, "g", list("aaaaaaaabbbc")])
def test_kfold_gives_the_exact_predictions_on_any_executor(grouped, groups):
    table = kfold(grouped, 4, groups, pointwise=True, seed=2)
    folds = table["fold"].to_numpy()
    assert len(set(zip(folds, GROUPS, strict=True))) == 3 if groups else len(set(folds)) == 4
    np.testing.assert_allclose(table["lppd"], exact(folds), atol=0.1)
    with ThreadPoolExecutor(2) as pool:
        assert kfold(grouped, 4, groups, pointwise=True, seed=2, executor=pool).equals(table)


def test_kfold_refuses_labels_of_another_length(grouped):
    with pytest.raises(CheckError, match="12 observations, but 3 group labels"):
        kfold(grouped, groups=[1, 2, 3])


def test_draws_from_elsewhere_need_a_log_lik(grouped):
    with pytest.raises(CheckError, match="hold a variable log_lik"):
        WAIC(Fit(grouped.layout, Method(), (grouped.values, [])))


def grid(model, after=""):
    code = program("matrix[5, 6] y;", "real m;", model, after=after)
    return scattered(code, {"y": np.random.default_rng(3).integers(1, 5, (5, 6))}, 200)


BY_ROWS = "for (i in 1:5) y[i] ~ normal(m, 1);"
BY_COLUMNS = "for (j in 1:6) y[:, j] ~ normal(m, 1);"
OWN = """generated quantities { matrix[6, 5] log_lik;
for (i in 1:5) for (j in 1:6) log_lik[j, i] = %s_lpdf(y[i, j] | m, 1); }"""


def test_the_order_of_the_observations_does_not_matter():
    table = compare(grid(BY_ROWS), grid(BY_COLUMNS), grid(BY_ROWS, OWN % "normal"))
    np.testing.assert_allclose(table["dSE"][1:], 0, atol=1e-9)


def test_an_order_that_cannot_be_traced_gives_no_error_of_the_difference():
    table = compare(grid(BY_ROWS), grid("for (j in 1:6) y[:, j] * 1 ~ normal(m, 2);"))
    assert table["dSE"].isna().all() and "different orders" in str(table)


def test_fits_of_other_values_are_not_compared():
    logged = "log(to_vector(y)) ~ normal(m, 1);"
    with pytest.raises(
        CheckError, match=r"1st fit is a model of y and 2nd fit of log\(to_vector\(y\)\)"
    ):
        compare(grid(BY_ROWS), grid(logged))
    assert len(compare(grid(BY_ROWS), grid(logged, OWN % "lognormal"))) == 2


def test_a_count_is_not_compared_with_its_trials():
    def fit(model):
        code = program("int k; array[10] int y;", "real<lower=0, upper=1> p;", model)
        draws = scattered(code, {"k": 3, "y": [1] * 3 + [0] * 7})
        draws.points[:] = special.logit(0.3)
        return draws

    count, trials = fit("k ~ binomial(10, p);"), fit("y ~ bernoulli(p);")
    assert [lppd(count).sum(), lppd(trials).sum()] == pytest.approx([-1.3212, -6.1086], abs=1e-4)
    with pytest.raises(CheckError, match="count has 1 observation and trials has 10"):
        compare({"count": count, "trials": trials})


@pytest.mark.parametrize(
    ("value", "differs"), [("y[i] | m, 2", 0), ("y[i] | m, 4", 1), ("y | m, 2", 1)]
)
def test_a_log_lik_that_is_not_the_models_is_pointed_out(value, differs):
    code = f"""data {{ vector[3] y; }} parameters {{ real m; }} model {{ y ~ normal(m, 2); }}
    generated quantities {{
      vector[3] log_lik; for (i in 1:3) log_lik[i] = normal_lpdf({value});
    }}"""
    fit = Model(code=code).sample({"y": [0, 1, 3]}, seed=1)
    assert str(WAIC(fit)).count("log_lik differs") == differs
    assert str(compare(mine=fit)).count("mine: log_lik differs") == differs


def test_a_variable_does_not_pass_for_a_part_of_the_fit():
    code = """data { vector[3] y; } parameters { real run; }
    model { run ~ normal(0, 1); y ~ normal(run, 2); }"""
    draws = Model(code=code).laplace_sample({"y": [0, 1, 3]}, seed=1)
    assert list(draws.sensitivity().index) == ["run"]
