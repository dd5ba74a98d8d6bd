"""R's operators on terms, and the design matrices of terms with R's contrasts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from instan.errors import DataError
from instan.files.categories import are_dates, is_number, stray_cell, unit_of
from instan.formulas.brm.bases.polynomials import Polynomial
from instan.formulas.brm.frames import Frame
from instan.formulas.brm.syntax import key, label, renamed, source_of, split
from instan.formulas.tree import Node

Array = np.ndarray
Term = tuple[Node, ...]  # the variables of an interaction

MOST_TERMS, MOST_CELLS = 5_000, 2**28
_MANY_LEVELS = 10


class Terms(NamedTuple):
    terms: list[Term]  # by their degree
    intercept: bool


class Design(NamedTuple):
    names: list[str]
    matrix: Array


def _keys(term: Iterable[Node]) -> frozenset[str]:
    return frozenset(map(key, term))


def _distinct(terms: Iterable[Term]) -> list[Term]:
    found: dict[frozenset[str], Term] = {}
    for term in terms:
        found.setdefault(_keys(term), tuple({key(x): x for x in term}.values()))
    return list(found.values())


def _in_order(terms: list[Term], variables: Iterable[Node]) -> list[Term]:
    """Each term's variables as they first appear among some."""
    places = {name: k for k, name in enumerate(dict.fromkeys(map(key, variables)))}
    return [tuple(sorted(term, key=lambda x: places[key(x)])) for term in terms]


def expand(right: Node) -> Terms:
    """The terms that the right side of a formula stands for."""
    intercept, met = True, []

    def crossed(node: Node, lefts: list[Term], rights: list[Term]) -> list[Term]:
        if len(lefts) * len(rights) > MOST_TERMS:
            raise node.fault(f"{node.quoted} stands for more than {MOST_TERMS:,} terms.")
        return [a + b for a in lefts for b in rights]

    def terms(node: Node, adds: bool) -> list[Term]:
        nonlocal intercept
        if node.kind in ("number", "text"):
            if node.constant not in (0, 1):
                raise node.fault(f"{node.quoted} is no term. Put arithmetic inside `I()`.")
            intercept = adds == bool(node.constant)
            return []
        if not node.calls("+", "-", "*", ":", "/", "%in%", "^"):
            met.append(node)
            return [(node,)]
        if node.calls("+"):
            return _distinct(term for each in split(node) for term in terms(each, adds))
        left = terms(node.args[0], adds) if len(node.args) == 2 else []
        if node.calls("-"):
            taken, present = terms(node.args[-1], not adds), set(map(_keys, left))
            for first, *_ in (term for term in taken if _keys(term) not in present):
                if first.calls("offset"):
                    raise first.fault("A minus only removes terms. Write `+ offset(-z)`.")
            dropped = set(map(_keys, taken))
            return [term for term in left if _keys(term) not in dropped]
        if node.calls("^"):
            if (power := node.args[1].constant or 0) < 1 or power % 1:
                raise node.fault("`^` crosses terms so many times. For a power, write `I(x^0.5)`.")
            if len(left) == 1:
                raise node.fault(
                    f"In a formula, {node.quoted} is only {node.args[0].quoted}. For the power,"
                    f" write `I({node.span.text})`."
                )
            found = left
            for _ in range(min(int(power), len(left)) - 1):
                found = _distinct(crossed(node, left, found))
            return found
        right = terms(node.args[1], adds)
        if node.calls("/"):
            return _distinct(left + crossed(node, [sum(left, ())], right))
        if node.calls("%in%"):
            return _distinct(crossed(node, left, [sum(right, ())]))
        return _distinct((left + right) * node.calls("*") + crossed(node, left, right))

    found = sorted(terms(right, True), key=len)
    return Terms(_in_order(found, met), intercept)


def written(found: Terms) -> str:
    """A right side that stands for these terms."""

    def variable(node: Node) -> str:
        return f"({source_of(node)})" if node.calls("|", "||") else source_of(node)

    parts = [":".join(map(variable, term)) for term in found.terms]
    return " + ".join(["0"] * (not found.intercept) + parts) or "1"


def coded(
    frame: Frame, terms: Sequence[Term], intercept: bool, skips: Callable[[Node], bool]
) -> list[tuple[Term, Design]]:
    """Each term's columns. A variable that it `skips` is named, but multiplies nothing.

    A factor gets contrasts where an earlier term spans the rest of its term, and else a column for
    each level. So does the first factor of a model that has no intercept.
    """
    terms = _in_order(list(terms), (x for term in terms for x in term))
    found, earlier, lacks_constant = [], [frozenset[str]()], not intercept
    for term in terms:
        product = Design([""], np.ones((frame.length, 1)))
        for node in term:
            if skips(node):
                part = Design([label(node)], np.ones((frame.length, 1)))
            elif frame.value(node).is_categorical:
                rest = _keys(term) - {key(node)}
                is_spanned = any(rest <= other for other in earlier)
                part = _contrasts(frame, node, is_spanned and not lacks_constant)
                lacks_constant = False
            else:
                part = _numeric(frame, node)
            if product.matrix.size * len(part.names) > MOST_CELLS:
                raise _too_wide(node, len(product.names) * len(part.names))
            names = [f"{a}:{b}" if a else b for b in part.names for a in product.names]
            cells = part.matrix[:, :, None] * product.matrix[:, None, :]
            product = Design(names, cells.reshape(frame.length, len(names)))
        found.append((term, product))
        earlier.append(_keys(term))
    return found


def design(frame: Frame, terms: Sequence[Term], intercept: bool) -> Design:
    """The columns of the terms, without that of the intercept."""
    parts = [part for _, part in coded(frame, terms, intercept, lambda node: False)]
    matrix = np.hstack([np.empty((frame.length, 0)), *(part.matrix for part in parts)])
    return Design([name for part in parts for name in part.names], matrix)


def _too_wide(node: Node, count: int) -> Exception:
    message = f"{node.quoted} calls for {count:,} columns. If it names groups, write `(1 | group)`."
    return node.fault(message, DataError)


def _numeric(frame: Frame, node: Node) -> Design:
    matrix = frame.numbers(node, matrix=True).reshape(frame.length, -1)
    numbers = [str(k + 1) for k in range(matrix.shape[1])]
    ends = [""] if len(numbers) == 1 else frame.whole(node).headings or numbers
    return Design([label(node) + renamed(end) for end in ends], matrix)


def _check_text(frame: Frame, node: Node) -> None:
    """One stray word, decimal commas or a unit make text of numbers, and a file does so of dates.

    A few whole numbers may well be levels, as are 0, 1, 2 and "3 or more".
    """
    column, name = frame.whole(node), node.span.text
    numbers = [float(x) for x in column.levels if is_number(x)]
    is_measured = len(column.levels) > _MANY_LEVELS or not all(x.is_integer() for x in numbers)
    way_out = f"If levels are meant, write `factor({name})`."
    cause = stray_cell(name, column.labelled)
    if cause and (is_measured or not numbers):
        raise node.fault(f"{cause} {way_out}", DataError)
    if is_measured and len(numbers) == len(column.levels):
        cause = "Make it numeric."
    elif is_measured and (unit := unit_of(column.levels)):
        cause = f"For amounts, remove the {unit!r} and make it numeric."
    elif len(column.levels) > 2 and are_dates(column.levels):
        cause = "For a trend in days, convert it with pd.to_datetime."
    if cause:
        message = f"{node.quoted} is text, so each of its {len(column.levels):,} values is a level."
        node.warn(f"{message} {cause} {way_out}")


def _contrasts(frame: Frame, node: Node, omits_one: bool) -> Design:
    column = frame.factor(node)
    codes, count = column.values.astype(int) - 1, len(column.levels)
    if count < 2:
        message = f"{node.quoted} is {column.levels[0]!r} in every row, so it has no effect to fit."
        raise node.fault(message, DataError)
    if column.kind == "text":
        frame.remembered("warning", node, lambda: _check_text(frame, node))
    if count * frame.length > MOST_CELLS:
        raise _too_wide(node, count)
    if omits_one and column.kind == "ordered":
        ends = [".L", ".Q", ".C", *(f"^{k}" for k in range(4, count))][: count - 1]
        matrix = Polynomial.fit(np.arange(count), count - 1).evaluate(codes)
    else:
        ends = list(column.levels[omits_one:])
        matrix = (codes[:, None] == np.arange(omits_one, count)).astype(float)
    return Design([label(node) + renamed(end) for end in ends], matrix)
