"""The whole compiler, on programs that nobody wrote."""

import random
from contextlib import closing, suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.peer_process import Peer
from support.random_checks import DATA_FOR, case, close, differences, disagreement, interpreted
from support.random_programs import PanelWriter, Writer, random_data

import instan

pytestmark = pytest.mark.filterwarnings("ignore::instan.errors.InstanWarning")
SEEDS = st.integers(0, 2**32)


def compare(seed, peer):
    """Returns whether stanli agrees. If not, an interpreter and finite differences must."""
    data, code = random_data(random.Random(seed)), Writer(random.Random(seed)).program()
    posterior = instan.Model(code=code).bind(data)
    points = np.random.default_rng(seed).normal(size=(2, posterior.dimension)) * 0.7
    lps, gradients = zip(*map(posterior.log_density_gradient, points), strict=True)
    if theirs := peer.gradients(code, data, points):
        their_lps, their_gradients = zip(*theirs, strict=True)
        if close(gradients, their_gradients, 1e-9) and close(
            np.diff(lps), np.diff(their_lps), 1e-8
        ):
            return True
    code = Writer(random.Random(seed), constants=True).program()
    posterior = instan.Model(code=code).bind(data)
    for q, gradient in zip(points, gradients, strict=True):
        assert close(posterior.log_density_gradient(q)[0], interpreted(code, data, q), 1e-10), code
        assert close(gradient, differences(posterior, q), 1e-5), code
    return False


def test_gradients_are_stanlis():
    answered = []

    @settings(max_examples=40, deadline=None, derandomize=True, database=None)
    @given(SEEDS)
    def check(seed):
        answered.append(compare(seed, peer))

    with closing(Peer()) as peer:
        check()
    assert np.mean(answered) > 0.3


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(SEEDS)
def test_rows_that_are_fused_merged_and_vectorised_keep_their_density(seed):
    assert disagreement(PanelWriter, seed) is None, case(PanelWriter, seed)[0]


def survive(seed):
    source = random.Random(seed)
    writer, make_data = source.choice(list(DATA_FOR.items()))
    code, data = writer(source, wild=True).program(), make_data(source)
    with suppress(instan.DataError, instan.SamplingError):
        posterior = instan.Model(code=code).bind(data)
        for scale in (0.001, 1.0, 1e200, np.nan):
            q = np.random.default_rng(seed).normal(size=posterior.dimension) * scale
            with suppress(instan.SamplingError):
                assert posterior.log_density_gradient(q)[1].shape == q.shape


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(SEEDS)
def test_wild_indices_give_errors_and_never_a_crash(seed):
    survive(seed)
