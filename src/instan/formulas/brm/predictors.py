"""From the right side of a linear formula to its terms in the program."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from instan.errors import DataError
from instan.formulas.brm import smooths, special, structures
from instan.formulas.brm.draft import COEFFICIENTS
from instan.formulas.brm.frames import Frame
from instan.formulas.brm.latents import Latents
from instan.formulas.brm.linear import Linear
from instan.formulas.brm.priors import Address, Slot
from instan.formulas.brm.processes import add_process
from instan.formulas.brm.reading import Part
from instan.formulas.brm.syntax import Arguments, unsupported
from instan.formulas.brm.terms import Term, design, expand
from instan.formulas.brm.varying import VaryingEffects
from instan.formulas.tree import Node

_LACKING = ("sar", "fcor", "cosy", "unstr", "te", "ti", "re", "mm", "mmc", "gr")


def _offset(linear: Linear, node: Node) -> None:
    value = Arguments(node, "object!")["object"]
    linear.terms.append(linear.draft.column(linear.place.named("offsets"), value))


def _specific(linear: Linear, node: Node) -> None:
    """Effects that differ from one threshold to the next."""
    draft, count = linear.draft, special.thresholds_for(linear, node)
    terms = expand(Arguments(node, "expr!")["expr"]).terms
    names = design(draft.frame, terms, True).names
    if not names:
        raise node.fault("The thresholds are the intercepts already. Name a predictor in `cs`.")
    x = draft.rows(linear.place.named("Xcs"), lambda rows: design(rows, terms, True).matrix, names)
    b = linear.coefficients.add("bcs", names, count)
    linear.specific.append(f"to_matrix({b}, {count}, {len(names)}) * {x}[n]'")


# The terms that stand alone, and what adds each.
_ALONE: dict[str, Callable[[Linear, Node], None]] = {
    "offset": _offset,
    "cs": _specific,
    "gp": add_process,
    "car": structures.add_car,
    **dict.fromkeys(("s", "t2"), smooths.add_smooth),
    **dict.fromkeys(("ar", "ma", "arma"), structures.note_series),
}


def add_terms(linear: Linear, part: Part, effects: VaryingEffects, latents: Latents) -> bool:
    """All but a centred intercept. Returns whether there is to be one."""
    terms, has_intercept = expand(part.right)
    plain: list[Term] = []
    products: list[Term] = []
    alone: list[Node] = []
    for term in terms:
        for node in term:
            if node.calls(*_LACKING):
                raise _misplaced(node)
            if node.calls(*_ALONE, "|", "||") and len(term) > 1:
                advice = " Write `by =` inside it." * node.calls("s", "t2", "gp")
                raise node.fault(f"{node.quoted} cannot be part of an interaction.{advice}")
        if term[0].calls(*_ALONE, "|", "||"):
            alone.append(term[0])
        else:
            (products if any(map(special.is_special, term)) else plain).append(term)
    is_written = [x for x in plain if len(x) == 1 and _is_intercept(x[0], linear.draft.frame)]
    if is_written and has_intercept:
        raise is_written[0][0].fault("Write `0 + Intercept`, since the formula has one already.")
    if linear.thresholds and not has_intercept:
        raise part.right.fault("An ordinal model's thresholds are its intercepts, and must stay.")
    centres = part.is_centred and not linear.place.nlpar
    plain = [term for term in plain if term not in is_written]
    ones = [x[0].value for x in is_written[:1]]
    ones += ["Intercept"] * (has_intercept and not centres and not linear.thresholds)
    _add_plain(linear, plain, bool(has_intercept or ones or not part.cmc), ones, centres)
    special.add_products(linear, products, latents)
    for node in alone:
        if node.calls("|", "||"):
            effects.add(linear, node, part.cmc)
        else:
            _ALONE[node.value](linear, node)
    smooths.add_unpenalised(linear)
    linear.coefficients.declare()
    return centres


def _is_intercept(node: Node, frame: Frame) -> bool:
    is_named = node.kind == "name" and node.value in ("Intercept", "intercept")
    return is_named and (node.value not in frame.columns or (frame.numbers(node) == 1).all())


def _misplaced(node: Node) -> Exception:
    if node.calls("mm", "gr", "mmc"):
        return node.fault(f"`{node.value}` belongs in a varying term, such as `(1 | gr(g))`.")
    return unsupported(node, f"`{node.value}`", "Use `t2`." * node.calls("te", "ti"))


def _add_plain(
    linear: Linear, terms: list[Term], contrasts: bool, ones: list[str], centres: bool
) -> None:
    """`ones` has the name of a column of ones, if the intercept is a coefficient."""
    draft, place = linear.draft, linear.place
    names, fitted = design(draft.frame, terms, contrasts)
    if not names and not ones:
        return
    if twice := [name for name in names if names.count(name) > 1 or name == "Intercept"]:
        raise terms[0][0].fault(
            f"Two coefficients would be called {twice[0]}. Rename a column.", DataError
        )
    b = linear.coefficients.add("b", ones + names)
    if not names:
        linear.terms.append(f"{b}[1]")
        return
    means = fitted.mean(axis=0) * centres

    def columns(rows: Frame) -> Any:
        matrix = design(rows, terms, contrasts).matrix if rows.is_new else fitted
        return np.hstack([np.ones((rows.length, len(ones))), matrix - means])

    x = draft.rows(place.named("X"), columns, "centred predictors" if centres else "predictors")
    linear.terms.append(f"{x}[n] * {b}")
    if centres:
        centre = draft.constant(place.named("means_X"), f"vector[{len(names)}]", means)
        linear.shift = f"dot_product({centre}, {b})"
    if not place.nlpar:
        _warn_of_aliases(linear, terms, ones + names, draft.data[x])


def _warn_of_aliases(linear: Linear, terms: list[Term], names: list[str], matrix: Any) -> None:
    """With flat priors, a column that the others add up to has no posterior."""
    priors = linear.draft.priors
    addresses = (Address("b", linear.place, name) for name in names)
    flat = [k for k, x in enumerate(addresses) if not any(map(priors.at, x.widening()))]
    if not flat or len(flat) > 500:
        return
    columns = matrix[:, flat]
    left = np.zeros(len(flat))
    diagonal = np.abs(np.diag(np.linalg.qr(columns, mode="r")))
    left[: len(diagonal)] = diagonal
    if (spent := np.flatnonzero(left <= 1e-9 * np.linalg.norm(columns, axis=0))).size:
        message = (
            f"The column of {names[flat[spent[0]]]} is constant, or follows from the others, so the"
            " data cannot tell its coefficient. Drop a term, or give class b a prior."
        )
        terms[-1][0].warn(message)


def add_intercept(linear: Linear, cell: str = "") -> None:
    """That of the centred predictors, which may be a `cell` of a vector that is declared."""
    draft, place = linear.draft, linear.place
    slot = Slot(Address("Intercept", place), linear.intercept)
    if cell:
        draft.prior(cell, draft.choose(slot), truncates=True)
    name = cell or draft.scalar(place.named("Intercept"), slot)
    linear.terms.insert(0, name)
    title, value = place.named("b", "Intercept"), f"{name} - {linear.shift}".removesuffix(" - ")
    draft.show(
        draft.derive(title, "real", value, "generated quantities"),
        COEFFICIENTS,
        [title],
        first=True,
    )
