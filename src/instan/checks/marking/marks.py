"""Holding answers against a key. No message gives away a value, or the direction of a miss."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from instan.checks.marking.key import Key, Solution, solved
from instan.checks.marking.sheets import Stated, entries, plain, stated
from instan.errors import DataError
from instan.files.files import PathLike
from instan.formulas.tree import suggestion
from instan.results.display.digits import significant
from instan.results.draws import Draws
from instan.results.quantities.summaries import chance_decimals
from instan.results.trust import cautions

_ERRORS = 4  # combined MCSE, within which an answer agrees
# Effective draws. Where a student's MCSE is not known, the doubt goes in their favour: a short run
# is assumed for agreement, and a long one for digits. No stated MCSE counts as worse than `_LEAST`.
_SHORT, _LONG, _LEAST = 400, 10_000, 100
_COARSEST = 0.5  # rounding, as a share of the spread
_COARSEST_EXACT = 0.05  # as a share of an exact value, which two digits give


class Mark(NamedTuple):
    """`kind` is "right", "digits", "coarse", "wrong", "unread" or "missing"."""

    kind: str
    text: str


_RIGHT = Mark("right", "Right.")
_WRONG = Mark("wrong", "Does not agree with the key.")


@dataclass(frozen=True, repr=False)
class Marks:
    marks: Mapping[str, Mark]
    notes: tuple[str, ...]

    def __getitem__(self, name: str) -> Mark:
        return self.marks[name]

    @property
    def passed(self) -> bool:
        return all(each.kind == "right" for each in self.marks.values())

    def __repr__(self) -> str:
        width, kinds = max(map(len, self.marks), default=0), [x.kind for x in self.marks.values()]
        lines = [f"{name:{width}}  {each.text}" for name, each in self.marks.items()]
        total = f"{kinds.count('right')} of {len(kinds)} are right"
        if count := kinds.count("digits"):
            total += f", and {count} more would be with fewer digits"
        return "\n".join([*lines, "", f"{total}.", *self.notes])


def mark(
    answers: Mapping[Any, Any] | PathLike,
    key: Key | PathLike,
    fit: Draws | Mapping[str, Draws] | None = None,
) -> Marks:
    """Say which answers agree with a key, and which have more digits than their MCSE supports.

    An answer is a number, its text, a pair with its MCSE, or a word. With the student's own `fit`,
    each MCSE is taken from that.
    """
    key, given = key if isinstance(key, Key) else Key.load(key), entries(answers)
    names, own = {plain(name): name for name in key.solutions}, {}
    for name, answer in given.items():
        if plain(name) not in names:
            hint = suggestion(name, key.solutions) or f" It has {', '.join(key.solutions)}."
            raise DataError(f"The key has no question {name}.{hint}")
        if names[plain(name)] in own:
            raise DataError(f"{name} is answered twice. Keep one.")
        own[names[plain(name)]] = answer
    marks = {name: _mark(own.get(name), each, fit) for name, each in key.solutions.items()}
    return Marks(marks, tuple(cautions(fit)))


def _mark(answer: Any, solution: Solution, fit: Any) -> Mark:
    if answer is None or (isinstance(answer, str) and not answer.strip()):
        return Mark("missing", "No answer.")
    if isinstance(solution.value, str):
        return _RIGHT if plain(str(answer)) == plain(solution.value) else _WRONG
    if (number := stated(answer)) is None:
        return Mark("unread", "Not one number. Write it like 1234.5, or 1234.5 +- 0.2.")
    if number.mcse is None and fit is not None and solution.asked:
        try:
            number = number._replace(mcse=solved(solution.asked, fit).mcse)
        except (KeyError, ValueError) as error:
            return Mark("unread", f"Your fit cannot give its MCSE. {error.args[0]}")
    return _mark_number(number, solution)


def _mark_number(answer: Stated, solution: Solution) -> Mark:
    value, spread = float(solution.value), solution.spread
    miss = abs(float(answer.number) - value)
    mcse = spread / math.sqrt(_SHORT) if answer.mcse is None else answer.mcse
    noise = _ERRORS * math.hypot(solution.mcse, min(mcse, spread / math.sqrt(_LEAST)))
    noise += 1e-9 * abs(value)
    # The zeros at the end of a whole number may be rounding too.
    exponent = int(answer.number.as_tuple().exponent)
    last = int(answer.number.normalize().as_tuple().exponent) if exponent == 0 else exponent
    rounding = 10.0**last / 2
    coarsest = _COARSEST * spread if spread else _COARSEST_EXACT * abs(value)
    if miss > noise + rounding:
        return _WRONG
    if miss > noise + (rounding if rounding <= coarsest else min(10.0**exponent / 2, coarsest)):
        return Mark("coarse", "Too coarsely rounded to tell. Give another digit.")
    if spread and -exponent > (decimals := _supported(answer, solution)):
        advice = f"{decimals} decimal{'s' * (decimals > 1)}" if decimals else "a whole number"
        return Mark("digits", f"Agrees, but has more digits than its MCSE supports. Give {advice}.")
    return _RIGHT


def _supported(answer: Stated, solution: Solution) -> int:
    """The decimals that a printed fit or probability would show."""
    mcse = answer.mcse or solution.spread / math.sqrt(_LONG)
    if re.match(r"([^(]*:)?\s*P\b", solution.asked):
        return int(chance_decimals(float(answer.number), mcse))
    return int(significant(np.float64(mcse), 0))
