"""Gradients of the suite's models against their references."""

import numpy as np
import pytest
from support.shared import every_case

import instan


@every_case()
def test_gradient_and_log_density(case):
    posterior = instan.Model(case.model_path).bind(case.data)
    # The ODE is solved to 1e-6 at each step.
    tolerance = 1e-4 if "ode_" in case.code else 1e-9
    ours, theirs = [], []
    for point in case.reference["points"]:
        lp, gradient = posterior.log_density_gradient(point["point"])
        error = np.linalg.norm(gradient - point["gradient"])
        assert error <= tolerance * np.linalg.norm(point["gradient"])
        ours.append(lp)
        theirs.append(point["log_density"])
    assert np.diff(ours) == pytest.approx(np.diff(theirs), rel=tolerance)
