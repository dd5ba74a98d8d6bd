"""A fit's rows as its user knows them: one frame, whichever language the model was written in."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from instan.checks.new_data import read_new
from instan.checks.prediction import one_outcome, predictions
from instan.checks.predictor import NOTHING_NEW
from instan.compiler.binding.offers import Offer
from instan.compiler.lower.nodes import is_family
from instan.compiler.lower.prediction.latents import priors_of, varying_effects
from instan.compiler.lower.prediction.plan import Question
from instan.compiler.lower.prediction.sizes import Along, Sizes
from instan.compiler.lower.prediction.uses import bare, text, top_variables
from instan.compiler.lower.roles import LIKELIHOOD, family_of
from instan.compiler.stan import tree
from instan.errors import DataError
from instan.formulas.tree import suggestion
from instan.results.draws import Draws

Array = np.ndarray


class Design:
    """The rows of one `outcome` of a program, as a `frame` with a column for each of their inputs.

    A matrix has a column for each of its own, named as in X[2]. The outcome reads the `predictors`.
    Those in `levels` are categories, and those in `whole` take only integers. `groups` has, for
    each index in the program that picks varying effects, the columns that it is made from.
    """

    def __init__(self, fit: Draws, outcome: str) -> None:
        self.fit, self.outcome, self.title = fit, outcome, fit.posterior.model.title(outcome)
        self.levels: dict[str, list[Any]] = {}
        self.whole: set[str] = set()
        self.groups: dict[str, tuple[str, ...]] = {}
        self.predictors: list[str] = []
        self.trials: str | float = 1  # the column that counts them, or their number
        self.categories: Sequence[Any] = ()  # the outcome's labels
        self._matrices: dict[str, tuple[list[str], tuple[int, ...]]] = {}
        self.frame = self._read()

    def _read(self) -> pd.DataFrame:
        posterior, model = self.fit.posterior, self.fit.posterior.model
        program, data, labels = model.program, posterior.data, posterior.labels
        named = top_variables(program.tree)
        counts = {k: int(x) for k, x in data.items() if not x.ndim and x.dtype.kind == "i"}
        self._sizes = Sizes(program.uses, counts)
        rows = self._sizes.rows({named[self.outcome]})
        inputs = [
            x.name
            for x in program.tree.variables("data")
            if x.name in data.keys() - model.made_inputs and _first_extent(x) in rows
        ]
        length = len(data.get(self.outcome, data[inputs[0]])) if inputs else 1
        read, varying = self._inputs_read(rows), self._varying_indices()
        indices = {each.by.name for each in program.uses.groupings}
        columns: dict[str, Any] = {}
        for name in inputs:
            title, values = model.title(name), data[name]
            if len(values) != length:
                continue
            if model.formulas and model.formulas.columns[name].missing.any():
                values = model.formulas.columns[name].values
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
                self.predictors += own
                self.groups |= {name: tuple(own)} if name in varying else {}
            columns |= own
        self.trials = self._trials(columns)
        return pd.DataFrame(columns, index=range(length))

    def _split(self, title: str, values: Array, axes: Sequence[Any]) -> dict[str, Array]:
        shape = values.shape[1:]
        along = [x or range(1, n + 1) for x, n in zip(axes or [None] * 9, shape, strict=False)]
        names = [
            f"{title}[{','.join(str(x[k]) for x, k in zip(along, index, strict=True))}]"
            for index in np.ndindex(shape)
        ]
        self._matrices[title] = names, shape
        return dict(zip(names, values.reshape(len(values), -1).T, strict=True))

    def _inputs_read(self, rows: frozenset[str]) -> set[str]:
        """Directly, or through the prior of a latent value that each row has."""
        program = self.fit.posterior.model.program
        read = set(program.plan(Question((self.outcome,), "outcome")).values)
        for latent in reversed(program.tree.variables("parameters")):
            if latent in read and _first_extent(latent) in rows:
                for term in priors_of(program.roles, latent):
                    read |= {x.declaration for x in tree.variables(term.node)}
        return {each.name for each in program.uses.made_of(read)}

    def _varying_indices(self) -> set[str]:
        program = self.fit.posterior.model.program
        picks = [(index.name, text(extent)) for index, _, extent in program.uses.groupings]
        groups = Along(program.uses, frozenset(extent for _, extent in picks))
        effects = varying_effects(program.tree, program.roles, groups)
        sizes = {text(extent) for each in effects for extent in tree.extents(each)}
        return {index for index, extent in picks if extent in sizes}

    def _trials(self, columns: Collection[str]) -> str | float:
        posterior = self.fit.posterior
        for term in posterior.model.program.roles.of(LIKELIHOOD):
            call: Any = term.node
            is_own = term.variate == self.outcome and is_family(call)
            if is_own and list(family_of(call).arguments)[1:2] == ["N"]:
                size = bare(call.arguments[1])
                match size.value if isinstance(size, tree.Index) else size:
                    case tree.Literal(number):
                        return float(number)
                    case tree.Variable() as use if posterior.model.title(use.name) in columns:
                        return posterior.model.title(use.name)
                    case tree.Variable() as use if np.size(posterior.data.get(use.name, ())) == 1:
                        return float(posterior.data[use.name].item())
        return 1

    def column(self, name: str) -> pd.Series:
        if not isinstance(name, str) or name not in self.frame:
            raise no_column(name, self.frame.columns, "The model has")
        return self.frame[name]

    def is_binary(self, name: str) -> bool:
        return name not in self.levels and set(self.column(name).dropna().unique()) == {0, 1}

    def only_groups(self, name: str) -> bool:
        """Whether a column does nothing but pick varying effects."""
        return any(name in names for names in self.groups.values())

    def typical(self, name: str) -> Any:
        """A column's mean; or its commonest value, if a mean could not be one of its values."""
        values = self.column(name).dropna()
        in_matrix = any(name in names for names, _ in self._matrices.values())
        if name in self.levels or name == self.trials or (values.nunique() <= 2 and not in_matrix):
            return values.mode().iloc[0]
        mean = values.mean()
        return round(mean) if name in self.whole else mean * (abs(mean) > 1e-9 * values.std())

    def trials_in(self, frame: pd.DataFrame) -> Array:
        count = frame[self.trials] if isinstance(self.trials, str) else self.trials
        return np.ones(len(frame)) * np.asarray(count, float)

    def observed(self) -> Array:
        """The fitted rows' outcomes, on the scale of their predictions, over their trials."""
        question = Question((self.outcome,), "observed")
        [values] = predictions(self.fit, NOTHING_NEW, question, 1, 0)[self.outcome]
        with np.errstate(all="ignore"):
            return values / self.trials_in(self.frame)

    def group_means(self, pooled: Collection[str]) -> dict[str, Array]:
        """The inputs with a value for each group of these indices, with all at a typical one."""
        program, data = self.fit.posterior.model.program, self.fit.posterior.data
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

    def columns_of(self, values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """New values as columns of a frame, and those that are inputs but do not go by row."""
        posterior, columns, others = self.fit.posterior, dict[str, Any](), {}
        for name in values:
            value, spelt = values[name], posterior.model.spelt(name)
            if name in self._matrices:
                matrix, names = self.offer({}, {name: value}).arrays[spelt], self._matrices[name][0]
                if matrix[:1].size != len(names):
                    raise DataError(f"{name} needs a row for each case, of {len(names)} values.")
                columns |= zip(names, matrix.reshape(len(matrix), -1).T, strict=True)
            elif name not in self.frame and spelt in posterior.data:
                others[name] = value
            else:
                columns[name] = value
        return columns, others

    def data(self, frame: Any) -> dict[str, Any]:
        """The reverse of `columns_of`."""
        found = {name: np.asarray(frame[name]) for name in self.frame if name in frame}
        for title, (names, shape) in self._matrices.items():
            parts = [found.pop(name) for name in names if name in found]
            if len(parts) == len(names):
                found[title] = np.column_stack(parts).reshape(-1, *shape)
        return found

    def offer(self, frame: Any, others: Mapping[str, Any], new_groups: bool = False) -> Offer:
        return read_new(self.fit.posterior, {**self.data(frame), **others}, new_groups)


def design_of(fit: Draws, of: str | None = None) -> Design:
    return Design(fit, one_outcome(fit, of, "outcome"))


def no_column(name: Any, known: Collection[str], whose: str) -> DataError:
    names = list(map(str, known))
    hint = suggestion(str(name), names) or f" The columns are {', '.join(names[:30]) or 'none'}."
    return DataError(f"{whose} no column {name}.{hint}")


def _first_extent(variable: tree.Declaration) -> str:
    return "".join(map(text, tree.extents(variable)[:1]))
