"""The walk map, against linear Gaussian models whose posteriors are known."""

import functools

import numpy as np
import pytest
from scipy import stats
from support import mapping
from support.densities import bind
from support.invariance import mutant

from instan.inference import Settings, sample
from instan.inference.maps import stages as maps
from instan.inference.maps import walk_map
from instan.inference.maps.site_fitting import Hierarchy
from instan.inference.nuts import trees
from instan.statistics.convergence import summarize

LEVEL = """
data { int N; vector[N] y; }
parameters { real<lower=0> q, s; vector[N] x; }
model {
  [q, s] ~ std_normal();
  x[1] ~ normal(0, 3);
  for (t in 2:N) x[t] ~ normal(x[t - 1], q);
  y ~ normal(x, s);
}
"""
# A site, a coefficient and the noise all reach the likelihood of an autoregression.
REGRESSION = """
parameters { real<lower=0> q, s; real r, b, level; vector[7] x; }
model {
  [q, s] ~ lognormal(0, 0.3);
  [r, b] ~ normal(0.5, 0.3);
  level ~ normal(0, q);
  x[1] ~ normal(level, 2 * q);
  x[2:7] ~ normal(level + r * x[1:6], q);
  [1, 0, -1] ~ normal(x[{2, 5, 7}] + b, 2 * s);
}
"""


def local_level(n, q):
    random = np.random.default_rng(2)
    y = np.cumsum(random.normal(0, q, n)) + random.normal(0, 0.5, n)
    return bind(LEVEL, {"N": n, "y": y}), y


def exact_quantiles(y, chances):
    """Of log q and log s, on a grid, with the walk integrated out."""
    grid, times = np.linspace(-10, 2, 800), np.arange(len(y))
    squares, rows = np.exp(2 * grid), []
    for square in squares:
        values, vectors = np.linalg.eigh(9 + square * np.minimum.outer(times, times))
        variances = np.maximum(values, 0) + squares[:, None]
        rows.append(-0.5 * (np.log(variances) + (y @ vectors) ** 2 / variances).sum(axis=1))
    prior = grid - squares / 2
    mass = np.exp(rows + prior + prior[:, None] - np.max(rows))
    margins = mass.sum(axis=1) / mass.sum(), mass.sum(axis=0) / mass.sum()
    return np.transpose([np.interp(chances, p.cumsum() - p / 2, grid) for p in margins])


@pytest.mark.parametrize(("n", "q"), [(20, 0.5), (50, 0.1)])
def test_a_local_level_model_has_the_exact_tails(n, q):
    target, y = local_level(n, q)
    found = [sample(target, Settings(seed=seed)) for seed in range(30)]
    assert sum("walk" in run.adaptation.maps for run in found) > 25
    assert sum(run.stats[..., trees.DIVERGENT].any() for run in found) < 4
    chances = np.array([0.05, 0.5, 0.95])
    scales = np.array([run.draws[..., :2].reshape(-1, 1, 2) for run in found])
    shares = (scales < exact_quantiles(y, chances)).mean(axis=1)
    limit = stats.t.isf(1e-5, 29) * stats.sem(shares)
    assert (np.abs(shares.mean(axis=0) - chances[:, None]) < limit).all() and limit.max() < 0.04


def exact_draws(seed, count):
    """Of REGRESSION, by rejection from the prior."""
    random, n = np.random.default_rng(seed), 12 * count
    logs, (r, b) = random.normal(0, 0.3, (2, n)), random.normal(0.5, 0.3, (2, n))
    logs[1] -= 3 * 0.3**2  # takes in the likelihood's factor of s ** -3
    q, s = np.exp(logs)
    level = random.normal(0, q)
    x = [random.normal(level, 2 * q)]
    for _ in range(6):
        x.append(random.normal(level + r * x[-1], q))
    misses = (np.array(x)[[1, 4, 6]] + b - np.c_[[1, 0, -1]]) / (2 * s)
    kept = random.random(n) < np.exp(-0.5 * (misses**2).sum(axis=0))
    return np.c_[*logs, r, b, level, *x][kept][:count].copy()


@functools.cache
def fitted():
    target, q = bind(REGRESSION), exact_draws(1, 20_000)
    team = mapping.new_team(target)
    with np.errstate(all="ignore"):
        points = Hierarchy(team, q[0]).fit(q, team.evaluate(q)[1])
    assert set(points.maps.moved()) == {"site", "walk"}
    return target, points, q


def test_a_linear_gaussian_walk_becomes_standard_normal():
    _, points, _ = fitted()
    np.testing.assert_allclose(points.gradients[:, 5:], -points.u[:, 5:], atol=1e-4)


def test_the_map_inverts_and_pulls_back():
    shape = fitted()[1].maps.coefficients["evidence"].shape
    evidence = np.abs(np.random.default_rng(0).normal(size=shape))
    mapping.assert_consistent(*fitted(), evidence=evidence)


def test_the_map_keeps_the_target():
    assert mapping.keeps_the_target(*fitted(), exact_draws(2, 20_000))


def test_a_dropped_jacobian_shows(tmp_path):
    broken = mutant(walk_map, tmp_path, ("return jacobian", "return 0.0 * jacobian"))
    assert not mapping.keeps_the_target(*fitted(), exact_draws(2, 20_000), place_walk=broken.place)


def test_a_second_order_walk_has_no_map_and_nothing_hides_its_funnel():
    code = LEVEL.replace("(t in 2:N)", "(t in 3:N)").replace("x[t - 1]", "2 * x[t - 1] - x[t - 2]")
    target = bind(code, {"N": 45, "y": np.random.default_rng(1).normal(size=45)})
    run = sample(target, Settings(iter_warmup=100))
    assert "walk" not in run.adaptation.maps
    found = summarize(run.draws)
    assert run.stats[..., trees.DIVERGENT].any() or found.ess.min() < 400


def test_a_walk_resumes_exactly_and_a_damaged_one_is_refused():
    mapping.assert_resumes_unless_damaged(local_level(50, 0.1)[0], Settings(), maps.WALK_NAMES)
