"""Reading and changing a list of cells, which is quicker if they are one cell or a run of cells.

A list's *head* says which: it is the one cell; or LISTED; or LISTED - 1 - the run's first cell.
"""

from collections.abc import Callable

from instan.compiler.ir.subset import Floats, Ints, lanes

LISTED = -1


def head_of(listed: Ints) -> int:
    is_shared, is_run = True, True
    for t in range(len(listed)):
        is_shared, is_run = (
            is_shared and listed[t] == listed[0],
            is_run and listed[t] == listed[0] + t,
        )
    return int(listed[0] if is_shared else LISTED - 1 - listed[0] if is_run else LISTED)


def read_each(array: Floats, head: int, listed: Ints, use: Callable[[int, float], None]) -> None:
    """Call `use(t, value)` for each cell. Only the length of `listed` matters, unless LISTED."""
    if head >= 0:
        value = array[head]
        for t in lanes(len(listed)):
            use(t, value)
    elif head == LISTED:
        for t in lanes(len(listed)):
            use(t, array[listed[t]])
    else:
        for t in lanes(len(listed)):
            use(t, array[LISTED - 1 - head + t])


def add_each(array: Floats, head: int, listed: Ints, amount: Callable[[int], float]) -> None:
    if head >= 0:
        total = 0.0
        for t in lanes(len(listed)):
            total += amount(t)
        array[head] += total
    elif head == LISTED:
        for t in range(len(listed)):
            array[listed[t]] += amount(t)
    else:
        for t in lanes(len(listed)):
            array[LISTED - 1 - head + t] += amount(t)


def dot_each(array: Floats, head: int, listed: Ints, weights: Floats) -> float:
    total = 0.0
    if head < LISTED:
        for t in lanes(len(listed)):
            total += weights[t] * array[LISTED - 1 - head + t]
    else:
        for t in range(len(listed)):
            total += weights[t] * array[listed[t]]
    return total
