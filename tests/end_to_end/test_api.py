import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import instan

REGRESSION = """
data { int<lower=0> n; matrix[n, 2] X; vector[n] y; }
parameters { vector[2] b; real<lower=0> s; }
transformed parameters { real gap = b[2] - b[1]; }
model { b ~ normal(3, 2); s ~ lognormal(0, 0.5); y ~ normal(X * b, s); }
generated quantities { real next = normal_rng(b[1], s); }
"""
DATA = {"n": 3, "X": [[1, 0], [1, 1], [1, 2]], "y": [1.5, 2.0, 3.5]}


@pytest.fixture(scope="module")
def model():
    return instan.Model(code=REGRESSION)


@pytest.fixture(scope="module")
def posterior(model):
    return model.bind(DATA)


@pytest.fixture(scope="module")
def fit(model):
    return model.sample(DATA, seed=1)


def assert_mean(fit, name, expected):
    row = fit.summary().loc[name]
    assert abs(row["Mean"] - expected) < 5 * row["MCSE"] < 0.5 * row["StdDev"]


def test_a_fit_has_cmdstanpys_shapes(fit):
    assert fit["b"].shape == (4000, 2) and fit.stan_variable("s").shape == (4000,)
    assert fit.method_variables()["divergent__"].shape == (1000, 4)
    assert fit.draws().shape == (1000, 4, 12) and fit.divergences.shape == (4,)
    assert list(fit.stan_variables()) == ["b", "s", "gap", "next"]
    assert list(fit.summary().index) == ["lp__", "b[1]", "b[2]", "s", "gap", "next"]
    np.testing.assert_array_equal(fit["gap"], fit["b[2]"] - fit["b[1]"])


def test_printing_shows_the_run_the_table_and_the_verdict(fit):
    lines = str(fit).splitlines()
    assert lines[:2] == ["4 chains of 1,000 draws, seed 1", ""]
    assert fit.format(None).splitlines()[1] == str(fit.adaptation)
    assert " ".join(lines[2].split()) == "mean mcse sd 5% 50% 95% r_hat ess_bulk ess_tail"
    assert str(fit).endswith(fit.diagnose())


def test_diagnostics_wait_until_they_are_asked_for(posterior, monkeypatch):
    monkeypatch.delattr("instan.results.draws.summarize")
    assert posterior.sample(seed=1)["s"].min() > 0


def test_the_density_is_stans(posterior):
    def expected(q):
        b, s = q[:2], np.exp(q[2])
        prior = stats.norm(3, 2).logpdf(b).sum() + stats.norm(0, 0.5).logpdf(q[2])
        return prior + stats.norm(np.dot(DATA["X"], b), s).logpdf(DATA["y"]).sum()

    points = np.random.default_rng(0).normal(size=(8, posterior.dimension))
    with ThreadPoolExecutor(2) as pool:
        lps, gradients = zip(*pool.map(posterior.log_density_gradient, points), strict=True)
    np.testing.assert_allclose(np.diff(lps), np.diff([expected(q) for q in points]))
    slopes = [(expected(points[0] + h) - expected(points[0] - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(gradients[0], slopes, 1e-5)
    assert posterior.log_density_gradient([0, 0, np.nan])[0] == -np.inf
    with pytest.raises(instan.DataError, match="3 numbers"):
        posterior.log_density_gradient([0, 0])


def test_a_seed_settles_the_draws_whatever_the_threads(model, fit):
    np.testing.assert_array_equal(
        model.sample(DATA, seed=1, parallel_chains=1).draws(), fit.draws()
    )
    first, second = model.sample(DATA), model.sample(DATA)
    assert not np.array_equal(first["s"], second["s"])
    np.testing.assert_array_equal(model.sample(DATA, seed=first.settings.seed)["s"], first["s"])


def test_extending_gives_the_draws_of_a_longer_run(posterior, fit):
    short = posterior.sample(seed=1, iter_sampling=300)
    str(short)
    short.extend(700)
    np.testing.assert_array_equal(short.draws(), fit.draws())
    assert str(short) == str(fit)


def test_min_ess_draws_until_it_is_met(posterior):
    fit = posterior.sample(seed=1, iter_sampling=200, min_ess=3000)
    least = fit.summary().loc[["b[1]", "b[2]", "s"], ["ESS_bulk", "ESS_tail"]].min(axis=None)
    assert 3000 <= least < 9000


def test_min_ess_stops_at_its_cap_and_says_so(posterior):
    fit = posterior.sample(seed=1, iter_sampling=20, min_ess=1e9)
    assert fit.num_draws_sampling == 1000 and "min_ess" in fit.verdict.kinds


def test_warm_up_can_be_kept_and_draws_thinned(posterior):
    fit = posterior.sample(seed=1, chains=2, iter_warmup=60, iter_sampling=100, save_warmup=True)
    assert fit.draws(inc_warmup=True).shape == (160, 2, 12)
    np.testing.assert_array_equal(fit.draws(inc_warmup=True)[60:], fit.draws())
    assert posterior.sample(seed=1, thin=4)["s"].shape == (1000,)


@pytest.mark.parametrize(("chains", "draws"), [(1, 1), (4, 0), (2, 5), (1, 100)])
def test_tiny_runs_print(posterior, chains, draws):
    fit = posterior.sample(seed=1, chains=chains, iter_sampling=draws)
    assert "b[2]" in str(fit) and len(fit.summary()) == 6 and fit.verdict.findings


def test_inits_are_where_chains_start(posterior, tmp_path):
    path = tmp_path / "inits.json"
    path.write_text('{"b": [3, 4], "s": 5}')
    still = {"iter_warmup": 0, "iter_sampling": 1, "step_size": 1e-9, "max_treedepth": 1}
    fit = posterior.sample(chains=2, inits=[{"b": [0, 0], "s": 2}, path], metric="unit_e", **still)
    assert [*fit["s"], *fit["b"][1]] == pytest.approx([2, 5, 3, 4])
    np.testing.assert_array_equal(posterior.unconstrain({"s": 1}), [np.nan, np.nan, 0])
    assert posterior.sample(inits=0.5, iter_sampling=1).settings.init_radius == 0.5
    with pytest.warns(instan.InstanWarning, match="sigma"):
        posterior.sample(inits={"sigma": 1}, **still)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inits": {"s": -1}}, r"inits.*\bs\b"),
        ({"inits": {"b": [1, 2, 3]}}, r"inits.*\bb\b"),
        ({"inits": [{}, {}]}, "4 chains"),
        ({"chains": 0}, "chains"),
        ({"seed": -1}, "seed"),
        ({"min_ess": 0}, "min_ess"),
        ({"fixed_param": True}, "without parameters"),
    ],
)
def test_bad_options_are_named(model, options, message):
    with pytest.raises(instan.InstanError, match=message):
        model.sample(DATA, **options)


def test_a_program_without_parameters_simulates():
    code = "generated quantities { int k = poisson_rng(4); }"
    fit = instan.Model(code=code).sample(seed=1, fixed_param=True)
    assert_mean(fit, "k", 4)
    assert fit.verdict.findings == ()


def test_generate_quantities_reuses_the_parameters(fit):
    later = instan.Model(
        code="""data { real x; } parameters { real<lower=0> s; vector[2] b; }
        generated quantities { real line = b[1] + b[2] * x; real z = normal_rng(0, 1); }"""
    )
    draws = later.generate_quantities({"x": 10}, fit, seed=1)
    np.testing.assert_allclose(draws["line"], fit["b"] @ [1, 10])
    assert draws.chains == 4 and len(set(draws["z"])) == 4000
    assert later.generate_quantities({"x": 2}, {"s": [1], "b": [[3, 4]]})["line"] == [11]
    with pytest.raises(instan.DataError, match="no draws of b"):
        later.generate_quantities({"x": 2}, {"s": [1]})


@pytest.mark.parametrize("empty", [{"X": np.empty((0, 2)), "y": []}, {"X": [], "y": []}, {}])
def test_without_observations_the_prior_comes_back(model, empty):
    fit = model.sample({"n": 0, **empty}, seed=1)
    assert_mean(fit, "b[2]", 3)
    assert fit["b[2]"].std() == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": []}, r"\by\b.*3"),
        ({"X": np.transpose(DATA["X"])}, r"\bX\b.*transpos"),
        ({"n": -1}, r"\bn\b.*-1"),
        ({"y": [1.5, np.nan, 2]}, r"y\[2\]"),
        ({"y": [1.5, None, 2]}, r"y\[2\] is missing"),
    ],
)
def test_faults_in_the_data_are_named_before_sampling(model, change, message):
    with pytest.raises(instan.DataError, match=message):
        model.bind(DATA | change)


def test_absent_data_are_named_with_a_hint(model):
    with pytest.raises(instan.DataError, match=r"(?s)\bX\b.*\by\b.*should that be 'X'"):
        model.bind({"n": 3, "x": DATA["X"]})


def test_an_index_of_zero_is_explained():
    model = instan.Model(
        code="""data { array[3] int g; } parameters { vector[2] a; }
        model { a[g] ~ normal(0, 1); }"""
    )
    with pytest.raises(instan.InstanError, match=r"(?is)line 2.*\b0\b.*from 1"):
        model.sample({"g": [0, 1, 1]})


def test_a_frame_with_one_row_and_an_unused_column():
    model = instan.Model(
        code="""data { array[1] int k; } parameters { real<lower=0> r; }
        model { r ~ gamma(2, 1); k ~ poisson(r); }"""
    )
    fit = model.sample(pd.DataFrame({"k": [4], "note": [None]}), seed=1)
    assert_mean(fit, "r", 3)
    np.testing.assert_array_equal(fit["r"], model.sample({"k": np.array([4])}, seed=1)["r"])


def test_integer_division_warns_and_truncates():
    with pytest.warns(instan.InstanWarning, match="line 1"):
        model = instan.Model(code="generated quantities { real a = 3 / 4; real b = -7 / 2; }")
    fit = model.sample(iter_sampling=1, chains=1)
    assert (fit["a"][0], fit["b"][0]) == (0, -3)


def test_a_path_may_hold_spaces_and_include_its_neighbour(tmp_path, fit):
    folder = tmp_path / "Övning 7"
    folder.mkdir()
    (folder / "body.stan").write_text(REGRESSION)
    (folder / "line (v2).stan").write_bytes(b"\xef\xbb\xbf// \xd6vning\r\n#include body.stan\r\n")
    moved = instan.Model(stan_file=folder / "line (v2).stan").sample(DATA, seed=1)
    np.testing.assert_array_equal(moved.draws(), fit.draws())


def test_a_program_given_as_a_path_is_explained():
    with pytest.raises(instan.ProgramError, match="code="):
        instan.Model(REGRESSION)
    with pytest.raises(instan.ProgramError, match="Cannot read absent.stan"):
        instan.Model("absent.stan")


def test_nothing_heavy_loads_on_the_way_to_a_printed_fit():
    script = f"""if True:
        import sys, instan
        assert "numpy" not in sys.modules
        str(instan.Model(code={REGRESSION!r}).sample({DATA!r}))
        print(*{{"scipy", "pandas", "rich", "arviz", "numpy.ma"}} & set(sys.modules))
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
