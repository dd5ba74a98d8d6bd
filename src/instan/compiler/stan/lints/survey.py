"""One walk over a program, and the small questions that several lints ask."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, TypeVar

from instan.compiler.library.declare import Distribution, Domain
from instan.compiler.stan import tree

N = TypeVar("N", bound=tree.Node)

UNBOUNDED = ("", "offset_multiplier", "ordered", "sum_to_zero_vector")


class Survey:
    """A program's nodes by class, and by the block that holds them."""

    def __init__(self, program: tree.Program) -> None:
        self.program = program
        bodies = [function.body for function in program.functions if function.body]
        self.blocks = {"functions": bodies, **program.blocks}
        self.nodes = {block: list(tree.walk(*roots)) for block, roots in self.blocks.items()}
        self._by_class: dict[type, list[Any]] = defaultdict(list)
        for nodes in self.nodes.values():
            for node in nodes:
                self._by_class[type(node)].append(node)

    def all(self, kind: type[N]) -> list[N]:
        return self._by_class[kind]

    def loops(self) -> list[tree.For | tree.ForEach]:
        return [*self.all(tree.For), *self.all(tree.ForEach)]

    def stated(self) -> list[tuple[tree.Call, tree.Truncation | None]]:
        """The densities that a `~`, or a `target +=` of nothing else, adds."""
        added = [(s.value, None) for s in self.all(tree.Increment)]
        every = [(s.density, s.truncation) for s in self.all(tree.Sample)] + added
        return [(d, t) for d, t in every if isinstance(d, tree.Call) and d.method == "lpdf"]


def family(call: tree.Call) -> Distribution | None:
    callee = getattr(call, "callee", None)
    return callee if isinstance(callee, Distribution) else None


def scalar_arguments(call: tree.Call) -> Iterator[tuple[tree.Expression, Domain, str]]:
    """Those of a library family, but its variate: each with its domain and words for its role."""
    if distribution := family(call):
        named = list(distribution.arguments.items())[1:]
        arguments = call.arguments if call.method == "rng" else call.arguments[1:]
        for (name, domain), argument in zip(named, arguments, strict=True):
            if not domain.rank:
                yield argument, domain, f"`{name.rstrip('_')}` of `{distribution.name}`"


def owner(value: tree.Expression) -> tree.Declaration | None:
    """The variable that a value is, or is some elements of."""
    while isinstance(value, tree.Promote | tree.Index):
        value = value.value
    return value.declaration if tree.is_use(value) else None


def constant(value: tree.Expression | None) -> float | None:
    """The value of a literal number, with its sign."""
    match value:
        case tree.Literal(int(number) | float(number)):
            return number
        case tree.Promote(inner):
            return constant(inner)
        case tree.Call("minus", [inner]) if (size := constant(inner)) is not None:
            return -size
    return None


def reads(node: tree.Node, variables: set[tree.Declaration]) -> bool:
    return any(use.declaration in variables for use in tree.variables(node))
