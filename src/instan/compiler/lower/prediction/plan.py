"""What to run for a prediction: the few statements that it needs, in order."""

from __future__ import annotations

import copy
from collections.abc import Container, Iterable
from typing import Any, NamedTuple

from instan.compiler.lower.nodes import model_statements
from instan.compiler.lower.prediction.latents import (
    has_centre,
    priors_of,
    redrawing,
    require_normalised,
    varying_effects,
)
from instan.compiler.lower.prediction.outcomes import (
    Compound,
    Draw,
    Outcomes,
    Rewriting,
    observed_by,
    outcomes_of,
)
from instan.compiler.lower.prediction.sizes import Along
from instan.compiler.lower.prediction.summaries import Summaries
from instan.compiler.lower.prediction.uses import (
    Names,
    Unpredictable,
    Uses,
    is_data,
    reads,
    text,
    top_variables,
)
from instan.compiler.lower.roles import LIKELIHOOD, Roles, family_of
from instan.compiler.stan import tree

_UNINFORMED = "which for new rows is drawn from its prior alone"
_ALONE = "Predict new ones in generated quantities."


class Question(NamedTuple):
    """All that the code for a prediction depends on, besides the program.

    The kinds "outcome", "mean" and "log_lik" are a user's. "observed" gives what was seen in place
    of each outcome. For "value", the `outcomes` may be any variables, which are worked out.
    """

    outcomes: tuple[str, ...]
    kind: str
    effects: str = "fitted"  # or population, or new; or prior, which draws every parameter
    kept: tuple[str, ...] = ()  # indices whose effects stay as fitted all the same
    given: tuple[str, ...] = ()  # variables whose values come with each draw
    drawn: tuple[str, ...] = ()  # outcomes that are drawn before anything reads them
    same_rows: bool = False  # whether changed data are of the fitted rows, if they are as many
    changed: tuple[str, ...] = ()  # the data that differ from those fitted
    rows: tuple[str, ...] = ()  # the extents of the rows, if those are new
    grown: tuple[str, ...] = ()  # the extents that have gained groups
    units: tuple[str, ...] = ()  # the extents of all rows and groups
    varying: tuple[str, ...] | None = None  # the varying effects, where they need not be found
    # Standard normal vectors that a Cholesky factor turns into a process. New points come last, so
    # they change no fitted value and get their conditional distribution.
    processes: tuple[str, ...] = ()


class Stage(NamedTuple):
    """Statements that give new values to some variables. The last stage's are the result."""

    subjects: list[tree.Declaration]
    kind: str  # one of a question's, or centre
    statements: list[tree.Statement]
    keeps: bool = False  # whether the fitted cells keep their values


@tree.node
class Blank(tree.Statement):
    """Declares a variable of which only the shape is needed."""

    variable: tree.Declaration


class Slice:
    """Cuts statements down to those that some rewritten terms need. `known` variables need none."""

    def __init__(self, rewriting: Rewriting, summaries: Summaries, known: Names) -> None:
        self.rewriting, self.summaries, self.known = rewriting, summaries, known
        self.values: Names = set()
        self.shapes: Names = set()
        self._met: set[tree.Node] = set()

    def of(self, statements: list[tree.Statement]) -> list[tree.Statement]:
        while True:
            before = len(self._met)
            kept = self._each(statements, True)
            if len(self._met) == before:
                return kept

    def need(self, nodes: Iterable[tree.Node]) -> None:
        for node in nodes:
            if node not in self._met:
                self._met.add(node)
                self.summaries.find([node])
                fitted = set(tree.walk(*self.summaries.frozen))
                values, shapes = reads(node, unread=self.rewriting.unread | fitted)
                self.values |= values
                self.shapes |= shapes

    def _each(self, statements: list[tree.Statement], jumps: bool) -> list[tree.Statement]:
        # Backward, since a statement is needed by those after it.
        kept = [self._keep(x, jumps) for x in reversed(statements)]
        return [x for x in reversed(kept) if x]

    def _keep(self, node: Any, jumps: bool) -> Any:
        """What is left of a statement, or None. `jumps` keeps `break` and `continue`."""
        kept = self._inside(node, jumps)
        if compound := self.rewriting.compounds.get(node):
            self.need([compound.cell])
            return Compound(kept, compound.cell, compound.mentions, span=compound.span)
        return kept

    def _inside(self, node: Any, jumps: bool) -> Any:
        if node in self.rewriting.settled:
            return self._keep(self.rewriting.settled[node], jumps)
        match node:
            case tree.Declaration() if node in (self.values | self.shapes) - self.known:
                is_read = node in self.values
                self.need([*tree.extents(node), *([node.value] if is_read and node.value else [])])
                return node if is_read else Blank(node, span=node.span)
            case tree.Assign() if tree.targets(node) & self.values - self.known:
                self.need([node])
                return node
            case tree.Sample() | tree.Increment() if node in self.rewriting.terms:
                self.need(self.rewriting.terms[node])
                return tree.Block(self.rewriting.terms[node], span=node.span)
            case tree.Jump() if jumps:
                return node
            case tree.Block(statements) if kept := self._each(statements, jumps):
                return tree.Block(kept, span=node.span)
            case tree.If(test, then, otherwise):
                then, otherwise = self._keep(then, jumps), self._keep(otherwise, jumps)
                if then or otherwise:
                    self.need([test])
                    return tree.If(test, then, otherwise, span=node.span)
        if isinstance(node, tree.LOOPS) and self._keep(node.body, False):
            self.need(tree.head(node))
            loop = copy.copy(node)
            loop.body = self._keep(node.body, True)
            return loop
        return None


class Plan:
    """`setup` works out the transformed data anew, from the data in `read`. For each draw,
    `as_fitted` works out what the summaries need of the fitted model. Then come the `stages`.

    Each draw brings the fitted values of the parameters in `supplied`, and those of `given`.
    """

    def __init__(self, program: tree.Program, roles: Roles, uses: Uses, question: Question) -> None:
        self.program, self.roles, self.uses, self.question = program, roles, uses, question
        named = top_variables(program)
        self.changed = {named[name] for name in question.changed}
        self.given = [named[name] for name in question.given]
        self.rows, self.grown = (Along(uses, frozenset(x)) for x in (question.rows, question.grown))
        self.varying = varying_effects(program, roles, Along(uses, frozenset(question.units)))
        if question.varying is not None:
            self.varying = {named[name] for name in question.varying}
        self.processes = {named[name] for name in question.processes}
        self.fates = {named[name]: "observation" for name in question.drawn}
        self._settle_fates()
        renewed = {text(x) for each in self.changed for x in tree.extents(each)} & {*question.units}
        points = {text(x) for each in self.processes for x in tree.extents(each)}
        new = Along(uses, frozenset({*question.rows, *question.grown, *renewed} - points))
        moved = {*self.fates, *(x for x in self.given if x.block == "parameters")}
        self.summaries = Summaries(new, self.changed | moved)
        self.stages: list[Stage] = []
        self.values: Names = set()
        self.shapes: Names = set()

        subjects = [named[name] for name in question.outcomes]
        self.has_categories = False
        if question.kind == "value":
            self._add(Rewriting(), Stage(subjects, "value", []), [])
        else:
            outcomes = Outcomes(uses, roles, set(subjects), question.kind)
            subjects, self.has_categories = outcomes.subjects, outcomes.has_categories
            self.is_joint = any(family.support.rank for family in outcomes.families)
            self._add(outcomes, Stage(subjects, question.kind, []), [])
        must_find = question.effects in ("population", "new") and question.varying is None
        if must_find and not self.varying & self.values:
            advice = "Those are parameters that an index picks, and whose spread is estimated."
            raise Unpredictable(subjects[0], "has no varying effects that can be told", advice)
        self._require_no_stale_effect()

        derived = program.variables("transformed data")
        same = {x for x in derived if not self.changed & uses.made_of({x})}
        cut = Slice(Rewriting(), self.summaries, same)
        cut.values, cut.shapes = self.values, self.shapes
        used = [x for x in program.variables("parameters") if x in cut.values | cut.shapes]
        cut.need(x for each in [*used, *self.given, *subjects] for x in tree.extents(each))
        self.aliases = self._row_counts([*outcomes_of(roles).values(), *subjects])
        cut.need(self.aliases.values())
        self.setup = cut.of(program.blocks["data"] + program.blocks["transformed data"])
        self.frozen, self.summarised = self.summaries.frozen, self.summaries.read
        cut = Slice(Rewriting(), Summaries(new, set()), set())
        cut.values = set(self.summarised)
        self.as_fitted = cut.of(model_statements(program))
        self.read = [x for x in program.variables("data") if x in self.values]
        fitted = {x for x in self.values - {*self.given} if self.fates.get(x) in (None, "grown")}
        self.supplied = [x for x in program.variables("parameters") if x in fitted | cut.values]

    def _row_counts(self, outcomes: list[tree.Declaration]) -> dict[tree.Node, tree.Expression]:
        """An outcome's length, for each size or end of a loop that spells the number of rows."""
        literals = [x for x in self.uses.ends if isinstance(x, tree.Literal)]
        spelt = [x for x in literals if text(x) in self.question.rows]
        lengths = [x for each in outcomes for x in tree.extents(each)[:1]]
        named = [
            x for x in lengths if isinstance(x, tree.Variable) and x.name in self.question.rows
        ]
        return dict.fromkeys(spelt, named[0]) if named else {}

    def _settle_fates(self) -> None:
        """A latent value that is drawn afresh may make another one stale."""
        before = None
        while before != self.fates:
            before = dict(self.fates)
            for each in self.program.variables("parameters"):
                if each not in self.given and (fate := self._fate(each)):
                    self.fates[each] = fate

    def _fate(self, parameter: tree.Declaration) -> str:
        """Whether it is drawn afresh ("outcome"), put at its "centre", or drawn where "grown"."""
        question = self.question
        if question.effects == "prior":
            return "outcome"
        own = set(map(text, tree.extents(parameter)))
        indices = {
            each.by.name
            for each in self.uses.groupings
            if text(each.extent) in own and parameter in self.uses.sources(each.picked)
        }
        is_replaced = question.effects != "fitted" and indices.isdisjoint(question.kept)
        if parameter in self.varying and is_replaced:
            is_centred = question.effects == "population"
            is_centred &= has_centre(model_statements(self.program), self.roles, parameter)
            return "centre" if is_centred else "outcome"
        if self.grown.declared(parameter):
            return "grown"
        is_latent = self.rows.declared(parameter) and not indices
        return "outcome" if is_latent and self._is_stale(parameter) else ""

    def _is_stale(self, latent: tree.Declaration) -> bool:
        """Whether its rows are others, or the predictors in its prior have changed."""
        if not self.question.same_rows or not {*self.question.rows}.isdisjoint(
            self.question.changed
        ):
            return True
        priors = [term.reads for term in priors_of(self.roles, latent)]
        read = {x for each in priors for x in (*each.data, *each.parameters)} - {latent}
        return any(
            x in self.changed or x in self.given or self.fates.get(x, "grown") != "grown"
            for x in read
        )

    def _add(self, rewriting: Rewriting, stage: Stage, waiting: list[tree.Declaration]) -> None:
        """Append a stage, after those of the parameters that it reads."""
        cut = Slice(rewriting, self.summaries, set(self.given))
        statements = model_statements(self.program)
        if stage.kind == "value":
            cut.values |= {*stage.subjects}
            statements = statements + self.program.blocks["generated quantities"]
        else:
            cut.need(x for each in stage.subjects if not is_data(each) for x in bounds_of(each))
        stage.statements.extend(cut.of(statements))
        own = stage.subjects if stage.kind != "value" else []
        drawn = {x for x, fate in self.fates.items() if fate == "observation" and x not in own}
        self.values |= cut.values - drawn
        self.shapes |= cut.shapes | drawn
        self._require_separate(stage)
        for each, fate in self.fates.items():
            if (
                each in cut.values
                and each not in own
                and not any(each in x.subjects for x in self.stages)
            ):
                if each in waiting:
                    raise Unpredictable(each, "has a distribution that depends on itself")
                self._add(*self._drawing(each, fate), [*waiting, *own])
        self.stages.append(stage)

    def _drawing(self, variable: tree.Declaration, fate: str) -> tuple[Rewriting, Stage]:
        if fate == "observation":
            outcomes = Outcomes(self.uses, self.roles, {variable}, "outcome")
            return outcomes, Stage(outcomes.subjects, "outcome", [])
        if fate == "grown" and variable not in self.varying | self.processes:
            advice = "Only varying effects, whose prior has parameters, can predict one."
            raise Unpredictable(variable, "has no value for a new group", advice)
        priors = redrawing(self.roles, variable, fate == "centre")
        if self.question.effects == "prior":
            require_normalised(self.roles, self.uses, variable)
        # One draw serves all the members of a vector that is made of several parameters.
        uses = sorted(tree.variables(*priors.unread), key=lambda use: use.span.start)
        members = list(dict.fromkeys(use.declaration for use in uses))
        return priors, Stage(
            members, "centre" if fate == "centre" else "outcome", [], fate == "grown"
        )

    def _require_separate(self, stage: Stage) -> None:
        """New rows that are tied to each other would be tied to the fitted ones too."""
        redrawn = {x for x in self.fates if self.rows.declared(x) and not is_data(x)}
        for node in tree.walk(*stage.statements):
            if isinstance(node, Draw) and (rank := family_of(node.call).support.rank):
                along = self.grown if stage.keeps else self.rows
                if any(k >= node.place.type.rank - rank for k in along.axes(node.place)):
                    raise Unpredictable(node, "ties the rows or groups together", _ALONE)
            if self._reads_earlier_rows(node) and self.uses.sources(node) & redrawn:
                raise Unpredictable(node, "ties a row's latent value to another's", _ALONE)

    def _reads_earlier_rows(self, node: tree.Node) -> bool:
        match node:
            case tree.Index(value, indices):
                axes = self.rows.axes(value)
                return any(k in axes and _is_shifted(x) for k, x in enumerate(indices))
            case tree.Call("cumulative_sum", [value]):
                return bool(self.rows.axes(value))
            case tree.Assign(tree.Variable() as use, value) if use.declaration in reads(value)[0]:
                return len(self.rows.loops(node)) > len(self.rows.loops(use.declaration))
        return False

    def require_uninformed(self, given: Container[str]) -> None:
        """A draw from a latent value's prior would ignore a measurement of it in the new data."""
        redrawn = {x for x in self.values & {*self.fates} if self.rows.declared(x)}
        # New data may hold what the model is there to predict.
        predicted = {*self.question.outcomes, *self.question.drawn}
        predicted |= (
            {*list(outcomes_of(self.roles))[:1]} if self.question.kind == "value" else set()
        )
        for term in self.roles.of(LIKELIHOOD):
            names = [x.name for x in observed_by(term) if x.name not in predicted]
            for latent in redrawn & term.reads.parameters:
                if names and names[0] in given:
                    why = f"measures {latent.name}, {_UNINFORMED}"
                    advice = f"Leave {names[0]} out, or fit the new rows."
                    raise Unpredictable(term.node, why, advice)

    def _require_no_stale_effect(self) -> None:
        """A fitted effect would hide a change in the predictors of its prior."""
        for each in self.varying & self.values - {*self.fates, *self.given}:
            for term in priors_of(self.roles, each):
                for name in sorted(x.name for x in term.reads.data & self.changed if x.type.rank):
                    why = f"reads {name}, but {each.name} has its fitted values"
                    raise Unpredictable(term.node, why, 'Pass effects="new" or "population".')


def bounds_of(variable: tree.Declaration) -> list[tree.Expression]:
    return variable.sized.bounds if variable.sized else []


def _is_shifted(index: tree.Expression) -> bool:
    return any(isinstance(x, tree.Call) and x.name in ("add", "subtract") for x in tree.walk(index))
