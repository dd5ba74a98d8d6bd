"""LLVM text for a loop whose passes run side by side in vector registers.

The loop is written once, under a mask that switches off the lanes past its end. LLVM's own
vectoriser would add a scalar copy for the remainder, which is most of a short loop, and would
refuse checks and scatters.
"""

from instan.backend.operations import operate, splat, spread, suffix
from instan.backend.primitives import inlines_in_lanes, suits_lanes
from instan.backend.scalar import Scalars
from instan.backend.text import constant
from instan.ir.algebra import convert, sub
from instan.ir.expr import BOOL, FLOAT, INT, POINTER, TINY, Expr, Symbol, walk
from instan.ir.reader import inlined
from instan.ir.statements import (
    PRINT,
    Alloc,
    Block,
    Check,
    For,
    If,
    Read,
    Store,
    defined_in,
    nested,
)


def can_widen(loop: For) -> bool:
    """Whether this module can write the loop, given that its passes are independent."""
    statements = list(nested(loop.body))
    inside = defined_in(statements) | {loop.index}
    read = {s.buffer for s in statements if isinstance(s, Read)}
    for s in statements:
        if isinstance(s, Alloc):
            size = s.buffer.size
            fits = (
                not s.lasting and size is not None and size.op == "const" and size.value <= TINY**2
            )
        elif isinstance(s, Read | Store) and s.buffer in inside:
            fits = s.index.op == "const" and 0 <= s.index.value < s.buffer.size.value  # type: ignore[attr-defined]
        elif isinstance(s, Read):
            fits = s.result.type != POINTER and s.buffer.free.isdisjoint(inside)
        elif isinstance(s, Store):
            one_cell = s.index.free.isdisjoint(inside)
            fits = s.buffer.free.isdisjoint(inside) and s.value.type != POINTER
            fits &= not one_cell or (s.adds and not _is_read(s, statements, read))
        else:
            fits = isinstance(s, If) or (isinstance(s, Check) and s.effect != PRINT)
        if not fits:
            return False
    for e in walk([e for s in statements for e in s.operands], lambda e: e.free & inside):
        if e.op == "load" and e.args[0] in inside:
            return False
        if e.op == "call" and e.free & inside and not suits_lanes(e.value):
            return False
    return not loop.flags


def _is_read(store: Store, statements: list, read: set[Expr]) -> bool:
    return store.buffer in read and any(
        isinstance(s, Read) and (s.buffer, s.index) == (store.buffer, store.index)
        for s in statements
    )


class Lanes:
    def __init__(self, text: Scalars, loop: For) -> None:
        self.text, self.loop, self.width = text, loop, text.module.width
        self.varying: set[Symbol] = {loop.index}
        self.private: dict[tuple[Expr, int], str] = {}  # each lane's own cells
        self.sums: dict[tuple[Expr, Expr, str], str] = {}
        self.test = self.type(BOOL)
        self.everywhere = splat(BOOL, "true", self.width)

    def write(self) -> None:
        text, count, ints = self.text, self.text.value(self.loop.count), self.type(INT)
        with text.stretch() as entered:
            counter, head, end = text.slot(INT), text.label(), text.label()
            numbers = text.slot(ints)
            text.line(f"store i64 0, ptr {counter}")
            text.line(
                f"store {ints} <{', '.join(f'i64 {k}' for k in range(self.width))}>, ptr {numbers}"
            )
            with text.stretch(loops=True) as body:
                self.first = text.let(f"load i64, ptr {counter}")
                index = text.let(f"load {ints}, ptr {numbers}")
                text.define(self.loop.index, index)
                self.active = self.everywhere
                if not _is_multiple(self.loop.count, self.width):
                    self.active = text.let(
                        f"icmp slt {ints} {index}, {self.value(self.loop.count)}"
                    )
                self.block(self.loop.body, self.active)
                later = text.let(f"add {ints} {index}, {splat(INT, str(self.width), self.width)}")
                following = text.let(f"add nsw i64 {self.first}, {self.width}")
                text.line(
                    f"store {ints} {later}, ptr {numbers}", f"store i64 {following}, ptr {counter}"
                )
                more = text.let(f"icmp slt i64 {following}, {count}")
            for (_, _, type), slot in self.sums.items():
                text.line(f"store {self.type(type)} zeroinitializer, ptr {slot}")
            text.line(f"br label %{head}", f"{head}:", *body)
            text.line(f"br i1 {more}, label %{head}, label %{end}", f"{end}:")
            for (buffer, cell, type), slot in self.sums.items():
                total = self.reduce(type, text.let(f"load {self.type(type)}, ptr {slot}"))
                self.add_to(text.address(buffer, cell), type, total)
        text.branch(text.let(f"icmp sgt i64 {count}, 0"), entered, [])

    def type(self, type: str) -> str:
        return spread(type, self.width)

    def varies(self, e: Expr) -> bool:
        return not e.free.isdisjoint(self.varying)

    # Expressions

    def value(self, e: Expr) -> str:
        text = self.text
        if e.op == "const":
            return splat(e.type, constant(e), self.width)
        if self.varies(e):
            return text.values.get(e) or text.remember(e, self.compute(e))
        if (e, "wide") not in text.values:
            left = text.hoist(e)
            text.remember((e, "wide"), self.broadcast(e.type, text.value(e)))
            text.stretches += left
        return text.values[e, "wide"]

    def broadcast(self, type: str, scalar: str) -> str:
        wide, let = self.type(type), self.text.let
        one = let(f"insertelement {wide} poison, {type} {scalar}, i32 0")
        return let(f"shufflevector {wide} {one}, {wide} poison, {self.type('i32')} zeroinitializer")

    def compute(self, e: Expr) -> str:
        if e.op == "load":
            return self.load(e.args[0], e.args[1], e.type, self.active)
        if e.op == "call" and inlines_in_lanes(e.value):
            return self.value(convert(inlined(e.value.function, e.args), e.type))
        args = [self.value(arg) for arg in e.args]
        if e.op != "call":
            return operate(self.text, e, args, self.width)
        result = "poison"
        for k in range(self.width):
            scalars = [
                f"{a.type} {self.lane(a.type, v, k)}" for a, v in zip(e.args, args, strict=True)
            ]
            one = self.text.let(self.text.call(e.value, e.type, scalars))
            result = self.text.let(
                f"insertelement {self.type(e.type)} {result}, {e.type} {one}, i32 {k}"
            )
        return result

    def lane(self, type: str, vector: str, number: object) -> str:
        return self.text.let(f"extractelement {self.type(type)} {vector}, i32 {number}")

    def both(self, a: str, b: str) -> str:
        return b if a == self.everywhere else self.text.let(f"and {self.test} {a}, {b}")

    def blend(self, mask: str, type: str, on: str, off: str) -> str:
        wide = self.type(type)
        return self.text.let(f"select {self.test} {mask}, {wide} {on}, {wide} {off}")

    def bits(self, mask: str) -> str:
        return self.text.let(f"bitcast {self.test} {mask} to i{self.width}")

    def all(self, mask: str) -> str:
        return self.text.let(f"icmp eq i{self.width} {self.bits(mask)}, -1")

    def plus(self, type: str, a: str, b: str, wide: bool = True) -> str:
        op = "fadd" if type == FLOAT else "add"
        return self.text.let(f"{op} {self.type(type) if wide else type} {a}, {b}")

    def reduce(self, type: str, vector: str) -> str:
        """The sum of the lanes, by halves: the order is fixed, so results repeat."""
        wide, half = self.type(type), self.width
        while half := half // 2:
            order = ", ".join(f"i32 {k ^ half}" for k in range(self.width))
            mask = f"{self.type('i32')} <{order}>"
            other = self.text.let(f"shufflevector {wide} {vector}, {wide} poison, {mask}")
            vector = self.plus(type, vector, other)
        return self.lane(type, vector, 0)

    # Statements

    def block(self, block: Block, mask: str) -> None:
        for s in block:
            match s:
                case Alloc():
                    self.varying.add(s.buffer)
                case Read():
                    self.read(s, mask)
                case Store():
                    self.store(s, mask)
                case If():
                    test = self.value(s.test)
                    self.block(s.then, self.both(mask, test))
                    self.block(s.otherwise, self.both(mask, self.flip(test)))
                case Check():
                    self.check(s, mask)
            if isinstance(s, Alloc):
                for cell in range(s.buffer.size.value):  # type: ignore[union-attr]
                    slot = self.private[s.buffer, cell] = self.text.slot(self.type(INT))
                    self.text.line(f"store {self.type(INT)} zeroinitializer, ptr {slot}")

    def flip(self, mask: str) -> str:
        return self.text.let(f"xor {self.test} {mask}, {self.everywhere}")

    def check(self, s: Check, mask: str) -> None:
        text, word = self.text, f"i{self.width}"
        failed = self.bits(self.both(mask, self.flip(self.value(s.ok))))
        with text.stretch() as failure:
            first = text.intrinsic(f"cttz.{word}", word, (word, failed), (BOOL, "false"))
            number = text.let(f"zext {word} {first} to i32")
            text.fail(s, [self.lane(e.type, self.value(e), number) for e in s.values])
        text.branch(text.let(f"icmp ne {word} {failed}, 0"), failure, [], rare=True)

    def read(self, s: Read, mask: str) -> None:
        text, type = self.text, s.result.type
        if self.varies(s.buffer):
            value = text.let(f"load {self.type(type)}, ptr {self.private[s.buffer, s.index.value]}")
        elif not self.varies(s.index) and (mask == self.active or _is_field(s)):
            # No pass writes what another reads, so this cell is read once, before the loop.
            loop = text.stretches.pop()
            text.define(s.result, text.let(f"load {type}, ptr {text.address(s.buffer, s.index)}"))
            text.stretches.append(loop)
            return
        else:
            value = self.load(s.buffer, s.index, type, mask)
        self.varying.add(s.result)
        text.define(s.result, value)

    def store(self, s: Store, mask: str) -> None:
        text, type, value = self.text, s.value.type, self.value(s.value)
        wide = self.type(type)
        if self.varies(s.buffer) or not self.varies(s.index):
            if self.varies(s.buffer):
                slot = self.private[s.buffer, s.index.value]
            else:
                key = s.buffer, s.index, type
                slot = self.sums[key] = self.sums.get(key) or text.slot(wide)
            old = text.let(f"load {wide}, ptr {slot}")
            new = self.plus(type, old, value) if s.adds else value
            text.line(f"store {wide} {self.blend(mask, type, new, old)}, ptr {slot}")
        elif not self.varies(sub(s.index, self.loop.index)):
            address, mask = self.run_of_cells(s.buffer, s.index, mask)
            if s.adds:
                value = self.plus(type, self.load_run(address, type, mask), value)
            self.store_run(address, type, value, mask)
        elif s.adds:
            self.scatter_add(s, value, mask)
        else:
            addresses = self.addresses(s.buffer, s.index)
            name = f"masked.scatter.{suffix(type, self.width)}.{suffix(POINTER, self.width)}"
            target = self.type(POINTER), addresses
            text.intrinsic(name, "void", (wide, value), target, ("i32", "8"), (self.test, mask))

    # Memory

    def load(self, buffer: Expr, index: Expr, type: str, mask: str) -> str:
        if not self.varies(sub(index, self.loop.index)):
            address, mask = self.run_of_cells(buffer, index, mask)
            return self.load_run(address, type, mask)
        wide = self.type(type)
        name = f"masked.gather.{suffix(type, self.width)}.{suffix(POINTER, self.width)}"
        source = self.type(POINTER), self.addresses(buffer, index)
        rest = ("i32", "8"), (self.test, mask), (wide, "zeroinitializer")
        return self.text.intrinsic(name, wide, source, *rest)

    def run_of_cells(self, buffer: Expr, index: Expr, mask: str) -> tuple[str, str]:
        """Where adjacent cells start, and which of them are in the buffer."""
        text = self.text
        if bound := text.bound(buffer, index):
            limit = self.broadcast(INT, bound)
            mask = self.both(
                mask, text.let(f"icmp ult {self.type(INT)} {self.value(index)}, {limit}")
            )
        start = text.step(text.start(buffer), text.value(sub(index, self.loop.index)))
        return text.step(start, self.first), mask

    def clamped(self, buffer: Expr, index: Expr) -> str:
        ints, cells = self.type(INT), self.value(index)
        if bound := self.text.bound(buffer, index):
            name, limit = f"umin.{suffix(INT, self.width)}", self.broadcast(INT, bound)
            return self.text.intrinsic(name, ints, (ints, cells), (ints, limit))
        return cells

    def addresses(self, buffer: Expr, index: Expr) -> str:
        cells, start = self.clamped(buffer, index), self.text.start(buffer)
        return self.text.let(f"getelementptr i64, ptr {start}, {self.type(INT)} {cells}")

    def load_run(self, address: str, type: str, mask: str) -> str:
        text, wide = self.text, self.type(type)
        slot = text.slot(wide)
        with text.stretch() as whole:
            text.line(
                f"store {wide} {text.let(f'load {wide}, ptr {address}, align 8')}, ptr {slot}"
            )
        with text.stretch() as partly:
            args = (POINTER, address), ("i32", "8"), (self.test, mask), (wide, "zeroinitializer")
            value = text.intrinsic(f"masked.load.{suffix(type, self.width)}.p0", wide, *args)
            text.line(f"store {wide} {value}, ptr {slot}")
        self.either(mask, whole, partly)
        return text.let(f"load {wide}, ptr {slot}")

    def store_run(self, address: str, type: str, value: str, mask: str) -> None:
        text, wide = self.text, self.type(type)
        with text.stretch() as partly:
            args = (wide, value), (POINTER, address), ("i32", "8"), (self.test, mask)
            text.intrinsic(f"masked.store.{suffix(type, self.width)}.p0", "void", *args)
        self.either(mask, [f"store {wide} {value}, ptr {address}, align 8"], partly)

    def either(self, mask: str, whole: list[str], partly: list[str]) -> None:
        """Where masked access is slow, it is kept for the passes that need it."""
        if mask == self.everywhere:
            self.text.line(*whole)
        elif self.text.module.masks:
            self.text.line(*partly)
        else:
            self.text.branch(self.all(mask), whole, partly)

    def add_to(self, address: str, type: str, value: str) -> None:
        old = self.text.let(f"load {type}, ptr {address}")
        self.text.line(f"store {type} {self.plus(type, old, value, wide=False)}, ptr {address}")

    def scatter_add(self, s: Store, value: str, mask: str) -> None:
        """Add lane by lane, as cells may repeat. Rows sorted by group mostly share one cell."""
        text, type, ints = self.text, s.value.type, self.type(INT)
        cells, start = self.clamped(s.buffer, s.index), text.start(s.buffer)
        # Lanes that are switched off add zero to the first cell.
        cells = self.blend(mask, INT, cells, "zeroinitializer")
        value = self.blend(mask, type, value, "zeroinitializer")
        first = self.lane(INT, cells, 0)
        same = self.all(text.let(f"icmp eq {ints} {cells}, {self.broadcast(INT, first)}"))
        with text.stretch() as once:
            self.add_to(text.step(start, first), type, self.reduce(type, value))
        with text.stretch() as apart:
            for k in range(self.width):
                self.add_to(
                    text.step(start, self.lane(INT, cells, k)), type, self.lane(type, value, k)
                )
        text.branch(same, once, apart)


def _is_field(s: Read) -> bool:
    """Reading it is safe even where the program would not."""
    return s.index.op == "const" and s.buffer.op != "offset"


def _is_multiple(count: Expr, width: int) -> bool:
    factor = count.args[1] if count.op == "mul" else count
    return factor.op == "const" and factor.value % width == 0
