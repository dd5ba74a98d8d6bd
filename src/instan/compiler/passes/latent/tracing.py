"""Writing the entries from which the sampler builds its latent map.

`trace` records the density as `ir.traces` describes. `features` gives only the features' values,
and `pull_back` their gradient. `slopes` is the density with a shift added to each cut, and its
gradient in those shifts.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from instan.compiler.ir import traces
from instan.compiler.ir.algebra import (
    add,
    convert,
    div,
    load,
    lt,
    mul,
    neg,
    rebuild,
    rewriter,
    select,
    sub,
)
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import (
    FLOAT,
    FLOAT_ONE,
    FLOAT_ZERO,
    INT,
    ONE,
    ZERO,
    Buffer,
    Expr,
    Symbol,
    lift,
    walk,
)
from instan.compiler.ir.reader import call
from instan.compiler.ir.statements import (
    Block,
    Call,
    Entry,
    For,
    If,
    Read,
    Statement,
    Store,
    defined_in,
    made_within,
    nested,
)
from instan.compiler.ir.tensors import View
from instan.compiler.passes.latent.degrees import AFFINE, DATA, HYPER, Degrees
from instan.compiler.passes.prune import prune

Range = tuple[Expr, Expr]  # a start and a size
_UNIT = lift(float(traces.UNIT))


def latent_entries(density: Entry, degrees: Degrees, ranges: Mapping[Expr, Range]) -> list[Entry]:
    """`ranges` has the coordinates of each of the buffers that stand for parts of q."""
    table, q, length = density.parameters[:3]
    assert density.target is not None
    names = "features", "trace", "features_bar", "shifts", "slopes"
    sizes = {name: Symbol("n", INT) for name in names}
    features, trace, bar, shifts, slopes = (
        Buffer(name, sizes[name], constant=name in ("features_bar", "shifts")) for name in names
    )
    tracer = _Tracer(degrees, ranges, density.target, features, trace, shifts)
    tracer.block(degrees.body)
    joined = rewriter(lambda e: q if e in ranges else None)
    traced, shifted = ([s.mapped(joined) for s in x.block] for x in (tracer.trace, tracer.slopes))
    q_bar, target = Buffer("q_bar", q.size), Buffer("target", ONE)  # type: ignore[attr-defined]

    def untraced(block: Block, weighted: bool) -> Block:
        kept: Block = []
        for s in block:
            if isinstance(s, Store) and s.buffer is features and weighted:
                slot = rewriter(lambda e: bar.size if e is features.size else None)(s.index)
                kept.append(Store(target, ZERO, mul(s.value, load(bar, slot, FLOAT)), True))
            elif not (isinstance(s, Call) and trace in s.changed) and not _is_handle(s, degrees):
                kept.append(s.within(lambda inner: untraced(inner, weighted)))
        return kept

    def array(buffer: Buffer) -> tuple[Symbol, Symbol]:
        return buffer, sizes[buffer.name]

    given = table, q, length
    count = Symbol("count", INT)
    counted = [Read(count, tracer.slots, ZERO), Store(target, ZERO, convert(count, FLOAT))]
    return [
        Entry("trace", (*given, *array(features), *array(trace)), prune(traced + counted), target),
        Entry("features", (*given, *array(features)), prune(untraced(traced, False)), target),
        Entry(
            "pull_back",
            (*given, *array(bar), q_bar, Symbol("n", INT)),
            prune(untraced(traced, True)),
            target,
            {q: q_bar},
        ),
        Entry(
            "slopes",
            (*given, *array(shifts), *array(slopes)),
            prune(shifted),
            density.target,
            {shifts: slopes},
        ),
    ]


def _is_handle(s: Statement, degrees: Degrees) -> bool:
    return isinstance(s, Store) and degrees.of(s.buffer).level >= AFFINE


@dataclass
class _Scope:
    """A block of each entry, and what has been worked out in it."""

    trace: Block
    slopes: Block
    symbols: set[Symbol]
    handles: dict[Expr, Expr] = field(default_factory=dict)
    slots: dict[Expr, Expr] = field(default_factory=dict)
    cuts: dict[Expr, Expr] = field(default_factory=dict)


class _Tracer:
    """Writes `trace` and `slopes` side by side, so that both number the cuts alike.

    In `trace`, a buffer that depends on the latent parameters holds handles in place of values.
    """

    def __init__(
        self,
        degrees: Degrees,
        ranges: Mapping[Expr, Range],
        target: Buffer,
        features: Buffer,
        nodes: Buffer,
        shifts: Buffer,
    ) -> None:
        self.degrees, self.ranges, self.target = degrees, ranges, target
        self.features, self.nodes, self.shifts = features, nodes, shifts
        self.bent = degrees.bent_values()
        self.trace, self.slopes = Builder(), Builder()
        self.slots, self.cuts = self.trace.cell("slots", 1), self.slopes.cell("cuts", 0)
        self.scopes = [_Scope(self.trace.block, self.slopes.block, set())]

    def level(self, e: Expr) -> int:
        return self.degrees.of(e).level

    # Statements

    def block(self, block: Block) -> None:
        for s in block:
            touched = [x for each in nested([s]) for x in each.operands]
            if all(self.level(e) < AFFINE for e in touched) and self.target not in s.writes:
                self.trace.emit(s)
                self.slopes.emit(s)
            elif s in self.degrees.steered:
                self._steered(s)
            elif isinstance(s, For | If):
                blocks = [self._inner(s, inner) for inner in s.blocks]
                for k, builder in enumerate((self.trace, self.slopes)):
                    builder.emit(
                        s.but(**{x: y[k] for x, y in zip(s.block_names, blocks, strict=True)})
                    )
            elif isinstance(s, Store):
                self._store(s)
            else:
                self.slopes.emit(s)
                if isinstance(s, Read) and s.result not in self.bent:
                    self.trace.emit(s)
            self.scopes[-1].symbols |= defined_in([s])

    def _inner(self, s: Statement, block: Block) -> tuple[Block, Block]:
        with self.trace.aside() as trace, self.slopes.aside() as slopes:
            self.scopes.append(_Scope(trace, slopes, {s.index} if isinstance(s, For) else set()))
            self.block(block)
            self.scopes.pop()
        return trace, slopes

    def _store(self, s: Store) -> None:
        if s.buffer in self.bent or self.level(s.index):
            self.slopes.emit(s.but(value=self._shifted(s.value, True)))
            return
        self.slopes.emit(s.but(value=self._shifted(s.value, False)))
        if s.buffer is self.target:
            if self.level(s.value) >= AFFINE:
                self._note(traces.TERM, self._handle(s.value))
            return
        handle = self._handle(s.value)
        if s.adds:
            handle = self._note(traces.SUM, self.trace.read(s.buffer, s.index, FLOAT), handle)
        self.trace.store(s.buffer, s.index, handle)

    def _steered(self, s: Statement) -> None:
        """Nothing inside is traced, so the affine values that it takes from outside are cut."""
        own = made_within([s])

        def cut(e: Expr) -> Expr | None:
            return self._cut(e) if self._may_cut(e) and e.free.isdisjoint(own) else None

        self.slopes.emit(s.mapped(rewriter(cut)))

    # Values

    @contextmanager
    def _where_defined(self, e: Expr) -> Iterator[_Scope]:
        """Write in the outermost scope that has all the symbols of an expression."""
        depths = [k for k, scope in enumerate(self.scopes) if not e.free.isdisjoint(scope.symbols)]
        scope = self.scopes[max(depths, default=0)]
        with self.trace.aside(scope.trace), self.slopes.aside(scope.slopes):
            yield scope

    def _varies(self, e: Expr) -> bool:
        return any(not e.free.isdisjoint(scope.symbols) for scope in self.scopes[1:])

    def _note(self, kind: int, a: Expr, b: Expr = FLOAT_ZERO, c: Expr = FLOAT_ONE) -> Expr:
        assert self.nodes.size is not None
        nodes = View(self.trace, self.nodes, (self.nodes.size,), FLOAT)
        return call(self.trace, traces.note, nodes, kind, a, b, c)

    def _shifted(self, e: Expr, is_bent: bool) -> Expr:
        """An expression with a shift added to each affine value that goes into a function."""
        done: dict[tuple[Expr, bool], Expr] = {}

        def shifted(e: Expr, is_bent: bool) -> Expr:
            level = self.level(e)
            if is_bent and self._may_cut(e):
                return self._cut(e)
            if level < AFFINE or (level == AFFINE and not is_bent) or not e.args:
                return e
            if (e, is_bent) not in done:
                bends = is_bent or not (self.degrees.is_linear(e) or self._is_product(e))
                done[e, is_bent] = rebuild(e, tuple([shifted(x, bends) for x in e.args]))
            return done[e, is_bent]

        return shifted(e, is_bent)

    def _may_cut(self, e: Expr) -> bool:
        """Multiples of one value share its cut, so that a function of x and -x is seen whole."""
        has_data = any(self.level(x) == DATA for x in e.args)
        is_multiple = e.op == "neg" or (e.op in ("mul", "div", "select") and has_data)
        return e.type == FLOAT and self.level(e) == AFFINE and not is_multiple

    def _is_product(self, e: Expr) -> bool:
        return e.op == "mul" and all(self.level(x) == AFFINE for x in e.args)

    def _cut(self, e: Expr) -> Expr:
        with self._where_defined(e) as scope:
            if e not in scope.cuts:
                self._note(traces.CUT, self._handle(e))
                scope.cuts[e] = add(e, load(self.shifts, _next(self.slopes, self.cuts), FLOAT))
            return scope.cuts[e]

    def _handle(self, e: Expr) -> Expr:
        """That of the part of a value that is at most quadratic."""
        with self._where_defined(e) as scope:
            if e not in scope.handles:
                scope.handles[e] = self._traced(e)
            return scope.handles[e]

    def _traced(self, e: Expr) -> Expr:
        level, args = self.level(e), e.args
        if level < AFFINE and not (level == HYPER and e.op in ("add", "sub") and self._varies(e)):
            return self._times(_UNIT, [(e, 1)])
        if e.op == "load" and args[0] in self.ranges and level == AFFINE:
            return convert(sub(-1, _within(args[1], *self.ranges[args[0]])), FLOAT)
        if e.op == "symbol" or (e.op == "load" and not self.level(args[1])):
            return FLOAT_ZERO if (args[0] if args else e) in self.bent else e
        if self._is_product(e):
            return self._note(traces.PRODUCT, *map(self._handle, args))
        if level > AFFINE and not self.degrees.is_linear(e):
            return FLOAT_ZERO
        if e.op == "select":
            return select(args[0], *map(self._handle, args[1:]))
        if e.op == "neg":
            return self._note(traces.TIMES, self._handle(args[0]), c=neg(FLOAT_ONE))
        if e.op in ("add", "sub"):
            # Beside a square, what reads no latent parameter is only a constant of the target.
            parts = [
                FLOAT_ZERO if self.level(x) < AFFINE < level else self._handle(x) for x in args
            ]
            return self._note(traces.SUM, parts[0], parts[1], lift(1.0 if e.op == "add" else -1.0))
        scale, value = args if self.level(args[0]) < AFFINE else args[::-1]
        return self._times(self._handle(value), [(scale, -1 if e.op == "div" else 1)])

    def _times(self, handle: Expr, factors: list[tuple[Expr, int]]) -> Expr:
        """A handle times some values of the data and hyperparameters, each to the power 1 or -1."""
        constant = FLOAT_ONE
        while factors:
            e, power = factors.pop()
            if self.level(e) == DATA:
                constant = mul(constant, e) if power > 0 else div(constant, e)
            elif e.op in ("mul", "div") and (self._varies(e) or DATA in map(self.level, e.args)):
                factors += [(e.args[0], power), (e.args[1], power if e.op == "mul" else -power)]
            elif e.op == "neg":
                constant = neg(constant)
                factors.append((e.args[0], power))
            else:
                handle = self._note(traces.TIMES, handle, convert(mul(self._slot(e), power), FLOAT))
        return handle if constant is FLOAT_ONE else self._note(traces.TIMES, handle, c=constant)

    def _slot(self, e: Expr) -> Expr:
        """That of a feature. One that a loop picks from a buffer, as exp(tau[k]) is, gets a slot
        for each cell of that buffer, and not for each pass."""
        cell = self._only_cell(e)
        if cell is None:
            return self._slots(e, ONE, lambda k: e)
        buffer, index = cell.args
        start, size = self.ranges.get(buffer) or (ZERO, buffer.size)  # type: ignore[attr-defined]

        def at(k: Expr) -> Expr:
            return rewriter(lambda x: load(buffer, add(start, k), FLOAT) if x is cell else None)(e)

        return add(self._slots(at(ZERO), size, at), sub(_within(index, start, size), start))

    def _slots(self, first: Expr, count: Expr, at: Callable[[Expr], Expr]) -> Expr:
        with self._where_defined(first) as scope:
            key = add(first, convert(count, FLOAT))
            if key not in scope.slots:
                start = scope.slots[key] = _next(self.trace, self.slots, count)
                if count is ONE:
                    self._set_feature(start, first)
                else:
                    with self.trace.loop(count) as k:
                        self._set_feature(add(start, k), at(k))
            return scope.slots[key]

    def _set_feature(self, slot: Expr, value: Expr) -> None:
        """Slot 0 takes those for which there is no room, as when only their number is asked for."""
        assert self.features.size is not None
        self.trace.store(self.features, select(lt(slot, self.features.size), slot, ZERO), value)

    def _only_cell(self, e: Expr) -> Expr | None:
        """The one load through which a value changes from pass to pass, if there is one."""
        parts = walk([e], lambda x: self._varies(x) and x.op != "load")
        leaves = [x for x in parts if self._varies(x) and (x.op == "load" or not x.args)]
        if len(leaves) != 1 or leaves[0].op != "load" or leaves[0].type != FLOAT:
            return None
        buffer, index = leaves[0].args
        is_sized = isinstance(buffer, Buffer) and buffer.size is not None
        is_table = is_sized and self.level(buffer) == HYPER and not self._varies(buffer)
        return leaves[0] if is_table and not self.level(index) else None


def _within(index: Expr, start: Expr, size: Expr) -> Expr:
    """A value is traced outside the tests that guard it, where its index may be out of range."""
    last = sub(add(start, size), ONE)
    below = select(lt(index, last), index, last)
    return select(lt(below, start), start, below)


def _next(builder: Builder, counter: Buffer, count: Expr = ONE) -> Expr:
    first = builder.read(counter, ZERO, INT)
    builder.store(counter, ZERO, add(first, count))
    return first
