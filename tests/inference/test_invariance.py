"""Every kernel, metric and map leaves its target unchanged, and planted bugs do not."""

import functools
from unittest import mock

import numpy as np
import pytest
from support.densities import bind, density, funnel, funnel_draws
from support.invariance import move, mutant, same_distribution
from support.mapping import assert_consistent, without_jacobian

from instan.inference.chain import DENSE, DIAGONAL, LOW_RANK
from instan.inference.maps import learning
from instan.inference.maps.element_map import Elements
from instan.inference.maps.learning import add_plain_maps
from instan.inference.maps.site_fitting import Hierarchy
from instan.inference.maps.site_map import Sites
from instan.inference.maps.warp_fitting import add_warp
from instan.inference.maps.warp_map import Warp
from instan.inference.metric import Metric
from instan.inference.nuts import integrator, trees
from instan.inference.team import Team

COUNT = 100_000
KERNELS = {
    "tree": {"step": 0.4},
    "diverging tree": {"step": 1.1},
    "halving tree": {"step": 1.1, "halvings": 3},
    "shallow tree": {"step": 0.3, "deepest": 2},
    "repeated tree": {"step": 0.4, "repeats": 3},
    "path": {"path_length": 3, "path_step": 0.6},
    "halving path": {"path_length": 2, "path_step": 1.2, "halvings": 3},
    "mixture": {"step": 0.5, "path_length": 1, "path_step": 1.4, "tree_share": 0.3},
}


def new_team(target, kernel):
    team = Team(target, 1, 5, trees.points_needed(6))
    for name, value in ({"deepest": 6, "jitter": 0.1} | kernel).items():
        setattr(team.chains[0], name, value)
    return team


def keeps_the_funnel(kernel, transitions, advance=trees._advance, metric=None, count=COUNT):
    d = 3 if metric is None else len(metric.scale)
    start, other = (funnel_draws(np.random.default_rng(seed), count, d) for seed in (1, 2))
    team = new_team(density(funnel, d), kernel)
    other_values = team.evaluate(other)[0]
    team.install(None, metric or team.metric)
    draws, stats = move(team, advance, team.metric.whiten(start), transitions)
    assert (np.abs(draws - start).max(axis=1) > 0.1).mean() > 0.2, "too little movement"
    if kernel is KERNELS["diverging tree"]:
        assert stats[:, trees.DIVERGENT].mean() > 0.02
    return same_distribution(np.c_[draws, stats[:, trees.LP]], np.c_[other, other_values])


@pytest.mark.parametrize("transitions", [1, 5])
@pytest.mark.parametrize("name", KERNELS)
def test_kernels_keep_their_target(name, transitions):
    assert keeps_the_funnel(KERNELS[name], transitions)


@pytest.mark.parametrize(("form", "rank"), [(DIAGONAL, 0), (LOW_RANK, 5), (DENSE, 19)])
def test_metrics_keep_the_target(form, rank):
    random = np.random.default_rng(rank)
    basis = np.linalg.qr(random.normal(size=(19, rank)))[0].T
    scale, stretch = (random.uniform(0.5, 2, size) for size in (19, rank))
    metric = Metric(random.normal(size=19), scale, basis, stretch)
    assert metric.form == form
    assert keeps_the_funnel({"step": 0.15, "deepest": 4}, 3, metric=metric, count=30_000)


@pytest.mark.parametrize(
    ("name", "bug"),
    [
        ("tree", ("chance(leaf_weight, new_weight)", "chance(1.0, float(leaf + 1))")),
        ("diverging tree", ("chance(new_weight, weight)", "chance(1.0, 1.0)")),
        ("path", ("chance(weight, 1.0)", "chance(2.0 * weight, 1.0)")),
    ],
    ids=["unweighted leaves", "unweighted subtrees", "lenient path"],
)
def test_planted_bugs_in_kernels_show(name, bug, tmp_path):
    assert not keeps_the_funnel(KERNELS[name], 5, mutant(trees, tmp_path, bug)._advance)


@pytest.mark.parametrize("name", ["halving tree", "halving path"])
def test_a_skipped_reverse_check_shows(name, tmp_path):
    broken = mutant(integrator, tmp_path, ("reversible = chain.reversible", "reversible = True"))
    kernel = mutant(trees, tmp_path, ("instan.inference.nuts.integrator", broken.__name__))
    assert not keeps_the_funnel(KERNELS[name], 5, kernel._advance)


EVERY_MAP = """
parameters {
  real mu; real<lower=0> tau; vector[2] group; vector[5] member; vector[2] pupil;
  real wild; real<lower=0> slope; real rest; real<lower=0, upper=1> share; real part;
}
model {
  mu ~ std_normal();
  tau ~ std_normal();
  group ~ normal(mu, tau);
  member ~ std_normal();
  pupil ~ normal(group, 0.5);
  [0.5, -1] ~ normal(pupil, 1.5);
  [1, 0, 0, 0, -1] ~ normal(mu + tau * member, 4);
  wild ~ cauchy(0, 1);
  slope ~ std_normal();
  share ~ beta(2, 2);
  target += -50 * square(rest + slope) - 50 * square((part - 3 * share) / share) - log(share);
}
"""


def exact_draws(seed, count):
    """In Stan's coordinates, by rejection from the prior."""
    random, n = np.random.default_rng(seed), 8 * count
    mu, (tau, slope) = random.normal(size=n), np.abs(random.normal(size=(2, n)))
    group, member = mu + tau * random.normal(size=(2, n)), random.normal(size=(5, n))
    share, wild = random.beta(2, 2, n), random.standard_cauchy(n)
    rest, part = random.normal(-slope, 0.1), random.normal(3 * share, 0.1 * share)
    pupil = random.normal(group, 0.5)
    misses = np.r_[pupil - [[0.5], [-1]], mu + tau * member - np.c_[[1, 0, 0, 0, -1]]]
    misses /= np.c_[[1.5] * 2 + [4] * 5]
    kept = random.random(n) < np.exp(-0.5 * (misses**2).sum(axis=0))
    columns = mu, np.log(tau), *group, *member, *pupil, wild, np.log(slope), rest
    return np.c_[*columns, np.log(share / (1 - share)), part][kept][:count].copy()


@functools.cache
def fitted():
    """Maps with every stage, the points that they were fitted to, and other exact draws."""
    target, q = bind(EVERY_MAP), exact_draws(1, 40_000)
    team = new_team(target, {})
    other = exact_draws(2, 40_000)
    other = np.c_[other, team.evaluate(other)[0]]
    # The floor map, which has its own tests, would take the place of softplus.
    with np.errstate(all="ignore"), mock.patch.object(learning, "_MOST_FLOORS", 0):
        points = Hierarchy(team, q[0]).fit(q, team.evaluate(q)[1])
        points = add_warp(team, add_plain_maps(target, points, 1))
    assert set(points.maps.moved()) == {"site", "shear", "softplus", "tail", "warp"}
    sites = points.maps.get(Sites)
    assert len(sites.spans) == 3 and len(sites.drivers) > 7
    return target, points, q, other


def keeps_the_mapped_target(kernel):
    target, points, q, other = fitted()
    team = new_team(target, kernel | {"deepest": 4})
    team.install(
        points.maps, Metric.diagonal(points.u.mean(axis=0), 1 / points.gradients.std(axis=0))
    )
    draws, stats = move(team, trees._advance, team.metric.whiten(points.u), 5)
    assert (np.abs(draws - q).max(axis=1) > 0.1).mean() > 0.5, "too little movement"
    return same_distribution(np.c_[draws, stats[:, trees.LP]], other)


@pytest.mark.parametrize("name", ["halving tree", "tree", "path"])
def test_maps_keep_the_target(name):
    assert keeps_the_mapped_target(KERNELS[name])


@pytest.mark.parametrize("kind", [Warp, Elements, Sites])
def test_a_dropped_jacobian_shows(kind, tmp_path):
    with without_jacobian(fitted()[1].maps, kind, tmp_path):
        assert not keeps_the_mapped_target({"step": 0.2})


def test_the_maps_invert_and_pull_back_what_was_fitted():
    assert_consistent(*fitted()[:3])
