"""Lowering densities, cdfs and rngs: the checks and the loop around one item of a family."""

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

from instan.compiler.ir.algebra import convert, negate
from instan.compiler.ir.expr import FLOAT, INT, ONE, ZERO, Expr, Term, lift, node
from instan.compiler.ir.reader import call, inlined
from instan.compiler.ir.tensors import Tensor, new_array
from instan.compiler.library import catalogue
from instan.compiler.library.declare import Derived, Distribution, Domain
from instan.compiler.lower.lowering import Lowering
from instan.compiler.lower.values import (
    element_of,
    insist_shapes,
    promoted,
    quoted,
    shape_of,
    stored,
)
from instan.compiler.stan import tree

_IMPOSSIBLE = lift(-math.inf)


class _Argument(NamedTuple):
    domain: Domain
    value: Any
    source: tree.Expression | None  # None if a derived family has computed it
    varies: bool

    @property
    def many(self) -> bool:
        return len(shape_of(self.value)) > self.domain.rank


class Items:
    """A call of a family's method. `count` is None if no argument is vectorised."""

    def __init__(self, lower: Lowering, site: tree.Call) -> None:
        self.lower, self.builder, self.site = lower, lower.builder, site
        self.to_target = False
        self.drops = site.drops_constants and lower.frame.drops
        varies = [not self.drops or lower.varies(x) for x in site.arguments]
        self.family, self.arguments = self.bind(varies)
        self.method = "lcdf" if site.method == "cdf" else site.method
        self.count: Expr | None = None
        first = ""
        for name, argument in self.arguments.items():
            if not argument.many:
                self.check(name, argument.value)
            elif self.count is None:
                self.count, first = argument.value.shape[0], self.text(name)
            else:
                own = argument.value.shape[:1]
                insist_shapes(self.builder, (self.count,), own, first, self.text(name))
        # What a method may ask for by name. The reader would inline a bare method as subset code.
        self.extras: dict[str, Any] = {"keep": partial(self.keeps)}
        if hasattr(self.family.methods, "shared"):
            self.extras["shared"] = self.run("shared", self.whole_values())

    def whole_values(self) -> dict[str, Any]:
        return {name: argument.value for name, argument in self.arguments.items()}

    @property
    def length(self) -> Expr:
        return ONE if self.count is None else self.count

    def variate(self, index: Expr) -> Any:
        variate = next(iter(self.arguments.values()))
        return variate.value.get(index) if variate.many else variate.value

    def as_rng(self) -> Self:
        """The call of the family's rng on the same arguments, less the variate."""
        rng = copy.copy(self)
        rng.method, rng.arguments = "rng", dict(list(self.arguments.items())[1:])
        return rng

    def bind(self, varies: list[bool]) -> tuple[Distribution, dict[str, _Argument]]:
        family, values = self.site.callee, self.lower.values(self.site.arguments)
        sources: list[Any] = list(self.site.arguments)
        if isinstance(family, Derived):
            given = values
            with self.builder.about(f"in {family.name}, "):
                values = list(call(self.builder, family.body, *given))
            # Where each of the base family's arguments was given, or None if it is computed.
            places = [next((k for k, x in enumerate(given) if x is y), None) for y in values]
            computed = any(v for k, v in enumerate(varies) if k not in places)
            sources = [None if k is None else sources[k] for k in places]
            varies = [computed if k is None else varies[k] for k in places]
            family = catalogue().distributions[family.base]
        assert isinstance(family, Distribution)
        domains = dict(family.arguments)
        variate = next(iter(domains))
        if self.site.method == "rng":
            del domains[variate]
        elif self.site.method != "lpdf":
            domains[variate] = getattr(family.methods, "cdf_variate", domains[variate])
        rows = zip(domains.items(), values, sources, varies, strict=True)
        return family, {
            name: _Argument(domain, stored(value) if domain.rank else value, source, flag)
            for (name, domain), value, source, flag in rows
        }

    def text(self, name: str) -> str:
        source = self.arguments[name].source
        return "the linear predictor" if source is None else quoted(source.span.text)

    def check(self, name: str, item: Any, *index: Expr) -> None:
        domain, _, source, _ = self.arguments[name]
        if domain.test is None:
            return
        if domain.rank:
            with self.builder.about(f"in {self.family.name}, {self.text(name)} "):
                call(self.builder, domain.test, item)
            return
        text, values = self.lower.describe(source, *index) if source else (self.text(name), [])
        role = "variate" if name == next(iter(self.family.arguments)) else name.rstrip("_")
        message = f"{text} is {{}}, but the {role} of {self.family.name} must be {domain.wording}"
        self.builder.check(call(self.builder, domain.test, item), message, *values, item)

    def run(self, method: str, known: dict[str, Any]) -> Any:
        """Call a method on the arguments that it names, unless one of them is absent."""
        function = getattr(self.family.methods, method, None)
        names = _parameters(function) if function else ()
        if function is None or not all(name in known for name in names):
            return None
        with self.builder.about(f"in {self.family.name}, "):
            return call(self.builder, function, *[known[name] for name in names])

    def checked(self, index: Expr) -> dict[str, Any]:
        """The arguments of one item."""
        items = {}
        for name, argument in self.arguments.items():
            items[name] = argument.value.get(index) if argument.many else argument.value
            if not argument.domain.rank:
                items[name] = convert(items[name], INT if argument.domain.type == "int" else FLOAT)
            if argument.many:
                self.check(name, items[name], index)
        self.run("check", items | self.extras)
        return items

    def item(self, index: Expr, method: str = "") -> Any:
        """The call's own method on one item, or another that takes the same arguments."""
        method, items = method or self.method, self.checked(index)
        flags = tuple(argument.varies for argument in self.arguments.values())
        if self.drops and not any(flags):
            return lift(0.0)
        function, scalars = getattr(self.family.methods, method), tuple(items.values())
        simple = not ("shared" in self.extras or any(isinstance(x, Tensor) for x in scalars))
        if method == "lpdf" and simple and inlined(function, scalars) is not None:
            if self.to_target:
                self.check_possible(inlined(function, scalars), scalars[0], index)
            term = Term(self.family.name, function, flags if self.drops else None)
            return node("density", scalars, FLOAT, term)
        given = {name: self.extras[name] for name in _parameters(function) if name in self.extras}
        first = [self.lower.random] if method == "rng" else []
        with self.builder.about(f"in {self.family.name}, "):
            return call(self.builder, function, *first, *scalars, **given)

    def check_possible(self, density: Expr, variate: Expr, index: Expr) -> None:
        """Adding -inf rejects the point anyway, and a check can say why, often at binding."""
        y = next(iter(self.arguments.values()))
        if density.op == "select" and _IMPOSSIBLE in density.args[1:] and y.source is not None:
            test, then = density.args[:2]
            possible = negate(test) if then is _IMPOSSIBLE else test
            text, values = self.lower.describe(y.source, *([index] if y.many else []))
            message = f"{text} is {{}}, which {self.family.name} cannot give with these arguments"
            self.builder.check(possible, message, *values, variate)

    def each(self, use: Callable[[Any], None]) -> None:
        if self.count is None:
            use(self.item(ZERO))
        else:
            with self.builder.loop(self.count) as index:
                use(self.item(index))

    def add_to(self, cell: Expr) -> None:
        self.to_target = cell is self.lower.target

        def add(term: Expr) -> None:
            self.builder.store(cell, ZERO, convert(term, FLOAT), adds=True)

        if not self.is_joint():
            self.each(add)
            return
        self.each(lambda term: None)  # leaves the checks
        add(self.run("joint", self.whole_values() | self.extras))

    def is_joint(self) -> bool:
        """Whether the variate is data, with many items that are too long to unroll."""
        if self.method != "lpdf" or not hasattr(self.family.methods, "joint"):
            return False
        y = self.arguments["y"]
        known = y.many and y.source is not None and not y.source.varies
        counts = any(argument.varies for argument in self.arguments.values())
        return known and counts and y.value.shape[1].op != "const"

    def keeps(self, *names: str) -> bool:
        """Whether a family's `lpdf` must add a term that reads only the named arguments."""
        return not self.drops or any(
            x.varies for name, x in self.arguments.items() if name in names
        )

    def total(self) -> Expr:
        if self.count is None:
            return convert(self.item(ZERO), FLOAT)
        cell = self.builder.alloc("total", ONE, zeroed=True)
        self.add_to(cell)
        return self.builder.read(cell, ZERO, FLOAT)

    def draws(self) -> Any:
        if self.count is None:
            return promoted(self.item(ZERO), self.site.type)
        # The size of a drawn vector does not depend on what is drawn.
        with self.builder.aside():
            shape = (self.count, *shape_of(self.item(ZERO)))
        out = new_array(self.builder, "draws", shape, element_of(self.site.type))
        with self.builder.loop(self.count) as index:
            out.assign(self.item(index), (index,))
        return out


def _parameters(function: Any) -> tuple[str, ...]:
    return function.__code__.co_varnames[: function.__code__.co_argcount]
