"""The distributions that may follow `~`, each in terms of the library's."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from instan.compiler.library import catalogue
from instan.compiler.library.declare import Domain
from instan.compiler.library.domains import count, nonnegative, positive, probability, real
from instan.compiler.library.multivariate import domains
from instan.formulas.parser import expression, fill
from instan.formulas.tree import Node, suggestion

_MVN = "multi_normal(mu, quad_form_diag(Rho, .vector(sigma)))"
# R's names and arguments. Of two forms with one name, the first that fits is taken.
_FORMS = {
    "dnorm(mean=0, sd=1)": "normal(mean, sd)",
    "dcauchy(location=0, scale=1)": "cauchy(location, scale)",
    "dhalfnorm(mean=0, sd=1)": "normal(mean, sd) & T[0,]",
    "dhalfcauchy(location=0, scale=1)": "cauchy(location, scale) & T[0,]",
    "dstudent(nu=2, mu=0, sigma=1)": "student_t(nu, mu, sigma)",
    "dt(df)": "student_t(df, 0, 1)",
    "dlnorm(meanlog=0, sdlog=1)": "lognormal(meanlog, sdlog)",
    "dexp(rate=1)": "exponential(rate)",
    "dunif(min=0, max=1)": "uniform(min, max)",
    "dbeta(shape1, shape2)": "beta(shape1, shape2)",
    "dbeta2(prob, theta)": "beta(prob * theta, (1 - prob) * theta)",
    "dgamma(shape, rate=1)": "gamma(shape, rate)",
    "dgamma(shape, scale)": "gamma(shape, 1 / scale)",
    "dgamma2(mu, scale)": "gamma(mu / scale, 1 / scale)",
    "dchisq(df)": "chi_square(df)",
    "dweibull(shape, scale=1)": "weibull(shape, scale)",
    "dlogis(location=0, scale=1)": "logistic(location, scale)",
    "dpareto(xmin, alpha)": "pareto(xmin, alpha)",
    "dexpnorm(mu, sigma, rate)": "exp_mod_normal(mu, sigma, rate)",
    "dlaplace(location=0, lambda=1)": "double_exponential(location, lambda)",
    "dbern(prob)": "bernoulli(prob)",
    "dbinom(size=1, prob)": "binomial(size, prob)",
    "dbetabinom(size, prob, theta)": "beta_binomial(size, prob * theta, (1 - prob) * theta)",
    "dpois(lambda)": "poisson(lambda)",
    "dgampois(mu, scale)": "neg_binomial_2(mu, scale)",
    "dnbinom(size, prob)": "neg_binomial(size, prob / (1 - prob))",
    "dnbinom(size, mu)": "neg_binomial_2(mu, size)",
    "dgeom(prob)": "neg_binomial(1, prob / (1 - prob))",
    "dzipois(p, lambda)": "zero_inflated_poisson(p, lambda)",
    "dzibinom(p, size, prob)": "zero_inflated_binomial(p, size, prob)",
    "dzibinom(p_zero, size, prob)": "zero_inflated_binomial(p_zero, size, prob)",
    "dzigampois(p, mu, phi)": "zero_inflated_neg_binomial_2(p, mu, phi)",
    "dzagamma2(prob, mu, scale)": "zero_augmented_gamma(prob, mu / scale, 1 / scale)",
    "dordlogit(phi, a)": "ordered_logistic(phi, a)",
    "dcategorical(prob)": "categorical(prob)",
    "ddirichlet(alpha)": "dirichlet(alpha)",
    "dlkjcorr(eta=1)": "lkj_corr(eta)",
    "dmvnorm(mu, Sigma)": "multi_normal(mu, Sigma)",
    "dmvnorm(mu, Rho, sigma)": _MVN,
    "dmvnorm2(mu, sigma, Rho)": _MVN,
    "dmvnormNC(sigma, Rho)": _MVN.replace("mu,", "0,"),
    "GPL2(Dmat, etasq, rhosq, delta)": "multi_normal(0, cov_GPL2(Dmat, etasq, rhosq, delta))",
    "dinvwishart(nu, Sigma)": "inv_wishart(nu, Sigma)",
    "dCJScapture(p, phi)": "capture_history(p, phi)",
}
_ALIASES = {
    "half_normal": "dhalfnorm",
    "half_cauchy": "dhalfcauchy",
    "log_normal": "dlnorm",
    "beta2": "dbeta2",
    "gamma2": "dgamma2",
    "betabinomial": "dbetabinom",
    "gammapoisson": "dgampois",
    "zipoisson": "dzipois",
    "zibinomial": "dzibinom",
    "zigammapoisson": "dzigampois",
    "CJS_capture_history": "dCJScapture",
    "multi_normal": "dmvnorm",
}
# The domains of the arguments above that do not reach a family as they are.
_DOMAINS = {"prob": probability, "Rho": domains.correlation, "sigma": domains.positive_vector}
_DOMAINS |= dict.fromkeys(("theta", "mu", "scale", "etasq", "rhosq", "delta"), positive)
_DOMAINS["Dmat"] = domains.finite_matrix
_AMBIGUOUS = {
    "gamma": "`dgamma(shape, rate)` or `dgamma2(mean, scale)`",
    "beta_binomial": "`dbetabinom(size, prob, theta)` or `custom(beta_binomial_lpmf(y | n, a, b))`",
}
# Families that `functions` builds from the library's: the variate's domain, then the others.
_OCCASIONS = Domain("vector", many=False, lower=0.0, upper=1.0)
_COMPOSED = {
    "zero_inflated_poisson": (count, probability, positive),
    "zero_inflated_binomial": (count, probability, count, probability),
    "zero_inflated_neg_binomial_2": (count, probability, positive, positive),
    "zero_augmented_gamma": (nonnegative, probability, positive, positive),
    "capture_history": (domains.counts, _OCCASIONS, _OCCASIONS),
}
_NO_CUT = (None, None)
# What R calls the centre of a distribution. The first that a form has is meant.
_CENTRES = ("mean", "mu", "location", "lambda", "prob")


@dataclass(frozen=True, eq=False)
class Density:
    """What follows a `~`: a family, `custom`, a `mixture` of `parts`, or "flat"."""

    name: str
    place: Node
    arguments: tuple[Node, ...] = ()
    support: Domain = real
    slots: tuple[tuple[Node, Domain], ...] = ()  # each argument as the user wrote it
    parts: tuple[Density, ...] = ()
    cut: tuple[Node | None, Node | None] = _NO_CUT
    named: Mapping[str, Node] = field(default_factory=dict)  # the same arguments, by name
    centre: str = ""  # the name of the outcome's location, or of its chance of success

    @property
    def discrete(self) -> bool:
        return self.support.type.startswith("int")

    @property
    def is_family(self) -> bool:
        return self.name not in ("custom", "mixture", "flat")

    @property
    def vectorised(self) -> bool:
        """Whether it is a library family of single numbers, which Stan maps over containers."""
        family = catalogue().distributions.get(self.name)
        return bool(family and not any(domain.rank for domain in family.arguments.values()))

    def limits(self, side: int) -> list[Node]:
        """The bounds of its values: the lower ones for side 0, and the upper ones for 1."""
        found = [self.cut[side], limit_of(self.support, side, self.place)]
        if self.name == "uniform" or (self.name, side) == ("pareto", 0):
            found.append(self.arguments[side])
        return [node for node in found if node]

    def call(self, suffix: str, *first: Node) -> Node:
        suffix = "lpmf" if suffix == "lpdf" and self.discrete else suffix
        return self.place.make("call", f"{self.name}_{suffix}", *first, *self.arguments)

    def log(self, variate: Node) -> Node:
        """The log density of one value, with all its constants."""
        if self.name == "custom":
            return self.arguments[0].rewrite(lambda n: variate if n.kind == "outcome" else None)
        if self.name == "mixture":
            terms = [part.log(variate) for part in self.parts]
            if len(terms) == 2:
                return self.arguments[0].into("log_mix", *terms)
            weighted = self.arguments[0].into("log").into("+", self.place.make("call", "c", *terms))
            return weighted.into("log_sum_exp")
        term, (low, high) = self.call("lpdf", variate), self.cut
        if low and self.discrete:
            low = fill("low - 1", low, {"low": low})
        if low and high:
            # Far to the right both cdfs round to 1, so their complements are subtracted.
            tails = {"a": self.call("lcdf", low), "b": self.call("lcdf", high)}
            tails |= {"c": self.call("lccdf", low), "d": self.call("lccdf", high)}
            mass = "ifelse(a < -0.001, log_diff_exp(b, a), log_diff_exp(c, d))"
            return term.into("-", fill(mass, self.place, tails))
        if low:
            return term.into("-", self.call("lccdf", low))
        return term.into("-", self.call("lcdf", high)) if high else term


def limit_of(domain: Domain, side: int, place: Node) -> Node | None:
    limit = (domain.lower, domain.upper)[side]
    return place.make("number", f"{limit:g}") if abs(limit) < float("inf") else None


def density_of(node: Node) -> Density:
    if node.kind == "empty" or (node.calls("skip") and not node.args):
        return Density("flat", node)
    if node.calls("&"):
        return _truncated(density_of(node.args[0]), node.args[1])
    if node.kind != "call" or not node.value[0].isalpha():
        raise node.fault(
            "A distribution, such as `dnorm(0, 1)`, belongs after `~`. Define a value with `<-`:"
            " a regression reads `y ~ dnorm(mu, sigma), mu <- a + b * x`."
        )
    if node.value in _AMBIGUOUS:
        raise node.fault(
            f"`{node.value}` has other arguments in R's ulam than in Stan, so either reading could"
            f" mislead. Write {_AMBIGUOUS[node.value]}."
        )
    if node.value == "custom":
        if len(node.args) != 1:
            raise node.fault("`custom` takes one expression: the log density of a row.")
        return Density("custom", node, node.args)
    return _mixture(node) if node.value == "mixture" else _family(node)


def _truncated(density: Density, bounds: Node) -> Density:
    if bounds.kind != "index" or bounds.args[0].span.text != "T" or len(bounds.args) != 3:
        raise bounds.fault("Write a truncation as `& T[low, high]`, and leave an open end empty.")
    if not density.vectorised:
        raise bounds.fault(f"{density.place.quoted} has no cdf, so it cannot be truncated.")
    return _cut(density, bounds)


def _cut(density: Density, bounds: Node) -> Density:
    ends = zip(bounds.args[1:], density.cut, strict=True)
    low, high = (old if end.kind == "empty" else end for end, old in ends)
    return replace(density, cut=(low, high))


def _mixture(node: Node) -> Density:
    if len(node.args) < 3:
        raise node.fault("Write `mixture(p, first(...), second(...))`, with two or more parts.")
    weights, parts = node.args[0], tuple(map(density_of, node.args[1:]))
    for part in parts:
        plain = part.name != "flat" and not part.support.rank and part.cut == _NO_CUT
        if not plain or part.discrete != parts[0].discrete:
            raise part.place.fault(
                "The parts of a mixture are univariate, uncut, and all discrete or all continuous."
                " Write any other with `custom(log_mix(...))`."
            )
    supports = [part.support for part in parts]
    lower, upper = min(s.lower for s in supports), max(s.upper for s in supports)
    support = replace(supports[0], lower=lower, upper=upper)
    slot = (weights, probability if len(parts) == 2 else domains.simplex)
    slots = (slot, *(each for part in parts for each in part.slots))
    return Density("mixture", node, (weights,), support, slots, parts)


@functools.cache
def _forms(name: str) -> list[tuple[Node, str]]:
    """The ways to call a name: R's, also under the name of the family they equal, and Stan's."""
    found = []
    for form, template in _FORMS.items():
        head = form.split("(")[0]
        if head in (name, _ALIASES.get(name)) or template.startswith(f"{name}("):
            call = expression(form)
            plain = f"{name}({', '.join(argument.value for argument in call.args)})"
            if head in (name, _ALIASES.get(name)) or template == plain:
                found.append((call, template))
    if family := catalogue().distributions.get(name):
        own = f"{name}({', '.join(each.rstrip('_') for each in list(family.arguments)[1:])})"
        found.append((expression(own), own))
    return found


def _bind(form: Node, call: Node) -> dict[str, Node] | None:
    """The arguments by name, as R matches them."""
    named = [each for each in call.args if each.kind == "named"]
    bound = {each.value: each.args[0] for each in named}
    given = [each for each in call.args if each.kind != "named"]
    free = [each for each in form.args if each.value not in bound]
    if len(free) + len(named) != len(form.args) or len(given) > len(free):
        return None
    bound |= {each.value: value for each, value in zip(free, given, strict=False)}
    for each in free[len(given) :]:
        if not each.args:
            return None
        bound[each.value] = call.make("number", each.args[0].value)
    return bound


def is_distribution(name: str) -> bool:
    return bool(_forms(name))


def _family(node: Node) -> Density:
    if not (forms := _forms(node.value)):
        known = [*(form.split("(")[0] for form in _FORMS), *_ALIASES, *catalogue().distributions]
        raise node.fault(f"`{node.value}` is not a distribution.{suggestion(node.value, known)}")
    for form, template in forms:
        if (bound := _bind(form, node)) is not None:
            return _instance(node, template, bound)
    shown = " or ".join(f"`{form.span.text}`" for form, _ in forms)
    raise node.fault(f"These are not the arguments of `{node.value}`. It is {shown}.")


def _instance(node: Node, template: str, bound: dict[str, Node]) -> Density:
    filled, bounds = fill(template, node, bound), None
    if filled.calls("&"):
        filled, bounds = filled.args
    name = filled.value
    support, *wanted = _COMPOSED.get(name) or catalogue().distributions[name].arguments.values()
    pairs = list(zip(filled.args, wanted, strict=False))
    direct = {id(argument): domain for argument, domain in pairs}
    slots = [(x, direct.get(id(x)) or _DOMAINS.get(key, real)) for key, x in bound.items()]
    arguments = [x.into(".vector") if domain.rank == 1 else x for x, domain in pairs]
    has_centre = template in _FORMS.values() and name != "neg_binomial"
    centre = next((key for key in _CENTRES if key in bound and has_centre), "")
    density = Density(
        name, node, tuple(arguments), support, tuple(slots), named=bound, centre=centre
    )
    return _cut(density, bounds) if bounds else density
