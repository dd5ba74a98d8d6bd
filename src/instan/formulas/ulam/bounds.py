"""The bounds of parameters, from their priors, the user's wishes and the places that they fill."""

from collections.abc import Iterator, Mapping
from functools import reduce

from instan.compiler.library.declare import Domain
from instan.errors import ProgramError
from instan.formulas.parser import expression, fill
from instan.formulas.tree import Node
from instan.formulas.ulam.expand import inline
from instan.formulas.ulam.expressions import ITEM, WHOLE, Reading
from instan.formulas.ulam.families import Density, limit_of
from instan.formulas.ulam.plan import Plan
from instan.formulas.ulam.scope import PLAIN, Variable
from instan.formulas.ulam.steps import is_element

_SIDES = ("lower", "upper")
_UNBOUNDED = ("negative_infinity()", "positive_infinity()")


def read_constraint(name: str, text: object) -> Node:
    """Text such as "lower=0, upper=1", as a call with named arguments."""
    try:
        call = expression(f"bounds({str(text).strip('<> ')})")
    except ProgramError:
        call = None
    if not call or any(each.kind != "named" or each.value not in _SIDES for each in call.args):
        raise ProgramError(f'The constraint on {name} should read like "lower=0", not {text!r}.')
    return call


def set_bounds(plan: Plan, constraints: Mapping[str, Node]) -> None:
    for variable in plan.parameters:
        place = variable.lines[0].left
        wish = constraints.get(variable.name)
        if variable.kind not in (*PLAIN, "ordered"):
            if wish and wish.args:
                raise place.fault(f"A {variable.kind} takes no other constraint.")
            continue
        find = _whole_bound if variable.integer else _bound
        low, high = (find(plan, variable, wish, side) for side in (0, 1))
        if variable.kind == "ordered":
            if wish and wish.args and (high or not low or low.constant != 0):
                raise place.fault('An ordered vector takes no constraint but "lower=0".')
            variable.kind = "positive_ordered" if low and low.constant == 0 else "ordered"
            continue
        least, most = (bound.constant if bound else None for bound in (low, high))
        if least is not None and most is not None and least >= most:
            raise place.fault(f"Nothing lies between its bounds, {least:g} and {most:g}.")
        variable.bounds = low, high
        for bound in filter(None, variable.bounds):
            if unknown := set(bound.names) - {*plan.columns, *plan.variables}:
                raise place.fault(f"Its constraint names `{min(unknown)}`, which the model lacks.")
            Reading(plan).read(bound, WHOLE, variable.integer)


def _bound(plan: Plan, variable: Variable, wish: Node | None, side: int) -> Node | None:
    place, is_vector = variable.lines[0].left, len(variable.shape) == 1
    limits = [each.args[0] for each in wish.args if each.value == _SIDES[side]] if wish else []
    by_element: dict[float, list[Node]] = {}  # of a vector whose elements have different ones
    # A wish wins over the slots, and an empty one is the way to ask for no bound from them.
    for argument, domain in (
        () if limits or (wish and not wish.args) else _slots(plan, variable.name)
    ):
        fixed = [each.constant for each in argument.args[1:] if each.constant is not None]
        if (limit := limit_of(domain, side, place)) and (is_vector or not fixed):
            (by_element.setdefault(fixed[0], []) if fixed else limits).append(limit)
    parts = []
    for line in variable.lines:
        found = plan.steps[line].density.limits(side) if line in plan.steps else []
        fixed = [float(each.value) for each in line.subscripts if is_element(line, each)]
        if fixed and is_vector:
            by_element.setdefault(fixed[0], []).extend(found)
        elif (fixed or line.condition or line.gathers) and line in plan.steps:
            parts.append(_tightest([node for node in found if _is_single(plan, node)], side))
        else:
            limits += [n for n in found if len(variable.shape) < 2 or _is_single(plan, n)]
    if parts and all(parts):  # what holds for each part of it holds for the whole
        limits += filter(None, [_tightest(list(filter(None, parts)), 1 - side)])
    limits = [_plain(plan, node) for node in limits]
    if not any(by_element.values()):
        return _tightest(limits, side)
    cells = [
        [_plain(plan, node) for node in by_element.get(k + 1, [])]
        for k in range(variable.shape[0].value)
    ]
    each = [_tightest(limits + found, side) or fill(_UNBOUNDED[side], place, {}) for found in cells]
    same = each[0].constant is not None and len({node.constant for node in each}) == 1
    return each[0] if same else place.make("call", "c", *each)


def _whole_bound(plan: Plan, variable: Variable, wish: Node | None, side: int) -> Node:
    """Of a discrete parameter. It may be loose, since the density rules out the rest."""
    place = variable.lines[0].left
    limits = [each.args[0] for each in wish.args if each.value == _SIDES[side]] if wish else []
    densities = [plan.densities[line] for line in variable.lines if line in plan.steps]
    found = [_last_value(plan, x) if side else next(iter(x.limits(0)), None) for x in densities]
    if not limits and not (found and all(found)):
        example = f'constraints={{"{variable.name}": "{_SIDES[side]}={100 * side}"}}'
        raise place.fault(f"To be summed out, `{variable.name}` needs a bound: pass {example}.")
    end = ("min", "max")[side]
    limits = [_plain(plan, x) for x in limits or filter(None, found)]
    limits = [x if _is_single(plan, x) else x.into(end) for x in limits]
    return reduce(lambda a, b: a.into(end, b), limits)


def _last_value(plan: Plan, density: Density) -> Node | None:
    if limits := density.limits(1):
        return limits[0]
    if "binomial" in density.name and not density.name.startswith("neg"):
        return density.arguments[0]
    for argument, domain in density.slots:
        if domain.rank and (shape := Reading(plan, guarded=True).unsplit(argument, ITEM).shape):
            count = shape[-1].value + density.name.startswith("ordered")
            return density.place.make("number", count)
    return None


def _slots(plan: Plan, name: str) -> Iterator[tuple[Node, Domain]]:
    """The arguments that a name fills, itself or through lines such as `s <- sigma[g]`."""
    for argument, domain, _ in plan.slots(name):
        yield argument, domain
    for variable in plan.derived:
        for line in variable.lines:
            base = line.right.args[0] if line.right.kind == "index" else line.right
            if base.kind == "name" and base.value == name:
                uses = _slots(plan, variable.name)
                yield from ((line.right, domain) for node, domain in uses if node.kind == "name")


def _is_single(plan: Plan, node: Node) -> bool:
    return not any(
        each.kind == "loop" or (each.kind == "name" and plan.lookup(each).shape)
        for each in node.walk()
    )


def _plain(plan: Plan, node: Node) -> Node:
    """A bound as a declaration can state it: with no derived name, and for all rows at once."""

    def whole(each: Node) -> Node | None:
        return each.make("empty") if each.kind == "loop" else None

    return inline(node, plan.lines).rewrite(whole)


def _tightest(limits: list[Node], side: int) -> Node | None:
    limits = [node for node in limits if "positive_infinity" not in [n.value for n in node.walk()]]
    numbers = [node for node in limits if node.constant is not None]
    best = sorted(numbers, key=lambda node: node.constant or 0, reverse=not side)[:1]
    found = best + [node for node in limits if node.constant is None]
    return reduce(lambda a, b: a.into(("fmax", "fmin")[side], b), found) if found else None
