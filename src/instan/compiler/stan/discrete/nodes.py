"""Building and rewriting trees.

Here a `Declaration` only stands for its variable, and `Declare` is the statement. So a subtree may
be copied freely, and the printer finds each variable a name that is free where it stands.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from instan.compiler.library.types import INT, MATRIX, REAL, ROW_VECTOR, VECTOR, Type
from instan.compiler.stan import tree
from instan.compiler.stan.checker.context import DATA_BLOCKS
from instan.compiler.stan.tree import Declaration, Expression, Node, Statement, bare

N = TypeVar("N", bound=Node)
Operand = Expression | Declaration | int | float | str
Names = set[Declaration]

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


class Refusal(Exception):
    """What cannot be summed exactly: where, why, and the likely fix."""

    def __init__(self, at: Node, message: str, fix: str = "") -> None:
        self.span, self.message, self.fix = at.span, message, fix


@tree.node
class Declare(Statement):
    declaration: Declaration
    sized: tree.Sized


def made(kind: type[N], *values: Any, at: Node | None = None, **fields: Any) -> N:
    """A node. With no place of its own, it counts as part of the line around it."""
    return kind(*values, span=at.span if at else None, **fields)  # type: ignore[arg-type]


def but(node: N, **changes: Any) -> N:
    twin = copy.copy(node)
    vars(twin).update(changes)
    return twin


def lift(value: Operand) -> Expression:
    if isinstance(value, Declaration):
        return made(tree.Variable, value.name, declaration=value, type=value.type)
    if isinstance(value, Expression):
        return value
    return made(tree.Literal, value, type=INT if isinstance(value, int) else REAL)


def call(name: str, *arguments: Operand, type: Type = REAL) -> Expression:
    return made(tree.Call, name, [*map(lift, arguments)], type=type, callee=None)


def operate(left: Operand, symbol: str, right: Operand) -> Expression:
    both = [lift(left), lift(right)]
    if symbol in ("&&", "||"):
        return made(tree.Logical, symbol, *both, type=INT)
    type = both[1].type if both[0].type == INT or not both[1].type.scalar else both[0].type
    return made(
        tree.Call, "", both, symbol, type=INT if symbol in COMPARISONS else type, callee=None
    )


def plus(left: Operand, right: Operand) -> Expression:
    return operate(left, "+", right)


def minus(left: Operand, right: Operand) -> Expression:
    return operate(left, "-", right)


def negation(test: Expression) -> Expression:
    return made(tree.Call, "", [test], "!", type=INT, callee=None)


def chained(symbol: str, operands: Iterable[Operand]) -> Expression:
    first, *rest = [*operands] or [1]
    for operand in rest:
        first = operate(first, symbol, operand)
    return lift(first)


def between(low: Operand, value: Operand, high: Operand) -> Expression:
    return operate(operate(value, ">=", low), "&&", operate(value, "<=", high))


def choice(test: Expression, then: Operand, otherwise: Operand) -> Expression:
    return made(tree.Conditional, test, lift(then), lift(otherwise), type=lift(then).type)


def item_type(type: Type, count: int) -> Type:
    """What is left of a type after so many single indices."""
    if count <= type.dims:
        return type.array(-count)
    return REAL if count == type.rank else ROW_VECTOR


def index(value: Operand, *indices: Operand) -> Expression:
    value = lift(value)
    if not indices:
        return value
    type = item_type(value.type, len(indices))
    return made(tree.Index, value, [*map(lift, indices)], type=type, at=value)


def number(node: Expression) -> int | float | None:
    value = getattr(bare(node), "value", None)
    return value if isinstance(value, int | float) else None


def explicit(node: Expression) -> Expression:
    """A value that is real wherever it is put, which a `Promote` is not, being left unprinted."""
    if not isinstance(node, tree.Promote):
        return node
    if node.type.scalar:
        known = number(node)
        return operate(1.0, "*", node.value) if known is None else lift(float(known))
    if node.type.dims > 2 or node.type.parts:
        raise Refusal(node, "These ints stand for reals here.", "Copy them to reals first.")
    if node.type.dims == 1:
        return call("to_array_1d", call("to_vector", node.value, type=VECTOR), type=node.type)
    return call("to_array_2d", call("to_matrix", node.value, type=MATRIX), type=node.type)


IMPOSSIBLE = call("negative_infinity")


def counter(name: str) -> Declaration:
    """An int that never changes while it is in scope."""
    return made(Declaration, name, INT, "loop")


def local(name: str, type: Type = REAL, *extents: Operand) -> Declaration:
    sizes = [*map(lift, extents)]
    sized = made(tree.Sized, type, sizes[: type.dims], sizes[type.dims :], "", [], [])
    return made(Declaration, name, type, "local", sized)


def declare(variable: Declaration, value: Operand | None = None) -> list[Statement]:
    first = made(Declare, variable, variable.sized or local("", variable.type).sized, at=variable)
    return [first] if value is None else [first, assign(variable, value)]


def assign(target: Operand, value: Operand, at: Node | None = None) -> Statement:
    return made(tree.Assign, lift(target), lift(value), at=at)


def increase(target: Operand, amount: Operand, at: Node | None = None) -> Statement:
    return assign(target, plus(target, amount), at)


def term(value: Expression, at: Node) -> Statement:
    return made(tree.Increment, "target", value, at=at)


def reject(at: Node, *items: Operand) -> Statement:
    return made(tree.Message, "reject", [*map(lift, items)], at=at)


def block(*statements: Statement) -> tree.Block:
    return made(tree.Block, list(statements))


def inside(statement: Statement | None) -> list[Statement]:
    """The statements of a block, or else this one."""
    if isinstance(statement, tree.Block):
        return statement.statements
    return [statement] if statement else []


def when(test: Expression, *body: Statement) -> Statement:
    return made(tree.If, test, block(*body), None)


def loop(variable: Declaration, lower: Operand, upper: Operand, *body: Statement) -> tree.For:
    return made(tree.For, variable, lift(lower), lift(upper), block(*body))


def loops(counters: list[Declaration], sizes: list[Expression], *body: Statement) -> Statement:
    statement: Statement = block(*body)
    for variable, size in reversed([*zip(counters, sizes, strict=True)]):
        statement = loop(variable, 1, size, *inside(statement))
    return statement


def rebuilt(node: N, change: Callable[[Any], Any]) -> N:
    """A copy of a node, with each node directly under it changed."""
    if isinstance(node, tree.Variable | tree.Literal | Declaration):
        return node
    under, twin = set(tree.children(node)), copy.copy(node)
    for name, value in vars(node).items():
        if isinstance(value, list):
            setattr(twin, name, [change(x) for x in value])
        elif isinstance(value, Node) and value in under:
            setattr(twin, name, change(value))
    return twin


def rewrite(node: Any, rule: Callable[[Any], Any]) -> Any:
    """Replace each outermost node of which the rule gives anything but None."""
    found = rule(node)
    return rebuilt(node, lambda child: rewrite(child, rule)) if found is None else found


def substitute(node: Any, values: Mapping[Declaration, Operand]) -> Any:
    def rule(use: Node) -> Expression | None:
        if isinstance(use, tree.Variable) and use.declaration in values:
            return lift(values[use.declaration])
        return None

    return rewrite(node, rule)


def renewed(node: Any, but_for: Iterable[Declaration] = ()) -> Any:
    """A copy with local variables of its own, which may then stand inside the original."""
    twins = {
        variable: but(variable, role=variable.role.replace("top", "local"))
        for variable in bound_in(node).difference(but_for)
    }

    def rule(part: Any) -> Node | None:
        twin = twins.get(getattr(part, "declaration", part))
        if twin and isinstance(part, Declare):
            twin.sized = rewrite(unconstrained(part.sized), rule)
            return but(part, declaration=twin, sized=twin.sized)
        return but(part, declaration=twin) if twin and isinstance(part, tree.Variable) else twin

    return rewrite(node, rule)


def unconstrained(sized: tree.Sized) -> tree.Sized:
    return but(sized, constraint="", bounds=[], parts=[*map(unconstrained, sized.parts)])


def bound_in(*roots: Node) -> Names:
    """The variables that some statements declare, those of their loops included."""
    found = {getattr(x, "declaration", x) for x in tree.walk(*roots) if isinstance(x, _BINDERS)}
    return found  # type: ignore[return-value]


_BINDERS = Declare | Declaration


def names(*roots: Node) -> Names:
    return {use.declaration for use in tree.variables(*roots)}


def is_data(variable: Declaration) -> bool:
    return variable.role == "top" and variable.block in DATA_BLOCKS


def is_fixed(node: Expression, also: Iterable[Declaration] = ()) -> bool:
    """Whether it reads nothing but data, and these."""
    return all(map(is_data, names(node).difference(also)))


def picked(node: Node) -> tuple[Expression, list[Expression]]:
    """The x and the i, j of x[i][j] or x[i, j]. Only single indices are passed through."""
    indices: list[Expression] = []
    while isinstance(node, tree.Index):
        if indices and not all(x.type.scalar for x in node.indices):
            break
        indices = node.indices + indices
        node = node.value
    return node, indices  # type: ignore[return-value]


def uses(root: Node, variable: Declaration) -> list[Expression]:
    """Each mention of a variable, with the indices that follow it."""
    found: list[Expression] = []
    stack = [root]
    while stack:
        node = stack.pop()
        base, indices = picked(node)
        if isinstance(base, tree.Variable) and base.declaration is variable:
            found.append(node)  # type: ignore[arg-type]
            stack += indices
        else:
            stack += reversed(tree.children(node))
    return found


def key(node: Node | None) -> Any:
    """Equal for expressions that are written alike."""
    match node:
        case None:
            return None
        case tree.Variable():
            return node.declaration
        case tree.Literal(value):
            return repr(value)
        case tree.Promote(value):
            return key(value)
        case tree.Index():
            base, indices = picked(node)
            return "[]", key(base), *map(key, indices)
        case tree.Range(lower, upper):
            return ":", key(lower), key(upper)
    marks = (
        getattr(node, name, None) for name in ("operator", "name", "kind", "number", "definition")
    )
    return next(filter(None, marks), type(node)), *map(key, tree.children(node))
