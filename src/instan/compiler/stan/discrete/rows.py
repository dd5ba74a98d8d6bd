"""What transformed data work out about a factor: that it reads no cell out of range, and which
of its passes belong to each cell."""

from __future__ import annotations

from instan.compiler.library.types import INT
from instan.compiler.stan import tree
from instan.compiler.stan.discrete import nodes
from instan.compiler.stan.discrete.folding import fold
from instan.compiler.stan.discrete.nests import Guard, Loop, Nest
from instan.compiler.stan.discrete.nodes import but, call, index, minus, operate, plus
from instan.compiler.stan.tree import Declaration, Expression, Statement


def skeleton(steps: list[Statement]) -> Nest:
    """The loops and guards that the data alone decide."""
    nest = Nest([])
    for step in steps:
        if isinstance(step, Loop | Guard) and nodes.is_fixed(step, nest.counters):  # type: ignore[arg-type]
            nest.steps.append(step)
    return nest


def in_range(use: Expression) -> Expression:
    base, indices = nodes.picked(use)
    sizes = tree.extents(base.declaration)  # type: ignore[attr-defined]
    return nodes.chained("&&", [nodes.between(1, *x) for x in zip(indices, sizes, strict=False)])


def range_check(nest: Nest, use: Expression) -> Statement:
    """A pass that reads no cell of the array would belong to none, and so be lost in silence."""
    base, indices = nodes.picked(use)
    cell = [x for each in indices for x in (", ", each)][1:]
    fault = nodes.reject(use, f"{base.name}[", *cell, "] is out of range")  # type: ignore[attr-defined]
    check = nodes.when(nodes.negation(in_range(use)), fault)
    return fold(Nest([*skeleton(nest.steps).steps, check]).statement())


def _position(cell: list[Expression], sizes: list[Expression]) -> Expression:
    position = cell[0]
    for own, size in zip(cell[1:], sizes[1:], strict=True):
        position = plus(operate(minus(position, 1), "*", size), own)
    return position


def _table(name: str, size: Expression) -> Declaration:
    return but(nodes.local(name, INT.array(), size), role="top", block="transformed data")


def grouped(
    nest: Nest, array: Declaration, indices: list[Expression], cell: list[Expression]
) -> tuple[Nest, list[Statement]]:
    """The passes in which the indices are the cell, from a list; and what makes that list."""
    sizes, stop = tree.extents(array), nest.after_loops(*indices)
    guards = [step for step in nest.steps[stop:] if isinstance(step, Guard)]
    listed, cells = skeleton([*nest.steps[:stop], *guards]), nodes.chained("*", sizes)
    ends = _table(f"{array.name}_ends", plus(cells, 1))
    rows = {
        x: _table(f"{array.name}_{x.name}", index(ends, plus(cells, 1))) for x in listed.counters
    }
    own, filled = _position(indices, sizes), nodes.local("filled", ends.type, plus(cells, 1))

    def in_each_pass(*body: Statement) -> Statement:
        return Nest([*listed.steps, *body]).statement()

    noting = [nodes.assign(index(rows[x], index(filled, own)), x) for x in rows]
    making = [
        *nodes.declare(ends, call("rep_array", 0, plus(cells, 1), type=ends.type)),
        in_each_pass(nodes.increase(index(ends, plus(own, 1)), 1)),
        nodes.assign(ends, call("cumulative_sum", ends, type=ends.type)),
        *(first for table in rows.values() for first in nodes.declare(table)),
        nodes.block(
            *nodes.declare(filled, ends),
            in_each_pass(nodes.increase(index(filled, own), 1), *noting),
        ),
    ]
    row, place = nodes.counter("row"), _position(cell, sizes)
    passes = nodes.made(Loop, row, plus(index(ends, place), 1), index(ends, plus(place, 1)))
    # Other cells that are picked through these indices are then plainly those of this cell.
    known = {nodes.key(x): y for x, y in zip(indices, cell, strict=True) if nodes.names(x)}
    rest = Nest([x for x in nest.steps if x not in listed.steps])
    rest = rest.changed(lambda x: known.get(nodes.key(x)) if isinstance(x, Expression) else None)
    values = {counter: index(table, row) for counter, table in rows.items()}
    return Nest([passes, *(nodes.substitute(x, values) for x in rest.steps)]), making
