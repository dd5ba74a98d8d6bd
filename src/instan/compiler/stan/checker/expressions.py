"""The types of expressions other than calls."""

from abc import ABC, abstractmethod

from instan.compiler.library.types import (
    FUNCTION,
    INT,
    MATRIX,
    REAL,
    ROW_VECTOR,
    UNKNOWN,
    VECTOR,
    Type,
    common,
)
from instan.compiler.stan import limits, tree
from instan.compiler.stan.checker.advice import conversion, described
from instan.compiler.stan.checker.context import DATA_BLOCKS, Context, integer, promoted, typed
from instan.compiler.stan.diagnostics import brief, counted, quoted

_INDICES = INT.array()


class ExpressionChecker(Context, ABC):
    def expression(self, node: tree.Expression) -> tree.Expression:
        """Type a node, and return it or the one that replaces it. After a fault the type is
        unknown, and nothing that holds such a value is blamed again."""
        self.descend(node)
        match node:
            case tree.Variable():
                self._variable(node)
            case tree.Call():
                node = self.call(node)
            case tree.Index():
                self._index(node)
            case tree.Logical():
                node.left = self.test(node.left)
                node.right = self.test(node.right)
                node.type = INT
            case tree.Conditional():
                self.conditional(node)
            case tree.Collection():
                self._collection(node)
            case tree.Part():
                self._part(node)
            case tree.Target():
                self.permit(node, "target()", "lp")
                typed(node, REAL, True)
        self.depth -= 1
        return node

    @abstractmethod
    def call(self, node: tree.Call) -> tree.Expression: ...

    @abstractmethod
    def permit(self, node: tree.Node, name: str, kind: str) -> None:
        """Report `name` unless things of its kind may stand in this block or function."""

    @abstractmethod
    def operation(self, name: str, operator: str, *operands: tree.Expression) -> tree.Expression:
        """An operator that was not written, on checked operands."""

    def expect(self, node: tree.Expression, wanted: Type, what: str) -> tree.Expression:
        return self.convert(self.expression(node), wanted, what)

    def test(self, node: tree.Expression) -> tree.Expression:
        return self.truth(self.expression(node))

    def truth(self, value: tree.Expression) -> tree.Expression:
        if value.type != REAL:
            return self.convert(value, INT, "A condition")
        self.report.old(value.span, "A real as a condition", f"{brief(value.span)} != 0")
        return self.operation("logical_neq", "!=", value, integer(0, value))

    def _variable(self, node: tree.Variable) -> None:
        declaration = self.variables.get(node.name)
        if declaration is None:
            if node.name == "lp__":
                self.report.error("name", node.span, "`lp__` is gone.", "Write `target()`.")
            elif (
                len(self.unknown) < limits.ERRORS
                and node.name not in self.report.excused
                and self.report.first("unknown", node.name)
            ):
                self.unknown.append((node, self.block, [*self.variables][-500:]))
            return
        node.declaration = declaration
        fixed = declaration.block in DATA_BLOCKS or declaration.data_only
        typed(node, declaration.type, not fixed and self.block != "generated quantities")

    def argument(self, node: tree.Expression) -> tree.Expression:
        """Like `expression`, but the name of one of the user's functions may stand here."""
        name = node.name if isinstance(node, tree.Variable) else ""
        if name not in self.variables and normalised(name) in self.functions:
            return typed(node, FUNCTION)
        return self.expression(node)

    def _index(self, node: tree.Index) -> None:
        value = node.value = self.expression(node.value)
        node.indices = [self._one_index(index) for index in node.indices]
        if UNKNOWN in (value.type, *(index.type for index in node.indices)):
            return
        if len(node.indices) > value.type.rank:
            rank = value.type.rank
            takes = {0: "no index", 1: "at most 1 index"}.get(rank, f"at most {rank} indices")
            fix = "Declare it as a vector or an array." if value.type.scalar else ""
            if value.type.parts:
                fix = f"Pick a tuple's part by number, as in `{brief(value.span)}.1`."
            message = f"{quoted(value.span)} is {described(value.type)}, so it takes {takes}."
            self.report.error("index", node.span, message, fix)
            return
        typed(node, indexed(value.type, [i.type != INT for i in node.indices]), value.varies)

    def _one_index(self, index: tree.Expression) -> tree.Expression:
        if isinstance(index, tree.Range):
            index.lower = index.lower and self.expect(index.lower, INT, "The start of a range")
            index.upper = index.upper and self.expect(index.upper, INT, "The end of a range")
            return typed(index, _INDICES)
        index = self.expression(index)
        if index.type in (INT, _INDICES, UNKNOWN):
            return index
        fix = conversion(index, INT) if index.type.scalar else ""
        root = index.value if isinstance(index, tree.Index) else index
        if isinstance(root, tree.Variable) and root.type.rank == 1:
            fix = f"Declare `{root.name}` as `array[N] int`."
        is_ = f"{quoted(index.span)} is {described(index.type)}"
        message = f"An index must be an int, a range or an array of ints, but {is_}."
        self.report.error("index", index.span, message, fix)
        return tree.Broken(span=index.span)

    def conditional(self, node: tree.Conditional) -> None:
        node.test = self.expect(node.test, INT, "The test before `?`")
        choices = [self.expression(node.then), self.expression(node.otherwise)]
        if type := self._unify(choices, "The two choices of `?:`"):
            node.then, node.otherwise = choices
            typed(node, type, node.then.varies or node.otherwise.varies)

    def _unify(self, items: list[tree.Expression], what: str) -> Type | None:
        """Promote the items, in place, to their common type."""
        types = [item.type for item in items]
        if UNKNOWN in types:
            return None
        type = common(types)
        if type is None:
            odd = next((i for i in items if not common([types[0], i.type])), items[-1])
            first, other = (f"{quoted(i.span)} is {described(i.type)}" for i in (items[0], odd))
            message = f"{what} must have one type, but {first} and {other}."
            self.report.error("type", odd.span, message, conversion(odd, types[0]))
            return None
        items[:] = [promoted(item, type) for item in items]
        return type

    def _collection(self, node: tree.Collection) -> None:
        items = node.items = [self.expression(item) for item in node.items]
        varies = any(item.varies for item in items)
        if any(item.type == UNKNOWN for item in items):
            return
        if node.kind == "tuple":
            typed(node, Type("tuple", 0, tuple(item.type for item in items)), varies)
        elif node.kind == "array":
            if type := self._unify(items, "The items of an array"):
                typed(node, type.array(), varies)
        else:
            wanted = REAL if not items or items[0].type.scalar else ROW_VECTOR
            what = "Each row of a matrix" if wanted == ROW_VECTOR else "Each item of a row vector"
            for k, item in enumerate(items):
                items[k] = self.convert(item, wanted, what)
                if items[k].type != wanted:
                    return
            typed(node, ROW_VECTOR if wanted == REAL else MATRIX, varies)

    def _part(self, node: tree.Part) -> None:
        value = node.value = self.expression(node.value)
        type, text = value.type, quoted(value.span)
        if type == UNKNOWN:
            return
        if type.base != "tuple" or type.dims:
            message = f"{text} is {described(type)}, and only a tuple has numbered parts."
            fix = "Index it with `[ ]`." if type.rank else ""
            self.report.error("index", node.span, message, fix)
        elif not 1 <= node.number <= len(type.parts):
            message = f"{text} has {counted(len(type.parts), 'part')}, numbered from 1."
            self.report.error("index", node.span, message)
        else:
            typed(node, type.parts[node.number - 1], value.varies)


def indexed(type: Type, kept: list[bool]) -> Type:
    """The type after indexing, given whether each index keeps its dimension."""
    kept = kept + [True] * (type.rank - len(kept))
    dims, inner = sum(kept[: type.dims]), kept[type.dims :]
    if all(inner):
        return Type(type.base, dims, type.parts)
    if not any(inner):
        return REAL.array(dims)
    return (VECTOR if inner[0] else ROW_VECTOR).array(dims)


def normalised(name: str) -> str:
    """The name under which a `_lupdf` or `_lupmf` is defined."""
    return name[:-4] + name[-3:] if name.endswith(("_lupdf", "_lupmf")) else name
