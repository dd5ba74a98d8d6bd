"""From a formula's expressions to Stan's, with their types and shapes.

An expression is read in one of three ways. In a loop over rows it stands for a SCALAR, so every
vector in it gains the row's subscript; or, where a function or a family takes a vector, for an
ITEM, in which only subscripts and the members of `c()` go by row. Outside a loop it is WHOLE.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

from instan.compiler.library import signatures
from instan.compiler.library.types import INT, MATRIX, REAL, ROW_VECTOR, VECTOR, Type
from instan.compiler.stan.checker.expressions import indexed
from instan.errors import DataError, InstanError, ProgramError
from instan.formulas.parser import DENSITY_SUFFIXES, fill
from instan.formulas.tree import Node, suggestion
from instan.formulas.ulam import functions
from instan.formulas.ulam.scope import LARGEST_INT, Scope, Size, Variable, literal
from instan.formulas.ulam.shapes import Shape, agreed, shape_of_call

SCALAR, ITEM, WHOLE = "scalar", "item", "whole"

# Each operator's function in the library, its spelling in Stan, and how tightly that binds.
_OPERATORS = {
    "|": ("logical_or", "||", 1),
    "&": ("logical_and", "&&", 2),
    "==": ("logical_eq", "==", 3),
    "!=": ("logical_neq", "!=", 3),
    "<": ("logical_lt", "<", 4),
    "<=": ("logical_lte", "<=", 4),
    ">": ("logical_gt", ">", 4),
    ">=": ("logical_gte", ">=", 4),
    "+": ("add", "+", 5),
    "-": ("subtract", "-", 5),
    "*": ("multiply", "*", 6),
    "/": ("divide", "/", 6),
    ".*": ("elt_multiply", ".*", 6),
    "./": ("elt_divide", "./", 6),
}
_SIGN, _POWER, _ATOM = 7, 8, 9


class Value(NamedTuple):
    text: str
    type: Type = REAL
    shape: Shape = ()
    power: int = _ATOM

    def within(self, power: int) -> str:
        """Its text as an operand that has to bind at least this tightly."""
        return self.text if self.power >= power else f"({self.text})"

    def transposed(self) -> Value:
        type = {VECTOR: ROW_VECTOR, ROW_VECTOR: VECTOR}.get(self.type, self.type)
        return Value(f"{self.within(_ATOM)}'", type, self.shape and self.shape[::-1], _POWER)


def described(type: Type) -> str:
    return "a single number" if type.scalar else f"an {type}" if type.dims else f"a {type}"


def _not_whole(node: Node) -> InstanError:
    return node.fault(f"A whole number belongs here, and {node.quoted} need not be one.")


class Reading:
    """Translates the expressions of one line, and gathers what its loop has to provide."""

    def __init__(self, scope: Scope, width: Size | None = None, guarded: bool = False) -> None:
        self.scope = scope
        self.width = width  # of the vectors that the line's family takes
        self.guarded = guarded  # whether a condition may keep some rows from being read
        self.rows: list[tuple[Size | None, Node]] = []  # each thing that is read by row
        self.locals: list[Variable] = []

    def length(self) -> Size | None:
        """The number of rows, on which everything that is read by row has to agree."""
        return agreed([(size, node) for size, node in self.rows if size])

    def read(self, node: Node, mode: str = SCALAR, integer: bool = False) -> Value:
        """`integer` asks for an int, and so declares as ints the columns that it is made of."""
        before = len(self.rows)
        value = self.unsplit(node, mode, integer)
        if mode == SCALAR and value.type.rank == 1 and len(self.rows) == before:
            value = self.row_of(value, node)
        if integer and not value.type.discrete:
            raise _not_whole(node)
        return value

    def unsplit(self, node: Node, mode: str, integer: bool = False) -> Value:
        """As `read`, but a vector that a function returns stays whole."""
        if node.kind == "number":
            number = float(node.value)
            if number.is_integer() and number <= LARGEST_INT and (integer or node.value.isdigit()):
                return Value(str(int(number)), INT)
            return Value(repr(number) if number < float("inf") else "positive_infinity()")
        if node.kind == "loop":
            if mode == WHOLE:
                raise node.fault("`i` is the row, and this line has none. Use `<-` and no matrix.")
            self.rows.append((None, node))
            return Value(self.scope.counters[int(node.value)], INT)
        if node.kind == "name":
            return self.name(node, mode, integer)
        if node.kind == "index":
            return self.index(node, mode, integer)
        if node.kind == "call":
            return self.call(node, mode, integer)
        advice = {
            "named": "Give a function's arguments by position.",
            "text": "Text can only be compared with a column of labels.",
        }
        raise node.fault(advice.get(node.kind, "A value belongs here."))

    def row_of(self, value: Value, node: Node) -> Value:
        self.rows.append((value.shape[0] if value.shape else None, node))
        text = f"{value.within(_ATOM)}[{self.scope.counters[0]}]"
        return Value(text, indexed(value.type, [False]), value.shape and value.shape[1:])

    def name(self, node: Node, mode: str, integer: bool) -> Value:
        variable = self.scope.lookup(node)
        column = self.scope.columns.get(node.value)
        if column and column.labels and not integer:
            example = max(column.labels, key=lambda label: not label[-1:].isdigit())[:30]
            raise column.refuse_labels(
                node,
                f"{node.quoted} holds labels, such as {example!r}. Use it as an index, as in"
                f" `b[{node.span.text}]`, or compare it with one of them.",
            )
        if integer and not variable.integer and variable.role != "parameter":
            variable.integer = True
            if column:
                column.require_whole(node)
            for line in variable.lines if variable.role == "derived" else ():
                how = WHOLE if line.arrow == "<<-" else ITEM
                try:
                    Reading(self.scope).read(line.right, how, True)
                except ProgramError:
                    raise _not_whole(node) from None
        value, rank = Value(variable.name, variable.type, variable.shape), len(variable.shape)
        if (mode, rank) == (SCALAR, 1) or (mode != WHOLE and variable.by_row and rank > 1):
            value = self.row_of(value, node)
            if variable.local:
                self.locals.append(variable)
                return value._replace(text=variable.name)
            return value
        variable.read_whole = True
        if variable.integer and not integer and 0 < rank < 3:
            convert, type = [("to_vector", VECTOR), ("to_matrix", MATRIX)][rank - 1]
            return Value(f"{convert}({value.text})", type, value.shape)
        return value

    def index(self, node: Node, mode: str, integer: bool) -> Value:
        base, *subscripts = node.args
        variable = self.scope.lookup(base) if base.kind == "name" else None
        if variable and variable.by_row and (subscripts[0].kind, subscripts[0].value) == _ROW:
            if len(subscripts) == len(variable.shape) == 1:
                return self.read(base, SCALAR, integer)
            subscripts = subscripts[len(variable.shape) > 1 :]
        inner = WHOLE if mode == WHOLE else ITEM
        if variable:
            whole = self.name(base, inner, integer or variable.integer)
        else:
            whole = self.read(base, inner, integer)
        if len(subscripts) > whole.type.rank:
            fix = " Give its own line a type or an index." * (base.value not in self.scope.columns)
            raise node.fault(f"Too many subscripts: {base.quoted} is {described(whole.type)}.{fix}")
        sizes: list[Size | None] = [*(whole.shape or [None] * whole.type.rank)]
        texts, kept = [], [True] * len(sizes)
        for axis, subscript in enumerate(subscripts):
            text, kept[axis], sizes[axis] = self.subscript(subscript, sizes[axis], mode, base)
            texts.append(text)
            column = self.scope.columns.get(subscript.value) if subscript.kind == "name" else None
            if variable and column and column.labels:
                variable.labels[axis] = column.labels
        shape = list(itertools.compress(sizes, kept))
        while texts and texts[-1] == ":":
            texts.pop()
        text = f"{whole.within(_ATOM)}[{', '.join(texts)}]" if texts else whole.text
        known = tuple(size for size in shape if size) if all(shape) else None
        return Value(text, indexed(whole.type, kept), known)

    def subscript(
        self, node: Node, size: Size | None, mode: str, base: Node
    ) -> tuple[str, bool, Size | None]:
        """Its text, whether it leaves an axis, and the size of that if it is known."""
        mode = WHOLE if mode == WHOLE else SCALAR
        if node.kind == "empty":
            return ":", True, size
        if node.calls(":"):
            low, high = (self.read(end, mode, True).within(_SIGN) for end in node.args)
            fixed = low.isdigit() and high.isdigit()
            return f"{low}:{high}", True, literal(int(high) - int(low) + 1) if fixed else None
        value = self.read(node, mode, True)
        if (node.kind, node.value) == _ROW:
            self.rows.append((size, base))
        column = self.scope.columns.get(node.value) if node.kind == "name" else None
        if size and column and not self.guarded:
            column.require_index(node)
            if (beyond := column.values > size.value).any():
                message = f"{base.quoted} has {size.value} elements, but {column.first(beyond)}."
                raise node.fault(message, DataError)
        if size and node.constant is not None and not 1 <= node.constant <= size.value:
            raise node.fault(f"The elements of {base.quoted} count from 1 to {size.value}.")
        return value.text, not value.type.scalar, value.shape[0] if value.shape else None

    def call(self, node: Node, mode: str, integer: bool) -> Value:
        name, args = node.value, node.args
        if not name[0].isalpha() and name != ".vector":
            return self.operator(node, mode, integer)
        if name == ".vector":
            return self.vector(args[0], self.width, mode)
        if name == "c" and args:
            return self.listed(node, mode)
        if name == "t" and len(args) == 1:
            return self.read(args[0], WHOLE if mode == WHOLE else ITEM).transposed()
        if name == "ifelse" and len(args) == 3:
            outer, self.guarded = self.guarded, True
            test = self.test(args[0], mode)
            yes, no = (self.single(each, mode, integer) for each in args[1:])
            self.guarded = outer
            text = f"{test.within(1)} ? {yes.within(1)} : {no.within(1)}"
            return Value(text, INT if yes.type == no.type == INT else REAL, power=0)
        if not (integer and name in ("min", "max")) and (macro := functions.expand_macro(node)):
            return self.unsplit(macro, mode, integer)
        values, result = self.arguments(node, mode, integer)
        texts = [value.text for value in values]
        if name.endswith(DENSITY_SUFFIXES) and len(texts) > 1:
            texts[:2] = [f"{texts[0]} | {texts[1]}"]
        shape = shape_of_call(node, [v.shape for v in values], result, self.scope)
        return Value(f"{name}({', '.join(texts)})", result, shape)

    def arguments(self, node: Node, mode: str, integer: bool = False) -> tuple[list[Value], Type]:
        """A call's arguments, each read as the function wants it, and the type of its result."""
        name, overloads = node.value, functions.overloads(node.value)
        if not overloads and name not in functions.MACROS:
            known = [*signatures.names(), *functions.MACROS, *functions.DEFINITIONS]
            hint = suggestion(name, known) or " Compute it in Python, and put the result in `data`."
            if name in self.scope.taken:
                hint = f" A product needs its `*`, as in `{name} * (...)`, and an index its `[ ]`."
            raise node.fault(f"`{name}` is not a function of Stan or of formulas.{hint}")
        lists = [o.signature.parameters for o in overloads]
        lists = [parameters for parameters in lists if len(parameters) == len(node.args)]
        if not lists:
            raise node.fault(f"`{name}` does not take {len(node.args)} arguments.")
        wanted = [[t for p in slot for t in p.options] for slot in zip(*lists, strict=True)]
        before = len(self.rows)
        for container in [WHOLE] * (mode == WHOLE or self.scope.is_summary(node)) + [ITEM]:
            del self.rows[before:]
            values = []
            for argument, types in zip(node.args, wanted, strict=True):
                one = any(type.scalar for type in types) and not self.scope.is_summary(node)
                how = mode if one else container
                discrete = (any if integer and not name.endswith("_rng") else all)(
                    type.discrete for type in types
                )
                values.append(self.read(argument, how, discrete))
            if matches := signatures.best(overloads, [value.type for value in values]):
                return values, matches[0].result
            if mode == WHOLE:
                break
        given = ", ".join(described(value.type) for value in values)
        raise node.fault(f"{node.quoted} cannot take {given}.")

    def single(self, node: Node, mode: str, integer: bool = False) -> Value:
        value = self.read(node, WHOLE if mode == WHOLE else SCALAR, integer)
        if not value.type.scalar:
            raise node.fault(f"One number belongs here, but this is {described(value.type)}.")
        return value

    def test(self, node: Node, mode: str = SCALAR) -> Value:
        value = self.single(node, mode)
        return value if value.type == INT else Value(f"{value.within(4)} != 0", INT, power=3)

    def vector(self, node: Node, width: Size | None, mode: str) -> Value:
        """What a family takes as a vector: a number is repeated, and a matrix gives its row."""
        value = self.read(node, WHOLE if mode == WHOLE else ITEM)
        if value.type.scalar:
            if not width:
                raise node.fault("The length of this vector is unknown. Give the line a type.")
            return Value(f"rep_vector({value.text}, {width.text})", VECTOR, (width,))
        if value.type.rank == 2:
            value = self.row_of(value, node)
        return value.transposed() if value.type == ROW_VECTOR else value

    def listed(self, node: Node, mode: str) -> Value:
        values = [self.read(each, WHOLE if mode == WHOLE else SCALAR) for each in node.args]
        if all(value.type.scalar for value in values):
            texts = ", ".join(value.text for value in values)
            return Value(f"[{texts}]'", VECTOR, (literal(len(values)),), _POWER)
        first, *rest = node.args
        joined = first.into("append_row", node.make("call", "c", *rest)) if rest else first
        return self.read(joined, WHOLE)

    def operator(self, node: Node, mode: str, integer: bool) -> Value:
        sign, args = node.value, node.args
        if sign == ":":
            raise node.fault("A range belongs in a subscript. Put other sequences in `data`.")
        if sign in ("!", ".kept"):
            return Value(f"!{self.test(args[0], mode).within(_ATOM)}", INT, power=_SIGN)
        if len(args) == 1:
            value = self.read(args[0], mode, integer)
            return value._replace(text=f"-{value.within(_POWER)}", power=_SIGN)
        if sign == "%*%":
            return self.product(node, mode)
        if sign in ("%%", "%/%"):
            if integer:
                x, y = (self.single(each, mode, True).within(_SIGN) for each in args)
                return Value(f"({x} {'%' if sign == '%%' else sign} {y})", INT)
            template = "x - y * floor(x / y)" if sign == "%%" else "floor(x / y)"
            return self.read(fill(template, node, {"x": args[0], "y": args[1]}), mode)
        if sign in ("&", "|"):
            return self.combine(node, sign, self.test(args[0], mode), self.test(args[1], mode))
        if sign in ("==", "!=") and "text" in (args[0].kind, args[1].kind):
            name, text = args if args[1].kind == "text" else args[::-1]
            return self.combine(node, sign, *self.label(name, text, mode))
        # No generator: Python 3.12 allows little recursion through one, and a long sum is deep.
        integer = integer and sign in "+-*"
        left, right = self.read(args[0], mode, integer), self.read(args[1], mode, integer)
        if left.type.rank == right.type.rank == 1 and left.type != right.type:
            if mode == WHOLE and sign == "*":
                return self.combine(node, sign, left, right, product=True)
            left, right = (v.transposed() if v.type == ROW_VECTOR else v for v in (left, right))
        if sign == "^":
            return self.power(node, left, right)
        if sign == "/" and left.type == right.type == INT:
            if right.text.isdigit():
                right = Value(f"{right.text}.0")
            else:
                whole = left.text.isdigit()
                left = Value(f"{left.text}.0" if whole else f"1.0 * {left.within(7)}", power=6)
        if (sign == "/" and right.type.rank) or (
            sign == "*" and left.type.rank == right.type.rank == 1
        ):
            sign = f".{sign}"
        product = sign == "*" and bool(left.type.rank and right.type.rank)
        return self.combine(node, sign, left, right, product)

    def label(self, name: Node, text: Node, mode: str) -> tuple[Value, Value]:
        column = self.scope.columns.get(name.value) if name.kind == "name" else None
        if not column or not column.labels or text.value not in column.labels:
            hint = suggestion(text.value, column.labels or ()) if column else ""
            raise text.fault(f"{name.quoted} has no label {text.quoted}.{hint}", DataError)
        return self.single(name, mode, True), Value(str(column.labels.index(text.value) + 1), INT)

    def power(self, node: Node, left: Value, right: Value) -> Value:
        shaped = max(left, right, key=lambda value: value.type.rank)
        if shaped.type.scalar:
            return Value(f"{left.within(_ATOM)} ^ {right.within(_ATOM)}", power=_POWER)
        return Value(f"pow({left.text}, {right.text})", shaped.type, shaped.shape)

    def product(self, node: Node, mode: str) -> Value:
        before = len(self.rows)
        left, right = (self.read(each, WHOLE if mode == WHOLE else ITEM) for each in node.args)
        if left.type == VECTOR and right.type in (VECTOR, MATRIX):
            left = left.transposed()
        if mode == SCALAR and (left.type, right.type, len(self.rows)) == (MATRIX, VECTOR, before):
            left = self.row_of(left, node.args[0])
        return self.combine(node, "*", left, right, bool(left.type.rank and right.type.rank))

    def combine(
        self, node: Node, sign: str, left: Value, right: Value, product: bool = False
    ) -> Value:
        function, spelling, power = _OPERATORS[sign]
        match = signatures.resolve(function, (left.type, right.type))
        if not match:
            types = f"{described(left.type)} and {described(right.type)}"
            raise node.fault(f"`{node.value}` cannot join {types}.")
        shape: Shape = left.shape if left.type.rank else right.shape
        if left.shape and right.shape:
            outer = product and left.type == VECTOR
            pairs = [(left.shape[-1], right.shape[0])] * (not outer)
            for a, b in pairs if product else zip(left.shape, right.shape, strict=True):
                agreed([(a, node.args[0]), (b, node.args[1])])
            if product:
                shape = left.shape + right.shape if outer else left.shape[:-1] + right.shape[1:]
        elif product:
            shape = None if match.result.rank else ()
        text = f"{left.within(power)} {spelling} {right.within(power + 1)}"
        return Value(text, match.result, shape, power)


_ROW = ("loop", "0")
