"""Everyday tasks on a small and a large input, each beside a peer that does the same job.

Times are CPU seconds, child processes included: the least of up to five calls, or of up to fifty
quick ones. The first call is left out, so both sides have their imports and compiled code. The
model is a logistic regression on 100 or 20,000 rows. What each side includes:

formula     Text and data to 4 x 1,000 draws; the peer gets the Stan program, with its glm. Only
            2,000 rows for the large input.
quap        Formulas and data to the mode and its covariance. R's rethinking times itself, in a
            process that has it loaded.
link, sim   1,000 draws by all rows (5,000 if large). Against rethinking, both start from a quap
            and draw its parameters. Against NumPy, which has the formula written out by hand, both
            start from the draws of a fit.
generated quantities, optimize, pathfinder
            A compiled model and data in memory to results in memory. CmdStan's side includes
            CmdStanPy's files. stanli is given the program as it has translated it before.
PSIS        instan computes the log likelihood (1,000 draws); ArviZ is given it.
read JSON   A file to a model that is ready to run, for a program that only declares the data.
read CSV    A file to a frame. instan also finds the separator and checks the rows.
save, load  4,000 draws of 10 or 500 variables. instan's file also holds the program and sampler,
            and is flushed to disk. ArviZ's tree is ready, and goes uncompressed to Zarr.
Stan CSV    The same draws with all their digits. pandas writes only the numbers.
plots       Draws to a PNG at 100 dpi, of 3 or 10 variables, each in its package's own layout.
CLI         Processes from a JSON file to a printed summary and verdict, with the model compiled
            before: `instan sample`, or four chains, `stansummary` and `diagnose`. Rows as for
            formula. instan is byte-compiled first, as pip leaves it.
cold        The same with compilation, once, in wall seconds, for each folder given by --cases.
            instan's cache holds only what `instan demo` left there.
"""

import argparse
import collections
import compileall
import json
import logging
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import arviz_plots
import arviz_stats
import cmdstanpy
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import stanli
import xarray

import instan

CODE = """\
data { int N, K, M; matrix[N, K] X; array[N] int y; }
parameters { real a; vector[K] b; }
model { a ~ normal(0, 2); b ~ normal(0, 1); y ~ bernoulli_logit_glm(X, a, b); }
generated quantities { array[M] int again = bernoulli_logit_rng(a + X[:M] * b); }
"""
FORMULA = "y ~ dbern(p), logit(p) <- a + b * u + c * v, a ~ dnorm(0, 2), c(b, c) ~ dnorm(0, 1)"
NORMALS = "data { int K; } parameters { vector[K] x; } model { x ~ std_normal(); }"
DECLARED = CODE.splitlines()[0] + " parameters { real a; } model { a ~ std_normal(); }"
# R's clock counts milliseconds, so quick calls are timed in batches.
IN_R = """
suppressMessages(library(rethinking))
d <- read.csv("frame.csv")
f <- alist({formula})
m <- quap(f, d)
cpu <- function(count) sum(system.time(for (i in 1:count) {job})[1:2]) / count
first <- cpu(1)
cat(if (first > 1) first else min(replicate(3, cpu(ceiling(0.05 / max(first, 0.001))))))
"""
INSTAN = [sys.executable, "-m", "instan"]
rng = np.random.default_rng(1)
Peers = collections.namedtuple("Peers", ["stan", "rscript"])


def cpu():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def once(job, clock=cpu):
    start = clock()
    job()
    return clock() - start


def seconds(job):
    if (first := once(job)) > 3:  # where imports hardly count
        return first
    times = [once(job)]
    while len(times) < 5 and sum(times) < 1.5 or len(times) < 50 and sum(times) < 0.1:
        times.append(once(job))
    return min(times)


def row(task, size, ours, peer=None, theirs=None, timer=seconds):
    """`theirs` is the peer's job, or the seconds that it took."""
    a, b = timer(ours), peer and (timer(theirs) if callable(theirs) else theirs)
    rest = f"{peer} | {b:.3g} | {b / a:.2f}" if peer else "none | |"
    print(f"| {task} | {size} | {a:.3g} | {rest} |", flush=True)


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, **options)


def regression(rows):
    """The same data for the program and for the formula."""
    x = rng.normal(size=(rows, 2))
    y = rng.binomial(1, 1 / (1 + np.exp(-0.3 - x @ [1, -0.5])))
    return {"N": rows, "K": 2, "M": 0, "X": x, "y": y}, {"u": x[:, 0], "v": x[:, 1], "y": y}


def in_r(rscript, job, frame):
    """The peer's name and its seconds, if there is an R to run."""
    if not rscript:
        return ()
    pd.DataFrame(frame).to_csv("frame.csv", index=False)
    Path("job.R").write_text(IN_R.format(formula=FORMULA, job=job))
    return "rethinking", float(run(rscript, "job.R").stdout.split()[-1])


def in_stanli(code):
    """A function from data to a model, which need not read the program again."""
    translated = stanli.stan_to_mir(code, fast_math=True)
    return lambda data: stanli.Model(mir=translated, data=data, fast_math=True)


def write_json(data):
    (path := Path("data.json")).write_text(json.dumps(data, default=np.ndarray.tolist))
    return path


def formulas(large, peers):
    data, frame = regression(n := 2000 if large else 100)
    row(
        "formula",
        f"{n:,} rows",
        lambda: instan.ulam(FORMULA, frame, chains=4, iter=2000, seed=1),
        "stanli",
        lambda: stanli.Model(stan_code=CODE, data=data, fast_math=True).sample(refresh=0),
    )
    _, many = regression(n := 20_000 if large else 100)
    theirs = in_r(peers.rscript, "vcov(quap(f, d))", many)
    row("quap", f"{n:,} rows", lambda: instan.quap(FORMULA, many, seed=1).vcov, *theirs)
    _, frame = regression(n := 5000 if large else 100)
    mode = instan.quap(FORMULA, frame, seed=1)
    for task in ("link", "sim") if peers.rscript else ():
        row(task, f"{n:,} rows", getattr(mode, task), *in_r(peers.rscript, f"{task}(m)", frame))
    fit = instan.ulam(FORMULA, frame, chains=2, iter=1000, seed=1)
    a, b, c = (fit[name][:1000, None] for name in "abc")

    def link():
        return 1 / (1 + np.exp(-(a + b * frame["u"] + c * frame["v"])))

    def sim():
        return (rng.random((1000, n)) < link()).astype(int)

    row("link", f"{n:,} rows", lambda: instan.link(fit), "NumPy", link)
    row("sim", f"{n:,} rows", lambda: instan.sim(fit), "NumPy", sim)
    tree = fit.to_arviz()
    row("PSIS", f"{n:,} rows", lambda: instan.PSIS(fit), "ArviZ", lambda: arviz_stats.loo(tree))


def algorithms(large, peers):
    data, _ = regression(n := 20_000 if large else 100)
    model, size, stan, bind = instan.Model(code=CODE), f"{n:,} rows", peers.stan, in_stanli(CODE)
    row(
        "optimize",
        size,
        lambda: model.optimize(data, jacobian=True, seed=1),
        "stanli",
        lambda: bind(data).optimize(),
    )
    peer = stan and "CmdStan"
    for task in ("optimize", "pathfinder")[not stan :]:
        ours, theirs = (
            lambda m=m, task=task: getattr(m, task)(data, seed=1).stan_variable("b")
            for m in (model, stan)
        )
        row(task, size, ours, peer, theirs)
    data, _ = regression(n := 1000 if large else 10)

    def generate(m):
        fit = m.sample(data, seed=1, show_progress=False)
        return lambda: m.generate_quantities(data | {"M": n}, fit, seed=1).stan_variable("again")

    ours, theirs = generate(model), stan and generate(stan)
    row("generated quantities", f"4,000 x {n:,}", ours, peer, theirs)


def files(large, peers):
    path = write_json(regression(n := 100_000 if large else 100)[0])
    model, bind = instan.Model(code=DECLARED), in_stanli(DECLARED)
    row("read JSON", f"{n:,} rows", lambda: model.bind(path), "stanli", lambda: bind(path))

    n = 500_000 if large else 100
    frame = pd.DataFrame(regression(n)[1]).assign(group=rng.choice(["north", "south"], n))
    frame.to_csv("table.csv", index=False)
    ours, theirs = lambda: instan.read_table("table.csv"), lambda: pd.read_csv("table.csv")
    row("read CSV", f"{n:,} rows", ours, "pandas", theirs)

    fit = instan.Model(code=NORMALS).sample({"K": (k := 500 if large else 10)}, seed=1)
    size, tree, draws = f"4,000 x {k}", fit.to_arviz(log_likelihood=False), fit.draws_pd()
    plain = {"/posterior": {"x": {"compressors": None}}}
    ours, theirs = lambda: fit.save("fit"), lambda: tree.to_zarr("tree", mode="w", encoding=plain)
    row("save", size, ours, "ArviZ, Zarr", theirs)
    ours, theirs = (
        lambda: instan.load("fit")["x"],
        lambda: xarray.load_datatree("tree", engine="zarr"),
    )
    row("load", size, ours, "ArviZ, Zarr", theirs)
    row("write Stan CSV", size, fit.save_csvfiles, "pandas", lambda: draws.to_csv("draws.csv"))
    fit.save_csvfiles(folder := f"chains{k}")
    ours, theirs = (
        lambda m=m: m.from_output_files(folder).stan_variable("x") for m in (instan, cmdstanpy)
    )
    row("read Stan CSV", size, ours, "CmdStanPy", theirs)


def plots(large, peers):
    fit = instan.Model(code=NORMALS).sample({"K": (k := 10 if large else 3)}, seed=1)
    tree = fit.to_arviz(log_likelihood=False)

    def draw(figure):
        figure.savefig("plot.png", dpi=100)
        plt.close("all")

    for task, ours, theirs in (
        ("trace plot", lambda: instan.traceplot(fit, warmup=False), arviz_plots.plot_trace),
        (
            "forest plot",
            lambda: instan.forestplot(fit),
            lambda x: arviz_plots.plot_forest(x, combined=True),
        ),
    ):
        row(task, f"4,000 x {k}", lambda f=ours: draw(f()), "ArviZ", lambda f=theirs: draw(f(tree)))


def cmdstan_summary(executable, data):
    paths = [f"chain{i}.csv" for i in range(4)]
    chains = [
        subprocess.Popen(
            [executable, "sample", f"id={i}", "data", f"file={data}", "output", f"file={path}"],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        for i, path in enumerate(paths, 1)
    ]
    if {chain.wait() for chain in chains} != {0}:
        raise RuntimeError(f"{executable} failed.")
    for tool in ("stansummary", "diagnose"):
        run(Path(cmdstanpy.cmdstan_path(), "bin", tool), *paths)


def cli(large, peers):
    path = write_json(regression(n := 2000 if large else 100)[0])
    Path("model.stan").write_text(CODE)
    row(
        "CLI",
        f"{n:,} rows",
        lambda: run(*INSTAN, "sample", "model.stan", "--data", path),
        peers.stan and "CmdStan",
        lambda: cmdstan_summary(peers.stan.exe_file, path),
    )


def cold(case):
    program, data = shutil.copy(case / "model.stan", f"{case.name}.stan"), case / "data.json"
    environment = os.environ | {"INSTAN_CACHE": f"cache-{case.name}"}
    run(*INSTAN, "demo", env=environment)
    row(
        "cold, wall",
        case.name,
        lambda: run(*INSTAN, "sample", program, "--data", data, env=environment),
        "CmdStan",
        lambda: cmdstan_summary(cmdstanpy.CmdStanModel(program).exe_file, data),
        timer=lambda job: once(job, time.perf_counter),
    )


def main():
    groups = {group.__name__: group for group in (formulas, algorithms, files, plots, cli)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, path = parser.add_argument, lambda text: Path(text).resolve()
    add("--only", nargs="*", choices=groups, default=groups, help="groups of tasks")
    add("--cmdstan", type=path, help="CmdStan's folder; without it, its rows have no peer")
    add("--build", type=path, help="a folder that keeps CmdStan's executable between runs")
    add("--rscript", type=path, help="an Rscript that has the package rethinking")
    add("--cases", type=path, nargs="+", default=[], help="folders with model.stan and data.json")
    options, stan = parser.parse_args(), None
    if options.cases and not options.cmdstan:
        parser.error("--cases needs --cmdstan")
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    plt.switch_backend("agg")
    compileall.compile_dir(instan.__path__[0], quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        if options.cmdstan:
            cmdstanpy.set_cmdstan_path(str(options.cmdstan))
            program = Path(options.build or scratch, "logistic.stan")
            if not program.exists() or program.read_text() != CODE:
                program.parent.mkdir(parents=True, exist_ok=True)
                program.write_text(CODE)
            stan = cmdstanpy.CmdStanModel(program)
        print("| Task | Size | instan, s | Peer | Peer, s | Peer / instan |")
        print("|---|---|--:|---|--:|--:|")
        for name in options.only:
            for large in (False, True):
                groups[name](large, Peers(stan, options.rscript))
        for case in options.cases:
            cold(case)


if __name__ == "__main__":
    main()
