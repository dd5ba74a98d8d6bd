"""Swapping some lines of a model for others."""

import re
from collections.abc import Container, Sequence
from typing import Any

from instan.errors import ProgramError
from instan.formulas.tree import Line, suggestion
from instan.formulas.ulam.expand import unlink
from instan.formulas.ulam.families import density_of
from instan.formulas.ulam.translation import Formulas, read_lines


def updated(model: Formulas, changes: Any) -> str:
    """The model's text with these lines in place of those about the same names."""
    new = [unlink(line) for line in read_lines(changes)]
    texts, waiting = [], list(new)
    for line in map(unlink, model.lines):
        rivals = [
            each for each in new if _part(each) == _part(line) and _names(each) & _names(line)
        ]
        swapped = {name for each in rivals for name in _names(each)}
        if rivals and _is_joint(line) and not _names(line) <= swapped:
            raise ProgramError(f"`{line.text}` is one draw. Give a line for all of its names.")
        texts += [*_without(line, swapped), *(each.text for each in rivals if each in waiting)]
        waiting = [each for each in waiting if each not in rivals]
    texts += [each.text for each in waiting]
    # The lines about names that nothing reads any longer go too.
    while True:
        lines = [unlink(line) for line in read_lines(texts)]
        gone = _read(model.lines) - _read(lines) - set(model.values)
        kept = [
            text for x in lines for text in _without(x, () if x.block or _is_joint(x) else gone)
        ]
        if kept in ([], texts):
            for line in waiting:
                _check_added(line, [each for each in lines if each.text != line.text], model)
            return ",\n".join(texts)
        texts = kept


def _check_added(line: Line, others: Sequence[Line], model: Formulas) -> None:
    """A line that replaces nothing must serve the others, or be stored. Otherwise it is a slip."""
    for other in others:
        whole = ("", []) in (_part(line), _part(other))
        densities = line.arrow == other.arrow == "~" and not (line.skips or other.skips)
        if whole and densities and _names(line) & _names(other):
            raise ProgramError(
                f"`{line.text}` would count on top of `{other.text}`, and not in its place. Give"
                " the same left side, or fit the whole new text."
            )
    defined = [name for each in model.lines for name in _names(unlink(each))]
    if line.skips or line.block in ("gq", "save", "transpars") or _names(line) & _read(others):
        return
    name = line.members[0].value
    raise ProgramError(
        f"`{line.text}` replaces no line, and no line reads `{name}`.{suggestion(name, defined)}"
        " To change the outcome or add one, fit the whole new text. To store a derived value,"
        " start its line with `gq>`."
    )


def _names(line: Line) -> set[str]:
    return {member.value for member in line.members}


def _part(line: Line) -> tuple[str, list[float]]:
    """Which rows and elements of its names a line is about."""
    condition = "".join(line.condition.span.text.split()) if line.condition else ""
    return condition, [each.constant for each in line.subscripts if each.constant is not None]


def _is_joint(line: Line) -> bool:
    return len(line.members) > 1 and line.arrow == "~" and density_of(line.right).support.rank > 0


def _read(lines: Sequence[Line]) -> set[str]:
    return {name for line in lines for part in line.inputs for name in part.names}


def _without(line: Line, names: Container[str]) -> list[str]:
    """The text of a line for the rest of its names, if any are left."""
    left = [member.span.text for member in line.members if member.value not in names]
    if len(left) == len(line.members):
        return [line.text]
    subject = f"c({', '.join(left)})" if len(left) > 1 else "".join(left)
    return [re.sub(r"\bc ?\([^)]*\)", lambda _: subject, line.text, count=1)] if left else []
