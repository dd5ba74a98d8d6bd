"""Telling the likelihood from the priors, term by term, or saying why that cannot be done."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from instan.compiler.library import catalogue
from instan.compiler.library.declare import Distribution
from instan.compiler.lower.flow import Density, Flow, Loop, Names, Reads, Site, is_density
from instan.compiler.lower.nodes import Origins, addends, adds_to_target, is_family, value_of
from instan.compiler.stan import tree
from instan.compiler.stan.limits import room_to_recurse

# A term is of the likelihood; a top-level prior; or the rest of the prior, which is group-level
# densities, Jacobians and constants. A loose term names no variate, so its role is settled later,
# by the other terms in its loop.
LIKELIHOOD, PRIOR, REST, UNCLEAR, _LOOSE = "likelihood", "prior", "rest", "unclear", "loose"


@dataclass(eq=False)
class Term:
    """A statement, or one addend of it."""

    site: Site
    node: tree.Expression
    reads: Reads
    role: str = REST
    variate: str = ""  # the name of what is observed, unless the term is written by hand
    doubt: str = ""  # why it is unclear
    serves: frozenset[str] = frozenset()  # the other variates that its cdfs censor or truncate

    @property
    def line(self) -> int:
        return self.site.statement.span.line

    @property
    def text(self) -> str:
        whole = self.node is value_of(self.site.statement)
        text = " ".join((self.site.statement if whole else self.node).span.text.split())
        return text.rstrip(";") if len(text) <= 80 else text[:77] + "..."

    @property
    def data(self) -> Names:
        """The containers that it reads, or that decide whether it runs."""
        return frozenset(x for x in self.reads.data if not x.type.scalar) | self.site.control

    @property
    def observed(self) -> list[Density]:
        """Its calls on data, with those on its `variate` first."""
        found = [each for each in self.reads.densities if _kind(each) == LIKELIHOOD]
        found.sort(key=lambda each: (each.call.span.start, each.variate.name))
        return sorted(found, key=lambda each: each.variate.name != self.variate)

    @property
    def may_truncate(self) -> bool:
        """Whether it holds a cdf, and takes something away."""
        calls = {x.name for x in tree.walk(self.node) if isinstance(x, tree.Call)}
        return bool(calls & {"minus", "subtract"}) and any(x.endswith("cdf") for x in calls)

    @property
    def is_density(self) -> bool:
        """Whether it is one call of a density, and nothing else."""
        return isinstance(self.node, tree.Call) and self.node.name.endswith(("_lpdf", "_lpmf"))

    @property
    def is_residual(self) -> bool:
        """Whether its variate is an observation less something unknown."""
        return any(each.variate.parameters for each in self.observed)

    @property
    def truncation(self) -> tree.Truncation | None:
        return getattr(self.site.statement, "truncation", None)


class Roles:
    """`terms` are in the program's order, and `at` has those of each path and statement.

    Each pass of a loop in `wholes` is one observation. `strays` are terms with no parameter that
    may be part of the likelihood, but cannot be given to one observation.
    """

    def __init__(self, program: tree.Program) -> None:
        with room_to_recurse():
            flow = Flow(program)
            self.at = {key: _split(site) for key, site in flow.sites.items()}
        self.terms = [term for terms in self.at.values() for term in terms]
        self.wholes: set[Loop] = set()
        for term in self.terms:
            _classify(term, flow.scaled)
        self._tell_bounds_from_outcomes()
        named, loose = self.of(LIKELIHOOD), self.of(_LOOSE)
        for term in loose:
            self._attach(term, named, len(loose))
        self.strays: list[Term] = []
        if constants := [term for term in self.of(REST) if not term.reads.parameters]:
            self._place(constants, Origins(program))
        for term in self.of(REST):
            # Beside an observation, a bare -log(sigma) may be its own or a prior's.
            bare = term.reads.parameters and not term.reads.densities
            if bare and _company(term, self.of(LIKELIHOOD)):
                _doubt(term, "may belong to the likelihood or to a prior")
            elif any(self._is_censored(term, each) for each in term.reads.densities):
                _doubt(term, "may be the likelihood of censored values, which their bounds observe")
        for term in self.of(UNCLEAR):
            term.serves = self._truncated_by(term)

    def of(self, role: str) -> list[Term]:
        return [term for term in self.terms if term.role == role]

    def without_prior(self, parameters: list[tree.Declaration]) -> list[tree.Declaration]:
        """Those that no term but the likelihood's is about."""
        priors = [term.reads for term in self.terms if term.role != LIKELIHOOD]
        variates = [x for each in priors for x in [d.variate for d in each.densities] or [each]]
        held = {x for variate in variates for x in variate.parameters}
        return [x for x in parameters if x not in held]

    def uniform(self, parameters: list[tree.Declaration]) -> list[tree.Declaration]:
        """Those without a prior, and with no term written by hand that could hold one."""
        by_hand = [x for x in self.terms if not x.is_density]
        held = {x for term in by_hand for x in term.reads.parameters}
        return [x for x in self.without_prior(parameters) if x not in held]

    def bears_on(self, term: Term, name: str) -> bool:
        """Whether a term is part of what is said about a variate."""
        if term.variate or name in term.serves:
            return name in (term.variate, *term.serves)
        loops = self.wholes & {*term.site.loops}
        mates = [other for other in self.of(LIKELIHOOD) if loops & {*other.site.loops}]
        return any(
            name in ([each.variate] if each.variate else [x.name for x in each.data])
            for each in [term, *mates]
        )

    def _tell_bounds_from_outcomes(self) -> None:
        """Outcomes have densities. Beside those, other data under a cdf are their bounds."""
        exact = [x for x in self.of(LIKELIHOOD) if any(map(_is_exact, x.observed))]
        for term in exact:
            term.variate = next(filter(_is_exact, term.observed)).variate.name or ""
        outcomes = {term.variate for term in exact}
        for term in self.of(LIKELIHOOD) + self.of(_LOOSE):
            if term in exact or not term.variate:
                continue
            mates = [x for loop in term.site.loops[-1:] for x in _inside(loop, exact)]
            others = [x for x in mates if _are_alternatives(term, x)]
            # Arithmetic on a cdf with the parameters of a density beside it is a part of that.
            adjusts = any(x not in others and _given(x) & _given(term) for x in mates)
            if own := [x.variate.name for x in term.observed if x.variate.name in outcomes]:
                term.variate = own[0]
            elif mates and (term.role == _LOOSE or (adjusts and not is_density(term.node))):
                term.role, term.variate = _LOOSE, ""
            else:
                term.serves = frozenset(x.variate for x in others)

    def _truncated_by(self, term: Term) -> frozenset[str]:
        """The variates whose densities have the very parameters of a cdf that it takes away."""
        cdfs = [x for x in term.reads.densities if term.may_truncate and not _is_exact(x)]
        given = {each.given.parameters for each in cdfs}
        return frozenset(x.variate for x in self.of(LIKELIHOOD) if given & _given(x))

    def _is_censored(self, term: Term, density: Density) -> bool:
        """Whether it imputes values that are known only to lie past a bound."""
        own, given = density.variate.parameters, density.given.parameters
        bounds = [
            bound
            for each in own
            if each.sized and each.sized.constraint in ("lower", "upper", "lower_upper")
            for bound in each.sized.bounds
        ]
        if not bounds or not given or term.truncation:
            return False
        seen = [each for other in self.of(LIKELIHOOD) for each in other.observed]
        # A bounded state that the observations depend on is no such value.
        alike = [x for x in seen if given & x.given.parameters and not own & x.given.parameters]
        unread = not any(own & other.reads.parameters for other in self.terms if other is not term)
        if any(
            x.declaration.block in ("data", "transformed data") for x in tree.variables(*bounds)
        ):
            return bool(alike) or unread
        # A number may only restate the support, so it counts where the family has no bound.
        family = catalogue().distributions.get(density.call.callee.name)
        support = family.support if family else None
        cuts = support is not None and (support.lower, support.upper) == (-math.inf, math.inf)
        return cuts and unread and any(x.call.callee is density.call.callee for x in alike)

    def _attach(self, term: Term, named: list[Term], loose: int) -> None:
        """Count a loose term as likelihood, or doubt it. `named` are the terms with variates."""
        loops = term.site.loops
        seen = {x for other in named for each in other.observed for x in each.variate.data}
        telling = term.data or any(_is_outcome(each) for each in term.reads.densities)
        term.role = LIKELIHOOD
        if loops and (_company(term, named) or (telling and (not named or term.data & seen))):
            self.wholes.add(loops[-1])
            if _returns(loops[-1]):
                _doubt(term, "is in a loop that a return cuts short")
        elif loops or named or loose > 1 or term.node.type.scalar or not term.data:
            _doubt(term, "may belong to the likelihood, but is not the density of an observation")

    def _place(self, constants: list[Term], origins: Origins) -> None:
        """A term with no parameter moves no draw, but is part of its observation's density."""
        likelihood = self.of(LIKELIHOOD)
        priors = [term for term in self.of(PRIOR) + self.of(REST) if term.reads.parameters]
        variates = [x for term in likelihood for each in term.observed for x in each.variate.data]
        observed = origins.of(variates or [x for term in likelihood for x in term.data])
        for term in constants:
            loops = term.site.loops
            loop = next((x for x in reversed(loops) if _inside(x, likelihood)), None)
            if loop is None:
                if observed & origins.of([term.node, *(body for _, body in loops)]):
                    self.strays.append(term)
                continue
            company = _inside(loop, likelihood)
            single = all(x.site.loops[-1] == loop and is_single(x.node) for x in company)
            one = single and len({x.variate for x in company}) == 1 and not _returns(loop)
            # Beside a prior it may be that prior's, unless it reads the observation.
            shared = _inside(loop, priors) and not observed & term.data
            if (one or self.wholes & {*loops}) and not shared:
                term.role = LIKELIHOOD
                self.wholes.add(loop)
            else:
                self.strays.append(term)


def family_of(call: Any) -> Distribution:
    return catalogue().distributions[getattr(call.callee, "base", call.callee.name)]


def is_single(node: tree.Expression) -> bool:
    """Whether it is the term of one observation, and not vectorised over many."""
    if not is_family(node):
        return node.type.scalar
    if not isinstance(node.callee, Distribution):
        return all(argument.type.scalar for argument in node.arguments)
    ranks = [domain.rank for domain in node.callee.arguments.values()]
    return ranks == [argument.type.rank for argument in node.arguments]


def _split(site: Site) -> list[Term]:
    """In a loop, a sum is one observation's. Elsewhere it may be the whole of the model."""
    value = value_of(site.statement)
    kinds = set(map(_kind, site.parts[value].densities))
    apart = LIKELIHOOD in kinds and (PRIOR in kinds or not site.loops)
    return [Term(site, node, site.parts[node]) for node in (addends(value) if apart else [value])]


def _kind(density: Density) -> str:
    """What one call is, by its variate."""
    variate = density.variate
    if variate.name and (variate.carried or _is_exact(density)):
        return LIKELIHOOD
    if variate.parameters:
        return UNCLEAR if variate.carried else PRIOR
    return _LOOSE if density.given.parameters else REST


def _is_exact(density: Density) -> bool:
    """Whether it is the density at a value, and not a cdf."""
    return density.call.name.endswith(("pdf", "pmf"))


def _given(term: Term) -> set[Names]:
    """The parameters of each of its calls on data."""
    return {each.given.parameters for each in term.observed}


def _is_negated(node: tree.Expression) -> bool:
    """As -a and -w * a are."""
    if not isinstance(node := tree.bare(node), tree.Call):
        return False
    return node.name == "minus" or (node.name == "multiply" and _is_negated(node.arguments[0]))


def _are_alternatives(term: Term, other: Term) -> bool:
    """Whether the data decide which of two terms in a loop a pass reaches."""
    jumps = any(isinstance(x, tree.Jump) for x in tree.walk(term.site.loops[-1][1]))
    ours, theirs = term.site.control, other.site.control
    return bool(ours | theirs if jumps else ours & theirs)


def _is_outcome(density: Density) -> bool:
    """As in 1 ~ bernoulli(p)."""
    return _kind(density) == _LOOSE and density.call.name.endswith("pmf")


def _classify(term: Term, scaled: set[tree.Declaration]) -> None:
    reads, node, loops = term.reads, term.node, term.site.loops
    kinds = set(map(_kind, reads.densities)) - {REST}
    inner = list(tree.walk(node))
    if any(call.callee.recursive for call in term.site.path):  # type: ignore[union-attr]
        _doubt(term, "is in a recursive function")
    elif any(isinstance(x, tree.Target) or adds_to_target(x) for x in inner):
        _doubt(term, "reads or changes the target")
    elif UNCLEAR in kinds:
        _doubt(term, "has a variate that mixes data with parameters")
    elif {LIKELIHOOD, PRIOR} <= kinds:
        _doubt(term, "mixes the likelihood with a prior")
    elif LIKELIHOOD in kinds:
        term.role, term.variate = LIKELIHOOD, term.observed[0].variate.name or ""
        many = any(each.variate.carried for each in term.observed)
        one = is_density(node) and node.arguments[0].type.scalar  # type: ignore[attr-defined]
        if many and node.type.scalar and not (loops or one or is_family(node)):
            _doubt(term, "adds up many observations as one term")
        elif loops and _is_negated(node):
            term.role = _LOOSE
    elif PRIOR in kinds:
        own = frozenset().union(*[each.variate.parameters for each in reads.densities])
        given = reads.parameters - own or any(each.given.parameters for each in reads.densities)
        term.role = REST if given or _is_non_centred(node, own, scaled) else PRIOR
    elif not loops and is_family(node) and any(map(_is_outcome, reads.densities)):
        term.role, term.variate = LIKELIHOOD, node.arguments[0].span.text
    elif reads.parameters and (kinds or term.data or any(x.type.discrete for x in reads.data)):
        term.role = _LOOSE


def _is_non_centred(node: tree.Expression, own: Names, scaled: set[tree.Declaration]) -> bool:
    """Standard normal effects that another parameter scales are group-level, whatever they read."""
    if not is_family(node) or not all(x in scaled and not x.type.scalar for x in own):
        return False
    numbers = [x.value for x in tree.walk(*node.arguments[1:]) if isinstance(x, tree.Literal)]
    return node.callee.name == "std_normal" or (node.callee.name, numbers) == ("normal", [0, 1])


def _company(term: Term, others: list[Term]) -> bool:
    """Whether a pass of its innermost loop holds any of the others."""
    return any(_inside(loop, others) for loop in term.site.loops[-1:])


def _inside(loop: Loop, terms: list[Term]) -> list[Term]:
    return [term for term in terms if loop in term.site.loops]


def _returns(loop: Loop) -> bool:
    return any(isinstance(x, tree.Return) for x in tree.walk(loop[1]))


def _doubt(term: Term, why: str) -> None:
    term.role, term.doubt = UNCLEAR, why
