"""Whole functions: as IR to compile, or as expressions to put in place of their calls."""

import functools
from collections.abc import Callable
from typing import Any

from instan.compiler.ir.algebra import convert, substitute
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import FLOAT, TYPES, Expr, Symbol
from instan.compiler.ir.reader.calls import closure_of
from instan.compiler.ir.reader.frame import inline
from instan.compiler.ir.reader.values import SubsetError, from_words, symbolic, word_types
from instan.compiler.ir.records import kinds_of
from instan.compiler.ir.statements import Function
from instan.compiler.ir.subset import Callee


def read_function(callee: Callee) -> Function:
    builder, kinds = Builder(), dict(kinds_of(callee.function))
    result = kinds.pop("return")
    words = [Symbol(name, type) for name, kind in kinds.items() for type in word_types(kind)]
    remaining = iter(words)
    args = tuple(from_words(builder, kind, remaining) for kind in kinds.values())
    value = inline(builder, closure_of(callee.function), args, {})
    returned = None if result.form == "none" else convert(value, TYPES[result.of])
    return Function(callee.symbol, tuple(words), builder.block, returned, callee.polls)


@functools.cache
def _template(function: Any, types: tuple[str, ...]) -> tuple[list[Symbol], Any]:
    builder, symbols = Builder(), [Symbol("x", type) for type in types]
    value = inline(builder, closure_of(function), tuple(symbols), {})
    return symbols, None if builder.block else value


def inlined(function: Callable[..., Any], args: tuple[Expr, ...]) -> Any:
    """A function's value as expressions in `args`, or None if its body needs statements."""
    symbols, value = _template(function, tuple(arg.type for arg in args))
    known: dict[Expr, Expr] = dict(zip(symbols, args, strict=True))
    if isinstance(value, tuple):
        return tuple(substitute(symbolic(part), known) for part in value)
    return None if value is None else substitute(value, known)


def partials_of(call: Expr) -> list[Expr]:
    """The derivative of a primitive's call with respect to each argument."""
    found = inlined(call.value.partials, (*call.args, call))
    if found is None:
        raise SubsetError(f"the partials of {call.value.name} need a loop or a check")
    return [convert(e, FLOAT) for e in (found if isinstance(found, tuple) else (found,))]
