"""Funnels, ridges and heavy tails at default settings, against exact answers.

Each run is one estimate, and their spread over seeds gives the error of their mean.
"""

import json

import numpy as np
import pytest
from scipy import stats
from support.densities import bind, without_latent
from support.hierarchies import HIERARCHIES
from support.shared import Case, shared

from instan.inference import COLUMNS, Settings, sample
from instan.statistics.convergence import summarize


def runs(target, count, **options):
    return [sample(target, Settings(seed=seed, **options)) for seed in range(count)]


def suite_case(name):
    return bind(Case(name).code, Case(name).data)


def least_ess(run):
    found = summarize(run.draws)
    return min(found.ess_bulk.min(), found.ess_tail.min())


def is_clean(run):
    divergent, depth = (run.stats[..., COLUMNS.index(c)] for c in ("divergent__", "treedepth__"))
    return not divergent.any() and depth.max() < 10 and summarize(run.draws).r_hat.max() < 1.01


def assert_clean(found):
    assert sum(map(is_clean, found)) >= 0.75 * len(found)
    assert np.median([least_ess(run) for run in found]) > 1000


def assert_mean(estimates, exact, slack=0.0):
    error = np.std(estimates, ddof=1) / np.sqrt(len(estimates))
    limit = stats.t.isf(1e-5, len(estimates) - 1) * error + slack
    assert abs(np.mean(estimates) - exact) < limit < 0.2 * abs(exact)


def test_centred_eight_schools():
    found = runs(suite_case("schools"), 30)
    assert_clean(found)
    assert "latent" in found[0].adaptation.maps
    draws = np.array([run.draws for run in found])
    mu, tau = draws[..., 0], np.exp(draws[..., 1])
    assert_mean((tau < 1).mean(axis=(1, 2)), 0.200, 5e-4)
    assert_mean(tau.mean(axis=(1, 2)), 3.598, 5e-4)
    assert_mean(mu.mean(axis=(1, 2)), 4.397, 5e-4)


def test_centred_factory():
    exact = json.loads(shared("courses", "assignment-exact.json").read_text())
    found = runs(suite_case("factory"), 30)
    assert_clean(found)
    q = np.array([run.draws.reshape(-1, 9) for run in found]).T
    values = {"theta": q[0], "tau": np.exp(q[1]), "mu3": q[4], "mu6": q[7], "sigma": np.exp(q[8])}
    for name, draws in values.items():
        answer = exact["hierarchical/half_normal"][name]
        assert_mean(draws.mean(axis=0), answer["mean"], 1e-3)
        assert_mean(draws.var(axis=0), answer["sd"] ** 2, 0.02)
        assert_mean((draws > answer["q5"]).mean(axis=0), 0.95, 1e-4)
        assert_mean((draws < answer["q95"]).mean(axis=0), 0.95, 1e-4)


@pytest.mark.parametrize(
    ("name", "learned"),
    [("germination", "site"), ("legs", "shear"), ("gp", "warp"), ("ridge", ""), ("drowning", "")],
)
def test_hard_cases_of_the_suite_are_clean(name, learned):
    assert_clean(runs(suite_case(name), 12))
    found = runs(without_latent(suite_case(name)), 12)
    assert_clean(found)
    using = sum(learned in run.adaptation.maps for run in found)
    assert using > 5 if learned else sum(bool(run.adaptation.maps) for run in found) < 4


@pytest.mark.parametrize("name", HIERARCHIES)
def test_other_hierarchies_are_clean(name):
    target = bind(*HIERARCHIES[name](np.random.default_rng(1)))
    assert_clean(runs(target, 12))
    assert_clean(runs(without_latent(target), 12))


def test_neals_funnel():
    code = (
        "parameters { real v; vector[9] x; } model { v ~ normal(0, 3); x ~ normal(0, exp(v / 2)); }"
    )
    found = runs(bind(code), 40)
    assert_clean(found[:8])
    assert_mean([(run.draws[..., 0] < -5).mean() for run in found], stats.norm.cdf(-5 / 3))


def test_a_bare_cauchy():
    found = runs(bind("parameters { real x; } model { x ~ cauchy(0, 1); }"), 60)
    assert_clean(found[:8])
    assert_mean([(np.abs(run.draws) > 10).mean() for run in found], 2 * stats.cauchy.cdf(-10))


def test_ten_iterations_of_warmup_serve_an_easy_model():
    found = runs(suite_case("rugged"), 20, iter_warmup=10, inits=np.array([1.0, 1, 0, 0, 0]))
    assert_clean(found)


def test_reported_errors_match_the_spread_over_seeds():
    target = bind(
        "parameters { real<lower=0> x; real y; } model { x ~ gamma(3, 1); y ~ normal(x, 1); }"
    )
    found = [summarize(run.draws[..., 1:]) for run in runs(target, 150)]
    assert 0.7 < np.std([(each.mean[0] - 3) / each.mcse[0] for each in found]) < 1.4


def test_the_site_map_gives_way_where_it_would_hurt():
    """The data pin three sums of twelve coefficients, which no map of single sites respects."""
    random = np.random.default_rng(1)
    x = random.normal(size=(80, 3)) @ random.normal(size=(3, 12)) + random.normal(0, 0.05, (80, 12))
    code = """
    data { matrix[80, 12] x; vector[80] y; }
    parameters { vector[12] b; real<lower=0> tau; }
    model { tau ~ normal(0, 2); b ~ normal(0, tau); y ~ normal(x * b, 0.2); }"""
    target = bind(code, {"x": x, "y": random.normal(x @ random.normal(size=12), 0.2)})

    def efficiency(**options):
        found = runs(target, 8, **options)
        return np.median([least_ess(run) / run.sampling_gradients for run in found])

    assert efficiency() > 0.7 * efficiency(reparameterize=False)


def test_a_thousand_groups_need_few_gradients():
    random, group = np.random.default_rng(2), np.repeat(np.arange(1000), 3)
    code = """
    data { array[3000] int group; vector[3000] y; }
    parameters { real mu; real<lower=0> tau; vector[1000] a; }
    model { [mu, tau] ~ std_normal(); a ~ normal(mu, tau); y ~ normal(a[group], 1); }"""
    y = random.normal(random.normal(0, 0.4, 1000)[group])
    run = sample(bind(code, {"group": group + 1, "y": y}), Settings())
    assert summarize(run.draws[..., :5]).ess_bulk.min() > 1500
    assert run.adaptation.metric != "dense_e"
    assert run.warmup_gradients + run.sampling_gradients < 50_000
