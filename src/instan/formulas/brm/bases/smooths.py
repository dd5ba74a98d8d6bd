"""mgcv's `s` and `t2`, written as a mixed model in the way that brms fits them.

A smooth becomes a matrix whose coefficients are free, and for each penalty a matrix whose
coefficients are independent normals with one standard deviation. The priors of those standard
deviations rest on the scale of the columns, so that scale is mgcv's.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from instan.errors import DataError
from instan.formulas.brm.bases.margins import (
    Column,
    Columns,
    Factor,
    Margin,
    row_products,
    triangular,
)
from instan.formulas.brm.bases.splines import Knots, null_space


class Matrices(NamedTuple):
    """A smooth's columns at some rows: brms's `Xs`, and its `Zs` for each penalty."""

    free: np.ndarray
    penalised: list[np.ndarray]


@dataclass(frozen=True)
class Smooth:
    """Linear maps from the products of some margins' columns to the matrices of a mixed model."""

    margins: tuple[Margin, ...]
    free: np.ndarray
    penalised: tuple[np.ndarray, ...]
    levels: tuple[int, ...]  # the codes of a factor `by` that have a curve of their own

    def evaluate(self, columns: Columns, by: Column | None = None) -> list[Matrices]:
        """The matrices of each of `levels`, or the only ones if `by` is not a factor."""
        basis = row_products(margin.evaluate(columns) for margin in self.margins)
        free, *penalised = (basis @ mixing for mixing in (self.free, *self.penalised))
        return [
            Matrices(weight * free, [weight * each for each in penalised])
            for weight in _multipliers(by, self.levels)
        ]


def s(
    columns: Columns,
    bs: str = "tp",
    k: int | None = None,
    m: int | Sequence[int] | None = None,
    knots: Mapping[str, Knots] | None = None,
    by: Column | None = None,
) -> Smooth:
    """A smooth of the columns with one penalty, or with `bs="fs"` a curve for each category."""
    if bs == "fs":
        return _curves_by_category(columns, k, _orders(m), knots or {}, by)
    margin = Margin.fit(columns, bs, k, _orders(m), knots or {})
    basis, levels = margin.evaluate(columns), _levels(by)
    penalty = margin.penalty * _size(basis) ** 2 / np.linalg.norm(margin.penalty, 1)
    allowed = np.eye(len(penalty))
    if bs != "re" and _needs_centring(by):
        allowed = null_space(basis.mean(axis=0, keepdims=True))
    first = _multipliers(by, levels)[0] * basis @ allowed
    penalised, free = _split(first, allowed.T @ penalty @ allowed, margin.rank)
    penalised, free = (_signed(allowed @ each, basis) for each in (penalised, free))
    return Smooth((margin,), free, (penalised,), levels)


def t2(
    columns: Columns,
    bs: str | Sequence[str] = "cr",
    k: int | Sequence[int] | None = None,
    m: int | Sequence[int] | None = None,
    knots: Mapping[str, Knots] | None = None,
    by: Column | None = None,
    d: Sequence[int] | None = None,
    full: bool = False,
) -> Smooth:
    """A tensor product, after Wood, Scheipl and Faraway (2013). `d` groups columns into margins.

    Each product of the margins' penalised and free parts has a penalty of its own. With `full`,
    each free column is a part.
    """
    names, d = list(columns), d or [1] * len(columns)
    if sum(d) != len(names) or min(d) < 1:
        raise DataError(f"d in t2({', '.join(names)}) must add up to {len(names)}.")
    margins, parts = [], []
    settings = zip(d, *(_for_each(each, len(d), names) for each in (bs, k, m)), strict=True)
    for end, (width, kind, size, order) in zip(np.cumsum(d), settings, strict=True):
        if width > 1 and kind in ("cr", "cs", "ps"):
            kind = "ts" if kind == "cs" else "tp"
        own = {name: columns[name] for name in names[end - width : end]}
        margins.append(Margin.fit(own, kind, size or 5**width, _orders(order), knots or {}))
        penalised, free = _unit_parts(margins[-1], columns)
        parts.append([penalised, *(np.hsplit(free, len(free.T)) if full and free.size else [free])])

    basis = row_products(margin.evaluate(columns) for margin in margins)
    blocks: list[np.ndarray] = []
    free_blocks = [np.zeros((basis.shape[1], 0))]
    for choice in itertools.product(*(range(len(each)) for each in parts[::-1])):
        block = np.ones((1, 1))
        for options, chosen in zip(parts, choice[::-1], strict=True):
            block = np.kron(block, options[chosen])
        if block.size:
            (free_blocks if all(choice) else blocks).append(block)
    free = np.hstack(free_blocks)
    size = _size(basis @ np.hstack([*blocks, free]))
    if free.size and _needs_centring(by):
        free = free @ null_space(basis.mean(axis=0, keepdims=True) @ free)
    return Smooth(tuple(margins), free, tuple(block / size for block in blocks), _levels(by))


def _curves_by_category(
    columns: Columns,
    k: int | None,
    m: tuple[int, ...],
    knots: Mapping[str, Knots],
    by: Column | None,
) -> Smooth:
    """Curves of one smoothness, whose free columns are penalised too, each by itself."""
    factors = {name: each for name, each in columns.items() if isinstance(each, Factor)}
    numbers = {name: each for name, each in columns.items() if name not in factors}
    if len(factors) != 1 or not numbers:
        raise DataError(
            f'bs = "fs" needs one factor and at least one number, which {", ".join(columns)} are '
            "not. Write factor() around the grouping column."
        )
    groups, curve = Margin.fit(factors, "re", None, (), {}), Margin.fit(numbers, "tp", k, m, knots)
    basis = curve.evaluate(columns)
    # Columns that are orthogonal over the rows, and on which the penalty is diagonal.
    whitening = np.linalg.inv(np.linalg.qr(basis, mode="r"))
    values, vectors = np.linalg.eigh(whitening.T @ curve.penalty @ whitening)
    count = len(values) - curve.rank
    penalised = _unit(whitening @ vectors[:, count:] / np.sqrt(values[count:]), basis)
    free = _unit(whitening @ triangular(vectors[:, :count]), basis)
    size = _size(basis @ np.hstack([penalised, free]))
    parts = [penalised, *np.hsplit(free, count)]
    blocks = tuple(np.kron(np.eye(groups.rank), part / size) for part in parts)
    return Smooth((groups, curve), blocks[0][:, :0], blocks, _levels(by))


def _split(basis: np.ndarray, penalty: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Maps to columns whose penalty is the identity, and to free columns of the same mean size."""
    values, vectors = np.linalg.eigh(penalty)
    order = np.argsort(-values, kind="stable")
    values, vectors = values[order], vectors[:, order]
    penalised = vectors[:, :rank] / np.sqrt(values[:rank])
    free = triangular(vectors[:, rank:])
    if np.allclose(penalty / values[0], np.diag(np.arange(len(values)) < rank), rtol=0, atol=1e-12):
        return penalised, free  # mgcv leaves such a basis as it is
    typical = np.sqrt(np.mean((basis @ penalised) ** 2))
    return penalised, free * typical / np.sqrt(np.mean((basis @ free) ** 2, axis=0))


def _unit_parts(margin: Margin, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    """A margin's penalised and free parts, each with a mean square of 1."""
    basis = margin.evaluate(columns)
    penalised, free = _split(basis, margin.penalty, margin.rank)
    centred = (basis - basis.mean(axis=0)) @ free
    constant_first = free @ np.linalg.eigh(centred.T @ centred)[1]
    return _unit(penalised, basis), _unit(constant_first, basis)


def _unit(mixing: np.ndarray, basis: np.ndarray) -> np.ndarray:
    size = np.sqrt(np.mean((basis @ mixing) ** 2)) if mixing.size else 1
    return _signed(mixing / size, basis)


def _signed(mixing: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """With signs that do not depend on the machine, since saved coefficients rest on them."""
    probe = np.random.default_rng(0).random(len(basis)) ** 2
    return mixing * np.where(probe @ basis @ mixing < 0, -1, 1)


def _size(basis: np.ndarray) -> float:
    return float(np.linalg.norm(basis, np.inf))


def _needs_centring(by: Column | None) -> bool:
    """Whether the smooth could stand in for an intercept, as it cannot if a number scales it."""
    return not isinstance(by, np.ndarray) or by.min() == by.max()


def _levels(by: Column | None) -> tuple[int, ...]:
    """An ordered factor's first level is the reference, and has no curve."""
    return tuple(range(by.ordered and by.levels > 1, by.levels)) if isinstance(by, Factor) else ()


def _multipliers(by: Column | None, levels: tuple[int, ...]) -> list[np.ndarray]:
    if isinstance(by, Factor):
        return [(by.codes == level)[:, None] for level in levels]
    return [np.ones((1, 1)) if by is None else by[:, None]]


def _orders(m: int | Sequence[int] | None) -> tuple[int, ...]:
    return () if m is None else tuple(int(each) for each in np.ravel(m))


def _for_each(setting: object, count: int, names: list[str]) -> list:
    given = np.ravel(np.array(setting, object)).tolist()
    if len(given) not in (1, count):
        raise DataError(
            f"t2({', '.join(names)}) has {count} margins, but was given {given}. Give one value, "
            "or one for each."
        )
    return given * (count // len(given))
