"""Every spelling of a distribution has SciPy's density, and draws from it."""

import itertools

import numpy as np
import pytest
from scipy import stats
from support.formulas import agrees

from instan.rethinking import FormulaModel, sim


class Zeros:
    """Another distribution, with an extra zero of probability p."""

    def __init__(self, p, rest):
        self.p, self.rest = p, rest

    def logpmf(self, y):
        if hasattr(self.rest, "pdf"):
            return np.log(np.where(y == 0, self.p, (1 - self.p) * self.rest.pdf(y)))
        return np.log(self.p * (y == 0) + (1 - self.p) * self.rest.pmf(y))

    def cdf(self, y):
        return self.p + (1 - self.p) * self.rest.cdf(y)


def gamma_poisson(mu, scale):
    return stats.nbinom(scale, scale / (scale + mu))


REALS, COUNTS = np.array([0.2, 0.5, 0.9]), np.array([0, 1, 3])
# The parameter p lies between 0 and 1.
CONTINUOUS = {
    "dnorm(p, 2); normal(sd=2, p); normal(mu=p, sigma=2)": lambda p: stats.norm(p, 2),
    "dcauchy(1, p); cauchy(scale=p, location=1)": lambda p: stats.cauchy(1, p),
    "dhalfnorm(p, 2); half_normal(p, 2)": lambda p: stats.truncnorm(-p / 2, np.inf, p, 2),
    "dhalfcauchy(0, p); half_cauchy(0, p)": lambda p: stats.halfcauchy(0, p),
    "dstudent(3, p, 2); student_t(3, p, 2)": lambda p: stats.t(3, p, 2),
    "dlnorm(1, p); log_normal(1, p); lognormal(1, p)": lambda p: stats.lognorm(p, 0, np.e),
    "dexp(p); exponential(rate=p)": lambda p: stats.expon(0, 1 / p),
    "dunif(-p, 2); uniform(-p, 2)": lambda p: stats.uniform(-p, 2 + p),
    "dbeta(p, 2); beta(p, 2)": lambda p: stats.beta(p, 2),
    "dbeta2(p, 5); beta2(p, 5)": lambda p: stats.beta(5 * p, 5 - 5 * p),
    "dgamma(3, p); dgamma(3, scale=1 / p)": lambda p: stats.gamma(3, 0, 1 / p),
    "dgamma2(3, p); gamma2(3, p)": lambda p: stats.gamma(3 / p, 0, p),
    "dpareto(0.1, p); pareto(0.1, p)": lambda p: stats.pareto(p, 0, 0.1),
    "dexpnorm(1, 2, p); exp_mod_normal(1, 2, p)": lambda p: stats.exponnorm(1 / (2 * p), 1, 2),
    "dlaplace(1, p); double_exponential(1, p)": lambda p: stats.laplace(1, p),
    "dweibull(2, p)": lambda p: stats.weibull_min(2, 0, p),
    "dchisq(p + 2)": lambda p: stats.chi2(p + 2),
    "dt(p + 2)": lambda p: stats.t(p + 2),
}
DISCRETE = {
    "dbinom(5, p); binomial(prob=p, size=5)": lambda p: stats.binom(5, p),
    "dbetabinom(5, p, 4); betabinomial(5, p, 4)": lambda p: stats.betabinom(5, 4 * p, 4 - 4 * p),
    "dpois(p); poisson(lambda=p)": stats.poisson,
    "dgampois(3, p); gammapoisson(3, p); dnbinom(p, mu=3)": lambda p: gamma_poisson(3, p),
    "dnbinom(3, p)": lambda p: stats.nbinom(3, p),
    "dgeom(p)": lambda p: stats.geom(p, -1),
    "dzipois(p, 2); zipoisson(p, 2)": lambda p: Zeros(p, stats.poisson(2)),
    "dzibinom(p, 5, 0.3); zibinomial(p, 5, 0.3)": lambda p: Zeros(p, stats.binom(5, 0.3)),
    "dzigampois(p, 3, 2); zigammapoisson(p, 3, 2)": lambda p: Zeros(p, gamma_poisson(3, 2)),
    "dzagamma2(p, 3, 2)": lambda p: Zeros(p, stats.gamma(1.5, 0, 2)),
    "mixture(p, dpois(1e-12), dpois(2))": lambda p: Zeros(p, stats.poisson(2)),
}


def log_density(distribution, y):
    return (getattr(distribution, "logpdf", None) or distribution.logpmf)(y)


@pytest.mark.parametrize("spellings", [*CONTINUOUS, *DISCRETE])
def test_family(spellings):
    y, exact = (
        (REALS, CONTINUOUS[spellings]) if spellings in CONTINUOUS else (COUNTS, DISCRETE[spellings])
    )
    first, *others = (f"y ~ {each}, p ~ dunif(0, 1)" for each in spellings.split("; "))
    model = agrees(first, {"y": y}, lambda v: log_density(exact(v.p), y).sum()).model
    for other in others:
        found = FormulaModel(other, {"y": y})
        if found.code() != model.code():
            agrees(other, {"y": y}, lambda v: log_density(exact(v.p), y).sum())
    np.testing.assert_allclose(
        sim(model, post={"p": [0.4]}, ll=True)[0], log_density(exact(0.4), y)
    )
    draws = sim(model, post={"p": [0.4]}, n=5000, seed=1).ravel()
    np.testing.assert_allclose((draws[:, None] <= y).mean(0), exact(0.4).cdf(y), atol=0.02)


def test_a_mixture_of_three_draws_each_part_by_its_weight():
    model = FormulaModel(
        "y ~ mixture(w, dnorm(0), dnorm(20), dnorm(40)), w ~ dirichlet(1)", {"y": [0]}
    )
    draws = sim(model, post={"w": [[0.2, 0.3, 0.5]]}, n=10_000, seed=1)
    shares = np.bincount(np.rint(draws.ravel() / 20).astype(int)) / draws.size
    np.testing.assert_allclose(shares, [0.2, 0.3, 0.5], atol=0.025)


def test_capture_histories_sum_over_the_time_of_death():
    histories = np.array([[1, 0, 1, 0], [0, 1, 0, 0], [1, 1, 1, 1], [0, 0, 0, 1], [0, 0, 0, 0]])

    def chance(history, p, phi):
        if not history.any():
            return 1.0
        first, total = history.argmax(), 0.0
        for later in itertools.product((0, 1), repeat=3 - first):
            alive, term = (1, *later), 1.0
            for k, t in enumerate(range(first + 1, 4)):
                term *= stats.bernoulli.pmf(alive[k + 1], alive[k] * phi[t - 1])
                term *= stats.bernoulli.pmf(history[t], alive[k + 1] * p[t])
            total += term
        return total

    formula = "Y ~ dCJScapture(p, phi), c(p, phi) ~ dbeta(1, 1)"
    agrees(
        formula, {"Y": histories}, lambda v: sum(np.log(chance(h, v.p, v.phi)) for h in histories)
    )
