"""Count how often an approximation is trusted, and how often it is then off.

A case is a folder with model.stan, data.json, and the means and sds of some expressions, in
exact.json or under "posterior" in reference.json. A run is off if any mean is out by more than
0.3 sd, or the log of any sd by more than 0.3. Runs that end in an error are not counted.
"""

import argparse
import json
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

import instan

METHODS = ["laplace_sample", "pathfinder", "variational"]
COLUMNS = ["runs", "good", "trusted", "trusted and off", "good but unchecked", "good but refused"]
LIMIT = 0.3


def answers(case):
    if (case / "exact.json").exists():
        return json.loads((case / "exact.json").read_text())
    return json.loads((case / "reference.json").read_text())["posterior"]


def is_good(found, exact):
    with np.errstate(all="ignore"):
        errors = [
            (
                (found[name].mean() - true["mean"]) / true["sd"],
                np.log(found[name].std() / true["sd"]),
            )
            for name, true in exact.items()
        ]
    return bool((np.abs(errors) <= LIMIT).all())


def tally(posterior, method, exact, seeds):
    counts = Counter()
    for seed in range(1, seeds + 1):
        try:
            found = getattr(posterior, method)(seed=seed)
        except instan.SamplingError:
            continue
        good, verdict = is_good(found, exact), found.verdict
        counts.update(runs=1, good=int(good), trusted=int(verdict.trusted))
        if verdict.trusted and not good:
            counts["trusted and off"] += 1
        elif good and not verdict.trusted:
            counts[
                "good but unchecked" if "unchecked" in verdict.kinds else "good but refused"
            ] += 1
    return counts


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", nargs="+", type=Path, help="each holds cases")
    parser.add_argument("--cases", nargs="*", help="only those with these names")
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    warnings.simplefilter("ignore", instan.InstanWarning)
    cases = [x.parent for folder in options.folders for x in sorted(folder.glob("*/model.stan"))]
    totals = {method: Counter() for method in METHODS}
    row("case", "method", *COLUMNS)
    row("---", "---", *["--:"] * len(COLUMNS))
    for case in cases:
        if options.cases and case.name not in options.cases:
            continue
        posterior = instan.Model(case / "model.stan").bind(case / "data.json")
        for method in METHODS:
            counts = tally(posterior, method, answers(case), options.seeds)
            totals[method] += counts
            row(case.name, method, *(counts[column] for column in COLUMNS))
    for method, counts in totals.items():
        row("all", method, *(counts[column] for column in COLUMNS))


if __name__ == "__main__":
    main()
