"""The IR as text, for people."""

from collections.abc import Iterator

from instan.compiler.ir.expr import TRUE, Expr, Symbol
from instan.compiler.ir.statements import (
    Alloc,
    Block,
    Call,
    Check,
    For,
    If,
    Read,
    Resize,
    Share,
    Statement,
    Store,
)

_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "lt": "<", "le": "<=", "eq": "=="}
_INFIX |= {"ne": "!=", "and": "&", "or": "|"}


def show_expr(e: Expr, depth: int = 12) -> str:
    if isinstance(e, Symbol):
        return f"{e.name}_{e.serial}"
    if e.op == "const":
        return repr(e.value)
    if depth == 0:
        return "..."
    args = [show_expr(arg, depth - 1) for arg in e.args]
    if e.op in _INFIX:
        return f"({args[0]} {_INFIX[e.op]} {args[1]})"
    if e.op == "load":
        return f"{args[0]}[{args[1]}]"
    if e.op == "sum":
        return f"sum({args[1]} for {args[0]} < {e.args[0].value})"
    name = e.value.name if e.op == "call" else e.value.family if e.op == "density" else e.op
    return f"{name}({', '.join(args)})"


def show(block: Block) -> str:
    return "\n".join(_lines(block, ""))


def _lines(block: Block, indent: str) -> Iterator[str]:
    for statement in block:
        yield indent + _heading(statement)
        for position, inner in enumerate(statement.blocks):
            if position and inner:
                yield f"{indent}else:"
            yield from _lines(inner, indent + "  ")


def _heading(s: Statement) -> str:
    match s:
        case Alloc():
            return f"{s.buffer} = {'zeros' if s.zeroed else 'empty'}({s.buffer.size})"
        case Resize():
            return f"resize({s.buffer}, {s.size})"
        case Read():
            return f"{s.result} = read {s.buffer}[{s.index}]"
        case Store():
            return f"{s.buffer}[{s.index}] {'+=' if s.adds else '='} {s.value}"
        case For():
            notes = (" backward" if s.backward else "") + (" in lanes" if s.lanes else "")
            notes += "".join(f" while {flag}" for flag in s.flags)
            return f"for {s.index} < {s.count}{notes}:"
        case If():
            return f"if {s.test}:"
        case Call():
            return f"{s.result} = {s.callee.name if s.callee else 'call'}{s.args}"
        case Share():
            return f"share {s.function} on {s.count} of {s.frames}"
        case Check():
            return f"{s.effect} {s.message!r}" + ("" if s.ok is TRUE else f" unless {s.ok}")
    return type(s).__name__
