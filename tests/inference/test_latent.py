"""The latent map, against linear Gaussian models whose posteriors are known."""

import dataclasses
import functools

import numpy as np
import pytest
from scipy import stats
from support import mapping
from support.densities import bind

from instan.inference import Settings, extend, sample
from instan.inference.maps.latent.fitting import Latents
from instan.inference.maps.latent.stage import LatentMap
from instan.inference.maps.stages import Maps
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
    assert sum("latent" in run.adaptation.maps for run in found) > 25
    assert sum(run.stats[..., trees.DIVERGENT].any() for run in found) < 3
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


def fit_to(target, q):
    team = mapping.new_team(target)
    latents = Latents.of(team, np.inf)
    return latents, latents.fit(q, team.evaluate(q)[1], len(q))


@functools.cache
def fitted():
    target, q = bind(REGRESSION), exact_draws(1, 20_000)
    return target, fit_to(target, q)[1], q


def test_the_map_keeps_the_target():
    assert mapping.keeps_the_target(*fitted(), exact_draws(2, 20_000))


def test_a_dropped_jacobian_shows(tmp_path):
    with mapping.without_jacobian(fitted()[1].maps, LatentMap, tmp_path):
        assert not mapping.keeps_the_target(*fitted(), exact_draws(2, 20_000))


SCALES = "vector<lower=0>[3] s;"
# Declarations and a prior for x, of 40 cells. Each is Gaussian in all but its bounded parameters.
SPELLINGS = {
    "centred": ("real m; vector[40] x;", "m ~ normal(0, 3); x ~ normal(m, s[1]);"),
    "difference": ("real m; vector[40] x;", "x - m ~ normal(0, s[1]);"),
    "arithmetic": ("vector[40] x;", "target += -0.5 * dot_self(x - 1) / square(s[1]);"),
    "multiplier": ("real m; vector<offset=m, multiplier=s[1]>[40] x;", "x ~ normal(m, s[1]);"),
    "crossed": (
        "vector[5] a; vector[8] b; matrix[5, 8] c;",
        "vector[40] x = to_vector(c + rep_matrix(a, 8) + rep_matrix(s[2] * b', 5));"
        "a ~ normal(0, s[1]); b ~ std_normal(); to_vector(c) ~ normal(0, s[1] + s[2]);",
    ),
    "factor": (
        "cholesky_factor_corr[2] L; matrix[2, 20] z;",
        "vector[40] x = to_vector(diag_pre_multiply(s[1:2], L) * z); to_vector(z) ~ std_normal();",
    ),
    "covariance": (
        "corr_matrix[2] R; array[20] vector[2] r;",
        "vector[40] x = append_row(to_vector(r[:, 1]), to_vector(r[:, 2]));"
        "r ~ multi_normal([1, 2]', quad_form_diag(R, s[1:2]));",
    ),
    "second order": ("vector[40] x;", "x[3:] ~ normal(2 * x[2:39] - x[:38], s[1]);"),
    "season": ("vector[40] x;", "for (t in 4:40) x[t] ~ normal(-sum(x[t - 3:t - 1]), s[1]);"),
    "lattice": (
        "vector[40] x;",
        "x[2:] - x[:39] ~ normal(0, s[1]); x[6:] - x[:35] ~ normal(0, s[2]);sum(x) ~ normal(0, 1);",
    ),
    "innovations": ("vector[40] z;", "vector[40] x = cumulative_sum(s[1] * z); z ~ std_normal();"),
    "twice summed": (
        "vector[40] z;",
        "vector[40] x = s[1] * cumulative_sum(cumulative_sum(z)); z ~ std_normal();",
    ),
    "recurrence": (
        "real<lower=-1, upper=1> r; vector[40] z;",
        "vector[40] x = s[1] * z; for (t in 2:40) x[t] += 1 + r * x[t - 1]; z ~ std_normal();",
    ),
    "sum to zero": ("sum_to_zero_vector[40] x;", "x ~ normal(0, s[1]);"),
}
SUMMED = {"innovations", "twice summed", "recurrence", "sum to zero", "lattice"}


def spelt(name, likelihood):
    declared, prior = SPELLINGS[name]
    code = f"""data {{ vector[40] y; }} parameters {{ {SCALES} {declared} }}
               model {{ {prior} s ~ lognormal(0, 1); {likelihood} }}"""
    random = np.random.default_rng(0)
    target = bind(code, {"y": random.normal(size=40)})
    return target, random.normal(0, 0.4, (20, target.dimension))


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_gaussian_becomes_standard_normal_however_it_is_spelt(name):
    target, q = spelt(name, "y ~ normal(x, s[3]);")
    latents, (maps, u, gradients) = fit_to(target, q)
    assert len(latents.members) >= 39 and latents.cuts == 0
    np.testing.assert_allclose(gradients[:, latents.members], -u[:, latents.members], atol=1e-7)
    assert (len(maps.get(LatentMap).replaced) > 30) == (name in SUMMED)


@pytest.mark.parametrize("name", ["crossed", "factor", "season", "lattice", "recurrence"])
def test_the_map_inverts_and_pulls_back(name):
    target, q = spelt(name, "y ~ student_t(4, x, s[3]);")
    latents, points = fit_to(target, q)
    other = np.random.default_rng(1).exponential(size=(2, latents.cuts))
    assert latents.cuts == 40
    mapping.assert_consistent(target, points, q, Maps(None, latents.map(other)))


@pytest.mark.parametrize("seed", range(9))
def test_a_random_graph_has_the_exact_marginal_density(seed):
    random = np.random.default_rng(seed)
    n = int(random.integers(5, 300))
    is_dense = seed % 3 == 2  # fill-in makes panels
    n += 60 * is_dense
    edges = random.integers(0, n, (2, int(n * (5 if is_dense else random.uniform(0.3, 2)))))
    edges[1] %= n if is_dense else random.choice([3, 12, n])  # few hubs make wide batches
    code = """
    data { int N, E; array[2, E] int edges; vector[N] y; }
    parameters { real<lower=0> s; vector[N] x; }
    model { x[edges[1]] - 0.5 * x[edges[2]] ~ normal(0, s); y ~ normal(x, 1); }"""
    y, rows = random.normal(size=n), np.eye(n)[edges[0]] - 0.5 * np.eye(n)[edges[1]]
    target = bind(code, {"N": n, "E": len(rows), "edges": edges + 1, "y": y})
    u = random.normal(size=(4, n + 1))
    heights, slopes = mapping.new_team(target).evaluate_under(fit_to(target, u)[1].maps, u)

    def marginal(log_s):
        precision = np.eye(n) + rows.T @ rows * np.exp(-2 * log_s)
        twice = y @ np.linalg.solve(precision, y) - np.linalg.slogdet(precision)[1] - y @ y
        return twice / 2 + (1 - len(rows)) * log_s

    for height, slope, (log_s, *rest) in zip(heights, slopes, u, strict=True):
        assert height == pytest.approx(marginal(log_s) - np.dot(rest, rest) / 2, abs=1e-7)
        exact = (marginal(log_s + 1e-4) - marginal(log_s - 1e-4)) / 2e-4
        np.testing.assert_allclose(slope, [exact, *np.negative(rest)], atol=1e-4)


@pytest.mark.parametrize("absent", [-7, 0, 40])
def test_a_guarded_index_may_lie_outside_its_vector(absent):
    code = """
    data { array[6] int g; vector[6] y; }
    parameters { vector[3] z; vector<lower=0>[3] s; }
    model {
      z ~ std_normal();
      for (n in 1:6) {
        real mu = 0;
        if (g[n] >= 1 && g[n] <= 3) mu = s[g[n]] * z[g[n]];
        y[n] ~ normal(mu, 1);
      }
    }"""
    target = bind(code, {"g": [1, absent, 2, 3, 3, absent], "y": [1, 2, 3, 4, 5, 6]})
    u = np.random.default_rng(0).normal(size=(4, 6))
    slopes = mapping.new_team(target).evaluate_under(fit_to(target, u)[1].maps, u)[1]
    np.testing.assert_allclose(slopes[:, :3], -u[:, :3], atol=1e-9)


def test_the_quadratics_are_the_likelihoods_own():
    code = """data { array[3] int y; } parameters { real<lower=0> s; vector[3] x; }
              model { x ~ normal(0, s); y ~ bernoulli_logit(x); }"""
    q = np.array([[0.0, -1, 0, 2]])
    latents = Latents.of(mapping.new_team(bind(code, {"y": [1, 0, 0]})), np.inf)
    chance = 1 / (1 + np.exp(-q[0, 1:]))
    precision = chance * (1 - chance)
    exact = precision, [1, 0, 0] - chance + precision * q[0, 1:]
    np.testing.assert_allclose(latents.quadratics(q), exact, atol=1e-3)


@pytest.mark.parametrize(
    "model",
    [
        "b ~ normal(0, 1); s ~ exponential(1); y ~ normal(b[1] + b[2] * y, s);",
        "s ~ exponential(1); target += -sum(exp(b * s) + exp(-b));",
        "s ~ gamma(9, 9); b ~ normal(0, s); target += sum(cumulative_sum(b[1:(1 + (b[1] > 9))]));",
    ],
)
def test_what_has_no_funnel_or_no_square_is_still_sampled(model):
    code = f"""data {{ vector[40] y; }} parameters {{ real<lower=0> s; vector[2] b; }}
               model {{ s ~ lognormal(0, 0.3); {model} }}"""
    run = sample(bind(code, {"y": np.linspace(-1, 1, 40) * 1e-3}), Settings())
    assert summarize(run.draws).r_hat.max() < 1.02


def test_a_map_that_would_cost_too_much_is_not_made():
    team = mapping.new_team(spelt("lattice", "y ~ normal(x, s[3]);")[0])
    assert Latents.of(team, 100) is None and Latents.of(team, 1e5) is not None


def test_the_hyperparameters_keep_their_own_sites():
    code = """
    data { array[8, 30] int y; }
    parameters { real<lower=0> spread, variety; vector[30] skill; vector<lower=0>[8] sharpness; }
    model {
      [spread, variety] ~ normal(0, 1);
      skill ~ normal(0, spread);
      sharpness ~ lognormal(0, variety);
      for (i in 1:8) y[i] ~ bernoulli_logit(sharpness[i] * skill);
    }"""
    random = np.random.default_rng(0)
    target = bind(code, {"y": 1 * (random.logistic(size=(8, 30)) < random.normal(size=30))})
    run = sample(target, Settings(iter_warmup=15, iter_sampling=1))
    assert {"site", "latent"} <= set(run.adaptation.maps)
    np.testing.assert_array_equal(run.adaptation.maps["site"], np.arange(32, 40))


def test_it_resumes_exactly_and_a_damaged_state_is_refused():
    target, _ = spelt("second order", "y ~ student_t(4, x, s[3]);")
    mapping.assert_resumes_unless_damaged(target, Settings(), ["quadratics"])


def test_a_run_with_the_former_walk_map_goes_on_after_a_new_warmup():
    (target, y), settings = local_level(50, 0.1), Settings(thin=3, iter_sampling=10)
    run = sample(target, settings)
    old = dataclasses.replace(run, state=run.state | {"maps.links": np.arange(2, 52)})
    longer = extend(target, settings, extend(target, settings, old, 1490), 1500)
    assert longer.iterations == 3000 and longer.draws.shape[1] == 1000
    np.testing.assert_array_equal(longer.draws[:, :4], run.draws)
    shares = (longer.draws[..., :2].reshape(-1, 2) < exact_quantiles(y, [0.5])).mean(axis=0)
    np.testing.assert_allclose(shares, 0.5, atol=0.06)
