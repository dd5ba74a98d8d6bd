"""The model and data of `instan demo`."""

from pathlib import Path

INTRODUCTION = """\
Quality of six machines in a factory, five measurements each (Bayesian Data Analysis, Table 11.4).
The machines' means come from one population, and `next_machine` is a seventh.
"""

PROGRAM = """\
data {
  int<lower=1> machines;
  int<lower=1> repeats;
  array[machines] vector[repeats] quality;
}
parameters {
  vector[machines] mu;
  real theta;
  real<lower=0> tau;
  real<lower=0> sigma;
}
model {
  for (m in 1:machines) quality[m] ~ normal(mu[m], sigma);
  mu ~ normal(theta, tau);
  theta ~ normal(100, 100);
  tau ~ normal(0, 50);
  sigma ~ normal(0, 50);
}
generated quantities {
  real next_machine = normal_rng(theta, tau);
}
"""

DATA = Path(__file__).with_suffix(".json")
