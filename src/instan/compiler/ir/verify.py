"""The rules that every block obeys. A failure here is instan's fault, never the user's."""

from collections.abc import Iterable

from instan.compiler.ir.expr import BOOL, INT, POINTER, Buffer, Symbol
from instan.compiler.ir.printer import show
from instan.compiler.ir.statements import Block, Check, For, If, Read, Statement, Store


def verify(block: Block, given: Iterable[Symbol]) -> None:
    """Raise unless each symbol is defined before its use and each operand has its type."""
    visible = set(given)
    for s in block:
        undefined = [x for e in s.operands for x in e.free if x not in visible]
        fault = f"undefined {undefined}" if undefined else _mistyped(s)
        if fault:
            raise AssertionError(f"invalid IR from line {s.line}: {fault} in\n{show([s])}")
        for inner in s.blocks:
            verify(inner, visible | {s.index} if isinstance(s, For) else visible)
        if s.defines is not None:
            visible.add(s.defines)


def _mistyped(s: Statement) -> str | None:
    if isinstance(s, Read | Store) and (s.buffer.type, s.index.type) != (POINTER, INT):
        return "an access that is not to a buffer at an integer"
    if isinstance(s, Store) and isinstance(s.buffer, Buffer) and s.buffer.constant:
        return "a store to a constant buffer"
    if isinstance(s, If | Check) and s.operands[0].type != BOOL:
        return "a test that is not a bool"
    if isinstance(s, For) and s.count.type != INT:
        return "a count that is not an integer"
    return None
