"""Warnings about what compiles but is unlikely to be meant.

They also run on a program with errors, so they pass over whatever has no type or declaration.
"""

from instan.compiler.stan import tree
from instan.compiler.stan.diagnostics import Report
from instan.compiler.stan.lints import densities, links, loops, ranges, slips, usage
from instan.compiler.stan.lints.survey import Survey


def lint(program: tree.Program, report: Report) -> None:
    survey = Survey(program)
    for module in (ranges, links, densities, loops, slips, usage):
        module.lint(survey, report)
