"""Check the sampler at its defaults over many runs, warm-up and learned maps included.

ranks  Simulation-based calibration (Talts and others, 2018) of a centred model of six machines, of
       varying slopes, or of a trend: draw parameters from the prior and data given them, fit, and
       rank each true value and the true log likelihood among thinned draws. They must be uniform.
seeds  How often each case in a folder gives a clean run: no divergence, no tree at the depth
       limit, and every R-hat below 1.01.
exact  How often each case with an exact.json is trusted, and how often it is trusted and wrong: a
       mean, or a 5% or 95% quantile, is more than 4 of its own MCSE from the exact value.
arms   How often a hierarchical A/B test, whose arms do not differ, is flagged.
"""

import argparse
import json
import sys
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from scipy import stats
from simulated import SIMULATED

import instan
from instan.statistics.convergence import summarize

KEPT = 99
FALSE_ALARM = 1e-4  # over all quantities and ranks
WRONG = 4  # MCSE
ARMS = """
data { int J; array[J] int trials, wins; }
parameters { real mu; real<lower=0> tau; vector[J] logits; }
model {
  mu ~ normal(-3, 2);
  tau ~ normal(0, 0.5);
  logits ~ normal(mu, tau);
  wins ~ binomial_logit(trials, logits);
}
"""


def judge(fit):
    """Whether the run is clean, and its least bulk or tail ESS."""
    found = summarize(fit.run.draws)
    stuck = fit.divergences.any() or fit.max_treedepths.any()
    return not stuck and found.r_hat.max() < 1.01, min(found.ess_bulk.min(), found.ess_tail.min())


def least_chance(ranks):
    """The smallest two-sided binomial chance of the count below any rank, for each column."""
    cuts = np.arange(1, KEPT + 1)
    below = (ranks[:, :, None] < cuts).sum(axis=0)
    count = stats.binom(len(ranks), cuts / (KEPT + 1))
    return 2 * np.minimum(count.cdf(below), count.sf(below - 1)).min(axis=1)


def ranks(name, fits):
    code, simulate = SIMULATED[name]
    model, random, found, verdicts = instan.Model(code=code), np.random.default_rng(0), [], []
    for seed in range(fits):
        data, truth = simulate(random)
        fit = model.sample(data, seed=seed, show_progress=False)
        found.append([(fit[key][39::40][:KEPT] < value).sum() for key, value in truth.items()])
        verdicts.append((*judge(fit), fit.divergences.any()))
    clean, ess, diverged = np.transpose(verdicts)
    print(f"{fits} fits: {clean.sum():.0f} clean, {diverged.sum():.0f} with a divergence")
    print(f"least ESS: median {np.median(ess):.0f}, lowest {ess.min():.0f}")
    # Bonferroni's bound makes the band hold for all ranks and quantities at once.
    inside = least_chance(np.array(found)) > FALSE_ALARM / (KEPT * len(truth))
    for key, column, passed in zip(truth, np.transpose(found), inside, strict=True):
        chance = stats.chisquare(np.bincount(column // 10, minlength=10)).pvalue
        print(f"{key:15} chi-squared p = {chance:.3f}, {'in' if passed else 'OUT OF'} the band")
    return inside.all()


def posteriors(folder, cases):
    for case in cases or sorted(path.parent.name for path in folder.glob("*/model.stan")):
        yield case, instan.Model(folder / case / "model.stan").bind(folder / case / "data.json")


def seeds(folder, cases, count):
    shares = []
    for case, posterior in posteriors(folder, cases):
        fits = (posterior.sample(seed=seed, show_progress=False) for seed in range(count))
        clean, ess = np.transpose([judge(fit) for fit in fits])
        print(
            f"{case:15} {clean.sum():.0f} of {count} clean, median least ESS {np.median(ess):.0f}"
        )
        shares.append(clean.mean())
    return min(shares) >= 0.95


def worst_error(fit, answers):
    """The largest error of a mean or of a 5% or 95% quantile, in units of its own MCSE."""
    draws = np.dstack([fit[expression].reshape(fit.chains, -1) for expression in answers])
    found = summarize(draws, (0.05, 0.95))
    truth = [[answer[key] for answer in answers.values()] for key in ("mean", "q05", "q95")]
    errors = np.vstack([found.mean, found.quantiles]) - truth
    with np.errstate(all="ignore"):
        return np.nan_to_num(
            abs(errors) / np.vstack([found.mcse, found.quantile_mcse]), nan=99
        ).max()


def alarms(fit):
    return {finding.kind for finding in fit.verdict.findings if finding.serious}


def exact(folder, cases, count, first):
    print("| Case | Trusted and right | Trusted and wrong | Flagged | For | ms a run |")
    print("|---|--:|--:|--:|---|--:|")
    tallies = []
    for case, posterior in posteriors(folder, cases):
        answers = json.loads((folder / case / "exact.json").read_text())
        tally, reasons, seconds = np.zeros(3, int), Counter(), []
        for seed in range(first, first + count):
            start = time.process_time()
            fit = posterior.sample(seed=seed, show_progress=False)
            seconds.append(time.process_time() - start)
            reasons.update(alarms(fit))
            tally[2 if alarms(fit) else int(worst_error(fit, answers) > WRONG)] += 1
        why = ", ".join(f"{kind} {times}" for kind, times in reasons.most_common(3))
        cells = f"`{case}`", *tally, why, f"{1e3 * np.median(seconds):.0f}"
        print("|", " | ".join(map(str, cells)), "|", flush=True)
        tallies.append(tally)
    right, wrong, flagged = np.mean(tallies, axis=0) / count
    print(f"| All | {right:.1%} | {wrong:.1%} | {flagged:.1%} | | |")
    return wrong <= 0.02 and max(tally[1] for tally in tallies) <= 0.1 * count


def arms(fits, first):
    model, flagged = instan.Model(code=ARMS), 0
    for seed in range(first, first + fits):
        random = np.random.default_rng(seed)
        trials = random.integers(500, 50_001, random.integers(2, 6))
        data = {"trials": trials, "wins": random.binomial(trials, 0.04)}
        fit = model.sample(data, seed=seed, show_progress=False)
        if alarms(fit):
            flagged += 1
            print(f"seed {seed}, trials {data['trials']}: {', '.join(sorted(alarms(fit)))}")
    print(f"{flagged} of {fits} fits are flagged")
    return flagged <= fits / 150


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("ranks")
    command.add_argument("name", nargs="?", choices=SIMULATED, default="factory")
    command.add_argument("--fits", type=int, default=1000)
    command.set_defaults(run=ranks)
    for run in (seeds, exact):
        command = commands.add_parser(run.__name__)
        command.add_argument("folder", type=Path)
        command.add_argument("--cases", nargs="*")
        command.add_argument("--count", type=int, default=100)
        command.set_defaults(run=run)
    command.add_argument("--first", type=int, default=0, help="the first seed")
    command = commands.add_parser("arms")
    command.add_argument("--fits", type=int, default=300)
    command.add_argument("--first", type=int, default=0, help="the first seed")
    command.set_defaults(run=arms)
    options = vars(parser.parse_args())
    warnings.simplefilter("ignore", instan.InstanWarning)
    sys.exit(not options.pop("run")(**options))


if __name__ == "__main__":
    main()
