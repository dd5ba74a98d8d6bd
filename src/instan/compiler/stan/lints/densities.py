"""`~` statements that add something other than they seem to."""

from instan.compiler.stan import tree
from instan.compiler.stan.diagnostics import Report, quoted
from instan.compiler.stan.lints.survey import Survey, owner, reads
from instan.compiler.stan.tree import bare, written

# Functions that are linear in all their real arguments at once.
_LINEAR = {
    *("add", "subtract", "minus", "plus", "transpose", "sum", "mean", "cumulative_sum"),
    *("to_vector", "to_row_vector", "to_matrix", "to_array_1d", "to_array_2d", "reverse"),
    *("head", "tail", "segment", "row", "col", "sub_row", "sub_col", "block", "diagonal"),
    *("append_row", "append_col", "append_array", "rep_vector", "rep_row_vector", "rep_array"),
}
_PRODUCTS = {"multiply", "elt_multiply", "dot_product"}
_QUOTIENTS = {"divide", "elt_divide"}


def lint(survey: Survey, report: Report) -> None:
    _jacobians(survey, report)
    _stated_twice(survey, report)


def _jacobians(survey: Survey, report: Report) -> None:
    adjusted = any(
        not (isinstance(added.value, tree.Call) and added.value.method)
        for added in survey.all(tree.Increment)
    )
    variates = [bare(sample.density.arguments[0]) for sample in survey.all(tree.Sample)]
    suspects = [v for v in variates if v.varies and not _is_parameter(owner(v))]
    if adjusted or not suspects:
        return
    sampled = _sampled(survey)
    for variate in suspects:
        variable = owner(variate)
        value = variable.value if variable and variable.value else variate
        if _bends(value, sampled):
            report.warn(
                "jacobian",
                variate.span,
                f"{quoted(variate.span)} is a nonlinear function of parameters, and `~` adds no "
                "Jacobian for it, so it will not have this distribution.",
                "Make it the parameter and derive the others, or add the log Jacobian to `target`.",
                sure=value is variate,
            )


def _is_parameter(declaration: tree.Declaration | None) -> bool:
    return declaration is not None and declaration.block == "parameters"


def _sampled(survey: Survey) -> set[tree.Declaration]:
    """The parameters, and the variables that are given values computed from them."""
    sampled = set(survey.program.variables("parameters"))
    for node in (*survey.nodes["transformed parameters"], *survey.nodes["model"]):
        if isinstance(node, tree.Declaration) and node.value and reads(node.value, sampled):
            sampled.add(node)
        elif isinstance(node, tree.Assign) and reads(node.value, sampled):
            sampled |= written(node)
    return sampled


def _bends(value: tree.Expression, sampled: set[tree.Declaration]) -> bool:
    for call in tree.walk(value):
        if isinstance(call, tree.Call) and call.varies and call.name not in _LINEAR:
            moving = [reads(argument, sampled) for argument in call.arguments]
            if call.name in _QUOTIENTS:
                del moving[0]  # a quotient is linear in its numerator
            if all(moving) if call.name in _PRODUCTS else any(moving):
                return True
    return False


def _stated_twice(survey: Survey, report: Report) -> None:
    first: dict[tree.Declaration, tree.Sample] = {}
    for sample in (s for s in survey.blocks["model"] if isinstance(s, tree.Sample)):
        use = bare(sample.density.arguments[0])
        if tree.is_use(use) and first.setdefault(use.declaration, sample) is not sample:
            line = first[use.declaration].span.line
            message = f"`{use.name}` has a distribution on line {line} already, "
            message += "and the two densities multiply."
            report.warn("stated-twice", use.span, message, "Keep one of them.", sure=False)
