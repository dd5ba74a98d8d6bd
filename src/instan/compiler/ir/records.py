"""Records: state that Python and machine code share."""

import collections.abc
import functools
import typing
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Generic, TypeVar

import numpy as np

R = TypeVar("R", bound="Record")


@dataclass(frozen=True)
class Kind:
    """What an annotation says about a value that crosses into machine code."""

    form: str  # scalar, array, record, records, function, address or none
    of: Any = None  # the element type, the record's class, or the function's result
    rank: int = 0
    strides: int = 0  # how many leading axes of an array may have any stride

    @property
    def slots(self) -> int:
        """An array is its address, its extents and then those strides."""
        return 1 + self.rank + self.strides


def kind_of(annotation: Any) -> Kind:
    if annotation in (None, type(None)):
        return Kind("none")
    if annotation in (float, int, bool):
        return Kind("scalar", annotation)
    origin, details = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return Kind("address") if details[1] == "address" else Kind("array", *details[1:])
    if origin is Records:
        return Kind("records", details[0], rank=1)
    if origin is collections.abc.Callable:
        return Kind("function", kind_of(details[1]))
    if isinstance(annotation, type) and issubclass(annotation, Record):
        return Kind("record", annotation)
    raise TypeError(f"{annotation} cannot cross into machine code")


def _kinds_of(annotated: Any) -> dict[str, Kind]:
    """The kinds of a function's arguments and "return", or of a record's fields."""
    hints = typing.get_type_hints(annotated, include_extras=True)
    return {name: kind_of(hint) for name, hint in hints.items() if not name.startswith("_")}


kinds_of: collections.abc.Callable[[Any], dict[str, Kind]] = functools.cache(_kinds_of)


def flatten(kind: Kind, value: Any) -> tuple[Any, ...]:
    """The machine words that stand for a value."""
    if kind.form == "scalar":
        return (value,)
    if kind.form == "array":
        if value.dtype != kind.of or value.ndim != kind.rank or not value.flags.c_contiguous:
            raise TypeError(f"expected a contiguous {kind.of.__name__} array of rank {kind.rank}")
        return (value.ctypes.data, *value.shape)
    if kind.form == "records":
        return (value.addresses.ctypes.data, len(value))
    if isinstance(value, int):
        return (value,)
    if kind.form == "address" and hasattr(value, "bit_generator"):
        return (value.bit_generator.ctypes.bit_generator.value,)
    # A plain Python function has no address, and serves only code that runs as plain Python.
    return (getattr(value, "address", 0),)


# Machine code may load a field that it never uses. So a field whose record is not bound yet points
# here, where every word points here again, and no such load can fault.
_UNBOUND = np.zeros(512, np.int64)
_UNBOUND[:] = _UNBOUND_ADDRESS = _UNBOUND.ctypes.data


class Record:
    """A C-like struct with annotated fields: scalars, arrays, records and function pointers.

    Both sides may change scalars and the contents of arrays; only Python binds the other fields.
    Machine code inlines the methods that it calls.
    """

    _offsets: ClassVar[dict[str, int]]
    _blank: ClassVar[np.ndarray]

    def __init_subclass__(cls) -> None:
        cls._offsets, words = {}, list[int]()
        for name, kind in kinds_of(cls).items():
            cls._offsets[name] = len(words)
            setattr(cls, name, _field(name, kind, len(words)))
            words += [_UNBOUND_ADDRESS if kind.form == "record" else 0] * kind.slots
        # Spare words keep the records of different threads off each other's cache lines.
        cls._blank = np.array(words + [0] * 8, np.int64)

    def __init__(self, **fields: Any) -> None:
        self._words = self._blank.copy()
        self._floats = self._words.view(float)
        self._bound: dict[str, Any] = {}
        self.address = self._words.ctypes.data
        for name, value in fields.items():
            setattr(self, name, value)


class Records(Generic[R]):
    """A list of records, as a field of another. Machine code may index it and take its length."""

    def __init__(self, items: collections.abc.Iterable[R]) -> None:
        self._items = tuple(items)
        self.addresses = np.array([item.address for item in self._items], np.int64)

    def __getitem__(self, index: int) -> R:
        return self._items[index]

    def __iter__(self) -> collections.abc.Iterator[R]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)


def _field(name: str, kind: Kind, offset: int) -> property:
    convert, is_float, place = kind.of, kind.of is float, slice(offset, offset + kind.slots)

    def read(record: Record) -> Any:
        return convert((record._floats if is_float else record._words).item(offset))

    def write(record: Record, value: Any) -> None:
        (record._floats if is_float else record._words)[offset] = value

    def bind(record: Record, value: Any) -> None:
        record._words[place] = flatten(kind, value)
        record._bound[name] = value

    if kind.form == "scalar":
        return property(read, write)
    return property(lambda record: record._bound[name], bind)
