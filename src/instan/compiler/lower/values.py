"""Stan's values while a program is lowered: scalars, tensors, and tuples of them.

An array of tuples is a tuple of arrays, so each function here works leaf by leaf. A named tuple,
such as a `Type`, is a leaf.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, TypeAlias

from instan.compiler.ir.algebra import both, convert, eq
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import FLOAT, INT, TRUE, ZERO, Expr
from instan.compiler.ir.statements import FATAL
from instan.compiler.ir.tensors import Shape, Tensor
from instan.compiler.library.types import Type
from instan.compiler.stan.diagnostics import shortened

Value: TypeAlias = Expr | Tensor | tuple["Value", ...]


def element_of(type: Type) -> str:
    return INT if type.base == "int" else FLOAT


def shape_of(value: Any) -> Shape:
    return value.shape if isinstance(value, Tensor) else ()


def leaves(value: Any) -> Iterator[Any]:
    if type(value) is tuple:
        for part in value:
            yield from leaves(part)
    else:
        yield value


def leafwise(function: Callable[..., Any], *values: Any) -> Any:
    if type(values[0]) is tuple:
        return tuple([leafwise(function, *parts) for parts in zip(*values, strict=True)])
    return function(*values)


def leaf_types(type: Type) -> Any:
    """The type of each leaf, nested as the value is."""
    if type.base != "tuple":
        return type
    return tuple([leaf_types(part.array(type.dims)) for part in type.parts])


def stored(value: Value) -> Value:
    return leafwise(lambda x: x.stored() if isinstance(x, Tensor) and not x.is_cheap else x, value)


def copied(value: Value) -> Value:
    return leafwise(lambda x: x.copied() if isinstance(x, Tensor) else x, value)


def entry(value: Any, index: Shape) -> Expr:
    """A scalar stands for every entry, and a tensor of lower rank for each leading index."""
    return value.at(*index[len(index) - len(value.shape) :]) if isinstance(value, Tensor) else value


def promoted(value: Value, type: Type) -> Value:
    def promote(x: Any, wanted: Type) -> Value:
        element = element_of(wanted)
        if not isinstance(x, Tensor):
            return convert(x, element)
        if x.element == element:
            return x
        return Tensor(x.builder, x.shape, lambda *index: convert(x.at(*index), element), element)

    return leafwise(promote, value, leaf_types(type))


def zeros(builder: Builder, shape: Shape, element: str) -> Value:
    zero = convert(0, element)
    return Tensor(builder, shape, lambda *_: zero, element) if shape else zero


def blank(builder: Builder, type: Type) -> Value:
    """Some value of a type, for where no real one can arrive."""
    return leafwise(lambda x: zeros(builder, (ZERO,) * x.rank, element_of(x)), leaf_types(type))


def quoted(text: str) -> str:
    """A user's text, as part of a message's template."""
    return shortened(text).replace("{", "{{").replace("}", "}}")


def size_template(shape: Shape) -> str:
    return " x ".join(["{}"] * len(shape))


def same_shape(a: Shape, b: Shape) -> Expr:
    return reduce(both, map(eq, a, b), TRUE)


def insist_shapes(builder: Builder, a: Shape, b: Shape, first: str, second: str) -> None:
    sizes = size_template(a[:8]), size_template(b[:8])
    message = f"{first} has size {sizes[0]}, but {second} has size {sizes[1]}"
    builder.check(same_shape(a, b), message, *a[:8], *b[:8], effect=FATAL)
