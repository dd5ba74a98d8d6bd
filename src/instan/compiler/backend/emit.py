"""LLVM text for statements and whole functions.

A function that is not pure takes the workspace first. When a check fails, it records why, sets
`unwinding` and returns NaN or zero, and so does each caller in turn.
"""

from collections.abc import Sequence
from itertools import chain

from instan.compiler.backend.lanes import Lanes, can_widen
from instan.compiler.backend.loops import Loops
from instan.compiler.backend.parts import PARAMETERS, PART_LINES, Part, hand_over, in_short_blocks
from instan.compiler.backend.text import Module, constant
from instan.compiler.backend.workspace import HALTED, MAX_STACK, REJECTED
from instan.compiler.ir import statements, subset
from instan.compiler.ir.algebra import mul
from instan.compiler.ir.expr import BOOL, FLOAT, INT, POINTER, Expr, Index, lift
from instan.compiler.ir.statements import (
    PRINT,
    Block,
    Call,
    Check,
    For,
    Function,
    If,
    Read,
    Share,
    Store,
    has_loop,
)

# A ragged loop with fewer passes than this runs as scalar code.
_SHORT = 7


def module_text(module: Module, functions: Sequence[Function], pure: bool = False) -> str:
    bodies = [_Writer(module, function, pure).text() for function in functions]
    for function in functions:
        module.declarations.pop(function.name, None)
        module.imports.pop(function.name, None)
    width = 64 * module.width
    return "\n".join(
        [
            *module.declarations.values(),
            *bodies,
            f'attributes #0 = {{ nounwind "prefer-vector-width"="{width}" '
            f'"min-legal-vector-width"="{width}" }}',
            '!0 = !{!"branch_weights", i32 1, i32 2000}',
        ]
    )


class _Writer(Loops):
    def __init__(self, module: Module, function: Function, pure: bool) -> None:
        super().__init__(module)
        self.function, self.pure, self.polls = function, pure, function.polls

    def text(self) -> str:
        function = self.function
        parameters = [] if self.pure else ["ptr %workspace"]
        for position, symbol in enumerate(function.parameters):
            parameters.append(f"{symbol.type} %p{position}")
            self.define(symbol, f"%p{position}")
        mark = None if function.retains else self.mark(function.body)
        if function.stack:
            self.watch_stack()
        parts, types = self.parts()
        type = "void" if function.result is None else function.result.type
        returns = f"zeroext {type}" if type == BOOL else type
        result = "" if function.result is None else self.value(function.result)
        parts[-1].add(*self.taken())
        heads = [f'{returns} @"{function.name}"({", ".join(parameters)})']
        for number, part in enumerate(parts, 1):
            value = result
            if part is not parts[-1]:
                following = f'{returns} @"{function.name}#{number}"({PARAMETERS})'
                heads.append(f"internal {following}")
                value = result and "%rest"
                self.line(f"%rest = call {following}" if result else f"call {following}")
            self.leave_function(type, value, mark if part is parts[0] else None)
            part.add(*self.taken())
        if len(parts) > 1:
            hand_over(parts, types)
        is_long, text = parts[0].length > PART_LINES and not self.pure, []
        for head, part in zip(heads, parts, strict=True):
            lines = chain(*part.statements)
            text += [f"define {head} #0 {{", *part.slots]
            text += [*(in_short_blocks(lines) if is_long else lines), "}"]
        return "\n".join(text)

    def parts(self) -> tuple[list[Part], dict[str, str]]:
        """The function's body, and the types of the values that a part may take from earlier ones.

        Those are the values of expressions, and the slots of buffers that move.
        """
        parts = [Part()]
        types: dict[str, str] = {}
        parts[0].add(*self.taken())
        for statement in self.function.body:
            if parts[-1].length > PART_LINES and not self.pure:
                parts.append(Part())
                self.values = {e: name for e, name in self.values.items() if isinstance(e, Expr)}
                types |= {name: e.type for e, name in self.values.items()}
                types |= {slot: POINTER for pair in self.movable.values() for slot in pair}
            self.block([statement])
            parts[-1].add(*self.taken())
        return parts, types

    def taken(self) -> tuple[list[str], list[str]]:
        """The slots and the lines that have been written since the last call."""
        written = self.slots, self.stretches[0].lines
        self.slots, self.stretches[0].lines = [], []
        return written

    def leave_function(self, type: str, value: str, mark: str | None) -> None:
        self.release(mark)
        self.line(f"ret {type} {value}")
        if not self.pure:
            for status in (REJECTED, HALTED):
                self.line(f"failed.{status}:")
                self.put("status", status)
                self.put("unwinding", 1)
                self.line("br label %unwind")
            self.line("unwind:")
            self.release(mark)
            nothing = {"void": "", FLOAT: constant(lift(float("nan"))), BOOL: "false", INT: "0"}
            self.line(f"ret {type} {nothing[type]}")

    def watch_stack(self) -> None:
        here = self.let(f"ptrtoint ptr {self.intrinsic('stacksave.p0', POINTER)} to i64")
        if self.function.stack == "starts":
            self.put("stack", here)
            return
        first, used = self.function.body[-1], self.let(f"sub i64 {self.get('stack')}, {here}")
        name = self.function.name.partition(".")[0]
        message = f"the recursion of {name} goes too deep: make sure that it ends, or use a loop"
        self.halt_if(self.let(f"icmp ugt i64 {used}, {MAX_STACK}"), first, message)
        self.poll(first)

    def block(self, block: Block) -> None:
        for statement in block:
            getattr(self, type(statement).__name__)(statement)

    def Read(self, s: Read) -> None:
        self.define(
            s.result, self.let(f"load {s.result.type}, ptr {self.address(s.buffer, s.index)}")
        )

    def Store(self, s: Store) -> None:
        type, value, address = s.value.type, self.value(s.value), self.address(s.buffer, s.index)
        if s.adds:
            old = self.let(f"load {type}, ptr {address}")
            value = self.let(f"{'fadd' if type == FLOAT else 'add'} {type} {old}, {value}")
        self.line(f"store {type} {value}, ptr {address}")

    # Control

    def If(self, s: If) -> None:
        test, arms = self.value(s.test), []
        for block in s.blocks:
            with self.stretch() as lines:
                self.block(block)
            arms.append(lines)
        self.branch(test, arms[0], arms[1])

    def For(self, s: For) -> None:
        if not (s.lanes and can_widen(s)):
            self.loop(s)
        elif (
            has_loop(s.body)
            or all(self.depths[symbol] == 0 for symbol in s.count.free)
            or not self.function.stack
        ):
            Lanes(self, s).write()
        else:
            # Ragged loops are often so short that vectors only stall on the stores before them.
            short = self.let(f"icmp slt {self.typed(s.count)}, {_SHORT}")
            with self.stretch() as scalar:
                self.loop(s)
            with self.stretch() as wide:
                Lanes(self, s).write()
            self.branch(short, scalar, wide)

    def loop(self, s: "statements.For") -> None:
        with self.passes(s, self.value(s.count)):
            self.block(s.body)

    def Check(self, s: Check) -> None:
        assert not self.pure, f"the primitive {self.function.name} has a check"
        ok = self.value(s.ok)
        with self.stretch() as failure:
            values = [self.value(e) for e in s.values]
            if s.effect == PRINT:
                self.report(s, values)
                self.line(f"call void {self.get('show', POINTER)}()")
            else:
                self.fail(s, values)
        self.branch(self.let(f"xor i1 {ok}, true"), failure, [], rare=True)

    def Call(self, s: Call) -> None:
        type = "void" if s.result is None else s.result.type
        args = [self.typed(arg) for arg in s.args]
        if s.callee is None:
            self.put("status", 0)
            text = (
                f"call {type} {self.value(s.args[0])}({', '.join(['ptr %workspace', *args[1:]])})"
            )
        elif s.callee.function is subset.interrupted:
            text = f"icmp ne i64 {self.get('stop')}, 0"
        elif s.callee.function is subset.halted:
            text = f"icmp eq i64 {self.get('status')}, {HALTED}"
        else:
            text = self.call(s.callee, type, _c_arguments(s, args))
        if s.result is None:
            self.line(text)
        else:
            self.define(s.result, self.let(text))
        if s.callee is None:
            self.put("unwinding", 0)
        elif text.startswith("call") and not s.callee.find_address:
            self.pass_failure_on(s.line)

    def pass_failure_on(self, line: int) -> None:
        with self.stretch() as failure:
            if line:
                self.put("line", line)
            self.jump("unwind")
        self.branch(self.let(f"icmp ne i64 {self.get('unwinding')}, 0"), failure, [], rare=True)

    def Share(self, s: Share) -> None:
        """Offer the pieces to the thread's crew, if it has one, and else run them in turn."""
        code, crew, done = f'@"{s.function}"', self.get("share", POINTER), self.slot(INT)
        frames, count = self.value(s.frames), self.value(s.count)
        self.line(f"store i64 0, ptr {done}")
        with self.stretch() as offer:
            arguments = f"ptr {code}, ptr {frames}, i64 {count}, i64 {8 * s.width}, i64 {s.burns:d}"
            self.line(f"store i64 {self.let(f'call i64 {crew}({arguments})')}, ptr {done}")
            self.pass_failure_on(0)
        self.branch(self.let(f"icmp ne ptr {crew}, null"), offer, [])
        left = self.let(f"sub i64 {count}, {self.let(f'load i64, ptr {done}')}")
        index = Index(s.count)
        with self.passes(For(index, []), left, polls=False):
            frame = self.step(frames, self.value(mul(index, s.width)))
            self.line(f"call void {code}(ptr %workspace, ptr {frame}) noinline")
            self.pass_failure_on(0)


def _c_arguments(s: Call, args: list[str]) -> list[str]:
    """A C function takes an array as a bare pointer."""
    if not (s.callee and s.callee.find_address):
        return args
    return [args[position] for _, _, position in s.parameters()]
