"""How the library declares what Stan programs may use.

Every container is an array to the code that implements a function: `array[N] vector[K]` and
`matrix[N, K]` are both indexed `x[n, k]`, from 0. A tuple is a tuple, and an array of tuples a
tuple of arrays. Arguments arrive promoted to the types in the signature, and are read-only.

A signature reads `"matrix, vector -> vector"`, with these types:
- `int`, `real`, `vector`, `row_vector`, `matrix`, `tuple(matrix, vector)`; `real[]` and `real[][]`
  are arrays; `vector|row_vector` is either; `data real` must not depend on parameters.
- `T` is any type and `T[]` an array of it. Another capital is bound at the end, and is the same
  type wherever it stands: `"V, V -> real where V = vector|row_vector"`.
- `function(real, vector, ... -> vector)` is a user's function. `...` stands for any further
  arguments, which the implementation takes as `*rest` and hands on to that function.

Operators are the functions that Stan names for them: `multiply`, `elt_divide`, `transpose`, ...
A function whose name ends in `_rng` takes a `Random` before the arguments in its signature.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)

# `keep("a", "b")` is whether to add a term of a density that reads only the arguments a and b.
Keep = Callable[..., bool]


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    signatures: tuple[str, ...]
    body: Callable[..., Any]
    broadcast: bool = False  # the body takes scalars, and is mapped over containers of one shape
    vectorised: bool = False  # each signature also stands for Stan's forms over containers


@dataclass(frozen=True, eq=False)
class Domain:
    """The values that one argument of a distribution may take."""

    type: str  # one item's: real, int, vector, vector|row_vector, int[], matrix
    wording: str = ""  # ends "... must be"
    # For a scalar, whether it is valid. For a container, a function that calls `require`.
    test: Callable[[Any], Any] | None = None
    many: bool = True  # a container of such items is accepted too, and gives one term for each
    lower: float = -math.inf
    upper: float = math.inf

    @property
    def rank(self) -> int:
        return {"real": 0, "int": 0, "matrix": 2}.get(self.type, 1)


@dataclass(frozen=True, eq=False)
class Distribution:
    """A family. Its class holds static methods, each for one item of each argument:

    - `lpdf(y, ...)`, for discrete families too. Where all arguments are scalars it has no loop
      and no check, and the terms that `~` drops are found from its sum. Otherwise it may take a
      last argument `keep: Keep` and leave them out itself.
    - `lcdf`, `lccdf` and `rng(random, ...)`, where Stan has them. `cdf` is `exp(lcdf)`.
    - `check(...)`, optional: calls `require` or `insist` on the arguments that it names, for what
      their domains cannot say. It is skipped where one of them is absent, as `y` is in an rng.
    - `shared(...)`, optional: work done once per call, on the arguments that it names, which are
      not `many`. Each method that has an argument `shared` is given the result.
    - `joint(y, ...)`, optional: the sum of `lpdf` over the items of a variate that is data.
      It takes the arguments whole, after they have been checked.
    - `mean(...)`, on the arguments that it names: infinite or NaN where there is none. A family of
      categories has `categories(...)` instead, which counts them.

    The class attributes `location` and `scale` name the arguments that shift and stretch the
    variate or, if `on_log_scale`, its logarithm.

    The variate's domain is what Stan checks in `lpdf`, and its bounds are the support. A class
    attribute `cdf_variate` gives the domain that the cdfs check, where that is another.
    """

    name: str
    arguments: dict[str, Domain]  # the variate first
    methods: Any

    @property
    def support(self) -> Domain:
        return next(iter(self.arguments.values()))

    @property
    def discrete(self) -> bool:
        return self.support.type.startswith("int")

    def place(self, meaning: str) -> int | None:
        """Where the "location" or the "scale" stands among the arguments, the variate being 0."""
        name = getattr(self.methods, meaning, None)
        return list(self.arguments).index(name) if name else None


@dataclass(frozen=True, eq=False)
class Derived:
    """A density that is another's on computed arguments, as a GLM is."""

    name: str
    base: str
    signatures: tuple[str, ...]  # of the log density, the variate first
    body: Callable[..., tuple[Any, ...]]  # its arguments to the base family's, the variate first


@dataclass
class Catalogue:
    functions: dict[str, list[Function]] = field(default_factory=dict)
    distributions: dict[str, Distribution] = field(default_factory=dict)
    derived: dict[str, list[Derived]] = field(default_factory=dict)
    constraints: dict[str, Any] = field(default_factory=dict)


CATALOGUE = Catalogue()


def function(
    *signatures: str, name: str | None = None, broadcast: bool = False, vectorised: bool = False
) -> Callable[[F], F]:
    """Declare overloads of a Stan function. Trailing underscores are not part of its name."""

    def declare(body: F) -> F:
        entry = Function(name or body.__name__.rstrip("_"), signatures, body, broadcast, vectorised)
        CATALOGUE.functions.setdefault(entry.name, []).append(entry)
        return body

    return declare


def elementwise(*signatures: str, name: str | None = None) -> Callable[[F], F]:
    """Declare a scalar function that Stan also applies to each element of any container."""
    return function(*signatures, name=name, broadcast=True, vectorised=True)


def distribution(name: str, /, **arguments: Domain) -> Callable[[C], C]:
    def declare(methods: C) -> C:
        CATALOGUE.distributions[name] = Distribution(name, arguments, methods)
        return methods

    return declare


def derived(name: str, base: str, *signatures: str) -> Callable[[F], F]:
    def declare(body: F) -> F:
        CATALOGUE.derived.setdefault(name, []).append(Derived(name, base, signatures, body))
        return body

    return declare


def constraint(name: str) -> Callable[[C], C]:
    """Declare a constrained type, as a class of static methods.

    `lower`, `upper`, `lower_upper` and `offset_multiplier` act on one scalar, given their bounds:
    `constrain(free, *bounds)` returns the value and its log Jacobian, `unconstrain(x, *bounds)`
    inverts it, and `holds(x, *bounds)` says whether a value is valid.

    The others are named as in Stan and act on one vector or matrix of a given `shape`:
    `free_size(*shape)`, `constrain(free, *shape)` and `unconstrain(x)`, where `free` has rank 1,
    and `check(x)`, which calls `require` with a message that follows the variable's name.
    """

    def declare(methods: C) -> C:
        CATALOGUE.constraints[name] = methods
        return methods

    return declare
