"""Programs whose answers have closed forms. Each is compiled once for all tests."""

import functools
import warnings

import numpy as np
from support.shared import Case

import instan

COIN = """data { int n; int k; }
parameters { real<lower=0, upper=1> p; }
model { k ~ binomial(n, p); }
generated quantities { real odds = p / (1 - p); }"""
GAUSSIAN = """data { int d; vector[d] mean; matrix[d, d] precision; }
parameters { vector[d] x; }
model { target += -0.5 * quad_form(precision, x - mean); }"""
REGRESSION = """data { int n; int k; matrix[n, k] X; vector[n] y; }
parameters { vector[k] b; real<lower=0> sigma; }
model { y ~ normal(X * b, sigma); }"""
UNBOUNDED_RATE = "parameters { real a; real b; } model { a ~ exponential(1); b ~ normal(3, 1); }"
OUT_OF_RANGE = """parameters { real x; }
model { vector[1] v = [0]'; x ~ normal(v[x > 2.5 ? 2 : 1] + 2.4, 1); }"""


@functools.cache
def model(code):
    with warnings.catch_warnings(action="ignore"):
        return instan.Model(code=code)


def coin(k=6, n=9):
    return model(COIN).bind({"n": n, "k": k})


def gaussian(mean, covariance):
    data = {"d": len(mean), "mean": mean, "precision": np.linalg.inv(covariance)}
    data["precision"] = (data["precision"] + data["precision"].T) / 2
    return model(GAUSSIAN).bind(data)


def correlated(d, seed, spread=1.0):
    """A mean and a covariance whose scales span e ** ±`spread`."""
    random = np.random.default_rng(seed)
    scales = np.exp(random.uniform(-spread, spread, d))
    factor = random.normal(size=(d, d + 2)) * scales[:, None]
    return 5 * scales * random.normal(size=d), factor @ factor.T / d


def regression(X, y):
    return model(REGRESSION).bind({"n": len(y), "k": X.shape[1], "X": X, "y": y})


@functools.cache
def suite(name):
    return model(Case(name).code).bind(Case(name).data)
