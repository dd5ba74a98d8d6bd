"""Arrays as the compiler sees them: a shape, and a way to write the code for one entry."""

from collections.abc import Callable
from functools import cached_property, reduce
from typing import NamedTuple, TypeAlias

from instan.compiler.ir.algebra import add, convert, mul, offset, product
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import BOOL, INT, ONE, ZERO, Buffer, Expr, Index
from instan.compiler.ir.statements import Alloc

Shape: TypeAlias = tuple[Expr, ...]


class Span(NamedTuple):
    """A run of positions along one axis."""

    start: Expr
    length: Expr


class Tensor:
    """An array without storage, whose entries are computed where they are read."""

    is_cheap = False  # whether it is picked from a matrix in memory, and so needs no copy

    def __init__(
        self, builder: Builder, shape: Shape, entry: Callable[..., Expr], element: str | None = None
    ) -> None:
        self.builder, self.shape, self.at = builder, shape, entry
        if element:
            self.element = element

    @cached_property
    def element(self) -> str:
        with self.builder.aside():
            type = self.at(*map(Index, self.shape)).type
        return INT if type == BOOL else type

    @property
    def size(self) -> Expr:
        return product(self.shape)

    def part(self, *picks: "Pick") -> "Tensor":
        """Pick along the leading axes: one position, a span, or the positions in a tensor."""
        return Tensor(
            self.builder,
            self.part_shape(picks),
            lambda *index: self.at(*self.part_index(picks, index)),
            vars(self).get("element"),
        )

    def part_shape(self, picks: tuple["Pick", ...]) -> Shape:
        kept = [p for p in picks if not isinstance(p, Expr)]
        lengths = [p.length if isinstance(p, Span) else p.shape[0] for p in kept]
        return (*lengths, *self.shape[len(picks) :])

    @staticmethod
    def part_index(picks: tuple["Pick", ...], index: Shape) -> Shape:
        rest = iter(index)

        def position(pick: Pick) -> Expr:
            if isinstance(pick, Expr):
                return pick
            return add(pick.start, next(rest)) if isinstance(pick, Span) else pick.at(next(rest))

        return (*map(position, picks), *rest)

    def get(self, *picks: "Pick") -> "Expr | Tensor":
        part = self.part(*picks)
        return part if part.shape else part.at()

    def transposed(self) -> "Tensor":
        return Tensor(self.builder, self.shape[::-1], lambda *index: self.at(*index[::-1]))

    def copied(self, name: str = "copy") -> "View":
        buffer = Buffer(name, self.size)
        self.builder.emit(Alloc(buffer))
        strides = row_major(self.shape)
        with self.builder.loops(self.shape, lanes=True) as index:
            value = self.at(*index)
            self.builder.store(buffer, _dot(index, strides), value)
        return View(self.builder, buffer, self.shape, INT if value.type == BOOL else value.type)

    def stored(self) -> "View":
        """The same entries in memory, to be read more than once."""
        return self.copied()


class View(Tensor):
    """An array in a buffer."""

    def __init__(
        self,
        builder: Builder,
        buffer: Expr,
        shape: Shape,
        element: str,
        start: Expr = ZERO,
        strides: Shape | None = None,
    ) -> None:
        super().__init__(builder, shape, self._read, element)
        self.buffer, self.start = buffer, start
        self.strides = row_major(shape) if strides is None else strides

    def position(self, index: Shape) -> Expr:
        return add(self.start, _dot(index, self.strides))

    def _read(self, *index: Expr) -> Expr:
        return self.builder.read(self.buffer, self.position(index), self.element)

    def put(self, index: Shape, value: Expr, adds: bool = False) -> None:
        self.builder.store(self.buffer, self.position(index), convert(value, self.element), adds)

    def assign(self, source: Expr | Tensor, picks: tuple["Pick", ...] = ()) -> None:
        """Set the picked entries. The source does not read them."""
        distinct = not any(isinstance(pick, Tensor) for pick in picks)
        with self.builder.loops(self.part_shape(picks), lanes=distinct) as index:
            value = source.at(*index) if isinstance(source, Tensor) else source
            self.put(self.part_index(picks, index), value)

    def part(self, *picks: "Pick") -> Tensor:
        firsts = [p.start if isinstance(p, Span) else p for p in picks if not isinstance(p, Tensor)]
        if len(firsts) < len(picks):
            picked = super().part(*picks)
            picked.is_cheap = len(self.shape) > 1 or self.start.op != "const"
            return picked
        dropped = {axis for axis, pick in enumerate(picks) if isinstance(pick, Expr)}
        strides = tuple(step for axis, step in enumerate(self.strides) if axis not in dropped)
        start = self.position(tuple(firsts))
        return View(self.builder, self.buffer, self.part_shape(picks), self.element, start, strides)

    def transposed(self) -> "View":
        shape, strides = self.shape[::-1], self.strides[::-1]
        return View(self.builder, self.buffer, shape, self.element, self.start, strides)

    def stored(self) -> "View":
        return self

    @property
    def address(self) -> Expr:
        return offset(self.buffer, self.start)


Pick: TypeAlias = Expr | Span | Tensor


def new_array(
    builder: Builder, name: str, shape: Shape, element: str, zeroed: bool = False
) -> View:
    return View(builder, builder.alloc(name, product(shape), zeroed), shape, element)


def row_major(shape: Shape) -> Shape:
    strides = [ONE]
    for extent in shape[:0:-1]:
        strides.append(mul(strides[-1], extent))
    return tuple(strides[::-1]) if shape else ()


def _dot(index: Shape, strides: Shape) -> Expr:
    return reduce(add, map(mul, index, strides), ZERO)
