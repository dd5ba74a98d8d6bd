"""Declared bounds that disagree with what the distributions allow."""

from math import inf
from typing import NamedTuple

from instan.compiler.library.declare import Domain
from instan.compiler.stan import tree
from instan.compiler.stan.diagnostics import Report, brief, quoted
from instan.compiler.stan.lints.survey import (
    UNBOUNDED,
    Survey,
    constant,
    family,
    owner,
    scalar_arguments,
)

# The types that the variates of some families must have.
_TYPES = {
    "dirichlet": "simplex",
    "lkj_corr": "corr_matrix",
    "lkj_corr_cholesky": "cholesky_factor_corr",
    **dict.fromkeys(("wishart", "inv_wishart"), "cov_matrix"),
    **dict.fromkeys(("wishart_cholesky", "inv_wishart_cholesky"), "cholesky_factor_cov"),
}
_RANGES = {"simplex": (0.0, 1.0), "positive_ordered": (0.0, inf)}


class Edge(NamedTuple):
    """One end of a range. `value` is None if it is finite but not a literal."""

    value: float | None
    text: str

    @classmethod
    def at(cls, end: tree.Expression | float) -> "Edge":
        if isinstance(end, tree.Expression):
            return cls(constant(end), brief(end.span))
        return cls(end, f"{end:g}")


Range = tuple[Edge, Edge]


def lint(survey: Survey, report: Report) -> None:
    for declaration in survey.all(tree.Declaration):
        _empty(declaration, report)
    for density, truncation in survey.stated():
        _support(density, truncation, report)
    for call in survey.all(tree.Call):
        for argument, domain, role in scalar_arguments(call):
            _argument(argument, domain, role, report)


def _declared(declaration: tree.Declaration | None) -> Range | None:
    sized = declaration and declaration.sized
    if not sized:
        return None
    ends: dict[str, tree.Expression | float] = {"lower": -inf, "upper": inf}
    if sized.constraint in _RANGES:
        ends = dict(zip(ends, _RANGES[sized.constraint], strict=True))
    elif sized.constraint in ("lower", "upper", "lower_upper"):
        ends.update(zip(sized.constraint.split("_"), sized.bounds, strict=True))
    elif sized.constraint not in UNBOUNDED:
        return None
    return Edge.at(ends["lower"]), Edge.at(ends["upper"])


def _below(a: Edge, b: Edge) -> bool:
    """Whether one end is certainly less than another."""
    if a.value is None or b.value is None:
        return a.value == -inf or b.value == inf
    return a.value < b.value


def _empty(declaration: tree.Declaration, report: Report) -> None:
    if ends := _declared(declaration):
        lower, upper = ends
        equal = declaration.block == "parameters" and lower.text == upper.text
        if (equal or _below(upper, lower)) and report.first("range", declaration):
            message = f"No value of `{declaration.name}` lies above {lower.text} and below "
            report.warn("bounds", declaration.span, f"{message}{upper.text}.", "Check the bounds.")


def _support(density: tree.Call, truncation: tree.Truncation | None, report: Report) -> None:
    distribution, variable = family(density), owner(density.arguments[0])
    if not distribution or not variable or not variable.sized or variable.block != "parameters":
        return
    name, line = distribution.name, density.span.line
    if name in _TYPES and not variable.sized.constraint:
        message = f"`{name}` on line {line} has no density at almost any plain `{variable.name}`."
        report.warn("support", variable.span, message, f"Declare it as a `{_TYPES[name]}`.")
        return
    domain = distribution.support
    lower: tree.Expression | float = domain.lower
    upper: tree.Expression | float = domain.upper
    if name == "uniform":
        lower, upper = density.arguments[1:]
    elif name.startswith("pareto"):
        lower = density.arguments[1]
    if truncation:
        lower, upper = truncation.lower or lower, truncation.upper or upper
    if not domain.rank:
        needs = f"its distribution on line {line}"
        _fit(variable, (Edge.at(lower), Edge.at(upper)), needs, "support", report)


def _argument(argument: tree.Expression, domain: Domain, role: str, report: Report) -> None:
    number = constant(argument)
    if number is not None and domain.test and not domain.test(number):
        message = (
            f"The argument {role} must be {domain.wording}, but it is {quoted(argument.span)}."
        )
        report.warn("argument-range", argument.span, message, "Check the order of the arguments.")
    elif variable := owner(argument):
        needs = f"the argument {role} on line {argument.span.line}"
        allowed = Edge.at(domain.lower), Edge.at(domain.upper)
        _fit(variable, allowed, needs, "argument-range", report)


def _fit(variable: tree.Declaration, allowed: Range, needs: str, code: str, report: Report) -> None:
    """Warn if a variable cannot lie in the allowed range, or is a parameter that can leave it."""
    declared = _declared(variable)
    if not declared or not variable.sized or variable.name in report.excused:
        return
    (lower, upper), (least, most) = declared, allowed
    sampled = variable.block == "parameters"
    apart = _below(upper, least) or _below(most, lower)
    if sampled and least.value is not None and most.value is not None:
        apart |= upper.value == least.value or lower.value == most.value
    leaks = _below(lower, least), _below(most, upper)
    if not (apart or (sampled and any(leaks))) or not report.first("range", variable):
        return
    better = {
        "lower": least if apart or leaks[0] else lower,
        "upper": most if apart or leaks[1] else upper,
    }
    bounds = ", ".join(f"{end}={e.text}" for end, e in better.items() if e.value not in (inf, -inf))
    fix = f"Declare it with `<{bounds}>`."
    if variable.sized.constraint == "ordered" and bounds == "lower=0":
        fix = "Declare it as `positive_ordered`."
    has = f"is declared to lie {_words(declared)}" if variable.sized.bounds else "has no bounds"
    message = f"`{variable.name}` {has}, but {needs} allows only values {_words(allowed)}. "
    message += "No value meets both." if apart else "The sampler may fail to start, or diverge."
    report.warn(code, variable.sized.span, message, fix)


def _words(ends: Range) -> str:
    lower, upper = ends
    if upper.value == inf:
        return f"above {lower.text}"
    return f"below {upper.text}" if lower.value == -inf else f"from {lower.text} to {upper.text}"
