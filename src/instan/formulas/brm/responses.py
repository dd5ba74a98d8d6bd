"""One response's parameters: which have formulas, and the lines that give each its value."""

from __future__ import annotations

from math import inf

import numpy as np

from instan.compiler.stan.diagnostics import listed
from instan.formulas.brm import ordinal
from instan.formulas.brm.draft import OTHERS, over_rows, total
from instan.formulas.brm.expressions import number, stan
from instan.formulas.brm.families import CATEGORIES, LINKS, ORDERED, PARAMETERS, WIDE
from instan.formulas.brm.latents import Latents
from instan.formulas.brm.linear import Linear
from instan.formulas.brm.outcomes import Outcome
from instan.formulas.brm.predictors import add_intercept, add_terms
from instan.formulas.brm.priors import Address, Place, Slot
from instan.formulas.brm.reading import Component, Part, Response
from instan.formulas.brm.structures import series_means
from instan.formulas.brm.syntax import key, plain_name, unsupported, word
from instan.formulas.brm.terms import expand
from instan.formulas.brm.varying import VaryingEffects
from instan.formulas.tree import Node, suggestion

_LEAST_SCALE = 2.5


class Parameters:
    """After `lines`, `values` has the text of each parameter in the row at hand.

    A mean is on the scale of its link, and all others on their own. `shared` ones belong to
    several responses.
    """

    def __init__(
        self,
        outcome: Outcome,
        response: Response,
        effects: VaryingEffects,
        latents: Latents,
        shared: dict[str, str],
    ) -> None:
        self.outcome, self.response, self.draft = outcome, response, outcome.draft
        self.effects, self.latents = effects, latents
        self.distribution = distribution = response.distribution
        self.components = distribution.components
        self.ends = (
            [str(k + 1) for k in range(len(self.components))] if self.components[1:] else [""]
        )
        self.before: list[str] = []  # the lines ahead of the loop over rows
        self.lines: list[str] = []
        self.values = dict(shared)
        self.cuts = ""  # an ordinal outcome's thresholds
        self.shares: list[str] = []  # the log of each component's
        self._open: list[str] = []
        self.nonlinear: dict[str, str] = {}
        self._covariates: dict[str, str] = {}
        self.means = self._means()
        others = {
            name + end: (name, each)
            for end, each in zip(self.ends, self.components, strict=True)
            for name in each.family.parameters
            if name != "sigma" or self._has_sigma()
        }
        self.mixing = [f"theta{end}" for end in self.ends if end]
        self._require_known([*self.means, *others, *self.mixing])
        if "ndt" in others:
            self.draft.known["min_Y"] = number(self.draft.data[outcome.name].min())
        for name in sorted(
            others.keys() - shared.keys(),
            key=lambda x: (x in response.fixed, list(others).index(x)),
        ):
            if name not in response.parts:
                self.values[name] = self._scalar(name, *others[name])
        self._add_means()
        for name, (kind, component) in others.items():
            if name in response.parts:
                if name in shared:
                    raise response.places[name].fault(
                        f"With `rescor`, the responses share one {name}."
                    )
                self._add_other(name, kind, component)
        self._add_shares()
        if unused := [
            x for x in self._own_names([*others, *self.mixing]) if x not in self.nonlinear
        ]:
            raise response.places[unused[0]].fault(f"No nonlinear formula uses `{unused[0]}`.")

    def _has_sigma(self) -> bool:
        given = self.outcome.given.get("se")
        return given is None or given.flag("sigma", False)

    def _means(self) -> list[str]:
        """The names of the means. A categorical outcome's reference has none, and an empty name."""
        if self.outcome.support is not CATEGORIES:
            return [f"mu{end}" for end in self.ends]
        categories, given = self.outcome.categories, self.distribution.reference
        if (reference := word(given) if given else categories[0]) not in categories:
            assert given
            raise given.fault(
                f"No category is called {reference!r}.{suggestion(reference, categories)}"
            )
        names = [f"mu{plain_name(x)}" * (x != reference) for x in categories]
        if len(set(names)) < len(names) or "mu" in names:
            raise self.outcome.node.fault("Its categories must differ in their letters or digits.")
        return names

    def _own_names(self, known: list[str]) -> list[str]:
        return [x for x in self.response.places if x not in (*known, *self.means, "mu")]

    def _require_known(self, known: list[str]) -> None:
        response = self.response
        is_nonlinear = any(part.nl for part in response.parts.values())
        for name in self._own_names(known):
            if not is_nonlinear or name in response.fixed:
                known = list(filter(None, known))
                hint = suggestion(name, known) or f" It has {listed(known)}."
                more = " If it is your own, add `nl = TRUE`." * (name in response.parts)
                family = self.components[0].name if self.ends == [""] else "the mixture"
                raise response.places[name].fault(
                    f"`{name}` is no parameter of {family}.{hint}{more}"
                )
        if fixed := [x for x in (*self.means, "mu") if x in response.fixed]:
            raise unsupported(response.places[fixed[0]], "fixed means", "Use `prior(constant())`.")

    def _place(self, dpar: str = "", nlpar: str = "") -> Place:
        return Place(self.outcome.resp, "" if dpar == "mu" else dpar, nlpar)

    def _located(self, component: Component, link: str) -> tuple[float, float]:
        """The median and the spread of the outcome on a link's scale, for default priors."""
        forward = LINKS["log" if component.family.on_log_scale else link].forward
        column = self.draft.frame.value(self.outcome.node)
        if not forward or column.is_categorical:
            return 0, _LEAST_SCALE
        with np.errstate(all="ignore"):
            values = forward(column.values)
            centre = np.median(values)
            spread = 1.4826 * np.median(np.abs(values - centre))
        centre, spread = (round(float(x), 1) if np.isfinite(x) else 0 for x in (centre, spread))
        return centre, max(spread, _LEAST_SCALE)

    def _default(self, kind: str, component: Component) -> str:
        text = component.family.priors.get(kind, PARAMETERS[kind].prior)
        return text.format(scale=number(self._located(component, "identity")[1]))

    def _scalar(self, name: str, kind: str, component: Component) -> str:
        draft, declared, fixed = self.draft, PARAMETERS[kind], self.response.fixed.get(name)
        if fixed and fixed.kind == "text":
            if fixed.value not in self.values or fixed.value.rstrip("0123456789") != kind:
                raise fixed.fault(f"`{name}` can equal only another {kind} that has no formula.")
            return self.values[fixed.value]
        if fixed:
            values = draft.frame.constants(fixed)
            if values.size != 1 or not declared.lower <= values[0] <= declared.upper:
                raise fixed.fault(
                    f"`{name}` takes one number from {declared.lower:g} to {declared.upper:g}."
                )
            return f"({values[0].item()!r})" if values[0] < 0 else repr(values[0].item())
        if kind == "disc":
            return "1"
        slot = Slot(
            Address(name, self._place()),
            self._default(kind, component),
            declared.lower,
            declared.upper,
        )
        return draft.scalar(self._place().named(name), slot, OTHERS)

    def _local(self, place: Place, value: str) -> str:
        name = self.draft.name(
            place.nlpar or "_".join(filter(None, (place.dpar or "mu", place.resp)))
        )
        self.lines.append(f"real {name} = {value};")
        return name

    def _linear(self, place: Place, component: Component) -> Linear:
        scale = self._located(component, component.links["mu"])[1]
        sigma = self.values.get("sigma", "") if not place.dpar else ""
        return Linear(self.draft, place, scale, WIDE, sigma)

    def _formula(self, linear: Linear, part: Part, cell: str = "") -> str:
        if part.nl:
            return self._expression(part.right)
        for node in (x for term in expand(part.right).terms for x in term):
            if key(node) == key(self.outcome.node):
                raise node.fault(f"{node.quoted} is the response, so it cannot predict itself.")
        if add_terms(linear, part, self.effects, self.latents) and not linear.thresholds:
            add_intercept(linear, cell)
        if linear.series and (linear.place.dpar or linear.place.nlpar):
            raise unsupported(linear.series, f"`{linear.series.value}` outside the mean's formula")
        return total(linear.terms)

    def _expression(self, right: Node) -> str:
        text = stan(right, self._meaning)
        self.draft.blame[text] = right
        return text

    def _meaning(self, node: Node) -> str:
        """Of a name in a nonlinear formula: a parameter with a formula, or a column."""
        name, parts = node.value, self.response.parts
        if name in self._open:
            raise node.fault(f"`{name}` is defined by way of itself.")
        if name in self.values and name != "mu":
            return self.values[name]
        if name not in parts or name == "mu":
            if name not in self._covariates:
                self._covariates[name] = self.draft.column(f"C_{name}", node)
            return self._covariates[name]
        if name not in self.nonlinear:
            self._open.append(name)
            place = self._place(nlpar=name)
            value = self._formula(self._linear(place, self.components[0]), parts[name])
            self.nonlinear[self._open.pop()] = self._local(place, value)
        return self.nonlinear[name]

    def _add_means(self) -> None:
        parts, ordered = self.response.parts, self._ordered_intercepts()
        for k, name in enumerate(self.means):
            if not name:
                continue
            component, part = (
                self.components[k % len(self.components)],
                parts.get(name, parts["mu"]),
            )
            linear = self._linear(self._place(name), component)
            centre = self._located(component, component.links["mu"])[0] - self._mean_offset(part)
            linear.intercept = f"student_t(3, {centre:.15g}, {number(linear.scale)})"
            if self.outcome.support is ORDERED:
                linear.thresholds = len(self.outcome.categories) - 1
            value = self._formula(linear, part, ordered and f"{ordered}[{k + 1}]")
            if linear.thresholds:
                is_even = self.distribution.threshold == "equidistant"
                cuts = ordinal.add_thresholds(linear, component.name, is_even)
                self.cuts = " - ".join([cuts, *linear.specific])
            self.values[name] = (
                self._series(linear, value) if linear.series else self._local(linear.place, value)
            )

    def _mean_offset(self, part: Part) -> float:
        offsets = [x.args[0] for x in part.right.walk() if x.calls("offset") and len(x.args) == 1]
        return sum(float(self.draft.frame.numbers(x).mean()) for x in offsets)

    def _ordered_intercepts(self) -> str:
        """The order of a mixture's intercepts tells its components apart."""
        is_ordered, parts = self.distribution.is_ordered, self.response.parts
        if self.ends == [""] or is_ordered is False:
            return ""
        if not all(parts.get(x, parts["mu"]).is_centred for x in self.means):
            if is_ordered:
                raise self.distribution.node.fault("To be ordered, each mean needs an intercept.")
            return ""
        if not is_ordered and len({each.name for each in self.components}) > 1:
            return ""
        return self.draft.declare(
            self._place().named("ordered_Intercept"), f"ordered[{len(self.ends)}]"
        )

    def _series(self, linear: Linear, value: str) -> str:
        """All rows' means come first, since each residual needs those before it."""
        node, draft, component = linear.series, self.draft, self.components[0]
        assert node
        if not component.family.joint or component.links["mu"] != "identity" or self.outcome.gap:
            advice = "It needs a gaussian or student outcome, with the identity link and no `mi`."
            raise unsupported(node, f"`{node.value}` for this response", advice)
        trend, mu = (draft.name(linear.place.named(x)) for x in ("trend", "mu"))
        means = series_means(draft, linear.place, node, self.outcome.node, trend)
        self.before = [f"vector[N] {trend};", *over_rows([*self.lines, f"{trend}[n] = {value};"])]
        self.before.append(f"vector[N] {mu} = {means};")
        self.lines, self.nonlinear = [], {}
        return f"{mu}[n]"

    def _add_other(self, name: str, kind: str, component: Component) -> None:
        link, linear = component.links[kind], self._linear(self._place(name), component)
        is_plain = link == "identity"
        linear.intercept = (
            self._default(kind, component) if is_plain else PARAMETERS[kind].intercept
        )
        value = self._formula(linear, self.response.parts[name])
        self.values[name] = self._local(linear.place, LINKS[link].inverse.format(value))

    def _add_shares(self) -> None:
        """A mixture's shares are a simplex, fixed, or the softmax of all but one formula and 0."""
        draft, parts, fixed, names = (
            self.draft,
            self.response.parts,
            self.response.fixed,
            self.mixing,
        )
        given = [name for name in names if name in self.response.places]
        if names and not given:
            place = self._place()
            theta = draft.simplex(place.named("theta"), Address("theta", place), len(names))
            draft.show(theta, OTHERS, [place.named(name) for name in names])
            self.shares = [f"log({theta}[{end}])" for end in self.ends]
        elif names and all(name in fixed for name in names):
            weights = np.concatenate([draft.frame.constants(fixed[name]) for name in names])
            if len(weights) != len(names) or not ((weights > 0) & (weights < inf)).all():
                raise fixed[names[0]].fault("Each fixed share must be one positive number.")
            self.shares = [f"log({x!r})" for x in (weights / weights.sum()).tolist()]
        elif names:
            if len(given) != len(names) - 1 or fixed.keys() & given:
                message = f"Fix all of {listed(names)}, or give formulas to all but one."
                raise self.response.places[given[0]].fault(message)
            odds = dict.fromkeys(names, "0")
            for name in given:
                linear = self._linear(self._place(name), self.components[names.index(name)])
                linear.intercept = "logistic(0, 1)"
                odds[name] = self._local(linear.place, self._formula(linear, parts[name]))
            whole = self._local(
                self._place("theta"), f"log_sum_exp({{{', '.join(odds.values())}}})"
            )
            self.shares = [f"{each} - {whole}" for each in odds.values()]
