"""Writing a likelihood's nested loops as flat ones, whose rows `collapse` can then merge.

The set-up runs the loops and branches, which only data control, and lists the indices they reach.
"""

from collections.abc import Iterator
from typing import NamedTuple

from instan.compiler.ir.algebra import add, load
from instan.compiler.ir.expr import INT, ONE, ZERO, Expr, Index, Symbol, walk
from instan.compiler.ir.statements import Block, For, If, Statement, Store, has_loop, is_guard
from instan.compiler.passes.hoist import Setup
from instan.compiler.passes.rewriting import parts, substituted
from instan.compiler.passes.tables import has_cell_for_each


class _Leaf(NamedTuple):
    """Terms and checks, and the loops and branches around them, each with the arm that is taken."""

    path: tuple[tuple[Statement, str], ...]
    body: Block

    @property
    def indices(self) -> list[Index]:
        return [s.index for s, _ in self.path if isinstance(s, For)]

    def around(self, block: Block) -> Block:
        for s, arm in self.path[::-1]:
            block = [s.within(lambda _: []).but(**{arm: block})]
        return block


def flatten(loop: For, target: Expr, setup: Setup) -> list[For] | None:
    """A flat loop for each group of terms, if that is possible and may pay."""
    static = setup.static
    if not (has_loop(loop.body) and _is_plain(loop, target, static)):
        return None
    leaves = list(_leaves(loop, ()))
    if not all(len(leaf.indices) == 1 or _may_merge(leaf, static) for leaf in leaves):
        return None
    return [_flat(leaf, setup) for leaf in leaves]


def _is_plain(s: Statement, target: Expr, known: set[Symbol]) -> bool:
    if not isinstance(s, For | If):
        return is_guard(s) or (isinstance(s, Store) and s.buffer is target)
    inside = known | {s.index} if isinstance(s, For) else known
    return all(e.free <= known for e in s.operands) and all(
        _is_plain(inner, target, inside) for block in s.blocks for inner in block
    )


def _leaves(s: Statement, path: tuple[tuple[Statement, str], ...]) -> Iterator[_Leaf]:
    for arm, block in zip(s.block_names, s.blocks, strict=True):
        if own := [inner for inner in block if not inner.blocks]:
            yield _Leaf((*path, (s, arm)), own)
        for inner in block:
            yield from _leaves(inner, (*path, (s, arm)))


def _may_merge(leaf: _Leaf, static: set[Symbol]) -> bool:
    """Whether there is a datum for each row, so that the list is no longer than the data, and
    some index that does not have parameters of its own."""
    loads = [e for e in parts(leaf.body, lambda e: True) if e.op == "load"]
    picks = [e.args[1] for e in loads if e.args[0] not in static]
    direct = set(walk(picks, lambda e: e.op != "load"))
    sized = any(e.args[0] in static and has_cell_for_each(e, leaf.indices) for e in loads)
    return sized and not direct.issuperset(leaf.indices)


def _flat(leaf: _Leaf, setup: Setup) -> For:
    first = leaf.path[0][0]
    assert isinstance(first, For)
    if len(leaf.path) == 1:
        return first.but(body=leaf.body)
    setup.line = first.line
    total = setup.cell("total", 0)
    setup.block += leaf.around([Store(total, ZERO, ONE, adds=True)])
    row = Index(setup.read(total, ZERO, INT))
    lists, done = {x: setup.alloc("list", row.count) for x in leaf.indices}, setup.cell("done", 0)
    with setup.aside() as listing:
        place = setup.read(done, ZERO, INT)
        for index, buffer in lists.items():
            setup.store(buffer, place, index)
        setup.store(done, ZERO, add(place, 1))
    setup.block += leaf.around(listing)
    known: dict[Expr, Expr] = {index: load(buffer, row, INT) for index, buffer in lists.items()}
    return For(row, substituted(leaf.body, known)).but(line=first.line)
