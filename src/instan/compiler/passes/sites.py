"""Slicing a density down to the location and scale that it gives each coordinate.

The sampler builds its own coordinates from these. For a model of `d` coordinates, the slice writes
locations to `out[:d]` and scales to `out[d:2d]`. Where the model multiplies a coordinate by a
scale, as a non-centred one does, that multiplier goes to `out[2d:]`. Any choice of them leaves the
sampler exact, provided that it can tell what each depends on: so a NaN in must give a NaN out.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import NamedTuple

from instan.compiler.ir.algebra import (
    add,
    addends,
    below,
    both,
    div,
    eq,
    linear,
    load,
    mul,
    rebuild,
    rewriter,
    select,
    stride,
    sub,
    substitute,
)
from instan.compiler.ir.expr import (
    FLOAT,
    FLOAT_ONE,
    FLOAT_ZERO,
    INT,
    ONE,
    TRUE,
    ZERO,
    Buffer,
    Expr,
    Index,
    Symbol,
    walk,
)
from instan.compiler.ir.statements import (
    Block,
    Call,
    Check,
    Entry,
    For,
    Statement,
    Store,
    defined_in,
    free_in,
    nested,
)
from instan.compiler.passes.derivatives import Activity
from instan.compiler.passes.expand import Rule, open_calls
from instan.compiler.passes.memory import Memory
from instan.compiler.passes.prune import prune
from instan.compiler.passes.rewriting import forget_ranges

# Where each family has its location and scale among its arguments.
Places = Mapping[str, tuple[int, int]]
# `standardised` marks a multivariate normal's steps, and `std_normal` takes neither.
_OTHER_PLACES = {"standardised": (1, 2), "std_normal": (0, 0)}


class Vector(NamedTuple):
    """The coordinates of one parameter."""

    start: Expr
    size: Expr


def site_entries(
    density: Entry, vectors: list[Vector], memory: Memory, rule: Rule, places: Places
) -> list[Entry]:
    """The slice and its pull-back, or nothing if no coordinate's scale depends on another."""
    table, q, length = density.parameters[:3]
    assert isinstance(q, Buffer) and q.size is not None
    size = mul(q.size, 3)
    out, out_bar, q_bar = (
        Buffer("out", size),
        Buffer("out_bar", size, True),
        Buffer("q_bar", q.size),
    )
    finder = _Finder(density, q, out, vectors, memory, {**places, **_OTHER_PLACES})
    body = finder.block(forget_ranges(density.body), ()) + list(finder.whole_vectors())
    if not finder.is_hierarchical:
        return []
    sliced = _keeping_nans(open_calls(prune(body), rule, [q]), q)
    if sliced is None:
        return []
    target = Buffer("target", ONE)

    def weighted(block: Block) -> Block:
        return [
            Store(target, ZERO, mul(s.value, load(out_bar, s.index, FLOAT)), True)
            if isinstance(s, Store) and s.buffer is out
            else s.within(weighted)
            for s in block
        ]

    given = table, q, length
    lengths = Symbol("n", INT), Symbol("n", INT)
    return [
        Entry("sites", (*given, out, lengths[0]), sliced, Buffer("target", ONE), hot=True),
        Entry(
            "pull_back",
            (*given, out_bar, lengths[0], q_bar, lengths[1]),
            weighted(sliced),
            target,
            {q: q_bar},
            hot=True,
        ),
    ]


class _Finder:
    def __init__(
        self,
        density: Entry,
        q: Buffer,
        out: Buffer,
        vectors: list[Vector],
        memory: Memory,
        places: Places,
    ) -> None:
        self.places = places
        self.q, self.out, self.vectors, self.memory = q, out, vectors, memory
        self.target, self.outside = (
            density.target,
            {density.target, *(density.adjoints or {}).values()},
        )
        self.activity = Activity(density.body, {q})
        self.written: set[Expr] = set()
        self.multiplied: dict[Vector, Expr] = {}
        self.lasting = free_in(density.body) | defined_in(density.body)
        self.is_hierarchical = False

    def block(self, block: Block, nest: tuple[Index, ...]) -> Block:
        result: Block = []
        for s in block:
            if isinstance(s, Store):
                result += self.sites_in(s, nest)
            if isinstance(s, For):
                result.append(s.but(body=self.block(s.body, (*nest, s.index))))
            elif not (isinstance(s, Check) or (isinstance(s, Store) and s.buffer in self.outside)):
                result.append(s.within(lambda inner: self.block(inner, nest)))
        return result

    def sites_in(self, s: Store, nest: tuple[Index, ...]) -> Iterator[Statement]:
        terms = [term for _, term in addends(s.value)] if s.buffer is self.target else []
        for e in walk([s.value], lambda e: e.op != "sum" and self.activity.touches(e)):
            if (e.op == "density" and e in terms) or (
                e.op == "call" and e.value.name in self.places
            ):
                yield from self.prior(e)
            elif e.op == "mul":
                yield from self.multiplier(list(_factors(e)), nest)

    def write(self, part: int, position: Expr, value: Expr) -> Iterator[Statement]:
        assert self.q.size is not None
        index = add(mul(self.q.size, part), position)
        if index not in self.written:
            self.written.add(index)
            self.is_hierarchical |= part > 0 and self.activity.touches(value)
            yield Store(self.out, index, value)

    def is_coordinate(self, e: Expr) -> bool:
        return e.op == "load" and e.args[0] is self.q

    def prior(self, e: Expr) -> Iterator[Statement]:
        family = e.value.family if e.op == "density" else e.value.name
        if family not in self.places:
            return
        x = self.definition(e.args[0])
        location, scale = (e.args[k] for k in self.places[family])
        if family == "std_normal":
            location, scale = FLOAT_ZERO, FLOAT_ONE
        if family == "lognormal":
            x = x.args[0] if x.op == "call" and x.value.name == "exp" else FLOAT_ZERO
        # Undo an offset and a multiplier.
        if x.op == "add" and x.args[1].op == "mul" and self.is_coordinate(x.args[1].args[1]):
            x, location = (
                x.args[1],
                FLOAT_ZERO if location is x.args[0] else sub(location, x.args[0]),
            )
        if x.op == "mul" and self.is_coordinate(x.args[1]):
            factor, x = x.args
            location = location if location is FLOAT_ZERO else div(location, factor)
            scale = FLOAT_ONE if scale is factor else div(scale, factor)
        if self.is_coordinate(x):
            yield from self.write(0, x.args[1], location)
            yield from self.write(1, x.args[1], scale)

    def definition(self, e: Expr) -> Expr:
        formula = self.memory[e.args[0]].formula if e.op == "load" else None
        if formula is None or formula.position is None or formula.value is None:
            return e
        return substitute(formula.value, {formula.position: e.args[1]})

    def multiplier(self, factors: list[Expr], nest: tuple[Index, ...]) -> Iterator[Statement]:
        elements = [x for x in factors if self.is_coordinate(x) and self.is_element(x, nest)]
        scales = [x for x in factors if x not in elements and self.activity.of(x)]
        if len(elements) != 1 or not scales:
            return
        position, factor = elements[0].args[1], reduce(mul, scales)
        moving = [index for index in nest if index in position.free]
        own = all(index in moving for index in nest if index in factor.free)
        if not moving:
            if factor.free <= self.lasting:
                self.multiplied.setdefault(Vector(position, ONE), factor)
        elif own and all(stride(position, index) is not None for index in moving):
            yield from self.write(2, position, factor)
        elif factor.free <= self.lasting and (vector := self.vector_holding(position, nest)):
            # Data pick the cell. Noting its whole vector once is cheaper than a write for each row.
            self.multiplied.setdefault(vector, factor)

    def is_element(self, x: Expr, nest: tuple[Index, ...]) -> bool:
        """Whether a coordinate is one of many: picked by a loop, or in an unrolled vector."""
        inside = (below(sub(x.args[1], vector.start), vector.size) for vector in self.vectors)
        return not x.free.isdisjoint(nest) or TRUE in inside

    def whole_vectors(self) -> Iterator[Statement]:
        for vector, factor in self.multiplied.items():
            k = Index(vector.size)
            yield For(k, list(self.write(2, add(vector.start, k), factor)))

    def vector_holding(self, position: Expr, nest: tuple[Index, ...]) -> Vector | None:
        for vector in self.vectors:
            terms = linear(sub(position, vector.start))
            if terms.pop(ONE, 0) == -1 and all(not e.free.isdisjoint(nest) for e in terms):
                return vector
        return None


def _factors(e: Expr) -> Iterator[Expr]:
    for x in e.args if e.op == "mul" else ():
        yield from _factors(x) if x.op == "mul" else [x]


def _keeping_nans(body: Block, q: Buffer) -> Block | None:
    """Make each choice that depends on the coordinates NaN if they are. None if one cannot be."""
    activity = Activity(body, {q})

    def tested(e: Expr) -> list[Expr]:
        """The smooth values on which an integer or a test depends."""
        return [x for x in walk([e], lambda x: not activity.of(x)) if activity.of(x)]

    def guard(e: Expr) -> Expr | None:
        if e.type != FLOAT or not e.args or e.op == "sum":
            return None
        inputs = [
            x for arg in e.args if not activity.of(arg) or not activity.of(e) for x in tested(arg)
        ]
        if not inputs:
            return None
        value = rebuild(e, tuple([rewrite(arg) for arg in e.args]))
        return select(reduce(both, [eq(x, x) for x in map(rewrite, inputs)], TRUE), value, math.nan)

    rewrite: Callable[[Expr], Expr] = rewriter(guard)
    for s in nested(body):
        smooth = [s.value] if isinstance(s, Store) and s.value.type == FLOAT else []
        if any(tested(e) for e in s.operands if e not in smooth):
            return None
        if isinstance(s, Call) and not activity.passes_through(s) and s.free & activity.active:
            return None
    return [s.mapped(rewrite) for s in body]
