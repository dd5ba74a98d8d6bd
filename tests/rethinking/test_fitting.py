import pickle

import numpy as np
import pytest
from scipy import stats

import instan
from instan import DataError, InstanWarning, SamplingError
from instan.rethinking import (
    coef,
    extract_samples,
    link,
    map2stan,
    precis,
    quap,
    sim,
    stan,
    stancode,
    ulam,
    vcov,
)

random = np.random.default_rng(3)
x, town = random.normal(size=40), np.array(["Ur", "Kish"] * 20)
y = random.normal(1 + 2 * x)
DATA = {"x": x, "y": y, "town": town}
LINE = "y ~ dnorm(mu, sigma), mu <- a + b * x, c(a, b) ~ dnorm(0, 10), sigma ~ dexp(1)"
GLOBE = "W ~ dbinom(W + L, p), p ~ dunif(0, 1)"


def test_ulam_gives_a_fit_of_the_exact_posterior(capsys):
    fit = ulam(GLOBE, {"W": 6, "L": 3}, seed=1)
    assert isinstance(fit, instan.Fit)
    assert (fit.chains, fit.num_draws_sampling) == (4, 1000)
    exact, row = stats.beta(7, 4), precis(fit).loc["p"]
    np.testing.assert_allclose(
        row[:4], [exact.mean(), exact.std(), *exact.interval(0.89)], atol=0.02
    )
    assert stancode(fit) + "\n" == capsys.readouterr().out
    again = stan(model_code=fit.posterior.model.code(), data=fit.posterior.data, seed=1)
    assert np.array_equal(again["p"], fit["p"])


def test_a_uniform_prior_far_from_zero_needs_no_start():
    assert abs(ulam("depth ~ dunif(40, 45)", seed=1)["depth"].mean() - 42.5) < 0.15


@pytest.mark.parametrize(
    ("run", "arguments", "counts"),
    [
        (ulam, {"iter": 301}, (150, 151)),
        (ulam, {"warmup": 200}, (200, 800)),
        (ulam, {"iter_sampling": 50, "threads": 2, "cmdstan": True, "refresh": 0}, (None, 50)),
        (map2stan, {"warmup": 500}, (500, 1500)),
        (map2stan, {"iter": 100, "warmup": 200}, (200, 100)),
    ],
)
def test_iterations_mean_what_they_do_in_r(run, arguments, counts):
    fit = run(LINE, DATA, chains=1, **arguments)
    assert (fit.settings.iter_warmup, fit.num_draws_sampling) == counts


def test_control_is_obeyed_and_slips_are_refused():
    fit = ulam(LINE, DATA, control={"adapt_delta": 0.99, "max_treedepth": 3}, iter=200)
    assert (fit.settings.adapt_delta, fit.settings.max_treedepth) == (0.99, 3)
    with pytest.raises(SamplingError, match="must be larger"):
        ulam(LINE, DATA, iter=100, warmup=100)
    with pytest.raises(SamplingError, match="but not delta"):
        ulam(LINE, DATA, control={"delta": 0.9})
    with pytest.raises(TypeError, match="chians"):
        ulam(LINE, DATA, chians=2)


def test_start_chooses_the_mode_of_each_chain():
    starts = iter([-30, 30])
    formula = "a ~ mixture(0.5, dnorm(-30, 1), dnorm(30, 1))"
    fit = ulam(formula, chains=2, start=lambda: {"a": next(starts)}, seed=1)
    assert np.sign(fit["a"].reshape(2, -1).mean(1)).tolist() == [-1, 1]


def test_refits_inherit_constraints_and_their_own_copy_of_the_data():
    data = {"x": x.copy(), "y": y.copy()}
    first = ulam(LINE, data, constraints={"b": "upper=1"}, seed=1)
    data["y"] += 100
    assert np.array_equal(ulam(first, seed=1)["b"], first["b"])
    assert np.array_equal(first.update("sigma ~ dexp(1.0)")["b"], first["b"])
    moved = ulam(first, data=data, seed=1)
    assert moved["b"].max() < 1
    assert moved["a"].mean() > 50
    assert ulam(quap(LINE, DATA), chains=2).chains == 2


def test_update_swaps_lines_and_keeps_the_settings():
    fit = ulam(LINE, DATA, chains=2, seed=1)
    tight = fit.update("b ~ dnorm(5, 0.001)")
    assert abs(tight["b"].mean() - 5) < 0.001
    assert (tight.chains, list(tight)) == (2, ["a", "b", "sigma"])
    shorter = pickle.loads(pickle.dumps(fit)).update(iter=100)
    assert shorter["b"].shape == (2 * 50,)
    grouped = fit.update("mu <- a + e[town], e[town] ~ dnorm(0, 1)")
    assert set(precis(grouped, 2).index) == {"a", "sigma", "e[Kish]", "e[Ur]"}
    assert abs(fit.update(data={"x": x, "y": -y})["b"].mean() + fit["b"].mean()) < 0.05


def test_sample_prior_and_pars():
    fit = ulam(LINE, DATA, sample_prior=True, pars_omit="a", seed=1)
    assert abs(fit["b"].std() - 10) < 0.7
    assert list(extract_samples(fit)) == list(precis(fit).index) == ["b", "sigma"]
    assert list(extract_samples(fit, pars="a")) == ["a"]


def test_a_saved_fit_remembers_pars_until_ulam_is_given_others(tmp_path):
    file = tmp_path / "line.instan"
    ulam(LINE, DATA, pars="b", seed=1, file=file)
    assert list(extract_samples(instan.load(file))) == ["b"]
    assert set(extract_samples(ulam(LINE, DATA, seed=1, file=file))) == {"a", "b", "sigma"}


def test_a_file_stands_in_for_the_same_run_only(tmp_path):
    path = tmp_path / "fit.instan"
    first = ulam(LINE, DATA, file=path)
    kept = ulam(LINE, DATA, file=path)
    assert np.array_equal(link(kept), link(first))
    assert ulam(LINE, DATA, file=path, chains=2).chains == 2
    assert ulam(LINE, DATA | {"y": -y}, file=path, chains=2)["b"].mean() < 0
    path.write_text("notes")
    with pytest.raises(DataError):
        ulam(LINE, DATA, file=path)
    assert path.read_text() == "notes"


def test_fits_survive_pickling_with_their_labels():
    fit = ulam("y ~ dnorm(mu, 1), mu <- a[town], a[town] ~ dnorm(0, 1)", DATA, seed=1)
    again = pickle.loads(pickle.dumps(fit))
    assert np.array_equal(again.link({"town": "Ur"}), fit.link({"town": "Ur"}))
    fit = quap(fit)
    assert precis(pickle.loads(pickle.dumps(fit)), 2).equals(precis(fit, 2))


def test_quap_has_the_mode_and_curvature_of_the_natural_scale():
    fit = quap(GLOBE, {"W": 6, "L": 3}, seed=1)
    sd = np.sqrt(2 / 3 * 1 / 3 / 9)
    wanted = [2 / 3, sd, 2 / 3 - 1.5982 * sd, 2 / 3 + 1.5982 * sd]
    np.testing.assert_allclose(precis(fit).loc["p"], wanted, rtol=1e-4)
    assert "p ~ dunif(0, 1)" in str(fit)
    with pytest.warns(InstanWarning, match="outside the parameters' bounds. .* p"):
        draws = extract_samples(fit).p
    assert len(draws) == 10_000
    assert stats.kstest(draws, stats.norm(2 / 3, sd).cdf).pvalue > 1e-4
    with pytest.warns(InstanWarning, match="are left out"):
        assert set(sim(fit).ravel()) <= set(range(10))


def test_quap_of_a_regression_is_least_squares():
    fit = quap("y ~ dnorm(mu, s), mu <- a + b * x, gq> t <<- a + b", DATA, {"a": 0, "b": 0, "s": 1})
    design = np.c_[np.ones(40), x]
    best, [squares], *_ = np.linalg.lstsq(design, y)
    np.testing.assert_allclose(coef(fit)[["a", "b", "s"]], [*best, np.sqrt(squares / 40)], 1e-6)
    covariance = squares / 40 * np.linalg.inv(design.T @ design)
    np.testing.assert_allclose(vcov(fit).loc[["a", "b"], ["a", "b"]], covariance, 1e-4)
    post = extract_samples(fit)
    np.testing.assert_allclose(np.cov(post.a, post.b), covariance, atol=0.002)
    np.testing.assert_allclose(post.t, post.a + post.b)
    np.testing.assert_allclose(link(fit, {"x": 1})[:, 0], post.t[:1000])
    np.testing.assert_allclose(fit["t"], post.t[:1000])
    np.testing.assert_allclose(coef(ulam(fit, seed=1))[["a", "b"]], best, atol=0.02)


def test_quap_searches_alike_every_time_but_draws_afresh():
    one, other = quap(LINE, DATA), quap(LINE, DATA)
    assert np.array_equal(one.mode, other.mode)
    assert abs(np.corrcoef(extract_samples(one).a, extract_samples(other).a)[0, 1]) < 0.05
    assert abs(one.update("b ~ dnorm(5, 0.001)").coef["b"] - 5) < 0.001


def test_quap_orders_separate_cut_points():
    fit = quap("r ~ dordlogit(0, c(a, b)), c(a, b) ~ dnorm(0, 1000)", {"r": [1, 2, 2, 3] * 10})
    np.testing.assert_allclose(fit.coef, np.log([1 / 3, 3]), atol=1e-4)


def test_quap_refuses_missing_values_and_modes_without_a_gaussian():
    with pytest.raises(DataError, match=r"y\[2\] is missing"):
        quap("y ~ dnorm(a, 1), a ~ dnorm(0, 1)", {"y": [1.5, None]})
    with pytest.raises(SamplingError, match="bound of p"):
        quap(GLOBE, {"W": 6, "L": 0})
    with pytest.warns(InstanWarning, match="bound of p"):
        assert quap(GLOBE, {"W": 6, "L": 0}, hessian=False).coef["p"] > 0.999


def test_a_model_binds_other_data_too():
    model = ulam(LINE, DATA, sample=False)
    best = model.optimize()["b"]
    assert abs(model.optimize({"x": x[:30], "y": -y[:30]})["b"] + best) < 0.3
    assert model.optimize(model.formulas.data)["b"] == pytest.approx(best)


def test_quap_draws_keep_a_simplex_and_a_correlation_matrix_whole():
    formula = "k ~ dcategorical(w), w ~ ddirichlet(1), corr_matrix[2]: Rho ~ dlkjcorr(50)"
    fit = quap(formula, {"k": [1, 2, 2, 3] * 50}, seed=1)
    np.testing.assert_allclose(fit["w"].sum(1), 1)
    np.testing.assert_allclose(fit["w"].std(0), np.sqrt(np.array([3, 4, 3]) / 16 / 200), rtol=0.1)
    assert abs(extract_samples(fit).Rho[:, 0, 1].std() - 98**-0.5) < 0.005


def test_update_refuses_a_line_that_replaces_nothing_and_serves_nothing():
    fit = quap(LINE, DATA)
    for line, words in {
        "B ~ dnorm(0, 0.1)": "Did you mean `b`",
        "z ~ dnorm(mu, sigma)": "whole new text",
        "y | x > 0 ~ dnorm(mu, 1)": "on top of",
    }.items():
        with pytest.raises(instan.ProgramError, match=words):
            fit.update(line, {"x": x, "y": y, "z": -y})
    assert "t" in fit.update("gq> t <- a + b")


@pytest.mark.parametrize(("wins", "trials", "kind"), [(200, 300, "agrees"), (2, 3, "off")])
def test_quap_is_trusted_only_where_it_is_right(wins, trials, kind):
    fit = instan.quap(f"w ~ dbinom({trials}, p), p ~ dunif(0, 1)", data={"w": wins}, seed=1)
    assert "p" in str(instan.precis(fit)) and fit.exact_fit is None
    assert fit.verdict.kinds == {kind} and fit.verdict.trusted == (kind == "agrees")
