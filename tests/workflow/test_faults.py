"""Kinds of fault that users of other Bayesian packages have reported."""

import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import instan
from instan import DataError, InstanWarning, Model

pytestmark = pytest.mark.filterwarnings("ignore::instan.InstanWarning")

NORMAL = """data { int n; vector[n] w; } parameters { real m; }
model { m ~ normal(0, 10); w ~ normal(m, 1); }"""


def data_of(declarations, data):
    return Model(code=f"data {{ {declarations} }}").bind(data).data


def assert_mean(fit, name, expected):
    row = fit.summary().loc[name]
    assert abs(row["Mean"] - expected) < 5 * row["MCSE"]


@pytest.mark.parametrize("cell", [2.5, 0.3 / 0.1])
def test_fractions_are_not_truncated(cell):
    with pytest.raises(DataError, match=rf"k\[2\] is {cell!r}"):
        data_of("array[3] int k;", {"k": [4, cell, 7]})


@pytest.mark.parametrize(
    ("k", "expected"), [(np.array([3.0, 8.0]), [3, 8]), ([False, True], [0, 1])]
)
def test_whole_floats_and_booleans_serve_as_ints(k, expected):
    data = data_of("int n; array[2] int k;", {"n": 2e5, "k": k})
    assert data["n"] == 200000 and data["k"].tolist() == expected


@pytest.mark.parametrize(
    "w",
    [[1.5, np.nan, 2], [1.5, None, 2], [1.5, pd.NA, 2], np.ma.array([1.5, 0, 2], mask=[0, 1, 0])],
)
def test_a_missing_value_is_named_before_sampling(w):
    with pytest.raises(DataError, match=r"w\[2\] is missing"):
        Model(code=NORMAL).bind({"w": w})


def test_pandas_and_numpy_objects_are_taken_by_position():
    given = {"n": np.int16(2), "v": pd.Series([5.0, 6.0], index=[9, 4])}
    given["M"] = pd.DataFrame([[1, 2, 3], [4, 5, 6]])
    data = data_of("int n; vector[n] v; matrix[2, 3] M;", given)
    assert data["v"].tolist() == [5, 6] and data["M"].tolist() == [[1, 2, 3], [4, 5, 6]]


def test_an_array_of_one_is_not_a_scalar():
    code = """data { array[1] int k; } parameters { real<lower=0> r; }
    model { k ~ poisson(r); r ~ gamma(2, 1); }"""
    fit = Model(code=code).sample({"k": np.array([4])}, seed=1)
    assert fit.posterior.data["k"].shape == (1,)
    assert_mean(fit, "r", 3)


def test_empty_arrays_fit_only_empty_shapes():
    model = Model(
        code="""data { int n; matrix[n, 4] X; vector[n] y; } parameters { vector[4] b; }
        model { b ~ normal(3, 2); y ~ normal(X * b, 1); }"""
    )
    for empty in (np.empty((0, 4)), []):
        fit = model.sample({"n": 0, "X": empty, "y": []}, seed=1)
        assert_mean(fit, "b[1]", 3)
        assert fit["b"].std() == pytest.approx(2, 0.1)
    with pytest.raises(DataError, match="X has size 0 x 0 in the data"):
        model.bind({"n": 2, "X": [], "y": [1, 2]})
    with pytest.raises(DataError, match="transpose it"):
        data_of("matrix[2, 3] M;", {"M": [[1, 4], [2, 5], [3, 6]]})


@pytest.mark.parametrize("order", [None, [str(g) for g in range(12, 0, -1)]])
def test_effects_land_on_the_groups_that_their_labels_name(order):
    labels = [str(g) for g in range(1, 13)]
    data = {"g": pd.Categorical(labels, order) if order else labels, "y": 10.0 * np.arange(1, 13)}
    fit = instan.ulam("y ~ dnorm(a[g], 0.1), a[g] ~ dnorm(0, 1000)", data=data, seed=1)
    means = instan.precis(fit, depth=2)["mean"]
    assert means[["a[2]", "a[10]"]].tolist() == pytest.approx([20, 100], abs=0.1)
    assert order is None or list(means.index) == [f"a[{label}]" for label in order]


@pytest.mark.parametrize("first", [0, -1])
def test_an_index_below_one_is_explained(first):
    code = "data { array[3] int g; }\nparameters { vector[2] a; }\nmodel { a[g] ~ normal(0, 1); }"
    with pytest.raises(DataError, match=rf"(?s)Line 3.*g\[1\] (is|=) {first}.*counts from 1"):
        Model(code=code).bind({"g": np.array([first, 1, 1], np.int8)})


def test_an_unused_text_column_has_no_effect():
    frame, model = pd.DataFrame({"w": [1.0, 2.0], "note": ["ok", None]}), Model(code=NORMAL)
    fit = model.sample(frame, seed=1)
    np.testing.assert_array_equal(fit["m"], model.sample({"n": 2, "w": [1, 2]}, seed=1)["m"])


@pytest.mark.parametrize("lines", ["y ~ dnorm(m, x^1)", "y ~ dnorm(m, s), s <- x^1"])
def test_the_log_likelihood_of_an_inline_argument(lines):
    data = {"y": [1, 2, 4], "x": [1, 2, 3]}
    fit = instan.ulam(f"{lines}, m ~ dnorm(0, 1e-7)", data=data, seed=1)
    assert fit.log_lik()[0].tolist() == pytest.approx([-1.4189, -2.1121, -2.9064], abs=1e-4)


def test_fits_with_other_units_of_observation_are_not_compared():
    prior = "p ~ dbeta(3e9, 7e9)"
    one = instan.ulam(f"k ~ dbinom(10, p), {prior}", data={"k": [3]}, seed=1)
    ten = instan.ulam(f"k ~ dbern(p), {prior}", data={"k": [1] * 3 + [0] * 7}, seed=1)
    assert one.log_lik()[0].tolist() == pytest.approx([-1.3212], abs=1e-3)
    assert ten.log_lik().shape[1] == 10
    assert ten.log_lik()[0].sum() == pytest.approx(-6.1086, abs=1e-3)
    with pytest.raises(instan.InstanError, match=r"(?s)\b1\b.*\b10\b"):
        instan.compare({"one": one, "ten": ten})


def test_labels_count_from_one_in_every_table_and_export(tmp_path):
    code = "parameters { vector[3] v; } model { v ~ normal([10, 20, 30]', 0.1); }"
    fit = Model(code=code).sample(seed=1)
    path, *_ = fit.save_csvfiles(tmp_path)
    firsts = [
        fit["v[1]"].mean(),
        fit.summary().loc["v[1]", "Mean"],
        fit.draws_pd()["v[1]"].mean(),
        fit.draws_xr()["v"].sel(v_dim_0=1).mean(),
        fit.to_arviz()["posterior"]["v"].sel(v_dim_0=1).mean(),
        pd.read_csv(path, comment="#")["v.1"].mean(),
        instan.load(tmp_path)["v[1]"].mean(),
    ]
    assert list(map(float, firsts)) == pytest.approx([10] * 7, abs=0.1)
    assert "v[0]" not in str(fit)
    ticks = instan.forestplot(fit).axes[0].get_yticklabels()
    assert sorted(tick.get_text() for tick in ticks) == ["v[1]", "v[2]", "v[3]"]


def test_integer_division_is_stans_and_is_pointed_out():
    code = "generated quantities {\nreal share = 3 / 4; int q = -7 / 2;\nreal fine = 3 / 4.0; }"
    with pytest.warns(InstanWarning, match="line 2"):
        model = Model(code=code)
    assert {warning.line for warning in model.warnings} == {2}
    assert model.bind().constrain([]) == {"share": 0, "q": -3, "fine": 0.75}


def test_a_count_that_overflows_spoils_nothing_else():
    code = """parameters { real a; } model { a ~ std_normal(); }
    generated quantities { int k = poisson_rng(exp(20 + a)); }"""
    fit = Model(code=code).sample(seed=1)
    assert_mean(fit, "a", 0)
    missing = np.isnan(fit["k"])
    np.testing.assert_array_equal(missing, 20 + fit["a"] > 30 * np.log(2))
    assert missing.mean() == pytest.approx(stats.norm.sf(30 * np.log(2) - 20), abs=0.05)
    assert (fit["k"][~missing] >= 0).all() and f"{missing.sum():,} of 4,000" in fit.diagnose()


def test_a_missing_semicolon_is_reported_with_later_faults():
    code = "data { int n\n}\nparameters { real mu; }\nmodel { nu ~ normal(n, 1); }"
    semicolon, misspelt = [each for each in instan.check(code) if each.severity == "error"]
    assert semicolon.line == 1 and ";" in semicolon.message
    assert misspelt.line == 4 and "nu" in misspelt.message


def test_old_array_syntax_runs_with_one_note():
    model = Model(code="data { real t[4]; vector[2] u[4]; }")
    [note] = [each for each in model.warnings if each.severity == "note"]
    assert "array[4] real t" in str(note)
    assert model.bind({"t": np.ones(4), "u": np.ones((4, 2))}).data["u"].shape == (4, 2)


def test_a_failed_start_has_a_cause():
    model = Model(code="parameters { real depth; }\nmodel { depth ~ uniform(40, 45); }")
    with pytest.raises(instan.SamplingError, match=r"(?s)2 \|.*depth.*<lower=40, upper=45>"):
        model.sample(seed=1)


def test_a_uniform_prior_in_a_formula_just_works():
    assert_mean(instan.ulam("depth ~ dunif(40, 45)", data={}, seed=1), "depth", 42.5)


def test_constants_raise_no_alarm_but_a_stuck_parameter_does():
    code = "parameters { cholesky_factor_corr[2] L; } model { L ~ lkj_corr_cholesky(3); }"
    fit = Model(code=code).sample(seed=1)
    assert fit.verdict.trusted and set(fit["L[1,1]"]) == {1} and set(fit["L[1,2]"]) == {0}
    assert "constant" in fit.format(None)
    stuck = Model(code=NORMAL).sample(
        {"w": [1, 2]}, inits={"m": 1}, step_size=1e9, iter_warmup=0, seed=1
    )
    assert not stuck.verdict.trusted and "never move" in stuck.diagnose()


def test_ctrl_c_in_warm_up_leaves_no_worker(ctrl_c):
    posterior = Model(code=NORMAL).bind({"w": [1, 2]})
    expected, before = posterior.sample(seed=1)["m"], set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        ctrl_c.start()
        posterior.sample(iter_warmup=10**11)
    ctrl_c.join()
    assert set(threading.enumerate()) <= before
    np.testing.assert_array_equal(posterior.sample(seed=1)["m"], expected)


def test_spaces_and_punctuation_in_paths(tmp_path):
    folder = tmp_path / "Övning 7"
    folder.mkdir()
    declarations, model = NORMAL.split("\n")
    (folder / "part.stan").write_text(declarations)
    (folder / "line (v2).stan").write_text(f"#include part.stan\n{model}")
    (folder / "mätning #1.csv").write_text("w\n1\n2\n")
    fit = Model(folder / "line (v2).stan").sample(
        folder / "mätning #1.csv", seed=1, output_dir=folder / "ut [1]", output=folder / "å ä.fit"
    )
    (folder / "part.stan").unlink()
    expected = Model(code=NORMAL).sample({"w": [1, 2]}, seed=1)["m"]
    for each in (fit, instan.load(folder / "ut [1]"), instan.load(folder / "å ä.fit")):
        np.testing.assert_array_equal(each["m"], expected)


def test_memory_is_not_spent_on_output_nobody_asked_for():
    code = """parameters { vector[3] b; }
    transformed parameters { vector[200000] mu = rep_vector(b[1], 200000); }
    model { b ~ std_normal(); }"""
    posterior = Model(code=code).bind()
    tracemalloc.start()
    try:
        with pytest.warns(InstanWarning, match="mu would take 6.4 GB"):
            fit = posterior.sample(seed=1)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert fit.values.nbytes == 96_000 and peak < 200e6 and "mu" in fit.diagnose()


def test_models_are_compared_without_a_refit():
    y = np.random.default_rng(1).normal(size=30)
    fit = instan.ulam("y ~ dnorm(m, 1), m ~ dnorm(0, 1)", data={"y": y}, seed=1)
    terms = stats.norm.logpdf(y, fit["m"][:, None])
    waic = -2 * (np.log(np.exp(terms).mean(0)) - terms.var(0, ddof=1)).sum()
    assert np.ravel(instan.WAIC(fit)["WAIC"])[0] == pytest.approx(waic, abs=0.01)
    assert np.ravel(instan.PSIS(fit)["PSIS"])[0] == pytest.approx(waic, abs=0.5)


@pytest.mark.parametrize(
    ("mean", "mcse", "shown"), [(47.318, 0.02, "47.3"), (0.0004127, 0.000003, "0.00041")]
)
def test_estimates_are_rounded_to_their_monte_carlo_error(mean, mcse, shown):
    code = """data { real mean; real sd; }
    generated quantities { real x = normal_rng(mean, sd); }"""
    fit = Model(code=code).sample({"mean": mean, "sd": mcse * 4000**0.5}, seed=1)
    fit.values[:] += mean - fit.values.mean()
    [row] = [line.split() for line in str(fit).splitlines() if line.startswith("x ")]
    assert row[1] == shown and fit.summary().loc["x", "Mean"] == pytest.approx(mean, 1e-12)


def test_a_saved_fit_goes_on_in_another_process(tmp_path):
    model, path = Model(code=NORMAL), tmp_path / "fit.instan"
    model.sample({"w": [1, 2]}, seed=1, iter_sampling=300).save(path)
    script = "import instan, sys; instan.load(sys.argv[1]).extend(200).save(sys.argv[1])"
    subprocess.run([sys.executable, "-c", script, path], check=True)
    whole = model.sample({"w": [1, 2]}, seed=1, iter_sampling=500)
    np.testing.assert_array_equal(instan.load(path).draws(), whole.draws())
