"""Changing a formula, as R's `update` does: a `.` stands for what was there."""

from __future__ import annotations

import re

from instan.formulas.brm.reading import Response, read_call
from instan.formulas.brm.syntax import source_of
from instan.formulas.brm.terms import expand, written
from instan.formulas.brm.translation import Regression
from instan.formulas.tree import Node, substitution


def updated(model: Regression, change: str | None, keeps_family: bool) -> str:
    """The text of the new model. Parameters that the change does not name keep their formulas."""
    if len(model.call.responses) > 1:
        if change is None and keeps_family:
            return model.text
        raise model.call.responses[1].formula.fault("With several responses, call `brm` anew.")
    [old], change = model.call.responses, change or ". ~ ."
    change = re.sub(r"^(\s*(?:bf\s*\(\s*)?)~", r"\1. ~", change)  # no left means the same left
    new, *others = read_call(change, None).responses
    if others:
        raise others[0].formula.fault("With several responses, call `brm` anew.")
    is_nonlinear = old.parts["mu"].nl or new.parts["mu"].nl
    left = new.formula.args[0]
    left = old.formula.args[0] if left.kind == "name" and left.value == "." else left
    arguments = []
    for name in dict.fromkeys(["mu", *old.places, *new.places]):
        source = new if name in new.parts or name in new.fixed else old
        if name in source.fixed:
            arguments.append(f"{name} = {source_of(source.fixed[name])}")
            continue
        part, is_nl = source.parts[name], is_nonlinear if name == "mu" else source.parts[name].nl
        formula = (
            f"{_left(left, old) if name == 'mu' else name} ~ {_right(name, old, source, is_nl)}"
        )
        options = [
            f"{x} = FALSE"
            for x in ("center", "cmc")
            if not getattr(part, x) or (name in old.parts and not getattr(old.parts[name], x))
        ]
        if name == "mu":
            arguments += [formula, *["nl = TRUE"] * is_nl, *options]
        else:
            wrapped = f"{'nlf' if is_nl else 'lf'}({', '.join([formula, *options])})"
            arguments.append(wrapped if is_nl or options else formula)
    if family := new.family or (old.family if keeps_family else None):
        node = family.node
        arguments.append(
            f"family = {node.value!r}" if node.kind == "text" else f"family = {source_of(node)}"
        )
    return f"bf({', '.join(arguments)})" + " + set_mecor(FALSE)" * (not model.call.mecor)


def _left(left: Node, old: Response) -> str:
    """As in `log(.)`."""
    text, (source, start, _) = source_of(left), left.span
    for dot in [x for x in left.walk() if x.kind == "name" and x.value == "."][:1]:
        text = (
            source[start : dot.span.start]
            + source_of(old.outcome)
            + source[dot.span.end : left.span.end]
        )
    return text


def _right(name: str, old: Response, new: Response, is_nonlinear: bool) -> str:
    right = new.parts[name].right
    before = old.parts[name].right if name in old.parts else right.make("number", 1)
    if is_nonlinear:
        if right.kind != "name" and "." in right.names:
            raise right.fault("Write a nonlinear formula out in full.")
        return source_of(before if right.value == "." else right)
    return written(expand(right if new is old else right.rewrite(substitution({".": before}))))
