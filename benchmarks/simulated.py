"""Models for simulation-based calibration, each with a function that draws data and true values."""

import numpy as np
from scipy import stats

FACTORY = """
data { array[5] vector[6] y; }
parameters { real theta; real<lower=0> tau; vector[6] mu; real<lower=0> sigma; }
model {
  theta ~ normal(100, 100);
  tau ~ normal(0, 50);
  sigma ~ normal(0, 50);
  mu ~ normal(theta, tau);
  for (n in 1:5) y[n] ~ normal(mu, sigma);
}
generated quantities {
  real likelihood = 0;
  for (n in 1:5) likelihood += normal_lpdf(y[n] | mu, sigma);
}
"""
SLOPES = """
data { array[60] int group, y; vector[60] x; }
parameters { vector[2] b; vector<lower=0>[2] tau; corr_matrix[2] R; array[12] vector[2] r; }
transformed parameters { vector[60] eta = to_vector(r[group, 1]) + to_vector(r[group, 2]) .* x; }
model {
  b ~ normal([1, 0], 0.5);
  tau ~ normal(0, 0.5);
  R ~ lkj_corr(2);
  r ~ multi_normal(b, quad_form_diag(R, tau));
  y ~ poisson_log(eta);
}
generated quantities { real likelihood = poisson_log_lpmf(y | eta); }
"""
TREND = """
data { vector[40] y; }
parameters { vector<lower=0>[3] s; vector[40] level, slope; }
model {
  s ~ lognormal([-1, -3, -1], 1);
  [level[1], slope[1]] ~ std_normal();
  slope[2:] ~ normal(slope[:39], s[2]);
  level[2:] ~ normal(level[:39] + slope[:39], s[1]);
  y ~ normal(level, s[3]);
}
generated quantities { real likelihood = normal_lpdf(y | level, s[3]); }
"""


def cells(name, values):
    return {f"{name}[{k + 1}]": value for k, value in enumerate(values)}


def factory(random):
    theta, (tau, sigma) = random.normal(100, 100), np.abs(random.normal(0, 50, 2))
    mu = random.normal(theta, tau, 6)
    y = random.normal(mu, sigma, (5, 6))
    truth = {"theta": theta, "tau": tau, "sigma": sigma, **cells("mu", mu)}
    return {"y": y}, truth | {"likelihood": stats.norm.logpdf(y, mu, sigma).sum()}


def slopes(random):
    b, tau = random.normal([1, 0], 0.5), np.abs(random.normal(0, 0.5, 2))
    rho, group, x = 2 * random.beta(2, 2) - 1, np.arange(60) // 5, random.normal(size=60)
    r = random.multivariate_normal(b, np.outer(tau, tau) * [[1, rho], [rho, 1]], 12)
    rate = np.exp(r[group, 0] + r[group, 1] * x)
    y = random.poisson(rate)
    truth = (
        cells("b", b) | cells("tau", tau) | {"R[1,2]": rho, "r[1,1]": r[0, 0], "r[2,2]": r[1, 1]}
    )
    truth["likelihood"] = stats.poisson.logpmf(y, rate).sum()
    return {"group": group + 1, "x": x, "y": y}, truth


def trend(random):
    s = random.lognormal([-1, -3, -1], 1)
    slope = np.cumsum(np.r_[random.normal(), random.normal(0, s[1], 39)])
    level = np.cumsum(np.r_[random.normal(), random.normal(slope[:-1], s[0])])
    y = random.normal(level, s[2])
    truth = cells("s", s) | {"level[1]": level[0], "level[20]": level[19], "slope[40]": slope[39]}
    return {"y": y}, truth | {"likelihood": stats.norm.logpdf(y, level, s[2]).sum()}


SIMULATED = {"factory": (FACTORY, factory), "slopes": (SLOPES, slopes), "trend": (TREND, trend)}
