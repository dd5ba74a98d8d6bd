"""Whatever made a fit, and from whichever language, all that can be done with one works."""

import functools
import pickle

import numpy as np
import pytest

import instan
from instan.runs.storage import saving

random = np.random.default_rng(3)
X = random.normal(size=60)
DATA = {"x": X, "y": 1 + 2 * X + random.normal(size=60)}
FORMULAS = "y ~ dnorm(mu, s), mu <- a + b * x, c(a, b) ~ dnorm(0, 5), s ~ dexp(1)"
STAN = """data { int N; vector[N] x, y; } parameters { real a, b; real<lower=0> s; }
model { y ~ normal(a + b * x, s); a ~ normal(0, 5); b ~ normal(0, 5); s ~ exponential(1); }"""

METHODS = {
    "nuts": lambda p: p.sample(seed=1),
    "hmc": lambda p: p.sample(seed=1, algorithm="hmc"),
    "laplace": lambda p: p.laplace_sample(seed=1),
    "pathfinder": lambda p: p.pathfinder(seed=1),
    "variational": lambda p: p.variational(seed=1),
    "generated": lambda p: p.generate_quantities(p.sample(seed=1), seed=1),
    "prior": lambda p: p.sample(seed=1).prior(seed=1),
    "quap": lambda p: instan.quap(p.model, seed=1),
}
CASES = [(x, y) for x in ("stan", "formulas") for y in METHODS if (x, y) != ("stan", "quap")]


@functools.cache
def made(language, method):
    if language == "stan":
        return METHODS[method](instan.Model(code=STAN).bind(DATA))
    return METHODS[method](instan.ulam(FORMULAS, DATA, sample=False).bind())


@pytest.mark.parametrize(("language", "method"), CASES)
def test_it_is_summarised_scored_plotted_and_predicts(language, method):
    fit = made(language, method)
    assert type(fit) is instan.Fit
    a, b, s = (fit[name][:, None] for name in ("a", "b", "s"))
    assert fit.summary().loc["b", "Mean"] == pytest.approx(b.mean())
    assert instan.precis(fit).loc["b", "mean"] == pytest.approx(b.mean(), abs=0.1 * b.std())
    assert np.allclose(fit.predict({"x": [0, 3]}, "mean"), a + b * [0, 3])
    exact = -0.5 * ((DATA["y"] - a - b * X) / s) ** 2 - np.log(s * np.sqrt(2 * np.pi))
    assert np.allclose(fit.log_lik(), exact)
    assert instan.WAIC(fit)["lppd"].item() == pytest.approx(np.log(np.exp(exact).mean(0)).sum())
    assert len(instan.histplot(fit).axes) >= 3 and instan.ppcplot(fit).axes[0].lines
    if language == "formulas":
        assert np.allclose(fit.link({"x": [0, 3]}, n=len(a)), a + b * [0, 3])


@pytest.mark.parametrize(("language", "method"), CASES)
def test_it_is_saved_whole(language, method, tmp_path):
    fit = made(language, method)
    fit.save(tmp_path / "fit")
    for again in (instan.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
        assert type(again) is instan.Fit and type(again.method) is type(fit.method)
        assert isinstance(again.posterior, instan.Posterior)
        assert isinstance(again.posterior.model, instan.Model)
        assert np.array_equal(again.draws(), fit.draws()) and str(again) == str(fit)
        assert again.verdict == fit.verdict
        assert np.array_equal(again.predict(seed=2), fit.predict(seed=2))


def test_what_only_one_method_has_is_saved_too(tmp_path):
    def again(method):
        made("formulas", method).save(tmp_path / method)
        return made("formulas", method), instan.load(tmp_path / method)

    fit, loaded = again("quap")
    assert loaded.vcov.equals(fit.vcov) and loaded.coef.equals(fit.coef)
    assert loaded.update("s ~ dexp(9)").coef["s"] < fit.coef["s"]
    fit, loaded = again("laplace")
    assert (loaded.pareto_k, loaded.mode["b"]) == (fit.pareto_k, fit.mode["b"])
    fit, loaded = again("variational")
    assert loaded.converged and loaded.variational_params_dict == fit.variational_params_dict


def test_draws_without_a_program_are_saved_too(tmp_path):
    walk = instan.metropolis(lambda x: -x * x / 2, 0.0, seed=1, iter_sampling=50, iter_warmup=50)
    read = instan.from_csv(made("stan", "nuts").save_csvfiles(tmp_path))
    for fit in (walk, read):
        fit.save(tmp_path / "fit")
        assert np.array_equal(instan.load(tmp_path / "fit").draws(), fit.draws())
        with pytest.raises(instan.CheckError, match="their program and data"):
            fit.predict()
    assert pickle.loads(pickle.dumps(walk)).states == walk.states


def test_an_approximation_outlives_a_program_that_has_changed(tmp_path):
    fit = made("stan", "pathfinder")
    tree = saving.describe(fit)
    tree["model"]["code"] = STAN.replace("normal(0, 5)", "normal(0, 0.1)")
    saving.save(tree, tmp_path / "fit")
    with pytest.warns(instan.InstanWarning, match="another density"):
        assert np.array_equal(instan.load(tmp_path / "fit")["b"], fit["b"])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("prior", ["normal(0, 0.1)", "uniform(8, 9)"])
def test_a_frozen_chain_does_not_hide_another_density(tmp_path, prior):
    fit = instan.Model(code=STAN).sample(DATA, seed=1)
    for each in (fit.method.run.draws, fit.method.statistics["lp__"]):
        each[0] = each[0, 0]
    tree = saving.describe(fit)
    tree["model"]["code"] = STAN.replace("normal(0, 5)", prior)
    saving.save(tree, tmp_path / "fit")
    with pytest.warns(instan.InstanWarning, match="another density"):
        instan.load(tmp_path / "fit")


def test_only_chains_are_extended():
    with pytest.raises(instan.SamplingError, match="Only a fit that sample or ulam made"):
        made("stan", "laplace").extend(10)


def test_a_variable_may_have_any_name_that_a_fit_has_no_use_for():
    code = "parameters { real name, hidden, centre, mean; } model { %s }"
    priors = "".join(f"{x} ~ normal(5, 1);" for x in ["name", "hidden", "centre", "mean"])
    fit = instan.Model(code=code % priors).sample(seed=1)
    for name in ("name", "hidden", "centre", "mean"):
        assert np.array_equal(getattr(fit, name), fit[name])
