"""Say in a program's own terms why no starting point was found."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np

from instan.compiler.backend import Failure
from instan.compiler.binding import hints
from instan.compiler.program import Program
from instan.compiler.stan import tree
from instan.errors import ProgramError
from instan.files.layout import columns_of
from instan.inference import InitializationError

if TYPE_CHECKING:
    from instan.results.problem import Problem

_GUARD = ' if (!(target() > negative_infinity())) reject("the log density becomes ", target()); }'


def explain(posterior: Problem, error: InitializationError) -> InitializationError:
    """The error with the line at fault, the parameters on it and their values."""
    if error.q is None:
        return error
    layout, model = posterior.layout, posterior.model
    lines, suspects = [str(error)], layout.parameters
    failure = error.failure or _first_impossible_term(posterior, error.q)
    if failure and failure.line:
        text = model.program.line(failure.line)
        lines += [] if error.failure else [str(failure)]
        lines.append(f"{failure.line:>5} | {text}")
        words = set(re.findall(r"\w+", text))
        suspects = [each for each in suspects if each.name in words] or suspects
    row = posterior.parameters_at(np.array([error.q]))[0]
    columns = [column for each in suspects[:6] for column in columns_of(each)[:3]]
    if values := ", ".join(f"{layout.label(i)} = {row[i]:.4g}" for i in columns):
        lines.append(f"At the last try, {values}.")
    advice = [f"{w.message} {w.fix}" for w in model.warnings if w.severity == "warning"]
    advice += hints.missing_links(model.program, failure.line) if failure else []
    advice += hints.not_finite(model.program.tree, posterior.data, "\n".join(lines))
    if names := ", ".join(map(model.title, model.program.discrete)):
        advice.append(f"See that the bounds of {names} allow values that could give these data.")
    lines += advice or ["Declare each parameter with the bounds that it needs, or pass inits."]
    return InitializationError("\n".join(lines), error.q, failure)


def _first_impossible_term(posterior: Problem, q: np.ndarray) -> Failure | None:
    """A term of -inf fails no check, so run a copy of the program that checks after each term."""
    model = posterior.model
    spans = [
        node.span
        for node in tree.walk(*model.program.tree.blocks["model"])
        if isinstance(node, tree.Sample | tree.Increment)
        and node.span.source.path == model.stan_file
    ]
    if not spans:
        return None
    code = spans[0].source.text
    for span in sorted(spans, key=lambda span: -span.start):
        end = code.index(";", span.end) + 1
        code = f"{code[: span.start]}{{ {code[span.start : end]}{_GUARD}{code[end:]}"
    try:
        guarded = Program(
            code, model.stan_file, model.program.origin._replace(lines=model.program.lines)
        )
        bound = guarded.bind(posterior.data, posterior.seed)
    except ProgramError:  # the copy is longer and deeper, and may pass a limit
        return None
    return posterior.evaluate(bound.gradient, q)[2]
