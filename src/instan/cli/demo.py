"""The model and data of `instan demo`."""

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

DATA = {
    "machines": 6,
    "repeats": 5,
    "quality": [
        [83, 92, 92, 46, 67],
        [117, 109, 114, 104, 87],
        [101, 93, 92, 86, 67],
        [105, 119, 116, 102, 116],
        [79, 97, 103, 79, 92],
        [57, 92, 104, 77, 100],
    ],
}
