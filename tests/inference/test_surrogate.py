"""Proposals from a polynomial: exact whatever it is, and used only where it fits."""

import dataclasses

import numpy as np
import pytest
from scipy import stats
from support import mapping
from support.densities import bind
from support.invariance import mutant, same_distribution

from instan.inference import Settings, extend, sample
from instan.inference.nuts import trees
from instan.inference.surrogate import kernel
from instan.inference.surrogate.fitting import plan_surrogate

SKEWED = """parameters { real a; real<lower=0> b; real c; }
            model { a ~ logistic(0, 0.6); b ~ gamma(3, 2); c ~ normal(0.3, 1.2); }"""
TREND = """
data { int N; vector[N] y; }
parameters { real<lower=0> step, noise; vector[N] x; }
model {
  step ~ lognormal(-1, 0.5);
  noise ~ lognormal(-1, 0.5);
  x[1] ~ normal(0, 2);
  x[2:] ~ normal(x[:N - 1], step);
  y ~ normal(x, noise);
}"""
Y = np.cumsum(np.random.default_rng(0).normal(0, 0.4, 80)) + np.sin(np.arange(80) ** 2)


def keeps_the_target(module):
    """With a poor polynomial in two coordinates, and a third that is not quite standard."""
    team, random, n = mapping.new_team(bind(SKEWED)), np.random.default_rng(0), 30_000
    coefficients = np.array([0.5, 0.4, -0.3, -0.2, 0.1, -0.6])
    team.surrogate = module.Surrogate(
        np.arange(2), coefficients, np.array([3.0, 9]), np.array([16])
    )
    draws = trees.advance(team, 12 * n, 12).draws[0]
    exact = random.logistic(0, 0.6, n), np.log(random.gamma(3, 0.5, n)), random.normal(0.3, 1.2, n)
    return same_distribution(draws, np.transpose(exact))


def test_a_poor_surrogate_keeps_the_target():
    assert keeps_the_target(kernel)


@pytest.mark.parametrize(
    "bug",
    [
        ("weights[0] / weights[chosen] * ", ""),
        ("float(2 + inputs)", "float(3 + inputs)"),
        (" - 0.5 * (total - square)", ""),
    ],
)
def test_a_planted_bug_shows(bug, tmp_path):
    assert not keeps_the_target(mutant(kernel, tmp_path, bug))


def test_a_trend_is_drawn_with_one_evaluation_and_matches_its_marginal():
    run = sample(bind(TREND, {"N": len(Y), "y": Y}), Settings(iter_sampling=4000))
    assert run.adaptation.surrogate == 2 and "surrogate on 2" in str(run.adaptation)
    assert run.sampling_gradients < 1.4 * 16_000
    logs, times = np.linspace(-2.6, 0.4, 40), np.arange(len(Y))
    walk, mass, levels = np.minimum.outer(times, times), np.empty((40, 40)), np.empty((40, 40))
    for i, j in np.ndindex(mass.shape):
        prior = 4 + np.exp(2 * logs[i]) * walk
        total = prior + np.exp(2 * logs[j]) * np.eye(len(Y))
        solved = np.linalg.solve(total, Y)
        mass[i, j], levels[i, j] = (
            -(np.linalg.slogdet(total)[1] + Y @ solved) / 2,
            prior[-1] @ solved,
        )
    mass = np.exp(mass - mass.max()) * np.outer(*[stats.norm.pdf(logs, -1, 0.5)] * 2)
    mass /= mass.sum()
    draws = run.draws.reshape(16_000, -1)
    for column, values in enumerate(np.meshgrid(logs, logs, indexing="ij")):
        mean = (mass * values).sum()
        sd = np.sqrt((mass * (values - mean) ** 2).sum())
        assert draws[:, column].mean() == pytest.approx(mean, abs=0.05 * sd)
        assert draws[:, column].std() == pytest.approx(sd, rel=0.04)
    assert draws[:, -1].mean() == pytest.approx((mass * levels).sum(), abs=0.02)


@pytest.mark.parametrize(
    ("model", "is_used"),
    [
        ("a ~ normal(0.2, 1); b ~ normal(0.3 * a, 0.9);", True),
        ("a ~ normal(0, 1.5); b ~ normal(0.5 * a ^ 2, 0.3);", False),  # a curved ridge
        ("a ~ normal(0, 2); b ~ normal(0, exp(a));", False),  # a funnel
    ],
)
def test_it_is_not_used_where_the_posterior_has_arms(model, is_used):
    team = mapping.new_team(bind(f"parameters {{ real a, b; }} model {{ {model} }}"))
    with np.errstate(all="ignore"):
        assert (plan_surrogate(team, np.inf) is not None) == is_used


def test_it_resumes_exactly_and_a_damaged_state_is_refused():
    target, settings = bind(TREND, {"N": len(Y), "y": Y}), Settings(iter_sampling=10)
    run, longer = sample(target, settings), sample(target, Settings(iter_sampling=20))
    np.testing.assert_array_equal(extend(target, settings, run, 10).draws, longer.draws)
    for name in ("free", "coefficients", "limits", "tries"):
        values = run.state[f"surrogate.{name}"]
        damaged = values + 99 if values.dtype == int else values[1:]
        broken = dataclasses.replace(run, state=run.state | {f"surrogate.{name}": damaged})
        with pytest.raises(ValueError, match="state"):
            extend(target, settings, broken, 1)
