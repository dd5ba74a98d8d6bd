"""Time latent Gaussian models: the CPU seconds for 1,000 effective draws of the slowest parameter.

Runs are at the defaults. Binding the data, warm-up and drawing on count, and compiling does not.

cases   The models in a folder, beside the point estimates of its specialists.R.
fresh   The models of latent_models.py. Run it under two versions to compare them.
groups  Varying intercepts and slopes in ever more groups, with the peak memory.
"""

import argparse
import resource
import statistics
import subprocess
import time
import warnings
from pathlib import Path

import numpy as np
from latent_models import MODELS

import instan
from instan.statistics.convergence import summarize

GROUPS = """
data { int N, J; array[N] int group; vector[N] x, y; }
parameters { vector[2] b; vector<lower=0>[2] tau; real<lower=0> sigma; vector[J] u, v; }
model {
  b ~ normal(0, 5);
  tau ~ exponential(1);
  sigma ~ exponential(1);
  u ~ normal(b[1], tau[1]);
  v ~ normal(b[2], tau[2]);
  y ~ normal(u[group] + v[group] .* x, sigma);
}
"""


def measure(model, data, seeds, **options):
    """The median over seeds, how many runs are trusted, and the last fit."""
    model.sample(data, iter_warmup=20, iter_sampling=1, show_progress=False)
    seconds, trusted = [], 0
    for seed in range(seeds):
        start = time.process_time()
        fit = model.sample(data, seed=seed, show_progress=False, parallel_chains=1, **options)
        spent = time.process_time() - start
        seconds.append(1000 * spent / np.nanmin(summarize(fit.run.draws, ()).ess))
        trusted += not any(finding.serious for finding in fit.verdict.findings)
    return statistics.median(seconds), f"{trusted} of {seeds}", fit


def row(*cells):
    print(
        "|",
        " | ".join(f"{x:.3g}" if isinstance(x, float) else str(x) for x in cells),
        "|",
        flush=True,
    )


def specialist(rscript, folder, case):
    """Its least time. The script prints lines that end in a number of seconds."""
    command = [rscript, folder / "specialists.R", folder, case]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return min(float(line.split()[-1]) for line in printed.splitlines() if line.startswith(case))


def cases(folder, rscript, only, seeds):
    row("Case", "Dimensions", "instan", "Specialist", "Ratio", "Trusted")
    ratios = []
    for case in only or sorted(path.parent.name for path in folder.glob("*/model.stan")):
        model = instan.Model(folder / case / "model.stan")
        seconds, trusted, fit = measure(model, folder / case / "data.json", seeds)
        theirs = specialist(rscript, folder, case)
        ratios.append(seconds / theirs)
        row(f"`{case}`", fit.run.draws.shape[2], seconds, theirs, ratios[-1], trusted)
    print(f"Geometric mean: {statistics.geometric_mean(ratios):.2f}")


def fresh(only, seeds):
    row("Model", "Seconds", "Trusted", "Warm-up")
    for make in MODELS:
        if not only or make.__name__ in only:
            code, data = make(np.random.default_rng(0))
            seconds, trusted, fit = measure(instan.Model(code=code), data, seeds)
            row(f"`{make.__name__}`", seconds, trusted, fit.adaptation)


def groups(only, seeds):
    """The least of many noisy estimates of an ESS falls with their number, so both are shown."""
    row("Groups", "Seconds for 1,000 of the slowest", "Of the slowest hyperparameter", "Peak MB")
    for count in map(int, only or (1000, 10_000, 100_000)):
        random, group = np.random.default_rng(0), np.repeat(np.arange(count), 4)
        x, lines = random.normal(size=len(group)), random.normal([1, 2], [1, 0.3], (count, 2))
        y = random.normal(lines[group, 0] + lines[group, 1] * x)
        data = {"N": len(y), "J": count, "group": group + 1, "x": x, "y": y}
        seconds, _, fit = measure(instan.Model(code=GROUPS), data, seeds, iter_sampling=200)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        ess = summarize(fit.run.draws, ()).ess
        row(count, seconds, float(seconds * ess.min() / ess[:5].min()), peak)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    for run in (fresh, groups, cases):
        command = commands.add_parser(run.__name__)
        command.add_argument("--only", nargs="*")
        command.add_argument("--seeds", type=int, default=5)
        command.set_defaults(run=run)
    command.add_argument("folder", type=Path)
    command.add_argument("--rscript", default="Rscript")
    options = vars(parser.parse_args())
    warnings.simplefilter("ignore", instan.InstanWarning)
    options.pop("run")(**options)


if __name__ == "__main__":
    main()
