"""Check the sampler at its defaults over many runs, warm-up and learned maps included.

ranks  Simulation-based calibration (Talts and others, 2018) of a centred hierarchical model of six
       machines: draw parameters from the prior and data given them, fit, and rank each true value
       and the true log likelihood among thinned draws. The ranks must be uniform.
seeds  How often each case in a folder gives a clean run: no divergence, no tree at the depth
       limit, and every R-hat below 1.01.
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
from scipy import stats

import instan
from instan.analysis.convergence import summarize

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
"""
QUANTITIES = ["theta", "tau", *(f"mu[{j}]" for j in range(1, 7)), "sigma", "log likelihood"]
KEPT = 99
FALSE_ALARM = 1e-4  # over all quantities and ranks


def judge(fit):
    """Whether the run is clean, and its least bulk or tail ESS."""
    found = summarize(fit.run.draws)
    stuck = fit.divergences.any() or fit.max_treedepths.any()
    return not stuck and found.r_hat.max() < 1.01, min(found.ess_bulk.min(), found.ess_tail.min())


def quantities(y, theta, tau, mu, sigma):
    """One row for each row of the parameters."""
    log_likelihood = stats.norm.logpdf(y, mu[:, None], sigma[:, None, None]).sum(axis=(1, 2))
    return np.c_[theta, tau, mu, sigma, log_likelihood]


def least_chance(ranks):
    """The smallest two-sided binomial chance of the count below any rank, for each column."""
    cuts = np.arange(1, KEPT + 1)
    below = (ranks[:, :, None] < cuts).sum(axis=0)
    count = stats.binom(len(ranks), cuts / (KEPT + 1))
    return 2 * np.minimum(count.cdf(below), count.sf(below - 1)).min(axis=1)


def ranks(fits):
    model, random, found, verdicts = instan.Model(code=FACTORY), np.random.default_rng(0), [], []
    for seed in range(fits):
        theta, (tau, sigma) = random.normal(100, 100, 1), np.abs(random.normal(0, 50, (2, 1)))
        mu = random.normal(theta, tau, (1, 6))
        y = random.normal(mu, sigma, (5, 6))
        fit = model.sample({"y": y}, seed=seed, show_progress=False)
        thinned = (fit[name][39::40][:KEPT] for name in ("theta", "tau", "mu", "sigma"))
        found.append((quantities(y, *thinned) < quantities(y, theta, tau, mu, sigma)).sum(axis=0))
        verdicts.append((*judge(fit), fit.divergences.any()))
    clean, ess, diverged = np.transpose(verdicts)
    print(f"{fits} fits: {clean.sum():.0f} clean, {diverged.sum():.0f} with a divergence")
    print(f"least ESS: median {np.median(ess):.0f}, lowest {ess.min():.0f}")
    # Bonferroni's bound makes the band hold for all ranks and quantities at once.
    inside = least_chance(np.array(found)) > FALSE_ALARM / (KEPT * len(QUANTITIES))
    for name, column, passed in zip(QUANTITIES, np.transpose(found), inside, strict=True):
        chance = stats.chisquare(np.bincount(column // 10, minlength=10)).pvalue
        print(f"{name:15} chi-squared p = {chance:.3f}, {'in' if passed else 'OUT OF'} the band")
    return inside.all()


def seeds(folder, cases, count):
    shares = []
    for case in cases or sorted(path.parent.name for path in folder.glob("*/model.stan")):
        posterior = instan.Model(folder / case / "model.stan").bind(folder / case / "data.json")
        fits = (posterior.sample(seed=seed, show_progress=False) for seed in range(count))
        clean, ess = np.transpose([judge(fit) for fit in fits])
        print(
            f"{case:15} {clean.sum():.0f} of {count} clean, median least ESS {np.median(ess):.0f}"
        )
        shares.append(clean.mean())
    return min(shares) >= 0.95


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("ranks")
    command.add_argument("--fits", type=int, default=1000)
    command.set_defaults(run=ranks)
    command = commands.add_parser("seeds")
    command.add_argument("folder", type=Path)
    command.add_argument("--cases", nargs="*")
    command.add_argument("--count", type=int, default=100)
    command.set_defaults(run=seeds)
    options = vars(parser.parse_args())
    warnings.simplefilter("ignore", instan.InstanWarning)
    sys.exit(not options.pop("run")(**options))


if __name__ == "__main__":
    main()
