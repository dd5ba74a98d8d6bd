"""Doing without a matrix that only repeats another: as its copy, or from an equal call."""

from instan.compiler.ir.algebra import add, mul, product
from instan.compiler.ir.expr import ZERO, Expr
from instan.compiler.ir.statements import Alloc, Block, Call, For, Statement, Store
from instan.compiler.passes.rewriting import substituted


def drop_copies(block: Block) -> Block:
    """For a simplified block, in which only a buffer that is written no more has a `load`."""
    users: dict[Expr, Block] = {s.buffer: [] for s in block if isinstance(s, Alloc)}
    last_write = {buffer: s for s in block for buffer in s.writes}
    originals: dict[Expr, Expr] = {}
    dropped: set[Statement] = set()
    results: dict[tuple[object, ...], tuple[Expr, ...]] = {}

    def is_sole_writer(s: Statement, buffer: Expr) -> bool:
        return users.get(buffer) == [] and last_write[buffer] is s

    for s in block:
        if s.writes:
            results = {key: x for key, x in results.items() if s.writes.isdisjoint(key)}
        if isinstance(s, Call) and _is_pure(s) and all(is_sole_writer(s, x) for x in s.changed):
            key = s.callee, *(originals.get(x, x) for x in s.args if x not in s.changed)
            if results.setdefault(key, s.changed) is not s.changed:
                originals.update(zip(s.changed, results[key], strict=True))
                dropped.add(s)
        for buffer in users.keys() & s.free:
            users[buffer].append(s)
        if (store := _filling(s)) is None or store.buffer not in users:
            continue
        # Whatever filled the buffer before, as a declaration does with NaN, was never read.
        fills = users[store.buffer]
        if all((old := _filling(x)) and old.buffer is store.buffer for x in fills):
            dropped.update(fills[:-1])
            if last_write[store.buffer] is s and _is_copy(store):
                source = store.value.args[0]
                originals[store.buffer] = originals.get(source, source)
                dropped.add(s)
    block = [s for s in block if s not in dropped and s.defines not in originals]
    return [s.within(drop_copies) for s in (substituted(block, originals) if originals else block)]


def _is_pure(s: Call) -> bool:
    """A routine with a pull-back reads only its arguments, which must here be whole buffers."""
    return bool(s.callee and s.callee.pullback) and all(x.op != "offset" for x in s.args)


def _filling(s: Statement) -> Store | None:
    """The store of a nest of loops that does nothing but set a whole buffer, in order."""
    position, counts = ZERO, []
    while isinstance(s, For) and len(s.body) == 1 and not s.flags:
        position = add(mul(position, s.count), s.index)
        counts.append(s.count)
        s = s.body[0]
    if not (counts and isinstance(s, Store) and not s.adds and s.index is position):
        return None
    return s if getattr(s.buffer, "size", None) is product(tuple(counts)) else None


def _is_copy(s: Store) -> bool:
    if s.value.op != "load" or s.value.args[1] is not s.index:
        return False
    return getattr(s.value.args[0], "size", None) is getattr(s.buffer, "size", None)
