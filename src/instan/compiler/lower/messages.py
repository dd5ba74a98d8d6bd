"""Lowering `print`, `reject` and `fatal_error`. `Workspace` puts the pieces together."""

from typing import Any

from instan.compiler.ir.algebra import eq
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import FALSE, Expr
from instan.compiler.ir.statements import FATAL, PRINT, REJECT
from instan.compiler.ir.tensors import Tensor
from instan.compiler.lower.lowering import Lowering
from instan.compiler.stan import tree

_MOST_IN_ONE_PIECE = 8


def write_message(lower: Lowering, node: tree.Message) -> None:
    builder, kind = lower.builder, node.kind
    if lower.silent and kind == "print":
        return
    items = [
        x.value if isinstance(x, tree.Literal) and isinstance(x.value, str) else lower.value(x)
        for x in node.items
    ]
    values = [item for item in items if not isinstance(item, str)]
    effect, ending = {"print": (PRINT, "\n"), "reject": (REJECT, "")}.get(kind, (FATAL, ""))
    if len(values) <= _MOST_IN_ONE_PIECE and all(isinstance(value, Expr) for value in values):
        builder.check(FALSE, "".join(map(_template, items)) + ending, *values, effect=effect)
        return
    builder.check(FALSE, "\r", effect=PRINT)
    for item in items:
        _show(builder, item)
    builder.check(FALSE, "\b" + ending, effect=effect)


def _template(item: Any) -> str:
    return item.replace("{", "{{").replace("}", "}}") if isinstance(item, str) else "{}"


def _show(builder: Builder, item: Any) -> None:
    if isinstance(item, tuple):
        for position, part in enumerate(item):
            _show(builder, "," if position else "(")
            _show(builder, part)
        _show(builder, ")")
    elif isinstance(item, Tensor):
        _show(builder, "[")
        with builder.loop(item.shape[0]) as k:
            builder.check(eq(k, 0), ",", effect=PRINT)
            _show(builder, item.get(k))
        _show(builder, "]")
    else:
        values = [item] if isinstance(item, Expr) else []
        builder.check(FALSE, _template(item), *values, effect=PRINT)
