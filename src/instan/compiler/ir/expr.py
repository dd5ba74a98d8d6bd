"""Expressions: pure, total and shared.

Equal expressions are one object, so `is` compares them and common work is done once. None can
fault: a `load` is clamped to its buffer and an integer division by zero gives some number. So an
expression may be computed wherever its symbols are defined. Checks are statements of their own.

    const, symbol
    add sub mul div neg abs sqrt floor rint copysign fma detach       arithmetic
    quot rem shl shr lshr and or xor                                  integers; the last three bools
    lt le eq ne below not select                                      `below` is unsigned `lt`
    to_float to_int bits from_bits                                    conversions
    within(index, extent)     the index, which a check has shown to be in range wherever it counts
    load(buffer, index)       of memory that nothing writes any more
    offset(buffer, index)     an address to hand to a call
    call(...)                 a pure function: `value` is its Callee
    sum(index, body)          over the index's range
    density(variate, ...)     one term of a log density: `value` is its Term
"""

import functools
import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

FLOAT, INT, BOOL, POINTER = "double", "i64", "i1", "ptr"
TYPES = {float: FLOAT, int: INT, bool: BOOL}
# The most passes of a loop that is unrolled: anywhere, and inside a long loop, which can then be
# vectorised instead.
TINY, SMALL = 4, 8

_NOTHING: frozenset["Symbol"] = frozenset()
_interned: dict[tuple[Any, ...], weakref.ref["Expr"]] = {}
_serials = itertools.count()


class Expr:
    __slots__ = ("__weakref__", "args", "costly", "free", "height", "op", "type", "value")

    def __init__(self, op: str, args: tuple["Expr", ...], type: str, value: Any) -> None:
        self.op, self.args, self.type, self.value = op, args, type, value
        free, height, costly = _NOTHING, 0, op in ("call", "sum", "density")
        for arg in args:
            if not arg.free <= free:
                free = free | arg.free if free else arg.free
            if arg.height >= height:
                height = arg.height + 1
            costly = costly or arg.costly
        if op == "sum":
            free = (free - args[0].free) | args[0].value.free
        self.free: frozenset[Symbol] = free
        self.height: int = height
        self.costly: bool = costly

    def __repr__(self) -> str:
        from instan.compiler.ir.printer import show_expr

        return show_expr(self)

    def __bool__(self) -> bool:
        raise TypeError(f"{self} is not known until the program runs")


class Symbol(Expr):
    """A value that a statement defines."""

    __slots__ = ("name", "serial")

    def __init__(self, name: str, type: str, value: Any = None) -> None:
        super().__init__("symbol", (), type, value)
        self.free = frozenset((self,))
        self.name, self.serial = name, next(_serials)


class Index(Symbol):
    """A loop's counter, from 0 and below `count`."""

    __slots__ = ()

    def __init__(self, count: Expr, name: str = "i") -> None:
        super().__init__(name, INT, count)

    @property
    def count(self) -> Expr:
        return self.value


class Buffer(Symbol):
    """Flat memory of 8-byte cells, with one to spare at the end for clamped accesses.

    A constant buffer is never written. A buffer without a size is given one by `Resize`.
    """

    __slots__ = ("constant", "size")

    def __init__(self, name: str, size: Expr | None, constant: bool = False) -> None:
        super().__init__(name, POINTER)
        self.size, self.constant = size, constant


class Term(NamedTuple):
    """What a `density` node stands for."""

    family: str
    lpdf: Callable[..., float]
    # For `~`, which arguments Stan would differentiate: terms that read none of them are dropped.
    varies: tuple[bool, ...] | None


Operand: TypeAlias = Expr | float | int | bool


def node(op: str, args: tuple[Expr, ...], type: str, value: Any = None) -> Expr:
    """The one expression with these parts. `algebra.make` simplifies first."""
    # A float's key is its text: 0.0 equals -0.0, and NaN does not equal itself.
    key = (op, args, type, value.hex() if isinstance(value, float) else value)
    known = _interned.get(key)
    found = known() if known else None
    if found is None:
        found = Expr(op, args, type, value)
        # A callback in Python, as a `WeakValueDictionary` has, would swallow a Ctrl-C.
        _interned[key] = weakref.ref(found, functools.partial(_interned.pop, key))
    return found


def lift(x: Operand) -> Expr:
    if isinstance(x, Expr):
        return x
    if isinstance(x, bool):
        return node("const", (), BOOL, x)
    if isinstance(x, int):
        return node("const", (), INT, (x + 2**63) % 2**64 - 2**63)
    if isinstance(x, float):
        return node("const", (), FLOAT, float(x))
    raise TypeError(f"expected a scalar, found {x!r}")


ZERO, ONE, TRUE, FALSE = lift(0), lift(1), lift(True), lift(False)
FLOAT_ZERO, FLOAT_ONE = lift(0.0), lift(1.0)
# The count of a loop that only a break ends.
ENDLESS = lift(2**62)


def is_tiny(count: Expr) -> bool:
    return count.op == "const" and count.value <= TINY


def watermark() -> int:
    """A mark that tells the symbols made so far from later ones."""
    return next(_serials)


def predates(e: Expr, mark: int) -> bool:
    return all(symbol.serial < mark for symbol in e.free)


def in_order(symbols: Iterable[Symbol]) -> list[Symbol]:
    """Oldest first. Sets have no stable order, and equal programs must give equal code."""
    return sorted(symbols, key=lambda symbol: symbol.serial)


def with_sizes(symbols: Iterable[Symbol]) -> set[Symbol]:
    """The symbols, and those that clamped accesses to the buffers among them read."""
    found = set(symbols)
    for symbol in list(found):
        if isinstance(symbol, Buffer) and symbol.size is not None:
            found |= with_sizes(symbol.size.free)
    return found


def walk(roots: Iterable[Expr], enter: Callable[[Expr], Any] = lambda e: True) -> Iterator[Expr]:
    """Each distinct subexpression, parents first, going only into those that `enter` accepts."""
    stack, seen = list(roots)[::-1], set()
    while stack:
        e = stack.pop()
        if e not in seen:
            seen.add(e)
            yield e
            if enter(e):
                stack.extend(e.args[::-1])
