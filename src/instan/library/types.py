"""Stan's types, without sizes or constraints."""

from __future__ import annotations

from typing import NamedTuple

_RANKS = {"vector": 1, "row_vector": 1, "matrix": 2}


class Type(NamedTuple):
    """`dims` levels of array around a `base`. Types compare with `==`.

    A base is int, real, vector, row_vector, matrix, tuple (of `parts`), function (whose `parts`
    are its arguments and then its result), void, or string, which only messages hold.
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
        elif self.base == "function":
            text = f"function({', '.join(map(str, self.parts[:-1]))}) returning {self.parts[-1]}"
        return f"array[{',' * (self.dims - 1)}] {text}" if self.dims else text


INT = Type("int")
REAL = Type("real")
VECTOR = Type("vector")
ROW_VECTOR = Type("row_vector")
MATRIX = Type("matrix")
VOID = Type("void")
STRING = Type("string")
# The type of what has not been checked, or has a fault. No checked program holds it.
UNKNOWN = Type("unknown")
