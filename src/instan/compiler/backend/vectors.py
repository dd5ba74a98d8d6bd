"""LLVM text for vectors and their masks: mixing lanes, and moving them to and from memory."""

from instan.compiler.backend.loops import Loops
from instan.compiler.backend.operations import splat, spread, suffix
from instan.compiler.ir.expr import BOOL, FLOAT, INT, POINTER


class Vectors:
    """Arguments and results are the names of LLVM values. Cells count from a `start` address."""

    def __init__(self, text: Loops) -> None:
        self.text, self.width = text, text.module.width
        self.test, self.ints = self.type(BOOL), self.type(INT)
        self.everywhere = splat(BOOL, "true", self.width)
        self.lane_numbers = f"<{', '.join(f'i64 {k}' for k in range(self.width))}>"

    def type(self, type: str) -> str:
        return spread(type, self.width)

    def broadcast(self, type: str, scalar: str) -> str:
        wide, let = self.type(type), self.text.let
        if type == BOOL:
            # LLVM would shuffle a mask in a 256-bit register, and may then read the wrong one.
            word = f"i{self.width}"
            return let(f"bitcast {word} {let(f'sext i1 {scalar} to {word}')} to {wide}")
        one = let(f"insertelement {wide} poison, {type} {scalar}, i32 0")
        return let(f"shufflevector {wide} {one}, {wide} poison, {self.type('i32')} zeroinitializer")

    def lane(self, type: str, vector: str, number: object) -> str:
        return self.text.let(f"extractelement {self.type(type)} {vector}, i32 {number}")

    def assemble(self, type: str, scalars: list[str]) -> str:
        vector = "poison"
        for k, scalar in enumerate(scalars):
            vector = self.text.let(
                f"insertelement {self.type(type)} {vector}, {type} {scalar}, i32 {k}"
            )
        return vector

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

    def largest(self, ints: str, mask: str) -> str:
        name = f"vector.reduce.smax.{suffix(INT, self.width)}"
        return self.text.intrinsic(name, INT, (self.ints, self.blend(mask, INT, ints)))

    def clamp(self, cells: str, bound: str | None) -> str:
        if bound is None:
            return cells
        name, limit = f"umin.{suffix(INT, self.width)}", self.broadcast(INT, bound)
        return self.text.intrinsic(name, self.ints, (self.ints, cells), (self.ints, limit))

    # Masks

    def compare(self, relation: str, a: str, b: str) -> str:
        return self.text.let(f"icmp {relation} {self.ints} {a}, {b}")

    def both(self, a: str, b: str) -> str:
        return b if a == self.everywhere else self.text.let(f"and {self.test} {a}, {b}")

    def flip(self, mask: str) -> str:
        return self.text.let(f"xor {self.test} {mask}, {self.everywhere}")

    def blend(self, mask: str, type: str, on: str, off: str = "zeroinitializer") -> str:
        wide = self.type(type)
        return self.text.let(f"select {self.test} {mask}, {wide} {on}, {wide} {off}")

    def bits(self, mask: str) -> str:
        return self.text.let(f"bitcast {self.test} {mask} to i{self.width}")

    def all(self, mask: str) -> str:
        return self.text.let(f"icmp eq i{self.width} {self.bits(mask)}, -1")

    def any(self, mask: str) -> str:
        return self.text.let(f"icmp ne i{self.width} {self.bits(mask)}, 0")

    # Adjacent cells

    def load_whole(self, address: str, type: str) -> str:
        return self.text.let(f"load {self.type(type)}, ptr {address}, align 8")

    def update(self, address: str, type: str, value: str, mask: str, adds: bool) -> None:
        """Store where every lane's cell exists and no other thread uses it."""
        old = self.load_whole(address, type)
        new = self.blend(mask, type, self.plus(type, old, value) if adds else value, old)
        self.text.line(f"store {self.type(type)} {new}, ptr {address}, align 8")

    def load_run(self, address: str, type: str, mask: str) -> str:
        text, wide = self.text, self.type(type)
        slot = text.slot(wide)
        with text.stretch() as whole:
            text.line(f"store {wide} {self.load_whole(address, type)}, ptr {slot}")
        with text.stretch() as partly:
            args = (POINTER, address), ("i32", "8"), (self.test, mask), (wide, "zeroinitializer")
            value = text.intrinsic(f"masked.load.{suffix(type, self.width)}.p0", wide, *args)
            text.line(f"store {wide} {value}, ptr {slot}")
        self._either(mask, whole, partly)
        return text.let(f"load {wide}, ptr {slot}")

    def store_run(self, address: str, type: str, value: str, mask: str, adds: bool) -> None:
        text, wide = self.text, self.type(type)
        if adds:
            value = self.plus(type, self.load_run(address, type, mask), value)
        with text.stretch() as partly:
            args = (wide, value), (POINTER, address), ("i32", "8"), (self.test, mask)
            text.intrinsic(f"masked.store.{suffix(type, self.width)}.p0", "void", *args)
        self._either(mask, [f"store {wide} {value}, ptr {address}, align 8"], partly)

    def _either(self, mask: str, whole: list[str], partly: list[str]) -> None:
        """Where masked access is slow, it is kept for the passes that need it."""
        if mask == self.everywhere:
            self.text.line(*whole)
        elif self.text.module.masks:
            self.text.line(*partly)
        else:
            self.text.branch(self.all(mask), whole, partly)

    # Cells anywhere

    def _addresses(self, start: str, cells: str) -> tuple[str, str]:
        addresses = self.text.let(f"getelementptr i64, ptr {start}, {self.ints} {cells}")
        return self.type(POINTER), addresses

    def gather(self, start: str, cells: str, type: str, mask: str) -> str:
        wide = self.type(type)
        name = f"masked.gather.{suffix(type, self.width)}.{suffix(POINTER, self.width)}"
        rest = ("i32", "8"), (self.test, mask), (wide, "zeroinitializer")
        return self.text.intrinsic(name, wide, self._addresses(start, cells), *rest)

    def scatter(self, start: str, cells: str, type: str, value: str, mask: str) -> None:
        name = f"masked.scatter.{suffix(type, self.width)}.{suffix(POINTER, self.width)}"
        args = (self.type(type), value), self._addresses(start, cells)
        self.text.intrinsic(name, "void", *args, ("i32", "8"), (self.test, mask))

    def add_lanes_to(self, address: str, type: str, vector: str) -> None:
        self._add_to(address, type, self.reduce(type, vector))

    def _add_to(self, address: str, type: str, value: str) -> None:
        old = self.text.let(f"load {type}, ptr {address}")
        self.text.line(f"store {type} {self.plus(type, old, value, wide=False)}, ptr {address}")

    def scatter_add(self, start: str, cells: str, type: str, value: str, mask: str) -> None:
        """Add lane by lane, as cells may repeat."""
        # Lanes that are switched off add zero to the first cell.
        cells, value = self.blend(mask, INT, cells), self.blend(mask, type, value)
        for k in range(self.width):
            address = self.text.step(start, self.lane(INT, cells, k))
            self._add_to(address, type, self.lane(type, value, k))

    # Cells that the data pick. In sorted rows, they are mostly all the same or else adjacent.

    def gather_picked(self, start: str, cells: str, type: str, mask: str) -> str:
        text, wide = self.text, self.type(type)
        slot, address = text.slot(wide), text.step(start, self.lane(INT, cells, 0))
        with text.stretch() as same:
            value = self.broadcast(type, text.let(f"load {type}, ptr {address}"))
            text.line(f"store {wide} {value}, ptr {slot}")
        with text.stretch() as adjacent:
            text.line(f"store {wide} {self.load_whole(address, type)}, ptr {slot}")
        with text.stretch() as apart:
            text.line(f"store {wide} {self.gather(start, cells, type, mask)}, ptr {slot}")
        self._by_pattern(cells, mask, same, adjacent, apart)
        return text.let(f"load {wide}, ptr {slot}")

    def add_to_picked(self, start: str, cells: str, type: str, value: str, mask: str) -> None:
        text, address = self.text, self.text.step(start, self.lane(INT, cells, 0))
        with text.stretch() as same:
            self.add_lanes_to(address, type, self.blend(mask, type, value))
        with text.stretch() as adjacent:
            self.update(address, type, value, self.everywhere, adds=True)
        with text.stretch() as apart:
            self.scatter_add(start, cells, type, value, mask)
        self._by_pattern(cells, mask, same, adjacent, apart)

    def _by_pattern(self, cells: str, mask: str, *ways: list[str]) -> None:
        text, first = self.text, self.broadcast(INT, self.lane(INT, cells, 0))
        with text.stretch() as differing:
            adjacent = self.compare("eq", cells, self.plus(INT, first, self.lane_numbers))
            text.branch(self.all(self.both(mask, adjacent)), ways[1], ways[2])
        text.branch(self.all(self.both(mask, self.compare("eq", cells, first))), ways[0], differing)
