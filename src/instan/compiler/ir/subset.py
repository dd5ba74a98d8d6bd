"""The Python subset that compiles to machine code, and what its words mean in plain Python.

Statements: assignment (also augmented, and to tuples), `if`, `while`, `for` over `range` (with
a constant step), `lanes` or a tuple, `break`, `continue`, `return`, and nested `def`.

Values:
- `float`, `int` (64 bits) and `bool`. `//` and `%` are for operands that are not negative, and
  `**` takes a small constant whole exponent. `and`, `or` and `a if c else b` are lazy.
- Arrays of any rank: `x[i]`, `x[i, j]`, `x[a:b]`, `x[:, j]`, `x.T`, `x.shape`, `x.ndim`, `x.size`,
  `x.dtype`, `len(x)`, `x.copy()`, and `x[...] = scalar or array` for any such index. Indices are
  never negative and are not checked. There is no arithmetic on whole arrays: use `tabulate`.
  A name keeps one array for the length of a loop.
- A `Record`, the function pointers in its `Callable` fields, and its lists of `Records`.
- Anything known while reading: constants, strings, `None`, tuples (also starred), closures and
  attributes of global objects. A branch on such a value, as on `x.ndim`, leaves no code.

Built-ins: `abs`, `min`, `max` (which keep a NaN only if it comes first), `int`, `float`, `bool`,
`len`, `range`. A call of an undecorated function is inlined and differentiated through; its
annotations are only documentation. The decorators below choose other treatments.
"""

import itertools
import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias, TypeVar

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

Array: TypeAlias = np.ndarray[Any, Any]
# Routines and records say exactly what they hold: contiguous, row-major, of this element and rank.
Floats: TypeAlias = Annotated[Array, float, 1]
Floats2: TypeAlias = Annotated[Array, float, 2]
Ints: TypeAlias = Annotated[Array, int, 1]
Ints2: TypeAlias = Annotated[Array, int, 2]
# One routine may hand another a part of a matrix: with its rows apart, or with any strides.
Rows: TypeAlias = Annotated[Array, float, 2, 1]
Strided: TypeAlias = Annotated[Array, float, 2, 2]
# In plain Python a `numpy.random.Generator`; in machine code the address of its `bitgen_t`.
Random: TypeAlias = Annotated[Any, "address"]
Shape: TypeAlias = int | tuple[int, ...]


class Rejection(ValueError):
    """What `require` raises in plain Python."""


def require(ok: Any, message: str, *values: float) -> None:
    """Reject the current point unless `ok`. Each `{}` in the message shows one value."""
    if not ok:
        raise Rejection(message.format(*values))


def insist(ok: Any, message: str, *values: float) -> None:
    """Like `require`, for faults that end the run: sizes that differ, an index out of range."""
    if not ok:
        raise IndexError(message.format(*values))


def tabulate(shape: Shape, element: Callable[..., Any]) -> Array:
    """The read-only array whose entry at each index is `element(*index)`.

    Compiled, it has no storage: an entry is computed where it is read, so loops fuse. Do not
    overwrite what `element` reads, and `.copy()` an array whose costly entries are read often.
    """
    return np.array([element(*index) for index in np.ndindex(shape)]).reshape(shape)


def total(count: int, term: Callable[[int], Any]) -> Any:
    """The sum of `term(k)` for `k` below `count`, added in any order."""
    return sum(term(k) for k in range(count))


def empty(shape: Shape, dtype: Any = float) -> Array:
    return np.empty(shape, dtype)


def zeros(shape: Shape, dtype: Any = float) -> Array:
    return np.zeros(shape, dtype)


def lanes(*bounds: int) -> range:
    """A `range` whose passes may run side by side in SIMD registers.

    It promises that no pass reads what another writes, sums made with `+=` aside. The body may
    hold loops that run to their end. Code that is inlined in a model needs no such promise: the
    compiler works it out.
    """
    return range(*bounds)


def tiny(n: int) -> bool:
    """Whether `n` is a constant so small that loops over it are unrolled."""
    return False


def detach(x: float) -> float:
    """`x`, with no derivative."""
    return x


def sqrt(x: float) -> float:
    return math.sqrt(x) if x >= 0 else math.nan


def floor(x: float) -> float:
    return float(np.floor(x))


def rint(x: float) -> float:
    """The nearest whole number; halves go to the even one."""
    return float(np.rint(x))


def copysign(size: float, sign: float) -> float:
    return math.copysign(size, sign)


def fma(a: float, b: float, c: float) -> float:
    """`a * b + c`, rounded once where the processor can. No other arithmetic is reordered."""
    if not math.isfinite(a * b + c):
        return a * b + c
    from fractions import Fraction  # slow to import, and compiled code never comes here

    return float(Fraction(a) * Fraction(b) + Fraction(c))


def bits(x: float) -> int:
    return int(struct.unpack("q", struct.pack("d", x))[0])


def from_bits(n: int) -> float:
    return float(struct.unpack("d", struct.pack("q", wrap(n)))[0])


def wrap(n: int) -> int:
    """`n` as a signed 64-bit integer. Machine code always wraps; plain Python must be told."""
    return (int(n) + 2**63) % 2**64 - 2**63


def shift_right(n: int, places: int) -> int:
    """`n >> places`, with zeros shifted in."""
    return wrap(int(n) % 2**64 >> places)


def quotient(a: int, b: int) -> int:
    """Integer division that truncates towards zero, as C's does."""
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@dataclass(eq=False)
class Callee:
    """A function that stays a call in the IR. The decorators attach one as `function.callee`."""

    function: Callable[..., Any]
    pure: bool = False
    partials: Callable[..., Any] | None = None
    c_name: str | None = None
    find_address: Callable[[], int] | None = None
    writes: tuple[str, ...] = ()
    pullback: "Callee | None" = None
    symbol: str = ""
    polls: bool = False

    @property
    def name(self) -> str:
        return self.function.__name__

    def __post_init__(self) -> None:
        if self.symbol:
            return
        # Cached code finds what it calls by this name. A factory's functions are numbered.
        name = f"{self.function.__module__}:{self.function.__qualname__}"
        names = (f"{name}.{number}" if number else name for number in itertools.count())
        self.symbol = next(name for name in names if name not in CALLEES)
        CALLEES[self.symbol] = self


CALLEES: dict[str, Callee] = {}


def _marks(**traits: Any) -> Callable[[F], F]:
    def mark(function: F) -> F:
        function.callee = Callee(function, **traits)  # type: ignore[attr-defined]
        return function

    return mark


def named(function: F) -> F:
    """Keep calls of a loop-free scalar function until differentiation, for rewrites to match."""
    return _marks(pure=True)(function)


def primitive(partials: Callable[..., Any], c_name: str | None = None) -> Callable[[F], F]:
    """A pure scalar function with its own derivative rule.

    `partials(*arguments, result)`, itself in the subset and free of loops, returns the partial
    derivative, or a tuple with one for each argument (0.0 for an int). A primitive may be called
    on any input, so it never fails and its loops are bounded. A body without loops is inlined in
    SIMD loops. Elsewhere it is called, or the C library's `c_name` is; a body that is only a
    call into `math` stands for the C function in plain Python.
    """
    return _marks(pure=True, partials=partials, c_name=c_name)


def routine(*writes: str, polls: bool = False) -> Callable[[F], F]:
    """A function that is compiled on its own, once per machine, and may call itself.

    It takes annotated scalars, arrays and records, and returns a scalar or `None`. `writes` names
    the array arguments that it changes. It is not differentiated unless it has a `pullback`.
    Ctrl-C may cut short one that `polls`.
    """
    return _marks(writes=writes, polls=polls)


def pullback(of: Callable[..., None]) -> Callable[[F], F]:
    """The reverse derivative of a routine that fills fresh arrays from arrays and ints.

    It takes the routine's arguments, then one adjoint for each float array among them. It adds
    to the inputs' adjoints and may overwrite the outputs'. An adjoint that nothing needs is empty.
    """

    def mark(function: F) -> F:
        # Such routines do cubic work and keep no state, so Ctrl-C may cut them short.
        callee: Callee = of.callee  # type: ignore[attr-defined]
        callee.pullback, callee.polls = Callee(function, polls=True), True
        return function

    return mark


def external(
    find_address: Callable[[], int],
    partials: Callable[..., Any] | None = None,
    writes: tuple[str, ...] = (),
) -> Callable[[F], F]:
    """A C function from NumPy or SciPy, found when code that calls it is loaded.

    The Python body does the same job in plain Python. Arrays are passed as bare pointers, and
    `int` as 64 bits. With `partials` it is pure, like a primitive.
    """
    pure = partials is not None
    return _marks(pure=pure, partials=partials, find_address=find_address, writes=writes)


@routine()
def interrupted() -> bool:
    """Whether the caller has asked this thread to stop."""
    return False


@routine()
def halted() -> bool:
    """Whether the last call through a function pointer met a fault that ends the run."""
    return False
