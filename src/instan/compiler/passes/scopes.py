"""Moving an array into the one loop that uses it, if each pass starts by filling it.

Programs often declare such scratch space ahead of the loop, where it seems to link the passes.
"""

from instan.compiler.ir.expr import Buffer, Expr, lift
from instan.compiler.ir.statements import Alloc, Block, For, Store
from instan.compiler.passes.prune import filled


def narrow_scopes(block: Block) -> Block:
    for alloc in [s for s in block if isinstance(s, Alloc) and not s.lasting]:
        buffer = alloc.buffer
        users = [s for s in block if buffer in s.free]
        loop = users.pop() if users else None
        unread = all(isinstance(s, Store) and s.buffer is buffer for s in users)
        if unread and isinstance(loop, For) and _starts_afresh(loop, buffer):
            moved = loop.but(body=[alloc.but(zeroed=False), *loop.body])
            block = [moved if s is loop else s for s in block if s not in (alloc, *users)]
    return [s.within(narrow_scopes) for s in block]


def _starts_afresh(loop: For, buffer: Buffer) -> bool:
    if buffer.size is None or any(buffer in e.free for e in loop.operands):
        return False
    cells: set[Expr] = set()
    for s in (s for s in loop.body if buffer in s.free):
        if not (isinstance(s, Store) and s.buffer is buffer and not s.adds):
            return isinstance(s, For) and buffer in filled(s)
        cells.add(s.index)
        if buffer.size.op == "const" and all(lift(k) in cells for k in range(buffer.size.value)):
            return True
    return False
