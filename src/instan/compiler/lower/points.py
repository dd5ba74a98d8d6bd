"""Lowering the likelihood one observation at a time: to list it, to thin it, or to replicate it."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from instan.compiler.ir.algebra import (
    add,
    below,
    both,
    convert,
    eq,
    le,
    load,
    lt,
    maximum,
    mul,
    neg,
    select,
    sub,
)
from instan.compiler.ir.expr import ENDLESS, FLOAT, INT, ONE, TRUE, ZERO, Buffer, Expr, lift
from instan.compiler.ir.reader import call
from instan.compiler.ir.statements import Check
from instan.compiler.library.truncation import draw_within
from instan.compiler.lower.calls import Frame
from instan.compiler.lower.distributions import Items
from instan.compiler.lower.flow import adds_to_target
from instan.compiler.lower.roles import LIKELIHOOD, Term, is_family, is_single
from instan.compiler.lower.terms import Terms
from instan.compiler.lower.values import entry, shape_of
from instan.compiler.stan import tree

NAN = lift(math.nan)


class Point(NamedTuple):
    """What is known of one observation. NaN stands for what is not."""

    value: Expr  # its log density, or a replicate
    term: Expr  # the term's number
    observed: Expr
    place: Expr  # in the data variable, by rows


_BLANK = Point(lift(0.0), lift(-1.0), NAN, NAN)


class Points(Terms):
    """Numbers the observations as the program meets them, and hands each one to `point`."""

    def begin(self) -> None:
        self.cursor = self.builder.cell("cursor", 0)
        # In a loop whose passes are each one observation, the cells of its `Point`.
        self.whole: list[Buffer] = []

    def point(self, number: Expr, point: Point) -> None:
        raise NotImplementedError

    def advance(self, count: Expr) -> Expr:
        first = self.builder.read(self.cursor, ZERO, INT)
        self.builder.store(self.cursor, ZERO, add(first, count))
        return first

    def made(self, term: Term, value: Expr, observed: Expr) -> Point:
        source = observed.args[0] if observed.op == "to_float" else observed
        direct = source.op == "load" and getattr(source.args[0], "name", None) == term.variate
        facts = value, self.roles.terms.index(term), observed, source.args[1] if direct else NAN
        return Point(*[convert(fact, FLOAT) for fact in facts])

    def term(self, term: Term) -> None:
        builder, node = self.builder, term.node
        if term.role != LIKELIHOOD:
            return
        if self.whole:
            with self.adding_to(self.whole[0]):
                self.as_written(term)
            own = self.made(term, NAN, self.variate(term))
            # A term that names its variate says more than one that does not.
            with builder.when(TRUE if term.variate else lt(self.pending().term, 0.0)):
                for cell, fact in zip(self.whole[1:], own[1:], strict=True):
                    builder.store(cell, ZERO, fact)
        elif is_family(node):
            self.each_item(term, self.items(node))
        elif node.type.scalar:
            with self.adding_to(total := builder.cell("point", 0.0)):
                self.as_written(term)
            density = builder.read(total, ZERO, FLOAT)
            self.point(self.advance(ONE), self.made(term, density, self.variate(term)))
        else:
            values = self.value(node)
            with builder.loops(values.shape) as index:
                self.point(self.advance(ONE), self.made(term, values.at(*index), NAN))

    def each_item(self, term: Term, items: Items) -> None:
        limits, count = term.truncation, ONE if items.count is None else items.count
        tails, inside = self.tails(limits) if limits else [], self.within(limits)
        first = self.advance(count)
        with self.some_of(first, count) as index:
            density, y = convert(items.item(index), FLOAT), _variate_of(items, index)
            if tails:
                density = select(inside(y), sub(density, self.log_mass(tails, index)), -math.inf)
            seen = NAN if shape_of(y) or term.is_residual else y
            self.point(add(first, index), self.made(term, density, seen))

    def some_of(self, first: Expr, count: Expr) -> Any:
        """A loop over those that matter of `count` observations."""
        return self.builder.loop(count)

    def within(self, limits: tree.Truncation | None) -> Callable[[Expr], Expr]:
        ends = (limits.lower, limits.upper) if limits else (None, None)
        low, high = (None if x is None else self.value(x) for x in ends)
        return lambda y: both(
            TRUE if low is None else le(low, y), TRUE if high is None else le(y, high)
        )

    def variate(self, term: Term) -> Expr:
        """The scalar that a term observes, if that can be read from where the term stands."""
        for density in [] if term.is_residual else term.observed[:1]:
            node = density.call.arguments[0]
            names = [x.declaration for x in tree.variables(node)]
            if node.type.scalar and all(x in self.names and x.role != "local" for x in names):
                with self.builder.aside() as block:
                    value = self.value(node)
                # The term may read it only on a condition, so an index must not be checked here.
                return value if all(isinstance(s, Check) for s in block) else NAN
        return NAN

    def For(self, node: Any) -> None:
        getattr(Terms, type(node).__name__)(self, node)
        self.names.pop(node.variable, None)

    ForEach = For

    def loop(self, count: Expr, start: Callable[[Expr], Expr | None], body: tree.Statement) -> None:
        builder, outer = self.builder, self.cursor

        def whole_pass(index: Expr) -> Expr | None:
            self.flush()
            return start(index)

        def even_pass(index: Expr) -> Expr | None:
            self.cursor = builder.cell("cursor", add(first, mul(index, each)))
            return start(index)

        if not self.whole and (self.path, body) in self.roles.wholes:
            self.whole = [builder.cell("point", x) for x in _BLANK]
            super().loop(count, whole_pass, body)
            self.flush()
            self.whole = []
        elif not self.whole and count is not ENDLESS and (each := self.count_in(body) or 0):
            # With no cursor carried from pass to pass, the loop can be vectorised.
            first = self.advance(mul(maximum(count, 0), each))
            super().loop(count, even_pass, body)
            self.cursor = outer
        else:
            super().loop(count, start, body)

    def pending(self) -> Point:
        return Point(*[self.builder.read(cell, ZERO, FLOAT) for cell in self.whole])

    def flush(self) -> None:
        """End the last pass, however it was left."""
        point = self.pending()
        with self.builder.when(le(0.0, point.term)):
            self.point(self.advance(ONE), point)
        for cell, blank in zip(self.whole, _BLANK, strict=True):
            self.builder.store(cell, ZERO, blank)

    def count_in(self, node: tree.Statement | None) -> int | None:
        """How many observations a statement holds, if that is plain from its text."""
        match node:
            case None:
                return 0
            case tree.Block(statements):
                counts = [self.count_in(statement) for statement in statements]
                return None if None in counts else sum(filter(None, counts))
            case tree.If(test, then, otherwise) if not any(map(adds_to_target, tree.walk(test))):
                count = self.count_in(then)
                return count if count == self.count_in(otherwise) else None
        nodes: list[Any] = list(tree.walk(node))
        if any(adds_to_target(x) or isinstance(x, tree.Jump | tree.Return) for x in nodes):
            return None
        terms = [term for x in nodes for term in self.roles.at.get((self.path, x), ())]
        terms = [term for term in terms if term.role == LIKELIHOOD]
        single = all(term.site.statement is node and is_single(term.node) for term in terms)
        return len(terms) if single else None


class Listed(Points):
    """Writes one field of the `Point` of each observation in a window.

    `out` starts with the number of the field and of the window's first observation.
    """

    out: Expr
    width: Expr

    def begin(self) -> None:
        super().begin()
        self.frame = Frame(drops=False)
        self.field, self.first = (
            convert(self.builder.read(self.out, k, FLOAT), INT) for k in (0, 1)
        )

    def point(self, number: Expr, point: Point) -> None:
        value = point.value
        for field, fact in enumerate(point[1:], 1):
            value = select(eq(self.field, field), fact, value)
        with self.builder.when(below(sub(number, self.first), self.width)):
            self.builder.store(self.out, add(sub(number, self.first), 2), value)

    @contextmanager
    def some_of(self, first: Expr, count: Expr) -> Iterator[Expr]:
        start = maximum(sub(self.first, first), 0)
        stop = neg(maximum(neg(count), sub(first, add(self.first, self.width))))
        with self.builder.loop(ONE if count is ONE else sub(stop, start)) as index:
            yield ZERO if count is ONE else add(start, index)


class Replicated(Listed):
    """Each scalar of an observation is a point, and its value is drawn afresh."""

    def term(self, term: Term) -> None:
        if term.role != LIKELIHOOD or self.roles.no_replicate(term):
            return
        assert isinstance(term.node, tree.Call)
        builder, items, limits = self.builder, self.items(term.node), term.truncation
        rng = copy.copy(items)
        rng.method, rng.arguments = "rng", dict(list(items.arguments.items())[1:])
        with builder.loop(ONE if items.count is None else items.count) as index:
            y = _variate_of(items, index)
            drawn = self.draw_inside(rng, index, limits) if limits else rng.item(index)
            with builder.loops(shape_of(y)) as cell:
                self.point(self.advance(ONE), self.made(term, entry(drawn, cell), entry(y, cell)))

    def draw_inside(self, rng: Items, index: Expr, limits: tree.Truncation) -> Expr:
        ends = (limits.lower, -math.inf), (limits.upper, math.inf)
        bounds = [convert(endless if x is None else self.value(x), FLOAT) for x, endless in ends]
        arguments = rng.checked(index).values()
        return call(self.builder, draw_within, rng.family, self.random, *bounds, *arguments)

    def loop(self, *parts: Any) -> None:
        Terms.loop(self, *parts)


class Thinned(Points):
    """The posterior given only the observations whose cell in `kept` is not zero."""

    kept: Buffer

    def term(self, term: Term) -> None:
        super().term(term) if term.role == LIKELIHOOD else self.as_written(term)

    def point(self, number: Expr, point: Point) -> None:
        self.add(select(lt(0.0, load(self.kept, number, FLOAT)), point.value, 0.0))


def _variate_of(items: Items, index: Expr) -> Any:
    variate = next(iter(items.arguments.values()))
    return variate.value.get(index) if variate.many else variate.value
