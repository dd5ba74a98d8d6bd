import numpy as np
import pytest
from scipy import stats
from support.densities import density, funnel, funnel_draws
from support.invariance import move, mutant, same_distribution
from support.small_models import OUT_OF_RANGE, UNBOUNDED_RATE, coin, correlated, gaussian, model

import instan
from instan import SamplingError
from instan.inference.metric import Metric
from instan.inference.nuts.trees import DIVERGENT, LP
from instan.inference.team import Team
from instan.inference.textbook import kernels
from instan.inference.textbook.driver import repeat

ALGORITHMS = ["metropolis", "hmc", "gibbs"]
KERNELS = {
    "metropolis": ("metropolis", {"step": 0.8}),
    "hmc": ("hamiltonian", {"step": 0.3, "path_length": 4, "jitter": 0.2}),
    "diverging hmc": ("hamiltonian", {"step": 0.55, "path_length": 4}),
    "gibbs": ("gibbs", {"step": 2.0}),
}


def keeps_the_funnel(name, module=kernels, transitions=(1, 5)):
    function, settings = KERNELS[name]
    kernel = getattr(module, function)

    def advance(chain, count, thin, skip, draws, gradients, columns):
        def once(step, row):
            kernel(chain, step, row, gradients)

        repeat(chain, once, count, thin, skip, draws, gradients, columns)

    start, other = (funnel_draws(np.random.default_rng(seed), 50_000, 3) for seed in (1, 2))
    team = Team(density(funnel, 3), 1, 5, kernels.POINTS)
    exact = np.c_[other, team.evaluate(other)[0]]
    team.install(None, Metric.diagonal(np.array([1.0, -1, 0]), np.array([1.2, 0.8, 1])))
    for field, value in settings.items():
        setattr(team.chains[0], field, value)
    for count in transitions:
        draws, columns = move(team, advance, team.metric.whiten(start), count)
        assert (np.abs(draws - start).max(axis=1) > 0.1).mean() > 0.2, "too little movement"
        assert name != "diverging hmc" or columns[:, DIVERGENT].mean() > 0.02
        if not same_distribution(np.c_[draws, columns[:, LP]], exact):
            return False
    return True


@pytest.mark.parametrize("name", KERNELS)
def test_kernels_keep_their_target(name):
    assert keeps_the_funnel(name)


def test_gibbs_is_exact_when_its_slices_are_cut_short(tmp_path):
    assert keeps_the_funnel("gibbs", mutant(kernels, tmp_path, ("_WIDEST = 1000", "_WIDEST = 2")))


@pytest.mark.parametrize(
    ("name", "bug"),
    [
        ("metropolis", ("value - chain.value, stats", "1.2 * (value - chain.value), stats")),
        ("hmc", ("chain, initial - energy,", "chain, chain.reached - chain.value,")),
        ("gibbs", ("+ log(1.0 - chain.uniform())", "- 1.0")),
    ],
)
def test_planted_bugs_are_caught(name, bug, tmp_path):
    assert not keeps_the_funnel(name, mutant(kernels, tmp_path, bug), [5])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_six_successes_in_nine_give_beta_7_4(algorithm):
    fit = coin().sample(algorithm=algorithm, seed=1, iter_sampling=20_000, thin=20)
    assert isinstance(fit, instan.Fit) and fit.verdict.trusted
    assert stats.kstest(fit["p"], stats.beta(7, 4).cdf).pvalue > 1e-6
    assert fit["lp__"] == pytest.approx(7 * np.log(fit["p"]) + 4 * np.log1p(-fit["p"]))


@pytest.mark.parametrize(
    ("algorithm", "least", "rates"),
    [("metropolis", 500, (0.18, 0.38)), ("hmc", 5000, (0.7, 0.98)), ("gibbs", 300, (1, 1))],
)
def test_tuning_copes_with_scales_far_apart(algorithm, least, rates):
    mean, covariance = correlated(5, seed=2, spread=6)
    fit = gaussian(mean, covariance).sample(algorithm=algorithm, seed=1, iter_sampling=5000)
    found = fit.estimates
    assert found.ess.min() > least and rates[0] <= fit.acceptance_rate <= rates[1]
    assert (np.abs(found.mean - mean) < 5 * found.mcse).all()
    assert found.sd == pytest.approx(np.sqrt(np.diag(covariance)), rel=0.15)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_kernel_is_frozen_and_extends(algorithm):
    options = {"algorithm": algorithm, "seed": 2, "thin": 3, "save_warmup": True, "iter_warmup": 60}
    whole = coin().sample(iter_sampling=200, **options)
    parts = coin().sample(iter_sampling=70, parallel_chains=1, **options)
    step = parts.run.state["step"].copy()
    assert np.array_equal(parts.extend(130).draws(inc_warmup=True), whole.draws(inc_warmup=True))
    assert np.array_equal(parts.run.state["step"], step)
    assert whole.draws(inc_warmup=True).shape == (20 + 67, 4, len(whole.column_names))


def test_a_given_step_is_a_length_in_the_models_coordinates():
    options = {"algorithm": "metropolis", "seed": 1, "iter_sampling": 20_000}
    fit = gaussian([0.0], [[100.0**2]]).sample(step_size=300, **options)
    assert fit.acceptance_rate == pytest.approx(2 / np.pi * np.arctan(2 / 3), abs=0.01)


def test_trajectories_are_the_leapfrogs_between_draws():
    posterior = gaussian(*correlated(2, seed=3))
    fit = posterior.sample(algorithm="hmc", seed=1, step_size=0.35, leapfrog_steps=7)
    draws = fit["x"].reshape(4, -1, 2)[2]
    paths = fit.trajectories(200, chain=2, first=5)
    assert {path.accepted for path in paths} == {True, False}
    for number, path in enumerate(paths, 5):
        q, p = path.points["x"], path.momentum
        assert q.shape == (8, 2) and q[0] == pytest.approx(draws[number])
        assert draws[number + 1] == pytest.approx(q[-1] if path.accepted else q[0])
        lp, gradient = posterior.log_density_gradient(q[3])
        assert q[4] == pytest.approx(q[3] + 0.35 * (p[3] + 0.175 * gradient))
        assert path.energy[3] == pytest.approx(p[3] @ p[3] / 2 - lp)


def test_a_path_that_diverges_ends_early_and_is_reported():
    options = {"algorithm": "hmc", "seed": 1, "step_size": 3.0, "leapfrog_steps": 50}
    fit = gaussian([0.0], [[1.0]]).sample(iter_sampling=100, **options)
    (path,) = fit.trajectories(1)
    assert path.divergent and not path.accepted and len(path.energy) < 50
    assert {"divergences", "frozen"} <= fit.verdict.kinds


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_rejections_are_stepped_around_and_faults_end_the_run(algorithm):
    fit = model(UNBOUNDED_RATE).sample(algorithm=algorithm, seed=1, iter_sampling=10_000)
    assert fit["a"].min() >= 0 and abs(fit["a"].mean() - 1) < 5 * fit.estimates.mcse[0]
    with pytest.raises(SamplingError, match="Line 2"):
        model(OUT_OF_RANGE).sample(algorithm=algorithm, seed=1)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_improper_posterior_is_not_trusted(algorithm):
    flat = model("parameters { real a, b; } model { a ~ normal(0, 1); }")
    assert not flat.sample(algorithm=algorithm, seed=1, iter_sampling=200).verdict.trusted


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"algorithm": "slice"}, "one of nuts, metropolis, hmc, gibbs"),
        ({"leapfrog_steps": 3}, 'only for algorithm="hmc"'),
        ({"algorithm": "hmc", "leapfrog_steps": 0}, "leapfrog_steps must be"),
        ({"algorithm": "gibbs", "metric": "dense_e"}, "must be diagonal"),
        ({"algorithm": "gibbs", "adapt_delta": 0.9}, "no adapt_delta"),
    ],
)
def test_options_that_do_not_apply_are_refused(options, words):
    with pytest.raises(SamplingError, match=words):
        coin().sample(**options)
