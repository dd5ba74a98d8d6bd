"""Small fits and draws for the tests of checking and comparing."""

import numpy as np

from instan import Model
from instan.results.method import Method


def program(data, parameters, model, before="", after=""):
    return f"{before}data {{ {data} }} parameters {{ {parameters} }} model {{\n{model}\n}}{after}"


def scattered(code, data, count=5, scale=0.4):
    """Draws at arbitrary points, which need no sampler."""
    posterior = Model(code=code).bind(data)
    points = scale * np.random.default_rng(0).normal(size=(1, count, posterior.dimension))
    return posterior.draws_by(Method(posterior, points))
