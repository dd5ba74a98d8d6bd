"""Lowering a whole program: its set-up, and each entry point that runs on the parameters."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from instan.compiler.ir.algebra import add, both, either, eq, load, lt, negate, product
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import FLOAT, INT, ONE, POINTER, ZERO, Buffer, Expr, Symbol, lift
from instan.compiler.ir.statements import FATAL, Entry, Function, Read
from instan.compiler.ir.tensors import View
from instan.compiler.lower import constraints
from instan.compiler.lower.constraints import Free
from instan.compiler.lower.recursion import Recursion
from instan.compiler.lower.statements import Leaf
from instan.compiler.lower.values import leaves, same_shape, size_template
from instan.compiler.stan import tree
from instan.errors import MISSING

OUTPUT_BLOCKS = ("parameters", "transformed parameters", "generated quantities")


class Lowering:
    """The set-up takes a table for the entries, the inputs, a list to fill, and a generator.

    Each input is its address and then its extents, which are -1 if it is absent. The list gets the
    extents of each output, and for a parameter its `Free`. `facts` says what each cell holds.
    """

    def __init__(self, program: tree.Program, constants: Mapping[str, int]) -> None:
        self.program, self.constants, self.builder = program, constants, Builder()
        self.inputs, self.inputs_read = Symbol("inputs", POINTER), 0
        self.list, self.listed = Symbol("list", POINTER), 0
        random = Symbol("random", POINTER)
        self.lower = Recursion(self.builder, {}, random)
        self.lower.source = program.span.source
        self.facts: list[dict[str, Any]] = []
        self.frees: dict[tree.Declaration, Any] = {}
        self.dimension: Expr = ZERO
        self.offsets: dict[str, Expr] = {}
        self.width: Expr = ZERO

        everything = [*program.functions, *[s for block in program.blocks.values() for s in block]]
        self.lower.reads_target = any(isinstance(x, tree.Target) for x in tree.walk(*everything))

        for node in self.variables("data"):
            self.lower.names[node] = self.lower.for_leaves(node.name, node.sized, self.read_input)
            self.check(node)
        self.run("transformed data")
        for node in self.variables("parameters"):
            self.frees[node], size = constraints.lay_out(self.lower, node, self.dimension)
            self.dimension = add(self.dimension, size)
            for free in constraints.flattened(self.frees[node]):
                self.describe(node, free.leaf, free)
        for block in OUTPUT_BLOCKS[1:]:
            for node in self.variables(block):
                self.lower.for_leaves(node.name, node.sized, partial(self.describe, node))
        parameters = Symbol("table", POINTER), self.inputs, self.list, random
        self.setup = Function("setup", parameters, self.builder.block)

    def variables(self, block: str) -> Iterator[tree.Declaration]:
        for node in self.program.variables(block):
            self.lower.locate(node)
            yield node

    def run(self, block: str) -> None:
        self.lower.run(self.program.blocks[block])
        for node in self.variables(block) if block != "model" else ():
            self.check(node)

    def each_leaf(self, node: tree.Declaration, use: Callable[[Leaf, Any], None]) -> None:
        values = leaves(self.lower.names[node])
        self.lower.for_leaves(node.name, node.sized, lambda leaf: use(leaf, next(values)))

    def check(self, node: tree.Declaration) -> None:
        self.each_leaf(node, lambda leaf, value: constraints.check(self.lower, leaf, value))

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
        message = (
            f"{leaf.name} has size {template} in the data, but is declared with size {template}"
        )
        if len(shape) == 2:
            swapped = both(negate(fits), same_shape(given[::-1], shape))
            builder.check(negate(swapped), f"{message}: transpose it", *given, *shape, effect=FATAL)
        builder.check(fits, message, *given[:8], *shape[:8], effect=FATAL)
        buffer = Buffer(leaf.name, product(shape), constant=True)
        builder.emit(Read(buffer, self.inputs, lift(first)))
        return View(builder, buffer, shape, leaf.element)

    def describe(self, node: tree.Declaration, leaf: Leaf, free: Free | None = None) -> None:
        fact = {"name": leaf.name, "block": node.block, "int": leaf.element == INT}
        fact |= {"constraint": leaf.sized.constraint, "shape": self.publish(*leaf.shape)}
        if free:
            fact["free"] = [
                self.publish(*part) for part in ((free.start,), free.shape, free.strides)
            ]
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
        frees = [
            free
            for frees in self.frees.values()
            for free in constraints.flattened(frees)
            if free.shape
        ]
        return [(free.start, product(free.shape)) for free in frees]

    # Entries

    def start(self, random: Expr = ZERO) -> Buffer:
        self.builder.block = []
        self.lower.random, self.lower.target = random, Buffer("target", ONE)
        return Buffer("q", self.dimension, constant=True)

    def constrain(self, q: Expr) -> None:
        for node in self.variables("parameters"):
            self.lower.names[node] = _nest(
                self.frees[node], lambda free: constraints.constrain(self.lower, free, q)
            )

    def density(self, name: str, jacobian: bool) -> Entry:
        """`name(table, q, gradient)` returns the log density."""
        q, builder, lower = self.start(), self.builder, self.lower
        target, gradient = lower.target, Buffer("gradient", self.dimension)
        lower.jacobian = jacobian
        View(builder, gradient, (self.dimension,), FLOAT).assign(lift(0.0))
        if lower.reads_target:
            # A target that is read is an ordinary variable, whose adjoint is not just 1.
            lower.target = builder.cell("running", 0.0)
        self.constrain(q)
        self.run("transformed parameters")
        self.run("model")
        if lower.target is not target:
            builder.store(target, ZERO, builder.read(lower.target, ZERO, FLOAT), adds=True)
        return Entry(name, _parameters(q, gradient), builder.block, target, {q: gradient}, hot=True)

    def outputs(self, name: str) -> Entry:
        """`name(table, q, out, random)` writes each block's variables once it has passed."""
        random = Symbol("random", POINTER)
        q, out = self.start(random), Buffer("out", self.width)
        self.lower.target, self.lower.jacobian = self.builder.cell("target", 0.0), True

        def write(leaf: Leaf, value: Any) -> None:
            place = View(self.builder, out, leaf.shape, FLOAT, self.offsets[leaf.name])
            place.assign(value)

        for block in OUTPUT_BLOCKS:
            self.constrain(q) if block == "parameters" else self.run(block)
            for node in self.variables(block):
                self.each_leaf(node, write)
        return Entry(
            name, (*_parameters(q, out), random), self.builder.block, Buffer("failed", ONE)
        )

    def unconstrained(self, name: str) -> Entry:
        """`name(table, values, q, random)` takes the parameters as `outputs` writes them."""
        self.start()
        values, q = Buffer("values", self.width, constant=True), Buffer("q", self.dimension)

        def one(free: Free) -> View:
            value = View(self.builder, values, free.leaf.shape, FLOAT, self.offsets[free.leaf.name])
            constraints.unconstrain(self.lower, free, value, q)
            return value

        for node in self.variables("parameters"):
            self.lower.names[node] = _nest(self.frees[node], one)
        parameters = *_parameters(values, q), Symbol("random", POINTER)
        return Entry(name, parameters, self.builder.block, Buffer("failed", ONE))


def _parameters(*arrays: Buffer) -> tuple[Symbol, ...]:
    """The table, and each array with the length that comes with it."""
    return Symbol("table", POINTER), *[x for array in arrays for x in (array, Symbol("n", INT))]


def _nest(frees: Any, make: Callable[[Free], Any]) -> Any:
    return tuple(_nest(part, make) for part in frees) if isinstance(frees, list) else make(frees)
