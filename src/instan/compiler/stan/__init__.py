"""The Stan language: text to a typed tree, and every message about a program."""

import os
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from instan.compiler.stan import limits, tree
from instan.compiler.stan.checker.program import Checker
from instan.compiler.stan.diagnostics import Diagnostic, Faults, GiveUp, Report, render
from instan.compiler.stan.lints import lint
from instan.compiler.stan.source import Source
from instan.compiler.stan.syntax.lexer import Lexer
from instan.compiler.stan.syntax.program import Parser

if TYPE_CHECKING:
    from instan.compiler.stan.discrete.program import Summation

__all__ = ["Diagnostic", "Faults", "check", "diagnose", "render", "summation"]

Path = str | os.PathLike[str]


def check(code: str, path: Path | None = None, include_paths: Iterable[Path] = ()) -> tree.Program:
    """The typed tree of a program, or `Faults` with every error in it.

    `path` names the program in messages. An `#include` is looked for beside the file that holds
    it, then in `include_paths`, then beside the program.
    """
    report = Report()
    source = Source(code.removeprefix("\ufeff"), os.fspath(path) if path else None)
    try:
        with limits.room_to_recurse():
            lexer = Lexer(source, [os.fspath(folder) for folder in include_paths], report)
            functions_only = (source.path or "").endswith(".stanfunctions")
            program = Parser(lexer.tokens, report).program(functions_only)
            Checker(report).program(program)
            lint(program, report)
    except GiveUp:
        raise Faults(report.in_order()) from None
    if report.errors:
        raise Faults(report.in_order())
    program.code, program.diagnostics = lexer.code, report.in_order()
    return program


def summation(
    program: tree.Program, uniform: Collection[tree.Declaration] = ()
) -> "Summation | None":
    """How a program's discrete parameters are summed out, if it has any."""
    if not any(map(tree.is_discrete, program.variables("parameters"))):
        return None
    from instan.compiler.stan.discrete.program import sum_out

    return sum_out(program, uniform)


def diagnose(code: str, path: Path | None = None) -> list[Diagnostic]:
    """Every error, warning and note about a program, in the order of its lines."""
    try:
        summation(program := check(code, path))
        return program.diagnostics
    except Faults as faults:
        return faults.diagnostics
