"""Lowering a whole program: its set-up, and each entry point that runs on the parameters."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from instan.compiler.ir.algebra import add, both, either, eq, load, lt, negate, product
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import FLOAT, INT, ONE, POINTER, ZERO, Buffer, Expr, Symbol, lift
from instan.compiler.ir.statements import FATAL, Block, Check, Entry, Function, Read, Store
from instan.compiler.ir.tensors import View
from instan.compiler.lower import constraints
from instan.compiler.lower.constraints import Free
from instan.compiler.lower.lowering import Leaf, Lowering
from instan.compiler.lower.nodes import every_node
from instan.compiler.lower.treatment import Treatment
from instan.compiler.lower.values import leafwise, leaves, same_shape, size_template
from instan.compiler.stan import tree
from instan.errors import MISSING

OUTPUT_BLOCKS = ("parameters", "transformed parameters", "generated quantities")


class ProgramLowering:
    """The set-up takes a table for the entries, the inputs, a list to fill, and a generator.

    Each input is its address and then its extents, which are -1 if it is absent. The list gets the
    extents of each output, and for a parameter its `Free`. `facts` says what each cell holds.
    """

    kept: Buffer  # once `read_kept` has read it
    # If not None, each parameter reads q under a name of its own, and this gathers those.
    apart: dict[Any, Free] | None = None

    def __init__(self, program: tree.Program, constants: Mapping[str, int]) -> None:
        self.program, self.constants, self.builder = program, constants, Builder()
        self.inputs, self.inputs_read = Symbol("inputs", POINTER), 0
        self.list, self.listed = Symbol("list", POINTER), 0
        random = Symbol("random", POINTER)
        lower = self.lower = Lowering(program, self.builder, random)
        lower.treatment = Treatment(lower)
        lower.reads_target = any(isinstance(x, tree.Target) for x in every_node(program))
        self.facts: list[dict[str, Any]] = []
        self.frees: dict[tree.Declaration, Any] = {}
        self.dimension: Expr = ZERO
        self.offsets: dict[str, Expr] = {}
        self.width: Expr = ZERO

        for node in self.variables("data"):
            lower.names[node] = lower.for_leaves(node, self.read_input)
            constraints.check(lower, node)
        self.run("transformed data")
        for node in self.variables("parameters"):
            self.frees[node], size = constraints.lay_out(lower, node, self.dimension)
            self.dimension = add(self.dimension, size)
            for free in leaves(self.frees[node]):
                self.describe(node, free.leaf, free)
        for block in OUTPUT_BLOCKS[1:]:
            for node in self.variables(block):
                lower.for_leaves(node, partial(self.describe, node))
        parameters = Symbol("table", POINTER), self.inputs, self.list, random
        self.setup = Function("setup", parameters, self.builder.block)

    def variables(self, block: str) -> Iterator[tree.Declaration]:
        for node in self.program.variables(block):
            self.lower.locate(node)
            yield node

    def run(self, block: str) -> None:
        self.lower.run(self.program.blocks[block])
        if block != "model":  # whose variables have no constraints
            for node in self.variables(block):
                constraints.check(self.lower, node)

    # Set-up

    def read_input(self, leaf: Leaf) -> Any:
        builder, first, shape = self.builder, self.inputs_read, leaf.shape
        self.inputs_read += 1 + len(shape)
        if leaf.name in self.constants:
            return lift(self.constants[leaf.name])
        if not shape:
            value = Symbol(leaf.name, leaf.element)
            builder.emit(Read(value, load(self.inputs, first, POINTER), ZERO))
            return value
        given = tuple(load(self.inputs, first + 1 + k, INT) for k in range(len(shape)))
        absent, empty = lt(given[0], 0), eq(product(shape), 0)
        builder.check(either(negate(absent), empty), f"{leaf.name} {MISSING}", effect=FATAL)
        fits = either(same_shape(given, shape), both(empty, either(absent, eq(product(given), 0))))
        template = size_template(shape[:8])
        message = f"{leaf.name} has size {template} in the data,"
        message += f" but is declared with size {template}"
        if len(shape) == 2:
            swapped = both(negate(fits), same_shape(given[::-1], shape))
            builder.check(negate(swapped), f"{message}: transpose it", *given, *shape, effect=FATAL)
        builder.check(fits, message, *given[:8], *shape[:8], effect=FATAL)
        buffer = Buffer(leaf.name, product(shape), constant=True)
        builder.emit(Read(buffer, self.inputs, lift(first)))
        return View(builder, buffer, shape, leaf.element)

    def read_kept(self) -> None:
        """Take one input after the program's own: for each observation, whether it counts."""
        self.kept = Buffer("kept", load(self.inputs, self.inputs_read + 1, INT), constant=True)
        self.builder.emit(Read(self.kept, self.inputs, lift(self.inputs_read)))

    def unchecked(self, block: Block, describes: bool) -> Block:
        """The set-up's statements without their checks, and perhaps without filling the list."""
        return [
            s.within(lambda inner: self.unchecked(inner, describes))
            for s in block
            if not isinstance(s, Check)
            and (describes or not (isinstance(s, Store) and s.buffer is self.list))
        ]

    def describe(self, node: tree.Declaration, leaf: Leaf, free: Free | None = None) -> None:
        fact = {"name": leaf.name, "block": node.block, "int": leaf.element == INT}
        fact |= {"constraint": leaf.sized.constraint, "shape": self.publish(*leaf.shape)}
        if free:
            fact["free"] = [self.publish(*x) for x in ((free.start,), free.shape, free.strides)]
        self.facts.append(fact)
        self.offsets[leaf.name], self.width = self.width, add(self.width, product(leaf.shape))

    def publish(self, *values: Expr, builder: Builder | None = None) -> list[int]:
        """Have the set-up list some values, and return their places."""
        first, self.listed = self.listed, self.listed + len(values)
        for place, value in enumerate(values, first):
            (builder or self.builder).store(self.list, place, value)
        return list(range(first, self.listed))

    def vectors(self) -> list[tuple[Expr, Expr]]:
        """The start and size of each parameter that has more than one free value."""
        frees = leaves(tuple(self.frees.values()))
        return [(free.start, product(free.shape)) for free in frees if free.shape]

    # Entries

    def start(self, draws: bool = True) -> Buffer:
        """Begin an entry, which has a generator if it `draws`, and return its point."""
        self.builder.block = []
        self.lower.random = Symbol("random", POINTER) if draws else ZERO
        self.lower.target = Buffer("target", ONE)
        return Buffer("q", self.dimension, constant=True)

    def finish(self, name: str, given: Buffer, out: Symbol, size: Symbol | None = None) -> Entry:
        """The entry `name(table, given, out, random)`. `size` is the length of `out`."""
        parameters: Any = *_parameters(given, out, size), self.lower.random
        return Entry(name, parameters, self.builder.block, Buffer("failed", ONE))

    def constrain(self, q: Expr) -> None:
        def one(free: Free) -> Any:
            own = q if self.apart is None else Buffer(free.leaf.name, self.dimension, constant=True)
            if self.apart is not None:
                self.apart[own] = free
            return constraints.constrain(self.lower, free, own)

        for node in self.variables("parameters"):
            self.lower.names[node] = leafwise(one, self.frees[node])

    def gradient(
        self, terms: Callable[[Lowering], Treatment] = Treatment, jacobian: bool = True
    ) -> Entry:
        """`gradient(table, q, gradient)` returns the log density."""
        q, builder, lower = self.start(draws=False), self.builder, self.lower
        target, gradient = lower.target, Buffer("gradient", self.dimension)
        lower.treatment, lower.jacobian = terms(lower), jacobian
        View(builder, gradient, (self.dimension,), FLOAT).assign(lift(0.0))
        if lower.reads_target:
            # A target that is read is an ordinary variable, whose adjoint is not just 1.
            lower.target = builder.cell("running", 0.0)
        self.constrain(q)
        self.run("transformed parameters")
        self.run("model")
        if lower.target is not target:
            builder.store(target, ZERO, builder.read(lower.target, ZERO, FLOAT), adds=True)
        parameters = _parameters(q, gradient)
        return Entry("gradient", parameters, builder.block, target, {q: gradient}, hot=True)

    def outputs(self) -> Entry:
        """`outputs(table, q, out, random)` writes each block's variables once it has passed."""
        q, out, lower = self.start(), Buffer("out", self.width), self.lower
        lower.target, lower.jacobian = self.builder.cell("target", 0.0), True

        def write(values: Iterator[Any], leaf: Leaf) -> None:
            self._view(out, leaf).assign(next(values))

        for block in OUTPUT_BLOCKS:
            if block == "parameters":
                self.constrain(q)
            else:
                self.run(block)
            for node in self.variables(block):
                lower.for_leaves(node, partial(write, leaves(lower.names[node])))
        return self.finish("outputs", q, out)

    def unconstrain(self) -> Entry:
        """`unconstrain(table, values, q, random)` takes the parameters as `outputs` writes them."""
        self.start()
        values, q = Buffer("values", self.width, constant=True), Buffer("q", self.dimension)

        def one(free: Free) -> View:
            value = self._view(values, free.leaf)
            constraints.unconstrain(self.lower, free, value, q)
            return value

        for node in self.variables("parameters"):
            self.lower.names[node] = leafwise(one, self.frees[node])
        return self.finish("unconstrain", values, q)

    def _view(self, row: Buffer, leaf: Leaf) -> View:
        """A variable's place in a row of outputs."""
        return View(self.builder, row, leaf.shape, FLOAT, self.offsets[leaf.name])


def _parameters(given: Buffer, out: Symbol, size: Symbol | None = None) -> tuple[Symbol, ...]:
    """The table, and each array with the length that comes with it."""
    lengths = Symbol("n", INT), Symbol("n", INT) if size is None else size
    return Symbol("table", POINTER), given, lengths[0], out, lengths[1]
