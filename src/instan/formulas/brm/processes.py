"""The term `gp`: a Gaussian process at each distinct point, or with `k` a basis for it."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from instan.errors import DataError
from instan.formulas.brm.bases.distances import diameter, distances
from instan.formulas.brm.bases.hilbert import HilbertBasis, input_scale
from instan.formulas.brm.draft import PROCESSES, Draft, Numbering
from instan.formulas.brm.frames import Frame, placed
from instan.formulas.brm.linear import Linear
from instan.formulas.brm.priors import Address, Slot
from instan.formulas.brm.syntax import Arguments, choice, label, renamed, unsupported
from instan.formulas.tree import Node

Array = np.ndarray

# The smoothness of each kernel, as a Matérn's.
_KERNELS = {"exp_quad": inf, "matern52": 2.5, "matern32": 1.5, "exponential": 0.5}
_JITTER = "1e-12"
_MOST_POINTS = _MOST_FUNCTIONS = 5000
_TAIL = 0.01  # of the default prior, on each side of the distances that the data can tell


class _Process(NamedTuple):
    """One process of a term. `weights` are 0 in the rows that belong to another."""

    name: str
    points: Callable[[Frame], Array]
    weights: Callable[[Frame], Array]
    kernel: str
    sd: str
    lengths: str
    is_isotropic: bool


def add_process(linear: Linear, node: Node) -> None:
    draft, place, frame = linear.draft, linear.place, linear.draft.frame
    given = Arguments(node, "...! by k cov iso gr cmc scale c")
    kernel, by = choice(given.get("cov"), list(_KERNELS), "a kernel"), given.get("by")
    if not given.flag("cmc", True):
        raise unsupported(given["cmc"], "`cmc = FALSE` in `gp`")
    is_isotropic = given.flag("iso", True) or len(given.rest) == 1
    if not is_isotropic and kernel != "exp_quad" and "k" not in given:
        raise unsupported(given["iso"], "exact Matérn processes with `iso = FALSE`", "Give `k`.")
    levels = frame.factor(by).levels if by and frame.value(by).is_categorical else ()

    def points(rows: Frame) -> Array:
        return np.column_stack([rows.numbers(x) for x in given.rest])

    def weights(level: int, rows: Frame) -> Array:
        if by and levels:
            return (rows.factor(by).values == level + 1).astype(float)
        return rows.numbers(by) if by else np.ones(rows.length)

    stem = "gp" + "".join(map(label, [*given.rest, *filter(None, [by])]))
    for level, coef in enumerate([stem + renamed(x) for x in levels] or [stem]):
        own = points(frame)[weights(level, frame) != 0 if levels else slice(None)]
        scale = placed(node, partial(input_scale, own, ", ".join(map(label, given.rest))))
        scale = scale if given.flag("scale", True) else 1.0
        axes = {coef: own}
        if not is_isotropic:
            axes = {coef + label(x): own[:, [k]] for k, x in enumerate(given.rest)}
        slots = [
            Slot(Address("lscale", place, name), _length_prior(node, x / scale), 0, is_own=True)
            for name, x in axes.items()
        ]
        sd = draft.scalar(place.named("sdgp", coef), linear.spread("sdgp", coef), PROCESSES)
        cells = [place.named("lscale", name) for name in axes]
        lengths = draft.vector(place.named("lscales", coef), slots, PROCESSES, cells)
        name, weigh = place.named("", coef), partial(weights, level)
        process = _Process(name, points, weigh, kernel, sd, lengths, is_isotropic)
        if "k" in given:
            linear.terms.append(_approximate(draft, process, _basis(frame, node, given, own)))
        else:
            linear.terms.append(_exact(draft, process, node, scale, bool(by)))


def _basis(frame: Frame, node: Node, given: Arguments, points: Array) -> HilbertBasis:
    k, c = frame.count(given, "k", 1), frame.constants(given["c"]) if "c" in given else 1.25
    if k ** points.shape[1] > _MOST_FUNCTIONS:
        raise given["k"].fault(f"This gives more than {_MOST_FUNCTIONS:,} basis functions.")
    options = given.flag("scale", True), given.flag("gr", True), ", ".join(map(label, given.rest))
    return placed(node, lambda: HilbertBasis.fit(points, k, c, *options))


def _approximate(draft: Draft, process: _Process, basis: HilbertBasis) -> str:
    """Each function's weight has the root of the kernel's spectral density for its scale."""

    def columns(rows: Frame) -> Array:
        return basis.evaluate(process.points(rows)) * process.weights(rows)[:, None]

    (count, dimensions), lengths = basis.frequencies.shape, process.lengths
    squares = basis.frequencies**2
    squares = squares.sum(axis=1, keepdims=True) if process.is_isotropic else squares
    type = f"matrix[{count}, {squares.shape[1]}]"
    squares = draft.constant(f"spectrum_{process.name}", type, squares, "squared frequencies")
    x, z = draft.rows(f"X_{process.name}", columns), draft.standard(f"zgp_{process.name}", count)
    volume = f"{lengths}[1]^{dimensions}" if process.is_isotropic else f"prod({lengths})"
    reach, nu = f"{squares} * square({lengths})", _KERNELS[process.kernel]
    if nu == inf:
        constant, decay = (2 * math.pi) ** (dimensions / 2), f"exp(-0.25 * ({reach}))"
    else:
        power = nu + dimensions / 2
        constant = (4 * math.pi) ** (dimensions / 2) * math.gamma(power) / math.gamma(nu)
        constant, decay = constant * (2 * nu) ** nu, f"({2 * nu:g} + {reach}) .^ {-power / 2:g}"
    weights = draft.name(f"weights_{process.name}")
    value = f"{process.sd} * sqrt({constant!r} * {volume})\n    * {decay} .* {z}"
    draft.preparations.append(f"vector[{count}] {weights} = {value};")
    return f"{x}[n] * {weights}"


def _exact(draft: Draft, process: _Process, node: Node, scale: float, has_by: bool) -> str:
    """New points follow the fitted ones, so the Cholesky factor conditions them on those."""

    def places(rows: Frame) -> dict[tuple[float, ...], int]:
        fitted = places(rows.fitted) if rows.is_new else {}
        own = process.points(rows)[process.weights(rows) != 0]
        known = dict.fromkeys([*fitted, *map(tuple, own.tolist())])
        if len(known) > _MOST_POINTS:
            message = f"{node.quoted} has {len(known):,} distinct points. Approximate it, with `k`."
            raise node.fault(message, DataError)
        return {point: k for k, point in enumerate(known, 1)}

    def index(rows: Frame) -> Array:
        known = places(rows)
        return np.array([known.get(tuple(x), 1) for x in process.points(rows).tolist()])

    name, lengths = process.name, process.lengths
    size = draft.input(f"N_{name}", "int<lower=1>", lambda x: len(places(x)), "distinct points")
    type = f"array[{size}] vector[{process.points(draft.frame).shape[1]}]"
    x = draft.input(f"X_{name}", type, lambda rows: np.array(list(places(rows))) / scale)
    picks = draft.rows(f"J_{name}", index, "each row's point", f"<lower=1, upper={size}>")
    z, values = draft.standard(f"zgp_{name}", size), draft.name(f"f_{name}")
    draft.processes.append(z)
    draft.numberings[size] = Numbering(tuple(node.names), (picks,), [size, x], is_process=True)
    lengths = f"{lengths}[1]" if process.is_isotropic else f"to_array_1d({lengths})"
    kernel = draft.name(f"K_{name}")
    draft.preparations += [
        f"matrix[{size}, {size}] {kernel} = gp_{process.kernel}_cov({x}, 1.0, {lengths});",
        f"for (j in 1:{size}) {kernel}[j, j] += {_JITTER};",
        f"vector[{size}] {values} = cholesky_decompose({kernel}) * ({process.sd} * {z});",
    ]
    weight = f"{draft.rows(f'C_{name}', process.weights)}[n] * " if has_by else ""
    return f"{weight}{values}[{picks}[n]]"


def _length_prior(node: Node, points: Array) -> str:
    """An inverse gamma that seldom goes below the least distance, or above the greatest."""
    points = np.unique(points, axis=0)
    if len(points) < 2:
        raise node.fault(f"Each input of {node.quoted} needs two distinct values.", DataError)
    high = diameter(points)
    low = np.diff(points[:, 0]).min() if points.shape[1] == 1 else high
    for block in distances(points, points) if points.shape[1] > 1 else ():
        if (low := min(low, block[block > 0].min())) < _TAIL * high:
            break
    ratio = min(max(low / high, _TAIL), 0.8)
    shape = _root(
        lambda a: _gamma_quantile(a, _TAIL) / _gamma_quantile(a, 1 - _TAIL) - ratio, 1, 500
    )
    return f"inv_gamma({shape:.7g}, {high * _gamma_quantile(shape, _TAIL):.7g})"


def _gamma_quantile(shape: float, share: float) -> float:
    """By the series of the incomplete gamma function, since SciPy is slow to load."""
    steps = shape + np.arange(1, 60 + 20 * shape**0.5)

    def excess(x: float) -> float:
        first = math.exp(shape * math.log(x) - x - math.lgamma(shape + 1))
        return first * (1 + float(np.cumprod(x / steps).sum())) - share

    return _root(excess, 1e-3, shape + 4 * shape**0.5 + 4)


def _root(rising: Callable[[float], float], low: float, high: float) -> float:
    for _ in range(32):
        middle = (low * high) ** 0.5
        low, high = (middle, high) if rising(middle) < 0 else (low, middle)
    return (low * high) ** 0.5
