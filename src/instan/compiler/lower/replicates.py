"""Lowering the likelihood to a new draw of each observation."""

import math

from instan.compiler.ir.algebra import convert
from instan.compiler.ir.expr import FLOAT, ONE, Expr
from instan.compiler.ir.reader import call
from instan.compiler.library.truncation import draw_within
from instan.compiler.lower.distributions import Items
from instan.compiler.lower.points import Sink, point_of
from instan.compiler.lower.roles import LIKELIHOOD, Term
from instan.compiler.lower.terms import Terms
from instan.compiler.lower.treatment import bounds_of
from instan.compiler.lower.values import entry, shape_of
from instan.compiler.stan import tree


class Replicated(Terms):
    """Each scalar of an observation is a point, and its value is drawn afresh."""

    def __init__(self, sink: Sink) -> None:
        super().__init__(sink.lower)
        self.sink = sink

    def term(self, term: Term) -> None:
        if term.role != LIKELIHOOD or self.roles.no_replicate(term):
            return
        assert isinstance(term.node, tree.Call)
        items, limits = Items(self.lower, term.node), term.truncation
        with self.builder.loop(items.length) as index:
            y, rng = items.variate(index), items.as_rng()
            drawn = self._draw_inside(rng, index, limits) if limits else rng.item(index)
            with self.builder.loops(shape_of(y)) as cell:
                number = self.sink.advance(ONE)
                point = point_of(self.roles, term, entry(drawn, cell), entry(y, cell))
                self.sink.put(number, point)

    def _draw_inside(self, rng: Items, index: Expr, limits: tree.Truncation) -> Expr:
        pairs = zip(bounds_of(self.lower, limits), (-math.inf, math.inf), strict=True)
        ends = [convert(endless if x is None else x, FLOAT) for x, endless in pairs]
        arguments = rng.checked(index).values()
        return call(self.builder, draw_within, rng.family, self.lower.random, *ends, *arguments)
