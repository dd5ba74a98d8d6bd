"""LLVM text that makes buffers: on the stack if they are small, and else in the arena."""

from instan.compiler.backend.operations import spread
from instan.compiler.backend.scalar import Scalars
from instan.compiler.backend.workspace import ALIGNMENT, MAX_CELLS, Workspace
from instan.compiler.ir.blocks import Blocks
from instan.compiler.ir.expr import BOOL, FALSE, FLOAT, INT, POINTER, ZERO, Expr, Symbol
from instan.compiler.ir.statements import FATAL, Alloc, Block, Check, Resize, Statement, nested

# A buffer of at most this many cells lives on the stack.
_STACK_CELLS, _CLEARED_BY_CELL = 64, 16
_LINE = ALIGNMENT // 8
_NO_MEMORY = f"there is not enough memory for an array of {{}} numbers (the limit is {MAX_CELLS})"


def _at(name: str) -> str:
    return f"getelementptr i64, ptr %workspace, i64 {Workspace._offsets[name]}"


# Takes cells from the arena, with one to spare. Returns null if there is no room.
_ALLOCATE = f"""
define internal ptr @allocate(ptr %workspace, i64 %cells) noinline nounwind {{
  %sane = icmp ult i64 %cells, {MAX_CELLS}
  %exact = shl i64 %cells, 3
  %padded = add i64 %exact, {ALIGNMENT}
  %bytes = and i64 %padded, -{ALIGNMENT}
  %top.at = {_at("top")}
  %limit.at = {_at("limit")}
  br i1 %sane, label %try, label %refuse
try:
  %grown = phi i1 [false, %0], [true, %grow]
  %top = load ptr, ptr %top.at
  %limit = load ptr, ptr %limit.at
  %end = getelementptr i8, ptr %top, i64 %bytes
  %fits = icmp ule ptr %end, %limit
  br i1 %fits, label %take, label %full
take:
  store ptr %end, ptr %top.at
  ret ptr %top
full:
  br i1 %grown, label %refuse, label %grow
grow:
  %grow.at = {_at("grow")}
  %callback = load ptr, ptr %grow.at
  call void %callback(i64 %bytes)
  br label %try
refuse:
  ret ptr null
}}"""


def _on_stack(s: Alloc) -> bool:
    size = s.buffer.size
    is_small = size is not None and size.op == "const" and 0 <= size.value <= _STACK_CELLS
    return is_small and not s.lasting and not isinstance(s.buffer, Blocks)


class Arena(Scalars):
    def halt_if(self, test: str, at: Statement, message: str, *values: Expr) -> None:
        check = Check(FALSE, message, values, FATAL)
        check.line = at.line
        with self.stretch() as failure:
            self.fail(check, [self.value(e) for e in values])
        self.branch(test, failure, [], rare=True)

    def mark(self, block: Block) -> str | None:
        """The top of the arena, if the block takes anything from it."""
        takes = (
            isinstance(s, Resize) or (isinstance(s, Alloc) and not _on_stack(s))
            for s in nested(block)
        )
        return self.get("top", POINTER) if any(takes) else None

    def release(self, mark: str | None) -> None:
        if mark:
            # If the arena has moved to a new chunk since, all of that chunk is free.
            base, limit = self.get("base", POINTER), self.get("limit", POINTER)
            above, under = (
                self.let(f"icmp uge ptr {mark}, {base}"),
                self.let(f"icmp ule ptr {mark}, {limit}"),
            )
            same = self.let(f"and i1 {above}, {under}")
            self.put("top", self.let(f"select i1 {same}, ptr {mark}, ptr {base}"), POINTER)

    def reserve(self, s: Alloc, cells: str, lanes: int = 1) -> str:
        """The start of a new array, or of one for each lane with their cells interleaved."""
        size = s.buffer.size
        assert size is not None
        if not _on_stack(s):
            return self.allocate(s, cells, lanes, s.zeroed)
        start = self.slot(f"[{size.value + 1} x {spread(INT, lanes)}]")
        if (s.zeroed or lanes > 1) and size.value <= _CLEARED_BY_CELL:
            # LLVM keeps cells in memory if they are cleared with a call.
            for cell in range(size.value):
                address = self.step(start, str(cell * lanes))
                self.line(f"store {spread(FLOAT, lanes)} zeroinitializer, ptr {address}")
        elif s.zeroed:
            self.clear(start, str(size.value * lanes))
        return start

    def allocate(self, at: Statement, cells: str, lanes: int, zeroed: bool) -> str:
        self.module.declarations["allocate"] = _ALLOCATE
        shown = Symbol("size", INT)
        self.define(shown, cells)
        if lanes > 1:
            cells = self.intrinsic("umin.i64", INT, (INT, cells), (INT, str(MAX_CELLS)))
            cells = self.let(f"mul i64 {cells}, {lanes}")
        slot = self.slot(POINTER)
        with self.stretch() as slow:
            start = self.let(f"call ptr @allocate(ptr %workspace, i64 {cells})")
            self.halt_if(self.let(f"icmp eq ptr {start}, null"), at, _NO_MEMORY, shown)
            if zeroed:
                self.clear(start, cells)
            self.line(f"store ptr {start}, ptr {slot}")
        if not any(stretch.loops for stretch in self.stretches):
            self.line(*slow)
        else:
            # In a loop, most arrays take just one line of the cache for each lane.
            top = self.get("top", POINTER)
            end = self.step(top, str(_LINE * lanes))
            short = self.let(f"icmp ult i64 {cells}, {_LINE * lanes}")
            room = self.let(f"icmp ule ptr {end}, {self.get('limit', POINTER)}")
            with self.stretch() as quick:
                self.put("top", end, POINTER)
                if zeroed:
                    self.line(
                        f"store <{_LINE * lanes} x double> zeroinitializer, ptr {top}, align 8"
                    )
                self.line(f"store ptr {top}, ptr {slot}")
            self.branch(self.let(f"and i1 {short}, {room}"), quick, slow)
        return self.let(f"load ptr, ptr {slot}")

    def clear(self, start: str, cells: str) -> None:
        length = INT, self.let(f"shl i64 {cells}, 3")
        self.intrinsic(
            "memset.p0.i64", "void", (POINTER, start), ("i8", "0"), length, (BOOL, "false")
        )

    def Alloc(self, s: Alloc) -> None:
        size = s.buffer.size
        if size is None:
            start, self.movable[s.buffer] = self.slot(INT), (self.slot(POINTER), self.slot(INT))
            self.move(s.buffer, start, ZERO)
        else:
            start = self.reserve(s, self.value(size))
        self.define(s.buffer, start)

    def move(self, buffer: Expr, start: str, size: Expr) -> None:
        start_slot, size_slot = self.movable[buffer]
        self.line(
            f"store ptr {start}, ptr {start_slot}", f"store {self.typed(size)}, ptr {size_slot}"
        )

    def Resize(self, s: Resize) -> None:
        held = self.let(f"load i64, ptr {self.movable[s.buffer][1]}")
        differs = self.let(f"icmp ne {self.typed(s.size)}, {held}")
        with self.stretch() as fresh:
            start = self.allocate(s, self.value(s.size), 1, zeroed=True)
            self.move(s.buffer, start, s.size)
        self.branch(differs, fresh, [])
