"""Saved fits. docs/saving.md describes the file, and every later instan must open it."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import json
import os
import zipfile
from collections.abc import Sequence
from typing import IO, TYPE_CHECKING, Any

import numpy as np

import instan
from instan.api.model import Model
from instan.api.posterior import Posterior, fit_class, make_settings
from instan.compiler.backend import Failure
from instan.compiler.binding.labelling import Labels
from instan.errors import DataError, InstanError, warn
from instan.files.archive import INDEX, read_archive, write_archive
from instan.files.files import PathLike, reading, replacing
from instan.files.layout import Layout, side_by_side, span_of
from instan.inference import COLUMNS, Adaptation, Modes, Run, Settings
from instan.inference.state import STATE_VERSION
from instan.runs.storage.recorded import Recorded, from_csv

if TYPE_CHECKING:
    from instan.api.fit import Fit
    from instan.results.draws import Draws

Array = np.ndarray
Tree = dict[str, Any]

FORMAT, VERSION = "instan fit", 1


def load(path: PathLike | Sequence[PathLike]) -> Any:
    """The fit that `save` wrote, or the draws in Stan CSV files: a list, a folder or a pattern."""
    if not isinstance(path, str | os.PathLike) or not _is_archive(path):
        return from_csv(path)
    with reading(path, "a saved fit"), open(path, "rb") as file:
        return restore(read_tree(file, path), path)


def _is_archive(path: PathLike) -> bool:
    if not os.path.isfile(path):
        return False
    with reading(path, "a saved fit"), open(path, "rb") as file:
        return file.read(2) == b"PK"


def check_replaceable(path: PathLike) -> None:
    """A fit may take the place of another, or of an empty file, but of nothing else."""
    if not os.path.isfile(path) or not os.path.getsize(path):
        return
    with (
        contextlib.suppress(zipfile.BadZipFile, KeyError, ValueError, TypeError, OSError),
        zipfile.ZipFile(path) as archive,
    ):
        if json.loads(archive.read(INDEX))["format"] == FORMAT:
            return
    raise InstanError(
        f"{path} exists and is not a saved fit, so it is left as it is. Name another file, or"
        " delete that one."
    )


def save(tree: Tree, path: PathLike) -> None:
    check_replaceable(path)
    with replacing(path) as file:
        write_archive(file, tree)


def to_bytes(fit: Fit) -> bytes:
    write_archive(file := io.BytesIO(), describe(fit))
    return file.getvalue()


def from_bytes(content: bytes) -> Draws:
    return restore(read_archive(io.BytesIO(content)), "This fit")


def read_tree(file: IO[bytes], path: PathLike) -> Tree:
    try:
        tree = read_archive(file)
    except (zipfile.BadZipFile, KeyError) as error:
        raise DataError(f"{path} is damaged, or is not a saved fit: {error.args[0]}.") from None
    if tree.get("format") != FORMAT:
        raise DataError(f"{path} is not a saved fit.")
    if tree["version"] > VERSION:
        raise DataError(
            f"{path} has version {tree['version']} of the format, and this instan reads up to"
            f" {VERSION}. Use instan {tree['written_by']} or later."
        )
    return tree


def alike(a: Any, b: Any) -> bool:
    """Whether two parts of a saved fit hold the same values, NaNs included."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(alike(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(alike, a, b))
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.array_equal(a, b, equal_nan=True)
    return bool(np.array_equal(a, b))


# Writing


def describe(fit: Fit) -> Tree:
    variables = fit.layout.variables
    tree = describe_run(fit.posterior, fit.settings, fit.run)
    tree["sampler"]["version"] = fit.state_version or STATE_VERSION
    return tree | {
        "blocks": {each.name: each.block for each in variables},
        "draws": {
            each.name: fit.values[:, :, span_of(each)].reshape(*fit.values.shape[:2], *each.shape)
            for each in variables
        },
        "min_ess": fit._min_ess,
        "hidden": list(fit._hidden),
        "failures": [{"message": each.message, "line": each.line} for each in fit.failures],
    }


def describe_run(posterior: Posterior, settings: Settings, run: Run) -> Tree:
    """All but the variables, which follow from this."""
    return {
        "format": FORMAT,
        "version": VERSION,
        "written_by": instan.__version__,
        "model": describe_model(posterior.model),
        "data": posterior.data,
        "data_seed": posterior.seed,
        "labels": posterior.data_labels and posterior.data_labels._asdict(),
        "settings": {"algorithm": "nuts", **_fields(settings)},
        "adaptation": _fields(run.adaptation) | {"modes": run.adaptation.modes._asdict()},
        "warmup": _phase(run.warmup_draws, run.warmup_stats, run.warmup_gradients),
        "sampling": _phase(run.draws, run.stats, run.sampling_gradients),
        "sampler": {"version": STATE_VERSION, "state": run.state},
    }


def describe_model(model: Model) -> Tree:
    labels = {
        name: [None if axis is None else list(map(str, axis)) for axis in axes]
        for name, axes in model.axis_labels.items()
    }
    code = model.program.tree.code
    return {"name": model.name, "code": code, "labels": labels, "formula": model.record()}


def _fields(record: Any) -> Tree:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def _phase(points: Array, stats: Array, gradients: int) -> Tree:
    statistics = {name: stats[:, :, i] for i, name in enumerate(COLUMNS)}
    return {"unconstrained": points, "statistics": statistics, "gradients": gradients}


# Reading


def restore(tree: Tree, where: PathLike) -> Draws:
    """A fit or, if its program no longer runs as it did, the draws alone."""
    if "draws" not in tree:  # a checkpoint
        return _restore_fit(tree, None, None)
    placed = side_by_side(
        (name, tree["blocks"][name], x.shape[2:], float) for name, x in tree["draws"].items()
    )
    labels = _labels(tree) or Labels({}, {}, {})
    layout = Layout(placed, tree["model"]["labels"] | labels.of_axes(placed), labels.dims.copy)
    statistics = tree["sampling"]["statistics"]
    values = np.empty((*statistics["lp__"].shape, layout.width))
    for each in layout.variables:
        cells = tree["draws"].pop(each.name).reshape(*values.shape[:2], each.size)
        values[:, :, span_of(each)] = cells
    try:
        return _restore_fit(tree, layout, values)
    except InstanError as error:
        warn(
            f"{where} can be summarised, but not extended or used to predict, since its program"
            f" does not run as it did in instan {tree['written_by']}: {error}"
        )
        return Recorded(layout, values, statistics, tree["settings"]["max_treedepth"])


def _labels(tree: Tree) -> Labels | None:
    saved = tree.get("labels")
    return Labels(**saved) if saved else None


def restore_model(tree: Tree) -> Model:
    if tree["formula"] is None:
        return Model.again(tree["code"], tree["name"], tree["labels"])
    from instan.rethinking import restore as restore_formula

    return restore_formula(tree["formula"])


def restore_run(tree: Tree) -> Run:
    warmup, sampling, chosen = tree["warmup"], tree["sampling"], tree["adaptation"]
    modes = {name: x for name, x in chosen.get("modes", {}).items() if name in Modes._fields}
    return Run(
        draws=sampling["unconstrained"].astype(float, copy=False),
        stats=np.dstack([sampling["statistics"][name] for name in COLUMNS]),
        warmup_draws=warmup["unconstrained"].astype(float, copy=False),
        warmup_stats=np.dstack([warmup["statistics"][name] for name in COLUMNS]),
        adaptation=Adaptation(**_known(Adaptation, chosen | {"modes": Modes(**modes)})),
        warmup_gradients=warmup["gradients"],
        sampling_gradients=sampling["gradients"],
        state=tree["sampler"]["state"],
    )


def _known(kind: Any, fields: Tree) -> Tree:
    return {x.name: fields[x.name] for x in dataclasses.fields(kind) if x.name in fields}


def _restore_fit(tree: Tree, layout: Layout | None, values: Array | None) -> Fit:
    given = tree["settings"]
    settings = make_settings(
        given["algorithm"], given.get("leapfrog_steps"), **_known(Settings, given)
    )
    run, outputs = restore_run(tree), None
    try:
        posterior = _bind(tree, run, layout, values)
    except InstanError as error:
        if tree["model"]["formula"] is None:
            raise
        tree["model"]["formula"] = None
        posterior = _bind(tree, run, layout, values)
        message = f"The fit's Stan program stands in for its formula, which has changed: {error}"
        warn(message)
    if values is not None:
        outputs = values, [Failure(x["message"], x["line"], False) for x in tree["failures"]]
    fit = fit_class(posterior, settings)(posterior, settings, run, outputs)
    fit._min_ess = tree.get("min_ess")
    fit._hidden = tuple(tree.get("hidden", ()))
    if tree["sampler"]["version"] != STATE_VERSION:
        fit.state_version = tree["sampler"]["version"]
    return fit


def _bind(tree: Tree, run: Run, layout: Layout | None, values: Array | None) -> Posterior:
    """The posterior of a saved run, if it is still the one that the draws came from."""
    model, seed, q = restore_model(tree["model"]), tree["data_seed"], run.draws
    if model.program.tree.code == tree["model"]["code"]:
        posterior = Posterior(model, tree["data"], seed, _labels(tree))
    else:  # a formula that is now written out in another way, and that holds its own data
        posterior = model.bind(seed=seed)
    shapes = {points.shape[::2] for points in (q, run.warmup_draws)}
    if shapes != {(tree["settings"]["chains"], posterior.dimension)}:
        raise DataError("It has another number of parameters.")
    if layout is None or values is None:
        return posterior.for_draws(q.shape[0] * q.shape[1])
    posterior = posterior.storing({each.name for each in layout.variables})
    now, then = ([(x.name, x.shape) for x in each.variables] for each in (posterior.layout, layout))
    if now != then or q.shape[:2] != values.shape[:2]:
        raise DataError("It has other variables.")
    first = np.s_[:1, :1, : layout.parameter_width]
    found = posterior.outputs(q[:1, :1], tree["settings"]["seed"])[0]
    if not np.allclose(found[first], values[first], equal_nan=True):
        raise DataError("Its parameters are transformed in another way.")
    # Which constants are dropped may change, so only differences count.
    lp = run.stats[0, :4, COLUMNS.index("lp__")]
    shifts = np.array([posterior.log_density_gradient(point)[0] for point in q[0, :4]]) - lp
    if posterior.dimension and lp.size and not np.ptp(shifts) < 1e-3 + 1e-8 * np.abs(lp).max():
        raise DataError("It has another density.")
    return posterior
