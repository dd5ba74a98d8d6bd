"""What may differ from one purpose to another, and how a program is lowered where nothing does."""

import math
from typing import Any

from instan.compiler.ir.algebra import both, convert, le, mul, neg, product, select
from instan.compiler.ir.expr import FLOAT, ONE, TRUE, ZERO, Expr
from instan.compiler.ir.reader import call
from instan.compiler.library.scalar.logistic import log_diff_exp
from instan.compiler.lower.distributions import Items
from instan.compiler.lower.expressions import evaluate
from instan.compiler.lower.lowering import Lowering
from instan.compiler.lower.nodes import is_family
from instan.compiler.lower.statements import Start, execute, repeat
from instan.compiler.lower.values import entry, shape_of
from instan.compiler.stan import tree

# The log cdf at a lower bound past which the upper tail is small. Short of it, either tail serves.
_FAR_RIGHT = -1e-3


class Treatment:
    """The four points at which a purpose can step in. This class lowers a program as written."""

    def __init__(self, lower: Lowering) -> None:
        self.lower, self.builder = lower, lower.builder

    def add(self, node: tree.Sample | tree.Increment) -> None:
        """Decide what becomes of an addition to the target."""
        if isinstance(node, tree.Sample):
            add_all(self.lower, node.density)
            truncate(self.lower, node)
        elif node.accumulator == "target" or self.lower.jacobian:
            add_all(self.lower, node.value)

    def loop(self, count: Expr, start: Start, body: tree.Statement) -> None:
        """Write a loop, whose passes may be observations."""
        repeat(self.lower, count, start, body)

    def statement(self, node: tree.Statement) -> None:
        """Write a statement, which may be of a kind that Stan lacks."""
        execute(self.lower, node)

    def value(self, node: tree.Expression) -> Any:
        """Give an expression's value, or one that stands in for it."""
        return evaluate(self.lower, node)


def add_all(lower: Lowering, node: tree.Expression) -> None:
    if is_family(node):
        Items(lower, node).add_to(lower.target)
    else:
        add_entries(lower, lower.value(node))


def add_entries(lower: Lowering, value: Any) -> None:
    with lower.builder.loops(shape_of(value)) as index:
        lower.add(entry(value, index))


def truncate(lower: Lowering, node: tree.Sample) -> None:
    """Add what a truncation, if there is one, changes in a density that has just been added."""
    if node.truncation is None:
        return
    builder, variate = lower.builder, lower.seen[node.density.arguments[0]]
    low, high = bounds_of(lower, node.truncation)
    with builder.loops(shape_of(variate)) as index:
        lower.add(select(is_between(low, entry(variate, index), high), 0.0, -math.inf))
    tails = Tails(lower, node.truncation)
    # If only the variate is vectorised, one mass serves all its items.
    count, repeats = (
        (ONE, product(shape_of(variate))) if tails.count is None else (tails.count, ONE)
    )
    with builder.loop(count) as k:
        lower.add(neg(mul(tails.log_mass(k), repeats)))


def bounds_of(lower: Lowering, limits: tree.Truncation) -> list[Expr | None]:
    return [None if x is None else lower.value(x) for x in (limits.lower, limits.upper)]


def is_between(low: Expr | None, y: Expr, high: Expr | None) -> Expr:
    return both(TRUE if low is None else le(low, y), TRUE if high is None else le(y, high))


class Tails:
    """The cdfs at a truncation's bounds, the upper first: a family's `Items`, or a user's value."""

    def __init__(self, lower: Lowering, limits: tree.Truncation) -> None:
        sites = [site for site in (limits.at_upper, limits.at_lower) if site]
        self.builder = lower.builder
        self.cdfs = [Items(lower, x) if is_family(x) else lower.value(x) for x in sites]
        self.count: Expr | None = getattr(self.cdfs[0], "count", None)

    def log_mass(self, index: Expr) -> Expr:
        """One item's log probability of falling within the bounds."""
        builder, cdfs = self.builder, self.cdfs
        logs = [cdf.item(index) if isinstance(cdf, Items) else cdf for cdf in cdfs]
        if len(logs) == 1:
            return logs[0]
        cells = [builder.cell("tail", convert(log, FLOAT)) for log in logs]
        if all(isinstance(cdf, Items) for cdf in cdfs):
            # Far to the right both cdfs round to 1, so their complements are subtracted.
            with builder.when(le(_FAR_RIGHT, logs[1])):
                for cell, cdf in zip(cells, cdfs[::-1], strict=True):
                    builder.store(cell, ZERO, convert(cdf.item(index, "lccdf"), FLOAT))
        return call(builder, log_diff_exp, *[builder.read(cell, ZERO, FLOAT) for cell in cells])
