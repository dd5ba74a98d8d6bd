"""Lowering recursive functions, which cannot be inlined.

Each becomes two compiled functions of its arguments, packed into one array of floats and one of
ints. The first gives the result. The second runs the body again to pull a gradient back, so no
tape crosses a call.
"""

from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

from instan.compiler.ir.algebra import add, load, mul, ne, product, select, sub
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import FLOAT, INT, ONE, POINTER, ZERO, Buffer, Expr, Symbol, lift
from instan.compiler.ir.statements import Alloc, Call, Entry, Subroutine
from instan.compiler.ir.subset import Callee, Floats, Ints, Random, routine
from instan.compiler.ir.tensors import Tensor, View
from instan.compiler.library.types import REAL, Type
from instan.compiler.lower.statements import Statements
from instan.compiler.lower.values import (
    Value,
    element_of,
    entry,
    leaf_types,
    leafwise,
    leaves,
    shape_of,
)
from instan.compiler.stan import tree


def _evaluate(floats: Floats, ints: Ints, answer: Ints, random: Random) -> None:
    """`answer` gets each scalar of the result, and the address and extents of each array."""


@routine("result")
def _depends(floats: Floats, ints: Ints, result: Floats) -> None:
    """Does nothing but tell differentiation where the result came from."""


def _pull_back(floats: Floats, ints: Ints, result: Floats, floats_bar: Floats, bar: Floats) -> None:
    pass


class _Callees(NamedTuple):
    evaluate: Callee
    depends: Callee


class Recursion(Statements):
    """The whole of the lowering. `subroutines` collects the recursive functions that it meets."""

    def __init__(self, builder: Builder, names: dict[tree.Declaration, Any], random: Expr) -> None:
        super().__init__(builder, names, random)
        self.subroutines: list[Subroutine] = []
        self.callees: dict[tuple[Any, ...], _Callees] = {}

    def enter(
        self, function: tree.Definition, args: list[Any], varies: list[bool], drops: bool
    ) -> Any:
        if not function.recursive:
            return self.inline(function, args, varies, drops)
        builder, callees = self.builder, self.callees_of(function, drops)
        so_far = builder.read(self.target, ZERO, FLOAT) if self.reads_target else lift(0.0)
        given = list(leaves((so_far, *args)))
        extents = [extent for leaf in given for extent in shape_of(leaf)]
        floats = _pack(builder, [leaf for leaf in given if _element(leaf) == FLOAT])
        ints = _pack(builder, extents + [leaf for leaf in given if _element(leaf) == INT])
        types = _result_type(function)
        length = sum(1 + t.rank for t in _leaf_list(types))
        answer = builder.alloc("answer", length)
        random = self.random if self.random.type == POINTER else answer
        builder.emit(
            Call(None, callees.evaluate, (*floats, *ints, answer, ZERO, random), (answer,))
        )

        words = iter(range(length))

        def fetch(leaf: list[Type]) -> Value:
            rank, element = leaf[0].rank, element_of(leaf[0])
            first = builder.read(answer, next(words), POINTER if rank else element)
            shape = tuple(builder.read(answer, next(words), INT) for _ in range(rank))
            return View(builder, first, shape, element).copied() if rank else first

        value = leafwise(fetch, leaf_types(types))
        result = _pack(builder, [leaf for leaf in leaves(value) if _element(leaf) == FLOAT])
        builder.emit(Call(None, callees.depends, (*floats, *ints, *result), result[:1]))
        cursor = _Cursor(builder, result[0], FLOAT)
        added, *returned = leafwise(
            lambda x: cursor.take(shape_of(x)) if _element(x) == FLOAT else x, value
        )
        if function.name.endswith(("_lp", "_jacobian")):
            self.add(added)
        return returned[0] if returned else None

    def callees_of(self, function: tree.Definition, drops: bool) -> _Callees:
        key = function, drops, self.jacobian
        if key not in self.callees:
            name = f"{function.name}.{len(self.callees)}"
            pull_back = Callee(_pull_back, symbol=f"{name}.pull_back")
            depends = Callee(_depends, symbol=_depends.callee.symbol, pullback=pull_back)  # type: ignore[attr-defined]
            self.callees[key] = _Callees(Callee(_evaluate, symbol=name), depends)
            self.define(name, function, drops, reverse=False)
            if not function.name.endswith("_rng"):
                self.define(pull_back.symbol, function, drops, reverse=True)
        return self.callees[key]

    def define(self, name: str, function: tree.Definition, drops: bool, reverse: bool) -> None:
        builder, outer = self.builder, (self.target, self.random, self.silent)
        arrays = [
            Buffer("packed", Symbol("n", INT), constant=k != 3) for k in range(5 if reverse else 2)
        ]
        parameters: list[Any] = [word for array in arrays for word in (array, array.size)]
        self.random, self.silent = ZERO if reverse else Symbol("random", POINTER), reverse
        with builder.aside() as body:
            types = Type("tuple", 0, (REAL, *[argument.type for argument in function.arguments]))
            so_far, *args = _unpack(builder, types, arrays[0], arrays[1])
            self.target = builder.cell("target", so_far)
            varies = [not (x.data_only or x.type.discrete) for x in function.arguments]
            value = self.inline(function, args, varies, drops)
            added = sub(builder.read(self.target, ZERO, FLOAT), so_far)
            results = list(leaves(added if function.result.base == "void" else (added, value)))
            if reverse:
                target = _weigh(builder, [x for x in results if _element(x) == FLOAT], arrays[4])
                code = Entry(name, tuple(parameters), body, target, {arrays[0]: arrays[3]})
            else:
                answer = Symbol("answer", POINTER)
                _give(builder, results, answer)
                parameters += [answer, Symbol("n", INT), self.random]
                code = Entry(name, tuple(parameters), body)
        self.subroutines.append(Subroutine(code, not reverse and any(map(shape_of, results))))
        self.target, self.random, self.silent = outer


def _result_type(function: tree.Definition) -> Type:
    """What the call adds to the target, and what it returns."""
    return Type("tuple", 0, (REAL,) if function.result.base == "void" else (REAL, function.result))


def _leaf_list(type: Type) -> list[Type]:
    return [leaf[0] for leaf in leaves(leaf_types(type))]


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

    def take(self, shape: tuple[Expr, ...]) -> Value:
        return self.view(shape).get()


def _pack(builder: Builder, items: list[Any]) -> tuple[Expr, Expr]:
    size = reduce(add, [product(shape_of(item)) for item in items], ZERO)
    cursor = _Cursor(builder, builder.alloc("packed", size), _element(items[0]) if items else INT)
    for item in items:
        cursor.view(shape_of(item)).assign(item)
    return cursor.buffer, size


def _unpack(builder: Builder, types: Type, floats: Buffer, ints: Buffer) -> Any:
    ranks = sum(leaf.rank for leaf in _leaf_list(types))
    extents: Iterator[Expr] = (load(ints, k, INT) for k in range(ranks))
    cursors = {
        FLOAT: _Cursor(builder, floats, FLOAT),
        INT: _Cursor(builder, ints, INT, lift(ranks)),
    }

    def take(leaf: list[Type]) -> Value:
        return cursors[element_of(leaf[0])].take(tuple(next(extents) for _ in range(leaf[0].rank)))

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
