"""Which argument types each name in the library takes, and which overload fits a call best."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from instan.compiler.library import catalogue
from instan.compiler.library.declare import Distribution, Domain
from instan.compiler.library.types import INT, REAL, ROW_VECTOR, VECTOR, Type, common, promotions

# The method that each suffix of a family's name calls.
METHODS = {
    "lpdf": "lpdf",
    "lpmf": "lpdf",
    "cdf": "cdf",
    "lcdf": "lcdf",
    "lccdf": "lccdf",
    "rng": "rng",
}


class Parameter(NamedTuple):
    """One argument: any of some types, where the base "T" is generic, or else a function."""

    options: tuple[Type, ...]
    data_only: bool = False
    function: Signature | None = None

    def __str__(self) -> str:
        if self.function:
            return f"function{self.function}"
        return ("data " if self.data_only else "") + " | ".join(map(str, self.options))


class Signature(NamedTuple):
    parameters: tuple[Parameter, ...]
    result: Type
    variadic: bool = False

    def __str__(self) -> str:
        listed = [*self.parameters, "..."] if self.variadic else self.parameters
        return f"({', '.join(map(str, listed))}) -> {self.result}"


class Overload(NamedTuple):
    signature: Signature
    callee: Any
    method: str = ""
    vectorised: bool = False


class Match(NamedTuple):
    """How a call fits an overload. `takes` is each argument after promotion."""

    overload: Overload
    takes: tuple[Parameter, ...]
    result: Type
    cost: int


# What a call passes: a value, or one of the user's functions.
Given = Sequence[Type | Signature]


@functools.cache
def parse(text: str) -> tuple[Signature, ...]:
    """The signatures that a declaration's string stands for: one for each choice in its `where`."""
    text, _, where = text.partition(" where ")
    bindings = dict(re.findall(r"([A-Z])\s*=\s*([\w\[\]| ]+?)\s*(?=,|$| and )", where))
    signatures = []
    for choice in itertools.product(*(options.split("|") for options in bindings.values())):
        bound = text
        for letter, option in zip(bindings, choice, strict=True):
            bound = re.sub(rf"\b{letter}\b", option.strip(), bound)
        signatures.append(_signature(bound))
    return tuple(signatures)


def _split(text: str, separator: str) -> list[str]:
    """`text.split(separator)`, but not inside parentheses."""
    pieces: list[str] = []
    for piece in text.split(separator):
        if pieces and pieces[-1].count("(") > pieces[-1].count(")"):
            pieces[-1] += separator + piece
        else:
            pieces.append(piece)
    return [piece.strip() for piece in pieces]


def _signature(text: str) -> Signature:
    arguments, *result = _split(text, "->")
    listed = [argument for argument in _split(arguments, ",") if argument]
    parameters = tuple(_parameter(argument) for argument in listed if argument != "...")
    return Signature(parameters, _type(result[0]) if result else REAL, "..." in listed)


@functools.cache
def _parameter(text: str) -> Parameter:
    if text.startswith("function("):
        return Parameter((), function=_signature(text[len("function(") : -1]))
    options = _split(text.removeprefix("data "), "|")
    return Parameter(tuple(map(_type, options)), text.startswith("data "))


def _type(text: str) -> Type:
    base = text.rstrip("[]")
    dims = (len(text) - len(base)) // 2
    if base.startswith("tuple("):
        return Type("tuple", dims, tuple(map(_type, _split(base[len("tuple(") : -1], ","))))
    if base not in ("int", "real", "vector", "row_vector", "matrix", "T"):
        raise ValueError(f"a signature names the unknown type {text!r}")
    return Type(base, dims)


def _accepted(domain: Domain) -> Parameter:
    items = _parameter(domain.type).options
    if not domain.many:
        return Parameter(items)
    vectors = (VECTOR, ROW_VECTOR) if REAL in items else ()
    return Parameter((*items, *(item.array() for item in items), *vectors))


def _of_distribution(family: Distribution, suffix: str) -> list[Overload]:
    method = METHODS[suffix]
    implemented = hasattr(family.methods, "lcdf" if method == "cdf" else method)
    if not implemented or (method == "lpdf" and family.discrete != (suffix == "lpmf")):
        return []
    variate, *domains = family.arguments.values()
    parameters = tuple(map(_accepted, domains))
    if method != "rng":
        if method != "lpdf":
            variate = getattr(family.methods, "cdf_variate", variate)
        return [Overload(Signature((_accepted(variate), *parameters), REAL), family, method)]
    # One draw for single items, and an array of draws otherwise: of equal fits the first wins.
    draw = _parameter(variate.type).options[0]
    signatures = [Signature(tuple(_parameter(domain.type) for domain in domains), draw)]
    if any(domain.many for domain in domains):
        signatures.append(Signature(parameters, draw.array()))
    return [Overload(signature, family, method) for signature in signatures]


@functools.cache
def overloads(name: str) -> tuple[Overload, ...]:
    """All that the library declares under a name such as `exp` or `normal_lcdf`."""
    library = catalogue()
    found = [
        Overload(signature, function, vectorised=function.vectorised)
        for function in library.functions.get(name, ())
        for text in function.signatures
        for signature in parse(text)
    ]
    family, _, suffix = name.rpartition("_")
    if suffix in METHODS and family in library.distributions:
        found += _of_distribution(library.distributions[family], suffix)
    if METHODS.get(suffix) == "lpdf":
        found += [
            Overload(signature, derived, "lpdf")
            for derived in library.derived.get(family, ())
            for text in derived.signatures
            for signature in parse(text)
            if signature.parameters[0].options[0].discrete == (suffix == "lpmf")
        ]
    return tuple(found)


@functools.cache
def names() -> tuple[str, ...]:
    """Every name that has an overload, in order."""
    library = catalogue()
    families = (*library.distributions, *library.derived)
    methods = (f"{family}_{suffix}" for family in families for suffix in METHODS)
    return tuple(sorted({*library.functions, *filter(overloads, methods)}))


@functools.lru_cache(maxsize=4096)
def resolve(name: str, given: tuple[Type | Signature, ...]) -> Match | None:
    """The library's overload that takes these arguments with the fewest promotions."""
    return next(iter(best(overloads(name), given)), None)


def best(candidates: Iterable[Overload], given: Given) -> list[Match]:
    """The overloads that tie for fewest promotions. A declared form precedes a vectorised one."""
    declared, mapped = [], []
    for overload in candidates:
        if match := _match(overload, given):
            declared.append(match)
        elif overload.vectorised and (match := _match_elements(overload, given)):
            mapped.append(match)
    least = min((match.cost for match in declared + mapped), default=0)
    return [match for match in declared + mapped if match.cost == least]


def misfits(overload: Overload, given: Given) -> list[tuple[int, Parameter | None]]:
    """The positions where a call and an overload disagree, and what is wanted there, if any."""
    parameters, generic = _instance(overload.signature, given)
    if overload.vectorised:
        given = [_ELEMENTS.get(t.base, t) if isinstance(t, Type) else t for t in given]
    return [
        (position, parameter)
        for position, (parameter, passed) in enumerate(itertools.zip_longest(parameters, given))
        if parameter is None or passed is None or not _fit(parameter, passed, generic)
    ]


def _instance(signature: Signature, given: Given) -> tuple[tuple[Parameter, ...], Type | None]:
    """The parameters with `...` spelt out as the function passed needs, and what T stands for."""
    parameters = signature.parameters
    for parameter, passed in zip(signature.parameters, given, strict=False):
        if signature.variadic and parameter.function and isinstance(passed, Signature):
            parameters += passed.parameters[len(parameter.function.parameters) :]
    return parameters, _generic(parameters, given)


def _match(overload: Overload, given: Given) -> Match | None:
    if len(given) != len(overload.signature.parameters) and not overload.signature.variadic:
        return None
    parameters, generic = _instance(overload.signature, given)
    if len(given) != len(parameters):
        return None
    takes, cost = [], 0
    for parameter, passed in zip(parameters, given, strict=True):
        fit = _fit(parameter, passed, generic)
        if fit is None:
            return None
        cost += fit[0]
        takes.append(fit[1])
    return Match(overload, tuple(takes), _bind(overload.signature.result, generic), cost)


def _fit(
    parameter: Parameter, passed: Type | Signature, generic: Type | None = None
) -> tuple[int, Parameter] | None:
    """The promotions that an argument needs, and the one option that it then meets."""
    if isinstance(passed, Signature):
        wanted = parameter.function
        return (0, parameter) if wanted and _serves(passed, wanted, generic) else None
    found = None
    for option in parameter.options:
        option = _bind(option, generic)
        cost = promotions(passed, option)
        if cost is not None and (found is None or cost < found[0]):
            found = cost, Parameter((option,), parameter.data_only)
    return found


def _generic(parameters: Sequence[Parameter], given: Given) -> Type | None:
    """The type that T stands for in a call."""
    found = [
        passed.array(-option.dims)
        for parameter, passed in zip(parameters, given, strict=False)
        for option in parameter.options
        if option.base == "T" and isinstance(passed, Type) and passed.dims >= option.dims
    ]
    return common(found) if found else None


def _bind(pattern: Type, generic: Type | None) -> Type:
    return generic.array(pattern.dims) if pattern.base == "T" and generic else pattern


def _serves(passed: Signature, wanted: Signature, generic: Type | None) -> bool:
    """Whether a user's function takes exactly what it will be handed, and returns what it must."""
    further = len(passed.parameters) - len(wanted.parameters)
    if further < 0 or (further and not wanted.variadic) or passed.result != wanted.result:
        return False
    return all(
        taken.options[0] in [_bind(option, generic) for option in handed.options]
        and taken.data_only <= handed.data_only
        for handed, taken in zip(wanted.parameters, passed.parameters, strict=False)
    )


def _match_elements(overload: Overload, given: Given) -> Match | None:
    """Stan's forms of a scalar function over containers.

    Containers in place of reals have one type, and those in place of ints are arrays of its rank.
    """
    parameters, result, _ = overload.signature
    if len(given) != len(parameters):
        return None
    takes, cost = [], 0
    for parameter, passed in zip(parameters, given, strict=True):
        if isinstance(passed, Signature) or passed.base not in _ELEMENTS:
            return None
        fit = _fit(parameter, _ELEMENTS[passed.base])
        if fit is None:
            return None
        cost += fit[0]
        takes.append(fit[1].options[0].array(passed.dims) if passed.base == "int" else passed)
    containers = {taken for taken in takes if taken.rank}
    reals = [taken for taken in containers if taken.base != "int"]
    if len({taken.rank for taken in containers}) != 1 or len(reals) > 1:
        return None
    shape = reals[0] if reals else containers.pop()
    result = shape if reals and result == REAL else result.array(shape.rank)
    mapped = (p._replace(options=(taken,)) for p, taken in zip(parameters, takes, strict=True))
    return Match(overload, tuple(mapped), result, cost)


_ELEMENTS = {"int": INT, "real": REAL, "vector": REAL, "row_vector": REAL, "matrix": REAL}
