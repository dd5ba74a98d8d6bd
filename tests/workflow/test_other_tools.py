import inspect
import json
from pathlib import Path

import arviz_base
import arviz_stats
import cmdstanpy
import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from support.line_fit import CODE, DATA

import instan
from instan import DataError, SamplingError
from instan.api.cmdstanpy_options import NO_EFFECT, REFUSED, translate
from instan.runs import optimum
from instan.runs.approximate import approximations

METHODS = ["sample", "optimize", "laplace_sample", "pathfinder", "variational"]


def defaults(function):
    parameters = inspect.signature(function).parameters
    return {name: each.default for name, each in parameters.items() if name != "self"}


@pytest.mark.parametrize("method", [*METHODS, "generate_quantities"])
def test_every_argument_of_cmdstanpy_is_known(fit, method):
    model = instan.CmdStanModel(code=CODE, **defaults(cmdstanpy.CmdStanModel.__init__))
    options = defaults(getattr(cmdstanpy.CmdStanModel, method))
    homes = (optimum, approximations, instan.Posterior)
    own = next(getattr(home, method) for home in homes if hasattr(home, method))
    given = translate(method, dict.fromkeys(set(options) - {*REFUSED, "metric", "inv_metric"}, 1))
    assert set(given) - {"data", "output_dir", "sig_figs"} <= set(defaults(own))
    options |= {"data": DATA, "seed": 1} | ({} if method in METHODS else {"previous_fit": fit})
    result = getattr(model, method)(**options)
    assert np.reshape(result.stan_variable("b"), (-1, 2)).mean(0) == pytest.approx(
        [1, 1.9], abs=0.3
    )


@pytest.mark.parametrize(
    "option",
    [
        {"save_latent_dynamics": True},
        {"chain_ids": [5, 6, 7, 8]},
        {"seed": [1, 2, 3, 4]},
        {"step_size": [1, 2]},
    ],
    ids=str,
)
def test_what_has_no_meaning_here_is_refused_by_name(model, option):
    with pytest.raises(SamplingError, match=next(iter(option))):
        model.sample(DATA, **option)


def test_cpp_is_refused_and_include_paths_are_obeyed(tmp_path):
    with pytest.raises(instan.ProgramError, match="user_header"):
        instan.Model(code=CODE, user_header="mine.hpp")
    (tmp_path / "all.stan").write_text(CODE)
    options = {"stanc_options": {"include-paths": [tmp_path]}, "cpp_options": {"O": 3}}
    assert instan.Model(code="#include all.stan", **options).bind(DATA).dimension == 3
    for folders in (tmp_path, str(tmp_path), [tmp_path / "empty", tmp_path]):
        assert (
            instan.Model(code="#include all.stan", include_paths=folders).bind(DATA).dimension == 3
        )


def test_a_run_starts_from_anothers_metric_step_and_draws(model, fit, tmp_path):
    variances = fit.inv_metric[0]
    (tmp_path / "m.json").write_text(json.dumps({"inv_metric": np.diag(variances).tolist()}))
    (tmp_path / "m.R").write_text(f"inv_metric <- c{tuple(variances.tolist())}")
    (tmp_path / "init.R").write_text("sigma <- 1\nb <- c(1, 2)")
    for given in (
        {"inv_metric": fit.inv_metric, "inits": fit.create_inits(seed=1)},
        {"inv_metric": [{"inv_metric": variances}] * 4, "inits": str(tmp_path / "init.R")},
        {"metric": "dense", "inv_metric": tmp_path / "m.json"},
        {"metric": str(tmp_path / "m.R"), "chain_ids": [1, 2, 3, 4]},
    ):
        again = model.sample(
            DATA,
            step_size=fit.step_size,
            adapt_engaged=False,
            iter_warmup=0,
            iter_sampling=5,
            **given,
        )
        assert_allclose(again.inv_metric, fit.inv_metric)
        assert_allclose(again.method_variables()["stepsize__"], fit.step_size[0])


def test_a_fit_answers_as_cmdstanpys_does(fit, tmp_path):
    theirs = cmdstanpy.from_output_files(fit.save_csvfiles(tmp_path)[0])
    for name in (
        "b",
        "chains",
        "chain_ids",
        "thin",
        "num_draws_warmup",
        "column_names",
        "metric_type",
    ):
        assert_array_equal(getattr(fit, name), getattr(theirs, name))
    assert_array_equal(fit.draws(inc_warmup=True), theirs.draws(inc_warmup=True))
    ours, theirs = (each.draws_xr("M", inc_warmup=True)["M"] for each in (fit, theirs))
    assert ours.dims == theirs.dims and (ours.values == theirs.values).all()
    assert not hasattr(fit, "nu")


def test_arviz_takes_a_fit_for_cmdstanpys():
    fit = instan.Model(code=CODE.replace("tuple(int, real) t =", "real t; //")).sample(DATA, seed=1)
    tree = arviz_base.from_cmdstanpy(fit)
    assert_array_equal(tree["posterior"]["M"].values.reshape(-1, 2, 3), fit["M"])


def log_density(b, sigma):
    line = b[0] + b[1] * np.array(DATA["x"])
    terms = stats.norm.logpdf(DATA["y"], line, sigma).sum() + stats.norm.logpdf(b, 0, 5).sum()
    return terms - sigma


def test_log_prob(model):
    points = [{"b": [1, 2], "sigma": 0.5}, {"b": [0, 1], "sigma": 2}]
    first, second = (model.log_prob(point, DATA, jacobian=False) for point in points)
    assert list(first) == ["lp__", "g_b.1", "g_b.2", "g_sigma"]
    expected = log_density(**points[0]) - log_density(**points[1])
    assert (first - second).loc[0, "lp__"] == pytest.approx(expected)
    assert (model.log_prob(points[1], DATA) - second).loc[0].tolist() == pytest.approx(
        [np.log(2), 0, 0, 1]
    )
    with pytest.raises(DataError, match="no value for sigma"):
        model.log_prob({"b": [1, 2]}, DATA)


def test_another_optimiser_runs_on_the_density(model):
    posterior = model.bind(DATA)

    def loss(q):
        lp, gradient = posterior.log_density_gradient(q)
        return -lp, -gradient

    q = optimize.minimize(
        loss, np.zeros(3), jac=True, hess=lambda q: -posterior.hessian(q), method="trust-exact"
    ).x
    peak = optimize.minimize(lambda q: -log_density(q[:2], np.exp(q[2])) - q[2], np.ones(3)).x
    values = posterior.constrain(q)
    assert_allclose([*values["b"], values["sigma"]], [*peak[:2], np.exp(peak[2])], 1e-4)
    assert_allclose(values["M"], np.outer(q[:2], [1, 2, 3]))
    assert_allclose(posterior.unconstrain(values), q)
    assert_array_equal(posterior.constrain([q, q])["b"], [q[:2], q[:2]])


def test_arviz_gets_every_group(fit):
    tree = fit.to_arviz(
        dims={"b": ["term"]},
        coords={"term": ["level", "slope"]},
        posterior_predictive={"y": "y_rep"},
    )
    assert {
        name: set(group.data_vars) for name, group in tree.children.items() if "warm" not in name
    } == {
        "posterior": {"b", "sigma", "M", "t.1", "t.2"},
        "sample_stats": {
            "lp",
            "acceptance_rate",
            "step_size",
            "tree_depth",
            "n_steps",
            "diverging",
            "energy",
            "reached_max_treedepth",
        },
        "posterior_predictive": {"y"},
        "log_likelihood": {"y"},
        "observed_data": {"y"},
        "constant_data": {"N", "x"},
    }
    assert_array_equal(tree["posterior"]["b"].sel(term="slope").values.ravel(), fit["b[2]"])
    assert tree["warmup_posterior"]["sigma"].shape == (4, fit.num_draws_warmup)
    assert (tree["posterior"]["t.1"].dtype, tree["sample_stats"]["diverging"].dtype) == (int, bool)
    assert arviz_stats.rhat(tree, var_names="sigma")["sigma"] == pytest.approx(
        fit.summary().loc["sigma", "R_hat"]
    )
    assert_array_equal(tree["log_likelihood"]["y"].values.reshape(-1, 8), fit["log_lik"])
    with pytest.raises(DataError, match="term has 1 labels, but b needs 2"):
        fit.to_arviz(dims={"b": ["term"]}, coords={"term": ["level"]})
    with pytest.raises(DataError, match="one name to axes that differ"):
        fit.to_arviz(dims={"b": ["k"], "y_rep": ["k"]})


def test_the_cell_magic(capsys, tmp_path):
    shell = InteractiveShell(ipython_dir=str(tmp_path), user_ns={})
    shell.run_line_magic("load_ext", "instan")
    assert shell.run_cell(f"%%stan line\n{CODE}").success
    assert shell.user_ns["line"].bind(DATA).dimension == 3
    assert not shell.run_cell("%%stan line\ndata {\n  int n\n}").success
    assert "line 3" in capsys.readouterr().err and "line" not in shell.user_ns


def test_arviz_gets_each_log_likelihood_at_the_place_of_its_observation():
    code = """data { vector[3] y; } parameters { real m; }
    model { for (i in 1:3) y[4 - i] ~ normal(m, 1); }"""
    fit = instan.Model(code=code).sample({"y": [0, 1, 5]}, seed=1)
    expected = stats.norm.logpdf([0, 1, 5], fit["m"][:, None])
    assert_allclose(fit.to_arviz()["log_likelihood"]["y"].values.reshape(-1, 3), expected)


def test_new_quantities_may_start_from_what_the_old_fit_derived():
    old = """parameters { real z; } transformed parameters { real m = 2 * z; }
    model { z ~ normal(0, 1); }"""
    fit = instan.Model(code=old).sample(seed=1)
    new = instan.Model(code="parameters { real m; } generated quantities { real half = m / 2; }")
    assert_allclose(new.generate_quantities(None, fit)["half"], fit["z"])


def test_arviz_gets_the_log_likelihood_of_a_program_that_has_none():
    code = CODE[: CODE.index("generated quantities")]
    fit = instan.Model(code=code).sample(DATA, seed=1)
    expected = stats.norm.logpdf(
        DATA["y"], fit["b"] @ [np.ones(8), DATA["x"]], fit["sigma"][:, None]
    )
    assert_allclose(fit.to_arviz()["log_likelihood"]["y"].values.reshape(-1, 8), expected)


def test_the_manual_lists_each_argument_that_is_not_obeyed():
    page = (Path(__file__).parents[2] / "docs/other-tools.md").read_text("utf-8")
    names = {*REFUSED, *(name for each in NO_EFFECT.values() for name in each)}
    assert not {name for name in names if f"`{name}`" not in page}


def test_quantities_at_a_mode(model):
    mode = model.optimize(DATA, seed=1)
    assert_allclose(model.generate_quantities(DATA, mode)["M"], [mode["M"]])
