"""Moving work out of loops, and from each evaluation into the set-up that runs once."""

from collections.abc import Collection, Iterable

from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import Expr, Symbol
from instan.compiler.ir.statements import (
    Alloc,
    Block,
    Check,
    For,
    If,
    Read,
    Statement,
    defined_in,
    free_in,
    has_effect,
    nested,
)


def independent_part(block: Block, changing: Iterable[Expr]) -> tuple[Block, Block]:
    """What in a block does not depend on some symbols, and so may run first; and the rest."""
    tainted: set[Expr] = set(changing)
    rest: set[Statement] = set()
    size = -1
    while size != len(rest):
        size = len(rest)
        for s in block:
            if s in rest:
                continue
            if s.defines in tainted or s.free & tainted or any(map(has_effect, nested([s]))):
                rest.add(s)
                # A read that stays behind must still see the writes around it in order.
                tainted |= s.writes | {r.buffer for r in nested([s]) if isinstance(r, Read)}
                tainted |= defined_in([s])
    return [s for s in block if s not in rest], [s for s in block if s in rest]


class Setup(Builder):
    """The code that runs once for each data set. What it defines is `static`."""

    def __init__(self, block: Block, given: Iterable[Symbol]) -> None:
        super().__init__()
        self.block, self.given = block, set(given)

    @property
    def static(self) -> set[Symbol]:
        return self.given | defined_in(self.block)

    def take(self, body: Block, effects: Collection[str]) -> Block:
        """Take over the statements, and the checks with these effects, that read only data."""

        def must_stay(s: Statement) -> bool:
            return isinstance(s, Check) and s.effect not in effects

        stays = [s for s in body if any(map(must_stay, nested([s])))]
        changing: set[Expr] = {*free_in(body) - self.static}
        changing = changing.union(defined_in(stays), *[s.writes for s in stays])
        moved, _ = independent_part(body, changing)
        moved = [s for s in moved if s not in stays]
        self.block += moved
        taken = set(moved)
        checks, rest = _split_checks([s for s in body if s not in taken], self.static, effects)
        self.block += checks
        return rest


def _split_checks(
    block: Block, static: set[Symbol], effects: Collection[str]
) -> tuple[Block, Block]:
    checks: Block = []
    rest: Block = []
    for s in block:
        known = all(e.free <= static for e in s.operands)
        if known and isinstance(s, Check) and s.effect in effects:
            checks.append(s)
        elif known and isinstance(s, For):
            inner, body = _split_checks(s.body, static | {s.index}, effects)
            checks += [s.but(body=inner)] if inner else []
            rest += [s.but(body=body)] if body else []
        elif known and isinstance(s, If):
            (a, then), (b, otherwise) = (_split_checks(arm, static, effects) for arm in s.blocks)
            checks += [s.but(then=a, otherwise=b)] if a or b else []
            rest.append(s.but(then=then, otherwise=otherwise))
        else:
            rest.append(s)
    return checks, rest


def lasting(block: Block) -> Block:
    """The set-up's own buffers must outlive its stack frame."""
    return [s.but(lasting=True) if isinstance(s, Alloc) else s for s in block]
