"""From the terms of the likelihood, the statements that predict what they observe."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from instan.compiler.library.declare import Distribution
from instan.compiler.library.multivariate.covariances import lkj_corr_cholesky_rng, lkj_corr_rng
from instan.compiler.lower.nodes import is_elementwise, is_family
from instan.compiler.lower.prediction.uses import (
    Names,
    Unpredictable,
    Uses,
    cells_of,
    is_data,
    reads,
    text,
)
from instan.compiler.lower.roles import LIKELIHOOD, Roles, Term, family_of
from instan.compiler.stan import tree

BY_HAND = "Predict it in generated quantities."
# The families whose rngs are functions of their own, since they must be told the size.
SIZED_RNGS = {"lkj_corr": lkj_corr_rng, "lkj_corr_cholesky": lkj_corr_cholesky_rng}


@tree.node
class Draw(tree.Statement):
    """Gives a value to each of the cells that `place` picks, from the family of `call`."""

    call: tree.Call
    place: tree.Expression
    limits: tree.Truncation | None


@tree.node
class Compound(tree.Statement):
    """A `body` that adds up the log density of one `cell`, which the nodes in `mentions` read."""

    body: tree.Statement
    cell: tree.Expression
    mentions: frozenset[tree.Node]


@dataclass
class Rewriting:
    """What becomes of a program's statements. Additions to the target that it lacks are dropped."""

    terms: dict[tree.Node, list[tree.Statement]] = field(default_factory=dict)
    compounds: dict[tree.Node, Compound] = field(default_factory=dict)
    settled: dict[tree.Node, tree.Statement] = field(default_factory=dict)  # each `if`'s arm
    unread: set[tree.Node] = field(default_factory=set)  # uses of variables that only name cells

    def add(self, term: Term, statement: tree.Statement) -> None:
        self.terms.setdefault(term.site.statement, []).append(statement)

    def draw(
        self, term: Term, place: tree.Expression, limits: tree.Truncation | None = None
    ) -> None:
        call: Any = term.node
        self.add(term, Draw(call, place, limits or term.truncation, span=call.span))


def shifted(variate: tree.Expression) -> tuple[tree.Expression, tree.Expression | None]:
    """The two parts of a variate y[n] - t, where t is a variable but no data; or else itself."""
    match variate:
        case tree.Call("subtract", [tree.Index() as cell, tree.Variable() as shift]):
            if variate.type.scalar and not is_data(shift.declaration):
                return cell, shift
    return variate, None


def place_of(variate: tree.Expression) -> tree.Expression:
    """The y of a variate such as log(y) or (y - 1) / 2."""
    variate = shifted(variate)[0]
    while isinstance(variate, tree.Call) and (is_elementwise(variate) or variate.operator):
        varying = [x for x in variate.arguments if not all(map(_is_constant, tree.variables(x)))]
        if len(varying or variate.arguments) != 1:
            break
        [variate] = varying or variate.arguments
    return variate


def _is_constant(use: tree.Variable) -> bool:
    return is_data(use.declaration) and use.type.scalar


def _densities(term: Term) -> list[tree.Call]:
    """The calls on its observations. A vector of several columns has no name to be known by."""
    node = term.node
    if is_family(node) and node.method == "lpdf" and cells_of(node.arguments[0]):
        return [node]
    return [each.call for each in term.observed]


def is_observation(term: Term) -> bool:
    """Whether it holds a density, and not only cdfs or arithmetic."""
    return any(call.name.endswith(("pdf", "pmf")) for call in _densities(term))


def _variate(term: Term) -> list[tree.Declaration]:
    """The data variables whose cells are the variate, or none if it is anything else."""
    places = [cells_of(place_of(call.arguments[0])) for call in _densities(term)[:1]]
    found = [use.declaration for place in places for use in place or ()]
    return found if all(map(is_data, found)) else []


def _count_in(term: Term) -> tree.Expression | None:
    """In a loop, the one cell of whole numbers that a variate is made from, as y[n] in f(y[n])."""
    data = {x for each in term.observed for x in each.variate.data if x.type.discrete}
    cells = [x for x in tree.walk(term.node) if isinstance(x, tree.Index) and x.type.scalar]
    cells = [x for x in cells if any(use.declaration in data for use in cells_of(x) or ())]
    is_one = len(set(map(text, cells))) == 1 and term.site.loops and not term.is_residual
    return cells[0] if is_one else None


def observed_by(term: Term) -> list[tree.Declaration]:
    """The data variables of which a term is the density."""
    if term.site.path:
        return []
    cell = _count_in(term)
    return _variate(term) or [use.declaration for use in (cell and cells_of(cell)) or ()]


def outcomes_of(roles: Roles) -> dict[str, tree.Declaration]:
    """The data that the likelihood observes, in its order."""
    terms = roles.of(LIKELIHOOD)
    # In a loop, a cdf of other data than the outcome is that of a bound.
    terms = [term for term in terms if is_observation(term) or not term.site.loops]
    return {x.name: x for term in terms for x in observed_by(term)}


class Outcomes(Rewriting):
    def __init__(self, uses: Uses, roles: Roles, wanted: Names, kind: str) -> None:
        super().__init__()
        self.uses, self.kind, self.observed = uses, kind, set(wanted)
        self.families: list[Distribution] = []  # of the plain draws
        units: dict[tree.Node, list[Term]] = {}
        for term in roles.of(LIKELIHOOD):
            if not (mine := wanted & {*observed_by(term)}):
                if {x for each in term.observed for x in each.variate.data} & wanted:
                    raise unplaced(term)
                if is_observation(term):
                    continue
            if mine or term.site.loops:
                units.setdefault(self._unit(term), []).append(term)
        for unit, terms in units.items():
            own = [term for term in terms if wanted & {*observed_by(term)}]
            if own:
                self._predict(unit, terms, own)
            elif any(wanted & term.data for term in terms):
                raise Unpredictable(terms[0].node, "is apart from the outcome's density", BY_HAND)

    @property
    def subjects(self) -> list[tree.Declaration]:
        return sorted(self.observed, key=lambda x: x.span.start)

    @property
    def has_categories(self) -> bool:
        """Whether a cell's result is a probability for each category."""
        return self.kind == "mean" and any(hasattr(x.methods, "categories") for x in self.families)

    def _unit(self, term: Term) -> tree.Node:
        """The body of the innermost loop, or else the outermost branch, or else the statement."""
        statement = term.site.statement
        if term.site.loops:
            return term.site.loops[-1][1]
        return [statement, *(x for x in self.uses.around(statement) if isinstance(x, tree.If))][-1]

    def _branches(self, term: Term) -> list[tree.If]:
        return [x for x in self.uses.around(term.site.statement) if isinstance(x, tree.If)]

    def _predict(self, unit: tree.Node, terms: list[Term], own: list[Term]) -> None:
        names = {x for term in own for x in observed_by(term)}
        self.observed |= names
        tests = [x.test for term in terms for x in self._branches(term)]
        tested = bool(self.uses.sources(*tests) & names)
        plain = not tested and all(map(_variate, own))
        if plain and self.kind != "log_lik" and (found := self._uncensored(terms, names)):
            seen, limits = found
            inner: tree.Node = seen.site.statement
            for outer in self.uses.around(inner):
                if inner is unit:
                    break
                if isinstance(outer, tree.If):
                    self.settled[outer] = inner  # type: ignore[assignment]
                inner = outer
            self._draw(seen, names, limits)
        elif plain and terms == own and all(is_family(x.node) for x in terms):
            for term in terms:
                self._draw(term, names)
        else:
            self._compound(unit, terms, own[0], names)

    def _uncensored(
        self, terms: list[Term], names: Names
    ) -> tuple[Term, tree.Truncation | None] | None:
        """The density among branches that otherwise take cdfs of the same distribution.

        It comes with its truncation, which may be the probability above a bound, taken away.
        """
        seen, *more = [term for term in terms if is_observation(term)] or terms
        call, taken = _parted(seen.node)
        if more or not is_family(call):
            return None
        others = [x for x in terms if x is not seen and self._excludes(x, seen)]
        if not others or not all(_is_of_cdfs(x.node, call) for x in others):
            return None
        for term in terms:
            if term is not seen and term not in others:
                left, right = _parted(term.node)
                if left or not {*self._branches(term)} <= {*self._branches(seen)}:
                    return None
                taken += right
        seen = replace(seen, node=call)
        if not taken:
            return seen, None
        [above, *rest] = taken
        if rest or seen.truncation or not is_family(above) or not _is_of_cdfs(above, call):
            return None
        bound = above.arguments[0]
        is_plain = above.method == "lccdf" and bound.type.scalar and not bound.type.discrete
        if not is_plain or self.uses.sources(bound) & names:
            return None
        return seen, tree.Truncation(bound, None, span=above.span)

    def _excludes(self, one: Term, other: Term) -> bool:
        """Whether they are in the two arms of one `if`, or a bare cdf has an `if` of its own."""
        if is_family(one.node) and self._branches(one) and self._branches(other):
            return True
        paths = [{x.site.statement, *self.uses.around(x.site.statement)} for x in (one, other)]
        return any({x.then, x.otherwise} <= paths[0] ^ paths[1] for x in self._branches(one))

    def _draw(self, term: Term, names: Names, limits: tree.Truncation | None = None) -> None:
        call: Any = term.node
        family, place = family_of(call), place_of(call.arguments[0])
        self.families.append(family)
        if (shift := shifted(call.arguments[0])[1]) and self.uses.sources(shift) & names:
            raise unplaced(term)
        if self.kind in ("outcome", "mean"):
            require(call, {"outcome": ["rng"], "mean": ["mean", "categories"]}[self.kind])
            uses = cells_of(place) or []
            self.unread |= {*uses}
            if self.uses.sources(*_subscripts(place)) & names:
                raise Unpredictable(place, "picks its rows by the outcome's own values", BY_HAND)
        self.draw(term, place, limits)

    def _compound(self, unit: Any, terms: list[Term], first: Term, names: Names) -> None:
        variate = shifted(_densities(first)[0].arguments[0])[0]
        cell = tree.bare(variate if _variate(first) else _count_in(first) or variate)
        inside = list(tree.walk(unit))
        mentions = [x for x in inside if isinstance(x, type(cell)) and text(x) == text(cell)]
        variates = [tree.bare(x.call.arguments[0]) for term in terms for x in term.observed]
        strangers = [x for x in variates if reads(x)[0] & names and x not in inside]
        if not cell.type.scalar or not cells_of(cell) or strangers or reads(cell)[0] & {*inside}:
            why = "is not the density of one value, worked out in one pass of a loop"
            raise Unpredictable(first.node, why, BY_HAND)
        if self.kind in ("outcome", "mean"):
            self._require_repeatable(inside, names)
            self.unread |= {use for x in mentions for use in cells_of(x) or ()}
        self.compounds[unit] = Compound(unit, cell, frozenset(mentions), span=first.node.span)
        for term in terms:
            if isinstance(term.site.statement, tree.Sample):
                self.add(term, term.site.statement)
            else:
                self.add(term, tree.Increment("target", term.node, span=term.node.span))

    def _require_repeatable(self, inside: list[tree.Node], names: Names) -> None:
        """The body is run many times for one observation, each time with another value of it."""
        written = tree.written(*inside)
        fresh = {x for x in inside if isinstance(x, tree.Declaration)}
        for node in inside:
            if isinstance(node, tree.Jump):
                raise Unpredictable(node, "cuts an observation's density short", BY_HAND)
            steering = tree.head(node) if isinstance(node, tree.If) else []
            for variable in reads(*steering)[0] - fresh - written - names:
                if any(self.uses.sources(x) & names for x in self.uses.writes[variable]):
                    why = f"tests {variable.name}, which was worked out from the outcome"
                    raise Unpredictable(steering[0], why, "Test the outcome itself.")
            read = steering
            if isinstance(node, tree.Assign | tree.Declaration | tree.Increment) and node.value:
                read = [node.value]
            elif isinstance(node, tree.Sample):
                read = [node.density]
            if carried := reads(*read)[0] & written - fresh:
                why = f"carries {min(x.name for x in carried)} from one observation to the next"
                raise Unpredictable(node, why, BY_HAND)
            if isinstance(node, tree.Assign):
                fresh |= tree.targets(node)


def _parted(node: tree.Expression) -> tuple[Any, list[Any]]:
    """What an addend adds, if anything, and what it takes away."""
    match node:
        case tree.Call("subtract", [left, right]):
            return left, [right]
        case tree.Call("minus", [right]):
            return None, [right]
    return node, []


def _is_of_cdfs(node: tree.Expression, density: tree.Call) -> bool:
    """Whether it is made of constants and cdfs alone, each with the density's distribution."""

    def law(call: tree.Call) -> tuple[Any, ...]:
        return call.callee, *map(text, call.arguments[1:])

    calls = [x for x in tree.walk(node) if isinstance(x, tree.Call) and is_family(x)]
    outside = {*tree.variables(node)} - {*tree.variables(*calls)}
    is_same = all(x.name.endswith("cdf") and law(x) == law(density) for x in calls)
    return bool(calls) and is_same and all(is_data(x.declaration) for x in outside)


def require(call: tree.Call, methods: list[str]) -> None:
    """Refuse a family that has none of these methods."""
    family = family_of(call)
    if not any(hasattr(family.methods, method) for method in methods):
        raise Unpredictable(call, f"has no {methods[0]} for {family.name}")


def unplaced(term: Term) -> Unpredictable:
    """Why a term of the likelihood says nothing that can be drawn."""
    if term.site.path:
        return Unpredictable(term.node, "is inside a function", "Move it to the model block.")
    if term.is_residual:
        advice = "Put the outcome alone on the left, and its prediction on the right."
        return Unpredictable(term.node, "is the density of a residual", advice)
    return Unpredictable(term.node, "is not the density of a variable of the data", BY_HAND)


def _subscripts(place: tree.Expression) -> list[tree.Expression]:
    return [x for node in tree.walk(place) if isinstance(node, tree.Index) for x in node.indices]
