"""The block map, against linear Gaussian models whose posteriors are known."""

import functools

import numpy as np
import pytest
from scipy import stats
from support import mapping
from support.densities import bind

from instan.inference import COLUMNS, Settings, sample
from instan.inference.maps import block_map
from instan.inference.maps.site_fitting import Hierarchy
from instan.statistics.convergence import summarize

CROSSED = """
data { matrix[4, 10] x; }
parameters { vector<lower=0>[2] t; real<lower=0> s; real m; real b; vector[5] a; vector[5] z; }
model {
  t ~ lognormal(0, 0.4);
  s ~ lognormal(0, 0.3);
  m ~ normal(0, t[1]);
  b ~ std_normal();
  a ~ normal(m, t[1]);
  z ~ normal(0.5, 1);
  [1, 0, -1, 2] ~ normal(b + x[:, :5] * a + x[:, 6:] * (t[2] * z), 4 * s);
}
"""
X = np.random.default_rng(0).normal(size=(4, 10))

SPLINE = """
data { matrix[60, 45] x; vector[60] y; }
parameters { real<lower=0> tau; real<lower=0> s; real b; vector[45] a; }
model { tau ~ normal(0, 5); s ~ std_normal(); %s }
"""
FORMS = {
    "centred": "a ~ normal(0, tau); y ~ normal(b + x * a, s);",
    "non-centred": "a ~ std_normal(); y ~ normal(b + x * (tau * a), s);",
}


def exact_draws(seed, count):
    """Of CROSSED, by rejection from the prior."""
    random, n = np.random.default_rng(seed), 12 * count
    logs = random.normal([[0], [0], [-4 * 0.3**2]], [[0.4], [0.4], [0.3]], (3, n))  # has s ** -4
    t, s = np.exp(logs[:2]), np.exp(logs[2])
    m, b = random.normal(0, t[0]), random.normal(size=n)
    a, z = random.normal(m, t[0], (5, n)), random.normal(0.5, 1, (5, n))
    misses = (b + X @ np.r_[a, t[1] * z] - np.c_[[1, 0, -1, 2]]) / (4 * s)
    kept = random.random(n) < np.exp(-0.5 * (misses**2).sum(axis=0))
    return np.c_[*logs, m, b, *a, *z][kept][:count].copy()


def fit(target, q):
    team = mapping.new_team(target)
    with np.errstate(all="ignore"):
        hierarchy = Hierarchy(team, q[0])
        return hierarchy.around(hierarchy.block_at(q[0])).fit(q, team.evaluate(q)[1])


@functools.cache
def fitted():
    target, q = bind(CROSSED, {"x": X}), exact_draws(1, 20_000)
    points = fit(target, q)
    moved = {name: list(places) for name, places in points.maps.moved().items()}
    assert moved == {"site": [3], "block": list(range(4, 15))}
    return target, points, q


@functools.cache
def spline(form):
    random, t = np.random.default_rng(3), np.linspace(0, 1, 60)
    x = 3 * np.maximum(t[:, None] - np.linspace(0, 0.9, 45), 0)
    y = random.normal(np.sin(7 * t), 0.2)
    return bind(SPLINE % FORMS[form], {"x": x, "y": y}), x, y


@pytest.mark.parametrize("form", FORMS)
def test_a_linear_gaussian_block_becomes_standard_normal(form):
    target, *_ = spline(form)
    found = sample(target, Settings(iter_sampling=50)).draws.reshape(200, -1)
    points = fit(target, found)
    np.testing.assert_allclose(points.gradients[:, 2:], -points.u[:, 2:], atol=0.1)


def test_the_map_inverts_and_pulls_back():
    root = np.random.default_rng(0).normal(size=(11, 11))
    mapping.assert_consistent(*fitted(), curvature=root @ root.T / 11, force=root[0])


def test_the_map_keeps_the_target():
    assert mapping.keeps_the_target(*fitted(), exact_draws(2, 20_000))


def test_a_dropped_jacobian_shows(tmp_path):
    with mapping.without_jacobian(fitted()[1].maps, block_map.Block, tmp_path):
        assert not mapping.keeps_the_target(*fitted(), exact_draws(2, 20_000))


def exact_median_and_tails(x, y):
    """Of log tau, by quadrature once the coefficients are integrated out."""
    basis = np.linalg.svd(np.ones((60, 1)))[0][:, 1:]  # what the flat intercept leaves
    values, vectors = np.linalg.eigh(basis.T @ x @ x.T @ basis)
    logs = np.linspace(-4, 3, 700), np.linspace(-2.5, -0.5, 100)
    tau, s = np.exp(np.meshgrid(*logs, indexing="ij"))
    sd = np.sqrt(tau[..., None] ** 2 * values + s[..., None] ** 2)
    log_mass = stats.norm.logpdf(y @ basis @ vectors, 0, sd).sum(axis=2)
    mass = (np.exp(log_mass - 0.5 * (tau / 5) ** 2 - 0.5 * s**2) * tau * s).sum(axis=1)
    return np.interp([0.05, 0.5, 0.95], (mass.cumsum() - mass / 2) / mass.sum(), logs[0])


@pytest.mark.parametrize("form", FORMS)
def test_a_spline_has_the_exact_tails_from_few_gradients(form):
    target, x, y = spline(form)
    found = [sample(target, Settings(seed=seed)) for seed in range(10)]
    assert sum("block" in run.adaptation.maps for run in found) > 6
    assert sum(run.stats[..., COLUMNS.index("divergent__")].any() for run in found) < 3
    gains = [summarize(run.draws).ess_bulk.min() / run.sampling_gradients for run in found]
    assert np.median(gains) > 0.05
    shares = np.array([run.draws[..., :1] for run in found]) < exact_median_and_tails(x, y)
    np.testing.assert_allclose(shares.mean(axis=(0, 1, 2)), [0.05, 0.5, 0.95], atol=0.02)


def test_a_block_resumes_exactly_and_a_damaged_one_is_refused():
    mapping.assert_resumes_unless_damaged(
        spline("centred")[0], Settings(), fitted()[1].maps.get(block_map.Block).coefficients
    )
