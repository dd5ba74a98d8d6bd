"""Calling a function on symbolic values: inlining it, or writing a call."""

import functools
import inspect
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from instan.compiler.ir.algebra import convert
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import TYPES, Buffer, Expr, Symbol, node
from instan.compiler.ir.reader.syntax import definition_of
from instan.compiler.ir.reader.values import (
    Closure,
    FunctionPointer,
    Method,
    SubsetError,
    has_address,
    symbolic,
    to_words,
)
from instan.compiler.ir.records import Kind, kinds_of
from instan.compiler.ir.statements import Call
from instan.compiler.ir.subset import Callee
from instan.compiler.ir.tensors import Tensor, View


def call(builder: Builder, function: Any, /, *args: Any, **keywords: Any) -> Any:
    """The value of a call, whose code goes to the builder."""
    args = tuple([symbolic(arg) for arg in args])
    if isinstance(function, Closure):
        return frame.inline(builder, function, args, keywords)
    if isinstance(function, Method):
        return call(builder, function.function, function.owner, *args, **keywords)
    if isinstance(function, FunctionPointer):
        words = [word for arg in args for word in to_words(arg)]
        return _emit(builder, None, function.result, (function.address, *words), ())
    if function in intrinsics.INTRINSICS:
        return intrinsics.INTRINSICS[function](builder, *args, **keywords)
    if isinstance(function, FunctionType):
        if hasattr(function, "callee"):
            return _call_out(builder, function.callee, args, keywords)
        return frame.inline(builder, closure_of(function), args, keywords)
    if isinstance(function, MethodType) and not isinstance(function.__self__, Tensor):
        return call(builder, function.__func__, function.__self__, *args, **keywords)
    if isinstance(function, BuiltinFunctionType):
        if any(isinstance(arg, Expr) and arg.op != "const" for arg in args):
            raise SubsetError(f"{function.__name__} takes only constants in compiled code")
        args = tuple(arg.value if isinstance(arg, Expr) else arg for arg in args)
    # Any other callable object belongs to the compiler, and works on symbolic values itself.
    return symbolic(function(*args, **keywords))


@functools.lru_cache(maxsize=4096)
def closure_of(function: FunctionType) -> Closure:
    code = function.__code__
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    names = code.co_varnames[: code.co_argcount]
    defaults = dict(zip(names[::-1], (function.__defaults__ or ())[::-1], strict=False))
    return Closure(
        definition_of(code),
        ({name: cell.cell_contents for name, cell in cells}, function.__globals__),
        defaults | (function.__kwdefaults__ or {}),
        code.co_filename,
    )


def _call_out(builder: Builder, callee: Callee, args: tuple[Any, ...], keywords: Any) -> Any:
    kinds = dict(kinds_of(callee.function))
    result = kinds.pop("return")
    if keywords or len(args) != len(kinds):
        bound = inspect.signature(callee.function).bind(*args, **keywords)
        bound.apply_defaults()
        args = tuple(map(symbolic, bound.args))
    words: list[Expr] = []
    changed: list[Expr] = []
    for (name, kind), arg in zip(kinds.items(), args, strict=True):
        if kind.form == "scalar":
            arg = convert(arg, TYPES[kind.of])
        elif kind.form == "array":
            if (len(arg.shape), arg.element) != (kind.rank, TYPES[kind.of]):
                raise SubsetError(f"{name} of {callee.name} has the wrong rank or element")
            if name in callee.writes:
                changed.append(arg.buffer)
            elif not (has_address(arg, kind.strides) and _can_lend(arg, callee)):
                arg = arg.copied()
        words += to_words(arg, kind.strides)
    if callee.pure:
        return node("call", tuple(words), TYPES[result.of], callee)
    return _emit(builder, callee, result, tuple(words), tuple(changed))


def _can_lend(array: View, callee: Callee) -> bool:
    # A pullback runs later, and must find the inputs as they were.
    mutable = isinstance(array.buffer, Buffer) and not array.buffer.constant
    return callee.pullback is None or not mutable


def _emit(
    builder: Builder,
    callee: Callee | None,
    kind: Kind,
    words: tuple[Expr, ...],
    changed: tuple[Expr, ...],
) -> Symbol | None:
    result = None if kind.form == "none" else Symbol("result", TYPES[kind.of])
    builder.emit(Call(result, callee, words, changed))
    return result


# These two call back into this module.
from instan.compiler.ir.reader import frame, intrinsics  # noqa: E402
