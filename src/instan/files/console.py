"""Printing where not every character can be shown, as in redirected output on Windows."""

import codecs
import io
import sys

BARS = "▁▂▃▄▅▆▇█"
_PLAIN = str.maketrans(BARS, "_.:-=+*#")


def _spell(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].translate(_PLAIN)
    return text.encode("ascii", "backslashreplace").decode(), error.end


def spell_what_cannot_print() -> None:
    """Have standard output write a stand-in for a character at which it would raise an error."""
    out = sys.stdout
    raises = isinstance(out, io.TextIOWrapper) and out.errors in ("strict", "surrogateescape")
    if raises and not out.closed and not codecs.lookup(out.encoding).name.startswith("utf"):
        codecs.register_error("instan", _spell)
        out.reconfigure(errors="instan")  # type: ignore[union-attr]
