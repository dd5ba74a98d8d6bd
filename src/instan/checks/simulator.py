"""Putting a question about formulas to the predictor, by way of a program written to answer it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Collection, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from instan.checks.parameters import for_each_draw
from instan.checks.post import given_draws, is_from, own_draws
from instan.checks.prediction import drawable_outcomes
from instan.checks.predictor import NOTHING_NEW, Predictor
from instan.compiler.binding.offers import Offer
from instan.compiler.lower.nodes import ancestry
from instan.compiler.lower.prediction.plan import Question
from instan.errors import CheckError, DataError, warn
from instan.files.sources import read_values
from instan.formulas.tree import suggestion
from instan.formulas.ulam.columns import numbers
from instan.formulas.ulam.new_data import new_inputs
from instan.formulas.ulam.translation import Formulas
from instan.formulas.ulam.variants import Variant, score_of
from instan.results.counts import count_of
from instan.results.draws import Draws
from instan.results.source import Source, formulas_of
from instan.results.trust import warn_if_untrusted
from instan.runs.seeds import choose_seed

Array = np.ndarray
ByName = dict[str, Array]
Names = tuple[str, ...]


class Simulator:
    """Formulas with `count` draws in `post`, any new `data`, and what `replace=` sets.

    If it `repeats`, it uses a draw more than once where there are fewer than n.
    """

    def __init__(
        self, fit: Any, data: Any, n: int | None, post: Any, new_groups: bool, repeats: bool
    ) -> None:
        n = count_of("n", n, optional=True)
        self.model = model = formulas_of(fit)
        titles = [each.title for each in model.columns.values()]
        self.data = None if data is None else read_values(data, titles, partial=True)
        self.new_groups = new_groups
        self.rows = model.plan.rows.value if model.plan.rows else 1  # in the last result
        warn_if_untrusted(fit if post is None else post)
        self.post, self.count = (
            own_draws(fit, n, repeats) if post is None else given_draws(model, post, n, repeats)
        )
        self._replaced: ByName = {}
        self._edited: set[str] = set()  # stored derived values in `post`
        if post is not None and not isinstance(post, Draws):
            self._follow_edits(fit)

    def _follow_edits(self, fit: Any) -> None:
        """Of a stored value in `post` and its sources, whichever was edited counts."""
        plan = self.model.plan
        is_fitted = functools.cache(lambda name: is_from(fit, name, self.post[name]))
        for each in (x for x in plan.derived if x.name in self.post):
            name = each.name
            sources = sorted(plan.sources([each.lines[0].left]) & self.post.keys() - {name})
            are_fitted = all(map(is_fitted, sources))
            if is_fitted(name):
                if not are_fitted:
                    del self.post[name]
            elif are_fitted:
                self._edited.add(name)
            elif each.block != "gq" and not self._follows(name):
                self._edited.add(name)
                warn(
                    f"In post, {name} does not follow from {', '.join(sources)}. It is used as it"
                    " is; to have it worked out from them, leave it out."
                )

    def _follows(self, name: str) -> bool:
        """Whether a stored value is what its line gives for the other draws, if they suffice."""
        predictor = _predictor(self.model, Variant(frozenset({name})))
        try:
            found = predictor.predict(Question((name,), "value"), self.post, self.count, 0)[name]
        except DataError:
            return True
        given = self.post[name]
        return found.shape != given.shape or np.allclose(found, given, 1e-4, 1e-4, equal_nan=True)

    def replace(self, values: Mapping[str, Any]) -> None:
        """Set some parameters or derived names, in all draws or in each."""
        plan = self.model.plan
        known = [each.name for each in plan.order]
        for title, value in values.items():
            if (name := self.model.names.get(title, title)) not in known:
                if name in self.model.columns:
                    raise DataError(f"{title} is data. Give it among the new data instead.")
                raise DataError(f"The model has no {name} to replace.{suggestion(name, known)}")
            self._replaced[name] = numbers(name, self.model.in_order(name, value))
            if plan.variables[name].role == "parameter":
                shape = (self.count, *(size.value for size in plan.variables[name].shape))
                self.post[name] = for_each_draw(name, self._replaced[name], shape)

    def values(self, names: Names, seed: int | None) -> ByName:
        """Of derived names."""
        return self._ask(Question(names, "value"), names, seed)

    def outcomes(self, names: Names, seed: int | None) -> ByName:
        """Of several, each is drawn before the others read it."""
        feed = len(names) > 1
        question = Question(names, "value", drawn=names) if feed else Question(names, "outcome")
        return self._ask(question, names, seed, drawn=frozenset(names))

    def log_lik(self, name: str) -> Array:
        """Each row's. The members of a vector share one."""
        [first, *_] = steps = self.model.plan.steps_of(name)
        if self.model.plan.is_filled(name):
            raise CheckError(
                f"{name} is one joint draw, of which some values are imputed, so it has no log"
                " likelihood of its own. To score it, fit the complete rows."
            )
        if all(step.density.name != "custom" for step in steps):
            # The predictor gives a vector's under its first member, or in its first cell.
            lead = next(x for x in first.line.subject.names if x in self.model.columns)
            with contextlib.suppress(CheckError):
                found = self._ask(Question((lead,), "log_lik"), (lead,), 0)[lead]
                return found[:, :1] if first.width and not first.loops and found.ndim > 1 else found
        if discrete := self.model.program.discrete:
            raise CheckError(
                f"With {', '.join(discrete)} summed out, the rows of {name} have no log likelihoods"
                " of their own. To score them given the draws, add a line `gq> log_lik <- ...`."
            )
        # Where the program does not show whose density a term is, the lines do.
        score = score_of(self.model.plan, name)
        return self._ask(Question((score,), "value"), (name,), 0, scored=(name,))[score]

    def _ask(
        self,
        question: Question,
        names: Names,
        seed: int | None,
        drawn: frozenset[str] = frozenset(),
        scored: Names = (),
    ) -> ByName:
        """`names` are the model's own for what the question asks. See `Variant` for the rest."""
        model, is_new = self.model, self.data is not None
        offered = [model.names[title] for title in self.data or () if title in model.names]
        given = self._given(changed={*offered, *drawn, *self._replaced})
        variant = Variant(
            whole=frozenset({*names, *given}),
            set_by_draw=frozenset({*given, *question.drawn}),
            drawn=drawn,
            scored=scored,
            is_new=is_new,
        )
        predictor, offer = _predictor(model, variant), NOTHING_NEW
        # One vector that is drawn whole feeds nothing, and so reads no imputed value.
        is_whole = len(drawn) == 1 and model.plan.is_filled(*drawn)
        if is_new or (not is_whole and any(column in drawn for column, _, _ in model.plan.gaps)):
            formulas = formulas_of(predictor.source)
            offer = new_inputs(formulas, self.data or {}, self.new_groups, True, drawn)
        if is_new:
            self._require_used(offered, names)
            self._count_rows(offer)
        if drawn or question.kind == "log_lik":
            with predictor.explaining():
                drawable_outcomes(predictor.source, names, question.kind)
        question = question._replace(same_rows=True)
        found = predictor.predict(question, self.post, self.count, choose_seed(seed), offer, given)
        return {name: found[name] for name in question.outcomes}

    def _given(self, changed: Collection[str]) -> ByName:
        """The values that stand in for those which the program would work out or draw."""
        plan, given = self.model.plan, {}
        # Stored derived values in the user's own draws stand, unless their sources change.
        for each in plan.derived:
            # New data may add groups, whose values only the line can give.
            sizes = () if each.name in self._edited else (size.column for size in each.shape)
            sources = plan.sources([each.lines[0].left]).union(sizes)
            if each.name in self.post and sources.isdisjoint(changed):
                given[each.name] = self.post[each.name]
        for name, value in self._replaced.items():
            variable = plan.variables[name]
            goes_by_row = bool(variable.shape) and variable.shape[0].value == self.rows
            if variable.role == "derived" or goes_by_row:
                given[name] = value
        return given

    def _count_rows(self, offer: Offer) -> None:
        rows = self.model.plan.rows
        lengths = [len(x) for x in (*offer.arrays.values(), *offer.latents.values()) if x.ndim]
        if rows and rows.text in offer.arrays:
            self.rows = int(offer.arrays[rows.text])
        elif lengths or not self.data:
            self.rows = next(iter(lengths), 1)

    def _require_used(self, offered: list[str], names: Names) -> None:
        """For single numbers, the length of the new data is of use, whatever they hold."""
        model, plan = self.model, self.model.plan

        def read_by(name: str) -> set[str]:
            is_predictor = name in plan.columns and name not in names
            steps = [] if is_predictor else plan.steps_of(name)
            return plan.sources([node for step in steps for node in step.nodes])

        read = ancestry(names, read_by)
        if offered and read.isdisjoint(offered) and any(plan.variables[k].shape for k in names):
            known = [title for title, name in model.names.items() if name in read - {*names}]
            raise DataError(
                f"Nothing in the new data ({', '.join(offered[:8])}) is used. This reads"
                f" {', '.join(known)}. New data give columns, or parameters that go by row."
            )


_predictors: WeakKeyDictionary[Formulas, dict[Variant, Predictor]] = WeakKeyDictionary()


def _predictor(model: Formulas, variant: Variant) -> Predictor:
    kept = _predictors.setdefault(model, {})
    if variant not in kept:
        formulas = variant.of(model)
        kept[variant] = Predictor(Source.of(formulas), formulas.data)
    return kept[variant]
