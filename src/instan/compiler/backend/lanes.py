"""LLVM text for a loop whose passes run side by side in vector registers.

The loop is written once, under a mask that switches off the lanes past its end. LLVM's own
vectoriser would add a scalar copy for the remainder, which is most of a short loop, and would
refuse checks and scatters.

The lanes go through an inner loop together, as often as the longest needs, and each has its own
copy of an array that the body makes.
"""

from instan.compiler.backend.loops import Loops
from instan.compiler.backend.operations import operate, splat
from instan.compiler.backend.primitives import inlines_in_lanes, suits_lanes
from instan.compiler.backend.text import constant
from instan.compiler.backend.vectors import Vectors
from instan.compiler.ir.algebra import below, convert, stride, sub, substitute
from instan.compiler.ir.blocks import is_run_of_blocks
from instan.compiler.ir.expr import BOOL, INT, TRUE, ZERO, Buffer, Expr, Symbol, walk
from instan.compiler.ir.reader import inlined
from instan.compiler.ir.statements import (
    Alloc,
    Block,
    Check,
    For,
    If,
    Read,
    Store,
    fits_lanes,
    has_loop,
    made_within,
    nested,
)


def can_widen(loop: For) -> bool:
    """Whether this module can write the loop, given that its passes are independent."""
    statements = list(nested(loop.body))
    inside = made_within([loop])
    read = {(s.buffer, s.index) for s in statements if isinstance(s, Read)}
    for s in statements:
        one_cell = isinstance(s, Store) and (s.buffer.free | s.index.free).isdisjoint(inside)
        if isinstance(s, Store) and one_cell and (not s.adds or (s.buffer, s.index) in read):
            return False
    parts = walk([e for s in statements for e in s.operands], lambda e: e.free & inside)
    calls = {e.value for e in parts if e.op == "call" and e.free & inside}
    return fits_lanes(loop) and all(map(suits_lanes, calls))


class Lanes(Vectors):
    def __init__(self, text: Loops, loop: For) -> None:
        super().__init__(text)
        self.loop, self.first = loop, Symbol("first", INT)  # the index in the first lane
        self.varying: set[Symbol] = {loop.index}
        self.stepping: set[Symbol] = set()  # the same in every lane, but not throughout the loop
        self.rooms: dict[Expr, str] = {}  # how many cells each lane has of its own arrays
        self.sums: dict[tuple[Expr, Expr, str], str] = {}

    def write(self) -> None:
        text, loop, ints = self.text, self.loop, self.ints
        start, stop = loop.span or (ZERO, loop.count)
        count = text.value(stop)
        with text.stretch() as entered:
            counter, numbers = text.slot(INT), text.slot(ints)
            head, end, self.depth = text.label(), text.label(), len(text.stretches)
            starts = self.lane_numbers
            if loop.span:
                starts = self.plus(INT, starts, self.value(start))
            text.line(f"store {text.typed(start)}, ptr {counter}")
            text.line(f"store {ints} {starts}, ptr {numbers}")
            with text.stretch(loops=True) as body:
                first, index = (
                    text.let(f"load {type}, ptr {slot}")
                    for type, slot in ((INT, counter), (ints, numbers))
                )
                text.define(self.first, first)
                text.define(loop.index, index)
                self.active = self.everywhere
                if not _is_multiple(loop.count, self.width):
                    self.active = self.compare("slt", index, self.value(loop.count))
                if text.polls and has_loop(loop.body):
                    text.poll(loop)
                mark = text.mark(loop.body)
                self.block(loop.body, self.active)
                text.release(mark)
                later = text.let(f"add {ints} {index}, {splat(INT, str(self.width), self.width)}")
                following = text.let(f"add nsw i64 {first}, {self.width}")
                text.line(f"store {ints} {later}, ptr {numbers}")
                text.line(f"store i64 {following}, ptr {counter}")
                more = text.let(f"icmp slt i64 {following}, {count}")
            for (_, _, type), slot in self.sums.items():
                text.line(f"store {self.type(type)} zeroinitializer, ptr {slot}")
            text.line(f"br label %{head}", f"{head}:", *body)
            text.line(f"br i1 {more}, label %{head}, label %{end}", f"{end}:")
            for (buffer, cell, type), slot in self.sums.items():
                self.add_lanes_to(text.address(buffer, cell), type, self.load_whole(slot, type))
        text.branch(text.let(f"icmp sgt i64 {count}, {text.value(start)}"), entered, [])

    def varies(self, e: Expr) -> bool:
        return not e.free.isdisjoint(self.varying)

    # Expressions

    def value(self, e: Expr) -> str:
        text = self.text
        if e.op == "const":
            return splat(e.type, constant(e), self.width)
        key = e if self.varies(e) else (e, "wide")
        if key not in text.values:
            left = text.hoist(e)
            wide = self.compute(e) if self.varies(e) else self.broadcast(e.type, text.value(e))
            text.remember(key, wide)
            text.stretches += left
        return text.values[key]

    def compute(self, e: Expr) -> str:
        if e.op == "load":
            return self.load(e.args[0], e.args[1], e.type, self.active)
        if e.op == "call" and inlines_in_lanes(e.value):
            return self.value(convert(inlined(e.value.function, e.args), e.type))
        if e.op == "select" and e.args[1].op == "call" and not inlines_in_lanes(e.args[1].value):
            return self.seldom(*e.args)
        args = [(arg.type, self.value(arg)) for arg in e.args]
        if e.op != "call":
            return operate(self.text, e, [vector for _, vector in args], self.width)
        results = []
        for k in range(self.width):
            scalars = [f"{type} {self.lane(type, vector, k)}" for type, vector in args]
            results.append(self.text.let(self.text.call(e.value, e.type, scalars)))
        return self.assemble(e.type, results)

    def seldom(self, test: Expr, call: Expr, usual: Expr) -> str:
        """A choice whose call, which goes lane by lane, is made only if some lane needs it."""
        text, type, slot = self.text, call.type, self.text.slot(self.type(call.type))
        needed, other = self.value(test), self.value(usual)
        text.line(f"store {self.type(type)} {other}, ptr {slot}")
        with text.stretch() as calls:
            self.update(slot, type, self.value(call), needed, adds=False)
        text.branch(self.any(needed), calls, [], rare=True)
        return self.load_whole(slot, type)

    def most(self, count: Expr, mask: str) -> str:
        """The largest count of any lane that is switched on. The others may hold anything."""
        if self.varies(count):
            return self.largest(self.value(count), mask)
        if mask == self.active or count.op == "const":
            return self.text.value(count)
        return self.text.let(f"select i1 {self.any(mask)}, {self.text.typed(count)}, i64 0")

    # Statements

    def block(self, block: Block, mask: str) -> None:
        for s in block:
            getattr(self, type(s).__name__)(s, mask)

    def Alloc(self, s: Alloc, mask: str) -> None:
        assert s.buffer.size is not None
        room = self.rooms[s.buffer] = self.most(s.buffer.size, mask)
        self.text.define(s.buffer, self.text.reserve(s, room, self.width))
        self.varying.add(s.buffer)

    def If(self, s: If, mask: str) -> None:
        test = self.value(s.test)
        self.block(s.then, self.both(mask, test))
        self.block(s.otherwise, self.both(mask, self.flip(test)))

    def For(self, s: For, mask: str) -> None:
        self.stepping.add(s.index)
        with self.text.passes(s, self.most(s.count, mask), polls=has_loop(s.body)):
            if self.varies(s.count):
                mask = self.both(
                    mask, self.compare("slt", self.value(s.index), self.value(s.count))
                )
            self.block(s.body, mask)

    def Check(self, s: Check, mask: str) -> None:
        text, word = self.text, f"i{self.width}"
        failed = self.both(mask, self.flip(self.value(s.ok)))
        with text.stretch() as failure:
            first = text.intrinsic(f"cttz.{word}", word, (word, self.bits(failed)), (BOOL, "false"))
            number = text.let(f"zext {word} {first} to i32")
            text.fail(s, [self.lane(e.type, self.value(e), number) for e in s.values])
        text.branch(self.any(failed), failure, [], rare=True)

    def Read(self, s: Read, mask: str) -> None:
        text, type = self.text, s.result.type
        safe = mask == self.active or _is_safe_anywhere(s)
        if self.varies(s.buffer) or self.varies(s.index) or not safe:
            self.varying.add(s.result)
            text.define(s.result, self.load(s.buffer, s.index, type, mask))
            return
        # No pass writes what another reads, so a cell that never moves is read before the loop.
        inside = []
        if s.index.free.isdisjoint(self.stepping):
            inside = text.leave(self.depth)
        else:
            self.stepping.add(s.result)
        text.define(s.result, text.let(f"load {type}, ptr {text.address(s.buffer, s.index)}"))
        text.stretches += inside

    def Store(self, s: Store, mask: str) -> None:
        text, type, value = self.text, s.value.type, self.value(s.value)
        if address := self.whole_vector(s.buffer, s.index):
            if s.buffer in self.rooms and mask == self.active:
                mask = self.everywhere  # nothing reads what a lane past the end holds
            self.update(address, type, value, mask, s.adds)
        elif not (self.varies(s.buffer) or self.varies(s.index)) and s.adds:
            if s.index.free.isdisjoint(self.stepping):
                key = s.buffer, s.index, type
                self.sums[key] = self.sums.get(key) or text.slot(self.type(type))
                self.update(self.sums[key], type, value, mask, adds=True)
            else:
                address = text.address(s.buffer, s.index)
                self.add_lanes_to(address, type, self.blend(mask, type, value))
        elif self.is_run(s.buffer, s.index):
            address, mask = self.run_of_cells(s.buffer, s.index, mask)
            self.store_run(address, type, value, mask, s.adds)
        else:
            add = self.add_to_picked if self.is_picked(s.buffer, s.index) else self.scatter_add
            scatter = add if s.adds else self.scatter
            scatter(*self.cells(s.buffer, s.index), type, value, mask)

    # Memory

    def load(self, buffer: Expr, index: Expr, type: str, mask: str) -> str:
        if address := self.whole_vector(buffer, index):
            return self.load_whole(address, type)
        if self.is_run(buffer, index):
            address, mask = self.run_of_cells(buffer, index, mask)
            return self.load_run(address, type, mask)
        gather = self.gather_picked if self.is_picked(buffer, index) else self.gather
        return gather(*self.cells(buffer, index), type, mask)

    def whole_vector(self, buffer: Expr, index: Expr) -> str | None:
        """The address of adjacent cells that exist for every lane, switched on or not."""
        text = self.text
        if buffer in self.rooms and not self.varies(index):
            cell = text.value(index)
            if not (isinstance(buffer, Buffer) and _is_within(index, buffer)):
                cell = text.intrinsic("umin.i64", INT, (INT, cell), (INT, self.rooms[buffer]))
            return text.let(f"getelementptr {self.ints}, ptr {text.values[buffer]}, i64 {cell}")
        if is_run_of_blocks(buffer, index, self.loop.index):
            return text.address(buffer, substitute(index, {self.loop.index: self.first}))
        return None

    def is_run(self, buffer: Expr, index: Expr) -> bool:
        return not (self.varies(buffer) or self.varies(sub(index, self.loop.index)))

    def is_picked(self, buffer: Expr, index: Expr) -> bool:
        return not self.varies(buffer) and stride(index, self.loop.index) is None

    def run_of_cells(self, buffer: Expr, index: Expr, mask: str) -> tuple[str, str]:
        """Where adjacent cells start, and which of them are in the buffer."""
        text = self.text
        if bound := text.bound(buffer, index):
            mask = self.both(
                mask, self.compare("ult", self.value(index), self.broadcast(INT, bound))
            )
        start = text.step(text.start(buffer), text.value(sub(index, self.loop.index)))
        return text.step(start, text.value(self.first)), mask

    def cells(self, buffer: Expr, index: Expr) -> tuple[str, str]:
        """The buffer's start, and each lane's cell in it."""
        text, cells = self.text, self.value(index)
        if buffer not in self.rooms:
            return text.start(buffer), self.clamp(cells, text.bound(buffer, index))
        cells, step = self.clamp(cells, self.rooms[buffer]), splat(INT, str(self.width), self.width)
        cells = self.plus(INT, text.let(f"mul {self.ints} {cells}, {step}"), self.lane_numbers)
        return text.values[buffer], cells


def _is_safe_anywhere(s: Read) -> bool:
    """Whether the cell exists even where the program would not read it: clamped, or a field."""
    if isinstance(s.buffer, Buffer) and s.buffer.size is not None:
        return True
    return s.index.op == "const" and s.buffer.op != "offset"


def _is_within(index: Expr, buffer: Buffer) -> bool:
    size = buffer.size
    return size is not None and size.op == "const" and below(index, size) is TRUE


def _is_multiple(count: Expr, width: int) -> bool:
    factor = count.args[1] if count.op == "mul" else count
    return factor.op == "const" and factor.value % width == 0
