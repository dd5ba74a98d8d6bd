"""LLVM text for a loop that takes one pass at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

from instan.compiler.backend.arena import Arena
from instan.compiler.backend.workspace import INTERRUPTED
from instan.compiler.ir.expr import INT
from instan.compiler.ir.statements import For, Resize, Statement, nested


class Loops(Arena):
    polls = False  # whether loops give up when the thread is asked to stop

    def poll(self, at: Statement) -> None:
        self.halt_if(self.let(f"icmp ne i64 {self.get('stop')}, 0"), at, INTERRUPTED)

    def burn_fuel(self, at: Statement) -> None:
        left = self.let(f"sub i64 {self.get('fuel')}, 1")
        self.line(f"store i64 {left}, ptr {self.field('fuel')}")
        self.halt_if(self.let(f"icmp slt i64 {left}, 0"), at, "the loop takes too many passes")

    @contextmanager
    def passes(self, s: For, count: str, polls: bool = True) -> Iterator[None]:
        """The loop around the body that the caller writes."""
        counter = self.slot(INT)
        first, stop = map(self.value, s.span) if s.span else ("0", count)
        head, start, end = self.label(), self.label(), self.label()
        outlives = s.retains or any(
            isinstance(r, Resize) and r.buffer in s.free for r in nested(s.body)
        )
        with self.stretch(loops=True) as body:
            done = self.let(f"load i64, ptr {counter}")
            more = self.let(f"icmp slt i64 {done}, {stop}")
            for flag in s.flags:
                word = self.let(f"load i64, ptr {self.value(flag)}")
                more = self.let(f"and i1 {more}, {self.let(f'icmp ne i64 {word}, 0')}")
            self.line(f"br i1 {more}, label %{start}, label %{end}", f"{start}:")
            following = self.let(f"add nsw i64 {done}, 1")
            self.line(f"store i64 {following}, ptr {counter}")
            self.define(s.index, self.let(f"sub i64 {count}, {following}") if s.backward else done)
            if self.polls and polls:
                self.poll(s)
                if s.flags:
                    self.burn_fuel(s)
            mark = None if outlives else self.mark(s.body)
            yield
            self.release(mark)
        self.line(f"store i64 {first}, ptr {counter}", f"br label %{head}", f"{head}:", *body)
        self.line(f"br label %{head}", f"{end}:")
