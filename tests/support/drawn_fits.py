"""Small fits for the plots and reports, with labels that look like markup."""

import functools

import numpy as np

import instan

LABELS = ["#import", "$x_^{$", "<script>"]
_rng = np.random.default_rng(3)
X = np.linspace(-1, 1, 30)
DATA = {"x": X, "y": 1 + 2 * X + _rng.normal(0, 0.5, 30), "g": LABELS * 10}

STAN = """
data { int N; vector[N] x, y; }  // </code><script>alert(1)</script> ``` #import "x"
parameters { real a, b; real<lower=0> sigma; }
transformed parameters { vector[N] mu = a + b * x; }
model { a ~ normal(0, 3); b ~ normal(0, 3); sigma ~ exponential(1); y ~ normal(mu, sigma); }
"""


@functools.cache
def line():
    return instan.Model(code=STAN).sample(DATA, seed=1)


@functools.cache
def grouped():
    formula = """
    y ~ dnorm(mu, sigma), mu <- a[g] + b * x, a[g] ~ dnorm(0, 3), b ~ dnorm(0, 3), sigma ~ dexp(1)
    """
    return instan.ulam(formula, DATA, seed=1)
