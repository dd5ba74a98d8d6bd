"""What the built-in functions and the words of the subset do to symbolic values."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, get_args

from instan.compiler.ir import subset
from instan.compiler.ir.algebra import add, convert, lt, make, maximum, mul, select, sub
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import BOOL, FLOAT, INT, ONE, TYPES, ZERO, Expr, is_tiny, lift
from instan.compiler.ir.reader import calls
from instan.compiler.ir.reader.values import Closure, Range, RecordList, SubsetError, symbolic
from instan.compiler.ir.statements import FATAL, REJECT
from instan.compiler.ir.tensors import Shape, Tensor, new_array


def _shape(shape: Any) -> Shape:
    return tuple(map(lift, shape)) if isinstance(shape, tuple) else (shape,)


def _tabulate(builder: Builder, shape: Any, element: Any) -> Tensor:
    element = element.frozen() if isinstance(element, Closure) else element
    subject = builder.subject

    def entry(*index: Expr) -> Expr:
        with builder.about(subject):
            value = calls.call(builder, element, *index)
        return convert(value, INT) if value.type == BOOL else value

    return Tensor(builder, _shape(shape), entry)


def total(builder: Builder, count: Expr, term: Callable[[Expr], Expr]) -> Expr:
    cell = builder.alloc("total", ONE, zeroed=True)
    with builder.loop(count, lanes=True) as k:
        value = term(k)
        builder.store(cell, ZERO, value, adds=True)
    return builder.read(cell, ZERO, FLOAT if value.type == FLOAT else INT)


def _array(zeroed: bool, builder: Builder, shape: Any, dtype: type = float) -> Tensor:
    return new_array(builder, "array", _shape(shape), TYPES[dtype], zeroed)


def _range(lanes: bool, builder: Builder, *bounds: Expr) -> Range:
    start, stop, step = (*((ZERO, *bounds) if len(bounds) == 1 else bounds), ONE)[:3]
    if step.op != "const":
        raise SubsetError("a range's step must be a constant")
    length = mul(sub(stop, start), 1 if step.value > 0 else -1)
    return Range(
        start, make("quot", add(length, abs(step.value) - 1), abs(step.value)), step, lanes
    )


def _check(effect: str, builder: Builder, ok: Expr, message: str, *values: Expr) -> None:
    builder.check(ok, message, *values, effect=effect)


def _is_instance(builder: Builder, value: Any, classes: Any) -> Expr:
    classes = classes if isinstance(classes, tuple) else get_args(classes) or (classes,)
    if isinstance(value, Expr):
        return lift(any(TYPES.get(cls) == value.type for cls in classes))
    if isinstance(value, Tensor):
        return lift(subset.np.ndarray in classes)
    return lift(isinstance(value, classes))


def _length(x: Any) -> Any:
    if isinstance(x, RecordList):
        return x.length
    return x.shape[0] if isinstance(x, Tensor) else symbolic(len(x))


def _pure(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda builder, *args: function(*args)


_OPERATIONS = {
    abs: "abs",
    subset.shift_right: "lshr",
    subset.quotient: "quot",
    **{
        getattr(subset, name): name
        for name in ["sqrt", "floor", "rint", "copysign", "fma", "bits", "from_bits", "detach"]
    },
}

INTRINSICS: dict[Any, Callable[..., Any]] = {
    **{function: _pure(partial(make, op)) for function, op in _OPERATIONS.items()},
    **{cls: _pure(partial(convert, type=type)) for cls, type in TYPES.items()},
    min: _pure(lambda *xs: reduce(lambda a, b: select(lt(b, a), b, a), xs)),
    max: _pure(lambda *xs: reduce(maximum, xs)),
    len: _pure(_length),
    isinstance: _is_instance,
    range: partial(_range, False),
    subset.lanes: partial(_range, True),
    subset.wrap: _pure(lambda n: n),
    subset.tiny: _pure(lambda n: lift(is_tiny(n))),
    subset.require: partial(_check, REJECT),
    subset.insist: partial(_check, FATAL),
    subset.tabulate: _tabulate,
    subset.total: lambda b, count, term: total(b, count, partial(calls.call, b, term)),
    subset.empty: partial(_array, False),
    subset.zeros: partial(_array, True),
}
