"""What a key holds for each question, and its file."""

from __future__ import annotations

import base64
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from instan.checks.marking.sheets import entries, plain, stated
from instan.errors import CheckError, DataError
from instan.files.files import PathLike, read_text, replacing
from instan.results.draws import Draws
from instan.results.quantities.summaries import cells_of, probability
from instan.results.trust import cautions
from instan.statistics.convergence import summarize

_FORMAT, _VERSION = "instan key", 1
_ASKED = re.compile(r"(mean|sd|median|quantile|P) *\((.*)\)", re.DOTALL)
_FORMS = "mean(x), sd(x), median(x), quantile(x, 0.05) or P(x < 0)"


class Solution(NamedTuple):
    """`spread` is the MCSE that one effective draw would give, and 0 for an exact value."""

    value: float | str
    mcse: float = 0.0
    spread: float = 0.0
    asked: str = ""  # of a fit


@dataclass(frozen=True, repr=False)
class Key:
    """Printing it names its questions, and shows no value."""

    solutions: Mapping[str, Solution]

    def __repr__(self) -> str:
        return f"A key to {', '.join(self.solutions)}"

    def save(self, path: PathLike) -> None:
        """As JSON. The values are encoded, so that a glance at the file does not show them."""
        veiled = base64.b64encode(json.dumps(self.solutions).encode()).decode()
        record = {"format": _FORMAT, "version": _VERSION, "solutions": veiled}
        with replacing(path) as file:
            file.write(json.dumps(record).encode())

    @classmethod
    def load(cls, path: PathLike) -> Key:
        text = read_text(path)
        try:
            record = json.loads(text)
            if record["format"] == _FORMAT and record["version"] > _VERSION:
                raise DataError(f"{path} was made by a later instan. Upgrade to read it.")
            rows = json.loads(base64.b64decode(record["solutions"]))
            return cls({name: _checked(*row) for name, row in rows.items()})
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise DataError(
                f"{path} is not a key, or is damaged. The answers come first, and the key second."
            ) from None


def _checked(value: Any, mcse: float, spread: float, asked: str) -> Solution:
    return Solution(value if isinstance(value, str) else float(value), +mcse, +spread, str(asked))


def make_key(
    questions: Mapping[Any, Any] | PathLike, fit: Draws | Mapping[str, Draws] | None = None
) -> Key:
    """A key to some questions by name, or to a file of lines `name = question`.

    A question is an estimate to take from the reference `fit`, such as "mean(mu[6])"; a number; a
    number with its MCSE; or a word. Of several fits by name, "pooled: mean(mu)" picks one.
    """
    for caution in cautions(fit):
        raise CheckError(f"{caution} A key needs a reference that can be trusted.")
    solutions = {name: _solution(name, asked, fit) for name, asked in entries(questions).items()}
    if len({*map(plain, solutions)}) < max(len(solutions), 1):
        raise DataError("A key needs some questions, whose names differ in more than case.")
    return Key(solutions)


def _solution(name: str, question: Any, fits: Any) -> Solution:
    if given := stated(question):
        mcse = given.mcse or 0.0
        return Solution(float(given.number), mcse, mcse * math.sqrt(1000))
    if not isinstance(question, str) or not question.strip():
        raise DataError(f"{name} should be a number, a word, or one of {_FORMS}.")
    if "(" not in question:
        if re.fullmatch(r"[-+−\d.,\s]+", question):
            raise DataError(f"{name} is {question}. Write a decimal point, and no separators.")
        return Solution(question)
    try:
        return solved(question.strip(), fits)
    except (KeyError, ValueError) as error:
        raise DataError(f"In {name}: {error.args[0]}") from None


def solved(asked: str, fits: Any) -> Solution:
    """An estimate from a fit, or from the one of several that `asked` begins with."""
    fit, text = fits, asked
    if isinstance(fits, Mapping):
        name, _, text = map(str.strip, asked.partition(":"))
        if (fit := fits.get(name)) is None:
            raise KeyError(f"Begin with the fit's name and a colon: {', '.join(fits)}.")
    if not (match := _ASKED.fullmatch(text)):
        raise ValueError(f"`{text}` is none of {_FORMS}.")
    if not isinstance(fit, Draws):
        raise ValueError(f"`{text}` needs a fit.")
    value, mcse, spread = _estimate(fit, *match.groups())
    if not np.isfinite([value, mcse, spread]).all():
        raise ValueError(f"`{text}` has no finite estimate.")
    return Solution(float(value), float(mcse), float(spread), asked)


def _estimate(fit: Draws, kind: str, text: str) -> tuple[float, float, float]:
    if kind == "P":
        chance = probability(fit, text)
        # An event that no draw shows may still have a chance of a few in their number.
        rare = max(min(chance, 1 - chance), 1 / chance.draws)
        return chance, max(chance.mcse, 1 / chance.draws), math.sqrt(rare * (1 - rare))
    share = 0.5
    if kind == "quantile":
        text, _, last = text.rpartition(",")
        if not (given := stated(last)) or not 0 < (share := float(given.number)) < 1:
            raise ValueError("A quantile needs a probability, as in quantile(mu, 0.05).")
    values, labels = cells_of(fit, text.strip())
    if len(labels) != 1:
        raise ValueError(f"{text} has {len(labels)} cells. Name one of them.")
    found = summarize(values, (share,))
    if kind == "mean":
        return found.mean[0], found.mcse[0], found.sd[0]
    if kind == "sd":
        squares, twice = summarize((values - found.mean) ** 2, ()), 2 * found.sd[0] or 1.0
        return found.sd[0], squares.mcse[0] / twice, squares.sd[0] / twice
    # The share below a quantile is binomial, and the draws' spacing there turns that into a length.
    step = min(share, 1 - share) / 2
    spacing = np.ptp(np.quantile(values, [share - step, share + step])) / (2 * step)
    spread = spacing * math.sqrt(share * (1 - share))
    return found.quantiles[0, 0], found.quantile_mcse[0, 0], spread
