"""Lowering an observation whose density takes several terms, branches or a user's function.

Its statements are run with trial values in place of the observation, as `library.compound` asks.
A sum of families is linear in their densities, so counting one as 1 and the others as 0 gives that
one's weight, however the sum is written.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

from instan.compiler.ir.algebra import add, both, convert, eq, le, lt, select, sub
from instan.compiler.ir.expr import FLOAT, INT, TRUE, ZERO, Buffer, Expr, lift, walk
from instan.compiler.ir.maths import exp, log
from instan.compiler.ir.reader import call
from instan.compiler.library.compound import (
    TOLERANCE,
    draw_from_tail,
    over_counts,
    over_pieces,
    tail_of,
)
from instan.compiler.library.truncation import log_mass_within
from instan.compiler.lower.prediction import outcomes
from instan.compiler.lower.prediction.outcomes import family_of, require
from instan.compiler.lower.prediction.uses import Unpredictable, cells_of
from instan.compiler.lower.prediction.values import INF, NAN, OPEN, Ends, Unobserved, Values
from instan.compiler.lower.roles import is_family
from instan.compiler.lower.values import entry, shape_of
from instan.compiler.stan import tree

_TESTS = ("==", "!=", "<", "<=", ">", ">=")
_ABSENT = -1e300  # the log of no density. Unlike -inf, it passes every check.


@dataclass
class _Trial:
    """One run of the statements, and the cells in which it notes what it meets."""

    y: Expr
    families: Buffer
    threshold: Buffer
    log_mass: Buffer
    result: Buffer
    chosen: Expr | None  # the number of the family that counts
    ends: Ends


class Compounds(Values):
    trial: _Trial | None = None
    drawing: Expr  # whether a count's tail is asked for a draw
    added: Buffer | None = None  # whether any term has been reached

    def Compound(self, node: outcomes.Compound) -> None:
        builder, kind = self.builder, self.stage.kind
        number = convert(self.cell_numbers(node.cell), INT)
        if kind == "log_lik":
            self.put(number, self.density(node, {}, math.nan), node)
            return
        [use] = cells_of(node.cell) or []
        low, high = self.declared_ends(use.declaration)
        draws = kind == "outcome"
        if node.cell.type.discrete:
            first = convert(_least(node) if low is OPEN[0] else low, INT)

            def log_mass(y: Expr) -> Expr:
                return self.density(node, dict.fromkeys(node.mentions, y), -math.inf)

            asked = log_mass, partial(self.survey, node), partial(self.tail, node)
            total, result = call(
                builder, over_counts, self.random, *map(_Ask, asked), first, high, draws
            )
        else:
            survey, part = _Ask(partial(self.survey, node)), _Ask(partial(self.part, node))
            total, result = call(builder, over_pieces, self.random, survey, part, low, high, draws)
        gap = sub(total, 1.0)
        why = (
            "is part of a density whose probabilities add up to {}, as far as they can be told."
            f" Declare the bounds of {use.name}, or predict it in generated quantities"
        )
        self.insist(both(le(-TOLERANCE, gap), le(gap, TOLERANCE)), node, why, total)
        self.put(number, result, node)

    def density(
        self, node: outcomes.Compound, values: dict[tree.Node, Any], otherwise: float
    ) -> Expr:
        """What the statements add to the target, or `otherwise` if they add nothing."""
        builder, outer = self.builder, self.target
        self.target, self.added = builder.cell("density", 0.0), builder.cell("added", 0)
        with self.replacing(values):
            self.statement(node.body)
        total, added = builder.read(self.target, ZERO, FLOAT), builder.read(self.added, ZERO, INT)
        self.target, self.added = outer, None
        return select(eq(added, 0), otherwise, total)

    def add_all(self, node: tree.Expression) -> None:
        value = self.value(node)
        with self.builder.loops(shape_of(value)) as index:
            self.add(entry(value, index))
        if self.added is not None:
            self.builder.store(self.added, ZERO, 1)

    def _try(
        self, node: outcomes.Compound, y: Expr, chosen: Expr | None, ends: Ends
    ) -> tuple[Expr, _Trial]:
        builder = self.builder
        y = builder.read(
            builder.cell("y", y), ZERO, y.type
        )  # a symbol, known wherever it is passed
        cells = [builder.cell("trial", x) for x in (ZERO, INF, OPEN[0], NAN)]
        self.trial = trial = _Trial(y, cells[0], cells[1], cells[2], cells[3], chosen, ends)
        weight = self.density(node, dict.fromkeys(node.mentions, y), -math.inf)
        self.trial = None
        return weight, trial

    def survey(self, node: outcomes.Compound, y: Expr) -> tuple[Expr, ...]:
        (weight, trial), read = self._try(node, y, None, OPEN), self.builder.read
        return weight, read(trial.families, ZERO, INT), read(trial.threshold, ZERO, FLOAT)

    def part(self, node: outcomes.Compound, y: Expr, chosen: Expr, *ends: Expr) -> tuple[Expr, ...]:
        (weight, trial), read = self._try(node, y, chosen, (ends[0], ends[1])), self.builder.read
        return add(weight, read(trial.log_mass, ZERO, FLOAT)), read(trial.result, ZERO, FLOAT)

    def tail(
        self, node: outcomes.Compound, y: Expr, chosen: Expr, drawing: Expr
    ) -> tuple[Expr, ...]:
        self.drawing = drawing
        log_mass, result = self.part(node, y, chosen, *OPEN)
        return call(self.builder, exp, log_mass), result

    def Call(self, node: tree.Call) -> Any:
        if not (trial := self.trial):
            return super().Call(node)
        if is_family(node) and node.method == "lpdf" and self.value(node.arguments[0]) is trial.y:
            return self.component(node, trial)
        result = super().Call(node)
        if node.operator in _TESTS:
            left, right = (convert(self.seen[x], FLOAT) for x in node.arguments)
            y = convert(trial.y, FLOAT)
            if y in (left, right):
                self.note(trial, right if left is y else left)
        return result

    def truncate(self, variate: Any, limits: tree.Truncation) -> None:
        super().truncate(variate, limits)
        for end in self.truncation_ends(limits) if self.trial else ():
            self.note(self.trial, end)  # type: ignore[arg-type]

    def note(self, trial: _Trial, threshold: Expr) -> None:
        threshold, least = (
            convert(threshold, FLOAT),
            self.builder.read(trial.threshold, ZERO, FLOAT),
        )
        is_next = both(le(convert(trial.y, FLOAT), threshold), lt(threshold, least))
        self.builder.store(trial.threshold, ZERO, select(is_next, threshold, least))

    def component(self, node: tree.Call, trial: _Trial) -> Expr:
        """Stands for a family's log density, and draws from it if it is the chosen one."""
        builder = self.builder
        number = builder.read(trial.families, ZERO, INT)
        builder.store(trial.families, ZERO, add(number, 1))
        if trial.chosen is None:
            return lift(_ABSENT)
        is_chosen = eq(number, trial.chosen)
        with builder.when(is_chosen):
            items = Unobserved(self, node, None)
            if trial.y.type == INT:
                self.count_tail(items, trial)
            else:
                self.piece(items, trial)
        return select(is_chosen, 0.0, _ABSENT)

    def piece(self, items: Unobserved, trial: _Trial) -> None:
        builder, kind = self.builder, self.stage.kind
        require(items.site, ["rng" if kind == "outcome" else "mean"])
        require(items.site, ["lccdf"])
        arguments = list(items.without_variate().checked(ZERO).values())
        if items.count is not None or trial.y in walk(arguments):
            raise Unpredictable(items.site, "is not a distribution of one value given others")
        mass = call(builder, log_mass_within, items.family, *trial.ends, *arguments)
        builder.store(trial.log_mass, ZERO, mass)
        with builder.when(lt(-math.inf, mass)):
            builder.store(trial.result, ZERO, items.result(kind, ZERO, trial.ends))

    def count_tail(self, items: Unobserved, trial: _Trial) -> None:
        """A family that is not this simple gets no mass, so that every count is gone through."""
        builder, family, given = self.builder, items.family, items.without_variate()
        if (
            items.count is not None
            or not hasattr(family.methods, "mean")
            or family.support.lower < 0
        ):
            return
        arguments = given.checked(ZERO)
        if trial.y in walk(arguments.values()):
            return
        whole = given.run("mean", arguments)
        mass, mean = call(builder, tail_of, family, whole, trial.y, *arguments.values())
        builder.store(trial.log_mass, ZERO, call(builder, log, mass))
        if self.drawing is TRUE:
            mean = call(builder, draw_from_tail, family, self.random, trial.y, *arguments.values())
        builder.store(trial.result, ZERO, mean)


class _Ask:
    """Code that a function of the library calls, and that is written where it does."""

    def __init__(self, write: Any) -> None:
        self.write = write

    def __call__(self, *arguments: Any) -> Any:
        return self.write(*(x if isinstance(x, Expr) else lift(x) for x in arguments))


def _least(node: outcomes.Compound) -> float:
    """Where a count with no declared bound starts: at 0, unless its families all start at 1."""
    calls = [x for x in tree.walk(node.body) if isinstance(x, tree.Call)]
    starts = [
        family_of(x).support.lower
        for x in calls
        if is_family(x) and x.arguments[0] in node.mentions
    ]
    tested = any(x.operator in _TESTS and node.mentions & {*x.arguments} for x in calls)
    return 0 if tested else max(min(starts, default=0), 0)
