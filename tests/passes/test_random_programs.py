"""The whole compiler, on programs that nobody wrote."""

import random
from contextlib import closing, suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from support.interpreter import Interpreter
from support.peer_process import Peer
from support.random_programs import PanelWriter, Writer, panel_data, random_data

import instan

pytestmark = pytest.mark.filterwarnings("ignore::instan.errors.InstanWarning")
SEEDS = st.integers(0, 2**32)


def differences(posterior, q, step=1e-6):
    lp = lambda x: posterior.log_density_gradient(x)[0]  # noqa: E731
    return np.array([(lp(q + h) - lp(q - h)) / (2 * step) for h in step * np.eye(len(q))])


def interpreted(code, data, q):
    a, s, v, b, c = np.split(q, np.cumsum([1, 1, data["N"], data["K"]]))
    share = expit(c)
    values = {"a": a[0], "s": np.exp(s[0]), "v": v, "b": b, "c": 3 * share - 1}
    return Interpreter(code, data | values).target + s[0] + np.log(3 * share * (1 - share)).sum()


def close(ours, expected, tolerance):
    return np.linalg.norm(np.subtract(ours, expected)) <= tolerance * np.linalg.norm(expected)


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


def panel(seed):
    source = random.Random(seed)
    code, data = PanelWriter(source).program(), panel_data(source)
    posterior = instan.Model(code=code).bind(data)
    q = np.random.default_rng(seed).normal(size=posterior.dimension) * 0.7
    lp, gradient = posterior.log_density_gradient(q)
    assert close(lp, interpreted(code, data, q), 1e-10), code
    assert close(gradient, differences(posterior, q), 1e-5), code


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(SEEDS)
def test_rows_that_are_fused_merged_and_vectorised_keep_their_density(seed):
    panel(seed)


def survive(seed):
    source = random.Random(seed)
    writer, make_data = source.choice([(Writer, random_data), (PanelWriter, panel_data)])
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
