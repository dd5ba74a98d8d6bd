import pytest

import instan

FACTORY = """data { int N, J; array[N] vector[J] y; }
parameters { real theta; real<lower=0> tau, sigma; vector[J] mu; }
model {
  theta ~ normal(100, 100);
  tau ~ normal(0, 50);
  sigma ~ normal(0, 50);
  mu ~ normal(theta, tau);
  for (j in 1:J) y[:, j] ~ normal(mu[j], sigma);
}"""
# Machines that hardly differ, so that plain NUTS meets the funnel's neck.
QUALITY = [[83, 97, 81, 95, 79, 107], [92, 79, 103, 99, 97, 82], [102, 94, 92, 86, 103, 84]]


@pytest.fixture(scope="session")
def factory():
    return instan.Model(code=FACTORY).bind({"y": QUALITY})


@pytest.fixture
def explore():
    started = []

    def start(fits):
        started.append(instan.explore(fits, browser=False, wait=False))
        return started[-1]

    yield start
    for each in started:
        each.close()
