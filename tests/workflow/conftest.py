import signal
import threading

import pytest
from support import line_fit

import instan


@pytest.fixture(scope="session")
def model():
    return instan.Model(code=line_fit.CODE, model_name="line")


@pytest.fixture
def fit(model):
    return model.sample(line_fit.DATA, seed=1, iter_sampling=200, save_warmup=True)


@pytest.fixture
def ctrl_c():
    """A timer that presses Ctrl-C, which a process started in the background would ignore."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    yield timer
    timer.cancel()
    signal.signal(signal.SIGINT, before)
