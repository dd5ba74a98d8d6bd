"""The part of `collapse` that works on the data. It is compiled once, like the sampler."""

from math import inf

from instan.compiler.ir.subset import (
    Floats,
    Floats2,
    Ints,
    bits,
    empty,
    interrupted,
    lanes,
    routine,
    shift_right,
    sqrt,
    total,
    wrap,
    zeros,
)

_MIX = 0x9E3779B97F4A7C15
# What is left of a column after this shrinkage is rounding error.
_NEGLIGIBLE = 1e-28


def _number_groups(keys: Floats2, groups: Ints, firsts: Ints) -> int:
    """Number the distinct rows of `keys`, which holds a column in each of its rows."""
    columns, rows = len(keys), len(groups)
    size = 2
    while size < 2 * rows:
        size *= 2
    table, count = zeros(size, int), 0
    for row in range(rows):
        mixed = 0
        for c in range(columns):
            mixed = wrap((mixed ^ bits(keys[c, row])) * _MIX)
            mixed ^= shift_right(mixed, 32)
        slot = shift_right(wrap(mixed * _MIX), 24) & (size - 1)
        while table[slot] > 0:
            first, differences = firsts[table[slot] - 1], 0
            for c in range(columns):
                differences |= bits(keys[c, row]) ^ bits(keys[c, first])
            if differences == 0:
                break
            slot = (slot + 1) & (size - 1)
        if table[slot] == 0:
            firsts[count] = row
            count += 1
            table[slot] = count
        groups[row] = table[slot] - 1
    return count


def _sort_groups(picks: Floats2, groups: Ints, firsts: Ints, count: int) -> None:
    """Number the groups in the order of their `picks`, the narrowest of which counts most.

    Adjacent rows then mostly pick the same parameter, or adjacent ones.
    """
    lows, spans = empty(len(picks), int), empty(len(picks), int)
    for c in range(len(picks)):
        low, high = inf, -inf
        for group in range(count):
            low, high = min(low, picks[c, firsts[group]]), max(high, picks[c, firsts[group]])
        lows[c], spans[c] = int(low), int(high - low) + 1 if 0 < high - low < 4 * count else 0
    order, next_order = empty(count, int), empty(count, int)
    for group in range(count):
        order[group] = firsts[group]
    for _ in range(len(picks)):
        widest = 0
        for c in range(len(picks)):
            widest = c if spans[c] > spans[widest] else widest
        if spans[widest] > 0:
            _sort_by(picks[widest], lows[widest], spans[widest], order, next_order)
            spans[widest] = 0
    for group in range(count):
        firsts[group], next_order[groups[order[group]]] = order[group], group
    for row in range(len(groups)):
        groups[row] = next_order[groups[row]]


def _sort_by(column: Floats, low: int, span: int, order: Ints, spare: Ints) -> None:
    """A stable counting sort of the rows in `order`."""
    starts = zeros(span + 1, int)
    for k in range(len(order)):
        spare[k] = order[k]
        starts[int(column[order[k]]) - low + 1] += 1
    for value in range(span):
        starts[value + 1] = starts[value + 1] + starts[value]
    for k in range(len(order)):
        value = int(column[spare[k]]) - low
        order[starts[value]] = spare[k]
        starts[value] += 1


@routine()
def _dot(a: Floats, b: Floats) -> float:
    return total(len(a), lambda i: a[i] * b[i])


def _factor(block: Floats2, start: int, stop: int, last: int, out: Floats2, at: int) -> int:
    """Write rows with the same cross-products as some rows of `block`, and return how many.

    This is modified Gram-Schmidt, which keeps the digits that raw cross-products would lose.
    It leaves in the column `last`, if there is one, what the other columns do not explain.
    """
    columns, count = len(block), 0
    before = empty(columns)
    for c in range(columns):
        before[c] = _dot(block[c, start:stop], block[c, start:stop])
    for c in range(columns):
        pivot = block[c, start:stop]
        squares = _dot(pivot, pivot)
        if (
            c == last
            or squares <= _NEGLIGIBLE * before[c]
            or count == stop - start
            or interrupted()
        ):
            continue
        norm = sqrt(squares)
        for other in range(columns):
            column, share = block[other, start:stop], 0.0
            if other > c or other == last:
                share = _dot(pivot, column) / squares
                for i in lanes(stop - start):
                    column[i] -= share * pivot[i]
            out[other, at + count] = norm if other == c else share * norm
        count += 1
    return count


@routine("linear", "sources", "weights")
def compress(
    keys: Floats2, picks: Floats2, linear: Floats2, pooled: int, sources: Ints, weights: Floats
) -> int:
    """Merge the rows that agree in `keys`, sort them by `picks`, and return how many are left.

    Each has its keys in the old row `sources[k]`, and its linear data in `linear[:, k]`. A group's
    weights add up to its size. What no parameter can explain of the linear column `pooled`, unless
    that is -1, is gathered from all groups into one last row, for which each array has a spare.
    """
    columns, rows = len(linear), len(sources) - 1
    groups, firsts = empty(rows, int), empty(rows, int)
    count = _number_groups(keys, groups, firsts)
    _sort_groups(picks, groups, firsts, count)
    starts = zeros(count + 1, int)
    for row in range(rows):
        starts[groups[row] + 1] += 1
    for group in range(count):
        starts[group + 1] = starts[group + 1] + starts[group]
    ordered, placed = empty((columns, rows)), zeros(count, int)
    for row in range(rows):
        place = starts[groups[row]] + placed[groups[row]]
        placed[groups[row]] += 1
        for c in range(columns):
            ordered[c, place] = linear[c, row]
            linear[c, row] = 0.0

    kept, unexplained = 0, 0.0
    for group in range(count):
        start, stop = starts[group], starts[group + 1]
        made = max(_factor(ordered, start, stop, pooled, linear, kept), 1)
        if pooled >= 0:
            rest = ordered[pooled, start:stop]
            unexplained += _dot(rest, rest)
        for k in range(made):
            sources[kept + k] = firsts[group]
            weights[kept + k] = stop - start if k == 0 else 0
        kept += made
    if unexplained == 0.0:
        return kept
    for c in range(columns):
        linear[c, kept] = sqrt(unexplained) if c == pooled else 0.0
    sources[kept], weights[kept] = 0, 0.0
    return kept + 1
