"""Lowering the terms of the target by their roles, in place of adding them all up."""

from typing import Any

from instan.compiler.lower.flow import Path
from instan.compiler.lower.lowering import Lowering
from instan.compiler.lower.nodes import adds_to_target, declarations
from instan.compiler.lower.roles import LIKELIHOOD, PRIOR, REST, Roles, Term
from instan.compiler.lower.treatment import Treatment, add_all
from instan.compiler.stan import tree


class Terms(Treatment):
    """Hands each term to `term`, which here adds all but the likelihood's: that is the prior."""

    def __init__(self, lower: Lowering) -> None:
        super().__init__(lower)
        self.roles = Roles(lower.program)
        self.path: Path = ()
        lower.silent = True

    def value(self, node: Any) -> Any:
        outer = self.path
        self.path = (*outer, node) if adds_to_target(node) else outer
        value = super().value(node)
        self.path = outer
        return value

    def add(self, node: tree.Sample | tree.Increment) -> None:
        if (self.path, node) not in self.roles.at:
            super().add(node)
        for term in self.roles.at.get((self.path, node), ()):
            self.term(term)

    def term(self, term: Term) -> None:
        if term.role != LIKELIHOOD:
            self.as_written(term)

    def as_written(self, term: Term) -> None:
        if isinstance(term.site.statement, tree.Sample):
            super().add(term.site.statement)
        else:
            add_all(self.lower, term.node)


class Priors(Terms):
    """Each top-level prior goes to a cell of its own, and the rest of the prior to one more.

    The likelihood is left out, so the target gets only the Jacobian.
    """

    def __init__(self, lower: Lowering) -> None:
        super().__init__(lower)
        self.cells = {term: self.builder.cell("prior", 0.0) for term in self.roles.of(PRIOR)}
        self.rest = self.builder.cell("rest", 0.0)

    def term(self, term: Term) -> None:
        if term.role in (PRIOR, REST):
            with self.lower.adding_to(self.cells.get(term, self.rest)):
                self.as_written(term)

    def needed(self, statements: list[tree.Statement]) -> list[tree.Statement]:
        """Those that the prior depends on, so that its cost does not grow with the data."""
        kept: list[tree.Statement] = []
        wanted: set[tree.Declaration] = set()
        for statement in reversed(statements):
            is_wanted = wanted & {statement, *tree.written(statement)}
            if is_wanted or any(map(self._adds, tree.walk(statement))):
                kept.append(statement)
                wanted |= declarations(statement)
        return kept[::-1]

    def _adds(self, node: Any) -> bool:
        if ((), node) in self.roles.at:
            return any(term.role in (PRIOR, REST) for term in self.roles.at[(), node])
        return isinstance(node, tree.Increment) or adds_to_target(node)
