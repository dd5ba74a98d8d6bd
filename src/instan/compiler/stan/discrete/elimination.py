"""The order in which the unknowns are summed out, and the check that no sum is too large."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from instan.compiler.stan import tree
from instan.compiler.stan.diagnostics import listed
from instan.compiler.stan.discrete import nodes
from instan.compiler.stan.discrete.cells import Gathered, Tangle, gather
from instan.compiler.stan.discrete.folding import fold
from instan.compiler.stan.discrete.nodes import key, names, operate
from instan.compiler.stan.discrete.states import Sum, cells_in, sums_in
from instan.compiler.stan.discrete.unknowns import Unknown
from instan.compiler.stan.tree import Expression, Statement

MOST_COMBINATIONS = 2_000_000  # for which any one term is evaluated


def eliminate(unknowns: list[Unknown], factors: list[Statement]) -> Gathered:
    """Factors that read no unknown. Arrays go first, and what is single is summed around them."""
    arrays = sorted((x for x in unknowns[::-1] if x.axes), key=lambda x: -len(x.axes))
    for unknown in arrays:
        gather((unknown,), factors)  # what is tangled by itself is not to be blamed on another
    factors, preparations = _search(arrays, factors, {})
    for unknown in reversed([x for x in unknowns if not x.axes]):
        factors = gather((unknown,), factors).factors
    limits = [check for factor in factors for check in _size_checks(factor, [])]
    return Gathered(factors, [*map(_range_check, unknowns), *limits, *preparations])


def _search(
    arrays: list[Unknown], factors: list[Statement], failed: dict[frozenset[Unknown], Tangle]
) -> Gathered:
    """A sum can go inside another only if it reads one cell of that, so some orders fail."""
    if not arrays:
        return Gathered(factors, [])
    if (left := frozenset(arrays)) not in failed:
        for group in _groups(arrays, factors):
            try:
                first = gather(group, factors)
                rest = _search([x for x in arrays if x not in group], first.factors, failed)
                return Gathered(rest.factors, first.preparations + rest.preparations)
            except Tangle as tangle:
                failed.setdefault(left, tangle)
    raise failed[left]


def _groups(arrays: list[Unknown], factors: list[Statement]) -> Iterator[tuple[Unknown, ...]]:
    """Each array alone; then those of one size that share terms, as coupled chains do, as one."""
    yield from ((x,) for x in arrays)
    reads = [names(factor) for factor in factors]
    for first in arrays:
        group = [first]
        for member in group:
            mates = {x for each in reads if member.variable in each for x in each}
            group += [
                x
                for x in arrays
                if x not in group and x.variable in mates and _shape(x) == _shape(first)
            ]
        if len(group) > 1 and min(map(arrays.index, group)) == arrays.index(first):
            yield tuple(group)


def _shape(unknown: Unknown) -> list[object]:
    return [*map(key, unknown.axes)]


def _range_check(unknown: Unknown) -> Statement:
    ends = unknown.lower, " to ", unknown.upper
    fault = nodes.reject(unknown.variable, f"{unknown.variable.name} has no values from ", *ends)
    return fold(nodes.when(operate(unknown.upper, "<", unknown.lower), fault))


def _size_checks(factor: Statement, around: list[Sum]) -> Iterator[Statement]:
    for total in sums_in(factor):
        inner = [x for each in total.factors for x in _size_checks(each, [*around, total])]
        yield from inner or [_size_check([*around, total])]


def _size_check(nested: list[Sum]) -> Statement:
    powers: dict[Unknown, Expression] = {
        unknown: fold(operate(cells_in(unknown), "*", total.order + 1))
        for total in nested
        for unknown in total.unknowns
    }
    sizes = [(nodes.number(x.count), nodes.number(power)) for x, power in powers.items()]
    known = [(count or math.inf) ** min(power or math.inf, 32) for count, power in sizes]
    if math.prod(known) <= MOST_COMBINATIONS:
        return nodes.block()
    size = nodes.chained("*", [nodes.call("pow", x.count, power) for x, power in powers.items()])
    shown: list[nodes.Operand] = []
    for unknown, power in powers.items():
        shown += [" * ", unknown.count]
        shown += ["^", power] if nodes.number(power) != 1 else []
    tangle = next((x.tangle for x in powers if x.tangle), None)
    advice = f"{tangle.message} {tangle.fix}" if tangle else "Narrow the bounds."
    summed = listed(x.variable.name for x in powers)
    words = f" combinations of values, and the limit is {MOST_COMBINATIONS:,}. {advice}"
    at: tree.Node = nodes.made(tree.Node, at=tangle) if tangle else nested[-1]  # type: ignore[arg-type]
    plain = re.sub(r'[^ -~]|["\\]', "?", words).removesuffix(".")
    fault = nodes.reject(at, f"summing out {summed} would take ", *shown[1:], plain)
    return nodes.when(operate(size, ">", MOST_COMBINATIONS), fault)
