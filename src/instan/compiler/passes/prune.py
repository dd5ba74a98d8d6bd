"""Removing what nothing needs."""

from instan.compiler.ir.expr import Buffer, Expr
from instan.compiler.ir.statements import (
    Alloc,
    Block,
    For,
    If,
    Read,
    Resize,
    Statement,
    Store,
    nested,
)


def prune(block: Block) -> Block:
    """Keep checks, calls, writes to buffers from outside, and what they depend on."""
    local = {s.buffer for s in nested(block) if isinstance(s, Alloc)}
    return _Pruner(local).block(block, set())


class _Pruner:
    def __init__(self, local: set[Buffer]) -> None:
        self.local = local
        self.mentioned: set[Expr] = set()

    def block(self, block: Block, live: set[Expr]) -> Block:
        """Work backwards. `live` holds the values, and the buffers' contents, that are needed."""
        kept: Block = []
        overwritten: dict[Expr, set[Expr]] = {}  # cells that are set again before any read
        for original in reversed(block):
            s = self.statement(original, live, overwritten)
            if s is None:
                continue
            kept.append(s)
            if s.blocks:
                overwritten.clear()
                continue
            live.discard(s.defines)
            used = s.free
            if isinstance(s, Store | Resize):
                self.mentioned.add(s.buffer)
                if s.buffer in self.local:
                    used = set().union(*[e.free for e in s.operands[1:]])
            live |= used
            for buffer in overwritten.keys() & used:
                del overwritten[buffer]
            if isinstance(s, Store) and s.adds:
                overwritten.pop(s.buffer, None)
            elif isinstance(s, Store) and s.buffer in self.local and s.buffer not in used:
                overwritten.setdefault(s.buffer, set()).add(s.index)
        return kept[::-1]

    def statement(
        self, s: Statement, live: set[Expr], overwritten: dict[Expr, set[Expr]]
    ) -> Statement | None:
        if isinstance(s, Alloc):
            return s if s.buffer in live or s.buffer in self.mentioned else None
        if isinstance(s, Read):
            return s if s.result in live else None
        if isinstance(s, Store):
            if s.index in overwritten.get(s.buffer, ()):
                return None
            return s if s.buffer in live or s.buffer not in self.local else None
        if isinstance(s, If):
            other = set(live)
            then, otherwise = self.block(s.then, live), self.block(s.otherwise, other)
            live |= other
            if not (then or otherwise):
                return None
            live |= s.test.free
            return s.but(then=then, otherwise=otherwise)
        return self.loop(s, live) if isinstance(s, For) else s

    def loop(self, s: For, live: set[Expr]) -> For | None:
        while True:
            before = set(live)
            body = self.block(s.body, before)
            if not body:
                return None
            before.update(s.flags)
            # What one pass reads, the pass before must have written.
            settled = (before - live).isdisjoint(s.writes)
            live |= before
            if settled:
                break
        live.discard(s.index)
        live |= s.count.free
        loop = s.but(body=body)
        live -= filled(loop)
        return loop


def filled(loop: For) -> set[Expr]:
    """The buffers whose every cell the loop sets, and which it does not otherwise touch."""
    return {
        s.buffer
        for s in loop.body
        if isinstance(s, Store)
        and not (s.adds or loop.flags)
        and s.index is loop.index
        and getattr(s.buffer, "size", None) is loop.count
        and s.buffer not in s.value.free
        and all(other is s or s.buffer not in other.free for other in loop.body)
    }
