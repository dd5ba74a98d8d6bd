"""The floor map, on scales whose posteriors are known."""

import numpy as np
from support import mapping
from support.densities import bind

from instan.inference.maps.learning import Points, add_plain_maps, misfit

CODE = "parameters { real<lower=0> a, b; } model { a ~ normal(0, 30); b ~ exponential(50); }"


def exact_draws(seed):
    random = np.random.default_rng(seed)
    return np.log(np.c_[np.abs(random.normal(0, 30, 20_000)), random.exponential(0.02, 20_000)])


def fitted():
    target, q = bind(CODE), exact_draws(0)
    gradients = mapping.new_team(target).evaluate(q)[1]
    return target, add_plain_maps(target, Points(None, q, gradients), 1), q


def test_an_exponential_becomes_nearly_normal():
    _, (maps, u, gradients), _ = fitted()
    assert 1 in maps.moved()["floor"] and misfit(u, gradients, 1)[1] < 1.05


def test_the_map_inverts_and_pulls_back():
    mapping.assert_consistent(*fitted())


def test_the_map_keeps_the_target():
    assert mapping.keeps_the_target(*fitted(), exact_draws(1))
