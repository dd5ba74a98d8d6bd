"""Stan CSV: one file for each chain, with the run's settings in comments."""

import itertools
import json
import math
import re
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jiter
import numpy as np

from instan.errors import DataError, warn
from instan.files.files import reading, replacing
from instan.files.layout import Layout, side_by_side

Array = np.ndarray

STAN_VERSION = {"major": "2", "minor": "39", "patch": "0"}  # whose language and formats these are
_WHOLE = ("treedepth__", "n_leapfrog__", "divergent__")
_ADAPTED = "# Adaptation terminated"


class Description(NamedTuple):
    """What CmdStan says of a run. Without an `inv_metric`, its sampler is "fixed_param"."""

    model: str
    seed: int
    num_samples: int
    num_warmup: int = 0
    save_warmup: bool = False
    thin: int = 1
    max_depth: int = 10
    step_size: float = 1.0
    inv_metric: Array | None = None


class Chain(NamedTuple):
    path: Path
    settings: dict[str, str]
    names: list[str]
    rows: Array  # after warm-up


def plain_name(model: str) -> str:
    return re.sub(r"\W", "_", model)


def column_names(layout: Layout) -> list[str]:
    """In `layout.stan_order()`. Stan writes m[2,1] as m.2.1, and a tuple's part t.1 as t:1."""
    labels = layout.labels(numbered=True)
    marks = str.maketrans({".": ":", "[": ".", ",": ".", "]": None})
    return [labels[i].translate(marks) for i in layout.stan_order()]


def write_chain(
    path: Path,
    number: int,
    run: Description,
    names: Sequence[str],
    rows: Array,
    sig_figs: int | None,
    whole: Iterable[bool],
) -> None:
    """Write a chain, warm-up first, and beside it the JSON files that CmdStanPy reads."""
    config = _config(path, number, run, sig_figs)
    exact = [name in _WHOLE or is_whole for name, is_whole in zip(names, whole, strict=True)]
    line = ",".join("%.17g" if each or not sig_figs else f"%.{sig_figs}g" for each in exact)
    early = math.ceil(run.num_warmup / run.thin) if run.save_warmup else 0
    lines = itertools.chain(
        (f"# stan_version_{part} = {value}" for part, value in STAN_VERSION.items()),
        [f"# model = {config['model_name']}"],
        _comments({key: config[key] for key in ("method", "id", "random", "output")}),
        [",".join(names)],
        (line % tuple(row.tolist()) for row in rows[:early]),
        _adaptation(run),
        (line % tuple(row.tolist()) for row in rows[early:]),
        # Readers count on these lines. Runs are not timed.
        ["# ", "#  Elapsed Time: 0 seconds (Warm-up)"],
        [f"#{' ' * 16}0 seconds (Sampling)", f"#{' ' * 16}0 seconds (Total)", "# "],
    )
    with replacing(path) as file:
        file.writelines(f"{each}\n".encode() for each in lines)
    beside = {"config": config}
    if run.inv_metric is not None:
        beside["metric"] = {
            "stepsize": run.step_size,
            "metric_type": "diag_e",
            "inv_metric": run.inv_metric.tolist(),
        }
    for kind, content in beside.items():
        with replacing(path.with_name(f"{path.stem}_{kind}.json")) as file:
            file.write(json.dumps(content, indent=2).encode())


def _config(path: Path, number: int, run: Description, sig_figs: int | None) -> dict[str, Any]:
    def choice(name: str, options: dict[str, Any]) -> dict[str, Any]:
        return {"value": name, name: options}

    hmc = {"engine": choice("nuts", {"max_depth": run.max_depth}), "metric": choice("diag_e", {})}
    sample = {
        key: getattr(run, key) for key in ("num_samples", "num_warmup", "save_warmup", "thin")
    }
    sample["algorithm"] = (
        choice("fixed_param", {}) if run.inv_metric is None else choice("hmc", hmc)
    )
    return {f"stan_{part}_version": value for part, value in STAN_VERSION.items()} | {
        "model_name": f"{plain_name(run.model)}_model",
        "method": choice("sample", sample | {"num_chains": 1}),
        "id": number,
        "random": {"seed": run.seed},
        "output": {"file": path.name, "sig_figs": sig_figs or 17},
    }


def _comments(config: Mapping[str, Any], indent: str = "# ") -> Iterator[str]:
    for key, value in config.items():
        if not isinstance(value, dict):
            yield f"{indent}{key} = {int(value) if isinstance(value, bool) else value}"
        else:
            yield f"{indent}{key} = {value['value']}" if "value" in value else f"{indent}{key}"
            yield from _comments({k: v for k, v in value.items() if k != "value"}, f"{indent}  ")


def _adaptation(run: Description) -> list[str]:
    if run.inv_metric is None:
        return []
    return [
        _ADAPTED,
        f"# Step size = {run.step_size!r}",
        "# Diagonal elements of inverse mass matrix:",
        f"# {', '.join(map(repr, run.inv_metric.tolist()))}",
    ]


def is_stan_csv(path: Path) -> bool:
    with reading(path, "Stan CSV"), path.open("rb") as file:
        return file.read(8).removeprefix(b"\xef\xbb\xbf").startswith((b"#", b"lp__"))


def read_chain(path: Path) -> Chain:
    with reading(path, "Stan CSV"):
        # A comment may hold a path in any encoding.
        *lines, unfinished = path.read_text("utf-8-sig", "replace").split("\n")
        head = list(itertools.takewhile(lambda line: line.startswith("#"), lines))
        pairs = re.findall(r"(?m)^#\s*(\w+) ?= ?(\S*)", "\n".join(head))
        settings = dict(reversed(pairs))
        if len(lines) == len(head):
            raise DataError(f"{path} holds no draws.")
        names, *body = lines[len(head) :]
        method = settings.get("method", "sample")
        if method not in ("sample", "generate_quantities", "laplace", "pathfinder", "variational"):
            raise DataError(f"{path} holds the output of {method}, and no draws.")
        adapted = _ADAPTED in body
        body = body[body.index(_ADAPTED) :] if adapted else body
        text = [line for line in body if line.strip() and not line.startswith("#")]
        if unfinished.strip() and not unfinished.startswith("#"):
            warn(f"Left out the last line of {path}, which its writer did not finish.")
        columns = [name.strip() for name in names.split(",")]
        text = text if adapted else text[_leading_rows(settings) :]
        rows = _numbers(text) if text else np.empty((0, len(columns)))
        if rows.shape[1] != len(columns):
            raise ValueError(f"it has {len(columns)} names, but {rows.shape[1]} columns.")
    return Chain(path, settings, columns, rows)


def _numbers(lines: list[str]) -> Array:
    """A line of finite numbers is JSON, which jiter parses four times as fast as NumPy does."""
    row = struct.Struct(f"{lines[0].count(',') + 1}d")
    try:
        packed = [row.pack(*jiter.from_json(f"[{line}]".encode())) for line in lines]
    except (ValueError, struct.error):  # nan or inf, or a fault for NumPy to describe
        return np.loadtxt(lines, delimiter=",", ndmin=2)
    return np.frombuffer(bytearray().join(packed)).reshape(len(lines), -1)


def _leading_rows(settings: Mapping[str, str]) -> int:
    """The rows before the draws, where no comment ends them: warm-up, or a variational mean."""
    if settings.get("save_warmup") in ("1", "true") and settings.get("algorithm") != "fixed_param":
        return math.ceil(int(settings["num_warmup"]) / int(settings.get("thin", 1)))
    return int(settings.get("method") == "variational")


def arrange(names: Sequence[str], where: Path) -> tuple[Layout, list[int]]:
    """The variables that a header names, and for each of their cells its column in the file.

    A file does not say which variables are parameters, so all count as such.
    """
    cells: dict[str, dict[tuple[int, ...], int]] = {}
    for column, name in enumerate(names):
        if not name.endswith("__"):
            stem = re.sub(r"\.\d+", "", name).replace(":", ".")
            index = tuple(int(i) - 1 for i in re.findall(r"\.(\d+)", name))
            cells.setdefault(stem, {})[index] = column
    variables, order = [], []
    for stem, places in cells.items():
        shape = [max(axis) + 1 for axis in zip(*places, strict=False)]
        if math.prod(shape) != len(places) or set(places) != set(np.ndindex(*shape)):
            raise DataError(f"{where} lacks some of the columns of {stem}.")
        variables.append((stem, "parameters", shape, float))
        order += [places[index] for index in sorted(places)]
    return Layout(side_by_side(variables)), order
