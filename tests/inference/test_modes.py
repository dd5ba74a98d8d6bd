"""The search for modes, their weights, and the jumps between them, against closed forms."""

import dataclasses

import numpy as np
import pytest
from scipy import stats
from support.densities import bind
from support.invariance import mutant, same_distribution

from instan.compiler.density import HALF_LINE, INTERVAL, UNBOUNDED
from instan.inference import Settings, extend, sample
from instan.inference.modes import jumps, labels
from instan.inference.modes.weights import Gaussians
from instan.inference.nuts import trees
from instan.inference.team import Team

TWO = """
data { int D; real w, gap, width; }
parameters { vector[D] x; }
model { target += log_mix(w, normal_lpdf(x | -gap, width), normal_lpdf(x | gap, 1)); }"""


def two(d, w, gap, width):
    return bind(TWO, {"D": d, "w": w, "gap": gap, "width": width})


@pytest.mark.parametrize(
    ("d", "w", "gap", "width"),
    [(1, 0.3, 6, 1), (2, 0.1, 2, 0.2), (10, 0.8, 1.5, 0.8), (40, 0.5, 1, 1)],
)
def test_chains_visit_modes_in_proportion(d, w, gap, width):
    run = sample(two(d, w, gap, width), Settings(seed=d))
    assert run.adaptation.jumps >= 2
    assert run.adaptation.modes.weights.max() == pytest.approx(max(w, 1 - w), abs=0.08)
    np.testing.assert_allclose((run.draws.mean(axis=2) < 0).mean(axis=1), w, atol=0.07)


def test_modes_are_weighed_by_their_mass_where_it_lies_far_from_their_peaks():
    """A factor's sign, against quadrature with the scores integrated out."""
    x = np.random.default_rng(0).normal(0, 1.5, 40)
    code = """data { vector[40] x; } parameters { real loading; vector[40] score; }
    model { loading ~ normal(0.2, 1); score ~ std_normal(); x ~ normal(loading * score, 0.6); }"""
    grid = np.linspace(-4, 4, 4000)
    logs = stats.norm.logpdf(x[:, None], 0, np.hypot(grid, 0.6)).sum(0) - (grid - 0.2) ** 2 / 2
    share = np.exp(logs[grid < 0]).sum() / np.exp(logs).sum()
    for seed in range(3):
        run = sample(bind(code, {"x": x}), Settings(seed=seed))
        assert (run.draws[..., 0] < 0).mean() == pytest.approx(share, abs=0.06)
        assert run.adaptation.modes.weights[1] == pytest.approx(share, abs=0.15)


def test_a_mode_of_no_mass_holds_no_chain_unless_it_was_started_there():
    target = two(1, 1e-20, 12, 1)
    run = sample(target, Settings(chains=12, init_radius=20))
    assert (run.draws > 0).all() and not run.adaptation.jumps
    inits = np.resize([-12.0, 12.0], (4, 1))
    assert (np.sign(sample(target, Settings(inits=inits)).draws) == np.sign(inits)[:, None]).all()


def test_only_the_prior_leads_to_a_far_frequency():
    t = np.random.default_rng(0).uniform(0, 6, 40)
    code = """data { vector[40] t, y; } parameters { real k; }
    model { k ~ normal(300, 20); y ~ normal(sin(k * t), 0.3); }"""
    target = bind(code, {"t": t, "y": np.sin(321 * t)})
    for seed in range(5):
        assert np.abs(sample(target, Settings(seed=seed)).draws - 321).max() < 0.2


def test_a_narrow_mode_is_found_beside_hundreds_of_other_parameters():
    t = np.random.default_rng(0).uniform(0, 6, 40)
    code = """data { vector[40] t, y; } parameters { real<lower=0, upper=8> k; vector[200] z; }
    model { z ~ std_normal(); y ~ normal(sin(k * t), 0.2); }"""
    target = bind(code, {"t": t, "y": np.sin(7 * t)})
    for seed in range(3):
        q = sample(target, Settings(seed=seed, iter_sampling=50)).draws[..., 0]
        assert np.abs(8 / (1 + np.exp(-q)) - 7).max() < 0.1


@pytest.mark.parametrize(
    "far",
    [
        'if (abs(x) > 3) fatal_error("too far");',
        "real left = abs(x); while (left > 3) left += 1;",
    ],
)
def test_what_lies_far_from_the_mass_cannot_harm_the_search(far):
    target = bind(f"parameters {{ real x; }} model {{ {far} target += -50 * x * x; }}")
    run = sample(target, Settings(init_radius=0.5))
    assert run.draws.std() == pytest.approx(0.1, rel=0.1)


def test_a_climb_stops_short_of_a_spike():
    random = np.random.default_rng(1)
    y = random.normal(random.normal(size=(200, 1)), [0.2, 0.5, 0.3]).T
    code = """data { array[3] vector[200] y; } parameters { vector<lower=0>[3] s; vector[200] u; }
    model { u ~ std_normal(); s ~ exponential(1); for (k in 1:3) y[k] ~ normal(u, s[k]); }"""
    target = bind(code, {"y": y})
    for seed in range(10):
        run = sample(target, Settings(seed=seed, iter_warmup=0, iter_sampling=1, max_treedepth=1))
        assert np.exp(run.draws[..., :3]).min() > 0.03


def test_jumps_resume_exactly_and_damaged_ones_are_refused():
    target, settings = two(2, 0.3, 3, 0.5), Settings()
    run, longer = (sample(target, dataclasses.replace(settings, iter_sampling=n)) for n in (10, 30))
    np.testing.assert_array_equal(extend(target, settings, run, 20).draws, longer.draws)
    allowed, roots = run.state["jumps.allowed"], run.state["jumps.roots"]
    for damage in (
        {"jumps.allowed": allowed + 1},
        {"jumps.allowed": allowed * 0},
        {"jumps.roots": roots[1:]},
    ):
        with pytest.raises(ValueError, match="state"):
            extend(target, settings, dataclasses.replace(run, state=run.state | damage), 1)


# The kernel, with Gaussians that fit badly and overlap, so that every correction counts.
ROUGH = Gaussians(
    np.array([[-1.3, -0.7], [0.8, 1.4]]),
    np.array([[[0.3, 0.1], [0.0, 0.4]], [[1.5, 0.0], [0.5, 1.0]]]),
)


def mixture_draws(seed, count, w, width):
    random = np.random.default_rng(seed)
    noise = random.normal(size=(count, 2))
    return np.where(random.random((count, 1)) < w, width * noise - 1, noise + 1)


def moved(module, target, gaussians, allowed, start, strides=1.0):
    team = Team(target, 1, 5, trees.points_needed(4))
    [chain], kernel = team.chains, module.Jumps(gaussians, allowed)
    chain.deepest, chain.step, chain.repeats = 4, 0.3, 6
    kernel.strides[:] = strides
    draws, columns = np.empty_like(start), np.empty((2, trees.HALVINGS + 1))
    for row, point in enumerate(start):
        team.place(point[None])
        kernel.advance(team.workspaces[0], chain, 1, 1, 0, draws[row:], draws[:0], columns)
    return draws


def keeps_the_mixture(module):
    start, other = (mixture_draws(seed, 15_000, 0.4, 0.4) for seed in (1, 2))
    draws = moved(module, two(2, 0.4, 1, 0.4), ROUGH, 2, start, (0.02, 1.0))
    assert ((draws.sum(axis=1) > 0) != (start.sum(axis=1) > 0)).mean() > 0.1, "too few jumps"
    return same_distribution(draws, other)


def test_jumps_keep_their_target():
    assert keeps_the_mixture(jumps)


@pytest.mark.parametrize(
    "bug",
    [
        ("(chain.value - cover)", "(chain.value - _share_out(jumps, scratch, there[Z]))"),
        ("chance(scratch.shares[mode], share)", "chance(1.0, 1.0)"),
        ("chance(shares[k], total)", "chance(1.0, float(k + 1))"),
    ],
    ids=["no Jacobian", "no filter", "any mode"],
)
def test_planted_bugs_in_jumps_show(bug, tmp_path):
    assert not keeps_the_mixture(mutant(jumps, tmp_path, bug))


def test_a_mirror_leaves_symmetric_functions_as_they_are():
    mirrored = Gaussians(np.array([[1.0, 1], [-1, -1]]), np.array([np.eye(2)] * 2))
    start, other = (mixture_draws(seed, 15_000, 0.5, 1) for seed in (1, 2))
    shares = np.exp(mirrored.log_students(start))
    start *= np.where(
        np.random.default_rng(3).random(len(start)) * shares.sum(0) < shares[0], 1, -1
    )[:, None]
    draws = moved(jumps, two(2, 0.5, 1, 1), mirrored, 1, start)
    assert same_distribution(np.abs(draws), np.abs(other))
    assert (draws.sum(axis=1) > 0).mean() > stats.norm.cdf(1)


@pytest.mark.parametrize("seed", range(10))
def test_labellings_are_told_from_other_peaks_of_the_same_height(seed):
    random = np.random.default_rng(seed)
    a, b, shared, share = random.permutation([-3.0, -1.5, 1.0, 2.5])
    q = np.array(
        [
            [a, b, shared, share],
            [b, a, shared, -share],
            [a, b, shared, -share],
            [-a, -b, shared, share],
        ]
    )
    bounds = np.array([UNBOUNDED, UNBOUNDED, HALF_LINE, INTERVAL])
    q += random.normal(0, 1e-3, q.shape)
    sds = np.full(q.shape, 0.1)

    def grouped(rows, heights=0.0, tilt=0.0):
        def density(x):
            return x[:, 3] * (x[:, 0] - x[:, 1]) + x[:, 2] + tilt * x[:, 0]

        return labels.labellings(q[rows], sds[rows], heights + np.zeros(len(rows)), bounds, density)

    assert grouped([0, 1, 3]) == [[0, 1], [2]]
    assert (
        grouped([0, 2])
        == grouped([0, 1], np.array([0, 1]))
        == grouped([0, 1], tilt=0.1)
        == [[0], [1]]
    )
    assert labels.swapped(q[:2], sds[:2]).tolist() == [0, 1, 3]
    assert labels.most_ordered(q[:2], sds[:2]) == int(b < a)


def test_equal_modes_in_hundreds_of_dimensions_each_get_chains():
    random = np.random.default_rng(0)
    y = random.logistic(size=(200, 10)) < 1.5 * random.normal(size=(200, 1))
    code = """data { array[200, 10] int y; } parameters { vector[10] a, b; vector[200] t; }
    model { t ~ std_normal(); a ~ normal(0, 2); b ~ normal(0, 2);
      for (n in 1:200) y[n] ~ bernoulli_logit(a * t[n] + b); }"""
    for seed in range(2):
        run = sample(bind(code, {"y": y * 1}), Settings(seed=seed, iter_sampling=20))
        assert sorted(np.sign(run.draws[:, -1, 0])) == [-1, -1, 1, 1]


@pytest.mark.parametrize("others", [0, 1200])
def test_no_chain_is_left_stranded(others):
    """A power of a large number gives some starts a log density near -1e50."""
    code = """data { int D; vector[5] size; array[5] int tools; }
    parameters { real a; real<lower=0> b, g; vector[D] z; }
    model { a ~ normal(1, 1); b ~ exponential(1); g ~ exponential(1); z ~ std_normal();
      tools ~ poisson(exp(a) * size .^ b / g); }"""
    data = {"D": others, "size": [1e3, 4e3, 9e3, 2e4, 3e5], "tools": [13, 24, 40, 55, 71]}
    for seed in range(10):
        run = sample(bind(code, data), Settings(seed=seed, iter_warmup=30, iter_sampling=1))
        assert np.ptp(run.stats[..., trees.LP]) < 300


def test_peaks_that_are_whole_periods_apart_stay_apart():
    target = bind("parameters { real f; } model { f ~ normal(0, 20); target += 50 * cos(f); }")
    assert sample(target, Settings()).draws.var() == pytest.approx(400, rel=0.12)


def test_one_modes_maps_do_not_bend_the_other():
    code = """parameters { real<lower=0, upper=1> p; }
    model { target += log_mix(0.5, beta_lpdf(p | 1, 30), beta_lpdf(p | 30, 1)); }"""
    runs = [sample(bind(code), Settings(seed=seed)) for seed in range(8)]
    assert sum(run.stats[..., trees.DIVERGENT].any() for run in runs) <= 1
