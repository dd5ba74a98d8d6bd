"""An edit of `post` reaches the prediction, whether of a stored value or of its sources."""

import numpy as np
import pytest

import instan
from instan import InstanWarning, link

pytestmark = pytest.mark.filterwarnings("error")

LINES = """y ~ dnorm(mu, 1), mu <- m + a[g], transpars> vector[g]: a <<- z * s,
z[g] ~ dnorm(0, 1), m ~ dnorm(0, 1), s ~ dexp(1)"""
GROUPS = np.arange(40) % 8 + 1
DATA = {"g": GROUPS, "y": np.random.default_rng(1).normal(GROUPS / 2 - 2)}


@pytest.fixture(scope="module")
def fit():
    return instan.ulam(LINES, DATA, seed=1)


@pytest.mark.parametrize("data", [None, {"g": [1, 3]}])
@pytest.mark.parametrize("name", ["a", "z", "s"])
def test_the_edited_one_counts(fit, name, data):
    post = instan.extract_samples(fit, 50)
    found = link(fit, data, post=post | {name: 2 * post[name]})
    np.testing.assert_allclose(found[:, 0], post.m + 2 * post.a[:, 0])


def test_where_it_is_unclear_the_stored_one_counts_with_a_warning(fit):
    prior = instan.extract_prior(fit, 50, seed=1)
    assert link(fit, {"g": [1, 9]}, post=prior).shape == (50, 2)
    with pytest.warns(InstanWarning, match="a does not follow from s, z"):
        found = link(fit, {"g": [1]}, post=prior | {"a": 0 * prior.a})
    np.testing.assert_allclose(found[:, 0], prior.m)
