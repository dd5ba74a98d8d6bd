"""A fit's model as text to edit, in any language, and the numbers of its priors in that text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from instan.compiler.library import catalogue
from instan.compiler.library.declare import Domain
from instan.compiler.lower.nodes import is_family
from instan.compiler.lower.roles import PRIOR, REST, family_of
from instan.compiler.program import Program
from instan.compiler.stan import tree
from instan.formulas.brm.priors import read_priors
from instan.formulas.brm.syntax import read
from instan.formulas.tree import Node
from instan.formulas.ulam.families import density_of
from instan.results.source import Source, dialect_of, formulas_of, regression_of

_PRIOR_LINE = re.compile(r"(?m)^prior\(.*$")
_FIELDS = ("class", "coef", "group", "resp", "dpar", "nlpar")


class Knob(NamedTuple):
    """A number that is an argument of a prior, from `start` up to `end` in the text."""

    prior: str
    start: int
    end: int
    value: float
    domain: Domain

    def turned(self, text: str, value: float) -> str:
        return f"{text[: self.start]}{value:z.10g}{text[self.end :]}"


def text_of(source: Source) -> str:
    """A regression's formula is followed by a line for each prior, the defaults among them."""
    if dialect_of(source) != "brm":
        text = source.formulas.text if source.formulas else source.program.written.code
        return text.replace("\r\n", "\n")
    model = regression_of(source)
    lines = [model.text.strip(), "", *model.prior]
    for row in model.priors.table():
        if row["source"] == "default" and row["prior"] != "(flat)":
            fields = [f'{name} = "{row[name]}"' for name in _FIELDS if row[name]]
            lines.append(f"prior({', '.join([row['prior'], *fields])})")
    return "\n".join(lines)


def edited(source: Source, text: str) -> Source:
    """The model that the text describes, with the same columns. Faults raise an error."""
    kind = type(source)
    if dialect_of(source) == "ulam":
        return kind.of(formulas_of(source).remade(text))
    if dialect_of(source) == "brm":
        formula, priors = _PRIOR_LINE.sub("", text), list(_prior_lines(text))
        return kind.of(regression_of(source).remade(formula=formula, prior=priors, inherited=()))
    return kind.again(text, source.name, source.axis_labels, source.cell_names)


def _prior_lines(text: str) -> Iterator[str]:
    """Each after blanks, so that its places are those in the whole text."""
    for line in _PRIOR_LINE.finditer(text):
        yield re.sub(r"[^\n]", " ", text[: line.start()]) + line[0]


def knobs(source: Source, text: str) -> list[Knob]:
    """Those of the model that `edited` made of this text."""
    find = {"ulam": _of_formulas, "brm": _of_regression}.get(dialect_of(source) or "")
    found = find(source, text) if find else knobs_of_program(source.program)
    return sorted({each.start: each for each in found}.values(), key=lambda each: each.start)


def knobs_of_program(program: Program) -> Iterator[Knob]:
    roles = program.unsummed.roles
    for term in (*roles.of(PRIOR), *roles.of(REST)):
        # An argument of a user's function is no argument of the prior inside it.
        if not is_family(call := term.node) or term.site.path or not term.reads.parameters:
            continue
        domains = list(family_of(call).arguments.values())[1:]
        for argument, domain in zip(call.arguments[1:], domains, strict=False):
            if domain.type == "real" and (value := _literal(tree.bare(argument))) is not None:
                yield Knob(term.text, argument.span.start, argument.span.end, value, domain)


def _literal(node: tree.Expression) -> float | None:
    match node:
        case tree.Literal(value):
            return float(value)
        case tree.Call(_, [tree.Literal(value)], "-"):
            return -float(value)
    return None


def _of_formulas(source: Source, text: str) -> Iterator[Knob]:
    model = formulas_of(source)
    for line in model.lines:
        names = [model.names.get(each.value) for each in line.members]
        if line.arrow == "~" and not line.skips and not any(x in model.columns for x in names):
            title = f"{line.left.span.text} ~ {line.right.span.text}"
            yield from _of_arguments(title, density_of(line.right).slots)


def _of_regression(source: Source, text: str) -> Iterator[Knob]:
    for line in _prior_lines(text):
        for prior in read_priors(read(line)):
            # A prior in quotes has its places in that string.
            if (law := prior.law) and law.span.source == line:
                family = catalogue().distributions.get(law.value)
                domains = list(family.arguments.values())[1:] if family else []
                title = " ".join(filter(None, prior.address.fields().values()))
                yield from _of_arguments(
                    f"{title} ~ {law.span.text}", zip(law.args, domains, strict=False)
                )


def _of_arguments(title: str, arguments: Any) -> Iterator[Knob]:
    node: Node
    for node, domain in arguments:
        # A default that was left out has the place of its call.
        is_written = re.fullmatch(r"[-+\d.eE ]+", node.span.text)
        if node.constant is not None and is_written and domain.type == "real":
            yield Knob(title, node.span.start, node.span.end, node.constant, domain)
