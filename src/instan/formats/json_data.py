"""Data in JSON. Arrays of numbers go straight to NumPy, and `json` reads all else."""

import json
import math
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from instan.errors import DataError
from instan.formats import scanner

_NAME = re.compile(r'[ \t\n\r]*([{,])[ \t\n\r]*"([\w.]*)"[ \t\n\r]*:[ \t\n\r]*')
_HIGHEST_RANK = 8


def parse_json(text: scanner.Text, path: Path) -> dict[str, Any]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for name, count in Counter(name for name, _ in pairs).items():
            if count > 1:
                raise DataError(f"{path} gives {name} {count} times. Keep one.")
        return dict(pairs)

    form = 'It should hold one object, such as {"N": 2, "y": [1.5, 3]}.'
    try:
        if members := _members(text, json.JSONDecoder(object_pairs_hook=without_repeats)):
            return without_repeats(members)
        values = json.loads(bytes(text.content), object_pairs_hook=without_repeats)
    except UnicodeError:
        raise DataError(f"{path} is not UTF-8 text. Save it as JSON in UTF-8.") from None
    except json.JSONDecodeError as error:
        rest = error.doc[error.pos : error.pos + 30].split("\n")[0]
        raise DataError(
            f"{path} is not valid JSON at line {error.lineno}, column {error.colno}, where it"
            f" {f'reads {rest!r}' if rest else 'ends'}: {error.msg}. {form} JSON has no comments,"
            " and no comma after the last item."
        ) from None
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON: {error}. {form}") from None
    if not isinstance(values, dict):
        raise DataError(f"{path} does not name its values. {form}")
    return values


def _members(scanned: scanner.Text, decoder: json.JSONDecoder) -> list[tuple[str, Any]] | None:
    """The names and values of one object in ASCII, or None if the content is anything else."""
    if not (text := str(scanned.content, "latin-1")).isascii():
        return None
    room, (shape, counts) = scanned.count(",") + 1, np.zeros((2, _HIGHEST_RANK), np.int64)
    cells = scanner.Cells(
        values=np.empty(room), starts=np.empty(room, np.int64), shape=shape, counts=counts
    )

    def read(at: int) -> tuple[Any, int]:
        shape[:] = 0
        if not (text.startswith("[", at) and (end := scanned.scan(scanner.scan_array, at, cells))):
            return decoder.raw_decode(text, at)
        extents = list(filter(None, shape.tolist()))
        values = cells.values[: math.prod(extents)].astype(int if cells.whole else float)
        for doubtful in () if cells.whole else np.flatnonzero(np.isnan(values)):
            values[doubtful] = decoder.raw_decode(text, int(cells.starts[doubtful]))[0]
        return values.reshape(extents), end

    found: list[tuple[str, Any]] = []
    at = 0
    while (name := _NAME.match(text, at)) and name[1] == ("," if found else "{"):
        value, at = read(name.end())
        found.append((name[2], value))
    return found if text[at:].strip(" \t\n\r") == "}" else None
