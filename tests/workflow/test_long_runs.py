"""Timeouts, a kill in warm-up, and Ctrl-C outside sampling."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from support.line_fit import DATA

import instan
from instan import InstanWarning, SamplingError, TimeLimitError, inference
from instan.compiler.backend import cancelling, machine
from instan.inference import journal

SCHOOLS = """
data { vector[8] y; }
parameters { real mu; real<lower=0> tau; vector[8] theta; }
model { mu ~ normal(0, 5); tau ~ normal(0, 5); theta ~ normal(mu, tau); y ~ logistic(theta, 6); }
"""
SCORES = {"y": [28, 8, -3, 7, -1, 1, 18, 12]}


def test_a_timeout_keeps_the_draws_made_so_far(model, monkeypatch):
    extend, slices = inference.extend, []
    monkeypatch.setattr(inference, "extend", lambda *given: slices.append(1) or extend(*given))
    monkeypatch.setattr(
        cancelling.Deadline, "is_set", lambda self: bool(self.seconds) and len(slices) > 2
    )
    with pytest.warns(InstanWarning, match="Timed out after 5 s"):
        fit = model.sample(DATA, seed=1, iter_sampling=10**7, thin=100, timeout=5)
    assert fit.timed_out and not fit.interrupted and 0 < fit.num_draws_sampling < 10**5
    whole = model.sample(DATA, seed=1, iter_sampling=10**4, thin=100)
    assert_array_equal(fit.draws(), whole.draws()[: fit.num_draws_sampling])


def test_a_timeout_in_warm_up_is_an_error_and_a_long_one_changes_nothing(model):
    with pytest.raises(TimeLimitError, match="before the first draws"):
        model.sample(DATA, iter_warmup=10**9, timeout=0.2)
    with pytest.raises(SamplingError, match="timeout must be a positive number"):
        model.sample(DATA, timeout=0)
    assert_array_equal(*(model.sample(DATA, seed=1, timeout=x).draws() for x in (None, 10**6)))


@pytest.fixture
def windows(monkeypatch):
    """Those that warm-up makes afresh. Its `kill` is the one at which the run ends."""

    class Made(list):
        kill = None

    made, advance = Made(), journal.advance

    def counted(*arguments, **options):
        if len(made) == made.kill:
            raise KeyboardInterrupt
        made.append(arguments[1])
        return advance(*arguments, **options)

    monkeypatch.setattr(journal, "SLOW", 0)
    monkeypatch.setattr(journal, "advance", counted)
    return made


@pytest.mark.parametrize("options", [{}, {"iter_warmup": 300, "save_warmup": True, "thin": 2}])
@pytest.mark.parametrize("damage", [lambda x: x, lambda x: x[:-9], lambda x: x[:-9] + bytes(9)])
def test_a_run_killed_in_warm_up_skips_the_windows_it_has_made(windows, tmp_path, options, damage):
    model, output = instan.Model(code=SCHOOLS), tmp_path / "fit"
    windows.kill = 2
    with pytest.raises(KeyboardInterrupt):
        model.sample(SCORES, output=output, **options)
    [file] = tmp_path.iterdir()
    written, seed = file.read_bytes(), journal.last_seed(file)
    file.write_bytes(damage(written))
    windows.kill = None
    whole = model.sample(SCORES, seed=seed, output=tmp_path / "whole", **options)
    every = windows[2:]
    windows.clear()
    resumed = model.sample(SCORES, output=output, **options)
    assert windows == every[2 if damage(written) == written else 1 :]
    warmup = bool(options)
    assert_array_equal(resumed.draws(inc_warmup=warmup), whole.draws(inc_warmup=warmup))
    assert sorted(os.listdir(tmp_path)) == ["fit", "whole"]


def test_the_windows_of_other_data_are_not_used(windows, tmp_path):
    model, other = instan.Model(code=SCHOOLS), {"y": [*SCORES["y"][:-1], 13]}
    windows.kill = 2
    with pytest.raises(KeyboardInterrupt):
        model.sample(SCORES, seed=1, output=tmp_path / "fit")
    windows.kill = None
    fit = model.sample(other, seed=1, output=tmp_path / "fit")
    assert_array_equal(fit.draws(), model.sample(other, seed=1).draws())


def test_ctrl_c_does_not_wait_for_llvm(ctrl_c, monkeypatch, tmp_path):
    released, optimise = threading.Event(), machine._optimise

    def stalled(*arguments):
        ctrl_c.start()
        released.wait(60)
        optimise(*arguments)

    monkeypatch.setenv("INSTAN_CACHE", str(tmp_path))
    model = instan.Model(code="parameters { real x; } model { x ~ normal(17, 3); }")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(machine, "_optimise", stalled)
        model.bind()
    assert "instan-job" in [thread.name for thread in threading.enumerate()]
    released.set()
    assert model.bind().log_density_gradient([20.0])[1] == pytest.approx(-1 / 3)


def test_ctrl_c_stops_many_fits_on_threads(model, ctrl_c):
    model.sample(DATA, iter_sampling=1)
    with ThreadPoolExecutor(2) as pool, pytest.raises(KeyboardInterrupt):
        ctrl_c.start()
        model.sample_many([DATA] * 3, executor=pool, iter_warmup=10**10)
    assert "instan" not in [thread.name for thread in threading.enumerate()]
