"""Adding a total's terms to the target one by one, since a loop that does so needs no tape."""

from functools import reduce

from instan.compiler.ir.algebra import add, addends, mul
from instan.compiler.ir.expr import FLOAT_ONE, FLOAT_ZERO, ONE, Expr, Index
from instan.compiler.ir.statements import Alloc, Block, For, If, Statement, Store
from instan.compiler.passes.sums import take_checks


def spread_totals(block: Block, target: Expr) -> Block:
    return _spread_sums(_spread_cells(block, target), target)


def _spread_cells(block: Block, target: Expr) -> Block:
    """A variable that only gathers terms for the target, as in a user's density, is bypassed."""
    for cell in [s.buffer for s in block if isinstance(s, Alloc) and s.buffer.size is ONE][::-1]:
        users = [s for s in block if cell in s.free]
        last = users.pop() if users else None
        if not (isinstance(last, Store) and last.buffer is target and _only_grows(users, cell)):
            continue
        terms = list(addends(last.value))
        own = [(sign, term) for sign, term in terms if cell in term.free]
        if len(own) == 1 and own[0][1].op == "load" and own[0][1].args[0] is cell:
            rest = [mul(term, sign) for sign, term in terms if cell not in term.free]
            block = [
                s.but(value=reduce(add, rest, FLOAT_ZERO))
                if s is last
                else _redirected(s, cell, target, own[0][0])
                for s in block
                if s.defines is not cell and (rest or s is not last)
            ]
    return [s.within(lambda inner: _spread_cells(inner, target)) for s in block]


def _only_grows(block: Block, cell: Expr, fresh: bool = True) -> bool:
    """Whether the statements never read the cell, and set it only while it is `fresh`."""
    for s in (s for s in block if cell in s.free):
        if isinstance(s, Store):
            fine = s.buffer is cell and (s.adds or fresh) and cell not in s.value.free
        else:
            fine = all(cell not in e.free for e in s.operands) and bool(s.blocks)
            fine &= all(_only_grows(inner, cell, fresh and isinstance(s, If)) for inner in s.blocks)
        if not fine:
            return False
        fresh = False
    return True


def _redirected(s: Statement, cell: Expr, target: Expr, sign: float) -> Statement:
    if cell not in s.free:
        return s
    if isinstance(s, Store):
        return s.but(buffer=target, value=mul(s.value, sign), adds=True)
    return s.within(lambda inner: [_redirected(x, cell, target, sign) for x in inner])


def _spread_sums(block: Block, target: Expr) -> Block:
    result: Block = []
    for s in block:
        if not (
            isinstance(s, Store) and s.buffer is target and _scaled_sums(s.value, FLOAT_ONE)[1]
        ):
            result.append(s.within(lambda inner: _spread_sums(inner, target)))
            continue
        rest, sums = _scaled_sums(s.value, FLOAT_ONE)
        result += [] if rest is FLOAT_ZERO else [s.but(value=rest)]
        for index, term in sums:
            body = take_checks(result, index) + _spread_sums([s.but(value=term)], target)
            result.append(For(index, body).but(line=s.line))
    return result


def _scaled_sums(e: Expr, scale: Expr) -> tuple[Expr, list[tuple[Index, Expr]]]:
    """`scale * e` as something plus sums."""
    rest = FLOAT_ZERO
    sums: list[tuple[Index, Expr]] = []
    for sign, term in addends(e):
        factor = mul(scale, sign)
        if term.op == "sum" and isinstance(index := term.args[0], Index):
            sums.append((index, mul(term.args[1], factor)))
        elif term.op == "mul" and term.args[1].op == "const" and term.costly:
            part, more = _scaled_sums(term.args[0], mul(factor, term.args[1]))
            rest, sums = add(rest, part), sums + more
        else:
            rest = add(rest, mul(term, factor))
    return rest, sums
