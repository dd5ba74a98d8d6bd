"""The left of a formula: the outcome's values, and additions such as `trials` and `cens`."""

from __future__ import annotations

from functools import partial

import numpy as np

from instan.compiler.stan.diagnostics import listed
from instan.errors import DataError
from instan.files.labels import some
from instan.formulas.brm.draft import Draft, bounds
from instan.formulas.brm.families import BINARY, CATEGORIES, ORDERED, Support
from instan.formulas.brm.frames import Frame
from instan.formulas.brm.latents import fitted_places, noise_of
from instan.formulas.brm.reading import Response
from instan.formulas.brm.syntax import Arguments, label, plain_name, source_of, unsupported
from instan.formulas.brm.transforms import cause_of_text
from instan.formulas.tree import Node, suggestion

Array = np.ndarray

SIGNATURES = {
    "trials": "x!",
    "weights": "x! scale",
    "se": "x! sigma",
    "rate": "denom!",
    "cens": "x! y2",
    "trunc": "lb ub",
    "mi": "sdy",
    "thres": "x!",
}
_LACKING = ("subset", "index", "dec", "vint", "vreal", "cat", "bhaz")
CENSORING = {"none": 0, "right": 1, "left": -1, "interval": 2}
_LARGEST, _MOST_CATEGORIES = 2**31 - 1, 500


class Outcome:
    """The attributes that are texts give a value in the row at hand, or are empty.

    `name` is the input with the outcome. With `mi`, a row whose `gap` is above 0 has its value in
    that cell of `latent`.
    """

    def __init__(self, draft: Draft, response: Response, is_alone: bool) -> None:
        self.draft, self.node = draft, response.outcome
        self.title = source_of(self.node).strip("`")
        self.resp = "" if is_alone else plain_name(self.title)
        self.components = response.distribution.components
        supports = [each.family.support for each in self.components]
        self.support = min(supports, key=lambda each: (each.lower, -each.upper, len(each.ends)))
        self.given = {name: self._addition(name, x) for name, x in response.additions.items()}
        if self.node.calls("cbind"):
            raise self.node.fault(
                "For successes and failures, write `successes | trials(total)`. For several"
                " responses, write `mvbind`."
            )
        self.categories = self._categories()
        limits = bounds(
            [self.support.lower],
            [len(self.categories) if self.support.lower == 1 else self.support.upper],
        )
        self.name = draft.rows(
            self.node.value if self.node.kind == "name" else label(self.node),
            self._values,
            "the outcome",
            limits,
        )
        self.trials = self.weight = self.error = self.rate = self.lower = self.upper = ""
        self.censored = self.end = self.gap = self.latent = self.noise = ""
        self.weights = np.ones(draft.frame.length)  # of the fitted rows
        self.kinds: list[str] = []  # of censoring that occur
        if "trials" in self.components[0].family.additions and "trials" not in self.given:
            raise self.node.fault(
                f"{self.components[0].name} needs the number of trials, as in `{self.title} |"
                " trials(n)`. For outcomes of 0 or 1, use bernoulli."
            )
        for name, given in self.given.items():
            if name != "thres":
                getattr(self, f"_add_{name}")(given)
        if self.censored:
            self._require_room()

    def _addition(self, name: str, call: Node) -> Arguments:
        if name in _LACKING:
            raise unsupported(call, f"`{name}`")
        if name not in SIGNATURES:
            hint = suggestion(name, SIGNATURES) or f" Choose from {listed(SIGNATURES)}."
            raise call.fault(f"`{name}` cannot follow a response's bar.{hint}")
        for each in self.components:
            if name not in each.family.additions:
                known = listed(each.family.additions)
                raise call.fault(f"The family {each.name} takes {known}, but not `{name}`.")
        if len(self.components) > 1 and name in ("trunc", "mi"):
            raise unsupported(call, f"`{name}` in a mixture")
        return Arguments(call, SIGNATURES[name])

    def _named(self, stem: str) -> str:
        return f"{stem}_{self.resp}".rstrip("_")

    def coding(self) -> list[str]:
        """Lines on how the data were read, where the opposite reading would fit as well."""
        lines = []
        if self.support is BINARY and self.categories:
            lines.append(
                f"Outcome: {self.categories[1]!r} counts as 1, {self.categories[0]!r} as 0"
            )
        counts = {kind: np.sum(self.censoring == code) for kind, code in CENSORING.items() if code}
        if found := [f"{count:,} {kind}" for kind, count in counts.items() if count]:
            lines.append(f"Censored: {', '.join(found)}")
        return lines

    # The values

    def _categories(self) -> tuple[str, ...]:
        frame, node = self.draft.frame, self.node
        column = frame.value(node)
        if self.support is ORDERED:
            if column.lacks_order:
                message = f"{node.quoted} has labels in no order. Pass an ordered Categorical."
                raise node.fault(message, DataError)
            found = frame.factor(node).levels if column.levels else ()
            count = len(found) or int(min(frame.numbers(node).max(), 2 * _MOST_CATEGORIES))
            if "thres" in self.given:
                count = max(count, frame.count(self.given["thres"], "x", 1) + 1)
            found += tuple(str(k + 1) for k in range(len(found), count))
        elif self.support is CATEGORIES:
            found = frame.factor(node).levels
        elif self.support is BINARY and (column.levels or not np.isin(column.values, (0, 1)).all()):
            if len(found := frame.factor(node).levels) != 2:
                message = f"bernoulli needs two values, but {node.quoted} has {some(found)}."
                raise node.fault(message, DataError)
        else:
            return ()
        if not 2 <= len(found) <= _MOST_CATEGORIES:
            message = f"{node.quoted} must have from 2 to {_MOST_CATEGORIES} categories."
            raise node.fault(message, DataError)
        return found

    def _values(self, rows: Frame) -> Array:
        node, support = self.node, self.support
        if self.categories and (support is not ORDERED or rows.fitted.value(node).levels):
            return rows.factor(node).values.astype(int) - (support is BINARY)
        if rows.value(node).levels and not rows.is_new:
            raise node.fault(
                cause_of_text(node, rows.whole(node))
                or f"{node.quoted} holds labels, and {self.components[0].name} needs"
                f" {support.words}. Use bernoulli, categorical, or an ordinal family such as"
                " cumulative.",
                DataError,
            )
        values = rows.numbers(node, gaps="mi" in self.given and rows.is_as_fitted(node))
        if np.isnan(values).all():
            raise node.fault(f"{node.quoted} is missing in every row.", DataError)
        values = np.where(np.isnan(values), np.nanmedian(values), values)  # never read
        wanted = f"{self.components[0].name} needs {support.words}"
        rows.require(node, _within(values, support), wanted + _advice(values, support))
        return values.astype(int) if support.whole else values

    def _column(self, stem: str, node: Node, support: Support) -> str:
        def values(rows: Frame) -> Array:
            found = rows.numbers(node)
            rows.require(node, _within(found, support), f"`{stem}` takes {support.words}")
            return found.astype(int) if support.whole else found

        return self.draft.rows(self._named(stem), values, node.span.text) + "[n]"

    def _require(self, ok: Array, wanted: str) -> None:
        self.draft.frame.require(self.node, ok | self.draft.frame.value(self.node).missing, wanted)

    def _data(self, text: str) -> Array:
        return self.draft.data[text.removesuffix("[n]")]

    # The additions

    def _add_trials(self, given: Arguments) -> None:
        self.trials = self._column(
            "trials", given["x"], Support("whole numbers from 0", 0, whole=True)
        )
        self._require(
            self._data(self.name) <= self._data(self.trials), "that is more than its trials"
        )

    def _add_weights(self, given: Arguments) -> None:
        self.weight = self._column("weights", given["x"], Support("numbers from 0", 0))
        self.weights = self._data(self.weight)
        if given.flag("scale", False):
            scale = 1 / self.weights.mean().item()
            self.weight, self.weights = f"{scale!r} * {self.weight}", scale * self.weights

    def _add_se(self, given: Arguments) -> None:
        ends = () if given.flag("sigma", False) else (0,)
        self.error = self._column("se", given["x"], Support("numbers above 0", 0, ends=ends))

    def _add_rate(self, given: Arguments) -> None:
        self.rate = self._column("rate", given["denom"], Support("numbers above 0", 0, ends=(0,)))

    def _add_trunc(self, given: Arguments) -> None:
        y, is_whole = self._data(self.name), self.support.whole

        def limit(node: Node, rounding: np.ufunc, rows: Frame) -> Array:
            values = rows.value(node).values
            rows.require(
                node, ~np.isnan(values) & (not rows.value(node).levels), "must be a number"
            )
            if is_whole:
                return rounding(values).clip(1 - _LARGEST, _LARGEST - 1).astype(int)
            # A bound includes its own value, which matters only for further zeros.
            return np.where(values == 0, -1, values) if self.components[0].family.zeros else values

        for name, rounding, test in (
            ("lb", np.ceil, np.greater_equal),
            ("ub", np.floor, np.less_equal),
        ):
            if name in given and not np.isinf(self.draft.frame.value(given[name]).values).all():
                text = (
                    self.draft.rows(self._named(name), partial(limit, given[name], rounding))
                    + "[n]"
                )
                self._require(test(y, self._data(text)), "that lies outside `trunc`")
                setattr(self, "lower" if name == "lb" else "upper", text)

    def _add_cens(self, given: Arguments) -> None:
        node, end = given["x"], given.get("y2")

        def codes(rows: Frame) -> Array:
            column = rows.value(node)
            values = column.values
            if column.levels:
                named = [
                    {k[: len(x)]: v for k, v in CENSORING.items()}.get(x, np.nan)
                    for x in column.levels
                ]
                values = np.array([np.nan, *named])[np.nan_to_num(values).astype(int)]
            kinds = self.kinds or CENSORING
            allowed = listed((f"{CENSORING[x]} or {x!r}" for x in kinds), "or")
            rows.require(
                node, np.isin(values, [CENSORING[x] for x in kinds]), f"`cens` takes {allowed}"
            )
            return values.astype(int)

        def ends(rows: Frame) -> Array:
            assert end
            y, is_interval = self._values(rows), codes(rows) == CENSORING["interval"]
            values = np.where(is_interval, rows.numbers(end, gaps=True), y)
            is_above = (values > y) & _within(values, Support("", whole=self.support.whole))
            rows.require(end, is_above | ~is_interval, "an interval must end above its start")
            return values.astype(y.dtype)

        self.censored = self.draft.rows(self._named("cens"), codes, node.span.text) + "[n]"
        seen = {0, *self._data(self.censored).tolist()}
        self.kinds = [kind for kind, code in CENSORING.items() if code in seen]
        if "interval" in self.kinds:
            if not end:
                raise node.fault("Intervals need their upper ends, as in `cens(kind, upper)`.")
            self.end = self.draft.rows(self._named("cens_end"), ends, end.span.text) + "[n]"

    @property
    def censoring(self) -> Array:
        """Each fitted row's code in `CENSORING`."""
        return (
            self._data(self.censored) if self.censored else np.zeros(self.draft.frame.length, int)
        )

    def _require_room(self) -> None:
        """A censored value needs some probability between itself and the truncation."""
        y, why = self._data(self.name), "it is censored there, and `trunc` allows no value"
        if self.upper:
            self._require((self.censoring <= 0) | (y < self._data(self.upper)), f"{why} above")
        if self.lower and not self.support.whole:
            self._require((self.censoring >= 0) | (y > self._data(self.lower)), f"{why} below")

    def _add_mi(self, given: Arguments) -> None:
        draft, node, error = self.draft, self.node, given.get("sdy")
        if "cens" in self.given:
            raise unsupported(node, "`mi` together with `cens`")
        missing = draft.frame.value(node).missing
        is_latent = missing | bool(error)
        if not is_latent.any():
            return
        size = draft.constant(self._named("N_latent"), "int<lower=1>", is_latent.sum())
        places = partial(fitted_places, node, is_latent.cumsum() * is_latent)
        self.gap = (
            draft.rows(self._named("J_latent"), places, "0 where it is known", "<lower=0>") + "[n]"
        )
        ends = [self.support.lower], [self.support.upper]
        title = self._named("Yl" if error else "Ymi")
        self.latent = draft.declare(title, f"vector{bounds(*ends)}[{size}]")
        draft.show(self.latent, "", [f"{title}[{k + 1}]" for k in np.flatnonzero(is_latent)])

        def noise(rows: Frame) -> Array:
            assert error
            if rows.is_new:
                raise error.fault(
                    "New measurements have no fitted true values to score.", DataError
                )
            return noise_of(rows.fitted, error, ~missing) * ~missing

        if error:
            self.noise = draft.rows(self._named("noise"), noise, "0 where it is missing") + "[n]"

    @property
    def filled(self) -> str:
        """The text of its true value, with braces for the one that was given."""
        return f"({self.gap} > 0 ? {self.latent}[{self.gap}] : {{}})" if self.gap else "{}"


def _within(values: Array, support: Support) -> Array:
    inside = (support.lower <= values) & (values <= support.upper) & ~np.isin(values, support.ends)
    return inside & ((values % 1 == 0) & (values <= _LARGEST) | (not support.whole))


def _advice(values: Array, support: Support) -> str:
    if values.min() != 0 or support.lower < 0:
        return ""
    if support is ORDERED:
        return ". Add 1 to it"
    return ". For zeros, use a hurdle or zero-inflated family" * (0 in support.ends)
