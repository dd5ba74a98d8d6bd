"""Questions and answers as people write them: lines of `name = text`, and numbers in those."""

from __future__ import annotations

import numbers
import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from instan.errors import DataError
from instan.files.files import PathLike, read_text
from instan.results.quantities.summaries import Probability

_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]{1,2})?"
_STATED = re.compile(rf"({_NUMBER}) ?(%?)(?: ?(?:±|\+-|\+/-) ?({_NUMBER}) ?(%?))?")


class Stated(NamedTuple):
    """A number with the digits that it was given, and its Monte Carlo error if that was too."""

    number: Decimal
    mcse: float | None = None


def entries(sheet: Mapping[Any, Any] | PathLike) -> dict[str, Any]:
    """By name, from a mapping or from a file of lines. `#` starts a comment."""
    if isinstance(sheet, Mapping):
        return {str(name): entry for name, entry in sheet.items()}
    found: dict[str, Any] = {}
    for number, line in enumerate(read_text(sheet).splitlines(), 1):
        name, equals, text = (part.strip() for part in line.partition("#")[0].partition("="))
        if (name or equals) and not (name and equals):
            raise DataError(f"Line {number} of {sheet} should read `name = ...`.")
        if name in found:
            raise DataError(f"Line {number} of {sheet} has {name} again. Keep one.")
        found |= {name: text} if name else {}
    return found


def plain(text: str) -> str:
    """Without the differences of case, spacing and typography that carry no meaning."""
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")
    return " ".join(text.casefold().split()).strip("\"'“”‘’")


def stated(entry: Any) -> Stated | None:
    """The number in a text, a number, a pair with its MCSE, or what `probability` returns."""
    if isinstance(entry, Probability):
        return Stated(Decimal(entry.digits), entry.mcse)
    if isinstance(entry, tuple | list) and len(entry) == 2:
        entry = f"{entry[0]} ± {entry[1]}"
    if not isinstance(entry, str | numbers.Real | Decimal):
        return None
    # A float cannot say that its last 0 was meant.
    text = plain(entry) if isinstance(entry, str) else str(entry).lower().removesuffix(".0")
    if not (match := _STATED.fullmatch(text)):
        return None
    number, percent, mcse, mcse_percent = match.groups()
    error = None if mcse is None else abs(float(mcse)) / (100 if percent or mcse_percent else 1)
    return Stated(Decimal(number).scaleb(-2 if percent else 0), error)
