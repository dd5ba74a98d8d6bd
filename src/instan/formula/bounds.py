"""The bounds of parameters, from their priors, the user's wishes and the places that they fill."""

from collections.abc import Iterator, Mapping
from functools import reduce

from instan.errors import ProgramError
from instan.formula.expand import inline
from instan.formula.expressions import WHOLE, Reading
from instan.formula.families import limit_of
from instan.formula.parser import expression, fill
from instan.formula.plan import Plan
from instan.formula.scope import Variable
from instan.formula.steps import is_element
from instan.formula.tree import Node
from instan.library.declare import Domain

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
        if variable.kind not in ("real", "vector", "row_vector", "matrix", "ordered"):
            if wish and wish.args:
                raise place.fault(f"A {variable.kind} takes no other constraint.")
            continue
        low, high = (_bound(plan, variable, wish, side) for side in (0, 1))
        if variable.kind == "ordered":
            if wish and wish.args and (high or not low or low.constant != 0):
                raise place.fault('An ordered vector takes no constraint but "lower=0".')
            variable.kind = "positive_ordered" if low and low.constant == 0 else "ordered"
            continue
        if low and high and None not in (low.constant, high.constant):
            if (low.constant or 0) >= (high.constant or 0):
                span = f"{low.constant:g} and {high.constant:g}"
                raise place.fault(f"No value of `{variable.name}` lies between its bounds, {span}.")
        variable.bounds = low, high
        for bound in filter(None, variable.bounds):
            if unknown := set(bound.names) - {*plan.columns, *plan.variables}:
                raise place.fault(f"Its constraint names `{min(unknown)}`, which the model lacks.")
            Reading(plan).read(bound, WHOLE)


def _bound(plan: Plan, variable: Variable, wish: Node | None, side: int) -> Node | None:
    place = variable.lines[0].left
    wished = [each.args[0] for each in wish.args if each.value == _SIDES[side]] if wish else []
    # An empty constraint is the way to ask for none.
    slots = [] if wished or (wish and not wish.args) else list(_slots(plan, variable.name))
    # Each limit, with the one element that it is for, if any.
    limits: list[tuple[Node | None, float | None]] = [(node, None) for node in wished]
    for argument, domain in slots:
        subscripts = argument.args[1:] if argument.kind == "index" else ()
        if len(subscripts) < 2 or all(each.constant is None for each in subscripts):
            limits.append(
                (limit_of(domain, side, place), subscripts[0].constant if subscripts else None)
            )
    elementwise: dict[int, list[Node]] = {}
    for line in variable.lines:
        element = next((s.constant for s in line.subscripts if is_element(line, s)), None)
        density = plan.steps[line].density if line in plan.steps else plan.densities[line]
        found = density.limits(side)
        if line.gathers or line.condition or len(variable.shape) > 1:
            found = [node for node in found if node.constant is not None or not variable.shape]
        if element and len(variable.shape) > 1:
            elementwise.setdefault(id(line), found)
        else:
            limits += [(node, element) for node in found]
    if elementwise and all(elementwise.values()):
        shared = [_tightest(found, side) for found in elementwise.values()]
        if len({node and node.constant for node in shared}) == 1:
            limits.append((shared[0], None))

    def for_element(k: int | None) -> Node | None:
        found = [node for node, element in limits if node and element in (None, k)]
        return _tightest([_plain(plan, node) for node in found], side)

    if all(element is None for node, element in limits if node):
        return for_element(None)
    each = [for_element(k + 1) for k in range(variable.shape[0].value)]
    if (
        len({node and node.constant for node in each}) == 1
        and each[0]
        and each[0].constant is not None
    ):
        return each[0]
    return place.make("call", "c", *(node or fill(_UNBOUNDED[side], place, {}) for node in each))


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
