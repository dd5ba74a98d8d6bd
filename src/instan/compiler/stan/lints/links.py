"""Linear models that lack their link, or that have it twice."""

from collections import defaultdict
from math import inf

from instan.compiler.stan import tree
from instan.compiler.stan.diagnostics import Report, quoted
from instan.compiler.stan.lints.survey import UNBOUNDED, Survey, owner, scalar_arguments

# For the ends of a range, the function that maps every number into it, and the name of that link.
_LINKS = {(0.0, 1.0): ("inv_logit", "logit"), (0.0, inf): ("exp", "log")}
_Values = dict[tree.Declaration | None, list[tree.Expression]]  # that each variable is given


def lint(survey: Survey, report: Report) -> None:
    unbounded = _Unbounded(survey)
    for density, _ in survey.stated():
        for argument, domain, role in scalar_arguments(density):
            variable, link = owner(argument), _LINKS.get((domain.lower, domain.upper))
            # A parameter that stands there by itself lacks a bound, as another lint says.
            if link and not (variable and variable.block == "parameters") and unbounded(argument):
                message = f"{quoted(argument.span)} can take any value, but the argument {role}"
                message += f" must be {domain.wording}."
                fix = f"Give it a {link[1]} link, by putting `{link[0]}( )` around its expression."
                report.warn("link", argument.span, message, fix, sure=False)
            elif domain.lower == -inf:
                _doubled(argument, density, unbounded.values, report)


def _doubled(
    argument: tree.Expression, density: tree.Call, values: _Values, report: Report
) -> None:
    name = density.name.rpartition("_")[0]
    forms = values[variable] if (variable := owner(argument)) else [argument]
    for inverse, link in _LINKS.values():
        linked = forms and all(isinstance(x, tree.Call) and x.name == inverse for x in forms)
        if linked and name.endswith(f"_{link}"):
            message = f"`{name}` applies `{inverse}` itself, so here it is applied twice."
            fix = f"Drop the `{inverse}`, or write `{name.removesuffix(f'_{link}')}`."
            report.warn("double-link", argument.span, message, fix)


class _Unbounded:
    """Whether a value is a sum or product with a parameter in it that has no bounds."""

    def __init__(self, survey: Survey) -> None:
        self.known: dict[tree.Declaration, bool] = {}
        self.values: _Values = defaultdict(list)
        for declaration in survey.all(tree.Declaration):
            self.values[declaration] += filter(None, [declaration.value])
        for assignment in survey.all(tree.Assign):
            self.values[owner(assignment.target)].append(assignment.value)

    def __call__(self, value: tree.Expression, depth: int = 0) -> bool:
        if depth > 100:
            return False
        if variable := owner(value):
            if variable.block == "parameters":
                return bool(variable.sized and variable.sized.constraint in UNBOUNDED)
            if variable not in self.known:
                self.known[variable], values = False, self.values[variable]
                self.known[variable] = bool(values) and all(self(x, depth + 1) for x in values)
            return self.known[variable]
        match value:
            case tree.Call(_, [left, right], "*" | ".*") if left.span.text == right.span.text:
                return False
            case tree.Call(_, operands, "+" | "-" | "*" | ".*"):
                return any(self(operand, depth + 1) for operand in operands)
            case tree.Call(_, [top, _], "/" | "./"):
                return self(top, depth + 1)
        return False
