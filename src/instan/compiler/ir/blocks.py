"""A matrix laid out for a vector loop over its rows that has a loop over its columns inside.

Eight rows make a block, and each column of a block is eight adjacent cells. So the loop goes
through memory once, from start to end, however many columns there are.
"""

from instan.compiler.ir.algebra import add, linear, make, maximum, mul
from instan.compiler.ir.expr import Buffer, Expr

ROWS = 8  # a multiple of every vector width


class Blocks(Buffer):
    """Its size is a multiple of `ROWS`, so the arena leaves it that many cells to spare."""

    __slots__ = ()

    def __init__(self, name: str, columns: Expr) -> None:
        """`columns` counts those of all its blocks."""
        super().__init__(name, mul(columns, ROWS))


def block_of(row: Expr) -> Expr:
    return make("shr", row, ROWS.bit_length() - 1)


def blocks_for(rows: Expr) -> Expr:
    return block_of(add(maximum(rows, 0), ROWS - 1))


def cell(row: Expr, column: Expr) -> Expr:
    return add(mul(column, ROWS), _within_block(row))


def is_run_of_blocks(buffer: Expr, index: Expr, row: Expr) -> bool:
    """Whether this is a `cell` of that row."""
    return isinstance(buffer, Blocks) and _within_block(row) in linear(index)


def _within_block(row: Expr) -> Expr:
    return make("and", row, ROWS - 1)
