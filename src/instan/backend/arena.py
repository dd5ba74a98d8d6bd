"""LLVM text that makes buffers: on the stack if they are small, and else in the arena."""

from instan.backend.scalar import Scalars
from instan.backend.workspace import (
    ALIGNMENT,
    MAX_CELLS,
    Workspace,
)
from instan.ir.expr import BOOL, FALSE, INT, POINTER, ZERO, Expr
from instan.ir.statements import (
    FATAL,
    Alloc,
    Block,
    Check,
    Resize,
    Statement,
    nested,
)

# A buffer of at most this many cells lives on the stack.
_STACK_CELLS = 64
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
    return (
        not s.lasting
        and size is not None
        and size.op == "const"
        and 0 <= size.value <= _STACK_CELLS
    )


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

    def allocate(self, at: Statement, size: Expr) -> str:
        self.module.declarations["allocate"] = _ALLOCATE
        cells, slot = self.value(size), self.slot(POINTER)
        with self.stretch() as slow:
            start = self.let(f"call ptr @allocate(ptr %workspace, i64 {cells})")
            self.halt_if(self.let(f"icmp eq ptr {start}, null"), at, _NO_MEMORY, size)
            self.line(f"store ptr {start}, ptr {slot}")
        if not any(stretch.loops for stretch in self.stretches):
            self.line(*slow)
        else:
            # In a loop, most arrays take just one line of the cache.
            top = self.get("top", POINTER)
            short = self.let(f"icmp ult i64 {cells}, {_LINE}")
            room = self.let(f"icmp ult ptr {top}, {self.get('limit', POINTER)}")
            with self.stretch() as quick:
                self.put("top", self.step(top, str(_LINE)), POINTER)
                self.line(f"store ptr {top}, ptr {slot}")
            self.branch(self.let(f"and i1 {short}, {room}"), quick, slow)
        return self.let(f"load ptr, ptr {slot}")

    def clear(self, start: str, size: Expr) -> None:
        if size.op == "const" and size.value <= _STACK_CELLS // 4:
            # LLVM keeps cells in memory if they are cleared with a call.
            for cell in range(size.value):
                self.line(f"store double 0.0, ptr {self.step(start, str(cell))}")
            return
        short = self.let(f"icmp ult {self.typed(size)}, {_LINE}")
        length = self.let(f"shl {self.typed(size)}, 3")
        with self.stretch() as call:
            args = (POINTER, start), ("i8", "0"), (INT, length), (BOOL, "false")
            self.intrinsic("memset.p0.i64", "void", *args)
        self.branch(
            short, [f"store <{_LINE} x double> zeroinitializer, ptr {start}, align 8"], call
        )

    def Alloc(self, s: Alloc) -> None:
        size = s.buffer.size
        if size is None:
            start, self.movable[s.buffer] = self.slot(INT), (self.slot(POINTER), self.slot(INT))
            self.move(s.buffer, start, ZERO)
        else:
            start = (
                self.slot(f"[{size.value + 1} x i64]") if _on_stack(s) else self.allocate(s, size)
            )
            if s.zeroed:
                self.clear(start, size)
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
            start = self.allocate(s, s.size)
            self.clear(start, s.size)
            self.move(s.buffer, start, s.size)
        self.branch(differs, fresh, [])
