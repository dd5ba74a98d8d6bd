"""The LLVM text of one function, as nested stretches of code that remember what they computed."""

import itertools
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from instan.compiler.ir.expr import BOOL, FLOAT, Expr, Symbol
from instan.compiler.ir.subset import Callee


@dataclass
class Module:
    """What the functions of one object file share."""

    width: int  # doubles in a vector register
    masks: bool  # whether the processor has masked loads and stores
    declarations: dict[str, str] = field(default_factory=dict)
    imports: dict[str, Callee] = field(default_factory=dict)
    strings: dict[str, str] = field(default_factory=dict)

    def declare(self, name: str, result: str, parameters: list[str], traits: str = "") -> str:
        text = f'declare {result} @"{name}"({", ".join(parameters)}) {traits}'
        self.declarations.setdefault(name, text)
        return f'@"{name}"'

    def string(self, text: str) -> str:
        if text not in self.strings:
            name = self.strings[text] = f"@text.{len(self.strings)}"
            data = text.replace("\0", "").encode(errors="replace") + b"\0"
            escaped = "".join(f"\\{byte:02X}" for byte in data)
            self.declarations[name] = f'{name} = private constant [{len(data)} x i8] c"{escaped}"'
        return self.strings[text]


@dataclass
class Stretch:
    loops: bool
    lines: list[str] = field(default_factory=list)
    computed: list[Any] = field(default_factory=list)


class Text:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.slots: list[str] = []
        self.stretches = [Stretch(loops=False)]
        self.values: dict[Any, str] = {}
        self.depths: dict[Symbol, int] = {}
        self._numbers = itertools.count()

    def line(self, *lines: str) -> None:
        self.stretches[-1].lines += lines

    def let(self, instruction: str) -> str:
        name = f"%v{next(self._numbers)}"
        self.stretches[-1].lines.append(f"{name} = {instruction}")
        return name

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def slot(self, type: str) -> str:
        """Stack memory. LLVM turns most of it into registers, which spares us phi nodes."""
        name = f"%s{next(self._numbers)}"
        self.slots.append(f"{name} = alloca {type}")
        return name

    def intrinsic(self, name: str, result: str, *args: tuple[str, str]) -> str:
        function = self.module.declare(f"llvm.{name}", result, [type for type, _ in args])
        text = f"call {result} {function}({', '.join(map(' '.join, args))})"
        if result == "void":
            self.line(text)
            return ""
        return self.let(text)

    def remember(self, key: Any, value: str) -> str:
        self.values[key] = value
        self.stretches[-1].computed.append(key)
        return value

    def define(self, symbol: Symbol, value: str) -> None:
        self.depths[symbol] = len(self.stretches) - 1
        self.remember(symbol, value)

    @contextmanager
    def stretch(self, loops: bool = False) -> Iterator[list[str]]:
        """Nested code. Until it is closed, the code around it can still be added to."""
        stretch = Stretch(loops)
        self.stretches.append(stretch)
        yield stretch.lines
        for key in self.stretches.pop().computed:
            self.values.pop(key, None)

    def depth_of(self, e: Expr) -> int:
        """The outermost stretch in which `e` can be computed."""
        return max([self.depths[symbol] for symbol in e.free], default=0)

    def hoist(self, e: Expr) -> list[Stretch]:
        """Step out of each loop in which `e` does not change, and return what was left."""
        if len(self.stretches) > 1:
            for level in range(self.depth_of(e) + 1, len(self.stretches)):
                if self.stretches[level].loops:
                    return self.leave(level)
        return []

    def leave(self, level: int) -> list[Stretch]:
        """Write outside the stretches from this level on, until they are put back."""
        left = self.stretches[level:]
        del self.stretches[level:]
        return left

    def branch(self, test: str, then: list[str], otherwise: list[str], rare: bool = False) -> None:
        yes, no, end = self.label(), self.label(), self.label()
        self.line(f"br i1 {test}, label %{yes}, label %{no}" + (", !prof !0" if rare else ""))
        self.line(f"{yes}:", *then, f"br label %{end}", f"{no}:", *otherwise, f"br label %{end}")
        self.line(f"{end}:")

    def jump(self, label: str) -> None:
        self.line(f"br label %{label}", f"{self.label()}:")


def constant(e: Expr) -> str:
    if e.type == FLOAT:
        return "0x" + struct.pack(">d", e.value).hex()
    return str(e.value).lower() if e.type == BOOL else str(e.value)
