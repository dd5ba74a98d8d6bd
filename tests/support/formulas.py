"""Holding the program of some formulas to a density written in Python, and to Stan."""

from types import SimpleNamespace

import numpy as np
import stanli

from instan.results.method import Method
from instan.rethinking import FormulaModel


def values_at(posterior, q):
    draws = posterior.draws_by(Method(posterior, q[None, None]))
    return SimpleNamespace(**{name: draws[name][0] for name in draws})


def agrees(formula, data, density, **options):
    """`density` takes the variables as attributes, and may leave out constants."""
    model = FormulaModel(formula, data, **options)
    posterior = model.bind()
    points = np.random.default_rng(0).uniform(-0.8, 0.8, (3, posterior.dimension))
    ours = [posterior.evaluate(posterior.bound.gradient_without_jacobian, q)[0] for q in points]
    wanted = [density(values_at(posterior, q)) for q in points]
    assert np.ptp(wanted) > 0
    np.testing.assert_allclose(np.diff(ours), np.diff(wanted), rtol=1e-8, atol=1e-9)
    given = {name: values.tolist() for name, values in model.formulas.data.items()}
    _, slope = stanli.Model(stan_code=model.stancode(), data=given).log_prob_grad(points[0])
    np.testing.assert_allclose(posterior.log_density_gradient(points[0])[1], slope, 1e-5, 1e-8)
    return posterior
