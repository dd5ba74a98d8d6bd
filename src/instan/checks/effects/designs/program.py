"""The rows of a Stan program, or of the book's formulas."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from instan.checks.effects.designs.base import Design
from instan.compiler.binding.offers import Offer
from instan.compiler.lower.nodes import is_family
from instan.compiler.lower.prediction.latents import priors_of, varying_effects
from instan.compiler.lower.prediction.plan import Question
from instan.compiler.lower.prediction.sizes import Along, Sizes
from instan.compiler.lower.prediction.uses import text, top_variables
from instan.compiler.lower.roles import LIKELIHOOD, family_of
from instan.compiler.stan import tree
from instan.results.draws import Draws
from instan.results.source import formulas_of

Array = np.ndarray


class ProgramDesign(Design):
    """The columns are the program's data with a value for each row, read from its typed tree."""

    def __init__(self, fit: Draws, outcome: str) -> None:
        super().__init__(fit, outcome, fit.posterior.model.title(outcome))
        self.frame = self._read()
        self.trials = self._trials()
        settings = (self.title, self.trials)
        self.predictors = [x for x in self.needed if x not in settings and not self.only_groups(x)]

    def offer(
        self, frame: pd.DataFrame, others: Mapping[str, Any], question: Question, new_groups: bool
    ) -> Offer:
        """What was missing in the fitted rows keeps its imputed values."""
        posterior = self.fit.posterior
        holes = [name for name in frame if question.same_rows and frame[name].isna().any()]
        offer = super().offer(frame.drop(columns=holes), others, question, new_groups)
        kept = [name for name in map(posterior.model.spelt, holes) if name in posterior.data]
        return offer._replace(arrays={**{k: posterior.data[k] for k in kept}, **offer.arrays})

    def is_input(self, name: str) -> bool:
        return self.fit.posterior.model.spelt(name) in self.fit.posterior.data

    def _read(self) -> pd.DataFrame:
        posterior, model = self.fit.posterior, self.fit.posterior.model
        program, data, labels = model.program.unsummed, posterior.data, posterior.labels
        named, self.jumpy = top_variables(program.tree), self._read_by_discrete_priors()
        counts = {k: int(x) for k, x in data.items() if not x.ndim and x.dtype.kind == "i"}
        self._sizes = Sizes(program.uses, counts)
        rows = self._sizes.rows({named[self.outcome]})
        inputs = [
            x.name
            for x in program.tree.variables("data")
            if x.name in data.keys() - model.made_inputs and _first_extent(x) in rows
        ]
        length = len(data.get(self.outcome, data[inputs[0]])) if inputs else 1
        read, varying = self._inputs_read(rows), self._varying_indices(rows)
        indices = {each.by.name for each in program.uses.groupings}
        columns: dict[str, Any] = {}
        for name in inputs:
            title, values = model.title(name), data[name]
            if len(values) != length:
                continue
            if model.formulas and formulas_of(model).columns[name].missing.any():
                values = formulas_of(model).columns[name].values
            own = {title: values}
            if values.ndim > 1:
                own = self._split(title, values, labels.along(name, values.shape)[1:])
            if known := labels.coords.get(labels.indices.get(name, "")):
                codes = {k: np.nan_to_num(x).astype(int) - 1 for k, x in own.items()}
                own = {k: pd.Categorical.from_codes(x, known) for k, x in codes.items()}
                self.categories = known if name == self.outcome else self.categories
            if known or name in indices:
                self.levels |= {k: list(known or np.unique(values).tolist()) for k in own}
            self.whole |= own.keys() if data[name].dtype.kind == "i" else set()
            if name in read:
                self.needed += own
                self.groups |= {name: tuple(own)} if name in varying else {}
            columns |= own
        return pd.DataFrame(columns, index=range(length))

    def _inputs_read(self, rows: frozenset[str]) -> set[str]:
        """Directly, or through the prior of a latent value that each row has."""
        program = self.fit.posterior.model.program.unsummed
        read = set(program.plan(Question((self.outcome,), "outcome")).values)
        for latent in reversed(program.tree.variables("parameters")):
            if latent in read and _first_extent(latent) in rows:
                for term in priors_of(program.roles, latent):
                    read |= {x.declaration for x in tree.variables(term.node)}
        return {each.name for each in program.uses.made_of(read)}

    def _read_by_discrete_priors(self) -> set[str]:
        model = self.fit.posterior.model
        program, read = model.program.unsummed, set()
        for latent in filter(tree.is_discrete, program.tree.variables("parameters")):
            for term in priors_of(program.roles, latent):
                read |= {x.declaration for x in tree.variables(term.node)}
        return {model.title(each.name) for each in program.uses.made_of(read)}

    def _varying_indices(self, rows: frozenset[str]) -> set[str]:
        program = self.fit.posterior.model.program.unsummed
        picks = [(index.name, text(extent)) for index, _, extent in program.uses.groupings]
        groups = Along(program.uses, self._sizes.groups | rows)
        effects = varying_effects(program.tree, program.roles, groups)
        self.varying = tuple(sorted(each.name for each in effects))
        sizes = {text(extent) for each in effects for extent in tree.extents(each)}
        return {index for index, extent in picks if extent in sizes}

    def _trials(self) -> str | float | None:
        posterior = self.fit.posterior
        for term in posterior.model.program.unsummed.roles.of(LIKELIHOOD):
            call: Any = term.node
            is_own = term.variate == self.outcome and is_family(call)
            if is_own and list(family_of(call).arguments)[1:2] == ["N"]:
                size = tree.bare(call.arguments[1])
                match size.value if isinstance(size, tree.Index) else size:
                    case tree.Literal(number):
                        return float(number)
                    case tree.Variable() as use if posterior.model.title(use.name) in self.frame:
                        return posterior.model.title(use.name)
                    case tree.Variable() as use if np.size(posterior.data.get(use.name, ())) == 1:
                        return float(posterior.data[use.name].item())
        return None

    def group_means(self, pooled: Collection[str]) -> dict[str, Array]:
        """The inputs with a value for each group of these indices, with all at a typical one."""
        program, data = self.fit.posterior.model.program.unsummed, self.fit.posterior.data
        sizes = self._sizes.tied(
            text(x.extent) for x in program.uses.groupings if x.by.name in pooled
        )
        skipped = {x.by.name for x in program.uses.groupings} | {*self.fit.posterior.labels.indices}
        found = {}
        for each in program.tree.variables("data"):
            title, extents = self.fit.posterior.model.title(each.name), tree.extents(each)
            by_row = title in self.frame or title in self._matrices
            by_group = _first_extent(each) in sizes and sizes.isdisjoint(map(text, extents[1:]))
            if by_group and not by_row and each.name in data.keys() - skipped:
                values = data[each.name]
                mean = values.mean(axis=0)
                mean = mean.round().astype(values.dtype) if values.dtype.kind == "i" else mean
                found[each.name] = np.broadcast_to(mean, values.shape).copy()
        return found


def _first_extent(variable: tree.Declaration) -> str:
    return "".join(map(text, tree.extents(variable)[:1]))
