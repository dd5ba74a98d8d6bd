"""What the nodes of a checked tree read and write."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeGuard, TypeVar

from instan.compiler.library.declare import Derived, Distribution
from instan.compiler.stan import tree

T = TypeVar("T")


def every_node(program: tree.Program, but: str = "") -> Iterator[tree.Node]:
    """Those of the functions, and of every block `but` one."""
    statements = [x for name, block in program.blocks.items() if name != but for x in block]
    return tree.walk(*program.functions, *statements)


def model_statements(program: tree.Program) -> list[tree.Statement]:
    """Those that can add to the target."""
    return program.blocks["transformed parameters"] + program.blocks["model"]


def declarations(*roots: tree.Node) -> set[tree.Declaration]:
    """The variables that some nodes mention."""
    return {use.declaration for use in tree.variables(*roots)}


def is_elementwise(node: tree.Node) -> bool:
    return isinstance(node, tree.Call) and getattr(node.callee, "broadcast", False)


def is_family(node: tree.Expression) -> TypeGuard[tree.Call]:
    """Whether it is the log density or log cdf of a family, which has a term for each item."""
    built_in = isinstance(node, tree.Call) and isinstance(node.callee, Distribution | Derived)
    return built_in and getattr(node, "method", "") in ("lpdf", "lcdf", "lccdf")


def adds_to_target(node: tree.Node) -> bool:
    """Whether it is a call of a user's function that may add to the target."""
    return isinstance(node, tree.Call) and node.name.endswith(("_lp", "_jacobian"))


def value_of(statement: tree.Sample | tree.Increment) -> tree.Expression:
    return statement.density if isinstance(statement, tree.Sample) else statement.value


def addends(node: tree.Expression) -> list[tree.Expression]:
    if isinstance(node, tree.Call) and node.operator == "+" and node.type.scalar:
        return [x for argument in node.arguments for x in addends(argument)]
    return [node]


def writes_in(nodes: Iterable[tree.Node]) -> dict[tree.Declaration, list[tree.Node]]:
    """What sets each variable: its first value, assignments, a loop's head or a call's argument."""
    writes: dict[tree.Declaration, list[tree.Node]] = defaultdict(list)
    for node in nodes:
        match node:
            case tree.Declaration(value=value) if value:
                writes[node].append(value)
            case tree.Assign():
                for variable in tree.targets(node):
                    writes[variable].append(node)
            case tree.For() | tree.ForEach():
                writes[node.variable] += tree.head(node)
            case tree.Call() if isinstance(node.callee, tree.Definition):
                for name, value in zip(node.callee.arguments, node.arguments, strict=True):
                    writes[name].append(value)
    return writes


def ancestry(first: Iterable[T], parents: Callable[[T], Iterable[T]]) -> set[T]:
    """Some things, their parents, and so on."""
    found: set[T] = set()
    waiting = list(first)
    while waiting:
        if (item := waiting.pop()) not in found:
            found.add(item)
            waiting += parents(item)
    return found


class Origins:
    """What each variable is made from. Here lengths count too, as do the ranges of loops."""

    def __init__(self, program: tree.Program) -> None:
        nodes = list(every_node(program))
        self.writes = writes_in(nodes)
        self.heads = {x.body: tree.head(x) for x in nodes if isinstance(x, tree.LOOPS)}

    def of(self, nodes: Iterable[tree.Node]) -> set[tree.Node]:
        """These expressions, declarations or bodies of loops, and all that they are made from."""
        return ancestry(nodes, self._parents)

    def _parents(self, node: Any) -> Iterable[tree.Node]:
        if isinstance(node, tree.Expression):
            return declarations(node)
        if isinstance(node, tree.Declaration) and node.role != "loop":
            values = [x.value if isinstance(x, tree.Assign) else x for x in self.writes[node]]
            return [*tree.extents(node)[:1], *values]
        return self.heads.get(node, [])
