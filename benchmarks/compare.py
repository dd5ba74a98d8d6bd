"""Measure instan beside stanli and nutpie on a folder of cases.

A case is a folder that holds model.stan and data.json. The measures:

gradient  CPU time of one log density and gradient.
ess       The least bulk or tail ESS of any parameter, per CPU second: 4 chains of 1,000 draws at
          default settings, the median over seeds. Reading and binding the data and warm-up count;
          compiling does not. A run of instan that is not clean scores 0. A peer whose chains
          would together pass the time limit is scored on one chain; if that passes it too, as if
          it had ended there with 1,000 effective draws. instan has the limit for each chain.
cold      Wall time from a fresh process, with no cached model, to a printed summary.
"""

import argparse
import compileall
import json
import multiprocessing
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from engines import ENGINES

import instan
from instan.statistics.convergence import summarize

MEASURES = ("gradient", "ess", "cold")
CHAINS, DRAWS = 4, 1000
WORST_R_HAT = 1.015
# A peer setting this far behind the best after one seed gets no more.
HOPELESS = 3
PROCESSES = multiprocessing.get_context("forkserver")
AS_STARTED = dict(os.environ)
# Fills the cache with all that does not depend on the model, as any earlier fit would have.
FIRST_FIT = "from instan.cli.commands import main; main(['demo'])"


def work(connection, case, name, task):
    """In a process of its own, time a run of the sampler, or with no task a gradient."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    warnings.simplefilter("ignore")
    try:
        kind, *setting = ENGINES[name]
        engine = kind(case, *setting)
        result = run(engine, *task) if task else {"seconds": engine.gradient_seconds()}
    except Exception as error:
        result = {"error": f"{type(error).__name__}: {error}"}
    connection.send(result)


def run(engine, seed, chains, limit):
    # This timer counts CPU time, and its signal ends the process even inside native code.
    signal.setitimer(signal.ITIMER_PROF, limit + 5)
    engine.warm(seed)
    signal.setitimer(signal.ITIMER_PROF, limit)
    start = time.process_time()
    read = engine.sample(seed, chains)
    seconds = time.process_time() - start
    signal.setitimer(signal.ITIMER_PROF, 0)
    result = read()
    found = summarize(result.pop("draws"), ())
    moving = ~found.constant
    if not moving.any():
        raise RuntimeError("the chains never moved")
    ess = float(np.nan_to_num(found.ess[moving]).min())
    r_hat = float(np.nan_to_num(found.r_hat[moving], nan=np.inf).max())
    unclean = bool(result["divergent"] or result.get("flagged") or r_hat > WORST_R_HAT)
    figures = {"seconds": seconds, "chains": chains, "ess": ess, "r_hat": r_hat, "unclean": unclean}
    return {"rate": ess / seconds, **figures, **result}


def measure(case, name, *task):
    """The task is a seed, a number of chains and a limit."""
    ours, theirs = PROCESSES.Pipe(duplex=False)
    process = PROCESSES.Process(target=work, args=(theirs, case, name, task), daemon=True)
    process.start()
    theirs.close()
    try:
        patience = 60 + 10 * (task[-1] if task else 0)
        result = ours.recv() if ours.poll(patience) else {"error": "no answer"}
    except EOFError:
        process.join()
        result = {"error": f"ended with code {process.exitcode}"}
        if process.exitcode == -signal.SIGPROF:
            result = {"rate": DRAWS * task[1] / task[2], "past_limit": True}
    process.kill()
    return result


def gradients(case, names, options):
    return {name: measure(case, name) for name in names if "-" not in name}


def own_run(case, seed, limit):
    found = measure(case, "instan", seed, CHAINS, CHAINS * limit)
    return found | {"rate": 0} if found.get("past_limit") or found.get("unclean") else found


def peer_run(case, name, seed, limit):
    one = measure(case, name, seed, 1, limit)
    if one.get("past_limit") or CHAINS * one.get("seconds", 0) > limit:
        return one
    whole = measure(case, name, seed, CHAINS, 2 * limit)
    return whole if "seconds" in whole else one


def sampling(case, names, options):
    def once(name, seed):
        if name == "instan":
            return own_run(case, seed, options.limit)
        return peer_run(case, name, seed, options.limit)

    runs = {name: [once(name, 1)] for name in names}
    best = max((runs[name][0].get("rate", 0) for name in names if name != "instan"), default=0)
    for name, done in runs.items():
        hopeless = name != "instan" and done[0].get("rate", 0) * HOPELESS < best
        for seed in range(2, options.seeds + 1):
            if hopeless or done[-1].get("chains") != CHAINS:
                break
            done.append(once(name, seed))
    return {name: over_seeds(done) for name, done in runs.items()}


def over_seeds(runs):
    rates = [each["rate"] for each in runs if "rate" in each]
    if not rates:
        return runs[0]
    marks = {mark: any(each.get(mark) for each in runs) for mark in ("past_limit", "unclean")}
    return {"rate": statistics.median(rates), **marks, "runs": runs}


def cold_starts(case, names, options):
    results = {}
    for name in (name for name in names if "-" not in name):
        script = ENGINES[name][0].script(str(case / "model.stan"), str(case / "data.json"))
        with tempfile.TemporaryDirectory() as folder:
            cache = shutil.copytree(options.primed, Path(folder, "cache"))
            results[name] = wall_time(script, cache, options.limit)
    return results


def wall_time(script, cache, limit):
    environment = {**AS_STARTED, "INSTAN_CACHE": str(cache)}
    command, start = [sys.executable, "-c", script], time.perf_counter()
    try:
        subprocess.run(command, env=environment, timeout=limit, capture_output=True, check=True)
    except subprocess.TimeoutExpired:
        return {"seconds": limit, "past_limit": True}
    except subprocess.CalledProcessError as error:
        return {"error": error.stderr.decode(errors="replace").strip().split("\n")[-1]}
    return {"seconds": time.perf_counter() - start}


# For each measure: its function, its title, and the key and unit of the figure shown.
TABLES = {
    "gradient": (gradients, "Microseconds per gradient", "seconds", 1e6),
    "ess": (sampling, "Effective samples per CPU second", "rate", 1),
    "cold": (cold_starts, "Seconds from a fresh process to a summary", "seconds", 1),
}


def figure(value):
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def gain(row, key):
    """How many times better instan is than the best peer, if both have a figure."""
    ours = row.get("instan", {}).get(key, 0)
    peers = [each[key] for name, each in row.items() if name != "instan" and each.get(key, 0) > 0]
    if ours <= 0 or not peers:
        return None
    return ours / max(peers) if key == "rate" else min(peers) / ours


def print_row(first, cells):
    print(f"| {first:<14} |" + "".join(f" {cell:>15} |" for cell in cells), flush=True)


def details(row):
    """instan's ESS, milliseconds in all and in binding, and gradients, for the first seed."""
    first = row["instan"].get("runs", [{}])[0]
    if "seconds" not in first:
        return ["-"] * 4
    count = first["warmup_gradients"] + first["sampling_gradients"]
    return map(
        figure, (first["ess"], 1e3 * first["seconds"], 1e3 * first["binding_seconds"], count)
    )


def print_table(measure_name, cases, options):
    """Measure each case, printing its row as soon as it is known."""
    function, title, key, unit = TABLES[measure_name]
    names = [name for name in options.engines if measure_name == "ess" or "-" not in name]
    detailed = measure_name == "ess" and names == ["instan"]
    extra = ["ESS", "ms", "binding ms", "gradients"] if detailed else ["gain"]
    print(f"\n{title}\n")
    print_row("case", names + extra)
    print_row("---", ["--:"] * len(names + extra))
    rows, gains = {}, []
    # Wall times need the machine to themselves.
    with ThreadPoolExecutor(1 if measure_name == "cold" else options.workers) as pool:
        results = pool.map(lambda case: function(case, names, options), cases)
        for case, row in zip(cases, results, strict=True):
            rows[case.name], ratio = row, gain(row, key)
            gains += [ratio] if ratio else []
            cells = [
                figure(each[key] * unit)
                + " *" * each.get("past_limit", 0)
                + " !" * each.get("unclean", 0)
                if key in each
                else "failed"
                for each in row.values()
            ]
            last = details(row) if detailed else [figure(ratio) if ratio else "-"]
            print_row(case.name, [*cells, *last])
    if missed := [case for case, row in rows.items() if not row.get("instan", {key: 1}).get(key)]:
        print(f"\ninstan has no figure that counts for: {', '.join(missed)}.")
    if gains:
        mean = figure(statistics.geometric_mean(gains))
        print(f"\nGain on the best peer over {len(gains)} of {len(cases)} cases:", end=" ")
        print(f"geometric mean {mean}, least {figure(min(gains))}.")
    elif detailed and (rates := [r for row in rows.values() if (r := row["instan"].get(key))]):
        print(f"\nGeometric mean of {len(rates)}: {figure(statistics.geometric_mean(rates))}.")
    for case, row in rows.items():
        for name, each in row.items():
            if "error" in each:
                print(f"{case}, {name}: {each['error'][:300]}")
    return rows


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("folder", type=Path, help="a folder of cases")
    add("--cases", nargs="+", metavar="NAME", help="default: all in the folder")
    add("--measures", nargs="+", choices=MEASURES, default=MEASURES)
    add("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    add("--seeds", type=int, default=3, help="default: 3")
    add("--limit", type=float, default=60, help="seconds for one run (default: 60)")
    add("--workers", type=int, default=1, help="cases measured at once (default: 1)")
    add("--json", type=Path, metavar="FILE", help="also write every run's figures here")
    options = parser.parse_args()
    found = {path.parent.name: path.parent for path in sorted(options.folder.glob("*/model.stan"))}
    if not found or set(options.cases or ()) - set(found):
        parser.error(f"{options.folder} holds these cases: {', '.join(found) or 'none'}")
    return options, [found[name] for name in options.cases or found]


def main():
    options, cases = parse_options()
    # After a fork OpenBLAS would start its threads anew, and their spinning would count as work.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Each worker is forked with the packages loaded, which saves seconds a run.
    packages = {name.split("-")[0] for name in options.engines} - {"instan"}
    PROCESSES.set_forkserver_preload(
        ["__main__", "instan.compiler.program", "instan.api.posterior", *packages]
    )
    results = {}
    with tempfile.TemporaryDirectory() as options.primed:
        if "cold" in options.measures and "instan" in options.engines:
            # pip byte-compiles what it installs, but not an editable checkout.
            compileall.compile_dir(Path(instan.__file__).parent, quiet=2)
            first = results["first_run"] = wall_time(FIRST_FIT, options.primed, 120)
            took = first.get("error") or f"{figure(first['seconds'])} s"
            print(f"instan demo with an empty cache: {took}")
        for name in options.measures:
            results[name] = print_table(name, cases, options)
            if options.json:
                options.json.write_text(json.dumps(results, indent=1))
    print(f"\n* passed the time limit\n! divergences, or R-hat above {WORST_R_HAT}")


if __name__ == "__main__":
    main()
