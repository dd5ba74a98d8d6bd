"""What each variable is to a reader of the results: of the population, a varying effect, or raw."""

from __future__ import annotations

from instan.compiler.lower.prediction.latents import is_standard, priors_of
from instan.compiler.lower.prediction.uses import Names, Uses, text
from instan.compiler.lower.roles import Roles
from instan.compiler.stan import tree
from instan.compiler.stan.limits import room_to_recurse

# A raw parameter is a means to a variable that the program also stores.
POPULATION, VARYING, DERIVED, RAW = "population", "varying", "derived", "raw"


def levels(program: tree.Program, roles: Roles) -> dict[str, str]:
    """For each parameter, transformed parameter and generated quantity."""
    with room_to_recurse():
        uses, parameters = Uses(program, generated=True), program.variables("parameters")
        blocks = "transformed parameters", "generated quantities"
        derived = [each for block in blocks for each in program.variables(block)]
        sources = {each: uses.made_of({each}).intersection(parameters) for each in derived}
        exact = [each for each in derived if _is_exact(uses, each)]
        found = dict.fromkeys(parameters, POPULATION)
        for each in (x for x in parameters if not x.type.scalar):
            twins = [x for x in exact if each in sources[x] and _sizes(x) == _sizes(each)]
            priors = [x for term in priors_of(roles, each) for x in term.reads.densities]
            if each.sized and each.sized.constraint.startswith("cholesky_factor"):
                if products := [x for x in twins if sources[x] == {each}]:
                    found |= {each: RAW, products[0]: POPULATION}
            elif any((x.given.parameters | x.variate.parameters) - {each} for x in priors):
                found[each] = VARYING
            elif priors and all(is_standard(x.call) for x in priors):
                if effects := [x for x in twins if _has_scale(sources[x])]:
                    found |= {each: RAW, effects[0]: VARYING}
                elif _is_scaled(uses, each):
                    found[each] = VARYING
    return {each.name: found.get(each, DERIVED) for each in [*parameters, *derived]}


def _sizes(variable: tree.Declaration) -> list[str]:
    return sorted(map(text, tree.extents(variable)))


def _is_exact(uses: Uses, variable: tree.Declaration) -> bool:
    """Whether it is made without random numbers and densities, unlike y_rep and log_lik."""
    nodes = tree.walk(*uses.writes[variable])
    return not any(isinstance(x, tree.Call) and x.method for x in nodes)


def _has_scale(parameters: Names) -> bool:
    return any(x.sized and x.sized.constraint.startswith("lower") for x in parameters)


def _is_scaled(uses: Uses, effects: tree.Declaration) -> bool:
    """Whether a positive parameter multiplies it."""
    for node in uses.nodes:
        if isinstance(node, tree.Call) and node.operator in ("*", ".*"):
            left, right = (uses.sources(x) for x in node.arguments)
            for own, other in ((left, right), (right, left)):
                scales = {x for x in other - own if x.block == "parameters"}
                if effects in own and _has_scale(scales):
                    return True
    return False
