"""Planning a sparse factor: an order of minimum degree, and batches of columns that are alike."""

from typing import NamedTuple

import numpy as np

from instan.compiler.ir.records import Record
from instan.compiler.ir.subset import Array, Ints, Ints2, routine
from instan.inference.maps.latent.cells import LISTED, head_of
from instan.inference.maps.latent.factor import (
    COUNT,
    FIRST,
    INSIDE,
    PANEL,
    START,
    TARGETS,
    WIDTH,
    Plan,
)
from instan.inference.maps.latent.graph import TooLarge, more_room
from instan.inference.maps.latent.table import Table
from instan.inference.team import Team

# Degrees up to this count as equal. A chain is then halved in rounds, which SIMD can share out.
_SMALL = 4
_NARROWEST = 6  # batch that is quicker than its columns one by one
_SHORTEST, _WIDEST = 12, 16  # of a panel: its shared rows, and its columns
_WIDE, _HUB_SHARE = 16, 12  # a batch worth parting off; and a row in one of so many columns
# For each variable. A step is its place in the order, and a level its height in the factor's tree.
_DEGREE, _EDGES, _TICKET, _STEP, _LEVEL = range(5)
_FULL, _DEAR, _DONE = range(3)


class Elimination(Record):
    """The graph of a matrix, whose last variable is never eliminated. Lists end at row 0."""

    variables: Ints2
    cells: Table  # numbers the edges
    edges: Ints2  # two rows for each: a neighbour, and the next row in the list
    # A queue of tickets for each degree. Only a variable's latest ticket counts.
    queues: Ints2  # the first and the last
    tickets: Ints2  # a variable, and the next ticket
    issued: int
    least: int  # no queue before it has tickets
    columns: Ints2  # for each entry of the factor: its column, its row and its cell
    entries: int

    def cell(self, a: int, b: int) -> int:
        return self.cells.number((max(a, b) << 31) + min(a, b))

    def connect(self, a: int, b: int) -> int:
        known, cell = self.cells.count, self.cell(a, b)
        if cell == known:
            for side, own, other in ((1, a, b), (2, b, a)):
                row = 2 * cell + side
                self.edges[row, 0], self.edges[row, 1] = other, self.variables[own, _EDGES]
                self.variables[own, _EDGES] = row
                self.variables[own, _DEGREE] += 1
        return cell

    def enqueue(self, variable: int) -> None:
        degree = max(self.variables[variable, _DEGREE], _SMALL)
        self.issued += 1
        self.variables[variable, _TICKET], self.tickets[self.issued, 0] = self.issued, variable
        if self.queues[degree, 0] == 0:
            self.queues[degree, 0] = self.issued
        else:
            self.tickets[self.queues[degree, 1], 1] = self.issued
        self.queues[degree, 1], self.least = self.issued, min(self.least, degree)

    def dequeue(self) -> int:
        variable, ticket = 0, -1
        while self.variables[variable, _TICKET] != ticket:
            while self.queues[self.least, 0] == 0:
                self.least += 1
            ticket = self.queues[self.least, 0]
            variable = self.tickets[ticket, 0]
            self.queues[self.least, 0] = self.tickets[ticket, 1]
        return variable


@routine("cells")
def _eliminate(graph: Elimination, low: Ints, high: Ints, cells: Ints, most: int) -> int:
    """Take the variable with the fewest neighbours, join those to each other, and so on."""
    variables, columns, last = graph.variables, graph.columns, len(graph.variables) - 1
    for k in range(len(low)):
        cells[k] = graph.connect(low[k], high[k]) if low[k] != high[k] else -1
    for variable in range(last):
        graph.enqueue(variable)
    for step in range(last):
        pivot, first = graph.dequeue(), graph.entries
        variables[pivot, _STEP], row = step + 1, variables[pivot, _EDGES]
        degree = variables[pivot, _DEGREE]
        most -= degree * (degree + 1) // 2
        # The rest have as many neighbours or more, so they will cost at least a dense block's work.
        if most < degree**3 // 6 - degree**2:
            return _DEAR
        if graph.cells.count + degree * degree // 2 >= len(columns):
            return _FULL
        while row != 0:
            other, at = graph.edges[row, 0], graph.entries
            if variables[other, _STEP] == 0:
                columns[at, 0], columns[at, 1], columns[at, 2] = pivot, other, (row - 1) // 2
                graph.entries += 1
            row = graph.edges[row, 1]
        for a in range(first, graph.entries):
            for b in range(first, a):
                graph.connect(columns[a, 1], columns[b, 1])
        for a in range(first, graph.entries):
            other = columns[a, 1]
            variables[other, _DEGREE] -= 1
            variables[other, _LEVEL] = max(variables[other, _LEVEL], variables[pivot, _LEVEL] + 1)
            if other != last:
                graph.enqueue(other)
    return _DONE


class Ordered(NamedTuple):
    plan: Plan
    columns: Array  # of each variable
    positions: Array  # of the cells that were given


def order(team: Team, count: int, low: Array, high: Array, most: int) -> Ordered:
    """For `count` variables and a border, with entries in these cells and up to `most` updates."""
    room, cells = 2 * len(low) + count, np.empty(len(low), int)
    while True:
        graph = Elimination(
            variables=np.zeros((count + 1, _LEVEL + 1), int),
            cells=Table.holding(room),
            edges=np.empty((2 * room + 1, 2), int),
            queues=np.zeros((count + _SMALL + 1, 2), int),
            tickets=np.zeros((room + count + 1, 2), int),
            columns=np.empty((room, 3), int),
        )
        outcome = team.call(_eliminate, graph, low, high, cells, most)
        if outcome == _DEAR:
            raise TooLarge
        if outcome == _DONE:
            plan, columns, positions = _lay_out(team, graph, count)
            return Ordered(plan, columns, np.where(cells < 0, columns[low], positions[cells]))
        room = more_room(room, most + 2 * len(low) + count)


def _kinds(pivots: Array, others: Array, sizes: Array, levels: Array) -> Array:
    """Number the variables by batch. Those of one level do not touch, and need as many entries.

    They are also parted by the rows that many columns have, which a whole batch can then share.
    """
    hubs = np.bincount(others)[others] >= max(len(sizes) / _HUB_SHARE, _WIDE)
    marks = np.bincount(pivots, hubs * np.sqrt(others + 2.0), len(sizes)).round(6)
    shapes = levels * (len(sizes) + 1) + sizes
    _, kinds, counts = np.unique(shapes + 1j * marks, return_inverse=True, return_counts=True)
    return np.unique(shapes + 1j * marks * (counts[kinds] >= _WIDE), return_inverse=True)[1]


def _parents(graph: Elimination, count: int) -> Array:
    """For each variable, the first of its column's rows to be eliminated, or else the border."""
    pivots, others, _ = graph.columns[: graph.entries].T
    steps, first = np.r_[graph.variables[:count, _STEP] - 1, count], np.full(count, count)
    np.minimum.at(first, pivots, steps[others])
    return np.argsort(steps)[first]


def _leaders(parents: Array, sizes: Array, is_alone: Array) -> Array:
    """For each variable, the last of its panel, or itself."""
    leaders, widths = np.arange(len(sizes)), np.ones(len(sizes), int)
    fitting = np.r_[np.where(is_alone & (sizes >= _SHORTEST), sizes + 1, -1), -1]
    children = np.flatnonzero(is_alone & (fitting[parents] == sizes))
    children = children[np.unique(parents[children], return_index=True)[1]]
    for child in children[np.argsort(sizes[children])].tolist():
        if widths[leader := leaders[parents[child]]] < _WIDEST:
            leaders[child], widths[leader] = leader, widths[leader] + 1
    return leaders


def _turns(parents: Array) -> Array:
    """Each variable's place among its parent's children.

    Siblings update the same cells, and are kept apart so that one need not wait for another.
    """
    count = len(parents)
    by_parent = np.argsort(parents, kind="stable")
    turns = np.empty(count, int)
    turns[by_parent] = np.arange(count) - np.searchsorted(parents[by_parent], parents[by_parent])
    return turns


def _lay_out(team: Team, graph: Elimination, count: int) -> Ordered:
    pivots, others, cells = graph.columns[: graph.entries].T
    sizes, levels = np.bincount(pivots, minlength=count), graph.variables[:count, _LEVEL]
    kinds = _kinds(pivots, others, sizes, levels)
    parents, is_alone = _parents(graph, count), np.bincount(kinds)[kinds] < _NARROWEST
    leaders = _leaders(parents, sizes, is_alone)
    ordered = np.lexsort((-sizes, np.where(is_alone, leaders, _turns(parents)), kinds[leaders]))
    variables, sizes = np.r_[ordered, count], sizes[ordered]
    columns = np.argsort(variables)
    is_first = is_alone[ordered] | (np.diff(kinds[leaders][ordered], prepend=-1) != 0)
    batch, firsts = np.cumsum(is_first) - 1, np.flatnonzero(is_first)
    batches = np.zeros((len(firsts), PANEL + 1), int)
    batches[:, FIRST], batches[:, WIDTH] = firsts, np.bincount(batch)
    widths = np.bincount(leaders, minlength=count)[ordered[firsts]]
    batches[:, PANEL] = np.where(widths == 0, INSIDE, widths * (widths > 1))
    before = np.cumsum(sizes) - sizes
    batches[:, COUNT], batches[:, START] = sizes[firsts], count + 1 + before[firsts]

    by_place = np.lexsort((columns[others], columns[pivots]))
    column, row = columns[pivots[by_place]], columns[others[by_place]]
    own = batches[batch[column]]
    rank = np.arange(len(column)) - before[column]
    places = own[:, START] + rank * own[:, WIDTH] + column - own[:, FIRST]
    rows, positions = np.zeros(count + 1 + len(places), int), np.zeros(len(places) + 1, int)
    rows[places], positions[cells[by_place]] = row, places

    counts = batches[:, COUNT] * (batches[:, PANEL] != INSIDE)
    room = (batches[:, WIDTH] + 1) @ (counts * (counts + 1) // 2)
    plan = Plan(count=count, batches=batches, rows=rows, heads=np.zeros_like(rows))
    plan.room = counts[batches[:, PANEL] > 0].max(initial=0) ** 2
    plan.targets = np.zeros(room + count + 1, int)
    used = team.call(_find_targets, plan, graph, variables, positions)
    plan.targets = plan.targets[: used + count + 1].copy()
    return Ordered(plan, columns, positions)


@routine()
def _find_targets(plan: Plan, graph: Elimination, variables: Ints, positions: Ints) -> int:
    """Write the heads and targets that `Plan` describes, and return the length of the latter."""
    used, rows, targets = 0, plan.rows, plan.targets
    for k in range(len(plan.batches)):
        _, width, count, start, _ = plan.batch(k)
        plan.batches[k, TARGETS] = used
        for i in range(count):
            a = start + i * width
            plan.heads[a] = head_of(rows[a : a + width])
            for j in range(0 if plan.batches[k, PANEL] == INSIDE else i + 1):
                for t in range(width):
                    one, other = rows[a + t], rows[start + j * width + t]
                    at = one if i == j else positions[graph.cell(variables[one], variables[other])]
                    targets[used + 1 + t] = at
                targets[used] = head_of(targets[used + 1 : used + 1 + width])
                used += 1 + width if targets[used] == LISTED else 1
    return used
