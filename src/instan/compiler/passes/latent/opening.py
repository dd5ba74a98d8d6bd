"""A density as bare arithmetic in loops, which is all that the trace can follow."""

from instan.compiler.ir.algebra import div, mul, neg
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import FLOAT, ZERO, Expr
from instan.compiler.ir.statements import Block, Call, Check, Store
from instan.compiler.ir.tensors import View
from instan.compiler.passes.derivatives import Activity


def bare(block: Block, gradient: Expr, candidates: set[Expr]) -> Block:
    """Without checks, and with loops for the linear routines that may take latent values."""
    activity = Activity(block, candidates)

    def opened(block: Block) -> Block:
        builder = Builder()
        for s in block:
            name = s.callee.name if isinstance(s, Call) and s.callee else ""
            if isinstance(s, Call) and name in _LOOPS and activity.passes_through(s):
                matrices = (_matrix(builder, *s.args[k : k + 3]) for k in (0, 3, 6))
                _LOOPS[name](builder, *matrices)
            elif not (isinstance(s, Check) or (isinstance(s, Store) and s.buffer is gradient)):
                builder.emit(s.within(opened))
        return builder.block

    return opened(block)


def _matrix(builder: Builder, address: Expr, rows: Expr, columns: Expr) -> View:
    buffer, start = address.args if address.op == "offset" else (address, ZERO)
    return View(builder, buffer, (rows, columns), FLOAT, start)


def _product(builder: Builder, a: View, b: View, out: View) -> None:
    with builder.loops((*out.shape, a.shape[1])) as (i, j, k):
        builder.store(out.buffer, out.position((i, j)), mul(a.at(i, k), b.at(k, j)), adds=True)


def _solve_lower(builder: Builder, lower: View, b: View, x: View) -> None:
    with builder.loops(x.shape) as (i, j):
        x.put((i, j), b.at(i, j))
        with builder.loop(i) as k:
            builder.store(x.buffer, x.position((i, j)), neg(mul(lower.at(i, k), x.at(k, j))), True)
        x.put((i, j), div(x.at(i, j), lower.at(i, i)))


_LOOPS = {"_product": _product, "_solve_lower": _solve_lower}
