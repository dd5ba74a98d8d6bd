"""Terms whose predictors are parameters too: `mo`, `me` and `mi`, alone or in interactions."""

from __future__ import annotations

from functools import partial

import numpy as np

from instan.errors import DataError
from instan.formulas.brm.draft import SIMPLEXES
from instan.formulas.brm.frames import Frame
from instan.formulas.brm.latents import Latents
from instan.formulas.brm.linear import Linear
from instan.formulas.brm.priors import Address
from instan.formulas.brm.syntax import Arguments, word
from instan.formulas.brm.terms import Term, coded
from instan.formulas.tree import Node

Array = np.ndarray

_MOST_STEPS = 1000


def is_special(node: Node) -> bool:
    return node.calls("mo", "me", "mi")


def thresholds_for(linear: Linear, node: Node) -> int:
    if not linear.thresholds:
        raise node.fault("`cs` belongs in the mean's formula of an ordinal family, such as `acat`.")
    return linear.thresholds


def add_products(linear: Linear, terms: list[Term], latents: Latents) -> None:
    draft = linear.draft
    found = coded(draft.frame, terms, True, is_special)
    if not (names := [name for _, part in found for name in part.names]):
        return

    def columns(rows: Frame) -> Array:
        return np.hstack([part.matrix for _, part in coded(rows, terms, True, is_special)])

    b, shared = linear.coefficients.add("bsp", names), dict[str, str]()
    has_others = not all(is_special(node) for term in terms for node in term)
    others = draft.rows(linear.place.named("Csp"), columns, names) if has_others else ""
    for place, name in enumerate(names, 1):
        term = next(term for term, part in found if name in part.names)
        monotonic = [node for node in term if node.calls("mo")]
        factors = [_monotonic(linear, x, f"{name}{k}", shared) for k, x in enumerate(monotonic, 1)]
        factors += [latents.value(node) for node in term if node.calls("me", "mi")]
        factors += [f"{others}[n, {place}]"] * (len(factors) < len(term))
        product = linear.products[frozenset(name.split(":"))] = " * ".join(factors)
        linear.terms.append(f"{b}[{place}] * {product}")


def _ranks(node: Node, rows: Frame) -> Array:
    """From 1 for the lowest level or number."""
    if rows.fitted.value(node).levels:
        return rows.factor(node).values.astype(int)
    values, fitted = rows.numbers(node), rows.fitted.numbers(node)
    low, high = fitted.min(), fitted.max()
    is_step = (values % 1 == 0) & (low <= values) & (values <= high)
    rows.require(
        node, is_step, f"`mo` takes whole numbers{f' from {low:g} to {high:g}' * rows.is_new}"
    )
    return np.minimum(values - low + 1, 2 * _MOST_STEPS).astype(int)


def _monotonic(linear: Linear, call: Node, coef: str, shared: dict[str, str]) -> str:
    """The number of steps that a row's level has taken, where steps differ in their length."""
    draft, place, given = linear.draft, linear.place, Arguments(call, "x! id")
    node, name = given["x"], given.get("id") and word(given["id"])
    if draft.frame.value(node).lacks_order:
        message = f"`mo` needs the order of {node.quoted}'s labels. Pass an ordered Categorical."
        raise node.fault(message, DataError)
    steps = int(_ranks(node, draft.frame).max()) - 1
    if not 1 <= steps <= _MOST_STEPS:
        raise node.fault(f"`mo` needs from 2 to {_MOST_STEPS:,} levels.", DataError)
    if name and f"{name} {steps}" in shared:
        heights = shared[f"{name} {steps}"]
    else:
        title = place.named("simo", coef)
        simplex = draft.simplex(title, Address("simo", place, coef), steps)
        draft.show(simplex, SIMPLEXES, [f"{title}[{k + 1}]" for k in range(steps)])
        size = draft.constant(place.named("levels", coef), "int<lower=2>", steps + 1)
        heights = shared[f"{name} {steps}"] = draft.name(place.named("steps", coef))
        value = f"{steps} * append_row(0, cumulative_sum({simplex}))"
        draft.preparations.append(f"vector[{size}] {heights} = {value};")
    ranks = draft.rows(place.named("Xmo", coef), partial(_ranks, node), node.span.text, "<lower=1>")
    return f"{heights}[{ranks}[n]]"
