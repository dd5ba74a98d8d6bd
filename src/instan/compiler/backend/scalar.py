"""LLVM text for expressions, one value at a time."""

from itertools import islice

from instan.compiler.backend.operations import operate
from instan.compiler.backend.primitives import inlines_in_scalar_code, suits_lanes
from instan.compiler.backend.text import Module, Text, constant
from instan.compiler.backend.workspace import MAX_VALUES, Workspace, encode, status_of
from instan.compiler.ir.algebra import below, convert
from instan.compiler.ir.expr import BOOL, INT, POINTER, TRUE, Buffer, Expr, walk
from instan.compiler.ir.reader import inlined
from instan.compiler.ir.statements import Check
from instan.compiler.ir.subset import Callee

_SHORT_ARM, _LONG_ARM = 6, 200


class Scalars(Text):
    pure = False  # in a primitive, which may rely on its branches to end a recursion

    def __init__(self, module: Module) -> None:
        super().__init__(module)
        # Stack slots for the address and size of each buffer that `Resize` moves.
        self.movable: dict[Expr, tuple[str, str]] = {}

    def value(self, e: Expr) -> str:
        found = self.values.get(e)
        if found is None:
            if e.op == "const":
                return constant(e)
            left = self.hoist(e)
            found = self.remember(e, self.compute(e))
            self.stretches += left
        return found

    def typed(self, e: Expr) -> str:
        return f"{e.type} {self.value(e)}"

    def compute(self, e: Expr) -> str:
        if e.op == "load":
            return self.let(f"load {e.type}, ptr {self.address(*e.args)}")
        if e.op == "offset":
            return self.step(self.value(e.args[0]), self.value(e.args[1]))
        if e.op == "call":
            if inlines_in_scalar_code(e.value):
                return self.value(convert(inlined(e.value.function, e.args), e.type))
            call = self.call(e.value, e.type, [self.typed(arg) for arg in e.args])
            return self.let(call) if self.pure or suits_lanes(e.value) else self.once(e, call)
        if e.op == "select" and any(map(self.is_worth_a_branch, e.args[1:])):
            return self.choose(e)
        return operate(self, e, [self.value(arg) for arg in e.args], 1)

    def once(self, e: Expr, call: str) -> str:
        """Make a slow call only in the first of the branches that need it."""
        if (e, "once") not in self.values:
            left = self.leave(self.depth_of(e) + 1)
            self.remember((e, "made"), self.slot(BOOL))
            self.remember((e, "once"), self.slot(e.type))
            self.line(f"store i1 false, ptr {self.values[e, 'made']}")
            self.stretches += left
        made, slot = self.values[e, "made"], self.values[e, "once"]
        with self.stretch() as first:
            self.line(f"store {e.type} {self.let(call)}, ptr {slot}", f"store i1 true, ptr {made}")
        self.branch(self.let(f"load i1, ptr {made}"), [], first)
        return self.let(f"load {e.type}, ptr {slot}")

    def is_worth_a_branch(self, arm: Expr) -> bool:
        """What a branch computes is lost to later code, so a large arm would be written often."""
        if not arm.costly or arm in self.values:
            return False
        parts = (x for x in walk([arm], lambda x: x not in self.values) if x.args)
        new = [x for x in islice(parts, _LONG_ARM) if x not in self.values]
        calls = [x.value for x in new if x.op == "call"]
        slow = not all(map(suits_lanes, calls))
        return self.pure or (bool(calls) and len(new) <= (_LONG_ARM // 2 if slow else _SHORT_ARM))

    def choose(self, e: Expr) -> str:
        """Compute only the arm that is chosen."""
        test, slot, arms = self.value(e.args[0]), self.slot(e.type), []
        for arm in e.args[1:]:
            with self.stretch() as lines:
                self.line(f"store {self.typed(arm)}, ptr {slot}")
            arms.append(lines)
        self.branch(test, arms[0], arms[1])
        return self.let(f"load {e.type}, ptr {slot}")

    def call(self, callee: Callee, result: str, args: list[str]) -> str:
        """The instruction that calls a function in another object file."""
        symbol = callee.c_name or callee.symbol
        self.module.imports[symbol] = callee
        if not (callee.pure or callee.find_address):
            args = ["ptr %workspace", *args]
        traits = "nobuiltin nounwind" + (" willreturn memory(none)" if callee.pure else "")
        types = [arg.split()[0] for arg in args]
        name = self.module.declare(symbol, result, types, traits)
        return f"call {result} {name}({', '.join(args)})"

    # Memory

    def step(self, pointer: str, cells: str) -> str:
        return (
            pointer if cells == "0" else self.let(f"getelementptr i64, ptr {pointer}, i64 {cells}")
        )

    def start(self, buffer: Expr) -> str:
        if buffer in self.movable:
            return self.let(f"load ptr, ptr {self.movable[buffer][0]}")
        return self.value(buffer)

    def bound(self, buffer: Expr, index: Expr) -> str | None:
        """The size to clamp an index to, unless it is known to be in range."""
        if buffer in self.movable:
            return self.let(f"load i64, ptr {self.movable[buffer][1]}")
        size = buffer.size if isinstance(buffer, Buffer) else None
        return None if size is None or below(index, size) is TRUE else self.value(size)

    def address(self, buffer: Expr, index: Expr) -> str:
        cells, bound = self.value(index), self.bound(buffer, index)
        if bound:
            cells = self.intrinsic("umin.i64", INT, (INT, cells), (INT, bound))
        return self.step(self.start(buffer), cells)

    # The workspace

    def field(self, name: str) -> str:
        return self.step("%workspace", str(Workspace._offsets[name]))

    def get(self, name: str, type: str = INT) -> str:
        load = "load volatile" if name == "stop" else "load"  # another thread sets that flag
        return self.let(f"{load} {type}, ptr {self.field(name)}")

    def put(self, name: str, value: object, type: str = INT) -> None:
        self.line(f"store {type} {value}, ptr {self.field(name)}")

    def report(self, check: Check, values: list[str]) -> None:
        assert len(values) <= MAX_VALUES
        self.put("message", self.module.string(encode(check)), POINTER)
        cells = self.get("values", POINTER) if values else ""
        for position, (e, value) in enumerate(zip(check.values, values, strict=True)):
            word = (
                f"i64 {self.let(f'zext i1 {value} to i64')}"
                if e.type == BOOL
                else f"{e.type} {value}"
            )
            self.line(f"store {word}, ptr {self.step(cells, str(position))}")

    def fail(self, check: Check, values: list[str]) -> None:
        self.report(check, values)
        self.jump(f"failed.{status_of(check)}")
