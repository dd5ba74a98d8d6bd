"""Opening up what was kept whole for rewrites to match: densities and named calls."""

import functools
import math
from collections.abc import Callable, Iterable

from instan.compiler.ir.algebra import add, addends, convert, mul, rewriter, select, substitute
from instan.compiler.ir.expr import FLOAT, FLOAT_ZERO, Expr, Symbol, Term, lift
from instan.compiler.ir.reader import inlined
from instan.compiler.ir.statements import Block
from instan.compiler.passes.derivatives import Activity

# Gives a better form of an expression whose calls are still whole, or None. It is also told
# which expressions need no derivative.
Rule = Callable[[Expr, Callable[[Expr], bool]], Expr | None]


def open_calls(block: Block, rule: Rule, inputs: Iterable[Expr] = ()) -> Block:
    activity = Activity(block, set(inputs))

    def improve(e: Expr) -> Expr | None:
        if not e.costly:
            return e
        if e.op == "density":
            symbols, value = _density(e.value, tuple(arg.type for arg in e.args))
            return improved(substitute(value, dict(zip(symbols, e.args, strict=True))))
        better = rule(e, lambda x: not activity.of(x))
        return None if better is None else improved(better)

    def inline(e: Expr) -> Expr | None:
        if e.op == "call" and e.value.partials is None:
            return opened(improved(convert(inlined(e.value.function, e.args), e.type)))
        return None if e.costly else e

    improved, opened = rewriter(improve), rewriter(inline)
    return [s.mapped(lambda e: opened(improved(e))) for s in block]


@functools.cache
def _density(term: Term, types: tuple[str, ...]) -> tuple[list[Expr], Expr]:
    symbols = [Symbol("x", type) for type in types]
    value = convert(inlined(term.lpdf, tuple(symbols)), FLOAT)
    if term.varies is not None:
        value = _varying_terms(value, {x for x, v in zip(symbols, term.varies, strict=True) if v})
    return list(symbols), value


def _varying_terms(e: Expr, varying: set[Symbol]) -> Expr:
    kept, impossible = FLOAT_ZERO, lift(-math.inf)
    for sign, term in addends(e):
        if term.free.isdisjoint(varying):
            continue
        if term.op == "select" and (
            term.args[0].free.isdisjoint(varying) or impossible in term.args
        ):
            arms = [a if a is impossible else _varying_terms(a, varying) for a in term.args[1:]]
            term = select(term.args[0], *arms)
        kept = add(kept, mul(term, sign))
    return kept
