"""Lowering users' functions. They are inlined, unless they are recursive.

A recursive one becomes two compiled functions of its arguments, packed into one array of floats
and one of ints. The first gives the result. The second runs the body again to pull a gradient
back, so no tape crosses a call.
"""

from functools import reduce
from typing import Any

from instan.compiler.ir.algebra import add, load, mul, ne, product, select, sub
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import FLOAT, INT, ONE, POINTER, ZERO, Buffer, Expr, Symbol, lift
from instan.compiler.ir.merge import Merge
from instan.compiler.ir.statements import Alloc, Call, Entry, Subroutine
from instan.compiler.ir.subset import Callee, Floats, Ints, Random, routine
from instan.compiler.ir.tensors import Tensor, View
from instan.compiler.library.types import REAL, Type
from instan.compiler.lower.lowering import Frame, Lowering
from instan.compiler.lower.values import (
    blank,
    element_of,
    entry,
    leaf_types,
    leafwise,
    leaves,
    shape_of,
    stored,
)
from instan.compiler.stan import tree


def _evaluate(floats: Floats, ints: Ints, answer: Ints, random: Random) -> None:
    """`answer` gets each scalar of the result, and the address and extents of each array."""


@routine("result")
def _depends(floats: Floats, ints: Ints, result: Floats) -> None:
    """Does nothing but tell differentiation where the result came from."""


def _pull_back(floats: Floats, ints: Ints, result: Floats, floats_bar: Floats, bar: Floats) -> None:
    pass


def may_vary(function: tree.Definition) -> list[bool]:
    """Which arguments Stan differentiates, at worst."""
    return [not (x.data_only or x.type.discrete) for x in function.arguments]


def enter(
    lower: Lowering, function: tree.Definition, args: list[Any], varies: list[bool], drops: bool
) -> Any:
    if function.recursive:
        return _call_recursive(lower, function, args, drops)
    return _inline(lower, function, args, varies, drops)


def _inline(
    lower: Lowering, function: tree.Definition, args: list[Any], varies: list[bool], drops: bool
) -> Any:
    builder, body = lower.builder, function.body
    assert body is not None
    outer = lower.frame, lower.names, builder.line, builder.place
    frame = lower.frame = Frame(drops)
    frame.arguments_vary = dict(zip(function.arguments, varies, strict=True))
    frame.locals_vary = any(varies) or function.name.endswith("_lp")
    lower.names = dict(zip(function.arguments, map(stored, args), strict=True))
    last = body.statements[-1:] if isinstance(body, tree.Block) else [body]
    if any(isinstance(x, tree.Return) and x not in last for x in tree.walk(body)):
        frame.merge = Merge(builder)
    with builder.about(""), builder.escapable() as frame.end:
        lower.statement(body)
    if frame.merge and frame.merge.values:
        frame.result = frame.merge.result()
    lower.frame, lower.names, builder.line, builder.place = outer
    return blank(builder, function.result) if frame.result is None else frame.result


def _call_recursive(
    lower: Lowering, function: tree.Definition, args: list[Any], drops: bool
) -> Any:
    builder, (evaluate, depends) = lower.builder, _callees(lower, function, drops)
    so_far = builder.read(lower.target, ZERO, FLOAT) if lower.reads_target else lift(0.0)
    given = list(leaves((so_far, *args)))
    extents = [extent for leaf in given for extent in shape_of(leaf)]
    floats = _pack(builder, [leaf for leaf in given if _element(leaf) == FLOAT])
    ints = _pack(builder, extents + [leaf for leaf in given if _element(leaf) == INT])
    # What the call adds to the target, and what it returns.
    types = Type("tuple", 0, (REAL,) if function.result.base == "void" else (REAL, function.result))
    length = sum(1 + t.rank for t in leaves(leaf_types(types)))
    answer, words = builder.alloc("answer", length), iter(range(length))
    random = lower.random if lower.random.type == POINTER else answer
    builder.emit(Call(None, evaluate, (*floats, *ints, answer, ZERO, random), (answer,)))

    def fetch(leaf: Type) -> Any:
        rank, element = leaf.rank, element_of(leaf)
        first = builder.read(answer, next(words), POINTER if rank else element)
        shape = tuple(builder.read(answer, next(words), INT) for _ in range(rank))
        return View(builder, first, shape, element).copied() if rank else first

    value = leafwise(fetch, leaf_types(types))
    result = _pack(builder, [leaf for leaf in leaves(value) if _element(leaf) == FLOAT])
    builder.emit(Call(None, depends, (*floats, *ints, *result), result[:1]))
    cursor = _Cursor(builder, result[0], FLOAT)
    added, *returned = leafwise(
        lambda x: cursor.view(shape_of(x)).get() if _element(x) == FLOAT else x, value
    )
    if function.name.endswith(("_lp", "_jacobian")):
        lower.add(added)
    return returned[0] if returned else None


def _callees(lower: Lowering, function: tree.Definition, drops: bool) -> tuple[Callee, Callee]:
    """A function's `_evaluate` and `_depends`. The first request defines them."""
    key = function, drops, lower.jacobian
    if key not in lower.callees:
        name = f"{function.name}.{len(lower.callees)}"
        pull_back = Callee(_pull_back, symbol=f"{name}.pull_back")
        depends = Callee(_depends, symbol=_depends.callee.symbol, pullback=pull_back)  # type: ignore[attr-defined]
        lower.callees[key] = Callee(_evaluate, symbol=name), depends
        _define(lower, name, function, drops, pulls=False)
        if not function.name.endswith("_rng"):
            _define(lower, pull_back.symbol, function, drops, pulls=True)
    return lower.callees[key]


def _define(
    lower: Lowering, name: str, function: tree.Definition, drops: bool, pulls: bool
) -> None:
    """Write a subroutine with the parameters of `_pull_back`, or else of `_evaluate`."""
    builder, outer = lower.builder, (lower.target, lower.random, lower.silent)
    constant = [True, True, True, False, True] if pulls else [True, True]
    arrays = [Buffer("packed", Symbol("n", INT), constant=x) for x in constant]
    parameters: list[Any] = [word for array in arrays for word in (array, array.size)]
    lower.random, lower.silent = ZERO if pulls else Symbol("random", POINTER), pulls
    with builder.aside() as body:
        types = Type("tuple", 0, (REAL, *[argument.type for argument in function.arguments]))
        so_far, *args = _unpack(builder, types, arrays[0], arrays[1])
        lower.target = builder.cell("target", so_far)
        value = _inline(lower, function, args, may_vary(function), drops)
        added = sub(builder.read(lower.target, ZERO, FLOAT), so_far)
        results = list(leaves(added if function.result.base == "void" else (added, value)))
        if pulls:
            floats, _, _, floats_bar, bar = arrays
            target = _weigh(builder, [x for x in results if _element(x) == FLOAT], bar)
            code = Entry(name, tuple(parameters), body, target, {floats: floats_bar})
        else:
            answer = Symbol("answer", POINTER)
            _give(builder, results, answer)
            parameters += [answer, Symbol("n", INT), lower.random]
            code = Entry(name, tuple(parameters), body)
    lower.subroutines.append(Subroutine(code, not pulls and any(map(shape_of, results))))
    lower.target, lower.random, lower.silent = outer


def _element(leaf: Any) -> str:
    return leaf.element if isinstance(leaf, Tensor) else leaf.type


class _Cursor:
    """Arrays that follow each other in a buffer."""

    def __init__(self, builder: Builder, buffer: Expr, element: str, start: Expr = ZERO) -> None:
        self.builder, self.buffer, self.element, self.start = builder, buffer, element, start

    def view(self, shape: tuple[Expr, ...]) -> View:
        view = View(self.builder, self.buffer, shape, self.element, self.start)
        self.start = add(self.start, view.size)
        return view


def _pack(builder: Builder, items: list[Any]) -> tuple[Expr, Expr]:
    size = reduce(add, [product(shape_of(item)) for item in items], ZERO)
    cursor = _Cursor(builder, builder.alloc("packed", size), _element(items[0]) if items else INT)
    for item in items:
        cursor.view(shape_of(item)).assign(item)
    return cursor.buffer, size


def _unpack(builder: Builder, types: Type, floats: Buffer, ints: Buffer) -> Any:
    ranks = sum(leaf.rank for leaf in leaves(leaf_types(types)))
    extents = (load(ints, k, INT) for k in range(ranks))
    cursors = {FLOAT: _Cursor(builder, floats, FLOAT)}
    cursors[INT] = _Cursor(builder, ints, INT, lift(ranks))  # after the extents

    def take(leaf: Type) -> Any:
        shape = tuple(next(extents) for _ in range(leaf.rank))
        return cursors[element_of(leaf)].view(shape).get()

    return leafwise(take, leaf_types(types))


def _give(builder: Builder, results: list[Any], answer: Expr) -> None:
    words: list[Expr] = []
    for leaf in results:
        if isinstance(leaf, Tensor):
            buffer = Buffer("result", leaf.size)
            builder.emit(Alloc(buffer, lasting=True))
            View(builder, buffer, leaf.shape, leaf.element).assign(leaf)
        words += [buffer, *leaf.shape] if isinstance(leaf, Tensor) else [leaf]
    for position, word in enumerate(words):
        builder.store(answer, position, word)


def _weigh(builder: Builder, results: list[Any], adjoints: Buffer) -> Buffer:
    """A target whose gradient is the pull-back of the adjoints."""
    target, cursor = Buffer("weighed", ONE), _Cursor(builder, adjoints, FLOAT)
    for leaf in results:
        weights = cursor.view(shape_of(leaf))
        with builder.loops(weights.shape) as index:
            # A result that nothing uses may be infinite.
            weight = weights.at(*index)
            term = select(ne(weight, 0.0), mul(weight, entry(leaf, index)), 0.0)
            builder.store(target, ZERO, term, adds=True)
    return target
