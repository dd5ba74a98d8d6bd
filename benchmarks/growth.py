"""How time and memory grow with the rows, the groups, the program's length and the cores."""

import os
import tempfile
import time
import tracemalloc

import numpy as np
from engines import Gradient, gradient_seconds, instan_loop

import instan

DATA = "data { int N; int K; int J; matrix[N, K] X; array[N] int g, n; vector[N] y; }"
GROUPED = """parameters { vector[K] b; vector[J] u; real<lower=0> tau, sigma; }
model { b ~ normal(0, 2); u ~ normal(0, tau); tau ~ exponential(1); sigma ~ exponential(1);"""
MODELS = {
    "logistic": "parameters { vector[K] b; } model { n ~ bernoulli_logit(X * b); }",
    "grouped logistic": GROUPED + " n ~ bernoulli_logit(X * b + u[g]); }",
    "grouped normal": GROUPED + " y ~ normal(X * b + u[g], sigma); }",
}


def simulate(rows, groups, columns=10):
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=(rows, columns)), rng.integers(0, groups, rows)
    mean = x @ np.linspace(-0.5, 0.5, columns) + rng.normal(size=groups)[g] / 2
    outcomes = {"n": mean > rng.logistic(size=rows), "y": rng.normal(mean)}
    return {"N": rows, "K": columns, "J": groups, "X": x, "g": g + 1, **outcomes}


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def uncached(code):
    return instan.Model(code=f"{code} // {os.urandom(8).hex()}")


def measure(name, rows, groups):
    model, data = instan.Model(code=DATA + MODELS[name]), simulate(rows, groups)
    model.bind(data)
    binding = seconds(lambda: model.bind(data))
    tracemalloc.start()
    posterior = model.bind(data)
    posterior.log_density_gradient(np.zeros(posterior.dimension))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    entry = posterior.bound.gradient
    gradient = gradient_seconds(
        instan_loop, Gradient(code=entry.code, env=entry.env), posterior.dimension
    )
    print(
        f"| {name} | {rows:,} | {groups:,} | {1e6 * gradient:,.0f} | {1e9 * gradient / rows:.1f} "
        f"| {peak / 1e6:,.0f} | {1e3 * binding:,.0f} |"
    )


def long_program(parts):
    """Ten lines for each of many regressions."""
    data = ["int N;", "int J;", "array[N] int g, n;", "vector[N] y;"]
    parameters, model = [], []
    for k in range(parts):
        parameters += [f"real a{k};", f"real b{k};", f"real<lower=0> s{k};", f"vector[J] u{k};"]
        likelihood = ("y ~ normal({}, 1);", "n ~ bernoulli_logit({});", "n ~ poisson_log({});")[
            k % 3
        ]
        model += [f"a{k} ~ normal(0, 5);", f"b{k} ~ student_t(3, 0, 2);", f"s{k} ~ gamma(2, 1);"]
        model += [
            f"u{k} ~ normal(0, s{k});",
            *likelihood.format(f"\na{k} + b{k} * y + u{k}[g]").split("\n"),
        ]
    return "\n".join(
        ["data {", *data, "}", "parameters {", *parameters, "}", "model {", *model, "}"]
    )


def chains_on_cores():
    posterior = instan.Model(code=DATA + MODELS["grouped logistic"]).bind(simulate(5000, 100))
    one, two = (
        min(
            seconds(lambda n=n: posterior.sample(seed=1, parallel_chains=n, show_progress=False))
            for _ in range(3)
        )
        for n in (1, 2)
    )
    print(
        f"Four chains take {one:.2f} s on one core and {two:.2f} s on two: {one / two:.2f} times."
    )


def chain_on_cores():
    posterior = instan.Model(code=DATA + MODELS["logistic"]).bind(simulate(10**6, 100))
    fits = []

    def run(threads):
        options = {"chains": 1, "seed": 1, "show_progress": False}
        return seconds(lambda: fits.append(posterior.sample(threads_per_chain=threads, **options)))

    one, two = np.min([(run(1), run(2)) for _ in range(3)], axis=0)  # the first run also compiles
    assert all(np.array_equal(fits[0].draws(), fit.draws()) for fit in fits)
    print(
        f"One chain on a million rows takes {one:.1f} s on one core and {two:.1f} s on two:"
        f" {one / two:.2f} times, with the same draws."
    )


def main():
    instan.Model(code=DATA + MODELS["grouped normal"]).sample(simulate(100, 10), seed=1)
    print("| model | rows | groups | µs per gradient | ns per row | peak MB | bind ms |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in MODELS:
        for rows, groups in ((10**4, 100), (10**5, 100), (10**6, 100), (10**6, 10**4)):
            if groups == 100 or "grouped" in name:
                measure(name, rows, groups)

    print()
    for code in map(long_program, (5, 50, 200)):
        took = seconds(lambda code=code: uncached(code).bind(simulate(100, 10)))
        print(f"A program of {len(code.splitlines())} lines compiles in {took:.2f} s.")

    chains_on_cores()
    chain_on_cores()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["INSTAN_CACHE"]:
        main()
