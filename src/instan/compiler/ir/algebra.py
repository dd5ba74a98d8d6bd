"""Making expressions, simplified as they are made.

Floating-point rules give the same value, the sign of a zero aside: none hides a NaN.
"""

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

from instan.compiler.ir import subset
from instan.compiler.ir.expr import (
    BOOL,
    FALSE,
    FLOAT,
    FLOAT_ONE,
    FLOAT_ZERO,
    INT,
    ONE,
    POINTER,
    TRUE,
    ZERO,
    Expr,
    Index,
    Operand,
    is_tiny,
    lift,
    node,
)

_FOLDS: dict[str, Callable[..., Any]] = {
    **{op: getattr(operator, op) for op in ("add", "sub", "mul", "neg", "abs", "xor")},
    **{op: getattr(operator, op) for op in ("lt", "le", "eq", "ne")},
    **{op: getattr(subset, op) for op in ("sqrt", "floor", "rint", "copysign", "fma")},
    **{op: getattr(subset, op) for op in ("bits", "from_bits")},
    "div": operator.truediv,
    "quot": subset.quotient,
    "rem": lambda a, b: a - b * subset.quotient(a, b),
    "shl": operator.lshift,
    "shr": operator.rshift,
    "lshr": subset.shift_right,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.not_,
    "below": lambda a, b: a % 2**64 < b % 2**64,
    "to_float": float,
    "to_int": int,
    "detach": float,
}
_FLOAT_ONLY = {"div", "sqrt", "floor", "rint", "copysign", "fma", "bits", "detach"}
_LOGICAL = {"and", "or", "xor", "not"}
_RESULTS = {
    **dict.fromkeys(("lt", "le", "eq", "ne", "below"), BOOL),
    **{"to_float": FLOAT, "from_bits": FLOAT, "to_int": INT, "bits": INT},
}
_COMMUTE = {"add", "mul", "eq", "ne", "and", "or", "xor"}


def make(op: str, *operands: Operand) -> Expr:
    """An arithmetic, logical or converting operation. Operands are promoted as Python's are."""
    args = tuple(map(lift, operands))
    kind = args[0].type
    if not op.startswith("to_"):
        types = [arg.type for arg in args]
        if op in _FLOAT_ONLY or FLOAT in types:
            kind = FLOAT
        elif INT in types or op not in _LOGICAL:
            kind = INT
        args = tuple([arg if arg.type == kind else convert(arg, kind) for arg in args])
    if args[0].op == "const":
        if all(arg.op == "const" for arg in args):
            try:
                return lift(_FOLDS[op](*[arg.value for arg in args]))
            except (ArithmeticError, ValueError):
                pass  # Python raises where the processor gives an infinity or NaN
        elif op in _COMMUTE:
            args = args[::-1]
    rule = _RULES[kind].get(op)
    simpler = rule(*args) if rule else None
    return node(op, args, _RESULTS.get(op, kind)) if simpler is None else simpler


add, sub, mul, div, neg = (partial(make, op) for op in ("add", "sub", "mul", "div", "neg"))
lt, le, eq, ne, below = (partial(make, op) for op in ("lt", "le", "eq", "ne", "below"))
both, either, negate = (partial(make, op) for op in ("and", "or", "not"))


def convert(x: Operand, type: str) -> Expr:
    e = lift(x)
    if e.type == type:
        return e
    if type == BOOL:
        return ne(e, 0)
    return make("to_float" if type == FLOAT else "to_int", e)


def common_type(*values: Expr) -> str:
    types = {e.type for e in values}
    return next(type for type in (POINTER, FLOAT, INT, BOOL) if type in types)


def select(test: Expr, yes: Operand, no: Operand) -> Expr:
    type = common_type(lift(yes), lift(no))
    a, b = convert(yes, type), convert(no, type)
    if test.op == "not":
        test, a, b = test.args[0], b, a
    if a.op == "select" and a.args[0] is test:
        a = a.args[1]
    if b.op == "select" and b.args[0] is test:
        b = b.args[2]
    if test.op == "const" or a is b:
        return b if test is FALSE else a
    if type == BOOL and not (a.costly or b.costly):
        return either(both(test, a), both(negate(test), b))
    return node("select", (test, a, b), type)


def maximum(a: Operand, b: Operand) -> Expr:
    return select(lt(a, b), b, a)


def addends(e: Expr, sign: float = 1.0) -> Iterator[tuple[float, Expr]]:
    """The terms of a floating-point sum, each with its sign."""
    if e.op in ("add", "sub", "neg"):
        if e.op != "neg":
            yield from addends(e.args[0], sign)
        yield from addends(e.args[-1], sign if e.op == "add" else -sign)
    else:
        yield sign, e


def product(factors: tuple[Expr, ...]) -> Expr:
    return reduce(mul, factors, ONE)


def load(buffer: Expr, index: Operand, type: str) -> Expr:
    return node("load", (buffer, lift(index)), type)


def offset(buffer: Expr, index: Expr) -> Expr:
    return buffer if index is ZERO else node("offset", (buffer, index), POINTER)


def within(index: Expr, extent: Expr) -> Expr:
    plain = index.op == extent.op == "const" or below(index, extent) is TRUE
    return index if plain else node("within", (index, extent), INT)


def summed(index: Index, body: Expr) -> Expr:
    if is_tiny(index.count):
        terms = [substitute(body, {index: lift(k)}) for k in range(index.count.value)]
        return reduce(add, terms, convert(0, body.type))
    if index not in body.free:
        return select(lt(0, index.count), mul(body, index.count), convert(0, body.type))
    return node("sum", (index, body), body.type)


def rebuild(e: Expr, args: tuple[Expr, ...]) -> Expr:
    """`e` with other operands."""
    if args == e.args:
        return e
    if e.op in _FOLDS:
        return make(e.op, *args)
    if e.op == "select":
        return select(*args)
    if e.op == "within":
        return within(*args)
    if e.op == "sum":
        assert isinstance(args[0], Index)
        return summed(args[0], args[1])
    return node(e.op, args, e.type, e.value)


@contextmanager
def scope(table: dict[Any, Any]) -> Iterator[None]:
    """Forget at the end what has been added to the table."""
    size = len(table)
    yield
    while len(table) > size:
        table.popitem()


def substitute(e: Expr, known: dict[Expr, Expr]) -> Expr:
    """`e` with each key of `known` replaced by its value. Results are remembered in `known`."""
    found = known.get(e)
    if found is None:
        if not e.args:
            return e
        if e.op == "sum":
            index, body = e.args
            renamed = Index(substitute(index.value, known), "k")
            with scope(known):
                known[index] = renamed
                found = summed(renamed, substitute(body, known))
        else:
            found = rebuild(e, tuple([substitute(arg, known) for arg in e.args]))
        known[e] = found
    return found


def rewriter(rule: Callable[[Expr], Expr | None]) -> Callable[[Expr], Expr]:
    """A function that replaces the outermost subexpressions for which `rule` has an answer."""
    done: dict[Expr, Expr] = {}

    def rewrite(e: Expr) -> Expr:
        found = done.get(e)
        if found is None:
            found = rule(e)
            if found is None:
                found = rebuild(e, tuple([rewrite(arg) for arg in e.args]))
            done[e] = found
        return found

    return rewrite


# Integer sums are kept as `a * 2 + b + 3`, so that differences of indices and sizes cancel.


def linear(e: Expr, scale: int = 1, terms: dict[Expr, int] | None = None) -> dict[Expr, int]:
    """The coefficient of each term of an integer sum. The constant is that of ONE."""
    terms = {} if terms is None else terms
    if e.op == "const":
        terms[ONE] = terms.get(ONE, 0) + scale * e.value
    elif e.op == "add":
        linear(e.args[1], scale, linear(e.args[0], scale, terms))
    elif e.op == "mul" and e.args[1].op == "const":
        linear(e.args[0], scale * e.args[1].value, terms)
    else:
        terms[e] = terms.get(e, 0) + scale
    return terms


def _from_linear(terms: dict[Expr, int]) -> Expr:
    constant = terms.pop(ONE, 0)
    parts = [e if k == 1 else node("mul", (e, lift(k)), INT) for e, k in terms.items() if k]
    if constant or not parts:
        parts.append(lift(constant))
    return reduce(lambda a, b: node("add", (a, b), INT), parts)


def stride(e: Expr, index: Expr) -> Expr | None:
    """How far `e` moves with each step of `index`, if that is always the same."""
    if index not in e.free:
        return ZERO
    if e is index:
        return ONE
    if e.op not in ("add", "mul"):
        return stride(e.args[0], index) if e.op == "within" else None
    (a, b), (da, db) = e.args, (stride(arg, index) for arg in e.args)
    if da is None or db is None:
        return None
    if e.op == "add":
        return add(da, db)
    if da is ZERO:
        return mul(a, db)
    return mul(da, b) if db is ZERO else None


def in_row(index: Expr, row: Expr, length: Expr) -> Expr | None:
    """The place of a cell in a matrix's row, if it is sure to be in that row."""
    place = sub(index, mul(row, length))
    return place if _is_in_range(place, length, ("within",)) else None


def quotient_by(e: Expr, divisor: Expr) -> Expr | None:
    """The exact quotient, if each term of an integer sum is plainly a multiple of the divisor."""
    total = ZERO
    for term, times in linear(e).items():
        if times == 0:
            continue
        if divisor.op == "const" and divisor.value and times % divisor.value == 0:
            part = mul(term, times // divisor.value)
        elif term is divisor:
            part = lift(times)
        elif term.op == "mul" and divisor in term.args:
            left, right = term.args
            part = mul(right if left is divisor else left, times)
        else:
            return None
        total = add(total, part)
    return total


def _compare(op: str, a: Expr, b: Expr) -> Expr | None:
    """Settle what the difference of two integers, or a choice between constants, settles."""
    if b.op == "const" and a.op == "select" and a.args[1].op == a.args[2].op == "const":
        return select(a.args[0], make(op, a.args[1], b), make(op, a.args[2], b))
    if b.op == "const" and a.op == "to_int" and a.args[0].type == BOOL:
        return select(a.args[0], make(op, 1, b), make(op, 0, b))
    gap = sub(a, b)
    return make(op, gap, 0) if gap.op == "const" else None


def _is_in_range(index: Expr, size: Expr, trusted: tuple[str, ...] = ()) -> bool:
    """Only loops' indices prove an access safe: a `within` may be computed ahead of its check."""
    if size.op == "select" and size is maximum(size.args[2], 0):
        size = size.args[2]
    terms = linear(index)
    highest = lift(terms.pop(ONE, 0))
    if highest.value < 0:
        return False
    for e, times in terms.items():
        if times <= 0 or not (isinstance(e, Index) or e.op in trusted):
            return False
        highest = add(highest, mul(sub(e.count if isinstance(e, Index) else e.args[1], 1), times))
    return lt(highest, size) is TRUE


def _float_product(a: Expr, b: Expr) -> Expr | None:
    if b.op == "const" and abs(b.value) == 1:
        return a if b is FLOAT_ONE else neg(a)
    if a.op == "neg":
        return neg(mul(a.args[0], b))
    if b.op == "neg":
        return neg(mul(a, b.args[0]))
    return None


def _float_sum(a: Expr, b: Expr) -> Expr | None:
    if b.op == "neg":
        return sub(a, b.args[0])
    if a is b:
        return mul(a, 2.0)
    if b is FLOAT_ZERO:
        return a
    return sub(b, a.args[0]) if a.op == "neg" else None


def _float_difference(a: Expr, b: Expr) -> Expr | None:
    if b.op == "neg":
        return add(a, b.args[0])
    if b is FLOAT_ZERO:
        return a
    return neg(b) if a is FLOAT_ZERO else None


def _float_quotient(a: Expr, b: Expr) -> Expr | None:
    exact = b.op == "const" and abs(math.frexp(b.value)[0]) == 0.5 and 1e-300 < abs(b.value) < 1e300
    return mul(a, 1 / b.value) if exact else None


def _connective(absorbing: Expr, a: Expr, b: Expr) -> Expr | None:
    if b is absorbing or a is negate(b):
        return absorbing
    return a if a is b or b.op == "const" else None


def _undoes(op: str) -> Callable[[Expr], Expr | None]:
    return lambda a: a.args[0] if a.op == op else None


_RULES: dict[str, dict[str, Callable[..., Expr | None]]] = {
    INT: {
        "add": lambda a, b: _from_linear(linear(b, 1, linear(a))),
        "sub": lambda a, b: _from_linear(linear(b, -1, linear(a))),
        "neg": lambda a: _from_linear(linear(a, -1)),
        "mul": lambda a, b: _from_linear(linear(a, b.value)) if b.op == "const" else None,
        "quot": lambda a, b: a if b is ONE else None,
        "rem": lambda a, b: ZERO if b is ONE else None,
        "below": lambda a, b: TRUE if _is_in_range(a, b) else None,
        **{op: partial(_compare, op) for op in ("lt", "le", "eq", "ne")},
    },
    FLOAT: {
        "add": _float_sum,
        "sub": _float_difference,
        "mul": _float_product,
        "div": _float_quotient,
        "neg": _undoes("neg"),
        "abs": lambda a: make("abs", a.args[0]) if a.op in ("neg", "abs") else None,
    },
    BOOL: {
        "and": partial(_connective, FALSE),
        "or": partial(_connective, TRUE),
        "not": _undoes("not"),
    },
}
