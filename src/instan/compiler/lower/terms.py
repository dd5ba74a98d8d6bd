"""Lowering the terms of the target by their roles, in place of adding them all up."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from instan.compiler.ir.expr import Buffer
from instan.compiler.lower.calls import Frame
from instan.compiler.lower.flow import Path, adds_to_target
from instan.compiler.lower.recursion import Recursion
from instan.compiler.lower.roles import LIKELIHOOD, PRIOR, REST, Roles, Term
from instan.compiler.stan import tree


class Terms(Recursion):
    """The prior: every term but the likelihood's. It goes on from the lowering of the set-up."""

    def __init__(self, earlier: Recursion, roles: Roles) -> None:
        vars(self).update(vars(earlier))
        self.roles, self.silent = roles, True
        self.path: Path = ()

    def begin(self) -> None:
        """Called at the start of each entry."""

    def Call(self, node: tree.Call) -> Any:
        outer = self.path
        self.path += (node,) * adds_to_target(node)
        value = super().Call(node)
        self.path = outer
        return value

    def Sample(self, node: Any) -> None:
        if (self.path, node) not in self.roles.at:
            getattr(Recursion, type(node).__name__)(self, node)
        for term in self.roles.at.get((self.path, node), ()):
            self.term(term)

    Increment = Sample

    def term(self, term: Term) -> None:
        if term.role != LIKELIHOOD:
            self.as_written(term)

    def as_written(self, term: Term) -> None:
        if isinstance(term.site.statement, tree.Sample):
            super().Sample(term.site.statement)
        else:
            self.add_all(term.node)

    @contextmanager
    def adding_to(self, cell: Buffer) -> Iterator[None]:
        outer, self.target = self.target, cell
        yield
        self.target = outer


class Priors(Terms):
    """Each top-level prior goes to a cell of its own, with its constants, and the rest of the
    prior to one more. The likelihood is left out, so the target gets only the Jacobian."""

    def begin(self) -> None:
        self.frame = Frame(drops=False)
        self.cells = {term: self.builder.cell("prior", 0.0) for term in self.roles.of(PRIOR)}
        self.rest = self.builder.cell("rest", 0.0)

    def term(self, term: Term) -> None:
        if term.role in (PRIOR, REST):
            with self.adding_to(self.cells.get(term, self.rest)):
                self.as_written(term)

    def needed(self, statements: list[tree.Statement]) -> list[tree.Statement]:
        """Those that the prior depends on, so that its cost does not grow with the data."""
        kept: list[tree.Statement] = []
        wanted: set[tree.Declaration] = set()
        for statement in reversed(statements):
            nodes = list(tree.walk(statement))
            written = [x.target for x in nodes if isinstance(x, tree.Assign)]
            names = {path[0].declaration for x in written for path in tree.paths(x)}  # type: ignore[attr-defined]
            if wanted & {statement, *names} or any(map(self.adds, nodes)):
                kept.append(statement)
                wanted |= {x.declaration for x in nodes if isinstance(x, tree.Variable)}
        return kept[::-1]

    def adds(self, node: Any) -> bool:
        if ((), node) in self.roles.at:
            return any(term.role in (PRIOR, REST) for term in self.roles.at[(), node])
        return isinstance(node, tree.Increment) or adds_to_target(node)
