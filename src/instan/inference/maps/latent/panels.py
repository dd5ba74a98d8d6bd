"""Dense parts of the sparse factor: columns that share their rows, and update them together.

Each column of a panel has entries for the panel's later columns, and then for the shared rows. Its
arithmetic runs along the columns in SIMD, and a scattered cell is visited once for the whole panel.
"""

from instan.compiler.ir.subset import Floats, Ints, fma, lanes, routine


def _start(end: int, shared: int, later: int) -> int:
    """Where the column with so many `later` ones begins, if the last column begins at `end`."""
    return end - later * shared - later * (later + 1) // 2


@routine("matrix", "factor", "spare")
def factorise_panel(
    last: int,
    width: int,
    shared: int,
    end: int,
    targets: Ints,
    matrix: Floats,
    factor: Floats,
    spare: Floats,
) -> None:
    """`last` is its last column, whose entries begin at `end` and whose updates have `targets`."""
    for later in range(width - 1, -1, -1):
        start, count = _start(end, shared, later), shared + later
        factor[last - later] = inverse = 1.0 / matrix[last - later]
        for a in lanes(start, start + count):
            factor[a] = matrix[a] * inverse
        for i in range(later):
            other, entry = _start(end, shared, later - 1 - i), matrix[start + i]
            matrix[last - later + 1 + i] -= entry * factor[start + i]
            for a in lanes(count - 1 - i):
                matrix[other + a] -= entry * factor[start + i + 1 + a]
    for a in range(shared):
        for b in lanes(a + 1):
            total = 0.0
            for later in range(width):
                at = _start(end, shared, later) + later
                total = fma(matrix[at + a], factor[at + b], total)
            spare[b] = total
        for b in range(a + 1):
            matrix[targets[a * (a + 1) // 2 + b]] -= spare[b]


@routine("matrix", "spare")
def pull_panel(
    last: int,
    width: int,
    shared: int,
    end: int,
    targets: Ints,
    rows: Ints,
    factor: Floats,
    x: Floats,
    bar: Floats,
    matrix: Floats,
    spare: Floats,
) -> None:
    """What `pull_factor` does for one column. `spare` has room for the shared rows' square."""
    for a in range(shared):
        for b in range(a + 1):
            spare[a * shared + b] = spare[b * shared + a] = matrix[targets[a * (a + 1) // 2 + b]]
        spare[a * shared + a] *= 2.0
    for later in range(0, width, 2):  # two at a time, and the last twice if they are odd
        second = min(later + 1, width - 1)
        one, two = _start(end, shared, later) + later, _start(end, shared, second) + second
        for a in lanes(shared):
            first_total, second_total = 0.0, 0.0
            for b in range(shared):
                first_total = fma(spare[b * shared + a], factor[one + b], first_total)
                second_total = fma(spare[b * shared + a], factor[two + b], second_total)
            matrix[one + a], matrix[two + a] = -first_total, -second_total
    for later in range(width):
        start, count, column = _start(end, shared, later), shared + later, last - later
        diagonal = 0.0
        for a in lanes(count):
            direct = bar[column] * x[rows[start + a]]
            matrix[start + a] = (matrix[start + a] if a >= later else 0.0) - direct
            diagonal += direct * factor[start + a]
        for i in range(later):
            other, entry = _start(end, shared, later - 1 - i), factor[start + i]
            total = 2.0 * matrix[column + 1 + i] * entry
            for a in lanes(count - 1 - i):
                matrix[start + i + 1 + a] -= matrix[other + a] * entry
                total += matrix[other + a] * factor[start + i + 1 + a]
            matrix[start + i] -= total
        for a in lanes(start, start + count):
            diagonal -= matrix[a] * factor[a]
        matrix[column] += 0.5 * diagonal
