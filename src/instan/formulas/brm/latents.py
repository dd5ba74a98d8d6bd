"""Values that are not seen: predictors measured with error, and what `mi` fills in.

In the fitted rows they are parameters. In new rows, the values given are taken for the true ones.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from math import inf

import numpy as np

from instan.errors import DataError
from instan.formulas.brm.draft import LATENTS, Draft
from instan.formulas.brm.frames import Frame
from instan.formulas.brm.priors import Address, Slot
from instan.formulas.brm.syntax import Arguments, key, label
from instan.formulas.tree import Node, suggestion

Array = np.ndarray


def fitted_places(node: Node, places: Array, rows: Frame) -> Array:
    """Each row's place among some latent values, or 0 if it has the value that is given.

    New data have a place only where they lack a value, and only if they are the fitted column.
    """
    if not rows.is_new:
        return places
    return (
        places * rows.value(node).missing if rows.is_as_fitted(node) else np.zeros(rows.length, int)
    )


def noise_of(frame: Frame, node: Node, needed: Array) -> Array:
    noise = frame.numbers(node, gaps=True)
    frame.require(node, (noise > 0) | ~needed, "a measurement's error must be above 0")
    return np.where(needed, noise, 1.0)


@dataclass
class _Measured:
    """The predictors that have a true value for each row, or for each group of one factor."""

    name: str
    size: str
    units: Array
    labels: tuple[str, ...] | None
    columns: dict[str, tuple[Node, Node]] = field(default_factory=dict)


class Latents:
    """`filled` has the text of each response that has `mi()`, by its expression."""

    def __init__(self, draft: Draft, correlated: bool) -> None:
        self.draft, self.correlated = draft, correlated
        self.filled: dict[str, str] = {}
        self._measured: dict[str, _Measured] = {}
        self._values: dict[str, str] = {}

    def value(self, call: Node) -> str:
        if key(call) not in self._values:
            self._values[key(call)] = (self._true_value if call.calls("me") else self._filled)(call)
        return self._values[key(call)]

    def _filled(self, call: Node) -> str:
        name = label(node := Arguments(call, "x!")["x"])
        if name not in self.filled:
            model = f"bf({node.span.text} | mi() ~ 1)"
            hint = suggestion(name, self.filled) or f" Add one, such as `+ {model}`."
            raise call.fault(f"{node.quoted} has no formula of its own with `mi()`.{hint}")
        # New data must give it, though they need not give a response.
        given = self.draft.rows(f"Xmi_{name}", partial(_given, node), node.span.text)
        return self.filled[name].format(f"{given}[n]")

    def _true_value(self, call: Node) -> str:
        draft, given = self.draft, Arguments(call, "x! sdx! gr")
        node, group = given["x"], given.get("gr")
        title = label(group) if group else ""
        if title not in self._measured:
            factor = group and draft.frame.factor(group)
            units = factor.values.astype(int) if factor else np.arange(draft.frame.length) + 1
            size = draft.constant(f"N_me_{title}".rstrip("_"), "int<lower=1>", units.max())
            name = draft.name(f"Xme_{title}".rstrip("_"))
            self._measured[title] = _Measured(name, size, units, factor.levels if factor else None)
        measured, coef = self._measured[title], f"me{label(node)}"
        if coef in measured.columns:
            raise call.fault(f"{node.quoted} is in another `me` term. Write both alike.")
        measured.columns[coef] = node, given["sdx"]
        places = partial(fitted_places, node, measured.units)
        row = draft.rows(f"Jme_{label(node)}", places, "0 in new rows", "<lower=0>") + "[n]"
        seen = draft.column(f"Xn_{label(node)}", node)
        return f"({row} > 0 ? {measured.name}[{row}, {len(measured.columns)}] : {seen})"

    def declare(self) -> None:
        for title, measured in self._measured.items():
            self._declare(title, measured)

    def _declare(self, group: str, measured: _Measured) -> None:
        draft, coefs, size = self.draft, list(measured.columns), measured.size
        means, sds = (
            draft.vector(
                kind,
                [Slot(Address(kind, coef=x), lower=lower) for x in coefs],
                LATENTS,
                [f"{kind}_{x}" for x in coefs],
            )
            for kind, lower in (("meanme", -inf), ("sdme", 0))
        )
        z = draft.standard("zme", size, len(coefs))
        spread = f"diag_post_multiply({z}, {sds})"
        if self.correlated and len(coefs) > 1:
            factor = draft.correlation("Lme", Address("corme", group=group), len(coefs))
            draft.show_pairs(f"corme_{group}".rstrip("_"), factor, coefs, LATENTS)
            spread = f"{z} * diag_pre_multiply({sds}, {factor})'"
        value = f"rep_matrix({means}', {size}) + {spread}"
        draft.add(
            "transformed parameters", f"matrix[{size}, {len(coefs)}] {measured.name} = {value};"
        )
        units = measured.labels or [str(k + 1) for k in range(len(measured.units))]
        draft.axis_labels[measured.name] = [measured.labels, coefs]
        draft.show(measured.name, "", [f"Xme_{coef}[{unit}]" for unit in units for coef in coefs])
        for place, (coef, (node, error)) in enumerate(measured.columns.items(), 1):
            everywhere = np.ones(draft.frame.length, bool)
            parts = draft.frame.numbers(node), noise_of(draft.frame, error, everywhere)
            seen, noise = (
                draft.constant(
                    f"{stem}_{coef}", f"vector[{size}]", _by_unit(x, values, measured.units)
                )
                for stem, x, values in zip(("seen", "noise"), (node, error), parts, strict=True)
            )
            draft.likelihood.append(f"{seen} ~ normal(col({measured.name}, {place}), {noise});")


def _given(node: Node, rows: Frame) -> Array:
    return np.nan_to_num(rows.numbers(node, gaps=rows.is_as_fitted(node)))


def _by_unit(node: Node, values: Array, units: Array) -> Array:
    found = np.zeros(units.max())
    found[units - 1] = values
    if (found[units - 1] != values).any():
        raise node.fault(f"{node.quoted} differs within a group of `gr`.", DataError)
    return found
