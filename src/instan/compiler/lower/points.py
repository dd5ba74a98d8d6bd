"""Lowering the likelihood one observation at a time: to list it, or to thin it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from instan.compiler.ir.algebra import (
    add,
    below,
    convert,
    eq,
    le,
    load,
    lt,
    make,
    maximum,
    mul,
    neg,
    select,
    sub,
)
from instan.compiler.ir.expr import (
    ENDLESS,
    FLOAT,
    INT,
    ONE,
    POINTER,
    TRUE,
    ZERO,
    Buffer,
    Expr,
    Symbol,
    lift,
)
from instan.compiler.ir.statements import Check
from instan.compiler.lower.distributions import Items
from instan.compiler.lower.lowering import Lowering
from instan.compiler.lower.nodes import adds_to_target, declarations, is_family
from instan.compiler.lower.roles import LIKELIHOOD, Roles, Term, is_single
from instan.compiler.lower.statements import Start, written
from instan.compiler.lower.terms import Terms
from instan.compiler.lower.treatment import Tails, bounds_of, is_between
from instan.compiler.lower.values import shape_of
from instan.compiler.stan import tree

NAN = lift(math.nan)


class Point(NamedTuple):
    """What is known of one observation. NaN stands for what is not."""

    value: Expr  # its log density
    term: Expr  # the term's number
    observed: Expr
    place: Expr  # in the data variable, by rows


_BLANK = Point(lift(0.0), lift(-1.0), NAN, NAN)


def point_of(roles: Roles, term: Term, value: Expr, observed: Expr) -> Point:
    source = observed.args[0] if observed.op == "to_float" else observed
    direct = source.op == "load" and getattr(source.args[0], "name", None) == term.variate
    facts = value, roles.terms.index(term), observed, source.args[1] if direct else NAN
    return Point(*[convert(fact, FLOAT) for fact in facts])


class Sink:
    """Numbers the observations as the program meets them, and takes each one's point."""

    wants_priors = False

    def __init__(self, lower: Lowering) -> None:
        self.lower, self.builder = lower, lower.builder
        self.cursor = self.builder.cell("cursor", 0)

    def advance(self, count: Expr) -> Expr:
        """Take the next `count` numbers, and return the first."""
        first = self.builder.read(self.cursor, ZERO, INT)
        self.builder.store(self.cursor, ZERO, add(first, count))
        return first

    def passes(self, first: Expr, count: Expr, each: int) -> tuple[Expr, Expr]:
        """Of `count` passes with `each` observations, how many to skip and how many to make."""
        return ZERO, count

    @contextmanager
    def some_of(self, first: Expr, count: Expr) -> Iterator[Expr]:
        """A loop over those that matter of `count` observations."""
        skipped, made = (ZERO, ONE) if count is ONE else self.passes(first, count, 1)
        with self.builder.loop(made) as index:
            yield ZERO if count is ONE else add(skipped, index)

    def put(self, number: Expr, point: Point) -> None:
        raise NotImplementedError


class Thinning(Sink):
    """Adds to the target the observations whose cell in `kept` is not zero."""

    wants_priors = True

    def __init__(self, lower: Lowering, kept: Buffer) -> None:
        super().__init__(lower)
        self.kept = kept

    def put(self, number: Expr, point: Point) -> None:
        self.lower.add(select(lt(0.0, load(self.kept, number, FLOAT)), point.value, 0.0))


class Window(Sink):
    """Writes one field of the points of consecutive observations, as many as fit in `out`.

    The caller starts `out` with two numbers: the field's, and the first observation's.
    """

    def __init__(self, lower: Lowering) -> None:
        super().__init__(lower)
        self.out, self.size = Symbol("out", POINTER), Symbol("n", INT)
        self.width = sub(self.size, 2)
        self.field = convert(self.builder.read(self.out, 0, FLOAT), INT)
        self.first = convert(self.builder.read(self.out, 1, FLOAT), INT)

    def put(self, number: Expr, point: Point) -> None:
        value = point.value
        for field, fact in enumerate(point[1:], 1):
            value = select(eq(self.field, field), fact, value)
        with self.builder.when(below(sub(number, self.first), self.width)):
            self.builder.store(self.out, add(sub(number, self.first), 2), value)

    def passes(self, first: Expr, count: Expr, each: int) -> tuple[Expr, Expr]:
        start, end = maximum(sub(self.first, first), 0), sub(add(self.first, self.width), first)
        if each > 1:  # a pass may straddle either end
            start, end = (make("quot", x, lift(each)) for x in (start, add(end, each - 1)))
        lesser = neg(maximum(neg(count), neg(end)))
        return start, sub(lesser, start)


def _keeps_to_itself(body: tree.Statement) -> bool:
    """Whether nothing outside a pass of a loop could tell that it had been skipped."""
    nodes = list(tree.walk(body))
    assigned = [written(x.target) for x in nodes if isinstance(x, tree.Assign)]
    return set().union(*assigned) <= {x for x in nodes if isinstance(x, tree.Declaration)}


class Points(Terms):
    """Splits the likelihood into observations, and hands them to a sink."""

    def __init__(self, sink: Sink) -> None:
        super().__init__(sink.lower)
        self.sink = sink
        # In a loop whose passes are each one observation, the cells of its `Point`.
        self.whole: list[Buffer] = []

    def term(self, term: Term) -> None:
        builder, node = self.builder, term.node
        if term.role != LIKELIHOOD:
            if self.sink.wants_priors:
                self.as_written(term)
        elif self.whole:
            with self.lower.adding_to(self.whole[0]):
                self.as_written(term)
            own = point_of(self.roles, term, NAN, self._variate(term))
            # A term that names its variate says more than one that does not.
            with builder.when(TRUE if term.variate else lt(self._pending().term, 0.0)):
                for cell, fact in zip(self.whole[1:], own[1:], strict=True):
                    builder.store(cell, ZERO, fact)
        elif is_family(node):
            self._each_item(term, Items(self.lower, node))
        elif node.type.scalar:
            with self.lower.adding_to(total := builder.cell("point", 0.0)):
                self.as_written(term)
            density = builder.read(total, ZERO, FLOAT)
            number = self.sink.advance(ONE)
            self.sink.put(number, point_of(self.roles, term, density, self._variate(term)))
        else:
            values = self.lower.value(node)
            with builder.loops(values.shape) as index:
                number = self.sink.advance(ONE)
                self.sink.put(number, point_of(self.roles, term, values.at(*index), NAN))

    def _each_item(self, term: Term, items: Items) -> None:
        if limits := term.truncation:
            tails, (low, high) = Tails(self.lower, limits), bounds_of(self.lower, limits)
        first = self.sink.advance(items.length)
        with self.sink.some_of(first, items.length) as index:
            density, y = convert(items.item(index), FLOAT), items.variate(index)
            if limits:
                inside = is_between(low, y, high)
                density = select(inside, sub(density, tails.log_mass(index)), -math.inf)
            seen = NAN if shape_of(y) or term.is_residual else y
            self.sink.put(add(first, index), point_of(self.roles, term, density, seen))

    def _variate(self, term: Term) -> Expr:
        """The scalar that a term observes, if that can be read from where the term stands."""
        if term.is_residual or not term.observed:
            return NAN
        node = term.observed[0].call.arguments[0]
        in_scope = all(x in self.lower.names and x.role != "local" for x in declarations(node))
        if not (node.type.scalar and in_scope):
            return NAN
        # The term may read it only on a condition, so the checks of its indices are dropped.
        with self.builder.aside() as block:
            value = self.lower.value(node)
        return value if all(isinstance(s, Check) for s in block) else NAN

    def loop(self, count: Expr, start: Start, body: tree.Statement) -> None:
        builder, sink, outer = self.builder, self.sink, self.sink.cursor

        def whole_pass(index: Expr) -> Expr | None:
            self._flush()
            return start(index)

        def even_pass(index: Expr) -> Expr | None:
            index = add(skipped, index)
            sink.cursor = builder.cell("cursor", add(first, mul(index, each)))
            return start(index)

        if not self.whole and (self.path, body) in self.roles.wholes:
            self.whole = [builder.cell("point", x) for x in _BLANK]
            super().loop(count, whole_pass, body)
            self._flush()
            self.whole = []
        elif not self.whole and count is not ENDLESS and (each := self._count_in(body) or 0):
            # With no cursor carried from pass to pass, the loop can be vectorised.
            first = sink.advance(mul(maximum(count, 0), each))
            skipped = ZERO
            if _keeps_to_itself(body):
                skipped, count = sink.passes(first, count, each)
            super().loop(count, even_pass, body)
            sink.cursor = outer
        else:
            super().loop(count, start, body)

    def _pending(self) -> Point:
        return Point(*[self.builder.read(cell, ZERO, FLOAT) for cell in self.whole])

    def _flush(self) -> None:
        """Hand over the point of the pass before, which `continue` or `break` may have ended."""
        point = self._pending()
        with self.builder.when(le(0.0, point.term)):
            self.sink.put(self.sink.advance(ONE), point)
        for cell, blank in zip(self.whole, _BLANK, strict=True):
            self.builder.store(cell, ZERO, blank)

    def _count_in(self, node: tree.Statement | None) -> int | None:
        """How many observations a statement holds, if that is plain from its text."""
        match node:
            case None:
                return 0
            case tree.Block(statements):
                counts = [self._count_in(statement) for statement in statements]
                return None if None in counts else sum(filter(None, counts))
            case tree.If(test, then, otherwise) if not any(map(adds_to_target, tree.walk(test))):
                count = self._count_in(then)
                return count if count == self._count_in(otherwise) else None
        nodes: list[Any] = list(tree.walk(node))
        if any(adds_to_target(x) or isinstance(x, tree.Jump | tree.Return) for x in nodes):
            return None
        terms = [term for x in nodes for term in self.roles.at.get((self.path, x), ())]
        terms = [term for term in terms if term.role == LIKELIHOOD]
        single = all(term.site.statement is node and is_single(term.node) for term in terms)
        return len(terms) if single else None
