"""Which calls of pure functions are inlined."""

import functools

from instan.compiler.ir.expr import Expr, Symbol, walk
from instan.compiler.ir.reader import inlined
from instan.compiler.ir.reader.values import SubsetError, word_types
from instan.compiler.ir.records import kinds_of
from instan.compiler.ir.subset import Callee

# In scalar code a body with more operations than this is called instead, to save compiling it.
_SMALL = 24


@functools.cache
def _body(callee: Callee) -> list[Expr] | None:
    """The operations of a body that is one expression."""
    if callee.find_address:
        return None
    kinds = [kind for name, kind in kinds_of(callee.function).items() if name != "return"]
    try:
        value = inlined(callee.function, tuple(Symbol("x", word_types(k)[0]) for k in kinds))
    except SubsetError:
        if callee.c_name:
            return None
        raise
    return None if value is None else [e for e in walk([value]) if e.args]


def _calls(body: list[Expr]) -> list[Callee]:
    return [e.value for e in body if e.op == "call"]


def inlines_in_scalar_code(callee: Callee) -> bool:
    if callee.c_name or callee.find_address:
        return False
    body = _body(callee)
    return body is not None and len(body) <= _SMALL and callee not in _calls(body)


def inlines_in_lanes(callee: Callee) -> bool:
    return _body(callee) is not None


@functools.cache
def suits_lanes(callee: Callee, callers: tuple[Callee, ...] = ()) -> bool:
    """Whether it comes down to arithmetic and quick C functions, which are called lane by lane."""
    body = _body(callee)
    if body is None or callee in callers:
        return callee.c_name is not None
    return all(suits_lanes(inner, (*callers, callee)) for inner in _calls(body))
