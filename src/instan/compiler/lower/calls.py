"""Lowering calls, and the statements that add to the target. Users' functions are inlined."""

import math
from functools import reduce
from typing import Any

from instan.compiler.ir.algebra import both, convert, le, mul, neg, product, select
from instan.compiler.ir.builder import Builder, Label
from instan.compiler.ir.expr import FLOAT, ONE, TRUE, ZERO, Expr
from instan.compiler.ir.maths import exp
from instan.compiler.ir.merge import Merge
from instan.compiler.ir.reader import call
from instan.compiler.library.declare import Derived, Distribution, Function
from instan.compiler.library.scalar.logistic import log_diff_exp
from instan.compiler.lower.distributions import Items
from instan.compiler.lower.expressions import Expressions
from instan.compiler.lower.values import Value, blank, entry, promoted, shape_of, stored
from instan.compiler.stan import tree

# The log cdf at a lower bound past which the upper tail is small. Short of it, either tail serves.
_FAR_RIGHT = -1e-3


class Frame:
    """One inlined call of a user's function, or the program around them all."""

    def __init__(
        self, varies: dict[tree.Declaration, bool] | None = None, drops: bool = True
    ) -> None:
        self.varies, self.drops = varies, drops
        self.locals_vary = True
        self.end = Label()
        self.merge: Merge | None = None
        self.result: Any = None


class _Passed:
    """A user's function, as a library function calls it."""

    def __init__(self, lower: "Calls", name: tree.FunctionName) -> None:
        self.lower, self.definition = lower, name.definition
        self.drops = name.drops_constants and lower.frame.drops

    def __call__(self, *args: Any) -> Value:
        pairs = zip(args, self.definition.arguments, strict=True)
        values = [promoted(value, declaration.type) for value, declaration in pairs]
        varies = [not (d.data_only or d.type.discrete) for d in self.definition.arguments]
        return self.lower.enter(self.definition, values, varies, self.drops)


class Calls(Expressions):
    def __init__(self, builder: Builder, names: dict[tree.Declaration, Any], random: Expr) -> None:
        super().__init__(builder, names, random)
        self.frame = Frame()

    def statement(self, node: tree.Statement) -> None:
        raise NotImplementedError

    def varies(self, node: tree.Expression) -> bool:
        known = self.frame.varies
        if known is None or not node.varies:
            return node.varies
        used = [x.declaration for x in tree.walk(node) if isinstance(x, tree.Variable) and x.varies]
        return not used or any(
            known.get(declaration, self.frame.locals_vary) for declaration in used
        )

    def items(self, node: tree.Call) -> Items:
        drops = node.drops_constants and self.frame.drops
        return Items(self, node, [self.varies(x) for x in node.arguments] if drops else None)

    def Call(self, node: tree.Call) -> Any:
        callee = node.callee
        if isinstance(callee, Function):
            return self.library_call(node, callee, self.values(node.arguments))
        if isinstance(callee, tree.Definition):
            density = callee.name.endswith(("_lpdf", "_lpmf"))
            drops = self.frame.drops and (node.drops_constants or not density)
            varies = [self.varies(argument) for argument in node.arguments]
            return self.enter(callee, self.values(node.arguments), varies, drops)
        if node.method == "rng":
            return self.items(node).draws()
        total = self.items(node).total()
        return call(self.builder, exp, total) if node.method == "cdf" else total

    def FunctionName(self, node: tree.FunctionName) -> _Passed:
        return _Passed(self, node)

    def enter(
        self, function: tree.Definition, args: list[Any], varies: list[bool], drops: bool
    ) -> Any:
        return self.inline(function, args, varies, drops)

    def inline(
        self, function: tree.Definition, args: list[Any], varies: list[bool], drops: bool
    ) -> Any:
        builder = self.builder
        outer = self.frame, self.names, builder.line, builder.place
        frame = self.frame = Frame(dict(zip(function.arguments, varies, strict=True)), drops)
        frame.locals_vary = any(varies) or function.name.endswith("_lp")
        self.names = dict(zip(function.arguments, map(stored, args), strict=True))
        body = function.body
        assert body is not None
        last = body.statements[-1:] if isinstance(body, tree.Block) else [body]
        if any(isinstance(x, tree.Return) and x not in last for x in tree.walk(body)):
            frame.merge = Merge(builder)
        with builder.about(""), builder.escapable() as frame.end:
            self.statement(body)
        if frame.merge and frame.merge.values:
            frame.result = frame.merge.result()
        self.frame, self.names, builder.line, builder.place = outer
        return blank(builder, function.result) if frame.result is None else frame.result

    def Return(self, node: tree.Return) -> None:
        value = None if node.value is None else self.value(node.value)
        if self.frame.merge is None:
            self.frame.result = value
            return
        if value is not None:
            self.frame.merge.offer(value)
        self.builder.exit(self.frame.end)

    def Perform(self, node: tree.Perform) -> None:
        self.value(node.call)

    # The target

    def add(self, term: Expr) -> None:
        self.builder.store(self.target, ZERO, convert(term, FLOAT), adds=True)

    def add_all(self, node: tree.Expression) -> None:
        family = isinstance(node, tree.Call) and isinstance(node.callee, Distribution | Derived)
        if family and isinstance(node, tree.Call) and node.method in ("lpdf", "lcdf", "lccdf"):
            self.items(node).add_to(self.target)
            return
        value = self.value(node)
        with self.builder.loops(shape_of(value)) as index:
            self.add(entry(value, index))

    def Increment(self, node: tree.Increment) -> None:
        if node.accumulator == "target" or self.jacobian:
            self.add_all(node.value)

    def Sample(self, node: tree.Sample) -> None:
        self.add_all(node.density)
        if node.truncation:
            self.truncate(self.seen[node.density.arguments[0]], node.truncation)

    def truncate(self, variate: Any, limits: tree.Truncation) -> None:
        builder, shape = self.builder, shape_of(variate)
        low, high = (None if x is None else self.value(x) for x in (limits.lower, limits.upper))
        with builder.loops(shape) as index:
            y = entry(variate, index)
            tests = [le(a, b) for a, b in ((low, y), (y, high)) if a is not None and b is not None]
            self.add(select(reduce(both, tests, TRUE), 0.0, -math.inf))
        tails = self.tails(limits)
        count = getattr(tails[0], "count", None)
        with builder.loop(ONE if count is None else count) as index:
            mass = self.log_mass(tails, index)
            self.add(neg(mul(mass, product(shape) if count is None else ONE)))

    def tails(self, limits: tree.Truncation) -> list[Any]:
        """The cdfs at the bounds, the upper first: a family's `Items`, or a user's value."""
        sites = [site for site in (limits.at_upper, limits.at_lower) if site]
        return [
            self.value(s) if isinstance(s.callee, tree.Definition) else self.items(s) for s in sites
        ]

    def log_mass(self, tails: list[Any], index: Expr) -> Expr:
        """One item's log probability of falling within the bounds."""
        builder = self.builder
        logs = [tail.item(index) if isinstance(tail, Items) else tail for tail in tails]
        if len(logs) == 1:
            return logs[0]
        cells = [builder.cell("tail", convert(log, FLOAT)) for log in logs]
        if all(isinstance(tail, Items) for tail in tails):
            # Far to the right both cdfs round to 1, so their complements are subtracted.
            with builder.when(le(_FAR_RIGHT, logs[1])):
                for cell, tail in zip(cells, tails[::-1], strict=True):
                    builder.store(cell, ZERO, convert(tail.item(index, "lccdf"), FLOAT))
        return call(builder, log_diff_exp, *[builder.read(cell, ZERO, FLOAT) for cell in cells])
