"""Each case of the suite, from its files to its posterior, at default settings."""

import numpy as np
import pytest
from support.shared import every_case

import instan

pytestmark = pytest.mark.filterwarnings("ignore::instan.InstanWarning")


@every_case()
def test_posterior_means_match_the_reference(case):
    fit = instan.Model(case.model_path).sample(case.data_path, seed=1)
    found, labels = fit.estimates, fit.layout.labels()
    errors = {}
    for name, reference in case.reference["posterior"].items():
        column = labels.index(name)
        # The references are given to eight digits, which is all the error that a constant has.
        error = np.hypot(found.mcse[column], reference["mcse"] or 0) + 1e-7 * abs(reference["mean"])
        if not abs(found.mean[column] - reference["mean"]) <= 5 * error:
            errors[name] = (found.mean[column], reference["mean"], error)
    assert not errors, fit
    # An MCSE from chains that barely move would excuse anything.
    assert np.nanmin(found.ess) > 100 and np.nanmax(found.r_hat[~found.constant]) < 1.05, fit
    assert fit.verdict.kinds.isdisjoint({"improper", "unidentified", "modes", "frozen"}), fit
