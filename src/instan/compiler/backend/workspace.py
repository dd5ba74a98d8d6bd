"""What one thread lends to machine code: memory, a stop flag, and a place to report."""

import ctypes
import sys
import weakref
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from instan.compiler.ir.expr import FLOAT
from instan.compiler.ir.records import Record
from instan.compiler.ir.statements import REJECT, Check

# The most cells in one array, and in all the arrays of one thread: 16 GiB.
MAX_CELLS = 2**31
# How much of the stack recursion may take: less than a thread has on any platform.
MAX_STACK = 900_000
MAX_VALUES = 16
ALIGNMENT = 64
FULL = 2**62
REJECTED, HALTED = 1, 2
INTERRUPTED = "interrupted"

_Grow = ctypes.CFUNCTYPE(None, ctypes.c_int64)
_Show = ctypes.CFUNCTYPE(None)


class Failure(NamedTuple):
    message: str
    line: int
    fatal: bool

    def __str__(self) -> str:
        return (f"Line {self.line}: " if self.line else "") + self.message.rstrip(".") + "."


def encode(check: Check) -> str:
    """A check's description, which machine code carries and `Workspace` reads back."""
    types = "".join("f" if value.type == FLOAT else "i" for value in check.values)
    return f"{check.line}|{types}|{check.message}"


def status_of(check: Check) -> int:
    return REJECTED if check.effect == REJECT else HALTED


class Workspace(Record):
    stop: int
    fuel: int  # the passes left to loops that end when they choose, as a solver's do
    status: int  # of the last failed check
    unwinding: int  # whether the function that has just returned failed
    stack: int  # where it stood when the model was entered
    message: int
    line: int  # of the call, where a routine failed
    values: int  # the address of the message's values
    # The arena is a chunk from `base` to `limit`, in use up to `top`.
    base: int
    top: int
    limit: int
    grow: int
    show: int
    share: int  # a `Crew`, if other threads help with long loops

    def __init__(self, write: Callable[[str], object] | None = None) -> None:
        self._values = np.zeros(MAX_VALUES, np.int64)
        self._chunks: list[np.ndarray] = []
        self._write = write
        self._printed = ""
        self.is_muted = False
        this = weakref.proxy(self)  # a cycle would keep the arena until the next collection
        self._callbacks = _Grow(lambda size: this._grow(size)), _Show(lambda: this._show())
        grow, show = (ctypes.c_void_p.from_buffer(callback).value for callback in self._callbacks)
        super().__init__(values=self._values.ctypes.data, grow=grow, show=show, fuel=FULL)
        self._grow(0)

    def failure(self) -> Failure | None:
        if not self.status:
            return None
        line, text = self._report()
        return Failure(text.replace("\b", self._printed), line or self.line, self.status == HALTED)

    def reset(self) -> None:
        self.status = self.unwinding = self.line = 0
        self.fuel = FULL

    def fail_as(self, other: "Workspace") -> None:
        self.status, self.message, self.line = other.status, other.message, other.line
        self.unwinding, self._values[:] = 1, other._values

    def _report(self) -> tuple[int, str]:
        line, types, template = ctypes.string_at(self.message).decode().split("|", 2)
        floats = self._values.view(float)
        values = [f"{floats[k]:g}" if t == "f" else self._values[k] for k, t in enumerate(types)]
        return int(line), template.format(*values)

    def _show(self) -> None:
        """Text comes in pieces. A return starts afresh, and a backspace in the line or the
        failure that follows stands for the pieces so far."""
        text = self._report()[1]
        if text.endswith("\n") and not self.is_muted:
            (self._write or sys.stdout.write)(text.replace("\b", self._printed))
        elif not text.endswith("\n"):
            self._printed = "" if text == "\r" else self._printed + text

    def _grow(self, size: int) -> None:
        """Start a larger chunk. The older ones may still be in use, and add up to less."""
        size = max(2 * (self.limit - self.base), size + size // 4, 1 << 16)
        if size > 8 * MAX_CELLS:
            return
        try:
            chunk = np.empty(size + ALIGNMENT, np.uint8)
        except MemoryError:
            return  # the code that asked finds no room, and reports it
        self._chunks.append(chunk)
        self.base = self.top = -(-chunk.ctypes.data // ALIGNMENT) * ALIGNMENT
        self.limit = self.base + size - size % ALIGNMENT
