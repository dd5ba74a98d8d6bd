"""Parameters with a value for each row or group, and how to draw others in their place."""

from __future__ import annotations

from typing import Any

from instan.compiler.lower.flow import PRODUCTS
from instan.compiler.lower.nodes import declarations
from instan.compiler.lower.prediction.outcomes import SIZED_RNGS, Rewriting, require
from instan.compiler.lower.prediction.sizes import Along
from instan.compiler.lower.prediction.uses import (
    Names,
    Unpredictable,
    Uses,
    cells_of,
    is_data,
    reads,
    text,
)
from instan.compiler.lower.roles import LIKELIHOOD, Roles, Term, family_of, is_family
from instan.compiler.stan import tree

_DRAWABLE = ("", "offset_multiplier", "lower", "upper", "lower_upper")
# For each type that constrains a whole container, the families whose draws are of that type.
_DRAWN_WHOLE = {
    "simplex": ("dirichlet",),
    "corr_matrix": ("lkj_corr",),
    "cholesky_factor_corr": ("lkj_corr_cholesky",),
    "cov_matrix": ("wishart", "inv_wishart"),
}


def priors_of(roles: Roles, parameter: tree.Declaration) -> list[Term]:
    """The terms outside the likelihood that are about a parameter."""
    found = []
    for term in roles.terms:
        variates = [each.variate for each in term.reads.densities] or [term.reads]
        if term.role != LIKELIHOOD and any(parameter in x.parameters for x in variates):
            found.append(term)
    return found


def varying_effects(program: tree.Program, roles: Roles, units: Along) -> Names:
    """The parameters with a value for each row or group, whose spread the fit has estimated.

    Either their prior has parameters, or it is standard and a coarser parameter scales them.
    """
    uses, parameters = units.uses, program.variables("parameters")
    groups = {text(each.extent) for each in uses.groupings}
    picked = uses.sources(*(each.picked for each in uses.groupings))

    def sizes(parameter: tree.Declaration) -> set[str]:
        return {text(tree.extents(parameter)[axis]) for axis in units.declared(parameter)}

    def is_shared(parameter: tree.Declaration) -> bool:
        """Coefficients may be as many as some groups, but no index picks them."""
        return not sizes(parameter) or (sizes(parameter) <= groups and parameter not in picked)

    def is_scaled(parameter: tree.Declaration, factor: Names) -> bool:
        """Effects by actor and treatment may have a scale for each treatment."""
        scales = factor.intersection(parameters)
        return any(x in shared or sizes(x) < sizes(parameter) for x in scales)

    shared = set(filter(is_shared, parameters))
    scaled: Names = set()
    for node in uses.nodes:
        if isinstance(node, tree.Call) and node.name in PRODUCTS | {"fma"}:
            left, right = (uses.sources(x) for x in node.arguments[:2])
            for own, factor in ((left, right), (right, left)):
                scaled |= {x for x in own.intersection(parameters) if is_scaled(x, factor)}
    found = set()
    for each in set(parameters) - shared:
        densities = [x for term in priors_of(roles, each) for x in term.reads.densities]
        learnt = any((x.given.parameters | x.variate.parameters) - {each} for x in densities)
        standard = bool(densities) and all(is_standard(x.call) for x in densities)
        if learnt or (standard and each in scaled):
            found.add(each)
    return found


def is_standard(call: tree.Call) -> bool:
    if not is_family(call):
        return False
    family = family_of(call)
    places = [family.place(x) for x in ("location", "scale")]
    values = [getattr(tree.bare(call.arguments[k]), "value", None) for k in places if k]
    return family.name == "std_normal" or values == [0, 1]


def has_centre(model: list[tree.Statement], roles: Roles, parameter: tree.Declaration) -> bool:
    """The mean of a discrete parameter serves only where it is at once made a real number."""
    if not parameter.type.discrete:
        return True
    priors = [x.node for x in priors_of(roles, parameter) if isinstance(x.node, tree.Call)]
    if any(is_family(x) and hasattr(family_of(x).methods, "categories") for x in priors):
        return False
    reals = [x for x in tree.walk(*model) if isinstance(x, tree.Expression) and not x.type.discrete]
    numbers = {use for x in reals for use in _converted(x)}
    numbers |= {use for x in priors for use in _converted(x.arguments[0])}
    return all(use in numbers for use in tree.variables(*model) if use.declaration is parameter)


def _converted(node: tree.Expression) -> list[tree.Expression]:
    """The variable, if any, whose cells an expression only picks or converts."""
    match node:
        case tree.Variable():
            return [node]
        case tree.Index(value) | tree.Promote(value) | tree.Call("to_vector", [value]):
            return _converted(value)
    return []


def redrawing(roles: Roles, parameter: tree.Declaration, centre: bool) -> Rewriting:
    """Its priors as draws, or as their centres."""
    found, name, terms = Rewriting(), parameter.name, priors_of(roles, parameter)
    if not terms:
        raise Unpredictable(parameter, "has no prior, from which to draw it for new rows or groups")
    for term in terms:
        call: Any = term.node
        plain = is_family(call) and call.method == "lpdf" and not term.site.path
        uses = (cells_of(call.arguments[0]) if plain else None) or []
        if parameter not in {use.declaration for use in uses}:
            advice = f"Write its prior as {name} ~ family(...)."
            raise Unpredictable(call, f"does not say how to draw {name} afresh", advice)
        if any(use.declaration.block != "parameters" for use in uses):
            raise Unpredictable(call, f"draws {name} together with what is no parameter")
        assert parameter.sized
        constraint, family = parameter.sized.constraint, family_of(call)
        is_whole = family.name in _DRAWN_WHOLE.get(constraint, ())
        is_sorted = not centre and len(terms) == 1 and _is_sorted_draw(parameter, term)
        if not (constraint in _DRAWABLE or is_whole or is_sorted):
            raise Unpredictable(parameter, f"is {constraint}, so it cannot be drawn cell by cell")
        if centre and not family.place("location"):
            require(call, ["mean"])
        elif not centre and family.name not in SIZED_RNGS:
            require(call, ["rng"])
        found.unread |= {*uses}
        found.draw(term, call.arguments[0])
    return found


def _is_sorted_draw(parameter: tree.Declaration, prior: Term) -> bool:
    """An ordered vector whose elements share one prior is so many draws from that, sorted."""
    assert parameter.sized
    call: Any = prior.node
    ends = (prior.truncation.lower, prior.truncation.upper) if prior.truncation else ()
    shared = [*call.arguments[1:], *filter(None, ends)]
    read = reads(*shared)[0]
    is_one = all(x.type.scalar for x in shared) and all(x.role == "top" for x in read)
    if parameter.sized.constraint == "positive_ordered":
        # A cut at 0 must not weigh on the parameters that the prior reads.
        return is_one and (family_of(call).support.lower >= 0 or all(map(is_data, read)))
    return is_one and parameter.sized.constraint == "ordered"


def require_normalised(roles: Roles, uses: Uses, parameter: tree.Declaration) -> None:
    """Drawing each parameter in turn is exact only if no prior weighs on those that it reads.

    One does if a bound cuts it and no truncation makes up for that, or a parameter chooses it.
    """
    assert parameter.sized
    bounds = dict(zip(parameter.sized.constraint.split("_"), parameter.sized.bounds, strict=False))
    for term in priors_of(roles, parameter):
        call: Any = term.node
        support, limits = family_of(call).support, term.truncation
        varies = any(each.given.parameters for each in term.reads.densities)
        for side, bound in bounds.items():
            if side not in ("lower", "upper"):
                continue
            own = limits and (limits.lower if side == "lower" else limits.upper)
            restates = getattr(tree.bare(bound), "value", None) == getattr(support, side)
            is_fixed = not varies and all(map(is_data, declarations(bound)))
            if not (restates or is_fixed or (own and text(own) == text(bound))):
                raise Unpredictable(call, f"is cut by a bound of {parameter.name}")
        steering = [x for outer in uses.around(term.site.statement) for x in tree.head(outer)]
        if any(x.block == "parameters" for x in uses.sources(*steering)):
            raise Unpredictable(call, "is chosen by a parameter")
