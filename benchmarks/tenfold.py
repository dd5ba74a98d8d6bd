"""An analysis at a usual size and at ten times that, in each direction, under a cap on memory.

    python benchmarks/tenfold.py [DIRECTION...] [--cap GB] [--scale N]

Each size has a process of its own. A stage that takes over a second is run twice more, and gets
Ctrl-C after a third and two thirds of its time. Linux only.
"""

import argparse
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd

import instan

USUAL = {"rows": 20_000, "parameters": 50, "groups": 1_000, "draws": 4_000, "statements": 100}


def simulate(rows, columns, groups):
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=(rows, columns)), np.arange(rows) % groups
    mean = x @ rng.normal(size=columns) / columns**0.5 + rng.normal(size=groups)[g] / 2
    frame = pd.DataFrame(x.round(4)).add_prefix("x")
    return frame.assign(g=[f"g{k}" for k in g], y=(mean > rng.logistic(size=rows)).astype(int))


def regression(rows=500, columns=3, groups=20, draws=4000):
    """The data, and how to fit them."""
    terms = " + ".join(f"x{k}" for k in range(columns))
    options = {"family": "bernoulli", "iter_sampling": draws // 4, "show_progress": False}
    frame = simulate(rows, columns, groups)
    return frame, lambda data: instan.brm(f"y ~ {terms} + (1 | g)", data, seed=1, **options)


def statements(count):
    """A prior and an observation for each of many scalars."""
    names = [f"a{k}" for k in range(count // 2)]
    lines = [f"{a} ~ normal(0, 1); y[{k}] ~ student_t(4, {a}, 1);" for k, a in enumerate(names, 1)]
    code = f"data {{ int N; vector[N] y; }} parameters {{ real {', '.join(names)}; }}"
    code += "\nmodel {\n" + "\n".join(lines) + "\n}"

    def fit(data):
        model = instan.Model(code=f"{code} // {os.urandom(8).hex()}")  # never in the cache
        return model.sample(data, seed=1, show_progress=False)

    return pd.DataFrame({"y": np.random.default_rng(0).normal(size=len(names))}), fit


JOBS = {
    "rows": lambda n: regression(rows=n),
    "parameters": lambda n: regression(rows=5_000, columns=n),
    "groups": lambda n: regression(rows=5 * n, groups=n),
    "draws": lambda n: regression(draws=n),
    "statements": statements,
}
# What follows the fit. Each gets one that is newly loaded, so that it finds nothing worked out.
STAGES = {
    "print": str,
    "summary": lambda fit: fit.summary(),
    "loo": instan.loo,
    "predict": lambda fit: fit.predict(),
    "ppcplot": lambda fit: instan.ppcplot(fit).savefig("check.png"),
    "report": lambda fit: instan.report(fit, "report.html"),
    "Stan CSV": lambda fit: fit.save_csvfiles("csv"),
}


def answer_time(action, delay):
    """The seconds from Ctrl-C until the action has stopped."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    due = time.perf_counter() + delay
    try:
        signal.setitimer(signal.ITIMER_REAL, delay)
        action()
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        pass
    return max(0.0, time.perf_counter() - due)


def measure(name, action, given):
    """Print what `action(given())` takes, and return its result."""
    argument, result, row = given(), None, {"stage": name}
    wall, cpu = time.perf_counter(), time.process_time()
    try:
        result = action(argument)
    except instan.InstanError as error:
        row["refusal"] = str(error)
    row |= {"cpu": time.process_time() - cpu, "wall": time.perf_counter() - wall}
    row["peak"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    delays = [row["wall"] / 3, 2 * row["wall"] / 3] if row["wall"] > 1 else []
    answers = [answer_time(partial(action, given()), delay) for delay in delays]
    print(json.dumps(row | {"answer": max(answers, default=row["wall"])}), flush=True)
    return result


def fit_and_save(frame, fit_to):
    frame.to_csv("data.csv", index=False)
    data = measure("read", instan.read_table, lambda: "data.csv")
    if (fit := measure("fit", fit_to, lambda: data)) is not None:
        measure("save", fit.save, lambda: "fit.zip")
    return fit is not None


def run(direction, size, cap):
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_AS, (int(cap * 1e9),) * 2)
    if fit_and_save(*JOBS[direction](size)):
        measure("load", instan.load, lambda: "fit.zip")
        for name, stage in STAGES.items():
            measure(name, stage, lambda: instan.load("fit.zip"))


def in_a_process(direction, size, cap):
    command = [
        sys.executable,
        os.path.abspath(__file__),
        direction,
        f"--size={size}",
        f"--cap={cap}",
    ]
    with tempfile.TemporaryDirectory() as folder:
        lines = subprocess.run(command, stdout=subprocess.PIPE, cwd=folder, check=True).stdout
    return {row["stage"]: row for row in map(json.loads, lines.splitlines())}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directions", nargs="*", default=list(JOBS))
    parser.add_argument("--cap", type=float, default=6, help="GB of address space")
    parser.add_argument("--scale", type=int, default=1, help="multiplies the usual sizes")
    parser.add_argument("--size", type=int, help="run this size alone, and print JSON")
    options = parser.parse_args()
    if options.size:
        return run(*options.directions, options.size, options.cap)
    print("| Direction | Stage | CPU s | At 10x | Ratio | Peak MB | Ctrl-C, s |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for direction in options.directions:
        size = options.scale * USUAL[direction]
        in_a_process(direction, size // 10, options.cap)  # fills the cache
        usual, large = (in_a_process(direction, n, options.cap) for n in (size, 10 * size))
        for stage, row in large.items():
            before = usual[stage]["cpu"]
            ratio = row.get("refusal") or f"{row['cpu'] / before:.1f}"
            figures = f"{before:.2f} | {row['cpu']:.2f} | {ratio} | {row['peak']:,.0f}"
            print(f"| {direction} | {stage} | {figures} | {row['answer']:.2f} |", flush=True)


if __name__ == "__main__":
    main()
