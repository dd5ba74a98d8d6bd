"""The sparse factor M = L D L', the solve with L', and their derivatives.

M has a border: a last row that holds the linear terms, and whose variable is -1. So the factor also
solves for the mean, and L'x = (a root of 1 / D) u is the whole map.
"""

from instan.compiler.ir.records import Record
from instan.compiler.ir.subset import Floats, Ints, Ints2, lanes, routine
from instan.inference.maps.latent.cells import LISTED, add_each, read_each
from instan.inference.maps.latent.panels import factorise_panel, pull_panel

# Of a batch: its first column, the number of columns, the entries in each, and where its entries
# and its targets begin. The last column of a panel has the panel's width, and the others INSIDE.
FIRST, WIDTH, COUNT, START, TARGETS, PANEL = range(6)
INSIDE = -1


class Plan(Record):
    """Where a matrix's cells lie in an array: first the diagonal, and then batch after batch.

    In a batch, the first entries of all the columns make one *line*, the second the next, and so
    on. Each pair of lines updates a list of cells, for which `targets` has a head as `cells`
    describes, followed by the list if it is LISTED.
    """

    count: int  # of columns, without the border
    batches: Ints2
    rows: Ints  # of the entries
    heads: Ints  # of each line's rows, at its first entry
    targets: Ints
    room: int  # that the panels need to spare

    def batch(self, k: int) -> tuple[int, int, int, int, int]:
        row = self.batches[k]
        return row[FIRST], row[WIDTH], row[COUNT], row[START], row[TARGETS]


@routine("matrix", "factor", "spare")
def factorise(plan: Plan, matrix: Floats, factor: Floats, spare: Floats) -> None:
    """`factor` gets L, with 1 / D on its diagonal. `matrix` is spoilt."""
    targets = plan.targets
    for k in range(len(plan.batches)):
        first, width, count, start, item = plan.batch(k)
        panel = plan.batches[k, PANEL]
        if panel != 0:
            if panel != INSIDE:
                factorise_panel(first, panel, count, start, targets[item:], matrix, factor, spare)
            continue
        if width == 1:
            factor[first] = inverse = 1.0 / matrix[first]
            for a in range(start, start + count):
                entry = matrix[a]
                factor[a] = entry * inverse
                for b in range(start, a + 1):
                    matrix[targets[item]] -= entry * factor[b]
                    item += 1
            continue
        for t in lanes(first, first + width):
            factor[t] = 1.0 / matrix[t]
        for i in range(count):
            a = start + i * width
            for t in lanes(width):
                factor[a + t] = matrix[a + t] * factor[first + t]
            for j in range(i + 1):
                _update(matrix, factor, a, start + j * width, targets[item : item + width + 1])
                item += 1 + width if targets[item] == LISTED else 1


def _update(matrix: Floats, factor: Floats, a: int, b: int, item: Ints) -> None:
    add_each(matrix, item[0], item[1:], lambda t: -matrix[a + t] * factor[b + t])


@routine("x")
def solve(plan: Plan, factor: Floats, x: Floats) -> None:
    """Apply the inverse of L' in place."""
    rows = plan.rows
    for k in range(len(plan.batches) - 1, -1, -1):
        first, width, count, start, _ = plan.batch(k)
        if width == 1:
            value = x[first]
            for a in range(start + count - 1, start - 1, -1):
                value -= factor[a] * x[rows[a]]
            x[first] = value
            continue
        for i in range(count):
            _add_line(plan, factor, x, first, start + i * width, width, -1.0)


@routine("x")
def unsolve(plan: Plan, factor: Floats, x: Floats) -> None:
    """Multiply by L' in place."""
    for k in range(len(plan.batches)):
        first, width, count, start, _ = plan.batch(k)
        for i in range(count):
            _add_line(plan, factor, x, first, start + i * width, width, 1.0)


def _add_line(
    plan: Plan, factor: Floats, x: Floats, first: int, a: int, width: int, sign: float
) -> None:
    def add(t: int, value: float) -> None:
        x[first + t] += sign * value * factor[a + t]

    read_each(x, plan.heads[a], plan.rows[a : a + width], add)


@routine("bar")
def pull_solve(plan: Plan, factor: Floats, bar: Floats) -> None:
    """Apply the inverse of L in place, which is the derivative of `solve` in its input."""
    rows = plan.rows
    for k in range(len(plan.batches)):
        first, width, count, start, _ = plan.batch(k)
        if width == 1:
            value = bar[first]
            for a in range(start, start + count):
                bar[rows[a]] -= factor[a] * value
            continue
        for i in range(count):
            _pull_line(plan, factor, bar, first, start + i * width, width)


def _pull_line(plan: Plan, factor: Floats, bar: Floats, first: int, a: int, width: int) -> None:
    add_each(
        bar, plan.heads[a], plan.rows[a : a + width], lambda t: -factor[a + t] * bar[first + t]
    )


@routine("matrix", "spare")
def pull_factor(
    plan: Plan, factor: Floats, x: Floats, bar: Floats, matrix: Floats, spare: Floats
) -> None:
    """Fill `matrix` with the adjoints of M. On entry its diagonal has those of D.

    `x` is the result of `solve`, and `bar` that of `pull_solve` over D.
    """
    rows, targets = plan.rows, plan.targets
    for k in range(len(plan.batches) - 1, -1, -1):
        first, width, count, start, item = plan.batch(k)
        panel, listed = plan.batches[k, PANEL], targets[item:]
        if panel != 0:
            if panel != INSIDE:
                pull_panel(first, panel, count, start, listed, rows, factor, x, bar, matrix, spare)
            continue
        if width == 1:
            diagonal = matrix[first]
            for a in range(start, start + count):
                entry, total = factor[a], 0.0
                for b in range(start, a):
                    above = matrix[targets[item]]
                    total += above * factor[b]
                    matrix[b] -= above * entry
                    item += 1
                own, direct = matrix[targets[item]] * entry, bar[first] * x[rows[a]]
                matrix[a] = -total - 2.0 * own - direct
                diagonal += (total + own + direct) * entry
                item += 1
            matrix[first] = diagonal
            continue
        for i in range(count):
            a = start + i * width
            _pull_direct(plan, factor, x, bar, matrix, first, a, width)
            for j in range(i + 1):
                _pull_update(matrix, factor, a, start + j * width, targets[item : item + width + 1])
                item += 1 + width if targets[item] == LISTED else 1
        for i in range(count):
            a = start + i * width
            for t in lanes(width):
                matrix[first + t] -= 0.5 * matrix[a + t] * factor[a + t]


def _pull_direct(
    plan: Plan, factor: Floats, x: Floats, bar: Floats, matrix: Floats, first: int, a: int, n: int
) -> None:
    """Start a line's adjoints with their part in the solve."""

    def start(t: int, value: float) -> None:
        direct = bar[first + t] * value
        matrix[a + t] = -direct
        matrix[first + t] += 0.5 * direct * factor[a + t]

    read_each(x, plan.heads[a], plan.rows[a : a + n], start)


def _pull_update(matrix: Floats, factor: Floats, a: int, b: int, item: Ints) -> None:
    def pull(t: int, above: float) -> None:
        matrix[a + t] -= above * factor[b + t]
        matrix[b + t] -= above * factor[a + t]

    read_each(matrix, item[0], item[1:], pull)
