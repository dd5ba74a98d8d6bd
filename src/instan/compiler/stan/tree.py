"""The tree of a Stan program. The parser builds it and the checker completes it.

The docstrings describe a checked tree. In it, old syntax has become today's, parentheses and
`profile` are gone, and wherever an int stands for a real there is a `Promote`. Nodes compare and
hash by identity, and their fields (but `span`) match by position in a `case`. Promotions aside,
no tree is deeper than `limits.DEPTH`; recurse over one inside `limits.room_to_recurse()`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import Field, field
from typing import TYPE_CHECKING, TypeGuard, TypeVar, dataclass_transform

from instan.compiler.library.declare import Derived, Distribution, Function
from instan.compiler.library.types import UNKNOWN, Type
from instan.compiler.stan.source import Span

if TYPE_CHECKING:
    from instan.compiler.stan.diagnostics import Diagnostic

C = TypeVar("C", bound=type)

BLOCKS = (
    "functions",
    "data",
    "transformed data",
    "parameters",
    "transformed parameters",
    "model",
    "generated quantities",
)


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def node(cls: C) -> C:
    """Lets `Node.__init__` set a class's fields. `dataclass` would add 2 ms to every start."""
    later = [name for name, default in vars(cls).items() if isinstance(default, Field)]
    for name in later:
        delattr(cls, name)
    fields = tuple(name for name in cls.__annotations__ if name not in later)
    setattr(cls, "__match_args__", fields)  # noqa: B010
    return cls


@node
class Node:
    """`span.line`, `span.column` and `span.text` say where and how it was written."""

    span: Span = field(kw_only=True)

    if not TYPE_CHECKING:

        def __init__(self, *values: object, **named: object) -> None:
            vars(self).update(zip(self.__match_args__, values, strict=False), **named)

    def __repr__(self) -> str:
        return f"{type(self).__name__}{self.span}"


class Expression(Node):
    """`varies` is whether Stan gives it an autodiff type.

    Ints never vary, nor does anything in data, transformed data or generated quantities. Reals
    declared in the other blocks do, and so does what is computed from them. In a function it is
    the worst case: every real but a `data` argument. There Stan decides call by call: an argument
    varies if what was passed does, and a local if any argument does or the function is an `_lp`.
    """

    type = UNKNOWN
    varies = False


@node
class Literal(Expression):
    """An int, a real, or a string in a `Message`. A minus sign is a call."""

    value: int | float | str


@node
class Variable(Expression):
    """A use of a variable."""

    name: str
    declaration: Declaration = field(init=False)


@node
class FunctionName(Expression):
    """A user's function passed to a library function. Its types match what it will be given,
    after promotion. `drops_constants` is set by a `_lupdf` name in `reduce_sum`."""

    definition: Definition
    drops_constants: bool = False


@node
class Call(Expression):
    """A function, an operator or a density, on arguments promoted to the types that it takes.

    `name` is Stan's, as in `add` or `normal_lpdf`; `operator` is the symbol, if one was written.
    A `Distribution` or `Derived` callee comes with a `method`: lpdf (discrete families too), lcdf,
    lccdf, cdf or rng. The variate is the first argument, and an rng has none. `drops_constants`
    is set by `~`, `_lupdf` and `_lupmf`, also where the callee is a `Definition`.
    """

    name: str
    arguments: list[Expression]
    operator: str = ""
    conditioned: bool = False  # written with `|`
    callee: Function | Definition | Distribution | Derived = field(init=False)
    method: str = ""
    drops_constants: bool = False


@node
class Promote(Expression):
    """`value` with ints turned into reals where `type` has reals; arrays and tuples too."""

    value: Expression


@node
class Logical(Expression):
    """`&&` or `||` on ints, which gives 0 or 1 and evaluates `right` only if it must."""

    operator: str
    left: Expression
    right: Expression


@node
class Conditional(Expression):
    """`test ? then : otherwise`, with an int test and branches of one type."""

    test: Expression
    then: Expression
    otherwise: Expression


@node
class Range(Expression):
    """The index `lower:upper`, of type `array[] int`. Either end may be left out."""

    lower: Expression | None
    upper: Expression | None


@node
class Index(Expression):
    """`value[indices]`: from one to `value.type.rank` indices. An int drops its dimension; a
    `Range` or another `array[] int` keeps it."""

    value: Expression
    indices: list[Expression]


@node
class Part(Expression):
    """`value.number` of a tuple, counted from 1."""

    value: Expression
    number: int


@node
class Collection(Expression):
    """By `kind`: an "array" `{...}` of one type, a "tuple" `(...)`, or a "row" `[...]` of reals or,
    for a matrix, of row vectors. Only a row may be empty."""

    kind: str
    items: list[Expression]


@node
class Target(Expression):
    """`target()`."""


@node
class Sized(Node):
    """A declared type.

    `dims` are the array's extents. `sizes` has one more for a vector and two for a matrix, so
    `cov_matrix[K]` holds K twice. `constraint` is a key of the catalogue's constraints, or "".
    `bounds` are its arguments; `offset_multiplier` always has both. Each bound is a scalar or has
    the whole of `type`, and is real unless `type` is of ints. A tuple has `parts` instead.
    """

    type: Type
    dims: list[Expression]
    sizes: list[Expression]
    constraint: str
    bounds: list[Expression]
    parts: list[Sized]


class Statement(Node):
    pass


class Broken(Expression, Statement):
    """What could not be parsed. No checked program holds one."""


@node
class Declaration(Statement):
    """One variable; `real a, b;` is two, which share their `sized`. `span` is the name's.

    `role` is "top" directly in a block other than model, else "local", "argument" or "loop". The
    last two have no `sized` and are never assigned. Only a top variable has a constraint, and its
    sizes depend on data alone. `value` has the variable's type, and does not read it.
    """

    name: str
    type: Type
    role: str
    sized: Sized | None = None
    value: Expression | None = None
    data_only: bool = False  # an argument marked `data`
    block: str = ""
    reassigned: bool = False  # some `Assign` writes to it or to a part of it


@node
class Assign(Statement):
    """`target = value`, both of one type.

    The target is a `Variable` under any `Index` and `Part` nodes, of which only the last may keep
    a dimension; or a tuple `Collection` of such targets. `x += e` has the operator "+" and the
    value `add(x, e)`, whose first argument is the very node `target`.
    """

    target: Expression
    value: Expression
    operator: str = ""


@node
class Truncation(Node):
    """`T[lower, upper]`: at least one scalar bound, of the variate's element type.

    `at_upper` is the lcdf at `upper`. `at_lower` is the lcdf at `lower` if there are two bounds,
    else the lccdf; for a discrete family it is taken at `lower - 1`. Their other arguments are the
    density's own nodes, under a `Promote` if need be.
    """

    lower: Expression | None
    upper: Expression | None
    at_lower: Call | None = None
    at_upper: Call | None = None


@node
class Sample(Statement):
    """`y ~ family(...)`, held as the call `family_lupdf(y | ...)`."""

    density: Call
    truncation: Truncation | None


@node
class Increment(Statement):
    """`target += value` or `jacobian += value`. The value is real; a container is summed."""

    accumulator: str
    value: Expression


@node
class Perform(Statement):
    """A call of a user's void function."""

    call: Call


@node
class Message(Statement):
    """By `kind`: print, reject or fatal_error."""

    kind: str
    items: list[Expression]


@node
class Return(Statement):
    """Only in a function, with a value of its result type, or None if that is void."""

    value: Expression | None


@node
class Jump(Statement):
    """By `kind`: break or continue. Only in a loop."""

    kind: str


@node
class If(Statement):
    """The test is an int."""

    test: Expression
    then: Statement
    otherwise: Statement | None


@node
class While(Statement):
    """The test is an int."""

    test: Expression
    body: Statement


@node
class For(Statement):
    """`for (variable in lower:upper)`, over ints."""

    variable: Declaration
    lower: Expression
    upper: Expression
    body: Statement


@node
class ForEach(Statement):
    """A loop over an array's items, or over the reals of a vector or (by columns) a matrix."""

    variable: Declaration
    container: Expression
    body: Statement


@node
class Block(Statement):
    """A scope. A lone `;` is an empty one."""

    statements: list[Statement]


@node
class Definition(Node):
    """A user's function. `span` is its name's. Unless it is void, no path runs past its end.
    It is `recursive` if it can reach itself through calls."""

    name: str
    result: Type
    arguments: list[Declaration]
    body: Statement | None  # None only for a forward declaration, which the checker removes
    recursive: bool = False


@node
class Program(Node):
    """`blocks` has every name of `BLOCKS` but "functions", in order; an absent block is empty.
    Data and parameters hold only declarations. `code` is the text with each `#include` replaced by
    its file. `diagnostics` are the warnings and notes."""

    functions: list[Definition]
    blocks: dict[str, list[Statement]]
    code: str = ""
    diagnostics: list[Diagnostic] = field(init=False)

    def variables(self, block: str) -> list[Declaration]:
        """The variables declared directly in a block."""
        return [s for s in self.blocks[block] if isinstance(s, Declaration)]


LOOPS = (For, ForEach, While)
SIZES = {"size", "rows", "cols", "dims", "num_elements"}
_LINKS = {"span", "declaration", "definition", "callee", "at_lower", "at_upper"}


def children(parent: Node) -> list[Node]:
    """The nodes directly under one, in the order written. Links to declarations are left out."""
    found: list[Node] = []
    for name, value in vars(parent).items():
        if isinstance(value, list):
            found += value
        elif isinstance(value, Node) and name not in _LINKS:
            found.append(value)
    return found


def walk(*roots: Node, values_only: bool = False) -> Iterator[Node]:
    """Some statements or expressions and all under them, parents first, without recursion.

    With `values_only`, what is only asked for its size is left out.
    """
    stack = list(reversed(roots))
    while stack:
        parent = stack.pop()
        yield parent
        if type(parent) in (Variable, Literal):
            continue
        if not (values_only and isinstance(parent, Call) and parent.name in SIZES):
            stack += reversed(children(parent))


def paths(target: Expression) -> list[list[Expression]]:
    """Each place that an assignment writes: its variable, then each `Index` or `Part` of that."""
    if isinstance(target, Collection) and target.kind == "tuple":
        return [path for item in target.items for path in paths(item)]
    path = [target]
    while isinstance(step := path[-1], Index | Part):
        path.append(step.value)
    return [path[::-1]]


def is_use(node: Node) -> TypeGuard[Variable]:
    """Whether a node is a variable whose declaration was found, as all are in a checked tree."""
    return isinstance(node, Variable) and hasattr(node, "declaration")


def variables(*roots: Node) -> list[Variable]:
    """The uses of variables in some statements or expressions."""
    return [node for node in walk(*roots) if is_use(node)]


def targets(node: Node) -> set[Declaration]:
    """The variables that it assigns to, if it is an assignment."""
    roots = [path[0] for path in paths(node.target)] if isinstance(node, Assign) else []
    return {root.declaration for root in roots if is_use(root)}


def written(*roots: Node) -> set[Declaration]:
    """The variables that some statements, or those inside them, assign to."""
    return {variable for node in walk(*roots) for variable in targets(node)}


def head(node: Node) -> list[Expression]:
    """What steers a branch or a loop."""
    steers = isinstance(node, (If, *LOOPS))
    return [x for x in children(node) if isinstance(x, Expression)] if steers else []


def bare(node: Expression) -> Expression:
    return node.value if isinstance(node, Promote) else node


def is_discrete(variable: Declaration) -> bool:
    """Whether it is an int parameter, or an array of them."""
    return variable.block == "parameters" and variable.type.base == "int"


def extents(variable: Declaration) -> list[Expression]:
    """The size of each axis, as declared."""
    return variable.sized.dims + variable.sized.sizes if variable.sized else []
