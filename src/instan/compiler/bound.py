"""Compiled code together with its data."""

import contextlib
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from instan.compiler.backend import Code, Failure, Workspace, native
from instan.compiler.backend.code import interruptibly
from instan.compiler.backend.workspace import ALIGNMENT, MAX_CELLS
from instan.compiler.density import HALF_LINE, INTERVAL, JOINT, SIMPLEX, UNBOUNDED
from instan.compiler.ir.subset import Array, Floats, Ints, Random
from instan.compiler.rows import Job, Stream, fill_rows
from instan.errors import MISSING, DataError, InstanError, SamplingError
from instan.files.layout import side_by_side

_BOUNDS = {"": UNBOUNDED, "offset_multiplier": UNBOUNDED, "lower_upper": INTERVAL}
_BOUNDS |= {"lower": HALF_LINE, "upper": HALF_LINE, "simplex": SIMPLEX}


# For each parameter, the fields of `passes.latent.degrees.Candidate`.
Candidates = tuple[tuple[int, bool, bool], ...]
_LINEAR = ("", "offset_multiplier", "sum_to_zero_vector", "sum_to_zero_matrix")
_FEW = 4  # bounded values, which are then taken for scales
_OBSERVATIONS_EACH = 5  # with more for each of a vector's cells, their scale makes no funnel


class Compiled(NamedTuple):
    library: Any
    notes: dict[str, Any]


class Entry(NamedTuple):
    code: Code
    env: int  # the address of the table that its set-up has filled
    owner: object  # keeps that alive


class Sites(NamedTuple):
    evaluate: Entry
    pull_back: Entry


class Latent(NamedTuple):
    members: Array
    trace: Entry
    features: Entry
    pull_back: Entry
    slopes: Entry


class Prior(NamedTuple):
    entry: Entry
    count: int  # type: ignore[assignment]


class Outline(NamedTuple):
    """What the search for modes asks of a program's terms."""

    priors: int  # the top-level ones that can be evaluated
    is_mixture: bool


# How each compiled function is called.
def _setup(table: int, inputs: int, listed: int, random: Random) -> None: ...
def _two_arrays(table: int, given: Floats, result: Floats) -> float: ...  # type: ignore[empty-body]
def _three_arrays(table: int, q: Floats, given: Floats, result: Floats) -> float: ...  # type: ignore[empty-body]


class Prepared:
    """One library, after its set-up has run on the data."""

    def __init__(
        self, compiled: Compiled, inputs: Ints, arrays: object, seed: int, quiet: bool
    ) -> None:
        self.library, self.notes = compiled
        self.arrays, self.workspace = arrays, Workspace((lambda text: None) if quiet else None)
        self.table = np.zeros(self.notes["table"] + 1, np.int64)
        self.listed = np.zeros(self.notes["list"] + 1, np.int64)
        addresses = [array.ctypes.data for array in (self.table, inputs, self.listed)]
        setup, stream = Code(self.library, "setup", _setup), Stream(seed)
        stream.start(chain=-1, draw=0)
        interruptibly(self.workspace, setup, *addresses, stream.random)

    def entry(self, name: str, prototype: Any = _two_arrays) -> Entry:
        return Entry(Code(self.library, name, prototype), self.table.ctypes.data, self)

    def fill(
        self, name: str, points: Array, rows: Array, seed: int, **job: int
    ) -> dict[int, Failure]:
        """Call an entry on each point and its row, and say which were rejected and why.

        The keywords are fields of `Job`. By default the points are one chain.
        """
        points, stream, workspace = padded(points), Stream(seed), Workspace()
        job = {"draws": len(points), "table": self.table.ctypes.data} | job
        calls = Job(function=self.library[name], **job)
        failures: dict[int, Failure] = {}

        def run(workspace: Workspace) -> None:
            while calls.done < len(points) and not workspace.stop:
                code(workspace, calls, stream, points, rows)
                if failure := workspace.failure():
                    if failure.fatal:
                        raise SamplingError(str(failure))
                    failures[calls.done - 1] = failure

        code = native(fill_rows)
        interruptibly(workspace, run)
        return failures


class Bound:
    """A density for the algorithms, and the maps between its points and the program's variables."""

    def __init__(
        self,
        compile: Callable[[str], Compiled],
        compile_latent: Callable[[Candidates], Compiled],
        inputs: Sequence[Any],
        arrays: Mapping[str, Array],
        seed: int,
        outline: Callable[[], Outline],
    ) -> None:
        self._compile, self._seed, self._outline = compile, seed, outline
        self._compile_latent = compile_latent
        self._absent = [x.name for x in inputs if x.name not in arrays]
        if any(x.rank == 0 and x.name in self._absent for x in inputs):
            raise self._missing()
        self._inputs, self._arrays = _laid_out(inputs, arrays)
        copies = zip(inputs, self._arrays, strict=True)
        self.data = {x.name: copy for x, copy in copies if x.name in arrays}

        main = self._main = self.prepare("sampling", quiet=False)
        self.gradient = main.entry("gradient")
        self.gradient_cost = float(main.listed.view(float)[main.notes["cost"]])
        self.sites = None
        if "sites" in main.notes["entries"]:
            self.sites = Sites(main.entry("sites"), main.entry("pull_back", _three_arrays))
        self._describe(main.notes["variables"], main.listed.tolist())

    def _missing(self) -> DataError:
        return DataError("\n".join(f"{name} {MISSING}." for name in self._absent))

    def prepare(self, purpose: str, quiet: bool = True) -> Prepared:
        """Run a purpose's set-up. Only the first prints, since each repeats transformed data."""
        prepared = Prepared(self._compile(purpose), self._inputs, self._arrays, self._seed, quiet)
        if failure := prepared.workspace.failure():
            raise self._missing() if failure.message.endswith(MISSING) else DataError(str(failure))
        return prepared

    def _describe(self, facts: list[dict[str, Any]], listed: list[int]) -> None:
        self.variables = side_by_side(
            (f["name"], f["block"], [listed[k] for k in f["shape"]], int if f["int"] else float)
            for f in facts
        )
        self.width = sum(variable.size for variable in self.variables)
        if self.width > MAX_CELLS:
            largest = max(self.variables, key=lambda variable: variable.size)
            raise DataError(
                f"{largest.name} has {largest.size} elements, and the limit is {MAX_CELLS}."
            )
        # For each parameter, the start, extents and strides of its free values.
        frees = [[[listed[k] for k in part] for part in f["free"]] for f in facts if "free" in f]
        self.dimension = sum(math.prod(shape) for _, shape, _ in frees)
        self.owners = np.zeros(self.dimension, np.int64)
        for owner, ((start,), extents, strides) in enumerate(frees):
            if math.prod(extents):
                steps = [8 * stride for stride in strides]
                np.ndarray(extents, np.int64, self.owners, 8 * start, steps).fill(owner)
        kinds = [_BOUNDS.get(f["constraint"], JOINT) for f in facts]
        self.bounds = np.array(kinds, np.int64)[self.owners]

    @functools.cached_property
    def gradient_without_jacobian(self) -> Entry:
        return self.prepare("optimising").entry("gradient")

    @functools.cached_property
    def priors(self) -> Prepared:
        return self.prepare("priors")

    @functools.cached_property
    def prior(self) -> Prior | None:
        """The top-level priors, if there are any that can be told from the rest of the model."""
        with contextlib.suppress(InstanError):
            if count := self._outline().priors:
                return Prior(self.priors.entry("part"), count)
        return None

    @functools.cached_property
    def latent(self) -> Latent | None:
        """The latent coordinates and their entries, if hyperparameters scale any."""
        candidates = self._candidates()
        sizes = np.bincount(self.owners, minlength=len(candidates))
        if len(sizes) < 2 or all(sizes[k] < 2 for k, x in enumerate(candidates) if x[0] >= 0):
            return None
        compiled = self._compile_latent(candidates)
        if len(members := np.flatnonzero(np.isin(self.owners, compiled.notes["latent"]))) < 2:
            return None
        prepared = Prepared(compiled, self._inputs, self._arrays, self._seed, quiet=True)
        trace, pull_back, slopes = (
            prepared.entry(name, _three_arrays) for name in ("trace", "pull_back", "slopes")
        )
        return Latent(members, trace, prepared.entry("features"), pull_back, slopes)

    def _candidates(self) -> Candidates:
        """Of two parameters, the larger is the likelier to be latent, or else the unbounded."""
        constraints = [f["constraint"] for f in self._main.notes["variables"] if "free" in f]
        sizes = np.bincount(self.owners, minlength=len(constraints)).tolist()
        bounded = [constraint not in _LINEAR for constraint in constraints]
        order = sorted(range(len(sizes)), key=lambda k: (sizes[k], not bounded[k], k))
        ranks = np.argsort(order).tolist()
        for k, constraint in enumerate(constraints):
            if bounded[k] and (constraint not in ("lower", "upper") or sizes[k] <= _FEW):
                ranks[k] = -1
        rows = max((max(each.shape, default=1) for each in self.data.values()), default=0)
        many = [size > _FEW and _OBSERVATIONS_EACH * size >= rows for size in sizes]
        return tuple(zip(ranks, bounded, many, strict=True))

    @property
    def is_mixture(self) -> bool:
        return self._outline().is_mixture

    @functools.cached_property
    def _inits(self) -> Prepared:
        return self.prepare("inits")

    def unconstrain(self, values: Mapping[str, Array]) -> Array:
        """The point at which parameters have the given values, with NaN for the others."""
        flat = np.full(sum(x.size for x in self.variables if x.block == "parameters"), np.nan)
        for x in self.variables:
            if x.block == "parameters" and x.name in values and x.size:
                if (given := values[x.name].shape) != x.shape:
                    why = f"has shape {given}, but must have {x.shape}"
                    raise DataError(f"The value of {x.name} {why}.")
                flat[x.offset : x.offset + x.size] = values[x.name].ravel()
        [q], failures = self.unconstrain_rows(flat[None])
        if failures:
            raise DataError(str(failures[0]))
        return q

    def unconstrain_rows(self, rows: Array) -> tuple[Array, list[Failure]]:
        """A point for each row of parameter values. One outside the support gives only NaN."""
        q = padded(np.full((len(rows), self.dimension), np.nan))
        failures = self._inits.fill("unconstrain", rows, q, seed=0)
        q[list(failures)] = np.nan
        return q, list(failures.values())

    def outputs(
        self, points: Array, seed: int, chain: int, first_draw: int = 0
    ) -> tuple[Array, list[Failure]]:
        """Every variable at each point, and why it has NaN where a block was rejected.

        The points are those of one chain or, along a leading axis, of that and the next chains.
        """
        *_, draws, _ = shape = points.shape
        count = math.prod(shape[:-1])
        rows = np.empty(count * self.width + 1)[:-1].reshape(count, self.width)
        job = {"draws": draws, "first_chain": chain, "first_draw": first_draw, "clears": 1}
        flat = points.reshape(count, self.dimension)
        failures = self._main.fill("outputs", flat, rows, seed, **job)
        return rows.reshape(*shape[:-1], self.width), list(failures.values())


def prepare_on(
    compiled: Compiled, inputs: Sequence[Any], sets: Sequence[Mapping[str, Array]], seed: int
) -> Prepared:
    """Code that takes a program's inputs several times over, once from each set of arrays."""
    words, copies = zip(*(_laid_out(inputs, arrays) for arrays in sets), strict=True)
    table = np.concatenate([*(each[:-1] for each in words), [0]])
    prepared = Prepared(compiled, table, copies, seed, quiet=True)
    if failure := prepared.workspace.failure():
        raise DataError(str(failure))
    return prepared


def _laid_out(inputs: Sequence[Any], arrays: Mapping[str, Array]) -> tuple[Array, list[Array]]:
    """The address and extents of each input, and the copies that they describe."""
    # Copies, since the caller may change the originals.
    copies = [padded(arrays.get(x.name, np.zeros(0))) for x in inputs]
    words: list[int] = []
    for x, copy in zip(inputs, copies, strict=True):
        words += [copy.ctypes.data, *(copy.shape if x.name in arrays else [-1] * x.rank)]
        copy.flags.writeable = False
    return np.array([*words, 0], np.int64), copies


def padded(array: Array) -> Array:
    """An aligned copy, with the spare cell that compiled code may read past the end."""
    cells = np.zeros(array.size + ALIGNMENT // 8 + 1, array.dtype)
    start = -cells.ctypes.data % ALIGNMENT // 8
    copy = np.ndarray(array.shape, array.dtype, cells, 8 * start)
    copy[...] = array
    return copy
