"""Regression formulas from a fresh process to a printed summary, in wall seconds.

Each package runs 4 chains of 1,000 draws at its defaults, on simulated data. Caches start empty.
The first run is left out of the means. CmdStan compiles and runs the program that instan writes.
"""

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from cmdstanpy import write_stan_json

import instan

# The formula, brms's family, Bambi's family, rows and groups.
CASES = {
    "linear": ("y ~ x + z + kind", "gaussian", "gaussian", 500, 1),
    "slopes": ("y ~ x + (x | group)", "gaussian", "gaussian", 180, 18),
    "robust": ("y ~ x * kind + (1 | group)", "student", "t", 900, 85),
    "logistic": ("yes ~ x + z + (1 | group)", "bernoulli", "bernoulli", 2000, 60),
    "counts": ("count ~ x + kind + (1 | group)", "negbinomial", "negativebinomial", 236, 59),
}
FIRST = ("yes ~ x", "bernoulli", "bernoulli", 50, 1)

INSTAN = "import instan; print(instan.brm({0!r}, 'rows.csv', family={1!r}))"
BAMBI = """
import arviz, bambi, pandas
model = bambi.Model({0!r}, pandas.read_csv('rows.csv'), family={2!r})
print(arviz.summary(model.fit(chains=4, cores=2, progressbar=False)))
"""
CMDSTAN = """
import cmdstanpy
print(cmdstanpy.CmdStanModel('model.stan').sample('data.json', show_progress=False).summary())
"""


def write_files(formula, family, _, rows, groups):
    random, group = np.random.default_rng(0), np.arange(rows) % groups
    x, z = random.normal(size=(2, rows))
    start, slope = random.normal([0.5, 0.5], [0.6, 0.3], (groups, 2))[group].T
    mean = start + slope * x + 0.3 * z
    frame = pd.DataFrame({"x": x, "z": z, "group": [f"g{number}" for number in group]})
    frame["kind"] = random.choice(list("abc"), rows)
    frame["y"] = random.normal(mean)
    frame["yes"] = (random.logistic(mean) > 0).astype(int)
    frame["count"] = random.poisson(np.exp(mean) * random.gamma(4, 1 / 4, rows))
    frame.to_csv("rows.csv", index=False)
    fit = instan.brm(formula, frame, family=family, show_progress=False)
    Path("model.stan").write_text(fit.posterior.model.stancode())
    write_stan_json("data.json", dict(fit.posterior.data))


def seconds(script, environment):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", script], env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bambi", action="store_true", help="compare Bambi, which is installed")
    parser.add_argument("--cmdstan", help="CmdStan's folder")
    options = parser.parse_args()
    scripts, environment = {"instan": INSTAN}, dict(os.environ)
    if options.bambi:
        scripts["Bambi"] = BAMBI
    if options.cmdstan:
        scripts["CmdStan"], environment["CMDSTAN"] = CMDSTAN, os.path.abspath(options.cmdstan)
    compileall.compile_dir(instan.__path__[0], quiet=1)
    print(f"| Model | {' | '.join(scripts)} |\n|---|{'--:|' * len(scripts)}")
    table = []
    with tempfile.TemporaryDirectory() as scratch:
        environment["INSTAN_CACHE"] = f"{scratch}/instan"
        environment["PYTENSOR_FLAGS"] = f"base_compiledir={scratch}/pytensor"
        for name, case in {"first run": FIRST, **CASES}.items():
            os.chdir(tempfile.mkdtemp(dir=scratch))
            write_files(*case)
            table.append([seconds(text.format(*case), environment) for text in scripts.values()])
            print(f"| {name} | {' | '.join(f'{x:.2f}' for x in table[-1])} |", flush=True)
    for column, peer in list(enumerate(scripts))[1:]:
        gain = statistics.geometric_mean(row[column] / row[0] for row in table[1:])
        print(f"instan is {gain:.1f} times sooner than {peer}, as a geometric mean.")


if __name__ == "__main__":
    main()
