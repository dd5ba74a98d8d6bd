"""CPU seconds of `summary` and `PSIS` on a large fit, beside ArviZ's on the same draws."""

import argparse
import time

import arviz_stats
import numpy as np

import instan

CODE = """
data { int N; vector[N] x, y; }
parameters { real a, b; real<lower=0> sigma; }
model { y ~ normal(a + b * x, sigma); }
"""
WIDE = "data { int N; } generated quantities { array[N] real z = normal_rng(zeros_vector(N), 1); }"


def seconds(job):
    start = time.process_time()
    job()
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=10_000, help="variables, and observations")
    size = parser.parse_args().size
    x, noise = np.random.default_rng(1).normal(size=(2, size))
    wide = instan.Model(code=WIDE).sample({"N": size}, seed=1, store=["z"])
    fit = instan.Model(code=CODE).sample({"N": size, "x": x, "y": x + noise}, seed=1)
    # Ours includes computing the log likelihood; ArviZ is given it.
    for name, draws, ours, theirs in (
        ("summary", wide, wide.summary, arviz_stats.summary),
        ("PSIS", fit, lambda: instan.PSIS(fit), arviz_stats.loo),
    ):
        tree = draws.to_arviz()
        a, b = seconds(ours), seconds(lambda: theirs(tree))  # noqa: B023
        print(f"{name:8} instan {a:5.1f} s   ArviZ {b:5.1f} s   {b / a:.1f}x")


if __name__ == "__main__":
    main()
