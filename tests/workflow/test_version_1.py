"""Files of the first version must open whole in every later instan."""

import json

import numpy as np
import pytest
from support.version_1 import FOLDER

import instan

pytestmark = pytest.mark.filterwarnings("error::instan.InstanWarning")


@pytest.mark.parametrize(("name", "draws"), [("stan", 20), ("hmc", 5), ("formula", 20)])
def test_it_opens_as_the_fit_that_it_was(name, draws):
    fit = instan.load(FOLDER / f"{name}.instan")
    last = json.loads((FOLDER / "last-draws.json").read_text())[name]
    assert isinstance(fit, instan.Fit) and fit.draws().shape == (draws, 2, len(last))
    assert list(fit.column_names) == list(last) and "seed 1" in str(fit)
    np.testing.assert_array_equal(fit.draws()[-1, -1], list(last.values()))


def test_its_other_parts_are_there():
    fit = instan.load(FOLDER / "stan.instan")
    assert fit.posterior.data["prior.1"] == 3 and fit.log_lik().shape == (40, 5)
    assert len(fit.failures) == np.isnan(fit["t.1"]).sum() > 0
    hmc = instan.load(FOLDER / "hmc.instan")
    assert len(hmc.draws(inc_warmup=True)) == 10 and hmc["M"].shape == (10, 2, 3)
    formula = instan.load(FOLDER / "formula.instan")
    with pytest.warns(instan.InstanWarning, match="Do not trust"):  # it has only 40 draws
        line = instan.link(formula, {"sex": ["m"], "x": [2]}, n=40)
    np.testing.assert_allclose(np.ravel(line), formula["a[m]"] + 2 * formula["b"])


def test_it_is_extended_rightly_unless_the_samplers_state_has_a_new_version():
    fit = instan.load(FOLDER / "stan.instan")
    if fit.state_version is not None:
        with pytest.raises(instan.SamplingError, match="another version of the sampler"):
            fit.extend(1)
        return
    old, new = (each.summary() for each in (fit.extend(2000), fit.posterior.sample(seed=2)))
    rows = ["mu", "tau", "theta[3]", "w[1]"]
    distance = (old["Mean"] - new["Mean"]) / np.hypot(old["MCSE"], new["MCSE"])
    assert (distance[rows].abs() < 5).all() and (old.loc[rows, "ESS_bulk"] > 200).all()
