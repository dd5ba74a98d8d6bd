"""The whole rewriting, from a checked program to the text of the one that sums."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from instan.compiler.stan import tree
from instan.compiler.stan.diagnostics import Faults, Report
from instan.compiler.stan.discrete import nodes, terms
from instan.compiler.stan.discrete.cells import Tangle
from instan.compiler.stan.discrete.conditionals import Averaging, Drawing
from instan.compiler.stan.discrete.dependence import Dependence, changed, is_term, kept, leaves
from instan.compiler.stan.discrete.elements import by_cell
from instan.compiler.stan.discrete.elimination import eliminate
from instan.compiler.stan.discrete.folding import fold
from instan.compiler.stan.discrete.inlining import inlined
from instan.compiler.stan.discrete.nests import Nest
from instan.compiler.stan.discrete.nodes import Declare, Refusal, block, inside
from instan.compiler.stan.discrete.plain import declared, has_effect, plain
from instan.compiler.stan.discrete.printer import Printer
from instan.compiler.stan.discrete.sums import added
from instan.compiler.stan.discrete.temporaries import localised
from instan.compiler.stan.discrete.unknowns import unknowns_of
from instan.compiler.stan.limits import room_to_recurse
from instan.compiler.stan.tree import Declaration, Statement

DERIVED, GENERATED = "transformed parameters", "generated quantities"


class Text(NamedTuple):
    code: str
    lines: tuple[int, ...]  # for each line of the code, the user's line behind it, or 0


class ModelStart(Statement):
    """Marks where the model block begins, after the transformed parameters."""


def sum_out(program: tree.Program, uniform: Collection[Declaration] = ()) -> Summation:
    """`Faults` says what cannot be summed, unless only the data can tell.

    The `uniform` parameters have no prior.
    """
    try:
        with room_to_recurse():
            return Summation(program, uniform)
    except Refusal as refusal:
        report = Report()
        report.error("discrete", refusal.span, refusal.message, refusal.fix)
        raise Faults(report.in_order()) from None


class Summation:
    """The discrete parameters become generated quantities, as do the `moved` transformed
    parameters, which depend on them."""

    def __init__(self, program: tree.Program, uniform: Collection[Declaration]) -> None:
        self.program, self.unknowns, self.uniform = program, unknowns_of(program), uniform
        self.blocks = {name: inside(declared(block(*x))) for name, x in program.blocks.items()}
        derived = Dependence(block(*self.blocks[DERIVED]))
        ints = [x for x in program.variables(DERIVED) if x.type.base == "int"]
        self.sources = derived.following([*self.unknowns, *ints])
        self.moved = [x for x in program.variables(DERIVED) if x in self.sources]
        self._refuse_effects(derived)
        self.derived = _independent(derived, self.sources)
        body = self._body()
        while True:
            arrays = {x.variable for x in self.unknowns.values() if x.axes}
            self.found = Dependence(_flattened(by_cell(body, self.sources, arrays)))
            self.discrete = self.found.following(self.sources)
            try:
                self.factors, self.preparations = eliminate(
                    [*self.unknowns.values()], self._factors()
                )
                break
            except Tangle as tangle:
                self.unknowns[tangle.variable].tangle = tangle
        rest = _independent(self.found, self.discrete)
        start = next(k for k, x in enumerate(rest) if isinstance(x, ModelStart))
        self.model = rest[start + 1 :]
        self.summed = self._text(self._draws())

    def _refuse_effects(self, derived: Dependence) -> None:
        for leaf, reads in derived.reads.items():
            if reads & self.sources and has_effect(leaf):
                message = "This call adds to the target, and depends on a discrete parameter."
                raise Refusal(leaf, message, "Move it to `model`.")
        code = [*self.program.functions, *self.blocks[DERIVED], *self.blocks["model"]]
        for node in tree.walk(*code):
            if isinstance(node, tree.Target):
                message = "`target()` has no one value while discrete parameters are summed out."
                raise Refusal(node, message, "Add up the terms that you need in a variable.")

    def _body(self) -> tree.Block:
        """The transformed parameters and the model, with a term for each bound that is at stake."""
        bounds = [x for unknown in self.unknowns.values() for x in unknown.constraint()]
        bounds += [
            x for k, each in self.unknowns.items() if k in self.uniform for x in each.prior()
        ]
        bounds += [x for variable in self.moved for x in terms.within_bounds(variable)]
        model = nodes.made(ModelStart), *bounds, *self.blocks["model"]
        body = block(*self.blocks[DERIVED], *model)
        body = nodes.renewed(plain(body), but_for=self.sources | {*self.program.variables(DERIVED)})
        return terms.as_increments(inlined(plain(body), self.sources), self.sources)

    def _needs(self, goals: list[Statement]) -> tree.Block:
        """The goals with all that they need, but for what the rest of the model leaves ready."""
        last_set: dict[Declaration, int] = {}
        ready, in_model = set(), False
        for place, statement in enumerate(self.found.body.statements):
            in_model |= isinstance(statement, ModelStart)
            if isinstance(statement, Declare) and (in_model or statement.declaration.role == "top"):
                ready.add(statement.declaration)
            last_set |= {x: place for leaf, _ in leaves(statement) for x in changed(leaf)}
        ready -= self.discrete
        needed = self.found.slice(goals, lambda x, place: x in ready and last_set[x] < place)
        _refuse_repeats(needed)
        return needed

    def _factors(self) -> list[Statement]:
        factors = []
        for leaf, reads in self.found.reads.items():
            if is_term(leaf) and reads & self.discrete:
                factor = localised(nodes.renewed(self._needs([leaf])))
                factor = Nest.of(factor, is_term).statement()
                factor = fold(terms.guarded(factor, Dependence(factor).following(self.unknowns)))
                factors += [factor] * any(map(is_term, tree.walk(factor)))
        return factors

    def _after_model(
        self, statements: list[Statement], keeps_terms: bool = False
    ) -> list[Statement]:
        """Statements, after those of the model that they need."""
        new = [fold(x) for x in statements]
        found = Dependence(block(*self.model, *new))
        goals = [leaf for x in new for leaf, _ in leaves(x)]
        if keeps_terms:
            idle = Declare | tree.Assign | tree.Jump
            goals += [x for x in found.around if has_effect(x) or not isinstance(x, idle)]
        needed = found.slice(goals, lambda variable, place: False)
        if not keeps_terms:
            _refuse_repeats(needed)
        return needed.statements

    def _draws(self) -> list[Statement]:
        outputs = [
            nodes.made(Declare, x, nodes.unconstrained(x.sized), at=x)  # type: ignore[arg-type]
            for x in (*self.unknowns, *self.moved)
        ]
        draws = block(*self._after_model(Drawing().through(self.factors)))
        setters = [x for x in self.found.around if changed(x) & {*self.moved}]
        derived = nodes.renewed(self._needs(setters), but_for=self.moved)
        derived = kept(
            derived, lambda x: x if getattr(x, "declaration", None) not in self.moved else None
        )
        return [*outputs, draws, *([derived] if derived else []), *self.blocks[GENERATED]]

    def averaging(self, name: str) -> Text:
        """The program with one generated quantity: the probabilities of an unknown's values."""
        [unknown] = [x for x in self.unknowns.values() if x.variable.name == name]
        way = Averaging(unknown)
        with room_to_recurse():
            return self._text([*way.start(), block(*self._after_model(way.through(self.factors)))])

    def without(self, terms: Collection[Statement]) -> Text:
        """The summed program, less some statements of the model block."""
        model = nodes.rewrite(
            block(*self.program.blocks["model"]), dict.fromkeys(terms, block()).get
        )
        blocks = self.program.blocks | {"model": model.statements}
        return sum_out(nodes.but(self.program, blocks=blocks), self.uniform).summed

    def _text(self, generated: list[Statement]) -> Text:
        blocks: dict[str, Any] = dict(self.blocks)
        preparations = [x for each in self.preparations for x in _statements(fold(each))]
        blocks["transformed data"] = blocks["transformed data"] + preparations
        blocks["parameters"] = [
            x for x in blocks["parameters"] if x.declaration not in self.unknowns
        ]
        blocks[DERIVED] = self.derived
        blocks["model"] = self._after_model([*map(added, self.factors)], keeps_terms=True)
        blocks["model"] = [x for each in blocks["model"] for x in _statements(each)]
        blocks[GENERATED] = generated
        tops = [x.name for name in blocks if name != "model" for x in self.program.variables(name)]
        printer = Printer([*tops, *(x.name for x in self.program.functions)])
        printer.program([*map(declared, self.program.functions)], blocks)
        return Text("".join(f"{line}\n" for line in printer.lines), tuple(printer.origins))


def _independent(found: Dependence, discrete: nodes.Names) -> list[Statement]:
    """The statements that have nothing to do with the discrete parameters."""
    return inside(kept(found.body, lambda x: not (found.reads[x] | changed(x)) & discrete and x))


def _refuse_repeats(needed: tree.Block) -> None:
    for leaf, _ in leaves(needed):
        if has_effect(leaf):
            message = "This adds to the target, and gives a value that a discrete term reads."
            raise Refusal(leaf, message, "Use one function for the value, and one for the target.")


def _statements(node: Statement) -> list[Statement]:
    """Without braces, if they hide nothing."""
    return [node] if any(isinstance(x, Declare) for x in inside(node)) else inside(node)


def _flattened(body: tree.Block) -> tree.Block:
    """Without the braces at its top, whose variables can then be left ready for the sums."""
    inner = [inside(_flattened(x)) if isinstance(x, tree.Block) else [x] for x in body.statements]
    return block(*(x for statements in inner for x in statements))
