"""What is known to be in each buffer at one point of a program."""

from collections.abc import Iterable
from typing import NamedTuple

from instan.compiler.ir.algebra import select
from instan.compiler.ir.expr import Expr, Index, predates, walk


class Formula(NamedTuple):
    """Each cell holds `value` with `position` set to its own. No value stands for zero."""

    position: Index | None
    value: Expr | None


class Contents(NamedTuple):
    # Either cells at constant positions, which override the formula, or one cell anywhere.
    # None marks a cell that has changed in an unknown way.
    cells: dict[Expr, Expr | None]
    formula: Formula | None = None


UNKNOWN = Contents({})


def can_speculate(e: Expr, mark: int) -> bool:
    """Whether an expression from a branch may stand outside it, as the branch's sums may not."""
    sums = (x for x in walk([e], lambda x: x.costly) if x.op == "sum")
    return predates(e, mark) and all(predates(x.args[0], mark) for x in sums)


class Memory(dict[Expr, Contents]):
    def __missing__(self, buffer: Expr) -> Contents:
        return UNKNOWN

    def store(self, buffer: Expr, index: Expr, value: Expr | None) -> None:
        cells, formula = self[buffer]
        if index.op != "const":
            self[buffer] = Contents({index: value})
        else:
            others = {at: held for at, held in cells.items() if at.op == "const"}
            self[buffer] = Contents(others | {index: value}, formula)

    def forget(self, buffers: Iterable[Expr]) -> None:
        for buffer in buffers:
            self.pop(buffer, None)

    def of(self, buffers: Iterable[Expr]) -> dict[Expr, Contents]:
        return {buffer: self[buffer] for buffer in buffers}

    def join(self, test: Expr, then: dict[Expr, Contents], mark: int) -> None:
        """After a branch, given what its first arm left. This holds what the second left."""
        for buffer, first in then.items():
            second = self[buffer]
            cells: dict[Expr, Expr | None] = {}
            for index in first.cells | second.cells:
                a, b = first.cells.get(index), second.cells.get(index)
                cells[index] = None
                if (
                    a is not None
                    and b is not None
                    and can_speculate(a, mark)
                    and can_speculate(b, mark)
                ):
                    cells[index] = select(test, a, b)
            self[buffer] = Contents(
                cells, first.formula if first.formula is second.formula else None
            )
