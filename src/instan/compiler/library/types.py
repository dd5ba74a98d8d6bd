"""Stan's types, without sizes or constraints."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

_RANKS = {"vector": 1, "row_vector": 1, "matrix": 2}


class Type(NamedTuple):
    """`dims` levels of array around a `base`. Types compare with `==`.

    A base is int, real, vector, row_vector, matrix, tuple (of `parts`) or void; or function or
    string, which only the arguments of some calls and of messages have.
    """

    base: str
    dims: int = 0
    parts: tuple[Type, ...] = ()

    @property
    def rank(self) -> int:
        """How many indices reach a scalar or a tuple: 3 for `array[] matrix`."""
        return self.dims + _RANKS.get(self.base, 0)

    @property
    def scalar(self) -> bool:
        return self.dims == 0 and self.base in ("int", "real")

    @property
    def discrete(self) -> bool:
        """Whether it holds nothing but ints."""
        return all(p.discrete for p in self.parts) if self.base == "tuple" else self.base == "int"

    def array(self, dims: int = 1) -> Type:
        """This type inside `dims` more levels of array; a negative number removes levels."""
        return Type(self.base, self.dims + dims, self.parts)

    def __str__(self) -> str:
        text = self.base
        if self.base == "tuple":
            text = f"tuple({', '.join(map(str, self.parts))})"
        return f"array[{',' * (self.dims - 1)}] {text}" if self.dims else text


INT = Type("int")
REAL = Type("real")
VECTOR = Type("vector")
ROW_VECTOR = Type("row_vector")
MATRIX = Type("matrix")
VOID = Type("void")
FUNCTION = Type("function")
STRING = Type("string")
# The type of what has not been checked, or has a fault. No checked program holds it.
UNKNOWN = Type("unknown")


def promotions(given: Type, wanted: Type) -> int | None:
    """How many ints must become reals for one type to serve as another; None if it cannot."""
    if given == wanted:
        return 0
    if given.dims != wanted.dims or len(given.parts) != len(wanted.parts):
        return None
    if not given.parts:
        return 1 if (given.base, wanted.base) == ("int", "real") else None
    costs = [promotions(*pair) for pair in zip(given.parts, wanted.parts, strict=True)]
    return None if None in costs else sum(filter(None, costs))


def common(types: Sequence[Type]) -> Type | None:
    """The least type that all of these promote to, if there is one."""
    first = types[0]
    if any((t.dims, len(t.parts)) != (first.dims, len(first.parts)) for t in types):
        return None
    if first.parts:
        parts = [common(column) for column in zip(*(t.parts for t in types), strict=True)]
        return None if None in parts else Type("tuple", first.dims, tuple(filter(None, parts)))
    bases = {t.base for t in types}
    if bases == {"int", "real"}:
        return REAL.array(first.dims)
    return first if len(bases) == 1 else None
