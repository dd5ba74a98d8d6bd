"""Saved fits. docs/saving.md describes the file, and every later instan must open it."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import json
import os
import zipfile
from collections.abc import Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from instan.compiler.backend import Failure
from instan.compiler.binding.labelling import Labels
from instan.errors import DataError, InstanError, warn
from instan.files.archive import INDEX, read_archive, write_archive
from instan.files.files import PathLike, reading, replacing
from instan.files.layout import AxisLabels, CellNames, Layout, side_by_side, span_of
from instan.files.release import __version__
from instan.inference import COLUMNS, Adaptation, Modes, Run, Settings
from instan.inference.state import STATE_VERSION
from instan.results.draws import Draws
from instan.results.method import Method
from instan.results.problem import Problem
from instan.results.source import Source
from instan.runs.chains import Chains, columns, make_settings, method_for
from instan.runs.storage.recorded import from_csv, recorded

Array = np.ndarray
Tree = dict[str, Any]

FORMAT, VERSION = "instan fit", 2
_DIALECTS = {"ulam": "formula", "brm": "regression"}  # the key of the record of each
_CHECKED = 4  # draws whose density shows whether a program is still the same


class Kinds(NamedTuple):
    """The classes that a restored program and its data are to have."""

    source: type[Source] = Source
    problem: type[Problem] = Problem


PLAIN = Kinds()


def load(path: PathLike | Sequence[PathLike], kinds: Kinds = PLAIN) -> Draws:
    """The fit that `save` wrote, or the draws in Stan CSV files: a list, a folder or a pattern."""
    if not isinstance(path, str | os.PathLike) or not _is_archive(path):
        return from_csv(path)
    with reading(path, "a saved fit"), open(path, "rb") as file:
        return restore(read_tree(file, path), path, kinds)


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


def to_bytes(draws: Draws) -> bytes:
    write_archive(file := io.BytesIO(), describe(draws))
    return file.getvalue()


def from_bytes(content: bytes, kinds: Kinds) -> Draws:
    return restore(read_archive(io.BytesIO(content)), "This fit", kinds)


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


def describe(draws: Draws) -> Tree:
    with draws.lock:
        method, variables, values = draws.method, draws.layout.variables, draws.values
        if isinstance(method, Chains):
            tree = describe_run(method.posterior, method.settings, method.run)
            tree["sampler"]["version"] = method.state_version or STATE_VERSION
            tree["min_ess"] = method.min_ess
        else:
            tree = _describe_other(draws)
        return tree | {
            "blocks": {each.name: each.block for each in variables},
            "draws": {
                each.name: values[:, :, span_of(each)].reshape(*values.shape[:2], *each.shape)
                for each in variables
            },
            "hidden": list(method.hidden),
            "failures": [{"message": each.message, "line": each.line} for each in draws.failures],
        }


def describe_run(posterior: Problem, settings: Settings, run: Run) -> Tree:
    """All but the variables, which follow from this. Version 1 holds it, so older readers can."""
    return _heading(1) | {
        **_describe_problem(posterior),
        "settings": {"algorithm": "nuts", **_fields(settings)},
        "adaptation": _fields(run.adaptation) | {"modes": run.adaptation.modes._asdict()},
        "warmup": _phase(run.warmup_draws, run.warmup_stats, run.warmup_gradients),
        "sampling": _phase(run.draws, run.stats, run.sampling_gradients),
        "sampler": {"version": STATE_VERSION, "state": run.state},
    }


def _describe_other(draws: Draws) -> Tree:
    method, shape = draws.method, draws.values.shape[:2]
    tree = _heading(2) | {"shape": shape, "max_treedepth": method.max_treedepth}
    if not method.posterior:
        model = {"code": None, "labels": _axis_labels(draws.layout.axis_labels)}
        model |= _cell_names(draws.layout.cell_names)
        return tree | {"model": model, "statistics": method.statistics}
    return tree | {
        **_describe_problem(method.posterior),
        "statistics": method.statistics,
        "method": {"name": method.name, "record": method.record()},
        "log_densities": _log_densities(method.posterior, method.points[:1])[0],
    }


def _heading(version: int) -> Tree:
    return {"format": FORMAT, "version": version, "written_by": __version__}


def _describe_problem(posterior: Problem) -> Tree:
    return {
        "model": describe_model(posterior.model),
        "data": posterior.data,
        "data_seed": posterior.seed,
        "labels": posterior.data_labels and posterior.data_labels._asdict(),
    }


def describe_model(model: Source) -> Tree:
    """Each dialect has a key of its own, so a reader that lacks one still has the program."""
    tree = {
        "name": model.name,
        "code": model.program.written.code,
        "labels": _axis_labels(model.axis_labels),
        "formula": None,
        **_cell_names(model.cell_names),
    }
    if model.formulas:
        tree[_DIALECTS[model.formulas.dialect]] = model.formulas.record()
    return tree


def _cell_names(names: CellNames) -> Tree:
    return {"cell_names": {name: list(cells) for name, cells in names.items()}} if names else {}


def _axis_labels(labels: AxisLabels) -> Tree:
    return {
        name: [None if axis is None else list(map(str, axis)) for axis in axes]
        for name, axes in labels.items()
    }


def _fields(record: Any) -> Tree:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def _phase(points: Array, stats: Array, gradients: int) -> Tree:
    return {"unconstrained": points, "statistics": columns(stats), "gradients": gradients}


def _log_densities(posterior: Problem, points: Array) -> Array:
    """At the first draws of each chain."""
    first = points[:, :_CHECKED]
    return np.array([[posterior.log_density_gradient(q)[0] for q in chain] for chain in first])


# Reading


def restore(tree: Tree, where: PathLike, kinds: Kinds) -> Draws:
    """A fit or, if its program no longer runs as it did, the draws alone."""
    if "draws" not in tree:  # a checkpoint
        return _restore_fit(tree, kinds, None)
    alone = _restore_draws(tree)
    if tree["model"]["code"] is None:
        return alone
    try:
        return _restore_fit(tree, kinds, alone)
    except InstanError as error:
        warn(
            f"{where} can be summarised, but not extended or used to predict, since its program"
            f" does not run as it did in instan {tree['written_by']}: {error}"
        )
        return alone


def _restore_draws(tree: Tree) -> Draws:
    """What needs no program."""
    if tree["version"] == 1:
        statistics, depth = tree["sampling"]["statistics"], tree["settings"]["max_treedepth"]
        shape = statistics["lp__"].shape
    else:
        statistics, depth, shape = tree["statistics"], tree["max_treedepth"], tree["shape"]
    placed = side_by_side(
        (name, tree["blocks"][name], x.shape[2:], float) for name, x in tree["draws"].items()
    )
    labels = _labels(tree) or Labels({}, {}, {})
    along = tree["model"]["labels"] | labels.of_axes(placed)
    layout = Layout(placed, along, labels.dims.copy, tree["model"].get("cell_names"))
    values = np.empty((*shape, layout.width))
    for each in layout.variables:
        values[:, :, span_of(each)] = tree["draws"].pop(each.name).reshape(*shape, each.size)
    return recorded(layout, values, statistics, depth)


def _labels(tree: Tree) -> Labels | None:
    saved = tree.get("labels")
    return Labels(**saved) if saved else None


def restore_model(tree: Tree, kind: type[Source]) -> Source:
    if tree.get("regression"):
        from instan.formulas.brm.translation import Regression

        return kind.of(Regression.restored(tree["regression"]))
    if tree["formula"] is None:
        return kind.again(tree["code"], tree["name"], tree["labels"], tree.get("cell_names"))
    from instan.formulas.ulam.translation import Formulas

    return kind.of(Formulas.restored(tree["formula"]))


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


def _restore_fit(tree: Tree, kinds: Kinds, saved: Draws | None) -> Draws:
    try:
        return _with_program(tree, kinds, saved)
    except InstanError as error:
        if not any(map(tree["model"].get, _DIALECTS.values())):
            raise
        tree["model"] |= dict.fromkeys(_DIALECTS.values())
        draws = _with_program(tree, kinds, saved)
        warn(f"The fit's Stan program stands in for its formula, which has changed: {error}")
        return draws


def _with_program(tree: Tree, kinds: Kinds, saved: Draws | None) -> Draws:
    """The draws with their posterior, if that is still the one that they came from."""
    model, seed = restore_model(tree["model"], kinds.source), tree["data_seed"]
    if model.program.written.code == tree["model"]["code"]:
        posterior = kinds.problem(model, tree["data"], seed, _labels(tree))
    else:  # a formula that is now written out in another way, and that holds its own data
        posterior = kinds.problem(model, None, seed)
    if saved is None:
        chains, length, _ = tree["sampling"]["unconstrained"].shape
        posterior = posterior.for_draws(chains * length)
        return posterior.draws_by(_restore_chains(tree, posterior))
    posterior = posterior.storing({each.name for each in saved.layout.variables})
    now, then = ([(x.name, x.shape) for x in each.layout.variables] for each in (posterior, saved))
    if now != then:
        raise DataError("It has other variables.")
    if tree["version"] == 1:
        method: Method = _restore_chains(tree, posterior)
        densities = method.statistics["lp__"][:, :_CHECKED]
    else:
        method = _restore_method(tree["method"], posterior)
        densities = tree["log_densities"][None]
    _require_same(posterior, method, saved, densities)
    method.hidden = tuple(tree.get("hidden", ()))
    failures = [Failure(x["message"], x["line"], False) for x in tree["failures"]]
    return Draws(posterior.layout, method, (saved.values, failures))


def _restore_chains(tree: Tree, posterior: Problem) -> Chains:
    given, run = tree["settings"], restore_run(tree)
    settings = make_settings(
        given["algorithm"], given.get("leapfrog_steps"), **_known(Settings, given)
    )
    shapes = {points.shape[::2] for points in (run.draws, run.warmup_draws)}
    if shapes != {(settings.chains, posterior.dimension)}:
        raise DataError("It has another number of parameters.")
    chains = method_for(posterior, settings)(posterior, settings, run)
    chains.min_ess = tree.get("min_ess")
    if tree["sampler"]["version"] != STATE_VERSION:
        chains.state_version = tree["sampler"]["version"]
    return chains


def _restore_method(tree: Tree, posterior: Problem) -> Method:
    from instan.runs.approximate.approximations import Laplace, Pathfinder, Variational
    from instan.runs.approximate.quadratic import Quadratic
    from instan.runs.prior import Prior

    kinds = {x.name: x for x in (Method, Prior, Laplace, Pathfinder, Variational, Quadratic)}
    if tree["name"] not in kinds:
        raise DataError(f"Its method, {tree['name']}, is not known here.")
    return kinds[tree["name"]].restored(posterior, tree["record"])


def _require_same(posterior: Problem, method: Method, saved: Draws, densities: Array) -> None:
    q, first = method.points, np.s_[:1, :1, : saved.layout.parameter_width]
    if q.shape != (*saved.values.shape[:2], posterior.dimension):
        raise DataError("It has other variables.")
    found = posterior.outputs(q[:1, :1], method.seed)[0]
    if not np.allclose(found[first], saved.values[first], equal_nan=True):
        raise DataError("Its parameters are transformed in another way.")
    # Which constants are dropped may change, so only differences count.
    finite = np.isfinite(densities)
    if not posterior.dimension or not finite.any():
        return
    shifts = _log_densities(posterior, q[: len(densities)])[finite] - densities[finite]
    # Rounding goes by each chain's own size, or one that is stuck far out would excuse the rest.
    sizes = np.abs(densities).max(axis=1, initial=0, where=finite)[finite.nonzero()[0]]
    tolerance = 1e-3 + 1e-8 * sizes
    if not np.isfinite(shifts).all() or (abs(shifts - shifts[sizes.argmin()]) >= tolerance).any():
        raise DataError("It has another density.")
