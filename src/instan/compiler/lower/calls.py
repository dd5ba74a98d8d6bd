"""Lowering calls of the library, of families and of users' functions."""

from typing import Any

from instan.compiler.ir.algebra import convert
from instan.compiler.ir.expr import Expr
from instan.compiler.ir.maths import exp
from instan.compiler.ir.reader import call
from instan.compiler.ir.tensors import Tensor
from instan.compiler.library.declare import Function
from instan.compiler.lower.distributions import Items
from instan.compiler.lower.functions import enter, may_vary
from instan.compiler.lower.lowering import Lowering
from instan.compiler.lower.values import element_of, entry, insist_shapes, promoted, quoted, stored
from instan.compiler.stan import tree


class Passed:
    """A user's function, as a library function calls it."""

    def __init__(self, lower: Lowering, name: tree.FunctionName) -> None:
        self.lower, self.definition = lower, name.definition
        self.drops = name.drops_constants and lower.frame.drops

    def __call__(self, *args: Any) -> Any:
        pairs = zip(args, self.definition.arguments, strict=True)
        values = [promoted(value, declaration.type) for value, declaration in pairs]
        return enter(self.lower, self.definition, values, may_vary(self.definition), self.drops)


def call_value(lower: Lowering, node: tree.Call) -> Any:
    callee = node.callee
    if isinstance(callee, Function) and (shards := _summed_shards(node)):
        from instan.compiler.library.solvers.shards import sum_of_shards

        args = [x if callable(x) else stored(x) for x in lower.values(shards.arguments)]
        with lower.builder.about("in map_rect, "):
            return call(lower.builder, sum_of_shards, *args)
    if isinstance(callee, Function):
        return _library_call(lower, node, callee, lower.values(node.arguments))
    if isinstance(callee, tree.Definition):
        density = callee.name.endswith(("_lpdf", "_lpmf"))
        drops = lower.frame.drops and (node.drops_constants or not density)
        varies = [lower.varies(argument) for argument in node.arguments]
        return enter(lower, callee, lower.values(node.arguments), varies, drops)
    if node.method == "rng":
        return Items(lower, node).draws()
    total = Items(lower, node).total()
    return call(lower.builder, exp, total) if node.method == "cdf" else total


def _summed_shards(node: tree.Call) -> tree.Call | None:
    """The `map_rect` whose result the call adds up."""
    inner = node.arguments[0] if node.name == "sum" else None
    return inner if isinstance(inner, tree.Call) and inner.name == "map_rect" else None


def _library_call(lower: Lowering, node: tree.Call, function: Function, args: list[Any]) -> Any:
    builder = lower.builder
    subject = "" if node.operator and function.broadcast else f"in {node.operator or node.name}, "

    def at(*index: Expr) -> Expr:
        scalars = [entry(arg, index) for arg in args]
        with builder.about(subject):
            return convert(call(builder, function.body, *scalars), element_of(node.type))

    if function.name.endswith("_rng"):
        args = [lower.random, *args]
    if function.broadcast and any(isinstance(arg, Tensor) for arg in args):
        pairs = zip(args, node.arguments, strict=True)
        arrays = [(x.shape, quoted(own.span.text)) for x, own in pairs if isinstance(x, Tensor)]
        shape, first = arrays[0]
        for other, text in arrays[1:]:
            insist_shapes(builder, shape, other, first, text)
        return Tensor(builder, shape, at, element_of(node.type))
    with builder.about(subject):
        result = call(builder, function.body, *[x if callable(x) else stored(x) for x in args])
    if function.name.endswith("_jacobian"):
        result, adjustment = result
        lower.adjust(adjustment)
    return promoted(result, node.type)
