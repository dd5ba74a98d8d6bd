import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.line_fit import DATA

from instan import InstanWarning, SamplingError
from instan.results import memory, problem


def test_variables_computed_on_demand_have_the_values_of_stored_ones(model, fit, monkeypatch):
    monkeypatch.setattr(problem, "_BLOCK_CELLS", 1000)
    lean = model.sample(DATA, seed=1, iter_sampling=150, store=["log_lik"]).extend(50)
    assert list(lean) == ["b", "sigma", "log_lik"] and "y_rep" in lean and "z" not in lean
    for name in ("b", "log_lik", "M", "M[2, 1]", "y_rep", "y_rep", "t", "t.1"):
        assert_array_equal(lean[name], fit[name], strict=True)
    for name in ("M[0,1]", "M[3,1]", "M[1]"):
        with pytest.raises(KeyError):
            lean[name]
    assert list(lean.posterior.sample(iter_sampling=10)) == list(fit)


def test_only_the_largest_variables_are_left_out_unasked(model, monkeypatch):
    monkeypatch.setattr(memory, "DERIVED_BYTES", 8 * 4000 * 10)
    with pytest.warns(InstanWarning, match="log_lik, y_rep would take 512 kB"):
        assert list(model.sample(DATA)) == ["b", "sigma", "M", "t"]


def test_a_run_that_cannot_fit_is_refused_with_its_size_and_the_way_out(model, fit):
    with pytest.raises(SamplingError, match=r"would take [\d.,]+ TB, .* Keep fewer with thin"):
        model.sample(DATA, iter_sampling=10**12)
    with pytest.raises(SamplingError, match=r"store=\[\]"):
        fit.extend(10**12)
    with pytest.raises(SamplingError, match="store names nu"):
        model.sample(DATA, store=["nu"])


def test_min_ess_stops_at_the_edge_of_memory_and_keeps_its_draws(model, monkeypatch):
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "available", lambda: 3_000_000)
    with pytest.warns(InstanWarning, match="Stopped short of min_ess"):
        fit = model.sample(DATA, seed=1, min_ess=10**6)
    assert fit.num_draws_sampling == 1000 and np.isfinite(fit["b"]).all()
