import json
import subprocess
import sys

import numpy as np
import pytest
import stanli
from scipy import optimize
from support.shared import Case
from support.small_models import (
    COIN,
    OUT_OF_RANGE,
    UNBOUNDED_RATE,
    coin,
    correlated,
    gaussian,
    model,
    regression,
    suite,
)

from instan import DataError, InstanWarning, SamplingError
from instan.cli.commands import main

SEEDS = range(5)
YEARS = np.arange(1980.0, 2020)
NOISE = np.random.default_rng(0).normal(size=40)
LOGISTIC = """data { int n; int k; matrix[n, k] X; array[n] int y; }
parameters { vector[k] b; }
model { y ~ bernoulli_logit(X * b); }"""


def test_the_jacobian_is_off_unless_asked_for():
    assert coin().optimize()["p"] == pytest.approx(6 / 9, abs=1e-12)
    assert coin().optimize(jacobian=True)["p"] == pytest.approx(7 / 11, abs=1e-12)


def test_results_have_cmdstanpys_names():
    found = model(COIN).optimize({"n": 9, "k": 6}, seed=1)
    expected = {"lp__": 6 * np.log(2 / 3) + 3 * np.log(1 / 3), "p": 2 / 3, "odds": 2}
    assert found.converged and found.column_names == tuple(expected)
    assert found.optimized_params_dict == pytest.approx(expected)
    assert found.optimized_params_np == pytest.approx(list(expected.values()))
    assert found.optimized_params_pd.loc[0, "odds"] == pytest.approx(2)
    assert found.stan_variables() == pytest.approx({"p": 2 / 3, "odds": 2})
    assert found.create_inits() == pytest.approx({"p": 2 / 3})
    assert "p     0.666667" in str(found)


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (np.vander(YEARS, 2), 3 * YEARS + NOISE),
        (np.vander(YEARS, 3), 0.01 * (YEARS - 2000) ** 2 + NOISE),
        (np.vander(np.linspace(-1, 1, 40), 7), 1e-3 * NOISE + np.linspace(0, 1, 40)),
        (np.ones((40, 1)), 1e13 + 1e9 * NOISE),
        (np.ones((40, 1)), 1e-9 * NOISE),
    ],
    ids=["years", "squared years", "polynomial", "huge", "tiny"],
)
def test_badly_scaled_regressions_give_least_squares_and_its_covariance(X, y):
    sizes = np.abs(X).max(axis=0)
    solver = np.linalg.pinv(X / sizes) / sizes[:, None]
    sigma = np.sqrt(np.mean((y - X @ solver @ y) ** 2))
    covariance = np.zeros((len(sizes) + 1,) * 2)
    covariance[:-1, :-1], covariance[-1, -1] = sigma**2 * solver @ solver.T, sigma**2 / 80
    sds, posterior = np.sqrt(np.diag(covariance)), regression(X, y)
    for seed in SEEDS:
        found = posterior.optimize(seed=seed)
        assert not found.verdict.findings
        assert np.abs((found.values - [*solver @ y, sigma]) / sds).max() < 1e-6
        assert np.abs((found.covariance() - covariance) / np.outer(sds, sds)).max() < 1e-4


@pytest.mark.parametrize("d", [1, 7, 60, 320])
def test_a_gaussians_mode_and_hessian_are_exact(d):
    mean, covariance = correlated(d, seed=d, spread=5 if d < 300 else 1)
    covariance += 0.1 * np.diag(np.diag(covariance))
    posterior, sds = gaussian(mean, covariance), np.sqrt(np.diag(covariance))
    found = posterior.optimize(seed=d)
    assert np.abs((found["x"] - mean) / sds).max() < 1e-5
    assert np.abs((found.covariance() - covariance) / np.outer(sds, sds)).max() < 1e-6
    precision = np.linalg.inv(covariance / np.outer(sds, sds))
    assert -posterior.hessian(mean + sds) * np.outer(sds, sds) == pytest.approx(precision, abs=1e-6)


def logistic(X, y):
    return model(LOGISTIC).bind({"n": len(y), "k": X.shape[1], "X": X, "y": y.astype(int)})


def test_the_hessian_is_right_away_from_the_mode_and_on_any_scale():
    random = np.random.default_rng(1)
    scales = np.array([1e-5, 1, 1e5])
    X = random.normal(size=(50, 3)) * scales
    posterior = logistic(X, random.random(50) < 0.5)
    for b in random.normal(size=(10, 3)) / scales:
        p = 1 / (1 + np.exp(-X @ b))
        error = posterior.hessian(b) + X.T * (p * (1 - p)) @ X
        assert np.abs(error / np.outer(scales, scales)).max() < 1e-6
    assert coin().hessian([0.0]) == pytest.approx(-11 / 4)
    assert coin().hessian([0.0], jacobian=False) == pytest.approx(-9 / 4)


@pytest.mark.parametrize("name", ["drowning", "legs", "dugongs"])
def test_stans_own_gradient_vanishes_at_the_mode(name):
    peer = stanli.Model(stan_code=Case(name).code, data=Case(name).data)
    for seed in SEEDS:
        found = suite(name).optimize(jacobian=True, seed=seed)
        assert np.abs(found.gaussian.whiten_gradient(peer.log_prob_grad(found.q)[1])).max() < 1e-7


def test_a_mode_on_a_bound_is_returned_with_a_note():
    data = Case("legs").data
    X = np.c_[np.ones(data["N"]), data["leg_left"], data["leg_right"]]

    def cost(x):
        misfit = np.sum((data["height"] - X @ x[:3]) ** 2) / x[3] ** 2
        prior = np.sum(((x[:3] - [10, 2, 2]) / [100, 10, 10]) ** 2)
        return (misfit + prior) / 2 + data["N"] * np.log(x[3]) + x[3]

    bounds = [(None, None), (None, None), (0, None), (0.01, None)]
    exact = optimize.minimize(cost, np.ones(4), method="SLSQP", bounds=bounds, tol=1e-14)
    for seed in SEEDS:
        found = suite("legs").optimize(seed=seed)
        assert found.values == pytest.approx(exact.x, abs=1e-4)
        assert found.log_density >= -exact.fun - 1e-9
        assert found.converged and "on the bound of br" in found.diagnose()
    with pytest.raises(SamplingError, match="No Gaussian fits"):
        found.covariance()
    assert coin(k=0).optimize()["p"] < 1e-9


def test_a_plateau_or_a_saddle_is_not_taken_for_the_mode():
    assert coin().optimize(inits={"p": 1e-30})["p"] == pytest.approx(2 / 3)
    wells = model("parameters { real x; } model { target += -square(square(x) - 4); }")
    assert abs(wells.optimize(inits=0)["x"]) == pytest.approx(2)


def test_a_kink_is_found_and_named():
    code = "parameters { vector[3] b; } model { [0.2, 3, -4] ~ normal(b, 1); target += -norm1(b); }"
    found = model(code).optimize(seed=1)
    assert found["b"] == pytest.approx([0, 2, -3], abs=1e-3)
    assert found.verdict.kinds == {"sharp"}


@pytest.mark.parametrize("mean", ["a + 2 * b", "a * b"])
def test_a_ridge_is_named(mean):
    posterior = model(f"parameters {{ real a, b; }} model {{ 3 ~ normal({mean}, 0.1); }}").bind()
    for seed in SEEDS:
        found = posterior.optimize(seed=seed)
        assert eval(mean, found.stan_variables()) == pytest.approx(3)
        assert "not unique: other values of a and b" in found.diagnose()


@pytest.mark.parametrize(
    ("posterior", "words"),
    [
        (lambda: suite("schools"), "grows without limit towards the bound of tau"),
        (lambda: logistic(np.c_[NOISE, NOISE**0], NOISE > 0.3), r"far out the search takes b\[1\]"),
        (lambda: model("parameters { real a; } model { target += a; }").bind(), "takes a,"),
        (lambda: model(UNBOUNDED_RATE).bind(), "program rejects. Line 1: a is -"),
    ],
    ids=["funnel", "separation", "slope", "undeclared bound"],
)
def test_where_there_is_no_mode_the_error_says_why(posterior, words):
    posterior = posterior()
    for seed in SEEDS:
        with pytest.raises(SamplingError, match=words):
            posterior.optimize(seed=seed)
    with pytest.warns(InstanWarning, match=words):
        last = posterior.optimize(seed=1, require_converged=False)
    assert not last.converged and "Do not trust" in str(last)


def test_a_search_cut_short_is_not_called_converged():
    with pytest.raises(SamplingError, match="still rising after 2 iterations"):
        suite("dugongs").optimize(iter=2, seed=1)


def test_bad_requests_and_faults_are_explained():
    with pytest.raises(SamplingError, match="iter must be a whole number"):
        coin().optimize(iter=0)
    with pytest.raises(DataError, match="q must hold 1 numbers"):
        coin().hessian([0, 0])
    with pytest.raises(SamplingError, match="no parameters"):
        model("generated quantities { real x = 1; }").optimize()
    with pytest.raises(SamplingError, match="could not start"):
        model(UNBOUNDED_RATE).optimize(inits={"a": -1, "b": 0})
    with pytest.raises(SamplingError, match="Line 2"):
        model(OUT_OF_RANGE).optimize(seed=1)


def test_the_command_line(tmp_path, capsys):
    (tmp_path / "coin.stan").write_text(COIN)
    (tmp_path / "coin.json").write_text(json.dumps({"n": 9, "k": 6}))
    files = [str(tmp_path / "coin.stan"), "--data", str(tmp_path / "coin.json")]
    assert main(["optimize", *files]) == 0 and "0.666667" in capsys.readouterr().out
    assert main(["optimize", *files, "--jacobian"]) == 0 and "0.636364" in capsys.readouterr().out
    assert main(["sample", *files, "--algorithm", "hmc", "--leapfrog-steps", "3"]) == 0
    assert "HMC with paths of 3 steps" in capsys.readouterr().out


def test_nothing_heavy_is_imported_for_a_mode():
    script = (
        f"import instan, sys; print(instan.Model(code={COIN!r}).optimize(dict(n=9, k=6)));"
        "assert not {'scipy', 'pandas', 'rich'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
