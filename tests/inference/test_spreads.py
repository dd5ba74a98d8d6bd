"""The spread map, on funnels that the compiler cannot see."""

import functools

import numpy as np
from support import mapping
from support.densities import bind, without_latent

from instan.inference import Settings, sample
from instan.inference.maps import spread_map
from instan.inference.maps.learning import Points
from instan.inference.maps.spread_fitting import add_spread
from instan.statistics.convergence import summarize

# The scale of x follows a scalar, and that of y the mean of x as well.
HIDDEN = """
data { int n; }
parameters { real v; vector[n] x; vector[n] y; }
model {
  v ~ normal(0, 0.5);
  target += -0.5 * dot_self(x - mean(x)) * exp(-2 * v) - (n - 1) * v - 2 * square(mean(x));
  target += -0.5 * dot_self(y) * exp(2 * v - 2 * mean(x)) + n * (v - mean(x));
}
"""


def exact_draws(seed, count, n=16):
    random = np.random.default_rng(seed)
    (v, mean), (x, y) = random.normal(0, 0.5, (2, count)), random.normal(size=(2, n, count))
    return np.c_[v, *(mean + (x - x.mean(axis=0)) * np.exp(v)), *(y * np.exp(mean - v))]


@functools.cache
def fitted():
    target, q = bind(HIDDEN, {"n": 16}), exact_draws(1, 20_000)
    gradients = mapping.new_team(target).evaluate(q)[1]
    return target, add_spread(target, Points(None, q, gradients), 1), q


def test_the_fit_finds_the_true_powers():
    coefficients = fitted()[1].maps.coefficients
    assert coefficients["extents"].tolist() == [[17, 33], [1, 17], [0, 1]]
    powers = coefficients["widening"] / coefficients["census"][2][:, None]
    np.testing.assert_allclose(powers, [[0, 0, 0], [1, 0, 0], [-1, 1, 0]], atol=0.2)


def test_a_gaussian_gets_none():
    q = np.random.default_rng(0).normal(size=(300, 33))
    assert add_spread(fitted()[0], Points(None, q, -q), 1) is None


def test_the_map_inverts_and_pulls_back():
    widening = np.random.default_rng(0).normal(0, 0.1, (3, 3))
    mapping.assert_consistent(*fitted(), widening=widening)


def test_the_map_keeps_the_target():
    assert mapping.keeps_the_target(*fitted(), exact_draws(2, 20_000))


def test_a_dropped_jacobian_shows(tmp_path):
    with mapping.without_jacobian(fitted()[1].maps, spread_map.Spread, tmp_path):
        assert not mapping.keeps_the_target(*fitted(), exact_draws(2, 20_000))


def test_warmup_finds_it_and_gains():
    target = without_latent(bind(HIDDEN, {"n": 60}))
    found = [sample(target, Settings(seed=seed)) for seed in range(5)]
    assert sum("spread" in run.adaptation.maps for run in found) > 3
    gains = [summarize(run.draws).ess_bulk.min() / run.sampling_gradients for run in found]
    assert np.median(gains) > 0.003  # plain NUTS has a tenth of this
    assert abs(np.std([run.draws[..., 0] for run in found]) - 0.5) < 0.03


def test_a_spread_resumes_exactly_and_a_damaged_one_is_refused():
    mapping.assert_resumes_unless_damaged(
        without_latent(bind(HIDDEN, {"n": 60})), Settings(), fitted()[1].maps.coefficients
    )
