"""The one kind of result: draws, their labels, and the method that made them."""

from __future__ import annotations

import functools
import re
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from instan.errors import CheckError, InstanError
from instan.files.layout import Layout, Variable, columns_of, span_of
from instan.results import memory
from instan.results.counts import whole
from instan.results.display.digits import Digits
from instan.results.method import Method
from instan.results.verdict import Finding, Verdict
from instan.statistics import causes
from instan.statistics.convergence import Summary, summarize

if TYPE_CHECKING:
    from instan.compiler.backend import Failure
    from instan.results.problem import Problem
    from instan.results.source import Source

Array = np.ndarray
T = TypeVar("T")
Of = str | Sequence[str] | None

NOT_STORED = "It is derived and not stored: link computes it, and `save>` stores it."


class UnknownName(InstanError, KeyError):
    """A fit has no draws of that name."""

    def __str__(self) -> str:
        return str(self.args[0])  # a KeyError would quote it


class _Cached(functools.cached_property[T]):
    """Computed once, and never while another thread is adding draws."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        with instance.lock:
            return super().__get__(instance, owner)


class Draws:
    """`values` has shape (chains, draws, columns), and `layout` names the columns.

    `failures` are the checks that failed while the values were computed, one for each such draw.
    Without `outputs`, which holds both, they come from the method's points when first needed.
    """

    def __init__(
        self, layout: Layout, method: Method, outputs: tuple[Array, list[Failure]] | None = None
    ) -> None:
        self.layout, self.method, self._outputs = layout, method, outputs
        self.lock = threading.RLock()  # held while the draws grow

    @classmethod
    def of(cls, draws: Draws) -> Self:
        return cls(draws.layout, draws.method, draws._outputs)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.layout, self.method, self._outputs)

    def _output(self) -> tuple[Array, list[Failure]]:
        if self._outputs is None:
            self._outputs = self.posterior.outputs(self.method.points, self.method.seed)
        return self._outputs

    @property
    def values(self) -> Array:
        return self._output()[0]

    @property
    def failures(self) -> list[Failure]:
        return self._output()[1]

    def append(self, values: Array, failures: list[Failure]) -> None:
        self._outputs = np.concatenate([self.values, values], axis=1), self.failures + failures
        self.forget("estimates", "heavy_tails")

    def forget(self, *also: str) -> None:
        """Drop the verdict, since what it rests on has changed."""
        for cached in ("verdict", "findings", *also):
            vars(self).pop(cached, None)

    @property
    def chains(self) -> int:
        return self.values.shape[0]

    @property
    def num_draws_sampling(self) -> int:
        return self.values.shape[1]

    @property
    def num_draws(self) -> int:
        """In all the chains together."""
        return self.chains * self.num_draws_sampling

    # The program

    @property
    def source(self) -> Source | None:
        return self.method.posterior.model if self.method.posterior else None

    @property
    def posterior(self) -> Problem:
        if self.method.posterior is None:
            raise CheckError(
                "This needs draws together with their program and data, as sample gives them."
                " Draws from elsewhere can be compared if they hold a variable log_lik."
            )
        return self.method.posterior

    @property
    def points(self) -> Array:
        """The draws in Stan's unconstrained coordinates, of shape (chains, draws, dimension)."""
        _ = self.posterior  # which says why there are none
        return self.method.points

    @property
    def flat_points(self) -> Array:
        """The points, chain after chain."""
        if not self.points.shape[1]:
            raise CheckError("The fit has no draws.")
        return self.points.reshape(self.num_draws, self.posterior.dimension)

    @property
    def on_demand(self) -> list[Variable]:
        """The variables that are computed when asked for, and not stored."""
        return self.method.posterior.on_demand if self.method.posterior else []

    # Variables

    @property
    def featured(self) -> list[str]:
        """The variables that tables and plots show unless asked for others, if formulas say so."""
        sections = self.source.formulas.sections if self.source and self.source.formulas else {}
        stored = {each.name for each in self.layout.variables}
        return [name for names in sections.values() for name in names if name in stored]

    @property
    def main_columns(self) -> list[int]:
        """Those of the featured variables, or else of the parameters."""
        featured = [each for each in self.layout.variables if each.name in self.featured]
        return [k for each in featured or self.layout.parameters for k in columns_of(each)]

    @property
    def discrete(self) -> list[str]:
        """The parameters that are summed out, and then drawn given the others."""
        return self.source.program.discrete if self.source else []

    @property
    def categories(self) -> Array:
        """For each column, whether it is a cell of a discrete parameter."""
        variables, names = self.layout.variables, self.discrete
        marks = np.array([x.name in names for x in variables], bool)
        return np.repeat(marks, [x.size for x in variables])

    def stan_variable(self, var: str) -> Any:
        """A variable's draws, of shape (chains * draws, ...), chain after chain.

        A cell such as "mu[2]" serves too. A Stan tuple comes as a tuple of its parts' draws.
        """
        cell = re.fullmatch(r"([\w.]+)(?:\[([\d,]+)\])?", str(var).replace(" ", ""))
        if cell and (parts := self._unstored(cell[1])):
            if parts[0].name != cell[1]:
                return tuple(self.stan_variable(part.name) for part in parts)
            return self._compute(parts[0], cell[2])
        rows = self.values.reshape(self.num_draws, self.layout.width)
        for each in self.layout.variables:
            if each.name == var:
                return rows[:, span_of(each)].copy().reshape(len(rows), *each.shape)
        if names := self._names(f"{var}."):
            return tuple(self.stan_variable(name) for name in names)
        if var in self.method.statistics:
            return self.method.statistics[var].flatten()
        if (column := self.layout.column(str(var))) is not None:
            return rows[:, column].copy()
        raise self.lacks(var)

    def _unstored(self, name: object) -> list[Variable]:
        return [x for x in self.on_demand if name in (x.name, x.name.split(".")[0])]

    def _compute(self, variable: Variable, subscripts: str | None) -> Array:
        name, columns = variable.name, np.arange(variable.size).reshape(variable.shape)
        if subscripts:
            numbers = enumerate(map(int, subscripts.split(",")))
            index = [int(self.layout.position(name, axis, i)) - 1 for axis, i in numbers]
            try:
                columns = np.array(np.ravel_multi_index(index, columns.shape))
            except ValueError:
                message = f"The fit has no {name}[{subscripts}]: its size is {columns.shape}."
                raise UnknownName(message) from None
        way_out = f'Ask for cells, such as "{name}[1]".'
        memory.require(8 * self.num_draws * columns.size, name, way_out)
        draws, done = np.empty((self.num_draws, *columns.shape)), 0
        for block in self.posterior.blocks_of(name, self.points, self.method.seed):
            draws[done : done + len(block)] = block[:, columns]
            done += len(block)
        return draws

    def lacks(self, var: str) -> KeyError:
        import difflib

        if self.source and self.source.formulas and var in self.source.formulas.derived:
            return UnknownName(f"The fit has no {var}. {NOT_STORED}")
        if self.method.posterior and str(var).partition("[")[0] in self.method.posterior.data:
            return UnknownName(
                f"The fit has no {var}: that is data, which has no draws. Work out the value in"
                " Python, and write the number in its place."
            )
        labels, cell = self.layout.labels(), str(var).replace(" ", "")
        close = difflib.get_close_matches(cell, self._names() + labels[:1000], 1)
        hint = f"Did you mean {close[0]}?" if close else f"It has {', '.join(self._names())}."
        return UnknownName(f"The fit has no {var}. {hint}")

    def __getitem__(self, var: str) -> Any:
        """A variable, a cell or an expression."""
        try:
            return self.stan_variable(var)
        except KeyError:
            if not isinstance(var, str) or re.fullmatch(r"[\w.]*(\[[\d, ]*\])?", var):
                raise
        return self.evaluate(var)

    def __contains__(self, name: object) -> bool:
        return name in self._names() + self.layout.named_cells() or bool(self._unstored(name))

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def _names(self, prefix: str = "") -> list[str]:
        """The variables, or the parts of the tuple that `prefix` names."""
        found = (each.name for each in self.layout.variables if each.name.startswith(prefix))
        return list(dict.fromkeys(prefix + name[len(prefix) :].split(".")[0] for name in found))

    def evaluate(self, expression: str) -> Array:
        """An expression in Stan's syntax, such as "mu[2] - mu[1]", at each draw."""
        from instan.results.quantities.expressions import evaluate

        return evaluate(self, expression)

    @property
    def column_names(self) -> tuple[str, ...]:
        labels = self.layout.labels(numbered=True)
        return (*self.method.statistics, *(labels[i] for i in self.layout.stan_order()))

    def table(self) -> Array:
        """Everything, of shape (chains, draws, columns), in the order of `column_names`."""
        own = self.values[:, :, self.layout.stan_order()]
        return np.dstack([*self.method.statistics.values(), own])

    # Estimates, and whether to trust them

    @_Cached
    def estimates(self) -> Summary:
        """Means, 5%, 50% and 95% quantiles and diagnostics, as arrays over the columns."""
        return summarize(self.values)

    @_Cached
    def heavy_tails(self) -> dict[int, float]:
        """Pareto k of each column that may have no mean."""
        found, categories = causes.heavy_tails(self.values, self.estimates), self.categories
        return {column: k for column, k in found.items() if not categories[column]}

    @_Cached
    def findings(self) -> list[Finding]:
        """Those of the verdict but for its advice, which takes longer."""
        with np.errstate(all="ignore"):
            return self.method.findings(self)

    @_Cached
    def verdict(self) -> Verdict:
        """Whether the draws can be trusted, and if not, why."""
        with np.errstate(all="ignore"):
            advice = [] if self.method.problems(self) else self.method.advice(self)
        return Verdict((*self.findings, *advice))

    def format(self, longest: int | None = 12, digits: Digits = "honest") -> str:
        """What `print` shows. Variables with more than `longest` cells are shortened.

        With `None`, every cell is shown, and what the algorithm chose for itself.
        """
        formulas = self.source.formulas if self.source else None
        heading = (formulas.heading if formulas else "") + self.method.heading(self)
        if longest is None and (details := self.method.details()):
            heading += f"\n{details}"
        return f"{heading}\n\n{self.method.body(self, longest, digits)}"

    def __repr__(self) -> str:
        return self.format()


def as_list(names: Of) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def one_draw(draws: Any, i: int) -> Any:
    """From a variable's draws, which for a tuple are a tuple of draws."""
    return tuple(one_draw(part, i) for part in draws) if isinstance(draws, tuple) else draws[i]


def spread(count: int, n: int | None, repeats: bool = False) -> Array:
    """The places of n draws, evenly spaced so that every chain has its share; or of all.

    Where there are fewer than n, it gives them all, unless it `repeats` some.
    """
    n = whole(n)
    return np.arange(n) * count // n if n and (n < count or repeats) else np.arange(count)
