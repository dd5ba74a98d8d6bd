"""`link` and `sim`: the book's ways to ask the predictor."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from instan.checks.prediction import drawable_outcomes
from instan.checks.predictor import NOTHING_NEW, Predictor, by_name, for_each_draw, parameters_of
from instan.compiler.binding.offers import Offer
from instan.compiler.lower.nodes import ancestry
from instan.compiler.lower.prediction.plan import Question
from instan.errors import DataError, ProgramError, warn
from instan.files.sources import read_values
from instan.formulas.tree import suggestion
from instan.formulas.ulam.columns import numbers
from instan.formulas.ulam.new_data import new_inputs
from instan.formulas.ulam.plan import Plan
from instan.formulas.ulam.translation import Formulas
from instan.formulas.ulam.variants import Variant, score_of
from instan.inference.settings import check_whole
from instan.results.draws import Draws, Of, spread
from instan.results.quantities.selection import Samples
from instan.results.source import Source
from instan.results.trust import warn_if_untrusted
from instan.runs.approximate.quadratic import Quadratic
from instan.runs.seeds import choose_seed

Array = np.ndarray

DRAWS = 1000


def formulas_of(fit: Any) -> Formulas:
    source = fit.source if isinstance(fit, Draws) else fit
    if not isinstance(source, Source) or not source.formulas:
        raise TypeError(f"This needs a fit made from formulas, and got {type(fit).__name__}.")
    return source.formulas


def link(
    fit: Any,
    data: Any = None,
    n: int | None = None,
    post: Any = None,
    replace: Mapping[str, Any] | None = None,
    flatten: bool = True,
    *,
    vars: Of = None,
    seed: int | None = None,
    new_groups: bool = False,
    refresh: Any = None,
) -> Any:
    """Each linear model, after its inverse link, as draws by rows: one array, or several by name.

    It uses 1,000 draws, or all of those in `post`. A new group gets a fresh varying effect, but
    a label that was not fitted needs `new_groups`.
    """
    request = _Request(fit, data, n, post, replace, new_groups, repeats=False)
    plan, derived = request.model.plan, request.model.derived
    rowwise = [k for k in derived if plan.variables[k].by_row or not plan.variables[k].shape]
    names = request.names(vars, derived, "derived names")
    names = names or [k for k in rowwise if not plan.variables[k].block] or rowwise
    if not names:
        raise ProgramError("The model has no linear model: no line with `<-` goes by row.")
    found = Samples(request.values(tuple(names), seed))
    for name in names:
        if data is not None and _has_gaps(plan, name):
            _warn_of_nan(name, found[name], "no line covers it")
        if found[name].ndim == 1:
            found[name] = np.repeat(found[name][:, None], request.rows, 1)
    return found[names[0]] if flatten and len(names) == 1 else found


def sim(
    fit: Any,
    data: Any = None,
    n: int | None = None,
    post: Any = None,
    vars: Of = None,
    ll: bool = False,
    replace: Mapping[str, Any] | None = None,
    *,
    seed: int | None = None,
    new_groups: bool = False,
    refresh: Any = None,
) -> Any:
    """Simulated outcomes, as draws by rows: of the first outcome, or of each in `vars`.

    Those in `vars` feed those that read them. With `ll`, it is each row's log likelihood.
    """
    request = _Request(fit, data, n, post, replace, new_groups, repeats=True)
    model, plan = request.model, request.model.plan
    if not model.outcome:
        raise ProgramError("The model has no outcome: no name left of `~` is in the data.")
    outcomes = [name for name in model.columns if plan.steps_of(name)]
    names = tuple(request.names(vars, outcomes, "outcomes"))
    names = names or ((model.outcome,) if ll else _drawn_with(plan, model.outcome, outcomes))
    found = Samples(request.scores(names) if ll else request.outcomes(names, seed))
    found.update({name: x[:, None] for name, x in found.items() if x.ndim == 1})
    # Of the fitted rows, those with no log likelihood were left out on purpose.
    for name in names if data is not None or not ll else ():
        causes = ["no line covers it"] if _has_gaps(plan, name) else []
        if causes := causes if ll else [*causes, "its bounds leave nothing"]:
            _warn_of_nan(name, found[name], ", or ".join(causes))
    return found[names[0]] if len(names) == 1 else found


def _drawn_with(plan: Plan, outcome: str, outcomes: Sequence[str]) -> tuple[str, ...]:
    """One draw gives all the members of a `c()`, but for those that serve as predictors."""
    step = plan.steps_of(outcome)[0]
    mates = {*outcomes} - plan.sources([step.right])
    return tuple(x for x in step.line.subject.names if x == outcome or x in mates) or (outcome,)


def _has_gaps(plan: Plan, name: str) -> bool:
    """Whether its conditions may leave some rows without a line."""
    return all(step.line.condition for step in plan.steps_of(name))


def _warn_of_nan(name: str, draws: Array, cause: str) -> None:
    """Draws that failed as a whole have had a warning of their own."""
    if draws.dtype.kind == "f" and np.isnan(draws.sum()):
        holes = np.isnan(draws.reshape(len(draws), -1, 1) if draws.ndim < 3 else draws)
        holes = holes.reshape(*holes.shape[:2], -1).any(axis=2)
        failed = holes.all(axis=1)
        for place in np.argwhere(holes if failed.all() else holes[~failed])[:1]:
            warn(f"Some draws of {name} are NaN, as in row {place[1] + 1}: {cause}.")


class _Request:
    """What `link` and `sim` share: the draws to run on, and what stands in for parts of them.

    If it `repeats`, it uses a draw more than once where there are fewer than n.
    """

    def __init__(
        self,
        fit: Any,
        data: Any,
        n: int | None,
        post: Any,
        replace: Any,
        new_groups: bool,
        repeats: bool,
    ) -> None:
        check_whole("n", n, 1, optional=True)
        self.model = model = formulas_of(fit)
        titles = [each.title for each in model.columns.values()]
        self.data = None if data is None else read_values(data, titles, partial=True)
        self.new_groups = new_groups
        self.rows = model.plan.rows.value if model.plan.rows else 1
        warn_if_untrusted(fit if post is None else post)
        self.post, self.count = (
            _own_draws(fit, n, repeats) if post is None else _given_draws(model, post, n, repeats)
        )
        known = [each.name for each in model.plan.order]
        self.replaced: dict[str, Array] = {}
        for title, value in dict(replace or {}).items():
            if (name := model.names.get(title, title)) not in known:
                raise DataError(f"The model has no {name} to replace.{suggestion(name, known)}")
            shape = (self.count, *(size.value for size in model.plan.variables[name].shape))
            self.replaced[name] = numbers(name, value)
            if model.plan.variables[name].role == "parameter":
                self.post[name] = for_each_draw(name, self.replaced[name], shape)

    def names(self, wanted: Of, allowed: Sequence[str], kind: str) -> list[str]:
        wanted = [wanted] if isinstance(wanted, str) else list(wanted or ())
        wanted = [self.model.names.get(name, name) for name in wanted]
        for name in wanted:
            if name not in allowed:
                raise DataError(f"{name} is not among the model's {kind}: {', '.join(allowed)}.")
        return wanted

    def values(self, names: tuple[str, ...], seed: int | None) -> dict[str, Array]:
        return self._run(Question(names, "value"), names, seed)

    def outcomes(self, names: tuple[str, ...], seed: int | None) -> dict[str, Array]:
        question = (
            Question(names, "value", drawn=names) if names[1:] else Question(names, "outcome")
        )
        return self._run(question, names, seed, drawn=frozenset(names))

    def scores(self, names: tuple[str, ...]) -> dict[str, Array]:
        """The program does not show whose density a `custom` line is, so the lines must say."""
        plan, found = self.model.plan, {}
        for name in names:
            if any(step.density.name == "custom" for step in plan.steps_of(name)):
                question, scored = Question((score_of(plan, name),), "value"), (name,)
                [found[name]] = self._run(question, (name,), 0, scored=scored).values()
            else:
                found |= self._run(Question((name,), "log_lik"), (name,), 0)
        return found

    def _run(
        self,
        question: Question,
        names: tuple[str, ...],
        seed: int | None,
        drawn: frozenset[str] = frozenset(),
        scored: tuple[str, ...] = (),
    ) -> dict[str, Array]:
        """`names` are the model's own for what the question asks."""
        model, is_new = self.model, self.data is not None
        offered = [model.names[title] for title in self.data or () if title in model.names]
        given = self._given({*offered, *drawn, *self.replaced})
        whole, set_by_draw = frozenset({*names, *given}), frozenset({*given, *question.drawn})
        predictor = _predictor(
            model, Variant(whole, set_by_draw, drawn, scored, is_new or bool(drawn))
        )
        variant, offer = formulas_of(predictor.source), NOTHING_NEW
        if is_new:
            offer = new_inputs(variant, self.data, self.new_groups, sets_latents=True)
            self._require_used(offered, names)
            self._count_rows(offer)
        # An outcome that is drawn has no missing values for a column to mark.
        marks = [
            k for k, x in model.plan.columns.items() if x.gaps_of in drawn and k in variant.data
        ]
        if marks:
            offer = offer._replace(
                arrays={k: 0 * variant.data[k] for k in marks} | {**offer.arrays}
            )
        if question.kind != "value" or question.drawn:
            with predictor.explaining():
                drawable_outcomes(predictor.source, names, question.kind)
        question = question._replace(same_rows=True)
        found = predictor.predict(question, self.post, self.count, choose_seed(seed), offer, given)
        return {name: found[name] for name in question.outcomes}

    def _given(self, changed: Collection[str | None]) -> dict[str, Array]:
        """Stored derived values in the user's own draws stand, unless their sources change."""
        plan, given = self.model.plan, {}
        for each in plan.derived:
            sources = plan.sources([each.lines[0].left]) | {size.column for size in each.shape}
            if each.name in self.post and sources.isdisjoint(changed):
                given[each.name] = self.post[each.name]
        for name, value in self.replaced.items():
            variable = plan.variables[name]
            if variable.role == "derived" or [x.value for x in variable.shape[:1]] == [self.rows]:
                given[name] = value
        return given

    def _count_rows(self, offer: Offer) -> None:
        rows = self.model.plan.rows
        lengths = [len(x) for x in (*offer.arrays.values(), *offer.latents.values()) if x.ndim]
        if rows and rows.text in offer.arrays:
            self.rows = int(offer.arrays[rows.text])
        elif lengths or not self.data:
            self.rows = next(iter(lengths), 1)

    def _require_used(self, offered: list[str], names: tuple[str, ...]) -> None:
        """For single numbers, the length of the new data is of use, whatever they hold."""
        model, plan = self.model, self.model.plan

        def read_by(name: str) -> set[str]:
            is_predictor = name in plan.columns and name not in names
            steps = [] if is_predictor else plan.steps_of(name)
            return plan.sources([node for step in steps for node in step.nodes])

        read = ancestry(names, read_by)
        if offered and read.isdisjoint(offered) and any(plan.variables[k].shape for k in names):
            known = ", ".join(
                title for title, name in model.names.items() if name in read - {*names}
            )
            raise DataError(
                f"Nothing in the new data ({', '.join(offered[:8])}) is used. This reads {known}."
                " New data give columns, or parameters that go by row."
            )


def _own_draws(fit: Any, n: int | None, repeats: bool) -> tuple[dict[str, Array], int]:
    if not isinstance(fit, Draws):
        raise TypeError("A model has no draws. Fit it, or pass post=extract_prior(model).")
    if isinstance(fit.method, Quadratic):
        return by_name(fit.layout, fit.method.inside(n or DRAWS)[0]), n or DRAWS
    return parameters_of(fit, n if n and repeats else min(n or DRAWS, fit.num_draws))


def _given_draws(
    model: Formulas, post: Any, n: int | None, repeats: bool
) -> tuple[dict[str, Array], int]:
    known = {each.name for each in model.plan.order}
    values = post if isinstance(post, Draws) else read_values(post)
    names = {model.names.get(title, title): title for title in values}
    draws = {
        k: np.atleast_1d(numbers(k, values[title])) for k, title in names.items() if k in known
    }
    counts = {len(x) for x in draws.values()}
    if len(counts) > 1 or 0 in counts:
        raise DataError("The arrays in post must have one number of draws, and not 0.")
    count = counts.pop() if counts else n or DRAWS
    if n and (n < count or repeats):
        return {name: x[spread(count, n)] for name, x in draws.items()}, n
    return draws, count


_predictors: WeakKeyDictionary[Formulas, dict[Variant, Predictor]] = WeakKeyDictionary()


def _predictor(model: Formulas, variant: Variant) -> Predictor:
    kept = _predictors.setdefault(model, {})
    if variant not in kept:
        formulas = variant.of(model)
        kept[variant] = Predictor(Source.of(formulas), formulas.data)
    return kept[variant]
