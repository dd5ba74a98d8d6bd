"""Discrete parameters summed out, against the same sums by hand and against JAGS.

    python benchmarks/discrete.py speed [--jags PATH] [--stanc PATH] [NAME ...]
    python benchmarks/discrete.py growth [NAME ...]

Times are CPU seconds, without compiling. instan runs its defaults, and JAGS 4 chains of 1,000 draws
after 1,000 of burn-in, with its glm module. ESS is the least bulk ESS of the continuous parameters.
"""

import argparse
import resource
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from discrete_models import MODELS, Classic, jags_data

import instan

SEEDS = (1, 2, 3, 4, 5)


def least_ess(cells: np.ndarray) -> float:
    """Of draws of shape (chains, draws, cells)."""
    return min(float(instan.ess_bulk(cells[:, :, k], chain_axis=0)) for k in range(cells.shape[2]))


def sampled(posterior, seed: int) -> tuple[float, np.ndarray]:
    start = time.process_time()
    fit = posterior.sample(seed=seed, show_progress=False)
    values = fit.values[:, :, : fit.layout.parameter_width]
    return time.process_time() - start, values


def _dump(values: dict) -> str:
    lines = []
    for name, value in values.items():
        array = np.asarray(value, float)
        cells = ", ".join(f"{x:.17g}" for x in array.ravel("F")).replace("nan", "NA")
        shape = ", ".join(map(str, array.shape))
        text = f"structure(c({cells}), .Dim = c({shape}))" if array.ndim > 1 else f"c({cells})"
        lines.append(f'"{name}" <- {text}\n')
    return "".join(lines)


def in_jags(jags: str, model: Classic, data: dict, seed: int) -> tuple[float, np.ndarray]:
    """The time of a run less that of one which only compiles, and its draws."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model").write_text(f"model {{ {model.jags} }}")
        (folder / "data").write_text(_dump(jags_data(data)))
        script = ["load glm", 'model in "model"', 'data in "data"', "compile, nchains(4)"]
        for chain in range(1, 5):
            start = _dump(model.start(data) | {".RNG.seed": 4 * seed + chain})
            (folder / f"start{chain}").write_text(
                f'{start}".RNG.name" <- "base::Mersenne-Twister"\n'
            )
            script.append(f'parameters in "start{chain}", chain({chain})')
        run = ["update 1000", *(f"monitor {x}" for x in model.monitors), "update 1000", "coda *"]
        seconds = []
        for steps in ([], run):
            (folder / "script").write_text("\n".join([*script, "initialize", *steps, "exit\n"]))
            before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
            subprocess.run([jags, "script"], cwd=folder, check=True, capture_output=True)
            seconds.append(resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before)
        chains = [np.loadtxt(folder / f"CODAchain{k}.txt")[:, 1] for k in range(1, 5)]
    return seconds[1] - seconds[0], np.reshape(chains, (4, -1, 1000)).swapaxes(1, 2)


def check_with_stanc(stanc: str, model: instan.Model) -> None:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "summed.stan")).write_text(model.stancode())
        subprocess.run([stanc, path], check=True, capture_output=True)


def speed(names: list[str], jags: str | None, stanc: str | None) -> None:
    print("| Model | Gradient error | Time / by hand | With draws | ESS/s | JAGS | Ratio | Shift |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    ratios = []
    for name in names:
        model = MODELS[name]
        data = model.simulate(np.random.default_rng(1), model.rows)
        said, hand = (instan.Model(code=model.code(x)).bind(data) for x in (False, True))
        if stanc:
            check_with_stanc(stanc, said.model)
        point = np.random.default_rng(2).normal(size=said.dimension)
        error = np.abs(said.log_density_gradient(point)[1] - hand.log_density_gradient(point)[1])
        # The sum by hand gives no discrete draws, so ours is timed both without them and with.
        bare = instan.Model(code=said.model.stancode().partition("generated quantities")[0])
        times = []
        for posterior in (hand, bare.bind(data), said):
            runs = [sampled(posterior, seed) for seed in (0, *SEEDS)][1:]
            times.append(np.median([seconds for seconds, _ in runs]))
        ours = np.median([least_ess(cells) / seconds for seconds, cells in runs])
        row = (
            f"| {name} | {error.max():.0e} | {times[1] / times[0]:.2f} | {times[2] / times[0]:.2f}"
        )
        row += f" | {ours:,.0f}"
        if jags:
            seconds, cells = in_jags(jags, model, data, SEEDS[0])
            ratios.append(ours / (least_ess(cells) / seconds))
            # The largest difference of a posterior mean, in sds. JAGS lists cells in its own order.
            own = runs[0][1]
            order = np.argsort(own.mean((0, 1)))
            shift = (np.sort(cells.mean((0, 1))) - own.mean((0, 1))[order]) / own.std((0, 1))[order]
            row += f" | {ours / ratios[-1]:,.0f} | {ratios[-1]:.0f} | {np.abs(shift).max():.2f}"
        print(f"{row} |", flush=True)
    if ratios:
        print(f"Geometric mean {np.exp(np.log(ratios).mean()):.0f}, least {min(ratios):.1f}")


def growth(names: list[str]) -> None:
    sizes = (10**4, 10**5, 10**6)
    print(f"| Nanoseconds of a gradient for each row | {' | '.join(f'{n:,}' for n in sizes)} |")
    print("|---|--:|--:|--:|")
    for name in names:
        model, costs = instan.Model(code=MODELS[name].code()), []
        for rows in sizes:
            posterior = model.bind(MODELS[name].simulate(np.random.default_rng(1), rows))
            times = []
            for _ in range(4):
                start = time.process_time()
                lp, _ = posterior.log_density_gradient(np.zeros(posterior.dimension))
                times.append(time.process_time() - start)
            assert np.isfinite(lp)
            costs.append(f"{1e9 * min(times) / rows:,.1f}")
        print(f"| {name} | {' | '.join(costs)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["speed", "growth"])
    parser.add_argument("words", nargs="*", help="of the models' names")
    parser.add_argument("--jags")
    parser.add_argument("--stanc")
    options = parser.parse_intermixed_args()
    chosen = [name for name in MODELS if any(word in name for word in options.words or [""])]
    warnings.simplefilter("ignore", instan.InstanWarning)
    if options.measure == "speed":
        speed(chosen, options.jags, options.stanc)
    else:
        growth(chosen)
