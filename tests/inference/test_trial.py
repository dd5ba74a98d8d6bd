"""Runs that fall short draw on and thin, and hide nothing by it."""

import dataclasses

import numpy as np
import pytest
from support.densities import bind, density, standard_normal, without_latent

from instan.inference import COLUMNS, Settings, extend, sample
from instan.inference.nuts import trial
from instan.inference.warmup.mixing import least_mixed
from instan.statistics.convergence import summarize

BANANA = "parameters { real x, y; } model { x ~ std_normal(); y ~ normal(x * x, 0.3); }"
RIDGE = """parameters { real x, y; vector[48] z; }
model { x ~ std_normal(); y ~ normal(x, 0.1); z ~ std_normal(); }"""
# Eight schools, spelled so that no map is made for its funnel.
UNSEEN_FUNNEL = """
parameters { real mu; real<lower=0> tau; vector[8] theta; }
model {
  mu ~ normal(0, 5);
  tau ~ cauchy(0, 5);
  target += -8 * log(tau) - 0.5 * dot_self(theta - mu) / square(tau);
  [28, 8, -3, 7, -1, 1, 18, 12] ~ normal(theta, [15, 10, 16, 11, 9, 11, 10, 18]);
}"""
SLOW = Settings(metric="diag_e", max_treedepth=3, iter_warmup=200)


def column(run, name):
    return run.stats[:, :, COLUMNS.index(name)]


def test_an_easy_run_is_not_thinned():
    runs = [sample(density(standard_normal, 5), Settings(seed=seed)) for seed in range(10)]
    assert sum(run.adaptation.repeats == 1 for run in runs) >= 9


def test_a_slow_run_is_thinned_to_the_count_that_was_asked_for():
    run = sample(bind(RIDGE), SLOW)
    assert run.draws.shape == (4, 1000, 50) and run.adaptation.repeats >= 8
    assert summarize(run.draws).ess.min() > 400
    assert 0 <= run.sampling_gradients - column(run, "n_leapfrog__").sum() <= 40


@pytest.mark.parametrize("thin", [1, 3])
def test_a_thinned_run_is_what_its_repeats_give_from_the_start(thin):
    target, settings = bind(RIDGE), dataclasses.replace(SLOW, iter_sampling=1200)
    whole = sample(target, settings)
    settings = dataclasses.replace(settings, thin=thin)
    short = sample(target, dataclasses.replace(settings, iter_sampling=50))
    grown = extend(target, settings, short, 1150)
    np.testing.assert_array_equal(grown.draws, whole.draws[:, ::thin])
    np.testing.assert_allclose(grown.stats, whole.stats[:, ::thin], rtol=1e-12)


def test_thinning_keeps_every_divergence():
    stats = np.zeros((2, 16, len(COLUMNS) + 1))
    stats[1, 9, COLUMNS.index("divergent__")] = 1
    thinned = trial._thinned(trial.Trial(np.zeros((2, 16, 1)), stats), 4)
    assert np.argwhere(thinned.stats).tolist() == [[1, 2, COLUMNS.index("divergent__")]]


def test_a_dear_run_is_left_as_it_is():
    target = bind(RIDGE)
    target.gradient_cost = 1e7
    assert sample(target, SLOW).adaptation.repeats == 1


def test_halved_steps_do_not_hide_a_funnel():
    target = without_latent(bind(UNSEEN_FUNNEL))
    target.gradient_cost *= 100  # which spares the test long runs
    runs = [sample(target, Settings(seed=seed)) for seed in range(10)]
    assert sum(column(run, "divergent__").any() for run in runs) >= 7


def test_a_bent_tail_gets_its_share():
    banana = bind(BANANA)
    shares = [
        (sample(banana, Settings(seed=seed)).draws[..., 0] ** 2 > 6.635) for seed in range(20)
    ]
    assert np.mean(shares) == pytest.approx(0.01, abs=0.002)


@pytest.mark.parametrize("seed", range(12))
def test_the_quick_measure_finds_the_slowest_coordinate(seed):
    random = np.random.default_rng(seed)
    draws, slow = random.normal(size=(4, 1000, 60)), random.integers(60)
    assert least_mixed(draws, 250)[0] >= 250
    series = draws[:, :, slow]
    for t in range(1, 1000):
        series[:, t] += 0.93 * series[:, t - 1]
    if seed % 2:  # only the spread is slow
        series[:] = np.exp(series / 3) * random.normal(size=series.shape)
    assert least_mixed(draws, 250)[0] == pytest.approx(summarize(draws).ess.min() / 4)
