"""A long function's text as a chain of short ones, since LLVM's time grows with the square of each.

Each part ends by calling the next, so its stack memory stays alive. What a later part needs of an
earlier one goes through a cell of the frame, and keeps its name.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

PART_LINES = 4000  # past which a part ends with its statement
_BLOCK_LINES = 500
PARAMETERS = "ptr %workspace, ptr %frame"  # of each part but the first
_NAME = re.compile(r"%[psv]\d+")


@dataclass
class Part:
    slots: list[str] = field(default_factory=list)
    statements: list[list[str]] = field(default_factory=list)  # the lines of each
    length: int = 0

    def add(self, slots: list[str], lines: list[str]) -> None:
        self.slots += slots
        self.statements.append(lines)
        self.length += len(lines)


def hand_over(parts: list[Part], types: Mapping[str, str]) -> None:
    """Add the frame, and the stores and loads of the values that cross from part to part.

    Each stands beside the statement that makes or first needs the value, which spares registers.
    """
    makers = dict.fromkeys(types, parts[0].statements[0])  # a parameter has no other
    cells: dict[str, int] = {}
    for part in parts:
        known = set(_defined(part.slots))
        makers |= dict.fromkeys(known, part.statements[0])
        for lines in part.statements:
            made = _defined(lines)
            known.update(made)
            makers |= dict.fromkeys(made, lines)
            if part is parts[0]:
                continue
            loads = []
            for name in dict.fromkeys(_NAME.findall("\n".join(lines))):
                if name in known:
                    continue
                known.add(name)
                is_new = name not in cells
                cell = cells.setdefault(name, len(cells))
                address = f"{name}.at = getelementptr i64, ptr %frame, i64 {cell}"
                loads += [address, f"{name} = load {types[name]}, ptr {name}.at"]
                if is_new:
                    makers[name] += [address, f"store {types[name]} {name}, ptr {name}.at"]
            lines[:0] = loads
    parts[0].slots.append(f"%frame = alloca [{len(cells)} x i64]")


def in_short_blocks(lines: Iterable[str]) -> Iterator[str]:
    """The same holds for a run of lines without a branch, so add one that is never taken."""
    run = 0
    for k, line in enumerate(lines):
        run = 0 if line.endswith(":") else run + 1
        if run > _BLOCK_LINES:
            run = 0
            yield f"%word.{k} = load volatile i64, ptr %workspace"  # which LLVM cannot foresee
            yield f"%never.{k} = icmp eq i64 %word.{k}, -1"
            yield f"br i1 %never.{k}, label %unwind, label %block.{k}, !prof !0"
            yield f"block.{k}:"
        yield line


def _defined(lines: list[str]) -> list[str]:
    return [line.partition(" ")[0] for line in lines if line.startswith("%")]
