"""The statements that observe a row, and the plainer ones from which its outcome is drawn."""

from __future__ import annotations

from typing import NamedTuple

from instan.formulas.brm import ordinal
from instan.formulas.brm.draft import RESIDUALS, Draft, indented, over_rows
from instan.formulas.brm.expressions import vector
from instan.formulas.brm.families import CATEGORIES, LINKS
from instan.formulas.brm.outcomes import CENSORING
from instan.formulas.brm.priors import Address
from instan.formulas.brm.reading import Component
from instan.formulas.brm.responses import Parameters


class Law(NamedTuple):
    """A distribution with its arguments. A `shift` is taken from the outcome first."""

    name: str
    arguments: str
    is_whole: bool
    shift: str = ""

    def of(self, value: str, method: str = "") -> str:
        method = method or ("lpmf" if self.is_whole else "lpdf")
        return f"{self.name}_{method}({value}{self.shift} | {self.arguments})"

    def between(self, lower: str, upper: str) -> str:
        """The log probability above one value and up to another."""
        if lower and upper:
            return f"log_diff_exp({self.of(lower, 'lccdf')}, {self.of(upper, 'lccdf')})"
        return self.of(lower, "lccdf") if lower else self.of(upper, "lcdf")


def branches(cases: list[tuple[str, list[str]]]) -> list[str]:
    """The last case needs no test."""
    if len(cases) == 1:
        return cases[0][1]
    heads = [f"if ({test}) {{" for test, _ in cases[:-1]] + ["{"]
    heads[1:] = [f"}} else {head}" for head in heads[1:]]
    return [
        x for head, case in zip(heads, cases, strict=True) for x in (head, *indented(case[1]))
    ] + ["}"]


class Observation:
    """Of one response. `lines` work out all that its laws read."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters, self.outcome, self.draft = parameters, parameters.outcome, parameters.draft
        self.lines, self.y = list(parameters.lines), f"{self.outcome.name}[n]"
        pairs = zip(parameters.ends, parameters.components, strict=True)
        self.laws = [self._law(end, component) for end, component in pairs]

    def arguments(self, end: str, component: Component, is_fused: bool = False) -> dict[str, str]:
        """The text of each name in a family's law."""
        outcome, known, family = self.outcome, self.parameters.values, component.family
        values = {"shape": "1", "trials": outcome.trials}
        values |= {x: known[x + end] for x in ("mu", *family.parameters) if x + end in known}
        if outcome.error:
            has_own = "sigma" in values
            values["sigma"] = (
                f"sqrt(square({values['sigma']}) + square({outcome.error}))"
                if has_own
                else outcome.error
            )
        if not is_fused:
            values["mu"] = LINKS[component.links["mu"]].inverse.format(values["mu"])
        if outcome.rate:
            values["mu"] += f" + log({outcome.rate})" if is_fused else f" * {outcome.rate}"
            values["shape"] += f" * {outcome.rate}"
        return values

    def _law(self, end: str, component: Component) -> Law:
        outcome, known, cuts = self.outcome, self.parameters.values, self.parameters.cuts
        family, link = component.family, component.links["mu"]
        if cuts:
            name = ordinal.built_in(component.name, link)
            if name and known["disc"] == "1" and cuts.isidentifier():
                return Law(name, f"{known['mu']}, {cuts}", True)
            name = ordinal.define(self.draft, component.name, link)
            return Law(name, f"{known['mu']}, {known['disc']}, {cuts}", True)
        if family.support is CATEGORIES:
            text = family.law.format(mu=vector([known.get(x, "0") for x in self.parameters.means]))
            return Law(*_parted(text), True)
        # The laws that take a link in have no cdfs.
        is_fused = link in family.fused and not outcome.given.keys() & {"cens", "trunc"}
        values = self.arguments(end, component, is_fused)
        if not values.get("ndt", "ndt").isidentifier():  # a number would change the outcome's scale
            value, values["ndt"] = values["ndt"], self.draft.name("ndt")
            self.lines.append(f"real {values['ndt']} = {value};")
        for step, formula in family.steps.items():
            value, values[step] = formula.format(**values), self.draft.name(step + end)
            self.lines.append(f"real {values[step]} = {value};")
        text = (family.fused[link] if is_fused else family.law).format(**values)
        return Law(
            *_parted(text), family.support.whole, f" - {values['ndt']}" if "ndt" in values else ""
        )

    def _mixed(self, terms: list[str]) -> str:
        if len(terms) == 1:
            return terms[0]
        parts = [f"{a} + {b}" for a, b in zip(self.parameters.shares, terms, strict=True)]
        inside = ",\n    ".join(parts)
        return (
            f"log_sum_exp(\n    {inside})"
            if len(parts) == 2
            else f"log_sum_exp({{\n    {inside}}})"
        )

    def _add(self, term: str, weight: str) -> list[str]:
        return [f"target += {weight} * ({term});" if weight else f"target += {term};"]

    def _between(self, lower: str, upper: str) -> str:
        """The log probability above one value and up to another."""
        if not (zeros := self.parameters.components[0].family.zeros):
            return self._mixed([law.between(lower, upper) for law in self.laws])
        low, high = (
            f"({x} < 0 ? 0 : {self._rest(zeros)} + {self.laws[0].of(x, 'lccdf')})"
            for x in (lower, upper)
        )
        if lower and upper:
            return f"log_diff_exp({low}, {high})"
        return low if lower else f"log1m_exp({high})"

    def _rest(self, zeros: str) -> str:
        """The log of what multiplies the law above 0."""
        [law], rest = self.laws, f"log1m({self.parameters.values[zeros]})"
        return f"{rest} - log1m_exp({law.of('0')})" if law.is_whole and zeros == "hu" else rest

    def _range(self) -> tuple[str, str]:
        """Every outcome is above the first value and up to the second, where they are not empty."""
        outcome = self.outcome
        return outcome.lower and outcome.lower + " - 1" * self.laws[0].is_whole, outcome.upper

    def _truncation(self) -> str:
        return f" - {self._between(*self._range())}" if any(self._range()) else ""

    def _seen(self, y: str, weight: str) -> list[str]:
        """For a value that is known exactly."""
        outcome, [law, *others] = self.outcome, self.laws
        if zeros := self.parameters.components[0].family.zeros:
            cases = [(test, term + self._truncation()) for test, term in self._zeros(y, zeros)]
            return branches([(test, self._add(term, weight)) for test, term in cases])
        if weight or others:
            return self._add(self._mixed([x.of(y) for x in self.laws]) + self._truncation(), weight)
        ends = [end and end + law.shift for end in (outcome.lower, outcome.upper)]
        limits = " T[{}, {}]".format(*ends) if any(ends) else ""
        return [f"{y}{law.shift} ~ {law.name}({law.arguments}){limits};"]

    def _zeros(self, y: str, name: str) -> list[tuple[str, str]]:
        """The tests of the outcome, and the log density where each is the first to hold."""
        [law], share = self.laws, self.parameters.values[name]
        zero, other = f"log({share})", f"{self._rest(name)} + {law.of(y)}"
        if name == "zoi":
            ones = self.parameters.values["coi"]
            ends = [
                (f"{y} == 0", f"{zero} + log1m({ones})"),
                (f"{y} == 1", f"{zero} + log({ones})"),
            ]
            return [*ends, ("", other)]
        if law.is_whole and name == "zi":
            zero = f"log_sum_exp({zero}, {other})"
        return [(f"{y} == 0", zero), ("", other)]

    def _censored(self, kind: str) -> str:
        """The log probability of the values that both the censoring and the truncation allow."""
        y, end, (lower, upper) = self.y, self.outcome.end, self._range()
        if kind == "right":
            return self._between(y, upper)
        if kind == "interval":
            return self._between(y, f"min({{{end}, {upper}}})" if upper else end)
        return self._between(lower, y)

    def likelihood(self) -> list[str]:
        outcome, y, weight = self.outcome, self.y, self.outcome.weight
        if outcome.gap:
            true = f"{outcome.latent}[{outcome.gap}]"
            if outcome.noise:
                measured = f"if ({outcome.noise} > 0) {y} ~ normal({true}, {outcome.noise});"
                return [*self._seen(true, weight), measured]
            return branches(
                [(f"{outcome.gap} > 0", self._seen(true, weight)), ("", self._seen(y, weight))]
            )
        cases = []
        for kind in outcome.kinds[1:]:
            term = self._censored(kind) + self._truncation()
            cases.append((f"{outcome.censored} == {CENSORING[kind]}", self._add(term, weight)))
        return branches([*cases, ("", self._seen(y, weight))])

    def drawing(self) -> list[str]:
        law, count = self.laws[0], len(self.outcome.categories)
        if self.parameters.components[0].family.zeros:  # whose terms have no `T[,]`
            ends = ("<", self.outcome.lower), (">", self.outcome.upper)
            never = ["target += negative_infinity();"]
            cases = [(f"{self.y} {sign} {end}", never) for sign, end in ends if end]
            return branches([*cases, ("", self._seen(self.y, ""))])
        if not self.parameters.cuts or law.name.startswith("ordered_"):
            return self._seen(self.y, "")
        logs = self.draft.name("log_chances")
        return [
            f"vector[{count}] {logs};",
            f"for (k in 1:{count}) {logs}[k] = {law.of('k')};",
            f"{self.y} ~ categorical(softmax({logs}));",
        ]


def _parted(call: str) -> tuple[str, str]:
    name, _, arguments = call.partition("(")
    return name, arguments[:-1]


def add_separately(draft: Draft, responses: list[Parameters]) -> None:
    for each in responses:
        seen = Observation(each)
        draft.likelihood += [*each.before, *over_rows([*seen.lines, *seen.likelihood()])]
        draft.drawing += [*each.before, *over_rows([*seen.lines, *seen.drawing()])]


def add_jointly(draft: Draft, responses: list[Parameters]) -> None:
    """Responses whose residuals are correlated."""
    factor = draft.correlation("Lrescor", Address("rescor"), len(responses))
    draft.show_pairs("rescor", factor, [each.outcome.resp for each in responses], RESIDUALS)
    rows = [Observation(each) for each in responses]
    values = [row.arguments("", row.parameters.components[0]) for row in rows]
    mu, sigma = (vector([each[name] for each in values]) for name in ("mu", "sigma"))
    joint = responses[0].components[0].family.joint
    law = joint.format(nu=values[0].get("nu"), mu=mu, sigma=f"diag_pre_multiply({sigma}, {factor})")
    before = [line for each in responses for line in each.before]
    lines = [line for row in rows for line in row.lines]
    for part, ys in (
        (draft.likelihood, [x.outcome.filled.format(x.y) for x in rows]),
        (draft.drawing, [x.y for x in rows]),
    ):
        part += [*before, *over_rows([*lines, f"{vector(ys)} ~ {law};"])]
