"""Draws of parameters, linear models and outcomes, on the fitted data or on new data."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from instan.compiler import Program
from instan.draws import Draws
from instan.errors import DataError, InstanWarning, ProgramError
from instan.formats.layout import Layout
from instan.formats.sources import read_values
from instan.formula.scope import Column
from instan.formula.simulation import Simulation, Undrawable
from instan.formula.tree import suggestion
from instan.formula.writer import Translation, write
from instan.inference.settings import check_whole
from instan.posterior import choose_seed
from instan.rethinking.columns import numbers, read_new_columns
from instan.rethinking.model import FormulaModel, compile_plan, quote, quoting
from instan.runs import memory
from instan.stan.limits import room_to_recurse

Array = np.ndarray
Names = str | Sequence[str] | None

DRAWS = 1000


class Samples(dict[str, Array]):
    """Arrays by name, with the draws first. `post.a` is `post["a"]`."""

    axis_labels: Mapping[str, Any] = {}

    def __getattr__(self, name: str) -> Array:
        if name not in self:
            raise AttributeError(f"There are no draws of {name}.{suggestion(name, self)}")
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        (vars(self) if name == "axis_labels" else self)[name] = value

    def __repr__(self) -> str:
        return f"Samples({', '.join(f'{name}: {np.shape(x)}' for name, x in self.items())})"


class Predicting:
    """The book's functions as methods, for what `ulam` and `quap` return."""

    def link(self, data: Any = None, n: int | None = None, **options: Any) -> Any:
        return link(self, data, n, **options)

    def sim(self, data: Any = None, n: int | None = None, **options: Any) -> Any:
        return sim(self, data, n, **options)


def model_of(fit: Any) -> FormulaModel:
    model = (
        fit
        if isinstance(fit, FormulaModel)
        else getattr(getattr(fit, "posterior", None), "model", None)
    )
    if not isinstance(model, FormulaModel):
        raise TypeError(f"This needs a fit made from formulas, and got {type(fit).__name__}.")
    return model


def chosen(fit: Any, names: Iterable[str], pars: Names = None, omit: Names = None) -> list[str]:
    """The variables that `pars` asks for, or else those that the fit was told to show."""
    names = list(names)
    model = getattr(getattr(fit, "posterior", None), "model", None)
    spelt = getattr(model, "names", {})

    def listed(given: Names) -> list[str]:
        found = [spelt.get(x, x) for x in ([given] if isinstance(given, str) else given or ())]
        for name in found:
            if name not in names:
                hint = suggestion(name, names) or f" It has {', '.join(names)}."
                if name in getattr(model, "derived", ()):
                    hint = " It is derived and not stored: link computes it, and `save>` stores it."
                raise DataError(f"The fit has no {name}.{hint}")
        return found

    hidden = [*listed(omit), *(() if pars else getattr(fit, "_hidden", ()))]
    return [name for name in listed(pars) or names if name not in hidden]


def _spread(count: int, n: int) -> Array:
    """n of the draws, evenly spaced, so that every chain has its share."""
    return np.arange(n) * count // n


def _samples(arrays: Mapping[str, Array], labels: Mapping[str, Any]) -> Samples:
    found = Samples(arrays)
    found.axis_labels = labels
    return found


def extract_samples(
    fit: Any, n: int | None = None, pars: Names = None, clean: bool = True
) -> Samples:
    """The draws of a fit: all, or n spread over the chains. A `quap` gives 10,000 by default."""
    check_whole("n", n, 1, optional=True)
    if not isinstance(fit, Draws):
        raise TypeError(f"extract_samples needs a fit, and got {type(fit).__name__}.")
    draws = fit.gaussian_draws(n or 10 * DRAWS) if hasattr(fit, "gaussian_draws") else fit
    later = [each.name for each in getattr(getattr(draws, "posterior", None), "on_demand", ())]
    known = [*draws, *later] if pars else list(draws)
    names = [name for name in chosen(fit, known, pars) if pars or not clean or name != "log_lik"]
    found = {name: draws[name] for name in names}
    if not clean and not pars:
        if "lp__" in draws.method_variables():
            found["lp__"] = draws["lp__"]
        model = getattr(getattr(fit, "posterior", None), "model", None)
        if "log_lik" not in found and getattr(model, "outcome", None):
            found["log_lik"] = sim(fit, post={name: draws[name] for name in draws}, ll=True)
    count = draws.chains * draws.num_draws_sampling
    if n and n < count:
        found = {name: x[_spread(count, n)] for name, x in found.items()}
    return _samples(found, fit.layout.axis_labels)


@functools.lru_cache(maxsize=32)
def _program(code: str, origins: tuple[int, ...], text: str) -> Program:
    return compile_plan(Translation(code, origins, {}), text)


def run(
    model: FormulaModel,
    simulation: Simulation,
    post: Mapping[str, Any],
    count: int,
    seed: int | None,
) -> Draws:
    """Compile a simulation, and run it on `count` draws of what it has to be supplied with."""
    plan = simulation.plan()
    translation = write(plan)
    seed = choose_seed(seed)
    with quoting(model.formula):
        bound = _program(*translation[:2], model.formula).bind(translation.data, seed)
        memory.require(16 * count * bound.width, f"{count:,} draws", "Lower n, or pass fewer rows.")
        parts = [np.zeros((count, 0))]
        for variable in plan.parameters:
            name = simulation.supplied[variable.name]
            shape = (count, *(size.value for size in variable.shape))
            if name not in post:
                raise DataError(f"post has no draws of {name}.")
            if (values := numbers(name, post[name])).shape != shape:
                raise DataError(f"The draws of {name} have shape {values.shape}, not {shape}.")
            # Stan's unconstrained order takes a matrix by columns.
            parts.append(
                (values.swapaxes(-1, -2) if variable.base == "matrix" else values).reshape(
                    count, -1
                )
            )
        values, failures = bound.outputs(np.hstack(parts), seed, 0)
    return Draws(Layout(bound.variables), values[None], failures)


def _new_values(model: FormulaModel, values: Mapping[str, Any]) -> dict[str, Column]:
    """What the new data hold of the columns, and of the parameters with a value for each row."""
    plan = model.plan
    if "i" in values and "i" in model.names and "i" not in plan.variables:
        raise DataError(
            "`i` counts the rows from 1, and new data cannot set it. For a trend, fit a column."
        )
    given = {k: values[c.title] for k, c in model.columns.items() if c.title in values}
    new = read_new_columns(given, model.columns)
    for title, name in model.names.items():
        each = plan.variables.get(name)
        if title not in values or not each or each.role != "parameter":
            continue
        if not plan.rows or [size.value for size in each.shape] != [plan.rows.value]:
            raise DataError(f"{title} is a parameter, and does not go by row. Set it in replace=.")
        new[name] = Column(title, numbers(title, values[title]))
    return new


class _Request:
    """What `link` and `sim` share: the new columns, and the draws to run on."""

    def __init__(
        self, fit: Any, data: Any, n: int | None, post: Any, replace: Any, repeat: bool
    ) -> None:
        check_whole("n", n, 1, optional=True)
        self.model = model = model_of(fit)
        self.new: dict[str, Column] | None = None
        self.offered: list[str] = []
        if data is not None:
            values = read_values(data)
            self.new, self.offered = _new_values(model, values), [str(name) for name in values]
        self.own_post, repeat = post is not None, repeat and n is not None
        if post is None:
            if fit is model:
                raise TypeError("A model has no draws. Fit it, or pass post=extract_prior(model).")
            n = n or DRAWS
            post = fit.inside(n) if hasattr(fit, "inside") else fit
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
            self.post = {name: x[_spread(self.count, n)] for name, x in self.post.items()}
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

    def run(self, simulation: Simulation, seed: int | None, counts_rows: bool = False) -> Draws:
        """`counts_rows` says that the new data's length alone is of use."""
        if self.offered and not (simulation.uses_new or (counts_rows and self.new)):
            read = [each.title for each in simulation.columns.values()]
            read = [title for title in self.model.names if title in read]
            raise DataError(
                f"Nothing in the new data ({', '.join(self.offered[:8])}) is used. This reads"
                f" {', '.join([*read, *simulation.supplied.values()])}. New data give columns,"
                " or parameters that go by row."
            )
        draws = run(self.model, simulation, self.post, self.count, seed)
        if failures := draws.failures:
            cause = quote(str(failures[0]), self.model.formula)
            if len(failures) == self.count:
                raise DataError(f"Every draw fails. {cause}")
            message = f"{len(failures):,} of {self.count:,} draws fail, and are NaN. {cause}"
            warnings.warn(message, InstanWarning, stacklevel=3)
        return draws

    def names(self, wanted: Names, allowed: Sequence[str], kind: str) -> list[str]:
        wanted = [wanted] if isinstance(wanted, str) else list(wanted or ())
        wanted = [self.model.names.get(name, name) for name in wanted]
        for name in wanted:
            if name not in allowed:
                raise DataError(f"{name} is not among the model's {kind}: {', '.join(allowed)}.")
        return wanted


def link(
    fit: Any,
    data: Any = None,
    n: int | None = None,
    post: Any = None,
    replace: Mapping[str, Any] | None = None,
    flatten: bool = True,
    *,
    vars: Names = None,
    seed: int | None = None,
    refresh: Any = None,
) -> Any:
    """Each linear model, after its inverse link, as draws by rows: one array, or several by name.

    It uses 1,000 draws, or all of those in `post`. A new group gets a fresh varying effect.
    """
    with room_to_recurse():
        request = _Request(fit, data, n, post, replace, repeat=False)
        plan, derived = request.model.plan, request.model.derived
        rowwise = [k for k in derived if plan.variables[k].by_row or not plan.variables[k].shape]
        names = request.names(vars, derived, "derived names")
        names = names or [k for k in rowwise if not plan.variables[k].block] or rowwise
        if not names:
            raise ProgramError("The model has no linear model: no line with `<-` goes by row.")
        simulation = request.simulation()
        for name in names:
            simulation.want(name)
        draws = request.run(simulation, seed, not any(plan.variables[k].shape for k in names))
    rows = simulation.lengths.get(plan.rows.value, plan.rows.value) if plan.rows else 1
    found = {name: draws[name] for name in names}
    found = {k: np.repeat(x[:, None], rows, 1) if x.ndim == 1 else x for k, x in found.items()}
    return found[names[0]] if flatten and len(names) == 1 else Samples(found)


def sim(
    fit: Any,
    data: Any = None,
    n: int | None = None,
    post: Any = None,
    vars: Names = None,
    ll: bool = False,
    replace: Mapping[str, Any] | None = None,
    *,
    seed: int | None = None,
    refresh: Any = None,
) -> Any:
    """Simulated outcomes, as draws by rows: of the first outcome, or of each in `vars`.

    Those in `vars` feed the ones after them. With `ll`, it is each row's log likelihood.
    """
    with room_to_recurse():
        request = _Request(fit, data, n, post, replace, repeat=True)
        plan = request.model.plan
        outcomes = [name for name in request.model.columns if plan.steps_of(name)]
        if not request.model.outcome:
            raise ProgramError("The model has no outcome: no name left of `~` is in the data.")
        names = request.names(vars, outcomes, "outcomes")
        if not names:
            names = [request.model.outcome]
            # One draw gives all the members of a `c()`, but for those that serve as predictors.
            for step in plan.steps_of(names[0])[: not ll]:
                others = set(step.line.subject.names) & set(outcomes) - plan.sources([step.right])
                names = [name for name in step.line.subject.names if name in {*names, *others}]
        simulation = request.simulation(() if ll else names)
        outputs = names
        if ll:
            outputs = [simulation.want_log_likelihood(name) for name in names]
        for k, name in enumerate(() if ll else names):
            needs = plan.sources([step.right for step in plan.steps_of(name)])
            if later := [other for other in names[k + 1 :] if other in needs]:
                raise DataError(f"{name} depends on {later[0]}, so list {later[0]} first in vars.")
            simulation.want(name)
        draws = request.run(simulation, seed)
    found = Samples()
    for name, output in zip(names, outputs, strict=True):
        values = (
            draws[output].reshape(request.count, -1) if draws[output].ndim < 2 else draws[output]
        )
        if not ll and not draws.failures and np.isnan(values).any():
            row = np.argwhere(np.isnan(values))[0, 1] + 1
            message = f"Some draws of {name} are NaN, as in row {row}: its bounds leave nothing."
            warnings.warn(message, InstanWarning, stacklevel=2)
        counts = not ll and plan.variables[name].integer and not np.isnan(values).any()
        found[name] = values.astype(int) if counts else values
    return found[names[0]] if len(names) == 1 else found


def extract_prior(
    fit: Any, n: int = DRAWS, pars: Names = None, *, seed: int | None = None
) -> Samples:
    """Draws from the prior of a fit or of a model, each line's given those that it reads."""
    check_whole("n", n, 1)
    model = model_of(fit)
    plan = model.plan
    # Missing values that only a likelihood speaks of have no prior.
    lacking = {each.value for _, each, _ in plan.merges if not plan.steps_of(each.value)}
    stored = [each for each in plan.derived if each.block in ("transpars", "gq")]
    names = [
        v.name
        for v in (*plan.parameters, *stored)
        if not plan.sources([v.lines[0].subject]) & lacking
    ]
    names = chosen(fit, names, pars)
    for each in plan.parameters:
        if each.name not in lacking and not plan.steps_of(each.name):
            raise ProgramError(f"{each.name} has a flat prior, so there is no prior to draw from.")
    draws = _ancestral(model, names, n, seed)
    if draws is None:
        with warnings.catch_warnings(action="ignore", category=InstanWarning):
            alone = model.remade(prior_only=True)
        with quoting(model.formula):
            draws = alone.sample(seed=seed, iter_sampling=max(n, DRAWS), inits=alone.inits(None))
        if not draws.verdict.trusted:
            warnings.warn(
                f"The prior had to be sampled. {draws.verdict}", InstanWarning, stacklevel=2
            )
    rows = _spread(draws.chains * draws.num_draws_sampling, n)
    return _samples({name: draws[name][rows] for name in names}, model.axis_labels)


def _ancestral(model: FormulaModel, names: list[str], n: int, seed: int | None) -> Draws | None:
    """Independent draws, where every prior can be drawn from directly."""
    plan = model.plan
    priors = [s for s in plan.steps.values() if s.line.arrow == "~" and not plan.observes(s)]
    if any(plan.lookup(step.line.members[0]).role == "derived" for step in priors):
        return None
    simulation = Simulation(plan, drawn=[each.name for each in plan.parameters])
    with room_to_recurse():
        try:
            for name in names:
                simulation.want(name)
        except Undrawable:
            return None
        draws = run(model, simulation, {}, n, seed)
    return None if draws.failures or np.isnan(draws.values).any() else draws
