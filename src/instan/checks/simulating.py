"""Running a simulation of a model on its draws, and on the fitted data or new data."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from instan.errors import DataError, warn
from instan.files.sources import read_values
from instan.formulas.tree import suggestion
from instan.formulas.ulam.columns import numbers
from instan.formulas.ulam.new_data import new_columns
from instan.formulas.ulam.scope import Column
from instan.formulas.ulam.simulation import Simulation
from instan.formulas.ulam.simulator import Simulator, by_name
from instan.formulas.ulam.translation import Formulas, quote
from instan.inference.settings import check_whole
from instan.results import memory
from instan.results.draws import Draws, spread
from instan.results.source import Source
from instan.results.trust import warn_if_untrusted
from instan.runs.approximate.quadratic import Quadratic
from instan.runs.seeds import choose_seed

Array = np.ndarray
Names = str | Sequence[str] | None

DRAWS = 1000


def model_of(fit: Any) -> Formulas:
    source = fit.source if isinstance(fit, Draws) else fit
    if not isinstance(source, Source) or not source.formulas:
        raise TypeError(f"This needs a fit made from formulas, and got {type(fit).__name__}.")
    return source.formulas


_simulators: WeakKeyDictionary[Formulas, dict[Hashable, Simulator]] = WeakKeyDictionary()


def _new_values(model: Formulas, values: Mapping[str, Any], new_groups: bool) -> dict[str, Column]:
    """What the new data hold of the columns, and of the parameters with a value for each row."""
    plan = model.plan
    new = new_columns(model, values, new_groups)
    for title, name in model.names.items():
        each = plan.variables.get(name)
        if title not in values or not each or each.role != "parameter":
            continue
        if not plan.rows or [size.value for size in each.shape] != [plan.rows.value]:
            raise DataError(f"{title} is a parameter, and does not go by row. Set it in replace=.")
        new[name] = Column(title, numbers(title, values[title]))
    return new


class Request:
    """What `link` and `sim` share: the new columns, and the draws to run on."""

    def __init__(
        self,
        fit: Any,
        data: Any,
        n: int | None,
        post: Any,
        replace: Any,
        new_groups: bool,
        repeat: bool,
    ) -> None:
        check_whole("n", n, 1, optional=True)
        self.model = model = model_of(fit)
        self.new: dict[str, Column] | None = None
        self.offered: list[str] = []
        if data is not None:
            values = read_values(data, [x.title for x in model.columns.values()], partial=True)
            self.new, self.offered = (
                _new_values(model, values, new_groups),
                [str(name) for name in values],
            )
        self.own_post, repeat = post is not None, repeat and n is not None
        warn_if_untrusted(fit if post is None else post)
        if post is None:
            if isinstance(fit, Source):
                raise TypeError("A model has no draws. Fit it, or pass post=extract_prior(model).")
            n = n or DRAWS
            post = (
                by_name(fit.layout.parameters, fit.method.inside(n)[0])
                if isinstance(fit.method, Quadratic)
                else fit
            )
        known = [each.name for each in model.plan.order]
        if isinstance(post, Draws):
            parameters = post.layout.variables if self.own_post else post.layout.parameters
            self.post = {each.name: post[each.name] for each in parameters}
        else:
            values = read_values(post)
            self.post = {model.names.get(k, k): values[k] for k in values}
        self.post = {k: np.atleast_1d(numbers(k, x)) for k, x in self.post.items() if k in known}
        counts = {len(x) for x in self.post.values()}
        if len(counts) > 1 or 0 in counts:
            raise DataError("The arrays in post must have one number of draws, and not 0.")
        self.count = counts.pop() if counts else n or DRAWS
        if n and (n < self.count or repeat):
            self.post = {name: x[spread(self.count, n)] for name, x in self.post.items()}
            self.count = n
        self.replaced = self._replace(dict(replace or {}), known)

    def _replace(self, values: dict[str, Any], known: list[str]) -> set[str]:
        names = {self.model.names.get(name, name): name for name in values}
        for name, written in names.items():
            if name not in known:
                raise DataError(f"The model has no {name} to replace.{suggestion(name, known)}")
            shape = (self.count, *(size.value for size in self.model.plan.variables[name].shape))
            value = numbers(name, values[written])
            if value.shape not in ((), shape[1:], shape):
                raise DataError(f"replace gives {name} the shape {value.shape}, not {shape}.")
            self.post[name] = np.broadcast_to(value, shape)
        return set(names)

    def simulation(self, drawn: Sequence[str] = ()) -> Simulation:
        """Stored derived values in the user's own draws stand, unless their sources change."""
        plan, given = self.model.plan, set(self.replaced)
        changed = {*(self.new or ()), *drawn, *self.replaced}
        for each in plan.derived if self.own_post else ():
            sources = plan.sources([each.lines[0].left]) | {size.column for size in each.shape}
            if each.name in self.post and not sources & changed:
                given.add(each.name)
        return Simulation(plan, self.new, drawn, given)

    def run(
        self,
        simulation: Simulation,
        names: Sequence[str],
        purpose: Hashable,
        seed: int | None,
        counts_rows: bool = False,
    ) -> tuple[dict[str, Array], bool]:
        """Some of a simulation's variables, and whether any draw has failed.

        `purpose` tells apart simulations that give the same names. `counts_rows` says that the new
        data's length alone is of use.
        """
        if self.offered and not (simulation.uses_new or (counts_rows and self.new)):
            read = [each.title for each in simulation.columns.values()]
            read = [title for title in self.model.names if title in read]
            raise DataError(
                f"Nothing in the new data ({', '.join(self.offered[:8])}) is used. This reads"
                f" {', '.join([*read, *simulation.supplied.values()])}. New data give columns,"
                " or parameters that go by row."
            )
        # Planning takes longer than a small run, so that for the fitted data is kept.
        kept = _simulators.setdefault(self.model, {}) if self.new is None else {}
        if (key := (purpose, *names, frozenset(simulation.given))) not in kept:
            kept[key] = Simulator(self.model, simulation)
        memory.require(
            16 * self.count * kept[key].bound.width,
            f"{self.count:,} draws",
            "Lower n, or pass fewer rows.",
        )
        draws, failures = kept[key].run(names, self.post, self.count, choose_seed(seed))
        if failures:
            cause = quote(str(failures[0]), self.model.text)
            if len(failures) == self.count:
                raise DataError(f"Every draw fails. {cause}")
            message = f"{len(failures):,} of {self.count:,} draws fail, and are NaN. {cause}"
            warn(message)
        return draws, bool(failures)

    def names(self, wanted: Names, allowed: Sequence[str], kind: str) -> list[str]:
        wanted = [wanted] if isinstance(wanted, str) else list(wanted or ())
        wanted = [self.model.names.get(name, name) for name in wanted]
        for name in wanted:
            if name not in allowed:
                raise DataError(f"{name} is not among the model's {kind}: {', '.join(allowed)}.")
        return wanted
