"""The terms `s` and `t2`: free coefficients, and for each penalty a set with its own spread."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from instan.formulas.brm.bases import smooths
from instan.formulas.brm.bases.margins import Column, Factor
from instan.formulas.brm.draft import SMOOTHS
from instan.formulas.brm.frames import Frame, placed
from instan.formulas.brm.linear import Linear
from instan.formulas.brm.syntax import Arguments, label, renamed, source_of, unsupported
from instan.formulas.tree import Node

Array = np.ndarray

_SIGNATURES = {"s": "...! k fx bs m by", "t2": "...! k bs m d by full"}


def _column(rows: Frame, node: Node) -> Column:
    if not rows.fitted.value(node).is_categorical:
        return rows.numbers(node)
    column = rows.factor(node)
    return Factor(column.values.astype(int) - 1, len(column.levels), column.kind == "ordered")


def _settings(frame: Frame, node: Node, given: Arguments) -> dict[str, Any]:
    if given.flag("fx", False):
        raise unsupported(given["fx"], "`fx = TRUE`", "For a spline with no penalty, use `ns`.")
    found: dict[str, Any] = {"full": given.flag("full", False)} if "full" in given else {}
    for name in {"k", "m", "d"} & given.keys():
        values = frame.constants(given[name])
        if not ((values % 1 == 0) & (values >= -(name == "k")) & (values <= 2000)).all():
            raise given[name].fault(f"`{name}` takes whole numbers up to 2,000.")
        if values.min() >= 0:  # k = -1 asks for the default
            found[name] = values.astype(int).tolist()
    if "bs" in given:
        found["bs"] = np.ravel(frame.whole(given["bs"]).as_factor().cells).tolist()
    for name in {"k", "bs"} & found.keys() if node.calls("s") else ():
        if len(found[name]) > 1:
            raise given[name].fault(f"`s` takes one `{name}`. For one for each variable, use `t2`.")
        [found[name]] = found[name]
    return found


def add_smooth(linear: Linear, node: Node) -> None:
    draft, place, frame = linear.draft, linear.place, linear.draft.frame
    given = Arguments(node, _SIGNATURES[node.value])
    by, stem = given.get("by"), node.value + "".join(map(label, given.rest))

    def inputs(rows: Frame) -> tuple[dict[str, Column], Column | None]:
        columns = {source_of(x): _column(rows, x) for x in given.rest}
        return columns, _column(rows, by) if by else None

    columns, weights = inputs(frame)
    build: Any = getattr(smooths, node.value)
    settings = _settings(frame, node, given) | {"knots": frame.knots, "by": weights}
    smooth = placed(node, lambda: build(columns, **settings))
    ends = [label(by) if by else ""]
    if by and isinstance(weights, Factor):
        ends = [ends[0] + renamed(frame.factor(by).levels[level]) for level in smooth.levels]
    latest: dict[Frame, list[smooths.Matrices]] = {}

    def matrix(level: int, penalty: int | None, rows: Frame) -> Array:
        if rows not in latest:
            latest.clear()
            latest[rows] = smooth.evaluate(*inputs(rows))
        found = latest[rows][level]
        return found.free if penalty is None else found.penalised[penalty]

    for level, end in enumerate(ends):
        name = place.named("", stem + end)
        if count := smooth.free.shape[1]:
            coefs = [f"{stem}{':' * bool(end)}{end}_{k + 1}" for k in range(count)]
            linear.unpenalised.append((coefs, partial(matrix, level, None)))
        titles = [f"{name}_{k + 1}" for k in range(len(smooth.penalised))]
        slots = [linear.spread("sds", source_of(node))] * len(titles)
        sds = draft.vector(f"sds_{name}", slots, SMOOTHS, [f"sds_{x}" for x in titles])
        for k, title in enumerate(titles):
            x = draft.rows(f"Zs_{title}", partial(matrix, level, k))
            z = draft.standard(f"zs_{title}", size := draft.data[x].shape[1])
            weight = draft.derive(f"s_{title}", f"vector[{size}]", f"{sds}[{k + 1}] * {z}")
            linear.terms.append(f"{x}[n] * {weight}")


def add_unpenalised(linear: Linear) -> None:
    """The free columns of all a formula's smooths, as one matrix."""
    if not (parts := linear.unpenalised):
        return
    coefs = [coef for names, _ in parts for coef in names]
    name = linear.place.named("Xs")
    x = linear.draft.rows(name, lambda rows: np.hstack([make(rows) for _, make in parts]), coefs)
    linear.terms.append(f"{x}[n] * {linear.coefficients.add('bs', coefs)}")
