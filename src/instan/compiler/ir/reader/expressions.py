"""Evaluating Python expressions on symbolic values."""

import ast
import builtins
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from instan.compiler.ir.algebra import both, convert, eq, le, lt, make, mul, ne, neg, negate, sub
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import BOOL, FALSE, FLOAT, TRUE, ZERO, Expr, lift
from instan.compiler.ir.merge import choose
from instan.compiler.ir.reader import calls
from instan.compiler.ir.reader.syntax import Definition
from instan.compiler.ir.reader.values import (
    Closure,
    Method,
    RecordList,
    RecordPointer,
    SubsetError,
    symbolic,
)
from instan.compiler.ir.records import kinds_of
from instan.compiler.ir.tensors import Pick, Span, Tensor


def _power(base: Expr, exponent: Expr) -> Expr:
    if base.op == exponent.op == "const":
        return lift(base.value**exponent.value)
    if exponent.op != "const" or exponent.value not in range(1, 9):
        raise SubsetError("** needs a constant exponent from 1 to 8")
    return reduce(mul, [base] * int(exponent.value))


_ARITHMETIC = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Mod: "rem"}
_ARITHMETIC |= {ast.FloorDiv: "quot", ast.LShift: "shl", ast.RShift: "shr"}
_ARITHMETIC |= {ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: lt,
    ast.LtE: le,
    ast.Gt: lambda a, b: lt(b, a),
    ast.GtE: lambda a, b: le(b, a),
    ast.Eq: lambda a, b: _equal(a, b),
    ast.NotEq: lambda a, b: ne(a, b) if isinstance(a, Expr) else negate(_equal(a, b)),
    ast.Is: lambda a, b: lift(a is b),
    ast.IsNot: lambda a, b: lift(a is not b),
    ast.In: lambda a, b: lift(a in b),
}


def _equal(a: Any, b: Any) -> Expr:
    if isinstance(a, tuple) and isinstance(b, tuple):
        pairs = zip(map(symbolic, a), map(symbolic, b), strict=False)
        return reduce(both, [_equal(*pair) for pair in pairs], lift(len(a) == len(b)))
    return eq(a, b) if isinstance(a, Expr) and isinstance(b, Expr) else lift(a == b)


def arithmetic(op: ast.operator, a: Any, b: Any) -> Any:
    if isinstance(a, Expr) and isinstance(b, Expr):
        return _power(a, b) if isinstance(op, ast.Pow) else make(_ARITHMETIC[type(op)], a, b)
    if isinstance(a, Tensor) or isinstance(b, Tensor):
        raise SubsetError("there is no arithmetic on whole arrays")
    if isinstance(op, ast.Mult):
        return a * known(b)
    return a | b if isinstance(op, ast.BitOr) else a + b


def known(value: Any) -> Any:
    """The Python value of something that must be known while reading."""
    if isinstance(value, Expr):
        if value.op != "const":
            raise SubsetError(f"{value} must be a constant")
        return value.value
    return value


def truth(value: Any) -> Expr:
    return convert(value, BOOL) if isinstance(value, Expr) else lift(bool(value))


class Evaluator:
    def __init__(self, builder: Builder, closure: Closure, names: dict[str, Any]) -> None:
        self.builder, self.names, self.path = builder, names, closure.path
        self.scopes = (names, *closure.scopes, vars(builtins))

    def value(self, node: ast.expr) -> Any:
        return getattr(self, type(node).__name__)(node)

    def values(self, nodes: list[ast.expr]) -> list[Any]:
        found: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                found += map(symbolic, self.value(node.value))
            else:
                found.append(self.value(node))
        return found

    def Constant(self, node: ast.Constant) -> Any:
        return symbolic(node.value)

    def Name(self, node: ast.Name) -> Any:
        for scope in self.scopes:
            if node.id in scope:
                return symbolic(scope[node.id])
        raise SubsetError(f"{node.id} has no value here")

    def Tuple(self, node: ast.Tuple | ast.List) -> tuple[Any, ...]:
        return tuple(self.values(node.elts))

    List = Tuple

    def JoinedStr(self, node: ast.JoinedStr) -> str:
        parts = [p.value if isinstance(p, ast.FormattedValue) else p for p in node.values]
        return "".join(str(known(self.value(part))) for part in parts)

    def BinOp(self, node: ast.BinOp) -> Any:
        return arithmetic(node.op, self.value(node.left), self.value(node.right))

    def UnaryOp(self, node: ast.UnaryOp) -> Expr:
        operand = self.value(node.operand)
        if isinstance(node.op, ast.Not):
            return negate(truth(operand))
        if isinstance(node.op, ast.Invert):
            return make("xor", operand, -1)
        return neg(operand) if isinstance(node.op, ast.USub) else operand

    def BoolOp(self, node: ast.BoolOp) -> Expr:
        def chain(nodes: list[ast.expr]) -> Expr:
            first = truth(self.value(nodes[0]))
            if len(nodes) == 1:
                return first
            if isinstance(node.op, ast.And):
                return choose(self.builder, first, lambda: chain(nodes[1:]), lambda: FALSE)
            return choose(self.builder, first, lambda: TRUE, lambda: chain(nodes[1:]))

        return chain(node.values)

    def Compare(self, node: ast.Compare) -> Expr:
        operands = self.values([node.left, *node.comparators])
        pairs = zip(node.ops, operands, operands[1:], strict=False)
        return reduce(both, [_COMPARISONS[type(op)](a, b) for op, a, b in pairs])

    def IfExp(self, node: ast.IfExp) -> Any:
        test = truth(self.value(node.test))
        arms = (partial(self.value, arm) for arm in (node.body, node.orelse))
        return choose(self.builder, test, *arms)

    def Lambda(self, node: Definition) -> Closure:
        names = [arg.arg for arg in node.args.args]
        defaults = zip(names[::-1], self.values(node.args.defaults)[::-1], strict=False)
        return Closure(node, self.scopes[:-1], dict(defaults), self.path)

    def Call(self, node: ast.Call) -> Any:
        function, args = self.value(node.func), self.values(node.args)
        keywords = {str(keyword.arg): self.value(keyword.value) for keyword in node.keywords}
        return calls.call(self.builder, function, *args, **keywords)

    def Attribute(self, node: ast.Attribute) -> Any:
        owner, name = self.value(node.value), node.attr
        if isinstance(owner, Tensor):
            return _TENSOR_ATTRIBUTES[name](owner)
        if not isinstance(owner, RecordPointer):
            return symbolic(getattr(owner, name))
        if name in kinds_of(owner.record):
            return owner.get(self.builder, name)
        member = getattr(owner.record, name)
        if isinstance(member, property):
            return calls.call(self.builder, member.fget, owner)
        return Method(member, owner) if callable(member) else symbolic(member)

    def Slice(self, node: ast.Slice) -> slice:
        return slice(*[part and self.value(part) for part in (node.lower, node.upper, node.step)])

    def Subscript(self, node: ast.Subscript) -> Any:
        owner, index = self.value(node.value), self.value(node.slice)
        if isinstance(owner, Tensor):
            return owner.get(*picks(owner, index))
        if isinstance(owner, RecordList):
            return owner.get(index)
        if isinstance(index, slice):
            return owner[known(index.start) : known(index.stop) : known(index.step)]
        return symbolic(owner[known(index)])


def picks(array: Tensor, index: Any) -> tuple[Pick, ...]:
    def pick(part: Any, extent: Expr) -> Pick:
        if not isinstance(part, slice):
            return symbolic(part)
        if part.step is not None:
            raise SubsetError("a slice has no step")
        start = ZERO if part.start is None else part.start
        return Span(start, sub(extent if part.stop is None else part.stop, start))

    parts = () if index is Ellipsis else index if isinstance(index, tuple) else (index,)
    if len(parts) > len(array.shape):
        raise SubsetError("too many indices")
    return tuple(map(pick, parts, array.shape))


_TENSOR_ATTRIBUTES: dict[str, Callable[[Tensor], Any]] = {
    "shape": lambda x: x.shape,
    "ndim": lambda x: lift(len(x.shape)),
    "size": lambda x: x.size,
    "dtype": lambda x: float if x.element == FLOAT else int,
    "T": lambda x: x.transposed(),
    "copy": lambda x: x.copied,
}
