"""Loaded machine code, and calling it."""

import ctypes
import functools
import gc
import importlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from instan.compiler.backend import cache
from instan.compiler.backend.cancelling import waiting_for
from instan.compiler.backend.machine import COMPILING, assemble, c_function, link
from instan.compiler.backend.workspace import Workspace
from instan.compiler.ir.records import Kind, flatten, kinds_of
from instan.compiler.ir.statements import Function
from instan.compiler.ir.subset import CALLEES, Callee

_C_TYPES: dict[type, Any] = {float: ctypes.c_double, int: ctypes.c_int64, bool: ctypes.c_bool}


class Code:
    """A function in a library, with the parameters that `prototype` is annotated with."""

    def __init__(self, library: Any, name: str, prototype: Any, pure: bool = False) -> None:
        self.library, self.address, self.pure = library, library[name], pure
        *self.kinds, result = kinds_of(prototype).values()
        words = [] if pure else [ctypes.c_int64]
        for kind in self.kinds:
            words += _c_types(kind)
        returned = None if result.form == "none" else _C_TYPES[result.of]
        self.function = ctypes.CFUNCTYPE(returned, *words)(self.address)

    def __call__(self, workspace: Workspace, *args: Any) -> Any:
        """Run without the GIL. Afterwards `workspace.failure()` says whether a check failed."""
        words = [] if self.pure else [workspace.address]
        for kind, arg in zip(self.kinds, args, strict=True):
            words += flatten(kind, arg)
        workspace.reset()
        return self.function(*words)


def interruptibly(workspace: Workspace, code: Callable[..., object], *args: Any) -> None:
    """Call so that Ctrl-C, or a signal, stops it."""
    try:
        waiting_for(lambda: code(workspace, *args), lambda: setattr(workspace, "stop", 1))
    finally:
        workspace.stop = 0


def _c_types(kind: Kind) -> list[Any]:
    return [_C_TYPES[kind.of]] if kind.form == "scalar" else [ctypes.c_int64] * kind.slots


def load(
    key: object, write: Callable[[], tuple[Sequence[Function], Any]], pure: bool = False
) -> tuple[Any, Any]:
    """A library and its notes, from the cache or else from the functions that `write` returns.

    Notes are anything that JSON holds. With None for a key, the cache is not used.
    """
    with COMPILING:
        entry = None if key is None else cache.read(key)
        if entry is None:
            with _collector_paused():
                functions, notes = write()
                code, imports = assemble(functions, pure)
            names = [function.name for function in functions]
            entry = {"imports": list(imports), "exports": names, "notes": notes}, code
            if key is not None:
                cache.write(key, *entry)
        header, code = entry
        addresses = tuple((symbol, _address(symbol)) for symbol in header["imports"])
        return link(code, addresses, tuple(header["exports"])), header["notes"]


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The many small objects of a compilation set off collections that take as long again."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()


def _address(symbol: str) -> int:
    if symbol not in CALLEES and symbol.startswith("instan."):
        importlib.import_module(symbol.partition(":")[0])
    if not (callee := CALLEES.get(symbol)):
        return c_function(symbol)
    return callee.find_address() if callee.find_address else _compiled(callee).address


def native(function: Callable[..., Any]) -> Code:
    """The machine code of a routine or a primitive."""
    with COMPILING:
        return _compiled(function.callee)  # type: ignore[attr-defined]


@functools.cache
def _compiled(callee: Callee) -> Code:
    def write() -> tuple[list[Function], None]:
        from instan.compiler.ir.reader import read_function

        return [read_function(callee)], None

    # The cache notices changes only to instan's own source.
    key = callee.symbol if callee.symbol.startswith("instan.") else None
    return Code(load(key, write, callee.pure)[0], callee.symbol, callee.function, callee.pure)
