"""What `sample` and `extend` promise, whatever the density."""

import _thread
import copy
import dataclasses
import threading
import time
from math import inf, nan
from random import Random

import numpy as np
import pytest
from support.densities import bind, common_factor, density, funnel, standard_normal, without_latent

from instan.compiler.ir.subset import Floats, insist, interrupted, require
from instan.errors import SamplingError
from instan.inference import COLUMNS, InitializationError, Settings, extend, sample
from instan.inference.settings import METRICS
from instan.statistics.convergence import summarize

HIERARCHY = """
parameters { real mu; real<lower=0> tau; vector[3] theta; }
model {
  mu ~ normal(0, 2);
  tau ~ std_normal();
  theta ~ normal(mu, tau);
  [1, 0, 2] ~ normal(theta, 1);
}
"""


@pytest.fixture(scope="module")
def hierarchy():
    return bind(HIERARCHY)


def column(run, name):
    return run.stats[:, :, COLUMNS.index(name)]


def assert_same(run, other):
    np.testing.assert_array_equal(run.draws, other.draws)
    np.testing.assert_array_equal(run.stats, other.stats)


def test_draws_depend_on_the_seed_and_not_on_threads():
    target = density(common_factor, 60, cost=1e6)  # dear enough to be given threads
    one, three, other = (
        sample(target, Settings(seed=seed, parallel_chains=threads, iter_sampling=50))
        for seed, threads in ((1, 1), (1, 3), (2, 1))
    )
    assert_same(one, three)
    assert not np.isin(one.draws, other.draws).any()
    assert not np.isin(one.draws[0], one.draws[1:]).any()


@pytest.mark.parametrize("thin", [1, 3])
def test_extending_equals_asking_for_more(hierarchy, thin):
    settings = Settings(seed=3, thin=thin, iter_sampling=200)
    run = sample(hierarchy, dataclasses.replace(settings, iter_sampling=70))
    assert "latent" in run.adaptation.maps
    for count in (0, 1, 129):
        run = extend(hierarchy, settings, run, count)
    assert_same(run, sample(hierarchy, settings))


def test_slow_chains_make_several_transitions_a_draw_and_report_them_all():
    target, settings = density(funnel, 60, cost=1e5), Settings(iter_sampling=300)
    run = sample(target, settings)
    assert run.adaptation.repeats > 1 and "transitions a draw" in str(run.adaptation)
    assert column(run, "n_leapfrog__").sum() + 4 == run.sampling_gradients
    first = sample(target, dataclasses.replace(settings, iter_sampling=101))
    assert_same(extend(target, settings, first, 199), run)


def test_thinning_and_saving_warmup_change_only_what_is_kept(hierarchy):
    plain = sample(hierarchy, Settings(iter_warmup=700, iter_sampling=100))
    full, thinned = (
        sample(hierarchy, Settings(iter_warmup=700, iter_sampling=100, save_warmup=True, thin=thin))
        for thin in (1, 3)
    )
    assert_same(plain, full)
    assert plain.warmup_draws.shape == (4, 0, 5) and full.warmup_stats.shape == (4, 700, 7)
    np.testing.assert_array_equal(thinned.draws, full.draws[:, ::3])
    np.testing.assert_array_equal(thinned.warmup_draws, full.warmup_draws[:, ::3])


@pytest.mark.parametrize("count", [0, 1, 9, 20, 33, 150])
def test_a_number_of_warmup_iterations_is_obeyed(hierarchy, count):
    run = sample(hierarchy, Settings(iter_warmup=count, iter_sampling=5, save_warmup=True))
    assert run.adaptation.iterations == run.warmup_draws.shape[1] == count
    assert np.isfinite(run.draws).all()


def test_the_columns_mean_what_stans_do(hierarchy):
    run = sample(hierarchy, Settings(iter_sampling=500))
    mu, log_tau, theta = run.draws[..., :1], run.draws[..., 1:2], run.draws[..., 2:]
    terms = (theta - mu) ** 2 * np.exp(-2 * log_tau) + (theta - [1, 0, 2]) ** 2 + 2 * log_tau
    rest = mu**2 / 4 + np.exp(2 * log_tau) - 2 * log_tau
    np.testing.assert_allclose(column(run, "lp__"), -0.5 * (terms.sum(axis=2) + rest[..., 0]))
    assert column(run, "n_leapfrog__").sum() + 4 == run.sampling_gradients

    run = sample(density(standard_normal, 10), Settings(reparameterize=False))
    kinetic = column(run, "energy__") + column(run, "lp__")
    assert kinetic.min() > 0 and kinetic.mean() == pytest.approx(5, abs=0.3)
    depth, leapfrogs = column(run, "treedepth__"), column(run, "n_leapfrog__")
    assert ((2**depth - 1 <= leapfrogs) & (leapfrogs < 2 ** (depth + 1))).all()
    assert np.allclose(column(run, "stepsize__"), run.adaptation.step_size, rtol=0.101)


@pytest.mark.parametrize("target", [0.6, 0.8, 0.97])
def test_adapt_delta_sets_the_acceptance_rate_and_keeps_to_trees(target):
    run = sample(density(standard_normal, 20), Settings(adapt_delta=target, iter_warmup=400))
    assert 1 - column(run, "accept_stat__").mean() == pytest.approx(1 - target, rel=0.3)
    assert run.adaptation.path_length == 0 and column(run, "treedepth__").mean() > 1.5


def test_paths_serve_a_gaussian_and_trees_a_funnel():
    run = sample(density(common_factor, 30), Settings())
    assert run.adaptation.path_length == 2 and column(run, "accept_stat__").mean() > 0.9
    assert 0.02 < (column(run, "treedepth__") > 0).mean() < 0.12
    assert (
        sample(density(funnel, 50, cost=1e4), Settings(iter_sampling=1)).adaptation.path_length == 0
    )


@pytest.mark.parametrize(
    ("d", "asked", "chosen"),
    [(5, "auto", "dense_e"), (400, "auto", "low_rank"), (5, "diag_e", "diag_e")]
    + [(5, "unit_e", "unit_e"), (40, "dense_e", "dense_e"), (100, "low_rank", "low_rank")],
)
def test_the_metric_is_chosen_or_obeyed(d, asked, chosen):
    run = sample(density(common_factor, d), Settings(metric=asked))
    assert run.adaptation.metric == chosen
    assert run.draws[..., 0].std() == pytest.approx(1, abs=0.2)
    assert (run.draws[..., 1] - run.draws[..., 0]).std() == pytest.approx(0.1, rel=0.1)


def test_warmup_is_longer_in_many_dimensions_and_when_chains_mix_slowly():
    def length(gradient, d, **options):
        return sample(
            density(gradient, d), Settings(iter_sampling=0, **options)
        ).adaptation.iterations

    assert length(standard_normal, 3) == 100 < length(standard_normal, 2000) < 300
    assert length(funnel, 60, reparameterize=False) > 300


@pytest.mark.parametrize(
    "override",
    [{"reparameterize": False}, {"step_size": 0.25}, {"metric": np.arange(1.0, 6)}]
    + [{"metric": np.eye(5) + 0.5}],
)
def test_overrides_turn_the_maps_off(hierarchy, override):
    run = sample(hierarchy, Settings(**override, adapt_engaged="reparameterize" in override))
    assert not run.adaptation.maps and run.adaptation.path_length == 0
    assert not run.state["halvings"].any()
    if "step_size" in override:
        assert (column(run, "stepsize__") == 0.25).all()
    if "metric" in override:
        given = override["metric"]
        np.testing.assert_allclose(run.adaptation.variances, given if given.ndim == 1 else 1.5)


@pytest.mark.parametrize(
    "first", [{"step_size": 5.0}, {"step_size": 1e-6}, {"metric": np.array([1e4, 1e-4, 1, 1, 9])}]
)
def test_a_step_and_a_metric_are_only_first_values(hierarchy, first):
    for target in (hierarchy, density(common_factor, 5)):
        run = sample(target, Settings(**first))
        assert 0.3 < run.adaptation.step_size < 2 and not column(run, "divergent__").any()
        assert summarize(run.draws).ess.min() > 600


def test_the_depth_limit_holds():
    run = sample(density(common_factor, 5), Settings(metric="unit_e", max_treedepth=2))
    assert column(run, "treedepth__").max() == 2 and column(run, "n_leapfrog__").max() == 3


def test_without_warmup_chains_start_exactly_where_told():
    inits = np.array([[30.0, 1.0], [-30.0, 2.0]])
    settings = Settings(chains=2, inits=inits, iter_warmup=0, iter_sampling=1, step_size=1e-9)
    np.testing.assert_allclose(
        sample(density(standard_normal, 2), settings).draws[:, 0], inits, 1e-5
    )


def test_a_density_of_no_parameters_gives_empty_draws():
    assert sample(density(standard_normal, 0), Settings(iter_sampling=7)).draws.shape == (4, 7, 0)


def test_no_time_is_spent_on_chains_in_modes_of_equal_height():
    code = "parameters { real x, y; } model { abs(x) ~ normal(20, 1); y ~ normal(x, 1); }"
    inits = np.array([[20.0, 20], [-20, -20]] * 2)
    run = sample(bind(code), Settings(inits=inits, iter_sampling=100))
    assert run.adaptation.iterations < 250 and run.adaptation.repeats == 1
    assert (np.sign(run.draws[..., 0]) == np.sign(inits[:, :1])).all()


def far_support(env: int, q: Floats, out: Floats) -> float:
    require(q[0] > 1.5, "the value is {}", q[0])
    out[0], out[1] = -q[0], nan if q[1] == 7.0 else -q[1]
    return -inf if q[1] == 8.0 else -0.5 * (q[0] * q[0] + q[1] * q[1])


def corner(env: int, q: Floats, out: Floats) -> float:
    require(min(q[0], q[1]) > 1.8, "the value is {}", q[0])
    out[0], out[1] = 9.0 - q[0], 9.0 - q[1]
    return -0.5 * (out[0] * out[0] + out[1] * out[1])


def test_a_start_is_found_where_one_point_in_400_is_usable():
    run = sample(density(corner, 2), Settings(iter_sampling=200))
    assert run.draws.mean() == pytest.approx(9, abs=0.3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"init_radius": 1}, "any of 10,000 random points.*the value is"),
        ({"inits": np.array([0.25, 1.0])}, "its initial values.*the value is 0.25"),
        ({"inits": np.array([nan, 7.0])}, "gradient of the log density is not finite|value is"),
        ({"inits": np.array([2.0, 7.0])}, "gradient of the log density is not finite"),
        ({"inits": np.array([2.0, 8.0])}, "log density is -inf"),
    ],
)
def test_a_failed_start_gives_its_cause(options, cause):
    with pytest.raises(InitializationError, match=cause) as caught:
        sample(density(far_support, 2), Settings(**options))
    assert caught.value.q.shape == (2,)
    assert (caught.value.failure is not None) == ("the value is" in str(caught.value))


def test_rejections_count_as_divergences_and_bound_the_draws():
    run = sample(density(far_support, 2), Settings())
    assert column(run, "divergent__").any() and run.draws[..., 0].min() > 1.5
    assert run.draws[..., 0].mean() == pytest.approx(1.9387, abs=0.1)  # φ(1.5) / Φ(-1.5)


def faulty(env: int, q: Floats, out: Floats) -> float:
    insist(q[0] < 3.0, "an index is out of range")
    return standard_normal(env, q, out)


def test_a_fatal_fault_ends_the_run():
    with pytest.raises(SamplingError, match="an index is out of range"):
        sample(density(faulty, 1), Settings(iter_sampling=100_000))


@pytest.mark.parametrize(
    "model",
    [
        "real a; real<lower=0> b; } model { a ~ std_normal();",
        "real a; } model { a ~ exponential(1);",
        "real a; real b; } model { a + b ~ std_normal();",
        "real a; real b; } model { {0, 0, 1, 1} ~ bernoulli_logit(a + b * [1, 2, 3, 4]');",
        "real a; } model { target += a * a;",
        "real<lower=0> s; vector[2] x; } model { target += -log(s); x ~ normal(1, s);",
    ],
)
def test_improper_and_flat_densities_still_give_a_run(model):
    target = bind(f"parameters {{ {model} }}")
    for seed in range(3):
        run = sample(target, Settings(seed=seed, iter_sampling=20, max_treedepth=6))
        assert np.isfinite(run.draws).all()


def endless(env: int, q: Floats, out: Floats) -> float:
    while not interrupted():
        out[0] = 0.0
    return nan


@pytest.mark.parametrize(
    ("gradient", "cost"), [(standard_normal, 50.0), (standard_normal, 1e6), (endless, 1.0)]
)
def test_ctrl_c_ends_every_thread(gradient, cost):
    target, threads, reports = density(gradient, 3, cost=cost), threading.active_count(), []
    sample(density(standard_normal, 3), Settings(iter_sampling=1))  # compiles

    def progress(phase, done, planned):
        reports.append((phase, len(done), time.monotonic()))
        if len(reports) == 2:
            _thread.interrupt_main()

    with pytest.raises(KeyboardInterrupt):
        sample(target, Settings(iter_warmup=10**12), progress)
    assert reports[0][:2] == ("warm-up", 4)
    assert threading.active_count() == threads
    assert time.monotonic() - reports[1][2] < 10  # the run itself would take days


@pytest.mark.parametrize(
    "bad",
    [{"chains": 0}, {"thin": 1.5}, {"iter_warmup": -1}, {"adapt_delta": 1.0}, {"step_size": nan}]
    + [{"max_treedepth": 31}, {"metric": "dense"}, {"seed": -1}, {"inits": np.zeros(3)}]
    + [{"metric": np.ones(3)}, {"metric": np.array([1.0, 0])}]
    + [{"metric": np.array([[1.0, 2], [2, 1]])}, {"metric": np.array([[1.0, 0.5], [0, 1]])}],
    ids=str,
)
def test_bad_settings_are_named(bad):
    with pytest.raises(SamplingError, match=next(iter(bad))):
        sample(density(standard_normal, 2), Settings(**bad))


def test_a_damaged_state_is_refused(hierarchy):
    settings, hierarchy = Settings(iter_sampling=1), without_latent(copy.copy(hierarchy))
    run = sample(hierarchy, settings)
    for name, values in run.state.items():
        damages = [np.concatenate([values] * 9, axis=-1) if values.size else None]
        damages += [None] * (name != "transition")  # which older states lack
        if values.dtype == int and name != "key":
            damages.append(values - 10**6)
        if name in ("deepest", "maps.spans", "maps.drivers"):
            damages += [values + 50, values.astype(float)]
        for damaged in damages:
            state = {key: x for key, x in (run.state | {name: damaged}).items() if x is not None}
            with pytest.raises((KeyError, ValueError)):
                extend(hierarchy, settings, dataclasses.replace(run, state=state), 1)


@pytest.mark.parametrize("seed", range(40))
def test_any_mix_of_settings_gives_finite_draws_that_can_be_extended(hierarchy, seed):
    random = Random(seed)
    gradient = random.choice([None, standard_normal, funnel, common_factor])
    d = random.choice([1, 2, 7, 8, 9, 17, 40, 41, 160])
    target = density(gradient, d, random.choices(range(4), k=d)) if gradient else hierarchy
    settings = Settings(
        seed=random.getrandbits(70),
        chains=random.choice([1, 2, 5, 40]),
        iter_warmup=random.choice([None, None, 0, 3, 20, 45, 130]),
        iter_sampling=6,
        thin=random.choice([1, 4]),
        init_radius=random.choice([0, 2, 5]),
        max_treedepth=random.choice([1, 2, 6]),
        metric=random.choice(["auto", "auto", *METRICS]),
    )
    run = sample(target, dataclasses.replace(settings, iter_sampling=1))
    assert_same(extend(target, settings, run, 5), sample(target, settings))
    assert np.isfinite(run.draws).all() and np.isfinite(run.stats).all()
