"""Draw the README's chart from the JSON file of a run of compare.py."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()
    rows = []
    for case, engines in json.loads(options.results.read_text())["ess"].items():
        rates = {name: result.get("rate", 0) for name, result in engines.items()}
        rows.append((rates.pop("instan"), max(rates.values()), case))
    ours, best, cases = zip(*sorted(rows), strict=True)

    figure, axes = plt.subplots(figsize=(7, 5.5), layout="constrained")
    axes.hlines(cases, best, ours, color="0.8", zorder=1)
    axes.scatter(best, cases, color="#E69F00", marker="s", label="best of stanli and nutpie")
    axes.scatter(ours, cases, color="#0072B2", label="instan")
    axes.set(xscale="log", xlabel="Effective samples per CPU second")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper left", frameon=False)
    figure.savefig(options.picture, dpi=90)


if __name__ == "__main__":
    main()
