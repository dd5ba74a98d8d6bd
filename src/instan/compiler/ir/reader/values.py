"""What names hold while a function is read, besides expressions, tensors and tuples."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from instan.compiler.ir.algebra import convert, load
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import INT, POINTER, TYPES, Expr, lift
from instan.compiler.ir.reader.syntax import Definition
from instan.compiler.ir.records import Kind, kinds_of
from instan.compiler.ir.tensors import Tensor, View, row_major


class SubsetError(Exception):
    """A function strays from the subset. This is instan's fault, never the user's."""


class Closure(NamedTuple):
    definition: Definition
    scopes: tuple[dict[str, Any], ...]  # innermost first, and last the globals
    defaults: dict[str, Any]
    path: str

    def frozen(self) -> "Closure":
        """With the values that its names hold now."""
        return self._replace(scopes=(*map(dict, self.scopes[:-1]), self.scopes[-1]))


class Method(NamedTuple):
    function: Any
    owner: Any


@dataclass(frozen=True)
class Range:
    """Not a tuple, so that `tuple(range(n))` is an error and does not list these fields."""

    start: Expr
    passes: Expr
    step: Expr
    lanes: bool


class FunctionPointer(NamedTuple):
    address: Expr
    result: Kind


class RecordPointer(NamedTuple):
    address: Expr
    record: Any  # its class

    def get(self, builder: Builder, name: str) -> Any:
        kind, position = kinds_of(self.record)[name], self.record._offsets[name]
        if kind.form == "scalar":
            return builder.read(self.address, position, TYPES[kind.of])
        words = [load(self.address, position + k, type) for k, type in enumerate(word_types(kind))]
        return from_words(builder, kind, iter(words))

    def put(self, builder: Builder, name: str, value: Expr, adds: bool) -> None:
        kind = kinds_of(self.record)[name]
        if kind.form != "scalar":
            raise SubsetError(f"only Python can bind the field {name}")
        builder.store(
            self.address, self.record._offsets[name], convert(value, TYPES[kind.of]), adds
        )


class RecordList(NamedTuple):
    addresses: Expr
    length: Expr
    record: Any  # their class

    def get(self, position: Expr) -> RecordPointer:
        return RecordPointer(load(self.addresses, position, POINTER), self.record)


def symbolic(value: Any) -> Any:
    """Numbers are always held as expressions."""
    return lift(value) if isinstance(value, float | int) else value


def word_types(kind: Kind) -> list[str]:
    return [TYPES[kind.of]] if kind.form == "scalar" else [POINTER] + [INT] * (kind.slots - 1)


def from_words(builder: Builder, kind: Kind, words: Iterator[Expr]) -> Any:
    first = next(words)
    if kind.form == "array":
        shape = tuple(next(words) for _ in range(kind.rank))
        strides = (*(next(words) for _ in range(kind.strides)), *row_major(shape)[kind.strides :])
        return View(builder, first, shape, TYPES[kind.of], strides=strides)
    if kind.form == "records":
        return RecordList(first, next(words), kind.of)
    if kind.form == "record":
        return RecordPointer(first, kind.of)
    return FunctionPointer(first, kind.of) if kind.form == "function" else first


def has_address(array: Any, strides: int) -> bool:
    """Whether it is in memory, and contiguous but for its first `strides` axes."""
    return isinstance(array, View) and array.strides[strides:] == row_major(array.shape)[strides:]


def to_words(value: Any, strides: int = 0) -> tuple[Expr, ...]:
    if has_address(value, strides):
        return (value.address, *value.shape, *value.strides[:strides])
    if isinstance(value, Tensor):
        raise SubsetError("only a contiguous array can be passed by address")
    return (value.address if isinstance(value, RecordPointer | FunctionPointer) else value,)
