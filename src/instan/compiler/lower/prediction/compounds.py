"""Lowering an observation whose density takes several terms, branches or a user's function.

Its statements are run with trial values in place of the observation, as `library.compound` asks.
A sum of families is linear in their densities, so counting one as 1 and the others as 0 gives that
one's weight, however the sum is written.
"""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

from instan.compiler.ir.algebra import add, both, convert, eq, le, lt, ne, select, sub
from instan.compiler.ir.expr import FLOAT, INT, TRUE, ZERO, Expr, lift, walk
from instan.compiler.ir.maths import exp, log
from instan.compiler.ir.reader import call
from instan.compiler.library import compound
from instan.compiler.library.truncation import log_mass_within
from instan.compiler.lower.prediction.draws import (
    INF,
    NAN,
    OPEN,
    Ends,
    Unobserved,
    declared_ends,
    insist,
)
from instan.compiler.lower.prediction.outcomes import Compound, require
from instan.compiler.lower.prediction.uses import Unpredictable, cells_of
from instan.compiler.lower.roles import family_of, is_family
from instan.compiler.stan import tree

if TYPE_CHECKING:
    from instan.compiler.lower.prediction.entry import Predictor

_TESTS = ("==", "!=", "<", "<=", ">", ">=")
_ABSENT = -1e300  # the log of no density. Unlike -inf, it passes every check.


def predict_compound(predictor: Predictor, node: Compound) -> None:
    lower, cells, kind = predictor.lower, predictor.cells, predictor.cells.stage.kind
    number = convert(predictor.cell_numbers(node.cell), INT)
    if kind == "log_lik":
        cells.put(number, predictor.density(node.body, {}, math.nan), node)
        return

    # What `library.compound` asks about a value y. Each is passed in a `partial`, which the reader
    # calls, where it would inline a bare function as subset code.
    def log_mass(y: Expr) -> Expr:
        return predictor.density(node.body, dict.fromkeys(node.mentions, y), -math.inf)

    def survey(y: Expr) -> tuple[Expr, ...]:
        trial = Trial(predictor, y)
        return trial.run(node), read(trial.families, ZERO, INT), read(trial.threshold, ZERO, FLOAT)

    def part(y: Expr, chosen: Expr, low: Expr, high: Expr, drawing: bool = False) -> Any:
        trial = Trial(predictor, y, chosen, (low, high), drawing)
        weight = trial.run(node)
        return add(weight, read(trial.log_mass, ZERO, FLOAT)), read(trial.result, ZERO, FLOAT)

    def tail(y: Expr, chosen: Expr, drawing: Expr) -> tuple[Expr, ...]:
        log_total, result = part(y, chosen, *OPEN, drawing is TRUE)
        return call(lower.builder, exp, log_total), result

    [use], read = cells_of(node.cell) or [], lower.builder.read
    low, high = declared_ends(lower, use.declaration)
    if node.cell.type.discrete:
        low = convert(_least(node) if low is OPEN[0] else low, INT)
        search: Any = compound.over_counts
        asked = [partial(log_mass), partial(survey), partial(tail)]
    else:
        search, asked = compound.over_pieces, [partial(survey), partial(part)]
    total, result = call(lower.builder, search, lower.random, *asked, low, high, kind == "outcome")
    why = (
        f"leaves some rows with no density of {use.name}. Where a flag censors them, use the _lcdf"
        " or _lccdf of the distribution that the others have, or predict it in generated quantities"
    )
    insist(lower, ne(total, 0.0), node, why)
    gap, tolerance = sub(total, 1.0), compound.TOLERANCE
    why = (
        "is part of a density whose probabilities add up to {}, as far as they can be told."
        f" Declare the bounds of {use.name}, or predict it in generated quantities"
    )
    insist(lower, both(le(-tolerance, gap), le(gap, tolerance)), node, why, total)
    cells.put(number, result, node)


class Trial:
    """One run of the statements on the value `y`, and the cells in which it notes what it meets.

    Only the family with the number `chosen` counts, between `ends` or, for a count, in its tail.
    """

    def __init__(
        self,
        predictor: Predictor,
        y: Expr,
        chosen: Expr | None = None,
        ends: Ends = OPEN,
        drawing: bool = False,
    ) -> None:
        self.predictor, self.lower, self.builder = predictor, predictor.lower, predictor.builder
        self.chosen, self.ends, self.drawing = chosen, ends, drawing
        cell = self.builder.cell
        # A fresh symbol, by which it is recognised wherever it is passed.
        self.y = self.builder.read(cell("y", y), ZERO, y.type)
        self.families = cell("trial", ZERO)  # how many densities of y have been met
        self.threshold = cell("trial", INF)  # the least value from y up that y is compared with
        self.log_mass, self.result = cell("trial", OPEN[0]), cell("trial", NAN)  # of the chosen

    def run(self, node: Compound) -> Expr:
        self.predictor.trial = self
        weight = self.predictor.density(node.body, dict.fromkeys(node.mentions, self.y), -math.inf)
        self.predictor.trial = None
        return weight

    def call(self, node: tree.Call) -> Any:
        """The value of a call. Those that take the density of y or compare it are noted."""
        lower = self.lower
        if is_family(node) and node.method == "lpdf" and lower.value(node.arguments[0]) is self.y:
            return self._component(node)
        result = self.predictor.call(node)
        if node.operator in _TESTS:
            left, right = (convert(lower.seen[x], FLOAT) for x in node.arguments)
            y = convert(self.y, FLOAT)
            if y in (left, right):
                self.note(right if left is y else left)
        return result

    def note(self, threshold: Expr) -> None:
        least = self.builder.read(self.threshold, ZERO, FLOAT)
        is_next = both(le(convert(self.y, FLOAT), threshold), lt(threshold, least))
        self.builder.store(self.threshold, ZERO, select(is_next, threshold, least))

    def _component(self, node: tree.Call) -> Expr:
        """Stands for a family's log density, and draws from it if it is the chosen one."""
        builder = self.builder
        number = builder.read(self.families, ZERO, INT)
        builder.store(self.families, ZERO, add(number, 1))
        if self.chosen is None:
            return lift(_ABSENT)
        is_chosen = eq(number, self.chosen)
        with builder.when(is_chosen):
            take = self._count_tail if self.y.type == INT else self._piece
            take(Unobserved(self.lower, node))
        return select(is_chosen, 0.0, _ABSENT)

    def _piece(self, items: Unobserved) -> None:
        builder, kind = self.builder, self.predictor.cells.stage.kind
        require(items.site, ["rng" if kind == "outcome" else "mean"])
        require(items.site, ["lccdf"])
        arguments = list(items.as_rng().checked(ZERO).values())
        if items.count is not None or self.y in walk(arguments):
            raise Unpredictable(items.site, "is not a distribution of one value given others")
        mass = call(builder, log_mass_within, items.family, *self.ends, *arguments)
        builder.store(self.log_mass, ZERO, mass)
        with builder.when(lt(-math.inf, mass)):
            builder.store(self.result, ZERO, items.result(kind, ZERO, self.ends))

    def _count_tail(self, items: Unobserved) -> None:
        """A family that is not this simple gets no mass, so that every count is gone through."""
        builder, family, given = self.builder, items.family, items.as_rng()
        has_mean = hasattr(family.methods, "mean")
        if items.count is not None or not has_mean or family.support.lower < 0:
            return
        arguments = given.checked(ZERO)
        if self.y in walk(arguments.values()):
            return
        whole, past = given.run("mean", arguments), (self.y, *arguments.values())
        mass, result = call(builder, compound.tail_of, family, whole, *past)
        builder.store(self.log_mass, ZERO, call(builder, log, mass))
        if self.drawing:
            result = call(builder, compound.draw_from_tail, family, self.lower.random, *past)
        builder.store(self.result, ZERO, result)


def _least(node: Compound) -> float:
    """Where a count with no declared bound starts: at 0, unless its families all start at 1."""
    calls = [x for x in tree.walk(node.body) if isinstance(x, tree.Call)]
    own = [x for x in calls if is_family(x) and x.arguments[0] in node.mentions]
    starts = [family_of(x).support.lower for x in own]
    tested = any(x.operator in _TESTS and node.mentions & {*x.arguments} for x in calls)
    return 0 if tested else max(min(starts, default=0), 0)
