"""Lowering a program for what needs its likelihood apart from its priors."""

from collections.abc import Mapping

from instan.compiler.ir.algebra import convert, load, sub
from instan.compiler.ir.expr import FLOAT, INT, ONE, POINTER, ZERO, Buffer, Expr, Symbol, lift
from instan.compiler.ir.statements import Block, Check, Entry, Read, Store
from instan.compiler.lower.points import Listed, Replicated, Thinned
from instan.compiler.lower.program import Lowering
from instan.compiler.lower.roles import Roles
from instan.compiler.lower.terms import Priors, Terms
from instan.compiler.stan import tree

# The first two are densities to sample from, and the others have the entry `part`.
_KINDS: dict[str, type[Terms]] = {"prior": Terms, "thinned": Thinned}
_KINDS |= {"priors": Priors, "points": Listed, "replicates": Replicated}


class Parts(Lowering):
    """A thinned density takes one more input than the program: which observations to keep."""

    lower: Terms

    def __init__(self, program: tree.Program, constants: Mapping[str, int], kind: str) -> None:
        super().__init__(program, constants)
        self.lower = lower = _KINDS[kind](self.lower, Roles(program))
        if isinstance(lower, Thinned):
            lower.kept = Buffer("kept", load(self.inputs, self.inputs_read + 1, INT), constant=True)
            self.builder.emit(Read(lower.kept, self.inputs, lift(self.inputs_read)))
        # The program's own set-up has passed these checks on the same data.
        self.setup = self.setup._replace(
            body=self.bare(self.setup.body, kind in ("prior", "thinned"))
        )

    def bare(self, block: Block, listing: bool) -> Block:
        return [
            s.within(lambda inner: self.bare(inner, listing))
            for s in block
            if not isinstance(s, Check)
            and (listing or not (isinstance(s, Store) and s.buffer is self.list))
        ]

    def start(self, random: Expr = ZERO) -> Buffer:
        q = super().start(random)
        if not isinstance(self.lower, Listed):
            self.lower.begin()
        return q

    def part(self, name: str) -> Entry:
        """`name(table, q, out, random)`. `Priors` writes its cells and then the target. `Listed`
        says what it writes, and leaves the number of points in `out[0]`."""
        random, out, size = Symbol("random", POINTER), Symbol("out", POINTER), Symbol("n", INT)
        q, builder, lower = self.start(random), self.builder, self.lower
        lower.target = builder.cell("target", 0.0)
        statements = self.program.blocks["transformed parameters"] + self.program.blocks["model"]
        if isinstance(lower, Listed):
            lower.out, lower.width = out, sub(size, 2)
            lower.begin()
        self.constrain(q)
        if isinstance(lower, Priors):
            lower.run(lower.needed(statements))
            cells = *lower.cells.values(), lower.rest, lower.target
            results = [builder.read(cell, ZERO, FLOAT) for cell in cells]
        else:
            assert isinstance(lower, Listed)
            lower.run(statements)
            results = [convert(lower.advance(ZERO), FLOAT)]
        for place, result in enumerate(results):
            builder.store(out, place, result)
        parameters = Symbol("table", POINTER), q, Symbol("n", INT), out, size, random
        return Entry(name, parameters, builder.block, Buffer("failed", ONE))
