import math

import numpy as np
import pytest
from scipy import stats

import instan
from instan import SamplingError


def close(walk, name, exact):
    column = walk.layout.labels().index(name)
    return abs(walk.estimates.mean[column] - exact) < 5 * walk.estimates.mcse[column]


def beta_7_4(p):
    return 6 * math.log(p) + 3 * math.log1p(-p) if 0 < p < 1 else -math.inf


def test_ten_islands_are_visited_in_proportion_to_shuffled_populations():
    populations = np.random.default_rng(4).permutation(10) + 1

    def neighbour(island, rng):
        return (island + (1 if rng.random() < 0.5 else -1)) % 10

    walk = instan.metropolis(
        lambda island: math.log(populations[island]), 0, neighbour, iter_sampling=25_000, seed=1
    )
    visits = walk.frequencies()
    assert [visits[island] for island in range(10)] == pytest.approx(populations / 55, abs=0.02)
    assert walk["x"].tolist() == walk.states and walk.verdict.trusted


def test_a_float_needs_no_proposal():
    walk = instan.metropolis(beta_7_4, 0.5, iter_sampling=10_000, thin=20, seed=1)
    assert stats.kstest(walk["x"], stats.beta(7, 4).cdf).pvalue > 1e-6
    assert 0.3 < walk.acceptance_rate < 0.6 and "Metropolis, " in str(walk)


def test_the_default_proposal_learns_scales_and_correlations():
    covariance = np.array([[1e4, 0.95], [0.95, 1e-4]])
    precision = np.linalg.inv(covariance)
    walk = instan.metropolis(
        lambda x: -x @ precision @ x / 2, [0.0, 0.0], iter_warmup=3000, iter_sampling=4000, seed=1
    )
    assert walk.estimates.ess.min() > 1000
    assert np.cov(walk["x"].T) == pytest.approx(covariance, rel=0.2)


def test_the_hastings_term_corrects_an_asymmetric_proposal():
    def run(**options):
        def stretch(x, rng):
            return x * math.exp(rng.normal())

        return instan.metropolis(lambda x: 2 * math.log(x) - x, 1.0, stretch, seed=1, **options)

    def log_stretch(new, old):
        return -math.log(new) - math.log(new / old) ** 2 / 2

    assert close(run(log_proposal=log_stretch), "x", 3)
    assert not close(run(), "x", 3)


def test_states_may_be_text_or_mappings_that_the_proposal_changes_in_place():
    weights = {"rain": 1, "sun": 3}

    def propose(state, rng):
        state["sky"] = str(rng.choice(list(weights)))
        state["counts"][rng.integers(2)] = int(rng.integers(3))
        return state

    def log_density(state):
        return math.log(weights[state["sky"]] * (1 + state["counts"][0]))

    start = {"sky": "rain", "counts": [0, 0]}
    walk = instan.metropolis(log_density, start, propose, seed=1)
    assert close(walk, "sky=sun", 0.75)
    assert close(walk, "counts[1]", 8 / 6) and close(walk, "counts[2]", 1)
    assert start == {"sky": "rain", "counts": [0, 0]}


def test_seeds_reproduce_and_chains_differ():
    first, again = (instan.metropolis(beta_7_4, 0.5, iter_sampling=50, seed=5) for _ in range(2))
    assert first.states == again.states and first.states[:50] != first.states[50:100]


def test_chains_that_never_move_are_not_trusted():
    walk = instan.metropolis(beta_7_4, 0.5, lambda p, rng: p + 5, iter_warmup=0)
    assert not walk.verdict.trusted and "never moved" in walk.diagnose()


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        ((beta_7_4, 2.0), {}, "-inf at the start"),
        ((lambda x: -x * x, 0), {}, "needs a proposal"),
        ((lambda x: math.nan, 0.0), {}, "returned nan"),
        ((lambda x: -x * x, np.ones(2)), {}, "one finite number"),
        ((beta_7_4, 0.5, lambda p, rng: None), {}, "proposal returned None"),
        ((beta_7_4, 0.5), {"log_proposal": max}, "pass that proposal too"),
        ((beta_7_4, 0.5, lambda p, rng: 0.6), {"log_proposal": lambda *_: -math.inf}, "is -inf"),
        ((beta_7_4, 0.5), {"chains": 0}, "chains must be"),
    ],
)
def test_mistakes_are_explained(arguments, options, words):
    with pytest.raises(SamplingError, match=words):
        instan.metropolis(*arguments, **options)


def test_an_error_in_the_density_names_the_state():
    with pytest.raises(ValueError, match="return -math.inf"):
        instan.metropolis(lambda p: math.log(p) - p, 0.5, seed=1)


def test_each_chain_may_have_its_own_start():
    starts = [-30.0, -10.0, 10.0]
    walk = instan.metropolis(
        lambda x: 0.0, starts=starts, proposal=lambda x, _: x + 1, iter_warmup=0, iter_sampling=1e1
    )
    assert walk.values[:, 0, 0].tolist() == [-29, -9, 11] and walk.num_draws == 30
    with pytest.raises(instan.SamplingError, match="3 starts for 4 chains"):
        instan.metropolis(lambda x: 0.0, starts=starts, chains=4)
    with pytest.raises(instan.SamplingError, match="For a state for each chain, pass starts="):
        instan.metropolis(lambda x: -(x**2), starts)
