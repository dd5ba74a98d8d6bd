"""The driver: from a Stan program to machine code, stage by stage."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from instan.compiler import stan
from instan.compiler.backend.code import load
from instan.compiler.bound import Bound, Candidates, Compiled, Outline, Prepared, prepare_on
from instan.compiler.ir.expr import SMALL
from instan.compiler.library import catalogue
from instan.compiler.library.types import Type
from instan.compiler.stan import tree
from instan.compiler.stan.limits import room_to_recurse

if TYPE_CHECKING:
    from instan.compiler.ir.statements import Function
    from instan.compiler.lower.prediction.plan import Plan, Question
    from instan.compiler.lower.prediction.uses import Uses
    from instan.compiler.lower.program import ProgramLowering
    from instan.compiler.lower.roles import Roles
    from instan.compiler.passes.pipeline import Pipeline, Watcher

# The further input of a thinned density: for each observation, whether it counts.
KEPT = "kept__"
# Loops are compiled for threads too if the data have so many numbers, or the program asks for it.
_MANY_NUMBERS = 50_000
_SHARDING = {"reduce_sum", "reduce_sum_static", "map_rect"}
_MIXING = {"log_mix", "log_sum_exp", "hmm_marginal"}


class Input(NamedTuple):
    """A data variable or, named like "t.1", one part of a tuple."""

    name: str
    dtype: type
    rank: int


class Origin(NamedTuple):
    """The text that a program was generated from, and the line of it behind each of its own."""

    text: str
    lines: tuple[int, ...]


class Program:
    """A checked program. It is compiled when data are first bound, and for any data after that.

    `written` is its tree as it was given. `tree` is the one that runs, which is another if a
    `summation` has taken out discrete parameters.
    """

    def __init__(
        self, code: str, path: str | os.PathLike[str] | None = None, origin: Origin | None = None
    ) -> None:
        self.tree = self.written = stan.check(code, path)
        self.origin = origin or Origin(code, ())
        _trace(self.written, self.origin.lines)
        self.warnings = self.written.diagnostics
        self.discrete = [
            x.name for x in self.written.variables("parameters") if tree.is_discrete(x)
        ]
        self.summation = (
            stan.summation(self.written, _uniform(self.written)) if self.discrete else None
        )
        if self.summation:
            self.tree = stan.check(self.summation.summed.code)
            _trace(self.tree, self.summation.summed.lines)
        self.lines = self.summation.summed.lines if self.summation else self.origin.lines
        self.inputs = [
            x for node in self.tree.variables("data") for x in _inputs(node.name, node.type)
        ]
        self._extents = _extents(self.tree)
        self._compiled: dict[tuple[Any, ...], Compiled] = {}
        self._plans: dict[Question, Plan] = {}

    @functools.cached_property
    def unsummed(self) -> Program:
        """The program as it was written. It can predict from draws of its discrete parameters."""
        if not self.summation:
            return self
        twin = object.__new__(Program)
        twin.__dict__ = {k: x for k, x in vars(self).items() if not hasattr(Program, k)}
        twin.tree, twin.lines, twin.summation = self.written, self.origin.lines, None
        twin._compiled, twin._plans = {}, {}
        return twin

    def averaging(self, name: str) -> Program:
        """The program whose last output is the probabilities of a discrete parameter's values."""
        assert self.summation
        return self._generated(*self.summation.averaging(name))

    def without(self, terms: Collection[tree.Statement]) -> Program:
        """The program that sums and draws as if some statements were not in its model block."""
        assert self.summation
        return self._generated(*self.summation.without(terms))

    def _generated(self, code: str, lines: tuple[int, ...]) -> Program:
        return Program(code, origin=Origin(self.origin.text, lines))

    def line(self, number: int) -> str:
        """The user's text on the line that a failed check names."""
        return "".join(self.origin.text.split("\n")[number - 1 : number]).strip()

    @functools.cached_property
    def roles(self) -> Roles:
        """Which terms of the target are the likelihood, and which are priors."""
        from instan.compiler.lower.roles import Roles

        return Roles(self.tree)

    @property
    def without_prior(self) -> list[tree.Declaration]:
        return self.unsummed.roles.without_prior(self.written.variables("parameters"))

    @functools.cached_property
    def levels(self) -> dict[str, str]:
        """Which variables are of the population, and which are varying effects."""
        from instan.compiler.lower.levels import levels

        return levels(self.written, self.unsummed.roles)

    @functools.cached_property
    def uses(self) -> Uses:
        from instan.compiler.lower.prediction.uses import Uses

        return Uses(self.tree)

    def quote(self, node: tree.Node) -> str:
        """The start of a message about a part of the program, in the user's own words."""
        line, text = node.span.line, " ".join(node.span.text.split())
        if self.lines and line:
            text = self.line(line).rstrip(",")
        text = text if len(text) <= 80 else text[:77] + "..."
        return f"Line {line}: `{text}`" if line else f"`{text}`"

    def plan(self, question: Question) -> Plan:
        """What a prediction has to run."""
        from instan.compiler.lower.prediction.plan import Plan
        from instan.compiler.lower.prediction.uses import Uses

        if question not in self._plans:
            with room_to_recurse():
                generated = {x.name for x in self.tree.variables("generated quantities")}
                is_generated = not generated.isdisjoint(question.outcomes)
                uses = Uses(self.tree, generated=True) if is_generated else self.uses
                self._plans[question] = Plan(self.tree, self.roles, uses, question)
        return self._plans[question]

    def predictor(
        self, plan: Plan, fitted: Mapping[str, np.ndarray], new: Mapping[str, np.ndarray], seed: int
    ) -> Prepared:
        """The code of a plan, with the data that were fitted and those that have changed."""
        compiled = self._load((*plan.question,), lambda: translate_plan(plan))
        return prepare_on(compiled, self.inputs, [fitted, new], seed)

    def bind(self, arrays: Mapping[str, np.ndarray], seed: int = 0, variant: str = "") -> Bound:
        """Check the data, and do all the work that depends on them alone.

        A `variant` is the purpose of another density to bind, to data that have been checked.
        """
        # Loops and arrays this small dissolve into registers, which is worth compiling for.
        sizes = {name: int(arrays[name]) for name in self._extents if name in arrays}
        constants = {name: size for name, size in sizes.items() if 0 <= size <= SMALL}
        inputs = [*self.inputs, Input(KEPT, float, 1)] if KEPT in arrays else self.inputs
        is_long = sum(x.size for x in arrays.values()) >= _MANY_NUMBERS or bool(
            self._called & _SHARDING
        )
        return Bound(
            lambda purpose: self._compile(variant or purpose, constants, is_long),
            lambda candidates: self._compile_latent(variant or "sampling", constants, candidates),
            inputs,
            arrays,
            seed,
            lambda: self._outline._replace(priors=0) if variant else self._outline,
        )

    @functools.cached_property
    def _outline(self) -> Outline:
        from instan.compiler.lower.roles import LIKELIHOOD, PRIOR, UNCLEAR

        has_data = self.roles.of(LIKELIHOOD) or self.roles.of(UNCLEAR)
        return Outline(len(self.roles.of(PRIOR)), bool(self._called & _MIXING and has_data))

    @functools.cached_property
    def _called(self) -> set[str]:
        nodes = tree.walk(*(s for block in self.tree.blocks.values() for s in block))
        return {node.name for node in nodes if isinstance(node, tree.Call)}

    def _compile(self, purpose: str, constants: dict[str, int], is_long: bool) -> Compiled:
        shares = is_long and purpose == "sampling"
        key = purpose, shares, *constants.items()
        return self._load(key, lambda: translate(self.tree, purpose, constants, None, shares))

    def _compile_latent(
        self, purpose: str, constants: dict[str, int], candidates: Candidates
    ) -> Compiled:
        key = "latent", purpose, candidates, *constants.items()
        return self._load(key, lambda: translate_latent(self.tree, purpose, constants, candidates))

    def _load(self, key: tuple[Any, ...], write: Callable[[], Any]) -> Compiled:
        if key not in self._compiled:
            with room_to_recurse():
                found = load((self.tree.code, self.lines, key), write)
            self._compiled[key] = Compiled(*found)
        return self._compiled[key]


def translate(
    program: tree.Program,
    purpose: str,
    constants: Mapping[str, int],
    watch: Watcher | None = None,
    shares: bool = False,
) -> tuple[list[Function], dict[str, Any]]:
    """The functions for a key of `lower.purposes.PURPOSES`, and notes on how to call them.

    `watch` is shown the IR after each stage. With `shares`, threads can share long loops.
    """
    # A process that finds its code in the cache never needs these.
    from instan.compiler.lower.purposes import PURPOSES
    from instan.compiler.lower.rewrites import improve
    from instan.compiler.passes.cost import nanoseconds
    from instan.compiler.passes.pipeline import Pipeline
    from instan.compiler.passes.sites import Vector, site_entries

    wanted = PURPOSES[purpose]
    whole = wanted.set_up(program, constants)
    passes = Pipeline(whole.setup, improve, watch)
    notes: dict[str, Any] = {"variables": whole.facts}
    if wanted.density:
        density = passes.simplify(wanted.density(whole))
        cost = nanoseconds(passes.add(density), passes.setup.static)
        [notes["cost"]] = whole.publish(cost, builder=passes.setup)
        if shares:
            passes.share_out()
    if wanted.sites:
        new, memory = passes.simplifier.new, passes.simplifier.memory
        vectors = [Vector(new(start), new(size)) for start, size in whole.vectors()]
        for entry in site_entries(density, vectors, memory, improve, _places()):
            passes.add(entry)
    if wanted.entry:
        passes.add(passes.simplify(wanted.entry(whole)))
    return _finish(whole, passes, notes)


def translate_latent(
    program: tree.Program, purpose: str, constants: Mapping[str, int], candidates: Candidates
) -> tuple[list[Function], dict[str, Any]]:
    """The entries of `passes.latent` for a purpose's density, or none if it has no use for them.

    The notes list the `latent` parameters by their places among the `candidates`.
    """
    from instan.compiler.lower.purposes import PURPOSES
    from instan.compiler.lower.rewrites import improve
    from instan.compiler.passes.latent.degrees import Candidate, Degrees
    from instan.compiler.passes.latent.opening import bare
    from instan.compiler.passes.latent.tracing import latent_entries
    from instan.compiler.passes.pipeline import Pipeline

    wanted = PURPOSES[purpose]._replace(checks=False, describes=False)
    assert wanted.density
    whole = wanted.set_up(program, constants)
    whole.apart = {}
    passes, density = Pipeline(whole.setup, improve), wanted.density(whole)
    [gradient] = (density.adjoints or {}).values()
    adjoints = dict.fromkeys(whole.apart, gradient)
    density = density._replace(parameters=(*density.parameters, *whole.apart), adjoints=adjoints)
    density = passes.open(passes.simplify(density))
    parts = {x: Candidate(*each) for x, each in zip(whole.apart, candidates, strict=True)}
    degrees = Degrees(bare(density.body, gradient, {x for x in parts if parts[x].rank >= 0}), parts)
    if not (degrees.has_funnel and degrees.has_fixed_sizes):
        return [], {"latent": []}
    new = passes.simplifier.new
    ranges = {x: (new(free.span[0]), new(free.span[1])) for x, free in whole.apart.items()}
    for entry in latent_entries(density, degrees, ranges):
        passes.add_opened(entry)
    return _finish(
        whole, passes, {"latent": [k for k, x in enumerate(parts) if x in degrees.latent]}
    )


def translate_plan(plan: Plan) -> tuple[list[Function], dict[str, Any]]:
    """The set-up and the entry `predict`."""
    from instan.compiler.lower.prediction.entry import PlanLowering
    from instan.compiler.lower.rewrites import improve
    from instan.compiler.passes.pipeline import Pipeline

    whole = PlanLowering(plan)
    passes = Pipeline(whole.setup, improve)
    passes.add(passes.simplify(whole.predict()))
    return _finish(whole, passes, {"shapes": whole.shapes})


def _finish(
    whole: ProgramLowering, passes: Pipeline, notes: dict[str, Any]
) -> tuple[list[Function], dict[str, Any]]:
    for subroutine in whole.lower.subroutines:
        passes.add_subroutine(subroutine)
    functions, notes["table"] = passes.finish()
    return functions, notes | {"list": whole.listed, "entries": [f.name for f in functions]}


def _uniform(program: tree.Program) -> list[tree.Declaration]:
    from instan.compiler.lower.roles import Roles

    return Roles(program).uniform(program.variables("parameters"))


def _trace(program: tree.Program, lines: tuple[int, ...]) -> None:
    """Have generated text give the numbers of the lines that it was made from."""
    for block in filter(None, program.blocks.values()):
        block[0].span.source.origins = lines


def _places() -> dict[str, tuple[int, int]]:
    """The location's and the scale's place in each family that has both."""
    return {
        name: (location, scale)
        for name, family in catalogue().distributions.items()
        if (location := family.place("location")) and (scale := family.place("scale"))
    }


def _inputs(name: str, type: Type) -> Iterator[Input]:
    if type.base != "tuple":
        yield Input(name, int if type.base == "int" else float, type.rank)
    for number, part in enumerate(type.parts, 1):
        yield from _inputs(f"{name}.{number}", part.array(type.dims))


def _extents(program: tree.Program) -> list[str]:
    """The data integers that sizes and the ends of loops mention."""
    statements = [s for block in program.blocks.values() for s in block]
    ends: list[tree.Node] = []
    for node in tree.walk(*statements):
        if isinstance(node, tree.Sized):
            ends += node.dims + node.sizes
        elif isinstance(node, tree.For):
            ends.append(node.upper)
    used = {node.declaration for node in tree.walk(*ends) if isinstance(node, tree.Variable)}
    return [x.name for x in program.variables("data") if x in used and x.type == Type("int")]
