import re

import numpy as np
import pytest
from scipy import optimize, signal, special, stats
from support.shared import Case
from support.small_models import (
    COIN,
    UNBOUNDED_RATE,
    coin,
    correlated,
    gaussian,
    model,
    regression,
    suite,
)

from instan import InstanWarning, SamplingError
from instan.inference.approximate.pathfinder import implied_gaussian
from instan.inference.lbfgs import Memory
from instan.runs import sampling
from instan.runs.approximate import exact_run
from instan.runs.approximate.gaps import gaps

METHODS = ["laplace_sample", "pathfinder", "variational"]


@pytest.fixture
def unaffordable(monkeypatch):
    monkeypatch.setattr(exact_run, "BUDGET", 0)


def is_standard(z):
    """Whether rows are standard normal, to five standard errors."""
    bound = 5 / np.sqrt(len(z))
    covariance = np.atleast_2d(np.cov(z.T)) - np.eye(z.shape[1])
    return np.abs(z.mean(axis=0)).max() < bound and np.abs(covariance).max() < 1.5 * bound


@pytest.mark.parametrize("method", ["laplace_sample", "pathfinder"])
@pytest.mark.parametrize("d", [1, 5, 30])
def test_a_gaussian_is_recovered(method, d):
    mean, covariance = correlated(d, seed=d, spread=4)
    found = getattr(gaussian(mean, covariance), method)(seed=d, draws=2000)
    z = np.linalg.solve(np.linalg.cholesky(covariance), (found["x"] - mean).T).T
    assert is_standard(z) and found.pareto_k < 0.7 and found.verdict.trusted


def test_laplace_is_the_gaussian_at_the_unconstrained_mode():
    found = coin().laplace_sample(seed=1, draws=4000)
    exact = stats.norm(np.log(7 / 4), np.sqrt(1 / 7 + 1 / 4))
    q, columns = np.log(found["odds"]), found.method_variables()
    assert stats.kstest(q, exact.cdf).pvalue > 1e-6
    assert columns["log_q__"] == pytest.approx(exact.logpdf(q))
    assert columns["log_p__"] == pytest.approx(7 * np.log(found["p"]) + 4 * np.log1p(-found["p"]))
    assert found.mode["p"] == pytest.approx(7 / 11)


def test_laplace_takes_only_a_mode_of_its_own():
    data = {"n": 9, "k": 6}
    mode = model(COIN).optimize(data, jacobian=True)
    assert model(COIN).laplace_sample(data, mode).mode is mode
    with pytest.raises(SamplingError, match="found with jacobian=True"):
        coin().laplace_sample(mode, jacobian=False)
    with pytest.raises(SamplingError, match="for this program and these data"):
        coin(k=5).laplace_sample(mode)
    with pytest.raises(SamplingError, match="There is no mode"):
        suite("schools").laplace_sample(seed=1)


@pytest.mark.parametrize(("d", "count"), [(3, 5), (20, 2), (20, 9)])
def test_a_paths_gaussian_is_scipys_inverse_hessian(d, count):
    random, memory = np.random.default_rng(count), Memory.empty(24, 4)
    steps = random.normal(size=(count, d))
    falls = steps @ correlated(d, seed=1)[1]
    for k in range(count):
        memory.steps[k % 4, :d], memory.falls[k % 4, :d] = steps[k], falls[k]
    scale = random.uniform(0.5, 2, d)
    memory.count, memory.diagonal[:d] = count, scale**2
    exact = optimize.LbfgsInvHessProduct(steps[-4:] / scale, falls[-4:] * scale).todense()
    exact *= np.outer(scale, scale)
    q, gradient = random.normal(size=(2, d))
    found = implied_gaussian(memory, q, gradient)
    points = found.colour(random.normal(size=(5, d)))
    density = stats.multivariate_normal(q + exact @ gradient, exact)
    assert found.log_density(points) == pytest.approx(density.logpdf(points))


def test_pathfinders_weights_correct_a_skewed_posterior():
    options = {"seed": 1, "num_single_draws": 5000}
    exact = stats.beta(3, 29).cdf
    weighted = coin(2, 30).pathfinder(draws=4000, **options)
    assert weighted.is_resampled and stats.kstest(weighted["p"], exact).statistic < 0.04
    plain = coin(2, 30).pathfinder(psis_resample=False, **options)
    assert len(plain["p"]) == 20_000 and stats.kstest(plain["p"], exact).statistic > 0.04


def test_pathfinder_weighs_the_modes_that_its_paths_find():
    code = """parameters { real x; }
    model { target += log_mix(0.8, normal_lpdf(x | -9, 1), normal_lpdf(x | 9, 2)); }"""
    found = model(code).pathfinder(seed=1, inits=[{"x": x} for x in (-7, 7, 8, 12)])
    assert np.mean(found["x"] < 0) == pytest.approx(0.8, abs=0.02)


def test_pathfinder_matches_a_badly_scaled_reference():
    found = suite("drowning").pathfinder(seed=1)
    for name in ("alpha", "beta", "sigma"):
        exact = Case("drowning").reference["posterior"][name]
        assert abs(found[name].mean() - exact["mean"]) < 0.25 * exact["sd"]
        assert found[name].std() == pytest.approx(exact["sd"], rel=0.25)


@pytest.mark.parametrize("d", [1, 5, 30])
def test_the_mean_field_of_a_gaussian_has_its_means_and_conditional_sds(d):
    mean, covariance = correlated(d, seed=d, spread=4)
    sds = np.diag(np.linalg.inv(covariance)) ** -0.5
    found = gaussian(mean, covariance).variational(seed=d, draws=4000)
    assert np.abs((found.stan_variable("x", mean=True) - mean) / sds).max() < 0.05
    assert is_standard((found["x"] - mean) / sds)
    assert found.converged and found.verdict.trusted == (d == 1)


def test_the_mean_field_maximises_the_elbo_by_quadrature():
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)

    def loss(x):
        q = x[0] + np.exp(x[1]) * nodes
        return -(3 * q - 32 * np.logaddexp(0, q)) @ weights / weights.sum() - x[1]

    centre, log_sd = optimize.minimize(loss, [0, 0]).x
    found = coin(2, 30).variational(seed=1, draws=20_000)
    assert np.log(found.variational_params_dict["odds"]) == pytest.approx(centre, abs=0.01)
    assert np.log(found["odds"]).std() == pytest.approx(np.exp(log_sd), rel=0.04)


def test_a_mean_field_on_a_ridge_is_refuted_without_an_exact_run(unaffordable):
    years, noise = np.arange(1980.0, 2020), np.random.default_rng(0).normal(size=40)
    X, y = np.vander(years, 3), 0.01 * (years - 2000) ** 2 + noise
    posterior = regression(X, y)
    for seed in range(6):
        found = posterior.variational(seed=seed)
        assert found.mean["b"] == pytest.approx(np.polyfit(years, y, 2), rel=1e-3)
        assert not found.verdict.trusted and "The sd of b is too small" in found.diagnose()


@pytest.mark.parametrize("method", METHODS)
def test_pareto_k_is_high_where_the_tails_are_missed(method, unaffordable):
    heavy = model("parameters { vector[100] x; } model { x ~ cauchy(0, 1); }")
    found = getattr(heavy, method)(seed=1)
    assert found.pareto_k > 0.7 and not found.verdict.trusted
    assert "above 0.7" in str(found) and "Do not trust" in str(found)


def figure(found, pattern):
    return float(re.search(pattern, found.verdict.findings[0].text)[1])


def test_a_low_k_does_not_excuse_a_mean_that_is_off():
    random = np.random.default_rng(1)
    X, y = random.normal(size=(200, 12)), random.normal(size=200)
    found = regression(X, y).laplace_sample(seed=1)
    assert found.pareto_k < 0.7 and not found.verdict.trusted
    # Under flat priors, the residual sum of squares over sigma squared is chi-squared.
    sigma = np.sqrt(np.linalg.lstsq(X, y)[1] / stats.chi2(187).ppf(np.arange(0.5, 1e4) / 1e4))
    shift = (sigma.mean() - found["sigma"].mean()) / sigma.std()
    said = figure(found, r"disagrees on sigma: the mean of sigma is (\S+) sd too low")
    assert said == pytest.approx(shift, abs=0.1)


def test_one_narrow_pair_is_found_among_hundreds_of_right_parameters():
    covariance = np.eye(200)
    assert gaussian(np.zeros(200), covariance).laplace_sample(seed=1).verdict.trusted
    covariance[6, 150] = covariance[150, 6] = 0.85
    found = gaussian(np.zeros(200), covariance).variational(seed=1)
    said = figure(found, r"disagrees on x\[7\] and x\[151\]: the sd of x\[\d+\] is (\S+) times")
    assert said == pytest.approx(np.sqrt(1 - 0.85**2), rel=0.2) and not found.verdict.trusted


def pair(generated):
    """Its mean field has sds of 0.92 for 1."""
    code = f"""parameters {{ real a, b; }}
    model {{ [a, b] ~ multi_normal([0, 0], [[1, 0.4], [0.4, 1]]); }}
    generated quantities {{ {generated} }}"""
    return model(code).variational(seed=1)


def test_derived_variables_are_checked():
    found = pair("real noise = normal_rng(0, 1); tuple(real, real) t = (a, a + b + 9 * a * b);")
    assert figure(found, r"disagrees on t.2: the mean of t.2 is (\S+) sd too low") > 0.25
    assert not found.verdict.trusted


def test_what_has_no_sd_to_compare_does_not_spoil_a_verdict():
    found = pair("""real fixed = 0.1, ratio = 1 / a, lost = sqrt(a), noise = cauchy_rng(a * b, 1);
        real rare = a > 3.2, never = a > 30;""")
    assert found.verdict.trusted and "The mean of ratio may not exist" in found.diagnose()


def test_a_missed_tail_towards_a_bound_is_found():
    code = "parameters { real<lower=0, upper=1> s; } model { s ~ beta(0.35, 0.35); }"
    found = model(code).laplace_sample(seed=1)
    logit_sd = np.sqrt(2 * special.polygamma(1, 0.35))
    said = figure(found, r"on s on the unconstrained scale.*: the sd of s is (\S+) times")
    assert said == pytest.approx(np.sqrt(2 / 0.35) / logit_sd, rel=0.15)


@pytest.mark.parametrize("method", ["laplace_sample", "pathfinder"])
def test_a_good_approximation_is_trusted_when_its_verdict_is_first_read(method):
    found = getattr(suite("wells"), method)(seed=1)
    assert found.exact_fit is None
    assert found.verdict.trusted and "agrees" in found.verdict.kinds
    assert found.exact_fit.verdict.trusted
    assert getattr(suite("wells"), method)(seed=1).verdict == found.verdict


def test_a_dear_check_waits_until_it_is_asked_for():
    found = suite("lynx").pathfinder(seed=1)
    assert "These estimates are unchecked" in str(found) and "verify()" in str(found)
    assert not found.verdict.trusted and found.exact_fit is None
    assert found.verify().trusted and found.verdict.trusted


def test_long_trees_are_cut_to_fit_the_budget(monkeypatch):
    monkeypatch.setattr(exact_run, "BUDGET", 3e7)
    code = "parameters { real a, b; } model { a ~ normal(0, 1); b ~ normal(sin(5 * a), 0.002); }"
    found = model(code).laplace_sample(seed=1)
    assert "kept short" in found.verdict.findings[0].text and not found.verdict.trusted
    deepest = found.exact_fit["treedepth__"].max()
    assert 4000 * 2**deepest * 50 < 3e7  # a leapfrog takes at least 50 ns


def test_a_run_that_is_not_trusted_confirms_nothing(monkeypatch):
    sample = sampling.sample
    monkeypatch.setattr(sampling, "sample", lambda x, **y: sample(x, **y | {"iter_sampling": 20}))
    found = gaussian(np.zeros(2), np.eye(2)).laplace_sample(seed=1)
    assert "These estimates are unchecked" in str(found) and "Too few effective" in str(found)
    assert not found.verdict.trusted


def test_the_errors_of_gaps_match_their_spread_over_many_runs():
    random = np.random.default_rng(1)
    noise = random.normal(size=(4, 1100, 400)) * np.sqrt(1 - 0.8**2)
    chains = signal.lfilter([1], [1, -0.8], noise, axis=1)[:, 100:]
    draws = stats.norm(0.3, np.exp(-0.3)).ppf(np.arange(0.5, 1000) / 1000)
    found = gaps(np.tile(draws[:, None], 400), chains)
    assert found.size.mean(axis=1) == pytest.approx([0.3, -0.3], abs=0.015)
    assert found.size.std(axis=1) == pytest.approx(found.mcse.mean(axis=1), rel=0.2)
    assert found.below(0.3).mean() < 0.06 and found.above(0.3).mean() < 0.01


def test_a_mean_field_that_does_not_converge_says_why():
    with pytest.raises(SamplingError, match="Nothing holds b in place"):
        model("parameters { real a, b; } model { a ~ normal(0, 1); }").variational(seed=1)
    with pytest.warns(InstanWarning, match="points that the program rejects"):
        found = model(UNBOUNDED_RATE).variational(seed=1, require_converged=False)
    assert not found.converged and not found.verdict.trusted


def test_pathfinder_leaves_out_rejected_draws():
    found = model(UNBOUNDED_RATE).pathfinder(seed=1)
    assert found["a"].min() >= 0 and "rejected" in found.verdict.kinds


@pytest.mark.parametrize("method", METHODS)
def test_results_are_reproducible_tables_that_start_chains(method):
    run = getattr(coin(), method)
    found = run(seed=3, draws=50)
    assert found.draws().shape == (50, 4) and found.column_names[2:] == ("p", "odds")
    assert np.array_equal(found.draws(), run(seed=3, draws=50).draws())
    assert not np.array_equal(found["p"], run(seed=4, draws=50)["p"])
    assert found.summary().loc["p", "Mean"] == pytest.approx(found["p"].mean())
    assert "R_hat" not in found.summary() and "Pareto k is" in str(found)
    inits = found.create_inits(seed=1)
    assert len(inits) == 4 and all(init["p"] in found["p"] for init in inits)
    assert coin().sample(inits=inits, iter_sampling=10)["p"].shape == (40,)
    with pytest.raises(SamplingError, match="draws must be a whole number"):
        run(draws=0)
