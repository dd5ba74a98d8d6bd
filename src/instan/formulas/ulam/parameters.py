"""The type and shape of a parameter, where its line leaves them open."""

from __future__ import annotations

from typing import TYPE_CHECKING

from instan.compiler.library.multivariate import domains
from instan.errors import DataError, InstanError
from instan.formulas.parser import TYPES
from instan.formulas.tree import suggestion
from instan.formulas.ulam.expressions import ITEM, SCALAR, Reading
from instan.formulas.ulam.scope import SQUARE, Size, Variable, largest, literal
from instan.formulas.ulam.steps import is_element

if TYPE_CHECKING:
    from instan.formulas.ulam.plan import Plan

Shape = tuple[Size, ...]

# The type that keeps a parameter inside a domain.
_KINDS = {
    domains.simplex: "simplex",
    domains.simplexes: "simplex",
    domains.cut_points: "ordered",
    domains.correlation: "corr_matrix",
    domains.covariance: "cov_matrix",
}


def shape_parameter(plan: Plan, variable: Variable) -> None:
    name, lines, first = variable.name, variable.lines, variable.lines[0]
    joint = first.subject.calls("c")
    if joint and first.type:
        raise first.type.fault("With `c()`, each name is one element of the draw: drop the type.")
    kind, shape = plan.declared(name)
    if kind == "int" or any(plan.densities[line].discrete for line in lines):
        if not any(name in part.names for each in plan.lines for part in each.inputs):
            raise _absent(plan, variable, "As a discrete parameter, it would serve no other line.")
        variable.integer, kind = True, ""
    prior = plan.densities[first]
    if kind in ("", "real", "vector", "matrix"):
        own = (
            "cholesky_factor_corr"
            if prior.name == "lkj_corr_cholesky"
            else _KINDS.get(prior.support)
        )
        kinds = [None if joint else own, *(_KINDS.get(slot) for _, slot, _ in plan.slots(name))]
        kind = next(filter(None, kinds), "" if kind == "real" else kind)
    rank = TYPES[kind] + (kind in SQUARE) if kind else 0 if joint else prior.support.rank
    start = tuple(map(literal, plan.starts.get(name, ())))
    elements = [s.constant for line in lines for s in line.subscripts if is_element(line, s)]
    if shape is None:
        shape = start if len(start) >= max(rank, 1) else _inferred(plan, variable, rank)
    elif elements and len(start) == len(shape) and not first.type:
        shape = tuple(map(largest, zip(shape, start, strict=True)))
    variable.shaped(shape, kind if len(shape) >= rank else "")
    if len(elements) == len(lines) and len(shape) == 1 and not start:
        size = shape[0].value
        if absent := next((k for k in range(1, size + 1) if k not in elements), None):
            raise first.left.fault(
                f"`{name}[{absent}]` has no prior. One for all its elements reads"
                f" `vector[{size}]: {name} ~ ...`."
            )


def _absent(plan: Plan, variable: Variable, otherwise: str) -> InstanError:
    message = f"`{variable.name}` is not in the data.{suggestion(variable.name, plan.others)}"
    return variable.lines[0].left.fault(f"{message} {otherwise}", DataError)


def _inferred(plan: Plan, variable: Variable, rank: int) -> Shape:
    name, line = variable.name, variable.lines[0]
    if shape := _from_slots(plan, name) or _from_uses(plan, name):
        return shape
    reading = Reading(plan, guarded=True)
    for argument, domain in plan.densities[line].slots:
        shape = reading.unsplit(argument, ITEM if domain.rank else SCALAR).shape
        if rank and shape:
            return shape[-1:] * rank
    if rank:
        example = f"{'corr_matrix' if rank > 1 else 'vector'}[3]: {name}"
        raise line.left.fault(f"The size of `{name}` is not clear. Write a type: `{example}`.")
    rows = reading.length()
    if not any(name in part.names for each in plan.lines for part in each.inputs):
        _check_unread(plan, variable, rows)
    return (rows,) if rows else ()


def _check_unread(plan: Plan, variable: Variable, rows: Size | None) -> None:
    """An outcome whose name is not in the data would pass for a parameter, and fit nothing."""
    line = variable.lines[0]
    observed = any(member.value in plan.columns for each in plan.lines for member in each.members)
    likely = line is plan.lines[0] and not observed and line.right.names and plan.others
    if rows or (likely and suggestion(variable.name, plan.others)):
        raise _absent(plan, variable, "If it is a parameter, give it a type.")
    if likely:
        message = f"`{variable.name}` is not in the data, so these are draws from the prior."
        plan.warnings.append(line.left.span.point(message, "warning"))


def _from_slots(plan: Plan, name: str) -> Shape | None:
    """Cut points, scales and correlations take their size from the line that they serve."""
    for argument, domain, user in plan.slots(name):
        if argument.kind != "name" or not domain.rank or domain is domains.positive_vectors:
            continue
        # One mean serves all the rows of a vector, but not all the members of a draw.
        single = not user.subject.calls("c") and len(plan.shape_of(user) or ()) == 1
        width = plan.width(user, plan.densities[user])
        if width and not (domain is domains.finite_vectors and single):
            return (width,) * domain.rank
    return None


def _from_uses(plan: Plan, name: str) -> Shape | None:
    found = []
    for node in (node for line in plan.lines for part in line.inputs for node in part.walk()):
        named = [each.kind == "name" and each.value == name for each in node.args]
        if node.kind == "index" and named[0]:
            subscripts = node.args[1:]
            if all(s.kind in ("number", "loop") or s.value in plan.columns for s in subscripts):
                found.append([plan.axis(each) for each in subscripts])
        elif node.calls("%*%") and named[1] and node.args[0].value in plan.columns:
            found.append(list(plan.lookup(node.args[0]).shape[-1:]))
    return tuple(map(largest, zip(*found, strict=False))) if found else None
